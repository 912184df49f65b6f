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
 * compiler.
 *
 * LAM_TEXTURE_KERNEL(name, threads, params, axes), with axes 2 or 3, also gets lam_launch.texture. Its body
 * reads that with lam_sample2(x, y) or lam_sample3(x, y, z); see gpu/texture.h. Keep such a kernel under
 * #if LAM_HAS_TEXTURES. */
#ifndef LAM_GPU_KERNEL_H
#define LAM_GPU_KERNEL_H

#include "core/exact.h"

#if defined(__OPENCL_VERSION__)

#define LAM_ENTRY(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define LAM_SPAN_PARAMS                                                                             \
    __global char *span0, ulong offset0, __global char *span1, ulong offset1, __global char *span2, \
        ulong offset2, __global char *span3, ulong offset3
#define LAM_SPAN(type, index) ((__global type *)(span##index + offset##index))
#define LAM_BLOCK ((int32_t)get_group_id(0))
#if defined(POCL_DEVICE_ADDRESS_BITS)
/* PoCL 5 gives all threads the same number where the 64-bit one is used past a barrier, and the optimiser
 * brings that about by undoing a plain cast. It cannot undo this. */
#define LAM_THREAD min((int32_t)get_local_id(0), LAM_OPENCL_THREADS - 1)
#else
#define LAM_THREAD ((int32_t)get_local_id(0))
#endif

/* Declares the block's shared memory, once a kernel. Its size must equal lam_kernel.shared_bytes. */
#define LAM_SHARED(type, name, count) __local type name[count]
#define lam_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define lam_barrier_all() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define lam_float4(x, y, z, w) ((float4)(x, y, z, w))
#define lam_float2(x, y) ((float2)(x, y))
#define lam_atomic_add atomic_add
#define lam_atomic_max atomic_max
#define lam_atomic_or atomic_or

#if defined(__IMAGE_SUPPORT__)
#define LAM_HAS_TEXTURES 1
#endif
#define LAM_TEXTURE_PARAMS(axes) \
    __read_only image##axes##d_t lam_image, sampler_t lam_sampler, float4 lam_unit
#define lam_sample2(u, v) (read_imagef(lam_image, lam_sampler, (float2)(u, v) * lam_unit.xy).x)
#define lam_sample3(u, v, w) (read_imagef(lam_image, lam_sampler, (float4)(u, v, w, 0.0F) * lam_unit).x)

#else

#define LAM_ENTRY(threads) extern "C" __global__ void __launch_bounds__(threads)
#define LAM_SPAN_PARAMS char *span0, char *span1, char *span2, char *span3
#define LAM_SPAN(type, index) ((type *)span##index)
#define LAM_BLOCK ((int32_t)blockIdx.x)
#define LAM_THREAD ((int32_t)threadIdx.x)

extern __shared__ __align__(16) char lam_shared_memory[];
#define LAM_SHARED(type, name, count) type *const name = (type *)lam_shared_memory
#define lam_barrier() __syncthreads()
#define lam_barrier_all() __syncthreads()
#define lam_float4 make_float4
#define lam_float2 make_float2
#define lam_atomic_add atomicAdd
#define lam_atomic_max atomicMax
#define lam_atomic_or atomicOr

#define LAM_HAS_TEXTURES 1
#define LAM_TEXTURE_PARAMS(axes) cudaTextureObject_t lam_image, float4 lam_unit
#define lam_sample2(u, v) tex2D<float>(lam_image, (u)*lam_unit.x, (v)*lam_unit.y)
#define lam_sample3(u, v, w) tex3D<float>(lam_image, (u)*lam_unit.x, (v)*lam_unit.y, (w)*lam_unit.z)

#endif

#define LAM_KERNEL(name, threads, params) LAM_ENTRY(threads) name(const params p, LAM_SPAN_PARAMS)
#define LAM_TEXTURE_KERNEL(name, threads, params, axes) \
    LAM_ENTRY(threads) name(const params p, LAM_SPAN_PARAMS, LAM_TEXTURE_PARAMS(axes))
#define LAM_UNROLLED(index, count) LAM_UNROLL for (int index = 0; index < (count); index++)

/* Fills `to` with `*from`, or with zeros and no reading. The thread may look at it after its next
 * lam_async_wait(). From Ampere on, the copy runs in the background and takes no registers. */
LAM_INLINE void lam_async_copy(LAM_LOCAL float4 *to, LAM_GLOBAL const float4 *from, bool exists)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"((uint32_t)__cvta_generic_to_shared(to)), "l"(from), "r"(exists ? 16 : 0)
                 : "memory");
#else
    *to = exists ? *from : lam_float4(0.0F, 0.0F, 0.0F, 0.0F);
#endif
}

LAM_INLINE void lam_async_wait(void)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}

#endif
