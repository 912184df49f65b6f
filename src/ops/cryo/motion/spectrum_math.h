/* Motion correction's terms in Fourier space. Spectra are packed as gpu/fft.h lays them out. */
#ifndef LAM_OPS_CRYO_MOTION_SPECTRUM_MATH_H
#define LAM_OPS_CRYO_MOTION_SPECTRUM_MATH_H

#include "ops/cryo/motion/tile_math.h"

typedef struct motion_complex {
    float re, im;
} motion_complex;

LAM_INLINE motion_complex motion_complex_of(float re, float im)
{
    motion_complex z;
    z.re = re;
    z.im = im;
    return z;
}

LAM_INLINE motion_complex motion_get(LAM_GLOBAL const float *bins, int64_t index)
{
    return motion_complex_of(bins[2 * index], bins[2 * index + 1]);
}

LAM_INLINE void motion_put(LAM_GLOBAL float *bins, int64_t index, motion_complex z)
{
    bins[2 * index] = z.re;
    bins[2 * index + 1] = z.im;
}

/* a + t b */
LAM_INLINE motion_complex motion_plus(motion_complex a, float t, motion_complex b)
{
    return motion_complex_of(lam_fma(t, b.re, a.re), lam_fma(t, b.im, a.im));
}

LAM_INLINE motion_complex motion_scaled(float t, motion_complex z)
{
    return motion_complex_of(t * z.re, t * z.im);
}

LAM_INLINE motion_complex motion_times(motion_complex a, motion_complex b)
{
    return motion_complex_of(lam_fma(a.re, b.re, -a.im * b.im), lam_fma(a.re, b.im, a.im * b.re));
}

LAM_INLINE motion_complex motion_times_conjugate(motion_complex a, motion_complex b)
{
    return motion_times(a, motion_complex_of(b.re, -b.im));
}

LAM_INLINE float motion_power(motion_complex z)
{
    return lam_fma(z.re, z.re, z.im * z.im);
}

/* What moves the bin (u, v) by `shift`, which is in frame widths and heights. It is the square of the factor
 * for half the angle, whose Taylor series need no quadrants and are right within 1e-6. */
LAM_INLINE motion_complex motion_phase(const float *shift, int32_t u, int32_t v)
{
    const float turns = lam_fma((float)u, shift[0], (float)v * shift[1]);
    const float t = -3.14159265F * (turns - lam_rint(turns)), q = t * t;
    const float s =
        lam_fma(lam_fma(lam_fma(lam_fma(lam_fma(-1.0F / 39916800, q, 1.0F / 362880), q, -1.0F / 5040), q,
                                1.0F / 120),
                        q, -1.0F / 6),
                q, 1.0F) *
        t;
    const float c = lam_fma(
        lam_fma(lam_fma(lam_fma(lam_fma(-1.0F / 3628800, q, 1.0F / 40320), q, -1.0F / 720), q, 1.0F / 24), q,
                -0.5F),
        q, 1.0F);
    return motion_complex_of(lam_fma(c, c, -s * s), 2.0F * s * c);
}

/* The frequency of a row among `rows`, and the row of a frequency. */
LAM_INLINE int32_t motion_frequency(int32_t row, int32_t rows)
{
    return 2 * row > rows ? row - rows : row;
}

LAM_INLINE int64_t motion_row(int32_t frequency, int32_t rows)
{
    return frequency < 0 ? frequency + rows : frequency;
}

/* ---- Alignment ----
 *
 * Each frame is taken as the specimen, moved, plus a pattern that stays put, plus noise. The first span is a
 * frame's spectrum. The second holds these planes of totals over the frames: */
#define MOTION_STILL 0   /* the frames as they are */
#define MOTION_MOVED 1   /* the frames moved; while they are being gathered, the latest */
#define MOTION_PHASES 2  /* the factors that move them */
#define MOTION_MOMENTS 3 /* their power, and their product with the frame before */
#define MOTION_PLANES 4

/* The third has the model: for each ring, the power of the specimen and of the pattern as multiples of the
 * noise's, and the reciprocal of that. */
#define MOTION_RINGS 128
#define MOTION_SPECIMEN 0
#define MOTION_PATTERN 1
#define MOTION_PRECISION 2

typedef struct motion_align_params {
    motion_grid grid; /* the spectrum, or a band of its lowest frequencies */
    int32_t bins, rows;
    float shift[2];
    float step[2]; /* from bin to bin, in cycles a pixel */
    float rings;   /* to a cycle a pixel */
    float others;  /* frames - 1 */
} motion_align_params;

LAM_INLINE int64_t motion_bin_at(const motion_align_params *p, int32_t plane, int32_t u, int32_t v)
{
    return ((int64_t)plane * p->rows + motion_row(v, p->rows)) * p->bins + u;
}

/* Stripes of the detector, and what is left of the frame's edges, lie along the axes. */
LAM_INLINE float motion_counts(int32_t u, int32_t v)
{
    return (u > 1) & ((v > 1) | (v < -1)) ? 1.0F : 0.0F;
}

LAM_INLINE void motion_add_to(LAM_GLOBAL float *bins, int64_t index, motion_complex z)
{
    motion_put(bins, index, motion_plus(motion_get(bins, index), 1.0F, z));
}

MOTION_TERM(gather, motion_align_params)
{
    MOTION_UNUSED;
    const motion_complex frame = motion_get(span0, motion_bin_at(p, 0, x, y));
    const motion_complex before = motion_get(span1, motion_bin_at(p, MOTION_MOVED, x, y));
    motion_put(span1, motion_bin_at(p, MOTION_MOVED, x, y), frame);
    motion_add_to(span1, motion_bin_at(p, MOTION_STILL, x, y), frame);
    motion_add_to(span1, motion_bin_at(p, MOTION_MOMENTS, x, y),
                  motion_complex_of(motion_power(frame), motion_times_conjugate(frame, before).re));
}

MOTION_TERM(move, motion_align_params)
{
    MOTION_UNUSED;
    const int32_t v = motion_frequency(y, p->grid.height);
    const motion_complex phase = motion_phase(p->shift, x, v);
    motion_add_to(span1, motion_bin_at(p, MOTION_PHASES, x, v), phase);
    motion_add_to(span1, motion_bin_at(p, MOTION_MOVED, x, v),
                  motion_times(motion_get(span0, motion_bin_at(p, 0, x, v)), phase));
}

/* Yields the count, the two moments, and the power of the first three planes. */
MOTION_TERM(survey, motion_align_params)
{
    MOTION_UNUSED;
    const motion_complex moments = motion_get(span1, motion_bin_at(p, MOTION_MOMENTS, x, y));
    sums[0] = motion_counts(x, motion_frequency(y, p->rows));
    sums[1] = sums[0] * moments.re;
    sums[2] = sums[0] * moments.im;
    for (int32_t plane = 0; plane < 3; plane++)
        sums[3 + plane] = sums[0] * motion_power(motion_get(span1, motion_bin_at(p, plane, x, y)));
}

typedef struct motion_view {
    motion_complex frame;    /* without the pattern */
    motion_complex specimen; /* over the noise's power */
    motion_complex phase;
    float weight; /* of the product of two frames, in the likelihood */
} motion_view;

/* Wiener estimates of the specimen and the pattern, from all frames but this one. */
LAM_INLINE motion_view motion_view_of(const motion_align_params *p, LAM_GLOBAL const float *spectrum,
                                      LAM_GLOBAL const float *totals, LAM_GLOBAL const float *model,
                                      int32_t u, int32_t v)
{
    const float fx = (float)u * p->step[0], fy = (float)v * p->step[1], square = lam_fma(fx, fx, fy * fy);
    const int32_t ring = (int32_t)(square * lam_rsqrt(square) * p->rings);
    const float s = model[MOTION_SPECIMEN * MOTION_RINGS + ring],
                q = model[MOTION_PATTERN * MOTION_RINGS + ring];
    const float precision = model[MOTION_PRECISION * MOTION_RINGS + ring] * motion_counts(u, v);

    motion_view view;
    view.phase = motion_phase(p->shift, u, v);
    const motion_complex frame = motion_get(spectrum, motion_bin_at(p, 0, u, v));
    const motion_complex still =
        motion_plus(motion_get(totals, motion_bin_at(p, MOTION_STILL, u, v)), -1.0F, frame);
    const motion_complex moved = motion_plus(motion_get(totals, motion_bin_at(p, MOTION_MOVED, u, v)), -1.0F,
                                             motion_times(frame, view.phase));
    const motion_complex phases =
        motion_plus(motion_get(totals, motion_bin_at(p, MOTION_PHASES, u, v)), -1.0F, view.phase);

    const float a = lam_fma(p->others, s, 1.0F), b = lam_fma(p->others, q, 1.0F);
    const float inverse = 1.0F / lam_fma(a, b, -s * q * motion_power(phases));
    view.weight = s * b * inverse * precision;
    view.specimen = motion_scaled(s * inverse * precision,
                                  motion_plus(motion_scaled(b, moved), -q, motion_times(still, phases)));
    view.frame = motion_plus(frame, -q * inverse,
                             motion_plus(motion_scaled(a, still), -s, motion_times_conjugate(moved, phases)));
    return view;
}

/* These two write a spectrum of the grid's size to the last span. This one's transform is the log-likelihood
 * of each position of the frame. */
MOTION_TERM(correlate, motion_align_params)
{
    MOTION_UNUSED;
    const motion_view view = motion_view_of(p, span0, span1, span2, x, motion_frequency(y, p->grid.height));
    motion_put(span3, (int64_t)y * p->grid.width + x, motion_times_conjugate(view.frame, view.specimen));
}

/* The frame moved and filtered, so that plain products of frames are weighted as the model would have them.
 */
MOTION_TERM(weigh, motion_align_params)
{
    MOTION_UNUSED;
    const motion_view view = motion_view_of(p, span0, span1, span2, x, motion_frequency(y, p->grid.height));
    motion_put(span3, (int64_t)y * p->grid.width + x,
               motion_scaled(view.weight * lam_rsqrt(view.weight), motion_times(view.frame, view.phase)));
}

/* Yields the slope of the log-likelihood along x and y, over 4 pi, and its curvature along xx, yy and xy,
 * over 8 pi^2. */
MOTION_TERM(slope, motion_align_params)
{
    MOTION_UNUSED;
    const int32_t v = motion_frequency(y, p->grid.height);
    const motion_view view = motion_view_of(p, span0, span1, span2, x, v);
    const motion_complex z = motion_times(motion_times_conjugate(view.frame, view.specimen), view.phase);
    const float fx = (float)x * p->step[0], fy = (float)v * p->step[1];
    sums[0] = fx * z.im;
    sums[1] = fy * z.im;
    sums[2] = fx * fx * z.re;
    sums[3] = fy * fy * z.re;
    sums[4] = fx * fy * z.re;
}

/* ---- The sums. Spans: a frame's spectrum, a sum's, and tables by squared frequency. ----
 *
 * With the same dose in every frame, each frame's weight is the last one's times a ratio. So the frames come
 * last to first, and the weighted sums follow Horner's rule. */

#define MOTION_TABLE 16384

typedef struct motion_sum_params {
    motion_grid grid;   /* a sum's spectrum */
    int32_t bins, rows; /* of the frame's */
    int32_t table;      /* where the factors start, by which what is there is multiplied first */
    float shift[2];
    float step[2]; /* from bin to bin, such that the squared frequency indexes a table */
} motion_sum_params;

LAM_INLINE motion_complex motion_faded_sum(const motion_sum_params *p, LAM_GLOBAL const float *sums,
                                           LAM_GLOBAL const float *tables, int32_t x, int32_t y)
{
    const float fx = (float)x * p->step[0], fy = (float)motion_frequency(y, p->grid.height) * p->step[1];
    return motion_scaled(tables[p->table + (int32_t)lam_fma(fx, fx, lam_fma(fy, fy, 0.5F))],
                         motion_get(sums, (int64_t)y * p->grid.width + x));
}

MOTION_TERM(accumulate, motion_sum_params)
{
    MOTION_UNUSED;
    const int32_t v = motion_frequency(y, p->grid.height);
    const motion_complex frame =
        motion_times(motion_get(span0, motion_row(v, p->rows) * p->bins + x), motion_phase(p->shift, x, v));
    motion_put(span1, (int64_t)y * p->grid.width + x,
               motion_plus(motion_faded_sum(p, span1, span2, x, y), 1.0F, frame));
}

MOTION_TERM(normalize, motion_sum_params)
{
    MOTION_UNUSED;
    motion_put(span1, (int64_t)y * p->grid.width + x, motion_faded_sum(p, span1, span2, x, y));
}

#endif
