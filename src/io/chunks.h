/* Boxes from a volume that can only be decoded a chunk at a time. Each reader decodes in its own thread, and
 * a bounded cache keeps the chunks that the next boxes will want. */
#ifndef LAM_IO_CHUNKS_H
#define LAM_IO_CHUNKS_H

#include "io/source.h"

#define LAM_DEFAULT_CACHE_BYTES (INT64_C(512) << 20)

typedef struct lam_chunks lam_chunks;

/* As lam_source_read(), for a box that is made of whole chunks but for the volume's edges. */
typedef lam_status lam_chunk_decoder(lam_source *source, lam_box box, void *voxels, lam_error *err);

/* `source` has its name and volume, and outlives the cache. Chunks are `shape` voxels large. */
lam_status lam_chunks_create(lam_source *source, const int64_t shape[3], lam_chunk_decoder *decode,
                             const lam_source_params *params, lam_chunks **out, lam_error *err);
void lam_chunks_destroy(lam_chunks *chunks);

lam_status lam_chunks_read(lam_chunks *chunks, lam_box box, void *voxels, lam_error *err);

/* The cells of a regular grid that a box touches. */
typedef struct lam_cells {
    int64_t shape[3];
    lam_box range; /* in units of cells */
    int64_t count;
} lam_cells;

lam_cells lam_cells_touching(lam_box box, const int64_t shape[3]);

/* The whole of one of them, x fastest, even where that reaches past the box. */
lam_box lam_cells_get(const lam_cells *cells, int64_t index);

#endif
