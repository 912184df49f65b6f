/* The dialect of .kernel files: C that compiles as CUDA and as OpenCL 1.2.
 *
 *     LAM_KERNEL(lam_scale, 256, struct scale_params)
 *     {
 *         LAM_GLOBAL float *data = LAM_SPAN(float, 0);
 *         data[(int64_t)LAM_BLOCK * 256 + LAM_THREAD] *= p.factor;
 *     }
 *
 * Every kernel has the same signature: its parameters by value, as `p`, then LAM_MAX_SPANS spans. Blocks and
 * threads are numbered along one axis.
 *
 * OpenCL builds a whole file or none of it, so it defines LAM_OPENCL_SHARED_BYTES and LAM_OPENCL_THREADS, a
 * block's limits, by which to leave out kernels that would not fit. LAM_OPENCL_NVIDIA marks NVIDIA's
 * compiler. */
#ifndef LAM_GPU_KERNEL_H
#define LAM_GPU_KERNEL_H

#include "core/exact.h"

#if defined(__OPENCL_VERSION__)

#define LAM_GLOBAL __global
#define LAM_LOCAL __local
#define LAM_KERNEL(name, threads, params)                                                         \
    __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void name(                      \
        const params p, __global char *span0, ulong offset0, __global char *span1, ulong offset1, \
        __global char *span2, ulong offset2, __global char *span3, ulong offset3)
#define LAM_SPAN(type, index) ((__global type *)(span##index + offset##index))
#define LAM_BLOCK ((int32_t)get_group_id(0))
#define LAM_THREAD ((int32_t)get_local_id(0))

/* Declares the block's shared memory, once a kernel. Its size must equal lam_kernel.shared_bytes. */
#define LAM_SHARED(type, name, count) __local type name[count]
#define lam_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define lam_float4(x, y, z, w) ((float4)(x, y, z, w))
#define lam_float2(x, y) ((float2)(x, y))
#define lam_atomic_add atomic_add
#define lam_atomic_max atomic_max

#else

#define LAM_GLOBAL
#define LAM_LOCAL
#define LAM_KERNEL(name, threads, params)                 \
    extern "C" __global__ void __launch_bounds__(threads) \
        name(const params p, char *span0, char *span1, char *span2, char *span3)
#define LAM_SPAN(type, index) ((type *)span##index)
#define LAM_BLOCK ((int32_t)blockIdx.x)
#define LAM_THREAD ((int32_t)threadIdx.x)

extern __shared__ __align__(16) char lam_shared_memory[];
#define LAM_SHARED(type, name, count) type *const name = (type *)lam_shared_memory
#define lam_barrier() __syncthreads()
#define lam_float4 make_float4
#define lam_float2 make_float2
#define lam_atomic_add atomicAdd
#define lam_atomic_max atomicMax

#endif

#define LAM_UNROLL _Pragma("unroll")

#endif
