/* Gives operations a look at their input before the run. */
#ifndef LAM_STREAM_MEASURE_H
#define LAM_STREAM_MEASURE_H

#include "stream/execute.h"

/* The smallest budget under which the inquiries of the goal's operations can be answered. */
lam_status lam_measure_least_bytes(const lam_goal *goal, const lam_budget *budget, int64_t *bytes,
                                   lam_error *err);

/* Answers the inquiry of each of `ops`, which are the goal's, in turn, and calls its measure(). The answers
 * come from the source for the first operation, and for a later one from running those before it on the
 * workers. */
lam_status lam_run_measure(lam_run *run, const lam_goal *goal, lam_op *const *ops, lam_error *err);

#endif
