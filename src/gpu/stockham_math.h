/* The steps of gpu/stockham.c, one thread's share each. Shared by C, CUDA and OpenCL. */
#ifndef LAM_GPU_STOCKHAM_MATH_H
#define LAM_GPU_STOCKHAM_MATH_H

#include "core/exact.h"

#define STOCKHAM_THREADS 128
#define STOCKHAM_MAX_RADIX 31

#if defined(__OPENCL_VERSION__) || defined(__CUDACC__)
typedef float2 stockham_point;
#else
typedef struct stockham_point {
    float x, y;
} stockham_point;
#endif

/* Joins `radix` transforms of `done` points into one. Span 0 is read, span 1 is written, and span 2 holds
 * radix x radix roots, then radix x done twiddles. */
typedef struct stockham_pass {
    int32_t threads; /* one for each `radix` points of the batch */
    int32_t length, radix, done;
} stockham_pass;

/* Multiplies each row by span 2, and cuts or pads it to another length. */
typedef struct stockham_weighing {
    int32_t threads; /* one for each point that is written */
    int32_t from_length, to_length;
    int32_t is_reversed; /* point k comes from point -k */
} stockham_weighing;

/* sum + a b */
LAM_INLINE stockham_point stockham_add(stockham_point sum, stockham_point a, stockham_point b)
{
    sum.x = lam_fma(a.x, b.x, lam_fma(-a.y, b.y, sum.x));
    sum.y = lam_fma(a.x, b.y, lam_fma(a.y, b.x, sum.y));
    return sum;
}

/* The loops over `points` are unrolled whole, which keeps them in registers whatever the radix. */
LAM_INLINE void stockham_join(stockham_pass p, int32_t thread, LAM_GLOBAL const stockham_point *from,
                              LAM_GLOBAL stockham_point *to, LAM_GLOBAL const stockham_point *roots)
{
    const stockham_point zero = {0.0F, 0.0F};
    const int32_t apart = p.length / p.radix, j = thread % apart, k = j % p.done;
    const int32_t row_start = thread / apart * p.length;
    LAM_GLOBAL const stockham_point *twiddles = roots + p.radix * p.radix + k;
    stockham_point points[STOCKHAM_MAX_RADIX];
    LAM_UNROLL
    for (int32_t r = 0; r < STOCKHAM_MAX_RADIX; r++)
        points[r] =
            r < p.radix ? stockham_add(zero, from[row_start + j + r * apart], twiddles[r * p.done]) : zero;

    LAM_ROLLED
    for (int32_t q = 0; q < p.radix; q++, roots += p.radix) {
        stockham_point sum = points[0];
        LAM_UNROLL
        for (int32_t r = 1; r < STOCKHAM_MAX_RADIX; r++) {
            if (r >= p.radix)
                break;
            sum = stockham_add(sum, points[r], roots[r]);
        }
        to[row_start + (j - k) * p.radix + k + q * p.done] = sum;
    }
}

LAM_INLINE void stockham_weigh(stockham_weighing p, int32_t thread, LAM_GLOBAL const stockham_point *from,
                               LAM_GLOBAL stockham_point *to, LAM_GLOBAL const stockham_point *weights)
{
    const stockham_point zero = {0.0F, 0.0F};
    const int32_t row = thread / p.to_length, k = thread % p.to_length;
    const int32_t source = p.is_reversed && k ? p.from_length - k : k;
    to[thread] =
        k < p.from_length ? stockham_add(zero, from[row * p.from_length + source], weights[k]) : zero;
}

#endif
