/* The sizes that the GPU kernels and the host must agree on. */
#ifndef LAM_OPS_CT_BACK_BACK_SHAPES_H
#define LAM_OPS_CT_BACK_BACK_SHAPES_H

/* A tile's width, height and depth, a block's threads, and how many blocks a multiprocessor is to hold. */
#define BACK_WIDTH_OF(x, y, z, threads, blocks) x
#define BACK_HEIGHT_OF(x, y, z, threads, blocks) y
#define BACK_DEPTH_OF(x, y, z, threads, blocks) z
#define BACK_THREADS_OF(x, y, z, threads, blocks) threads
#define BACK_BLOCKS_OF(x, y, z, threads, blocks) blocks

/* For back_gpu.h. */
#define BACK_UPRIGHT(of) of(32, 16, 16, 128, 4)
#define BACK_TILTED(of) of(32, 16, 16, 128, 4)
#define BACK_COARSE(of) of(16, 16, 16, 128, 4) /* for voxels of two or three pixels */
#define BACK_THIN(of) of(32, 32, 1, 128, 4)    /* for a few planes */

/* Its shared memory holds two stages, each for one view's shadow, and two batches of back_shadow. A warp
 * reads about ten columns of up to three rows at once, and at this pitch those lie in different banks. */
#define BACK_PITCH 76
#define BACK_BATCH 32
#define BACK_STAGE_ROWS(device_bytes) ((device_bytes) >= 49152 ? 72 : 46)
#define BACK_SHARED_VECTORS(stage_rows) (2 * (BACK_PITCH / 4 * (stage_rows) + 4 * BACK_BATCH))

/* back_level.kernel likewise has two stages, each for the samples of several views, and two batches of
 * back_line. They fill the 32 KiB that every device has. */
#define BACK_LEVEL(of) of(32, 32, 16, 256, 2)
#define BACK_LINE_SAMPLES 60 /* enough for BACK_LEVEL_STEP */
#define BACK_LINE_QUADS (BACK_LEVEL(BACK_DEPTH_OF) / 4)
#define BACK_LINE_VECTORS (BACK_LINE_QUADS * BACK_LINE_SAMPLES)
#define BACK_LINE_VIEWS 4
#define BACK_LINE_BATCH 64
#define BACK_LEVEL_VECTORS (2 * (BACK_LINE_VIEWS * BACK_LINE_VECTORS + BACK_LINE_BATCH))

#endif
