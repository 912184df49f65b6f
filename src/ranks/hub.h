/* What rank 0 does for all ranks during one job: it holds their meetings, deals out numbers, and makes the
 * first failure everyone's. It only answers letters, and so knows nothing of MPI, threads or clocks. */
#ifndef LAM_RANKS_HUB_H
#define LAM_RANKS_HUB_H

#include "ranks/letter.h"

typedef struct lam_hub lam_hub;

/* Borrows the letter, which is NULL when out of memory. */
typedef lam_status lam_sender(void *user, int to, lam_letter *letter, lam_error *err);

/* NULL when out of memory. Times are in seconds from now. */
lam_hub *lam_hub_create(int size, double patience, lam_sender *send, void *user);
void lam_hub_destroy(lam_hub *hub);

/* Borrows the letter. After a failure of either function the hub is of no more use. */
lam_status lam_hub_read(lam_hub *hub, int from, lam_letter *letter, double now, lam_error *err);

/* Tells the ranks that the hub is alive, and gives up those that have been silent too long. */
lam_status lam_hub_beat(lam_hub *hub, double now, lam_error *err);

/* The message for a rank that has been silent for `seconds`; `host` is empty if it was never heard. */
void lam_error_from_silence(lam_error *err, int rank, const char *host, double seconds);

#endif
