/* How ranks share a batch. Each surveys all of it, takes items as it comes free, and writes their files. */
#ifndef LAM_CRYO_BATCH_RANKS_H
#define LAM_CRYO_BATCH_RANKS_H

#include "cryo/batch.h"

/* A meeting, which fails unless all have found the same items in the same states. */
lam_status lam_batch_compare(const lam_batch *batch, lam_error *err);

/* A meeting, once rank 0 has made the folder. Until the next, that one settles the items that others send. */
lam_status lam_batch_open_deal(lam_batch *batch, lam_error *err);

/* Tells rank 0 how an item has ended. If memory runs out, that one is left with an item unsettled. */
void lam_item_send(const lam_batch *batch, const lam_item *item);

#endif
