/* The exhaustive search.
 *
 * Along k^2 the rings of a narrow sector are a wave, with its defocus for a frequency. So one Fourier
 * transform tries a sector against every defocus, and any astigmatism is a sum of those results, shifted.
 *
 * A band of the spectrum is searched in steps that add a radian to the phase at its top. Narrow bands thus
 * reach far in defocus and astigmatism, and wide ones resolve finely and see low defocus. */
#include <stdlib.h>
#include <string.h>

#include "cryo/ctf_parts.h"

enum {
    SECTORS = 48,
    BINS = 512,
    FEWEST_STEPS = 4, /* a ring and a quarter */
    OCTAVES = 6,
    STEPS = FEWEST_STEPS << OCTAVES,
    MOST_ASTIGMATISM = 20, /* in steps, each way from the mean */
    BANDS = LAM_CTF_GUESSES / OCTAVES,
};

#define BAND_RATIO 0.6
#define BELOW_ICE (1 / 4.2)

typedef struct searcher {
    bool fits_phase;
    float profiles[BINS][SECTORS];
    float waves[2][SECTORS][STEPS + MOST_ASTIGMATISM]; /* real and imaginary parts */
} searcher;

static void sum_sectors(searcher *s, const lam_flat *flat, const uint8_t *sectors, double top)
{
    memset(s->profiles, 0, sizeof s->profiles);
    const float scale = (float)(BINS / (top * top));
    for (int64_t i = 0; i < flat->fitted; i++) {
        const lam_ring_sample *sample = &flat->samples[i];
        const float bin = (sample->kx * sample->kx + sample->ky * sample->ky) * scale;
        if (bin < BINS)
            s->profiles[(int)bin][sectors[i]] += sample->value;
    }
}

/* The weights fade as rings do, and start gently so that what is left of the background makes no wave. */
static void transform(searcher *s, lam_ctf_terms known, double low, double top)
{
    double turn[BINS][2], phasor[BINS][2];
    for (int bin = 0; bin < BINS; bin++) {
        const double part = (bin + 0.5) / BINS, kk = part * top * top;
        const double weight = (1 - part) * fmin(fmax(kk / (low * low) - 1, 0), 1);
        const double phase = 2 * (known.aberration * kk * kk + known.offset);
        turn[bin][0] = cos(2 * part), turn[bin][1] = sin(2 * part);
        phasor[bin][0] = -weight * cos(phase), phasor[bin][1] = -weight * sin(phase);
    }
    for (int step = 0; step < STEPS + MOST_ASTIGMATISM; step++) {
        float sums[2][SECTORS] = {0};
        for (int bin = 0; bin < BINS; bin++) {
            const double real = phasor[bin][0], imaginary = phasor[bin][1];
            for (int part = 0; part <= s->fits_phase; part++)
                for (int sector = 0; sector < SECTORS; sector++)
                    sums[part][sector] += (float)phasor[bin][part] * s->profiles[bin][sector];
            phasor[bin][0] = real * turn[bin][0] - imaginary * turn[bin][1];
            phasor[bin][1] = real * turn[bin][1] + imaginary * turn[bin][0];
        }
        for (int part = 0; part < 2; part++)
            for (int sector = 0; sector < SECTORS; sector++)
                s->waves[part][sector][step] = sums[part][sector];
    }
}

/* The step that matches best, if that is better than `*best`; else 0. */
static int find_better(const searcher *s, float sums[2][STEPS], int first, int end, float *best)
{
    int found = 0;
    for (int step = first; step < end; step++) {
        const float real = sums[0][step], imaginary = sums[1][step];
        const float match = s->fits_phase ? real * real + imaginary * imaginary : real;
        if (match > *best)
            *best = match, found = step;
    }
    return found;
}

static void search_band(const searcher *s, lam_ctf_terms known, float unit, lam_ctf_terms guesses[OCTAVES])
{
    double directions[SECTORS][2];
    for (int sector = 0; sector < SECTORS; sector++) {
        const double twice = 2 * M_PI * (sector + 0.5) / SECTORS - M_PI;
        directions[sector][0] = cos(twice), directions[sector][1] = sin(twice);
    }
    float best[OCTAVES];
    for (int octave = 0; octave < OCTAVES; octave++)
        best[octave] = -INFINITY, guesses[octave] = known;

    for (int a = -MOST_ASTIGMATISM; a <= MOST_ASTIGMATISM; a++)
        for (int b = -MOST_ASTIGMATISM; b <= MOST_ASTIGMATISM; b++) {
            if (hypot(a, b) > MOST_ASTIGMATISM)
                continue;
            const int first = (int)fmax(FEWEST_STEPS, 2 * hypot(a, b)); /* u is at most 3 v */
            float sums[2][STEPS] = {0};
            for (int sector = 0; sector < SECTORS; sector++) {
                const long shift = lrint(a * directions[sector][0] + b * directions[sector][1]);
                for (int part = 0; part <= s->fits_phase; part++)
                    for (int step = first; step < STEPS; step++)
                        sums[part][step] += s->waves[part][sector][step + shift];
            }
            for (int octave = 0; octave < OCTAVES; octave++) {
                const int step = find_better(s, sums, (int)lam_max(first, FEWEST_STEPS << octave),
                                             2 * FEWEST_STEPS << octave, &best[octave]);
                if (step)
                    guesses[octave] = (lam_ctf_terms){
                        (float)step * unit,
                        {(float)a * unit, (float)b * unit},
                        known.aberration,
                        known.offset - (s->fits_phase ? atan2f(sums[1][step], sums[0][step]) / 2 : 0)};
            }
        }
}

lam_status lam_ctf_search(const lam_flat *flat, lam_ctf_terms known, bool fits_phase,
                          lam_ctf_terms guesses[LAM_CTF_GUESSES], lam_error *err)
{
    searcher *s = malloc(sizeof *s + flat->fitted);
    if (!s)
        return lam_fail_memory(err, "the search for rings");
    s->fits_phase = fits_phase;
    uint8_t *sectors = (uint8_t *)(s + 1);
    for (int64_t i = 0; i < flat->fitted; i++) {
        const double angle = atanf(flat->samples[i].ky / flat->samples[i].kx);
        sectors[i] = (uint8_t)lam_min((int)((angle / M_PI + 0.5) * SECTORS), SECTORS - 1);
    }
    double top = fmin(flat->high, fmax(BELOW_ICE, 3 * flat->low));
    for (int64_t band = 0; band < BANDS; band++) {
        sum_sectors(s, flat, sectors, top);
        transform(s, known, flat->low, top);
        search_band(s, known, (float)(1 / (top * top)), guesses + band * OCTAVES);
        top *= BAND_RATIO;
    }
    free(s);
    return LAM_OK;
}
