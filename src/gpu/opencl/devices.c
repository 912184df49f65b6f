/* Finding and describing OpenCL devices. */
#include <string.h>

#include "core/box.h"
#include "core/host.h"
#include "gpu/opencl/opencl.h"

enum {
    MAX_PLATFORMS = 32,
    GLOBAL_FREE_MEMORY_AMD = 0x4039, /* from cl_amd_device_attribute_query: two sizes, in KiB */
};

int64_t lam_opencl_number(cl_device_id id, cl_device_info property)
{
    union {
        cl_uint narrow;
        cl_ulong wide;
    } value = {.wide = 0};
    size_t size = 0;
    if (lam_opencl.clGetDeviceInfo(id, property, sizeof value, &value, &size) != CL_SUCCESS)
        return 0;
    return size == sizeof value.narrow ? (int64_t)value.narrow : (int64_t)value.wide;
}

static void get_text(cl_device_id id, cl_device_info property, char *text, size_t size)
{
    char whole[1024] = "";
    (void)lam_opencl.clGetDeviceInfo(id, property, sizeof whole - 1, whole, NULL);
    size_t length = lam_format(text, size, "%s", whole + strspn(whole, " "));
    while (length > 0 && text[length - 1] == ' ')
        text[--length] = '\0';
}

static bool is_usable(cl_device_id id)
{
    char version[16];
    get_text(id, CL_DEVICE_VERSION, version, sizeof version);
    return strcmp(version, "OpenCL 1.2") >= 0 && lam_opencl_number(id, CL_DEVICE_AVAILABLE) &&
           lam_opencl_number(id, CL_DEVICE_COMPILER_AVAILABLE) &&
           lam_opencl_number(id, CL_DEVICE_ENDIAN_LITTLE);
}

/* Cards with memory of their own come before those that share the host's, and those before the rest. */
static int rank_of(cl_device_id id)
{
    if (!(lam_opencl_number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU))
        return 2;
    return lam_opencl_number(id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 1 : 0;
}

static void insert(cl_device_id ids[LAM_MAX_DEVICES], int *count, cl_device_id id)
{
    int place = (*count)++;
    for (; place > 0 && rank_of(ids[place - 1]) > rank_of(id); place--)
        ids[place] = ids[place - 1];
    ids[place] = id;
}

static lam_status find_devices(cl_device_id ids[LAM_MAX_DEVICES], int *count, lam_error *err)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (lam_opencl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS ||
        !platform_count)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "no OpenCL driver is registered in /etc/OpenCL/vendors; install the card's");

    /* A driver whose card is absent fails here, which must not hide the other drivers. */
    bool has_any = false;
    for (int p = 0; p < lam_min(platform_count, MAX_PLATFORMS); p++) {
        cl_device_id found[LAM_MAX_DEVICES];
        cl_uint found_count = 0;
        if (lam_opencl.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, LAM_MAX_DEVICES, found, &found_count))
            continue;
        has_any |= found_count > 0;
        for (int d = 0; d < lam_min(found_count, LAM_MAX_DEVICES) && *count < LAM_MAX_DEVICES; d++)
            if (is_usable(found[d]))
                insert(ids, count, found[d]);
    }
    if (*count > 0)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_BACKEND, "%s",
                    has_any ? "no device offers OpenCL 1.2 with a compiler; update the driver"
                            : "the OpenCL drivers find no device; check with clinfo");
}

lam_status lam_opencl_devices(cl_device_id ids[LAM_MAX_DEVICES], int *count, lam_error *err)
{
    *count = 0;
    LAM_TRY(lam_opencl_load(err));

    /* Some drivers show no devices to a second thread while the first is still starting them. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const lam_status status = find_devices(ids, count, err);
    pthread_mutex_unlock(&lock);
    return status;
}

/* No device has mapped memory: OpenCL 1.2 lets no kernel touch a buffer while the host has it mapped. */
static void describe(cl_device_id id, lam_device_info *info)
{
    const int64_t exact = CL_FP_FMA | CL_FP_DENORM | CL_FP_ROUND_TO_NEAREST;
    get_text(id, CL_DEVICE_NAME, info->name, sizeof info->name);
    info->is_gpu = lam_opencl_number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU;
    info->is_exact = (lam_opencl_number(id, CL_DEVICE_SINGLE_FP_CONFIG) & exact) == exact;
    info->memory_bytes = lam_opencl_number(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->max_buffer_bytes = lam_opencl_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info->shared_bytes = lam_opencl_number(id, CL_DEVICE_LOCAL_MEM_SIZE);
    info->max_threads = (int)lam_opencl_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    info->processors = (int)lam_opencl_number(id, CL_DEVICE_MAX_COMPUTE_UNITS);
    if (!lam_opencl_number(id, CL_DEVICE_IMAGE_SUPPORT))
        return;
    info->max_texture_side_2d = lam_min(lam_opencl_number(id, CL_DEVICE_IMAGE2D_MAX_WIDTH),
                                        lam_opencl_number(id, CL_DEVICE_IMAGE2D_MAX_HEIGHT));
    info->max_texture_side_3d = lam_min(lam_min(lam_opencl_number(id, CL_DEVICE_IMAGE3D_MAX_WIDTH),
                                                lam_opencl_number(id, CL_DEVICE_IMAGE3D_MAX_HEIGHT)),
                                        lam_opencl_number(id, CL_DEVICE_IMAGE3D_MAX_DEPTH));
}

lam_status lam_opencl_list(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err)
{
    (void)self;
    cl_device_id ids[LAM_MAX_DEVICES];
    LAM_TRY(lam_opencl_devices(ids, count, err));
    for (int i = 0; i < *count; i++)
        describe(ids[i], &devices[i]);
    return LAM_OK;
}

/* OpenCL cannot say what other programs hold, and only AMD extends it to. Elsewhere we guess a quarter. */
lam_status lam_opencl_free_bytes(lam_device *base, int64_t *bytes, lam_error *err)
{
    (void)err;
    struct opencl_device *device = (struct opencl_device *)base;
    size_t kibibytes[2] = {0};
    if (base->info.is_gpu && lam_opencl.clGetDeviceInfo(device->id, GLOBAL_FREE_MEMORY_AMD, sizeof kibibytes,
                                                        kibibytes, NULL) == 0)
        *bytes = (int64_t)kibibytes[0] * 1024;
    else
        *bytes = lam_max(base->info.memory_bytes / 4 * 3 - atomic_load(&device->allocated_bytes), 0);
    if (rank_of(device->id) > 0)
        *bytes = lam_min(*bytes, lam_host_free_bytes());
    return LAM_OK;
}
