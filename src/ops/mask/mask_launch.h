/* What the mask's kernels are told, and how they share out a box. */
#ifndef LAM_OPS_MASK_LAUNCH_H
#define LAM_OPS_MASK_LAUNCH_H

#include "gpu/view.h"
#include "ops/mask/mask_math.h"

/* A block walks through this many planes: on a GPU with four columns to a thread, and on a CPU with a part of
 * some rows. */
#define MASK_PLANES 64
#define MASK_THREADS 128
#define MASK_CPU_COLUMNS 1024
#define MASK_CPU_ROWS 8

/* Span 0 is the input, 1 the output, and 2 the map where that is not a texture. */
typedef struct mask_params {
    mask_shape shape;
    lam_view in, out;
    lam_region box; /* its columns are widened to multiples of LAM_VIEW_ALIGN; neither ring wraps inside it */
    int32_t plane_blocks; /* the blocks that cover one plane of it */
} mask_params;

#endif
