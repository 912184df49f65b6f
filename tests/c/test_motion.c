/* Motion correction on every device, on movies made of plane waves, whose every shift is exact. The accuracy
 * on realistic movies is judged in tests/python. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cryo/motion.h"
#include "gpu/fft.h"
#include "support/rig.h"

enum {
    WIDTH = 131,
    HEIGHT = 120,
    AREA = WIDTH * HEIGHT,
    FRAMES = 5,
    WAVES = 24,
};

typedef struct scene {
    lam_worker worker;
    lam_motion_params params;
    lam_source *movie;
    float frames[FRAMES][AREA], gain[AREA];
    uint8_t defects[AREA];
    float images[LAM_MOTION_IMAGES][AREA];
    double shifts[FRAMES][2];
} scene;

static const double drift[FRAMES][2] = {{0, 0}, {2.3, -1.1}, {4.9, -1.8}, {5.4, -3.6}, {7.2, -4}};

/* The frames also stretch along x, by up to `stretch` pixels at the edges. */
static void film(scene *s, double contrast, double stretch)
{
    uint64_t random = 1;
    memset(s->frames, 0, sizeof s->frames);
    for (int wave = 0; wave < WAVES; wave++) {
        const double u = 1.6 * random_unit(&random) - 0.8, v = 0.8 * random_unit(&random),
                     phase = 7 * random_unit(&random);
        for (int t = 0; t < FRAMES; t++) {
            float along[WIDTH][2];
            for (int x = 0; x < WIDTH; x++) {
                const double angle =
                    u * (x - drift[t][0] - stretch * t / (FRAMES - 1) * (2.0 * x / WIDTH - 1));
                along[x][0] = (float)(contrast * cos(angle));
                along[x][1] = (float)(contrast * sin(angle));
            }
            for (int y = 0; y < HEIGHT; y++) {
                const double angle = v * (y - drift[t][1]) + phase;
                const float c = (float)cos(angle), n = (float)sin(angle);
                for (int x = 0; x < WIDTH; x++)
                    s->frames[t][y * WIDTH + x] += along[x][0] * c - along[x][1] * n;
            }
        }
    }
    for (int i = 0; i < AREA; i++) {
        s->gain[i] = (float)(0.8 + 0.4 * random_unit(&random));
        for (int t = 0; t < FRAMES; t++)
            s->frames[t][i] = (s->frames[t][i] + (float)(18 + 4 * random_unit(&random))) / s->gain[i];
    }
}

static scene *open_scene(const test_rig *rig)
{
    lam_error err;
    const bool is_slow =
        !rig->info->is_gpu && !rig->info->runs_cpu_kernels; /* it compiles each length's FFT */
    if ((is_slow && !getenv("LAMELLA_TEST_BACKENDS")) || lam_fft_available(rig->backend, &err))
        skip();
    scene *s = calloc(1, sizeof *s);
    assert_non_null(s);
    s->params = (lam_motion_params){
        {WIDTH, HEIGHT, FRAMES}, LAM_F32,           .gain = s->gain, .defects = s->defects,
        .pixel_angstrom = 1,     .voltage_kv = 300, .frame_dose = 2, .has_halves = true,
        .thumbnail_side = 50};
    assert_ok(lam_worker_open(&s->worker, rig->backend, rig->info->index, 2, &err));
    assert_ok(lam_source_open_array(
        &(lam_array){sizeof(lam_array), s->frames, LAM_F32, {WIDTH, HEIGHT, FRAMES}}, &s->movie, &err));
    return s;
}

static void close_scene(scene *s, lam_motion *motion)
{
    lam_motion_destroy(motion);
    lam_source_close(s->movie);
    lam_worker_close(&s->worker);
    free(s);
}

static lam_motion *create(scene *s, int64_t budget_bytes)
{
    lam_error err;
    lam_motion *motion;
    assert_ok(lam_motion_create(&s->worker, &s->params, budget_bytes, RIG_DEADLINE, &motion, &err));
    assert_true(lam_motion_device_bytes(motion) <= budget_bytes);
    return motion;
}

static lam_status run(scene *s, lam_motion *motion, lam_motion_result *result, lam_error *err)
{
    const int slot = lam_motion_slots(motion) / 2;
    LAM_TRY(lam_motion_load(motion, slot, s->movie, err));
    LAM_TRY(lam_motion_run(motion, slot, s->movie, result, err));
    memcpy(s->shifts, result->shifts, sizeof s->shifts);
    for (int i = 0; i < LAM_MOTION_IMAGES; i++)
        LAM_TRY(lam_motion_fetch(motion, s->images[i], result->images[i], err));
    return LAM_OK;
}

static void shifts_and_sums_are_right_despite_bad_pixels(void **state)
{
    lam_error err;
    scene *s = open_scene(*state);
    film(s, 0.5, 0);
    static float first[AREA];
    for (int i = 0; i < AREA; i++)
        first[i] = s->frames[0][i] * s->gain[i];
    const int hot = 40 * WIDTH + 50, dead = 70 * WIDTH + 30, listed = 60 * WIDTH + 60,
              swinging = 20 * WIDTH + 40;
    s->gain[dead] = 0;
    s->defects[listed] = s->defects[0] = 1;
    for (int t = 0; t < FRAMES; t++) {
        s->frames[t][hot] = s->frames[t][dead] = 900;
        s->frames[t][listed] = NAN;
    }
    s->frames[1][swinging] += 1e6F;
    s->frames[3][swinging] -= 1e6F;

    lam_motion *motion = create(s, INT64_MAX);
    lam_motion_result result;
    assert_ok(run(s, motion, &result, &err));
    assert_int_equal(result.hot_pixels, 2);
    assert_true(result.local_rms == 0);
    for (int t = 0; t < FRAMES; t++)
        assert_true(hypot(s->shifts[t][0] + drift[t][0], s->shifts[t][1] + drift[t][1]) < 0.15);
    for (int i = 0; i < AREA; i++) {
        const bool is_wrapped = i % WIDTH >= WIDTH - 10 || i / WIDTH < 6;
        assert_true(is_wrapped || fabsf(s->images[LAM_MOTION_PLAIN][i] / FRAMES - first[i]) < 4);
        assert_true(fabsf(s->images[LAM_MOTION_ODD][i] + s->images[LAM_MOTION_EVEN][i] -
                          s->images[LAM_MOTION_SUM][i]) < 1e-3);
    }
    assert_int_equal(result.thumbnail_size[0], WIDTH / 3);
    double block = 0;
    for (int i = 0; i < 9; i++)
        block += s->images[LAM_MOTION_SUM][(3 + i / 3) * WIDTH + 6 + i % 3];
    assert_true(fabs(result.thumbnail[WIDTH / 3 + 2] - block / 9) < 1e-3);
    close_scene(s, motion);
}

static void every_budget_gives_the_same_bytes(void **state)
{
    lam_error err;
    scene *s = open_scene(*state);
    film(s, 0.5, 2);
    s->params.binning = 1.5;
    s->params.row_grain = 7;
    int64_t least, budget;
    lam_motion *motion;
    lam_motion_needs(&s->params, lam_device_describe(s->worker.device), &least, &budget);
    assert_fails(lam_motion_create(&s->worker, &s->params, least - 1, RIG_DEADLINE, &motion, &err),
                 LAM_ERR_BUDGET, lam_bytes_label(least).text);

    static float images[LAM_MOTION_IMAGES][AREA];
    int ways = 0;
    for (; budget >= least; ways++) {
        lam_motion_result result;
        motion = create(s, budget);
        assert_int_equal(lam_motion_slots(motion), lam_max(2 - ways, 0));
        assert_ok(run(s, motion, &result, &err));
        assert_true(result.local_rms > 0.2);
        if (ways == 0)
            memcpy(images, s->images, sizeof images);
        assert_memory_equal(images, s->images, sizeof images);
        budget = lam_motion_device_bytes(motion) - 1;
        lam_motion_destroy(motion);
    }
    assert_int_equal(ways, 4);
    close_scene(s, NULL);
}

static void a_bad_movie_fails_and_leaves_no_trace(void **state)
{
    lam_error err;
    scene *s = open_scene(*state);
    film(s, 0.5, 0);
    lam_motion *motion = create(s, INT64_MAX);
    lam_motion_result result;
    static float before[AREA];
    assert_ok(run(s, motion, &result, &err));
    memcpy(before, s->images[LAM_MOTION_SUM], sizeof before);

    s->frames[3][777] = INFINITY;
    assert_fails(run(s, motion, &result, &err), LAM_ERR_DATA, "1 of its pixels are not finite");
    film(s, 0, 0);
    s->frames[2][999] = 500;
    assert_fails(run(s, motion, &result, &err), LAM_ERR_DATA, "share no signal");
    memset(s->frames, 0x40, sizeof s->frames);
    assert_fails(run(s, motion, &result, &err), LAM_ERR_DATA, "blank");

    film(s, 0.5, 0);
    assert_ok(run(s, motion, &result, &err));
    assert_memory_equal(before, s->images[LAM_MOTION_SUM], sizeof before);
    close_scene(s, motion);
}

static void a_flipped_gain_is_noticed(void **state)
{
    lam_error err;
    scene *s = open_scene(*state);
    film(s, 0.5, 0);
    static float flipped[AREA];
    s->params.gain = flipped;
    for (int flips = 0; flips < 4; flips++) {
        const lam_gain_advice truth = {flips & 1, flips & 2};
        for (int i = 0; i < AREA; i++)
            flipped[i] = s->gain[(truth.flips_y ? HEIGHT - 1 - i / WIDTH : i / WIDTH) * WIDTH +
                                 (truth.flips_x ? WIDTH - 1 - i % WIDTH : i % WIDTH)];
        lam_motion *motion = create(s, INT64_MAX);
        lam_gain_advice advice;
        assert_ok(lam_motion_load(motion, 0, s->movie, &err));
        assert_ok(lam_motion_check_gain(motion, 0, s->movie, &advice, &err));
        assert_memory_equal(&advice, &truth, sizeof truth);
        lam_motion_destroy(motion);
    }
    close_scene(s, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shifts_and_sums_are_right_despite_bad_pixels),
        cmocka_unit_test(every_budget_gives_the_same_bytes),
        cmocka_unit_test(a_bad_movie_fails_and_leaves_no_trace),
        cmocka_unit_test(a_flipped_gain_is_noticed),
    };
    return rig_run_everywhere(tests, sizeof tests / sizeof tests[0]) != 0;
}
