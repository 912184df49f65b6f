/* Finding the stripes of one sinogram, shared by every back end.
 *
 * The sinogram is first reduced to the means of a few bands of views. A *jump* is a step from one column to
 * the next that the steps around it do not explain; boundary i lies between the columns i and i + 1. The
 * sample's edges make jumps too, but move on, so the bands seldom agree on them. Of the kinds of stripe that
 * Vo, Atwood and Drakopoulos (2018) tell apart:
 *
 *   - a strong full one is an offset between jumps on which the bands agree. It is subtracted;
 *   - a partial, fluctuating or unresponsive one lies between two jumps that vary, and always cancel. Its
 *     columns are *faulty*, and are bridged;
 *   - weak full ones are the fine detail on which the bands agree, up to the size that is usual in this row.
 *     In a scan without stripes that size is nothing, or the noise of a mean.
 *
 * Each stage is a function of one column, or of PREP_LANES from x on, which reads lines that earlier stages
 * wrote. */
#ifndef LAM_OPS_CT_PREP_RINGS_MATH_H
#define LAM_OPS_CT_PREP_RINGS_MATH_H

#include "ops/ct/prep/prep_math.h"

#define RINGS_BANDS 16
#define RINGS_VIEWS 8          /* in a tile of the output */
#define RINGS_LEVEL_SAMPLES 96 /* boundaries */
#define RINGS_SIDE 8           /* the boundaries on each side that a fault must stand out from */
#define RINGS_SMOOTHING 7      /* the columns on each side that tell fine detail from coarse */

/* The stages between the bands' means and the output. */
#define RINGS_FIND_JUMPS 0
#define RINGS_FIND_LEVEL 1
#define RINGS_FIND_STRONG 2
#define RINGS_FIND_FAULTS 3
#define RINGS_MEND_BANDS 4
#define RINGS_FIND_WEAK 5
#define RINGS_STAGES 6

/* A row's lines of scratch. Each has a margin at both ends, where those of the bands are mirrored. */
#define RINGS_MARGIN 16
#define RINGS_MEANS 0                  /* one for each band */
#define RINGS_MENDED RINGS_BANDS       /* the same, without strong stripes and faults */
#define RINGS_JUMP (2 * RINGS_BANDS)   /* the mean of the middle half of the bands' */
#define RINGS_AGREED (RINGS_JUMP + 1)  /* the same, or 0 unless most have its sign */
#define RINGS_SCATTER (RINGS_JUMP + 2) /* the mean distance of the bands' jumps from RINGS_JUMP */
#define RINGS_LASTING                                                                                     \
    (RINGS_JUMP + 3)                 /* the same, without the two farthest: a bead that turns round there \
                                      */
#define RINGS_LEVEL (RINGS_JUMP + 4) /* one number: the usual size of a jump */
#define RINGS_STRONG (RINGS_JUMP + 5)
#define RINGS_BEFORE (RINGS_JUMP + 6) /* how far the sound columns are from a faulty one; else 0 */
#define RINGS_AFTER (RINGS_JUMP + 7)
#define RINGS_OFFSET (RINGS_JUMP + 8) /* strong and weak stripes together */
#define RINGS_LINES (RINGS_JUMP + 9)

/* The scratch starts with the first row of the grid. */
typedef struct rings_params {
    prep_grid grid;
    lam_view in, out;
    int32_t columns, views;
    int32_t pitch; /* of a line */
    int32_t stage, width;
    float axis, axis_per_row;             /* far outside the detector if it is not known */
    float smoothing[RINGS_SMOOTHING + 1]; /* weights, by distance */
} rings_params;

typedef struct rings_row {
    const rings_params *p;
    LAM_GLOBAL float *lines;
    float axis;
} rings_row;

LAM_INLINE rings_row rings_row_at(const rings_params *p, LAM_GLOBAL float *scratch, int32_t row)
{
    const rings_row r = {p, scratch + (int64_t)(row - p->grid.box.z0) * RINGS_LINES * p->pitch,
                         lam_fma((float)row, p->axis_per_row, p->axis)};
    return r;
}

LAM_INLINE LAM_GLOBAL float *rings_line(rings_row r, int32_t line)
{
    return r.lines + (int64_t)line * r.p->pitch + RINGS_MARGIN;
}

LAM_INLINE int32_t rings_band_start(const rings_params *p, int32_t band)
{
    return band * p->views / RINGS_BANDS;
}

LAM_INLINE void rings_put_band(rings_row r, int32_t line, int32_t x, float value)
{
    LAM_GLOBAL float *values = rings_line(r, line);
    const int32_t last = r.p->columns - 1;
    values[x] = value;
    if (x <= RINGS_SMOOTHING)
        values[-x] = value;
    if (x >= last - RINGS_SMOOTHING)
        values[2 * last - x] = value;
}

LAM_INLINE void rings_put_mean(rings_row r, int32_t band, int32_t x, float sum)
{
    const int32_t views = rings_band_start(r.p, band + 1) - rings_band_start(r.p, band);
    rings_put_band(r, RINGS_MEANS + band, x, sum * prep_reciprocal((float)views));
}

/* ---- What the bands agree on ---- */

typedef struct rings_poll {
    float of[RINGS_BANDS][PREP_LANES];
    float middle[PREP_LANES]; /* the mean of the middle half */
} rings_poll;

#define RINGS_LOW 3 /* the quartiles' places, once sorted */
#define RINGS_HIGH (RINGS_BANDS - 1 - RINGS_LOW)

/* Sorts with Batcher's bitonic network, and finds the middle. */
LAM_INLINE void rings_count_poll(rings_poll *poll)
{
    LAM_UNROLLED (merge, 4)
        LAM_UNROLLED (step, 4)
            LAM_UNROLLED (i, RINGS_BANDS) {
                const int other = i ^ (step == 0 ? (2 << merge) - 1 : (1 << merge) >> step);
                if (other <= i)
                    continue;
                PREP_EACH_LANE (lane) {
                    const float a = poll->of[i][lane], b = poll->of[other][lane];
                    poll->of[i][lane] = lam_fmin(a, b);
                    poll->of[other][lane] = lam_fmax(b, a);
                }
            }
    PREP_EACH_LANE (lane)
        poll->middle[lane] = 0.0F;
    LAM_UNROLLED (i, RINGS_BANDS / 2)
        PREP_EACH_LANE (lane)
            poll->middle[lane] += poll->of[RINGS_LOW + 1 + i][lane] * (2.0F / RINGS_BANDS);
}

/* ---- Jumps ---- */

/* A step less the median of five: exactly 0 wherever the slope only rises or only falls. */
LAM_INLINE float rings_jump(rings_row r, int32_t band, int32_t boundary)
{
    LAM_GLOBAL const float *v = rings_line(r, RINGS_MEANS + band) + boundary;
    const float s0 = v[-1] - v[-2], s1 = v[0] - v[-1], step = v[1] - v[0], s3 = v[2] - v[1], s4 = v[3] - v[2];
    const float a = lam_fmax(lam_fmin(s0, s1), lam_fmin(s3, s4)),
                b = lam_fmin(lam_fmax(s0, s1), lam_fmax(s3, s4));
    return step - prep_clamp(step, lam_fmin(a, b), lam_fmax(a, b));
}

LAM_INLINE void rings_find_jumps(rings_row r, int32_t x)
{
    rings_poll jumps;
    LAM_UNROLLED (band, RINGS_BANDS)
        PREP_EACH_LANE (lane)
            jumps.of[band][lane] = rings_jump(r, band, x + lane);
    rings_count_poll(&jumps);

    float sum[PREP_LANES] = {0.0F}, farthest[PREP_LANES] = {0.0F}, next[PREP_LANES] = {0.0F};
    LAM_UNROLLED (i, RINGS_BANDS)
        PREP_EACH_LANE (lane) {
            const float distance = prep_abs(jumps.of[i][lane] - jumps.middle[lane]) * (1.0F / RINGS_BANDS);
            sum[lane] += distance;
            next[lane] = lam_fmax(next[lane], lam_fmin(farthest[lane], distance));
            farthest[lane] = lam_fmax(farthest[lane], distance);
        }
    PREP_EACH_LANE (lane) {
        const float jump = jumps.middle[lane];
        const bool is_agreed = (jumps.of[RINGS_LOW][lane] > 0.0F) | (jumps.of[RINGS_HIGH][lane] < 0.0F);
        rings_line(r, RINGS_JUMP)[x + lane] = jump;
        rings_line(r, RINGS_AGREED)[x + lane] = is_agreed ? jump : 0.0F;
        rings_line(r, RINGS_SCATTER)[x + lane] = sum[lane];
        rings_line(r, RINGS_LASTING)[x + lane] = sum[lane] - farthest[lane] - next[lane];
    }
}

/* As an integer, which has a place in the order whatever the input was. */
LAM_INLINE uint32_t rings_level_sample(rings_row r, int32_t index)
{
    const uint32_t boundary = (uint32_t)index * (uint32_t)(r.p->columns - 1) / RINGS_LEVEL_SAMPLES;
    return lam_float_bits(prep_abs(rings_line(r, RINGS_JUMP)[boundary]));
}

/* The sample at the 40th percentile writes the level. Of normal deviates, that is 0.524 sigma. */
LAM_INLINE void rings_find_level(rings_row r, int32_t index)
{
    const uint32_t own = rings_level_sample(r, index);
    int32_t rank = 0;
    for (int32_t i = 0; i < RINGS_LEVEL_SAMPLES; i++)
        rank += rings_level_sample(r, i) < own + (i < index);
    if (rank == 2 * RINGS_LEVEL_SAMPLES / 5)
        *rings_line(r, RINGS_LEVEL) = 1.9F * lam_bits_float(own);
}

/* ---- The columns between two boundaries ---- */

/* How far a line past them parts from the slopes on both sides, over all views: little at a stripe, and much
 * at the wall of a tube. */
LAM_INLINE float rings_bend(rings_row r, int32_t left, int32_t right)
{
    const float per_column = prep_reciprocal((float)(right + 1 - left));
    float before = 0.0F, after = 0.0F;
    for (int32_t band = 0; band < RINGS_BANDS; band++) {
        LAM_GLOBAL const float *v = rings_line(r, RINGS_MEANS + band);
        const float slope = (v[right + 1] - v[left]) * per_column;
        before += v[left] - v[left - 1] - slope;
        after += v[right + 2] - v[right + 1] - slope;
    }
    return (prep_abs(before) + prep_abs(after)) * (1.0F / RINGS_BANDS);
}

/* There a bead or a wire can look like any stripe. */
LAM_INLINE bool rings_is_on_axis(rings_row r, int32_t left, int32_t right, float margin)
{
    return r.axis > (float)left + 0.5F - margin && r.axis < (float)right + 0.5F + margin;
}

/* ---- Strong stripes ---- */

/* Walks along the profile that the agreed jumps add up to: from x, `width` columns to the right, and then
 * from x again to the left. Returns the height above x after step i, given that after the step before. */
LAM_INLINE float rings_walk(rings_row r, int32_t x, int32_t i, float height)
{
    const int32_t width = r.p->width, boundary = i < width ? x + i : x - 1 - (i - width);
    const float jump =
        boundary >= 0 && boundary < r.p->columns - 1 ? rings_line(r, RINGS_AGREED)[boundary] : 0.0F;
    return i < width ? height + jump : (i == width ? 0.0F : height) - jump;
}

/* Whether x stands out by at least `bump`, which is not 0, from most of that walk. */
LAM_INLINE bool rings_stands_out(rings_row r, int32_t x, float bump)
{
    int32_t count = 0;
    float height = 0.0F;
    for (int32_t i = 0; i < 2 * r.p->width; i++) {
        height = rings_walk(r, x, i, height);
        count += bump > 0.0F ? -height >= bump : -height <= bump;
    }
    return count > r.p->width;
}

/* Whether jumps lead up to x and down again by the bump's size, with a straight way past them. */
LAM_INLINE bool rings_is_plain_stripe(rings_row r, int32_t x, float bump)
{
    LAM_GLOBAL const float *jumps = rings_line(r, RINGS_JUMP);
    const float slack = 0.4F * prep_abs(bump);
    float rise = 0.0F;
    for (int32_t left = x - 1; left >= prep_max(x - r.p->width, 0); left--) {
        rise += jumps[left];
        float fall = 0.0F;
        for (int32_t right = x; right <= prep_min(left + r.p->width, r.p->columns - 2); right++) {
            fall -= jumps[right];
            if (prep_abs(rise - bump) < slack && prep_abs(fall - bump) < slack &&
                prep_abs(rise - fall) < 0.5F * slack && !rings_is_on_axis(r, left, right, 0.5F) &&
                rings_bend(r, left, right) < 0.75F * slack)
                return true;
        }
    }
    return false;
}

/* Whatever stays in one column as the sample turns is round and centred, and so makes jumps on the other side
 * of the axis too. Where the detector does not reach there, that cannot be ruled out. */
LAM_INLINE bool rings_may_be_mirrored(rings_row r, int32_t x, float bump)
{
    LAM_GLOBAL const float *jumps = rings_line(r, RINGS_JUMP);
    const int32_t mirror = (int32_t)lam_rint(2.0F * r.axis) - x;
    float most = 0.0F;
    for (int32_t i = prep_max(mirror - 3, 0); i < prep_min(mirror + 3, r.p->columns - 1); i++)
        most = lam_fmax(most, prep_abs(jumps[i]));
    return mirror < 0 || mirror >= r.p->columns || most > 0.3F * prep_abs(bump);
}

/* The profile less its running median, which keeps edges; 0 for what the search for weak stripes can take. */
LAM_INLINE void rings_find_strong(rings_row r, int32_t x)
{
    const float least = lam_fmax(4.0F * *rings_line(r, RINGS_LEVEL), 1e-30F);
    float bump = 0.0F, height = 0.0F;
    if (rings_stands_out(r, x, least) || rings_stands_out(r, x, -least))
        for (int32_t i = 0; i < 2 * r.p->width; i++) {
            height = rings_walk(r, x, i, height);
            if (prep_abs(height) > prep_abs(bump) && rings_stands_out(r, x, -height))
                bump = -height;
        }
    const bool is_real =
        bump != 0.0F && rings_may_be_mirrored(r, x, bump) && !rings_is_plain_stripe(r, x, bump);
    rings_line(r, RINGS_STRONG)[x] = is_real ? 0.0F : bump;
}

/* ---- Faults ---- */

#define RINGS_LEAST_FAULT 1e-4F /* far above the rounding of line integrals, and below any noise */

/* How much a column changes from band to band. */
LAM_INLINE float rings_response(rings_row r, int32_t x)
{
    float sum = 0.0F;
    for (int32_t band = 1; band < RINGS_BANDS; band++)
        sum += prep_abs(rings_line(r, RINGS_MEANS + band)[x] - rings_line(r, RINGS_MEANS + band - 1)[x]);
    return sum;
}

/* Whether the columns between two boundaries are faulty. Those that do not respond need less proof. */
LAM_INLINE bool rings_is_fault(rings_row r, int32_t left, int32_t right)
{
    LAM_GLOBAL const float *scatter = rings_line(r, RINGS_SCATTER), *jumps = rings_line(r, RINGS_JUMP);
    const float lasting = lam_fmin(rings_line(r, RINGS_LASTING)[left], rings_line(r, RINGS_LASTING)[right]);
    float sum = 0.0F, most = 0.0F;
    for (int32_t i = 1; i <= RINGS_SIDE; i++) {
        const float before = scatter[prep_max(left - i, 0)],
                    after = scatter[prep_min(right + i, r.p->columns - 2)];
        sum += before + after;
        most = lam_fmax(most, lam_fmax(before, after));
    }
    if (lasting <= lam_fmax(sum * (1.0F / RINGS_SIDE), RINGS_LEAST_FAULT) ||
        lasting <= rings_bend(r, left, right))
        return false;

    float unmatched = 0.0F, response = 0.0F;
    for (int32_t band = 0; band < RINGS_BANDS; band++)
        unmatched +=
            prep_abs(rings_jump(r, band, left) - jumps[left] + (rings_jump(r, band, right) - jumps[right]));
    for (int32_t x = left + 1; x <= right; x++)
        response = lam_fmax(response, rings_response(r, x));

    const float whole = RINGS_BANDS * lam_fmin(scatter[left], scatter[right]);
    if (response < 0.25F * lam_fmin(rings_response(r, left), rings_response(r, right + 1)))
        return unmatched < 0.7F * whole;
    return !rings_is_on_axis(r, left, right, 1.5F) && lasting > 1.5F * most && unmatched < 0.4F * whole;
}

/* A quick test, which few boundaries pass. */
LAM_INLINE bool rings_may_end_fault(rings_row r, int32_t boundary, int32_t outwards)
{
    const int32_t next = prep_max(prep_min(boundary + outwards, r.p->columns - 2), 0);
    return rings_line(r, RINGS_LASTING)[boundary] > 2.0F * rings_line(r, RINGS_SCATTER)[next];
}

LAM_INLINE void rings_find_faults(rings_row r, int32_t x)
{
    int32_t before = 0, after = 0;
    for (int32_t left = x - 1; left >= prep_max(x - r.p->width, 0); left--)
        if (rings_may_end_fault(r, left, -1))
            for (int32_t right = x; right <= prep_min(left + r.p->width, r.p->columns - 2); right++)
                if (rings_may_end_fault(r, right, 1) && rings_is_fault(r, left, right)) {
                    before = x - left;
                    after = right + 1 - x;
                }
    rings_line(r, RINGS_BEFORE)[x] = (float)before;
    rings_line(r, RINGS_AFTER)[x] = (float)after;
}

/* ---- Mending ---- */

/* What becomes of one column: its value less an offset, or a blend of two others' values less theirs. */
typedef struct rings_cure {
    int32_t before, after;
    float weight, offsets[2];
} rings_cure;

LAM_INLINE rings_cure rings_cure_at(rings_row r, int32_t line, int32_t x)
{
    const float before = rings_line(r, RINGS_BEFORE)[x], after = rings_line(r, RINGS_AFTER)[x];
    LAM_GLOBAL const float *offsets = rings_line(r, line) + x;
    const rings_cure cure = {(int32_t)before,
                             (int32_t)after,
                             before > 0.0F ? before * prep_reciprocal(before + after) : 0.0F,
                             {offsets[-(int32_t)before], offsets[(int32_t)after]}};
    return cure;
}

LAM_INLINE float rings_apply(rings_cure cure, LAM_GLOBAL const float *value)
{
    const float first = value[-cure.before] - cure.offsets[0];
    return cure.before ? prep_lerp(first, value[cure.after] - cure.offsets[1], cure.weight) : first;
}

LAM_INLINE void rings_mend_bands(rings_row r, int32_t x)
{
    const rings_cure cure = rings_cure_at(r, RINGS_STRONG, x);
    for (int32_t band = 0; band < RINGS_BANDS; band++)
        rings_put_band(r, RINGS_MENDED + band, x, rings_apply(cure, rings_line(r, RINGS_MEANS + band) + x));
}

/* ---- Weak stripes ---- */

/* The detail fades out between 3 and 6 times the level, and is trusted as Wiener would: by the level against
 * its own standard error. */
LAM_INLINE void rings_find_weak(rings_row r, int32_t x)
{
    rings_poll details;
    LAM_UNROLLED (band, RINGS_BANDS) {
        LAM_GLOBAL const float *v = rings_line(r, RINGS_MENDED + band) + x;
        PREP_EACH_LANE (lane)
            details.of[band][lane] = 0.0F;
        LAM_UNROLLED (i, RINGS_SMOOTHING)
            PREP_EACH_LANE (lane) {
                const float rise = v[lane] - v[lane - i - 1] + (v[lane] - v[lane + i + 1]);
                details.of[band][lane] = lam_fma(r.p->smoothing[i + 1], rise, details.of[band][lane]);
            }
    }
    rings_count_poll(&details);

    const float per_level = prep_reciprocal(prep_clamp(*rings_line(r, RINGS_LEVEL), 1e-20F, 1e20F));
    PREP_EACH_LANE (lane) {
        const float detail = details.middle[lane];
        const float error = 0.18F * (details.of[RINGS_HIGH][lane] - details.of[RINGS_LOW][lane]);
        const float fade = prep_clamp(lam_fma(prep_abs(detail) * per_level, -1.0F / 3.0F, 2.0F), 0.0F, 1.0F);
        const float doubt = lam_fmin(error * per_level, 1e9F);
        const float weak = detail * fade * prep_reciprocal(lam_fma(doubt, doubt, 1.0F));
        rings_line(r, RINGS_OFFSET)[x + lane] = rings_line(r, RINGS_STRONG)[x + lane] + weak;
    }
}

/* The columns that one call of a stage takes. */
LAM_INLINE int32_t rings_stage_lanes(int32_t stage)
{
    return stage == RINGS_FIND_JUMPS || stage == RINGS_FIND_WEAK ? PREP_LANES : 1;
}

LAM_INLINE void rings_run_stage(rings_row r, int32_t stage, int32_t x)
{
    if (stage == RINGS_FIND_JUMPS)
        rings_find_jumps(r, x);
    else if (stage == RINGS_FIND_LEVEL)
        rings_find_level(r, x);
    else if (stage == RINGS_FIND_STRONG)
        rings_find_strong(r, x);
    else if (stage == RINGS_FIND_FAULTS)
        rings_find_faults(r, x);
    else if (stage == RINGS_MEND_BANDS)
        rings_mend_bands(r, x);
    else
        rings_find_weak(r, x);
}

#endif
