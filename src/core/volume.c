#include "core/volume.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/exact.h"

const char *const lam_dtype_names[] = {"auto", "u8", "i8", "u16", "i16", "f16", "f32", NULL};

const char *lam_dtype_name(lam_dtype dtype)
{
    static const char *const converted[] = {"u32", "i32", "u64", "i64", "f64", "bf16", "bool"};
    return dtype > LAM_F32 ? converted[dtype - LAM_U32] : lam_dtype_names[dtype];
}

lam_status lam_fail_misfit(lam_error *err, const char *name, const int64_t at[3], lam_dtype dtype,
                           float value)
{
    static const char *const ranges[LAM_BOOL + 1] = {
        [LAM_U8] = "0 to 255",           [LAM_I8] = "-128 to 127",
        [LAM_U16] = "0 to 65535",        [LAM_I16] = "-32768 to 32767",
        [LAM_F16] = "-65504 to 65504",   [LAM_U32] = "0 to 2^32 - 1",
        [LAM_I32] = "-2^31 to 2^31 - 1", [LAM_U64] = "0 to 2^64 - 1",
        [LAM_I64] = "-2^63 to 2^63 - 1", [LAM_BF16] = "-3.39e38 to 3.39e38"};
    return lam_fail(err, LAM_ERR_DATA,
                    "%s: the value at x %" PRId64 ", y %" PRId64 ", z %" PRId64
                    " does not fit %s, which holds %s (values reach %g); use --dtype f32",
                    name, at[LAM_X], at[LAM_Y], at[LAM_Z], lam_dtype_name(dtype), ranges[dtype], value);
}

lam_status lam_fail_too_large(lam_error *err, const char *name)
{
    return lam_fail(err, LAM_ERR_DATA, "%s: holds f64 values too large for f32; rescale them first", name);
}

lam_status lam_volume_check_size(const int64_t size[3], const char *name, lam_error *err)
{
    bool fits = true;
    for (int axis = 0; axis < 3; axis++)
        fits = fits && size[axis] >= 1 && size[axis] <= LAM_MAX_AXIS;
    if (fits && size[0] * size[1] <= LAM_MAX_VOXELS / size[2])
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: a size of %" PRId64 " x %" PRId64 " x %" PRId64
                    " is outside the limits: 1 to %" PRId64 " voxels an axis, and 2^48 in all",
                    name, size[0], size[1], size[2], LAM_MAX_AXIS);
}

#define WIDEN(type, convert)                                                 \
    for (int64_t i = 0; i < count; i++) {                                    \
        type value;                                                          \
        memcpy(&value, (const char *)from + i * sizeof value, sizeof value); \
        to[i] = convert(value);                                              \
    }

void lam_dtype_to_float(float *restrict to, const void *restrict from, lam_dtype dtype, int64_t count)
{
    switch (dtype) {
    case LAM_U8:
        WIDEN(uint8_t, (float))
        break;
    case LAM_I8:
        WIDEN(int8_t, (float))
        break;
    case LAM_U16:
        WIDEN(uint16_t, (float))
        break;
    case LAM_I16:
        WIDEN(int16_t, (float))
        break;
    case LAM_F16:
        WIDEN(uint16_t, lam_half_to_float)
        break;
    default:
        memcpy(to, from, count * sizeof *to);
        break;
    }
}

double lam_length_as_filed(double length, int64_t times)
{
    if (!(fabs(length * (double)times) <= FLT_MAX))
        return length;
    const float filed = (float)(length * (double)times);
    for (int digits = 0;; digits++) {
        char text[32];
        const char *end;
        lam_format(text, sizeof text, "%.*e", digits, filed / (double)times);
        const double shortest = lam_strtod(text, &end);
        if ((float)(shortest * (double)times) == filed || digits == DBL_DIG)
            return shortest;
    }
}

void lam_volume_position(const lam_volume *volume, double angstrom[3])
{
    const double *origin = volume->origin_angstrom;
    const bool is_by_start = !origin[0] && !origin[1] && !origin[2] && !volume->voxel_is_nominal;
    for (int axis = 0; axis < 3; axis++)
        angstrom[axis] =
            is_by_start ? (double)volume->start[axis] * volume->voxel_angstrom[axis] : origin[axis];
}
