/* The rays of a view, as the projector and its adjoint both see them. Shared by all back ends.
 *
 * To keep floats small, voxel and pixel coordinates here are centred: index i of n is i - n / 2, with the
 * quotient rounded down. Every value is a function of such whole-volume coordinates, never of a tile's. */
#ifndef LAM_OPS_CT_RAY_RAY_MATH_H
#define LAM_OPS_CT_RAY_RAY_MATH_H

#include "gpu/view.h"

#ifndef LAM_KERNEL /* on the host; ray_gpu.h has a GPU's, and says what they mean */
#define ray_abs __builtin_fabsf
#define ray_floor __builtin_floorf
#define ray_sqrt __builtin_sqrtf
#define ray_ramp(x) lam_fmax(x, 0.0F)
#define ray_inverse(x) (1.0F / (x))
#define ray_floor_plus(x, whole) (ray_floor(x) + (whole))
#endif

/* Conversions are slow on a GPU. An integer below RAY_MAX_SIZE, added to this, appears in the low bits. */
#define RAY_MAGIC 12582912.0F
#define RAY_MAGIC_BITS 0x4b400000U
#define RAY_MAX_SIZE (1 << 22)

/* Kernels read a packed copy of their input, which is made in bricks of this many planes. */
#define RAY_BRICK 32

#define RAY_THREADS 256 /* in every block on a GPU */

/* Kernels that know more are quicker. They round differently, so the geometry alone chooses among them. */
enum {
    RAY_ANY,
    RAY_UPRIGHT, /* the rays of a column lie above one another, and none has z as its main axis */
    RAY_SLICES,  /* they are also parallel and level, and each row has the same height in every view */
    RAY_FLAT,    /* there is one plane, and one row of rays in it */
    RAY_KINDS
};

/* Something that varies linearly over the detector. */
typedef struct ray_field {
    float origin, per_column, per_row;
} ray_field;

typedef struct __attribute__((aligned(16))) ray_view {
    float matrix[3][4]; /* as lam_geometry_matrix(), but centred, and with w = 1 at the origin */
    ray_field point[3]; /* of each ray, in a plane through the origin */
    ray_field way[3];   /* its direction, with no component above 1 */
    float spread;       /* in a cone, way = spread (point - source); otherwise 0 */
    float slack;        /* the most that w changes within a voxel along each axis */
} ray_view;

/* Where all rays of a row lie in one plane, that is z = origin + row * pitch. */
typedef struct ray_levels {
    float origin, pitch;
} ray_levels;

typedef struct ray_centres {
    int32_t x, y, z, column, row;
} ray_centres;

/* A position between two samples: the lower one's index plus RAY_MAGIC_BITS, and the way to the upper one. */
typedef struct ray_cell {
    uint32_t bits;
    float fraction;
} ray_cell;

LAM_INLINE ray_cell ray_cell_of(float position)
{
    const float lower = ray_floor_plus(position, RAY_MAGIC);
    const ray_cell cell = {lam_float_bits(lower), position - (lower - RAY_MAGIC)};
    return cell;
}

LAM_INLINE float ray_lerp(float a, float b, float t)
{
    return lam_fma(t, b - a, a);
}

LAM_INLINE float ray_at(ray_field field, float column, float row)
{
    return lam_fma(row, field.per_row, lam_fma(column, field.per_column, field.origin));
}

typedef struct ray_vector {
    float x, y, z;
} ray_vector;

LAM_INLINE ray_vector ray_vector_at(const ray_field *fields, float column, float row)
{
    const ray_vector v = {ray_at(fields[0], column, row), ray_at(fields[1], column, row),
                          ray_at(fields[2], column, row)};
    return v;
}

/* The weights jump where this changes, so both directions must take it from the same bits. */
LAM_INLINE int32_t ray_main_axis(ray_vector way)
{
    const float x = ray_abs(way.x), y = ray_abs(way.y);
    return ray_abs(way.z) > lam_fmax(x, y) ? 2 : x > y ? 0 : 1;
}

/* A vector's components along a main axis, and along the other two in ascending order. */
typedef struct ray_parts {
    float along, minor[2];
} ray_parts;

LAM_INLINE ray_parts ray_parts_of(ray_vector v, int32_t axis)
{
    const ray_parts parts = {axis == 0   ? v.x
                             : axis == 1 ? v.y
                                         : v.z,
                             {axis == 0 ? v.y : v.x, axis == 2 ? v.y : v.z}};
    return parts;
}

/* Of the ray from one plane to the next. */
LAM_INLINE float ray_step_length(ray_parts way)
{
    const float a = way.minor[0] / way.along, b = way.minor[1] / way.along;
    return ray_sqrt(lam_fma(a, a, lam_fma(b, b, 1.0F)));
}

LAM_INLINE bool ray_is_within(int32_t index, int32_t lo, int32_t hi)
{
    return index >= lo && index < hi;
}

/* Splits a block's index: returns its place among `count`, and leaves the rest. */
LAM_INLINE int32_t ray_take(uint32_t *index, int32_t count)
{
    const uint32_t place = *index % (uint32_t)count;
    *index /= (uint32_t)count;
    return (int32_t)place;
}

/* ---- Sums ---- */

enum {
    RAY_FROM_ZERO,
    RAY_FROM_OPERAND, /* the part before has left them there */
    RAY_FROM_OUTPUT,  /* the launch before has */
};

/* Where a launch finds its sums and leaves them. They are spans 2 and 3. */
typedef struct ray_sums {
    lam_view output;
    lam_region out; /* the call's, and the operand's */
    int32_t start;
} ray_sums;

LAM_INLINE bool ray_has_sum(const ray_sums *sums, int32_t x, int32_t y, int32_t z)
{
    return ray_is_within(x, sums->out.x0, sums->out.x1) && ray_is_within(y, sums->out.y0, sums->out.y1) &&
           ray_is_within(z, sums->out.z0, sums->out.z1);
}

/* Where a sum starts from, and those after it along x; 0 for zeros. */
LAM_INLINE LAM_GLOBAL const float *ray_first_sums(const ray_sums *sums, LAM_GLOBAL const float *output,
                                                  LAM_GLOBAL const float *operand, int32_t x, int32_t y,
                                                  int32_t z)
{
    const lam_region out = sums->out;
    if (sums->start == RAY_FROM_ZERO || !ray_has_sum(sums, x, y, z))
        return 0;
    if (sums->start == RAY_FROM_OUTPUT)
        return output + lam_view_offset(sums->output, x, y, z);
    return operand + ((int64_t)(z - out.z0) * (out.y1 - out.y0) + (y - out.y0)) * (out.x1 - out.x0) +
           (x - out.x0);
}

LAM_INLINE float ray_load_sum(const ray_sums *sums, LAM_GLOBAL const float *output,
                              LAM_GLOBAL const float *operand, int32_t x, int32_t y, int32_t z)
{
    LAM_GLOBAL const float *from = ray_first_sums(sums, output, operand, x, y, z);
    return from ? *from : 0.0F;
}

/* A split may add or drop terms of no weight. They can only change the sign of a zero, which ends here. */
LAM_INLINE float ray_settled(float sum)
{
    return sum + 0.0F;
}

LAM_INLINE void ray_store_sum(const ray_sums *sums, LAM_GLOBAL float *output, int32_t x, int32_t y, int32_t z,
                              float sum)
{
    if (ray_has_sum(sums, x, y, z))
        output[lam_view_offset(sums->output, x, y, z)] = ray_settled(sum);
}

#endif
