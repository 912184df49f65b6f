/* Every kernel that runs a pass, against the solver written plainly over whole arrays. The Python tests judge
 * the shared maths by float64. */
#include <stdlib.h>
#include <string.h>

#include "gpu/backend.h"
#include "ops/denoise/tv.h"
#include "support/trial.h"

typedef struct example {
    int64_t size[3];
    int iterations;
    bool is_stack;
} example;

static const example examples[] = {
    {{131, 59, 23}, 9}, {{57, 25, 4}, 3},       {{1, 37, 11}, 6}, {{41, 1, 13}, 4},
    {{290, 70, 1}, 17}, {{61, 33, 7}, 5, true}, {{1, 1, 29}, 12}, {{1, 1, 1}, 1},
};

#define WEIGHT 7

static float *solve_plainly(const example *e, const float *f)
{
    const int64_t *n = e->size, count = n[0] * n[1] * n[2], stride[3] = {1, n[0], n[0] * n[1]};
    const int64_t linked[3] = {n[0], n[1], e->is_stack ? 1 : n[2]};
    const int64_t stage_count = lam_tv_stage_count(e->iterations);
    tv_stage *stages = calloc(stage_count, sizeof *stages);
    float *u = calloc(5 * count, sizeof *u);
    assert_true(stages && u);
    float *sum = u + count, *p[3] = {sum + count, sum + 2 * count, sum + 3 * count};
    lam_tv_schedule(stages, e->iterations, WEIGHT, (linked[0] > 1) + (linked[1] > 1) + (linked[2] > 1));

    for (const tv_stage *stage = stages; stage < stages + stage_count; stage++) {
        for (int64_t i = 0; i < count; i++) {
            float before[3];
            for (int a = 0; a < 3; a++)
                before[a] = i / stride[a] % n[a] > 0 ? p[a][i - stride[a]] : 0;
            const float divergence =
                tv_divergence(p[0][i], before[0], p[1][i], before[1], p[2][i], before[2]);
            sum[i] = tv_accumulate(*stage, sum[i], divergence);
            u[i] = tv_extrapolate(*stage, f[i], sum[i], divergence);
        }
        for (int64_t i = 0; i < count; i++) {
            float q[3];
            for (int a = 0; a < 3; a++)
                q[a] = i / stride[a] % n[a] < linked[a] - 1
                           ? tv_ascend(p[a][i], stage->step, u[i], u[i + stride[a]])
                           : 0;
            const float shrink = tv_shrink(q[0], q[1], q[2]);
            for (int a = 0; a < 3; a++)
                p[a][i] = q[a] * shrink;
        }
    }
    free(stages);
    return u;
}

static void check_examples(lam_context *context)
{
    for (const example *e = examples; e < examples + LAM_COUNT(examples); e++) {
        const lam_array input = trial_array(e->size, LAM_F32, &(uint64_t){e - examples});
        char chain[128];
        lam_format(chain, sizeof chain, "denoise weight=%d iterations=%d %s", WEIGHT, e->iterations,
                   e->is_stack ? "stack" : "");
        const lam_array output = trial_run(context, chain, &input);
        float *expected = solve_plainly(e, input.data);
        if (memcmp(output.data, expected, trial_array_bytes(&output)) != 0)
            fail_msg("example %d differs from the plain solver", (int)(e - examples));
        free(expected);
        free(output.data);
        free(input.data);
    }
}

static void each_instruction_set_equals_the_plain_solver(void **state)
{
    (void)state;
    static const char *const sets[] = {"baseline", "avx2", "avx512"};
    for (int i = 0; i < LAM_COUNT(sets); i++) {
        setenv("LAMELLA_CPU_ISA", sets[i], 1);
        lam_context *context = trial_context(trial_backend("cpu"));
        check_examples(context);
        lam_context_destroy(context);
    }
    unsetenv("LAMELLA_CPU_ISA");
}

/* Shrinks the device's limits until each shape of kernel has been chosen. */
static void each_gpu_shape_equals_the_plain_solver(void **state)
{
    static const int64_t limits[][2] = {
        {1 << 20, 1024}, {48 << 10, 1024}, {32 << 10, 256}}; /* shared bytes, threads */
    const lam_backend *backend = trial_backend(*state);
    if (!trial_backend_starts(backend))
        skip();
    lam_context *context = trial_context(backend);
    const lam_array voxel = trial_array((int64_t[]){1, 1, 1}, LAM_F32, &(uint64_t){0});
    free(trial_run(context, "", &voxel).data);
    free(voxel.data);

    lam_device_info *info = &context->workers[0].device->info;
    for (int i = 0; i < LAM_COUNT(limits); i++) {
        info->shared_bytes = lam_min(info->shared_bytes, limits[i][0]);
        info->max_threads = (int)lam_min(info->max_threads, limits[i][1]);
        context->devices[0] = *info;
        check_examples(context);
    }
    lam_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_instruction_set_equals_the_plain_solver),
        {"each_gpu_shape_equals_the_plain_solver_on_cuda", each_gpu_shape_equals_the_plain_solver,
         .initial_state = "cuda"},
        {"each_gpu_shape_equals_the_plain_solver_on_opencl", each_gpu_shape_equals_the_plain_solver,
         .initial_state = "opencl"},
    };
    if (getenv("LAMELLA_TEST_FILTER"))
        cmocka_set_test_filter(getenv("LAMELLA_TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
