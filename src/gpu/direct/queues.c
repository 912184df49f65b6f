/* Queues and events. Any number of queues share the channels. Work only ever waits for work that was
 * submitted before it, so they cannot deadlock. */
#include "core/box.h"
#include "gpu/direct/direct.h"

#define PIECE_BYTES (INT64_C(1) << 30) /* a length has 32 bits */
#define MOVE_BYTES 16384               /* by a block of move.kernel */
#define LEAST_MOVE_BYTES (1 << 19)

static lam_channels *channels_of(lam_device *device)
{
    return &lam_direct_device(device)->channels;
}

/* ---- Queues ---- */

lam_status lam_direct_queue_create(lam_queue *queue, lam_error *err)
{
    (void)err;
    pthread_mutex_init(&((struct direct_queue *)queue)->lock, NULL);
    return LAM_OK;
}

void lam_direct_queue_destroy(lam_queue *queue)
{
    pthread_mutex_destroy(&((struct direct_queue *)queue)->lock);
}

bool lam_direct_queue_stop(lam_queue *base)
{
    struct direct_queue *queue = (struct direct_queue *)base;
    lam_channels *channels = channels_of(base->device);
    if (lam_channels_check(channels, NULL)) {
        lam_channels_halt(channels);
        return true;
    }
    if (pthread_mutex_trylock(&queue->lock))
        return false; /* a thread is adding to it */
    bool has_ended = true;
    for (lam_channel_id id = 0; id < LAM_CHANNEL_COUNT; id++)
        has_ended &= lam_channel_has_passed(channels, id, queue->after[id]);
    pthread_mutex_unlock(&queue->lock);
    return has_ended;
}

/* A copy that has to wait for a kernel follows it on its channel, and so leaves the others free. */
lam_status lam_direct_begin(lam_queue *base, lam_channel_id wanted, lam_submission *submission,
                            lam_error *err)
{
    struct direct_queue *queue = (struct direct_queue *)base;
    lam_channels *channels = channels_of(base->device);
    pthread_mutex_lock(&queue->lock);
    if (wanted == LAM_CHANNEL_ANY)
        wanted = queue->last;
    if ((int)wanted >= channels->count ||
        !lam_channel_has_passed(channels, LAM_CHANNEL_COMPUTE, queue->after[LAM_CHANNEL_COMPUTE]))
        wanted = LAM_CHANNEL_COMPUTE;
    const lam_status status = lam_submission_begin(submission, channels, wanted, queue->after, err);
    if (status)
        pthread_mutex_unlock(&queue->lock);
    return status;
}

void lam_direct_end(lam_queue *base, lam_submission *submission)
{
    struct direct_queue *queue = (struct direct_queue *)base;
    lam_submission_end(submission, channels_of(base->device));
    queue->after[submission->channel] = submission->number;
    queue->last = submission->channel;
    pthread_mutex_unlock(&queue->lock);
}

lam_status lam_direct_await(lam_queue *base, lam_event *awaited, lam_error *err)
{
    (void)err;
    struct direct_queue *queue = (struct direct_queue *)base;
    const struct direct_event *event = (struct direct_event *)awaited;
    pthread_mutex_lock(&queue->lock);
    if (event->number > queue->after[event->channel])
        queue->after[event->channel] = event->number;
    pthread_mutex_unlock(&queue->lock);
    return LAM_OK;
}

/* Has a kernel copy the whole blocks of a long span, if the build holds one for this chip. */
static lam_status move(lam_queue *queue, lam_span to, lam_span from, int64_t *moved, lam_error *err)
{
    static const lam_kernel vectors = {"lam_move_vectors", &lam_module_move, 256},
                            bytes = {"lam_move_bytes", &lam_module_move, 256};
    const lam_launch launch = {(to.offset | from.offset) % 16 ? &bytes : &vectors, to.bytes / MOVE_BYTES,
                               .args = {{to, LAM_WRITE}, {from, LAM_READ}}};
    if (to.bytes < LEAST_MOVE_BYTES || !lam_direct_device(queue->device)->has_mover)
        return LAM_OK;
    *moved = launch.blocks * MOVE_BYTES;
    return lam_launch_bare(queue, &launch, err);
}

lam_status lam_direct_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err)
{
    const lam_channel_id wanted = from.buffer->host ? LAM_CHANNEL_UPLOAD
                                  : to.buffer->host ? LAM_CHANNEL_DOWNLOAD
                                                    : LAM_CHANNEL_COMPUTE;
    int64_t at = 0;
    if (wanted == LAM_CHANNEL_COMPUTE)
        LAM_TRY(move(queue, to, from, &at, err));
    for (; at < to.bytes; at += PIECE_BYTES) {
        lam_submission submission;
        LAM_TRY(lam_direct_begin(queue, wanted, &submission, err));
        lam_commands_copy(&submission.commands, lam_direct_address(to) + at, lam_direct_address(from) + at,
                          (uint32_t)lam_min(to.bytes - at, PIECE_BYTES));
        lam_direct_end(queue, &submission);
    }
    return LAM_OK;
}

lam_status lam_direct_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err)
{
    for (int64_t at = 0; at < span.bytes; at += PIECE_BYTES) {
        lam_submission submission;
        LAM_TRY(lam_direct_begin(queue, LAM_CHANNEL_COMPUTE, &submission, err));
        lam_commands_fill(&submission.commands, lam_direct_address(span) + at, word,
                          (uint32_t)(lam_min(span.bytes - at, PIECE_BYTES) / 4));
        lam_direct_end(queue, &submission);
    }
    return LAM_OK;
}

/* ---- Events ---- */

/* An event's place can be taken again at once: each stamp there is one channel's, which writes in order. */
lam_status lam_direct_event_create(lam_event *event, lam_error *err)
{
    struct direct_device *device = lam_direct_device(event->device);
    for (size_t place = 0; place < LAM_DIRECT_EVENTS; place++) {
        if (!atomic_exchange(&device->has_event[place], true)) {
            ((struct direct_event *)event)->stamps =
                (struct direct_stamp *)device->stamps.at.start + place * LAM_CHANNEL_COUNT;
            return LAM_OK;
        }
    }
    return lam_fail(err, LAM_ERR_MEMORY, "it has room for %d events", LAM_DIRECT_EVENTS);
}

void lam_direct_event_destroy(lam_event *event)
{
    struct direct_device *device = lam_direct_device(event->device);
    const struct direct_stamp *stamps = ((struct direct_event *)event)->stamps;
    if (stamps)
        device->has_event[(stamps - (struct direct_stamp *)device->stamps.at.start) / LAM_CHANNEL_COUNT] =
            false;
}

lam_status lam_direct_event_record(lam_event *base, lam_queue *queue, lam_error *err)
{
    struct direct_event *event = (struct direct_event *)base;
    lam_submission submission;
    LAM_TRY(lam_direct_begin(queue, LAM_CHANNEL_ANY, &submission, err));
    event->channel = submission.channel;
    event->number = submission.number;
    submission.has_work = false;
    lam_commands_stamp(&submission.commands, (uintptr_t)&event->stamps[event->channel], event->number);
    lam_direct_end(queue, &submission);
    return LAM_OK;
}

/* The notifier comes last: work that faulted may seem to have ended. */
lam_status lam_direct_event_poll(lam_event *base, bool *passed, lam_error *err)
{
    const struct direct_event *event = (struct direct_event *)base;
    const lam_channels *channels = channels_of(base->device);
    *passed = lam_channel_has_passed(channels, event->channel, event->number) &&
              event->stamps[event->channel].number == event->number;
    return lam_channels_check(channels, err);
}

lam_status lam_direct_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err)
{
    const struct direct_event *first = (struct direct_event *)from, *second = (struct direct_event *)to;
    const struct direct_stamp *start = &first->stamps[first->channel],
                              *end = &second->stamps[second->channel];
    LAM_REQUIRE(start->number == first->number && end->number == second->number, err,
                "timing needs events that have passed");
    *seconds = 1e-9 * (double)(int64_t)(end->nanoseconds - start->nanoseconds);
    return LAM_OK;
}
