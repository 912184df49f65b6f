/* OME-Zarr 0.4 on Zarr 2, or 0.5 on Zarr 3. Lists of axes run z, y, x. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/json.h"
#include "io/tree.h"
#include "io/zarr/output.h"

/* Takes the reference. */
static lam_status put_json(const lam_zarr_output *self, const char *folder, const char *leaf, json_t *value,
                           lam_error *err)
{
    char *text = value ? json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) : NULL;
    json_decref(value);
    if (!text)
        return lam_fail_memory(err, "the metadata");
    char path[32];
    lam_format(path, sizeof path, "%s/%s", folder, leaf);
    const size_t length = strlen(text);
    text[length] = '\n';

    const char *name = self->output.sink.name;
    const lam_status status = lam_check_file_limit((int64_t)length + 1, name, err);
    const int fd = status ? -1 : lam_tree_create(self->output.target.part, path);
    int code = fd < 0 ? errno : lam_write_fully(fd, 0, (int64_t)length + 1, text);
    if (fd >= 0 && close(fd) && !code)
        code = errno;
    free(text);
    return code && !status ? lam_fail_system(err, code, name, "write") : status;
}

static json_t *integers(const int64_t values[3])
{
    return json_pack("[III]", (json_int_t)values[LAM_Z], (json_int_t)values[LAM_Y],
                     (json_int_t)values[LAM_X]);
}

static lam_label path_of(int level)
{
    lam_label path;
    lam_format(path.text, sizeof path.text, "%d", level);
    return path;
}

static json_t *array_v2(const lam_zarr_output *self, int level)
{
    const lam_sample sample = lam_sample_of(self->output.sink.volume.dtype);
    const char type[] = {sample.bits == 8 ? '|' : '<', sample.kind, (char)('0' + self->voxel_bytes), '\0'};
    const lam_level *l = lam_zarr_level(self, level);
    return json_pack("{si so so ss s{ss ss si si sI} si ss sn ss}", "zarr_format", 2, "shape",
                     integers(l->size), "chunks", integers(l->chunk), "dtype", type, "compressor", "id",
                     "blosc", "cname", self->codec->name, "clevel", self->codec->level, "shuffle", 1,
                     "blocksize", (json_int_t)lam_zarr_block_bytes(self, level), "fill_value", 0, "order",
                     "C", "filters", "dimension_separator", "/");
}

/* Takes the reference. */
static json_t *named(const char *name, json_t *configuration)
{
    return json_pack("{ss so}", "name", name, "configuration", configuration);
}

static json_t *bytes_codec(void)
{
    return named("bytes", json_pack("{ss}", "endian", "little"));
}

static json_t *codecs_v3(const lam_zarr_output *self, int level)
{
    json_t *blosc = json_pack("{ss si ss si sI}", "cname", self->codec->name, "clevel", self->codec->level,
                              "shuffle", "shuffle", "typesize", self->voxel_bytes, "blocksize",
                              (json_int_t)lam_zarr_block_bytes(self, level));
    json_t *codecs = json_pack("[oo]", bytes_codec(), named("blosc", blosc));
    if (!self->has_shards)
        return codecs;
    json_t *sharding =
        json_pack("{so so s[o{ss}] ss}", "chunk_shape", integers(lam_zarr_level(self, level)->chunk),
                  "codecs", codecs, "index_codecs", bytes_codec(), "name", "crc32c", "index_location", "end");
    return json_pack("[o]", named("sharding_indexed", sharding));
}

static json_t *array_v3(const lam_zarr_output *self, int level)
{
    const lam_sample sample = lam_sample_of(self->output.sink.volume.dtype);
    char type[16];
    const char *kind = sample.kind == 'f' ? "float" : sample.kind == 'i' ? "int" : "uint";
    lam_format(type, sizeof type, "%s%d", kind, sample.bits);
    int64_t shape[3];
    lam_zarr_file_shape(self, level, shape);
    return json_pack("{si ss so ss so so si so s[sss]}", "zarr_format", 3, "node_type", "array", "shape",
                     integers(lam_zarr_level(self, level)->size), "data_type", type, "chunk_grid",
                     named("regular", json_pack("{so}", "chunk_shape", integers(shape))),
                     "chunk_key_encoding", named("default", json_pack("{ss}", "separator", "/")),
                     "fill_value", 0, "codecs", codecs_v3(self, level), "dimension_names", "z", "y", "x");
}

static bool has_length(const lam_volume *volume, int axis)
{
    return volume->voxel_angstrom[axis] > 0 && !volume->voxel_is_nominal;
}

/* A translation places the centre of the first voxel. An axis with no length counts voxels of level 0. */
static json_t *dataset(const lam_zarr_output *self, int level)
{
    const lam_volume *volume = &self->output.sink.volume;
    double origin[3], scale[3];
    lam_volume_position(volume, origin);
    for (int axis = 0; axis < 3; axis++) {
        const double factor = (double)lam_zarr_level(self, level)->factor[axis];
        const double voxel = has_length(volume, axis) ? volume->voxel_angstrom[axis] : 1;
        if (!has_length(volume, axis) && !origin[axis])
            origin[axis] = (double)volume->start[axis];
        scale[axis] = voxel * factor;
        origin[axis] += voxel * (factor - 1) / 2;
    }
    return json_pack("{ss s[{ss s[fff]} {ss s[fff]}]}", "path", path_of(level).text,
                     "coordinateTransformations", "type", "scale", "scale", scale[LAM_Z], scale[LAM_Y],
                     scale[LAM_X], "type", "translation", "translation", origin[LAM_Z], origin[LAM_Y],
                     origin[LAM_X]);
}

/* The name is a fixed one, so that the bytes do not depend on the store's own. */
static json_t *multiscales(const lam_zarr_output *self)
{
    json_t *axes = json_array(), *datasets = json_array();
    for (int axis = LAM_Z; axis >= LAM_X; axis--)
        axes =
            lam_json_append(axes, json_pack("{ss# ss ss*}", "name", &"xyz"[axis], 1, "type", "space", "unit",
                                            has_length(&self->output.sink.volume, axis) ? "angstrom" : NULL));
    for (int level = 0; level < self->output.sink.pyramid.levels; level++)
        datasets = lam_json_append(datasets, dataset(self, level));
    return json_pack("[{ss* ss so so ss s{ss}}]", "version", self->is_v3 ? NULL : "0.4", "name", "volume",
                     "axes", axes, "datasets", datasets, "type", "mean", "metadata", "description",
                     "each level averages pairs of voxels of the one before, and drops an odd last one");
}

static json_t *own_attributes(const lam_zarr_output *self)
{
    const int keep_bits = self->output.keep_bits;
    return json_pack("{so sb}", "keep_bits", keep_bits ? json_integer(keep_bits) : json_null(), "stack",
                     self->output.sink.volume.is_stack);
}

lam_status lam_zarr_write_metadata(const lam_zarr_output *self, lam_error *err)
{
    for (int level = 0; level < self->output.sink.pyramid.levels; level++)
        LAM_TRY(self->is_v3 ? put_json(self, path_of(level).text, "zarr.json", array_v3(self, level), err)
                            : put_json(self, path_of(level).text, ".zarray", array_v2(self, level), err));
    if (self->is_v3)
        return put_json(self, ".", "zarr.json",
                        json_pack("{si ss s{s{ss so} so}}", "zarr_format", 3, "node_type", "group",
                                  "attributes", "ome", "version", "0.5", "multiscales", multiscales(self),
                                  "lamella", own_attributes(self)),
                        err);
    LAM_TRY(put_json(self, ".", ".zgroup", json_pack("{si}", "zarr_format", 2), err));
    return put_json(self, ".", ".zattrs",
                    json_pack("{so so}", "multiscales", multiscales(self), "lamella", own_attributes(self)),
                    err);
}
