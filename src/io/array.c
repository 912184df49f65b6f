/* What a caller's array is, and whether it is sound. */
#include "io/array.h"

#include <stdlib.h>
#include <string.h>

#include "core/sized.h"

#define MAX_SPAN_BYTES (INT64_C(1) << 60)

void lam_array_pack(lam_array *array)
{
    array->stride_bytes[LAM_X] = lam_dtype_bytes(array->dtype);
    array->stride_bytes[LAM_Y] = array->stride_bytes[LAM_X] * array->size[LAM_X];
    array->stride_bytes[LAM_Z] = array->stride_bytes[LAM_Y] * array->size[LAM_Y];
}

lam_status lam_array_accept(const lam_array *given, const char *name, lam_array *array, lam_error *err)
{
    if (LAM_SIZED_READ(lam_array, stream, array, given, err)) {
        lam_error_prefix(err, "%s", name);
        return LAM_ERR_USAGE;
    }
    if (!array->data)
        return lam_fail(err, LAM_ERR_USAGE, "%s: data is NULL; point it at the first voxel", name);
    if (array->dtype < LAM_U8 || array->dtype > LAM_BOOL)
        return lam_fail(err, LAM_ERR_USAGE, "%s: dtype %d is unknown; use a lam_dtype", name, array->dtype);
    if (array->flags & ~(uint64_t)(LAM_ARRAY_STRIDED | LAM_ARRAY_BIG_ENDIAN))
        return lam_fail(err, LAM_ERR_USAGE, "%s: a flag is unknown; use lam_array_flags", name);
    if (lam_volume_check_size(array->size, name, err)) {
        if (err)
            err->status = LAM_ERR_USAGE;
        return LAM_ERR_USAGE;
    }
    int64_t *stride = array->stride_bytes;
    if (!(array->flags & LAM_ARRAY_STRIDED) && !stride[LAM_X] && !stride[LAM_Y] && !stride[LAM_Z])
        lam_array_pack(array);
    array->flags |= LAM_ARRAY_STRIDED;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t limit = MAX_SPAN_BYTES / array->size[axis];
        if (array->size[axis] == 1) /* array libraries leave anything there */
            stride[axis] = axis ? stride[axis - 1] * array->size[axis - 1] : lam_dtype_bytes(array->dtype);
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

lam_status lam_array_check_output(const lam_array *array, lam_error *err)
{
    if (array->dtype == LAM_BOOL)
        return lam_fail(err, LAM_ERR_USAGE, LAM_OUTPUT_ARRAY ": bool cannot hold a result; use u8");
    if (!voxels_are_distinct(array))
        return lam_fail(err, LAM_ERR_USAGE,
                        LAM_OUTPUT_ARRAY ": the strides make voxels overlap; give each its own place");
    return LAM_OK;
}

int64_t lam_array_bounds(const lam_array *array, int64_t *bytes)
{
    int64_t before = 0;
    *bytes = lam_dtype_bytes(array->dtype);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t reach = array->stride_bytes[axis] * (array->size[axis] - 1);
        before += lam_max(-reach, 0);
        *bytes += llabs(reach);
    }
    return before;
}

lam_volume lam_array_volume(const lam_array *array)
{
    const lam_dtype dtype = array->dtype == LAM_BOOL ? LAM_U8
                            : array->dtype < LAM_F32 ? array->dtype
                                                     : LAM_F32;
    return (lam_volume){{array->size[0], array->size[1], array->size[2]}, dtype};
}
