/* The checked layer: what other libraries own. */
#include "gpu/foreign.h"

#include <stdlib.h>

#include "gpu/backend.h"
#include "gpu/inherit.h"

lam_status lam_backend_locate(const lam_backend *backend, void *address, int64_t bytes, int *index,
                              lam_error *err)
{
    if (!backend->foreign)
        return lam_fail(err, LAM_ERR_USAGE, "%s takes no device memory; set backend to \"cuda\", or to NULL",
                        backend->name);
    LAM_TRY(lam_backend_check_fork(backend, err));
    return backend->foreign->locate(backend, address, bytes, index, err);
}

lam_status lam_buffer_import(lam_device *device, void *address, int64_t bytes, lam_buffer **out,
                             lam_error *err)
{
    *out = NULL;
    LAM_TRY(lam_device_check(device, err));
    lam_buffer *buffer = calloc(1, device->backend->buffer_size);
    if (!buffer)
        return lam_fail_memory(err, "a buffer");
    *buffer = (lam_buffer){.device = device, .memory = LAM_MEMORY_DEVICE, .bytes = bytes, .is_foreign = true};
    lam_error cause;
    const lam_status status =
        lam_device_outcome(device, device->backend->foreign->import(buffer, address, &cause), &cause, err);
    if (status)
        lam_buffer_destroy(buffer);
    else
        *out = buffer;
    return status;
}

lam_status lam_event_record_foreign(lam_event *event, void *stream, lam_error *err)
{
    lam_device *device = event->device;
    LAM_TRY(lam_device_check(device, err));
    lam_error cause;
    LAM_TRY(lam_device_outcome(device, device->backend->foreign->record(event, stream, &cause), &cause, err));
    event->is_recorded = true;
    return LAM_OK;
}
