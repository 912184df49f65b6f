/* The sizes that the GPU kernels and the host must agree on. */
#ifndef LAM_OPS_CT_BACK_BACK_SHAPES_H
#define LAM_OPS_CT_BACK_BACK_SHAPES_H

#define BACK_THREADS 256
#define BACK_ROLLED _Pragma("unroll 1")

/* As LAM_KERNEL, but leaves registers for so many blocks on a multiprocessor. */
#if defined(__CUDACC__)
#define BACK_KERNEL(name, blocks)                                      \
    extern "C" __global__ void __launch_bounds__(BACK_THREADS, blocks) \
        name(const back_pass p, LAM_SPAN_PARAMS)
#else
#define BACK_KERNEL(name, blocks) LAM_KERNEL(name, BACK_THREADS, back_pass)
#endif

/* The tiles of back_gpu.h. */
#define BACK_UPRIGHT(of) of(32, 16, 16)
#define BACK_TILTED(of) of(32, 16, 16)
#define BACK_THIN(of) of(32, 32, 1)
#define BACK_V1(of) of(16, 16, 16)
#define BACK_V2(of) of(16, 16, 32)
#define BACK_V3(of) of(32, 32, 8)
#define BACK_V4(of) of(32, 32, 16)
#define BACK_WIDTH_OF(x, y, z) x
#define BACK_HEIGHT_OF(x, y, z) y
#define BACK_DEPTH_OF(x, y, z) z

/* Its shared memory holds two stages, each for one view's shadow, and two batches of back_shadow. A warp
 * reads about ten columns of up to three rows at once, and at this pitch those lie in different banks. */
#define BACK_PITCH 76
#define BACK_BATCH 32
#define BACK_STAGE_ROWS(device_bytes) ((device_bytes) >= 49152 ? 72 : 46)
#define BACK_SHARED_VECTORS(stage_rows) (2 * (BACK_PITCH / 4 * (stage_rows) + 4 * BACK_BATCH))

/* back_level.kernel has two stages too, each with a back_line and the samples for several views. */
#define BACK_LEVEL(of) of(32, 32, 16)
#define BACK_LINE_SAMPLES 64
#define BACK_LINE_QUADS (BACK_LEVEL(BACK_DEPTH_OF) / 4)
#define BACK_LINE_VIEWS (BACK_THREADS / BACK_LINE_SAMPLES)
#define BACK_LINE_VECTORS (BACK_LINE_QUADS * BACK_LINE_SAMPLES)
#define BACK_LEVEL_VECTORS (2 * BACK_LINE_VIEWS * (BACK_LINE_VECTORS + 1))

#endif
