/* The linear problem A x = b as a method sees it: vectors of any size, and a few things to do with them.
 *
 * A vector is a volume or a stack of sinograms. Each call is one pass of the executor, so methods know
 * nothing of devices, budgets or splitting. A pass may write the vector that is its addend, or the input of a
 * plain blend.
 *
 * The views are dealt into subsets like cards, and stored subset after subset. A takes voxels as its unit. */
#ifndef LAM_CT_PROBLEM_H
#define LAM_CT_PROBLEM_H

#include "ct/pass.h"
#include "ops/ct/algebra.h"
#include "ops/ct/geometry.h"
#include "stream/stash.h"

#define LAM_MAX_VECTORS 3

typedef lam_stash lam_vector;

typedef struct lam_problem {
    const lam_geometry *geometry;
    int64_t subsets;
    lam_geometry *parts; /* one for each subset */
    lam_pass *passes;
    int64_t pass_count;

    /* From lam_problem_begin() on. The first stack of sinograms starts as b, and the rest are undefined. */
    lam_vector volumes[LAM_MAX_VECTORS], sinograms[LAM_MAX_VECTORS];
    lam_run *run;
    lam_budget budget; /* the run's own, of which the vectors have taken some */
    double share;      /* of the job's progress, for projecting one subset */
    float *row_sums;
} lam_problem;

/* `problem` is all zero. Release it also after a failure. */
lam_status lam_problem_create(lam_problem *problem, const lam_geometry *geometry, int64_t subsets,
                              bool denoises, lam_error *err);
void lam_problem_release(lam_problem *problem);

/* Makes the vectors, on the device if there is only one and they fit, and reads b from run->input. The method
 * will apply A or its transpose about `projections` times. */
lam_status lam_problem_begin(lam_problem *problem, lam_run *run, int volumes, int sinograms,
                             int64_t projections, lam_error *err);

/* Frees the vectors. `status` is how the solving ended, and is returned. */
lam_status lam_problem_end(lam_problem *problem, lam_status status);

/* In the subset's views, to = blend(A x). The blend may have an addend. */
lam_status lam_problem_project(lam_problem *problem, int64_t subset, lam_vector *to, lam_vector *x,
                               lam_blend blend, lam_error *err);

/* to = blend(A' before(y)), over the subset's views. `before` may have a divisor, and `y` may be NULL if it
 * has no gain. */
lam_status lam_problem_transpose(lam_problem *problem, int64_t subset, lam_vector *to, lam_vector *y,
                                 lam_blend before, lam_blend blend, lam_error *err);

/* to = blend(from), for either kind of vector. The blend may have an addend; `from` is as `y` above. */
lam_status lam_problem_blend(lam_problem *problem, lam_vector *to, lam_vector *from, lam_blend blend,
                             lam_error *err);

/* to = blend(x, denoised by total variation). Set the weight before the first use. */
lam_status lam_problem_set_weight(lam_problem *problem, double weight, lam_error *err);
lam_status lam_problem_denoise(lam_problem *problem, lam_vector *to, lam_vector *x, lam_blend blend,
                               lam_error *err);

/* Euclid's, with the same bits for any split. Fails unless it is finite. */
lam_status lam_problem_norm(lam_problem *problem, lam_vector *vector, double *norm, lam_error *err);

#endif
