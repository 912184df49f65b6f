/* Iterative reconstruction, as an inner operation from sinograms to the volume. */
#ifndef LAM_CT_SOLVER_H
#define LAM_CT_SOLVER_H

#include "ops/ct/geometry.h"
#include "stream/op.h"

typedef enum lam_method {
    LAM_METHOD_FBP,
    LAM_METHOD_SIRT,
    LAM_METHOD_OS_SART,
    LAM_METHOD_CGLS,
    LAM_METHOD_FISTA_TV,
    LAM_METHOD_NONE,
} lam_method;

/* The solver writes back what it chooses, and what it finds. */
typedef struct lam_solving {
    lam_method method;
    int64_t iterations;
    int64_t subsets; /* of OS-SART */
    double relaxation;
    double weight; /* of each iteration's denoising, in the result's units; NaN to have it chosen */
    bool is_nonnegative;
    bool is_mostly_noise; /* so that a large residual is no sign of a mistake */

    /* |b - Ax| / |b|: as each iteration began, and then for the result. The solver owns them. */
    const double *residuals;
} lam_solving;

/* The result is `scale` times the attenuation per voxel length. Both structs are borrowed until the operation
 * is destroyed. NULL when out of memory. */
lam_op *lam_solver_create(const lam_geometry *geometry, double scale, lam_solving *solving);

#endif
