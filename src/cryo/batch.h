/* Jobs over many files. Each item succeeds or fails by itself, and its results depend neither on the other
 * items nor on the worker that takes it. */
#ifndef LAM_CRYO_BATCH_H
#define LAM_CRYO_BATCH_H

#include "stream/execute.h"

typedef struct lam_batch lam_batch;

typedef enum lam_item_state {
    LAM_ITEM_PENDING,
    LAM_ITEM_OK,
    LAM_ITEM_FAILED,
} lam_item_state;

/* A movie, an image, or one section of a stack. Whoever has claimed it may change it. */
typedef struct lam_item {
    char *path;
    char *stem;      /* that the names of its outputs start with */
    int64_t section; /* from 1; 0 if the item is the whole file */

    /* What the survey found. The key is a hash of all that decides the results. */
    uint64_t key;
    lam_volume volume;
    char stamp[128];
    double pixel_angstrom;
    double frame_dose, prior_dose; /* in e/A^2; the first is 0 where unknown */
    int64_t eer_group, eer_upsampling;
    unsigned leftovers; /* the products of an earlier run that go before it gets any of its own */

    lam_item_state state;
    bool is_resumed;
    json_t *result; /* as the report shows it; the results files are made from nothing else */
    char *error;
} lam_item;

typedef struct lam_batch_class {
    lam_op_class step;              /* its name, help, options and release() */
    const char *inputs;             /* what help calls one */
    const char *const *job_options; /* those that apply; ends with NULL */

    /* Lists the items and the outputs. Reads headers and small files, and needs no device. */
    lam_status (*survey)(lam_batch *batch, lam_error *err);
    /* Fits the work to the budgets, and sets what the batch says of its memory. */
    lam_status (*plan)(lam_batch *batch, lam_error *err);
    /* Does the pending items. Fails only for what would stop the others too. */
    lam_status (*run)(lam_batch *batch, lam_error *err);
    /* Writes the files that the items share. */
    lam_status (*conclude)(lam_batch *batch, lam_error *err);
    /* Optional. The volume that its only input gives to a sink. Reads a header, and needs no survey. */
    lam_status (*outline)(const lam_batch *batch, lam_volume *result, lam_error *err);
} lam_batch_class;

extern const lam_batch_class lam_batch_frames, lam_batch_ctf;

/* The caller sets the first group, and leaves the rest zero. */
struct lam_batch {
    const lam_batch_class *type;
    lam_op *step;
    char *const *names; /* files, folders and patterns; ends with NULL */
    bool force, resume;
    lam_sink *sink; /* NULL unless the only item's result goes there */
    lam_dtype dtype;
    lam_source_params files;
    int threads;
    int64_t host_budget;
    lam_run *run; /* has workers and budgets from plan() on */

    lam_item *items;
    int64_t count;
    const char *folder; /* of the outputs; NULL if there are none */
    unsigned products;  /* a bit for each lam_product that every item gets */
    json_t *shared;     /* the paths of the other outputs */
    json_t *inputs;     /* the identity of each file that is read, and its path */
    json_t *written;    /* what the report says of the shared outputs */
    int64_t device_bytes, host_bytes;

    lam_deal deal;
    atomic_bool has_halted; /* a worker cannot go on, so the others take no more */
    int64_t pending, settled;
};

/* All that comes before the devices: the class's survey, and the check of every output. Changes no file. */
lam_status lam_batch_survey(lam_batch *batch, lam_error *err);

/* After a failure, close the workers. What was finished stays. Ranks share the items out; only rank 0 learns
 * how all of them ended, and writes the files that they share. */
lam_status lam_batch_run(lam_batch *batch, lam_error *err);

/* "items" and what goes with them; NULL when out of memory. */
json_t *lam_batch_report(const lam_batch *batch);

/* LAM_ERR_ITEMS, with a summary, if any has failed. */
lam_status lam_batch_verdict(const lam_batch *batch, lam_error *err);
void lam_batch_release(lam_batch *batch);

/* ---- For the classes; all are safe in any thread ---- */

/* The next pending item; NULL if there is none, or the run is ending. */
lam_item *lam_batch_claim(lam_batch *batch);

/* Whether an error in reading or computing is the fault of one file, so that the others can go on. */
static inline bool lam_blames_item(lam_status status)
{
    return status == LAM_ERR_IO || status == LAM_ERR_FORMAT || status == LAM_ERR_DATA ||
           status == LAM_ERR_USAGE;
}

/* Marks the item as failed if `status` blames it, and gives LAM_OK unless it is a worse one.
 */
lam_status lam_item_judge(lam_batch *batch, lam_item *item, lam_status status, lam_error *err);

/* Ends the work on a claimed item, which has succeeded unless it was marked as failed. */
void lam_item_settle(lam_batch *batch, lam_item *item);

/* Runs `task` for `count` indices on all the batch's threads, with no device. */
lam_status lam_batch_share(lam_batch *batch, int64_t count, lam_task *task, void *context, lam_error *err);

static inline lam_deadline lam_batch_deadline(const lam_batch *batch)
{
    const lam_run *run = batch->run;
    const double patience = run->budget.devices[0].is_gpu ? 60 : 3600; /* a whole movie may be queued */
    return (lam_deadline){run->timeout_seconds > 0 ? run->timeout_seconds : patience, run->stop};
}

#endif
