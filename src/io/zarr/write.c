#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "codec/block.h"
#include "io/tree.h"
#include "io/zarr/node.h"
#include "io/zarr/output.h"
#include "io/zarr/shard.h"

#define DEFAULT_SHELF_BYTES (INT64_C(256) << 20)
#define MAX_CHUNK_VOXELS \
    (INT64_C(1) << 27) /* keeps a Blosc chunk below 2 GiB, even with blocks of one voxel */

/* ---- What may be replaced ---- */

static bool is_metadata(const char *leaf)
{
    static const char *const names[] = {"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"};
    for (int i = 0; i < LAM_COUNT(names); i++)
        if (!strcmp(leaf, names[i]))
            return true;
    return false;
}

static bool lists_level(const lam_zarr_node *group, const char *leaf)
{
    const json_t *datasets = json_object_get(json_array_get(lam_zarr_multiscales(group), 0), "datasets");
    for (size_t i = 0; i < json_array_size(datasets); i++)
        if (!strcmp(lam_json_member_text(json_array_get(datasets, i), "path"), leaf))
            return true;
    return false;
}

/* The old image goes: metadata, levels and chunks. Labels, other arrays and anyone's notes stay. */
static bool is_obsolete(int folder, const char *leaf)
{
    if (is_metadata(leaf))
        return true;
    lam_zarr_node node;
    lam_zarr_node_load(folder, ".", "", &node, NULL);
    const bool is_in_group = node.version && !node.is_array;
    const bool goes =
        is_in_group ? lists_level(&node, leaf) || (lam_zarr_is_key(leaf) && lam_zarr_is_node(folder, leaf))
                    : lam_zarr_is_key(leaf);
    lam_zarr_node_release(&node);
    return goes;
}

struct census {
    int64_t entries;
    char kept[NAME_MAX + 1];
};

static int count_entry(int folder, const char *leaf, void *user)
{
    struct census *census = user;
    census->entries++;
    if (!*census->kept && leaf[0] != '.' && !is_obsolete(folder, leaf))
        lam_format(census->kept, sizeof census->kept, "%s", leaf);
    return 0;
}

static lam_status examine_existing(lam_output *output, struct census *census, lam_error *err)
{
    const lam_target *target = &output->target;
    const int code = target->exists ? lam_tree_list(target->parent, target->leaf, count_entry, census) : 0;
    if (code)
        return lam_fail_system(err, code, output->sink.name, "list");
    if (census->entries && !lam_zarr_is_node(target->parent, target->leaf))
        return lam_fail(
            err, LAM_ERR_IO,
            "%s: is a folder but not a Zarr store, so even --force does not replace it; move it or "
            "choose another name",
            output->sink.name);
    return LAM_OK;
}

/* ---- The options ---- */

/* One number serves all axes, but leaves each image of a stack to itself. */
static void spread(int64_t shape[3], const int64_t given[3], bool is_flat)
{
    shape[LAM_X] = given[LAM_X];
    shape[LAM_Y] = given[LAM_Y] ? given[LAM_Y] : given[LAM_X];
    shape[LAM_Z] = given[LAM_Z] ? given[LAM_Z] : given[LAM_Y] || is_flat ? 1 : given[LAM_X];
}

static lam_status lay_out_chunks(lam_output *output, bool is_flat, lam_error *err)
{
    static const lam_coder coders[] = {[LAM_CODEC_AUTO] = LAM_CODER_AUTO,
                                       [LAM_CODEC_HUFFMAN] = LAM_CODER_HUFFMAN,
                                       [LAM_CODEC_ZSTD] = LAM_CODER_HOST,
                                       [LAM_CODEC_LZ4] = LAM_CODER_HOST};
    const lam_zarr_params *asked = &output->params->zarr;
    const lam_volume *volume = &output->sink.volume;
    lam_pyramid *pyramid = &output->sink.pyramid;
    *pyramid = (lam_pyramid){.dtype = volume->dtype,
                             .keep_bits = output->keep_bits,
                             .coder = coders[asked->codec],
                             .levels = (int)asked->levels};
    spread(pyramid->chunk, asked->chunk[LAM_X] ? asked->chunk : (int64_t[3]){is_flat ? 512 : 128}, is_flat);

    const lam_box chunk = lam_box_intersect(lam_box_of(pyramid->chunk), lam_box_of(volume->size));
    if (pyramid->chunk[LAM_X] > LAM_BLOCK_VOXELS || lam_box_voxels(chunk) > MAX_CHUNK_VOXELS)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "--chunk: a chunk may be at most %d voxels wide and hold at most 512 x 512 x 512; choose "
            "a smaller one",
            LAM_BLOCK_VOXELS);
    lam_pyramid_lay_out(pyramid, volume->size, !volume->is_stack);
    return LAM_OK;
}

static lam_status lay_out_shards(lam_zarr_output *self, bool is_flat, lam_error *err)
{
    const lam_zarr_params *asked = &self->output.params->zarr;
    const int64_t *chunk = self->output.sink.pyramid.chunk;
    const bool is_asked = asked->shard[LAM_X];
    if (is_asked && asked->version == LAM_ZARR_0_4)
        return lam_fail(err, LAM_ERR_USAGE, "--shard: OME-Zarr 0.4 has no shards; use --ome-zarr 0.5");
    self->is_v3 = is_asked || asked->version == LAM_ZARR_0_5;

    /* One layer of chunks to a shard lets each be finished, and journalled, as early as its chunks are. */
    const int64_t across = self->is_v3 ? 4 : 1;
    int64_t shard[3] = {across * chunk[LAM_X], across * chunk[LAM_Y], chunk[LAM_Z]};
    if (is_asked)
        spread(shard, asked->shard, is_flat);
    for (int axis = 0; axis < 3; axis++) {
        if (shard[axis] % chunk[axis])
            return lam_fail(err, LAM_ERR_USAGE,
                            "--shard: %" PRId64 " in %c is not a multiple of the chunk's %" PRId64
                            "; change it or --chunk",
                            shard[axis], "xyz"[axis], chunk[axis]);
        self->shard_chunks[axis] = shard[axis] / chunk[axis];
        self->output.sink.pyramid.file[axis] = shard[axis];
        self->has_shards |= shard[axis] > chunk[axis];
    }

    lam_zarr_file_shape(self, 0, shard);
    const int64_t chunks = lam_cells_touching(lam_box_of(shard), lam_zarr_level(self, 0)->chunk).count;
    if (chunks > LAM_MAX_SHARD_CHUNKS)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--shard: a shard may hold at most 2^24 chunks; choose a smaller one");
    const int64_t blocks = lam_zarr_blocks(self, 0, lam_box_of(shard)).count;
    self->output.largest_file = blocks * (lam_zarr_block_bytes(self, 0) + 8) + (chunks + 1) * 32;
    return LAM_OK;
}

/* How much room the chunks will take is not known, so none is asked for. */
static lam_status zarr_plan(lam_output *output, lam_error *err)
{
    lam_zarr_output *self = (lam_zarr_output *)output;
    const lam_volume *volume = &output->sink.volume;
    const lam_pyramid *pyramid = &output->sink.pyramid;
    const bool is_flat = volume->is_stack || volume->size[LAM_Z] == 1;
    self->voxel_bytes = (int)lam_dtype_bytes(volume->dtype);
    self->codec = output->params->zarr.codec == LAM_CODEC_LZ4 ? &lam_blosc_lz4 : &lam_blosc_zstd;
    LAM_TRY(lay_out_chunks(output, is_flat, err));
    LAM_TRY(lay_out_shards(self, is_flat, err));

    const int64_t facts[] = {self->is_v3, output->params->zarr.codec, pyramid->levels, volume->is_stack};
    output->variant =
        lam_hash(lam_hash(lam_hash(0, facts, sizeof facts), pyramid->chunk, sizeof pyramid->chunk),
                 self->shard_chunks, sizeof self->shard_chunks);
    output->journal_planes = lam_zarr_journal_plane(self, pyramid->levels);
    output->is_obsolete = is_obsolete;

    struct census census = {0};
    LAM_TRY(examine_existing(output, &census, err));
    output->needs_force = census.entries > 0;
    memcpy(self->kept, census.kept, sizeof self->kept);
    return LAM_OK;
}

/* ---- The run ---- */

static bool zarr_can_resume(lam_output *output)
{
    lam_zarr_output *self = (lam_zarr_output *)output;
    const int64_t held = lam_zarr_count_held(self);
    self->missing_voxels = -lam_max(held, 0);
    return held >= 0;
}

static lam_status make_blank(lam_zarr_output *self, int level, lam_error *err)
{
    const int64_t bytes = lam_zarr_block_bytes(self, level), room = lam_piece_room(bytes);
    char *piece = self->blanks[level] = calloc(1, room + bytes);
    return piece && lam_zarr_encode(self, level, piece, piece + room) ? LAM_OK
                                                                      : lam_fail_memory(err, "the output");
}

static lam_status zarr_begin(lam_output *output, lam_error *err)
{
    lam_zarr_output *self = (lam_zarr_output *)output;
    const int64_t cache_bytes = output->params->cache_bytes;
    lam_shelf_init(&self->shelf, cache_bytes > 0 ? cache_bytes : DEFAULT_SHELF_BYTES,
                   output->target.parent_path);
    lam_ledger_init(&self->bricks);
    lam_ledger_init(&self->chunks);
    lam_ledger_init(&self->shards);
    self->has_begun = true;
    for (int level = 0; level < output->sink.pyramid.levels; level++) {
        if (lam_ranks_leads(output->ranks))
            self->missing_voxels += lam_box_voxels(lam_box_of(lam_zarr_level(self, level)->size));
        LAM_TRY(make_blank(self, level, err));
    }
    output->sink.host_blocks = 0;
    if (*self->kept)
        lam_notice(&output->params->notices,
                   "%s: only the image is replaced; other entries, such as %s, stay", output->sink.name,
                   self->kept);
    return LAM_OK;
}

static lam_status zarr_write_level(lam_output *output, int level, lam_box box, const void *voxels,
                                   lam_error *err)
{
    return lam_zarr_put_voxels((lam_zarr_output *)output, level, box, voxels, err);
}

static lam_status zarr_write_pieces(lam_output *output, int level, lam_box box, const void *pieces,
                                    int64_t bytes, lam_error *err)
{
    return lam_zarr_put_pieces((lam_zarr_output *)output, level, box, pieces, bytes, err);
}

static lam_status zarr_derive(lam_output *output, int level, lam_box box, lam_error *err)
{
    return lam_zarr_derive((lam_zarr_output *)output, level, box, err);
}

static lam_status zarr_write(lam_output *output, lam_box box, const void *voxels, lam_error *err)
{
    return zarr_write_level(output, 0, box, voxels, err);
}

static lam_status zarr_adopt(lam_output *output, lam_box box, lam_error *err)
{
    return zarr_write_level(output, 0, box, NULL, err);
}

/* A rank that is left with half a chunk has filed too few voxels, so the sum tells of that too. */
static lam_status zarr_unite(lam_output *output, lam_error *err)
{
    lam_zarr_output *self = (lam_zarr_output *)output;
    int64_t missing = self->missing_voxels;
    LAM_TRY(lam_ranks_add(output->ranks, &missing, 1, err));
    self->missing_voxels = missing;
    return LAM_OK;
}

/* Readers take a chunk that is absent for zeros, so a gap must never be published. */
static lam_status zarr_finish(lam_output *output, lam_error *err)
{
    const lam_zarr_output *self = (lam_zarr_output *)output;
    if (self->missing_voxels || !lam_ledger_is_empty(&self->bricks) || !lam_ledger_is_empty(&self->chunks))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: a part of a level came never, or twice",
                        output->sink.name);
    return lam_zarr_write_metadata(self, err);
}

static void zarr_release(lam_output *output)
{
    lam_zarr_output *self = (lam_zarr_output *)output;
    if (!self->has_begun)
        return;
    lam_ledger_release(&self->bricks, lam_zarr_release_brick);
    lam_ledger_release(&self->chunks, lam_zarr_release_chunk);
    lam_ledger_release(&self->shards, free);
    lam_shelf_release(&self->shelf);
    for (int level = 0; level < LAM_MAX_LEVELS; level++)
        free(self->blanks[level]);
}

const lam_writer lam_zarr_writer = {
    .struct_bytes = sizeof(lam_zarr_output),
    .is_folder = true,
    .plan = zarr_plan,
    .can_resume = zarr_can_resume,
    .begin = zarr_begin,
    .write = zarr_write,
    .unite = zarr_unite,
    .derive = zarr_derive,
    .write_pieces = zarr_write_pieces,
    .write_level = zarr_write_level,
    .adopt = zarr_adopt,
    .finish = zarr_finish,
    .release = zarr_release,
};
