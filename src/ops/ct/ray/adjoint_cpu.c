#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "ops/ct/ray/adjoint_math.h"
#include "ops/ct/ray/pairs.h"
#include "ops/ct/ray/rays.h"

#define SIDE ADJOINT_SIDE

LAM_INLINE void pack_block(const lam_block *block)
{
    const adjoint_params *p = block->params;
    uint32_t brick = (uint32_t)block->index;
    const int32_t first =
        ray_take(&brick, (p->held.x1 + ADJOINT_PACK_WIDTH - 1) / ADJOINT_PACK_WIDTH) * ADJOINT_PACK_WIDTH;
    const int32_t view = p->held.y0 + ray_take(&brick, p->held.y1 - p->held.y0);
    const int32_t count = (int32_t)lam_min(ADJOINT_PACK_WIDTH, p->held.x1 - first),
                  z0 = p->held.z0 - ADJOINT_RIM + (int32_t)brick * RAY_BRICK;
    const ray_view *rays = (const ray_view *)block->spans[2] + view;
    float *to = (float *)block->spans[1] + (int64_t)(view - p->held.y0) * p->view_floats;

    for (int32_t row = z0; row < lam_min(z0 + RAY_BRICK, p->held.z1 + ADJOINT_RIM); row++) {
        float values[ADJOINT_PACK_WIDTH] = {0};
        if (ray_is_within(row, p->held.z0, p->held.z1)) {
            const float *from = (const float *)block->spans[0] + lam_view_offset(p->input, first, view, row);
            for (int32_t i = 0; i < count; i++)
                values[i] = adjoint_packed(p, rays, first + i, row, from[i]);
        }
        for (int32_t i = 0; i < count; i++)
            to[adjoint_offset(p, first + i - p->centre.column, row - p->centre.row, p->strip_bits)] =
                values[i];
    }
}

LAM_INLINE void pack_slices_block(const lam_block *block)
{
    const adjoint_params *p = block->params;
    uint32_t brick = (uint32_t)block->index;
    const int32_t first = ray_take(&brick, p->held.x1 / ADJOINT_PACK_WIDTH + 1) * ADJOINT_PACK_WIDTH;
    const int32_t view = p->held.y0 + ray_take(&brick, p->held.y1 - p->held.y0);
    const float factor = adjoint_packed(p, (const ray_view *)block->spans[2] + view, 0, 0, 1.0F);
    float *to =
        (float *)block->spans[1] + brick * p->brick_floats + (int64_t)(view - p->held.y0) * p->view_floats;

    for (int32_t z = 0; z < RAY_BRICK; z++)
        for (int32_t column = first; column < first + ADJOINT_PACK_WIDTH && column <= p->held.x1; column++)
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
    const adjoint_place first = adjoint_tile_of(p, (uint32_t)block->index, SIDE, depth);
    t->x0 = first.x;
    t->y0 = first.y;
    t->z0 = first.z;
    t->width = (int32_t)lam_min(SIDE, p->sums.out.x1 - t->x0);
    t->height = (int32_t)lam_min(SIDE, p->sums.out.y1 - t->y0);
    t->depth = depth;
    for (int32_t z = 0; z < depth; z++)
        for (int32_t y = 0; y < t->height; y++) {
            const float *from =
                ray_first_sums(&p->sums, block->spans[2], block->spans[3], t->x0, t->y0 + y, t->z0 + z);
            for (int32_t x = 0; x < SIDE; x++)
                sums_at(t, x, y)[z] = from && x < t->width ? from[x] : 0.0F;
        }
    return t;
}

LAM_INLINE void store_tile(const lam_block *block, tile *t)
{
    const ray_sums sums = ((const adjoint_params *)block->params)->sums;
    for (int32_t z = 0; z < t->depth; z++)
        for (int32_t y = 0; y < t->height && ray_is_within(t->z0 + z, sums.out.z0, sums.out.z1); y++) {
            float *to = (float *)block->spans[2] + lam_view_offset(sums.output, t->x0, t->y0 + y, t->z0 + z);
            for (int32_t x = 0; x < t->width; x++)
                to[x] = ray_settled(sums_at(t, x, y)[z]);
        }
}

/* ---- Any geometry: a lane has a voxel of a row ---- */

/* A row of voxels in one view, with the patches for one main axis. */
typedef struct lanes {
    float column[SIDE], row[SIDE], w[SIDE], way[3][SIDE], per_depth[SIDE], doubt[SIDE];
    float first_column[SIDE], last_column[SIDE], first_row[SIDE], last_row[SIDE];
    float per_column[2][SIDE], per_row[2][SIDE];
} lanes;

LAM_INLINE adjoint_spot spot_of(const lanes *l, int i)
{
    return (adjoint_spot){l->column[i],    l->row[i],  l->w[i], {l->way[0][i], l->way[1][i], l->way[2][i]},
                          l->per_depth[i], l->doubt[i]};
}

/* Lanes beyond the row's `count` voxels repeat the last. */
LAM_INLINE void find_spots(lanes *l, const ray_view *view, ray_vector first, int32_t count)
{
    for (int i = 0; i < SIDE; i++) {
        const adjoint_spot spot = adjoint_spot_of(
            view, (ray_vector){first.x + (float)(i < count ? i : count - 1), first.y, first.z});
        l->column[i] = spot.column;
        l->row[i] = spot.row;
        l->w[i] = spot.w;
        l->way[0][i] = spot.way.x;
        l->way[1][i] = spot.way.y;
        l->way[2][i] = spot.way.z;
        l->per_depth[i] = spot.per_depth;
        l->doubt[i] = spot.doubt;
    }
}

/* Gives the largest patch's columns and rows. */
LAM_INLINE void find_patches(lanes *l, const adjoint_params *p, const ray_view *view, int32_t axis,
                             int32_t most[2])
{
    int32_t columns = 0, rows = 0;
    for (int i = 0; i < SIDE; i++) {
        const adjoint_spot spot = spot_of(l, i);
        const adjoint_patch patch = adjoint_patch_of(p, view, &spot, axis);
        const bool is_met = (adjoint_lead(&spot, axis) >= -spot.doubt) &
                            (patch.columns.first <= patch.columns.last) &
                            (patch.rows.first <= patch.rows.last);
        l->first_column[i] = is_met ? patch.columns.first : 0.0F;
        l->last_column[i] = is_met ? patch.columns.last : -1.0F;
        l->first_row[i] = is_met ? patch.rows.first : 0.0F;
        l->last_row[i] = is_met ? patch.rows.last : -1.0F;
        for (int k = 0; k < 2; k++) {
            l->per_column[k][i] = patch.per_column[k];
            l->per_row[k][i] = patch.per_row[k];
        }
        const int32_t wide = (int32_t)(l->last_column[i] - l->first_column[i]) + 1;
        const int32_t high = (int32_t)(l->last_row[i] - l->first_row[i]) + 1;
        columns = wide > columns ? wide : columns;
        rows = high > rows ? high : rows;
    }
    most[0] = columns;
    most[1] = rows;
}

/* Adds the pixel that is `c` columns and `r` rows into each lane's patch. */
LAM_INLINE void add_pixel(float *restrict sums, const lanes *l, const float *values, const ray_view *view,
                          int32_t axis, int32_t c, int32_t r, bool is_sure)
{
    for (int i = 0; i < SIDE; i++) {
        const adjoint_spot spot = spot_of(l, i);
        const adjoint_patch patch = {.per_column = {l->per_column[0][i], l->per_column[1][i]},
                                     .per_row = {l->per_row[0][i], l->per_row[1][i]}};
        const float column = l->first_column[i] + (float)c, row = l->first_row[i] + (float)r;
        const bool has_axis = is_sure || ray_main_axis(ray_vector_at(view->way, column, row)) == axis;
        const uint32_t counts =
            -(uint32_t)((column <= l->last_column[i]) & (row <= l->last_row[i]) & has_axis);
        const float weight = adjoint_weight(view, &spot, &patch, axis, column, row);
        sums[i] = lam_fma(lam_bits_float(lam_float_bits(weight) & counts), values[i], sums[i]);
    }
}

LAM_INLINE void add_patches(float *restrict sums, lanes *l, const adjoint_params *p, const float *packed,
                            const ray_view *view, int32_t axis)
{
    int32_t possible = 0, sure = 0, most[2];
#pragma GCC unroll 1
    for (int i = 0; i < SIDE; i++) {
        const adjoint_spot spot = spot_of(l, i);
        possible += adjoint_lead(&spot, axis) >= -spot.doubt;
        sure += adjoint_lead(&spot, axis) > spot.doubt;
    }
    if (!possible)
        return;
    find_patches(l, p, view, axis, most);

    for (int32_t c = 0; c < most[0]; c++)
        for (int32_t r = 0; r < most[1]; r += 2) {
            uint32_t offsets[SIDE];
            float values[2][SIDE];
            LAM_SIMD
            for (int i = 0; i < SIDE; i++) {
                const float column = l->first_column[i] + (float)c, row = l->first_row[i] + (float)r;
                offsets[i] = adjoint_offset(p, adjoint_integer(column), adjoint_integer(row), 0) &
                             -(uint32_t)((column <= l->last_column[i]) & (row <= l->last_row[i]));
            }
            pairs_gather(values[0], values[1], packed, offsets, SIDE);
            for (int k = 0; k < 2 && r + k < most[1]; k++)
                if (sure == SIDE)
                    add_pixel(sums, l, values[k], view, axis, c, r + k, true);
                else
                    add_pixel(sums, l, values[k], view, axis, c, r + k, false);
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
            lanes l;
            find_spots(&l, &view, adjoint_voxel(&p, t->x0, t->y0 + y, t->z0), t->width);
            add_patches(sums_at(t, 0, y), &l, &p, packed, &view, 0);
            add_patches(sums_at(t, 0, y), &l, &p, packed, &view, 1);
            add_patches(sums_at(t, 0, y), &l, &p, packed, &view, 2);
        }
    }
    store_tile(block, t);
}

/* ---- Flat scans: a lane has a voxel of a row, and a view is one strip ---- */

LAM_INLINE void add_flat(float *restrict sums, const adjoint_params *p, const float *line,
                         const ray_view *view, ray_vector at, int32_t count)
{
    float x[SIDE];
    int32_t first[SIDE], counts[SIDE], most = 0;
    for (int i = 0; i < SIDE; i++) {
        x[i] = at.x + (float)(i < count ? i : count - 1);
        const adjoint_range columns = adjoint_upright_columns(p, view, x[i], at.y);
        first[i] = adjoint_integer(columns.first);
        counts[i] = (int32_t)lam_fmax(columns.last - columns.first, -1.0F) + 1;
        most = counts[i] > most ? counts[i] : most;
    }
    for (int32_t c = 0; c < most; c += 2) {
        uint32_t offsets[SIDE];
        float values[2][SIDE];
        LAM_SIMD
        for (int i = 0; i < SIDE; i++)
            offsets[i] = ((uint32_t)first[i] + c + p->centre.column) & -(uint32_t)(c < counts[i]);
        pairs_gather(values[0], values[1], line, offsets, SIDE);
        for (int k = 0; k < 2 && c + k < most; k++)
            for (int i = 0; i < SIDE; i++) {
                const float weight =
                    adjoint_flat_weight(view, (ray_vector){x[i], at.y}, (float)first[i] + (float)(c + k));
                sums[i] +=
                    lam_bits_float(lam_float_bits(weight * values[k][i]) & -(uint32_t)(c + k < counts[i]));
            }
    }
}

LAM_INLINE void flat_block(const lam_block *block)
{
    const adjoint_params p = *(const adjoint_params *)block->params;
    tile *t = load_tile(block, 1);
    const float *line =
        (const float *)block->spans[0] + adjoint_offset(&p, -p.centre.column, 0, p.strip_bits);
    for (int32_t index = p.held.y0; index < p.held.y1; index++, line += p.view_floats) {
        const ray_view view = ((const ray_view *)block->spans[1])[index];
        for (int32_t y = 0; y < t->height; y++)
            add_flat(sums_at(t, 0, y), &p, line, &view, adjoint_voxel(&p, t->x0, t->y0 + y, 0), t->width);
    }
    store_tile(block, t);
}

/* ---- Upright scans and slices: a lane has a plane ---- */

LAM_INLINE void add_taps(float *restrict sums, const adjoint_params *p, const float *line, adjoint_comb comb,
                         int32_t taps)
{
    for (int32_t tap = 0; tap < taps; tap += 2) {
        uint32_t rows[RAY_BRICK];
        float fractions[RAY_BRICK], first[RAY_BRICK], second[RAY_BRICK];
        for (int i = 0; i < RAY_BRICK; i++) {
            const ray_cell cell = adjoint_comb_cell(comb, taps, i);
            rows[i] = adjoint_comb_row(p, cell, tap);
            fractions[i] = cell.fraction;
        }
        pairs_gather(first, second, line, rows, RAY_BRICK);
        for (int i = 0; i < RAY_BRICK; i++)
            sums[i] = lam_fma(adjoint_comb_weight(comb, fractions[i], tap, taps), first[i], sums[i]);
        for (int i = 0; tap + 1 < taps && i < RAY_BRICK; i++)
            sums[i] = lam_fma(adjoint_comb_weight(comb, fractions[i], tap + 1, taps), second[i], sums[i]);
    }
}

LAM_INLINE void add_upright(float *sums, const adjoint_params *p, const float *packed, const ray_view *view,
                            ray_vector at)
{
    const adjoint_range columns = adjoint_upright_columns(p, view, at.x, at.y);
    if (columns.first > columns.last)
        return;
    for (int32_t column = (int32_t)columns.first; column <= (int32_t)columns.last; column++) {
        const adjoint_comb comb = adjoint_comb_of(view, at, (float)column);
        if (adjoint_comb_misses(p, comb, RAY_BRICK))
            continue;
        const float *line = packed + adjoint_column_offset(p, column, 0);
        const int32_t taps = adjoint_comb_taps(comb);
        if (taps == 2)
            add_taps(sums, p, line, comb, 2);
        else if (taps == 3)
            add_taps(sums, p, line, comb, 3);
        else
            add_taps(sums, p, line, comb, taps & ~1);
    }
}

LAM_INLINE void upright_block(const lam_block *block)
{
    const adjoint_params p = *(const adjoint_params *)block->params;
    tile *t = load_tile(block, RAY_BRICK);
    const float *packed = block->spans[0];
    for (int32_t index = p.held.y0; index < p.held.y1; index++, packed += p.view_floats) {
        const ray_view view = ((const ray_view *)block->spans[1])[index];
        for (int32_t y = 0; y < t->height; y++)
            for (int32_t x = 0; x < t->width; x++)
                add_upright(sums_at(t, x, y), &p, packed, &view,
                            adjoint_voxel(&p, t->x0 + x, t->y0 + y, t->z0));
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
        LAM_SIMD
        for (int z = 0; z < RAY_BRICK; z++)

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
LAM_CPU_KERNEL(flat_block)
LAM_CPU_KERNEL(upright_block)
LAM_CPU_KERNEL(slices_block)

#define KERNEL(name)                                                                              \
    {                                                                                             \
        "lam_adjoint_" #name, .shared_bytes = sizeof(tile), .cpu = LAM_CPU_VARIANTS(name##_block) \
    }

const lam_ray_kernels lam_adjoint_cpu[RAY_KINDS] = {
    [RAY_ANY] = {KERNEL(pack), KERNEL(any), 60},
    [RAY_UPRIGHT] = {KERNEL(pack), KERNEL(upright), 25},
    [RAY_SLICES] = {KERNEL(pack_slices), KERNEL(slices), 3},
    [RAY_FLAT] = {KERNEL(pack), KERNEL(flat), 18},
};
