/* An OME-Zarr store in the making, and the parts of its writer:
 *
 *   write.c      the options, and what may be replaced
 *   levels.c     from boxes of voxels to pieces, and to the next level
 *   append.c     from pieces to chunks
 *   files.c      from chunks to shards and to the journal, and back from there for a resumed run
 *   describe.c   the metadata
 *
 * Only whole files are journalled, so a run that ends early loses the chunks that it had open, and the next
 * may cut the volume up in any other way. */
#ifndef LAM_IO_ZARR_OUTPUT_H
#define LAM_IO_ZARR_OUTPUT_H

#include "io/chunks.h"
#include "io/ledger.h"
#include "io/shelf.h"
#include "io/writer.h"
#include "io/zarr/blosc_chunk.h"

typedef struct lam_zarr_output {
    lam_output output;
    bool is_v3, has_shards;
    int64_t shard_chunks[3]; /* along each axis, where the level has as many; 1 without shards */
    const lam_blosc_codec *codec;
    int voxel_bytes;
    char kept[NAME_MAX + 1]; /* an entry of the store being replaced that is not its image, or "" */

    bool has_begun;
    lam_shelf shelf;
    lam_ledger bricks, chunks, shards;
    char *blanks[LAM_MAX_LEVELS];   /* the piece for a block of zeros */
    _Atomic int64_t missing_voxels; /* of all levels: those that are in no finished file */
} lam_zarr_output;

static inline const lam_level *lam_zarr_level(const lam_zarr_output *self, int level)
{
    return &self->output.sink.pyramid.level[level];
}

static inline int64_t lam_zarr_block_bytes(const lam_zarr_output *self, int level)
{
    const lam_level *l = lam_zarr_level(self, level);
    return l->chunk[LAM_X] * l->block_rows * self->voxel_bytes;
}

static inline int64_t lam_zarr_chunk_bytes(const lam_zarr_output *self, int level)
{
    return lam_box_voxels(lam_box_of(lam_zarr_level(self, level)->chunk)) * self->voxel_bytes;
}

static inline lam_box lam_zarr_clip(const lam_zarr_output *self, int level, lam_box box)
{
    return lam_box_intersect(box, lam_box_of(lam_zarr_level(self, level)->size));
}

/* The blocks that a box touches. */
static inline lam_cells lam_zarr_blocks(const lam_zarr_output *self, int level, lam_box box)
{
    const lam_level *l = lam_zarr_level(self, level);
    return lam_cells_touching(box, (int64_t[]){l->chunk[LAM_X], l->block_rows, 1});
}

/* The whole of the grid's cell in which `box` starts. */
static inline lam_box lam_zarr_cell(lam_box box, const int64_t shape[3])
{
    const lam_cells cells = lam_cells_touching(box, shape);
    return lam_cells_get(&cells, 0);
}

/* Tells the cells of one grid apart, over all levels. */
static inline int64_t lam_zarr_key(const lam_zarr_output *self, int level, lam_box cell)
{
    return lam_index_in(lam_box_of(lam_zarr_level(self, level)->size), cell) * LAM_MAX_LEVELS + level;
}

/* ---- levels.c ---- */

/* Takes any box of a level. `voxels` may be NULL for one that is held. */
lam_status lam_zarr_put_voxels(lam_zarr_output *self, int level, lam_box box, const void *voxels,
                               lam_error *err);
lam_status lam_zarr_derive(lam_zarr_output *self, int level, lam_box file, lam_error *err);
void lam_zarr_release_brick(void *record);

/* ---- append.c ---- */

/* Makes a piece that is not plain, in lam_piece_room() bytes. Returns its length, or 0 when out of memory. */
int64_t lam_zarr_encode(lam_zarr_output *self, int level, void *piece, const void *voxels);

/* As lam_sink_write_pieces(). */
lam_status lam_zarr_put_pieces(lam_zarr_output *self, int level, lam_box box, const void *pieces,
                               int64_t bytes, lam_error *err);
void lam_zarr_release_chunk(void *record);

/* ---- files.c ---- */

/* Of a shard, or else a chunk. */
void lam_zarr_file_shape(const lam_zarr_output *self, int level, int64_t shape[3]);

/* Opens the file in which a chunk grows. Returns -1 with errno set on failure. */
int lam_zarr_open_chunk(const lam_zarr_output *self, int level, lam_box chunk, bool is_new);

/* Once that is complete and closed. */
lam_status lam_zarr_file_chunk(lam_zarr_output *self, int level, lam_box chunk, lam_error *err);

/* The journal takes the levels for one volume, in which each follows the one before in z. This is the plane
 * at which a level starts there, or with the number of levels, where they end. */
int64_t lam_zarr_journal_plane(const lam_zarr_output *self, int level);

/* Whether an interrupted run finished all files that the box touches. */
bool lam_zarr_is_held(const lam_zarr_output *self, int level, lam_box box);

/* The voxels in all such files, or -1 if one of these is missing or cut short. */
int64_t lam_zarr_count_held(const lam_zarr_output *self);

/* Reads a box whose files are finished, by this run or an earlier one. */
lam_status lam_zarr_read_held(const lam_zarr_output *self, int level, lam_box box, void *voxels,
                              lam_error *err);

/* ---- describe.c ---- */

lam_status lam_zarr_write_metadata(const lam_zarr_output *self, lam_error *err);

#endif
