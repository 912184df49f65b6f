#include "ops/ct/filter/axis.h"

#include <math.h>
#include <string.h>

#define MOST_WOBBLE 0.1 /* radians, root mean square */

typedef struct axis {
    double frame[3][3]; /* two directions square to it, then its own */
    double place[2];    /* along the first two */
} axis;

static void normalize(double v[3])
{
    const double length = sqrt(lam_dot(v, v));
    for (int i = 0; i < 3; i++)
        v[i] /= length;
}

/* Completes a right-handed frame from its last direction, with the first as near to `hint` as may be. */
static void complete_frame(double frame[3][3], const double hint[3])
{
    normalize(frame[2]);
    lam_cross(frame[1], frame[2], hint);
    normalize(frame[1]);
    lam_cross(frame[0], frame[1], frame[2]);
}

/* A frame that turns with the scanner. The last direction is the detector's normal or, with the same sign,
 * a parallel beam's own. */
static void find_view_frame(const lam_geometry *geometry, int64_t view, double frame[3][3])
{
    const lam_pose *pose = &geometry->poses[view];
    lam_cross(frame[2], pose->up, pose->across);
    const double sign = copysign(1, lam_dot(frame[2], pose->source));
    for (int i = 0; i < 3 && !geometry->is_cone; i++)
        frame[2][i] = sign * pose->source[i];
    complete_frame(frame, pose->across);
}

/* Frames that turn about `a` scatter evenly in the plane square to it: as a multiple of 1 - a a'. */
static lam_status find_direction(const lam_geometry *geometry, axis *a, lam_error *err)
{
    const int64_t views = geometry->sinograms[LAM_VIEW];
    double mean[3][3] = {{0}}, scatter[3][3], frame[3][3];
    for (int64_t view = 0; view < views; view++) {
        find_view_frame(geometry, view, frame);
        for (int i = 0; i < 9; i++)
            mean[i % 3][i / 3] += frame[i / 3][i % 3] / (double)views;
    }
    int nearest = 0, farthest = 0;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++)
            scatter[i][j] = (i == j) - lam_dot(mean[i], mean[j]);
        nearest = scatter[i][i] < scatter[nearest][nearest] ? i : nearest;
        farthest = scatter[i][i] >= scatter[farthest][farthest] ? i : farthest;
    }
    const double spread = (scatter[0][0] + scatter[1][1] + scatter[2][2]) / 2;
    if (!(spread > 1e-9))
        return lam_fail(err, LAM_ERR_USAGE,
                        "all views face the same way, which filtered back-projection cannot use; check the "
                        "angles, or " LAM_TRY_ITERATING);

    for (int i = 0; i < 3; i++)
        a->frame[2][i] = (i == nearest) * spread - scatter[nearest][i];
    complete_frame(a->frame, (double[3]){farthest == 0, farthest == 1, farthest == 2});
    double wobble = 0;
    for (int i = 0; i < 3; i++)
        wobble += a->frame[2][i] * lam_dot(scatter[i], a->frame[2]);
    if (!(wobble < MOST_WOBBLE * MOST_WOBBLE))
        return lam_fail(
            err, LAM_ERR_USAGE,
            "the views do not turn about one axis, as filtered back-projection needs; " LAM_TRY_ITERATING);
    return LAM_OK;
}

static void express(double to[3], const double *frame, const double v[3])
{
    for (int64_t i = 0; i < 3; i++)
        to[i] = lam_dot(frame + 3 * i, v);
}

/* A cone's source, or a parallel beam's direction, in the axis's frame. */
static void find_source(const lam_geometry *geometry, const axis *a, int64_t view, double source[3])
{
    double frame[3][3];
    find_view_frame(geometry, view, frame);
    express(source, a->frame[0], geometry->is_cone ? geometry->poses[view].source : frame[2]);
}

/* Each view gives an equation e[0] x + e[1] y + constant = e[2] for the place: a source keeps its distance
 * from the axis, and so does the middle of a parallel beam. */
static void find_equation(const lam_geometry *geometry, const axis *a, int64_t view, double e[3])
{
    find_source(geometry, a, view, e);
    if (geometry->is_cone) {
        e[2] = (e[0] * e[0] + e[1] * e[1]) / 2;
        return;
    }
    const double aside[3] = {-e[1] / hypot(e[0], e[1]), e[0] / hypot(e[0], e[1])};
    double center[3];
    express(center, a->frame[0], geometry->poses[view].center);
    memcpy(e, aside, sizeof aside);
    e[2] = lam_dot(aside, center);
}

/* By least squares; the origin stands in where the views are too few or too close to tell. */
static void find_place(const lam_geometry *geometry, axis *a)
{
    const int64_t views = geometry->sinograms[LAM_VIEW];
    double mean[3] = {0}, sums[2][3] = {{0}}, e[3];
    for (int64_t view = 0; view < views; view++) {
        find_equation(geometry, a, view, e);
        for (int i = 0; i < 3; i++)
            mean[i] += e[i] / (double)views;
    }
    for (int64_t view = 0; view < views; view++) {
        find_equation(geometry, a, view, e);
        for (int i = 0; i < 6; i++)
            sums[i / 3][i % 3] += (e[i / 3] - mean[i / 3]) * (e[i % 3] - mean[i % 3]);
    }
    const double determinant = sums[0][0] * sums[1][1] - sums[0][1] * sums[1][0];
    const double trace = sums[0][0] + sums[1][1];
    for (int i = 0; i < 2; i++)
        a->place[i] = determinant > 1e-3 * trace * trace
                          ? (sums[i][2] * sums[1 - i][1 - i] - sums[1 - i][2] * sums[0][1]) / determinant
                          : 0;
}

static lam_bearing find_bearing(const lam_geometry *geometry, const axis *a, int64_t view)
{
    const lam_pose *pose = &geometry->poses[view];
    double source[3], frame[3][3], from[3], middle[3];
    find_source(geometry, a, view, source);
    lam_bearing b = {.height = source[2]};
    if (geometry->is_cone) {
        b.angle = atan2(a->place[1] - source[1], a->place[0] - source[0]);
        b.radius = hypot(a->place[1] - source[1], a->place[0] - source[0]);
    } else {
        b.angle = atan2(source[1], source[0]);
        b.lean = atan2(source[2], hypot(source[0], source[1]));
    }
    for (int i = 0; i < 3; i++) {
        frame[0][i] = cos(b.angle) * a->frame[0][i] + sin(b.angle) * a->frame[1][i];
        frame[1][i] = cos(b.angle) * a->frame[1][i] - sin(b.angle) * a->frame[0][i];
        frame[2][i] = a->frame[2][i];
        from[i] = pose->center[i] - (geometry->is_cone
                                         ? pose->source[i]
                                         : a->place[0] * a->frame[0][i] + a->place[1] * a->frame[1][i]);
    }
    express(middle, frame[0], from);
    express(b.across, frame[0], pose->across);
    express(b.up, frame[0], pose->up);
    for (int i = 0; i < 3; i++)
        b.ray[i] = middle[i] - b.across[i] * (double)(geometry->sinograms[LAM_COLUMN] - 1) / 2 -
                   b.up[i] * (double)(geometry->sinograms[LAM_ROW] - 1) / 2;
    if (!geometry->is_cone)
        b.height = middle[2] - middle[0] * tan(b.lean);
    return b;
}

lam_status lam_axis_find(const lam_geometry *geometry, lam_bearing *bearings, lam_error *err)
{
    axis a;
    LAM_TRY(find_direction(geometry, &a, err));
    find_place(geometry, &a);
    for (int64_t view = 0; view < geometry->sinograms[LAM_VIEW]; view++)
        bearings[view] = find_bearing(geometry, &a, view);
    return LAM_OK;
}
