#include "gpu/pool.h"

#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "gpu/backend.h"

/* A line of the ledger: memory that was taken, or the start of a stack frame. */
struct holding {
    const char *name;
    int64_t bytes;
    lam_lifetime lifetime;
    bool is_frame;
};

struct lam_pool {
    lam_buffer *buffer;
    int64_t capacity, peak;
    int64_t bottom, top; /* the free bytes lie between */
    bool has_volatile;
    struct holding *ledger;
    int count, room;
};

lam_status lam_pool_create(lam_device *device, int64_t bytes, lam_pool **out, lam_error *err)
{
    *out = NULL;
    LAM_REQUIRE(bytes >= 0, err, "a pool of %lld bytes", (long long)bytes);
    lam_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return lam_fail_memory(err, "a pool");
    pool->capacity = pool->top = lam_round_down(bytes, LAM_POOL_ALIGN);

    const lam_status status =
        lam_buffer_create(device, LAM_MEMORY_DEVICE, lam_max(pool->capacity, 1), &pool->buffer, err);
    if (status)
        lam_pool_destroy(pool);
    else
        *out = pool;
    return status;
}

void lam_pool_destroy(lam_pool *pool)
{
    if (!pool)
        return;
    lam_buffer_destroy(pool->buffer);
    free(pool->ledger);
    free(pool);
}

int64_t lam_pool_capacity(const lam_pool *pool)
{
    return pool->capacity;
}

int64_t lam_pool_peak(const lam_pool *pool)
{
    return pool->peak;
}

/* ---- The ledger ---- */

static lam_status enter(lam_pool *pool, struct holding holding, lam_error *err)
{
    if (pool->count == pool->room) {
        const int room = 2 * pool->room + 32;
        struct holding *ledger = realloc(pool->ledger, room * sizeof *ledger);
        if (!ledger)
            return lam_fail_memory(err, "a pool");
        pool->ledger = ledger;
        pool->room = room;
    }
    pool->ledger[pool->count++] = holding;
    return LAM_OK;
}

/* Strikes out one lifetime's lines from `first` on, and returns their bytes. */
static int64_t strike(lam_pool *pool, int first, lam_lifetime lifetime)
{
    int64_t bytes = 0;
    int kept = first;
    for (int i = first; i < pool->count; i++) {
        if (pool->ledger[i].lifetime == lifetime)
            bytes += pool->ledger[i].bytes;
        else
            pool->ledger[kept++] = pool->ledger[i];
    }
    pool->count = kept;
    return bytes;
}

static int innermost_frame(const lam_pool *pool)
{
    int index = pool->count - 1;
    while (index >= 0 && !pool->ledger[index].is_frame)
        index--;
    return index;
}

/* What a holder has in all, or 0 unless `index` is its first line. */
static int64_t total_from(const lam_pool *pool, int index)
{
    int64_t bytes = 0;
    for (int i = 0; i < pool->count; i++) {
        if (pool->ledger[i].is_frame || strcmp(pool->ledger[i].name, pool->ledger[index].name) != 0)
            continue;
        if (i < index)
            return 0;
        bytes += pool->ledger[i].bytes;
    }
    return bytes;
}

static lam_status overflow(const lam_pool *pool, int64_t bytes, const char *holder, lam_error *err)
{
    char holders[640] = "";
    for (int i = 0; i < pool->count; i++) {
        const int64_t held = pool->ledger[i].is_frame ? 0 : total_from(pool, i);
        if (held)
            lam_append(holders, sizeof holders, "%s%s %s", holders[0] ? ", " : "", pool->ledger[i].name,
                       lam_bytes_label(held).text);
    }
    return lam_fail(err, LAM_ERR_BUDGET,
                    "%s needs %s of device memory, but %s of %s is free (held by %s); raise --memory", holder,
                    lam_bytes_label(bytes).text, lam_bytes_label(pool->top - pool->bottom).text,
                    lam_bytes_label(pool->capacity).text, holders[0] ? holders : "nothing");
}

/* ---- Taking and giving back ---- */

lam_status lam_pool_take(lam_pool *pool, lam_lifetime lifetime, int64_t bytes, const char *holder,
                         lam_span *out, lam_error *err)
{
    *out = (lam_span){0};
    LAM_REQUIRE(bytes >= 0, err, "%s asks the pool for %lld bytes", holder, (long long)bytes);
    LAM_REQUIRE(lifetime != LAM_PERMANENT || !pool->has_volatile, err,
                "%s asks for permanent memory while volatile memory is held", holder);
    LAM_REQUIRE(lifetime != LAM_STACK || innermost_frame(pool) >= 0, err,
                "%s asks for stack memory outside a frame", holder);
    if (bytes > pool->top - pool->bottom)
        return overflow(pool, bytes, holder, err);

    const int64_t taken = lam_round_up(bytes, LAM_POOL_ALIGN);
    LAM_TRY(enter(pool, (struct holding){holder, taken, lifetime}, err));
    pool->has_volatile |= lifetime == LAM_VOLATILE;
    if (lifetime == LAM_STACK) {
        pool->top -= taken;
        *out = (lam_span){pool->buffer, pool->top, bytes};
    } else {
        *out = (lam_span){pool->buffer, pool->bottom, bytes};
        pool->bottom += taken;
    }
    pool->peak = lam_max(pool->peak, pool->capacity - (pool->top - pool->bottom));
    return LAM_OK;
}

static void discard(const lam_pool *pool, int64_t offset, int64_t bytes, bool is_idle)
{
    const lam_device *device = pool->buffer->device;
    if (bytes > 0 && device->backend->on_discard && !lam_device_is_lost(device))
        device->backend->on_discard((lam_span){pool->buffer, offset, bytes}, is_idle);
}

lam_status lam_pool_push(lam_pool *pool, const char *tag, lam_error *err)
{
    return enter(pool, (struct holding){tag, 0, LAM_STACK, .is_frame = true}, err);
}

lam_status lam_pool_pop(lam_pool *pool, const char *tag, lam_error *err)
{
    const int frame = innermost_frame(pool);
    LAM_REQUIRE(frame >= 0, err, "frame '%s' is popped, but none is open", tag);
    LAM_REQUIRE(strcmp(pool->ledger[frame].name, tag) == 0, err, "frame '%s' is popped while '%s' is open",
                tag, pool->ledger[frame].name);
    const int64_t bytes = strike(pool, frame, LAM_STACK);
    discard(pool, pool->top, bytes, false);
    pool->top += bytes;
    return LAM_OK;
}

lam_status lam_pool_drop_volatile(lam_pool *pool, lam_event *after, lam_deadline deadline, lam_error *err)
{
    LAM_TRY(lam_event_wait(after, deadline, err));
    const int64_t bytes = strike(pool, 0, LAM_VOLATILE);
    pool->bottom -= bytes;
    pool->has_volatile = false;
    discard(pool, pool->bottom, bytes, true);
    return LAM_OK;
}

void lam_pool_reset(lam_pool *pool)
{
    discard(pool, 0, pool->bottom, true);
    discard(pool, pool->top, pool->capacity - pool->top, true);
    pool->count = 0;
    pool->bottom = pool->peak = 0;
    pool->top = pool->capacity;
    pool->has_volatile = false;
}
