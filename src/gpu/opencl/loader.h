/* The OpenCL 1.2 calls that we use, from the ICD loader found at run time. */
#ifndef LAM_GPU_OPENCL_LOADER_H
#define LAM_GPU_OPENCL_LOADER_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "core/error.h"

#define LAM_OPENCL_CALLS(X)         \
    X(clGetPlatformIDs)             \
    X(clGetDeviceIDs)               \
    X(clGetDeviceInfo)              \
    X(clCreateContext)              \
    X(clReleaseContext)             \
    X(clCreateBuffer)               \
    X(clCreateImage)                \
    X(clReleaseMemObject)           \
    X(clCreateSampler)              \
    X(clReleaseSampler)             \
    X(clEnqueueWriteImage)          \
    X(clEnqueueCopyBufferToImage)   \
    X(clCreateCommandQueue)         \
    X(clReleaseCommandQueue)        \
    X(clFlush)                      \
    X(clEnqueueMapBuffer)           \
    X(clEnqueueUnmapMemObject)      \
    X(clEnqueueReadBuffer)          \
    X(clEnqueueWriteBuffer)         \
    X(clEnqueueCopyBuffer)          \
    X(clEnqueueMarkerWithWaitList)  \
    X(clEnqueueBarrierWithWaitList) \
    X(clEnqueueNDRangeKernel)       \
    X(clGetEventInfo)               \
    X(clGetEventProfilingInfo)      \
    X(clReleaseEvent)               \
    X(clCreateProgramWithSource)    \
    X(clBuildProgram)               \
    X(clGetProgramBuildInfo)        \
    X(clReleaseProgram)             \
    X(clCreateProgramWithBinary)    \
    X(clGetProgramInfo)             \
    X(clCreateSubBuffer)            \
    X(clCreateKernel)               \
    X(clCreateKernelsInProgram)     \
    X(clGetKernelInfo)              \
    X(clGetKernelArgInfo)           \
    X(clGetKernelWorkGroupInfo)     \
    X(clSetKernelArg)               \
    X(clReleaseKernel)

#define LAM_OPENCL_FIELD(name) __typeof__(name) *(name);
extern struct lam_opencl_loader {
    LAM_OPENCL_CALLS(LAM_OPENCL_FIELD)
} lam_opencl;

/* Fills lam_opencl, once for the process. */
lam_status lam_opencl_load(lam_error *err);

/* Turns the result of `call` into a status. */
lam_status lam_opencl_status(cl_int result, const char *call, lam_error *err);

#define LAM_OPENCL(err, call, ...) lam_opencl_status(lam_opencl.call(__VA_ARGS__), #call, err)

/* For the calls that return an object, and their result through a last parameter. */
#define LAM_OPENCL_NEW(object, err, call, ...)             \
    __extension__({                                        \
        cl_int result_ = CL_SUCCESS;                       \
        (object) = lam_opencl.call(__VA_ARGS__, &result_); \
        lam_opencl_status(result_, #call, err);            \
    })

#endif
