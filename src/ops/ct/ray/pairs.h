/* Gathers pairs of neighbouring floats on a CPU. Left to themselves, compilers take three times as long. */
#ifndef LAM_OPS_CT_RAY_PAIRS_H
#define LAM_OPS_CT_RAY_PAIRS_H

#include <string.h>

#include "core/exact.h"

typedef float pairs_floats __attribute__((vector_size(32)));
typedef double pairs_doubles __attribute__((vector_size(32)));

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
    for (int i = 0; i < count; i += 8, offsets += 8) {
        const pairs_floats a =
            (pairs_floats)(pairs_doubles){pairs_at(values, offsets), pairs_at(values, offsets + 1),
                                          pairs_at(values, offsets + 4), pairs_at(values, offsets + 5)};
        const pairs_floats b =
            (pairs_floats)(pairs_doubles){pairs_at(values, offsets + 2), pairs_at(values, offsets + 3),
                                          pairs_at(values, offsets + 6), pairs_at(values, offsets + 7)};
        const pairs_floats even = {a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]};
        const pairs_floats odd = {a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]};
        memcpy(first + i, &even, sizeof even);
        memcpy(second + i, &odd, sizeof odd);
    }
}

#endif
