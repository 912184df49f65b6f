/* A caller's own kernels, as OpenCL source. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "gpu/opencl/opencl.h"
#include "gpu/program_engine.h"

struct opencl_function {
    cl_kernel kernel;
    int local_index; /* of the parameter that is dynamic shared memory, or -1 */
};

struct opencl_program {
    lam_program base;
    cl_program handle;
    cl_uint count;
    struct opencl_function *entries;
};

static const struct opencl_device *device_of(const lam_program *program)
{
    return (const struct opencl_device *)program->device;
}

static cl_uint index_of(const lam_function *function, int param)
{
    const int local = ((const struct opencl_function *)function->entry)->local_index;
    return param + (local >= 0 && param >= local);
}

static lam_status build(const lam_program *program, const char *source, cl_program *out, lam_error *err)
{
    const lam_status status = lam_opencl_build(device_of(program), source, "-cl-kernel-arg-info", out, err);
    return status == LAM_ERR_BACKEND ? lam_fail(err, LAM_ERR_FORMAT, "%s", err->message) : status;
}

/* ---- The sizes of values ---- */

static size_t builtin_bytes(const char *type)
{
    static const struct {
        const char *name;
        size_t bytes;
    } scalars[] = {{"char", 1},  {"short", 2}, {"half", 2},  {"int", 4},
                   {"float", 4}, {"long", 8},  {"double", 8}};
    static const char *const widths[] = {[1] = "", [2] = "2", [3] = "3", [4] = "4", [8] = "8", [16] = "16"};
    for (size_t i = 0; i < sizeof scalars / sizeof scalars[0]; i++) {
        for (size_t width = 1; width <= 16; width++) {
            char name[16];
            lam_format(name, sizeof name, "u%s%s", scalars[i].name, widths[width] ? widths[width] : "");
            if (widths[width] && (strcmp(type, name) == 0 || strcmp(type, name + 1) == 0))
                return scalars[i].bytes * (width == 3 ? 4 : width);
        }
    }
    return 0;
}

/* OpenCL names a parameter's type but does not give its size, and not every driver checks the size of an
 * argument. So the source is compiled once more, with a kernel that has the size as its block's width.
 * NVIDIA's compiler fails on such a kernel if it has no parameter. */
static lam_status compiled_bytes(const lam_program *program, const char *source, const char *type,
                                 size_t *bytes, lam_error *err)
{
    char *longer;
    if (asprintf(&longer,
                 "%s\n\n__kernel __attribute__((reqd_work_group_size(sizeof(%s), 1, 1)))\n"
                 "void lam_sized(__global int *out) { *out = 0; }\n",
                 source, type) < 0)
        return lam_fail_memory(err, "a module");
    cl_program handle;
    lam_status status = build(program, longer, &handle, err);
    free(longer);
    if (status)
        return status;

    cl_kernel kernel;
    size_t block[3] = {0};
    status = LAM_OPENCL_NEW(kernel, err, clCreateKernel, handle, "lam_sized");
    if (!status) {
        status = LAM_OPENCL(err, clGetKernelWorkGroupInfo, kernel, device_of(program)->id,
                            CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof block, block, NULL);
        lam_opencl.clReleaseKernel(kernel);
    }
    lam_opencl.clReleaseProgram(handle);
    *bytes = block[0];
    return status;
}

/* ---- Loading ---- */

static lam_status space_of(cl_kernel kernel, cl_uint index, cl_kernel_arg_address_qualifier *space,
                           lam_error *err)
{
    return LAM_OPENCL(err, clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof *space,
                      space, NULL);
}

static lam_status describe_param(lam_function *function, int param, const char *source, lam_error *err)
{
    cl_kernel kernel = ((const struct opencl_function *)function->entry)->kernel;
    const cl_uint index = index_of(function, param);
    cl_kernel_arg_address_qualifier space;
    char type[256] = "";
    LAM_TRY(space_of(kernel, index, &space, err));
    if (lam_opencl.clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL))
        return lam_fail(err, LAM_ERR_FORMAT, "%s has a type whose name is too long", function->name);

    size_t *bytes = &function->param_bytes[param];
    const bool is_value = space == CL_KERNEL_ARG_ADDRESS_PRIVATE;
    function->param_kinds[param] = is_value ? LAM_PARAM_VALUE : LAM_PARAM_BUFFER;
    *bytes = is_value ? builtin_bytes(type) : sizeof(uint64_t);
    if (space == CL_KERNEL_ARG_ADDRESS_LOCAL)
        lam_format(function->obstacle, sizeof function->obstacle,
                   "it has more than one __local pointer; take one, and divide it in the kernel");
    else if (is_value ? strcmp(type, "sampler_t") == 0 : !strchr(type, '*') && strstr(type, "image"))
        lam_format(function->obstacle, sizeof function->obstacle,
                   "it takes a parameter of type %s, and only values and buffers can be passed", type);
    else if (!*bytes)
        return compiled_bytes(function->program, source, type, bytes, err);
    return LAM_OK;
}

static lam_status describe_limits(lam_function *function, lam_error *err)
{
    const struct opencl_function *entry = function->entry;
    cl_device_id id = device_of(function->program)->id;
    size_t threads, block[3];
    cl_ulong shared_bytes;
#define ASK(property, answer) \
    LAM_OPENCL(err, clGetKernelWorkGroupInfo, entry->kernel, id, property, sizeof(answer), &(answer), NULL)
    LAM_TRY(ASK(CL_KERNEL_WORK_GROUP_SIZE, threads));
    LAM_TRY(ASK(CL_KERNEL_COMPILE_WORK_GROUP_SIZE, block));
    LAM_TRY(ASK(CL_KERNEL_LOCAL_MEM_SIZE, shared_bytes));

    function->max_threads = (int)lam_min(function->max_threads, (int64_t)threads);
    for (int axis = 0; axis < 3; axis++)
        function->required_block[axis] = (int)block[axis];
    function->max_shared_bytes -= lam_round_up((int64_t)shared_bytes, 16);
    if (entry->local_index < 0)
        function->max_shared_bytes = lam_min(function->max_shared_bytes, 0);
    return LAM_OK;
}

static lam_status describe(lam_program *program, struct opencl_function *entry, const char *source,
                           lam_error *err)
{
    char name[1024];
    cl_uint count;
    if (lam_opencl.clGetKernelInfo(entry->kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL))
        return lam_fail(err, LAM_ERR_FORMAT, "a kernel's name is too long");
    LAM_TRY(LAM_OPENCL(err, clGetKernelInfo, entry->kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL));
    for (cl_uint i = 0; i < count && entry->local_index < 0; i++) {
        cl_kernel_arg_address_qualifier space;
        LAM_TRY(space_of(entry->kernel, i, &space, err));
        if (space == CL_KERNEL_ARG_ADDRESS_LOCAL)
            entry->local_index = (int)i;
    }

    lam_function *function;
    LAM_TRY(lam_program_add(program, name, (int)count - (entry->local_index >= 0), &function, err));
    function->entry = entry;
    for (int i = 0; i < function->param_count; i++)
        LAM_TRY(describe_param(function, i, source, err));
    return describe_limits(function, err);
}

static lam_status create_kernels(struct opencl_program *program, lam_error *err)
{
    cl_uint count = 0;
    LAM_TRY(LAM_OPENCL(err, clCreateKernelsInProgram, program->handle, 0, NULL, &count));
    if (!count)
        return LAM_OK;
    cl_kernel *kernels = calloc(count, sizeof(cl_kernel));
    program->entries = calloc(count, sizeof *program->entries);
    const lam_status status = kernels && program->entries ? LAM_OPENCL(err, clCreateKernelsInProgram,
                                                                       program->handle, count, kernels, NULL)
                                                          : lam_fail_memory(err, "a module");
    for (; !status && program->count < count; program->count++)
        program->entries[program->count] = (struct opencl_function){kernels[program->count], -1};
    free(kernels);
    return status;
}

static lam_status opencl_load(lam_program *base, const void *image, size_t bytes, lam_error *err)
{
    struct opencl_program *program = (struct opencl_program *)base;
    const char *source = image;
    if (strlen(source) + 1 < bytes)
        return lam_fail(err, LAM_ERR_FORMAT, "it is not text, and this back end takes OpenCL source");
    LAM_TRY(build(base, source, &program->handle, err));
    LAM_TRY(create_kernels(program, err));
    for (cl_uint i = 0; i < program->count; i++)
        LAM_TRY(describe(base, &program->entries[i], source, err));
    return LAM_OK;
}

static void opencl_unload(lam_program *base)
{
    const struct opencl_program *program = (struct opencl_program *)base;
    for (cl_uint i = 0; i < program->count; i++)
        lam_opencl.clReleaseKernel(program->entries[i].kernel);
    free(program->entries);
    if (program->handle)
        lam_opencl.clReleaseProgram(program->handle);
}

/* ---- Calls ---- */

/* An offset takes a sub-buffer, which the caller releases. */
static lam_status set_argument(const lam_call *call, int i, cl_mem *part, lam_error *err)
{
    const lam_function *function = call->function;
    cl_kernel kernel = ((const struct opencl_function *)function->entry)->kernel;
    const lam_call_argument *argument = &call->arguments[i];
    const lam_span span = argument->span;
    if (!span.buffer)
        return LAM_OPENCL(err, clSetKernelArg, kernel, index_of(function, i), argument->value_bytes,
                          argument->value);

    cl_mem memory = span.bytes ? lam_opencl_memory(span) : NULL;
    if (memory && span.offset) {
        const int64_t alignment = lam_max(
            lam_opencl_number(device_of(function->program)->id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, 1);
        if (span.offset % alignment)
            return lam_fail(
                err, LAM_ERR_USAGE,
                "argument %d has the offset %lld; use a multiple of %lld, or add it in the kernel", i,
                (long long)span.offset, (long long)alignment);
        const cl_buffer_region region = {span.offset, span.bytes};
        LAM_TRY(
            LAM_OPENCL_NEW(*part, err, clCreateSubBuffer, memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region));
        memory = *part;
    }
    return LAM_OPENCL(err, clSetKernelArg, kernel, index_of(function, i), sizeof(cl_mem), &memory);
}

static lam_status enqueue(lam_queue *queue, const lam_call *call, cl_mem *parts, lam_error *err)
{
    const struct opencl_function *entry = call->function->entry;
    for (int i = 0; i < call->argument_count; i++)
        LAM_TRY(set_argument(call, i, &parts[i], err));
    if (entry->local_index >= 0) /* which may not be empty */
        LAM_TRY(LAM_OPENCL(err, clSetKernelArg, entry->kernel, entry->local_index,
                           lam_max(call->shared_bytes, 1), NULL));

    size_t block[3], threads[3];
    for (int axis = 0; axis < 3; axis++) {
        block[axis] = call->block[axis];
        threads[axis] = block[axis] * call->grid[axis];
    }
    const cl_int result = lam_opencl.clEnqueueNDRangeKernel(lam_opencl_queue(queue), entry->kernel, 3, NULL,
                                                            threads, block, 0, NULL, NULL);
    if (result == CL_INVALID_WORK_GROUP_SIZE || result == CL_INVALID_WORK_ITEM_SIZE ||
        result == CL_INVALID_GLOBAL_WORK_SIZE)
        return lam_fail(err, LAM_ERR_USAGE, "the driver refuses this grid and block; make them smaller");
    LAM_TRY(lam_opencl_status(result, "clEnqueueNDRangeKernel", err));
    return lam_opencl_flush(queue, err);
}

static lam_status opencl_call(lam_queue *queue, const lam_call *call, lam_error *err)
{
    cl_mem parts[LAM_MAX_ARGUMENTS] = {0};
    const lam_status status = enqueue(queue, call, parts, err);
    for (int i = 0; i < call->argument_count; i++)
        if (parts[i])
            lam_opencl.clReleaseMemObject(parts[i]);
    return status;
}

const lam_program_engine lam_programs_opencl = {sizeof(struct opencl_program), opencl_load, opencl_unload,
                                                opencl_call};
