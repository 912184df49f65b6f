#include "core/volume.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/exact.h"

const char *const lam_dtype_names[] = {"auto", "u8", "i8", "u16", "i16", "f16", "f32", NULL};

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
