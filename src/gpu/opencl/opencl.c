#include "gpu/opencl/opencl.h"

#include "gpu/fft_engine.h"
#include "gpu/opencl/fill.h"
#include "gpu/pace.h"
#include "gpu/program_engine.h"

/* How long the driver may take to map or back a buffer. */
static const double chore_seconds = 120;

enum {
    HOST_ALIGN = 256,
};

struct opencl_event {
    lam_event base;
    cl_event marker;
};

static struct opencl_device *device_of(lam_device *device)
{
    return (struct opencl_device *)device;
}

static cl_event marker_of(const lam_event *event)
{
    return ((const struct opencl_event *)event)->marker;
}

static lam_status poll(cl_event event, bool *has_ended, lam_error *err)
{
    cl_int state = CL_QUEUED;
    LAM_TRY(LAM_OPENCL(err, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                       NULL));
    *has_ended = state <= CL_COMPLETE;
    return lam_opencl_status(state < 0 ? state : CL_SUCCESS, "a command", err);
}

/* ---- Devices ---- */

static lam_status opencl_open(lam_device *base, int threads, lam_error *err)
{
    (void)threads;
    struct opencl_device *device = device_of(base);
    cl_device_id ids[LAM_MAX_DEVICES];
    int count;
    LAM_TRY(lam_opencl_devices(ids, &count, err));
    if (base->info.index >= count)
        return lam_fail(err, LAM_ERR_BACKEND, "the device has gone");
    device->id = ids[base->info.index];

    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                lam_opencl_number(device->id, CL_DEVICE_PLATFORM), 0};
    if (LAM_OPENCL_NEW(device->context, err, clCreateContext, properties, 1, &device->id, NULL, NULL))
        return lam_fail(err, LAM_ERR_BACKEND, "%s; see whether another program holds the device",
                        err->message);
    return LAM_OPENCL_NEW(device->chores, err, clCreateCommandQueue, device->context, device->id, 0);
}

static void opencl_close(lam_device *base)
{
    const struct opencl_device *device = device_of(base);
    if (device->chores)
        lam_opencl.clReleaseCommandQueue(device->chores);
    if (device->context)
        lam_opencl.clReleaseContext(device->context);
}

/* ---- Memory ---- */

lam_status lam_opencl_finish(cl_command_queue queue, cl_event chore, lam_error *err)
{
    lam_status status = LAM_OPENCL(err, clFlush, queue);
    lam_pace pace = lam_pace_start();
    for (bool has_ended = false; !status && !(status = poll(chore, &has_ended, err)) && !has_ended;) {
        if (pace.waited > chore_seconds)
            status = lam_fail(err, LAM_ERR_DEVICE, "no answer within %g s; check the driver", chore_seconds);
        lam_pace_rest(&pace);
    }
    lam_pace_end(&pace);
    lam_opencl.clReleaseEvent(chore);
    return status;
}

/* Drivers pin the memory that they allocate for mapping, and copy from it without staging. */
static lam_status pin(struct opencl_device *device, struct opencl_buffer *buffer, lam_error *err)
{
    const size_t bytes = buffer->base.bytes + HOST_ALIGN;
    cl_event chore;
    LAM_TRY(LAM_OPENCL_NEW(buffer->memory, err, clCreateBuffer, device->context,
                           CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, NULL));
    LAM_TRY(LAM_OPENCL_NEW(buffer->mapping, err, clEnqueueMapBuffer, device->chores, buffer->memory, CL_FALSE,
                           CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, &chore));
    buffer->base.host = buffer->mapping + -(uintptr_t)buffer->mapping % HOST_ALIGN;
    return lam_opencl_finish(device->chores, chore, err);
}

/* Drivers find the memory at a buffer's first use, which must not be in the middle of a job. */
static lam_status allocate(struct opencl_device *device, struct opencl_buffer *buffer, lam_error *err)
{
    static const char byte = 0;
    cl_event chore;
    LAM_TRY(LAM_OPENCL_NEW(buffer->memory, err, clCreateBuffer, device->context, CL_MEM_READ_WRITE,
                           buffer->base.bytes, NULL));
    atomic_fetch_add(&device->allocated_bytes, buffer->base.bytes);
    LAM_TRY(LAM_OPENCL(err, clEnqueueWriteBuffer, device->chores, buffer->memory, CL_FALSE,
                       buffer->base.bytes - 1, 1, &byte, 0, NULL, &chore));
    return lam_opencl_finish(device->chores, chore, err);
}

static lam_status opencl_buffer_create(lam_buffer *buffer, lam_error *err)
{
    return (buffer->memory == LAM_MEMORY_PINNED ? pin : allocate)(device_of(buffer->device),
                                                                  (struct opencl_buffer *)buffer, err);
}

static void opencl_buffer_destroy(lam_buffer *base)
{
    const struct opencl_buffer *buffer = (struct opencl_buffer *)base;
    struct opencl_device *device = device_of(base->device);
    if (!buffer->memory)
        return;
    cl_event chore;
    if (buffer->mapping &&
        !lam_opencl.clEnqueueUnmapMemObject(device->chores, buffer->memory, buffer->mapping, 0, NULL, &chore))
        (void)lam_opencl_finish(device->chores, chore, NULL);
    if (base->memory == LAM_MEMORY_DEVICE)
        atomic_fetch_sub(&device->allocated_bytes, base->bytes);
    lam_opencl.clReleaseMemObject(buffer->memory);
}

/* ---- Queues ---- */

static lam_status opencl_queue_create(lam_queue *queue, lam_error *err)
{
    const struct opencl_device *device = device_of(queue->device);
    return LAM_OPENCL_NEW(((struct opencl_queue *)queue)->handle, err, clCreateCommandQueue, device->context,
                          device->id, CL_QUEUE_PROFILING_ENABLE);
}

static lam_status mark(lam_queue *queue, cl_event *marker, lam_error *err)
{
    cl_event fresh;
    LAM_TRY(LAM_OPENCL(err, clEnqueueMarkerWithWaitList, lam_opencl_queue(queue), 0, NULL, &fresh));
    if (*marker)
        lam_opencl.clReleaseEvent(*marker);
    *marker = fresh;
    return lam_opencl_flush(queue, err);
}

/* A queue that fails has ended its work. */
static bool opencl_queue_stop(lam_queue *base)
{
    struct opencl_queue *queue = (struct opencl_queue *)base;
    bool has_ended = false;
    return (!queue->end && mark(base, &queue->end, NULL)) || poll(queue->end, &has_ended, NULL) || has_ended;
}

static void opencl_queue_destroy(lam_queue *base)
{
    const struct opencl_queue *queue = (struct opencl_queue *)base;
    if (queue->end)
        lam_opencl.clReleaseEvent(queue->end);
    if (queue->handle)
        lam_opencl.clReleaseCommandQueue(queue->handle);
}

static lam_status opencl_await(lam_queue *queue, lam_event *event, lam_error *err)
{
    cl_event marker = marker_of(event);
    return LAM_OPENCL(err, clEnqueueBarrierWithWaitList, lam_opencl_queue(queue), 1, &marker, NULL);
}

static lam_status opencl_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err)
{
    cl_command_queue handle = lam_opencl_queue(queue);
    if (from.buffer->host)
        LAM_TRY(LAM_OPENCL(err, clEnqueueWriteBuffer, handle, lam_opencl_memory(to), CL_FALSE, to.offset,
                           to.bytes, from.buffer->host + from.offset, 0, NULL, NULL));
    else if (to.buffer->host)
        LAM_TRY(LAM_OPENCL(err, clEnqueueReadBuffer, handle, lam_opencl_memory(from), CL_FALSE, from.offset,
                           to.bytes, to.buffer->host + to.offset, 0, NULL, NULL));
    else
        LAM_TRY(LAM_OPENCL(err, clEnqueueCopyBuffer, handle, lam_opencl_memory(from), lam_opencl_memory(to),
                           from.offset, to.offset, to.bytes, 0, NULL, NULL));
    return lam_opencl_flush(queue, err);
}

static lam_status opencl_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err)
{
    extern const lam_module lam_module_fill;
    static const lam_kernel kernel = {"lam_fill", &lam_module_fill, LAM_FILL_THREADS};
    const struct lam_fill_params params = {span.bytes / 4, word};
    const lam_launch launch = {&kernel, (params.words + LAM_FILL_WORDS - 1) / LAM_FILL_WORDS, &params,
                               sizeof params, .args = {{span, LAM_WRITE}}};
    return lam_launch_bare(queue, &launch, err);
}

/* ---- Events ---- */

static void opencl_event_destroy(lam_event *event)
{
    if (marker_of(event))
        lam_opencl.clReleaseEvent(marker_of(event));
}

static lam_status opencl_event_record(lam_event *event, lam_queue *queue, lam_error *err)
{
    return mark(queue, &((struct opencl_event *)event)->marker, err);
}

/* Whatever made a command fail, the work that depended on it is not done. */
static lam_status opencl_event_poll(lam_event *event, bool *passed, lam_error *err)
{
    return poll(marker_of(event), passed, err) ? lam_fail(err, LAM_ERR_DEVICE, "%s", err->message) : LAM_OK;
}

static lam_status opencl_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err)
{
    cl_ulong start = 0, end = 0;
    LAM_TRY(LAM_OPENCL(err, clGetEventProfilingInfo, marker_of(from), CL_PROFILING_COMMAND_END, sizeof start,
                       &start, NULL));
    LAM_TRY(LAM_OPENCL(err, clGetEventProfilingInfo, marker_of(to), CL_PROFILING_COMMAND_END, sizeof end,
                       &end, NULL));
    *seconds = (double)(int64_t)(end - start) * 1e-9;
    return LAM_OK;
}

const lam_backend lam_backend_opencl = {
    .name = "opencl",
    .device_size = sizeof(struct opencl_device),
    .buffer_size = sizeof(struct opencl_buffer),
    .queue_size = sizeof(struct opencl_queue),
    .event_size = sizeof(struct opencl_event),
    .texture_size = sizeof(struct opencl_texture),
    .fft = &lam_fft_vkfft,
    .programs = &lam_programs_opencl,
    .list = lam_opencl_list,
    .open = opencl_open,
    .close = opencl_close,
    .free_bytes = lam_opencl_free_bytes,
    .buffer_create = opencl_buffer_create,
    .buffer_destroy = opencl_buffer_destroy,
    .texture_create = lam_opencl_texture_create,
    .texture_destroy = lam_opencl_texture_destroy,
    .texture_load = lam_opencl_texture_load,
    .queue_create = opencl_queue_create,
    .queue_stop = opencl_queue_stop,
    .queue_destroy = opencl_queue_destroy,
    .await = opencl_await,
    .copy = opencl_copy,
    .fill = opencl_fill,
    .event_destroy = opencl_event_destroy,
    .event_record = opencl_event_record,
    .event_poll = opencl_event_poll,
    .event_seconds = opencl_event_seconds,
    .module_load = lam_opencl_module_load,
    .module_unload = lam_opencl_module_unload,
    .entry_load = lam_opencl_entry_load,
    .entry_unload = lam_opencl_entry_unload,
    .launch = lam_opencl_launch,
};
