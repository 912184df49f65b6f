/* What the GPU kernels of the projector and of its adjoint share. */
#ifndef LAM_OPS_CT_RAY_RAY_GPU_H
#define LAM_OPS_CT_RAY_RAY_GPU_H

#include "gpu/kernel.h"

/* As LAM_KERNEL, for a multiprocessor that holds `resident` threads. Unless it is told, the compiler saves
 * registers for more, and so has few loads on their way at once. */
#if defined(__CUDACC__)
#define RAY_KERNEL(name, threads, resident, params)                               \
    extern "C" __global__ void __launch_bounds__(threads, (resident) / (threads)) \
        name(const params p, LAM_SPAN_PARAMS)
#else
#define RAY_KERNEL(name, threads, resident, params) LAM_KERNEL(name, threads, params)
#endif

#define RAY_ROLLED _Pragma("unroll 1")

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
