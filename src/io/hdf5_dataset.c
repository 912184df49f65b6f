#include "io/hdf5_dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/hdf5_find.h"
#include "io/hdf5_planes.h"
#include "io/hdf5_storage.h"
#include "io/reader.h"
#include "io/units.h"

static lam_status open_obvious(lam_hdf5_dataset *self, const char *name, const char *start,
                               const lam_notices *notices, lam_error *err)
{
    lam_hdf5_choice choice;
    LAM_TRY(lam_hdf5_choose(self->file, start, &choice, err));
    if (choice.misses_best && choice.unreadable[0]) {
        lam_h5.Oopen(self->file, choice.unreadable, H5P_DEFAULT); /* once more, for the reason */
        return lam_hdf5_fail(err, name, "open its dataset");
    }
    if (choice.misses_best)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: its volume is missing, as these links lead nowhere: %s; copy the files that "
                        "they name too%s%s",
                        name, choice.dangling, choice.candidates ? ", or name a dataset from " : "",
                        choice.listing);
    if (!choice.candidates)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds no volume or image under %s; check the file", name,
                        start);
    if (!choice.path[0])
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds several volumes; name one as %s:/PATH, from %s", name,
                        name, choice.listing);
    if (choice.candidates > 1)
        lam_notice(notices, "%s: reading %s, of %s", name, choice.path, choice.listing);
    if (!choice.is_main && (choice.dangling[0] || choice.unreadable[0]))
        lam_notice(notices, "%s: reading %s, and passing over what does not open: %s", name, choice.path,
                   choice.dangling[0] ? choice.dangling : choice.unreadable);
    self->path_hash = lam_hash(0, choice.path, strlen(choice.path));
    self->id = lam_h5.Oopen(self->file, choice.path, H5P_DEFAULT);
    return self->id < 0 ? lam_hdf5_fail(err, name, "open its dataset") : LAM_OK;
}

static lam_status explain_absence(hid_t file, const char *name, const char *path, lam_error *err)
{
    H5L_info_t link;
    char value[PATH_MAX] = "";
    const bool has_link = lam_h5.Lget_info(file, path, &link, H5P_DEFAULT) >= 0;
    if (has_link && link.type == H5L_TYPE_HARD) {
        lam_h5.Oopen(file, path, H5P_DEFAULT); /* once more, for the reason */
        return lam_hdf5_fail(err, name, "open its dataset");
    }
    /* An external link's value is a byte of flags, the file's name, and the path in it. */
    if (has_link && lam_h5.Lget_val(file, path, value, sizeof value - 2, H5P_DEFAULT) >= 0)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: %s is a link to %s, where it finds nothing; copy what it names too", name, path,
                        value + (link.type == H5L_TYPE_EXTERNAL));
    lam_hdf5_choice choice;
    LAM_TRY(lam_hdf5_choose(file, "/", &choice, err));
    return lam_fail(err, LAM_ERR_FORMAT, "%s: has no dataset %s; it holds %s", name, path,
                    choice.candidates ? choice.listing : "no volume or image");
}

static lam_status locate(lam_hdf5_dataset *self, const char *name, const char *path,
                         const lam_notices *notices, lam_error *err)
{
    self->file = lam_h5.Fopen(name, H5F_ACC_RDONLY, H5P_DEFAULT);
    if (self->file < 0)
        return lam_hdf5_fail(err, name, "open");
    const hid_t object = lam_h5.Oopen(self->file, path, H5P_DEFAULT);
    if (object < 0)
        return explain_absence(self->file, name, path, err);
    if (lam_h5.Iget_type(object) != H5I_DATASET) {
        lam_hdf5_drop(object);
        return open_obvious(self, name, path, notices, err);
    }
    self->id = object;
    self->path_hash = lam_hash(0, path, strlen(path));
    return LAM_OK;
}

static lam_status read_shape(lam_hdf5_dataset *self, const char *name, lam_error *err)
{
    _Static_assert(H5S_MAX_RANK <= LAM_MAX_RANK, "any shape fits");
    hsize_t extents[H5S_MAX_RANK];
    int64_t shape[H5S_MAX_RANK];
    const hid_t space = lam_h5.Dget_space(self->id);
    self->rank = lam_h5.Sget_simple_extent_dims(space, extents, NULL);
    lam_hdf5_drop(space);
    for (int i = 0; i < self->rank; i++)
        shape[i] = (int64_t)extents[i];
    return lam_size_from_shape(shape, self->rank, name, self->volume.size, self->dimensions, err);
}

/* Sets `is_plain` if the stored bytes can be taken as they are; otherwise the library converts them. */
static lam_status read_type(lam_hdf5_dataset *self, const char *name, bool *is_plain, lam_error *err)
{
    hid_t type = self->memory_type = lam_h5.Dget_type(self->id);
    const H5T_class_t kind = lam_h5.Tget_class(type);
    const bool is_integer = kind == H5T_INTEGER || kind == H5T_ENUM;
    *is_plain = lam_h5.Tget_precision(type) == 8 * lam_h5.Tget_size(type);
    if (is_integer && !*is_plain) {
        self->memory_type = lam_h5.Tget_native_type(type, H5T_DIR_ASCEND);
        lam_hdf5_drop(type);
        type = self->memory_type;
    }
    const int bits = 8 * (int)lam_clamp((int64_t)lam_h5.Tget_size(type), 0, 16);
    self->sample = (lam_sample){0, bits, lam_h5.Tget_order(type) == H5T_ORDER_BE};
    if (is_integer)
        self->sample.kind = lam_h5.Tget_sign(type) == H5T_SGN_2 ? 'i' : 'u';
    else if (kind == H5T_FLOAT && *is_plain &&
             lam_h5.Tget_ebias(type) == (bits == 16   ? 15U
                                         : bits == 32 ? 127U
                                                      : 1023U))
        self->sample.kind = 'f';
    if (lam_sample_name(self->sample))
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: the dataset holds neither integers nor IEEE floats; save it as float32", name);
}

/* Fills `lengths`, x first, from an attribute with a number for each dimension or for z, y and x. */
static void read_lengths(const lam_hdf5_dataset *self, const char *key, double lengths[3])
{
    if (lam_h5.Aexists(self->id, key) <= 0)
        return;
    const hid_t attribute = lam_h5.Aopen(self->id, key, H5P_DEFAULT);
    const hid_t space = lam_h5.Aget_space(attribute), type = lam_h5.Aget_type(attribute);
    const int64_t count = lam_h5.Sget_simple_extent_npoints(space);
    const double tolerance = lam_h5.Tget_size(type) == 4 ? 0x1p-24 : 1e-15;
    double microns[3];
    if (count >= 1 && count <= 3 && lam_h5.Aread(attribute, *lam_h5.T_IEEE_F64LE, microns) >= 0) {
        for (int axis = 0; axis < 3; axis++) {
            const double angstrom = 1e4 * microns[count - 1 - (axis < count ? axis : 0)];
            lengths[axis] = fabs(angstrom) < 1e30 ? lam_shortest_decimal(angstrom, tolerance) : 0;
        }
    }
    lam_hdf5_drop(type);
    lam_hdf5_drop(space);
    lam_hdf5_drop(attribute);
}

/* Refuses a filter that the library lacks, and notes whether we can undo them all ourselves. */
lam_status lam_hdf5_dataset_open(lam_hdf5_dataset *dataset, const char *file, const char *path,
                                 const lam_notices *notices, lam_error *err)
{
    *dataset = (lam_hdf5_dataset){0};
    bool is_plain;
    LAM_TRY(locate(dataset, file, path ? path : "/", notices, err));
    LAM_TRY(read_shape(dataset, file, err));
    LAM_TRY(read_type(dataset, file, &is_plain, err));

    double *voxel = dataset->volume.voxel_angstrom;
    read_lengths(dataset, LAM_HDF5_VOXEL_ATTRIBUTE, voxel);
    read_lengths(dataset, LAM_HDF5_ORIGIN_ATTRIBUTE, dataset->volume.origin_angstrom);
    for (int axis = 0; axis < 3; axis++)
        voxel[axis] = lam_plausible_voxel(voxel[axis]);
    return lam_hdf5_examine_storage(dataset, is_plain, file, err);
}

void lam_hdf5_dataset_close(lam_hdf5_dataset *dataset)
{
    lam_hdf5_drop(dataset->memory_type);
    lam_hdf5_drop(dataset->id);
    lam_hdf5_drop(dataset->file);
    for (int64_t i = 0; i < dataset->file_count; i++)
        free(dataset->files[i].path);
    free(dataset->files);
    lam_hdf5_planes_release(&dataset->planes);
}
