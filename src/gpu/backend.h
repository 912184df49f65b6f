/* What a back end provides. Only src/gpu and the simulated device include this.
 *
 * A back end's objects start with the structs below. The checked layer allocates them, zeroed and with the
 * base filled in, and frees them. A destroy function is also called on an object whose creation failed.
 * Arguments arrive valid and not empty, and nothing but a destroy function is called on a lost device.
 * LAM_ERR_DEVICE from any call loses the device. Messages name neither the back end nor the device. */
#ifndef LAM_GPU_BACKEND_H
#define LAM_GPU_BACKEND_H

#include <pthread.h>

#include "gpu/texture.h"

typedef struct lam_fft_engine lam_fft_engine;         /* gpu/fft_engine.h */
typedef struct lam_program_engine lam_program_engine; /* gpu/program_engine.h */

struct lam_device {
    const lam_backend *backend;
    lam_device_info info;

    pthread_mutex_t lock; /* over the next four */
    lam_queue *queues;
    lam_error loss;
    bool is_stopped;   /* lost, and its queues have been told */
    bool is_abandoned; /* lost with work still running: nothing of it may be freed */
    atomic_bool is_lost;
    int generation; /* of the process that opened it: to a child it is lost, and abandoned */

    pthread_mutex_t load_lock;
    struct loaded_module *modules;
    _Atomic(struct loaded_kernel *) kernels;
    _Atomic(struct lam_fft_plan *) ffts;
};

struct lam_buffer {
    lam_device *device;
    lam_memory memory;
    int64_t bytes;
    char *host;      /* set by the back end wherever the host can reach the memory */
    bool is_foreign; /* buffer_destroy() leaves the memory to its owner */
};

struct lam_queue {
    lam_device *device;
    lam_queue *next;
};

struct lam_event {
    lam_device *device;
    bool is_recorded; /* the back end sees no wait for an event that never was */
};

struct lam_texture {
    lam_device *device;
    lam_texels texels; /* with values where the host runs the kernels */
};

/* As lam_queue_load_texture() takes it. */
typedef struct lam_texel_source {
    lam_span span;
    int64_t pitch, rows;
} lam_texel_source;

/* Behind the functions of gpu/foreign.h. */
typedef struct lam_foreign {
    lam_status (*locate)(const lam_backend *self, void *address, int64_t bytes, int *index, lam_error *err);
    lam_status (*import)(lam_buffer *buffer, void *address, lam_error *err);
    lam_status (*record)(lam_event *event, void *stream, lam_error *err);
} lam_foreign;

struct lam_backend {
    const char *name;
    bool is_only_by_name;
    size_t device_size, buffer_size, queue_size, event_size, texture_size;
    const lam_fft_engine *fft;
    const lam_foreign *foreign;         /* optional */
    bool has_no_driver;                 /* so a child of fork() can start it anew */
    const lam_program_engine *programs; /* optional */

    /* Fills in all but `backend` and `index`, in zeroed structs. */
    lam_status (*list)(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err);
    lam_status (*open)(lam_device *device, int threads, lam_error *err);
    void (*close)(lam_device *device);
    lam_status (*confirm)(lam_device *device, lam_error *err); /* where info.reports_late */
    lam_status (*free_bytes)(lam_device *device, int64_t *bytes, lam_error *err);

    lam_status (*buffer_create)(lam_buffer *buffer, lam_error *err);
    void (*buffer_destroy)(lam_buffer *buffer);

    /* Optional where the device's textures have no sides. */
    lam_status (*texture_create)(lam_texture *texture, lam_error *err);
    void (*texture_destroy)(lam_texture *texture);
    lam_status (*texture_load)(lam_queue *queue, lam_texture *to, lam_texel_source from, lam_error *err);

    lam_status (*queue_create)(lam_queue *queue, lam_error *err);
    /* Drops what can be dropped, and says whether the rest has ended. Called until it has; never blocks. */
    bool (*queue_stop)(lam_queue *queue);
    void (*queue_destroy)(lam_queue *queue);
    lam_status (*await)(lam_queue *queue, lam_event *event, lam_error *err);
    lam_status (*copy)(lam_queue *queue, lam_span to, lam_span from, lam_error *err);
    lam_status (*fill)(lam_queue *queue, lam_span span, uint32_t word, lam_error *err);

    lam_status (*event_create)(lam_event *event, lam_error *err); /* optional */
    void (*event_destroy)(lam_event *event);
    lam_status (*event_record)(lam_event *event, lam_queue *queue, lam_error *err);
    lam_status (*event_poll)(lam_event *event, bool *passed, lam_error *err);
    /* Optional, in place of polling. Returns when the event passes, or after `seconds`. */
    lam_status (*event_wait)(lam_event *event, double seconds, bool *passed, lam_error *err);
    lam_status (*event_seconds)(lam_event *from, lam_event *to, double *seconds, lam_error *err);

    /* Optional where the device runs CPU kernels; launch() then gets a NULL `entry`. */
    lam_status (*module_load)(lam_device *device, const lam_module *source, void **module, lam_error *err);
    void (*module_unload)(lam_device *device, void *module);
    lam_status (*entry_load)(lam_device *device, void *module, const lam_kernel *kernel, void **entry,
                             lam_error *err);
    void (*entry_unload)(void *entry); /* optional */
    lam_status (*launch)(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err);

    /* Optional, for a back end that checks its callers. After on_discard() the contents are undefined: at
     * once if no queued work may still use them (`is_idle`), else for whatever is enqueued later. */
    void (*on_host_access)(lam_span span, lam_access access);
    void (*on_discard)(lam_span span, bool is_idle);
};

extern const lam_backend lam_backend_cuda, lam_backend_opencl, lam_backend_direct, lam_backend_cpu;

/* ---- For back ends ---- */

/* lam_queue_launch(), but its failures are left for the caller to pass on. */
lam_status lam_launch_bare(lam_queue *queue, const lam_launch *launch, lam_error *err);

int64_t lam_texture_bytes(const lam_texture *texture);
void lam_texels_copy(const lam_texels *to, const float *from, int64_t pitch, int64_t rows);

/* What kernels multiply coordinates by: texture units wrap only those that run from 0 to 1. */
void lam_texture_scale(const lam_texture *texture, float scale[4]);

/* ---- Shared by the files of the checked layer ---- */

/* Fails, with the first cause, once the device is lost. */
lam_status lam_device_check(lam_device *device, lam_error *err);

/* Passes on a back end's `status`. For a failure, puts the device's name before `cause` and copies it to
 * `err`; LAM_ERR_DEVICE loses the device. */
lam_status lam_device_outcome(lam_device *device, lam_status status, lam_error *cause, lam_error *err);

/* Stops a lost device's queues. False if work still runs there, when memory must be left to it. */
bool lam_device_may_release(lam_device *device);

void lam_device_unload_kernels(lam_device *device);
void lam_device_unload_ffts(lam_device *device);

/* Whether `span` lies inside a buffer of `device`. */
bool lam_span_is_on(lam_span span, const lam_device *device);
bool lam_spans_overlap(lam_span a, lam_span b);

/* Refuses a caller's mistake. */
#define LAM_REQUIRE(condition, err, ...)                         \
    do {                                                         \
        if (!(condition))                                        \
            return lam_fail(err, LAM_ERR_INTERNAL, __VA_ARGS__); \
    } while (0)

#endif
