/* One count's way to a line integral, shared by every back end.
 *
 * Nearly all take the short way, normalize_quickly(). It hands the rest to normalize_carefully(), which looks
 * around them: dead pixels, counts at or below the dark, and whatever might be a zinger. */
#ifndef LAM_OPS_CT_PREP_NORMALIZE_MATH_H
#define LAM_OPS_CT_PREP_NORMALIZE_MATH_H

#include "ops/ct/prep/prep_math.h"

#define NORMALIZE_VIEWS 8        /* in a tile */
#define NORMALIZE_SUSPECT 1e30F  /* no line integral has this value */
#define NORMALIZE_BRIGHTEST 1e6F /* of transmissions */

/* The table holds for each view the flat before it and the weight of the next. Then come the lines of each
 * row: the dark, and each flat's beam, which is the flat less the dark.
 *
 * A dead pixel has no beam, and holds the way to the live ones that fill it: in place of the dark, its course
 * plus NORMALIZE_COURSES times the steps back to one; in place of each beam, minus the steps on to the other.
 * Steps are 0 where there is none. */
typedef struct normalize_params {
    prep_grid grid;
    lam_view in, out;
    int32_t columns, views, rows;
    int32_t row_lines; /* 0 where all rows share theirs */
    float faintest;    /* a signal below this is starved */
    float quantum;     /* the least step in a signal: 1 for counts */
    float zingers;     /* the least excess, as a share; 0 to leave them in */
} normalize_params;

/* Along the row, along the column, and the diagonals for where dead ones of both cross. */
#define NORMALIZE_COURSES 4

LAM_INLINE int32_t normalize_columns_a_step(int32_t course)
{
    return course == 1 ? 0 : course == 3 ? -1 : 1;
}

LAM_INLINE int32_t normalize_rows_a_step(int32_t course)
{
    return course > 0;
}

typedef struct normalize_scan {
    const normalize_params *p;
    LAM_GLOBAL const float *counts, *table;
} normalize_scan;

/* What applies to one row in one view, by column. */
typedef struct normalize_lines {
    LAM_GLOBAL const float *dark, *beam, *next_beam;
    float weight;
} normalize_lines;

LAM_INLINE normalize_lines normalize_lines_at(normalize_scan s, int32_t view, int32_t row)
{
    normalize_lines lines;
    LAM_GLOBAL const float *blend = s.table + (int64_t)2 * view;
    lines.dark = s.table + (int64_t)2 * s.p->views + (int64_t)row * s.p->row_lines * s.p->columns;
    lines.beam = lines.dark + (int64_t)(1 + (int32_t)blend[0]) * s.p->columns;
    lines.weight = blend[1];
    lines.next_beam = lines.beam + (lines.weight > 0.0F ? s.p->columns : 0);
    return lines;
}

LAM_INLINE float normalize_beam(normalize_lines lines, int32_t x)
{
    return prep_lerp(lines.beam[x], lines.next_beam[x], lines.weight);
}

LAM_INLINE float normalize_transmission(float signal, float beam)
{
    return lam_fmin(signal * prep_reciprocal(beam), NORMALIZE_BRIGHTEST);
}

/* By the share that was asked for, and by five times the noise of counting. */
LAM_INLINE bool normalize_outshines(const normalize_params *p, float signal, float other)
{
    const float excess = signal - other;
    return (p->zingers > 0.0F) & (excess > p->zingers * other) &
           (excess * excess > 25.0F * p->quantum * other);
}

/* The views before and after one; at an end, the other serves twice. */
LAM_INLINE int32_t normalize_view_beside(const normalize_params *p, int32_t view)
{
    return view < 0 ? prep_min(1, p->views - 1) : view < p->views ? view : prep_max(p->views - 2, 0);
}

/* `before` and `after` are the same pixel's counts in the views beside. */
LAM_INLINE float normalize_quickly(const normalize_params *p, float count, float before, float after,
                                   float dark, float beam)
{
    const float signal = count - dark, value = prep_minus_log(normalize_transmission(signal, beam));
    const bool is_plain = (beam > 0.0F) & (signal >= p->faintest) &
                          !normalize_outshines(p, signal, lam_fmax(before, after) - dark);
    return is_plain ? value : NORMALIZE_SUSPECT;
}

/* ---- A sample and its neighbours ---- */

#define NORMALIZE_PAIRS 8
#define NORMALIZE_MISSING (-1.0F)

/* A transmission: 0 if starved, and NORMALIZE_MISSING if dead or outside the scan. */
LAM_INLINE float normalize_peek(normalize_scan s, int32_t x, int32_t view, int32_t row)
{
    const normalize_params *p = s.p;
    if (x < 0 || x >= p->columns || row < 0 || row >= p->rows || view < 0 || view >= p->views)
        return NORMALIZE_MISSING;
    const normalize_lines lines = normalize_lines_at(s, view, row);
    const float beam = normalize_beam(lines, x);
    const float signal = s.counts[lam_view_offset(p->in, x, view, row)] - lines.dark[x];
    return beam <= 0.0F           ? NORMALIZE_MISSING
           : signal < p->faintest ? 0.0F
                                  : normalize_transmission(signal, beam);
}

/* Opposite neighbours: five pairs in the same view, and three in the views beside. */
typedef struct normalize_around {
    float a[NORMALIZE_PAIRS], b[NORMALIZE_PAIRS];
} normalize_around;

#define NORMALIZE_VIEW_PAIRS 3

LAM_INLINE void normalize_look_around(normalize_around *n, normalize_scan s, int32_t x, int32_t view,
                                      int32_t row)
{
    LAM_UNROLLED (i, NORMALIZE_PAIRS) {
        const int32_t dx = i < 6 ? i % 3 - 1 : i - 5, dy = i < 3, dz = i >= 3 && i < 6;
        n->a[i] = normalize_peek(s, x - dx, view - dy, row - dz);
        n->b[i] = normalize_peek(s, x + dx, view + dy, row + dz);
    }
}

/* Of the neighbours above zero, the upper one where there are two. */
LAM_INLINE float normalize_median(const normalize_around *n)
{
    float median = 0.0F;
    LAM_UNROLLED (i, 2 * NORMALIZE_PAIRS) {
        const float value = i & 1 ? n->a[i / 2] : n->b[i / 2];
        int32_t balance = 0;
        LAM_UNROLLED (j, NORMALIZE_PAIRS) {
            balance += n->a[j] >= value ? 1 : -(n->a[j] > 0.0F);
            balance += n->b[j] >= value ? 1 : -(n->b[j] > 0.0F);
        }
        median = balance >= 0 ? lam_fmax(median, value) : median;
    }
    return median;
}

/* A zinger lasts for one view and covers a few pixels. Whatever is real goes on in the next view, or runs
 * through the pixel from one side to the other; and noise does not stand so far out of its own range. */
LAM_INLINE bool normalize_is_zinger(const normalize_params *p, const normalize_around *n, float value,
                                    float beam)
{
    float top = 0.0F, bottom = value;
    LAM_UNROLLED (i, NORMALIZE_PAIRS) {
        const float lower = lam_fmin(n->a[i], n->b[i]), higher = lam_fmax(n->a[i], n->b[i]);
        const float both = lower < 0.0F ? higher : lower;
        top = lam_fmax(top, i < NORMALIZE_VIEW_PAIRS ? higher : both);
        bottom = both < 0.0F ? bottom : lam_fmin(bottom, both);
    }
    return bottom > 0.0F && top >= bottom && value - top > 3.0F * (top - bottom) &&
           normalize_outshines(p, value * beam, top * beam);
}

/* For a live pixel. A starved sample between two that are not is a fault, and gets their like; any other lies
 * in a real shadow, and gets half a count. */
LAM_INLINE float normalize_mend(normalize_scan s, int32_t x, int32_t view, int32_t row)
{
    const float beam = normalize_beam(normalize_lines_at(s, view, row), x);
    const float value = normalize_peek(s, x, view, row);
    normalize_around n;
    normalize_look_around(&n, s, x, view, row);
    if (value > 0.0F && !normalize_is_zinger(s.p, &n, value, beam))
        return value;

    bool is_fault = false;
    LAM_UNROLLED (i, NORMALIZE_PAIRS)
        if (value > 0.0F || lam_fmin(n.a[i], n.b[i]) > 0.0F)
            is_fault = true;
        else
            n.a[i] = n.b[i] = 0.0F;
    return is_fault ? normalize_median(&n)
                    : normalize_transmission(lam_fmax(0.5F * s.p->quantum, s.p->faintest), beam);
}

LAM_INLINE float normalize_carefully(normalize_scan s, int32_t x, int32_t view, int32_t row)
{
    const normalize_lines lines = normalize_lines_at(s, view, row);
    const bool is_dead = lines.beam[x] <= 0.0F;
    const int32_t way = is_dead ? (int32_t)lines.dark[x] : 0;
    const int32_t course = way % NORMALIZE_COURSES, before = way / NORMALIZE_COURSES;
    const int32_t after = is_dead ? -(int32_t)lines.beam[x] : 0;
    if (is_dead && !before && !after)
        return 0.0F;

    /* One loop serves a live pixel and either side of a dead one, so that the code is there once. */
    float value = 0.0F;
    for (int32_t step = before ? -before : after;; step = after) {
        const float found = prep_minus_log(normalize_mend(s, x + step * normalize_columns_a_step(course),
                                                          view, row + step * normalize_rows_a_step(course)));
        value = step > 0 && before
                    ? prep_lerp(value, found, (float)before * prep_reciprocal((float)(before + after)))
                    : found;
        if (step >= 0 || !after)
            return value;
    }
}

#endif
