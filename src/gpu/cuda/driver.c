#include "gpu/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "core/fork.h"
#include "core/library.h"

struct lam_cuda_driver lam_cuda;
static lam_error load_error;
static bool was_in_use;

static void load(void)
{
#define SYMBOL(name, suffix, ...) {#name suffix, &lam_cuda.name},
    static const lam_symbol symbols[] = {LAM_CUDA_CALLS(SYMBOL)};

    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
    was_in_use = library;
    library = library ? library : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        lam_error_set(&load_error, LAM_ERR_BACKEND, "no NVIDIA driver (%s)", dlerror());
        return;
    }
    const char *missing = lam_library_bind(library, symbols, sizeof symbols / sizeof symbols[0]);
    if (missing)
        lam_error_set(&load_error, LAM_ERR_BACKEND, "the NVIDIA driver is too old to have %s; update it",
                      missing);
}

lam_status lam_cuda_load(lam_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_error.status ? lam_fail(err, LAM_ERR_BACKEND, "%s", load_error.message) : LAM_OK;
}

bool lam_cuda_may_be_inherited(void)
{
    return was_in_use || lam_fork_generation() > 1;
}

lam_status lam_cuda_status(CUresult result, const char *call, lam_error *err)
{
    if (result == CUDA_SUCCESS)
        return LAM_OK;
    const char *name = NULL;
    if (lam_cuda.cuGetErrorName(result, &name) != CUDA_SUCCESS || !name)
        return lam_fail(err, LAM_ERR_DEVICE, "%s failed with error %d", call, result);

    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return lam_fail(err, LAM_ERR_MEMORY, "%s failed with %s", call, name);
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
        return lam_fail(err, LAM_ERR_BACKEND,
                        "%s failed with %s; this build has no code for the card, so rebuild without "
                        "LAMELLA_NVCC_ARGS or use --backend opencl",
                        call, name);
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return lam_fail(err, LAM_ERR_BACKEND,
                        "%s failed with %s; the driver is older than the nvcc of this build, so update it",
                        call, name);
    case CUDA_ERROR_NOT_FOUND:
    case CUDA_ERROR_NOT_READY:
        return lam_fail(err, LAM_ERR_INTERNAL, "%s failed with %s", call, name);
    default:
        return lam_fail(err, LAM_ERR_DEVICE, "%s failed with %s", call, name);
    }
}
