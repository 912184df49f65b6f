/* How a file stores one voxel, and the way from there to what a source delivers. */
#ifndef LAM_IO_SAMPLE_H
#define LAM_IO_SAMPLE_H

#include "core/volume.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the file formats are written for little-endian machines"
#endif

typedef struct lam_sample {
    char kind; /* 'u', 'i' or 'f' */
    int bits;
    bool is_big_endian;
} lam_sample;

/* "u4", "u8" to "i64", "f16" to "f64"; NULL for any other. */
const char *lam_sample_name(lam_sample sample);

/* The inverse, little-endian. `bits` is 0 for an unknown name. */
lam_sample lam_sample_named(const char *name);

static inline lam_sample lam_sample_of(lam_dtype dtype)
{
    return lam_sample_named(lam_dtype_names[dtype]);
}

/* The type that is delivered. */
lam_dtype lam_sample_dtype(lam_sample sample);

/* Delivers `count` samples of 8 bits or more. `to` may equal `from`; neither need be aligned. Fails for a
 * finite f64 that f32 cannot hold. */
lam_status lam_sample_deliver(void *to, const void *from, lam_sample sample, int64_t count, const char *name,
                              lam_error *err);

/* In place, from one byte order to the other. */
void lam_swap_bytes(void *samples, int bits, int64_t count);

/* Copies `box` between two packed blocks of voxels, each of which covers its own box. */
void lam_copy_box(void *to, lam_box to_box, const void *from, lam_box from_box, lam_box box,
                  int64_t voxel_bytes);

/* Where the first voxel of `box` is in a packed block that covers `block`. */
static inline int64_t lam_index_in(lam_box block, lam_box box)
{
    const lam_box at = lam_box_from(box, block.lo);
    return at.lo[LAM_Z] * lam_box_area(block) + at.lo[LAM_Y] * lam_box_extent(block, LAM_X) + at.lo[LAM_X];
}

#endif
