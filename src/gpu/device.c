/* The checked layer: back ends, devices and their memory. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "core/fork.h"
#include "gpu/backend.h"
#include "gpu/inherit.h"

/* ---- Back ends ---- */

const lam_backend *lam_backend_at(int index)
{
    static const lam_backend *const all[] = {&lam_backend_cuda, &lam_backend_opencl, &lam_backend_direct,
                                             &lam_backend_cpu};
    return index >= 0 && index < (int)(sizeof all / sizeof all[0]) ? all[index] : NULL;
}

const char *lam_backend_name(const lam_backend *backend)
{
    return backend->name;
}

bool lam_backend_is_automatic(const lam_backend *backend)
{
    return !backend->is_only_by_name;
}

lam_status lam_backend_find(const char *name, const lam_backend **out, lam_error *err)
{
    char valid[128] = "auto";
    for (int i = 0; (*out = lam_backend_at(i)); i++) {
        if (strcmp(name, (*out)->name) == 0)
            return LAM_OK;
        lam_append(valid, sizeof valid, ", %s", (*out)->name);
    }
    if (strcmp(name, "auto") == 0)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_USAGE, "unknown back end '%s'; choose one of %s", name, valid);
}

lam_status lam_backend_list(const lam_backend *backend, lam_device_info devices[LAM_MAX_DEVICES], int *count,
                            lam_error *err)
{
    memset(devices, 0, LAM_MAX_DEVICES * sizeof *devices);
    *count = 0;
    LAM_TRY(lam_backend_check_fork(backend, err));
    lam_error cause;
    lam_backend_note_start(backend);
    const lam_status status = backend->list(backend, devices, count, &cause);
    lam_backend_note_outcome(backend, status ? NULL : devices);
    if (status) {
        *count = 0;
        return lam_fail(err, LAM_ERR_BACKEND, "%s", cause.message);
    }
    for (int i = 0; i < *count; i++) {
        devices[i].backend = backend->name;
        devices[i].index = i;
    }
    return LAM_OK;
}

/* ---- Devices ---- */

lam_status lam_device_check(lam_device *device, lam_error *err)
{
    if (!lam_device_is_lost(device))
        return LAM_OK;
    if (device->generation != lam_fork_generation()) {
        LAM_TRY(lam_backend_check_fork(device->backend, err));
        return lam_fail(err, LAM_ERR_BACKEND,
                        "the device was opened before this process was forked; open it again");
    }
    if (err)
        *err = device->loss;
    return LAM_ERR_DEVICE;
}

lam_status lam_device_outcome(lam_device *device, lam_status status, lam_error *cause, lam_error *err)
{
    if (status == LAM_OK)
        return LAM_OK;
    lam_error_prefix(cause, "%s device %d (%s)", device->info.backend, device->info.index, device->info.name);
    if (status == LAM_ERR_DEVICE) {
        pthread_mutex_lock(&device->lock);
        if (!lam_device_is_lost(device))
            device->loss = *cause;
        atomic_store(&device->is_lost, true);
        pthread_mutex_unlock(&device->lock);
    }
    if (err)
        *err = *cause;
    return status;
}

lam_status lam_device_open(const lam_backend *backend, int index, int threads, lam_device **out,
                           lam_error *err)
{
    *out = NULL;
    lam_device_info devices[LAM_MAX_DEVICES];
    int count;
    lam_error cause;
    if (lam_backend_list(backend, devices, &count, &cause))
        return lam_fail(err, LAM_ERR_BACKEND, "back end %s cannot start: %s", backend->name, cause.message);
    if (index < 0 || index >= count)
        return lam_fail(err, LAM_ERR_USAGE,
                        "back end %s has no device %d; the last is %d (see `lamella devices`)", backend->name,
                        index, count - 1);

    lam_device *device = calloc(1, backend->device_size);
    if (!device)
        return lam_fail_memory(err, "a device");
    device->backend = backend;
    device->info = devices[index];
    device->generation = lam_fork_generation();
    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->load_lock, NULL);

    const lam_status status = backend->open(device, threads > 0 ? threads : 1, &cause);
    if (lam_device_outcome(device, status, &cause, err)) {
        lam_device_close(device);
        return status;
    }
    *out = device;
    return LAM_OK;
}

void lam_device_close(lam_device *device)
{
    if (!device || !lam_device_may_release(device))
        return;
    assert(!device->queues);
    lam_device_unload_ffts(device);
    lam_device_unload_kernels(device);
    device->backend->close(device);
    pthread_mutex_destroy(&device->load_lock);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

const lam_device_info *lam_device_describe(const lam_device *device)
{
    return &device->info;
}

bool lam_device_is_lost(const lam_device *device)
{
    return atomic_load(&device->is_lost) || device->generation != lam_fork_generation();
}

lam_status lam_device_confirm(lam_device *device, lam_error *err)
{
    LAM_TRY(lam_device_check(device, err));
    if (!device->info.reports_late)
        return LAM_OK;
    lam_error cause;
    return lam_device_outcome(device, device->backend->confirm(device, &cause), &cause, err);
}

lam_status lam_device_free_bytes(lam_device *device, int64_t *bytes, lam_error *err)
{
    *bytes = 0;
    LAM_TRY(lam_device_check(device, err));
    lam_error cause;
    return lam_device_outcome(device, device->backend->free_bytes(device, bytes, &cause), &cause, err);
}

/* ---- Memory ---- */

static lam_status allocate(lam_buffer *buffer, lam_error *err)
{
    const lam_device *device = buffer->device;
    const bool is_pinned = buffer->memory == LAM_MEMORY_PINNED;
    const lam_status status = device->backend->buffer_create(buffer, err);
    if (status != LAM_ERR_MEMORY)
        return status;
    return lam_fail(err, status, "cannot allocate %s of %s memory (%s); lower %s",
                    lam_bytes_label(buffer->bytes).text, is_pinned ? "pinned host" : "device", err->message,
                    is_pinned ? "--host-memory" : "--memory");
}

lam_status lam_buffer_create(lam_device *device, lam_memory memory, int64_t bytes, lam_buffer **out,
                             lam_error *err)
{
    *out = NULL;
    LAM_REQUIRE(bytes > 0, err, "a buffer of %lld bytes", (long long)bytes);
    LAM_TRY(lam_device_check(device, err));
    lam_error cause;
    if (memory == LAM_MEMORY_DEVICE && bytes > device->info.max_buffer_bytes) {
        lam_error_set(&cause, LAM_ERR_MEMORY,
                      "cannot allocate %s: a buffer holds at most %lldM; lower --memory",
                      lam_bytes_label(bytes).text, (long long)(device->info.max_buffer_bytes >> 20));
        return lam_device_outcome(device, LAM_ERR_MEMORY, &cause, err);
    }

    lam_buffer *buffer = calloc(1, device->backend->buffer_size);
    if (!buffer)
        return lam_fail_memory(err, "a buffer");
    *buffer = (lam_buffer){.device = device, .memory = memory, .bytes = bytes};
    const lam_status status = lam_device_outcome(device, allocate(buffer, &cause), &cause, err);
    if (status)
        lam_buffer_destroy(buffer);
    else
        *out = buffer;
    return status;
}

void lam_buffer_destroy(lam_buffer *buffer)
{
    if (buffer && lam_device_may_release(buffer->device))
        buffer->device->backend->buffer_destroy(buffer);
    free(buffer);
}

lam_span lam_buffer_span(lam_buffer *buffer)
{
    return (lam_span){buffer, 0, buffer->bytes};
}

lam_span lam_span_part(lam_span span, int64_t offset, int64_t bytes)
{
    assert(offset >= 0 && bytes >= 0 && offset <= span.bytes - bytes);
    return (lam_span){span.buffer, span.offset + offset, bytes};
}

void *lam_span_host(lam_span span, lam_access access)
{
    const lam_device *device = span.buffer->device;
    assert(span.buffer->memory == LAM_MEMORY_PINNED || device->info.is_host_memory);
    assert(lam_span_is_on(span, device));
    if (device->backend->on_host_access)
        device->backend->on_host_access(span, access);
    return span.buffer->host + span.offset;
}

bool lam_span_is_on(lam_span span, const lam_device *device)
{
    return span.buffer && span.buffer->device == device && span.offset >= 0 && span.bytes >= 0 &&
           span.offset <= span.buffer->bytes - span.bytes;
}

bool lam_spans_overlap(lam_span a, lam_span b)
{
    return a.buffer == b.buffer && a.bytes > 0 && b.bytes > 0 && a.offset < b.offset + b.bytes &&
           b.offset < a.offset + a.bytes;
}
