/* Device memory and streams that another library in the process owns. */
#ifndef LAM_GPU_FOREIGN_H
#define LAM_GPU_FOREIGN_H

#include "gpu/device.h"

/* The index of the device that holds all of these bytes. LAM_ERR_USAGE, with the bare reason, if none does.
 */
lam_status lam_backend_locate(const lam_backend *backend, void *address, int64_t bytes, int *index,
                              lam_error *err);

/* A buffer over bytes that were located on this device. It has their alignment, and does not free them. */
lam_status lam_buffer_import(lam_device *device, void *address, int64_t bytes, lam_buffer **out,
                             lam_error *err);

/* As lam_event_record(), in the other library's stream. */
lam_status lam_event_record_foreign(lam_event *event, void *stream, lam_error *err);

#endif
