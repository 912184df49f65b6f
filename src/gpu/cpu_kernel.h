/* CPU kernels are written once, as plain loops, and compiled for each instruction set.
 *
 *     LAM_INLINE void scale_block(const lam_block *block) { ... }
 *     LAM_CPU_KERNEL(scale_block)
 *     const lam_kernel scale = {.name = "lam_scale", ..., .cpu = LAM_CPU_VARIANTS(scale_block)};
 *
 * All that the block calls must be LAM_INLINE too, or it stays baseline code. */
#ifndef LAM_GPU_CPU_KERNEL_H
#define LAM_GPU_CPU_KERNEL_H

#include "core/exact.h"
#include "gpu/device.h"

#define LAM_CPU_VARIANT(body, isa, attributes)                                 \
    __attribute__(attributes) static void body##_##isa(const lam_block *block) \
    {                                                                          \
        body(block);                                                           \
    }

#if defined(__x86_64__)
#define LAM_CPU_KERNEL(body)                          \
    LAM_CPU_VARIANT(body, baseline, ())               \
    LAM_CPU_VARIANT(body, avx2, (target("avx2,fma"))) \
    LAM_CPU_VARIANT(body, avx512, (target("avx2,fma,avx512f,avx512vl,avx512bw,avx512dq")))
#define LAM_CPU_VARIANTS(body)                      \
    {                                               \
        body##_baseline, body##_avx2, body##_avx512 \
    }
#else
#define LAM_CPU_KERNEL(body) LAM_CPU_VARIANT(body, baseline, ())
#define LAM_CPU_VARIANTS(body) \
    {                          \
        body##_baseline        \
    }
#endif

/* Before a loop whose iterations may run side by side in vector lanes. */
#define LAM_SIMD _Pragma("omp simd")

#endif
