/* A shard's chunks grow as files of their own beside it, and are joined in order once all are there. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "io/tree.h"
#include "io/zarr/output.h"
#include "io/zarr/shard.h"

/* The file that holds a box, and the chunk in it. */
typedef struct place {
    lam_box cell;
    lam_cells chunks;
    int64_t chunk;
    lam_shard_index index;
    char path[64];
} place;

typedef struct loose_path {
    char text[80];
} loose_path;

struct shard {
    lam_record record;
    int64_t chunks; /* that are complete */
};

void lam_zarr_file_shape(const lam_zarr_output *self, int level, int64_t shape[3])
{
    const lam_level *l = lam_zarr_level(self, level);
    for (int axis = 0; axis < 3; axis++)
        shape[axis] =
            l->chunk[axis] * lam_min(self->shard_chunks[axis], lam_div_up(l->size[axis], l->chunk[axis]));
}

static place place_of(const lam_zarr_output *self, int level, lam_box box)
{
    const int64_t *chunk = lam_zarr_level(self, level)->chunk;
    int64_t shape[3];
    lam_zarr_file_shape(self, level, shape);
    place p = {.cell = lam_zarr_cell(box, shape)};
    p.chunks = lam_cells_touching(p.cell, chunk);
    p.chunk = lam_index_in(p.chunks.range, lam_cells_touching(box, chunk).range);
    if (self->has_shards)
        p.index = (lam_shard_index){p.chunks.count, .has_checksum = true};
    lam_format(p.path, sizeof p.path, "%d/%s%" PRId64 "/%" PRId64 "/%" PRId64, level, self->is_v3 ? "c/" : "",
               box.lo[LAM_Z] / shape[LAM_Z], box.lo[LAM_Y] / shape[LAM_Y], box.lo[LAM_X] / shape[LAM_X]);
    return p;
}

static loose_path loose_path_of(const place *p, int64_t chunk)
{
    loose_path path;
    lam_format(path.text, sizeof path.text, "%s.%" PRId64, p->path, chunk);
    return path;
}

int lam_zarr_open_chunk(const lam_zarr_output *self, int level, lam_box chunk, bool is_new)
{
    const place p = place_of(self, level, chunk);
    const loose_path loose = loose_path_of(&p, p.chunk);
    const char *path = self->has_shards ? loose.text : p.path;
    const int part = self->output.target.part;
    return is_new ? lam_tree_create(part, path) : openat(part, path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
}

/* These three return 0 or an errno value. */
static int move_chunk(int part, const char *path, int shard, uint64_t *bytes)
{
    const int fd = openat(part, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int code = 0;
    for (ssize_t count; !code && (count = sendfile(shard, fd, NULL, 1 << 30));) {
        code = count < 0 && errno != EINTR ? errno : 0;
        *bytes += lam_max(count, 0);
    }
    close(fd);
    return code || unlinkat(part, path, 0) == 0 ? code : errno;
}

static int fill_shard(const lam_zarr_output *self, int level, const place *p, int fd,
                      lam_shard_entry *entries)
{
    uint64_t end = 0;
    for (int64_t i = 0; i < p->chunks.count; i++) {
        entries[i] = (lam_shard_entry){UINT64_MAX, UINT64_MAX};
        if (lam_box_is_empty(lam_zarr_clip(self, level, lam_cells_get(&p->chunks, i))))
            continue;
        entries[i] = (lam_shard_entry){end, 0};
        const int code =
            move_chunk(self->output.target.part, loose_path_of(p, i).text, fd, &entries[i].bytes);
        if (code)
            return code;
        end += entries[i].bytes;
    }
    entries[p->chunks.count].offset = lam_crc32c(entries, p->chunks.count * (int64_t)sizeof *entries);
    return lam_write_fully(fd, (int64_t)end, lam_shard_index_bytes(p->index), entries);
}

static int join_shard(const lam_zarr_output *self, int level, const place *p)
{
    const int fd = lam_tree_create(self->output.target.part, p->path);
    if (fd < 0)
        return errno;
    lam_shard_entry *entries = calloc(p->chunks.count + 1, sizeof *entries);
    const int code = entries ? fill_shard(self, level, p, fd, entries) : ENOMEM;
    free(entries);
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return close(fd) && !code ? errno : code;
}

int64_t lam_zarr_journal_plane(const lam_zarr_output *self, int level)
{
    int64_t plane = 0;
    for (int i = 0; i < level; i++)
        plane += lam_zarr_level(self, i)->size[LAM_Z];
    return plane;
}

static lam_box as_journalled(const lam_zarr_output *self, int level, lam_box box)
{
    return lam_box_from(box, (int64_t[]){0, 0, -lam_zarr_journal_plane(self, level)});
}

lam_status lam_zarr_file_chunk(lam_zarr_output *self, int level, lam_box chunk, lam_error *err)
{
    const place p = place_of(self, level, chunk);
    const lam_box box = lam_zarr_clip(self, level, p.cell);
    if (self->has_shards) {
        struct shard *shard = lam_ledger_open(&self->shards, lam_zarr_key(self, level, box), sizeof *shard);
        if (!shard)
            return lam_fail_memory(err, "the output");
        const bool is_complete = ++shard->chunks == lam_cells_touching(box, p.chunks.shape).count;
        lam_ledger_close(&self->shards, &shard->record, is_complete);
        if (!is_complete)
            return LAM_OK;
        const int code = join_shard(self, level, &p);
        if (code)
            return lam_fail_system(err, code, self->output.sink.name, "write");
    }
    self->missing_voxels -= lam_box_voxels(box);
    return lam_output_mark(&self->output, as_journalled(self, level, box), err);
}

/* ---- What an interrupted run left ---- */

bool lam_zarr_is_held(const lam_zarr_output *self, int level, lam_box box)
{
    return lam_box_is_empty(box) ||
           lam_box_list_planes_covered(&self->output.held, as_journalled(self, level, box)) ==
               lam_box_extent(box, LAM_Z);
}

/* Close the file also after a failure. */
static lam_status find_held(const lam_zarr_output *self, int level, const place *p, lam_file *file,
                            lam_stored *stored, lam_error *err)
{
    LAM_TRY(lam_file_open_at(file, self->output.target.part, p->path, self->output.sink.name, err));
    *stored = (lam_stored){.plain_bytes = lam_zarr_chunk_bytes(self, level)};
    LAM_TRY(lam_shard_find(file, p->index, p->chunk, stored, err));
    return stored->file ? LAM_OK : lam_fail_damaged(err, file, "it is missing");
}

static bool is_intact(const lam_zarr_output *self, int level, lam_box box)
{
    const place p = place_of(self, level, box);
    lam_file file;
    lam_stored stored;
    const bool is_sound = !find_held(self, level, &p, &file, &stored, NULL) &&
                          !lam_shard_verify(&file, p.index, NULL) &&
                          !lam_blosc_read_header(stored, &(lam_blosc_header){0}, NULL);
    lam_file_close(&file);
    return is_sound;
}

int64_t lam_zarr_count_held(const lam_zarr_output *self)
{
    int64_t voxels = 0;
    for (int level = 0; self->output.held.count && level < self->output.sink.pyramid.levels; level++) {
        int64_t shape[3];
        lam_zarr_file_shape(self, level, shape);
        const lam_cells files = lam_cells_touching(lam_box_of(lam_zarr_level(self, level)->size), shape);
        for (int64_t i = 0; i < files.count; i++) {
            const lam_box box = lam_zarr_clip(self, level, lam_cells_get(&files, i));
            if (!lam_zarr_is_held(self, level, box))
                continue;
            if (!is_intact(self, level, box))
                return -1;
            voxels += lam_box_voxels(box);
        }
    }
    return voxels;
}

/* Reads what one chunk has of `box`, through `decoded`, which holds a block. */
static lam_status read_chunk(const lam_zarr_output *self, int level, lam_box chunk, lam_box box, void *voxels,
                             void *decoded, lam_error *err)
{
    const place p = place_of(self, level, chunk);
    const lam_cells blocks = lam_zarr_blocks(self, level, lam_box_intersect(chunk, box));
    lam_file file;
    lam_stored stored;
    lam_status status = find_held(self, level, &p, &file, &stored, err);
    for (int64_t i = 0; i < blocks.count && !status; i++) {
        const lam_box block = lam_cells_get(&blocks, i);
        status = lam_blosc_read(stored, lam_index_in(chunk, block) * self->voxel_bytes,
                                lam_zarr_block_bytes(self, level), decoded, err);
        if (!status)
            lam_copy_box(voxels, box, decoded, block, lam_box_intersect(block, box), self->voxel_bytes);
    }
    lam_file_close(&file);
    if (status == LAM_ERR_FORMAT)
        return lam_fail(err, status, "%s: %s of the unfinished output is damaged; run again without --resume",
                        self->output.sink.name, p.path);
    return status;
}

lam_status lam_zarr_read_held(const lam_zarr_output *self, int level, lam_box box, void *voxels,
                              lam_error *err)
{
    const lam_cells chunks = lam_cells_touching(box, lam_zarr_level(self, level)->chunk);
    void *decoded = malloc(lam_zarr_block_bytes(self, level));
    lam_status status = decoded ? LAM_OK : lam_fail_memory(err, "reading the output back");
    for (int64_t i = 0; i < chunks.count && !status; i++)
        status = read_chunk(self, level, lam_cells_get(&chunks, i), box, voxels, decoded, err);
    free(decoded);
    return status;
}
