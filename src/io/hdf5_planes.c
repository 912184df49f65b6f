#include "io/hdf5_planes.h"

#include <stdlib.h>
#include <string.h>

#include "io/chunks.h"
#include "io/hdf5_field.h"

enum {
    MAX_PARTS = 128, /* each holds up to three files open */
    NO_PART = -1,
};

/* `count` runs of `block` planes, `stride` apart. */
struct runs {
    hsize_t start, stride, count, block;
};

/* Returns false unless `space` selects whole planes of an array of `shape`, at even steps. Closes it. */
static bool take_runs(hid_t space, const hsize_t shape[3], struct runs *runs)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    const H5S_sel_type type = lam_h5.Sget_select_type(space);
    bool is_simple = type == H5S_SEL_ALL;
    *runs = (struct runs){0, 1, 1, shape[0]};
    if (type == H5S_SEL_HYPERSLABS && lam_h5.Sget_simple_extent_dims(space, NULL, NULL) == 3 &&
        lam_h5.Sget_regular_hyperslab(space, start, stride, count, block) >= 0) {
        *runs = (struct runs){start[0], stride[0], count[0], block[0]};
        is_simple = (start[0] | stride[0] | count[0] | block[0]) < 2 * LAM_MAX_AXIS && count[0] &&
                    start[0] + (count[0] - 1) * stride[0] + block[0] <= shape[0];
        for (int i = 1; i < 3; i++)
            is_simple &=
                !start[i] && count[i] * block[i] == shape[i] && (count[i] == 1 || stride[i] == block[i]);
    }
    lam_hdf5_drop(space);
    return is_simple;
}

static int64_t plane_in(struct runs runs, hsize_t i)
{
    return (int64_t)(runs.start + i / runs.block * runs.stride + i % runs.block);
}

static int64_t number_of_part(lam_hdf5_planes *planes, const char *name)
{
    for (int64_t i = 0; i < planes->part_count; i++)
        if (!strcmp(planes->parts[i], name))
            return i;
    char *copy = planes->part_count < MAX_PARTS ? strdup(name) : NULL;
    if (!copy)
        return NO_PART;
    planes->parts[planes->part_count] = copy;
    return planes->part_count++;
}

static bool map(lam_hdf5_dataset *dataset, hid_t properties, size_t index, hid_t part, const char *name)
{
    lam_hdf5_planes *planes = &dataset->planes;
    const int64_t *size = dataset->volume.size;
    const hsize_t shape[3] = {size[LAM_Z], size[LAM_Y], size[LAM_X]};
    hsize_t part_shape[H5S_MAX_RANK];
    const hid_t type = lam_h5.Dget_type(part);
    const bool is_alike = dataset->rank == 3 && lam_h5.Tequal(type, dataset->memory_type) > 0 &&
                          lam_hdf5_shape(part, part_shape) == 3 && part_shape[1] == shape[1] &&
                          part_shape[2] == shape[2];
    lam_hdf5_drop(type);
    struct runs to, from;
    if (!is_alike || !take_runs(lam_h5.Pget_virtual_vspace(properties, index), shape, &to) ||
        !take_runs(lam_h5.Pget_virtual_srcspace(properties, index), part_shape, &from) ||
        to.count * to.block != from.count * from.block)
        return false;

    if (!planes->picks) {
        planes->picks = calloc(size[LAM_Z], sizeof *planes->picks);
        planes->parts = calloc(MAX_PARTS, sizeof *planes->parts);
        planes->part_count = 0;
        if (!planes->picks || !planes->parts)
            return false;
        for (int64_t z = 0; z < size[LAM_Z]; z++)
            planes->picks[z].part = NO_PART;
    }
    const int64_t number = number_of_part(planes, name);
    for (hsize_t i = 0; i < to.count * to.block && number != NO_PART; i++, planes->mapped++) {
        lam_pick *pick = &planes->picks[plane_in(to, i)];
        if (pick->part != NO_PART)
            return false;
        *pick = (lam_pick){number, plane_in(from, i)};
    }
    return number != NO_PART;
}

void lam_hdf5_planes_map(lam_hdf5_dataset *dataset, hid_t properties, size_t index, hid_t part,
                         const char *name)
{
    if (dataset->planes.mapped >= 0 && !map(dataset, properties, index, part, name))
        dataset->planes.mapped = -1;
}

void lam_hdf5_planes_release(lam_hdf5_planes *planes)
{
    for (int64_t i = 0; i < planes->part_count; i++)
        free(planes->parts[i]);
    free(planes->parts);
    free(planes->picks);
}

lam_status lam_hdf5_planes_open(const lam_hdf5_planes *planes, const char *name,
                                const lam_source_params *params, lam_source **out, lam_error *err)
{
    int64_t shares[MAX_PARTS] = {0};
    for (int64_t z = 0; z < planes->mapped; z++)
        shares[planes->picks[z].part]++;
    const int64_t cache_bytes = params->cache_bytes > 0 ? params->cache_bytes : LAM_DEFAULT_CACHE_BYTES;
    lam_source_params part_params = {.scratch_dir = params->scratch_dir,
                                     .reads_along_y = params->reads_along_y};

    lam_source *parts[MAX_PARTS];
    for (int64_t i = 0; i < planes->part_count; i++) {
        part_params.cache_bytes = lam_max(1, cache_bytes / planes->mapped * shares[i]);
        const lam_status status = lam_source_open(planes->parts[i], &part_params, &parts[i], err);
        while (status && i > 0)
            lam_source_close(parts[--i]);
        LAM_TRY(status);
    }
    return lam_restack(
        &(lam_restack_params){name, parts, planes->part_count, true, LAM_Z, planes->picks, planes->mapped},
        out, err);
}
