#include "io/array.h"

#include <stdlib.h>
#include <string.h>

#include "io/sink.h"
#include "io/source.h"

#define MAX_SPAN_BYTES (INT64_C(1) << 60)

static inline void copy_spaced(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                               size_t unit)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, unit);
}

static void copy_line(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                      int64_t unit)
{
    if (to_step == unit && from_step == unit)
        memcpy(to, from, count * unit);
    else if (unit == 4) /* a constant size makes each copy one instruction */
        copy_spaced(to, to_step, from, from_step, count, 4);
    else if (unit == 2)
        copy_spaced(to, to_step, from, from_step, count, 2);
    else
        copy_spaced(to, to_step, from, from_step, count, 1);
}

static void transfer(const lam_array *array, lam_box box, char *packed, bool is_put)
{
    const int64_t *stride = array->stride_bytes, unit = lam_dtype_bytes(array->dtype);
    int64_t length = lam_box_extent(box, LAM_X);
    /* Rows, and then planes, that follow each other without a gap are one line. */
    for (int axis = LAM_Y; axis <= LAM_Z && stride[axis] == length * stride[LAM_X]; axis++) {
        length *= lam_box_extent(box, axis);
        box.hi[axis] = box.lo[axis] + 1;
    }
    for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z]; z++) {
        for (int64_t y = box.lo[LAM_Y]; y < box.hi[LAM_Y]; y++, packed += length * unit) {
            char *line =
                (char *)array->data + (z * stride[LAM_Z] + y * stride[LAM_Y] + box.lo[LAM_X] * stride[LAM_X]);
            if (is_put)
                copy_line(line, stride[LAM_X], packed, unit, length, unit);
            else
                copy_line(packed, unit, line, stride[LAM_X], length, unit);
        }
    }
}

void lam_array_get(const lam_array *array, lam_box box, void *voxels)
{
    transfer(array, box, voxels, false);
}

void lam_array_put(const lam_array *array, lam_box box, const void *voxels)
{
    transfer(array, box, (char *)voxels, true);
}

void lam_array_pack(lam_array *array)
{
    array->stride_bytes[LAM_X] = lam_dtype_bytes(array->dtype);
    array->stride_bytes[LAM_Y] = array->stride_bytes[LAM_X] * array->size[LAM_X];
    array->stride_bytes[LAM_Z] = array->stride_bytes[LAM_Y] * array->size[LAM_Y];
}

static lam_status check_array(const lam_array *given, const char *name, lam_array *array, lam_error *err)
{
    if (!given || given->struct_size < sizeof *given)
        return lam_fail(err, LAM_ERR_USAGE, "%s: set struct_size to sizeof(lam_array)", name);
    *array = *given;
    if (!array->data)
        return lam_fail(err, LAM_ERR_USAGE, "%s: data is NULL; point it at the first voxel", name);
    if (array->dtype < LAM_U8 || array->dtype > LAM_F32)
        return lam_fail(err, LAM_ERR_USAGE, "%s: dtype %d is unknown; use a lam_dtype", name, array->dtype);
    if (lam_volume_check_size(array->size, name, err)) {
        if (err)
            err->status = LAM_ERR_USAGE;
        return LAM_ERR_USAGE;
    }
    const int64_t *stride = array->stride_bytes;
    if (!stride[LAM_X] && !stride[LAM_Y] && !stride[LAM_Z])
        lam_array_pack(array);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t limit = MAX_SPAN_BYTES / array->size[axis];
        if (stride[axis] > limit || stride[axis] < -limit)
            return lam_fail(err, LAM_ERR_USAGE, "%s: the strides reach beyond any memory; check them", name);
    }
    return LAM_OK;
}

/* Each axis must step over all that the axes with shorter strides span, as after any slicing or transposing.
 */
static bool voxels_are_distinct(const lam_array *array)
{
    for (int axis = 0; axis < 3; axis++) {
        const int64_t stride = llabs(array->stride_bytes[axis]);
        int64_t span = lam_dtype_bytes(array->dtype);
        for (int other = 0; other < 3; other++)
            if (other != axis && llabs(array->stride_bytes[other]) <= stride)
                span += llabs(array->stride_bytes[other]) * (array->size[other] - 1);
        if (array->size[axis] > 1 && stride < span)
            return false;
    }
    return true;
}

static lam_volume volume_of(const lam_array *array)
{
    return (lam_volume){{array->size[0], array->size[1], array->size[2]}, array->dtype};
}

struct array_source {
    lam_source source;
    lam_array array;
};

static lam_status array_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    (void)err;
    lam_array_get(&((struct array_source *)source)->array, box, voxels);
    return LAM_OK;
}

static void array_close_source(lam_source *source)
{
    free(source);
}

lam_status lam_source_open_array(const lam_array *array, lam_source **out, lam_error *err)
{
    static const lam_source_class type = {"array", array_read, array_close_source};
    const char *name = "the input array";
    lam_array checked;
    *out = NULL;
    LAM_TRY(check_array(array, name, &checked, err));
    struct array_source *self = malloc(sizeof *self);
    if (!self)
        return lam_fail_memory(err, name);
    *self =
        (struct array_source){{&type, name, volume_of(&checked), lam_dtype_names[checked.dtype]}, checked};
    *out = &self->source;
    return LAM_OK;
}

struct array_sink {
    lam_sink sink;
    lam_array array;
};

static lam_status array_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err)
{
    (void)err;
    lam_array_put(&((struct array_sink *)sink)->array, box, voxels);
    return LAM_OK;
}

static bool array_close_sink(lam_sink *sink, bool keep_progress)
{
    (void)keep_progress;
    free(sink);
    return false;
}

lam_status lam_sink_create_array(const lam_array *array, lam_sink **out, lam_error *err)
{
    static const lam_sink_class type = {.write = array_write, .close = array_close_sink};
    const char *name = "the output array";
    lam_array checked;
    *out = NULL;
    LAM_TRY(check_array(array, name, &checked, err));
    if (!voxels_are_distinct(&checked))
        return lam_fail(err, LAM_ERR_USAGE, "%s: the strides make voxels overlap; give each its own place",
                        name);
    struct array_sink *self = malloc(sizeof *self);
    if (!self)
        return lam_fail_memory(err, name);
    *self = (struct array_sink){{&type, name, volume_of(&checked), {1, 1}}, checked};
    *out = &self->sink;
    return LAM_OK;
}
