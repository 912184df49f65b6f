/* Compiling and launching our own kernels. */
#include <stdlib.h>
#include <string.h>

#include "gpu/opencl/opencl.h"

enum {
    COMPUTE_CAPABILITY_MAJOR_NV = 0x4000, /* from cl_nv_device_attribute_query */
};

struct opencl_entry {
    cl_kernel kernel;
    pthread_mutex_t lock; /* the arguments live in the kernel until it is enqueued */
};

/* Adds to `err` the log's first line that speaks of an error, or else its first line. */
static void quote_log(cl_program program, cl_device_id id, lam_error *err)
{
    size_t size = 0;
    if (lam_opencl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size))
        return;
    char *log = calloc(size + 1, 1);
    if (log && !lam_opencl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, log, NULL)) {
        const char *line = strcasestr(log, "error");
        if (!line)
            line = log + strspn(log, " \r\n");
        while (line > log && line[-1] != '\n')
            line--;
        if (*line)
            lam_error_set(err, err->status, "%s: %.*s", err->message, (int)strcspn(line, "\r\n"), line);
    }
    free(log);
}

lam_status lam_opencl_build(const struct opencl_device *device, const char *text, const char *options,
                            cl_program *out, lam_error *err)
{
    cl_program program;
    LAM_TRY(LAM_OPENCL_NEW(program, err, clCreateProgramWithSource, device->context, 1, &text, NULL));
    const lam_status status = LAM_OPENCL(err, clBuildProgram, program, 1, &device->id, options, NULL, NULL);
    if (status) {
        quote_log(program, device->id, err);
        lam_opencl.clReleaseProgram(program);
        return status;
    }
    *out = program;
    return LAM_OK;
}

lam_status lam_opencl_module_load(lam_device *base, const lam_module *source, void **module, lam_error *err)
{
    const struct opencl_device *device = (struct opencl_device *)base;
    const char *text = source->opencl_source;
    if (!text)
        return lam_fail(err, LAM_ERR_BACKEND, "it has no OpenCL source; choose another --backend");

    char options[256];
    lam_format(options, sizeof options,
               "-cl-std=CL1.2 -w -DLAM_OPENCL_SHARED_BYTES=%lld -DLAM_OPENCL_THREADS=%d",
               (long long)base->info.shared_bytes, base->info.max_threads);
    if (lam_opencl_number(device->id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
        lam_append(options, sizeof options, " -cl-fp32-correctly-rounded-divide-sqrt");
    if (lam_opencl_number(device->id, COMPUTE_CAPABILITY_MAJOR_NV) > 0)
        lam_append(options, sizeof options, " -DLAM_OPENCL_NVIDIA");

    cl_program program;
    LAM_TRY(lam_opencl_build(device, text, options, &program, err));
    *module = program;
    return LAM_OK;
}

void lam_opencl_module_unload(lam_device *device, void *module)
{
    (void)device;
    lam_opencl.clReleaseProgram(module);
}

lam_status lam_opencl_entry_load(lam_device *device, void *module, const lam_kernel *kernel, void **entry,
                                 lam_error *err)
{
    (void)device;
    cl_kernel handle;
    LAM_TRY(LAM_OPENCL_NEW(handle, err, clCreateKernel, module, kernel->name));
    struct opencl_entry *loaded = malloc(sizeof *loaded);
    if (!loaded) {
        lam_opencl.clReleaseKernel(handle);
        return lam_fail_memory(err, "a kernel");
    }
    loaded->kernel = handle;
    pthread_mutex_init(&loaded->lock, NULL);
    *entry = loaded;
    return LAM_OK;
}

void lam_opencl_entry_unload(void *entry)
{
    struct opencl_entry *loaded = entry;
    lam_opencl.clReleaseKernel(loaded->kernel);
    pthread_mutex_destroy(&loaded->lock);
    free(loaded);
}

static lam_status enqueue(lam_queue *queue, cl_kernel kernel, const lam_launch *launch, lam_error *err)
{
    cl_uint index = 0;
    LAM_TRY(LAM_OPENCL(err, clSetKernelArg, kernel, index++, launch->params_bytes, launch->params));
    for (int i = 0; i < LAM_MAX_SPANS; i++) {
        cl_mem memory = lam_opencl_memory(launch->args[i].span);
        const cl_ulong offset = memory ? launch->args[i].span.offset : 0;
        LAM_TRY(LAM_OPENCL(err, clSetKernelArg, kernel, index++, sizeof(cl_mem), &memory));
        LAM_TRY(LAM_OPENCL(err, clSetKernelArg, kernel, index++, sizeof offset, &offset));
    }
    if (launch->texture) {
        const struct opencl_texture *texture = (const struct opencl_texture *)launch->texture;
        cl_float4 scale;
        lam_texture_scale(launch->texture, scale.s);
        LAM_TRY(LAM_OPENCL(err, clSetKernelArg, kernel, index++, sizeof(cl_mem), &texture->image));
        LAM_TRY(LAM_OPENCL(err, clSetKernelArg, kernel, index++, sizeof(cl_sampler), &texture->sampler));
        LAM_TRY(LAM_OPENCL(err, clSetKernelArg, kernel, index++, sizeof scale, &scale));
    }
    const size_t threads = launch->kernel->threads, all_threads = threads * launch->blocks;
    return LAM_OPENCL(err, clEnqueueNDRangeKernel, lam_opencl_queue(queue), kernel, 1, NULL, &all_threads,
                      &threads, 0, NULL, NULL);
}

lam_status lam_opencl_launch(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err)
{
    struct opencl_entry *loaded = entry;
    pthread_mutex_lock(&loaded->lock);
    const lam_status status = enqueue(queue, loaded->kernel, launch, err);
    pthread_mutex_unlock(&loaded->lock);
    return status ? status : lam_opencl_flush(queue, err);
}
