/* One device buffer, handed out with three lifetimes. Nothing here allocates device memory after creation.
 *
 *   permanent   from the bottom, until the pool is reset
 *   volatile    from the bottom too, after a mark; dropped together once an event has passed
 *   stack       from the top, between a push and the pop with the same tag
 *
 * A pool belongs to one thread. Holders' names and tags are borrowed strings. */
#ifndef LAM_GPU_POOL_H
#define LAM_GPU_POOL_H

#include "core/box.h"
#include "gpu/device.h"

/* Every span starts on a multiple of this, and takes a multiple of it. */
#define LAM_POOL_ALIGN 256

static inline int64_t lam_pooled(int64_t bytes)
{
    return lam_round_up(bytes, LAM_POOL_ALIGN);
}

typedef struct lam_pool lam_pool;

typedef enum lam_lifetime {
    LAM_PERMANENT,
    LAM_STACK,
    LAM_VOLATILE,
} lam_lifetime;

lam_status lam_pool_create(lam_device *device, int64_t bytes, lam_pool **out, lam_error *err);
void lam_pool_destroy(lam_pool *pool);
int64_t lam_pool_capacity(const lam_pool *pool);

/* The most that was held at once since creation or the last reset. */
int64_t lam_pool_peak(const lam_pool *pool);

/* Overflow is LAM_ERR_BUDGET, and names the request and who holds the rest. The first volatile request
 * sets the mark; permanent ones are refused while it stands. Stack requests need an open frame. */
lam_status lam_pool_take(lam_pool *pool, lam_lifetime lifetime, int64_t bytes, const char *holder,
                         lam_span *out, lam_error *err);

/* Queued work may still use what is popped: order the next holder's work after it, as one queue does. */
lam_status lam_pool_push(lam_pool *pool, const char *tag, lam_error *err);
lam_status lam_pool_pop(lam_pool *pool, const char *tag, lam_error *err);

/* Waits for `after`, then gives back all volatile memory. */
lam_status lam_pool_drop_volatile(lam_pool *pool, lam_event *after, lam_deadline deadline, lam_error *err);

/* Gives back everything. No queued work may still use it. */
void lam_pool_reset(lam_pool *pool);

#endif
