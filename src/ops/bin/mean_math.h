/* The mean of a block, for every back end.
 *
 * A sum is kept as two floats, which hold 48 bits between them, and is rounded once, after the division. That
 * takes seven additions a voxel, which are done while memory is awaited. A sum that overflows is made again
 * from shrunken voxels; to shrink them always would cost the smallest their last bits. */
#ifndef LAM_OPS_BIN_MEAN_MATH_H
#define LAM_OPS_BIN_MEAN_MATH_H

#include "ops/bin/grid.h"

/* Blocks within both limits are summed in one pass: down each column, then across. Four of them fit a row of
 * lanes, and their rounding errors add up exactly without mean_settle(). */
#define MEAN_SMALL_WIDTH BIN_LANES
#define MEAN_SMALL_VOXELS 4096

#define MEAN_THREAD_ROWS 2 /* of output, for each thread of that pass */
#define MEAN_SHARED_FLOATS (2 * 4 * BIN_THREADS * MEAN_THREAD_ROWS)

typedef struct mean_sum {
    float high, low;
} mean_sum;

typedef struct mean_params {
    bin_grid grid;
    bin_axis from_z, to_z;
    int32_t fx, fy, fz;
    float shrink, grow; /* a power of two by which no sum overflows, and its inverse */
    mean_sum divisor;
    float reciprocal;
} mean_params;

/* Knuth's two-sum: `low` gathers just what `high` loses. */
LAM_INLINE mean_sum mean_add(mean_sum sum, float value)
{
    const float high = sum.high + value, taken = high - sum.high;
    const mean_sum result = {high, sum.low + ((sum.high - (high - taken)) + (value - taken))};
    return result;
}

LAM_INLINE mean_sum mean_merge(mean_sum sum, float high, float low)
{
    sum.low += low;
    return mean_add(sum, high);
}

/* Moves to `high` all that it can hold. */
LAM_INLINE mean_sum mean_settle(mean_sum sum)
{
    const float high = sum.high + sum.low;
    const mean_sum result = {high, sum.low - (high - sum.high)};
    return result;
}

/* A guess at the quotient, corrected by its remainder. */
LAM_INLINE float mean_divide(const mean_params *p, mean_sum sum)
{
    sum = mean_settle(sum);
    const float guess = sum.high * p->reciprocal;
    const float rest = lam_fma(-guess, p->divisor.high, sum.high) + lam_fma(-guess, p->divisor.low, sum.low);
    return lam_fma(rest, p->reciprocal, guess);
}

/* The block of output (x, y, z), voxel by voxel. A second channel holds the low halves of earlier sums. */
LAM_INLINE mean_sum mean_sum_block(const mean_params *p, LAM_GLOBAL const float *from, int32_t x, int32_t y,
                                   int32_t z, float scale)
{
    const lam_view view = p->grid.from;
    mean_sum sum = {0.0F, 0.0F};
    for (int32_t k = 0; k < p->fz; k++)
        for (int32_t j = 0; j < p->fy; j++) {
            LAM_GLOBAL const float *row =
                from + bin_line(view, 2, x * p->fx, y * p->fy + j, 0) + bin_along(p->from_z, z * p->fz + k);
            LAM_ROLLED
            for (int32_t i = 0; i < p->fx; i++) {
                const float low = view.channels > 1 ? row[i + lam_view_plane(view)] : 0.0F;
                sum = mean_settle(mean_merge(sum, row[i] * scale, low * scale));
            }
        }
    return sum;
}

/* Writes the mean or, for a later pass, the shrunken sum. */
LAM_INLINE void mean_store(const mean_params *p, LAM_GLOBAL float *to, mean_sum sum, bool is_shrunk)
{
    if (p->grid.to.channels == 1) {
        *to = mean_divide(p, sum) * (is_shrunk ? p->grow : 1.0F);
    } else {
        to[0] = sum.high * (is_shrunk ? 1.0F : p->shrink);
        to[lam_view_plane(p->grid.to)] = sum.low * (is_shrunk ? 1.0F : p->shrink);
    }
}

LAM_INLINE LAM_GLOBAL float *mean_output(const mean_params *p, LAM_GLOBAL float *to, int32_t x, int32_t y,
                                         int32_t z)
{
    return to + bin_line(p->grid.to, 2, x, y, 0) + bin_along(p->to_z, z);
}

/* Makes output (x, y, z) again if it has overflowed. */
LAM_INLINE void mean_mend(const mean_params *p, LAM_GLOBAL const float *from, LAM_GLOBAL float *to, int32_t x,
                          int32_t y, int32_t z)
{
    LAM_GLOBAL float *output = mean_output(p, to, x, y, z);
    if (!lam_is_finite(*output))
        mean_store(p, output, mean_sum_block(p, from, x, y, z, p->shrink), true);
}

#endif
