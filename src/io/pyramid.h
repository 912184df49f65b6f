/* The shape of a multiscale store: its levels, their chunks, and the tiles in which those are compressed.
 *
 * Each level is made from the stored values of the one before, by averaging blocks of `factor` voxels that
 * start at index 0 and dropping the remainder, as `bin` does.
 *
 * A tile is a band of whole rows in one plane of one chunk, filled up with zero bytes where it reaches past
 * the level's edge. It becomes one block of the chunk's Blosc file, whatever else is in that chunk, so no
 * encoder has to hold more than a plane. */
#ifndef LAM_IO_PYRAMID_H
#define LAM_IO_PYRAMID_H

#include "core/box.h"

enum {
    LAM_MAX_LEVELS = 25,
    LAM_MAX_TILE_VOXELS = 16384,
};

typedef struct lam_level {
    int64_t size[3];
    int64_t factor[3]; /* 1 or 2: from this level to the next; all 1 for the last */
    int64_t chunk[3];  /* at most `size` */
    int64_t tile[3];   /* the chunk's width, a divisor of its height, and 1 */
} lam_level;

typedef struct lam_pyramid {
    int count;         /* 0 for an output that is not a store */
    bool takes_blocks; /* false where the codec is one that only the host has */
    lam_level levels[LAM_MAX_LEVELS];
} lam_pyramid;

/* The part of the next level that goes with `box`. Boxes that share out a level share out the next. */
static inline lam_box lam_level_reduce(const lam_level *level, lam_box box)
{
    for (int axis = 0; axis < 3; axis++)
        box = lam_box_with(box, axis, box.lo[axis] / level->factor[axis], box.hi[axis] / level->factor[axis]);
    return box;
}

#endif
