/* What the solvers' kernels share with their CPU twins. A block takes one row. */
#ifndef LAM_OPS_CT_ALGEBRA_MATH_H
#define LAM_OPS_CT_ALGEBRA_MATH_H

#include "gpu/view.h"

#define ALGEBRA_THREADS 128

/* Spans: the input, the output, the divisor and the addend. */
typedef struct algebra_params {
    lam_view in, out;
    lam_region box; /* of the input */
    float offset, gain, weight, floor;
    int32_t divides, adds, takes_larger;
} algebra_params;

typedef struct algebra_row {
    int64_t in, out, operand; /* offsets of its first voxel */
    int32_t length;
} algebra_row;

LAM_INLINE algebra_row algebra_find_row(const algebra_params *p, int32_t index)
{
    const int32_t height = p->box.y1 - p->box.y0, y = p->box.y0 + index % height,
                  z = p->box.z0 + index / height;
    algebra_row row;
    row.length = p->box.x1 - p->box.x0;
    row.in = lam_view_offset(p->in, p->box.x0, y, z);
    row.out = lam_view_offset(p->out, p->box.x0, y, z);
    row.operand = (int64_t)index * row.length;
    return row;
}

/* A divisor is a sum of path lengths in voxels. NaN passes the floor, so that it is noticed. */
LAM_INLINE float algebra_blend(const algebra_params *p, float input, float divisor, float addend)
{
    const float quotient = divisor > 1e-6F ? input / divisor : 0.0F;
    const float sum = lam_fma(p->gain, quotient, lam_fma(p->weight, addend, p->offset));
    const float least = p->takes_larger ? addend : p->floor;
    return sum < least ? least : sum;
}

#endif
