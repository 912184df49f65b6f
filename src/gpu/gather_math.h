/* Where each byte of a gather comes from. Shared by the host and the kernels. */
#ifndef LAM_GPU_GATHER_MATH_H
#define LAM_GPU_GATHER_MATH_H

#include "core/exact.h"

#ifdef __OPENCL_VERSION__
typedef __global const int64_t *lam_starts;
#else
typedef const int64_t *lam_starts;
#endif

#define LAM_GATHER_THREADS 256
#define LAM_GATHER_WARPS (LAM_GATHER_THREADS / 32)
#define LAM_GATHER_ROUND 2048 /* lengths that a block sums at a time */
#define LAM_GATHER_LINE 128   /* bytes; the bus takes whole lines of host memory at full speed */
#define LAM_GATHER_TILE 32768 /* bytes of the result that a block fills at a time */

/* The table's words, counted from word `pieces`. The starts come before them. */
enum {
    LAM_TABLE_TOTAL,
    LAM_TABLE_OVERLONG, /* the first piece that exceeds its slot, or `pieces` */
    LAM_TABLE_OVERLONG_LENGTH,
    LAM_TABLE_TAIL,
};

typedef struct lam_measure_params {
    int64_t pieces, slot;
    int64_t part; /* pieces for each block; whole rounds */
} lam_measure_params;

/* One column's share of the flat bytes from `offset` to `offset + bytes`. */
typedef struct lam_share {
    int64_t pieces, slot_bytes, element_bytes;
    int64_t earlier_bytes; /* the element sizes of the columns before this one, summed */
    int64_t offset, bytes;
    int64_t blocks;
} lam_share;

/* A share in its column's own bytes: `first` to `end`, of which byte `at` goes to `at + shift`. */
typedef struct lam_reach {
    int64_t first, end, shift;
} lam_reach;

LAM_INLINE int64_t lam_lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

LAM_INLINE int64_t lam_greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

LAM_INLINE lam_reach lam_share_reach(lam_share share, lam_starts starts)
{
    const int64_t total = starts[share.pieces];
    lam_reach reach;
    reach.shift = total * share.earlier_bytes - share.offset;
    reach.first = lam_greater(-reach.shift, 0);
    reach.end = lam_lesser(total * share.element_bytes, share.bytes - reach.shift);
    return reach;
}

/* The piece that holds byte `at` of the column, known to be one of `low` to `high`. */
LAM_INLINE int32_t lam_piece_at(lam_share share, lam_starts starts, int32_t low, int32_t high, int64_t at)
{
    while (low < high) {
        const int32_t middle = high - (high - low) / 2;
        if (starts[middle] * share.element_bytes <= at)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* From a byte of the column to the end of its piece: where that lies in the slots, and how long it is. */
typedef struct lam_stretch {
    int64_t source, bytes;
} lam_stretch;

LAM_INLINE lam_stretch lam_stretch_at(lam_share share, lam_starts starts, int32_t piece, int64_t at)
{
    lam_stretch stretch;
    stretch.source = piece * share.slot_bytes + at - starts[piece] * share.element_bytes;
    stretch.bytes = starts[piece + 1] * share.element_bytes - at;
    return stretch;
}

#endif
