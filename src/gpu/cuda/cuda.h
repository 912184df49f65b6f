/* The cuda back end. It shares each card's primary context with whatever else the process runs there. */
#ifndef LAM_GPU_CUDA_CUDA_H
#define LAM_GPU_CUDA_CUDA_H

#include "gpu/backend.h"
#include "gpu/cuda/driver.h"

struct cuda_device {
    lam_device base;
    CUdevice card;
    CUcontext context;
};

struct cuda_buffer {
    lam_buffer base;
    CUdeviceptr address; /* as kernels see it; 0 for pinned memory that is not mapped */
};

struct cuda_queue {
    lam_queue base;
    CUstream stream;
};

struct cuda_event {
    lam_event base;
    CUevent handle;
};

struct cuda_texture {
    lam_texture base;
    CUarray array;
    CUtexObject object;
};

extern const lam_foreign lam_cuda_foreign;

lam_status lam_cuda_texture_create(lam_texture *base, lam_error *err);
void lam_cuda_texture_destroy(lam_texture *base);
lam_status lam_cuda_texture_load(lam_queue *queue, lam_texture *to, lam_texel_source from, lam_error *err);

/* The cards that can run this build's code, in the driver's order, or why there is none. No context is made.
 */
lam_status lam_cuda_cards(CUdevice cards[LAM_MAX_DEVICES], int *count, lam_error *err);
lam_status lam_cuda_list(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err);

/* The current context belongs to the thread, and perhaps to a host program, so ours is pushed for one call at
 * a time. */
static inline CUresult lam_cuda_enter(const lam_device *device)
{
    return lam_cuda.cuCtxPushCurrent(((const struct cuda_device *)device)->context);
}

static inline CUresult lam_cuda_leave(CUresult result)
{
    CUcontext ours;
    (void)lam_cuda.cuCtxPopCurrent(&ours);
    return result;
}

/* Calls the driver in the device's context. The first form gives a CUresult, the second a status. */
#define LAM_CUDA_RAW(device, call, ...)                                   \
    __extension__({                                                       \
        const CUresult entered_ = lam_cuda_enter(device);                 \
        entered_ ? entered_ : lam_cuda_leave(lam_cuda.call(__VA_ARGS__)); \
    })
#define LAM_CUDA_ON(device, err, call, ...) \
    lam_cuda_status(LAM_CUDA_RAW(device, call, __VA_ARGS__), #call, err)

static inline CUdeviceptr lam_cuda_address(lam_span span)
{
    return span.buffer ? ((const struct cuda_buffer *)span.buffer)->address + span.offset : 0;
}

static inline CUstream lam_cuda_stream(const lam_queue *queue)
{
    return ((const struct cuda_queue *)queue)->stream;
}

static inline CUevent lam_cuda_event(const lam_event *event)
{
    return ((const struct cuda_event *)event)->handle;
}

#endif
