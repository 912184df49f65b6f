/* Which cards this build can use. The build defines LAM_CUDA_MAJOR, nvcc's version or 0, and
 * LAM_CUDA_OLDEST_CHIP, such as 75. */
#include "gpu/cuda/cuda.h"
#include "gpu/inherit.h"

static lam_status start_driver(int *count, lam_error *err)
{
    if (LAM_CUDA_MAJOR == 0)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "lamella was built without nvcc; install the CUDA toolkit and build it again");
    LAM_TRY(lam_cuda_load(err));

    /* Code from any nvcc runs on every driver of the same major version, or a later one. */
    int version;
    LAM_TRY(LAM_CUDA(err, cuDriverGetVersion, &version));
    if (version / 1000 < LAM_CUDA_MAJOR)
        return lam_fail(
            err, LAM_ERR_BACKEND,
            "the NVIDIA driver supports CUDA %d.%d, and this build needs CUDA %d; update the driver, "
            "or build lamella with an older nvcc",
            version / 1000, version % 1000 / 10, LAM_CUDA_MAJOR);

    *count = 0;
    const CUresult result = lam_cuda.cuInit(0);
    static atomic_bool has_no_card; /* then a child has lost nothing */
    const bool is_inherited = result == CUDA_ERROR_NOT_INITIALIZED && lam_cuda_may_be_inherited();
    if (is_inherited && !atomic_load(&has_no_card))
        return lam_backend_note_inherited(err); /* as after CuPy or PyTorch in the parent */
    if (result == CUDA_ERROR_NO_DEVICE || is_inherited) {
        atomic_store(&has_no_card, true);
    } else {
        LAM_TRY(lam_cuda_status(result, "cuInit", err));
        LAM_TRY(LAM_CUDA(err, cuDeviceGetCount, count));
    }
    if (*count == 0)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "the NVIDIA driver finds no card; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    return LAM_OK;
}

static lam_status get(CUdevice card, int attribute, int *value, lam_error *err)
{
    return LAM_CUDA(err, cuDeviceGetAttribute, value, attribute, card);
}

lam_status lam_cuda_cards(CUdevice cards[LAM_MAX_DEVICES], int *count, lam_error *err)
{
    int all, major = 0, minor = 0;
    CUdevice card = 0;
    *count = 0;
    LAM_TRY(start_driver(&all, err));
    for (int ordinal = 0; ordinal < all && *count < LAM_MAX_DEVICES; ordinal++) {
        LAM_TRY(LAM_CUDA(err, cuDeviceGet, &card, ordinal));
        LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major, err));
        LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor, err));
        if (10 * major + minor >= LAM_CUDA_OLDEST_CHIP)
            cards[(*count)++] = card;
    }
    if (*count > 0)
        return LAM_OK;

    char name[128] = "";
    LAM_TRY(LAM_CUDA(err, cuDeviceGetName, name, sizeof name - 1, card));
    return lam_fail(
        err, LAM_ERR_BACKEND,
        "%s has compute capability %d.%d, and this build starts at %d.%d; use --backend opencl, or "
        "build with LAMELLA_NVCC_ARGS=-arch=sm_%d%d and an nvcc that knows it",
        name, major, minor, LAM_CUDA_OLDEST_CHIP / 10, LAM_CUDA_OLDEST_CHIP % 10, major, minor);
}

static lam_status describe(CUdevice card, lam_device_info *info, lam_error *err)
{
    size_t memory_bytes;
    int shared_bytes, can_map, side_2d, side_3d;
    LAM_TRY(LAM_CUDA(err, cuDeviceGetName, info->name, sizeof info->name - 1, card));
    LAM_TRY(LAM_CUDA(err, cuDeviceTotalMem, &memory_bytes, card));
    LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &shared_bytes, err));
    LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &info->max_threads, err));
    LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->processors, err));
    LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, &can_map, err));
    info->has_mapped_memory = can_map;
    /* The last axis is never the longer. */
    LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT, &side_2d, err));
    LAM_TRY(get(card, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH, &side_3d, err));
    info->max_texture_side_2d = side_2d;
    info->max_texture_side_3d = side_3d;
    info->is_gpu = info->is_exact = true;
    info->memory_bytes = info->max_buffer_bytes = (int64_t)memory_bytes;
    info->shared_bytes = shared_bytes;
    return LAM_OK;
}

lam_status lam_cuda_list(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err)
{
    (void)self;
    CUdevice cards[LAM_MAX_DEVICES];
    LAM_TRY(lam_cuda_cards(cards, count, err));
    for (int i = 0; i < *count; i++)
        LAM_TRY(describe(cards[i], &devices[i], err));
    return LAM_OK;
}
