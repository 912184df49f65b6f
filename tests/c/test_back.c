/* The back-projector of FBP, against its definition in float64 and against itself under random splits.
 * LAMELLA_TEST_SEED and LAMELLA_TEST_CASES draw other cases. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ct/back/back.h"
#include "stream/plan.h"
#include "support/by_hand.h"
#include "support/sim.h"
#include "support/trial.h"

/* What sets a kind of scan apart. Each reaches another kernel, or another branch of one. */
enum {
    CONE = 1,
    TILT = 2,
    LEAN = 4,
    HELIX = 8,
    SLICE = 16,
    COARSE = 32, /* voxels of many pixels */
    FINE = 64,
    FLIP = 128, /* rows fall as z rises */
    WIDE = 256,
    NEAR = 512, /* a source that almost touches the volume */
};

static const int kinds[] = {0,           CONE,         CONE | TILT,   TILT,          LEAN,
                            SLICE,       CONE | SLICE, CONE | HELIX,  HELIX | FLIP,  CONE | FLIP | FINE,
                            FINE,        COARSE,       CONE | COARSE, TILT | COARSE, SLICE | COARSE,
                            CONE | NEAR, WIDE,         WIDE | CONE,   WIDE | SLICE,  CONE | TILT | NEAR};

typedef struct scan {
    uint64_t number;
    lam_geometry geometry;
    lam_back_params params;
    lam_array sinograms; /* in [0, 1) */
} scan;

static double between(uint64_t *seed, double lo, double hi)
{
    return lo + (hi - lo) * random_unit(seed);
}

static void draw_sizes(lam_geometry *g, int kind, double pixels_per_voxel, uint64_t *seed)
{
    g->volume[LAM_X] = kind & WIDE ? 16001 : random_between(seed, 1, 75);
    g->volume[LAM_Y] = kind & WIDE ? 1 : random_between(seed, 1, 40);
    g->volume[LAM_Z] = kind & SLICE ? 1 : kind & WIDE ? 10 : random_between(seed, 2, 37);
    for (int axis = LAM_X; axis <= LAM_Z; axis += 2)
        g->sinograms[axis] =
            1 + (int64_t)((double)g->volume[axis] * pixels_per_voxel * between(seed, 0.7, 1.3));
    g->sinograms[LAM_ROW] = kind & SLICE ? 1 : g->sinograms[LAM_ROW];
    /* Kernels take views in batches, and some scans are to have several. */
    const bool is_small = lam_box_voxels(lam_box_of(g->volume)) < 9000 && !(kind & COARSE);
    g->sinograms[LAM_VIEW] = kind & WIDE ? 2 : random_between(seed, 1, is_small ? 100 : 11);
}

static void draw_scan(scan *s, uint64_t number, uint64_t *seed)
{
    const int kind = kinds[number % LAM_COUNT(kinds)];
    const double pixels_per_voxel = kind & COARSE ? between(seed, 1.4, 7)
                                    : kind & FINE ? between(seed, 0.1, 0.5)
                                                  : between(seed, 0.8, 1.33);
    lam_geometry *g = &s->geometry;
    *s = (scan){number, {.is_cone = kind & CONE}};
    draw_sizes(g, kind, pixels_per_voxel, seed);

    const double reach = hypot(hypot((double)g->volume[LAM_X], (double)g->volume[LAM_Y]),
                               kind & TILT ? (double)g->volume[LAM_Z] : 0) /
                         2;
    const double magnification = kind & CONE ? between(seed, 1, 5) : 1;
    lam_orbit orbit = {.source_origin = kind & CONE ? reach * (kind & NEAR ? 1.1 : between(seed, 2, 6)) : 0};
    orbit.source_detector = orbit.source_origin * magnification;
    orbit.pixel[0] = magnification / pixels_per_voxel;
    orbit.pixel[1] = kind & FLIP ? -orbit.pixel[0] : orbit.pixel[0];
    orbit.center[0] = (double)g->sinograms[LAM_COLUMN] * between(seed, 0.3, 0.7);
    orbit.center[1] = kind & SLICE ? 0 : (double)g->sinograms[LAM_ROW] * between(seed, 0.3, 0.7);
    orbit.yaw_rad = random_bits(seed) % 3 ? 0 : between(seed, -0.03, 0.03);
    orbit.roll_rad = kind & TILT ? between(seed, -0.5, 0.5) : 0;
    orbit.pitch_rad = kind & TILT ? between(seed, -0.1, 0.1) : 0;
    orbit.lean_rad = kind & LEAN ? between(seed, -1, 1) : 0;

    g->poses = malloc(g->sinograms[LAM_VIEW] * sizeof *g->poses);
    assert_non_null(g->poses);
    for (int64_t view = 0; view < g->sinograms[LAM_VIEW]; view++) {
        lam_pose *pose = &g->poses[view];
        *pose = lam_orbit_pose(&orbit, g->sinograms[LAM_COLUMN], g->sinograms[LAM_ROW], between(seed, 0, 7));
        const double lift = kind & HELIX ? 80 * ((double)view / (double)g->sinograms[LAM_VIEW] - 0.5) : 0;
        pose->center[LAM_Z] += lift;
        pose->source[LAM_Z] += g->is_cone ? lift : 0;
    }
    lam_error err;
    assert_ok(lam_geometry_check(g, &err));

    s->params =
        (lam_back_params){g, between(seed, 0.1, 2), random_bits(seed) % 2 ? 0 : reach * random_unit(seed)};
    s->sinograms = trial_array(g->sinograms, LAM_F32, seed);
    assert_non_null(s->sinograms.data);
    for (int64_t i = 0; i < lam_box_voxels(lam_box_of(g->sinograms)); i++)
        ((float *)s->sinograms.data)[i] = (float)random_unit(seed);
}

static void release_scan(scan *s)
{
    free(s->geometry.poses);
    free(s->sinograms.data);
}

/* ---- The definition ---- */

static double interpolate(const scan *s, int64_t view, double column, double row)
{
    const lam_box all = lam_box_of(s->geometry.sinograms);
    const int64_t left = (int64_t)floor(column), below = (int64_t)floor(row);
    const lam_box near =
        lam_box_intersect(all, (lam_box){{left, view, below}, {left + 2, view + 1, below + 2}});
    double sum = 0;
    EACH_VOXEL (near)
        sum += ((const float *)s->sinograms.data)[index_in(all, x, y, z)] * (1 - fabs(column - (double)x)) *
               (1 - fabs(row - (double)z));
    return sum;
}

/* Neighbouring pixels differ by up to 1, so the tolerance is an error in position, in pixels. */
static void judge(const scan *s, const float *volume, uint64_t *seed)
{
    const lam_geometry *g = &s->geometry;
    const double tolerance = g->volume[LAM_X] > 1000 ? 0.005 : 0.0005;
    for (int sample = 0; sample < 200; sample++) {
        int64_t at[3];
        for (int i = 0; i < 3; i++)
            at[i] = lam_clamp(random_between(seed, -2, g->volume[i] + 1), 0, g->volume[i] - 1);
        const double p[3] = {(double)at[0], (double)at[1], (double)at[2]};
        const double distance =
            hypot(p[0] - (double)(g->volume[0] - 1) / 2, p[1] - (double)(g->volume[1] - 1) / 2);
        const bool is_inside = s->params.radius == 0 || distance <= s->params.radius;
        double sum = 0, weights = 0;
        for (int64_t view = 0; is_inside && view < g->sinograms[LAM_VIEW]; view++) {
            double m[3][4];
            lam_geometry_matrix(g, view, m);
            const double w = lam_dot(m[2], p) + m[2][3], weight = s->params.scale / (w * w);
            sum += weight *
                   interpolate(s, view, (lam_dot(m[0], p) + m[0][3]) / w, (lam_dot(m[1], p) + m[1][3]) / w);
            weights += weight;
        }
        const float got = volume[index_in(lam_box_of(g->volume), at[0], at[1], at[2])];
        if (!(fabs(got - sum) <= tolerance * weights))
            fail_msg("case %" PRIu64 ": voxel %g,%g,%g is %g, not %g", s->number, p[0], p[1], p[2], got, sum);
    }
}

/* ---- Tests ---- */

static lam_op *prepared(const lam_back_params *params)
{
    return by_hand_prepare(lam_back_create(params), params->geometry->sinograms);
}

static void each_scan(void (*check)(const scan *s, void *state, uint64_t *seed), void *state)
{
    const uint64_t first = from_environment("LAMELLA_TEST_SEED", 0);
    for (uint64_t i = 0; i < from_environment("LAMELLA_TEST_CASES", LAM_COUNT(kinds)); i++) {
        uint64_t seed = first + i;
        scan s;
        draw_scan(&s, seed, &seed);
        check(&s, state, &seed);
        release_scan(&s);
    }
}

static void check_by_hand(const scan *s, void *hand, uint64_t *seed)
{
    lam_op *op = prepared(&s->params);
    float *whole = by_hand_run(hand, op, s->sinograms.data, lam_box_of(op->out.size), 1, seed);
    judge(s, whole, seed);
    if (!by_hand_split_agrees(hand, op, s->sinograms.data, whole, seed))
        fail_msg("case %" PRIu64 ": a split changes the bytes", s->number);
    free(whole);
    lam_op_destroy(op);
}

static void each_kind_of_scan_is_right_under_any_split(void **state)
{
    by_hand hand = by_hand_open(*state);
    each_scan(check_by_hand, &hand);
    by_hand_close(&hand);
}

static lam_array run_job(lam_context *context, const scan *s)
{
    lam_op *op = lam_back_create(&s->params);
    assert_non_null(op);
    return trial_run_ops(context, &op, 1, &s->sinograms);
}

static int64_t least_budget(const scan *s)
{
    lam_error err;
    lam_op *op = prepared(&s->params);
    const lam_goal goal = {(const lam_op *const[]){op}, 1,     LAM_F32, LAM_F32,
                           lam_box_of(op->out.size),    {1, 1}};
    const lam_budget budget = {&(lam_device_info){.runs_cpu_kernels = true}, .workers = 1};
    int64_t least;
    assert_ok(lam_plan_least_bytes(&goal, &budget, &least, &err));
    lam_op_destroy(op);
    return least;
}

static void check_job(const scan *s, void *context, uint64_t *seed)
{
    static const char *const workers[] = {"0", "0,1", "0,1,0"};
    if (s->geometry.volume[LAM_X] > 1000) /* thousands of small units would take long */
        return;
    trial_set(context, "memory", "auto");
    const lam_array whole = run_job(context, s);
    judge(s, whole.data, seed);

    trial_set(context, "memory", "%" PRId64, least_budget(s) * random_between(seed, 1, 4));
    trial_set(context, "devices", "%s", workers[random_bits(seed) % LAM_COUNT(workers)]);
    const lam_array split = run_job(context, s);
    if (memcmp(whole.data, split.data, trial_array_bytes(&whole)) != 0)
        fail_msg("case %" PRIu64 ": a budget changes the bytes", s->number);
    free(split.data);
    free(whole.data);
}

static void budgets_and_workers_leave_the_bytes_alone(void **state)
{
    (void)state;
    lam_sim *sim = sim_create((sim_config){.devices = 2});
    lam_context *context = trial_context(sim_backend(sim));
    each_scan(check_job, context);
    lam_context_destroy(context);
    assert_null(sim_problem(sim));
    sim_destroy(sim);
}

/* A point at height h and radius r lands between h D / (D + r) and h D / (D - r). */
static void a_plane_needs_only_the_rows_that_its_field_reaches(void **state)
{
    (void)state;
    lam_pose poses[90];
    const lam_geometry geometry = {true, {400, 400, 201}, {400, LAM_COUNT(poses), 401}, poses};
    const lam_orbit orbit = {700, 1400, {2, 2}, {199.5, 200}};
    for (int view = 0; view < LAM_COUNT(poses); view++)
        poses[view] = lam_orbit_pose(&orbit, 400, 401, view * 2 * M_PI / 90);
    lam_op *op = prepared(&(lam_back_params){&geometry, 1, 200});
    const lam_box need = lam_op_input(op, lam_box_with(lam_box_of(geometry.volume), LAM_Z, 197, 198));
    assert_int_equal(need.lo[LAM_ROW], 200 + 97 * 700 / 900);
    assert_int_equal(need.hi[LAM_ROW], 200 + 97 * 700 / 500 + 2);
    lam_op_destroy(op);
}

#define ON(backend)                                                                \
    {                                                                              \
        "each_kind_of_scan_is_right_under_any_split_on_" backend,                  \
            each_kind_of_scan_is_right_under_any_split, .initial_state = (backend) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON("cpu"),
        ON("opencl"),
        ON("cuda"),
        cmocka_unit_test(budgets_and_workers_leave_the_bytes_alone),
        cmocka_unit_test(a_plane_needs_only_the_rows_that_its_field_reaches),
    };
    if (getenv("LAMELLA_TEST_FILTER"))
        cmocka_set_test_filter(getenv("LAMELLA_TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
