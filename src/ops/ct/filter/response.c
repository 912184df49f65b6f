#include "ops/ct/filter/response.h"

#include <math.h>
#include <stdlib.h>

#include "ops/ct/filter/dft.h"

/* ---- Layout ---- */

static int64_t points_transformed(const ramp_layout *layout)
{
    return (int64_t)layout->length * layout->in_pieces * layout->out_pieces;
}

static ramp_layout cut(lam_widths widths, int64_t length, int64_t in)
{
    const int64_t out = in < widths.in ? in : length + 1 - in;
    return (ramp_layout){(int32_t)length, (int32_t)in, (int32_t)out, (int32_t)lam_div_up(widths.in, in),
                         (int32_t)lam_div_up(widths.out, out)};
}

ramp_layout lam_response_lay_out(lam_widths widths, int64_t start)
{
    ramp_layout best = cut(widths, RAMP_LONGEST, lam_min(widths.in, RAMP_LONGEST / 2));
    for (int64_t length = RAMP_LONGEST; length >= RAMP_SHORTEST && length >= widths.in; length /= 2) {
        const ramp_layout whole = cut(widths, length, widths.in);
        if (points_transformed(&whole) < points_transformed(&best))
            best = whole;
    }
    best.twiddles = (int32_t)start;
    best.spectra = best.twiddles + best.length + best.length / RAMP_RADIX;
    best.tails = ramp_spectrum_at(&best, best.out_pieces, 0);
    return best;
}

/* ---- The filter ---- */

/* `x` runs from 0 to 1 at the cutoff. */
static double taper_at(lam_taper taper, double x)
{
    if (x > 1)
        return 0;
    switch (taper) {
    case LAM_TAPER_SHEPP_LOGAN:
        return x > 0 ? sin(M_PI / 2 * x) / (M_PI / 2 * x) : 1;
    case LAM_TAPER_COSINE:
        return cos(M_PI / 2 * x);
    case LAM_TAPER_HAMMING:
        return 0.54 + 0.46 * cos(M_PI * x);
    case LAM_TAPER_HANN:
        return 0.5 + 0.5 * cos(M_PI * x);
    case LAM_TAPER_PARZEN:
        return x < 0.5 ? 1 - 6 * x * x * (1 - x) : 2 * (1 - x) * (1 - x) * (1 - x);
    default:
        return 1;
    }
}

/* A circle of points so long that nothing wraps round. */
typedef struct circle {
    int64_t length;
    lam_complex *roots, *taps, *work;
} circle;

static lam_complex *point_at(const circle *c, lam_complex *points, int64_t index)
{
    return &points[index & (c->length - 1)];
}

/* Leaves the spectrum in the taps. It starts from the ramp's exact taps: sampling |f| instead would lose the
 * mean (Kak and Slaney, 3.3.3). */
static void find_spectrum(const circle *c, lam_taper taper, double cutoff)
{
    c->taps[0].re = 0.25;
    for (int64_t n = 1; n < c->length / 2; n += 2)
        c->taps[n].re = c->taps[c->length - n].re = -1 / (M_PI * M_PI * (double)(n * n));
    lam_dft_forward(c->taps, c->length, c->roots);
    for (int64_t i = 0; i < c->length; i++) {
        const int64_t bin = lam_dft_bin(i, c->length);
        const double x = 2 * (double)lam_min(bin, c->length - bin) / (double)c->length / cutoff;
        c->taps[i] = (lam_complex){c->taps[i].re * taper_at(taper, x) / (double)c->length, 0};
    }
}

static int64_t padded_columns(lam_widths widths)
{
    return widths.in / 2;
}

static void fill_tails(ramp_factor *tails, const circle *c, lam_widths widths)
{
    const int64_t padded = padded_columns(widths);
    for (int64_t i = 1; i <= padded; i++)
        point_at(c, c->work, -i)->re = point_at(c, c->work, widths.in - 1 + i)->im =
            taper_at(LAM_TAPER_HANN, (double)i / (double)(padded + 1));
    lam_dft_forward(c->work, c->length, c->roots);
    for (int64_t i = 0; i < c->length; i++)
        c->work[i] = lam_complex_times(c->work[i], c->taps[i]);
    lam_dft_inverse(c->work, c->length, c->roots);
    for (int64_t i = 0; i < widths.out; i++) {
        const lam_complex *tail = point_at(c, c->work, i - widths.before);
        tails[i] = (ramp_factor){(float)tail->re, (float)tail->im};
    }
}

/* For a piece of output that starts `shift` columns after the piece of input. */
static void fill_spectrum(ramp_factor *spectrum, const circle *c, const ramp_layout *layout, int64_t shift)
{
    const int64_t length = layout->length;
    for (int64_t i = 0; i < length; i++)
        c->work[i] = *point_at(c, c->taps, shift + (i < layout->out_columns ? i : i - length));
    lam_dft_forward(c->work, length, c->roots);
    for (int64_t i = 0; i < length; i++)
        spectrum[i % RAMP_RADIX * (length / RAMP_RADIX) + i / RAMP_RADIX] =
            (ramp_factor){(float)(c->work[i].re / (double)length), (float)(c->work[i].im / (double)length)};
}

static void fill_twiddles(ramp_factor *twiddles, int64_t stride)
{
    for (int64_t i = 0; i < RAMP_RADIX * stride; i++) {
        const int64_t steps = i % stride * lam_dft_bin(i / stride, RAMP_RADIX);
        const double angle = 2 * M_PI * (double)steps / (double)(RAMP_RADIX * stride);
        twiddles[i] = (ramp_factor){(float)cos(angle), (float)-sin(angle)};
    }
}

lam_status lam_response_fill(ramp_factor *table, const ramp_layout *layout, lam_widths widths,
                             lam_taper taper, double cutoff, lam_error *err)
{
    circle c = {lam_dft_length(lam_max(2 * (widths.out + padded_columns(widths)), RAMP_LONGEST))};
    c.roots = lam_dft_roots(c.length);
    c.taps = calloc(c.length, sizeof *c.taps);
    c.work = calloc(c.length, sizeof *c.work);
    const bool has_memory = c.roots && c.taps && c.work;
    if (has_memory) {
        find_spectrum(&c, taper, cutoff);
        fill_tails(table + layout->tails, &c, widths);
        lam_dft_inverse(c.taps, c.length, c.roots);
        for (int32_t piece = 1 - layout->in_pieces; piece < layout->out_pieces; piece++)
            fill_spectrum(table + ramp_spectrum_at(layout, piece, 0), &c, layout,
                          (int64_t)piece * layout->out_columns - widths.before);
        for (int pass = 0; pass < 2; pass++)
            fill_twiddles(table + layout->twiddles + (int64_t)pass * layout->length,
                          ramp_stride(layout->length, pass));
    }
    free(c.roots);
    free(c.taps);
    free(c.work);
    return has_memory ? LAM_OK : lam_fail_memory(err, "the filter");
}
