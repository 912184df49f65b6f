/* The public runtime: devices, buffers and copies. A caller's mistake is caught here, in the caller's words.
 */
#include "api/runtime.h"

#include <inttypes.h>
#include <stdlib.h>

#include "api/context.h"
#include "core/host.h"
#include "gpu/inherit.h"

/* A wait fails after this long, plus the time that its bytes would take at a crawl. */
#define PATIENCE_SECONDS 60
#define CRAWL_BYTES_A_SECOND 1e7

/* ---- Devices ---- */

static lam_status start(lam_runtime *runtime, const lam_backend *backend, int index, lam_error *err)
{
    LAM_TRY(lam_device_open(backend, index, lam_host_threads(), &runtime->device, err));
    const lam_device_info *info = lam_device_describe(runtime->device);
    lam_format(runtime->name, sizeof runtime->name, "%s device %d (%s)", info->backend, index, info->name);
    LAM_TRY(lam_queue_create(runtime->device, &runtime->queue, err));
    LAM_TRY(lam_queue_create(runtime->device, &runtime->download, err));
    return lam_event_create(runtime->device, &runtime->event, err);
}

lam_status lam_runtime_open_on(const lam_backend *backend, int index, lam_runtime **out, lam_error *err)
{
    lam_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return lam_fail_memory(err, "a runtime");
    const lam_status status = start(runtime, backend, index, err);
    if (status)
        lam_runtime_close(runtime);
    else
        *out = runtime;
    return status;
}

static const lam_backend *first_choice(void)
{
    lam_device_info found[LAM_MAX_DEVICES];
    int i = 0, count;
    while (lam_backend_at(i + 1) &&
           (!lam_backend_is_automatic(lam_backend_at(i)) ||
            lam_backend_list(lam_backend_at(i), found, &count, NULL) || !lam_auto_takes(&found[0])))
        i++;
    return lam_backend_at(i);
}

lam_status lam_runtime_open(const char *backend, int index, lam_runtime **out, lam_error *err)
{
    if (!out)
        return lam_fail(err, LAM_ERR_USAGE, "lam_runtime_open: out is NULL");
    *out = NULL;
    if (!backend)
        return lam_fail(err, LAM_ERR_USAGE, "lam_runtime_open: backend is NULL; name one, or pass \"auto\"");
    const lam_backend *named;
    LAM_TRY(lam_backend_find(backend, &named, err));
    const lam_backend *chosen = named ? named : first_choice();
    LAM_TRY(lam_backend_check_fork(named, err));
    return lam_runtime_open_on(chosen, index, out, err);
}

void lam_runtime_close(lam_runtime *runtime)
{
    if (!runtime)
        return;
    lam_queue_destroy(runtime->queue);
    lam_queue_destroy(runtime->download);
    for (lam_runtime_buffer *buffer = runtime->buffers, *next; buffer; buffer = next) {
        next = buffer->next;
        lam_runtime_buffer_destroy(buffer);
    }
    while (runtime->modules)
        lam_runtime_module_destroy(runtime->modules);
    lam_event_destroy(runtime->event);
    lam_device_close(runtime->device);
    free(runtime);
}

const char *lam_runtime_name(const lam_runtime *runtime)
{
    return runtime ? runtime->name : "no device";
}

lam_status lam_runtime_confirm(lam_runtime *runtime, lam_error *err)
{
    if (!runtime)
        return lam_fail(err, LAM_ERR_USAGE, "lam_runtime_confirm: runtime is NULL");
    return lam_device_confirm(runtime->device, err);
}

lam_deadline lam_runtime_deadline(int64_t bytes)
{
    return (lam_deadline){PATIENCE_SECONDS + (double)bytes / CRAWL_BYTES_A_SECOND};
}

lam_status lam_runtime_finish(lam_runtime *runtime, lam_queue *queue, lam_status status,
                              lam_deadline deadline, lam_error *err)
{
    lam_error *report = status ? NULL : err;
    lam_status waited = lam_event_record(runtime->event, queue, report);
    if (!waited)
        waited = lam_event_wait(runtime->event, deadline, report);
    return status ? status : waited;
}

/* ---- Memory ---- */

/* The device layer's own message would advise an option of the command. */
static lam_status allocate(const lam_runtime *runtime, lam_place place, int64_t bytes, lam_buffer **out,
                           lam_error *err)
{
    const lam_memory memory = place == LAM_ON_HOST ? LAM_MEMORY_PINNED : LAM_MEMORY_DEVICE;
    const int64_t most = place == LAM_ON_HOST ? lam_host_total_bytes()
                                              : lam_device_describe(runtime->device)->max_buffer_bytes;
    const char *kind = place == LAM_ON_HOST ? "pinned host" : "device";
    if (bytes > most)
        return lam_fail(err, LAM_ERR_MEMORY,
                        "%s: a buffer of %s memory holds at most %" PRId64 " bytes, not %" PRId64
                        "; work in smaller parts",
                        runtime->name, kind, most, bytes);
    const lam_status status = lam_buffer_create(runtime->device, memory, lam_max(bytes, 1), out, err);
    if (status != LAM_ERR_MEMORY)
        return status;
    return lam_fail(err, status, "%s: cannot allocate %s of %s memory; free some, or work in smaller parts",
                    runtime->name, lam_bytes_label(bytes).text, kind);
}

lam_status lam_runtime_buffer_create(lam_runtime *runtime, lam_place place, int64_t bytes,
                                     lam_runtime_buffer **out, lam_error *err)
{
    if (out)
        *out = NULL;
    if (!runtime || !out)
        return lam_fail(err, LAM_ERR_USAGE, "lam_runtime_buffer_create: %s is NULL", out ? "runtime" : "out");
    if (place != LAM_ON_DEVICE && place != LAM_ON_HOST)
        return lam_fail(err, LAM_ERR_USAGE,
                        "lam_runtime_buffer_create: place %d is unknown; use LAM_ON_DEVICE or LAM_ON_HOST",
                        place);
    if (bytes < 0)
        return lam_fail(err, LAM_ERR_USAGE, "lam_runtime_buffer_create: bytes is %" PRId64 "; use 0 or more",
                        bytes);

    lam_buffer *memory;
    LAM_TRY(allocate(runtime, place, bytes, &memory, err));
    lam_runtime_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        lam_buffer_destroy(memory);
        return lam_fail_memory(err, "a buffer");
    }
    *buffer = (lam_runtime_buffer){runtime, runtime->buffers, &runtime->buffers, place, {memory, 0, bytes}};
    if (buffer->next)
        buffer->next->link = &buffer->next;
    *out = runtime->buffers = buffer;
    return LAM_OK;
}

void lam_runtime_buffer_destroy(lam_runtime_buffer *buffer)
{
    if (!buffer)
        return;
    *buffer->link = buffer->next;
    if (buffer->next)
        buffer->next->link = buffer->link;
    lam_buffer_destroy(buffer->span.buffer);
    free(buffer);
}

void *lam_runtime_buffer_data(const lam_runtime_buffer *buffer)
{
    return buffer && buffer->place == LAM_ON_HOST ? lam_span_host(buffer->span, LAM_WRITE) : NULL;
}

static lam_status check_range(const char *name, const lam_runtime_buffer *buffer, int64_t offset,
                              int64_t bytes, lam_error *err)
{
    if (!buffer)
        return lam_fail(err, LAM_ERR_USAGE, "lam_runtime_copy: %s is NULL", name);
    if (offset < 0 || bytes < 0 || offset > buffer->span.bytes - bytes)
        return lam_fail(err, LAM_ERR_USAGE,
                        "lam_runtime_copy: %" PRId64 " bytes at offset %" PRId64
                        " do not lie within `%s`, which holds %" PRId64,
                        bytes, offset, name, buffer->span.bytes);
    return LAM_OK;
}

lam_status lam_runtime_copy(lam_runtime_buffer *to, int64_t to_offset, const lam_runtime_buffer *from,
                            int64_t from_offset, int64_t bytes, lam_error *err)
{
    LAM_TRY(check_range("to", to, to_offset, bytes, err));
    LAM_TRY(check_range("from", from, from_offset, bytes, err));
    if (to->runtime != from->runtime)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "lam_runtime_copy: the buffers belong to two runtimes; go through a host buffer of each");
    if (to->place == LAM_ON_HOST && from->place == LAM_ON_HOST)
        return lam_fail(err, LAM_ERR_USAGE, "lam_runtime_copy: both buffers are on the host; use memcpy()");
    if (to == from && imaxabs(to_offset - from_offset) < bytes)
        return lam_fail(err, LAM_ERR_USAGE,
                        "lam_runtime_copy: the ranges overlap; go through another buffer");

    const lam_status status = lam_queue_copy(to->runtime->queue, lam_span_part(to->span, to_offset, bytes),
                                             lam_span_part(from->span, from_offset, bytes), err);
    return lam_runtime_finish(to->runtime, to->runtime->queue, status, lam_runtime_deadline(bytes), err);
}
