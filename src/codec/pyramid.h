/* How a volume is cut up to be stored: into levels, each level into chunks, and each chunk into blocks.
 *
 * A block is a band of whole rows of one plane of a chunk, so that any number of planes can be encoded
 * without the rest of their chunks. All of it follows from the volume and the chunk's shape, never from the
 * split. */
#ifndef LAM_CODEC_PYRAMID_H
#define LAM_CODEC_PYRAMID_H

#include "codec/piece.h"
#include "core/volume.h"

#define LAM_MAX_LEVELS 25

/* A level is the mean of pairs of the stored voxels of the one before, along every axis that has a pair, and
 * drops an odd last one. */
typedef struct lam_level {
    int64_t size[3];
    int64_t factor[3];  /* voxels of level 0 to one of these */
    int64_t chunk[3];   /* cut down to about `size`; chunks at the far edges are padded with zeros */
    int64_t block_rows; /* divides a chunk's rows */
} lam_level;

typedef struct lam_pyramid {
    lam_dtype dtype;
    int keep_bits; /* every level is rounded to these; 0 keeps all */
    lam_coder coder;
    int64_t chunk[3]; /* as asked for; at most LAM_BLOCK_VOXELS wide */
    int levels;       /* 0 asks for as many as it takes to reach a single chunk */
    lam_level level[LAM_MAX_LEVELS];
    int64_t file[3]; /* the voxels of a level that are stored together: a chunk, or a shard of them */
} lam_pyramid;

/* Completes a pyramid whose other fields are set. Levels end early once nothing is left to halve. */
void lam_pyramid_lay_out(lam_pyramid *pyramid, const int64_t size[3], bool halves_z);

/* Boxes of level 0 that start on multiples of `grain` hold whole planes of the chunks of the first `encoded`
 * levels, and whole voxels of the next. */
void lam_pyramid_grain(const lam_pyramid *pyramid, int encoded, int64_t grain[3]);

/* Makes `grain` coarser, so that such boxes also hold whole files of the first `levels`. */
void lam_pyramid_fit_files(const lam_pyramid *pyramid, int levels, int64_t grain[3]);

/* The voxels of a level whose last voxel of level 0 lies in `box`: boxes that tile the one tile the other. */
lam_box lam_level_box(const lam_level *level, lam_box box);

/* On the host, with the device's arithmetic: fills `to_box` of level `to_level` from the level before. Both
 * are packed, and `from_box` holds all that is needed. */
void lam_pyramid_halve(const lam_pyramid *pyramid, int to_level, void *to, lam_box to_box, const void *from,
                       lam_box from_box);

#endif
