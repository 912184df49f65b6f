/* A GPU thread's sums: pillars of voxels along z, held in registers. The including file defines its
 * BACK_SHAPE, and where pillar n stands in the tile, PILLAR_X(n) and PILLAR_Y(n). */
#include "gpu/kernel.h"
#include "ops/ct/back/back_math.h"
#include "ops/ct/back/back_shapes.h"

#define THREADS BACK_SHAPE(BACK_THREADS_OF)
#define DEPTH BACK_SHAPE(BACK_DEPTH_OF)
#define PILLARS (BACK_SHAPE(BACK_WIDTH_OF) * BACK_SHAPE(BACK_HEIGHT_OF) / THREADS)
#define SELF ((uint32_t)LAM_THREAD) /* unsigned, so that its quotients are shifts */

/* OpenCL on a CPU has no registers for the sums anyway, and would take long to compile them unrolled. */
#if defined(__OPENCL_VERSION__) && (defined(__x86_64__) || defined(__aarch64__))
#undef LAM_UNROLL
#define LAM_UNROLL LAM_ROLLED
#endif

/* As LAM_KERNEL, but leaves registers for the shape's number of blocks. */
#if defined(__CUDACC__)
#define BACK_KERNEL(name)                                                             \
    extern "C" __global__ void __launch_bounds__(THREADS, BACK_SHAPE(BACK_BLOCKS_OF)) \
        name(const back_pass p, LAM_SPAN_PARAMS)
#else
#define BACK_KERNEL(name) LAM_KERNEL(name, THREADS, back_pass)
#endif

/* Registers cannot be indexed. So a loop whose body is too long to unroll works on the lowest sum, and pushes
 * the result in at the top. */
LAM_INLINE void push(float pillar[DEPTH], float sum)
{
    LAM_UNROLLED (k, DEPTH - 1)
        pillar[k] = pillar[k + 1];
    pillar[DEPTH - 1] = sum;
}

LAM_INLINE void start_sums(float sums[PILLARS][DEPTH], const back_pass *p, LAM_GLOBAL const float *earlier,
                           back_place tile)
{
    LAM_UNROLLED (n, PILLARS)
        LAM_UNROLLED (k, DEPTH)
            sums[n][k] = 0.0F;
    LAM_ROLLED
    for (int k = 0; p->resumes && k < DEPTH; k++)
        LAM_UNROLLED (n, PILLARS)
            push(sums[n], back_first_sum(p, earlier, tile.x + PILLAR_X(n), tile.y + PILLAR_Y(n), tile.z + k));
}

LAM_INLINE void store_sums(float sums[PILLARS][DEPTH], const back_pass *p, LAM_GLOBAL float *output,
                           back_place tile)
{
    LAM_ROLLED
    for (int k = 0; k < DEPTH; k++)
        LAM_UNROLLED (n, PILLARS) {
            back_store(p, output, tile.x + PILLAR_X(n), tile.y + PILLAR_Y(n), tile.z + k, sums[n][0]);
            push(sums[n], 0.0F);
        }
}
