/* Vectors for the CPU kernels, where plain loops leave the compiler too much to guess. They go by pointer,
 * since the way to pass them differs between instruction sets. */
#ifndef LAM_OPS_CT_BACK_VECTORS_H
#define LAM_OPS_CT_BACK_VECTORS_H

#include "core/exact.h"

#define LANES 8

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t integers __attribute__((vector_size(4 * LANES)));

/* Lanes of two vectors, by constant indices. */
#if defined(__clang__)
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (integers){__VA_ARGS__})
#endif

/* Each lane takes one of the first LANES values. */
LAM_INLINE void pick(floats *to, const float *values, const integers *indices)
{
#if defined(__clang__)
    const floats from = *(const floats *)values;
    for (int lane = 0; lane < LANES; lane++)
        (*to)[lane] = from[(*indices)[lane] & (LANES - 1)];
#else
    *to = __builtin_shuffle(*(const floats *)values, *indices);
#endif
}

/* Four values from each of two places. The four after the first and before the second must be readable. */
LAM_INLINE void load_halves(floats *to, const float *low, const float *high)
{
    const floats a = *(const floats *)low, b = *(const floats *)(high - 4);
    *to = SHUFFLE(a, b, 0, 1, 2, 3, 12, 13, 14, 15);
}

#endif
