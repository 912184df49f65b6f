/* The convolution of rows, with the same arithmetic in C, CUDA and OpenCL.
 *
 * Views 2n and 2n + 1 make a pair: the real and imaginary part of one transform of 256 to 4096 points. Rows
 * too long for that are cut into pieces, and each piece of the output sums what each of the input gives it.
 *
 * A transform takes three passes over points held in shared memory, 16 at a time. The way there leaves the
 * bins in bit-reversed order, and the way back takes them so. */
#ifndef LAM_OPS_CT_FILTER_RAMP_MATH_H
#define LAM_OPS_CT_FILTER_RAMP_MATH_H

#include "gpu/view.h"
#include "ops/ct/filter/weight_math.h"

#define RAMP_RADIX 16
#define RAMP_SHORTEST 256
#define RAMP_LONGEST 4096
#define RAMP_THREADS 256

/* A gap after every 16 points keeps each pass clear of bank and cache conflicts. */
#define RAMP_HELD(points) ((points) + (points) / RAMP_RADIX)

/* A block on a GPU holds RAMP_LONGEST points, and then two edges for each of its pairs. */
#define RAMP_SHARED_POINTS (RAMP_HELD(RAMP_LONGEST) + 2 * RAMP_LONGEST / RAMP_SHORTEST)

#ifdef LAM_KERNEL
#define RAMP_GLOBAL LAM_GLOBAL
#define RAMP_LOCAL LAM_LOCAL
#define RAMP_UNROLLED LAM_UNROLL
typedef float ramp_real;
#else
#define RAMP_GLOBAL
#define RAMP_LOCAL
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define RAMP_UNROLLED _Pragma("GCC unroll 1") /* or it takes minutes to compile */
#else
#define RAMP_UNROLLED _Pragma("GCC unroll 16")
#endif
#define RAMP_LANES 8 /* each holds a pair of its own */
typedef float ramp_real __attribute__((vector_size(4 * RAMP_LANES)));
#endif

#define RAMP_EACH(index, count) RAMP_UNROLLED for (int index = 0; index < (count); index++)

typedef struct __attribute__((aligned(8))) ramp_point {
    ramp_real re, im;
} ramp_point;

typedef struct __attribute__((aligned(8))) ramp_factor {
    float re, im;
} ramp_factor;

typedef struct ramp_layout {
    int32_t length;                  /* of a transform */
    int32_t in_columns, out_columns; /* of a piece; equal if there are several pieces of input */
    int32_t in_pieces, out_pieces;

    /* Where the table's parts start, in factors; the views' weights come first. A list for a pass is 16 runs,
     * one for each of a task's points. */
    int32_t twiddles; /* for the first pass, and a length later for the second */
    int32_t spectra;  /* by piece of output less piece of input, from the lowest */
    int32_t tails;    /* what edges of 1 on the left and on the right give each column when padded */
} ramp_layout;

/* Spans: the input window, the output window and the table. */
typedef struct ramp_params {
    lam_view from, to;
    lam_region out;
    int32_t columns, views;      /* of the input */
    int32_t first_piece, pieces; /* of the output that `out` touches */
    int32_t in_piece;            /* a launch adds what this one gives to what those before it gave */
    int32_t pairs;               /* in each of its planes */
    ramp_layout layout;
    weight_scan scan;
} ramp_params;

/* ---- Places ---- */

typedef struct ramp_pair {
    int32_t view, row; /* the row is past p->out if there is no such pair */
} ramp_pair;

LAM_INLINE ramp_pair ramp_pair_at(const ramp_params *p, int32_t index)
{
    const ramp_pair pair = {(p->out.y0 & ~1) + 2 * (index % p->pairs), p->out.z0 + index / p->pairs};
    return pair;
}

LAM_INLINE bool ramp_reads(const ramp_params *p, ramp_pair pair, int32_t half_index)
{
    return pair.row < p->out.z1 && pair.view + half_index < p->views;
}

LAM_INLINE bool ramp_writes(const ramp_params *p, ramp_pair pair, int32_t half_index)
{
    return pair.row < p->out.z1 && pair.view + half_index >= p->out.y0 && pair.view + half_index < p->out.y1;
}

LAM_INLINE int32_t ramp_spectrum_at(const ramp_layout *layout, int32_t out_piece, int32_t in_piece)
{
    return layout->spectra + (out_piece - in_piece + layout->in_pieces - 1) * layout->length;
}

/* Padding is linear in the edge's value, so it need not pass through the transform. An edge counts with
 * its own piece of the input, and as 0 with the others. */
LAM_INLINE float ramp_padding(ramp_factor tail, float left, float right)
{
    return tail.re * left + tail.im * right;
}

/* ---- Transforms ---- */

LAM_INLINE void ramp_multiply(ramp_point *v, float re, float im)
{
    const ramp_real was = v->re;
    v->re = was * re - v->im * im;
    v->im = was * im + v->im * re;
}

/* By `steps` sixteenths of a turn, below 8, in the direction of `sign`. Both are constants. */
LAM_INLINE void ramp_rotate(ramp_point *v, int steps, float sign)
{
    const float near = 0.923879533F, far = 0.382683432F, diagonal = 0.707106781F;
    const ramp_real was = v->re;
    if (steps % 4 == 2) {
        v->re = (was - v->im * sign) * diagonal;
        v->im = (v->im + was * sign) * diagonal;
    } else if (steps % 2) {
        ramp_multiply(v, steps % 4 == 1 ? near : far, sign * (steps % 4 == 1 ? far : near));
    }
    if (steps >= 4) {
        const ramp_real re = v->re;
        v->re = v->im * -sign;
        v->im = re * sign;
    }
}

/* One radix-2 stage among 16 points, between those that lie `span` apart. */
LAM_INLINE void ramp_stage(ramp_point *v, int span, bool is_back)
{
    RAMP_EACH (i, RAMP_RADIX / 2) {
        ramp_point *a = &v[i / span * 2 * span + i % span], *b = a + span;
        if (is_back)
            ramp_rotate(b, i % span * 8 / span, 1.0F);
        const ramp_real re = a->re - b->re, im = a->im - b->im;
        a->re += b->re;
        a->im += b->im;
        b->re = re;
        b->im = im;
        if (!is_back)
            ramp_rotate(b, i % span * 8 / span, -1.0F);
    }
}

/* Transforms each run of `length` among 16 points. */
LAM_INLINE void ramp_stages(ramp_point *v, int32_t length, bool is_back)
{
    RAMP_EACH (i, 4) {
        const int span = is_back ? 1 << i : 8 >> i;
        if (span < length)
            ramp_stage(v, span, is_back);
    }
}

/* Between a task's points. */
LAM_INLINE uint32_t ramp_stride(int32_t length, int pass)
{
    return (uint32_t)length >> (4 + 4 * pass);
}

/* One task of the first or second pass, there or back. A transform has length / 16 tasks in each pass. */
LAM_INLINE void ramp_outer_task(RAMP_LOCAL ramp_point *held, RAMP_GLOBAL const ramp_factor *twiddles,
                                int32_t length, int pass, uint32_t task, bool is_back)
{
    const uint32_t stride = ramp_stride(length, pass), phase = task & (stride - 1);
    twiddles += (uint32_t)(pass * length) + phase;
    held += RAMP_HELD((task - phase) * RAMP_RADIX + phase);
    ramp_point v[RAMP_RADIX];
    RAMP_EACH (i, RAMP_RADIX)
        v[i] = held[RAMP_HELD(i * stride)];
    if (!is_back)
        ramp_stages(v, RAMP_RADIX, false);
    RAMP_EACH (i, RAMP_RADIX - 1) {
        const ramp_factor twiddle = twiddles[(i + 1) * stride];
        ramp_multiply(&v[i + 1], twiddle.re, is_back ? -twiddle.im : twiddle.im);
    }
    if (is_back)
        ramp_stages(v, RAMP_RADIX, true);
    RAMP_EACH (i, RAMP_RADIX)
        held[RAMP_HELD(i * stride)] = v[i];
}

/* One task of the third pass there, the filter itself, and the third pass back. */
LAM_INLINE void ramp_inner_task(RAMP_LOCAL ramp_point *held, RAMP_GLOBAL const ramp_factor *spectrum,
                                int32_t length, uint32_t task)
{
    held += RAMP_HELD(task * RAMP_RADIX);
    ramp_point v[RAMP_RADIX];
    RAMP_EACH (i, RAMP_RADIX)
        v[i] = held[i];
    ramp_stages(v, length / RAMP_SHORTEST, false);
    RAMP_EACH (i, RAMP_RADIX) {
        const ramp_factor bin = spectrum[i * ((uint32_t)length / RAMP_RADIX) + task];
        ramp_multiply(&v[i], bin.re, bin.im);
    }
    ramp_stages(v, length / RAMP_SHORTEST, true);
    RAMP_EACH (i, RAMP_RADIX)
        held[i] = v[i];
}

#endif
