/* The checked layer: a caller's own kernels. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/program_engine.h"

#define REFUSE(err, ...) lam_fail(err, LAM_ERR_USAGE, __VA_ARGS__)

/* CUDA's limits hold everywhere, so that a launch that works on one back end works on the next. */
static const int64_t max_grid[3] = {INT32_MAX, 65535, 65535}, max_block[3] = {1024, 1024, 64};

/* ---- Loading ---- */

lam_status lam_program_add(lam_program *program, const char *name, int param_count, lam_function **out,
                           lam_error *err)
{
    lam_function *grown = reallocarray(program->functions, program->function_count + 1, sizeof *grown);
    if (!grown)
        return lam_fail_memory(err, "a function");
    program->functions = grown;
    lam_function *function = *out = &grown[program->function_count++];
    *function = (lam_function){
        .name = strdup(name),
        .param_count = param_count,
        .param_bytes = calloc(param_count + 1, sizeof *function->param_bytes),
        .param_offsets = calloc(param_count + 1, sizeof *function->param_offsets),
        .param_kinds = calloc(param_count + 1, sizeof *function->param_kinds),
        .max_threads = program->device->info.max_threads,
        .max_shared_bytes = program->device->info.shared_bytes,
        .program = program,
    };
    const bool is_whole =
        function->name && function->param_bytes && function->param_offsets && function->param_kinds;
    return is_whole ? LAM_OK : lam_fail_memory(err, "a function");
}

lam_status lam_program_add_cubin(lam_program *program, const lam_cubin_function *from, lam_function **out,
                                 lam_error *err)
{
    LAM_TRY(lam_program_add(program, from->name, from->param_count, out, err));
    lam_function *function = *out;
    for (int i = 0; i < from->param_count; i++) {
        function->param_offsets[i] = from->params[i].offset;
        function->param_bytes[i] = from->params[i].bytes;
    }
    if (from->max_threads < function->max_threads)
        function->max_threads = from->max_threads;
    memcpy(function->required_block, from->required_block, sizeof function->required_block);
    function->max_shared_bytes -= from->declared_shared_bytes;
    return LAM_OK;
}

static void note_limits(lam_function *function)
{
    bool fits = function->param_count <= LAM_MAX_ARGUMENTS;
    for (int i = 0; i < function->param_count; i++)
        fits &= function->param_offsets[i] + function->param_bytes[i] <= LAM_MAX_ARGUMENT_BYTES;
    if (!fits)
        lam_format(function->obstacle, sizeof function->obstacle,
                   "it has more than %d parameters, or %d bytes of them; pass a buffer instead",
                   LAM_MAX_ARGUMENTS, LAM_MAX_ARGUMENT_BYTES);
    if (function->max_shared_bytes < 0) {
        lam_format(function->obstacle, sizeof function->obstacle,
                   "it declares %" PRId64 " bytes more of shared memory than a block has here",
                   -function->max_shared_bytes);
        function->max_shared_bytes = 0;
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const lam_function *)a)->name, ((const lam_function *)b)->name);
}

static lam_status load(lam_program *program, const void *image, size_t bytes, lam_error *err)
{
    char *copy = malloc(bytes + 1);
    if (!copy)
        return lam_fail_memory(err, "a module");
    memcpy(copy, image, bytes);
    copy[bytes] = '\0';
    const lam_status status = program->device->backend->programs->load(program, copy, bytes, err);
    free(copy);
    if (status)
        return status;
    if (!program->function_count)
        return lam_fail(err, LAM_ERR_FORMAT, "it has no kernel; mark one __global__, or in OpenCL __kernel");

    qsort(program->functions, program->function_count, sizeof *program->functions, by_name);
    for (int i = 0; i < program->function_count; i++)
        note_limits(&program->functions[i]);
    return LAM_OK;
}

lam_status lam_program_load(lam_device *device, const void *image, size_t bytes, lam_program **out,
                            lam_error *err)
{
    *out = NULL;
    LAM_TRY(lam_device_check(device, err));
    const lam_program_engine *engine = device->backend->programs;
    if (!engine)
        return lam_fail(err, LAM_ERR_BACKEND, "the %s back end loads no modules; use cuda, direct or opencl",
                        device->info.backend);
    if (!bytes)
        return lam_fail(err, LAM_ERR_FORMAT, "it is empty");
    lam_program *program = calloc(1, engine->program_size);
    if (!program)
        return lam_fail_memory(err, "a module");
    program->device = device;

    lam_error cause;
    const lam_status status = lam_device_outcome(device, load(program, image, bytes, &cause), &cause, err);
    if (status)
        lam_program_destroy(program);
    else
        *out = program;
    return status;
}

void lam_program_destroy(lam_program *program)
{
    if (!program)
        return;
    if (lam_device_may_release(program->device))
        program->device->backend->programs->unload(program);
    for (int i = 0; i < program->function_count; i++) {
        free(program->functions[i].name);
        free(program->functions[i].param_bytes);
        free(program->functions[i].param_offsets);
        free(program->functions[i].param_kinds);
    }
    free(program->functions);
    free(program);
}

const lam_function *lam_program_function(const lam_program *program, int index)
{
    return index >= 0 && index < program->function_count ? &program->functions[index] : NULL;
}

/* ---- Calls ---- */

static lam_status check_shape(const lam_call *call, lam_error *err)
{
    const lam_function *function = call->function;
    const int *required = function->required_block;
    for (int axis = 0; axis < 3; axis++) {
        if (call->grid[axis] < 1 || call->grid[axis] > max_grid[axis])
            return REFUSE(err, "grid[%d] is %" PRId64 "; use 1 to %" PRId64, axis, call->grid[axis],
                          max_grid[axis]);
        if (call->block[axis] < 1 || call->block[axis] > max_block[axis])
            return REFUSE(err, "block[%d] is %" PRId64 "; use 1 to %" PRId64, axis, call->block[axis],
                          max_block[axis]);
        if (required[0] && call->block[axis] != required[axis])
            return REFUSE(err, "it was compiled for blocks of %d x %d x %d threads; use those", required[0],
                          required[1], required[2]);
    }
    const int64_t threads = call->block[0] * call->block[1] * call->block[2];
    if (threads > function->max_threads)
        return REFUSE(err, "the block has %" PRId64 " threads; use at most %d", threads,
                      function->max_threads);
    if (call->shared_bytes < 0 || call->shared_bytes > function->max_shared_bytes)
        return REFUSE(err, "shared_bytes is %" PRId64 "; use 0 to %" PRId64, call->shared_bytes,
                      function->max_shared_bytes);
    return LAM_OK;
}

static lam_status check_argument(const lam_call *call, int i, lam_error *err)
{
    const lam_device *device = call->function->program->device;
    const lam_call_argument *argument = &call->arguments[i];
    const size_t bytes = call->function->param_bytes[i];
    const lam_param_kind kind = call->function->param_kinds[i];
    if (!argument->span.buffer) {
        if (kind == LAM_PARAM_BUFFER)
            return REFUSE(err, "argument %d is a value, and the function takes a buffer", i);
        if (!argument->value)
            return REFUSE(err, "argument %d has neither a buffer nor a value", i);
        if (argument->value_bytes != bytes)
            return REFUSE(err, "argument %d has %zu bytes, and the function takes %zu", i,
                          argument->value_bytes, bytes);
        return LAM_OK;
    }
    if (kind == LAM_PARAM_VALUE || bytes != sizeof(uint64_t))
        return REFUSE(err, "argument %d is a buffer, and the function takes a value of %zu bytes", i, bytes);
    if (!lam_span_is_on(argument->span, device))
        return REFUSE(err, "argument %d lies outside this device's buffers", i);
    if (argument->span.buffer->memory != LAM_MEMORY_DEVICE && !device->info.has_mapped_memory)
        return REFUSE(
            err, "argument %d is host memory, which kernels cannot reach here; copy it to the device", i);
    return LAM_OK;
}

static lam_status enqueue(lam_queue *queue, const lam_call *call, lam_error *err)
{
    const lam_function *function = call->function;
    LAM_REQUIRE(function->program->device == queue->device, err, "it is another device's");
    if (function->obstacle[0])
        return lam_fail(err, LAM_ERR_BACKEND, "%s", function->obstacle);
    LAM_TRY(check_shape(call, err));
    if (call->argument_count != function->param_count)
        return REFUSE(err, "it takes %d argument%s, not %d", function->param_count,
                      function->param_count == 1 ? "" : "s", call->argument_count);
    for (int i = 0; i < call->argument_count; i++)
        LAM_TRY(check_argument(call, i, err));
    return queue->device->backend->programs->call(queue, call, err);
}

lam_status lam_queue_call(lam_queue *queue, const lam_call *call, lam_error *err)
{
    LAM_TRY(lam_device_check(queue->device, err));
    lam_error cause;
    const lam_status status = enqueue(queue, call, &cause);
    if (status)
        lam_error_prefix(&cause, "function %s", call->function->name);
    return lam_device_outcome(queue->device, status, &cause, err);
}

void lam_call_pack(const lam_call *call, uint64_t (*address_of)(lam_span span), void *area)
{
    for (int i = 0; i < call->argument_count; i++) {
        const lam_call_argument *argument = &call->arguments[i];
        const uint64_t address = argument->span.buffer ? address_of(argument->span) : 0;
        memcpy((char *)area + call->function->param_offsets[i],
               argument->span.buffer ? &address : argument->value, call->function->param_bytes[i]);
    }
}
