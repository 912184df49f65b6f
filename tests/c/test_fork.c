/* A child of fork() has none of its parent's threads, and no working GPU driver. It must never hang. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lamella/runtime.h"
#include "support/sim.h"
#include "support/trial.h"

#define CHAIN "denoise weight=5 iterations=3 + bin factor=2 method=fourier"
#define REFUSAL "forked after its parent had started a GPU driver"

/* In a child, a failed assertion aborts, and a hang ends with the alarm. */
static void in_child(void (*body)(void *), void *argument)
{
    (void)fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(60);
        body(argument);
        (void)fflush(NULL);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

typedef struct heritage {
    lam_context *context;
    lam_array input, result;
} heritage;

static heritage work_on(const lam_backend *backend)
{
    heritage h = {trial_context(backend), trial_array((int64_t[]){24, 20, 16}, LAM_F32, &(uint64_t){1})};
    trial_set(h.context, "threads", "3");
    h.result = trial_run(h.context, CHAIN, &h.input);
    return h;
}

static void work_again(void *argument)
{
    const heritage *h = argument;
    const lam_array result = trial_run(h->context, CHAIN, &h->input);
    assert_memory_equal(result.data, h->result.data, trial_array_bytes(&result));
    free(result.data);
}

static void release(heritage *h)
{
    lam_context_destroy(h->context);
    free(h->input.data);
    free(h->result.data);
}

static void work_again_and_release(void *h)
{
    work_again(h);
    release(h);
}

static void a_child_goes_on_with_a_context_on_the_cpu(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* it cannot follow threads that start after a fork */
#endif
    heritage h = work_on(trial_backend("cpu"));
    in_child(work_again_and_release, &h);
    work_again_and_release(&h);
}

static lam_status denoise_in(lam_context *context, const lam_array *input, lam_error *err)
{
    lam_job *job = trial_job(context, "denoise weight=5", input);
    const lam_array output = trial_array(input->size, LAM_F32, &(uint64_t){0});
    assert_int_equal(lam_job_write_array(job, &output, err), LAM_OK);
    const lam_status status = lam_job_run(job, err);
    lam_job_destroy(job);
    free(output.data);
    return status;
}

static void expect_refusals(void *argument)
{
    lam_error err;
    heritage *h = argument;
    assert_fails(denoise_in(h->context, &h->input, &err), LAM_ERR_BACKEND, REFUSAL);

    lam_context *fresh = trial_context(NULL);
    assert_fails(denoise_in(fresh, &h->input, &err), LAM_ERR_BACKEND, REFUSAL);
    char *json;
    lam_runtime *runtime;
    assert_fails(lam_describe_devices(&json, &err), LAM_ERR_BACKEND, REFUSAL);
    assert_fails(lam_runtime_open("auto", 0, &runtime, &err), LAM_ERR_BACKEND, REFUSAL);

    trial_set(fresh, "backend", "cpu");
    assert_ok(denoise_in(fresh, &h->input, &err));
    lam_context_destroy(fresh);
    release(h);
}

static void fork_after_work_on(void *backend)
{
    heritage h = work_on(backend);
    in_child(expect_refusals, &h);
    work_again_and_release(&h);
}

/* These start their drivers in a child, so that no test leaves one to the next. */
static void a_child_is_refused_a_simulated_gpu(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip();
#endif
    lam_sim *sim = sim_create((sim_config){.seed = 1, .memory_bytes = 16 << 20, .is_gpu = true});
    in_child(fork_after_work_on, (void *)sim_backend(sim));
    sim_destroy(sim);
}

static void fork_after_work_on_any(void *name)
{
    const lam_backend *backend = trial_backend(name);
    lam_device_info devices[LAM_MAX_DEVICES];
    int count;
    if (lam_backend_list(backend, devices, &count, NULL) || !devices->is_gpu)
        print_message("%s has no GPU here\n", (char *)name);
    else
        fork_after_work_on((void *)backend);
}

static void a_child_is_refused_a_real_gpu(void **state)
{
    (void)state;
    in_child(fork_after_work_on_any, "cuda");
    in_child(fork_after_work_on_any, "opencl");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_is_refused_a_real_gpu),
        cmocka_unit_test(a_child_is_refused_a_simulated_gpu),
        cmocka_unit_test(a_child_goes_on_with_a_context_on_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
