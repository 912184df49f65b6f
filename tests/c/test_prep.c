/* Preparation of raw projections: its arithmetic, and the same bytes for any split. What it does to scans is
 * judged in tests/python/test_preparation.py. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ct/geometry.h"
#include "ops/ct/prep/prep.h"
#include "ops/ct/prep/prep_math.h"
#include "support/sim.h"
#include "support/trial.h"

static void own_functions_are_accurate(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        const double power = (float)((i % 2 ? 160 : 2) * (random_unit(&seed) - 0.5)), x = (float)exp(power);
        assert_true(fabs(prep_reciprocal((float)x) * x - 1) < 1.2e-7);
        assert_true(fabs(prep_minus_log((float)x) + log(x)) <= 2.4e-7 * fabs(log(x)));
        assert_true(fabs(prep_exp((float)power) / exp(power) - 1) < 2.4e-7);
    }
    assert_true(prep_minus_log(1) == 0);
}

static void the_axis_is_found_unless_it_moves(void **state)
{
    (void)state;
    lam_pose poses[3];
    const lam_geometry geometry = {true, {40, 31, 20}, {64, 3, 21}, poses};
    lam_orbit orbit = {200, 500, {2, 2}, {27.25, 10}, .roll_rad = 0.1};
    for (int view = 0; view < 3; view++)
        poses[view] = lam_orbit_pose(&orbit, 64, 21, view);
    double axis[2];
    lam_rings_find_axis(&geometry, axis);
    assert_true(fabs(axis[0] - (27.25 - 10 * tan(0.1))) < 1e-9);
    assert_true(fabs(axis[1] - (27.25 + 10 * tan(0.1))) < 1e-9);

    orbit.center[0] += 3;
    poses[2] = lam_orbit_pose(&orbit, 64, 21, 2);
    lam_rings_find_axis(&geometry, axis);
    assert_true(isnan(axis[0]) && isnan(axis[1]));
}

/* ---- Scans ---- */

#define FLATS 3

/* Random, with every fault that there is code for. */
typedef struct scan {
    lam_array counts;
    float *images; /* the dark, then the flats */
    lam_field flats[FLATS];
    bool has_paganin;
    uint64_t seed;
} scan;

static float *sample_at(const lam_array *array, int64_t x, int64_t view, int64_t row)
{
    return (float *)array->data + (row * array->size[LAM_VIEW] + view) * array->size[LAM_COLUMN] + x;
}

static scan random_scan(uint64_t seed)
{
    const int64_t columns = random_between(&seed, 1, seed % 5 ? 200 : 4);
    const int64_t views = random_between(&seed, 1, seed % 5 ? 150 : 3);
    const int64_t rows = random_between(&seed, 1, seed % 3 ? 20 : 2), pixels = columns * rows;
    scan s = {trial_array((int64_t[]){columns, views, rows}, LAM_F32, &seed),
              calloc((1 + FLATS) * pixels, sizeof(float))};
    assert_non_null(s.images);
    for (int flat = 0; flat < FLATS; flat++)
        s.flats[flat] =
            (lam_field){s.images + (1 + flat) * pixels, .view = 0.4 * (double)(flat * views) - 0.5};

    const int64_t dead_row = random_between(&seed, 1, 2 * rows), dead_column = random_between(&seed, 1, 200);
    for (int64_t i = 0; i < pixels; i++) {
        const int64_t x = i % columns, row = i / columns;
        const bool is_dead =
            i && (row == dead_row || x / 3 == dead_column / 3 || random_bits(&seed) % 30 == 0);
        const bool is_stuck = random_bits(&seed) % 40 == 0;
        const double gain = 1 + 0.3 * pow(random_unit(&seed), 8);
        s.images[i] = (float)(100 + 10 * random_unit(&seed));
        for (int flat = 0; flat < FLATS; flat++)
            s.images[(1 + flat) * pixels + i] = is_dead ? 100 : (float)(9000 + 100 * flat);
        for (int64_t view = 0; view < views; view++) {
            static const float faults[] = {0, -5, 6e4F, 3e38F, -3e38F};
            const uint64_t fault = random_bits(&seed) % 500;
            const double count = 5000 + 2000 * sin(0.03 * (double)(x + view)) + 100 * random_unit(&seed);
            *sample_at(&s.counts, x, view, row) =
                fault < LAM_COUNT(faults) ? faults[fault] : (float)(is_stuck ? 3000 : gain * count);
        }
    }
    s.seed = seed;
    return s;
}

static int make_ops(lam_op *ops[3], const scan *s)
{
    uint64_t seed = s->seed;
    const bool is_constant = random_bits(&seed) % 4 == 0;
    static const lam_field constant = {.constant = 9000};
    ops[0] = lam_normalize_create(&(lam_normalize_params){
        .dark = {is_constant ? NULL : s->images, 100},
        .flats = is_constant ? &constant : s->flats,
        .flat_count = is_constant ? 1 : (int)random_between(&seed, 1, FLATS),
        .zingers = LAM_ZINGERS_DEFAULT,
    });
    const double axis = (double)s->counts.size[LAM_COLUMN] * random_unit(&seed);
    const int width = (int)random_between(&seed, 1, random_bits(&seed) % 4 ? 6 : LAM_RINGS_MOST_WIDTH);
    ops[1] = lam_rings_create(&(lam_rings_params){width, {random_bits(&seed) % 4 ? axis : NAN, axis + 2}});
    if (!s->has_paganin)
        return 2;
    const double length = exp(3 * random_unit(&seed) - 2);
    ops[2] = lam_paganin_create(&(lam_paganin_params){{length, 0.8 * length}});
    return 3;
}

/* ---- Splits ---- */

static int64_t least_budget(const scan *s, int count, const lam_backend *backend)
{
    lam_error err;
    lam_op *ops[3];
    make_ops(ops, s);
    lam_volume volume = {.dtype = LAM_F32};
    memcpy(volume.size, s->counts.size, sizeof volume.size);
    for (int i = 0; i < count; i++)
        assert_ok(lam_op_prepare(ops[i], &volume, &err));

    lam_device_info devices[LAM_MAX_DEVICES];
    int listed;
    int64_t bytes;
    assert_ok(lam_backend_list(backend, devices, &listed, &err));
    const lam_goal goal = {(const lam_op *const *)ops, count, LAM_F32, LAM_F32,
                           lam_box_of(volume.size),    {1, 1}};
    assert_ok(lam_plan_least_bytes(&goal, &(lam_budget){.devices = devices, .workers = 1, .threads = 1},
                                   &bytes, &err));
    for (int i = 0; i < count; i++)
        lam_op_destroy(ops[i]);
    return bytes;
}

/* With no budget if `room` is 0; else with that many times the least. */
static lam_array run(const scan *s, const lam_backend *backend, double room)
{
    lam_op *ops[3];
    const int count = make_ops(ops, s);
    lam_context *context = trial_context(backend);
    if (room > 0) {
        trial_set(context, "memory", "%" PRId64, (int64_t)(room * (double)least_budget(s, count, backend)));
        trial_set(context, "devices", "%s", s->seed % 2 ? "0" : "0,0");
    }
    const lam_array result = trial_run_ops(context, ops, count, &s->counts);
    lam_context_destroy(context);
    return result;
}

static void compare_split(const lam_backend *backend, uint64_t seed)
{
    /* Transforms differ between back ends in the last bits; all else must equal the CPU's. */
    scan s = random_scan(seed);
    s.has_paganin = seed % 5 == 1;
    const lam_array whole = run(&s, s.has_paganin ? backend : trial_backend("cpu"), 0);
    const lam_array split = run(&s, backend, seed % 2 ? 1 : 2.5);
    if (memcmp(whole.data, split.data, trial_array_bytes(&whole)) != 0)
        fail_msg("seed %" PRIu64 ": the bytes differ from the unsplit result", seed);
    free(whole.data);
    free(split.data);
    free(s.counts.data);
    free(s.images);
}

static int cases(int usual)
{
    const char *count = getenv("LAMELLA_TEST_CASES");
    return count ? (int)strtol(count, NULL, 10) : usual;
}

static void any_split_gives_the_same_bytes_on_the_simulator(void **state)
{
    (void)state;
    for (int seed = 1; seed <= cases(15); seed++) {
        lam_sim *sim = sim_create((sim_config){seed});
        compare_split(sim_backend(sim), seed);
        assert_null(sim_problem(sim));
        sim_destroy(sim);
    }
}

static void any_split_gives_the_same_bytes_on(void **state)
{
    const lam_backend *backend = trial_backend(*state);
    if (!trial_backend_starts(backend))
        skip();
    lam_error err;
    lam_device *device; /* keeps the compiled kernels from one case to the next */
    assert_ok(lam_device_open(backend, 0, 1, &device, &err));
    for (int seed = 1; seed <= cases(5); seed++)
        compare_split(backend, seed);
    lam_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_functions_are_accurate),
        cmocka_unit_test(the_axis_is_found_unless_it_moves),
        cmocka_unit_test(any_split_gives_the_same_bytes_on_the_simulator),
        {"any_split_gives_the_same_bytes_on_cuda", any_split_gives_the_same_bytes_on,
         .initial_state = "cuda"},
        {"any_split_gives_the_same_bytes_on_opencl", any_split_gives_the_same_bytes_on,
         .initial_state = "opencl"},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
