/* Fills go through a kernel, as NVIDIA's clEnqueueFillBuffer() fails on buffers of several GiB. */
#ifndef LAM_GPU_OPENCL_FILL_H
#define LAM_GPU_OPENCL_FILL_H

#include "core/exact.h"

#define LAM_FILL_THREADS 128
#define LAM_FILL_WORDS 4096 /* for each block */

struct lam_fill_params {
    int64_t words;
    uint32_t word, unused;
};

#endif
