/* The checked layer: queues, events and every wait. */
#include <math.h>
#include <stdlib.h>

#include "core/fork.h"
#include "gpu/backend.h"
#include "gpu/pace.h"

/* How long a queue's last work may take to end: on a sound device, and on a lost one. */
static const double drain_seconds = 60, grace_seconds = 1;

/* How soon a blocked wait sees that it should stop. */
static const double slice_seconds = 0.01;

static lam_status miss_deadline(lam_device *device, double seconds, lam_error *err)
{
    lam_error cause;
    lam_error_set(&cause, LAM_ERR_DEVICE,
                  "no answer within %.3g s; check the driver, or choose another with --devices or --backend",
                  seconds);
    return lam_device_outcome(device, LAM_ERR_DEVICE, &cause, err);
}

/* ---- Queues ---- */

lam_status lam_queue_create(lam_device *device, lam_queue **out, lam_error *err)
{
    *out = NULL;
    LAM_TRY(lam_device_check(device, err));
    lam_queue *queue = calloc(1, device->backend->queue_size);
    if (!queue)
        return lam_fail_memory(err, "a queue");
    queue->device = device;

    lam_error cause;
    const lam_status status = device->backend->queue_create(queue, &cause);
    if (status) {
        device->backend->queue_destroy(queue);
        free(queue);
        return lam_device_outcome(device, status, &cause, err);
    }
    pthread_mutex_lock(&device->lock);
    queue->next = device->queues;
    device->queues = queue;
    pthread_mutex_unlock(&device->lock);
    *out = queue;
    return LAM_OK;
}

static bool stop_all_queues(const lam_device *device)
{
    bool have_ended = true;
    for (lam_queue *queue = device->queues; queue; queue = queue->next)
        have_ended &= device->backend->queue_stop(queue);
    return have_ended;
}

/* Drivers wait for running work before they free anything, and a hung kernel never ends. */
bool lam_device_may_release(lam_device *device)
{
    if (!lam_device_is_lost(device))
        return true;
    if (device->generation != lam_fork_generation())
        return false;
    pthread_mutex_lock(&device->lock);
    if (!device->is_stopped) {
        lam_pace pace = lam_pace_start();
        while ((device->is_abandoned = !stop_all_queues(device)) && pace.waited < grace_seconds)
            lam_pace_rest(&pace);
        lam_pace_end(&pace);
        device->is_stopped = true;
    }
    const bool may_release = !device->is_abandoned;
    pthread_mutex_unlock(&device->lock);
    return may_release;
}

static bool stop_queue(lam_queue *queue)
{
    pthread_mutex_lock(&queue->device->lock);
    const bool has_ended = queue->device->backend->queue_stop(queue);
    pthread_mutex_unlock(&queue->device->lock);
    return has_ended;
}

void lam_queue_destroy(lam_queue *queue)
{
    if (!queue)
        return;
    lam_device *device = queue->device;
    lam_pace pace = lam_pace_start();
    while (!lam_device_is_lost(device) && !stop_queue(queue)) {
        if (pace.waited > drain_seconds)
            miss_deadline(device, drain_seconds, NULL);
        lam_pace_rest(&pace);
    }
    lam_pace_end(&pace);
    if (!lam_device_may_release(device))
        return;

    pthread_mutex_lock(&device->lock);
    lam_queue **link = &device->queues;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    pthread_mutex_unlock(&device->lock);
    device->backend->queue_destroy(queue);
    free(queue);
}

lam_status lam_queue_await(lam_queue *queue, lam_event *event, lam_error *err)
{
    lam_device *device = queue->device;
    LAM_REQUIRE(event->device == device, err, "a queue awaits another device's event");
    LAM_TRY(lam_device_check(device, err));
    if (!event->is_recorded)
        return LAM_OK;
    lam_error cause;
    return lam_device_outcome(device, device->backend->await(queue, event, &cause), &cause, err);
}

lam_status lam_queue_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err)
{
    lam_device *device = queue->device;
    LAM_REQUIRE(lam_span_is_on(to, device) && lam_span_is_on(from, device), err,
                "a copy reaches outside its device's buffers");
    LAM_REQUIRE(to.bytes == from.bytes, err, "a copy of %lld bytes into %lld", (long long)from.bytes,
                (long long)to.bytes);
    LAM_REQUIRE(!lam_spans_overlap(to, from), err, "a copy's spans overlap");
    LAM_REQUIRE(to.buffer->memory == LAM_MEMORY_DEVICE || from.buffer->memory == LAM_MEMORY_DEVICE, err,
                "a copy has neither end in device memory");
    LAM_TRY(lam_device_check(device, err));
    if (to.bytes == 0)
        return LAM_OK;
    lam_error cause;
    return lam_device_outcome(device, device->backend->copy(queue, to, from, &cause), &cause, err);
}

lam_status lam_queue_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err)
{
    lam_device *device = queue->device;
    LAM_REQUIRE(lam_span_is_on(span, device) && span.buffer->memory == LAM_MEMORY_DEVICE, err,
                "a fill reaches outside its device's memory");
    LAM_REQUIRE(span.offset % 4 == 0 && span.bytes % 4 == 0, err, "a fill is not of whole words");
    LAM_TRY(lam_device_check(device, err));
    if (span.bytes == 0)
        return LAM_OK;
    lam_error cause;
    return lam_device_outcome(device, device->backend->fill(queue, span, word, &cause), &cause, err);
}

/* ---- Events ---- */

lam_status lam_event_create(lam_device *device, lam_event **out, lam_error *err)
{
    *out = NULL;
    LAM_TRY(lam_device_check(device, err));
    lam_event *event = calloc(1, device->backend->event_size);
    if (!event)
        return lam_fail_memory(err, "an event");
    event->device = device;

    lam_error cause;
    const lam_status status =
        device->backend->event_create ? device->backend->event_create(event, &cause) : LAM_OK;
    if (lam_device_outcome(device, status, &cause, err))
        lam_event_destroy(event);
    else
        *out = event;
    return status;
}

void lam_event_destroy(lam_event *event)
{
    if (event && lam_device_may_release(event->device))
        event->device->backend->event_destroy(event);
    free(event);
}

lam_status lam_event_record(lam_event *event, lam_queue *queue, lam_error *err)
{
    lam_device *device = event->device;
    LAM_REQUIRE(queue->device == device, err, "an event is recorded in another device's queue");
    LAM_TRY(lam_device_check(device, err));
    lam_error cause;
    LAM_TRY(lam_device_outcome(device, device->backend->event_record(event, queue, &cause), &cause, err));
    event->is_recorded = true;
    return LAM_OK;
}

/* Blocks for up to `seconds`, if that is more than 0. */
static lam_status look_at(lam_event *event, double seconds, bool *passed, lam_error *err)
{
    lam_device *device = event->device;
    *passed = false;
    LAM_TRY(lam_device_check(device, err));
    if (!event->is_recorded) {
        *passed = true;
        return LAM_OK;
    }
    lam_error cause;
    const lam_status status = seconds > 0 ? device->backend->event_wait(event, seconds, passed, &cause)
                                          : device->backend->event_poll(event, passed, &cause);
    LAM_TRY(lam_device_outcome(device, status, &cause, err));

    /* If the device was lost meanwhile, the event may have passed because its work was dropped. */
    return lam_device_check(device, err);
}

lam_status lam_event_poll(lam_event *event, bool *passed, lam_error *err)
{
    return look_at(event, 0, passed, err);
}

static lam_status wait_for(lam_event *event, lam_deadline deadline, lam_pace *pace, lam_error *err)
{
    const bool can_block = event->device->backend->event_wait;
    for (;;) {
        const double left = deadline.seconds - pace->waited;
        bool passed;
        LAM_TRY(look_at(event, can_block ? fmin(left, slice_seconds) : 0, &passed, err));
        if (passed)
            return LAM_OK;
        LAM_TRY(lam_check_stop(deadline.stop, err));
        if (!(left > 0))
            return miss_deadline(event->device, deadline.seconds, err);
        if (can_block)
            lam_pace_tick(pace);
        else
            lam_pace_rest(pace);
    }
}

lam_status lam_event_wait(lam_event *event, lam_deadline deadline, lam_error *err)
{
    lam_pace pace = lam_pace_start();
    const lam_status status = wait_for(event, deadline, &pace, err);
    lam_pace_end(&pace);
    return status;
}

lam_status lam_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err)
{
    lam_device *device = from->device;
    *seconds = 0;
    LAM_REQUIRE(to->device == device && from->is_recorded && to->is_recorded, err,
                "timing needs two recorded events of one device");
    LAM_TRY(lam_device_check(device, err));
    lam_error cause;
    return lam_device_outcome(device, device->backend->event_seconds(from, to, seconds, &cause), &cause, err);
}
