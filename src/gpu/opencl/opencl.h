/* The opencl back end: a context for each open device, and in-order queues. */
#ifndef LAM_GPU_OPENCL_OPENCL_H
#define LAM_GPU_OPENCL_OPENCL_H

#include "gpu/backend.h"
#include "gpu/opencl/loader.h"

struct opencl_device {
    lam_device base;
    cl_device_id id;
    cl_context context;
    cl_command_queue chores; /* maps and first touches, which must not wait behind the caller's work */
    _Atomic int64_t allocated_bytes;
};

struct opencl_buffer {
    lam_buffer base;
    cl_mem memory;
    char *mapping; /* of pinned memory */
};

struct opencl_queue {
    lam_queue base;
    cl_command_queue handle;
    cl_event end; /* once stopped */
};

struct opencl_texture {
    lam_texture base;
    cl_mem image;
    cl_sampler sampler;
};

static inline cl_mem lam_opencl_memory(lam_span span)
{
    return span.buffer ? ((const struct opencl_buffer *)span.buffer)->memory : NULL;
}

static inline cl_command_queue lam_opencl_queue(const lam_queue *queue)
{
    return ((const struct opencl_queue *)queue)->handle;
}

/* A driver may hold back commands until it is told to flush, and we only ever poll. */
static inline lam_status lam_opencl_flush(const lam_queue *queue, lam_error *err)
{
    return LAM_OPENCL(err, clFlush, lam_opencl_queue(queue));
}

/* Waits, within a deadline, for a command of the back end's own, and releases its event. */
lam_status lam_opencl_finish(cl_command_queue queue, cl_event chore, lam_error *err);

/* ---- devices.c ---- */

/* The devices that have OpenCL 1.2 and a compiler, GPUs first, or why there is none. */
lam_status lam_opencl_devices(cl_device_id ids[LAM_MAX_DEVICES], int *count, lam_error *err);
lam_status lam_opencl_list(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err);
lam_status lam_opencl_free_bytes(lam_device *device, int64_t *bytes, lam_error *err);

/* A property that is an integer of any width, or 0 where the device does not say. */
int64_t lam_opencl_number(cl_device_id id, cl_device_info property);

/* ---- texture.c ---- */

lam_status lam_opencl_texture_create(lam_texture *base, lam_error *err);
void lam_opencl_texture_destroy(lam_texture *base);
lam_status lam_opencl_texture_load(lam_queue *queue, lam_texture *to, lam_texel_source from, lam_error *err);

/* ---- kernels.c ---- */

/* Source that does not compile is LAM_ERR_BACKEND, with the compiler's first complaint. */
lam_status lam_opencl_build(const struct opencl_device *device, const char *text, const char *options,
                            cl_program *out, lam_error *err);

lam_status lam_opencl_module_load(lam_device *device, const lam_module *source, void **module,
                                  lam_error *err);
void lam_opencl_module_unload(lam_device *device, void *module);
lam_status lam_opencl_entry_load(lam_device *device, void *module, const lam_kernel *kernel, void **entry,
                                 lam_error *err);
void lam_opencl_entry_unload(void *entry);
lam_status lam_opencl_launch(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err);

#endif
