#include "io/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/inflate.h"
#include "io/reader.h"

void *lam_source_allocate(size_t struct_bytes, const lam_source_class *type, const char *name)
{
    const size_t name_bytes = strlen(name) + 1;
    lam_source *source = calloc(1, struct_bytes + name_bytes);
    if (source) {
        source->type = type;
        source->name = memcpy((char *)source + struct_bytes, name, name_bytes);
    }
    return source;
}

void lam_source_describe(lam_source *source, const int64_t size[3], lam_sample sample)
{
    memcpy(source->volume.size, size, sizeof source->volume.size);
    source->volume.dtype = lam_sample_dtype(sample);
    source->stored_dtype = lam_sample_name(sample);
    lam_source_stamp(source, lam_hash(lam_hash(sample.bits, &sample.kind, 1), size, 3 * sizeof *size));
}

void lam_source_stamp(lam_source *source, uint64_t hash)
{
    hash = lam_hash(hash, source->stamp, strlen(source->stamp));
    lam_format(source->stamp, sizeof source->stamp, "%016" PRIx64, hash);
}

static lam_status open_by_contents(lam_file *file, const lam_source_params *params, lam_source **out,
                                   lam_error *err)
{
    if (file->bytes == 0)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: the file is empty; check that the copy finished",
                        file->name);
    LAM_TRY(lam_inflater_attach(file, params->scratch_dir, err));
    char head[8] = {0};
    LAM_TRY(lam_file_read(file, 0, lam_min(sizeof head, file->bytes), head, err));

    static const char tiff_marks[][4] = {"II*\0", "II+\0", "MM\0*", "MM\0+"};
    for (int i = 0; i < LAM_COUNT(tiff_marks); i++)
        if (!memcmp(head, tiff_marks[i], 4))
            return lam_tiff_open(file, params, out, err);
    return lam_mrc_open(file, params, out, err);
}

static lam_status open_path(const char *path, const lam_source_params *params, lam_source **out,
                            lam_error *err)
{
    lam_file file;
    LAM_TRY(lam_file_open(&file, path, err));
    const lam_status status = open_by_contents(&file, params, out, err);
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

lam_status lam_source_open(const char *path, const lam_source_params *params, lam_source **out,
                           lam_error *err)
{
    static const lam_source_params defaults;
    params = params ? params : &defaults;
    *out = NULL;
    LAM_TRY(open_path(path, params, out, err));

    lam_source *source = *out;
    override_voxel_size(&source->volume, params->voxel_angstrom);
    if (source->volume.dtype == LAM_F32 && strcmp(source->stored_dtype, "f32") != 0)
        lam_notice(&params->notices, "%s: %s values are read as f32, which keeps 24 significant bits", path,
                   source->stored_dtype);
    return LAM_OK;
}

lam_status lam_source_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    if (lam_box_is_empty(box))
        return LAM_OK;
    if (!lam_box_contains(lam_box_of(source->volume.size), box))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: a box outside the volume was read", source->name);
    return source->type->read(source, box, voxels, err);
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
