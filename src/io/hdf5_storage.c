#include "io/hdf5_storage.h"

#include <errno.h>
#include <string.h>

#include "core/grow.h"
#include "io/hdf5_find.h"
#include "io/hdf5_planes.h"

enum {
    MAX_NESTING = 16 /* of virtual datasets */
};

static lam_status read_filters(lam_hdf5_dataset *self, hid_t properties, const char *name, lam_error *err)
{
    const int count = lam_h5.Pget_nfilters(properties);
    self->is_filtered |= count > 0;
    for (int i = 0; i < count; i++) {
        char label[64] = "";
        unsigned flags, first_value = 0;
        size_t values = 1;
        const H5Z_filter_t filter =
            lam_h5.Pget_filter2(properties, i, &flags, &values, &first_value, sizeof label - 1, label, NULL);
        if (lam_h5.Zfilter_avail(filter) <= 0)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: needs the HDF5 filter \"%s\" (number %d), which is not "
                            "installed; install its plugin and set HDF5_PLUGIN_PATH",
                            name, label, filter);
        if (filter == H5Z_FILTER_SHUFFLE && i == 0 && first_value == self->sample.bits / 8U)
            self->shuffle_bit = 1;
        else if (filter == H5Z_FILTER_DEFLATE && i == count - 1 && i < 2)
            self->deflate_bit = 1U << i;
        else
            self->is_decodable = false;
    }
    return LAM_OK;
}

static lam_status add_file_of(lam_hdf5_dataset *self, hid_t object, const char *name, lam_error *err)
{
    char path[PATH_MAX];
    struct stat status;
    if (!lam_hdf5_file_of(object, path, &status))
        return lam_fail_system(err, errno, name, "examine");
    if (self->file_count && lam_is_same_file(&status, &self->files[self->file_count - 1].opened))
        return LAM_OK;
    lam_hdf5_file *files = lam_grow(self->files, self->file_count, sizeof *files);
    if (!files)
        return lam_fail_memory(err, "a list of files");
    self->files = files;
    files[self->file_count] = (lam_hdf5_file){strdup(path), status};
    return files[self->file_count++].path ? LAM_OK : lam_fail_memory(err, "a list of files");
}

/* Looks where the library does: at an absolute name, beside the virtual dataset's file, and here. */
static hid_t open_source_file(const char *holder, const char *source)
{
    if (!strcmp(source, "."))
        return lam_h5.Fopen(holder, H5F_ACC_RDONLY, H5P_DEFAULT);
    hid_t file = source[0] == '/' ? lam_h5.Fopen(source, H5F_ACC_RDONLY, H5P_DEFAULT) : -1;
    source = source[0] == '/' ? strrchr(source, '/') + 1 : source;
    const char *slash = strrchr(holder, '/');
    char path[PATH_MAX];
    lam_format(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - holder) : 0, holder, source);
    if (file < 0)
        file = lam_h5.Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    return file < 0 ? lam_h5.Fopen(source, H5F_ACC_RDONLY, H5P_DEFAULT) : file;
}

/* Past the end of a raw file that holds a dataset's values, the library gives zeros and no error. */
static lam_status check_raw_files(hid_t dataset, hid_t properties, const char *name, lam_error *err)
{
    const int count = lam_h5.Pget_external_count(properties);
    if (count <= 0)
        return LAM_OK;
    char prefix[PATH_MAX] = "";
    const hid_t access = lam_h5.Dget_access_plist(dataset);
    lam_h5.Pget_efile_prefix(access, prefix, sizeof prefix - 1);
    lam_hdf5_drop(access);
    hsize_t left = lam_h5.Dget_storage_size(dataset);
    for (int i = 0; i < count && left > 0; i++) {
        char leaf[PATH_MAX] = "", path[PATH_MAX];
        off_t offset = 0;
        hsize_t bytes = 0;
        lam_h5.Pget_external(properties, i, sizeof leaf - 1, leaf, &offset, &bytes);
        const bool is_prefixed = prefix[0] && leaf[0] != '/';
        lam_format(path, sizeof path, "%s%s%s", is_prefixed ? prefix : "", is_prefixed ? "/" : "", leaf);
        bytes = bytes < left ? bytes : left;
        left -= bytes;
        struct stat file;
        if (stat(path, &file) != 0 || offset > file.st_size || bytes > (hsize_t)file.st_size - offset)
            return lam_fail(
                err, LAM_ERR_FORMAT,
                "%s: the dataset's values are in %s, which is missing or truncated; copy that too", name,
                path);
    }
    return LAM_OK;
}

/* Turns %% into %. Any other use of it makes a pattern, for which this returns false. */
static bool unescape(char *text)
{
    for (char *at = strchr(text, '%'); at; at = strchr(at + 1, '%')) {
        if (at[1] != '%')
            return false;
        memmove(at, at + 1, strlen(at));
    }
    return true;
}

/* A scan that was cut short leaves a part with fewer frames than mapping `index` takes from it. */
static bool covers_mapping(hid_t part, hid_t properties, size_t index)
{
    const hid_t held = lam_h5.Dget_space(part), to = lam_h5.Pget_virtual_vspace(properties, index);
    const hssize_t wanted = lam_h5.Sget_select_npoints(to); /* negative if it grows with the part */
    bool covers = wanted <= lam_h5.Sget_simple_extent_npoints(held);
    const hid_t from = wanted > 0 ? lam_h5.Pget_virtual_srcspace(properties, index) : -1;
    hsize_t size[H5S_MAX_RANK], first[H5S_MAX_RANK], last[H5S_MAX_RANK] = {0};
    if (from > 0 && lam_h5.Sget_select_type(from) == H5S_SEL_HYPERSLABS &&
        lam_h5.Sget_select_bounds(from, first, last) >= 0)
        for (int i = lam_h5.Sget_simple_extent_dims(held, size, NULL) - 1; i >= 0; i--)
            covers = covers && last[i] < size[i];
    lam_hdf5_drop(from);
    lam_hdf5_drop(to);
    lam_hdf5_drop(held);
    return covers;
}

/* For a part of a virtual dataset that it cannot find, the library gives the fill value and no error. Parts
 * may be virtual in their turn. */
static lam_status check_sources(lam_hdf5_dataset *self, hid_t properties, int depth, const char *name,
                                lam_error *err)
{
    if (depth == MAX_NESTING)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: the virtual dataset draws on itself, or through over %d others; "
                        "name a dataset that holds values",
                        name, MAX_NESTING - 1);
    const char *holder = self->files[self->file_count - 1].path;
    size_t count = 0;
    lam_h5.Pget_virtual_count(properties, &count);
    lam_status status = LAM_OK;
    uint64_t previous = 0;
    for (size_t i = 0; i < count && !status; i++) {
        char source[PATH_MAX] = "", path[PATH_MAX] = "";
        lam_h5.Pget_virtual_filename(properties, i, source, sizeof source - 1);
        lam_h5.Pget_virtual_dsetname(properties, i, path, sizeof path - 1);
        if (!unescape(source) || !unescape(path)) /* a pattern ends where its matches do */
            continue;
        const uint64_t names = lam_hash(lam_hash(0, source, strlen(source) + 1), path, strlen(path));
        const bool is_new = names != previous;
        previous = names;
        const hid_t file = open_source_file(holder, source);
        const hid_t part = lam_h5.Oopen(file, path, H5P_DEFAULT),
                    part_properties = lam_h5.Dget_create_plist(part);
        if (part_properties < 0)
            status = lam_fail(err, LAM_ERR_FORMAT,
                              "%s: the virtual dataset draws on %s:%s, which is missing; copy "
                              "that too",
                              name, source, path);
        if (!status && !covers_mapping(part, properties, i))
            status = lam_fail(err, LAM_ERR_FORMAT,
                              "%s: the virtual dataset draws on more than %s:%s holds; "
                              "check that the scan finished, or name that dataset itself",
                              name, source, path);
        if (!status)
            status = read_filters(self, part_properties, name, err);
        if (!status)
            status = add_file_of(self, part, name, err);
        if (!status && depth == 0 && lam_h5.Fget_name(file, source, sizeof source) > 0) {
            lam_append(source, sizeof source, ":/%s", path + (*path == '/'));
            lam_hdf5_planes_map(self, properties, i, part, source);
        }
        if (!status && is_new)
            status = lam_h5.Pget_layout(part_properties) == H5D_VIRTUAL
                         ? check_sources(self, part_properties, depth + 1, name, err)
                         : check_raw_files(part, part_properties, name, err);
        lam_hdf5_drop(part_properties);
        lam_hdf5_drop(part);
        lam_hdf5_drop(file);
    }
    return status;
}

static lam_status read_storage(lam_hdf5_dataset *self, hid_t properties, bool is_plain, const char *name,
                               lam_error *err)
{
    const H5D_layout_t layout = lam_h5.Pget_layout(properties);
    if (layout == H5D_VIRTUAL)
        return check_sources(self, properties, 0, name, err);
    LAM_TRY(check_raw_files(self->id, properties, name, err));
    if (layout == H5D_CONTIGUOUS && is_plain && lam_h5.Pget_external_count(properties) == 0 &&
        lam_h5.Dget_storage_size(self->id) > 0)
        self->offset = lam_clamp((int64_t)lam_h5.Dget_offset(self->id), 0, INT64_MAX / 2);
    if (layout != H5D_CHUNKED)
        return LAM_OK;

    hsize_t chunk[H5S_MAX_RANK];
    unsigned options = 0;
    if (lam_h5.Pget_chunk(properties, H5S_MAX_RANK, chunk) != self->rank ||
        lam_h5.Pget_chunk_opts(properties, &options) < 0)
        return lam_hdf5_fail(err, name, "read the shape of its chunks");
    self->is_decodable = is_plain && options == 0;
    for (int i = 0; i < self->rank; i++) {
        int axis = 0;
        while (axis < 3 && self->dimensions[axis] != i)
            axis++;
        if (axis < 3)
            self->chunk[axis] = (int64_t)chunk[i];
        else
            self->is_decodable &= chunk[i] == 1;
    }
    for (int axis = self->rank; axis < 3; axis++)
        self->chunk[axis] = 1;
    LAM_TRY(lam_volume_check_size(self->chunk, name, err));
    return read_filters(self, properties, name, err);
}

lam_status lam_hdf5_examine_storage(lam_hdf5_dataset *dataset, bool is_plain, const char *file,
                                    lam_error *err)
{
    LAM_TRY(add_file_of(dataset, dataset->id, file, err));
    const hid_t properties = lam_h5.Dget_create_plist(dataset->id);
    const lam_status status = properties < 0 ? lam_hdf5_fail(err, file, "examine its dataset")
                                             : read_storage(dataset, properties, is_plain, file, err);
    lam_hdf5_drop(properties);
    return status;
}
