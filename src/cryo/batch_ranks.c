#include "cryo/batch_ranks.h"

#include <stdlib.h>
#include <string.h>

#include "io/shared.h"
#include "io/stamp.h"

typedef struct outcome {
    int64_t index;
    bool has_failed;
    char text[]; /* the error, or else the result as JSON */
} outcome;

lam_status lam_batch_compare(const lam_batch *batch, lam_error *err)
{
    uint64_t hash = 0;
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++)
        hash = lam_hash(hash, (const uint64_t[]){item->key, item->section, item->state}, sizeof(uint64_t[3]));
    int other;
    LAM_TRY(lam_ranks_compare(batch->run->ranks, hash, &other, err));
    return other ? lam_fail(
                       err, LAM_ERR_IO,
                       "rank %d finds other inputs or results than rank 0; keep them on a file system that "
                       "all ranks share, and name only files that are complete",
                       other)
                 : LAM_OK;
}

static void hear_outcome(void *user, const void *data, int64_t bytes)
{
    (void)bytes;
    lam_batch *batch = user;
    const outcome *heard = data;
    lam_item *item = &batch->items[heard->index];
    if (heard->has_failed)
        item->error = strdup(heard->text);
    else
        item->result = json_loads(heard->text, 0, NULL);
    if (!item->error && !item->result)
        return;
    item->state = heard->has_failed ? LAM_ITEM_FAILED : LAM_ITEM_OK;
    lam_item_settle(batch, item);
}

lam_status lam_batch_open_deal(lam_batch *batch, lam_error *err)
{
    lam_ranks *ranks = batch->run->ranks;
    batch->deal = lam_run_deal(batch->run);
    lam_ranks_listen(ranks, LAM_NEWS_ITEMS, hear_outcome, batch);
    return batch->folder ? lam_shared_check_folder(batch->folder, ranks, err) : lam_ranks_meet(ranks, 0, err);
}

void lam_item_send(const lam_batch *batch, const lam_item *item)
{
    char *result = item->result ? json_dumps(item->result, 0) : NULL;
    const char *text = item->error ? item->error : result;
    const size_t bytes = text ? offsetof(outcome, text) + strlen(text) + 1 : 0;
    outcome *message = text ? calloc(1, sizeof *message + bytes) : NULL;
    if (message) {
        *message = (outcome){item - batch->items, item->error != NULL};
        memcpy(message->text, text, strlen(text) + 1);
        lam_ranks_post(batch->run->ranks, LAM_NEWS_ITEMS, message, (int64_t)bytes, NULL);
    }
    free(message);
    free(result);
}
