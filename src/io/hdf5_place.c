#include "io/hdf5_place.h"

#include <string.h>

#include "io/hdf5_dataset.h"
#include "io/hdf5_find.h"

static lam_status set_path(lam_hdf5_place *place, const char *path, const char *name, lam_error *err)
{
    place->path[0] = '\0';
    if (strlen(path) + 2 > sizeof place->path)
        return lam_fail(err, LAM_ERR_USAGE, "%s: the dataset's path is too long; choose a shorter one", name);
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length > 1 || (length == 1 && *path != '.'))
            lam_append(place->path, sizeof place->path, "/%.*s", (int)length, path);
    }
    return place->path[0]
               ? LAM_OK
               : lam_fail(err, LAM_ERR_USAGE, "%s: names no dataset; add one, as in FILE:/data", name);
}

/* Copies the path's next part into `part` and steps over it. */
static void take_part(const char **path, char part[LAM_HDF5_MAX_PATH])
{
    const size_t length = strcspn(*path + 1, "/");
    lam_format(part, LAM_HDF5_MAX_PATH, "%.*s", (int)length, *path + 1);
    *path += length + 1;
}

static herr_t is_foreign_attribute(hid_t object, const char *name, const H5A_info_t *info, void *place)
{
    (void)object, (void)info;
    const bool is_structure =
        !strcmp(name, "NX_class") || !strcmp(name, "default") || !strcmp(name, "signal");
    return !is_structure || !((lam_hdf5_place *)place)->is_nexus;
}

static bool holds_more_than(hid_t group, bool has_one, lam_hdf5_place *place)
{
    H5G_info_t info;
    return lam_h5.Gget_info(group, &info) < 0 || info.nlinks > has_one ||
           lam_h5.Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, is_foreign_attribute, place) != 0;
}

/* Only hard links are followed: any other may lead into another file, which would then be changed in place.
 */
static lam_status examine_path(lam_hdf5_place *place, hid_t file, const char *name, lam_error *err)
{
    lam_status status = LAM_OK;
    hid_t object = lam_h5.Oopen(file, "/", H5P_DEFAULT);
    for (const char *rest = place->path; *rest && !status;) {
        char part[LAM_HDF5_MAX_PATH];
        take_part(&rest, part);
        H5L_info_t link;
        const bool exists = lam_h5.Lget_info(object, part, &link, H5P_DEFAULT) >= 0;
        place->has_company |= holds_more_than(object, exists, place);
        if (!exists)
            break;
        const hid_t next = link.type == H5L_TYPE_HARD ? lam_h5.Oopen(object, part, H5P_DEFAULT) : -1;
        lam_hdf5_drop(object);
        object = next;
        const bool is_group = next >= 0 && lam_h5.Iget_type(next) == H5I_GROUP;
        place->is_occupied = !*rest;
        if (is_group == !*rest)
            status = lam_fail(err, LAM_ERR_IO, "%s: %.*s is %s; name another dataset", name,
                              (int)(rest - place->path), place->path,
                              is_group ? "a group" : "a dataset or a link, not a group");
    }
    lam_hdf5_drop(object);
    return status;
}

static lam_status examine_file(lam_hdf5_place *place, hid_t file, bool is_named, const char *name,
                               lam_error *err)
{
    if (!is_named) {
        lam_hdf5_choice choice;
        LAM_TRY(lam_hdf5_choose(file, "/", &choice, err));
        if (choice.candidates && !choice.path[0])
            return lam_fail(err, LAM_ERR_IO,
                            "%s: already exists and %s: %s; name the dataset to "
                            "write, as %s:/PATH, or remove the file",
                            name,
                            choice.misses_best ? "its volume cannot be opened; it also holds"
                                               : "holds several volumes",
                            choice.listing, name);
        if (choice.candidates)
            LAM_TRY(set_path(place, choice.path, name, err));
    }
    return examine_path(place, file, name, err);
}

lam_status lam_hdf5_place_find(lam_hdf5_place *place, const char *existing, const char *wanted, bool is_nexus,
                               const char *name, lam_error *err)
{
    *place = (lam_hdf5_place){.is_nexus = is_nexus};
    LAM_TRY(set_path(place, wanted ? wanted : is_nexus ? "/entry/data/data" : "/data", name, err));
    if (!existing)
        return LAM_OK;
    const hid_t file = lam_h5.Fopen(existing, H5F_ACC_RDONLY, H5P_DEFAULT);
    if (file < 0)
        return lam_hdf5_fail(err, name, "open the existing file, to keep what else it holds");
    const lam_status status = examine_file(place, file, wanted != NULL, name, err);
    lam_hdf5_drop(file);
    return status;
}

/* A scalar for a `count` of 0. Leaves an attribute that is already there. */
static bool add_attribute(hid_t object, const char *name, hid_t type, hsize_t count, const void *values)
{
    if (lam_h5.Aexists(object, name) > 0)
        return true;
    const hid_t space = lam_h5.Screate_simple(count ? 1 : 0, &count, NULL);
    const hid_t attribute = lam_h5.Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool is_written = lam_h5.Awrite(attribute, type, values) >= 0;
    lam_hdf5_drop(attribute);
    lam_hdf5_drop(space);
    return is_written;
}

static bool add_text(hid_t object, const char *name, const char *text)
{
    const hid_t type = lam_h5.Tcopy(*lam_h5.T_C_S1);
    const bool is_written =
        lam_h5.Tset_size(type, strlen(text) + 1) >= 0 && add_attribute(object, name, type, 0, text);
    lam_hdf5_drop(type);
    return is_written;
}

static bool add_lengths(hid_t dataset, const char *name, const double angstrom[3])
{
    const double microns[] = {angstrom[LAM_Z] / 1e4, angstrom[LAM_Y] / 1e4, angstrom[LAM_X] / 1e4};
    const bool is_unset = !microns[0] && !microns[1] && !microns[2];
    return is_unset || add_attribute(dataset, name, *lam_h5.T_IEEE_F64LE, 3, microns);
}

static hid_t create_type(lam_dtype dtype)
{
    const hid_t *const bases[] = {
        [LAM_U8] = lam_h5.T_STD_U8LE,   [LAM_I8] = lam_h5.T_STD_I8LE,    [LAM_U16] = lam_h5.T_STD_U16LE,
        [LAM_I16] = lam_h5.T_STD_I16LE, [LAM_F16] = lam_h5.T_IEEE_F32LE, [LAM_F32] = lam_h5.T_IEEE_F32LE,
    };
    const hid_t type = lam_h5.Tcopy(*bases[dtype]);
    if (dtype == LAM_F16) {
        lam_h5.Tset_fields(type, 15, 10, 5, 0, 10);
        lam_h5.Tset_size(type, 2);
        lam_h5.Tset_ebias(type, 15);
    }
    return type;
}

/* With no times in it, a file is the same from run to run. */
static hid_t create_properties(hid_t kind)
{
    const hid_t properties = lam_h5.Pcreate(kind);
    lam_h5.Pset_obj_track_times(properties, false);
    return properties;
}

static lam_status create_dataset(hid_t group, const char *leaf, const lam_volume *volume,
                                 const int64_t chunk[2], int level, const char *name, hid_t *dataset,
                                 lam_error *err)
{
    const hsize_t shape[] = {volume->size[LAM_Z], volume->size[LAM_Y], volume->size[LAM_X]};
    const hid_t space = lam_h5.Screate_simple(3, shape, NULL), type = create_type(volume->dtype);
    const hid_t properties = create_properties(*lam_h5.P_CLS_DATASET_CREATE_ID);
    lam_h5.Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
    const bool is_set =
        level ? lam_h5.Pset_chunk(properties, 3, (hsize_t[]){1, chunk[LAM_Y], chunk[LAM_X]}) >= 0 &&
                    lam_h5.Pset_shuffle(properties) >= 0 && lam_h5.Pset_deflate(properties, level) >= 0
              : lam_h5.Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY) >= 0;
    *dataset = -1;
    if (is_set &&
        (lam_h5.Lexists(group, leaf, H5P_DEFAULT) == 0 || lam_h5.Ldelete(group, leaf, H5P_DEFAULT) >= 0))
        *dataset = lam_h5.Dcreate2(group, leaf, type, space, H5P_DEFAULT, properties, H5P_DEFAULT);

    double origin[3];
    lam_volume_position(volume, origin);
    lam_status status = LAM_OK;
    if (*dataset < 0 || !add_lengths(*dataset, LAM_HDF5_ORIGIN_ATTRIBUTE, origin) ||
        (!volume->voxel_is_nominal &&
         !add_lengths(*dataset, LAM_HDF5_VOXEL_ATTRIBUTE, volume->voxel_angstrom)))
        status = lam_hdf5_fail(err, name, "create its dataset");
    lam_hdf5_drop(properties);
    lam_hdf5_drop(type);
    lam_hdf5_drop(space);
    return status;
}

/* Tells NeXus viewers the way from the root to the data. `rest` is what lies below `group`. */
static bool mark_nexus(hid_t group, int depth, const char *rest)
{
    char next[LAM_HDF5_MAX_PATH];
    take_part(&rest, next);
    const char *kind = depth == 0            ? "NXroot"
                       : !*rest && depth > 1 ? "NXdata"
                       : depth == 1          ? "NXentry"
                                             : "NXcollection";
    return add_text(group, "NX_class", kind) && add_text(group, *rest ? "default" : "signal", next);
}

lam_status lam_hdf5_place_create(const lam_hdf5_place *place, hid_t file, const lam_volume *volume,
                                 const int64_t chunk[2], int level, const char *name, hid_t *dataset,
                                 lam_error *err)
{
    const hid_t properties = create_properties(*lam_h5.P_CLS_GROUP_CREATE_ID);
    hid_t group = lam_h5.Oopen(file, "/", H5P_DEFAULT);
    const char *rest = place->path;
    char part[LAM_HDF5_MAX_PATH];
    bool is_new = !place->has_company;
    lam_status status = LAM_OK;
    for (int depth = 0; !status; depth++) {
        if (group < 0 || (is_new && place->is_nexus && !mark_nexus(group, depth, rest)))
            status = lam_hdf5_fail(err, name, "create its groups");
        take_part(&rest, part);
        if (status || !*rest)
            break;
        is_new = lam_h5.Lexists(group, part, H5P_DEFAULT) <= 0;
        const hid_t next = is_new ? lam_h5.Gcreate2(group, part, H5P_DEFAULT, properties, H5P_DEFAULT)
                                  : lam_h5.Oopen(group, part, H5P_DEFAULT);
        lam_hdf5_drop(group);
        group = next;
    }
    if (!status)
        status = create_dataset(group, part, volume, chunk, level, name, dataset, err);
    if (!status && place->keep_bits &&
        !add_attribute(*dataset, "keep_bits", *lam_h5.T_STD_U8LE, 0, &place->keep_bits))
        status = lam_hdf5_fail(err, name, "create its dataset");
    lam_hdf5_drop(group);
    lam_hdf5_drop(properties);
    return status;
}
