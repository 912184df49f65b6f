/* The shapes of the GPU kernels, for both the kernels and the host. */
#ifndef LAM_OPS_TV_SHAPES_H
#define LAM_OPS_TV_SHAPES_H

#include "ops/denoise/tv_math.h"

/* A block is `lanes` x `bands` threads, each with `rows` rows of four columns. A staged kernel has the next
 * plane copied to shared memory in the background, and keeps f and `sum` there, which frees the registers for
 * a larger tile. The narrow one fits any device that has blocks of 256 threads and 20 KiB. */
#define TV_STAGED(use) use(16, 16, 2, 1)
#define TV_WIDE(use) use(16, 24, 1, 0)
#define TV_NARROW(use) use(8, 32, 1, 0)

#define TV_LANES_OF(lanes, bands, rows, is_staged) (lanes)
#define TV_ROWS_OF(lanes, bands, rows, is_staged) (rows)
#define TV_IS_STAGED_OF(lanes, bands, rows, is_staged) (is_staged)
#define TV_THREADS_OF(lanes, bands, rows, is_staged) ((lanes) * (bands))
#define TV_WIDTH_OF(lanes, bands, rows, is_staged) (4 * (lanes)-2 * TV_FUSED)
#define TV_HEIGHT_OF(lanes, bands, rows, is_staged) ((rows) * (bands)-2 * TV_FUSED)

/* Shared memory, in 16-byte vectors: two boards for trading edges and then, if staged, planes of the tile:
 * three for the next p, and f and `sum` for the next plane and for each stage. */
#define TV_BOARD_OF(lanes, bands, rows, is_staged) ((4 + (rows)) * (lanes) * (bands) / 2)
#define TV_VECTORS_OF(lanes, bands, rows, is_staged)  \
    (2 * TV_BOARD_OF(lanes, bands, rows, is_staged) + \
     (is_staged) * (3 + 2 * (TV_FUSED + 1)) * (lanes) * (bands) * (rows))

#endif
