/* The device interface. Arguments are checked here, once, so that back ends stay small.
 *
 * Work in one queue runs in order; only events order one queue against another or against the host. Any
 * thread may enqueue or wait at any time, but an event belongs to one thread at a time. A device that has
 * failed or missed a deadline is lost: every later call fails at once, and closing it waits a second at most.
 * Messages name the device. A caller's mistake is LAM_ERR_INTERNAL. */
#ifndef LAM_GPU_DEVICE_H
#define LAM_GPU_DEVICE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "core/error.h"

typedef struct lam_backend lam_backend;
typedef struct lam_device lam_device;
typedef struct lam_buffer lam_buffer;
typedef struct lam_queue lam_queue;
typedef struct lam_event lam_event;
typedef struct lam_texture lam_texture; /* gpu/texture.h */
typedef struct lam_texels lam_texels;

/* ---- Back ends and devices ---- */

typedef struct lam_device_info {
    const char *backend;
    int index;
    char name[128];
    bool is_gpu;
    bool runs_cpu_kernels;  /* launches call lam_kernel.cpu, not the module's code */
    bool is_host_memory;    /* lam_span_host() works on device buffers, and they count as host memory */
    bool has_mapped_memory; /* kernels can read and write pinned memory where it lies */
    bool is_exact;          /* has fused multiply-add and denormals, as equal bytes across back ends need */
    bool is_untested;       /* the back end has never run on such hardware, and opens it only with consent */
    bool reports_late; /* work may seem to end well before its fault is known; see lam_device_confirm() */
    int64_t memory_bytes;
    int64_t max_buffer_bytes;
    int64_t shared_bytes;                             /* the most that one block can have */
    int max_threads;                                  /* in a block */
    int processors;                                   /* multiprocessors, compute units or threads */
    int64_t max_texture_side_2d, max_texture_side_3d; /* 0 where there are no textures */
} lam_device_info;

#define LAM_MAX_DEVICES 64

/* The back ends in order of preference; NULL past the last. */
const lam_backend *lam_backend_at(int index);
const char *lam_backend_name(const lam_backend *backend);

/* Whether "auto" may choose it. */
bool lam_backend_is_automatic(const lam_backend *backend);

/* For an unknown name, LAM_ERR_USAGE with the valid ones. "auto" is among those, and gives NULL. */
lam_status lam_backend_find(const char *name, const lam_backend **out, lam_error *err);

/* Lists at least one device, GPUs first, or fails with LAM_ERR_BACKEND and the bare reason. A device's index
 * is its place in this list. */
lam_status lam_backend_list(const lam_backend *backend, lam_device_info devices[LAM_MAX_DEVICES], int *count,
                            lam_error *err);

/* A device may be open several times; the handles share nothing that a caller can see. `threads` is how
 * many host threads may run its kernels, where the host runs them. */
lam_status lam_device_open(const lam_backend *backend, int index, int threads, lam_device **out,
                           lam_error *err);

/* Destroy its buffers, queues and events first. */
void lam_device_close(lam_device *device);
const lam_device_info *lam_device_describe(const lam_device *device);
bool lam_device_is_lost(const lam_device *device);

/* Returns once no fault can still be reported for the work that has ended. Call it before results count. */
lam_status lam_device_confirm(lam_device *device, lam_error *err);

/* What is left of the device's memory after this and all other programs. */
lam_status lam_device_free_bytes(lam_device *device, int64_t *bytes, lam_error *err);

/* ---- Memory ---- */

typedef enum lam_memory {
    LAM_MEMORY_DEVICE,
    LAM_MEMORY_PINNED, /* host memory that copies reach at full speed */
} lam_memory;

typedef enum lam_access {
    LAM_READ = 1,
    LAM_WRITE = 2,
} lam_access;

typedef struct lam_span {
    lam_buffer *buffer;
    int64_t offset, bytes;
} lam_span;

/* The contents start undefined, and aligned to 256 bytes. */
lam_status lam_buffer_create(lam_device *device, lam_memory memory, int64_t bytes, lam_buffer **out,
                             lam_error *err);

/* No queued work may still use it, unless the device is lost. */
void lam_buffer_destroy(lam_buffer *buffer);
lam_span lam_buffer_span(lam_buffer *buffer);

/* Asserts that the part lies inside `span`. */
lam_span lam_span_part(lam_span span, int64_t offset, int64_t bytes);

/* The address of pinned or host memory. Ask before each use: a checking back end takes the call as the
 * access itself. */
void *lam_span_host(lam_span span, lam_access access);

/* ---- Queues and events ---- */

lam_status lam_queue_create(lam_device *device, lam_queue **out, lam_error *err);

/* Work that has not started may be dropped; the rest is awaited, within a deadline. */
void lam_queue_destroy(lam_queue *queue);

/* A new event counts as passed. */
lam_status lam_event_create(lam_device *device, lam_event **out, lam_error *err);
void lam_event_destroy(lam_event *event);

/* The event passes when all that `queue` now holds has ended. This replaces an earlier record. */
lam_status lam_event_record(lam_event *event, lam_queue *queue, lam_error *err);

/* Later work in `queue` starts only after the event's current record has passed. */
lam_status lam_queue_await(lam_queue *queue, lam_event *event, lam_error *err);

typedef struct lam_deadline {
    double seconds;          /* after this long the device counts as lost: LAM_ERR_DEVICE */
    const atomic_bool *stop; /* may be NULL; ends the wait with LAM_ERR_CANCELLED once set */
} lam_deadline;

/* The host's wait. There is no unbounded one. */
lam_status lam_event_wait(lam_event *event, lam_deadline deadline, lam_error *err);
lam_status lam_event_poll(lam_event *event, bool *passed, lam_error *err);

/* Device time between two recorded events that have passed. */
lam_status lam_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err);

/* Spans of equal size that do not overlap, at least one of them in device memory. */
lam_status lam_queue_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err);

/* Device memory; the span's offset and size are multiples of 4. */
lam_status lam_queue_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err);

/* ---- Kernels ---- */

#define LAM_MAX_SPANS 4
#define LAM_MAX_PARAMS_BYTES 768

/* One .kernel file, as the build embeds it. A device loads it when one of its kernels is first wanted. */
typedef struct lam_module {
    const char *name;
    const unsigned char *fatbin; /* NULL in a build without nvcc */
    size_t fatbin_bytes;
    const char *opencl_source;
} lam_module;

/* One block of a launch, as a CPU kernel sees it. */
typedef struct lam_block {
    const void *params;
    void *spans[LAM_MAX_SPANS];
    void *shared; /* the kernel's shared_bytes, aligned to 64, with undefined contents */
    int64_t index;
    const lam_texels *texture;
} lam_block;

typedef enum lam_isa {
    LAM_ISA_BASELINE,
    LAM_ISA_AVX2,
    LAM_ISA_AVX512,
    LAM_ISA_COUNT,
} lam_isa;

typedef void lam_cpu_kernel(const lam_block *block);

/* gpu/kernel.h and gpu/cpu_kernel.h say how to write the two halves. Either may be absent. */
typedef struct lam_kernel {
    const char *name; /* the entry point in `module` */
    const lam_module *module;
    int threads;          /* in a block on a GPU */
    int64_t shared_bytes; /* for each block */
    lam_cpu_kernel *cpu[LAM_ISA_COUNT];
} lam_kernel;

typedef struct lam_launch {
    const lam_kernel *kernel;
    int64_t blocks;     /* 0 to 2^31 - 1 */
    const void *params; /* copied by the call */
    size_t params_bytes;
    struct {
        lam_span span;     /* device memory, or pinned if that is mapped; a NULL buffer if unused */
        lam_access access; /* LAM_READ, LAM_WRITE or both */
    } args[LAM_MAX_SPANS];
    const lam_texture *texture; /* for a LAM_TEXTURE_KERNEL with as many axes, else NULL */
} lam_launch;

/* Loads the kernel now, so that a device that cannot run it says so before the work starts. */
lam_status lam_kernel_load(lam_device *device, const lam_kernel *kernel, lam_error *err);
lam_status lam_queue_launch(lam_queue *queue, const lam_launch *launch, lam_error *err);

#endif
