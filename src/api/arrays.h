/* The arrays at the ends of a job, in host or device memory. */
#ifndef LAM_API_ARRAYS_H
#define LAM_API_ARRAYS_H

#include "api/job.h"

/* If either is in device memory, starts the context on that device, and waits for the array's stream. */
lam_status lam_attempt_meet_arrays(lam_attempt *attempt, lam_error *err);

/* For a budget. Having no input is as good as having it on the device. */
int lam_attempt_resident_ends(const lam_attempt *attempt);

/* Before the context stops. After a failure, this ends the work that is queued. */
void lam_attempt_leave_arrays(lam_attempt *attempt, lam_status status);

/* As lam_job_open_input(), once the arrays are met. */
lam_status lam_attempt_open_input(lam_attempt *attempt, lam_source **out, lam_error *err);

/* Checks the output array against the result, and sets `sink` and `described`. */
lam_status lam_attempt_open_array_sink(lam_attempt *attempt, const lam_volume *result, lam_error *err);

/* A packed copy in host memory of an accepted array in device memory. Release its data with free(), also
 * after a failure. */
lam_status lam_array_download(const lam_context *context, const lam_array *array, const char *name,
                              lam_array *copy, lam_error *err);

#endif
