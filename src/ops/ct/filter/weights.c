#include "ops/ct/filter/weights.h"

#include <stdlib.h>

#include "core/sort.h"
#include "ops/ct/filter/arc.h"
#include "ops/ct/filter/axis.h"

#define FAR_AWAY 1e9F
#define LEAST_BLEND 16 /* columns over which an offset detector's short side fades, if the overlap allows */

_Static_assert(WEIGHT_GAPS == LAM_ARC_GAPS, "the kernels take every gap that is listed");

typedef struct survey {
    const lam_geometry *geometry;
    const lam_notices *notices;
    int64_t views;
    lam_bearing *bearings;
    double *angles, *shares;

    double pixel[2];  /* the pitch of columns and rows, at the axis; the second has a sign */
    double sides[2];  /* how far every view reaches from the axis, on the negative and the positive side */
    double near, far; /* the lesser of those, and the greater */
    double fan;       /* the angle that the nearer side's circle takes up, from a cone's source */
    double rise;      /* of a helix, for each radian; else 0 */
    bool is_offset;   /* the opposite views make up for the short side */
    double lean; /* of the rays through the detector's middle, out of the plane that is square to the axis */
    double turned; /* the angle that the views stand for, with a turn counted once unless they rise */
    double period;
    lam_arc arc;
} survey;

/* ---- The detector ---- */

/* How far aside of the axis a pixel's ray passes; NaN if it points away. */
static double aside_at(const survey *s, const lam_bearing *b, int64_t column, int64_t row)
{
    double ray[2];
    for (int i = 0; i < 2; i++)
        ray[i] = b->ray[i] + (double)column * b->across[i] + (double)row * b->up[i];
    if (!s->geometry->is_cone)
        return ray[WEIGHT_ASIDE];
    return ray[WEIGHT_AHEAD] > 0 ? b->radius * ray[WEIGHT_ASIDE] / hypot(ray[0], ray[1]) : NAN;
}

static lam_status check_roll(const survey *s, lam_error *err)
{
    double roll = 0;
    for (const lam_bearing *b = s->bearings; b < s->bearings + s->views; b++)
        roll = fmax(roll, atan2(fabs(b->up[WEIGHT_ASIDE]) / sqrt(lam_dot(b->up, b->up)),
                                fabs(b->across[WEIGHT_ASIDE]) / sqrt(lam_dot(b->across, b->across))));
    if (roll > 45 * LAM_DEGREE)
        return lam_fail(err, LAM_ERR_USAGE,
                        "the axis of rotation lies along the detector's rows, and filtered back-projection "
                        "needs it along the columns; transpose the projections, or " LAM_TRY_ITERATING);
    if (roll > 5.01 * LAM_DEGREE)
        lam_notice(
            s->notices,
            "the detector is rolled by %.1f degrees, which filtering along its rows only approximates; "
            "for exact values " LAM_TRY_ITERATING,
            roll / LAM_DEGREE);
    return LAM_OK;
}

static lam_status measure_detector(survey *s, lam_error *err)
{
    const int64_t *size = s->geometry->sinograms;
    double radius = 0;
    s->sides[0] = s->sides[1] = INFINITY;
    for (const lam_bearing *b = s->bearings; b < s->bearings + s->views; b++) {
        for (int end = 0; end < 2; end++) {
            const int64_t row = end * (size[LAM_ROW] - 1);
            const double first = aside_at(s, b, 0, row), last = aside_at(s, b, size[LAM_COLUMN] - 1, row);
            if (isnan(first + last))
                return lam_fail(err, LAM_ERR_USAGE,
                                "part of the detector faces away from the axis of rotation; check the "
                                "geometry, or " LAM_TRY_ITERATING);
            s->sides[0] = fmin(s->sides[0], -fmin(first, last));
            s->sides[1] = fmin(s->sides[1], fmax(first, last));
        }
        double middle[3];
        for (int i = 0; i < 3; i++)
            middle[i] =
                b->ray[i] +
                (b->across[i] * (double)(size[LAM_COLUMN] - 1) + b->up[i] * (double)(size[LAM_ROW] - 1)) / 2;
        const bool is_cone = s->geometry->is_cone;
        const double part = (is_cone ? b->radius / middle[WEIGHT_AHEAD] : 1) / (double)s->views;
        s->lean += (is_cone ? atan2(middle[WEIGHT_ALONG], middle[WEIGHT_AHEAD]) : b->lean) / (double)s->views;
        s->pixel[0] += part * fabs(b->across[WEIGHT_ASIDE]);
        s->pixel[1] += part * (b->up[WEIGHT_ALONG] - b->up[WEIGHT_AHEAD] * tan(b->lean));
        radius += b->radius / (double)s->views;
    }
    s->near = fmin(s->sides[0], s->sides[1]);
    s->far = fmax(s->sides[0], s->sides[1]);
    if (!(s->near > -s->pixel[0] / 2))
        return lam_fail(
            err, LAM_ERR_USAGE,
            "the axis of rotation lands %.1f columns beyond the detector's edge; check the centre, "
            "or " LAM_TRY_ITERATING,
            -s->near / s->pixel[0]);
    s->fan = s->geometry->is_cone ? 2 * asin(fmin(s->near / radius, 1)) : 0;
    return LAM_OK;
}

/* ---- The path ---- */

/* What the detector sees of the axis. */
static double seen_height(const survey *s)
{
    return fabs(s->pixel[1]) * (double)s->geometry->sinograms[LAM_ROW];
}

/* Counts the angles on through the turns, in the order of the heights. Returns the rise for each radian, or 0
 * if the heights do not follow the angles. */
static double unwind(const survey *s, const lam_ranked *order)
{
    double angle = 0, mean[2] = {0}, sums[3] = {0};
    for (int64_t i = 0; i < s->views; i++) {
        angle += remainder(s->bearings[order[i].index].angle - angle, LAM_TURN);
        s->angles[order[i].index] = angle;
        mean[0] += angle / (double)s->views;
        mean[1] += order[i].key / (double)s->views;
    }
    for (int64_t i = 0; i < s->views; i++) {
        const double turned = s->angles[i] - mean[0], risen = s->bearings[i].height - mean[1];
        sums[0] += turned * turned;
        sums[1] += turned * risen;
        sums[2] += risen * risen;
    }
    const double misfit = sums[2] - sums[1] * sums[1] / sums[0], allowed = seen_height(s) / 50;
    return misfit < fmin(sums[2] / 10, allowed * allowed * (double)s->views) ? sums[1] / sums[0] : 0;
}

static lam_status find_rise(survey *s, lam_error *err)
{
    lam_ranked *order = malloc(s->views * sizeof *order);
    if (!order)
        return lam_fail_memory(err, "the angles");
    for (int64_t i = 0; i < s->views; i++)
        order[i] = (lam_ranked){s->bearings[i].height, i};
    lam_rank(order, s->views);
    const double travel = order[s->views - 1].key - order[0].key;
    const bool travels = travel > fmax(seen_height(s) / 20, fabs(s->pixel[1]));
    s->rise = travels ? unwind(s, order) : 0;
    free(order);
    if (s->rise != 0)
        return LAM_OK;

    for (int64_t i = 0; i < s->views; i++)
        s->angles[i] = s->bearings[i].angle;
    if (travels && travel > seen_height(s) / 2)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "the views move along the axis, but not on an even helix, so filtered back-projection "
            "cannot weigh them; " LAM_TRY_ITERATING);
    if (travels)
        lam_notice(
            s->notices,
            "the views move %.0f rows along the axis, so as many slices at each end lack some and come "
            "out too faint",
            ceil(travel / fabs(s->pixel[1])));
    return LAM_OK;
}

/* A helix never comes round, and a parallel beam does after half a turn unless its halves differ. */
static lam_status share_angles(survey *s, lam_error *err)
{
    s->period = LAM_TURN;
    for (int64_t i = 0; i < s->views && s->rise != 0; i++)
        s->period = fmax(s->period, 2 * LAM_TURN + 2 * fabs(s->angles[i]));
    LAM_TRY(lam_arc_measure(s->angles, s->views, s->period, &s->arc, s->shares, err));
    s->turned = s->arc.covered;
    s->is_offset = s->far - s->near > s->pixel[0] && s->turned > 271 * LAM_DEGREE;
    if (s->geometry->is_cone || s->is_offset || s->rise != 0)
        return LAM_OK;
    s->period = M_PI;
    return lam_arc_measure(s->angles, s->views, s->period, &s->arc, s->shares, err);
}

static lam_status check_coverage(const survey *s, lam_error *err)
{
    const bool halves_differ =
        (s->is_offset && s->far > 1.25 * s->near) || fabs(s->lean) > 10.01 * LAM_DEGREE;
    const double needed = halves_differ ? LAM_TURN : M_PI + s->fan;
    if (s->rise != 0 && fabs(s->rise) * needed > 1.001 * seen_height(s))
        return lam_fail(err, LAM_ERR_USAGE,
                        "the helix is so steep that a point is seen over %.0f degrees, and filtered "
                        "back-projection needs %.0f; " LAM_TRY_ITERATING,
                        seen_height(s) / fabs(s->rise) / LAM_DEGREE, needed / LAM_DEGREE);
    if (s->rise != 0)
        lam_notice(s->notices,
                   "filtered back-projection of a helix can be several percent off, and is too faint near "
                   "the helix's ends; for exact values " LAM_TRY_ITERATING);

    lam_arc folded;
    LAM_TRY(lam_arc_measure(s->angles, s->views, M_PI, &folded, NULL, err));
    const double lacking = fmax(needed - s->turned, M_PI - folded.covered);
    if (lacking > LAM_DEGREE)
        lam_notice(s->notices,
                   "the views lack %.0f of the %.0f degrees that filtered back-projection needs, so expect "
                   "streaks and low values; --method fista-tv copes better",
                   lacking / LAM_DEGREE, needed / LAM_DEGREE);
    else if (s->arc.gap_count > LAM_ARC_GAPS)
        lam_notice(s->notices,
                   "the angles have %d gaps, too many to make up for, so expect low values; for exact "
                   "ones " LAM_TRY_ITERATING,
                   s->arc.gap_count + 1);
    return LAM_OK;
}

/* ---- The numbers ---- */

static weight_scan describe_scan(const survey *s)
{
    const bool is_closed = s->arc.length == s->period,
               is_even = s->period == M_PI || (is_closed && !s->is_offset);
    weight_scan scan = {
        .is_cone = s->geometry->is_cone,
        .sharing = is_even ? WEIGHT_EVEN : WEIGHT_OPPOSED,
        .arc = {is_closed ? -FAR_AWAY : 0, is_closed ? FAR_AWAY : (float)s->arc.length},
        .side_base = 1,
    };
    for (int i = 0; i < 2 * WEIGHT_GAPS; i++)
        scan.gaps[i / 2][i % 2] = i / 2 < s->arc.gap_count ? (float)s->arc.gaps[i / 2][i % 2] : FAR_AWAY;

    /* Unequal weights cost noise, so the blend is only as wide as the offset makes worthwhile. */
    if (s->is_offset) {
        const double near = fmax(s->near, s->pixel[0] / 4);
        const double blend = fmin(2 * near, fmax(LEAST_BLEND * s->pixel[0], (s->far - s->near) / 2));
        scan.side_base = (float)(near / blend);
        scan.side_slope = (float)((s->sides[0] < s->sides[1] ? 1 : -1) / blend);
    }
    if (s->rise != 0) {
        const double rows = (double)s->geometry->sinograms[LAM_ROW];
        scan.sharing = WEIGHT_HELICAL;
        scan.middle_row = (float)((rows - 1) / 2);
        scan.row_slope = (float)(2 / rows);
        scan.rows_per_rad = (float)(-s->rise / s->pixel[1]);
        scan.turns = (int32_t)ceil(fmin(seen_height(s) / fabs(s->rise), s->arc.length) / LAM_TURN);
    }
    return scan;
}

static weight_view describe_view(const survey *s, int64_t index, double scale)
{
    const lam_bearing *b = &s->bearings[index];
    const double spread = s->geometry->is_cone ? b->radius : cos(b->lean) / fabs(b->across[WEIGHT_ASIDE]);
    weight_view view = {
        .radius = (float)b->radius,
        .angle = (float)lam_angle_wrap(s->angles[index] - s->arc.start, s->period),
        .gain = (float)(scale * s->shares[index] * spread),
    };
    for (int i = 0; i < 3; i++) {
        view.ray[i] = (float)b->ray[i];
        view.across[i] = (float)b->across[i];
        view.up[i] = (float)b->up[i];
    }
    return view;
}

static lam_status take_survey(survey *s, lam_error *err)
{
    if (!s->bearings || !s->angles || !s->shares)
        return lam_fail_memory(err, "the views' weights");
    LAM_TRY(lam_axis_find(s->geometry, s->bearings, err));
    LAM_TRY(check_roll(s, err));
    LAM_TRY(measure_detector(s, err));
    LAM_TRY(find_rise(s, err));
    LAM_TRY(share_angles(s, err));
    return check_coverage(s, err);
}

lam_status lam_weights_find(const lam_geometry *geometry, double scale, const lam_notices *notices,
                            lam_weights *weights, weight_view *views, lam_error *err)
{
    const int64_t count = geometry->sinograms[LAM_VIEW];
    lam_bearing *bearings = calloc(count, sizeof *bearings);
    double *angles = calloc(count, sizeof *angles), *shares = calloc(count, sizeof *shares);
    survey s = {geometry, notices, count, bearings, angles, shares};
    const lam_status status = take_survey(&s, err);
    if (!status) {
        *weights = (lam_weights){describe_scan(&s), (s.is_offset ? s.far : s.near) + s.pixel[0] / 2};
        const double times_seen = weights->scan.sharing == WEIGHT_EVEN ? s.period / M_PI : 1;
        for (int64_t i = 0; views && i < s.views; i++)
            views[i] = describe_view(&s, i, scale / times_seen);
    }
    free(bearings);
    free(angles);
    free(shares);
    return status;
}
