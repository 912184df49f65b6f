/* The processes that a launcher has started together, and that share a job.
 *
 * All run the same code, and so come to the same meetings in the same order. A wait ends with an error once
 * any rank fails, is cancelled or falls silent; a rank that has seen an error goes to no more meetings. Rank
 * 0 leads: it owns the output and speaks for the job.
 *
 * NULL stands for a process that is on its own, and every function does what follows from that. */
#ifndef LAM_RANKS_RANKS_H
#define LAM_RANKS_RANKS_H

#include <stdbool.h>

#include "core/error.h"

typedef struct lam_ranks lam_ranks;

/* ---- A job ---- */

/* Gives NULL unless the process is one of several. A process has one such job at a time. `stop` is set when
 * the job fails elsewhere. `patience` is how many seconds a rank may be silent; 0 selects the default. */
lam_status lam_ranks_begin(atomic_bool *stop, double patience, lam_ranks **out, lam_error *err);

/* Says how this rank's work has ended. On rank 0 it then waits until the others have stopped writing, and
 * gives the job's first failure in place of its own. It may be called again. */
lam_status lam_ranks_halt(lam_ranks *ranks, lam_status status, lam_error *err);

/* After halting: gives every rank the status, the message and the report of rank 0. `report` is text to
 * free(), or NULL. `rank` becomes this process's number, or 0 if it has lost touch with rank 0. */
lam_status lam_ranks_end(lam_ranks *ranks, lam_status status, char **report, int *rank, lam_error *err);

int lam_ranks_size(const lam_ranks *ranks);
int lam_ranks_own(const lam_ranks *ranks);

static inline bool lam_ranks_leads(const lam_ranks *ranks)
{
    return lam_ranks_own(ranks) == 0;
}

/* ---- Meetings ---- */

/* Waits for all ranks, and fails unless they bring the same `topic`. */
lam_status lam_ranks_meet(lam_ranks *ranks, uint64_t topic, lam_error *err);

/* Gives all ranks the bitwise OR of their data: each fills its own part, and leaves the rest zero. */
lam_status lam_ranks_unite(lam_ranks *ranks, void *data, int64_t bytes, lam_error *err);

/* Gives all ranks each one's `bytes` in the order of the ranks, to free(). */
lam_status lam_ranks_gather(lam_ranks *ranks, const void *own, int64_t bytes, void **all, lam_error *err);

/* Gives all ranks the first whose value is not that of rank 0, or 0 if there is none. */
lam_status lam_ranks_compare(lam_ranks *ranks, uint64_t value, int *other, lam_error *err);

/* Gives all ranks the sum of each value. */
lam_status lam_ranks_add(lam_ranks *ranks, int64_t *values, int count, lam_error *err);

/* Gives all ranks the data of rank 0: in place, or as a copy of any length, which ends with an extra zero. */
lam_status lam_ranks_follow(lam_ranks *ranks, void *data, int64_t bytes, lam_error *err);
lam_status lam_ranks_follow_copy(lam_ranks *ranks, const void *data, int64_t *bytes, void **copy,
                                 lam_error *err);

/* ---- Between meetings; safe in any thread ---- */

/* Numbers from 0 up, each for whoever asks first. Of the first `reserved`, this rank has `count` from `first`
 * on to itself, so that all start at once and none is left out. A meeting must lie between two deals. */
typedef struct lam_deal {
    lam_ranks *ranks;
    int64_t first, count, reserved;
    _Atomic int64_t taken;
} lam_deal;

lam_status lam_deal_take(lam_deal *deal, int64_t *number, lam_error *err);

typedef enum lam_news {
    LAM_NEWS_NOTICES,
    LAM_NEWS_PROGRESS,
    LAM_NEWS_JOURNAL,
    LAM_NEWS_ITEMS,
    LAM_NEWS_DOUBT,
    LAM_NEWS_KINDS,
} lam_news;

/* Sends to rank 0's listener, which has had it before this rank's next meeting, or rank 0's halt, is over. */
lam_status lam_ranks_post(lam_ranks *ranks, lam_news news, const void *data, int64_t bytes, lam_error *err);

/* Called on a thread that all ranks depend on, so it must not wait long. `data` ends with an extra zero. */
typedef void lam_listener(void *user, const void *data, int64_t bytes);

/* Until rank 0 has halted. */
void lam_ranks_listen(lam_ranks *ranks, lam_news news, lam_listener *listener, void *user);

#endif
