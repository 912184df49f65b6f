/* What the kernels of an averaged spectrum share with their CPU twins. A block takes one row. */
#ifndef LAM_CRYO_CTF_SPECTRUM_MATH_H
#define LAM_CRYO_CTF_SPECTRUM_MATH_H

#include "codec/voxel_math.h"

#define SPECTRUM_THREADS 128

/* Spans: pixels in their stored type, a window that is transformed in place, and the sums of its power. */
typedef struct spectrum_params {
    int64_t corner, pixel_pitch; /* of the window among the pixels */
    int32_t dtype;
    int32_t width, height, bins; /* of the window; its rows are `bins` pairs of floats apart */
    int32_t reach_x, reach_y;    /* as in lam_spectrum */
    float weight;
} spectrum_params;

/* The corner's value is taken off all, so that a large mean costs no precision and a blank window is zero. */
#define SPECTRUM_CUT(dtype, type, to_float, from_float)                                     \
    {                                                                                       \
        LAM_GLOBAL const type *from = (LAM_GLOBAL const type *)pixels + p.corner;           \
        const float level = to_float(from[0]);                                              \
        for (int32_t x = first; x < p.width; x += step)                                     \
            window[row * 2 * p.bins + x] = to_float(from[row * p.pixel_pitch + x]) - level; \
    }

LAM_INLINE void spectrum_cut(spectrum_params p, LAM_GLOBAL const char *pixels, LAM_GLOBAL float *window,
                             int64_t row, int32_t first, int32_t step){VOXEL_DISPATCH(p.dtype, SPECTRUM_CUT)}

LAM_INLINE void spectrum_add(spectrum_params p, LAM_GLOBAL const float *window, LAM_GLOBAL float *sums,
                             int64_t row, int32_t first, int32_t step)
{
    LAM_GLOBAL const float *from = window + (row - p.reach_y + p.height) % p.height * 2 * p.bins;
    LAM_GLOBAL float *to = sums + row * (p.reach_x + 1);
    for (int64_t x = first; x <= p.reach_x; x += step) {
        const float real = from[2 * x] * p.weight, imaginary = from[2 * x + 1] * p.weight;
        to[x] += real * real + imaginary * imaginary;
    }
}

#endif
