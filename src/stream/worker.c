#include "stream/worker.h"

#include <stdlib.h>
#include <string.h>

#include "stream/stage.h"

/* More threads than this move no more data, and each pins a chunk. */
#define MAX_LANES 24

lam_status lam_worker_open(lam_worker *worker, const lam_backend *backend, int index, int threads,
                           lam_error *err)
{
    const int lanes = (int)lam_min(threads, MAX_LANES);
    *worker = (lam_worker){.hatch.lock = PTHREAD_MUTEX_INITIALIZER};
    LAM_TRY(lam_device_open(backend, index, threads, &worker->device, err));
    lam_device *device = worker->device;

    LAM_TRY(lam_queue_create(device, &worker->upload, err));
    LAM_TRY(lam_queue_create(device, &worker->compute, err));
    LAM_TRY(lam_queue_create(device, &worker->download, err));
    for (int turn = 0; turn < 2; turn++) {
        LAM_TRY(lam_event_create(device, &worker->began[turn], err));
        LAM_TRY(lam_event_create(device, &worker->ended[turn], err));
    }
    LAM_TRY(lam_buffer_create(device, LAM_MEMORY_PINNED, 2 * sizeof(lam_faults), &worker->faults, err));

    LAM_TRY(lam_team_create(lanes, &worker->team, err));
    worker->moved = calloc(lanes, sizeof(lam_event *));
    if (!worker->moved)
        return lam_fail_memory(err, "a worker");
    for (int lane = 0; lane < lanes; lane++)
        LAM_TRY(lam_event_create(device, &worker->moved[lane], err));
    return lam_stage_load(device, err);
}

static void drop_table(lam_worker *worker, int index)
{
    lam_texture_destroy(worker->tables[index].texture);
    lam_buffer_destroy(worker->tables[index].pinned);
    worker->tables[index].texture = NULL;
    worker->tables[index].pinned = NULL;
}

lam_status lam_worker_send_table(lam_worker *worker, int index, const lam_table *table, lam_span span,
                                 lam_texture **texture, lam_error *err)
{
    *texture = NULL;
    if (!table->values)
        return LAM_OK;

    /* Pinning takes longer than one of a solver's small passes, so the memory serves again where it can. */
    const int64_t bytes = lam_table_bytes(table);
    lam_buffer **held = &worker->tables[index].pinned;
    if (!*held || worker->tables[index].texture || lam_buffer_span(*held).bytes < bytes) {
        drop_table(worker, index);
        LAM_TRY(lam_buffer_create(worker->device, LAM_MEMORY_PINNED, bytes, held, err));
    }
    const lam_span pinned = lam_span_part(lam_buffer_span(*held), 0, bytes);
    memcpy(lam_span_host(pinned, LAM_WRITE), table->values, bytes);
    LAM_TRY(lam_queue_copy(worker->compute, lam_span_part(span, 0, bytes), pinned, err));

    if (!table->is_texture || !lam_texture_fits(lam_device_describe(worker->device), &table->shape))
        return LAM_OK;
    LAM_TRY(lam_texture_create(worker->device, &table->shape, &worker->tables[index].texture, err));
    *texture = worker->tables[index].texture;
    return lam_queue_load_texture(worker->compute, *texture, span, table->shape.size[LAM_X],
                                  table->shape.size[LAM_Y], err);
}

void lam_worker_drop_queues(lam_worker *worker)
{
    lam_queue_destroy(worker->upload);
    lam_queue_destroy(worker->compute);
    lam_queue_destroy(worker->download);
    worker->upload = worker->compute = worker->download = NULL;
}

void lam_worker_close(lam_worker *worker)
{
    lam_worker_drop_queues(worker);
    for (int turn = 0; turn < 2; turn++) {
        lam_event_destroy(worker->began[turn]);
        lam_event_destroy(worker->ended[turn]);
    }
    for (int lane = 0; worker->moved && lane < lam_team_lanes(worker->team); lane++)
        lam_event_destroy(worker->moved[lane]);
    free(worker->moved);
    lam_team_destroy(worker->team);
    for (int i = 0; i < LAM_MAX_OPS; i++)
        drop_table(worker, i);
    lam_buffer_destroy(worker->ring);
    lam_buffer_destroy(worker->faults);
    lam_buffer_destroy(worker->sums);
    lam_buffer_destroy(worker->hatch.device);
    lam_buffer_destroy(worker->hatch.pinned);
    lam_event_destroy(worker->hatch.passed);
    lam_pool_destroy(worker->pool);
    lam_pool_destroy(worker->shelf);
    lam_device_close(worker->device);
    *worker = (lam_worker){0};
}

lam_status lam_worker_reserve(lam_worker *worker, int64_t device_bytes, int64_t chunk_bytes, lam_error *err)
{
    if (!worker->pool || lam_pool_capacity(worker->pool) < device_bytes) {
        lam_pool_destroy(worker->pool);
        worker->pool = NULL;
        LAM_TRY(lam_pool_create(worker->device, device_bytes, &worker->pool, err));
    }
    if (worker->chunk_bytes < chunk_bytes) {
        lam_buffer_destroy(worker->ring);
        worker->ring = NULL;
        worker->chunk_bytes = lam_round_up(chunk_bytes, LAM_POOL_ALIGN);
        LAM_TRY(lam_buffer_create(worker->device, LAM_MEMORY_PINNED,
                                  worker->chunk_bytes * lam_team_lanes(worker->team), &worker->ring, err));
    }
    return LAM_OK;
}

lam_status lam_worker_open_hatch(lam_worker *worker, int64_t bytes, lam_error *err)
{
    lam_hatch *hatch = &worker->hatch;
    if (hatch->passed)
        return LAM_OK;
    LAM_TRY(lam_buffer_create(worker->device, LAM_MEMORY_DEVICE, bytes, &hatch->device, err));
    LAM_TRY(lam_buffer_create(worker->device, LAM_MEMORY_PINNED, bytes, &hatch->pinned, err));
    return lam_event_create(worker->device, &hatch->passed, err);
}

lam_status lam_worker_reserve_sums(lam_worker *worker, int64_t bytes, lam_error *err)
{
    if (worker->sums && lam_buffer_span(worker->sums).bytes >= bytes)
        return LAM_OK;
    lam_buffer_destroy(worker->sums);
    worker->sums = NULL;
    return lam_buffer_create(worker->device, LAM_MEMORY_PINNED, bytes, &worker->sums, err);
}

void lam_worker_limit(lam_worker *worker, int64_t device_bytes)
{
    if (worker->pool && lam_pool_capacity(worker->pool) > device_bytes) {
        lam_pool_destroy(worker->pool);
        worker->pool = NULL;
    }
}
