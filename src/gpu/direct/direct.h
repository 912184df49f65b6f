/* The direct back end: NVIDIA cards through the kernel driver alone. docs/direct.md has the outline. */
#ifndef LAM_GPU_DIRECT_DIRECT_H
#define LAM_GPU_DIRECT_DIRECT_H

#include "gpu/direct/channels.h"
#include "gpu/program_engine.h"

#define LAM_DIRECT_EVENTS 4096

/* Where a channel leaves the time of an event's record. */
struct direct_stamp {
    _Atomic uint64_t number, nanoseconds;
};

/* Local memory for all the threads that the card can hold. */
struct direct_stacks {
    struct direct_stacks *smaller; /* which queued launches may still use */
    lam_region region;
    int64_t thread_bytes, tpc_bytes;
};

struct direct_device {
    lam_device base;
    lam_client client;
    lam_space space;
    lam_channels channels;
    lam_region stamps; /* for each event, one for each channel */
    atomic_bool has_event[LAM_DIRECT_EVENTS];
    _Atomic(struct direct_stacks *) stacks;   /* it grows under base.lock */
    const struct direct_stacks *bound_stacks; /* under the compute channel's lock */
    atomic_bool has_new_code;                 /* since the last launch */
    _Atomic uint64_t last_launch, confirmed;  /* numbers on the compute channel */
    bool has_mover;                           /* the build holds move.kernel for this chip */
};

struct direct_buffer {
    lam_buffer base;
    lam_region region;
};

/* A queue is no more than what its next work must wait for. */
struct direct_queue {
    lam_queue base;
    pthread_mutex_t lock;
    uint64_t after[LAM_CHANNEL_COUNT];
    lam_channel_id last;
};

struct direct_event {
    lam_event base;
    struct direct_stamp *stamps;
    lam_channel_id channel;
    uint64_t number;
};

static inline struct direct_device *lam_direct_device(lam_device *device)
{
    return (struct direct_device *)device;
}

static inline uint64_t lam_direct_address(lam_span span)
{
    return span.buffer ? (uintptr_t)((const struct direct_buffer *)span.buffer)->region.at.start + span.offset
                       : 0;
}

/* ---- queues.c ---- */

/* lam_submission_begin() and lam_submission_end() for a queue's next work, on the channel `wanted` if that
 * holds no other queue up. LAM_CHANNEL_ANY is the one that the queue used last. */
#define LAM_CHANNEL_ANY LAM_CHANNEL_COUNT
lam_status lam_direct_begin(lam_queue *queue, lam_channel_id wanted, lam_submission *submission,
                            lam_error *err);
void lam_direct_end(lam_queue *queue, lam_submission *submission);

lam_status lam_direct_queue_create(lam_queue *queue, lam_error *err);
bool lam_direct_queue_stop(lam_queue *queue);
void lam_direct_queue_destroy(lam_queue *queue);
lam_status lam_direct_await(lam_queue *queue, lam_event *event, lam_error *err);
lam_status lam_direct_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err);
lam_status lam_direct_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err);
lam_status lam_direct_event_create(lam_event *event, lam_error *err);
void lam_direct_event_destroy(lam_event *event);
lam_status lam_direct_event_record(lam_event *event, lam_queue *queue, lam_error *err);
lam_status lam_direct_event_poll(lam_event *event, bool *passed, lam_error *err);
lam_status lam_direct_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err);

/* ---- kernels.c ---- */

lam_status lam_direct_module_load(lam_device *device, const lam_module *source, void **module,
                                  lam_error *err);
void lam_direct_module_unload(lam_device *device, void *module);
lam_status lam_direct_entry_load(lam_device *device, void *module, const lam_kernel *kernel, void **entry,
                                 lam_error *err);
lam_status lam_direct_launch(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err);

void lam_direct_drop_stacks(struct direct_device *device);

extern const lam_program_engine lam_programs_direct;
extern const lam_module lam_module_move;

#endif
