/* A box cut into pieces that follow one another in its packed form: bands of rows, or whole planes. */
#ifndef LAM_STREAM_CHUNKS_H
#define LAM_STREAM_CHUNKS_H

#include "core/box.h"

typedef struct lam_chunks {
    lam_box box;
    int64_t rows, planes; /* of a chunk */
    int64_t bands;        /* in a plane */
    int64_t count;
} lam_chunks;

/* Chunks have at most `voxels`, or `grain` rows if that is more. Bands start on multiples of `grain`. */
static inline lam_chunks lam_chunks_of(lam_box box, int64_t voxels, int64_t grain)
{
    const int64_t area = lam_box_area(box);
    if (area == 0 || lam_box_extent(box, LAM_Z) == 0)
        return (lam_chunks){.bands = 1};
    const int64_t height = lam_box_extent(box, LAM_Y);
    lam_chunks chunks = {box, height, lam_max(1, voxels / area), 1};
    if (area > voxels) {
        chunks.bands =
            lam_div_up(height, lam_max(grain, lam_round_down(voxels / lam_box_extent(box, LAM_X), grain)));
        chunks.rows = lam_round_up(lam_div_up(height, chunks.bands), grain);
    }
    chunks.count = chunks.bands * lam_div_up(lam_box_extent(box, LAM_Z), chunks.planes);
    return chunks;
}

static inline lam_box lam_chunk_box(const lam_chunks *chunks, int64_t index)
{
    const int64_t y = chunks->box.lo[LAM_Y] + index % chunks->bands * chunks->rows;
    const int64_t z = chunks->box.lo[LAM_Z] + index / chunks->bands * chunks->planes;
    const lam_box band = lam_box_with(chunks->box, LAM_Y, y, y + chunks->rows);
    return lam_box_intersect(chunks->box, lam_box_with(band, LAM_Z, z, z + chunks->planes));
}

/* The voxels that come before a chunk. */
static inline int64_t lam_chunk_offset(const lam_chunks *chunks, lam_box chunk)
{
    const lam_box from = lam_box_from(chunk, chunks->box.lo);
    return from.lo[LAM_Z] * lam_box_area(chunks->box) + from.lo[LAM_Y] * lam_box_extent(chunks->box, LAM_X);
}

#endif
