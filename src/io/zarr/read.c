/* Any Zarr array as a source. A file is opened for each read, since a store may have millions. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/chunks.h"
#include "io/reader.h"
#include "io/tree.h"
#include "io/zarr/blosc_chunk.h"
#include "io/zarr/image.h"

enum {
    KEY_BYTES = 16 * LAM_ZARR_MAX_RANK,
    REMEMBERED_SHARDS = 4093,
};

/* What a walk through the array's folder finds. */
typedef struct census {
    int64_t files[2];       /* in the folder itself, and below it */
    uint64_t contents;      /* of lengths and times of writing */
    uint64_t identity;      /* also of what a copy changes */
    char sample[KEY_BYTES]; /* the longest file, which has the most to tell about the others */
    int64_t sample_bytes;
} census;

typedef struct zarr {
    lam_source source;
    lam_zarr_image image;
    int folder;
    int64_t chunk[3], pitch[3]; /* the array's, for x, y and z */
    uint64_t contents;
    lam_chunks *cache;
    _Atomic uint64_t verified[REMEMBERED_SHARDS]; /* hashes of the names of shards whose index is sound */
} zarr;

/* ---- The files as a whole ---- */

typedef struct walk {
    census *census;
    const char *path; /* of the folder being listed, ending with a slash unless empty */
    int depth;
} walk;

/* Sums, because a folder lists its entries in any order. */
static int count_file(int folder, const char *leaf, void *user)
{
    const walk *w = user;
    struct stat entry;
    if (!lam_zarr_is_key(leaf))
        return 0;
    if (fstatat(folder, leaf, &entry, 0))
        return errno;
    char path[KEY_BYTES], inside[NAME_MAX + 3];
    lam_format(path, sizeof path, "%s%s%s", w->path, leaf, S_ISDIR(entry.st_mode) ? "/" : "");
    if (S_ISDIR(entry.st_mode)) {
        lam_format(inside, sizeof inside, "%s/.", leaf); /* through a link too */
        return w->depth < LAM_ZARR_MAX_RANK
                   ? lam_tree_list(folder, inside, count_file, &(walk){w->census, path, w->depth + 1})
                   : ELOOP;
    }
    const uint64_t name = lam_hash(0, path, strlen(path));
    const int64_t facts[] = {entry.st_size, entry.st_mtim.tv_sec, entry.st_mtim.tv_nsec};
    w->census->files[w->depth > 0]++;
    w->census->contents += lam_hash(name, facts, sizeof facts);
    w->census->identity += lam_hash_file(name, &entry);
    if (entry.st_size > w->census->sample_bytes) {
        w->census->sample_bytes = entry.st_size;
        memcpy(w->census->sample, path, sizeof path);
    }
    return 0;
}

static lam_status take_census(const zarr *self, census *found, lam_error *err)
{
    *found = (census){0};
    const int code = lam_tree_list(self->folder, ".", count_file, &(walk){found, ""});
    return code ? lam_fail_system(err, code, self->image.path, "list its chunks") : LAM_OK;
}

static lam_status zarr_check_unchanged(lam_source *source, lam_error *err)
{
    const zarr *self = (zarr *)source;
    census now;
    LAM_TRY(take_census(self, &now, err));
    return now.contents == self->contents ? LAM_OK : lam_fail_changed(err, source->name);
}

/* ---- One chunk ---- */

/* Names the file of the chunk in which `box` starts, and returns which of its chunks that is. */
static int64_t locate(const zarr *self, lam_box box, char key[KEY_BYTES])
{
    const lam_zarr_array *array = &self->image.array;
    int64_t at[LAM_ZARR_MAX_RANK] = {0}, chunk = 0;
    for (int axis = 0; axis < 3; axis++)
        if (self->image.dimensions[axis] >= 0)
            at[self->image.dimensions[axis]] = box.lo[axis];
    lam_format(key, KEY_BYTES, "%s", array->has_prefix ? "c" : "");
    for (int i = 0; i < array->rank; i++) {
        lam_append(key, KEY_BYTES, "%.*s%" PRId64, *key != '\0', &array->separator, at[i] / array->file[i]);
        chunk = chunk * (array->file[i] / array->chunk[i]) + at[i] % array->file[i] / array->chunk[i];
    }
    return chunk;
}

static lam_status verify_index(zarr *self, const lam_file *file, lam_error *err)
{
    const uint64_t hash = lam_hash(0, file->name, strlen(file->name));
    if (!self->image.array.index.chunks || self->verified[hash % REMEMBERED_SHARDS] == hash)
        return LAM_OK;
    LAM_TRY(lam_shard_verify(file, self->image.array.index, err));
    self->verified[hash % REMEMBERED_SHARDS] = hash;
    return LAM_OK;
}

/* Converts values that lie `pitch` bytes apart, and so spreads a single one if that is all zero. */
static lam_status deliver(const zarr *self, const char *from, const int64_t pitch[3], lam_box part,
                          lam_box box, char *voxels, lam_error *err)
{
    enum {
        RUN = 512
    };
    const lam_sample sample = self->image.array.sample;
    const int64_t unit = sample.bits / 8, width = lam_box_extent(part, LAM_X);
    const int64_t voxel_bytes = lam_dtype_bytes(self->source.volume.dtype),
                  height = lam_box_extent(part, LAM_Y);
    char run[RUN * 8];
    for (int64_t i = 0; pitch[LAM_X] == 0 && i < lam_min(RUN, width); i++)
        memcpy(run + i * unit, from, unit);

    for (int64_t row = 0; row < height * lam_box_extent(part, LAM_Z); row++) {
        const int64_t y = row % height, z = row / height;
        const int64_t index =
            lam_index_in(box, part) + z * lam_box_area(box) + y * lam_box_extent(box, LAM_X);
        for (int64_t x = 0; x < width; x += RUN) {
            const char *values = from + z * pitch[LAM_Z] + y * pitch[LAM_Y] + x * pitch[LAM_X];
            const int64_t count = lam_min(RUN, width - x);
            for (int64_t i = 0; pitch[LAM_X] > unit && i < count; i++)
                memcpy(run + i * unit, values + i * pitch[LAM_X], unit);
            LAM_TRY(lam_sample_deliver(voxels + (index + x) * voxel_bytes,
                                       pitch[LAM_X] == unit ? values : run, sample, count, self->source.name,
                                       err));
        }
    }
    return LAM_OK;
}

/* Decodes from the part's first value to its last. */
static lam_status decode_part(const zarr *self, lam_stored stored, lam_box part, lam_box box, char *voxels,
                              lam_error *err)
{
    const lam_zarr_array *array = &self->image.array;
    int64_t start = 0, bytes = array->sample.bits / 8;
    for (int axis = 0; axis < 3; axis++) {
        start += part.lo[axis] % self->chunk[axis] * self->pitch[axis];
        bytes += (lam_box_extent(part, axis) - 1) * self->pitch[axis];
    }
    char *values = malloc(bytes);
    lam_status status = values ? lam_stored_read(stored, array->encoding, start, bytes, values, err)
                               : lam_fail_memory(err, "decoding a chunk");
    if (!status)
        status = deliver(self, values, self->pitch, part, box, voxels, err);
    free(values);
    return status;
}

/* `part` is what of `box` lies in one chunk. */
static lam_status read_part(zarr *self, lam_box part, lam_box box, char *voxels, lam_error *err)
{
    const lam_zarr_array *array = &self->image.array;
    char key[KEY_BYTES], name[PATH_MAX];
    const int64_t chunk = locate(self, part, key);
    lam_format(name, sizeof name, "%s/%s", self->image.path, key);

    lam_file file;
    lam_stored stored = {.plain_bytes = array->chunk_bytes};
    lam_status status = lam_file_open_at(&file, self->folder, key, name, err);
    if (!status)
        status = verify_index(self, &file, err);
    if (!status)
        status = lam_shard_find(&file, array->index, chunk, &stored, err);
    else if (file.fd < 0 && faccessat(self->folder, key, F_OK, 0) && errno == ENOENT)
        status = LAM_OK;
    if (!status)
        status = stored.file
                     ? decode_part(self, stored, part, box, voxels, err)
                     : deliver(self, (const char *)array->fill, (int64_t[3]){0}, part, box, voxels, err);
    lam_file_close(&file);
    return status;
}

static lam_status decode(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    zarr *self = (zarr *)source;
    const lam_cells chunks = lam_cells_touching(box, self->chunk);
    for (int64_t i = 0; i < chunks.count; i++)
        LAM_TRY(read_part(self, lam_box_intersect(lam_cells_get(&chunks, i), box), box, voxels, err));
    return LAM_OK;
}

/* ---- The source ---- */

/* The least that can be decoded by itself, going by one chunk. Damage is left for whoever needs that chunk.
 */
static int64_t decoded_at_once(const zarr *self, const char *key)
{
    const lam_zarr_array *array = &self->image.array;
    if (array->encoding.has_checksum || array->encoding.compressor != LAM_BLOSC)
        return array->encoding.has_checksum || array->encoding.compressor ? array->chunk_bytes : 1;

    lam_file file;
    lam_stored stored = {.plain_bytes = array->chunk_bytes};
    lam_blosc_header header;
    lam_status status = lam_file_open_at(&file, self->folder, key, key, NULL);
    for (int64_t i = 0; !status && !stored.file && i < lam_max(1, array->index.chunks); i++)
        status = lam_shard_find(&file, array->index, i, &stored, NULL);
    const bool is_known = !status && stored.file && !lam_blosc_read_header(stored, &header, NULL);
    lam_file_close(&file);
    return is_known ? header.block_bytes : *key ? array->chunk_bytes : 1;
}

/* A few planes of a chunk are cached rather than all of it, where they can be decoded alone. A layer of deep
 * chunks then need not fit in memory. Blocks that straddle the cuts are decoded twice, so those cuts are
 * rare. */
static int64_t cached_depth(const zarr *self, const char *key)
{
    const int64_t plane = self->pitch[LAM_Z], block = decoded_at_once(self, key);
    const int64_t most = lam_min(self->chunk[LAM_Z], self->source.volume.size[LAM_Z]);
    if (plane < self->pitch[LAM_X] || plane < self->pitch[LAM_Y])
        return most;
    int64_t depth = lam_div_up(plane % block == 0 || block % plane == 0 ? block : 4 * block, plane);
    while (depth < most && self->chunk[LAM_Z] % depth)
        depth++;
    return lam_min(depth, most);
}

static void mention_absent(const zarr *self, const census *found, const lam_notices *notices)
{
    const lam_zarr_array *array = &self->image.array;
    int64_t files = 1;
    for (int i = 0; i < array->rank; i++)
        files *= lam_div_up(array->shape[i], array->file[i]);
    const int64_t absent =
        files - found->files[array->separator == '/' && array->rank + array->has_prefix > 1];
    if (absent > 0)
        lam_notice(notices, "%s: %" PRId64 " of its %" PRId64 " %s are absent, and read as the fill value",
                   self->image.path, absent, files, array->index.chunks ? "shards" : "chunks");
}

static lam_status open_store(zarr *self, const lam_source_params *params, lam_error *err)
{
    lam_zarr_image *image = &self->image;
    lam_zarr_array *array = &image->array;
    LAM_TRY(lam_zarr_image_find(self->source.name, &params->notices, image, err));
    self->source.volume = image->volume;
    lam_source_describe(&self->source, image->volume.size, array->sample);
    for (int axis = 0; axis < 3; axis++) {
        const int dimension = image->dimensions[axis];
        self->chunk[axis] = dimension < 0 ? 1 : array->chunk[dimension];
        self->pitch[axis] = dimension < 0 ? array->sample.bits / 8 : array->pitch[dimension];
    }

    self->folder = open(image->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->folder < 0)
        return lam_fail_system(err, errno, image->path, "open");
    census found;
    LAM_TRY(take_census(self, &found, err));
    if (!array->separator) /* early OME-Zarr nested its chunks without saying so */
        array->separator = found.files[1] > found.files[0] ? '/' : '.';
    mention_absent(self, &found, &params->notices);
    self->contents = found.contents;
    lam_source_stamp(&self->source, lam_hash(found.identity, array, sizeof *array));

    const int64_t shape[3] = {self->chunk[LAM_X], self->chunk[LAM_Y], cached_depth(self, found.sample)};
    return lam_chunks_create(&self->source, shape, decode, params, &self->cache, err);
}

static lam_status zarr_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    return lam_chunks_read(((zarr *)source)->cache, box, voxels, err);
}

static void zarr_close(lam_source *source)
{
    zarr *self = (zarr *)source;
    lam_chunks_destroy(self->cache);
    if (self->folder >= 0)
        close(self->folder);
    free(self);
}

bool lam_zarr_recognise(const char *folder)
{
    return lam_path_names_store(folder) || lam_zarr_is_node(AT_FDCWD, folder);
}

lam_status lam_zarr_open(const char *path, const lam_source_params *params, lam_source **out, lam_error *err)
{
    static const lam_source_class type = {"zarr", zarr_read, zarr_close, zarr_check_unchanged};
    zarr *self = lam_source_allocate(sizeof *self, &type, path);
    if (!self)
        return lam_fail_memory(err, "the input");
    self->folder = -1;
    return lam_source_hand_over(&self->source, open_store(self, params, err), out);
}
