/* Which guess wins, and whether to believe it. */
#include <stdlib.h>

#include "cryo/ctf_parts.h"

enum {
    FINALISTS = 3,
    MOST_STEPS = 12,
};

/* In standard deviations. The best of all the search's tries on pure noise seldom passes the first. */
#define NOISE_REACHES 5.5
#define LEAST_SIGNIFICANCE 7.0

/* The factor by which the winner's evidence must exceed that of any other defocus. */
#define LEAST_LEAD 1.8

/* The spectrum gives the phase shift only up to 180 degrees, so noise must not carry zero over the cut. */
#define LEAST_PHASE_DEG (-10.0)

static lam_status check_pair(const char *name, const double values[3], lam_error *err)
{
    if (isnan(values[1]) || !isnan(values[2]) || values[0] == values[1])
        return lam_fail(err, LAM_ERR_USAGE, "--%s takes two different numbers of angstroms", name);
    return LAM_OK;
}

lam_status lam_ctf_check(const lam_ctf_params *params, lam_error *err)
{
    const double *range = params->defocus_range;
    LAM_TRY(check_pair("defocus-range", range, err));
    if (range[0] > range[1] || range[1] < 100)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--defocus-range takes the least and then the most in angstroms, such as 3000,70000");
    if (isnan(params->resolution_range[0]))
        return LAM_OK;
    return check_pair("resolution-range", params->resolution_range, err);
}

static lam_defocus focus_of(const lam_ctf_params *params, lam_ctf_terms terms)
{
    const double unit = lam_defocus_term(&params->optics), a = terms.astigmatism[0], b = terms.astigmatism[1];
    const double phase_deg = (terms.offset - asin(params->optics.amplitude_contrast)) / LAM_DEGREE;
    return (lam_defocus){
        .u = (terms.defocus + hypot(a, b)) / unit,
        .v = (terms.defocus - hypot(a, b)) / unit,
        .angle_deg = fmod(atan2(b, a) / 2 / LAM_DEGREE + 180, 180),
        .phase_deg = params->fits_phase ? fmod(phase_deg - LEAST_PHASE_DEG + 180, 180) + LEAST_PHASE_DEG : 0,
    };
}

/* One bright ring has much evidence and no significance. Among real rings, significance stops growing. */
static double merit(const lam_verdict *verdict)
{
    return verdict->significance < LEAST_SIGNIFICANCE ? verdict->significance
                                                      : fmax(verdict->evidence, LEAST_SIGNIFICANCE);
}

static int by_merit(const void *a, const void *b)
{
    return (merit(a) < merit(b)) - (merit(a) > merit(b));
}

static lam_status rank(const lam_ctf_params *params, const lam_flat *flat, lam_thon *rings,
                       lam_verdict verdicts[LAM_CTF_GUESSES], lam_error *err)
{
    lam_ctf_terms guesses[LAM_CTF_GUESSES];
    const lam_ctf_terms known = lam_ctf_terms_of(&params->optics, (lam_defocus){0});
    LAM_TRY(lam_ctf_search(flat, known, params->fits_phase, guesses, err));
    for (int i = 0; i < LAM_CTF_GUESSES; i++)
        verdicts[i] = lam_thon_fit(rings, guesses[i], params->fits_phase, 0);
    qsort(verdicts, LAM_CTF_GUESSES, sizeof *verdicts, by_merit);
    for (int i = 0; i < FINALISTS; i++)
        verdicts[i] = lam_thon_fit(rings, verdicts[i].terms, params->fits_phase, MOST_STEPS);
    qsort(verdicts, LAM_CTF_GUESSES, sizeof *verdicts, by_merit);
    return LAM_OK;
}

/* The fringes of a specimen, a lattice or a filter's edge are not spaced as Thon rings are. Each part of them
 * suits another defocus. */
static bool has_rival(const lam_verdict verdicts[LAM_CTF_GUESSES])
{
    for (int i = 1; i < LAM_CTF_GUESSES; i++)
        if (fabsf(logf(verdicts[i].terms.defocus / verdicts[0].terms.defocus)) > 0.25F &&
            verdicts[i].evidence > fmax(NOISE_REACHES, verdicts[0].evidence / LEAST_LEAD))
            return true;
    return false;
}

/* Without its shift, a phase plate's rings can still be matched in part, by a wrong defocus. */
static bool lacks_phase(const lam_ctf_params *params, lam_thon *rings, const lam_verdict *best)
{
    if (params->fits_phase)
        return false;
    const lam_verdict freed = lam_thon_fit(rings, best->terms, true, MOST_STEPS);
    const double shift = remainder(freed.terms.offset - best->terms.offset, M_PI);
    return fabs(shift) > M_PI / 6 && freed.evidence > hypot(1.1 * best->evidence, 4);
}

static lam_status find(const lam_ctf_params *params, const lam_flat *flat, lam_thon *rings, lam_ctf_fit *out,
                       lam_error *err)
{
    lam_verdict verdicts[LAM_CTF_GUESSES];
    LAM_TRY(rank(params, flat, rings, verdicts, err));
    const lam_verdict best = verdicts[0];
    if (best.significance < LEAST_SIGNIFICANCE)
        return lam_fail(
            err, LAM_ERR_DATA,
            "no Thon rings stand out from the noise (%.1f standard deviations, where it takes %.0f); "
            "check the image, its pixel size and the optics",
            floor(10 * best.significance) / 10, LEAST_SIGNIFICANCE);
    if (lacks_phase(params, rings, &best))
        return lam_fail(
            err, LAM_ERR_DATA,
            "its rings fit far better with a phase shift; give --phase-shift if there was a phase "
            "plate, and otherwise check the pixel size and the optics");
    if (!best.is_complete && has_rival(verdicts))
        return lam_fail(err, LAM_ERR_DATA,
                        "its rings suit no one defocus, and may be the specimen's own; check the image, its "
                        "pixel size, the optics and --phase-shift");

    const lam_defocus focus = focus_of(params, best.terms);
    const double mean = (focus.u + focus.v) / 2, *range = params->defocus_range;
    if (mean <= range[0] || mean >= range[1])
        return lam_fail(
            err, LAM_ERR_DATA,
            "the defocus, about %.0f A, lies outside the search limits of %.0f to %.0f A; check the "
            "pixel size and the voltage, or widen --defocus-range",
            lam_round_digits(mean, 2), range[0], range[1]);
    *out = (lam_ctf_fit){focus, best.score, 1 / lam_thon_limit(rings, best.terms),
                         best.significance / LEAST_SIGNIFICANCE};
    return LAM_OK;
}

lam_status lam_ctf_find(const lam_ctf_params *params, const lam_spectrum *spectrum, lam_ctf_fit *out,
                        lam_error *err)
{
    *out = (lam_ctf_fit){0};
    lam_flat flat;
    LAM_TRY(lam_ctf_flatten(params, spectrum, &flat, err));
    lam_thon *rings = lam_thon_create(&flat);
    const lam_status status =
        rings ? find(params, &flat, rings, out, err) : lam_fail_memory(err, "the rings");
    free(rings);
    free(flat.samples);
    return status;
}
