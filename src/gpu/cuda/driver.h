/* The part of NVIDIA's driver API that we use, declared here so that the build needs no CUDA header. */
#ifndef LAM_GPU_CUDA_DRIVER_H
#define LAM_GPU_CUDA_DRIVER_H

#include <stdbool.h>

#include "core/error.h"

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUarray_st *CUarray;
typedef unsigned long long CUtexObject;

typedef struct {
    size_t width, height, depth;
    int format;
    unsigned channels, flags;
} CUDA_ARRAY3D_DESCRIPTOR;

typedef struct {
    int type;
    CUarray array;
    int reserved[30]; /* the rest of a union */
    unsigned flags;
} CUDA_RESOURCE_DESC;

typedef struct {
    int address_modes[3], filter_mode;
    unsigned flags, max_anisotropy;
    int mipmap_filter_mode;
    float mipmap_bias, mipmap_clamps[2], border[4];
    int reserved[12];
} CUDA_TEXTURE_DESC;

typedef struct {
    struct {
        size_t x_bytes, y, z, level;
        int type;
        void *host;
        CUdeviceptr device;
        CUarray array;
        void *reserved;
        size_t pitch, height;
    } from, to;
    size_t width_bytes, height, depth;
} CUDA_MEMCPY3D;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_INVALID_HANDLE = 400,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,

    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY = 19,
    CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT = 23,
    CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH = 26,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,

    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,

    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,

    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_STREAM_NON_BLOCKING = 1,

    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMORYTYPE_ARRAY = 3,
    CU_AD_FORMAT_FLOAT = 0x20,
    CU_RESOURCE_TYPE_ARRAY = 0,
    CU_TR_ADDRESS_MODE_WRAP = 0,
    CU_TR_ADDRESS_MODE_CLAMP = 1,
    CU_TR_ADDRESS_MODE_BORDER = 3,
    CU_TR_FILTER_MODE_POINT = 0,
    CU_TR_FILTER_MODE_LINEAR = 1,
    CU_TRSF_NORMALIZED_COORDINATES = 2,
};

/* Each call, the suffix of its symbol, and its parameters. Without the suffix the driver gives the 32-bit
 * call of CUDA 3. cuEventElapsedTime_v2 is not among them because drivers before 12.8 lack it. */
#define LAM_CUDA_CALLS(X)                                                                                   \
    X(cuGetErrorName, "", CUresult, const char **)                                                          \
    X(cuDriverGetVersion, "", int *)                                                                        \
    X(cuInit, "", unsigned)                                                                                 \
    X(cuDeviceGetCount, "", int *)                                                                          \
    X(cuDeviceGet, "", CUdevice *, int)                                                                     \
    X(cuDeviceGetName, "", char *, int, CUdevice)                                                           \
    X(cuDeviceTotalMem, "_v2", size_t *, CUdevice)                                                          \
    X(cuDeviceGetAttribute, "", int *, int, CUdevice)                                                       \
    X(cuDevicePrimaryCtxRetain, "", CUcontext *, CUdevice)                                                  \
    X(cuDevicePrimaryCtxRelease, "_v2", CUdevice)                                                           \
    X(cuCtxPushCurrent, "_v2", CUcontext)                                                                   \
    X(cuCtxPopCurrent, "_v2", CUcontext *)                                                                  \
    X(cuMemGetInfo, "_v2", size_t *, size_t *)                                                              \
    X(cuMemAlloc, "_v2", CUdeviceptr *, size_t)                                                             \
    X(cuMemFree, "_v2", CUdeviceptr)                                                                        \
    X(cuMemHostAlloc, "", void **, size_t, unsigned)                                                        \
    X(cuMemHostGetDevicePointer, "_v2", CUdeviceptr *, void *, unsigned)                                    \
    X(cuMemFreeHost, "", void *)                                                                            \
    X(cuPointerGetAttributes, "", unsigned, int *, void **, CUdeviceptr)                                    \
    X(cuMemcpyHtoDAsync, "_v2", CUdeviceptr, const void *, size_t, CUstream)                                \
    X(cuMemcpyDtoHAsync, "_v2", void *, CUdeviceptr, size_t, CUstream)                                      \
    X(cuMemcpyDtoDAsync, "_v2", CUdeviceptr, CUdeviceptr, size_t, CUstream)                                 \
    X(cuMemsetD32Async, "", CUdeviceptr, unsigned, size_t, CUstream)                                        \
    X(cuArray3DCreate, "_v2", CUarray *, const CUDA_ARRAY3D_DESCRIPTOR *)                                   \
    X(cuArrayDestroy, "", CUarray)                                                                          \
    X(cuMemcpy3DAsync, "_v2", const CUDA_MEMCPY3D *, CUstream)                                              \
    X(cuTexObjectCreate, "", CUtexObject *, const CUDA_RESOURCE_DESC *, const CUDA_TEXTURE_DESC *,          \
      const void *)                                                                                         \
    X(cuTexObjectDestroy, "", CUtexObject)                                                                  \
    X(cuStreamCreate, "", CUstream *, unsigned)                                                             \
    X(cuStreamQuery, "", CUstream)                                                                          \
    X(cuStreamWaitEvent, "", CUstream, CUevent, unsigned)                                                   \
    X(cuStreamDestroy, "_v2", CUstream)                                                                     \
    X(cuEventCreate, "", CUevent *, unsigned)                                                               \
    X(cuEventRecord, "", CUevent, CUstream)                                                                 \
    X(cuEventQuery, "", CUevent)                                                                            \
    X(cuEventElapsedTime, "", float *, CUevent, CUevent)                                                    \
    X(cuEventDestroy, "_v2", CUevent)                                                                       \
    X(cuModuleLoadData, "", CUmodule *, const void *)                                                       \
    X(cuModuleUnload, "", CUmodule)                                                                         \
    X(cuModuleGetFunction, "", CUfunction *, CUmodule, const char *)                                        \
    X(cuFuncGetAttribute, "", int *, int, CUfunction)                                                       \
    X(cuFuncSetAttribute, "", CUfunction, int, int)                                                         \
    X(cuLaunchKernel, "", CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      CUstream, void **, void **)

#define LAM_CUDA_FIELD(name, suffix, ...) CUresult (*(name))(__VA_ARGS__);
extern struct lam_cuda_driver {
    LAM_CUDA_CALLS(LAM_CUDA_FIELD)
} lam_cuda;

/* Fills lam_cuda, once for the process. */
lam_status lam_cuda_load(lam_error *err);

/* Once it is loaded. False if no parent process can have started the driver. */
bool lam_cuda_may_be_inherited(void);

/* Turns the result of `call` into a status. */
lam_status lam_cuda_status(CUresult result, const char *call, lam_error *err);

#define LAM_CUDA(err, call, ...) lam_cuda_status(lam_cuda.call(__VA_ARGS__), #call, err)

#endif
