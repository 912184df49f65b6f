/* One slice of a volume, averaged over cells so that its size is bounded. It is put together from whatever
 * boxes happen to be read or written, in any order. */
#ifndef LAM_API_SLICE_H
#define LAM_API_SLICE_H

#include <stdatomic.h>

#include "io/source.h"

/* Index 0 is across the picture, and 1 is down it. */
typedef struct lam_slice {
    lam_box box; /* one voxel thick along the third axis */
    int axes[2];
    lam_dtype dtype;
    int64_t factor[2], cells[2]; /* a cell is `factor` voxels long, unless it is the last */

    double *sums;
    int64_t taken; /* voxels in the sums */
    uint8_t *seen; /* a bit for each voxel, where they may come twice */
    bool is_deaf;  /* those bits would be too many, so it takes no offers */
} lam_slice;

/* Completes a slice whose first three fields are set and whose others are zero, with at most `most_cells`. */
lam_status lam_slice_start(lam_slice *slice, const int most_cells[2], bool voxels_may_repeat, lam_error *err);
void lam_slice_release(lam_slice *slice);

/* Takes what it lacks from a packed box. One caller at a time. */
void lam_slice_offer(lam_slice *slice, lam_box box, const void *voxels);

static inline bool lam_slice_is_whole(const lam_slice *slice)
{
    return slice->taken == lam_box_voxels(slice->box);
}

/* Starts again, and reads all of it. Setting `stop` gives LAM_ERR_CANCELLED. */
lam_status lam_slice_read(lam_slice *slice, lam_source *source, const atomic_bool *stop, lam_error *err);

/* A cell's mean, which is finite if all its voxels are. */
float lam_slice_mean(const lam_slice *slice, int64_t column, int64_t row);

#endif
