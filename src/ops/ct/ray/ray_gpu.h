/* What the GPU kernels of the projector and of its adjoint share. Include it before their arithmetic. */
#ifndef LAM_OPS_CT_RAY_RAY_GPU_H
#define LAM_OPS_CT_RAY_RAY_GPU_H

#include "gpu/kernel.h"

/* ray_ramp(x) is max(x, 0) for x <= 1. ray_inverse(x) is within one unit in the last place, for a number far
 * from float's limits. ray_floor_plus(x, whole) is floor(x) + whole, where that sum has no bits for a
 * fraction. */
#if defined(__CUDACC__)
#define ray_abs fabsf
#define ray_floor floorf
#define ray_sqrt sqrtf
#define ray_ramp __saturatef
#define ray_floor_plus __fadd_rd

LAM_INLINE float ray_inverse(float x)
{
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    return inverse;
}
#else
#define ray_abs fabs
#define ray_floor floor
#define ray_sqrt sqrt
#define ray_ramp(x) clamp(x, 0.0F, 1.0F)
#define ray_floor_plus(x, whole) (floor(x) + (whole))
#define ray_inverse(x) (1.0F / (x))
#endif

/* As LAM_KERNEL, for a multiprocessor that holds so many blocks. Unless it is told, the compiler saves
 * registers for more, and so has few loads on their way at once. */
#if defined(__CUDACC__)
#define RAY_KERNEL(name, blocks, params) \
    extern "C" __global__ void __launch_bounds__(RAY_THREADS, blocks) name(const params p, LAM_SPAN_PARAMS)
#else
#define RAY_KERNEL(name, blocks, params) LAM_KERNEL(name, RAY_THREADS, params)
#endif

/* The spans of a kernel that sums. */
#define PACKED LAM_SPAN(const float, 0)
#define VIEWS LAM_SPAN(const ray_view, 1)
#define OUTPUT LAM_SPAN(float, 2)
#define OPERAND LAM_SPAN(const float, 3)

/* Keeps the compiler from taking an address apart, only to add it up again for every sample. */
LAM_INLINE LAM_GLOBAL const float *ray_pinned(LAM_GLOBAL const float *address)
{
#if defined(__CUDACC__)
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
#endif
    return address;
}

#endif
