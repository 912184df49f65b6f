/* A float volume that waits between sweeps: in host memory, in a nameless file, or on the only worker's
 * device.
 *
 * Its source has the whole volume's coordinates, though only the stash's box may be read. Its sink counts
 * from the box's corner, as every sink of a sweep does. Each channel is a plane of its own. */
#ifndef LAM_STREAM_STASH_H
#define LAM_STREAM_STASH_H

#include "io/spill.h"
#include "stream/resident.h"

typedef struct lam_stash {
    lam_source source;
    lam_sink sink;
    lam_spill *spill; /* one of these three holds the voxels */
    lam_resident *resident;
    lam_window window;
    int64_t source_origin[3], sink_origin[3]; /* where the holder's voxel 0 lies for each */
} lam_stash;

/* `directory` and `ranks` are as for lam_spill_create(). */
lam_status lam_stash_create(lam_stash *stash, lam_box box, int channels, const char *directory,
                            lam_ranks *ranks, lam_error *err);

/* In device memory of its own, outside the pools. */
lam_status lam_stash_create_resident(lam_stash *stash, lam_box box, lam_worker *worker, lam_deadline deadline,
                                     lam_error *err);

/* Takes lam_stash_device_bytes() of the pool for good. Only a sweep can read or write such a stash. */
lam_status lam_stash_create_on_device(lam_stash *stash, const int64_t size[3], lam_pool *pool,
                                      lam_error *err);
int64_t lam_stash_device_bytes(const int64_t size[3]);

/* Harmless on a stash that is all zero, and leaves it so. */
void lam_stash_release(lam_stash *stash);

/* The part of a stash from `first` to `end` along an axis, which in a window must be y. It starts at 0 there,
 * and is not to be released. */
lam_stash lam_stash_slice(const lam_stash *stash, int axis, int64_t first, int64_t end);

/* These give NULL unless the source or sink, which may be NULL, is a stash's in a window. */
const lam_window *lam_source_window(const lam_source *source);
const lam_window *lam_sink_window(const lam_sink *sink);

#endif
