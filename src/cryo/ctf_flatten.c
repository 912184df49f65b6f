/* From amplitudes to the power relative to a smooth background, whose noise is the same everywhere. */
#include <float.h>
#include <stdlib.h>

#include "cryo/ctf_parts.h"

enum {
    AXIS_BINS = 1, /* left out on each side of an axis: edges, gradients and dead lines show there */
    LEAST_SHELLS = 12,
    NEAR = 3, /* bins further apart than this share no noise */
};

typedef struct shell {
    double count, sum, squares; /* of the power, up to the ceiling */
    double ceiling, background;
} shell;

typedef struct flattener {
    const lam_spectrum *spectrum;
    int64_t columns, bins, shell_count;
    float *radii; /* of each bin, in shells; 0 for one that is left out */
    float *ripple;
    shell *shells;
} flattener;

static double power_at(const flattener *f, int64_t bin)
{
    const double amplitude = f->spectrum->amplitudes[bin], ceiling = f->shells[(int)f->radii[bin]].ceiling;
    return amplitude * amplitude < ceiling ? amplitude * amplitude : ceiling;
}

static double shell_mean(const shell *s)
{
    return s->count ? s->sum / s->count + FLT_MIN : FLT_MIN;
}

/* Spots and streaks are cut down to a ceiling, which falls as they lose their hold on the variance. */
static void sum_shells(flattener *f)
{
    for (int round = 0; round < 4; round++) {
        for (shell *s = f->shells; s < f->shells + f->shell_count; s++) {
            const double mean = shell_mean(s);
            *s = (shell){.ceiling = s->count ? mean + 4.5 * sqrt(fmax(s->squares / s->count - mean * mean, 0))
                                             : INFINITY};
        }
        for (int64_t bin = 0; bin < f->bins; bin++)
            if (f->radii[bin]) {
                shell *s = &f->shells[(int)f->radii[bin]];
                const double power = power_at(f, bin);
                s->count++;
                s->sum += power;
                s->squares += power * power;
            }
    }
}

/* A power law through the shells nearby, too stiff to follow rings. At a cliff, as a low-pass filter leaves,
 * it keeps within sight of the shell itself. */
static double background_at(const flattener *f, int64_t at)
{
    double n = 0, sx = 0, sxx = 0, sy = 0, sxy = 0;
    for (int64_t i = at / 2; i < lam_min(2 * at + 2, f->shell_count); i++) {
        if (!f->shells[i].count)
            continue;
        const double x = logf(((float)i + 0.5F) / ((float)at + 0.5F)), near = fmax(0, 1 - x * x / 0.4);
        const double weight = near * near, y = log(shell_mean(&f->shells[i]));
        n += weight;
        sx += weight * x;
        sxx += weight * x * x;
        sy += weight * y;
        sxy += weight * x * y;
    }
    const double spread = n * sxx - sx * sx, own = shell_mean(&f->shells[at]);
    const double smooth = spread > 1e-9 ? exp((sy * sxx - sx * sxy) / spread) : own;
    return f->shells[at].count ? fmin(fmax(smooth, own / 3), own * 10) : smooth;
}

static double covariance(const flattener *f, int dx, int dy)
{
    const int64_t apart = dy * f->columns + dx; /* rows start with bins that are left out, so may wrap */
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t bin = 0; bin < f->bins - apart; bin++)
        sum += f->ripple[bin] * f->ripple[bin + apart];
    return sum;
}

/* The Hankel transform of the noise's correlation. What distant bins share is not noise. */
static void find_noise_gain(const flattener *f, double gain[LAM_NOISE_LAGS])
{
    const double distant = fmax(0, (covariance(f, NEAR + 1, 0) + covariance(f, 0, NEAR + 1)) / 2);
    const double variance = covariance(f, 0, 0) - distant;
    for (int lag = 0; lag < LAM_NOISE_LAGS; lag++)
        gain[lag] = 1;
    for (int dy = 0; dy <= NEAR && variance > 0; dy++)
        for (int dx = dy ? -NEAR : 1; dx <= NEAR; dx++) {
            if (hypot(dx, dy) > NEAR)
                continue;
            const double correlation = (covariance(f, dx, dy) - distant) / variance;
            for (int lag = 0; lag < LAM_NOISE_LAGS; lag++)
                gain[lag] += 2 * correlation * j0(2 * M_PI * hypot(dx, dy) * lag / (LAM_NOISE_LAGS - 1));
        }
    for (int lag = 0; lag < LAM_NOISE_LAGS; lag++)
        gain[lag] = fmax(gain[lag], 1);
}

static lam_ring_sample place_of(const flattener *f, int64_t x, int64_t y)
{
    return (lam_ring_sample){(float)((double)x * f->spectrum->step[0]),
                             (float)((double)y * f->spectrum->step[1])};
}

static void flatten(flattener *f, lam_flat *flat)
{
    const int64_t reach = f->spectrum->reach[1];
    for (int64_t y = -reach; y <= reach; y++)
        for (int64_t x = AXIS_BINS + 1; x < f->columns && llabs(y) > AXIS_BINS; x++) {
            const lam_ring_sample sample = place_of(f, x, y);
            const float k = sqrtf(sample.kx * sample.kx + sample.ky * sample.ky);
            if (k >= flat->low && k <= flat->high) {
                f->radii[(y + reach) * f->columns + x] = (float)(k * flat->window);
                flat->samples[flat->count++] = sample;
            }
        }
    sum_shells(f);
    for (int64_t i = 0; i < f->shell_count; i++)
        f->shells[i].background = background_at(f, i);

    lam_ring_sample *sample = flat->samples;
    for (int64_t bin = 0; bin < f->bins; bin++)
        if (f->radii[bin]) {
            const double radius = fmax(f->radii[bin] - 0.5, 0), part = radius - (int)radius;
            const shell *inner = &f->shells[(int)radius];
            const double background = inner[0].background * (1 - part) + inner[1].background * part;
            const double power = power_at(f, bin);
            sample++->value = (float)fmin(power / background - 1, 30);
            f->ripple[bin] = (float)(power / shell_mean(&f->shells[(int)f->radii[bin]]) - 1);
        }
    find_noise_gain(f, flat->noise_gain);
}

lam_status lam_ctf_flatten(const lam_ctf_params *params, const lam_spectrum *spectrum, lam_flat *out,
                           lam_error *err)
{
    const double *range = params->resolution_range, *step = spectrum->step;
    const double edge = fmin((double)spectrum->reach[0] * step[0], (double)spectrum->reach[1] * step[1]);
    const double high = fmin(edge, lam_ctf_highest(params));
    *out = (lam_flat){
        .low = isnan(range[0]) ? fmin(1.0 / 30, high / 5) : 1 / fmax(range[0], range[1]),
        .high = high,
        .window = 1 / fmax(step[0], step[1]),
    };
    if ((out->high - out->low) * out->window < LEAST_SHELLS)
        return lam_fail(
            err, LAM_ERR_DATA,
            "the spectrum has too few bins from %.3g to %.3g A; check the pixel size, --window and "
            "--resolution-range",
            1 / out->low, 1 / out->high);

    flattener f = {spectrum, spectrum->reach[0] + 1, lam_spectrum_bins(spectrum),
                   (int64_t)(out->high * out->window) + 3};
    f.radii = calloc(f.bins, sizeof *f.radii);
    f.ripple = calloc(f.bins, sizeof *f.ripple);
    f.shells = calloc(f.shell_count, sizeof *f.shells);
    if (f.radii && f.ripple && f.shells && (out->samples = malloc(f.bins * sizeof *out->samples)))
        flatten(&f, out);
    free(f.radii);
    free(f.ripple);
    free(f.shells);
    return out->samples ? LAM_OK : lam_fail_memory(err, "a spectrum");
}
