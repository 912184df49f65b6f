/* Sampling in CPU kernels: lam_sample(block->texture, x, y, z). With two axes, z is ignored. */
#ifndef LAM_GPU_CPU_TEXTURE_H
#define LAM_GPU_CPU_TEXTURE_H

#include "core/exact.h"
#include "gpu/texture.h"

/* Where texel `index` of an axis is stored, or -1 for the border. */
LAM_INLINE int64_t lam_texel_place(const lam_texture_shape *shape, int axis, int64_t index)
{
    const int64_t size = shape->size[axis];
    if (index >= 0 && index < size)
        return index;
    if (shape->address == LAM_ADDRESS_WRAP)
        return (index % size + size) % size;
    if (shape->address == LAM_ADDRESS_CLAMP)
        return index < 0 ? 0 : size - 1;
    return -1;
}

LAM_INLINE float lam_fetch(const lam_texels *texels, int64_t x, int64_t y, int64_t z)
{
    const lam_texture_shape *shape = &texels->shape;
    x = lam_texel_place(shape, 0, x);
    y = lam_texel_place(shape, 1, y);
    z = shape->axes == 3 ? lam_texel_place(shape, 2, z) : 0;
    return (x | y | z) < 0 ? 0.0F : texels->values[x + shape->size[0] * (y + shape->size[1] * z)];
}

/* Rounds down. Any float is safe, a NaN too. */
LAM_INLINE int64_t lam_texel_below(float coordinate)
{
    const float bounded = -lam_fmin(-lam_fmin(coordinate, 0x1p40F), 0x1p40F);
    return (int64_t)__builtin_floorf(bounded);
}

LAM_INLINE float lam_sample(const lam_texels *texels, float x, float y, float z)
{
    if (texels->shape.filter == LAM_FILTER_POINT)
        return lam_fetch(texels, lam_texel_below(x), lam_texel_below(y), lam_texel_below(z));

    const float at[3] = {x - 0.5F, y - 0.5F, z - 0.5F};
    const int64_t low[3] = {lam_texel_below(at[0]), lam_texel_below(at[1]), lam_texel_below(at[2])};
    float corners[8];
    const int axes = texels->shape.axes == 3 ? 3 : 2;
    for (int i = 0; i < 1 << axes; i++)
        corners[i] = lam_fetch(texels, low[0] + (i & 1), low[1] + (i >> 1 & 1), low[2] + (i >> 2));
    for (int axis = 0; axis < axes; axis++) {
        const float weight = at[axis] - __builtin_floorf(at[axis]);
        for (int i = 0; i < 1 << (axes - axis - 1); i++)
            corners[i] = lam_fma(weight, corners[2 * i + 1] - corners[2 * i], corners[2 * i]);
    }
    return corners[0];
}

#endif
