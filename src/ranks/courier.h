/* The thread that carries a process's letters. It lives as long as the process, since MPI starts only once,
 * and it alone calls MPI, only during a job. It keeps answering whatever the job's own threads are doing. */
#ifndef LAM_RANKS_COURIER_H
#define LAM_RANKS_COURIER_H

#include <pthread.h>

#include "ranks/letter.h"
#include "ranks/ranks.h"

/* What a job's threads and the courier tell one another. */
typedef struct lam_exchange {
    atomic_bool *stop;
    double patience;
    struct {
        lam_listener *call;
        void *user;
    } listeners[LAM_NEWS_KINDS];

    lam_letter *outbox;
    int waiters;                   /* threads that are waiting for the hub */
    lam_letter *answer, *farewell; /* for a job's thread to take */
    lam_error failure;             /* the job's first */
    char culprit[96];              /* where that was, if elsewhere than on rank 0 */
    bool is_deserted, has_halted;
} lam_exchange;

struct lam_ranks {
    pthread_mutex_t asking; /* held from a question to its answer */
    pthread_mutex_t lock;   /* over all that follows */
    pthread_cond_t changed;

    int rank, size;  /* 0 until MPI has started */
    lam_error fault; /* once this is set, there is no more traffic */
    bool is_claimed; /* by a job */
    bool is_busy;    /* the courier has yet to finish with that */
    lam_exchange job;
};

/* The process's ranks, with the lock held also after a failure. The first call starts the courier. */
lam_status lam_courier_summon(lam_ranks **out, lam_error *err);

/* Under the lock: sleeps until something has changed, or for so long. */
void lam_courier_wait(lam_ranks *ranks, double seconds);

#endif
