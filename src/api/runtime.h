/* What the files of the public runtime share. */
#ifndef LAM_API_RUNTIME_H
#define LAM_API_RUNTIME_H

#include "gpu/device.h"
#include "lamella/runtime.h"

struct lam_runtime {
    lam_device *device;
    lam_queue *queue, *download; /* empty between calls */
    lam_event *event;
    char name[192];
    lam_runtime_buffer *buffers;
    lam_runtime_module *modules;
    struct {
        lam_runtime_buffer *table, *host_table, *packed, *bounce;
    } gather; /* among `buffers`, once needed */
};

struct lam_runtime_buffer {
    lam_runtime *runtime;
    lam_runtime_buffer *next, **link; /* `link` is what points here */
    lam_place place;
    lam_span span;
};

/* lam_runtime_open(), also for a back end that has no public name. */
lam_status lam_runtime_open_on(const lam_backend *backend, int index, lam_runtime **out, lam_error *err);

/* For work that moves this much. */
lam_deadline lam_runtime_deadline(int64_t bytes);

/* Empties a queue, also after a failure, so that the caller may destroy any buffer. Passes on `status`. */
lam_status lam_runtime_finish(lam_runtime *runtime, lam_queue *queue, lam_status status,
                              lam_deadline deadline, lam_error *err);

#endif
