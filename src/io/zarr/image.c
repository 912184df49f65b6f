#include "io/zarr/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/reader.h"
#include "io/tree.h"
#include "io/units.h"

enum {
    MAX_DESCENT = 8,
    MAX_ASCENT = 3, /* from a level to the group that lists it */
};

/* The group that lists an array as a level, and its entries for it. */
typedef struct listing {
    lam_zarr_node group;
    const json_t *multiscale, *dataset; /* NULL for a plain array */
} listing;

/* ---- Down from a group ---- */

struct members {
    int64_t count;
    char first[NAME_MAX + 1]; /* in the order of their bytes, so that a message repeats */
};

static int count_member(int folder, const char *leaf, void *user)
{
    struct members *members = user;
    if (strcmp(leaf, "OME") != 0 && lam_zarr_is_node(folder, leaf) &&
        (!members->count++ || strcmp(leaf, members->first) < 0))
        lam_format(members->first, sizeof members->first, "%s", leaf);
    return 0;
}

static lam_status descend(const lam_zarr_node *group, listing *found, char *path, lam_error *err)
{
    const json_t *multiscale = json_array_get(lam_zarr_multiscales(group), 0);
    if (multiscale) {
        lam_zarr_node_release(&found->group);
        *found = (listing){{group->version, false, NULL, json_incref(group->attributes)},
                           multiscale,
                           json_array_get(json_object_get(multiscale, "datasets"), 0)};
        const char *level = lam_json_member_text(found->dataset, "path");
        if (!*level)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: its \"multiscales\" names no level; name an array's folder", path);
        lam_append(path, PATH_MAX, "/%s", level);
        return LAM_OK;
    }

    struct members members = {0};
    char inside[PATH_MAX];
    lam_format(inside, sizeof inside, "%s/.", path);
    const int code = lam_tree_list(AT_FDCWD, inside, count_member, &members);
    if (code)
        return lam_fail_system(err, code, path, "list");
    if (members.count == 0)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: is a Zarr group with no array; check that the copy finished", path);
    if (members.count > 1)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: is a Zarr group with %" PRId64 " members; name one, such as %s/%s", path,
                        members.count, path, members.first);
    lam_append(path, PATH_MAX, "/%s", members.first);
    return LAM_OK;
}

static lam_status find_array(char *path, lam_zarr_node *node, listing *found, lam_error *err)
{
    for (int depth = 0; depth < MAX_DESCENT; depth++) {
        lam_zarr_node_release(node);
        LAM_TRY(lam_zarr_node_load(AT_FDCWD, path, path, node, err));
        if (node->is_array)
            return LAM_OK;
        if (!node->version)
            break;
        LAM_TRY(descend(node, found, path, err));
    }
    return lam_fail(
        err, LAM_ERR_FORMAT,
        "%s: has no zarr.json or .zarray; check that the copy finished and took the hidden files too", path);
}

/* ---- Up from an array ---- */

static bool find_dataset(listing *found, const char *level)
{
    const json_t *multiscales = lam_zarr_multiscales(&found->group);
    for (size_t i = 0; i < json_array_size(multiscales); i++) {
        const json_t *datasets = json_object_get(json_array_get(multiscales, i), "datasets");
        for (size_t k = 0; k < json_array_size(datasets); k++)
            if (!strcmp(lam_json_member_text(json_array_get(datasets, k), "path"), level)) {
                found->multiscale = json_array_get(multiscales, i);
                found->dataset = json_array_get(datasets, k);
                return true;
            }
    }
    return false;
}

static lam_status find_listing(const char *path, listing *found, lam_error *err)
{
    char whole[PATH_MAX], parent[PATH_MAX];
    if (!realpath(path, whole))
        return LAM_OK;
    memcpy(parent, whole, sizeof parent);
    char *slash = strrchr(parent, '/');
    for (int height = 0; height < MAX_ASCENT && slash > parent; height++, slash = strrchr(parent, '/')) {
        *slash = '\0';
        lam_zarr_node_release(&found->group);
        LAM_TRY(lam_zarr_node_load(AT_FDCWD, parent, parent, &found->group, err));
        if (find_dataset(found, whole + strlen(parent) + 1))
            break;
    }
    return LAM_OK;
}

/* ---- What the listing says ---- */

/* Version 0.3 gives only names. */
static const char *axis_name(const json_t *axis)
{
    return json_is_string(axis) ? json_string_value(axis) : lam_json_member_text(axis, "name");
}

static bool is_space(const json_t *axis)
{
    const char *type = lam_json_member_text(axis, "type"), *name = axis_name(axis);
    return !strcmp(type, "space") || (strlen(name) == 1 && strchr("xyzXYZ", *name));
}

/* Spatial axes run z, y, x, unless their names are those in another order. */
static void sort_by_name(const json_t *axes, int dimensions[3], int count)
{
    int sorted[3] = {-1, -1, -1};
    for (int i = 0; i < count; i++) {
        const char *name = axis_name(json_array_get(axes, dimensions[i]));
        const int axis = (*name | ' ') - 'x';
        if (strlen(name) != 1 || axis < 0 || axis >= count || sorted[axis] >= 0)
            return;
        sorted[axis] = dimensions[i];
    }
    memcpy(dimensions, sorted, sizeof sorted);
}

/* Times or channels of single images make a stack. */
static lam_status take_axes(lam_zarr_image *image, const json_t *axes, lam_error *err)
{
    const int64_t *shape = image->array.shape;
    int *dimensions = image->dimensions, count = 0;
    dimensions[LAM_X] = dimensions[LAM_Y] = dimensions[LAM_Z] = -1;
    for (int i = image->array.rank - 1; i >= 0 && count < 3; i--)
        if (is_space(json_array_get(axes, i)))
            dimensions[count++] = i;
    sort_by_name(axes, dimensions, count);

    for (int i = 0; i < image->array.rank; i++) {
        if (shape[i] == 1 || i == dimensions[LAM_X] || i == dimensions[LAM_Y] || i == dimensions[LAM_Z])
            continue;
        if (dimensions[LAM_Z] >= 0 && shape[dimensions[LAM_Z]] != 1)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: its axis \"%.20s\" has length %" PRId64
                            "; save one time point and one channel",
                            image->path, axis_name(json_array_get(axes, i)), shape[i]);
        dimensions[LAM_Z] = i;
        image->volume.is_stack = true;
    }
    for (int axis = 0; axis < 3; axis++)
        image->volume.size[axis] = dimensions[axis] < 0 ? 1 : shape[dimensions[axis]];
    return lam_volume_check_size(image->volume.size, image->path, err);
}

/* Follows a dimension's first voxel and its spacing through a list of transformations. */
static void transform(const json_t *owner, int dimension, double *origin, double *spacing)
{
    const json_t *list = json_object_get(owner, "coordinateTransformations");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *step = json_array_get(list, i);
        const char *type = lam_json_member_text(step, "type");
        const json_t *number = json_array_get(json_object_get(step, type), dimension);
        const double value = json_is_real(number) ? json_real_value(number) : NAN;
        if (!strcmp(type, "translation")) {
            *origin += value;
        } else if (strcmp(type, "identity") != 0) {
            *origin *= value;
            *spacing *= value;
        }
    }
}

/* Without a unit, a scale is only a ratio between levels, and a translation counts voxels. */
static void take_place(lam_zarr_image *image, const listing *found, int axis, const lam_notices *notices)
{
    const int dimension = image->dimensions[axis];
    const json_t *described = json_array_get(json_object_get(found->multiscale, "axes"), dimension);
    if (dimension < 0 || !is_space(described))
        return;
    double origin = 0, spacing = 1;
    transform(found->dataset, dimension, &origin, &spacing);
    transform(found->multiscale, dimension, &origin, &spacing);

    const char *unit = lam_json_member_text(described, "unit");
    const double angstrom = lam_unit_angstrom(unit, strlen(unit)), start = origin / spacing;
    if (lam_plausible_voxel(spacing * angstrom) && isfinite(origin * angstrom)) {
        image->volume.voxel_angstrom[axis] = lam_shortest_decimal(spacing * angstrom, 1e-15);
        image->volume.origin_angstrom[axis] = lam_shortest_decimal(origin * angstrom, 1e-15);
    } else if (*unit) {
        lam_notice(notices,
                   "%s: a voxel size of %g %.20s in %c is not understood; --voxel-angstrom gives one",
                   image->path, spacing, unit, "xyz"[axis]);
    } else if (fabs(start) <= INT32_MAX && start == floor(start)) {
        image->volume.start[axis] = (int64_t)start;
    }
}

static lam_status describe(lam_zarr_image *image, const listing *found, const lam_notices *notices,
                           lam_error *err)
{
    const json_t *axes = json_object_get(found->multiscale, "axes");
    const lam_zarr_array *array = &image->array;
    if (!axes)
        return lam_size_from_shape(array->shape, array->rank, image->path, image->volume.size,
                                   image->dimensions, err);
    if (json_array_size(axes) != (size_t)array->rank || array->rank == 0)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: has %d dimensions, but its group lists %zu axes; correct those", image->path,
                        array->rank, json_array_size(axes));
    LAM_TRY(take_axes(image, axes, err));
    for (int axis = 0; axis < 3; axis++)
        take_place(image, found, axis, notices);
    image->volume.is_stack |=
        json_is_true(json_object_get(json_object_get(found->group.attributes, "lamella"), "stack"));
    return LAM_OK;
}

lam_status lam_zarr_image_find(const char *path, const lam_notices *notices, lam_zarr_image *image,
                               lam_error *err)
{
    memset(image, 0, sizeof *image);
    size_t length = lam_format(image->path, sizeof image->path, "%s", path);
    while (length > 1 && image->path[length - 1] == '/')
        image->path[--length] = '\0';

    lam_zarr_node node = {0};
    listing found = {0};
    lam_status status = find_array(image->path, &node, &found, err);
    if (!status && !found.dataset)
        status = find_listing(image->path, &found, err);
    if (!status)
        status = lam_zarr_array_parse(&node, image->path, &image->array, err);
    if (!status)
        status = describe(image, &found, notices, err);
    lam_zarr_node_release(&node);
    lam_zarr_node_release(&found.group);
    return status;
}
