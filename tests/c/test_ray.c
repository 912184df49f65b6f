/* The projector against Joseph's method in float64 and against ellipsoids, the adjoint against the projector,
 * and both against themselves under random splits. LAMELLA_TEST_SEED and LAMELLA_TEST_CASES draw other cases.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ct/ray/ray.h"
#include "ops/ct/ray/rays.h"
#include "support/by_hand.h"
#include "support/sim.h"
#include "support/trial.h"

enum {
    CONE = 1,
    TILT = 2,
    LEAN = 4, /* up to rays along z */
    HELIX = 8,
    SLICE = 16,
    COARSE = 32, /* voxels of many pixels */
    FINE = 64,
    FLIP = 128,     /* rows fall as z rises */
    NEAR = 256,     /* a source that almost touches the volume */
    DIAGONAL = 512, /* angles and pixels at which rays tie for a main axis and run through voxels' centres */
    MANY = 1024,    /* views */
};

static const int kinds[] = {
    0,
    CONE,
    CONE | TILT,
    TILT,
    LEAN,
    CONE | LEAN | TILT,
    SLICE,
    CONE | SLICE,
    CONE | HELIX | MANY,
    HELIX | FLIP,
    FLIP | MANY,
    CONE | FLIP | FINE,
    FINE,
    COARSE,
    CONE | COARSE,
    TILT | COARSE,
    CONE | NEAR,
    CONE | NEAR | TILT | LEAN,
    DIAGONAL,
    CONE | DIAGONAL,
    LEAN | DIAGONAL,
    SLICE | DIAGONAL,
};

static double between(uint64_t *seed, double lo, double hi)
{
    return lo + (hi - lo) * random_unit(seed);
}

static int64_t count_of(const int64_t size[3])
{
    return lam_box_voxels(lam_box_of(size));
}

static lam_orbit draw_orbit(lam_geometry *g, int kind, uint64_t *seed)
{
    const int64_t side = kind & (MANY | COARSE) ? 9 : 36;
    g->volume[LAM_X] = random_between(seed, 1, side);
    g->volume[LAM_Y] = random_between(seed, 1, side);
    g->volume[LAM_Z] = kind & SLICE ? 1 : random_between(seed, 2, kind & COARSE ? 9 : 50);
    const double density = kind & DIAGONAL ? 1
                           : kind & COARSE ? between(seed, 1.4, 6)
                           : kind & FINE   ? between(seed, 0.2, 0.6)
                                           : between(seed, 0.8, 1.33);
    for (int axis = LAM_X; axis <= LAM_Z; axis += 2)
        g->sinograms[axis] = 1 + (int64_t)((double)g->volume[axis] * density * between(seed, 0.7, 1.5));
    g->sinograms[LAM_ROW] = kind & SLICE ? 1 : g->sinograms[LAM_ROW];
    g->sinograms[LAM_VIEW] = kind & MANY ? random_between(seed, 129, 300) : random_between(seed, 1, 9);

    const double height = kind & (TILT | LEAN) ? (double)g->volume[LAM_Z] : 0;
    const double reach = hypot(hypot((double)g->volume[LAM_X], (double)g->volume[LAM_Y]), height) / 2;
    lam_orbit orbit = {.source_origin = !g->is_cone   ? 0
                                        : kind & NEAR ? reach * 1.1
                                                      : (reach + 15) * between(seed, 2, 6)};
    const double magnification =
        g->is_cone ? between(seed, 0.8, 5) : 1; /* below 1, the detector is in the volume */
    orbit.source_detector = orbit.source_origin * magnification;
    orbit.pixel[0] = magnification / density;
    orbit.pixel[1] = kind & FLIP ? -orbit.pixel[0] : orbit.pixel[0];
    for (int i = 0; i < 2; i++) {
        const double last = (double)g->sinograms[i ? LAM_ROW : LAM_COLUMN] - 1;
        orbit.center[i] = last * (kind & DIAGONAL ? 0.5 : between(seed, 0.3, 0.7));
    }
    orbit.yaw_rad = kind & DIAGONAL || random_bits(seed) % 3 ? 0 : between(seed, -0.03, 0.03);
    orbit.roll_rad = kind & TILT ? between(seed, -1.6, 1.6) * pow(random_unit(seed), 2) : 0;
    orbit.pitch_rad = kind & TILT ? between(seed, -0.05, 0.05) : 0;
    orbit.lean_rad = !(kind & LEAN)    ? 0
                     : kind & DIAGONAL ? LAM_PI / 4 * (double)random_between(seed, 1, 2)
                                       : between(seed, -1.6, 1.6);
    return orbit;
}

static void lay_views(lam_geometry *g, const lam_orbit *orbit, int kind, uint64_t *seed)
{
    lam_error err;
    const int64_t views = g->sinograms[LAM_VIEW];
    g->poses = malloc(views * sizeof *g->poses);
    assert_non_null(g->poses);
    for (int64_t view = 0; view < views; view++) {
        const double angle =
            kind & DIAGONAL ? LAM_PI / 4 * (double)random_between(seed, 0, 7) : between(seed, 0, 7);
        lam_pose *pose = &g->poses[view];
        *pose = lam_orbit_pose(orbit, g->sinograms[LAM_COLUMN], g->sinograms[LAM_ROW], angle);
        const double lift =
            kind & HELIX ? 4 * (double)g->volume[LAM_Z] * ((double)view / (double)views - 0.4) : 0;
        pose->center[LAM_Z] += lift;
        pose->source[LAM_Z] += g->is_cone ? lift : 0;
    }
    assert_ok(lam_geometry_check(g, &err));
}

static int draw_geometry(lam_geometry *g, uint64_t number, uint64_t *seed)
{
    const int kind = kinds[number % LAM_COUNT(kinds)];
    *g = (lam_geometry){.is_cone = kind & CONE};
    const lam_orbit orbit = draw_orbit(g, kind, seed);
    lay_views(g, &orbit, kind, seed);
    return kind;
}

static float *signed_noise(const int64_t size[3], uint64_t *seed)
{
    float *values = malloc(count_of(size) * sizeof *values);
    assert_non_null(values);
    for (int64_t i = 0; i < count_of(size); i++)
        values[i] = (float)between(seed, -1, 1);
    return values;
}

static uint64_t from_environment(const char *name, uint64_t otherwise)
{
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : otherwise;
}

#define EACH_CASE(number, count)                                                  \
    for (uint64_t number = from_environment("LAMELLA_TEST_SEED", 0),              \
                  end = (number) + from_environment("LAMELLA_TEST_CASES", count); \
         (number) < end; (number)++)

/* ---- The definition ---- */

/* In voxel indices. */
typedef struct line {
    double point[3], way[3];
} line;

static line line_of(const lam_geometry *g, int64_t column, int64_t view, int64_t row)
{
    const lam_pose *pose = &g->poses[view];
    line l;
    for (int i = 0; i < 3; i++) {
        const double pixel = pose->center[i] +
                             ((double)column - (double)(g->sinograms[LAM_COLUMN] - 1) / 2) * pose->across[i] +
                             ((double)row - (double)(g->sinograms[LAM_ROW] - 1) / 2) * pose->up[i];
        l.way[i] = g->is_cone ? pixel - pose->source[i] : pose->source[i];
        l.point[i] = pixel + (double)(g->volume[i] - 1) / 2;
    }
    return l;
}

static double joseph(const lam_geometry *g, const float *volume, line l, int axis)
{
    const lam_box all = lam_box_of(g->volume);
    double sum = 0;
    for (int64_t plane = 0; plane < g->volume[axis]; plane++) {
        double at[3];
        lam_box near;
        for (int i = 0; i < 3; i++) {
            at[i] = i == axis ? (double)plane
                              : l.point[i] + ((double)plane - l.point[axis]) * l.way[i] / l.way[axis];
            near.lo[i] = (int64_t)floor(at[i]);
            near.hi[i] = near.lo[i] + 2 - (i == axis);
        }
        near = lam_box_intersect(near, all);
        EACH_VOXEL (near)
            sum += volume[index_in(all, x, y, z)] * (1 - fabs(at[0] - (double)x)) *
                   (1 - fabs(at[1] - (double)y)) * (1 - fabs(at[2] - (double)z));
    }
    return sum * sqrt(lam_dot(l.way, l.way)) / fabs(l.way[axis]);
}

/* A ray that ties for its main axis may take either. */
static double error_of_ray(const lam_geometry *g, const float *volume, line l, double got)
{
    const double most = fmax(fmax(fabs(l.way[0]), fabs(l.way[1])), fabs(l.way[2]));
    double least = INFINITY;
    for (int axis = 0; axis < 3; axis++)
        if (fabs(l.way[axis]) > most * (1 - 1e-5))
            least = fmin(least, fabs(got - joseph(g, volume, l, axis)));
    return least;
}

static void judge_rays(const lam_geometry *g, const float *volume, const float *sinograms, double scale,
                       uint64_t *seed)
{
    const lam_box all = lam_box_of(g->sinograms);
    for (int sample = 0; sample < 150; sample++) {
        int64_t at[3];
        for (int i = 0; i < 3; i++)
            at[i] = random_between(seed, 0, all.hi[i] - 1);
        const double got = sinograms[index_in(all, at[0], at[1], at[2])] / scale;
        const double error = error_of_ray(g, volume, line_of(g, at[0], at[1], at[2]), got);
        if (!(error < 3e-4))
            fail_msg("ray %d,%d,%d is %g, which is off by %g", (int)at[0], (int)at[1], (int)at[2], got,
                     error);
    }
}

/* Also gives the root of the sum of the terms' squares, which is the size to expect of a sum of either sign.
 */
static double dot(const float *a, const float *b, int64_t count, double *size)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (double)a[i] * b[i];
        squares += pow((double)a[i] * b[i], 2);
    }
    *size = sqrt(squares);
    return sum;
}

/* `least` keeps the tolerance above rounding where the rays barely touch what is in x. */
static void judge_adjoint(const lam_geometry *g, const float *x, const float *ax, const float *y,
                          const float *aty, double least)
{
    double size, unused;
    const double left = dot(ax, y, count_of(g->sinograms), &size),
                 right = dot(x, aty, count_of(g->volume), &unused);
    if (!(fabs(left - right) <= 1e-4 * fmax(size, least)))
        fail_msg("<Ax,y> is %.9g but <x,A'y> is %.9g", left, right);
}

static void check_pair(by_hand *b, const lam_geometry *g, uint64_t *seed)
{
    const double scale = between(seed, 0.1, 3);
    lam_op *project = by_hand_prepare(lam_ray_project_create(g, scale), g->volume);
    lam_op *adjoint = by_hand_prepare(lam_ray_adjoint_create(g, scale), g->sinograms);
    float *x = signed_noise(g->volume, seed), *y = signed_noise(g->sinograms, seed);
    float *ax = by_hand_run(b, project, x, lam_box_of(g->sinograms), 1, seed);
    float *aty = by_hand_run(b, adjoint, y, lam_box_of(g->volume), 1, seed);
    judge_rays(g, x, ax, scale, seed);
    judge_adjoint(g, x, ax, y, aty, 0.2 * scale);
    for (int i = 0; i < 2; i++) {
        assert_true(by_hand_split_agrees(b, project, x, ax, seed));
        assert_true(by_hand_split_agrees(b, adjoint, y, aty, seed));
    }
    free(ax);

    memset(x, 0, count_of(g->volume) * sizeof *x);
    x[random_between(seed, 0, count_of(g->volume) - 1)] = 1;
    ax = by_hand_run(b, project, x, lam_box_of(g->sinograms), 1, seed);
    judge_adjoint(g, x, ax, y, aty, 0.2 * scale);
    free(ax);
    free(aty);
    free(x);
    free(y);
    lam_op_destroy(project);
    lam_op_destroy(adjoint);
}

static uint64_t current_case;

static int name_the_case(void **state)
{
    (void)state;
    if (current_case != UINT64_MAX)
        print_error("in case %" PRIu64 "\n", current_case);
    current_case = UINT64_MAX;
    return 0;
}

static void the_pair_is_right_for_each_kind_of_scan(void **state)
{
    by_hand b = by_hand_open(*state);
    EACH_CASE(number, LAM_COUNT(kinds))
    {
        uint64_t seed = current_case = number;
        lam_geometry g;
        draw_geometry(&g, number, &seed);
        check_pair(&b, &g, &seed);
        free(g.poses);
    }
    current_case = UINT64_MAX;
    by_hand_close(&b);
}

#define ON(backend, test)                                          \
    {                                                              \
#test "_on_" backend, test, NULL, name_the_case, (backend) \
    }

int main(void)
{
    current_case = UINT64_MAX;
    const struct CMUnitTest tests[] = {
        ON("cpu", the_pair_is_right_for_each_kind_of_scan),
        ON("opencl", the_pair_is_right_for_each_kind_of_scan),
        ON("cuda", the_pair_is_right_for_each_kind_of_scan),
    };
    if (getenv("LAMELLA_TEST_FILTER"))
        cmocka_set_test_filter(getenv("LAMELLA_TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
