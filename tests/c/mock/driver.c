/* Every name, number and struct here comes from NVIDIA's headers, not from src/gpu/cuda/driver.h. */
#include "driver.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

struct mock_cuda mock_cuda = {.version = CUDA_VERSION, .cards = 1, .chips = {90}};
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum {
    SHARED_BYTES = 232448,
    STATIC_SHARED_BYTES = 16,
};

struct CUfunc_st {
    bool has_texture;
    int shared_limit;
};

static bool refuses(bool is_wrong, const char *call)
{
    if (is_wrong && !mock_cuda.fault)
        mock_cuda.fault = call;
    return is_wrong;
}

#define NEED(condition)                  \
    if (refuses(!(condition), __func__)) \
    return CUDA_ERROR_INVALID_VALUE

static bool fails(const char *call)
{
    if (++mock_cuda.calls != mock_cuda.failing_call)
        return false;
    mock_cuda.failed_name = call;
    return true;
}

#define COUNT()          \
    if (fails(__func__)) \
    return (CUresult)mock_cuda.failure

#define IN_CONTEXT()           \
    NEED(mock_cuda.depth > 0); \
    COUNT()

static void *make(size_t bytes)
{
    mock_cuda.objects++;
    return aligned_alloc(256, (bytes + 255) / 256 * 256);
}

static CUresult unmake(void *object)
{
    NEED(mock_cuda.depth > 0 && object);
    mock_cuda.objects--;
    mock_cuda.frees++;
    free(object);
    return CUDA_SUCCESS;
}

/* ---- Cards and contexts ---- */

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
#define NAME(code) error == code ? #code:
    *pStr = NAME(CUDA_ERROR_OUT_OF_MEMORY) NAME(CUDA_ERROR_ILLEGAL_ADDRESS) NAME(CUDA_ERROR_NO_BINARY_FOR_GPU)
        NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION) NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) NULL;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = mock_cuda.version;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags)
{
    NEED(Flags == 0);
    return mock_cuda.cards ? (CUresult)mock_cuda.init_result : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count)
{
    COUNT();
    *count = mock_cuda.cards;
    return CUDA_SUCCESS;
}

/* Handles differ from ordinals, as they may. */
CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    COUNT();
    *device = 100 + ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    COUNT();
    NEED(len >= 8);
    memcpy(name, (char[]){'C', 'a', 'r', 'd', ' ', (char)('A' + dev - 100), 0}, 7);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    COUNT();
    *bytes = (size_t)80 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    COUNT();
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = mock_cuda.chips[dev - 100] / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = mock_cuda.chips[dev - 100] % 10,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
        [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = !mock_cuda.cannot_map,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = SHARED_BYTES,
        [CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH] = 16384,
    };
    *pi = values[attrib];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    COUNT();
    mock_cuda.contexts++;
    mock_cuda.retained_card = dev - 100;
    *pctx = (CUcontext)&mock_cuda;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    NEED(mock_cuda.contexts-- > 0 && dev - 100 == mock_cuda.retained_card);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    NEED(ctx == (CUcontext)&mock_cuda && mock_cuda.contexts > 0);
    mock_cuda.depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    NEED(mock_cuda.depth-- > 0);
    return CUDA_SUCCESS;
}

/* ---- Objects ---- */

#define MAKE(name, handle, type, bytes, is_valid, ...) \
    CUresult name(type *handle, __VA_ARGS__)           \
    {                                                  \
        IN_CONTEXT();                                  \
        NEED(is_valid);                                \
        *handle = (type)make(bytes);                   \
        return CUDA_SUCCESS;                           \
    }
#define UNMAKE(name, handle, type)     \
    CUresult name(type handle)         \
    {                                  \
        return unmake((void *)handle); \
    }

/* clang-format off */
MAKE(cuMemAlloc, dptr, CUdeviceptr, bytesize, bytesize > 0, size_t bytesize)
MAKE(cuMemHostAlloc, pp, void *, bytesize, Flags == (mock_cuda.cannot_map ? 0 : CU_MEMHOSTALLOC_DEVICEMAP),
     size_t bytesize, unsigned Flags)
MAKE(cuStreamCreate, phStream, CUstream, 1, Flags == CU_STREAM_NON_BLOCKING, unsigned Flags)
MAKE(cuEventCreate, phEvent, CUevent, 1, Flags == CU_EVENT_DEFAULT, unsigned Flags)
MAKE(cuModuleLoadData, module, CUmodule, 1, *(const unsigned *)image == 0xba55ed50, const void *image)
UNMAKE(cuMemFree, dptr, CUdeviceptr)
UNMAKE(cuMemFreeHost, p, void *)
UNMAKE(cuStreamDestroy, hStream, CUstream)
UNMAKE(cuEventDestroy, hEvent, CUevent)
UNMAKE(cuModuleUnload, hmod, CUmodule)
UNMAKE(cuArrayDestroy, hArray, CUarray)
UNMAKE(cuTexObjectDestroy, texObject, CUtexObject)
/* clang-format on */

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    IN_CONTEXT();
    NEED(p && Flags == 0 && !mock_cuda.cannot_map);
    *pdptr = (CUdeviceptr)p + MOCK_MAPPED_SHIFT;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    IN_CONTEXT();
    *free = (size_t)70 << 30;
    *total = (size_t)80 << 30;
    return CUDA_SUCCESS;
}

/* It needs no context, and answers with zeros for an address that it does not know. */
CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes, void **data,
                                CUdeviceptr ptr)
{
    COUNT();
    const bool is_known =
        ptr - mock_cuda.foreign.start < mock_cuda.foreign.bytes - mock_cuda.foreign.unbacked_bytes;
    for (unsigned i = 0; is_known && i < numAttributes; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)data[i] = CU_MEMORYTYPE_DEVICE;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)data[i] = mock_cuda.foreign.card;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(CUdeviceptr *)data[i] = mock_cuda.foreign.start;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)data[i] = mock_cuda.foreign.bytes;
        else if (!refuses(attributes[i] != CU_POINTER_ATTRIBUTE_CONTEXT, __func__))
            *(CUcontext *)data[i] = mock_cuda.foreign.context;
    }
    return CUDA_SUCCESS;
}

/* ---- Streams ---- */

#define ENQUEUE(name, action, ...) \
    CUresult name(__VA_ARGS__)     \
    {                              \
        IN_CONTEXT();              \
        NEED(hStream);             \
        action;                    \
        return CUDA_SUCCESS;       \
    }

/* clang-format off */
ENQUEUE(cuMemcpyHtoDAsync, memcpy((void *)dstDevice, srcHost, ByteCount),
        CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount, CUstream hStream)
ENQUEUE(cuMemcpyDtoHAsync, memcpy(dstHost, (void *)srcDevice, ByteCount),
        void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
ENQUEUE(cuMemcpyDtoDAsync, memcpy((void *)dstDevice, (void *)srcDevice, ByteCount),
        CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
ENQUEUE(cuMemsetD32Async, while (N--) ((unsigned *)dstDevice)[N] = ui,
        CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream)
ENQUEUE(cuStreamWaitEvent, NEED(hEvent && Flags == 0), CUstream hStream, CUevent hEvent, unsigned Flags)
ENQUEUE(cuEventRecord, NEED(hEvent), CUevent hEvent, CUstream hStream)
/* clang-format on */

CUresult cuStreamQuery(CUstream hStream)
{
    NEED(mock_cuda.depth > 0 && hStream);
    return mock_cuda.is_hung ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    IN_CONTEXT();
    return mock_cuda.is_hung ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/* The symbol that every driver has; newer headers rename the call. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd);
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    IN_CONTEXT();
    *pMilliseconds = 250;
    return CUDA_SUCCESS;
}

/* ---- Textures ---- */

CUresult cuArray3DCreate(CUarray *pHandle, const CUDA_ARRAY3D_DESCRIPTOR *pAllocateArray)
{
    IN_CONTEXT();
    const CUDA_ARRAY3D_DESCRIPTOR *array = pAllocateArray;
    NEED(array->Format == CU_AD_FORMAT_FLOAT && array->NumChannels == 1 && array->Flags == 0);
    memcpy(mock_cuda.texture.size, (size_t[]){array->Width, array->Height, array->Depth}, 3 * sizeof(size_t));
    *pHandle = make(1);
    return CUDA_SUCCESS;
}

CUresult cuTexObjectCreate(CUtexObject *pTexObject, const CUDA_RESOURCE_DESC *pResDesc,
                           const CUDA_TEXTURE_DESC *pTexDesc, const CUDA_RESOURCE_VIEW_DESC *pResViewDesc)
{
    IN_CONTEXT();
    const CUDA_RESOURCE_DESC resource = *pResDesc;
    const CUDA_TEXTURE_DESC sampler = *pTexDesc;
    NEED(resource.resType == CU_RESOURCE_TYPE_ARRAY && resource.res.array.hArray && !resource.flags);
    NEED(sampler.addressMode[0] == sampler.addressMode[2] && !sampler.reserved[11] && !pResViewDesc);
    mock_cuda.texture.is_linear = sampler.filterMode == CU_TR_FILTER_MODE_LINEAR;
    mock_cuda.texture.is_normalised = sampler.flags == CU_TRSF_NORMALIZED_COORDINATES;
    mock_cuda.texture.wraps = sampler.addressMode[1] == CU_TR_ADDRESS_MODE_WRAP;
    mock_cuda.texture.has_border = sampler.addressMode[1] == CU_TR_ADDRESS_MODE_BORDER;
    *pTexObject = (CUtexObject)make(1);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *pCopy, CUstream hStream)
{
    IN_CONTEXT();
    NEED(hStream && pCopy->dstMemoryType == CU_MEMORYTYPE_ARRAY && pCopy->dstArray);
    const char *from = pCopy->srcMemoryType == CU_MEMORYTYPE_HOST     ? pCopy->srcHost
                       : pCopy->srcMemoryType == CU_MEMORYTYPE_DEVICE ? (void *)pCopy->srcDevice
                                                                      : NULL;
    NEED(from && pCopy->WidthInBytes * pCopy->Height * pCopy->Depth <= sizeof mock_cuda.texture.texels);
    for (size_t z = 0; z < pCopy->Depth; z++)
        for (size_t y = 0; y < pCopy->Height; y++)
            memcpy((char *)mock_cuda.texture.texels + pCopy->WidthInBytes * (y + pCopy->Height * z),
                   from + pCopy->srcPitch * (y + pCopy->srcHeight * z), pCopy->WidthInBytes);
    return CUDA_SUCCESS;
}

/* ---- Kernels ---- */

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    static struct CUfunc_st functions[2];
    IN_CONTEXT();
    const bool has_texture = strstr(name, "sample");
    *hfunc = &functions[has_texture];
    **hfunc = (struct CUfunc_st){has_texture, 48 << 10};
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    IN_CONTEXT();
    NEED(attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK || attrib == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    *pi = attrib == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? STATIC_SHARED_BYTES : 256;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    IN_CONTEXT();
    NEED(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
         value + STATIC_SHARED_BYTES <= SHARED_BYTES);
    hfunc->shared_limit = value;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes,
                        CUstream hStream, void **kernelParams, void **extra)
{
    IN_CONTEXT();
    NEED(gridDimY * gridDimZ * blockDimY * blockDimZ == 1 && hStream && !extra);
    NEED(gridDimX > 0 && (int)sharedMemBytes <= f->shared_limit);
    mock_cuda.launch.blocks = gridDimX;
    mock_cuda.launch.threads = blockDimX;
    mock_cuda.launch.shared_bytes = sharedMemBytes;
    memcpy(mock_cuda.launch.params, kernelParams[0], sizeof mock_cuda.launch.params);
    for (int i = 0; i < 4; i++)
        mock_cuda.launch.spans[i] = *(CUdeviceptr *)kernelParams[1 + i];
    if (f->has_texture) {
        mock_cuda.launch.texture = *(CUtexObject *)kernelParams[5];
        memcpy(mock_cuda.launch.unit, kernelParams[6], sizeof mock_cuda.launch.unit);
    }
    return CUDA_SUCCESS;
}
#endif

/* ---- cuFFT ---- */

#if __has_include(<cuda.h>) && __has_include(<cufft.h>)
#include <cufft.h>

#define FFT_CALL(name, is_valid, action, ...)                       \
    cufftResult name(__VA_ARGS__)                                   \
    {                                                               \
        if (refuses(mock_cuda.depth == 0 || !(is_valid), __func__)) \
            return CUFFT_INVALID_VALUE;                             \
        action;                                                     \
        return CUFFT_SUCCESS;                                       \
    }

/* clang-format off */
FFT_CALL(cufftCreate, true, (*handle = 7, mock_cuda.objects++), cufftHandle *handle)
FFT_CALL(cufftDestroy, plan == 7, mock_cuda.objects--, cufftHandle plan)
FFT_CALL(cufftSetAutoAllocation, !autoAllocate, , cufftHandle plan, int autoAllocate)
FFT_CALL(cufftSetStream, stream, , cufftHandle plan, cudaStream_t stream)
FFT_CALL(cufftSetWorkArea, workArea, mock_cuda.fft.work = (size_t)workArea, cufftHandle plan, void *workArea)
FFT_CALL(cufftMakePlan1d, type == CUFFT_C2C,
         (mock_cuda.fft.length = nx, mock_cuda.fft.batch = batch, *workSize = mock_cuda.fft_work_bytes),
         cufftHandle plan, int nx, cufftType type, int batch, size_t *workSize)
FFT_CALL(cufftExecC2C, idata == odata && direction == CUFFT_FORWARD,
         (mock_cuda.fft.data = (size_t)idata, mock_cuda.fft.runs++),
         cufftHandle plan, cufftComplex *idata, cufftComplex *odata, int direction)
/* clang-format on */
#endif
