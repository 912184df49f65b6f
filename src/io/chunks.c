/* The cache holds blocks: chunks, joined until they are worth a trip through the lock. Readers move along z,
 * so it must hold a whole layer of deep blocks, or each would be decoded once for every plane in it. Where
 * memory does not allow that, the blocks are kept in a scratch file. For readers that move along y, a layer
 * runs through every plane: with a chunk for each plane, that is the whole volume. */
#include "io/chunks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "io/layout.h"
#include "io/scratch.h"

#define MAX_BLOCK_BYTES (INT64_C(4) << 30)

enum {
    MIN_BLOCK_BYTES = 256 << 10,
    WAYS = 8,       /* slots in which a given block may be, and layers that are worth keeping */
    MIN_SLOTS = 32, /* where they fit: enough to keep every reader busy */
    MAX_SLOTS = 1 << 20,
};

struct slot {
    int64_t key; /* the block's index + 1; 0 while empty */
    uint64_t last_use;
    int users;
    bool is_ready;
    char *voxels; /* unless in the scratch file */
};

struct lam_chunks {
    lam_source *source;
    lam_chunk_decoder *decode;
    lam_cells blocks;
    int along; /* the axis */
    int64_t voxel_bytes, block_bytes;
    int64_t sets, ways;
    int64_t planes_ahead; /* of blocks, that may be decoded early without pushing out what is in use */
    bool uses_scratch;
    lam_scratch scratch;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t clock;
    struct slot *slots;
};

lam_cells lam_cells_touching(lam_box box, const int64_t shape[3])
{
    lam_cells cells;
    for (int axis = 0; axis < 3; axis++) {
        cells.shape[axis] = shape[axis];
        cells.range.lo[axis] = box.lo[axis] / shape[axis];
        cells.range.hi[axis] = lam_div_up(box.hi[axis], shape[axis]);
    }
    cells.count = lam_box_voxels(cells.range);
    return cells;
}

lam_box lam_cells_get(const lam_cells *cells, int64_t index)
{
    lam_box box;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t extent = cells->range.hi[axis] - cells->range.lo[axis];
        box.lo[axis] = (cells->range.lo[axis] + index % extent) * cells->shape[axis];
        box.hi[axis] = box.lo[axis] + cells->shape[axis];
        index /= extent;
    }
    return box;
}

static lam_box block_box(const lam_chunks *self, int64_t block)
{
    return lam_box_intersect(lam_cells_get(&self->blocks, block), lam_box_of(self->source->volume.size));
}

static int64_t block_at(const lam_chunks *self, lam_box cell)
{
    return lam_index_in(self->blocks.range, lam_cells_touching(cell, self->blocks.shape).range);
}

/* Under the lock: the block's slot, else the best one to reuse, else NULL. */
static struct slot *find_slot(lam_chunks *self, int64_t block)
{
    /* The blocks of a layer must take turns among the sets. */
    const int64_t *counts = self->blocks.range.hi, x = block % counts[LAM_X], row = block / counts[LAM_X];
    const int64_t turn =
        self->along == LAM_Z
            ? block
            : (row % counts[LAM_Y] * counts[LAM_Z] + row / counts[LAM_Y]) * counts[LAM_X] + x;
    struct slot *set = self->slots + turn % self->sets * self->ways, *oldest = NULL;
    for (struct slot *slot = set; slot < set + self->ways; slot++) {
        if (slot->key == block + 1)
            return slot;
        if (!slot->users && (!oldest || slot->last_use < oldest->last_use))
            oldest = slot;
    }
    return oldest;
}

static int64_t scratch_offset(const lam_chunks *self, const struct slot *slot)
{
    return (slot - self->slots) * self->block_bytes;
}

static lam_status decode_into(lam_chunks *self, struct slot *slot, lam_box box, lam_error *err)
{
    if (!slot->voxels)
        slot->voxels = malloc(self->block_bytes);
    if (!slot->voxels)
        return lam_fail_memory(err, "decoded chunks");
    lam_status status = self->decode(self->source, box, slot->voxels, err);
    if (!self->uses_scratch)
        return status;

    const int64_t offset = scratch_offset(self, slot), bytes = lam_box_voxels(box) * self->voxel_bytes;
    if (!status)
        status = lam_check_file_limit(offset + bytes, self->scratch.name, err);
    const int code = status ? 0 : lam_write_fully(self->scratch.file.fd, offset, bytes, slot->voxels);
    free(slot->voxels);
    slot->voxels = NULL;
    return code ? lam_fail_system(err, code, self->scratch.name, "write") : status;
}

/* Under the lock, which it drops meanwhile. */
static lam_status load(lam_chunks *self, struct slot *slot, int64_t block, lam_error *err)
{
    *slot = (struct slot){.key = block + 1, .last_use = ++self->clock, .users = 1, .voxels = slot->voxels};
    pthread_mutex_unlock(&self->lock);
    const lam_status status = decode_into(self, slot, block_box(self, block), err);
    pthread_mutex_lock(&self->lock);
    slot->users = 0;
    slot->is_ready = !status;
    slot->key = status ? 0 : slot->key;
    pthread_cond_broadcast(&self->changed);
    return status;
}

/* Under the lock. Rather than wait for another thread's block, decodes one that will be wanted next; that is
 * what lets pages of a single strip decode in parallel. A failure is left for whoever needs that block. */
static void load_ahead(lam_chunks *self, int64_t block)
{
    for (int64_t plane = 0; plane < self->planes_ahead; plane++) {
        block += lam_box_area(self->blocks.range);
        struct slot *slot = block < self->blocks.count ? find_slot(self, block) : NULL;
        if (slot && slot->key != block + 1) {
            load(self, slot, block, NULL);
            return;
        }
    }
}

/* Holds the block in `*out`. Gives NULL if that would take waiting and `may_wait` is not set. */
static lam_status acquire(lam_chunks *self, int64_t block, bool may_wait, struct slot **out, lam_error *err)
{
    lam_status status = LAM_OK;
    bool may_help = true;
    *out = NULL;
    pthread_mutex_lock(&self->lock);
    while (!status && !*out) {
        struct slot *slot = find_slot(self, block);
        if (slot && slot->key != block + 1) {
            status = load(self, slot, block, err);
        } else if (slot && slot->is_ready) {
            slot->users++;
            slot->last_use = ++self->clock;
            *out = slot;
        } else if (!may_wait) {
            break;
        } else if (may_help) {
            load_ahead(self, block);
            may_help = false;
        } else {
            pthread_cond_wait(&self->changed, &self->lock);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}

static lam_status copy_and_release(lam_chunks *self, struct slot *slot, int64_t block, lam_box box,
                                   char *voxels, lam_error *err)
{
    const lam_box whole = block_box(self, block);
    const int64_t unit = self->voxel_bytes;
    lam_box part = lam_box_intersect(whole, box);
    lam_status status = LAM_OK;
    if (!self->uses_scratch)
        lam_copy_box(voxels, box, slot->voxels, whole, part, unit);
    for (; self->uses_scratch && !status && !lam_box_is_empty(part); part.lo[LAM_Z]++) {
        const lam_rows rows = {scratch_offset(self, slot) + lam_index_in(whole, part) * unit,
                               lam_box_extent(part, LAM_Y), lam_box_extent(part, LAM_X) * unit,
                               lam_box_extent(whole, LAM_X) * unit, lam_box_extent(box, LAM_X) * unit};
        status = lam_file_read_rows(&self->scratch.file, rows, voxels + lam_index_in(box, part) * unit, err);
    }
    pthread_mutex_lock(&self->lock);
    if (--slot->users == 0)
        pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return status;
}

lam_status lam_chunks_read(lam_chunks *chunks, lam_box box, void *voxels, lam_error *err)
{
    const lam_cells cells = lam_cells_touching(box, chunks->blocks.shape);
    bool *is_copied = calloc(cells.count, sizeof *is_copied);
    if (!is_copied)
        return lam_fail_memory(err, "reading");

    /* The first pass skips what others are decoding, so that readers of the same blocks share the work. */
    lam_status status = LAM_OK;
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < cells.count && !status; i++) {
            const int64_t block = block_at(chunks, lam_cells_get(&cells, i));
            struct slot *slot = NULL;
            if (!is_copied[i])
                status = acquire(chunks, block, pass == 1, &slot, err);
            if (slot) {
                status = copy_and_release(chunks, slot, block, box, voxels, err);
                is_copied[i] = true;
            }
        }
    }
    free(is_copied);
    return status;
}

static void choose_blocks(lam_chunks *self, const int64_t chunk[3])
{
    const int64_t *size = self->source->volume.size;
    int64_t shape[3];
    int64_t bytes = self->voxel_bytes;
    for (int axis = 0; axis < 3; axis++) {
        shape[axis] = lam_min(chunk[axis], size[axis]);
        bytes *= shape[axis];
    }
    for (int axis = 0; axis < 3; axis++) {
        const int64_t grown = lam_min(shape[axis] * lam_div_up(MIN_BLOCK_BYTES, bytes), size[axis]);
        bytes = bytes / shape[axis] * grown;
        shape[axis] = grown;
    }
    self->blocks = lam_cells_touching(lam_box_of(size), shape);
    self->block_bytes = bytes;
}

static void choose_slots(lam_chunks *self, int64_t cache_bytes)
{
    const int64_t layer = self->blocks.count / self->blocks.range.hi[self->along],
                  fit = lam_max(1, cache_bytes / self->block_bytes);
    int64_t slots = lam_min(lam_max(WAYS * layer, MIN_SLOTS), lam_min(self->blocks.count, MAX_SLOTS));
    self->uses_scratch = self->blocks.shape[self->along] > 1 && fit < lam_min(2 * layer, self->blocks.count);
    self->ways = lam_min(WAYS, self->uses_scratch ? slots : lam_min(slots, fit));
    self->sets = lam_div_up(slots, self->ways);
    if (!self->uses_scratch && slots > fit)
        self->sets = fit / self->ways;
    self->planes_ahead = self->along == LAM_Z ? self->sets * self->ways / layer / 2 : MIN_SLOTS;
}

lam_status lam_chunks_create(lam_source *source, const int64_t shape[3], lam_chunk_decoder *decode,
                             const lam_source_params *params, lam_chunks **out, lam_error *err)
{
    lam_chunks *self = *out = calloc(1, sizeof *self);
    if (!self)
        return lam_fail_memory(err, "decoded chunks");
    self->source = source;
    self->decode = decode;
    self->along = params->reads_along_y ? LAM_Y : LAM_Z;
    self->voxel_bytes = lam_dtype_bytes(source->volume.dtype);
    self->scratch.file.fd = -1;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    choose_blocks(self, shape);
    choose_slots(self, params->cache_bytes > 0 ? params->cache_bytes : LAM_DEFAULT_CACHE_BYTES);

    lam_status status = LAM_OK;
    self->slots = calloc(self->sets * self->ways, sizeof *self->slots);
    if (!self->slots)
        status = lam_fail_memory(err, "decoded chunks");
    else if (self->block_bytes > MAX_BLOCK_BYTES)
        status = lam_fail(err, LAM_ERR_FORMAT,
                          "%s: is stored in pieces of %s, over the limit of 4G; save it "
                          "in smaller strips or chunks",
                          source->name, lam_bytes_label(self->block_bytes).text);
    else if (self->uses_scratch)
        status = lam_scratch_open(&self->scratch, params->scratch_dir, err);
    if (status) {
        lam_chunks_destroy(self);
        *out = NULL;
    }
    return status;
}

void lam_chunks_destroy(lam_chunks *chunks)
{
    if (!chunks)
        return;
    for (int64_t i = 0; chunks->slots && i < chunks->sets * chunks->ways; i++)
        free(chunks->slots[i].voxels);
    free(chunks->slots);
    lam_file_close(&chunks->scratch.file);
    pthread_cond_destroy(&chunks->changed);
    pthread_mutex_destroy(&chunks->lock);
    free(chunks);
}
