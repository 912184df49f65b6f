/* The stages of a CTF fit: flatten the spectrum, search it for guesses, then weigh and refine those. */
#ifndef LAM_CRYO_CTF_PARTS_H
#define LAM_CRYO_CTF_PARTS_H

#include "cryo/ctf.h"

static inline int64_t lam_spectrum_bins(const lam_spectrum *spectrum)
{
    return (spectrum->reach[0] + 1) * (2 * spectrum->reach[1] + 1);
}

/* The highest frequency that a fit may use. By default it stops short of the ring of water, beyond which
 * small errors of the pixel size and of Cs would go into the defocus. */
static inline double lam_ctf_highest(const lam_ctf_params *params)
{
    const double *range = params->resolution_range;
    return 1 / (isnan(range[0]) ? 4 : fmin(range[0], range[1]));
}

/* The highest at which a fit is checked and shown. */
static inline double lam_ctf_farthest(const lam_ctf_params *params)
{
    return fmax(lam_ctf_highest(params), 1 / 2.8);
}

/* ---- ctf_flatten.c ---- */

typedef struct lam_ring_sample {
    float kx, ky;
    float value; /* the power over a smooth background, less 1 */
} lam_ring_sample;

#define LAM_NOISE_LAGS 33

typedef struct lam_flat {
    lam_ring_sample *samples; /* release them with free() */
    int64_t fitted, count;    /* the first are to be fitted, and the others only to be checked */
    double low, high, edge;   /* the frequencies at which the first start and end, and the others end */
    double window;            /* in angstroms */

    /* Neighbouring bins share their noise. This is the factor by which that raises the variance of rings
     * that come from pixels 0 to `window` apart. */
    double noise_gain[LAM_NOISE_LAGS];
} lam_flat;

lam_status lam_ctf_flatten(const lam_ctf_params *params, const lam_spectrum *spectrum, lam_flat *out,
                           lam_error *err);

/* ---- ctf_search.c ---- */

#define LAM_CTF_GUESSES 18

/* The best defocus and astigmatism in each octave of defocus, for each of three parts of the spectrum. The
 * other terms are those of `known`; with `fits_phase`, the offset is sought too. */
lam_status lam_ctf_search(const lam_flat *flat, lam_ctf_terms known, bool fits_phase,
                          lam_ctf_terms guesses[LAM_CTF_GUESSES], lam_error *err);

/* ---- ctf_rings.c ---- */

/* How well the spectrum bears out some terms. All zero is not at all. */
typedef struct lam_verdict {
    lam_ctf_terms terms;
    double evidence;     /* in standard deviations of noise */
    double significance; /* the same, with a limit to what one ring can add */
    double score;
    bool is_complete; /* every ring is there beyond doubt */
} lam_verdict;

typedef struct lam_thon lam_thon;

/* NULL when out of memory; release it with free(). `flat` must outlive it. */
lam_thon *lam_thon_create(const lam_flat *flat);

/* Improves the terms by at most `steps` steps, and judges the outcome. */
lam_verdict lam_thon_fit(lam_thon *rings, lam_ctf_terms terms, bool fits_phase, int steps);

/* The frequency to which the rings follow the terms, among all samples. */
double lam_thon_limit(lam_thon *rings, lam_ctf_terms terms);

#endif
