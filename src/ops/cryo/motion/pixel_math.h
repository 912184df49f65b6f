/* Motion correction's terms in real space. Pitches are in floats.
 *
 * The gain is packed, and doubles as the map of bad pixels: zero where one is dead, and negated where one is
 * hot in this movie. */
#ifndef LAM_OPS_CRYO_MOTION_PIXEL_MATH_H
#define LAM_OPS_CRYO_MOTION_PIXEL_MATH_H

#include "ops/cryo/motion/tile_math.h"
#include "stream/stage_math.h"

/* ---- Stored frames. Spans: the frame, the gain and an image. ---- */

typedef struct motion_frame_params {
    motion_grid grid;
    int32_t pitch, dtype;
    float level; /* for a bad pixel that has no good neighbour */
    int32_t adds_magnitudes;
} motion_frame_params;

#define MOTION_READ(type_name, type, widen, narrow) return widen(((LAM_GLOBAL const type *)frame)[index]);

LAM_INLINE float motion_stored(LAM_GLOBAL const float *frame, int32_t dtype,
                               int64_t index){VOXEL_DISPATCH(dtype, MOTION_READ)}

MOTION_TERM(add, motion_frame_params)
{
    MOTION_UNUSED;
    const float value = motion_stored(span0, p->dtype, (int64_t)y * p->grid.width + x);
    span2[(int64_t)y * p->pitch + x] += p->adds_magnitudes ? motion_abs(value) : value;
}

/* The mean of the good pixels in the smallest square that has some, up to 7 x 7. */
LAM_INLINE float motion_mended(const motion_frame_params *p, LAM_GLOBAL const float *frame,
                               LAM_GLOBAL const float *gain, int32_t x, int32_t y)
{
    LAM_ROLLED
    for (int32_t reach = 1; reach <= 3; reach++) {
        float sum = 0.0F, count = 0.0F;
        for (int32_t v = y - reach; v <= y + reach; v++) {
            LAM_ROLLED
            for (int32_t u = x - reach; u <= x + reach; u++) {
                const int64_t index = (int64_t)v * p->grid.width + u;
                if (u < 0 || v < 0 || u >= p->grid.width || v >= p->grid.height || gain[index] <= 0.0F)
                    continue;
                sum = lam_fma(motion_stored(frame, p->dtype, index), gain[index], sum);
                count += 1.0F;
            }
        }
        if (count > 0.0F)
            return sum / count;
    }
    return p->level;
}

MOTION_TERM(prepare, motion_frame_params)
{
    MOTION_UNUSED;
    const int64_t index = (int64_t)y * p->grid.width + x;
    span2[(int64_t)y * p->pitch + x] = span1[index] > 0.0F
                                           ? motion_stored(span0, p->dtype, index) * span1[index]
                                           : motion_mended(p, span0, span1, x, y);
}

/* ---- Hot pixels. Spans: the sum of the stored frames, the gain, and each pixel's excess over its
 * neighbours. ---- */

typedef struct motion_hot_params {
    motion_grid grid;
    int32_t pitch;
    float level, limit; /* the mean, and the most that a good pixel strays */
} motion_hot_params;

/* Forgets the last movie's hot pixels. Yields the good pixels' count and sum, how many are not finite, and
 * how many pixels differed from the first before the gain. */
MOTION_TERM(revive, motion_hot_params)
{
    MOTION_UNUSED;
    const int64_t index = (int64_t)y * p->grid.width + x;
    const float gain = motion_abs(span1[index]), value = span0[(int64_t)y * p->pitch + x] * gain;
    span1[index] = gain;
    sums[0] = gain > 0.0F ? 1.0F : 0.0F;
    sums[1] = gain > 0.0F ? value : 0.0F;
    sums[2] = gain > 0.0F && !lam_is_finite(value) ? 1.0F : 0.0F;
    sums[3] = span0[(int64_t)y * p->pitch + x] != span0[0] ? 1.0F : 0.0F;
}

/* Yields the good pixels' count, sum and squared excess. */
MOTION_TERM(excess, motion_hot_params)
{
    MOTION_UNUSED;
    float sum = 0.0F, count = 0.0F;
    for (int32_t v = y - 1; v <= y + 1; v++) {
        for (int32_t u = x - 1; u <= x + 1; u++) {
            if (u < 0 || v < 0 || u >= p->grid.width || v >= p->grid.height || (u == x && v == y))
                continue;
            const float gain = span1[(int64_t)v * p->grid.width + u];
            sum += gain > 0.0F ? span0[(int64_t)v * p->pitch + u] * gain : 0.0F;
            count += gain > 0.0F ? 1.0F : 0.0F;
        }
    }
    const float gain = span1[(int64_t)y * p->grid.width + x], value = span0[(int64_t)y * p->pitch + x] * gain;
    const float excess = gain > 0.0F ? value - (count > 0.0F ? sum / count : p->level) : 0.0F;
    span2[(int64_t)y * p->pitch + x] = excess;
    sums[0] = gain > 0.0F ? 1.0F : 0.0F;
    sums[1] = gain > 0.0F ? value : 0.0F;
    sums[2] = excess * excess;
}

/* Marks and counts the pixels that stray from both their neighbours and the mean, up or down. The top of a
 * particle, however bright, has neighbours that are nearly as bright, and so is spared. */
MOTION_TERM(mark, motion_hot_params)
{
    MOTION_UNUSED;
    const int64_t index = (int64_t)y * p->grid.width + x;
    const float gain = span1[index], height = span0[(int64_t)y * p->pitch + x] * gain - p->level;
    const float toward = span2[(int64_t)y * p->pitch + x], excess = height < 0.0F ? -toward : toward;
    const bool is_hot =
        (excess > p->limit) & (motion_abs(height) > p->limit) & (excess > 0.35F * motion_abs(height));
    span1[index] = is_hot ? -gain : gain;
    sums[0] = is_hot ? 1.0F : 0.0F;
}

/* ---- The gain's orientation. Spans: the sum of the stored frames, and the gain. ---- */

typedef struct motion_match_params {
    motion_grid grid;               /* one less than the frame each way */
    int64_t origin, step_x, step_y; /* where the turned gain's pixels lie */
    int32_t pitch;
} motion_match_params;

/* Between diagonal neighbours, the relative steps of the sum and of the gain: their product and their
 * squares. */
MOTION_TERM(match, motion_match_params)
{
    MOTION_UNUSED;
    const int64_t index = p->origin + x * p->step_x + y * p->step_y;
    const float gain = motion_abs(span1[index]), next_gain = motion_abs(span1[index + p->step_x + p->step_y]);
    const float value = span0[(int64_t)y * p->pitch + x], next = span0[(int64_t)(y + 1) * p->pitch + x + 1];
    const float size = motion_abs(value) + motion_abs(next);
    const bool counts = gain > 0.0F && next_gain > 0.0F && size > 0.0F && lam_is_finite(size);
    const float a = counts ? (value - next) / size : 0.0F,
                b = counts ? (gain - next_gain) / (gain + next_gain) : 0.0F;
    sums[0] = a * b;
    sums[1] = a * a;
    sums[2] = b * b;
}

/* ---- Binning. Spans: an image and the binned one, which the grid covers. ---- */

typedef struct motion_bin_params {
    motion_grid grid;
    int32_t from_pitch, to_pitch;
    int32_t factor;
    int32_t width, height; /* of what has data; the rest is zero */
    float level, scale;    /* a block's sum less the one, times the other */
    float slope;           /* of the fade towards the data's edges; 2 for none */
} motion_bin_params;

LAM_INLINE float motion_fade(int32_t index, int32_t length, float slope)
{
    const int32_t inward = index < length - 1 - index ? index : length - 1 - index;
    const float t = lam_fmin(((float)inward + 0.5F) * slope, 1.0F);
    return t * t * lam_fma(-2.0F, t, 3.0F);
}

LAM_INLINE float motion_faded(const motion_bin_params *p, float sum, int32_t x, int32_t y)
{
    return (sum - p->level) * p->scale * motion_fade(y, p->height, p->slope) *
           motion_fade(x, p->width, p->slope);
}

MOTION_TERM(bin, motion_bin_params)
{
    MOTION_UNUSED;
    const bool has_data = x < p->width && y < p->height;
    float sum = 0.0F;
    for (int32_t v = 0; has_data && v < p->factor; v++)
        for (int32_t u = 0; u < p->factor; u++)
            sum += span0[((int64_t)y * p->factor + v) * p->from_pitch + (int64_t)x * p->factor + u];
    span1[(int64_t)y * p->to_pitch + x] = has_data ? motion_faded(p, sum, x, y) : 0.0F;
}

/* ---- A window about the origin of a periodic image. Spans: the image, and the window, packed. ---- */

typedef struct motion_window_params {
    motion_grid grid;
    int32_t width, height, pitch;
} motion_window_params;

MOTION_TERM(window, motion_window_params)
{
    MOTION_UNUSED;
    const int32_t u = x - p->grid.width / 2, v = y - p->grid.height / 2;
    span1[y * p->grid.width + x] =
        span0[(int64_t)(v < 0 ? v + p->height : v) * p->pitch + (u < 0 ? u + p->width : u)];
}

/* ---- Local motion ---- */

/* A field is a sum of products of Legendre polynomials in x and y, in order of their total degree. */
#define MOTION_DEGREE 5
#define MOTION_TERMS ((MOTION_DEGREE + 1) * (MOTION_DEGREE + 2) / 2)

/* A warp moves each square of this side as a whole, with a filter of this many taps. */
#define MOTION_SQUARE 16
#define MOTION_TAPS 6
#define MOTION_REACH (MOTION_SQUARE + MOTION_TAPS - 1)

/* Spans: an image, and the warped one, which takes its pixel at r from r + field(r). */
typedef struct motion_warp_params {
    motion_grid grid; /* its tiles are squares, or rows of them */
    int32_t pitch;
    int32_t adds;              /* to what is there */
    float scale[2], offset[2]; /* from pixels to the polynomials' arguments */
    float field[MOTION_TERMS][2];
} motion_warp_params;

/* Beyond the region of the fit the field soon stops changing. */
LAM_INLINE void motion_legendre(float at, float *values)
{
    const float t = lam_fmax(lam_fmin(at, 1.05F), -1.05F);
    values[0] = 1.0F;
    values[1] = t;
    for (int32_t n = 2; n <= MOTION_DEGREE; n++)
        values[n] = (2.0F - 1.0F / (float)n) * t * values[n - 1] - (1.0F - 1.0F / (float)n) * values[n - 2];
}

LAM_INLINE void motion_basis(float x, float y, float *terms)
{
    float along_x[MOTION_DEGREE + 1], along_y[MOTION_DEGREE + 1];
    motion_legendre(x, along_x);
    motion_legendre(y, along_y);
    for (int32_t degree = 0; degree <= MOTION_DEGREE; degree++)
        for (int32_t j = 0; j <= degree; j++)
            terms[degree * (degree + 1) / 2 + j] = along_x[degree - j] * along_y[j];
}

typedef struct motion_filter {
    int32_t first; /* from a pixel to its first tap */
    float taps[MOTION_TAPS];
} motion_filter;

/* Keys' six-point cubic (IEEE Trans. ASSP 29, 1981), which blurs much less than the four-point one. */
LAM_INLINE motion_filter motion_filter_for(float shift)
{
    const float whole = lam_rint(shift - 0.5F);
    motion_filter filter;
    filter.first = (int32_t)whole - 2;
    for (int32_t side = 0; side < 2; side++) {
        const float t = side ? 1.0F - (shift - whole) : shift - whole;
        filter.taps[2 + side] = lam_fma(lam_fma(4.0F / 3, t, -7.0F / 3), t * t, 1.0F);
        filter.taps[1 + 3 * side] = lam_fma(lam_fma(-7.0F / 12, t, 5.0F / 4), t, -2.0F / 3) * t;
        filter.taps[5 * side] = t * (1.0F - t) * (1.0F - t) * (1.0F / 12);
    }
    return filter;
}

/* The filters along x and y for the square that starts at (x, y). */
LAM_INLINE void motion_filters(const motion_warp_params *p, int32_t x, int32_t y, motion_filter *filters)
{
    const float middle = 0.5F * (MOTION_SQUARE - 1);
    float terms[MOTION_TERMS];
    motion_basis(lam_fma((float)x + middle, p->scale[0], p->offset[0]),
                 lam_fma((float)y + middle, p->scale[1], p->offset[1]), terms);
    for (int32_t axis = 0; axis < 2; axis++) {
        float shift = 0.0F;
        for (int32_t i = 0; i < MOTION_TERMS; i++)
            shift = lam_fma(p->field[i][axis], terms[i], shift);
        filters[axis] = motion_filter_for(shift);
    }
}

/* Spans: a warped frame, and the sum of all. */
typedef struct motion_pull_params {
    motion_grid grid;
    int32_t pitch;
    int32_t left, top; /* where the grid starts; it keeps a pixel clear of the edges */
    float share;       /* 1 / (frames - 1) */
} motion_pull_params;

/* The slope, along x and y, of the frame's correlation with the others, and its curvature. Forward
 * differences overstate the curvature a little at every frequency, so that no step overshoots. */
MOTION_TERM(pull, motion_pull_params)
{
    MOTION_UNUSED;
    const int64_t at = (int64_t)(y + p->top) * p->pitch + p->left + x;
    const float own = span0[at], rest = span1[at] - own;
    float curvature = 0.0F;
    for (int32_t axis = 0; axis < 2; axis++) {
        const int64_t next = at + (axis ? p->pitch : 1), last = at - (axis ? p->pitch : 1);
        const float ahead = span1[next] - span0[next], behind = span1[last] - span0[last];
        sums[axis] = (ahead - behind) * (rest * p->share - own);
        curvature += (ahead - rest) * (span0[next] - own);
    }
    sums[2] = curvature;
}

#endif
