/* Each row is cut into runs that are copied, zeroed, or worked out in vector loops. */
#include "ops/mask/mask_cpu.h"

#include <string.h>

#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "gpu/texture.h"
#include "ops/mask/mask_launch.h"

#define COLUMNS MASK_CPU_COLUMNS
#define GROUP LAM_VIEW_ALIGN /* runs are made of these */

/* A part of one row, through all of a block's planes. */
typedef struct strip {
    float across2_hi[COLUMNS], across2_lo[COLUMNS];
    float nearest2[COLUMNS / GROUP], farthest2[COLUMNS / GROUP];
    float across[COLUMNS], weight[COLUMNS];
    int32_t left[COLUMNS], right[COLUMNS];

    /* Of the plane in hand. Short loops that meet here overlap their iterations better than a long one. */
    float length_hi[COLUMNS], length_lo[COLUMNS], inverse[COLUMNS], below[COLUMNS], down[COLUMNS];
    float beyond[COLUMNS], m[COLUMNS];
} strip;

#define EACH_COLUMN(x) LAM_SIMD for (int32_t x = from; (x) < to; (x)++)

LAM_INLINE void start_strip(strip *restrict t, const mask_shape *s, int32_t x0, int32_t to, int32_t y)
{
    const int32_t from = 0;
    const mask_offset dy = mask_along(s, LAM_Y, y);
    EACH_COLUMN (x) {
        const mask_pair square = mask_add(mask_along(s, LAM_X, x0 + x).square, dy.square);
        t->across2_hi[x] = square.hi;
        t->across2_lo[x] = square.lo;
    }
    /* The distance falls as far as the centre's column, and rises from there. */
    for (int32_t x = 0; x < to; x += GROUP) {
        t->nearest2[x / GROUP] = t->across2_hi[lam_clamp(s->center[LAM_X] - x0, x, x + GROUP - 1)];
        t->farthest2[x / GROUP] = lam_fmax(t->across2_hi[x], t->across2_hi[x + GROUP - 1]);
    }
    if (!s->map_size[0])
        return;
    EACH_COLUMN (x) {
        const mask_meridian meridian = mask_meridian_of(s, mask_along(s, LAM_X, x0 + x), dy);
        t->across[x] = meridian.across;
        t->weight[x] = meridian.weight;
        t->left[x] = meridian.left;
        t->right[x] = meridian.right;
    }
}

LAM_INLINE mask_root root_at(const strip *t, int32_t x)
{
    return (mask_root){{t->length_hi[x], t->length_lo[x]}, t->inverse[x]};
}

LAM_INLINE void subtract_map(strip *restrict t, const mask_shape *s, const float *restrict map,
                             mask_offset dz, int32_t from, int32_t to)
{
    EACH_COLUMN (x) {
        const mask_between latitude = mask_latitude(s, t->across[x], dz, root_at(t, x));
        t->below[x] = latitude.below;
        t->down[x] = latitude.weight;
    }
    EACH_COLUMN (x) {
        const mask_between latitude = {t->below[x], t->down[x]};
        const int32_t upper = mask_row(s, latitude, 0) * s->map_size[0];
        const int32_t lower = mask_row(s, latitude, 1) * s->map_size[0];
        const mask_cell cell = mask_cell_of(t->weight[x], map[upper + t->left[x]], map[upper + t->right[x]],
                                            map[lower + t->left[x]], map[lower + t->right[x]]);
        t->beyond[x] = mask_subtract(root_at(t, x).length, mask_radius(cell, latitude));
    }
}

LAM_INLINE void weigh(strip *restrict t, const mask_shape *s, int32_t edge, float dz2, int32_t from,
                      int32_t to)
{
    EACH_COLUMN (x)
        t->m[x] = mask_weight(s, edge, t->across2_hi[x] + dz2, t->beyond[x]);
}

LAM_INLINE void find_weights(strip *restrict t, const mask_shape *s, const float *map, mask_offset dz,
                             int32_t from, int32_t to)
{
    EACH_COLUMN (x) {
        const mask_root root =
            mask_sqrt(mask_add((mask_pair){t->across2_hi[x], t->across2_lo[x]}, dz.square));
        t->length_hi[x] = root.length.hi;
        t->length_lo[x] = root.length.lo;
        t->inverse[x] = root.inverse;
    }
    if (map) {
        subtract_map(t, s, map, dz, from, to);
    } else {
        EACH_COLUMN (x)
            t->beyond[x] = mask_subtract(root_at(t, x).length, s->radius);
    }

    if (s->edge == MASK_GAUSS)
        weigh(t, s, MASK_GAUSS, dz.square.hi, from, to);
    else if (s->edge == MASK_COSINE)
        weigh(t, s, MASK_COSINE, dz.square.hi, from, to);
    else
        weigh(t, s, MASK_RAMP, dz.square.hi, from, to);
}

typedef enum zone {
    INSIDE,
    BETWEEN,
    OUTSIDE,
} zone;

LAM_INLINE zone zone_of(const strip *t, const mask_shape *s, mask_offset dz, int32_t x)
{
    if (t->nearest2[x / GROUP] + dz.square.hi > s->outer2)
        return OUTSIDE;
    return t->farthest2[x / GROUP] + dz.square.hi < s->inner2 ? INSIDE : BETWEEN;
}

LAM_INLINE void mask_block(const lam_block *block)
{
    const mask_params *p = block->params;
    const mask_shape shape = p->shape, *s = &shape; /* a copy, which no store can alias */
    const float *map = block->texture ? block->texture->values : block->spans[2];
    strip *t = block->shared;

    const int64_t parts = lam_div_up(p->box.x1 - p->box.x0, COLUMNS), index = block->index % p->plane_blocks;
    const int32_t x0 = p->box.x0 + (int32_t)(index % parts) * COLUMNS;
    const int32_t y0 = p->box.y0 + (int32_t)(index / parts) * MASK_CPU_ROWS;
    const int32_t z0 = p->box.z0 + (int32_t)(block->index / p->plane_blocks) * MASK_PLANES;
    const int32_t columns = (int32_t)lam_min(COLUMNS, p->box.x1 - x0);

    for (int32_t y = y0; y < lam_min(y0 + MASK_CPU_ROWS, p->box.y1); y++) {
        start_strip(t, s, x0, columns, y);
        for (int32_t z = z0; z < lam_min(z0 + MASK_PLANES, p->box.z1); z++) {
            const float *restrict in = (const float *)block->spans[0] + lam_view_offset(p->in, x0, y, z);
            float *restrict out = (float *)block->spans[1] + lam_view_offset(p->out, x0, y, z);
            const mask_offset dz = mask_height(s, z);
            for (int32_t from = 0, to = 0; from < columns; from = to) {
                const zone run = zone_of(t, s, dz, from);
                while (to < columns && zone_of(t, s, dz, to) == run)
                    to += GROUP;
                if (run == INSIDE) {
                    memcpy(out + from, in + from, (to - from) * sizeof *out);
                } else if (run == OUTSIDE) {
                    memset(out + from, 0, (to - from) * sizeof *out);
                } else {
                    if (z == z0 || !s->is_flat)
                        find_weights(t, s, map, dz, from, to);
                    EACH_COLUMN (x)
                        out[x] = mask_apply(in[x], t->m[x]);
                }
            }
        }
    }
}

LAM_CPU_KERNEL(mask_block)

const lam_kernel lam_mask_cpu_kernel = {
    .name = "lam_mask",
    .shared_bytes = sizeof(strip),
    .cpu = LAM_CPU_VARIANTS(mask_block),
};
