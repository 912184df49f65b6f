/* Gives operations a look at their input before the run. */
#ifndef LAM_STREAM_MEASURE_H
#define LAM_STREAM_MEASURE_H

#include "stream/execute.h"

/* Calls each operation's measure() in turn. What one reads comes from the source if it is the first, and
 * else from running those before it on the workers. */
lam_status lam_run_measure(lam_run *run, lam_op *const *ops, int count, lam_error *err);

#endif
