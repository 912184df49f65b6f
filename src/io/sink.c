#include "io/sink.h"

#include <inttypes.h>

#include "io/writer.h"

static const struct {
    const char *extensions;
    const lam_writer *writer;
} formats[] = {
    {".mrc .map .rec .mrcs .st .ali .ccp4", &lam_mrc_writer},
    {LAM_TIFF_EXTENSIONS, &lam_tiff_writer},
    {LAM_HDF5_EXTENSIONS, &lam_hdf5_writer},
    {".npy", &lam_npy_writer},
    {".raw .bin .vol", &lam_raw_writer},
};

static const lam_writer *writer_for(const char *file)
{
    if (lam_path_names_store(file))
        return &lam_zarr_writer;
    for (int i = 0; i < LAM_COUNT(formats); i++)
        if (lam_path_has_extension(file, formats[i].extensions))
            return formats[i].writer;
    struct stat found;
    const bool is_folder = !*lam_path_extension(file) || (stat(file, &found) == 0 && S_ISDIR(found.st_mode));
    return is_folder ? &lam_folder_writer : NULL;
}

static lam_status choose_writer(const lam_path *path, const lam_sink_params *params,
                                const lam_writer **writer, lam_error *err)
{
    *writer = writer_for(path->file);
    if (!*writer)
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s: the extension names no format that lamella writes; use .mrc, .tif, "
                        ".zarr, .h5, .nxs, .npy or .raw, or end with / for a folder of slices",
                        path->whole);
    const lam_zarr_params *zarr = &params->zarr;
    if (*writer != &lam_zarr_writer &&
        (zarr->chunk[LAM_X] || zarr->shard[LAM_X] || zarr->levels || zarr->version || zarr->codec))
        return lam_fail(
            err, LAM_ERR_USAGE,
            "%s: --chunk, --shard, --levels, --codec and --ome-zarr are for OME-Zarr output; use .zarr",
            path->whole);
    if (*writer != &lam_hdf5_writer && (path->dataset || params->deflate_level))
        return lam_fail(err, LAM_ERR_USAGE, "%s: only HDF5 output %s; use .h5", path->whole,
                        path->dataset ? "has datasets" : "takes --deflate");
    if (params->deflate_level < 0 || params->deflate_level > 9)
        return lam_fail(err, LAM_ERR_USAGE, "%s: the level of compression must be 0 to 9", path->whole);
    return LAM_OK;
}

static lam_status open_output(const char *whole, const lam_volume *volume, const lam_sink_params *params,
                              bool may_create, lam_sink **out, lam_error *err)
{
    static const lam_sink_params defaults;
    params = params ? params : &defaults;
    *out = NULL;
    lam_path path;
    const lam_writer *writer;
    LAM_TRY(lam_path_split(whole, &path, err));
    LAM_TRY(choose_writer(&path, params, &writer, err));
    LAM_TRY(lam_volume_check_size(volume->size, whole, err));
    return lam_output_open(writer, &path, volume, params, may_create, out, err);
}

lam_status lam_sink_check(const char *path, const lam_volume *volume, const lam_sink_params *params,
                          lam_sink *described, lam_error *err)
{
    lam_sink *planned;
    LAM_TRY(open_output(path, volume, params, false, &planned, err));
    *described = (lam_sink){NULL, path, planned->volume, {planned->grain[0], planned->grain[1]}};
    described->pyramid = planned->pyramid;
    lam_sink_close(planned, false);
    return LAM_OK;
}

lam_status lam_sink_create(const char *path, const lam_volume *volume, const lam_sink_params *params,
                           lam_sink **out, lam_error *err)
{
    return open_output(path, volume, params, true, out, err);
}

static lam_status check_box(const lam_sink *sink, lam_box box, lam_error *err)
{
    bool is_valid = lam_box_contains(lam_box_of(sink->volume.size), box);
    for (int axis = LAM_X; axis <= LAM_Y; axis++) {
        const int64_t grain = lam_max(1, sink->grain[axis]);
        is_valid = is_valid && box.lo[axis] % grain == 0 &&
                   (box.hi[axis] % grain == 0 || box.hi[axis] == sink->volume.size[axis]);
    }
    if (!is_valid)
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: a box is outside the volume or off its grain",
                        sink->name);
    return LAM_OK;
}

lam_status lam_sink_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err)
{
    if (lam_box_is_empty(box))
        return LAM_OK;
    LAM_TRY(check_box(sink, box, err));
    LAM_TRY(sink->type->write(sink, box, voxels, err));
    if (sink->tap.see)
        sink->tap.see(sink->tap.user, box, voxels);
    sink->voxels_taken += lam_box_voxels(box);
    return LAM_OK;
}

static lam_status check_level(const lam_sink *sink, int level, lam_box box, lam_error *err)
{
    const lam_pyramid *pyramid = &sink->pyramid;
    if (level < 0 || level >= pyramid->levels ||
        !lam_box_contains(lam_box_of(pyramid->level[level].size), box))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: a box is outside level %d", sink->name, level);
    return LAM_OK;
}

lam_status lam_sink_write_pieces(lam_sink *sink, int level, lam_box box, const void *pieces, int64_t bytes,
                                 lam_error *err)
{
    if (lam_box_is_empty(box))
        return LAM_OK;
    LAM_TRY(check_level(sink, level, box, err));
    LAM_TRY(sink->type->write_pieces(sink, level, box, pieces, bytes, err));
    sink->voxels_taken += level == 0 ? lam_box_voxels(box) : 0;
    return LAM_OK;
}

lam_status lam_sink_write_level(lam_sink *sink, int level, lam_box box, const void *voxels, lam_error *err)
{
    if (lam_box_is_empty(box))
        return LAM_OK;
    LAM_TRY(check_level(sink, level, box, err));
    return sink->type->write_level(sink, level, box, voxels, err);
}

lam_status lam_sink_derive(lam_sink *sink, int level, lam_box file, lam_error *err)
{
    LAM_TRY(check_level(sink, level, file, err));
    return sink->type->derive(sink, level, file, err);
}

lam_status lam_sink_mark_done(lam_sink *sink, lam_box box, lam_error *err)
{
    if (lam_box_is_empty(box) || !sink->type->mark_done)
        return LAM_OK;
    LAM_TRY(check_box(sink, box, err));
    return sink->type->mark_done(sink, box, err);
}

int64_t lam_sink_planes_held(const lam_sink *sink, lam_box box)
{
    return sink->type->planes_held ? sink->type->planes_held(sink, box) : 0;
}

lam_box lam_sink_largest_held(const lam_sink *sink, lam_box box)
{
    return sink->type->largest_held ? sink->type->largest_held(sink, box) : (lam_box){0};
}

lam_status lam_sink_adopt(lam_sink *sink, lam_box box, lam_error *err)
{
    if (lam_box_is_empty(box))
        return LAM_OK;
    LAM_TRY(check_box(sink, box, err));
    if (lam_sink_planes_held(sink, box) != lam_box_extent(box, LAM_Z))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: a box that is not held was adopted", sink->name);
    if (sink->type->adopt)
        LAM_TRY(sink->type->adopt(sink, box, err));
    sink->voxels_taken += lam_box_voxels(box);
    return LAM_OK;
}

lam_status lam_sink_unite(lam_sink *sink, lam_error *err)
{
    return sink->type->unite ? sink->type->unite(sink, err) : LAM_OK;
}

lam_status lam_sink_commit(lam_sink *sink, lam_error *err)
{
    const int64_t taken = sink->voxels_taken, wanted = lam_box_voxels(lam_box_of(sink->volume.size));
    if (taken != wanted)
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: got %" PRId64 " voxels of %" PRId64, sink->name, taken,
                        wanted);
    return sink->type->commit ? sink->type->commit(sink, err) : LAM_OK;
}

lam_status lam_sink_read_back(const lam_sink *sink, lam_source **out, lam_error *err)
{
    if (sink->type->read_back) {
        *out = sink->type->read_back(sink);
        return LAM_OK;
    }
    const int64_t *size = sink->volume.size;
    char dtype[8];
    lam_format(dtype, sizeof dtype, "%s", lam_dtype_names[sink->volume.dtype]);
    lam_source_params params = {0};
    if (writer_for(sink->name) == &lam_raw_writer)
        params.raw = (lam_raw_params){{size[LAM_X], size[LAM_Y], size[LAM_Z]}, dtype};
    return lam_source_open(sink->name, &params, out, err);
}

bool lam_sink_close(lam_sink *sink, bool keep_progress)
{
    return sink && sink->type->close(sink, keep_progress);
}
