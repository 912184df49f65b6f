/* A fixed set of threads that share out loops. */
#ifndef LAM_CORE_TEAM_H
#define LAM_CORE_TEAM_H

#include "core/error.h"

typedef struct lam_team lam_team;

/* `lane`, below the team's size, tells the threads apart: no two tasks run in one lane at once. */
typedef lam_status lam_task(void *context, int64_t index, int lane, lam_error *err);

/* The thread that calls lam_team_run() is lane 0, so this starts `lanes` - 1 threads. */
lam_status lam_team_create(int lanes, lam_team **out, lam_error *err);
void lam_team_destroy(lam_team *team);
int lam_team_lanes(const lam_team *team);

/* Starts `task` for the indices 0 to `count` - 1 in ascending order, and returns when all have ended. After
 * a failure no more are started, and the error is that of the lowest index. One caller at a time. */
lam_status lam_team_run(lam_team *team, int64_t count, lam_task *task, void *context, lam_error *err);

#endif
