/* A short chain that a solver runs, once or many times, from one stash to another. */
#ifndef LAM_CT_PASS_H
#define LAM_CT_PASS_H

#include "stream/execute.h"

#define LAM_PASS_OPS 3

typedef struct lam_pass {
    lam_op *ops[LAM_PASS_OPS];
    int count;
    lam_plan plan; /* made at the first run, for the budget that the run has then */
} lam_pass;

/* Prepares the operations for an input of this size. The pass owns them, also after a failure; one that is
 * NULL stands for a want of memory. */
lam_status lam_pass_create(lam_pass *pass, const int64_t size[3], lam_op *const *ops, int count,
                           lam_error *err);

/* Harmless on a pass that is all zero. */
void lam_pass_release(lam_pass *pass);

lam_status lam_passes_load(const lam_pass *passes, int64_t count, lam_device *device, lam_error *err);
lam_status lam_passes_least_bytes(const lam_pass *passes, int64_t count, const lam_budget *budget,
                                  int64_t *bytes, lam_error *err);

/* Gives all of the output, which stands for `share` of the job's progress. */
lam_status lam_pass_run(lam_pass *pass, lam_run *run, double share, lam_source *from, lam_sink *to,
                        lam_error *err);

#endif
