#include "ops/ct/filter/arc.h"

#include <stdlib.h>

#include "core/sort.h"

#define LEAST_STEP 1e-5               /* anything less is a repeat */
#define LEAST_GAP (5.01 * LAM_DEGREE) /* not a round number, on which rounding would decide */
#define MOST_GAPS 8

typedef struct ring {
    lam_ranked *views; /* by angle */
    int64_t count;
    double period, wide_step;
} ring;

/* The index may run on into the next turn. */
static double angle_at(const ring *r, int64_t index)
{
    return r->views[index % r->count].key + (index < r->count ? 0 : r->period);
}

static double step_after(const ring *r, int64_t index)
{
    return angle_at(r, index % r->count + 1) - angle_at(r, index % r->count);
}

static bool is_gap(const ring *r, double step)
{
    return step > fmax(3.01 * r->wide_step, LEAST_GAP);
}

/* Gaps are few, so the widest step but a few is the scan's own. Returns the view that follows the widest. */
static int64_t find_wide_step(ring *r, lam_ranked *steps)
{
    int64_t distinct = 0;
    for (int64_t i = 0; i < r->count; i++) {
        steps[i] = (lam_ranked){-step_after(r, i), i};
        distinct += step_after(r, i) > LEAST_STEP;
    }
    lam_rank(steps, r->count);
    r->wide_step = -steps[distinct > 1 ? lam_clamp(distinct / 4, 1, MOST_GAPS) : 0].key;
    return (steps[0].index + 1) % r->count;
}

static void share_out(const ring *r, int64_t first, lam_arc *arc, double *shares)
{
    double reached = 0;
    for (int64_t from = first, to; from < first + r->count; from = to) {
        for (to = from + 1; to < first + r->count; to++)
            if (angle_at(r, to) - angle_at(r, from) > r->wide_step / 10)
                break;
        const double before = step_after(r, from + r->count - 1), after = step_after(r, to - 1);
        const double lo = angle_at(r, from) - (is_gap(r, before) ? fmin(after, r->wide_step) : before) / 2;
        const double hi = angle_at(r, to - 1) + (is_gap(r, after) ? fmin(before, r->wide_step) : after) / 2;
        for (int64_t i = from; shares && i < to; i++)
            shares[r->views[i % r->count].index] = (hi - lo) / (double)(to - from);

        if (from == first) {
            arc->start = lo;
        } else if (is_gap(r, before) && arc->gap_count++ < LAM_ARC_GAPS) {
            arc->gaps[arc->gap_count - 1][0] = reached;
            arc->gaps[arc->gap_count - 1][1] = lo - arc->start;
        }
        reached = hi - arc->start;
        arc->covered += hi - lo;
    }
    arc->length = is_gap(r, step_after(r, first + r->count - 1)) ? reached : r->period;
}

lam_status lam_arc_measure(const double *angles, int64_t count, double period, lam_arc *arc, double *shares,
                           lam_error *err)
{
    ring r = {malloc(2 * count * sizeof *r.views), count, period};
    if (!r.views)
        return lam_fail_memory(err, "the angles");
    for (int64_t i = 0; i < count; i++)
        r.views[i] = (lam_ranked){lam_angle_wrap(angles[i], period), i};
    lam_rank(r.views, count);
    *arc = (lam_arc){0};
    share_out(&r, find_wide_step(&r, r.views + count), arc, shares);
    free(r.views);
    return LAM_OK;
}
