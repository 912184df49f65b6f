/* A job as a list of phases, each of which ends before the next begins.
 *
 * Most jobs are one phase, which the planner turns into sweeps. A step that exchanges y and z starts or ends
 * a phase, and a solver is a phase by itself; what passes between phases waits on the host, or on the device
 * if an end of the job lies there. */
#ifndef LAM_STREAM_AGENDA_H
#define LAM_STREAM_AGENDA_H

#include "stream/execute.h"

#define LAM_MAX_PHASES (2 * LAM_MAX_OPS + 2)

typedef struct lam_phase {
    lam_op *const *ops; /* the goal's, to be measured */
    lam_goal goal;
    lam_plan plan; /* empty for a solver */
    lam_keep keep; /* where its result goes */
} lam_phase;

typedef struct lam_agenda {
    lam_op *ops[LAM_MAX_OPS]; /* the steps, or the operations that stand for them */
    int op_count;
    lam_phase phases[LAM_MAX_PHASES];
    int count;
} lam_agenda;

static inline bool lam_phase_solves(const lam_phase *phase)
{
    return phase->goal.count == 1 && phase->ops[0]->type->solve;
}

/* Lists the phases of steps that are prepared, and outlive the agenda. */
lam_status lam_agenda_list(lam_agenda *agenda, lam_op *const *steps, int count, lam_error *err);

/* Plans them all to meet the job's goal, and measures the first. A budget that is too small for any of them
 * is refused here, by naming one that serves all. */
lam_status lam_agenda_plan(lam_agenda *agenda, const lam_goal *goal, lam_run *run, lam_error *err);

/* As lam_run_plan(). */
lam_status lam_agenda_run(lam_agenda *agenda, lam_run *run, lam_sink *sink, lam_error *err);

/* The box of the job's input that a planned agenda reads. */
lam_box lam_agenda_input(const lam_agenda *agenda);

/* The bytes of a phase's result. */
int64_t lam_phase_bytes(const lam_phase *phase);

void lam_agenda_release(lam_agenda *agenda);

#endif
