/* Gives operations a look at their input before the run. */
#ifndef LAM_STREAM_MEASURE_H
#define LAM_STREAM_MEASURE_H

#include "stream/execute.h"

/* Refuses a budget that is too small for the inquiries, and then names one that serves the goal too. */
lam_status lam_run_check_inquiries(const lam_run *run, const lam_goal *goal, lam_error *err);

/* Answers each operation's inquiry in turn, and calls its measure(). The answers come from the source for the
 * first operation, and for a later one from running those before it on the workers. */
lam_status lam_run_measure(lam_run *run, lam_op *const *ops, int count, lam_error *err);

#endif
