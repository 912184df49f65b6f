#include "gpu/opencl/loader.h"

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "core/box.h"
#include "core/library.h"

struct lam_opencl_loader lam_opencl;
static lam_error load_error;

#if defined(__SANITIZE_ADDRESS__)
/* PoCL leaks whenever it compiles a kernel that is not in its cache. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libLLVM\nleak:libclang\nleak:libpocl\n";
}

/* Older runtimes now and then mistake the bounds of a loaded library's thread-local block, and the search for
 * leaks then crashes. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
#endif

static void bind_loader(void)
{
#define SYMBOL(name) {#name, &lam_opencl.name},
    static const lam_symbol symbols[] = {LAM_OPENCL_CALLS(SYMBOL)};

    void *library = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        lam_error_set(&load_error, LAM_ERR_BACKEND,
                      "no OpenCL loader (%s); install ocl-icd-libopencl1 and the card's OpenCL driver",
                      dlerror());
        return;
    }
    const char *missing = lam_library_bind(library, symbols, sizeof symbols / sizeof symbols[0]);
    if (missing)
        lam_error_set(&load_error, LAM_ERR_BACKEND, "the OpenCL loader is too old to have %s; update it",
                      missing);
}

/* What a loader would do, for one driver: its platform starts with the table of its functions. */
static bool bind_driver(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    __typeof__(clGetPlatformIDs) *(*find)(const char *);
    if (!library || lam_library_bind(library, &(lam_symbol){"clGetExtensionFunctionAddress", &find}, 1))
        return false;
    __typeof__(clGetPlatformIDs) *list_platforms = find("clIcdGetPlatformIDsKHR");
    cl_platform_id platform = NULL;
    if (!list_platforms || list_platforms(1, &platform, &(cl_uint){0}) != CL_SUCCESS || !platform)
        return false;

    const cl_icd_dispatch *table = *(const cl_icd_dispatch *const *)platform;
#define TAKE(name) lam_opencl.name = table->name;
    LAM_OPENCL_CALLS(TAKE)
    lam_opencl.clGetPlatformIDs = list_platforms;
    return true;
}

static bool lists_a_gpu(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0, gpus = 0;
    if (load_error.status || lam_opencl.clGetPlatformIDs(LAM_COUNT(platforms), platforms, &count))
        return false;
    for (int i = 0; i < lam_min(count, LAM_COUNT(platforms)); i++)
        if (!lam_opencl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 0, NULL, &gpus) && gpus)
            return true;
    return false;
}

/* Containers get NVIDIA's driver, but often neither a loader nor the file that registers the driver with one.
 * A user who has chosen the loader's drivers is left with that choice. */
static void load(void)
{
    bind_loader();
    if (!getenv("OCL_ICD_VENDORS") && !lists_a_gpu() && bind_driver("libnvidia-opencl.so.1"))
        load_error.status = LAM_OK;
}

lam_status lam_opencl_load(lam_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_error.status ? lam_fail(err, LAM_ERR_BACKEND, "%s", load_error.message) : LAM_OK;
}

lam_status lam_opencl_status(cl_int result, const char *call, lam_error *err)
{
#define KNOWN(name, status) \
    {                       \
#name, name, status \
    }
    static const struct {
        const char *name;
        cl_int result;
        lam_status status;
    } known[] = {
        KNOWN(CL_OUT_OF_HOST_MEMORY, LAM_ERR_MEMORY),
        KNOWN(CL_MEM_OBJECT_ALLOCATION_FAILURE, LAM_ERR_MEMORY),
        KNOWN(CL_INVALID_BUFFER_SIZE, LAM_ERR_MEMORY),
        KNOWN(CL_MAP_FAILURE, LAM_ERR_MEMORY),
        KNOWN(CL_DEVICE_NOT_AVAILABLE, LAM_ERR_BACKEND),
        KNOWN(CL_COMPILER_NOT_AVAILABLE, LAM_ERR_BACKEND),
        KNOWN(CL_BUILD_PROGRAM_FAILURE, LAM_ERR_BACKEND),
        KNOWN(CL_INVALID_BUILD_OPTIONS, LAM_ERR_BACKEND),
        KNOWN(CL_INVALID_BINARY, LAM_ERR_BACKEND),
        KNOWN(CL_INVALID_WORK_GROUP_SIZE, LAM_ERR_BACKEND),
        KNOWN(CL_IMAGE_FORMAT_NOT_SUPPORTED, LAM_ERR_BACKEND),
        KNOWN(CL_INVALID_KERNEL_NAME, LAM_ERR_INTERNAL),
        KNOWN(CL_INVALID_KERNEL_ARGS, LAM_ERR_INTERNAL),
        KNOWN(CL_INVALID_ARG_INDEX, LAM_ERR_INTERNAL),
        KNOWN(CL_INVALID_ARG_SIZE, LAM_ERR_INTERNAL),
        KNOWN(CL_PROFILING_INFO_NOT_AVAILABLE, LAM_ERR_INTERNAL),
        KNOWN(CL_OUT_OF_RESOURCES, LAM_ERR_DEVICE),
        KNOWN(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, LAM_ERR_DEVICE),
        KNOWN(CL_INVALID_VALUE, LAM_ERR_DEVICE),
        KNOWN(CL_INVALID_CONTEXT, LAM_ERR_DEVICE),
        KNOWN(CL_INVALID_COMMAND_QUEUE, LAM_ERR_DEVICE),
        KNOWN(CL_INVALID_EVENT, LAM_ERR_DEVICE),
        KNOWN(CL_INVALID_OPERATION, LAM_ERR_DEVICE),
    };
    if (result == CL_SUCCESS)
        return LAM_OK;
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++)
        if (known[i].result == result)
            return lam_fail(err, known[i].status, "%s failed with %s", call, known[i].name);
    return lam_fail(err, LAM_ERR_DEVICE, "%s failed with error %d", call, result);
}
