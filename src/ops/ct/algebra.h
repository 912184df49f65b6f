/* The vector arithmetic of iterative solvers, as two internal operations. The constructors return one that
 * has not been prepared, or NULL when out of memory. */
#ifndef LAM_OPS_CT_ALGEBRA_H
#define LAM_OPS_CT_ALGEBRA_H

#include "stream/op.h"

/* offset + gain * input / divisor + weight * addend, voxel for voxel. */
typedef struct lam_blend {
    double offset, gain, weight; /* with no gain the input need not be defined */
    struct lam_source *divisor;  /* optional; where it is next to nothing, the quotient is 0 */
    struct lam_source *addend;   /* optional */
    bool is_nonnegative;         /* raises the result to 0 */
    bool takes_larger;           /* raises the result to the addend */
} lam_blend;

/* For blends that have at most this many sources. */
lam_op *lam_blend_create(int sources);

/* It may change between runs of one plan. */
void lam_blend_set(lam_op *op, lam_blend blend);

/* Turns each row into one value, the sum of its squares. */
lam_op *lam_squares_create(void);

#endif
