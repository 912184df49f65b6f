/* A caller's own kernels. The driver takes an image without its size, so ours is the first reader of any that
 * is not text, and lists the functions of machine code. Only those of PTX need a driver that can list them.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "core/library.h"
#include "gpu/cuda/cuda.h"
#include "gpu/nvidia/fatbin.h"
#include "gpu/program_engine.h"

/* Results that leave the context usable, and the options of the compiler. */
enum {
    INVALID_VALUE = 1,
    INVALID_IMAGE = 200,
    INVALID_PTX = 218,
    JIT_COMPILER_NOT_FOUND = 221,
    INVALID_SOURCE = 300,
    LAUNCH_OUT_OF_RESOURCES = 701,
    INVALID_CLUSTER_SIZE = 912,

    JIT_ERROR_LOG_BUFFER = 5,
    JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
};

struct cuda_program {
    lam_program base;
    CUmodule handle;
};

/* Drivers have the last four from CUDA 12.4 on. */
#define PTX_CALLS(X)                                                              \
    X(cuModuleLoadDataEx, "", CUmodule *, const void *, unsigned, int *, void **) \
    X(cuModuleGetFunctionCount, "", unsigned *, CUmodule)                         \
    X(cuModuleEnumerateFunctions, "", CUfunction *, unsigned, CUmodule)           \
    X(cuFuncGetName, "", const char **, CUfunction)                               \
    X(cuFuncGetParamInfo, "", CUfunction, size_t, size_t *, size_t *)

static struct {
    PTX_CALLS(LAM_CUDA_FIELD)
} ptx;
static bool can_list_ptx;

static void bind_ptx_calls(void)
{
#define SYMBOL(name, suffix, ...) {#name suffix, &ptx.name},
    static const lam_symbol symbols[] = {PTX_CALLS(SYMBOL)};
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    can_list_ptx = library && !lam_library_bind(library, symbols, sizeof symbols / sizeof symbols[0]);
}

/* ---- Loading. The device's context is current. ---- */

static lam_status load_status(CUresult result, const char *log, int sm, lam_error *err)
{
    switch (result) {
    case INVALID_IMAGE:
    case INVALID_PTX:
    case INVALID_SOURCE:
    case CUDA_ERROR_NOT_FOUND:
        return lam_fail(err, LAM_ERR_FORMAT, "the driver cannot load it (error %d): %.*s", result,
                        log[0] ? (int)strcspn(log, "\n") : 64, log[0] ? log : "compile it again");
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case JIT_COMPILER_NOT_FOUND:
        return lam_fail(err, LAM_ERR_BACKEND,
                        "it holds no code that this card and driver run (error %d); compile it with -cubin "
                        "-arch=sm_%d",
                        result, sm);
    default:
        return lam_cuda_status(result, "cuModuleLoadData", err);
    }
}

/* The driver's own limits win, and more than 48 KiB of shared memory is had only by asking. */
static lam_status attach(const struct cuda_program *program, lam_function *function, CUfunction handle,
                         lam_error *err)
{
    int static_bytes = 0;
    function->entry = handle;
    LAM_TRY(LAM_CUDA(err, cuFuncGetAttribute, &function->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                     handle));
    LAM_TRY(LAM_CUDA(err, cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle));
    function->max_shared_bytes = program->base.device->info.shared_bytes - static_bytes;
    if (function->max_shared_bytes <= 0)
        return LAM_OK;
    return LAM_CUDA(err, cuFuncSetAttribute, handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    (int)function->max_shared_bytes);
}

static lam_status find(const struct cuda_program *program, const char *name, int sm, CUfunction *handle,
                       lam_error *err)
{
    /* A driver that loads lazily finds a function's faults only now. */
    return load_status(lam_cuda.cuModuleGetFunction(handle, program->handle, name), "", sm, err);
}

static lam_status load_cubin(struct cuda_program *program, const void *image, const lam_cubin *cubin, int sm,
                             lam_error *err)
{
    CUmodule module = NULL;
    LAM_TRY(load_status(lam_cuda.cuModuleLoadData(&module, image), "", sm, err));
    program->handle = module;
    for (int i = 0; i < cubin->function_count; i++) {
        CUfunction handle;
        lam_function *function;
        LAM_TRY(find(program, cubin->functions[i].name, sm, &handle, err));
        LAM_TRY(lam_program_add_cubin(&program->base, &cubin->functions[i], &function, err));
        LAM_TRY(attach(program, function, handle, err));
    }
    return LAM_OK;
}

static lam_status add_listed(struct cuda_program *program, CUfunction listed, int sm, lam_error *err)
{
    const char *name;
    CUfunction handle;
    LAM_TRY(lam_cuda_status(ptx.cuFuncGetName(&name, listed), "cuFuncGetName", err));
    LAM_TRY(find(program, name, sm, &handle, err));

    /* The driver tells the count only by refusing the next. */
    size_t offsets[LAM_MAX_ARGUMENTS + 1], bytes[LAM_MAX_ARGUMENTS + 1];
    int count = 0;
    for (; count <= LAM_MAX_ARGUMENTS; count++) {
        const CUresult result = ptx.cuFuncGetParamInfo(handle, count, &offsets[count], &bytes[count]);
        if (result == INVALID_VALUE)
            break;
        LAM_TRY(lam_cuda_status(result, "cuFuncGetParamInfo", err));
    }
    lam_function *function;
    LAM_TRY(lam_program_add(&program->base, name, count, &function, err));
    memcpy(function->param_offsets, offsets, count * sizeof *offsets);
    memcpy(function->param_bytes, bytes, count * sizeof *bytes);
    return attach(program, function, handle, err);
}

static lam_status load_ptx(struct cuda_program *program, const void *image, int sm, lam_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_ptx_calls);
    if (!can_list_ptx)
        return lam_fail(
            err, LAM_ERR_BACKEND,
            "it holds no machine code for this card, and PTX needs a driver for CUDA 12.4 or later; "
            "compile it with -cubin -arch=sm_%d",
            sm);
    char log[256] = "";
    int options[] = {JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)}; /* NOLINT(performance-no-int-to-ptr) */
    CUmodule module = NULL;
    LAM_TRY(load_status(ptx.cuModuleLoadDataEx(&module, image, 2, options, values), log, sm, err));
    program->handle = module;

    unsigned count = 0;
    LAM_TRY(lam_cuda_status(ptx.cuModuleGetFunctionCount(&count, module), "cuModuleGetFunctionCount", err));
    if (!count)
        return LAM_OK;
    CUfunction *listed = calloc(count, sizeof(CUfunction));
    if (!listed)
        return lam_fail_memory(err, "a module");
    lam_status status = lam_cuda_status(ptx.cuModuleEnumerateFunctions(listed, count, module),
                                        "cuModuleEnumerateFunctions", err);
    for (unsigned i = 0; !status && i < count; i++)
        status = add_listed(program, listed[i], sm, err);
    free(listed);
    return status;
}

static lam_status load(struct cuda_program *program, const char *image, size_t bytes, lam_error *err)
{
    const CUdevice card = ((const struct cuda_device *)program->base.device)->card;
    int major = 0, minor = 0;
    LAM_TRY(LAM_CUDA(err, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card));
    LAM_TRY(LAM_CUDA(err, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card));
    const int sm = 10 * major + minor;
    if (strlen(image) + 1 >= bytes && strstr(image, ".version") && strstr(image, ".target"))
        return load_ptx(program, image, sm, err);

    lam_cubin *cubin;
    lam_status status = lam_fatbin_read(image, bytes, sm, &cubin, err);
    if (status == LAM_ERR_BACKEND && lam_fatbin_has_magic(image, bytes))
        return load_ptx(program, image, sm, err);
    if (!status)
        status = load_cubin(program, image, cubin, sm, err);
    lam_cubin_destroy(cubin);
    return status;
}

static lam_status cuda_load(lam_program *program, const void *image, size_t bytes, lam_error *err)
{
    LAM_TRY(lam_cuda_status(lam_cuda_enter(program->device), "cuCtxPushCurrent", err));
    const lam_status status = load((struct cuda_program *)program, image, bytes, err);
    (void)lam_cuda_leave(CUDA_SUCCESS);
    return status;
}

static void cuda_unload(lam_program *program)
{
    CUmodule module = ((struct cuda_program *)program)->handle;
    if (module)
        (void)LAM_CUDA_RAW(program->device, cuModuleUnload, module);
}

/* ---- Calls ---- */

static lam_status cuda_call(lam_queue *queue, const lam_call *call, lam_error *err)
{
    CUdeviceptr addresses[LAM_MAX_ARGUMENTS];
    void *arguments[LAM_MAX_ARGUMENTS];
    for (int i = 0; i < call->argument_count; i++) {
        const lam_call_argument *argument = &call->arguments[i];
        addresses[i] = lam_cuda_address(argument->span);
        arguments[i] = argument->span.buffer ? &addresses[i] : (void *)argument->value;
    }
    const int64_t *grid = call->grid, *block = call->block;
    const CUresult result = LAM_CUDA_RAW(queue->device, cuLaunchKernel, call->function->entry, grid[0],
                                         grid[1], grid[2], block[0], block[1], block[2], call->shared_bytes,
                                         lam_cuda_stream(queue), arguments, NULL);
    if (result == INVALID_VALUE || result == LAUNCH_OUT_OF_RESOURCES || result == INVALID_CLUSTER_SIZE)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "the driver refuses this grid and block (error %d); use those that it was compiled for", result);
    return lam_cuda_status(result, "cuLaunchKernel", err);
}

const lam_program_engine lam_programs_cuda = {sizeof(struct cuda_program), cuda_load, cuda_unload, cuda_call};
