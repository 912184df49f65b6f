/* A chunk's file grows block by block in the chunk's own order, so its bytes cannot depend on the split. The
 * header and the blocks' offsets go in front at the end. No file stays open between calls. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "codec/block.h"
#include "io/zarr/output.h"

struct chunk {
    lam_record record;
    int64_t blocks, written;
    bool has_failed;   /* its file has a gap, so no other thread may go on to finish it */
    lam_parcel *early; /* by block; NULL until one comes before its turn */
    /* The front of the file, as it will be. `header.bytes` is the length so far. */
    lam_blosc_header header;
    uint32_t offsets[];
};

/* One call's work on one chunk. */
typedef struct visit {
    lam_zarr_output *self;
    int level;
    lam_box cell;
    lam_cells blocks;
    struct chunk *chunk;
    int fd;
    const char *run; /* bytes that end the file, and that wait to be written in one call */
    int64_t run_bytes;
} visit;

void lam_zarr_release_chunk(void *record)
{
    struct chunk *chunk = record;
    for (int64_t i = 0; chunk->early && i < chunk->blocks; i++)
        free(chunk->early[i].memory);
    free(chunk->early);
    free(chunk);
}

static uint32_t word_of(const char *piece)
{
    uint32_t word;
    memcpy(&word, piece, sizeof word);
    return word;
}

static int64_t length_of(const char *piece)
{
    return (int64_t)sizeof(uint32_t) + (word_of(piece) & ~LAM_PIECE_PLAIN);
}

static int64_t encode_on_host(lam_zarr_output *self, int level, void *piece, const void *voxels)
{
    self->output.sink.host_blocks++;
    return lam_blosc_encode(self->codec, piece, voxels, lam_zarr_block_bytes(self, level), self->voxel_bytes);
}

int64_t lam_zarr_encode(lam_zarr_output *self, int level, void *piece, const void *voxels)
{
    const lam_coder coder = self->output.sink.pyramid.coder;
    if (coder != LAM_CODER_HOST) {
        const int64_t count = lam_zarr_block_bytes(self, level) / self->voxel_bytes;
        const int64_t length = lam_block_encode(piece, voxels, count, self->voxel_bytes, coder);
        if (!(word_of(piece) & LAM_PIECE_PLAIN))
            return length;
    }
    return encode_on_host(self, level, piece, voxels);
}

static lam_status fail_write(const visit *v, int code, lam_error *err)
{
    return lam_fail_system(err, code, v->self->output.sink.name, "write");
}

static lam_status write_run(visit *v, lam_error *err)
{
    if (!v->run_bytes)
        return LAM_OK;
    const lam_rows rows = lam_one_row(v->chunk->header.bytes - v->run_bytes, v->run_bytes);
    v->run_bytes = 0;
    if (v->fd < 0)
        v->fd = lam_zarr_open_chunk(v->self, v->level, v->cell, rows.offset == v->chunk->offsets[0]);
    const int code = v->fd < 0 ? errno : lam_write_rows(v->fd, rows, v->run, !v->self->has_shards);
    return code ? fail_write(v, code, err) : LAM_OK;
}

static lam_status append(visit *v, const char *piece, lam_error *err)
{
    if (v->run_bytes && piece != v->run + v->run_bytes)
        LAM_TRY(write_run(v, err));
    v->run = piece - v->run_bytes;
    v->run_bytes += length_of(piece);
    v->chunk->offsets[v->chunk->written++] = v->chunk->header.bytes;
    v->chunk->header.bytes += (uint32_t)length_of(piece);
    return LAM_OK;
}

/* Appends the blocks that came early, and those beyond the level's edge, as far as it is their turn. */
static lam_status catch_up(visit *v, lam_error *err)
{
    struct chunk *chunk = v->chunk;
    while (chunk->written < chunk->blocks) {
        lam_parcel *parcel = chunk->early ? &chunk->early[chunk->written] : NULL;
        if (parcel && parcel->bytes) {
            LAM_TRY(lam_shelf_fetch(&v->self->shelf, parcel, err));
            LAM_TRY(append(v, parcel->memory, err));
            LAM_TRY(write_run(v, err));
            lam_shelf_drop(&v->self->shelf, parcel);
        } else if (lam_box_is_empty(
                       lam_zarr_clip(v->self, v->level, lam_cells_get(&v->blocks, chunk->written)))) {
            LAM_TRY(append(v, v->self->blanks[v->level], err));
        } else {
            break;
        }
    }
    return LAM_OK;
}

static lam_status put_aside(visit *v, int64_t block, const char *piece, lam_error *err)
{
    struct chunk *chunk = v->chunk;
    if (block < chunk->written || (chunk->early && chunk->early[block].bytes))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: a block came twice", v->self->output.sink.name);
    if (!chunk->early)
        chunk->early = calloc(chunk->blocks, sizeof *chunk->early);
    if (!chunk->early)
        return lam_fail_memory(err, "the output");
    LAM_TRY(lam_shelf_reserve(&v->self->shelf, length_of(piece), &chunk->early[block], err));
    return lam_shelf_write(&v->self->shelf, &chunk->early[block], lam_one_row(0, length_of(piece)), piece,
                           err);
}

static lam_status add_pieces(visit *v, lam_box box, const char *pieces, lam_error *err)
{
    struct chunk *chunk = v->chunk;
    const int64_t front_bytes = (int64_t)(sizeof chunk->header + v->blocks.count * sizeof *chunk->offsets);
    if (!chunk->blocks) {
        chunk->blocks = v->blocks.count;
        chunk->header = (lam_blosc_header){
            .version = 2,
            .codec_version = 1,
            .flags = v->self->codec->flags,
            .voxel_bytes = (uint8_t)v->self->voxel_bytes,
            .plain_bytes = (uint32_t)lam_zarr_chunk_bytes(v->self, v->level),
            .block_bytes = (uint32_t)lam_zarr_block_bytes(v->self, v->level),
            .bytes = (uint32_t)front_bytes,
        };
    }

    const lam_cells given = lam_zarr_blocks(v->self, v->level, box);
    for (int64_t i = 0; i < given.count; i++, pieces += length_of(pieces)) {
        const lam_box place = lam_zarr_blocks(v->self, v->level, lam_cells_get(&given, i)).range;
        const int64_t block = lam_index_in(v->blocks.range, place);
        LAM_TRY(block == chunk->written ? append(v, pieces, err) : put_aside(v, block, pieces, err));
        LAM_TRY(catch_up(v, err));
    }
    LAM_TRY(write_run(v, err));
    if (chunk->written < chunk->blocks)
        return LAM_OK;

    const int code = lam_write_fully(v->fd, 0, front_bytes, &chunk->header);
    if (!v->self->has_shards) /* the disk then works while we do; the final flush reports any error */
        sync_file_range(v->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    v->self->output.sink.stored_bytes += chunk->header.bytes;
    return code ? fail_write(v, code, err) : LAM_OK;
}

static lam_status visit_chunk(lam_zarr_output *self, int level, lam_box box, const char *pieces,
                              lam_error *err)
{
    const lam_box cell = lam_zarr_cell(box, lam_zarr_level(self, level)->chunk);
    visit v = {self, level, cell, lam_zarr_blocks(self, level, cell), .fd = -1};
    v.chunk = lam_ledger_open(&self->chunks, lam_zarr_key(self, level, cell),
                              sizeof *v.chunk + v.blocks.count * sizeof *v.chunk->offsets);
    if (!v.chunk)
        return lam_fail_memory(err, "the output");

    lam_status status = add_pieces(&v, box, pieces, err);
    if (v.fd >= 0 && close(v.fd) && !status) /* where a network file system reports a full disk */
        status = fail_write(&v, errno, err);
    v.chunk->has_failed |= status != LAM_OK;
    const bool is_complete = !v.chunk->has_failed && v.chunk->written == v.chunk->blocks;
    if (is_complete)
        free(v.chunk->early);
    lam_ledger_close(&self->chunks, &v.chunk->record, is_complete);
    return is_complete ? lam_zarr_file_chunk(self, level, cell, err) : status;
}

/* Counts the plain pieces. Returns -1 unless there is exactly one piece for each block. */
static int64_t count_plain(const char *pieces, int64_t bytes, int64_t blocks, int64_t block_bytes)
{
    int64_t plain = 0, at = 0;
    for (; blocks > 0 && at + (int64_t)sizeof(uint32_t) < bytes; blocks--, at += length_of(pieces + at)) {
        const uint32_t word = word_of(pieces + at);
        if (word > block_bytes && word != (block_bytes | LAM_PIECE_PLAIN))
            return -1;
        plain += word > block_bytes;
    }
    return blocks == 0 && at == bytes ? plain : -1;
}

static bool encode_plain(lam_zarr_output *self, int level, char *to, const char *pieces, int64_t bytes)
{
    for (const char *piece = pieces; piece < pieces + bytes; piece += length_of(piece), to += length_of(to))
        if (!(word_of(piece) & LAM_PIECE_PLAIN))
            memcpy(to, piece, length_of(piece));
        else if (!encode_on_host(self, level, to, piece + sizeof(uint32_t)))
            return false;
    return true;
}

lam_status lam_zarr_put_pieces(lam_zarr_output *self, int level, lam_box box, const void *pieces,
                               int64_t bytes, lam_error *err)
{
    const int64_t plain = count_plain(pieces, bytes, lam_zarr_blocks(self, level, box).count,
                                      lam_zarr_block_bytes(self, level));
    if (plain < 0 || lam_cells_touching(box, lam_zarr_level(self, level)->chunk).count != 1)
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: the pieces do not match their box",
                        self->output.sink.name);
    if (lam_zarr_is_held(self, level, box))
        return LAM_OK;
    if (!plain)
        return visit_chunk(self, level, box, pieces, err);

    char *encoded = malloc(bytes);
    const lam_status status = encoded && encode_plain(self, level, encoded, pieces, bytes)
                                  ? visit_chunk(self, level, box, encoded, err)
                                  : lam_fail_memory(err, "compressing");
    free(encoded);
    return status;
}
