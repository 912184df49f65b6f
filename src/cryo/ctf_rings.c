/* The rings that some terms predict, one by one: how sure each is, and the step that fits them better.
 *
 * Samples are binned by their phase, which straightens the rings into a wave of fixed period. Around each
 * crest and each trough, one period is fitted with a sloping background of its own. A background that curves
 * favours crests and troughs in turn, and so gains nothing. */
#include <stdlib.h>
#include <string.h>

#include "cryo/ctf_parts.h"

enum {
    HALF = 4, /* bins from a crest to a trough */
    PERIOD = 2 * HALF,
    MOST_RINGS = 1024, /* crests and troughs */
    BINS = (MOST_RINGS + 1) * HALF,
    TERMS = 4,
};

/* In standard deviations: an ice ring, however bright, is no proof of a CTF. */
#define MOST_FROM_A_RING 5.5

typedef struct bin {
    float count, sum, squares;
} bin;

/* Ring n has bins n HALF to (n + 2) HALF. */
typedef struct ring {
    double count, mean, spread; /* of its samples */
    double noise;               /* the variance of one sample, as far as it adds up */
    double contrast, precision; /* the wave's amplitude, and 1 over its variance; 0 without enough samples */
    double envelope, sureness;  /* the contrast with that of its neighbours, also in standard deviations */
} ring;

struct lam_thon {
    const lam_flat *flat;
    lam_ctf_terms terms;
    int first, end, holds;              /* the rings that exist, and the end of those that are borne out */
    double wave[PERIOD], slope[PERIOD]; /* -cos(2 phase) in each bin, and its derivative */
    bin bins[BINS + 1];                 /* the last takes the samples that have none */
    ring rings[MOST_RINGS];
    uint16_t places[]; /* each sample's bin */
};

lam_thon *lam_thon_create(const lam_flat *flat)
{
    lam_thon *r = malloc(sizeof *r + flat->count * sizeof *r->places);
    if (!r)
        return NULL;
    r->flat = flat;
    for (int i = 0; i < PERIOD; i++) {
        r->wave[i] = -cos(M_PI * (i + 0.5) / HALF);
        r->slope[i] = 2 * sin(M_PI * (i + 0.5) / HALF);
    }
    return r;
}

/* Bin 0 starts at a phase of -pi, so that the first ring is whole. */
static double frequency_of(const lam_thon *r, int index)
{
    const lam_ctf_terms *t = &r->terms;
    const double phase = fmax(M_PI * (index - 1) / 2 - t->offset, 0);
    const double root = sqrt(fmax((double)t->defocus * t->defocus + 4 * t->aberration * phase, 0));
    return sqrt(2 * phase / (t->defocus + root));
}

/* Rings end where they are too fine for the window, and before spherical aberration turns the phase back. */
static void fill_bins(lam_thon *r, int64_t count, double weakest_defocus)
{
    const lam_ctf_terms t = r->terms;
    const lam_flat *flat = r->flat;
    const double finest = 0.45 * M_PI * flat->window / t.defocus;
    const float most = (float)fmin(finest * finest, 0.4 * weakest_defocus / fabsf(t.aberration));
    for (int64_t i = 0; i < count; i++) {
        const float kx = flat->samples[i].kx, ky = flat->samples[i].ky;
        const float place = lam_ctf_phase(t, kx, ky) * (float)(PERIOD / M_PI) + PERIOD;
        r->places[i] = (uint16_t)(int32_t)(kx * kx + ky * ky < most ? lam_fmin(place, BINS) : BINS);
    }
    memset(r->bins, 0, sizeof r->bins);
    for (int64_t i = 0; i < count; i++) {
        if (r->places[i] == BINS)
            continue;
        bin *b = &r->bins[r->places[i]];
        const float value = flat->samples[i].value;
        *b = (bin){b->count + 1, b->sum + value, b->squares + value * value};
    }
}

static ring fit_ring(const lam_thon *r, int index)
{
    /* Sums of products of the bins' means y, their places x and the wave w, weighted by the counts. */
    double n = 0, x = 0, w = 0, y = 0, xx = 0, xw = 0, xy = 0, ww = 0, wy = 0, yy = 0, squares = 0;
    int filled = 0;
    for (int i = 0; i < PERIOD; i++) {
        const bin *b = &r->bins[index * HALF + i];
        if (!b->count)
            continue;
        const double count = b->count, sum = b->sum, wave = r->wave[(index * HALF + i) % PERIOD];
        filled++, n += count, squares += b->squares;
        x += count * i, xx += count * i * i, xw += count * i * wave, xy += sum * i;
        w += count * wave, ww += count * wave * wave, wy += sum * wave;
        y += sum, yy += sum * sum / count;
    }
    if (filled < PERIOD - 1 || n < 3 * PERIOD)
        return (ring){0};
    const double within = fmax(squares - yy, 0) / (n - filled), spread = (squares - y * y / n) / n;

    /* Take out the constant, and then the slope. */
    xx -= x * x / n, xw -= x * w / n, xy -= x * y / n, ww -= w * w / n, wy -= w * y / n, yy -= y * y / n;
    ww -= xw * xw / xx, wy -= xw * xy / xx, yy -= xy * xy / xx;

    /* What the wave leaves unexplained counts as noise, once it is clearly more than that. */
    const double apart = 2 * r->terms.defocus * frequency_of(r, index) / (M_PI * r->flat->window);
    const double gain = r->flat->noise_gain[lrint(fmin(apart, 1) * (LAM_NOISE_LAGS - 1))];
    const double misfit = (yy - wy * wy / ww) / (filled - 3);
    const double noise = fmax(within * gain, misfit / 2) + 1e-12;
    return (ring){n, y / n, spread, noise, wy / ww, ww / noise};
}

static double deviations(const ring *one)
{
    return one->contrast * sqrt(one->precision);
}

/* Rings overlap by half, so the variance of a sum over them is twice the sum of theirs. */
static void find_envelope(lam_thon *r)
{
    double lead = 0, best_lead = 0;
    r->holds = r->first;
    for (int i = r->first; i < r->end; i++) {
        const int reach = 2 + (i - r->first) / 5;
        double sum = 0, precision = 1e-30;
        for (int64_t j = lam_max(i - reach, r->first); j < lam_min(i + reach + 1, r->end); j++) {
            sum += r->rings[j].contrast * r->rings[j].precision;
            precision += r->rings[j].precision;
        }
        r->rings[i].envelope = sum / precision;
        r->rings[i].sureness = sum / sqrt(2 * precision);

        lead += fmin(fmax(deviations(&r->rings[i]), -1), 3) - 0.75;
        if (lead > best_lead)
            best_lead = lead, r->holds = i + 1;
    }
}

static lam_verdict judge(const lam_thon *r)
{
    lam_verdict verdict = {r->terms};

    /* Nobody knows how far the rings go, so try weights that fade over lengths of all kinds. */
    for (int length = 6; length < 4 * (r->end - r->first) + 6; length += length / 3) {
        double whole = 0, limited = 0, variance = 0;
        for (int i = 0; i < lam_min(length, r->end - r->first); i++) {
            const double weight = 1 - (double)(i * i) / (length * length);
            const double z = deviations(&r->rings[r->first + i]);
            whole += weight * z;
            limited += weight * fmin(fmax(z, -MOST_FROM_A_RING), MOST_FROM_A_RING);
            variance += 2 * weight * weight;
        }
        verdict.evidence = fmax(verdict.evidence, whole / sqrt(variance));
        verdict.significance = fmax(verdict.significance, limited / sqrt(variance));
    }
    double product = 0, count = 1e-30;
    for (const ring *one = r->rings + r->first; one < r->rings + r->holds; one++) {
        product += one->count * one->contrast / sqrt(2 * one->spread + 1e-30);
        count += one->count;
    }
    verdict.is_complete = r->end > 0;
    for (int i = r->first; i < r->end; i++)
        verdict.is_complete &= deviations(&r->rings[i]) > 3;
    verdict.score = fmin(product / count, 1);

    return verdict;
}

static void measure(lam_thon *r, lam_ctf_terms terms, int64_t count)
{
    const double weakest_defocus = terms.defocus - hypotf(terms.astigmatism[0], terms.astigmatism[1]);
    terms.offset -= (float)M_PI * floorf(terms.offset / (float)M_PI);
    r->terms = terms;
    r->first = r->end = r->holds = 0;
    if (!(weakest_defocus > 0))
        return;

    fill_bins(r, count, weakest_defocus);
    for (int i = 0; i < MOST_RINGS; i++) {
        r->rings[i] = fit_ring(r, i);
        if (r->rings[i].count) {
            r->first = r->end ? r->first : i;
            r->end = i + 1;
        }
    }
    find_envelope(r);
}

double lam_thon_limit(lam_thon *rings, lam_ctf_terms terms)
{
    measure(rings, terms, rings->flat->count);
    return fmin(frequency_of(rings, rings->holds), rings->flat->edge);
}

/* ---- Newton's method ---- */

/* By elimination, which needs no pivoting for normal equations. The last column becomes the solution. */
static bool solve(double system[TERMS][TERMS + 1], int unknowns)
{
    for (int i = 0; i < unknowns; i++) {
        if (!(system[i][i] > 0))
            return false;
        for (int column = TERMS; column >= i; column--)
            system[i][column] /= system[i][i];
        for (int row = 0; row < unknowns; row++)
            for (int column = TERMS; column >= i && row != i; column--)
                system[row][column] -= system[row][i] * system[i][column];
    }
    return true;
}

/* What a sample of one bin adds to the equations. */
typedef struct lever {
    float mean, ripple;     /* the model */
    float pull;             /* on the terms, for a unit over the model */
    float stiffness, proof; /* the curvature that is expected, and that for a unit over the mean */
} lever;

/* Rings count by their envelope. Those that the terms miss have none yet, and join as the terms improve. */
static void set_levers(const lam_thon *r, lever levers[BINS + 1])
{
    const int end = (int)lam_min(r->end, r->holds + 4 + (r->holds - r->first) / 2);
    for (int i = r->first; i + 1 < end; i++) {
        const ring *a = &r->rings[i], *b = a + 1;
        const double sureness = (a->sureness + b->sureness) / 2;
        for (int j = 0; j < HALF && a->count && b->count && sureness > 1; j++) {
            const int index = (i + 1) * HALF + j;
            const double part = (j + 0.5) / HALF, envelope = a->envelope + part * (b->envelope - a->envelope);
            const double ripple = envelope * r->wave[index % PERIOD],
                         slope = envelope * r->slope[index % PERIOD];
            const double weight = (1 - 1 / (sureness * sureness)) / (a->noise + b->noise);
            levers[index] =
                (lever){(float)(a->mean + part * (b->mean - a->mean)), (float)ripple, (float)(weight * slope),
                        (float)(weight * slope * slope), (float)(4 * weight * ripple)};
        }
    }
}

/* With a `trust` of 0 the curvature is as the envelope expects it, and always positive. With 1 it is what the
 * samples show, which knows the directions that drift has wiped out. */
static bool find_step(const lam_thon *r, const lever *levers, float trust, int unknowns,
                      double system[TERMS][TERMS + 1])
{
    float curvature[TERMS][TERMS] = {0}, gradient[TERMS] = {0};
    for (int64_t i = 0; i < r->flat->fitted; i++) {
        const lever *l = &levers[r->places[i]];
        if (!l->pull)
            continue;
        const lam_ring_sample s = r->flat->samples[i];
        const float basis[TERMS] = {s.kx * s.kx + s.ky * s.ky, s.kx * s.kx - s.ky * s.ky, 2 * s.kx * s.ky, 1};
        const float over = s.value - l->mean, bend = (1 - trust) * l->stiffness + trust * l->proof * over;
        for (int row = 0; row < TERMS; row++) {
            gradient[row] += l->pull * (over - l->ripple) * basis[row];
            for (int column = 0; column < TERMS; column++)
                curvature[row][column] += bend * basis[row] * basis[column];
        }
    }
    for (int row = 0; row < TERMS; row++)
        for (int column = 0; column <= TERMS; column++)
            system[row][column] = column < TERMS ? curvature[row][column] : gradient[row];
    return solve(system, unknowns);
}

/* Returns how far the phase moved at the last good ring. */
static double improve(const lam_thon *r, bool fits_phase, lam_ctf_terms *terms)
{
    lever levers[BINS + 1] = {0};
    set_levers(r, levers);
    double system[TERMS][TERMS + 1];
    const int unknowns = fits_phase ? TERMS : TERMS - 1;
    if (!find_step(r, levers, 0.85F, unknowns, system) && !find_step(r, levers, 0, unknowns, system))
        return 0;
    const double kk = pow(frequency_of(r, r->holds), 2), offset = fits_phase ? system[3][TERMS] : 0;
    const double moved = fmax(fabs(offset), fabs(system[0][TERMS] * kk + offset)) +
                         hypot(system[1][TERMS], system[2][TERMS]) * kk;
    const double scale = fmin(1, 0.7 / moved); /* a wave is linear for less than a radian */
    terms->defocus += (float)(scale * system[0][TERMS]);
    terms->astigmatism[0] += (float)(scale * system[1][TERMS]);
    terms->astigmatism[1] += (float)(scale * system[2][TERMS]);
    terms->offset += (float)(scale * offset);
    return moved;
}

lam_verdict lam_thon_fit(lam_thon *rings, lam_ctf_terms terms, bool fits_phase, int steps)
{
    measure(rings, terms, rings->flat->fitted);
    for (int step = 0; step < steps; step++) {
        const double moved = improve(rings, fits_phase, &terms);
        measure(rings, terms, rings->flat->fitted);
        if (moved < 0.02)
            break;
    }
    return judge(rings);
}
