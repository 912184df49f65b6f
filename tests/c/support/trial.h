/* Jobs on arrays, written as one line of text, for the tests of operations and of the executor. */
#ifndef LAM_TESTS_TRIAL_H
#define LAM_TESTS_TRIAL_H

#include "api/job.h"
#include "support/check.h"

/* A packed array of random values that fit any type; release its data with free(). */
lam_array trial_array(const int64_t size[3], lam_dtype dtype, uint64_t *seed);
size_t trial_array_bytes(const lam_array *array);

/* A context on this back end, whatever the environment says. */
lam_context *trial_context(const lam_backend *backend);
const lam_backend *trial_backend(const char *name);
bool trial_backend_starts(const lam_backend *backend);

/* Destroys a simulator, which may be NULL, and fails the test if it saw a problem or a leak. */
struct lam_sim;
void trial_end_sim(struct lam_sim *sim);

/* Sets an option of the context, or fails the test. */
void trial_set(lam_context *context, const char *name, const char *format, ...) LAM_PRINTF(3, 4);

/* A job from text such as "denoise weight=2 stack + bin factor=2". `input` may be NULL. */
lam_job *trial_job(lam_context *context, const char *chain, const lam_array *input);

/* The size of the job's whole result and, if `need` is given, the input that `out` of it depends on. */
void trial_shapes(const lam_job *job, int64_t size[3], const lam_box *out, lam_box *need);

/* Runs the chain to a new float array, or fails the test. */
lam_array trial_run(lam_context *context, const char *chain, const lam_array *input);

/* Prepares operations that no job can name, runs them to a new float array and destroys them, or fails the
 * test. */
lam_array trial_run_ops(lam_context *context, lam_op **ops, int count, const lam_array *input);

/* The budget that the job's refusal names as the smallest. */
int64_t trial_least_budget(lam_job *job);

/* Sets a budget between the smallest and what the job would take if it could, evenly in the logarithm. */
int64_t trial_draw_budget(lam_job *job, uint64_t *seed);

/* The report of the job's last plan or run; release it with json_decref(). */
json_t *trial_report(const lam_job *job);

#endif
