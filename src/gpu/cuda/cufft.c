/* cuFFT, loaded at run time: it comes with the CUDA toolkit, not with the driver. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "core/library.h"
#include "gpu/cuda/cuda.h"
#include "gpu/fft_engine.h"

enum {
    CUFFT_SUCCESS = 0,
    CUFFT_ALLOC_FAILED = 2,
    CUFFT_C2C = 0x29,
    CUFFT_FORWARD = -1,
};

/* Addresses on the device are pointers here, and a plan is an int. */
#define CUFFT_CALLS(X)                               \
    X(cufftCreate, int *)                            \
    X(cufftSetAutoAllocation, int, int)              \
    X(cufftMakePlan1d, int, int, int, int, size_t *) \
    X(cufftSetStream, int, CUstream)                 \
    X(cufftSetWorkArea, int, void *)                 \
    X(cufftExecC2C, int, void *, void *, int)        \
    X(cufftDestroy, int)

#define FIELD(name, ...) int (*(name))(__VA_ARGS__);
static struct {
    CUFFT_CALLS(FIELD)
} cufft;
static bool is_missing;
static lam_error load_error; /* of one that was asked for by name */

struct cufft_plan {
    lam_fft_plan base;
    int handle;
    bool has_handle;
};

/* ---- Loading ---- */

/* CUDA 13 brings libcufft.so.12 and CUDA 12 brings .11. Each needs a driver at least as new as itself. */
static void *search(void)
{
    int driver = 13000;
    if (lam_cuda_load(NULL) == LAM_OK)
        (void)lam_cuda.cuDriverGetVersion(&driver);
    /* One that CuPy or PyTorch has loaded is found wherever it came from, and costs no more memory. */
    static const struct {
        const char *folder;
        int flags;
    } places[] = {{"", RTLD_NOLOAD}, {""}, {"/usr/local/cuda/lib64/"}};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        for (int version = driver >= 13000 ? 12 : 11; version >= 11; version--) {
            char path[64];
            lam_format(path, sizeof path, "%slibcufft.so.%d", places[i].folder, version);
            void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | places[i].flags);
            if (library)
                return library;
        }
    }
    return NULL;
}

static void load(void)
{
#define SYMBOL(name, ...) {#name, &cufft.name},
    static const lam_symbol symbols[] = {CUFFT_CALLS(SYMBOL)};

    const char *path = secure_getenv("LAMELLA_CUFFT");
    const bool is_named = path && *path, is_off = is_named && strcmp(path, "off") == 0;
    void *library = is_off ? NULL : is_named ? dlopen(path, RTLD_LAZY | RTLD_LOCAL) : search();
    const char *missing =
        library ? lam_library_bind(library, symbols, sizeof symbols / sizeof symbols[0]) : NULL;
    if (is_off || !is_named)
        is_missing = !library || missing;
    else if (missing)
        lam_error_set(&load_error, LAM_ERR_BACKEND,
                      "%s lacks %s; set LAMELLA_CUFFT to the path of libcufft.so, or to off", path, missing);
    else if (!library)
        lam_error_set(&load_error, LAM_ERR_BACKEND,
                      "cannot load LAMELLA_CUFFT (%s); set it to the path of libcufft.so, or to off",
                      dlerror());
}

static bool cufft_is_missing(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_missing;
}

static lam_status cufft_check(lam_error *err)
{
    return load_error.status ? lam_fail(err, LAM_ERR_BACKEND, "%s", load_error.message) : LAM_OK;
}

/* ---- Plans. cuFFT works in whichever context is current. ---- */

static lam_status status_of(int result, const char *call, lam_status failure, lam_error *err)
{
    if (result == CUFFT_SUCCESS)
        return LAM_OK;
    if (result == CUFFT_ALLOC_FAILED)
        return lam_fail(err, LAM_ERR_MEMORY, "%s failed with CUFFT_ALLOC_FAILED; lower --memory", call);
    return lam_fail(err, failure,
                    "%s failed with cufftResult %d; try another cuFFT (LAMELLA_CUFFT) or --backend", call,
                    result);
}

#define CUFFT(err, failure, call, ...) status_of(cufft.call(__VA_ARGS__), #call, failure, err)

static lam_status make(struct cufft_plan *plan, lam_error *err)
{
    size_t bytes = 0;
    LAM_TRY(CUFFT(err, LAM_ERR_BACKEND, cufftCreate, &plan->handle));
    plan->has_handle = true;
    LAM_TRY(CUFFT(err, LAM_ERR_BACKEND, cufftSetAutoAllocation, plan->handle, 0));
    LAM_TRY(CUFFT(err, LAM_ERR_BACKEND, cufftMakePlan1d, plan->handle, (int)plan->base.length, CUFFT_C2C,
                  (int)plan->base.batch, &bytes));
    if ((int64_t)bytes > plan->base.spare_bytes)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "cuFFT wants %s of work memory, and %s is planned; choose another --backend",
                        lam_bytes_label((int64_t)bytes).text, lam_bytes_label(plan->base.spare_bytes).text);
    return LAM_OK;
}

static lam_status cufft_make(lam_fft_plan *plan, lam_error *err)
{
    LAM_TRY(lam_cuda_status(lam_cuda_enter(plan->device), "cuCtxPushCurrent", err));
    const lam_status status = make((struct cufft_plan *)plan, err);
    lam_cuda_leave(CUDA_SUCCESS);
    return status;
}

static void cufft_unmake(lam_fft_plan *base)
{
    const struct cufft_plan *plan = (struct cufft_plan *)base;
    if (!plan->has_handle || lam_cuda_enter(base->device))
        return;
    (void)cufft.cufftDestroy(plan->handle);
    lam_cuda_leave(CUDA_SUCCESS);
}

static void *pointer_to(lam_span span)
{
    return (void *)(uintptr_t)lam_cuda_address(span);
}

static lam_status execute(int handle, CUstream stream, void *data, void *spare, lam_error *err)
{
    LAM_TRY(CUFFT(err, LAM_ERR_DEVICE, cufftSetStream, handle, stream));
    LAM_TRY(CUFFT(err, LAM_ERR_DEVICE, cufftSetWorkArea, handle, spare));
    return CUFFT(err, LAM_ERR_DEVICE, cufftExecC2C, handle, data, data, CUFFT_FORWARD);
}

static lam_status cufft_run(lam_queue *queue, lam_fft_plan *plan, lam_span data, lam_span spare,
                            lam_error *err)
{
    LAM_TRY(lam_cuda_status(lam_cuda_enter(plan->device), "cuCtxPushCurrent", err));
    const lam_status status = execute(((struct cufft_plan *)plan)->handle, lam_cuda_stream(queue),
                                      pointer_to(data), pointer_to(spare), err);
    lam_cuda_leave(CUDA_SUCCESS);
    return status;
}

const lam_fft_engine lam_fft_cufft = {
    .plan_size = sizeof(struct cufft_plan),
    .is_missing = cufft_is_missing,
    .check = cufft_check,
    .plan = cufft_make,
    .destroy = cufft_unmake,
    .run_batch = cufft_run,
};
