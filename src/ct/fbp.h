/* Filtered back-projection: of a volume, or of one slice for each of a range of trial centres. */
#ifndef LAM_CT_FBP_H
#define LAM_CT_FBP_H

#include "ct/rig.h"
#include "ops/ct/filter/ramp.h"

typedef struct lam_fbp {
    lam_ramp_params ramp;
    bool is_unfiltered;
    lam_geometry wide; /* the back-projector's; release its poses with free(), after the operations */
} lam_fbp;

/* Gives the one or two operations. Any may be NULL for want of memory. */
lam_status lam_fbp_create(lam_fbp *fbp, lam_op *ops[2], int *count, lam_error *err);

typedef struct lam_trials {
    double first, step;
    int64_t count;
} lam_trials;

/* An inner operation whose plane i is the volume's middle slice for the centre first + i step. It borrows the
 * rig, and takes all but the geometry from `fbp`. NULL when out of memory. */
lam_op *lam_center_sweep_create(const lam_rig *rig, const lam_fbp *fbp, lam_trials trials);

#endif
