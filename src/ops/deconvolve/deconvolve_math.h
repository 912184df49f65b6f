/* The filter, shared by every back end.
 *
 * It is even along each axis, so the cosine and the sine of one frequency get the same factor, and the volume
 * can go through a real transform along each axis in turn and stay real. A line of n voxels becomes n
 * numbers: its bins as they lie, but with the last of those numbers in the place of bin 0's empty imaginary
 * part. */
#ifndef LAM_OPS_DECONVOLVE_DECONVOLVE_MATH_H
#define LAM_OPS_DECONVOLVE_DECONVOLVE_MATH_H

#include "ops/bin/fourier_math.h"
#include "ops/cryo/optics.h"
#include "ops/ct/prep/prep_math.h"

typedef struct deconvolve_pack_params {
    int32_t lines, pitch;
    int32_t to, from; /* in each row */
} deconvolve_pack_params;

typedef struct deconvolve_params {
    fourier_params place;
    int32_t lengths[3]; /* along the lines, and along u and v */
    float steps[3];     /* from one frequency to the next, in 1/A */
    lam_ctf_terms terms;
    float log_ratio, falloff; /* of signal to noise: at k = 0, and its slope */
    float high_pass;          /* 1 over the frequency from which all passes; 0 for none */
    int32_t is_flipped;
} deconvolve_params;

/* sin(pi x) within 1e-6, from its series about the nearest zero. */
LAM_INLINE float deconvolve_sine(float x)
{
    const float nearest = lam_rint(x), r = x - nearest, q = r * r;
    float sum = lam_fma(lam_fma(-0.00737043095F, q, 0.0821458866F), q, -0.599264529F);
    sum = r * lam_fma(lam_fma(lam_fma(sum, q, 2.55016404F), q, -5.16771278F), q, 3.14159265F);
    return nearest == 2.0F * lam_rint(0.5F * nearest) ? sum : -sum;
}

LAM_INLINE float deconvolve_square(const deconvolve_params *p, int axis, int32_t place)
{
    const float k = (float)((place == 1 ? p->lengths[axis] : place) >> 1) * p->steps[axis];
    return k * k;
}

/* The square of a line's frequency along the other two axes. */
LAM_INLINE float deconvolve_across(const deconvolve_params *p, int32_t line)
{
    return deconvolve_square(p, 1, fourier_u(&p->place, line)) +
           deconvolve_square(p, 2, fourier_v(&p->place, line));
}

LAM_INLINE float deconvolve_factor(const deconvolve_params *p, float across, int32_t bin)
{
    const float along = (float)bin * p->steps[0], square = across + along * along,
                k = square * lam_rsqrt(square);
    const float sine = deconvolve_sine(lam_ctf_phase(p->terms, k, 0.0F) * 0.318309886F);
    const float ctf = p->is_flipped ? prep_abs(sine) : sine;
    const float rise =
        deconvolve_sine(0.5F * (p->high_pass > 0.0F ? lam_fmin(k * p->high_pass, 1.0F) : 1.0F));
    const float ratio = prep_exp(lam_fmax(p->log_ratio - p->falloff * k, -60.0F)) * rise * rise;
    return ctf * ratio * prep_reciprocal(ctf * ctf * ratio + 1.0F);
}

#endif
