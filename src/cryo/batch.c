#include "cryo/batch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/json.h"
#include "cryo/batch_outputs.h"
#include "cryo/batch_ranks.h"

#define MOST_NAMED 5 /* in the summary of failures */

static int64_t count_items(const lam_batch *batch, lam_item_state state)
{
    int64_t count = 0;
    for (int64_t i = 0; i < batch->count; i++)
        count += batch->items[i].state == state;
    return count;
}

static lam_status check_stop(const lam_batch *batch, lam_error *err)
{
    return atomic_load(batch->run->stop) ? lam_fail(err, LAM_ERR_CANCELLED, "interrupted") : LAM_OK;
}

lam_status lam_batch_share(lam_batch *batch, int64_t count, lam_task *task, void *context, lam_error *err)
{
    lam_team *team;
    LAM_TRY(lam_team_create((int)lam_clamp(count, 1, batch->threads), &team, err));
    const lam_status status = lam_team_run(team, count, task, context, err);
    lam_team_destroy(team);
    return status ? status : check_stop(batch, err);
}

static void announce_failure(const lam_batch *batch, const lam_item *item)
{
    char section[32] = "";
    if (item->section)
        lam_format(section, sizeof section, ", section %" PRId64, item->section);
    lam_notice(&batch->run->notices, "%s%s failed: %s", item->path, section, item->error);
}

lam_status lam_batch_survey(lam_batch *batch, lam_error *err)
{
    batch->shared = json_array();
    batch->inputs = json_object();
    batch->written = json_object();
    if (!batch->shared || !batch->inputs || !batch->written)
        return lam_fail_memory(err, "a job");
    LAM_TRY(batch->type->survey(batch, err));
    if (batch->folder)
        LAM_TRY(lam_batch_check_outputs(batch, err));
    LAM_TRY(lam_batch_compare(batch, err));
    for (int64_t i = 0; i < batch->count; i++)
        if (batch->items[i].state == LAM_ITEM_FAILED)
            announce_failure(batch, &batch->items[i]);
    batch->pending = count_items(batch, LAM_ITEM_PENDING);
    return LAM_OK;
}

lam_item *lam_batch_claim(lam_batch *batch)
{
    while (!atomic_load(&batch->has_halted) && !atomic_load(batch->run->stop)) {
        int64_t index;
        if (lam_deal_take(&batch->deal, &index, NULL) || index >= batch->count)
            break;
        if (batch->items[index].state == LAM_ITEM_PENDING) {
            batch->run->units_taken++;
            return &batch->items[index];
        }
    }
    return NULL;
}

lam_status lam_item_judge(lam_batch *batch, lam_item *item, lam_status status, lam_error *err)
{
    if (!lam_blames_item(status)) {
        if (status)
            atomic_store(&batch->has_halted, true);
        return status;
    }
    const size_t length = strlen(item->path);
    const bool names_file =
        strncmp(err->message, item->path, length) == 0 && strncmp(err->message + length, ": ", 2) == 0;
    item->error = strdup(err->message + (names_file ? length + 2 : 0));
    if (!item->error)
        return lam_fail_memory(err, "a message");
    item->state = LAM_ITEM_FAILED;
    json_decref(item->result);
    item->result = NULL;
    return LAM_OK;
}

void lam_item_settle(lam_batch *batch, lam_item *item)
{
    lam_run *run = batch->run;
    if (item->state != LAM_ITEM_FAILED)
        item->state = LAM_ITEM_OK;
    if (!lam_ranks_leads(run->ranks)) {
        lam_item_send(batch, item);
        return;
    }
    if (item->state == LAM_ITEM_FAILED)
        announce_failure(batch, item);
    pthread_mutex_lock(&run->lock);
    batch->settled++;
    if (run->on_progress)
        run->on_progress(run->user, (double)batch->settled / (double)batch->pending);
    pthread_mutex_unlock(&run->lock);
}

static lam_status work(lam_batch *batch, lam_error *err)
{
    lam_ranks *ranks = batch->run->ranks;
    if (batch->folder && lam_ranks_leads(ranks))
        LAM_TRY(lam_batch_prepare_outputs(batch, err));
    LAM_TRY(lam_batch_open_deal(batch, err));
    LAM_TRY(batch->type->run(batch, err));
    LAM_TRY(lam_ranks_meet(ranks, batch->count, err));
    if (!lam_ranks_leads(ranks))
        return LAM_OK;
    if (batch->settled < batch->pending) {
        LAM_TRY(check_stop(batch, err));
        return lam_fail_memory(err, "a message between the ranks");
    }
    return batch->folder ? batch->type->conclude(batch, err) : LAM_OK;
}

lam_status lam_batch_run(lam_batch *batch, lam_error *err)
{
    lam_status status = work(batch, err);
    if (status)
        status = lam_ranks_halt(batch->run->ranks, status, err);
    const int64_t done = count_items(batch, LAM_ITEM_OK);
    if (status == LAM_ERR_CANCELLED)
        lam_error_set(err, status, "interrupted");
    if (status && done && batch->folder)
        lam_error_set(err, status, "%s; %" PRId64 " of %" PRId64 " finished, and --resume goes on from here",
                      err->message, done, batch->count);
    return status;
}

static json_t *item_report(const lam_batch *batch, const lam_item *item)
{
    static const char *const states[] = {"pending", "ok", "failed"};
    json_t *report =
        json_pack("{so so* ss so}", "file", lam_json_text(item->path), "section",
                  item->section ? json_integer(item->section) : NULL, "status", states[item->state], "error",
                  item->error ? lam_json_text(item->error) : json_null());
    if (item->state != LAM_ITEM_OK)
        return report;
    int failures = json_object_update(report, item->result);
    if (batch->folder && batch->products & 1U << LAM_PRODUCT_SUM)
        failures += json_object_set_new(report, "output",
                                        lam_json_text(lam_item_path(batch, item, LAM_PRODUCT_SUM).text));
    if (failures)
        json_decref(report);
    return failures ? NULL : report;
}

json_t *lam_batch_report(const lam_batch *batch)
{
    json_t *items = json_array();
    json_int_t resumed = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        items = lam_json_append(items, item_report(batch, &batch->items[i]));
        resumed += batch->items[i].is_resumed;
    }
    json_t *report = json_pack(
        "{so sI sI so}", "folder", batch->folder ? lam_json_text(batch->folder) : json_null(), "failed",
        (json_int_t)count_items(batch, LAM_ITEM_FAILED), "resumed", resumed, "items", items);
    if (json_object_update(report, batch->written) == 0)
        return report;
    json_decref(report);
    return NULL;
}

lam_status lam_batch_verdict(const lam_batch *batch, lam_error *err)
{
    char names[sizeof err->message] = "";
    int64_t failed = 0;
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++) {
        if (item->state != LAM_ITEM_FAILED || ++failed > MOST_NAMED)
            continue;
        lam_append(names, sizeof names, "%s%s", failed > 1 ? ", " : "", item->path);
        if (item->section)
            lam_append(names, sizeof names, " (section %" PRId64 ")", item->section);
    }
    if (!failed)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_ITEMS, "%" PRId64 " of %" PRId64 " failed: %s%s", failed, batch->count,
                    names, failed > MOST_NAMED ? ", ..." : "");
}

void lam_batch_release(lam_batch *batch)
{
    for (int64_t i = 0; i < batch->count; i++) {
        lam_item *item = &batch->items[i];
        free(item->path);
        free(item->stem);
        free(item->error);
        json_decref(item->result);
    }
    free(batch->items);
    json_decref(batch->shared);
    json_decref(batch->inputs);
    json_decref(batch->written);
}
