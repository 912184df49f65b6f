#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "ops/ct/ray/adjoint_math.h"
#include "ops/ct/ray/cpu.h"

#define SIDE ADJOINT_CPU_SIDE

LAM_INLINE void pack_block(const lam_block *block)
{
    const adjoint_params *p = block->params;
    uint32_t brick = (uint32_t)block->index;
    const int32_t first =
        ray_take(&brick, (p->held.x1 + RAY_PACK_WIDTH - 1) / RAY_PACK_WIDTH) * RAY_PACK_WIDTH;
    const int32_t view = p->held.y0 + ray_take(&brick, p->held.y1 - p->held.y0);
    const int32_t count = (int32_t)lam_min(RAY_PACK_WIDTH, p->held.x1 - first),
                  z0 = p->held.z0 + (int32_t)brick * RAY_BRICK;
    const ray_view *rays = (const ray_view *)block->spans[2] + view;
    float *to = (float *)block->spans[1] + (int64_t)(view - p->held.y0) * p->view_floats;

    for (int32_t row = z0; row < lam_min(z0 + RAY_BRICK, p->held.z1); row++) {
        const float *from = (const float *)block->spans[0] + lam_view_offset(p->input, first, view, row);
        float values[RAY_PACK_WIDTH];
        for (int32_t i = 0; i < count; i++)
            values[i] = adjoint_packed(p, rays, first + i, row, from[i]);
        for (int32_t i = 0; i < count; i++)
            to[adjoint_offset(p, first + i - p->centre.column, row - p->centre.row, 0)] = values[i];
    }
}

LAM_INLINE void pack_slices_block(const lam_block *block)
{
    const adjoint_params *p = block->params;
    uint32_t brick = (uint32_t)block->index;
    const int32_t first = ray_take(&brick, p->held.x1 / RAY_PACK_WIDTH + 1) * RAY_PACK_WIDTH;
    const int32_t view = p->held.y0 + ray_take(&brick, p->held.y1 - p->held.y0);
    const float factor = adjoint_packed(p, (const ray_view *)block->spans[2] + view, 0, 0, 1.0F);
    float *to =
        (float *)block->spans[1] + brick * p->brick_floats + (int64_t)(view - p->held.y0) * p->view_floats;

    for (int32_t z = 0; z < RAY_BRICK; z++)
        for (int32_t column = first; column < first + RAY_PACK_WIDTH && column <= p->held.x1; column++)
            to[column * RAY_BRICK + z] =
                column < p->held.x1 ? factor * adjoint_packed_level(p, block->spans[0], column, view,
                                                                    p->z0 + (int32_t)brick * RAY_BRICK + z)
                                    : 0.0F;
}

/* A block's voxels, by y, x and z. It may reach beyond the call's in z. */
typedef struct tile {
    _Alignas(64) float sums[SIDE * SIDE * RAY_BRICK];
    int32_t x0, y0, z0, width, height, depth;
} tile;

LAM_INLINE float *sums_at(tile *t, int32_t x, int32_t y)
{
    return t->sums + (int64_t)(y * SIDE + x) * t->depth;
}

LAM_INLINE tile *load_tile(const lam_block *block, int32_t depth)
{
    const adjoint_params *p = block->params;
    tile *t = block->shared;
    uint32_t index = (uint32_t)block->index;
    t->x0 = p->sums.out.x0 + ray_take(&index, p->x_blocks) * SIDE;
    t->y0 = p->sums.out.y0 + ray_take(&index, p->y_blocks) * SIDE;
    t->z0 = p->z0 + (int32_t)index * depth;
    t->width = (int32_t)lam_min(SIDE, p->sums.out.x1 - t->x0);
    t->height = (int32_t)lam_min(SIDE, p->sums.out.y1 - t->y0);
    t->depth = depth;
    for (int32_t z = 0; z < depth; z++)
        for (int32_t y = 0; y < t->height; y++)
            for (int32_t x = 0; x < SIDE; x++)
                sums_at(t, x, y)[z] =
                    ray_load_sum(&p->sums, block->spans[2], block->spans[3], t->x0 + x, t->y0 + y, t->z0 + z);
    return t;
}

LAM_INLINE void store_tile(const lam_block *block, tile *t)
{
    const adjoint_params *p = block->params;
    for (int32_t z = 0; z < t->depth; z++)
        for (int32_t y = 0; y < t->height; y++)
            for (int32_t x = 0; x < t->width; x++)
                ray_store_sum(&p->sums, block->spans[2], t->x0 + x, t->y0 + y, t->z0 + z,
                              sums_at(t, x, y)[z]);
}

/* ---- Any geometry: a lane has a voxel of a row ---- */

typedef struct patches {
    float column[SIDE], row[SIDE], first_column[SIDE], last_column[SIDE], first_row[SIDE], last_row[SIDE];
    float per_column[2][SIDE], per_row[2][SIDE];
} patches;

LAM_INLINE void add_patches(float *restrict sums, const adjoint_params *p, const float *restrict packed,
                            const ray_view *view, ray_vector first, int32_t axis)
{
    patches all;
    int32_t columns = 0, rows = 0;
    for (int i = 0; i < SIDE; i++) {
        const adjoint_spot spot = adjoint_spot_of(view, (ray_vector){first.x + (float)i, first.y, first.z});
        const adjoint_patch patch = adjoint_patch_of(p, view, &spot, axis);
        const bool is_met = (adjoint_lead(&spot, axis) >= -spot.doubt) &
                            (patch.columns.first <= patch.columns.last) &
                            (patch.rows.first <= patch.rows.last) &
                            (first.x + (float)i < (float)(p->sums.out.x1 - p->centre.x));
        all.column[i] = spot.column;
        all.row[i] = spot.row;
        all.first_column[i] = is_met ? patch.columns.first : 0.0F;
        all.last_column[i] = is_met ? patch.columns.last : -1.0F;
        all.first_row[i] = is_met ? patch.rows.first : 0.0F;
        all.last_row[i] = is_met ? patch.rows.last : -1.0F;
        for (int k = 0; k < 2; k++) {
            all.per_column[k][i] = patch.per_column[k];
            all.per_row[k][i] = patch.per_row[k];
        }
        const int32_t wide = (int32_t)(all.last_column[i] - all.first_column[i]) + 1;
        const int32_t high = (int32_t)(all.last_row[i] - all.first_row[i]) + 1;
        columns = wide > columns ? wide : columns;
        rows = high > rows ? high : rows;
    }

    for (int32_t c = 0; c < columns; c++)
        for (int32_t r = 0; r < rows; r++)
            for (int i = 0; i < SIDE; i++) {
                const adjoint_spot spot = {all.column[i], all.row[i]};
                const adjoint_patch patch = {.per_column = {all.per_column[0][i], all.per_column[1][i]},
                                             .per_row = {all.per_row[0][i], all.per_row[1][i]}};
                const float column = all.first_column[i] + (float)c, row = all.first_row[i] + (float)r;
                const uint32_t counts =
                    -(uint32_t)((column <= all.last_column[i]) & (row <= all.last_row[i]) &
                                (ray_main_axis(ray_vector_at(view->way, column, row)) == axis));
                const float weight = adjoint_weight(view, &spot, &patch, axis, column, row);
                const int32_t offset = adjoint_offset(p, adjoint_integer(column), adjoint_integer(row), 0);
                sums[i] = lam_fma(lam_bits_float(lam_float_bits(weight) & counts),
                                  packed[(int32_t)(offset & counts)], sums[i]);
            }
}

LAM_INLINE void any_block(const lam_block *block)
{
    const adjoint_params p = *(const adjoint_params *)block->params;
    tile *t = load_tile(block, 1);
    const float *packed = block->spans[0];
    for (int32_t index = p.held.y0; index < p.held.y1; index++, packed += p.view_floats) {
        const ray_view view = ((const ray_view *)block->spans[1])[index];
        for (int32_t y = 0; y < t->height; y++) {
            const ray_vector first = adjoint_voxel(&p, t->x0, t->y0 + y, t->z0);
            RAY_UNROLLED(axis, 3)
            add_patches(sums_at(t, 0, y), &p, packed, &view, first, axis);
        }
    }
    store_tile(block, t);
}

/* ---- Upright scans and slices: a lane has a plane ---- */

LAM_INLINE void upright_block(const lam_block *block)
{
    const adjoint_params p = *(const adjoint_params *)block->params;
    tile *t = load_tile(block, RAY_BRICK);
    const float *packed = block->spans[0];
    for (int32_t index = p.held.y0; index < p.held.y1; index++, packed += p.view_floats) {
        const ray_view view = ((const ray_view *)block->spans[1])[index];
        for (int32_t y = 0; y < t->height; y++)
            for (int32_t x = 0; x < t->width; x++)
                adjoint_add_upright(sums_at(t, x, y), RAY_BRICK, &p, packed, &view,
                                    adjoint_voxel(&p, t->x0 + x, t->y0 + y, t->z0), 0);
    }
    store_tile(block, t);
}

LAM_INLINE void add_slices(float *sums, const adjoint_params *p, const float *packed, const ray_view *view,
                           ray_vector at, float spacing, int32_t taps)
{
    const ray_cell cell = adjoint_slices_cell(view, taps, at.x, at.y);
    for (int32_t tap = 0; tap < taps; tap++) {
        const float weight = adjoint_slices_weight(cell, spacing, tap, taps);
        const float *planes = packed + adjoint_slices_offset(p, cell, tap);
        RAY_LANES(z, RAY_BRICK)
        sums[z] = lam_fma(weight, planes[z], sums[z]);
    }
}

LAM_INLINE void slices_block(const lam_block *block)
{
    const adjoint_params p = *(const adjoint_params *)block->params;
    tile *t = load_tile(block, RAY_BRICK);
    const float *packed = (const float *)block->spans[0] + (t->z0 - p.z0) / RAY_BRICK * p.brick_floats;
    for (int32_t index = p.held.y0; index < p.held.y1; index++, packed += p.view_floats) {
        const ray_view view = ((const ray_view *)block->spans[1])[index];
        float spacing;
        const int32_t taps = adjoint_slices_taps(&view, &spacing);
        for (int32_t y = 0; y < t->height; y++)
            for (int32_t x = 0; x < t->width; x++) {
                const ray_vector at = adjoint_voxel(&p, t->x0 + x, t->y0 + y, t->z0);
                if (taps == 2)
                    add_slices(sums_at(t, x, y), &p, packed, &view, at, spacing, 2);
                else
                    add_slices(sums_at(t, x, y), &p, packed, &view, at, spacing, taps);
            }
    }
    store_tile(block, t);
}

LAM_CPU_KERNEL(pack_block)
LAM_CPU_KERNEL(pack_slices_block)
LAM_CPU_KERNEL(any_block)
LAM_CPU_KERNEL(upright_block)
LAM_CPU_KERNEL(slices_block)

const lam_kernel lam_adjoint_pack_cpu = {"lam_adjoint_pack", .cpu = LAM_CPU_VARIANTS(pack_block)};
const lam_kernel lam_adjoint_pack_slices_cpu = {"lam_adjoint_pack_slices",
                                                .cpu = LAM_CPU_VARIANTS(pack_slices_block)};
const lam_kernel lam_adjoint_any_cpu = {"lam_adjoint_any", .shared_bytes = sizeof(tile),
                                        .cpu = LAM_CPU_VARIANTS(any_block)};
const lam_kernel lam_adjoint_upright_cpu = {"lam_adjoint_upright", .shared_bytes = sizeof(tile),
                                            .cpu = LAM_CPU_VARIANTS(upright_block)};
const lam_kernel lam_adjoint_slices_cpu = {"lam_adjoint_slices", .shared_bytes = sizeof(tile),
                                           .cpu = LAM_CPU_VARIANTS(slices_block)};
