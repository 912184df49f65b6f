/* The projector against Joseph's method in float64 and against ellipsoids, the adjoint against the projector,
 * and both against themselves under random splits. LAMELLA_TEST_SEED and LAMELLA_TEST_CASES draw other cases.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ct/ray/ray.h"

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
    SLICE | CONE | NEAR,
    SLICE | CONE | COARSE,
    SLICE | TILT,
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
                     : kind & DIAGONAL ? M_PI / 4 * (double)random_between(seed, 1, 2)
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
            kind & DIAGONAL ? M_PI / 4 * (double)random_between(seed, 0, 7) : between(seed, 0, 7);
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

/* ---- Truth ---- */

static const struct {
    double centre[3], radius[3], density;
} ellipsoids[] = {{{2, -1, 0.5}, {17, 13, 11}, 1}, {{-5, 3, -2}, {10, 8, 7}, 1}};

/* In units of an ellipsoid's radii, from its centre. */
static line relative_to(int index, const lam_geometry *g, line l)
{
    for (int i = 0; i < 3; i++) {
        l.point[i] = (l.point[i] - (double)(g->volume[i] - 1) / 2 - ellipsoids[index].centre[i]) /
                     ellipsoids[index].radius[i];
        l.way[i] /= ellipsoids[index].radius[i];
    }
    return l;
}

/* The density falls from an ellipsoid's centre as (1 - r^2)^2, so that voxels can follow it. */
static double phantom_at(const lam_geometry *g, line at)
{
    double sum = 0;
    for (int i = 0; i < LAM_COUNT(ellipsoids); i++) {
        const line l = relative_to(i, g, at);
        sum += ellipsoids[i].density * pow(fmax(1 - lam_dot(l.point, l.point), 0), 2);
    }
    return sum;
}

static double phantom_along(const lam_geometry *g, line ray)
{
    double sum = 0;
    for (int i = 0; i < LAM_COUNT(ellipsoids); i++) {
        const line l = relative_to(i, g, ray);
        const double way = lam_dot(l.way, l.way),
                     miss = lam_dot(l.point, l.point) - pow(lam_dot(l.point, l.way), 2) / way;
        sum += ellipsoids[i].density * 16 / 15 * pow(fmax(1 - miss, 0), 2.5) *
               sqrt(lam_dot(ray.way, ray.way) / way);
    }
    return sum;
}

static void ellipsoids_cast_their_analytic_shadows(void **state)
{
    static const lam_orbit orbits[] = {
        {.pixel = {1, 1}, .center = {24.3, 14.8}},
        {80, 200, {2.2, 2.6}, {22.6, 15.5}},
        {60, 45, {0.8, 0.8}, {24, 15}, .roll_rad = 0.2, .pitch_rad = -0.1, .yaw_rad = 0.15},
        {.pixel = {1, 1.2}, .center = {24, 15}, .lean_rad = 1.1},
        {50, 100, {2, 1}, {23.2, 0}},
    };
    by_hand b = by_hand_open(*state);
    for (uint64_t seed = 0, i = 0; i < LAM_COUNT(orbits); i++) {
        const bool is_fan = orbits[i].center[1] == 0;
        lam_geometry g = {orbits[i].source_origin > 0, {41, 32, is_fan ? 1 : 26}, {48, 7, is_fan ? 1 : 31}};
        lay_views(&g, &orbits[i], 0, &seed);
        float *volume = signed_noise(g.volume, &seed);
        const lam_box voxels = lam_box_of(g.volume), pixels = lam_box_of(g.sinograms);
        EACH_VOXEL (voxels)
            volume[index_in(voxels, x, y, z)] =
                (float)phantom_at(&g, (line){{(double)x, (double)y, (double)z}});

        lam_op *op = by_hand_prepare(lam_ray_project_create(&g, 1), g.volume);
        float *got = by_hand_run(&b, op, volume, pixels, 1, &seed);
        double errors = 0, squares = 0, got_mass = 0, mass = 0;
        EACH_VOXEL (pixels) {
            const double truth = phantom_along(&g, line_of(&g, x, y, z)),
                         value = got[index_in(pixels, x, y, z)];
            errors += pow(value - truth, 2);
            squares += truth * truth;
            got_mass += value;
            mass += truth;
        }
        if (!(sqrt(errors / squares) < 0.01 && fabs(got_mass / mass - 1) < 0.002))
            fail_msg("orbit %d: an error of %g, and %g of the mass", (int)i, sqrt(errors / squares),
                     got_mass / mass);
        lam_op_destroy(op);
        free(got);
        free(volume);
        free(g.poses);
    }
    by_hand_close(&b);
}

/* More than a texture, or the second axis of a grid, could hold. With whole numbers nothing is rounded. */
static void width_and_views_have_no_limit(void **state)
{
    by_hand b = by_hand_open(*state);
    for (uint64_t seed = 0; seed < 2;) {
        const int64_t columns = seed ? 70001 : 3, views = seed ? 2 : 70001;
        lam_geometry g = {false, {columns, 2, 1}, {columns, views, 1}, malloc(views * sizeof(lam_pose))};
        assert_non_null(g.poses);
        for (int64_t view = 0; view < views; view++)
            g.poses[view] = (lam_pose){{0, 1, 0}, .across = {1, 0, 0}, .up = {0, 0, 1}};
        lam_op *project = by_hand_prepare(lam_ray_project_create(&g, 1), g.volume);
        lam_op *adjoint = by_hand_prepare(lam_ray_adjoint_create(&g, 1), g.sinograms);
        uint64_t noise = seed++;
        float *x = signed_noise(g.volume, &noise);
        for (int64_t i = 0; i < 2 * columns; i++)
            x[i] = rintf(x[i] * 50);
        float *ax = by_hand_run(&b, project, x, lam_box_of(g.sinograms), 1, &noise);
        float *atax = by_hand_run(&b, adjoint, ax, lam_box_of(g.volume), 1, &noise);
        for (int64_t i = 0; i < 2 * columns; i++)
            assert_true(atax[i] == (float)views * (x[i % columns] + x[i % columns + columns]));
        lam_op_destroy(project);
        lam_op_destroy(adjoint);
        free(atax);
        free(ax);
        free(x);
        free(g.poses);
    }
    by_hand_close(&b);
}

/* ---- With the planner and the executor ---- */

typedef lam_op *constructor(const lam_geometry *geometry, double scale);

static void check_job(lam_context *context, by_hand *b, constructor *create, const lam_geometry *g,
                      const int64_t size[3], uint64_t *seed)
{
    static const char *const workers[] = {"0", "0,1", "0,1,0"};
    lam_op *op = by_hand_prepare(create(g, 0.5), size);
    const lam_array input = trial_array(size, LAM_F32, seed);
    float *whole = by_hand_run(b, op, input.data, lam_box_of(op->out.size), 1, seed);
    trial_set(context, "memory", "%.0f", (double)by_hand_least_budget(op) * pow(6, random_unit(seed)));
    trial_set(context, "devices", "%s", workers[random_bits(seed) % LAM_COUNT(workers)]);
    const lam_array split = trial_run_ops(context, &(lam_op *){create(g, 0.5)}, 1, &input);
    assert_true(memcmp(whole, split.data, trial_array_bytes(&split)) == 0);
    lam_op_destroy(op);
    free(split.data);
    free(whole);
    free(input.data);
}

static void budgets_and_workers_leave_the_bytes_alone(void **state)
{
    by_hand b = by_hand_open(*state);
    lam_sim *sim = sim_create((sim_config){.devices = 2});
    lam_context *context = trial_context(sim_backend(sim));
    EACH_CASE(number, 12)
    {
        uint64_t seed = current_case = number;
        lam_geometry g;
        draw_geometry(&g, number, &seed);
        check_job(context, &b, lam_ray_project_create, &g, g.volume, &seed);
        check_job(context, &b, lam_ray_adjoint_create, &g, g.sinograms, &seed);
        free(g.poses);
    }
    current_case = UINT64_MAX;
    lam_context_destroy(context);
    assert_null(sim_problem(sim));
    sim_destroy(sim);
    by_hand_close(&b);
}

/* A ray at height h over the axis has height h (1 + d / D) at depth d, and the depths reach the diagonal's.
 */
static void a_row_needs_only_the_planes_that_its_rays_cross(void **state)
{
    (void)state;
    lam_geometry g = {true, {200, 200, 300}, {200, 400, 201}};
    lay_views(&g, &(lam_orbit){500, 1000, {2, 2}, {99.5, 100}}, 0, &(uint64_t){0});
    lam_op *op = by_hand_prepare(lam_ray_project_create(&g, 1), g.volume);
    for (int64_t row = 0; row <= 200; row++) {
        const lam_box need = op->type->need(op, lam_box_with(lam_box_of(g.sinograms), LAM_ROW, row, row + 1));
        const double height = (double)row - 100, reach = fabs(height) * 100.5 * sqrt(2) / 500;
        assert_true(fabs((double)need.lo[LAM_Z] - (149.5 + height - reach - 0.5)) < 0.6);
        assert_true(fabs((double)need.hi[LAM_Z] - (149.5 + height + reach + 1.5)) < 0.6);
    }
    lam_op_destroy(op);
    free(g.poses);
}

#define ON(backend, test)                                          \
    {                                                              \
#test "_on_" backend, test, NULL, name_the_case, (backend) \
    }

#define EVERYWHERE(test) ON("cpu", test), ON("opencl", test), ON("cuda", test)

int main(void)
{
    current_case = UINT64_MAX;
    const struct CMUnitTest tests[] = {
        EVERYWHERE(the_pair_is_right_for_each_kind_of_scan),
        EVERYWHERE(ellipsoids_cast_their_analytic_shadows),
        EVERYWHERE(width_and_views_have_no_limit),
        ON("cpu", budgets_and_workers_leave_the_bytes_alone),
        cmocka_unit_test(a_row_needs_only_the_planes_that_its_rays_cross),
    };
    if (getenv("LAMELLA_TEST_FILTER"))
        cmocka_set_test_filter(getenv("LAMELLA_TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
