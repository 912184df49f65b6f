/* The statistics in an MRC header. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/stats.h"
#include "support/files.h"

enum {
    WIDTH = 211,
    ROWS = 97,
    COUNT = WIDTH * ROWS,
};

static lam_summary summary_of(const void *voxels, lam_dtype dtype)
{
    lam_stats stats;
    lam_stats_init(&stats);
    lam_stats_add(&stats, voxels, dtype, WIDTH, ROWS);
    return lam_stats_summarise(&stats);
}

static void assert_matches_two_passes(lam_summary got, const float *values)
{
    long double sum = 0, squares = 0;
    float min = values[0], max = values[0];
    for (int i = 0; i < COUNT; i++) {
        sum += values[i];
        min = fminf(min, values[i]);
        max = fmaxf(max, values[i]);
    }
    for (int i = 0; i < COUNT; i++)
        squares += (values[i] - sum / COUNT) * (values[i] - sum / COUNT);
    assert_true(got.is_finite && got.min == min && got.max == max);
    assert_true(fabsl(got.mean - sum / COUNT) <= 1e-7 * fabsl(sum / COUNT));
    assert_true(fabsl(got.deviation - sqrtl(squares / COUNT)) <= 1e-6 * sqrtl(squares / COUNT));
}

static void every_type_is_right_and_the_same_for_any_cut(void **state)
{
    (void)state;
    static float values[COUNT];
    for (lam_dtype dtype = LAM_U8; dtype <= LAM_F32; dtype++) {
        specimen made = specimen_create(WIDTH, ROWS, 1, dtype, dtype);
        lam_dtype_to_float(values, made.voxels, dtype, COUNT);
        assert_matches_two_passes(summary_of(made.voxels, dtype), values);

        lam_stats whole, pieces;
        lam_stats_init(&whole);
        lam_stats_init(&pieces);
        lam_stats_add(&whole, made.voxels, dtype, WIDTH, ROWS);
        for (int row = ROWS - 1; row >= 0; row--)
            for (int x = 0; x < WIDTH; x += 2 * LAM_STATS_RUN)
                lam_stats_add_plain(&pieces, made.voxels + (row * WIDTH + x) * lam_dtype_bytes(dtype), dtype,
                                    lam_min(2 * LAM_STATS_RUN, WIDTH - x), 1);
        assert_memory_equal(whole.sum, pieces.sum, sizeof whole.sum);
        assert_memory_equal(whole.squares, pieces.squares, sizeof whole.squares);
        assert_true(whole.min == pieces.min && whole.max == pieces.max && whole.count == pieces.count);
        free(made.voxels);
    }
}

static void the_largest_integers_do_not_overflow(void **state)
{
    (void)state;
    static uint16_t voxels[1 << 17];
    memset(voxels, 0xff, sizeof voxels);
    voxels[0] = 0;
    lam_stats stats;
    lam_stats_init(&stats);
    lam_stats_add(&stats, voxels, LAM_U16, LAM_COUNT(voxels), 1);
    const lam_summary got = lam_stats_summarise(&stats);
    assert_true(got.mean == (float)(65535 * (1 - 0x1p-17)));
    assert_true(got.deviation == (float)(65535 * sqrt(0x1p-17 * (1 - 0x1p-17))));
}

static void offsets_and_scales_cost_no_accuracy(void **state)
{
    (void)state;
    static const double cases[][2] = {{0, 1e-12},   {0, 1e-36}, {0, 3e38},
                                      {3e38, 1e32}, {1e7, 2},   {-1e4, 0.003}};
    static float values[COUNT];
    uint64_t seed = 1;
    for (int n = 0; n < LAM_COUNT(cases); n++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = (float)(cases[n][0] + cases[n][1] * random_unit(&seed));
        assert_matches_two_passes(summary_of(values, LAM_F32), values);
    }
    for (int i = 0; i < COUNT; i++)
        values[i] = i == 100 ? 16777213 : 16777215;
    assert_matches_two_passes(summary_of(values, LAM_F32), values);
}

static void zeros_have_one_sign_and_nan_is_noticed(void **state)
{
    (void)state;
    static float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = -0.0F;
    const lam_summary zero = summary_of(values, LAM_F32);
    assert_memory_equal(&zero.min, (float[4]){0}, 4 * sizeof(float));

    const float pairs[][2] = {{NAN, -NAN}, {INFINITY, -INFINITY}, {1, NAN}};
    for (int i = 0; i < LAM_COUNT(pairs); i++) {
        values[0] = pairs[i][0];
        values[COUNT - 1] = pairs[i][1];
        assert_false(summary_of(values, LAM_F32).is_finite);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_is_right_and_the_same_for_any_cut),
        cmocka_unit_test(the_largest_integers_do_not_overflow),
        cmocka_unit_test(offsets_and_scales_cost_no_accuracy),
        cmocka_unit_test(zeros_have_one_sign_and_nan_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
