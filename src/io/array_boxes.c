/* Moving boxes into and out of an array, whatever its type and strides. */
#include <stdlib.h>
#include <string.h>

#include "codec/element_math.h"
#include "io/array.h"
#include "io/chunks.h"
#include "io/sample.h"

enum {
    PIECE = 1024,     /* elements that are converted at once, in the cache */
    STRIP = 128,      /* columns of a transposed array, whose cache lines then serve the next rows too */
    SMALL = 16 << 20, /* bytes of an array that is quick to read in any order */
};

/* ---- Lines ---- */

/* Elements of the array along x, and as many packed ones. */
typedef struct line {
    const lam_array *array;
    char *elements, *packed;
    int64_t count;
} line;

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
    else if (unit == 8) /* a constant size makes each copy one instruction */
        copy_spaced(to, to_step, from, from_step, count, 8);
    else if (unit == 4)
        copy_spaced(to, to_step, from, from_step, count, 4);
    else if (unit == 2)
        copy_spaced(to, to_step, from, from_step, count, 2);
    else
        copy_spaced(to, to_step, from, from_step, count, 1);
}

/* These return false for a value that does not fit. */
typedef bool line_mover(line l);

static bool get_line(line l)
{
    const int64_t unit = lam_dtype_bytes(l.array->dtype);
    copy_line(l.packed, unit, l.elements, l.array->stride_bytes[LAM_X], l.count, unit);
    return true;
}

static bool put_line(line l)
{
    const int64_t unit = lam_dtype_bytes(l.array->dtype);
    copy_line(l.elements, l.array->stride_bytes[LAM_X], l.packed, unit, l.count, unit);
    return true;
}

static lam_sample sample_of(const lam_array *array)
{
    lam_sample sample = lam_sample_named(array->dtype == LAM_BF16 ? "u16" : lam_dtype_name(array->dtype));
    sample.is_big_endian = array->flags & LAM_ARRAY_BIG_ENDIAN;
    return sample;
}

static bool read_line(line l)
{
    const lam_dtype dtype = l.array->dtype;
    union {
        uint64_t words[PIECE];
        uint16_t halves[PIECE];
    } room;
    if (l.array->stride_bytes[LAM_X] != lam_dtype_bytes(dtype)) {
        get_line((line){l.array, l.elements, (char *)&room, l.count});
        l.elements = (char *)&room;
    }
    if (dtype == LAM_BOOL) {
        for (int64_t i = 0; i < l.count; i++)
            l.packed[i] = (char)(l.elements[i] != 0);
        return true;
    }
    void *delivered = dtype == LAM_BF16 ? (void *)&room : l.packed;
    if (lam_sample_deliver(delivered, l.elements, sample_of(l.array), l.count, "", NULL))
        return false;
    for (int64_t i = 0; dtype == LAM_BF16 && i < l.count; i++)
        memcpy(l.packed + i * sizeof(float), &(float){element_to_float(room.halves[i], LAM_BF16)},
               sizeof(float));
    return true;
}

static inline void store_floats(char *to, const char *from, int64_t count, lam_dtype dtype)
{
    for (int64_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, from + i * sizeof value, sizeof value);
        memcpy(to + i * lam_dtype_bytes(dtype), &(uint64_t){element_from_float(value, dtype)},
               lam_dtype_bytes(dtype));
    }
}

static bool write_line(line l)
{
    const lam_dtype dtype = l.array->dtype;
    const int64_t unit = lam_dtype_bytes(dtype);
    char room[PIECE * sizeof(uint64_t)];
    if (dtype == LAM_F64) /* the usual one gets a loop of its own */
        store_floats(room, l.packed, l.count, LAM_F64);
    else if (dtype > LAM_F32)
        store_floats(room, l.packed, l.count, dtype);
    else
        memcpy(room, l.packed, l.count * unit);
    if (l.array->flags & LAM_ARRAY_BIG_ENDIAN)
        lam_swap_bytes(room, 8 * (int)unit, l.count);
    return put_line((line){l.array, l.elements, room, l.count});
}

/* ---- Boxes ---- */

static int fastest_axis(const lam_array *array)
{
    int fastest = LAM_X;
    for (int axis = LAM_Y; axis <= LAM_Z; axis++) {
        const int64_t stride = llabs(array->stride_bytes[axis]);
        if (array->size[axis] > 1 && stride && stride < llabs(array->stride_bytes[fastest]))
            fastest = axis;
    }
    return fastest;
}

/* Goes through the box in the array's own order, as far as lines along x allow. `packed` has elements of
 * `unit` bytes, and no line is longer than `most`. */
static bool walk(const lam_array *array, lam_box box, char *packed, int64_t unit, int64_t most,
                 line_mover *move)
{
    const int64_t *stride = array->stride_bytes;
    const int64_t pitch[3] = {unit, unit * lam_box_extent(box, LAM_X), unit * lam_box_area(box)};
    char *corner = array->data;
    int64_t extent[3];
    for (int axis = 0; axis < 3; axis++) {
        corner += box.lo[axis] * stride[axis];
        extent[axis] = lam_box_extent(box, axis);
    }
    /* Rows, and then planes, that follow each other without a gap are one line. */
    for (int axis = LAM_Y; axis <= LAM_Z && stride[axis] == extent[LAM_X] * stride[LAM_X]; axis++) {
        extent[LAM_X] *= extent[axis];
        extent[axis] = 1;
    }
    const int fastest = fastest_axis(array), inner = fastest == LAM_Z ? LAM_Z : LAM_Y, outer = 3 - inner;
    const int64_t width = fastest == LAM_X ? most : STRIP;
    for (int64_t j = 0; j < extent[outer]; j++)
        for (int64_t x = 0; x < extent[LAM_X]; x += width)
            for (int64_t i = 0; i < extent[inner]; i++)
                if (!move((line){array, corner + (j * stride[outer] + i * stride[inner] + x * stride[LAM_X]),
                                 packed + (j * pitch[outer] + i * pitch[inner] + x * unit),
                                 lam_min(width, extent[LAM_X] - x)}))
                    return false;
    return true;
}

void lam_array_get(const lam_array *array, lam_box box, void *elements)
{
    walk(array, box, elements, lam_dtype_bytes(array->dtype), LAM_MAX_VOXELS, get_line);
}

void lam_array_put(const lam_array *array, lam_box box, const void *elements)
{
    walk(array, box, (char *)elements, lam_dtype_bytes(array->dtype), LAM_MAX_VOXELS, put_line);
}

static bool is_plain(const lam_array *array)
{
    return array->dtype <= LAM_F32 && !(array->flags & LAM_ARRAY_BIG_ENDIAN);
}

lam_status lam_array_check_fit(const lam_array *array, lam_box box, const void *voxels, lam_error *err)
{
    for (int64_t i = 0; array->dtype > LAM_F32 && array->dtype != LAM_F64 && i < lam_box_voxels(box); i++) {
        float value;
        memcpy(&value, (const char *)voxels + i * sizeof value, sizeof value);
        if (!element_fits(value, array->dtype)) {
            int64_t at[3];
            lam_box_locate(box, i, at);
            return lam_fail_misfit(err, LAM_OUTPUT_ARRAY, at, array->dtype, value);
        }
    }
    return LAM_OK;
}

lam_status lam_array_write(const lam_array *array, lam_box box, const void *voxels, lam_error *err)
{
    LAM_TRY(lam_array_check_fit(array, box, voxels, err));
    if (is_plain(array))
        lam_array_put(array, box, voxels);
    else
        walk(array, box, (char *)voxels, lam_dtype_bytes(lam_array_volume(array).dtype), PIECE, write_line);
    return LAM_OK;
}

/* ---- As a source and a sink ---- */

struct array_source {
    lam_source source;
    lam_array array;
    lam_chunks *bricks; /* if z varies fastest: one plane then touches every page */
};

static lam_status read_box(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const lam_array *array = &((struct array_source *)source)->array;
    if (array->backend)
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: device memory was read as the host's", source->name);
    if (is_plain(array))
        lam_array_get(array, box, voxels);
    else if (!walk(array, box, voxels, lam_dtype_bytes(source->volume.dtype), PIECE, read_line))
        return lam_fail_too_large(err, source->name);
    return LAM_OK;
}

static lam_status array_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    lam_chunks *bricks = ((struct array_source *)source)->bricks;
    return bricks ? lam_chunks_read(bricks, box, voxels, err) : read_box(source, box, voxels, err);
}

static void array_close_source(lam_source *source)
{
    lam_chunks_destroy(((struct array_source *)source)->bricks);
    free(source);
}

lam_status lam_source_open_named_array(const lam_array *given, const char *name,
                                       const lam_source_params *params, lam_source **out, lam_error *err)
{
    static const lam_source_class type = {"array", array_read, array_close_source};
    lam_array array;
    *out = NULL;
    LAM_TRY(lam_array_accept(given, name, &array, err));
    struct array_source *self = malloc(sizeof *self);
    if (!self)
        return lam_fail_memory(err, name);
    *self =
        (struct array_source){{&type, name, lam_array_volume(&array), lam_dtype_name(array.dtype)}, array};

    int64_t bytes;
    lam_array_bounds(&array, &bytes);
    const bool wants_bricks = params && !array.backend && fastest_axis(&array) == LAM_Z && bytes > SMALL;
    const lam_status status = wants_bricks ? lam_chunks_create(&self->source, (int64_t[]){STRIP, 32, 32},
                                                               read_box, params, &self->bricks, err)
                                           : LAM_OK;
    if (status)
        free(self);
    else
        *out = &self->source;
    return status;
}

lam_status lam_source_open_array(const lam_array *array, lam_source **out, lam_error *err)
{
    return lam_source_open_named_array(array, LAM_INPUT_ARRAY, NULL, out, err);
}

struct array_sink {
    lam_sink sink;
    lam_array array;
};

static lam_status array_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err)
{
    return lam_array_write(&((struct array_sink *)sink)->array, box, voxels, err);
}

static bool array_close_sink(lam_sink *sink, bool keep_progress)
{
    (void)keep_progress;
    free(sink);
    return false;
}

lam_status lam_sink_create_array(const lam_array *given, lam_sink **out, lam_error *err)
{
    static const lam_sink_class type = {.write = array_write, .close = array_close_sink};
    lam_array array;
    *out = NULL;
    LAM_TRY(lam_array_accept(given, LAM_OUTPUT_ARRAY, &array, err));
    LAM_TRY(lam_array_check_output(&array, err));
    struct array_sink *self = malloc(sizeof *self);
    if (!self)
        return lam_fail_memory(err, LAM_OUTPUT_ARRAY);
    *self = (struct array_sink){{&type, LAM_OUTPUT_ARRAY, lam_array_volume(&array), {1, 1}}, array};
    *out = &self->sink;
    return LAM_OK;
}
