/* From amplitudes to the power relative to a smooth background, whose noise is the same everywhere. */
#include <float.h>
#include <stdlib.h>

#include "cryo/ctf_parts.h"

enum {
    AXIS_BINS = 1, /* left out on each side of an axis: edges, gradients and dead lines show there */
    LEAST_SHELLS = 12,
    ZONES = 16,
    SECTORS = 12,
    NEAR = 3, /* bins further apart than this share no noise */
};

typedef struct shell {
    double count, mean, squares; /* of the power, up to the ceiling */
    double ceiling, log_radius, log_mean, background;
} shell;

typedef struct flattener {
    const lam_spectrum *spectrum;
    int64_t columns, bins, shell_count;
    float fitted_radius;
    float *radii;  /* of each bin, in shells; 0 for one that is left out */
    float *ripple; /* what a bin has over the mean of its shell */
    shell *shells;
} flattener;

static double power_at(const flattener *f, int64_t bin)
{
    const double amplitude = f->spectrum->amplitudes[bin], ceiling = f->shells[(int)f->radii[bin]].ceiling;
    return amplitude * amplitude < ceiling ? amplitude * amplitude : ceiling;
}

/* Spots and streaks are cut down to a ceiling, which falls as they lose their hold on the variance. */
static void sum_shells(flattener *f)
{
    for (int round = 0; round < 4; round++) {
        for (shell *s = f->shells; s < f->shells + f->shell_count; s++)
            *s = (shell){
                .ceiling = s->count ? s->mean + 4.5 * sqrt(fmax(s->squares / s->count - s->mean * s->mean, 0))
                                    : INFINITY};
        for (int64_t bin = 0; bin < f->bins; bin++)
            if (f->radii[bin]) {
                shell *s = &f->shells[(int)f->radii[bin]];
                const double power = power_at(f, bin);
                s->count++;
                s->mean += power;
                s->squares += power * power;
            }
        for (shell *s = f->shells; s < f->shells + f->shell_count; s++)
            s->mean = s->mean / fmax(s->count, 1) + FLT_MIN;
    }
    for (shell *s = f->shells; s < f->shells + f->shell_count; s++) {
        s->log_radius = log((double)(s - f->shells) + 0.5);
        s->log_mean = log(s->mean);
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
        const double x = f->shells[i].log_radius - f->shells[at].log_radius, near = 1 - x * x / 0.4;
        const double weight = near > 0 ? near * near : 0, y = f->shells[i].log_mean;
        n += weight;
        sx += weight * x;
        sxx += weight * x * x;
        sy += weight * y;
        sxy += weight * x * y;
    }
    const double spread = n * sxx - sx * sx, own = f->shells[at].mean;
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

static lam_ring_sample sample_at(const flattener *f, int64_t x, int64_t row)
{
    return (lam_ring_sample){(float)((double)x * f->spectrum->step[0]),
                             (float)((double)(row - f->spectrum->reach[1]) * f->spectrum->step[1])};
}

static void choose_bins(flattener *f, lam_flat *flat)
{
    const int64_t middle = f->spectrum->reach[1];
    for (int64_t row = 0; row <= 2 * middle; row++)
        for (int64_t x = AXIS_BINS + 1; x < f->columns && llabs(row - middle) > AXIS_BINS; x++) {
            const lam_ring_sample sample = sample_at(f, x, row);
            const float k = sqrtf(sample.kx * sample.kx + sample.ky * sample.ky);
            if (k < flat->low || k > flat->edge)
                continue;
            const float radius = f->radii[row * f->columns + x] = (float)(k * flat->window);
            flat->fitted += radius <= f->fitted_radius;
            flat->count++;
        }
}

static void divide(flattener *f, lam_flat *flat)
{
    lam_ring_sample *fitted = flat->samples, *checked = fitted + flat->fitted;
    for (int64_t row = 0, bin = 0; bin < f->bins; row++)
        for (int64_t x = 0; x < f->columns; x++, bin++) {
            const float radius = f->radii[bin], between = lam_fmax(radius - 0.5F, 0);
            if (!radius)
                continue;
            const shell *inner = &f->shells[(int)between];
            const double part = between - (float)(int)between, power = power_at(f, bin);
            const double background = inner[0].background * (1 - part) + inner[1].background * part;
            lam_ring_sample *sample = radius <= f->fitted_radius ? fitted++ : checked++;
            *sample = sample_at(f, x, row);
            sample->value = lam_fmin((float)(power / background - 1), 30);
            if (radius <= f->fitted_radius)
                f->ripple[bin] = (float)(power / f->shells[(int)radius].mean - 1);
        }
}

/* The four nodes around a sample, on a coarse grid over the logarithm of its radius and its direction. */
typedef struct mesh {
    int nodes[4];
    float shares[4];
} mesh;

static mesh mesh_at(const flattener *f, const lam_flat *flat, const lam_ring_sample *s)
{
    const shell *own = &f->shells[(int)(sqrtf(s->kx * s->kx + s->ky * s->ky) * flat->window)];
    const float out =
        lam_fmin((float)(f->shells[f->shell_count - 1].log_radius - own->log_radius) * 3, ZONES - 2);
    const float around = (1 + s->ky / (s->kx + fabsf(s->ky))) * (SECTORS / 2.0F);
    const int zone = (int)out, sector = (int)around;
    const float a = out - (float)zone, b = around - (float)sector;
    const int first = zone * SECTORS + sector % SECTORS, second = zone * SECTORS + (sector + 1) % SECTORS;
    return (mesh){{first, second, first + SECTORS, second + SECTORS},
                  {(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b}};
}

/* Drift and edges make the background depend on direction, which would pass for astigmatism. */
static void level_directions(const flattener *f, lam_flat *flat)
{
    double sums[ZONES * SECTORS] = {0}, counts[ZONES * SECTORS] = {0};
    for (const lam_ring_sample *s = flat->samples; s < flat->samples + flat->count; s++) {
        const mesh m = mesh_at(f, flat, s);
        for (int i = 0; i < 4; i++) {
            sums[m.nodes[i]] += m.shares[i] * (s->value + 1);
            counts[m.nodes[i]] += m.shares[i];
        }
    }
    float levels[ZONES * SECTORS];
    for (int first = 0; first < ZONES * SECTORS; first += SECTORS) {
        double sum = 1e-6, count = 1e-6;
        for (int node = first; node < first + SECTORS; node++)
            sum += sums[node], count += counts[node];
        for (int node = first; node < first + SECTORS; node++) /* a few samples leave it near 1 */
            levels[node] = (float)((sums[node] * count / sum + 10) / (counts[node] + 10));
    }
    for (lam_ring_sample *s = flat->samples; s < flat->samples + flat->count; s++) {
        const mesh m = mesh_at(f, flat, s);
        float level = 0;
        for (int i = 0; i < 4; i++)
            level += m.shares[i] * levels[m.nodes[i]];
        s->value = (s->value + 1) / level - 1;
    }
}

static void flatten(flattener *f, lam_flat *flat)
{
    choose_bins(f, flat);
    sum_shells(f);
    for (int64_t i = 0; i < f->shell_count; i++)
        f->shells[i].background = background_at(f, i);
    divide(f, flat);
    level_directions(f, flat);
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
        .edge = fmin(edge, lam_ctf_farthest(params)),
        .window = 1 / fmax(step[0], step[1]),
    };
    if ((out->high - out->low) * out->window < LEAST_SHELLS)
        return lam_fail(
            err, LAM_ERR_DATA,
            "the spectrum has too few bins from %.3g to %.3g A; check the pixel size, --window and "
            "--resolution-range",
            1 / out->low, 1 / out->high);

    flattener f = {spectrum, spectrum->reach[0] + 1, lam_spectrum_bins(spectrum),
                   (int64_t)(out->edge * out->window) + 3, (float)(out->high * out->window)};
    f.radii = calloc(f.bins, sizeof *f.radii);
    f.ripple = calloc(f.bins, sizeof *f.ripple);
    f.shells = calloc(f.shell_count, sizeof *f.shells);
    if (f.radii && f.ripple && f.shells && (out->samples = calloc(f.bins, sizeof *out->samples)))
        flatten(&f, out);
    free(f.radii);
    free(f.ripple);
    free(f.shells);
    return out->samples ? LAM_OK : lam_fail_memory(err, "a spectrum");
}
