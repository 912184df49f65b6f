/* The mask at one voxel, shared by every back end.
 *
 * The edge is a function of L - R, a small difference of large numbers: one float would know it to 1e-4 at a
 * thousand voxels from the centre. So lengths are pairs of floats until R has been taken off.
 *
 * What depends on x and y alone is a `column` or a `meridian`, which kernels keep as they walk along z. */
#ifndef LAM_OPS_MASK_MATH_H
#define LAM_OPS_MASK_MATH_H

#include "core/exact.h"

#define MASK_GAUSS 0
#define MASK_COSINE 1
#define MASK_RAMP 2

/* The square root of 127: 2^(-u^2) is below the normal floats there, and is taken as zero. */
#define MASK_GAUSS_END 11.2694277F

/* The sum of the two, where `lo` is at most a few ulps of `hi`. */
typedef struct mask_pair {
    float hi, lo;
} mask_pair;

typedef struct mask_shape {
    int32_t center[3];    /* the nearest voxel; no other is more than 2^24 from it along an axis */
    float fraction[3];    /* the rest of the centre */
    int32_t is_flat;      /* each plane is an image, and dz is zero */
    mask_pair radius;     /* of a sphere */
    int32_t map_size[2];  /* columns and rows; zero for a sphere */
    int32_t edge;         /* MASK_GAUSS, ... */
    float per_width;      /* turns L - R into the edge's argument */
    float inner2, outer2; /* m is 1 where L^2 is below the one, and 0 where it is above the other */
} mask_shape;

LAM_INLINE float mask_abs(float value)
{
    return lam_bits_float(lam_float_bits(value) & 0x7fffffffU);
}

/* ---- Lengths ---- */

/* One component of d, and its square. */
typedef struct mask_offset {
    float value;
    mask_pair square;
} mask_offset;

LAM_INLINE mask_offset mask_offset_of(int32_t steps, float fraction)
{
    const float whole = (float)steps, d = whole - fraction, lost = whole - d - fraction, square = d * d;
    const mask_offset offset = {d, {square, lam_fma(d + d, lost, lam_fma(d, d, -square))}};
    return offset;
}

LAM_INLINE mask_offset mask_along(const mask_shape *s, int axis, int32_t index)
{
    return mask_offset_of(index - s->center[axis], s->fraction[axis]);
}

LAM_INLINE mask_offset mask_height(const mask_shape *s, int32_t z)
{
    return mask_offset_of(s->is_flat ? 0 : z - s->center[2], s->fraction[2]);
}

/* For a, b >= 0. */
LAM_INLINE mask_pair mask_add(mask_pair a, mask_pair b)
{
    const float sum = a.hi + b.hi, lost = lam_fmin(a.hi, b.hi) - (sum - lam_fmax(a.hi, b.hi));
    const mask_pair pair = {sum, a.lo + b.lo + lost};
    return pair;
}

typedef struct mask_root {
    mask_pair length;
    float inverse; /* finite for a length of zero too */
} mask_root;

/* Two of Newton's steps. The first lands on the root if that is a float, and the second then finds no rest.
 */
LAM_INLINE mask_root mask_sqrt(mask_pair square)
{
    const float y = lam_rsqrt(square.hi), half_y = 0.5F * y, guess = square.hi * y;
    const float hi = lam_fma(lam_fma(-guess, guess, square.hi) + square.lo, half_y, guess);
    const float lo = (lam_fma(-hi, hi, square.hi) + square.lo) * half_y;
    const mask_root root = {{hi, lo}, lam_fma(lam_fma(-hi, y, 1.0F), y, y)};
    return root;
}

LAM_INLINE float mask_subtract(mask_pair length, mask_pair radius)
{
    return length.hi - radius.hi + (length.lo - radius.lo);
}

/* ---- The radius map ---- */

/* The angle of a unit vector with sine >= 0, in half turns. Both lengths are at hand, so no division is
 * needed: the minimax polynomial is asin(a) / pi up to a^2 = 1/2, within 2e-8. */
LAM_INLINE float mask_angle(float sine, float cosine)
{
    const float a = lam_fmin(sine, mask_abs(cosine)), q = a * a;
    float sum =
        lam_fma(lam_fma(lam_fma(0.0376238599F, q, -0.0264139939F), q, 0.024928689F), q, 0.0107048862F);
    sum = lam_fma(lam_fma(lam_fma(sum, q, 0.0242752116F), q, 0.0530316085F), q, 0.318310171F) * a;
    const float acute = sine > mask_abs(cosine) ? 0.5F - sum : sum;
    return cosine < 0.0F ? 1.0F - acute : acute;
}

/* A place between the samples `below` and `below` + 1, either of which may lie outside the map. */
typedef struct mask_between {
    float below, weight;
} mask_between;

/* Sample i lies at angle = (i + 1/2) / samples. */
LAM_INLINE mask_between mask_locate(float angle, float samples)
{
    const float below = lam_rint(lam_fma(angle, samples, -1.0F));
    const mask_between place = {below, lam_fma(angle, samples, -below) - 0.5F};
    return place;
}

/* What the voxels of one x and y share. On the z axis, phi is zero. */
typedef struct mask_meridian {
    float across;        /* the distance from that axis */
    int32_t left, right; /* the map's columns */
    float weight;
} mask_meridian;

LAM_INLINE mask_meridian mask_meridian_of(const mask_shape *s, mask_offset dx, mask_offset dy)
{
    const int32_t columns = s->map_size[0];
    const mask_root root = mask_sqrt(mask_add(dx.square, dy.square));
    const float phi = mask_angle(mask_abs(dy.value) * root.inverse, dx.value * root.inverse);
    const mask_between place = mask_locate(dy.value < 0.0F ? -phi : phi, 0.5F * (float)columns);
    /* A lone column can be two turns back. */
    const int32_t below = (int32_t)place.below, turned = below < 0 ? below + columns : below;
    const int32_t left = turned < 0 ? 0 : turned;
    const mask_meridian meridian = {root.length.hi, left, left + 1 < columns ? left + 1 : 0, place.weight};
    return meridian;
}

LAM_INLINE mask_between mask_latitude(const mask_shape *s, float across, mask_offset dz, mask_root root)
{
    return mask_locate(mask_angle(across * root.inverse, dz.value * root.inverse), (float)s->map_size[1]);
}

/* The map's row above (`step` 0) or below (1) a latitude. */
LAM_INLINE int32_t mask_row(const mask_shape *s, mask_between latitude, int32_t step)
{
    const int32_t row = (int32_t)latitude.below + step, last = s->map_size[1] - 1;
    return row < 0 ? 0 : row > last ? last : row;
}

/* R along a meridian, from one row to the next. It is held as one sample and the differences from it, so
 * that the rounding goes with the map's slope, not with its values. */
typedef struct mask_cell {
    float sample, rise, slope;
} mask_cell;

LAM_INLINE mask_cell mask_cell_of(float weight, float upper_left, float upper_right, float lower_left,
                                  float lower_right)
{
    const float upper = weight * (upper_right - upper_left);
    const float lower = lam_fma(weight, lower_right - lower_left, lower_left - upper_left);
    const mask_cell cell = {upper_left, upper, lower - upper};
    return cell;
}

LAM_INLINE mask_pair mask_radius(mask_cell cell, mask_between latitude)
{
    const mask_pair radius = {cell.sample, lam_fma(latitude.weight, cell.slope, cell.rise)};
    return radius;
}

/* ---- Edges: 1 at u = 0, exactly ---- */

/* 2^(-u^2). Adding 1.5 * 2^23 rounds the power to a whole number, and leaves that in the low bits. The
 * minimax polynomial is 2^f up to |f| = 1/2, within 1e-7. */
LAM_INLINE float mask_gauss(float u)
{
    const float shifted = lam_fma(-u, u, 0x1.8p23F), f = lam_fma(-u, u, 0x1.8p23F - shifted);
    float sum = lam_fma(lam_fma(0.00132647273F, f, 0.00967151299F), f, 0.0555073358F);
    sum = lam_fma(lam_fma(lam_fma(sum, f, 0.240222424F), f, 0.693147004F), f, 1.0F);
    return sum * lam_bits_float((lam_float_bits(shifted) << 23) + 0x3f800000U);
}

/* (1 + cos(pi u)) / 2, as the square of cos(pi u / 2). The factor 1 - u^2 makes the zero exact. */
LAM_INLINE float mask_cosine(float u)
{
    const float q = u * u;
    const float sum =
        lam_fma(lam_fma(lam_fma(2.36295564e-05F, q, -0.000893599587F), q, 0.0199686531F), q, -0.233700514F);
    const float cosine = lam_fma(sum, q, 1.0F) * lam_fma(-u, u, 1.0F);
    return cosine * cosine;
}

/* m, from L^2 and L - R. It obeys the shape's bounds itself, so that a kernel gives the same bytes however
 * many voxels it settles by the bounds alone. `edge` is the shape's, apart so that it can be a constant. */
LAM_INLINE float mask_weight(const mask_shape *s, int32_t edge, float square, float beyond)
{
    const float u =
        lam_fmin(lam_fmax(beyond * s->per_width, 0.0F), edge == MASK_GAUSS ? MASK_GAUSS_END : 1.0F);
    const float m = edge == MASK_GAUSS ? mask_gauss(u) : edge == MASK_COSINE ? mask_cosine(u) : 1.0F - u;
    const float bounded = square > s->outer2 ? 0.0F : m;
    return square < s->inner2 ? 1.0F : bounded;
}

/* Where m is zero the result is +0, so the voxel need not be read. */
LAM_INLINE float mask_apply(float value, float m)
{
    return m > 0.0F ? value * m : 0.0F;
}

#endif
