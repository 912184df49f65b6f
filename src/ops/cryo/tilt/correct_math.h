/* The way of a batch of strips into their transforms and out again, shared by every back end. */
#ifndef LAM_OPS_CRYO_TILT_CORRECT_MATH_H
#define LAM_OPS_CRYO_TILT_CORRECT_MATH_H

#include "ops/cryo/optics.h"
#include "ops/ct/prep/prep_math.h"

#define CORRECT_STEPS 1000  /* of the table of damage, for each cycle a pixel */
#define CORRECT_ENTRIES 712 /* up to the spectrum's corner */
#define CORRECT_ROWS 4      /* in a tile */

/* Strip s has its middle on column s * spacing. */
typedef struct correct_strips {
    int32_t spacing;              /* 0 where one strip serves the whole image */
    int32_t lead, top;            /* the columns before its middle, and the rows before the image's first */
    int32_t reach;                /* the columns after its middle that hold the image */
    int32_t width, height, pitch; /* of its transform */
} correct_strips;

/* On the way in and in the spectra, plane s of the grid is strip s. */
typedef struct correct_params {
    prep_grid grid;
    lam_view in, out;
    correct_strips strips;
    int32_t first; /* strip in the scratch */
    int32_t columns, rows, plane;
    float per_spacing, per_width, per_height, per_angstrom;
    lam_ctf_terms terms; /* of strip 0 */
    float defocus_step;  /* to the next */
    float dose;
} correct_params;

LAM_INLINE int64_t correct_row(const correct_params *p, int32_t strip, int32_t y)
{
    return ((int64_t)(strip - p->first) * p->strips.height + y) * p->strips.pitch;
}

/* The image's edge pixels go on beyond it. */
LAM_INLINE int64_t correct_source_row(const correct_params *p, int32_t y)
{
    return lam_view_offset(p->in, p->in.x0, prep_max(prep_min(y - p->strips.top, p->rows - 1), 0), p->plane);
}

LAM_INLINE int32_t correct_source_column(const correct_params *p, int32_t strip, int32_t x)
{
    const int32_t column = strip * p->strips.spacing + prep_min(x - p->strips.lead, p->strips.reach);
    return prep_max(prep_min(column, p->columns - 1), 0) - p->in.x0;
}

LAM_INLINE float correct_factor(const correct_params *p, LAM_GLOBAL const float *damage, int32_t strip,
                                int32_t bin, int32_t y)
{
    const float fx = (float)bin * p->per_width;
    const float fy = (float)(2 * y > p->strips.height ? y - p->strips.height : y) * p->per_height;
    const float square = fx * fx + fy * fy, place = square * lam_rsqrt(square) * CORRECT_STEPS;
    const int32_t entry = (int32_t)place;
    const float loss = p->dose * prep_lerp(damage[entry], damage[entry + 1], place - (float)entry);
    const float weight = prep_exp(-lam_fmin(loss, 60.0F)) * (p->per_width * p->per_height);

    lam_ctf_terms terms = p->terms;
    terms.defocus += (float)strip * p->defocus_step;
    const float turns = lam_ctf_phase(terms, fx * p->per_angstrom, fy * p->per_angstrom) * 0.159154943F;
    return turns < lam_rint(turns) && square > 0.0F ? -weight : weight;
}

/* `strip` is the one whose middle is at or before x. */
LAM_INLINE float correct_blend(const correct_params *p, LAM_GLOBAL const float *strips, int32_t strip,
                               int32_t x, int32_t y)
{
    const int32_t past = x - strip * p->strips.spacing;
    const int64_t next =
        p->strips.spacing ? (int64_t)p->strips.height * p->strips.pitch - p->strips.spacing : 0;
    LAM_GLOBAL const float *own = strips + correct_row(p, strip, y + p->strips.top) + p->strips.lead + past;
    return prep_lerp(*own, own[next], (float)past * p->per_spacing);
}

LAM_INLINE int32_t correct_strip_of(correct_strips strips, int32_t x)
{
    return strips.spacing ? x / strips.spacing : 0;
}

#endif
