/* A worker: one open device with the queues, memory and threads that feed it. It outlives jobs, so that a
 * second job pays for none of them. */
#ifndef LAM_STREAM_WORKER_H
#define LAM_STREAM_WORKER_H

#include <pthread.h>

#include "core/team.h"
#include "gpu/pool.h"
#include "stream/chain.h"

/* How the host reaches a resident volume: a little memory on each side. */
typedef struct lam_hatch {
    pthread_mutex_t lock;
    lam_buffer *device, *pinned;
    lam_event *passed;
} lam_hatch;

typedef struct lam_worker {
    lam_device *device;
    lam_queue *upload, *compute, *download;
    lam_event *began[2], *ended[2]; /* a stride's kernels; strides take turns at the pairs */
    lam_buffer *faults;             /* pinned; a lam_faults for each turn */
    lam_buffer *sums;               /* pinned; where the pieces of a stride start, for an outlet */
    lam_pool *pool;
    lam_pool *shelf; /* NULL unless a solver keeps its stashes on the device */
    struct {
        lam_buffer *pinned;
        lam_texture *texture;
    } tables[LAM_MAX_OPS];

    /* Each lane of the team moves one chunk at a time, through its own part of the ring. */
    lam_team *team;
    lam_event **moved;
    lam_buffer *ring; /* pinned; where the host can reach the device's memory, only for gathering */
    int64_t chunk_bytes;

    lam_hatch hatch;        /* empty until there has been a resident volume */
    int64_t resident_bytes; /* of those that are not a caller's */
} lam_worker;

/* On failure, as after a failed job, the worker is good only for closing. */
lam_status lam_worker_open(lam_worker *worker, const lam_backend *backend, int index, int threads,
                           lam_error *err);
void lam_worker_close(lam_worker *worker);

/* Ends a failed job's queued work, so that the memory it uses can be freed before the worker is closed. */
void lam_worker_drop_queues(lam_worker *worker);

/* Makes the pool and each lane's chunk at least this large. */
lam_status lam_worker_reserve(lam_worker *worker, int64_t device_bytes, int64_t chunk_bytes, lam_error *err);

/* Unless it is open. */
lam_status lam_worker_open_hatch(lam_worker *worker, int64_t bytes, lam_error *err);

/* No queued work may still use the sums that were there. */
lam_status lam_worker_reserve_sums(lam_worker *worker, int64_t bytes, lam_error *err);

static inline lam_span lam_worker_lane(const lam_worker *worker, int lane)
{
    return lam_span_part(lam_buffer_span(worker->ring), lane * worker->chunk_bytes, worker->chunk_bytes);
}

/* Gives back a pool that an earlier job left, if it is larger than this. */
void lam_worker_limit(lam_worker *worker, int64_t device_bytes);

/* Enqueues the upload of the table of a chain's operation `index` into `span`, and gives its texture or NULL.
 * No queued work may still use the table that had this index before. */
lam_status lam_worker_send_table(lam_worker *worker, int index, const lam_table *table, lam_span span,
                                 lam_texture **texture, lam_error *err);

#endif
