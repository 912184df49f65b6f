#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "ops/ct/ray/pairs.h"
#include "ops/ct/ray/project_math.h"
#include "ops/ct/ray/rays.h"

#define RAYS PROJECT_CPU_RAYS

LAM_INLINE void pack_block(const lam_block *block)
{
    const project_params *p = block->params;
    uint32_t brick = (uint32_t)block->index;
    const int32_t x0 =
        ray_take(&brick, (p->width + PROJECT_PACK_WIDTH - 1) / PROJECT_PACK_WIDTH) * PROJECT_PACK_WIDTH;
    const int32_t y = ray_take(&brick, p->height), first = (int32_t)brick * RAY_BRICK;
    const int32_t x1 = (int32_t)lam_min(x0 + PROJECT_PACK_WIDTH, p->width);
    float *to = (float *)block->spans[1] + brick * p->brick_floats + (int64_t)y * p->width * p->pitch;

    for (int32_t z = 0; z < RAY_BRICK && (p->kind == RAY_SLICES || first + z < p->pitch); z++) {
        const project_row row = project_row_of(p, p->cells.y0 + y, first + z);
        for (int32_t x = x0; x < x1; x++) {
            const float value = project_packed(p, block->spans[0], row, p->cells.x0 + x);
            if (p->kind == RAY_FLAT)
                project_pack_flat(p, block->spans[1], x, y, value);
            else
                to[x * p->pitch + z] = value;
        }
    }
}

/* ---- Any geometry: a lane has a ray ---- */

#define LANES 32

typedef struct bundle {
    float at[2][LANES], slope[2][LANES], sum[LANES], factor[LANES];
    int32_t first[LANES], end[LANES];
    uint32_t origin[LANES], stride[LANES], minor_stride[2][LANES];
    int32_t any_first, any_end;
    bool has_steep; /* a ray along z, whose two samples of a line are not neighbours */
} bundle;

LAM_INLINE void set_lane(bundle *b, int lane, const project_path *path)
{
    for (int i = 0; i < 2; i++) {
        b->at[i][lane] = path->at[i];
        b->slope[i][lane] = path->slope[i];
        b->minor_stride[i][lane] = path->minor_stride[i];
    }
    b->first[lane] = path->first;
    b->end[lane] = path->end;
    b->origin[lane] = path->origin;
    b->stride[lane] = path->stride;
    b->factor[lane] = path->factor;
    b->has_steep |= path->minor_stride[1] != 1;
    if (path->first < path->end) {
        b->any_first = (int32_t)lam_min(b->any_first, path->first);
        b->any_end = (int32_t)lam_max(b->any_end, path->end);
    }
}

LAM_INLINE void add_step(bundle *restrict b, const float *restrict packed, int32_t step, bool is_flat)
{
    uint32_t offsets[2][LANES], is_on[LANES];
    float fractions[2][LANES], near[2][LANES], far[2][LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const project_path path = {
            {b->at[0][lane], b->at[1][lane]},
            {b->slope[0][lane], b->slope[1][lane]},
            .origin = b->origin[lane],
            .stride = b->stride[lane],
            .minor_stride = {is_flat ? 1 : b->minor_stride[0][lane], is_flat ? 0 : b->minor_stride[1][lane]}};
        const project_spot spot = project_spot_of(&path, step, (float)step);
        is_on[lane] = -(uint32_t)((step >= b->first[lane]) & (step < b->end[lane]));
        offsets[0][lane] = spot.offset & is_on[lane];
        offsets[1][lane] = offsets[0][lane] + path.minor_stride[0];
        fractions[0][lane] = spot.fraction[0];
        fractions[1][lane] = spot.fraction[1];
    }
    pairs_gather(near[0], near[1], packed, offsets[0], LANES);
    if (!is_flat)
        pairs_gather(far[0], far[1], packed, offsets[1], LANES);
    for (int lane = 0; !is_flat && b->has_steep && lane < LANES; lane++) {
        near[1][lane] = packed[offsets[0][lane] + b->minor_stride[1][lane]];
        far[1][lane] = packed[offsets[1][lane] + b->minor_stride[1][lane]];
    }
    for (int lane = 0; lane < LANES; lane++) {
        const project_spot spot = {.fraction = {fractions[0][lane], fractions[1][lane]}};
        const float sum = is_flat ? project_add_pair(b->sum[lane], spot, near[0][lane], near[1][lane])
                                  : project_add_square(b->sum[lane], spot, near[0][lane], near[1][lane],
                                                       far[0][lane], far[1][lane]);
        b->sum[lane] = lam_bits_float((lam_float_bits(sum) & is_on[lane]) |
                                      (lam_float_bits(b->sum[lane]) & ~is_on[lane]));
    }
}

/* All of a block's rays take a few steps before any takes more, so that they share the cache. */
#define RUN 8

LAM_INLINE void trace_block(const lam_block *block, int32_t kind)
{
    const project_params *p = block->params;
    const ray_view *views = block->spans[1];
    bundle *bundles = block->shared;
    int32_t first = INT32_MAX, end = INT32_MIN;
    for (int i = 0; i < RAYS; i++) {
        bundle *b = &bundles[i / LANES];
        if (i % LANES == 0)
            *b = (bundle){.any_first = INT32_MAX, .any_end = INT32_MIN};
        const project_pixel at = project_pixel_of(p, (uint32_t)block->index, i);
        if (!project_has_pixel(p, at))
            continue;
        const project_path path = project_path_of(p, &views[at.view], at.column, at.row, kind);
        set_lane(b, i % LANES, &path);
        b->sum[i % LANES] =
            ray_load_sum(&p->sums, block->spans[2], block->spans[3], at.column, at.view, at.row);
        first = (int32_t)lam_min(first, b->any_first);
        end = (int32_t)lam_max(end, b->any_end);
    }

    for (int32_t run = first; run < end; run += RUN)
        for (bundle *b = bundles; b < bundles + RAYS / LANES; b++)
            for (int64_t step = lam_max(run, b->any_first); step < lam_min(run + RUN, b->any_end); step++)
                add_step(b, block->spans[0], (int32_t)step, kind == RAY_FLAT);

    for (int i = 0; i < RAYS; i++) {
        const project_pixel at = project_pixel_of(p, (uint32_t)block->index, i);
        const bundle *b = &bundles[i / LANES];
        if (project_has_pixel(p, at))
            ray_store_sum(&p->sums, block->spans[2], at.column, at.view, at.row,
                          b->sum[i % LANES] * b->factor[i % LANES]);
    }
}

LAM_INLINE void any_block(const lam_block *block)
{
    trace_block(block, RAY_ANY);
}

LAM_INLINE void flat_block(const lam_block *block)
{
    trace_block(block, RAY_FLAT);
}

/* ---- Slices: a lane has a row ---- */

typedef struct sheet {
    _Alignas(64) float sums[RAY_BRICK];
    project_path path;
    project_pixel at;
} sheet;

#define SLICES_RUN 16

LAM_INLINE void add_sheet_steps(sheet *s, const float *packed, int32_t first, int32_t end)
{
    typedef float floats __attribute__((vector_size(32), aligned(4), may_alias));
    project_path path = s->path;
    path.minor_stride[1] = 0; /* as it is anyway; the compiler cannot know */
    floats sums[RAY_BRICK / 8];
    for (int i = 0; i < LAM_COUNT(sums); i++)
        sums[i] = ((floats *)s->sums)[i];
    for (int32_t step = first; step < end; step++) {
        const project_spot spot = project_spot_of(&path, step, (float)step);
        const floats *near = (const floats *)(packed + spot.offset),
                     *far = (const floats *)(packed + spot.offset + path.minor_stride[0]);
        for (int i = 0; i < LAM_COUNT(sums); i++)
            sums[i] += near[i] * (1.0F - spot.fraction[0]) + far[i] * spot.fraction[0];
    }
    for (int i = 0; i < LAM_COUNT(sums); i++)
        ((floats *)s->sums)[i] = sums[i];
}

LAM_INLINE void slices_block(const lam_block *block)
{
    const project_params *p = block->params;
    const ray_view *views = block->spans[1];
    const float *packed = (const float *)block->spans[0] +
                          block->index / p->team / p->column_blocks / p->teams * p->brick_floats;
    sheet *const sheets = block->shared, *last = sheets;
    int32_t first = INT32_MAX, end = INT32_MIN;
    for (int i = 0; i < RAYS; i += RAY_BRICK) {
        const project_pixel at = project_pixel_of(p, (uint32_t)block->index, i);
        if (!project_has_pixel(p, at))
            continue;
        last->at = at;
        last->path = project_path_of(p, &views[at.view], at.column, at.row, RAY_SLICES);
        for (int row = 0; row < RAY_BRICK; row++)
            last->sums[row] =
                ray_load_sum(&p->sums, block->spans[2], block->spans[3], at.column, at.view, at.row + row);
        first = (int32_t)lam_min(first, last->path.first);
        end = (int32_t)lam_max(end, last->path.end);
        last++;
    }

    for (int32_t run = first; run < end; run += SLICES_RUN)
        for (sheet *s = sheets; s < last; s++)
            add_sheet_steps(s, packed, (int32_t)lam_max(run, s->path.first),
                            (int32_t)lam_min(run + SLICES_RUN, s->path.end));

    for (int row = 0; row < RAY_BRICK; row++)
        for (const sheet *s = sheets; s < last; s++)
            ray_store_sum(&p->sums, block->spans[2], s->at.column, s->at.view, s->at.row + row,
                          s->sums[row] * s->path.factor);
}

LAM_CPU_KERNEL(pack_block)
LAM_CPU_KERNEL(any_block)
LAM_CPU_KERNEL(flat_block)
LAM_CPU_KERNEL(slices_block)

#define KERNEL(name, bytes)                                                                  \
    {                                                                                        \
        "lam_project_" #name, .shared_bytes = (bytes), .cpu = LAM_CPU_VARIANTS(name##_block) \
    }
#define BUNDLES (RAYS / LANES * sizeof(bundle))

const lam_ray_kernels lam_project_cpu[RAY_KINDS] = {
    [RAY_ANY] = {KERNEL(pack, 0), KERNEL(any, BUNDLES), 18},
    [RAY_UPRIGHT] = {KERNEL(pack, 0), KERNEL(any, BUNDLES), 18},
    [RAY_SLICES] = {KERNEL(pack, 0), KERNEL(slices, RAYS / RAY_BRICK * sizeof(sheet)), 3},
    [RAY_FLAT] = {KERNEL(pack, 0), KERNEL(flat, BUNDLES), 8},
};
