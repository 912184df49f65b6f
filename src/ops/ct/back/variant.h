/* The back-projector's kernels, as the host sees them. */
#ifndef LAM_OPS_CT_BACK_VARIANT_H
#define LAM_OPS_CT_BACK_VARIANT_H

#include "gpu/device.h"
#include "ops/ct/back/back_math.h"

typedef struct back_variant {
    lam_kernel kernel;
    back_place tile;
    double cost; /* of one view at one voxel, in the planner's bytes */
} back_variant;

/* By whether the scan is level, and then by whether the volume has only a few planes. */
extern const back_variant lam_back_cpu[2][2];

#endif
