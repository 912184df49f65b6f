/* One aligned pixel, with the same arithmetic in C, CUDA and OpenCL. Places are fixed-point numbers, so the
 * host knows exactly which pixels are read. */
#ifndef LAM_OPS_CRYO_TILT_ALIGN_MATH_H
#define LAM_OPS_CRYO_TILT_ALIGN_MATH_H

#include "ops/ct/prep/prep_math.h"

#define ALIGN_BITS 28      /* of a place's fraction */
#define ALIGN_PHASE_BITS 8 /* of those, the ones that choose a row of the table of weights */
#define ALIGN_LANES 8      /* the taps come in groups of so many */
#define ALIGN_GPU_WIDTH 8  /* of a tile; a warp's patch is then compact at any angle */

#ifdef LAM_KERNEL
#define ALIGN_EACH_LANE(lane) LAM_UNROLLED (lane, ALIGN_LANES)
#else
#define ALIGN_EACH_LANE(lane) _Pragma("omp simd") for (int lane = 0; lane < ALIGN_LANES; lane++)
#endif

/* One axis of the input, as an image is placed on it. */
typedef struct align_axis {
    int64_t origin, across, down; /* the place of the output's first pixel, and the steps from it */
    int64_t length;
} align_axis;

typedef struct align_params {
    prep_grid grid;
    lam_view in, out;
    align_axis axes[2];
    int32_t section, taps;
    float level, gain;
    float fade; /* for each step beyond the edge */
} align_params;

typedef struct align_spot {
    int32_t first, phase; /* of its taps */
    int32_t beyond; /* the edge, in steps of the phase; the image fades away over the length of the taps */
} align_spot;

LAM_INLINE align_spot align_locate(align_axis axis, int32_t taps, int32_t x, int32_t y)
{
    const int64_t last = (axis.length - 1) << ALIGN_PHASE_BITS, fade = (int64_t)taps << ALIGN_PHASE_BITS;
    int64_t place = (axis.origin + x * axis.across + y * axis.down) >> (ALIGN_BITS - ALIGN_PHASE_BITS);
    place = place < -fade ? -fade : place > last + fade ? last + fade : place;
    const int64_t beyond = place < 0 ? -place : place > last ? place - last : 0;
    const align_spot spot = {(int32_t)(place >> ALIGN_PHASE_BITS) - taps / 2 + 1,
                             (int32_t)(place & ((1 << ALIGN_PHASE_BITS) - 1)), (int32_t)beyond};
    return spot;
}

/* Beyond its edges the image is mirrored, which unlike a repeated pixel draws no streaks of noise. */
LAM_INLINE int32_t align_mirror(int32_t index, int32_t last)
{
    return prep_max(prep_min(prep_max(index, -1 - index), 2 * last + 1 - prep_max(index, -1 - index)), 0);
}

/* Adds a group of columns to the sums. Even and odd rows are kept apart, so that neither waits for the other.
 */
LAM_INLINE void align_add_group(const align_params *p, LAM_GLOBAL const float *plane, int32_t x, int32_t y,
                                LAM_GLOBAL const float *x_weights, LAM_GLOBAL const float *y_weights,
                                bool is_inside, float sums[ALIGN_LANES])
{
    const int32_t last_x = (int32_t)p->axes[0].length - 1, last_y = (int32_t)p->axes[1].length - 1;
    float even[ALIGN_LANES] = {0.0F}, odd[ALIGN_LANES] = {0.0F};
    for (int32_t j = 0; j < p->taps; j += 2) {
        const int32_t y0 = is_inside ? y + j : align_mirror(y + j, last_y);
        const int32_t y1 = is_inside ? y + j + 1 : align_mirror(y + j + 1, last_y);
        LAM_GLOBAL const float *row0 = plane + (int64_t)(y0 - p->in.y0) * p->in.pitch;
        LAM_GLOBAL const float *row1 = plane + (int64_t)(y1 - p->in.y0) * p->in.pitch;
        ALIGN_EACH_LANE(lane)
        {
            const int64_t column =
                is_inside ? (int64_t)(x - p->in.x0) + lane : align_mirror(x + lane, last_x) - p->in.x0;
            even[lane] = lam_fma(y_weights[j], row0[column], even[lane]);
            odd[lane] = lam_fma(y_weights[j + 1], row1[column], odd[lane]);
        }
    }
    ALIGN_EACH_LANE(lane)
    sums[lane] = lam_fma(x_weights[lane], even[lane] + odd[lane], sums[lane]);
}

/* `plane` is where the section starts in the input's window, which `is_padded` with the mirror images or not.
 */
LAM_INLINE float align_pixel(const align_params *p, LAM_GLOBAL const float *plane,
                             LAM_GLOBAL const float *table, int32_t x, int32_t y, bool is_padded)
{
    const align_spot u = align_locate(p->axes[0], p->taps, x, y), v = align_locate(p->axes[1], p->taps, x, y);
    const int32_t beyond = prep_max(u.beyond, v.beyond);
    if (beyond == p->taps << ALIGN_PHASE_BITS)
        return 0.0F;
    const float near = 1.0F - (float)beyond * p->fade;

    LAM_GLOBAL const float *x_weights = table + (int64_t)u.phase * p->taps;
    LAM_GLOBAL const float *y_weights = table + (int64_t)v.phase * p->taps;
    const bool has_rows = v.first >= 0 && v.first + p->taps <= p->axes[1].length;
    float s[ALIGN_LANES] = {0.0F};
    for (int32_t i = 0; i < p->taps; i += ALIGN_LANES) {
        const int32_t column = u.first + i;
        if (is_padded || (has_rows && column >= 0 && column + ALIGN_LANES <= p->axes[0].length))
            align_add_group(p, plane, column, v.first, x_weights + i, y_weights, true, s);
        else
            align_add_group(p, plane, column, v.first, x_weights + i, y_weights, false, s);
    }
    const float sum = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
    return (sum - p->level) * (p->gain * near * near * (3.0F - 2.0F * near));
}

#endif
