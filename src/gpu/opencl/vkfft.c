/* VkFFT, which writes and compiles kernels for each length. It is one header, used where the build found it.
 */
#include "gpu/fft_engine.h"
#include "gpu/opencl/opencl.h"

#if !LAM_HAS_VKFFT

static bool vkfft_is_missing(void)
{
    return true;
}

const lam_fft_engine lam_fft_vkfft = {.is_missing = vkfft_is_missing};

#else

#include <locale.h>

/* ---- VkFFT's calls go to our loader, and its waits get a deadline ---- */

static cl_int finish(cl_command_queue queue)
{
    cl_event end;
    const cl_int result = lam_opencl.clEnqueueMarkerWithWaitList(queue, 0, NULL, &end);
    return result ? result : lam_opencl_finish(queue, end, NULL) ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem memory, size_t offset, size_t bytes,
                           const void *data)
{
    const cl_int result =
        lam_opencl.clEnqueueWriteBuffer(queue, memory, CL_FALSE, offset, bytes, data, 0, NULL, NULL);
    return result ? result : finish(queue);
}

#define clFinish finish
#define clBuildProgram(program, count, devices, options, notify, user) \
    lam_opencl.clBuildProgram(program, count, devices, "-w", notify, user)
#define clCreateBuffer lam_opencl.clCreateBuffer
#define clCreateCommandQueue lam_opencl.clCreateCommandQueue
#define clCreateKernel lam_opencl.clCreateKernel
#define clCreateProgramWithBinary lam_opencl.clCreateProgramWithBinary
#define clCreateProgramWithSource lam_opencl.clCreateProgramWithSource
#define clEnqueueCopyBuffer lam_opencl.clEnqueueCopyBuffer
#define clEnqueueNDRangeKernel lam_opencl.clEnqueueNDRangeKernel
#define clEnqueueReadBuffer lam_opencl.clEnqueueReadBuffer
#define clEnqueueWriteBuffer(queue, memory, blocks, offset, bytes, data, ...) \
    write_buffer(queue, memory, offset, bytes, data)
#define clGetDeviceInfo lam_opencl.clGetDeviceInfo
#define clGetProgramBuildInfo lam_opencl.clGetProgramBuildInfo
#define clGetProgramInfo lam_opencl.clGetProgramInfo
#define clReleaseCommandQueue lam_opencl.clReleaseCommandQueue
#define clReleaseKernel lam_opencl.clReleaseKernel
#define clReleaseMemObject lam_opencl.clReleaseMemObject
#define clReleaseProgram lam_opencl.clReleaseProgram
#define clSetKernelArg lam_opencl.clSetKernelArg

/* It would switch the whole process's locale to write its constants, and print build logs among our output.
 */
static const char *keep_locale(void)
{
    return "C";
}

#include <stdio.h>
#undef printf
#define printf(...) ((void)0)
#define setlocale(category, name) keep_locale()

#define VKFFT_BACKEND 3
#include <vkFFT.h>

#undef clReleaseMemObject

/* VkFFT keeps the addresses of the handles and sizes that it is given. */
struct vkfft_plan {
    lam_fft_plan base;
    VkFFTApplication application;
    bool is_made;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    cl_mem data, spare;
    uint64_t data_bytes, spare_bytes;
};

static lam_status vkfft_make(lam_fft_plan *base, lam_error *err)
{
    struct vkfft_plan *plan = (struct vkfft_plan *)base;
    const struct opencl_device *device = (struct opencl_device *)base->device;
    plan->id = device->id;
    plan->context = device->context;
    plan->data_bytes = base->batch * base->length * 2 * sizeof(float);
    plan->spare_bytes = base->spare_bytes;
    const VkFFTConfiguration configuration = {
        .FFTdim = 1,
        .size = {base->length},
        .numberBatches = base->batch,
        .device = &plan->id,
        .context = &plan->context,
        .buffer = &plan->data,
        .bufferSize = &plan->data_bytes,
        .userTempBuffer = 1,
        .tempBuffer = &plan->spare,
        .tempBufferSize = &plan->spare_bytes,
        .makeForwardPlanOnly = 1,
        .useLUT = 1, /* a card's own sines are several times less accurate */
    };

    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return lam_fail_memory(err, "its plan");
    const locale_t callers = uselocale(plain);
    const VkFFTResult result = initializeVkFFT(&plan->application, configuration);
    uselocale(callers);
    freelocale(plain);

    plan->is_made = result == VKFFT_SUCCESS;
    if (!plan->is_made)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "VkFFT cannot plan it (VkFFTResult %d); choose another --backend", (int)result);
    if ((int64_t)plan->spare_bytes > base->spare_bytes)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "VkFFT wants more work memory than is planned; choose another --backend");
    return LAM_OK;
}

static void vkfft_unmake(lam_fft_plan *base)
{
    struct vkfft_plan *plan = (struct vkfft_plan *)base;
    if (plan->is_made)
        deleteVkFFT(&plan->application);
}

/* VkFFT's own offsets have 32 bits, and a pool can be larger. */
static lam_status view(lam_span span, cl_mem *memory, lam_error *err)
{
    const cl_buffer_region region = {span.offset, span.bytes};
    return LAM_OPENCL_NEW(*memory, err, clCreateSubBuffer, lam_opencl_memory(span), CL_MEM_READ_WRITE,
                          CL_BUFFER_CREATE_TYPE_REGION, &region);
}

static lam_status append(struct vkfft_plan *plan, lam_span data, lam_span spare, lam_error *err)
{
    LAM_TRY(view(data, &plan->data, err));
    LAM_TRY(view(spare, &plan->spare, err));
    VkFFTLaunchParams launch = {
        .commandQueue = &plan->queue, .buffer = &plan->data, .tempBuffer = &plan->spare};
    const VkFFTResult result = VkFFTAppend(&plan->application, -1, &launch);
    return result ? lam_fail(err, LAM_ERR_DEVICE, "VkFFT cannot launch it (VkFFTResult %d)", (int)result)
                  : LAM_OK;
}

static lam_status vkfft_run(lam_queue *queue, lam_fft_plan *base, lam_span data, lam_span spare,
                            lam_error *err)
{
    struct vkfft_plan *plan = (struct vkfft_plan *)base;
    plan->queue = lam_opencl_queue(queue);
    plan->data = plan->spare = NULL;
    const lam_status status = append(plan, data, spare, err);

    /* The driver keeps them until the work has ended. */
    if (plan->data)
        lam_opencl.clReleaseMemObject(plan->data);
    if (plan->spare)
        lam_opencl.clReleaseMemObject(plan->spare);
    return status;
}

const lam_fft_engine lam_fft_vkfft = {
    .plan_size = sizeof(struct vkfft_plan),
    .plan = vkfft_make,
    .destroy = vkfft_unmake,
    .run_batch = vkfft_run,
};

#endif
