/* Memory and streams of the CUDA runtime, CuPy, PyTorch and their like. A kernel that strays ends the card's
 * context for the whole process, so the driver is asked about each address first. */
#include "gpu/cuda/cuda.h"

typedef struct allocation {
    unsigned type; /* 0 if the driver does not know the address */
    int ordinal;
    CUdeviceptr start;
    size_t bytes;
    CUcontext context; /* NULL for memory of a pool, or that was mapped by hand: all contexts share that */
} allocation;

static lam_status look_up(CUdeviceptr address, allocation *found, lam_error *err)
{
    int names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                   CU_POINTER_ATTRIBUTE_CONTEXT};
    void *values[] = {&found->type, &found->ordinal, &found->start, &found->bytes, &found->context};
    *found = (allocation){0};
    return LAM_CUDA(err, cuPointerGetAttributes, sizeof names / sizeof names[0], names, values, address);
}

static lam_status cuda_locate(const lam_backend *self, void *address, int64_t bytes, int *index,
                              lam_error *err)
{
    (void)self;
    CUdevice cards[LAM_MAX_DEVICES], card;
    int count;
    LAM_TRY(lam_cuda_cards(cards, &count, err));

    /* A range may be reserved with only its start backed by memory, so the last byte is looked up too. */
    allocation first, last;
    const CUdeviceptr start = (uintptr_t)address, end = start + bytes;
    LAM_TRY(look_up(start, &first, err));
    LAM_TRY(look_up(end - 1, &last, err));
    if (first.type != CU_MEMORYTYPE_DEVICE && last.type != CU_MEMORYTYPE_DEVICE)
        return lam_fail(err, LAM_ERR_USAGE,
                        "is not in a card's memory, or has been freed; for host memory, leave backend NULL");
    if (first.type != last.type || end - first.start > first.bytes)
        return lam_fail(err, LAM_ERR_USAGE, "reaches outside its allocation; check its size and strides");

    LAM_TRY(LAM_CUDA(err, cuDeviceGet, &card, first.ordinal));
    for (*index = 0; *index < count; ++*index)
        if (cards[*index] == card)
            return LAM_OK;
    return lam_fail(err, LAM_ERR_BACKEND,
                    "is on CUDA device %d, which is too old for this build; copy it to the host",
                    first.ordinal);
}

static lam_status cuda_import(lam_buffer *buffer, void *address, lam_error *err)
{
    allocation found;
    LAM_TRY(look_up((uintptr_t)address, &found, err));
    if (found.context && found.context != ((struct cuda_device *)buffer->device)->context)
        return lam_fail(err, LAM_ERR_USAGE,
                        "the memory is another context's; allocate it in the primary one");
    ((struct cuda_buffer *)buffer)->address = (uintptr_t)address;
    return LAM_OK;
}

static lam_status cuda_record(lam_event *event, void *stream, lam_error *err)
{
    const CUresult result = LAM_CUDA_RAW(event->device, cuEventRecord, lam_cuda_event(event), stream);
    if (result == CUDA_ERROR_INVALID_HANDLE)
        return lam_fail(err, LAM_ERR_USAGE,
                        "the stream is not one of this card's; give one that is, or NULL");
    return lam_cuda_status(result, "cuEventRecord", err);
}

const lam_foreign lam_cuda_foreign = {cuda_locate, cuda_import, cuda_record};
