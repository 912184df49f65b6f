/* Fails each call of a small run in turn: the device's, the file system's and the allocator's. Each must give
 * an error that names the step, or else the right result, and leave nothing behind. The linker routes the
 * library's system calls and allocations through the wrappers here. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/tree.h"
#include "support/files.h"
#include "support/sim.h"
#include "support/trial.h"

enum host_call {
    READ,
    WRITE,
    FLUSH,
    ALLOCATE,
    HOST_CALLS
};

static _Atomic int64_t countdown[HOST_CALLS];

static bool strikes(enum host_call call, int code)
{
    if (countdown[call] <= 0 || --countdown[call] != 0)
        return false;
    errno = code;
    return true;
}

#define WRAP(type, name, call, code, failure, parameters, arguments)    \
    type __real_##name parameters;                                      \
    type __wrap_##name parameters;                                      \
    type __wrap_##name parameters                                       \
    {                                                                   \
        return strikes(call, code) ? failure : __real_##name arguments; \
    }

WRAP(ssize_t, pread64, READ, EIO, -1, (int fd, void *to, size_t n, off_t at), (fd, to, n, at))
WRAP(ssize_t, pwrite64, WRITE, ENOSPC, -1, (int fd, const void *from, size_t n, off_t at), (fd, from, n, at))
WRAP(int, fsync, FLUSH, EIO, -1, (int fd), (fd))
WRAP(int, fdatasync, FLUSH, EIO, -1, (int fd), (fd))
WRAP(void *, malloc, ALLOCATE, ENOMEM, NULL, (size_t n), (n))
WRAP(void *, calloc, ALLOCATE, ENOMEM, NULL, (size_t n, size_t size), (n, size))
WRAP(char *, strdup, ALLOCATE, ENOMEM, NULL, (const char *text), (text))

/* The output, what it must equal, and the folder's listing before it and with it. */
static const struct format {
    const char *output, *good, *before, *after, *named;
    int step; /* a store makes many calls alike, of which some stand for the rest */
} flat = {"out.mrc", "good.mrc", "good.mrc in.mrc", "good.mrc in.mrc out.mrc", "out.mrc: ", 1},
  store = {"out.zarr", "good.zarr", "good.zarr in.mrc", "good.zarr in.mrc out.zarr", "out.zarr: ", 17},
  *format;

/* Small, yet with two workers, several units and strides, and a sample to measure. */
static lam_job *small_job(lam_context *context, const char *output)
{
    lam_error err;
    trial_set(context, "devices", "0,0");
    trial_set(context, "threads", "4");
    trial_set(context, "gather", "2");
    trial_set(context, "memory", format == &store ? "40K" : "150K");
    lam_job *job = trial_job(context, format == &store ? "" : "denoise iterations=7", NULL);
    if (format == &store)
        assert_ok(lam_job_set(job, "chunk", "16,16,8", &err));
    assert_ok(lam_job_read_file(job, "in.mrc", &err));
    assert_ok(lam_job_write_file(job, output, &err));
    return job;
}

static void make_files(void)
{
    lam_error err;
    const lam_array input = trial_array((int64_t[]){14, 34, 12}, LAM_F32, &(uint64_t){1});
    lam_context *context = trial_context(trial_backend("cpu"));
    lam_job *job = trial_job(context, "", &input);
    assert_ok(lam_job_write_file(job, "in.mrc", &err));
    assert_ok(lam_job_run(job, &err));
    lam_job_destroy(job);

    job = small_job(context, format->good);
    assert_ok(lam_job_run(job, &err));
    json_t *report = trial_report(job);
    assert_true(json_integer_value(json_object_get(report, "units")) > 1);
    assert_true(json_integer_value(json_object_get(report, "boxes")) > 3);
    if (format == &store)
        assert_true(
            json_integer_value(json_object_get(json_object_get(report, "compression"), "device_levels")));
    json_decref(report);
    lam_job_destroy(job);
    lam_context_destroy(context);
    free(input.data);
}

static void assert_names_one_of(const lam_error *err, const char *const *words)
{
    while (*words && !strstr(err->message, *words))
        words++;
    if (!*words)
        fail_msg("the step is not named in \"%s\"", err->message);
}

/* After a failure there is no output, and the same job and context still give the right one. */
static void check_recovery(lam_job *job, const lam_error *failure)
{
    lam_error err;
    assert_int_not_equal(access(format->output, F_OK), 0);
    if (!strstr(failure->message, "--resume"))
        assert_string_equal(listing_of("."), format->before);
    trial_set(job->context, "timeout", "auto");
    assert_ok(lam_job_set(job, "resume", NULL, &err));
    assert_ok(lam_job_run(job, &err));
}

static void check_result_and_close(lam_job *job, lam_sim *sim)
{
    lam_context *context = job->context;
    lam_job_destroy(job);
    lam_context_destroy(context);
    assert_string_equal(listing_of("."), format->after);
    assert_files_equal(format->output, format->good);
    lam_tree_remove(AT_FDCWD, format->output);
    if (sim) {
        if (sim_problem(sim))
            fail_msg("%s", sim_problem(sim));
        assert_int_equal(sim_live_objects(sim), 0);
        sim_destroy(sim);
    }
}

/* Returns whether the run had as many calls as that. */
static bool strike_device(sim_call kind, int64_t nth, sim_fault fault)
{
    static const char *const steps[] = {
        "denoise: ",      "upload: ",      "download: ", "allocating memory: ",
        "cannot start: ", "free memory: ", "convert: ",  NULL};
    lam_sim *sim = sim_create((sim_config){.seed = nth});
    lam_job *job = small_job(trial_context(sim_backend(sim)), format->output);
    if (fault == SIM_STALL)
        trial_set(job->context, "timeout", "0.02");
    sim_inject(sim, kind, nth, fault);

    lam_error err;
    const lam_status status = lam_job_run(job, &err);
    const bool has_struck = sim_has_struck(sim);
    sim_inject(sim, kind, INT32_MAX, fault); /* that is, never */
    if (has_struck) {
        if (status != LAM_ERR_DEVICE && status != LAM_ERR_MEMORY)
            fail_msg("%s %d gave status %d: %s", sim_call_name(kind), (int)nth, status,
                     status ? err.message : "");
        assert_names_one_of(&err, steps);
    }
    if (status) /* a busy machine can also miss that deadline unprovoked */
        check_recovery(job, &err);
    assert_true(has_struck || !status || fault == SIM_STALL);
    check_result_and_close(job, sim);
    return has_struck;
}

static void every_device_call_may_fail(void **state)
{
    (void)state;
    make_files();
    for (sim_call kind = 0; kind < SIM_CALL_KINDS; kind++) {
        int64_t nth = 1;
        while (strike_device(kind, nth, SIM_FAIL_NOW))
            nth += kind == SIM_ALLOCATE ? 1 : format->step;
        print_message("%s: %d\n", sim_call_name(kind), (int)nth - 1);
        assert_true(nth > 1 || kind == SIM_AWAIT);
    }
}

static void queued_work_may_fail_later_or_never_end(void **state)
{
    (void)state;
    make_files();
    for (sim_call kind = SIM_COPY; kind <= SIM_LAUNCH; kind++) {
        for (int64_t nth = 1; strike_device(kind, nth, SIM_FAIL_LATER);)
            nth += format->step;
        for (int64_t nth = 1; strike_device(kind, nth, SIM_STALL);)
            nth += 3L * format->step;
    }
}

static void every_host_call_may_fail(void **state)
{
    (void)state;
    const char *const steps[HOST_CALLS][3] = {
        [READ] = {"in.mrc: "}, [WRITE] = {format->named}, [FLUSH] = {format->named}, [ALLOCATE] = {"memory"}};
    make_files();
    for (enum host_call call = 0; call < HOST_CALLS; call++) {
        int failures = 0;
        for (int64_t nth = 1, left = 0; left <= 0; nth += call == READ ? 1 : format->step) {
            lam_error err;
            lam_job *job = small_job(trial_context(trial_backend("cpu")), format->output);
            countdown[call] = nth;
            const lam_status status = lam_job_run(job, &err);
            left = atomic_exchange(&countdown[call], 0);
            if (status) {
                failures++;
                assert_true(left <= 0);
                assert_names_one_of(&err, steps[call]);
                if (!strstr(err.message, "flush its folder")) /* by then the whole output has its name */
                    check_recovery(job, &err);
            }
            check_result_and_close(job, NULL);
        }
        print_message("%s: %d\n", steps[call][0], failures);
        assert_true(failures > 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(every_device_call_may_fail),
        folder_test(queued_work_may_fail_later_or_never_end),
        folder_test(every_host_call_may_fail),
    };
    /* A store's commit flushes its whole file system. */
    const struct CMUnitTest store_tests[] = {
        tmpfs_test(every_device_call_may_fail),
        tmpfs_test(queued_work_may_fail_later_or_never_end),
        tmpfs_test(every_host_call_may_fail),
    };
    format = &flat;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    format = &store;
    return failures + cmocka_run_group_tests(store_tests, NULL, NULL);
}
