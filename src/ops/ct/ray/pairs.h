/* Gathers pairs of neighbouring floats on a CPU. Left to themselves, compilers take three times as long. */
#ifndef LAM_OPS_CT_RAY_PAIRS_H
#define LAM_OPS_CT_RAY_PAIRS_H

#include <string.h>

#include "core/exact.h"

typedef float pairs_floats __attribute__((vector_size(32)));
typedef double pairs_doubles __attribute__((vector_size(32)));

#if defined(__clang__)
#define PAIRS_SHUFFLE __builtin_shufflevector
#else
typedef int32_t pairs_lanes __attribute__((vector_size(32)));
#define PAIRS_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (pairs_lanes){__VA_ARGS__})
#endif

LAM_INLINE double pairs_at(const float *values, const volatile uint32_t *offset)
{
    double pair;
    memcpy(&pair, values + *offset, sizeof pair);
    return pair;
}

/* first[i] = values[offsets[i]], and second[i] is the float after it. `count` is a multiple of 8. The offsets
 * are volatile so that they come from memory, which is quicker than from a vector. */
LAM_INLINE void pairs_gather(float *first, float *second, const float *values,
                             const volatile uint32_t *offsets, int count)
{
#pragma GCC unroll 1
    for (int i = 0; i < count; i += 8, offsets += 8) {
        const pairs_floats a =
            (pairs_floats)(pairs_doubles){pairs_at(values, offsets), pairs_at(values, offsets + 1),
                                          pairs_at(values, offsets + 4), pairs_at(values, offsets + 5)};
        const pairs_floats b =
            (pairs_floats)(pairs_doubles){pairs_at(values, offsets + 2), pairs_at(values, offsets + 3),
                                          pairs_at(values, offsets + 6), pairs_at(values, offsets + 7)};
        const pairs_floats even = PAIRS_SHUFFLE(a, b, 0, 2, 8, 10, 4, 6, 12, 14);
        const pairs_floats odd = PAIRS_SHUFFLE(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
        memcpy(first + i, &even, sizeof even);
        memcpy(second + i, &odd, sizeof odd);
    }
}

#endif
