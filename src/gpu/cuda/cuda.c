#include "gpu/cuda/cuda.h"

#include <string.h>

#include "gpu/fft_engine.h"
#include "gpu/program_engine.h"

/* ---- Devices and memory ---- */

static lam_status cuda_open(lam_device *base, int threads, lam_error *err)
{
    (void)threads;
    struct cuda_device *device = (struct cuda_device *)base;
    CUdevice cards[LAM_MAX_DEVICES];
    int count;
    LAM_TRY(lam_cuda_cards(cards, &count, err));
    if (base->info.index >= count)
        return lam_fail(err, LAM_ERR_BACKEND, "the card has gone");
    device->card = cards[base->info.index];

    CUcontext context;
    if (LAM_CUDA(err, cuDevicePrimaryCtxRetain, &context, device->card))
        return lam_fail(err, LAM_ERR_BACKEND,
                        "%s; see with nvidia-smi whether another program holds the card", err->message);
    device->context = context;
    return LAM_OK;
}

static void cuda_close(lam_device *base)
{
    const struct cuda_device *device = (struct cuda_device *)base;
    if (device->context)
        (void)lam_cuda.cuDevicePrimaryCtxRelease(device->card);
}

static lam_status cuda_free_bytes(lam_device *device, int64_t *bytes, lam_error *err)
{
    size_t free_bytes = 0, total_bytes;
    LAM_TRY(LAM_CUDA_ON(device, err, cuMemGetInfo, &free_bytes, &total_bytes));
    *bytes = (int64_t)free_bytes;
    return LAM_OK;
}

static lam_status cuda_buffer_create(lam_buffer *buffer, lam_error *err)
{
    const lam_device *device = buffer->device;
    CUdeviceptr address = 0;
    if (buffer->memory == LAM_MEMORY_PINNED) {
        const unsigned flags = device->info.has_mapped_memory ? CU_MEMHOSTALLOC_DEVICEMAP : 0;
        void *host = NULL;
        LAM_TRY(LAM_CUDA_ON(device, err, cuMemHostAlloc, &host, buffer->bytes, flags));
        buffer->host = host;
        if (flags)
            LAM_TRY(LAM_CUDA_ON(device, err, cuMemHostGetDevicePointer, &address, host, 0));
    } else {
        LAM_TRY(LAM_CUDA_ON(device, err, cuMemAlloc, &address, buffer->bytes));
    }
    ((struct cuda_buffer *)buffer)->address = address;
    return LAM_OK;
}

static void cuda_buffer_destroy(lam_buffer *buffer)
{
    const CUdeviceptr address = ((struct cuda_buffer *)buffer)->address;
    if (buffer->host)
        (void)LAM_CUDA_RAW(buffer->device, cuMemFreeHost, buffer->host);
    else if (address && !buffer->is_foreign)
        (void)LAM_CUDA_RAW(buffer->device, cuMemFree, address);
}

/* ---- Queues ---- */

static lam_status cuda_queue_create(lam_queue *queue, lam_error *err)
{
    CUstream stream = NULL;
    LAM_TRY(LAM_CUDA_ON(queue->device, err, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    ((struct cuda_queue *)queue)->stream = stream;
    return LAM_OK;
}

/* After a fault the driver has ended all work, and the query fails. */
static bool cuda_queue_stop(lam_queue *queue)
{
    return LAM_CUDA_RAW(queue->device, cuStreamQuery, lam_cuda_stream(queue)) != CUDA_ERROR_NOT_READY;
}

static void cuda_queue_destroy(lam_queue *queue)
{
    if (lam_cuda_stream(queue))
        (void)LAM_CUDA_RAW(queue->device, cuStreamDestroy, lam_cuda_stream(queue));
}

static lam_status cuda_await(lam_queue *queue, lam_event *event, lam_error *err)
{
    return LAM_CUDA_ON(queue->device, err, cuStreamWaitEvent, lam_cuda_stream(queue), lam_cuda_event(event),
                       0);
}

static lam_status cuda_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err)
{
    const lam_device *device = queue->device;
    CUstream stream = lam_cuda_stream(queue);
    if (from.buffer->host)
        return LAM_CUDA_ON(device, err, cuMemcpyHtoDAsync, lam_cuda_address(to),
                           from.buffer->host + from.offset, to.bytes, stream);
    if (to.buffer->host)
        return LAM_CUDA_ON(device, err, cuMemcpyDtoHAsync, to.buffer->host + to.offset,
                           lam_cuda_address(from), to.bytes, stream);
    return LAM_CUDA_ON(device, err, cuMemcpyDtoDAsync, lam_cuda_address(to), lam_cuda_address(from), to.bytes,
                       stream);
}

static lam_status cuda_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err)
{
    return LAM_CUDA_ON(queue->device, err, cuMemsetD32Async, lam_cuda_address(span), word, span.bytes / 4,
                       lam_cuda_stream(queue));
}

/* ---- Events ---- */

static lam_status cuda_event_create(lam_event *event, lam_error *err)
{
    CUevent handle = NULL;
    LAM_TRY(LAM_CUDA_ON(event->device, err, cuEventCreate, &handle, 0));
    ((struct cuda_event *)event)->handle = handle;
    return LAM_OK;
}

static void cuda_event_destroy(lam_event *event)
{
    if (lam_cuda_event(event))
        (void)LAM_CUDA_RAW(event->device, cuEventDestroy, lam_cuda_event(event));
}

static lam_status cuda_event_record(lam_event *event, lam_queue *queue, lam_error *err)
{
    return LAM_CUDA_ON(event->device, err, cuEventRecord, lam_cuda_event(event), lam_cuda_stream(queue));
}

static lam_status cuda_event_poll(lam_event *event, bool *passed, lam_error *err)
{
    const CUresult result = LAM_CUDA_RAW(event->device, cuEventQuery, lam_cuda_event(event));
    *passed = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? LAM_OK : lam_cuda_status(result, "cuEventQuery", err);
}

static lam_status cuda_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err)
{
    float milliseconds = 0;
    LAM_TRY(LAM_CUDA_ON(from->device, err, cuEventElapsedTime, &milliseconds, lam_cuda_event(from),
                        lam_cuda_event(to)));
    *seconds = milliseconds * 1e-3;
    return LAM_OK;
}

/* ---- Kernels ---- */

static lam_status cuda_module_load(lam_device *device, const lam_module *source, void **module,
                                   lam_error *err)
{
    if (!source->fatbin)
        return lam_fail(err, LAM_ERR_BACKEND, "it was built without nvcc; choose another --backend");
    CUmodule handle = NULL;
    LAM_TRY(LAM_CUDA_ON(device, err, cuModuleLoadData, &handle, source->fatbin));
    *module = handle;
    return LAM_OK;
}

static void cuda_module_unload(lam_device *device, void *module)
{
    (void)LAM_CUDA_RAW(device, cuModuleUnload, module);
}

static lam_status cuda_entry_load(lam_device *device, void *module, const lam_kernel *kernel, void **entry,
                                  lam_error *err)
{
    CUfunction function = NULL;
    int threads = 0, static_bytes = 0;
    LAM_TRY(LAM_CUDA_ON(device, err, cuModuleGetFunction, &function, module, kernel->name));
    LAM_TRY(LAM_CUDA_ON(device, err, cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                        function));
    LAM_REQUIRE(kernel->threads <= threads, err, "it was compiled for %d threads, not %d", threads,
                kernel->threads);

    /* More than 48 KiB is had only by asking. This is a ceiling: a launch takes what it names. */
    LAM_TRY(LAM_CUDA_ON(device, err, cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                        function));
    LAM_TRY(LAM_CUDA_ON(device, err, cuFuncSetAttribute, function,
                        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                        (int)device->info.shared_bytes - static_bytes));
    *entry = function;
    return LAM_OK;
}

static lam_status cuda_launch(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err)
{
    /* The driver reads as many arguments and bytes as the kernel declares, whatever the caller gave. */
    _Alignas(16) char params[LAM_MAX_PARAMS_BYTES] = {0};
    if (launch->params_bytes)
        memcpy(params, launch->params, launch->params_bytes);

    CUdeviceptr spans[LAM_MAX_SPANS];
    CUtexObject texture = 0;
    _Alignas(16) float scale[4] = {0};
    if (launch->texture) {
        texture = ((const struct cuda_texture *)launch->texture)->object;
        lam_texture_scale(launch->texture, scale);
    }
    void *args[3 + LAM_MAX_SPANS] = {params, [1 + LAM_MAX_SPANS] = &texture, scale};
    for (int i = 0; i < LAM_MAX_SPANS; i++) {
        spans[i] = lam_cuda_address(launch->args[i].span);
        args[1 + i] = &spans[i];
    }
    const lam_kernel *kernel = launch->kernel;
    return LAM_CUDA_ON(queue->device, err, cuLaunchKernel, entry, launch->blocks, 1, 1, kernel->threads, 1, 1,
                       kernel->shared_bytes, lam_cuda_stream(queue), args, NULL);
}

const lam_backend lam_backend_cuda = {
    .name = "cuda",
    .device_size = sizeof(struct cuda_device),
    .buffer_size = sizeof(struct cuda_buffer),
    .queue_size = sizeof(struct cuda_queue),
    .event_size = sizeof(struct cuda_event),
    .texture_size = sizeof(struct cuda_texture),
    .fft = &lam_fft_cufft,
    .foreign = &lam_cuda_foreign,
    .programs = &lam_programs_cuda,
    .list = lam_cuda_list,
    .open = cuda_open,
    .close = cuda_close,
    .free_bytes = cuda_free_bytes,
    .buffer_create = cuda_buffer_create,
    .buffer_destroy = cuda_buffer_destroy,
    .texture_create = lam_cuda_texture_create,
    .texture_destroy = lam_cuda_texture_destroy,
    .texture_load = lam_cuda_texture_load,
    .queue_create = cuda_queue_create,
    .queue_stop = cuda_queue_stop,
    .queue_destroy = cuda_queue_destroy,
    .await = cuda_await,
    .copy = cuda_copy,
    .fill = cuda_fill,
    .event_create = cuda_event_create,
    .event_destroy = cuda_event_destroy,
    .event_record = cuda_event_record,
    .event_poll = cuda_event_poll,
    .event_seconds = cuda_event_seconds,
    .module_load = cuda_module_load,
    .module_unload = cuda_module_unload,
    .entry_load = cuda_entry_load,
    .launch = cuda_launch,
};
