#include "io/source.h"

#include <string.h>

#include "io/array.h"
#include "io/eer.h"
#include "io/inflate.h"
#include "io/loan.h"
#include "io/reader.h"

static lam_status open_events(lam_file *file, const lam_source_params *params, lam_source **out,
                              lam_error *err)
{
    lam_movie movie;
    LAM_TRY(lam_eer_open(file, &(lam_movie_params){*params}, &movie, err));
    *out = movie.frames;
    if (movie.eer_group > 1)
        lam_notice(&params->notices, "%s: its frames are summed in groups of %d, with %d left over",
                   movie.frames->name, (int)movie.eer_group, (int)movie.eer_dropped);
    return LAM_OK;
}

static lam_status open_by_contents(const lam_path *path, lam_file *file, const lam_source_params *params,
                                   lam_source **out, lam_error *err)
{
    if (file->bytes == 0)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: the file is empty; check that the copy finished",
                        file->name);
    const lam_raw_params *raw = &params->raw;
    const bool is_raw = raw->size[LAM_X] || raw->dtype || raw->offset_bytes || raw->is_big_endian;
    if (!is_raw && lam_hdf5_recognise(file))
        return lam_hdf5_open(path, params, out, err);
    if (path->dataset)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: is not an HDF5 file, so it has no dataset %s; check the name", file->name,
                        path->dataset);
    if (is_raw)
        return lam_raw_open(file, params, out, err);

    char head[8] = {0};
    LAM_TRY(lam_inflater_attach(file, params->scratch_dir, err));
    LAM_TRY(lam_file_read(file, 0, lam_min(sizeof head, file->bytes), head, err));
    const bool is_tiff = lam_tiff_recognise(head);
    if (file->inflater && (is_tiff || !memcmp(head + 1, "HDF", 3)))
        return lam_fail(err, LAM_ERR_FORMAT, "%s: is a compressed %s file; decompress it first", file->name,
                        is_tiff ? "TIFF" : "HDF5");
    if (!memcmp(head, LAM_NPY_SIGNATURE, strlen(LAM_NPY_SIGNATURE)))
        return lam_npy_open(file, params, out, err);
    if (is_tiff && lam_eer_recognise(file))
        return open_events(file, params, out, err);
    return (is_tiff ? lam_tiff_open : lam_mrc_open)(file, params, out, err);
}

static lam_status open_path(const char *whole, const lam_source_params *params, lam_source **out,
                            lam_error *err)
{
    const lam_loan *loan = lam_loan_find(whole);
    if (loan) {
        *out = loan->source;
        return *out ? LAM_OK : lam_source_open_named_array(&loan->array, loan->name, params, out, err);
    }
    struct stat found;
    if (stat(whole, &found) == 0 && S_ISDIR(found.st_mode))
        return (lam_zarr_recognise(whole) ? lam_zarr_open : lam_folder_open)(whole, params, out, err);
    lam_path path;
    lam_file file;
    LAM_TRY(lam_path_split(whole, &path, err));
    LAM_TRY(lam_file_open(&file, path.file, err));
    const lam_status status = open_by_contents(&path, &file, params, out, err);
    lam_file_close(&file);
    return status;
}

static void override_voxel_size(lam_volume *volume, const double given[3])
{
    const bool is_single = !(given[LAM_Y] > 0) && !(given[LAM_Z] > 0);
    for (int axis = 0; axis < 3; axis++) {
        const double size = given[is_single ? LAM_X : axis];
        if (size > 0) {
            volume->voxel_angstrom[axis] = size;
            volume->voxel_is_nominal = false;
        }
    }
}

void lam_source_settle(lam_source *source, const char *name, const lam_source_params *params)
{
    const char *stored = source->stored_dtype;
    override_voxel_size(&source->volume, params->voxel_angstrom);
    if (source->volume.dtype == LAM_F32 && strcmp(stored, "f32") != 0 && strcmp(stored, "bf16") != 0)
        lam_notice(&params->notices, "%s: %s values are read as f32, which keeps 24 significant bits", name,
                   stored);
}

lam_status lam_source_open(const char *path, const lam_source_params *params, lam_source **out,
                           lam_error *err)
{
    static const lam_source_params defaults;
    params = params ? params : &defaults;
    *out = NULL;
    LAM_TRY(open_path(path, params, out, err));
    lam_source_settle(*out, path, params);
    return LAM_OK;
}

lam_status lam_source_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    if (lam_box_is_empty(box))
        return LAM_OK;
    if (!lam_box_contains(lam_box_of(source->volume.size), box))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: a box outside the volume was read", source->name);
    LAM_TRY(source->type->read(source, box, voxels, err));
    if (source->tap.see)
        source->tap.see(source->tap.user, box, voxels);
    return LAM_OK;
}

lam_status lam_source_check_unchanged(lam_source *source, lam_error *err)
{
    return source->type->check_unchanged ? source->type->check_unchanged(source, err) : LAM_OK;
}

void lam_source_close(lam_source *source)
{
    if (source)
        source->type->close(source);
}
