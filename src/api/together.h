/* An attempt's dealings with the other ranks. For a process on its own these do nothing. */
#ifndef LAM_API_TOGETHER_H
#define LAM_API_TOGETHER_H

#include "api/job.h"

/* Joins the ranks if the context says so, checks that all have this job, and gives the context its share of
 * the machine. From here on rank 0 gets the notices and the progress of all. */
lam_status lam_attempt_join(lam_attempt *attempt, lam_error *err);

/* A meeting, which fails unless all have opened the same input, and made the same recipe of the options. */
lam_status lam_attempt_compare_inputs(const lam_attempt *attempt, const char *recipe, lam_error *err);

/* A meeting, after the work: gives each rank the counts of all, for the report. */
lam_status lam_attempt_tally(lam_attempt *attempt, lam_error *err);

/* Ends this rank's work. Rank 0 waits for the others, and gets the job's status in place of its own, and
 * their doubts about their devices in `is_in_doubt`. */
lam_status lam_attempt_halt(lam_attempt *attempt, lam_status status, lam_error *err);

/* Once the output is closed: gives every rank the status, the message and the report of rank 0. */
lam_status lam_attempt_part(lam_attempt *attempt, lam_status status, lam_error *err);

#endif
