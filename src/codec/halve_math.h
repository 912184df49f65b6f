/* One level of a pyramid from the level before. */
#ifndef LAM_CODEC_HALVE_MATH_H
#define LAM_CODEC_HALVE_MATH_H

#include "codec/voxel_math.h"

#define HALVE_THREADS 128 /* a block takes a row */

/* Span 0 is the coarse box and span 1 the fine one, both packed. Span 2 is the fine plane before that box. */
typedef struct halve_params {
    int32_t width, height; /* of the coarse box */
    int32_t fine_width, fine_height;
    int32_t pair[3];  /* 1 where an axis is halved, else 0 */
    int32_t first[3]; /* the first fine voxel to be read, from the corner of its box; z may be -1 */
    int32_t dtype, keep_bits;
} halve_params;

/* Halving first cannot overflow. The result is exact for integers. */
LAM_INLINE float halve_pair(float a, float b)
{
    return 0.5F * a + 0.5F * b;
}

/* Devices differ in the NaN that their arithmetic gives. */
LAM_INLINE float halve_tidy(float mean)
{
    return (lam_float_bits(mean) & 0x7fffffffU) > 0x7f800000U ? lam_bits_float(0x7fc00000U) : mean;
}

typedef struct halve_row {
    int64_t coarse, near, far; /* offsets of the row, and of the first fine row in each of two planes */
    int32_t near_span, below;  /* `below` is from a fine row to its partner */
} halve_row;

LAM_INLINE halve_row halve_find_row(const halve_params *p, uint32_t index)
{
    const int64_t y = p->first[1] + (int32_t)(index % (uint32_t)p->height << p->pair[1]);
    const int64_t z = p->first[2] + (int32_t)(index / (uint32_t)p->height << p->pair[2]);
    halve_row row;
    row.coarse = (int64_t)index * p->width;
    row.near = ((z < 0 ? 0 : z) * p->fine_height + y) * p->fine_width + p->first[0];
    row.far = ((z + p->pair[2]) * p->fine_height + y) * p->fine_width + p->first[0];
    row.near_span = z < 0 ? 2 : 1;
    row.below = p->pair[1] * p->fine_width;
    return row;
}

/* Coarse voxel x, from pointers to the first fine row in each plane. `pair` is that of the x axis. */
#define HALVE_ROW(widen, from, x, pair) \
    halve_pair(widen((from)[(x) << (pair)]), widen((from)[((x) << (pair)) + (pair)]))
#define HALVE_PLANE(widen, from, below, x, pair) \
    halve_pair(HALVE_ROW(widen, from, x, pair), HALVE_ROW(widen, (from) + (below), x, pair))
#define HALVE_VOXEL(widen, near, far, below, x, pair) \
    halve_tidy(halve_pair(HALVE_PLANE(widen, near, below, x, pair), HALVE_PLANE(widen, far, below, x, pair)))

#endif
