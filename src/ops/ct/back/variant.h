/* The back-projector's kernels, as the host sees them. */
#ifndef LAM_OPS_CT_BACK_VARIANT_H
#define LAM_OPS_CT_BACK_VARIANT_H

#include "gpu/device.h"
#include "ops/ct/back/back_math.h"

typedef struct back_variant {
    lam_kernel kernel;
    back_place tile;
    double cost; /* of one view at one voxel, in the planner's bytes */

    /* If it has a name, it runs first and stores each plane's line of a level scan in the scratch, which
     * `kernel` then reads in place of the input. A block takes one view of one layer of tiles. The layers
     * start at the first plane wanted, since no plane depends on its place in the tile. */
    lam_kernel lines;
} back_variant;

/* The thin ones are for volumes of a few planes. */
extern const back_variant lam_back_cpu_any, lam_back_cpu_thin, lam_back_cpu_level, lam_back_cpu_thin_level;

#endif
