#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/ct/footprint.h"
#include "ops/ct/ray/adjoint_math.h"
#include "ops/ct/ray/cpu.h"
#include "ops/ct/ray/ray.h"
#include "ops/ct/ray/rays.h"

/* Views in one launch: enough that loading and storing the sums costs little, few enough to stay in a cache.
 */
#define BATCH_VIEWS 128

struct adjoint {
    lam_rays rays;
    lam_footprint footprint;
};

/* ---- Kernels ---- */

extern const lam_module lam_module_ray_adjoint;

typedef struct gatherer {
    lam_kernel pack, sum;
    int32_t tile[3];
    int32_t strip_bits;
} gatherer;

static gatherer gatherer_for(const struct adjoint *adjoint, const lam_device_info *device)
{
    const int kind = adjoint->rays.kind;
    int32_t row_bits = 0;
    while (INT64_C(1) << row_bits < adjoint->rays.op.in.size[LAM_COLUMN])
        row_bits++;
    if (kind == RAY_FLAT && device->runs_cpu_kernels)
        return (gatherer){lam_adjoint_pack_cpu, lam_adjoint_flat_cpu, {16, 16, 1}, row_bits};
    if (device->runs_cpu_kernels)
        return (gatherer){kind == RAY_SLICES ? lam_adjoint_pack_slices_cpu : lam_adjoint_pack_cpu,
                          kind == RAY_SLICES    ? lam_adjoint_slices_cpu
                          : kind == RAY_UPRIGHT ? lam_adjoint_upright_cpu
                                                : lam_adjoint_any_cpu,
                          {ADJOINT_CPU_SIDE, ADJOINT_CPU_SIDE, kind == RAY_ANY ? 1 : RAY_BRICK}};
    const lam_module *module = &lam_module_ray_adjoint;
    const lam_kernel pack = {"lam_adjoint_pack", module, RAY_PACK_THREADS};
    if (kind == RAY_SLICES)
        return (gatherer){{"lam_adjoint_pack_slices", module, RAY_PACK_THREADS},
                          {"lam_adjoint_slices", module, 256},
                          {16, 8, RAY_BRICK}};
    static _Thread_local char name[64];
    int wx = 8, wy = 4, run = 16, bits = 3;
    if (getenv("LAMELLA_TUNE_ADJOINT"))
        sscanf(getenv("LAMELLA_TUNE_ADJOINT"), "%d,%d,%d,%d", &wx, &wy, &run, &bits);
    if (kind == RAY_FLAT)
        return (gatherer){pack, {"lam_adjoint_flat", module, 256}, {16, 16, 1}, row_bits};
    if (kind == RAY_ANY)
        return (gatherer){pack, {"lam_adjoint_any", module, 256}, {16, 16, 1}, bits};
    snprintf(name, sizeof name, "lam_adjoint_upright_%d_%d_%d_%d", wx, wy, run, bits);
    return (gatherer){pack, {name, module, 256}, {2 * wx, 4 * wy, run * 32 / wx / wy}, bits};
}

static lam_status adjoint_load(const lam_op *op, lam_device *device, lam_error *err)
{
    const gatherer g = gatherer_for((const struct adjoint *)op, lam_device_describe(device));
    LAM_TRY(lam_kernel_load(device, &g.pack, err));
    return lam_kernel_load(device, &g.sum, err);
}

/* ---- The operation ---- */

static lam_status adjoint_prepare(lam_op *op, lam_error *err)
{
    struct adjoint *adjoint = (struct adjoint *)op;
    const lam_geometry *geometry = adjoint->rays.geometry;
    LAM_TRY(lam_rays_prepare(&adjoint->rays, geometry->sinograms, geometry->volume, err));
    LAM_TRY(lam_footprint_init(&adjoint->footprint, geometry, INFINITY, 1 + lam_rays_margin(&adjoint->rays),
                               err));
    lam_rays_find_reach(&adjoint->rays);
    op->max_parts = adjoint->footprint.groups;
    op->plane_grain = adjoint->rays.kind == RAY_ANY || adjoint->rays.kind == RAY_FLAT ? 1 : RAY_BRICK;
    return LAM_OK;
}

static lam_box adjoint_need(const lam_op *op, lam_box out)
{
    return lam_footprint_need(&((const struct adjoint *)op)->footprint, out);
}

static void adjoint_divide(lam_op *part, int index, int count)
{
    lam_footprint_divide(&((struct adjoint *)part)->footprint, index, count);
}

static bool is_slices(const struct adjoint *adjoint)
{
    return adjoint->rays.kind == RAY_SLICES;
}

/* Of one packed view with so many rows, or of one brick of it. */
static int64_t view_floats(const struct adjoint *adjoint, int32_t strip_bits, int64_t rows)
{
    const int64_t columns = adjoint->rays.op.in.size[LAM_COLUMN];
    return is_slices(adjoint) ? (columns + 1) * RAY_BRICK
                              : lam_round_up(columns, 1 << strip_bits) * (rows + 2L * ADJOINT_RIM);
}

/* The most views in a batch. */
static int64_t batch_views(const lam_march *march, int64_t floats)
{
    const int64_t views = lam_box_extent(march->in, LAM_VIEW);
    const double voxels =
        (double)(lam_box_area(march->out) * lam_min(march->stride, lam_box_extent(march->out, LAM_Z)));
    const int64_t most = lam_min(LAM_RAYS_MAX_FLOATS / floats, (int64_t)(LAM_RAYS_LAUNCH_UPDATES / voxels));
    return lam_clamp(lam_min(views, most), 1, BATCH_VIEWS);
}

static int64_t adjoint_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const struct adjoint *adjoint = (const struct adjoint *)op;
    const int64_t floats =
        view_floats(adjoint, gatherer_for(adjoint, device).strip_bits, lam_rays_depth(&adjoint->rays, march));
    const int64_t bricks = lam_div_up(lam_min(march->stride, lam_box_extent(march->out, LAM_Z)), RAY_BRICK);
    if (floats > LAM_RAYS_MAX_FLOATS)
        return LAM_RAYS_TOO_BIG;
    return floats * lam_min(lam_box_extent(march->in, LAM_VIEW), BATCH_VIEWS) *
           (is_slices(adjoint) ? bricks : 1) * (int64_t)sizeof(float);
}

static double adjoint_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    static const double per_update[2][RAY_KINDS] = {{100, 30, 3, 15}, {10, 4, 0.8, 4}};
    const struct adjoint *adjoint = (const struct adjoint *)op;
    const double views = (double)lam_box_extent(march->in, LAM_VIEW);
    const double calls = (double)lam_div_up(lam_box_extent(march->out, LAM_Z), march->stride);
    const double packed = calls * (double)(lam_box_area(march->in) * lam_rays_depth(&adjoint->rays, march));
    return (double)lam_box_voxels(march->out) * (views * per_update[device->is_gpu][adjoint->rays.kind] + 8) +
           packed * 8;
}

/* The pixels that `out` needs of the views from `first` to `end`. On a helix that is often none. */
static lam_box batch_of(const struct adjoint *adjoint, lam_box out, int64_t first, int64_t end)
{
    const int64_t views = adjoint->rays.op.in.size[LAM_VIEW];
    lam_footprint some = adjoint->footprint;
    some.first = (int)(((first + 1) * some.groups - 1) / views);
    some.end = (int)((end * some.groups - 1) / views) + 1;
    return lam_box_with(lam_footprint_need(&some, out), LAM_VIEW, first, end);
}

static lam_status adjoint_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct adjoint *adjoint = (const struct adjoint *)op;
    const gatherer g = gatherer_for(adjoint, call->device);
    const lam_box out = call->out, in = call->march.in;
    adjoint_params p = {
        .centre = adjoint->rays.centre,
        .levels = adjoint->rays.levels,
        .scale = (float)adjoint->rays.scale,
        .input = call->input.view,
        .strip_bits = g.strip_bits,
        .sums = lam_rays_sums(call),
        /* A run of an upright scan counts from its first voxel, so that may not depend on the split. */
        .z0 = (int32_t)(is_slices(adjoint) ? out.lo[LAM_Z] : lam_round_down(out.lo[LAM_Z], g.tile[LAM_Z])),
        .x_blocks = (int32_t)lam_div_up(lam_box_extent(out, LAM_X), g.tile[LAM_X]),
        .y_blocks = (int32_t)lam_div_up(lam_box_extent(out, LAM_Y), g.tile[LAM_Y]),
    };
    const int64_t z_blocks = lam_div_up(out.hi[LAM_Z] - p.z0, g.tile[LAM_Z]);
    const int64_t views = batch_views(
        &call->march, view_floats(adjoint, g.strip_bits, lam_rays_depth(&adjoint->rays, &call->march)));

    for (int64_t first = in.lo[LAM_VIEW]; first < in.hi[LAM_VIEW]; first += views) {
        const lam_box batch = batch_of(adjoint, out, first, lam_min(first + views, in.hi[LAM_VIEW]));
        const int64_t rows = lam_box_extent(batch, LAM_ROW), count = lam_box_extent(batch, LAM_VIEW);
        /* A footprint keeps one row of a detector that it misses. */
        if (rows == 1 && op->in.size[LAM_ROW] > 1 && p.sums.start == RAY_FROM_OUTPUT)
            continue;
        p.held = lam_region_of(batch);
        p.strip_floats = (int32_t)((rows + 2L * ADJOINT_RIM) << g.strip_bits);
        p.view_floats = (int32_t)view_floats(adjoint, g.strip_bits, rows);
        p.brick_floats = p.view_floats * count;
        const int64_t pack_blocks =
            lam_div_up(p.held.x1 + is_slices(adjoint), RAY_PACK_WIDTH) * count *
            (is_slices(adjoint) ? z_blocks : lam_div_up(rows + 2L * ADJOINT_RIM, RAY_BRICK));
        LAM_TRY(lam_rays_pack(call, (lam_launch){&g.pack, pack_blocks, &p, sizeof p}, err));
        LAM_TRY(
            lam_rays_sum(call, (lam_launch){&g.sum, z_blocks * p.x_blocks * p.y_blocks, &p, sizeof p}, err));
        p.sums.start = RAY_FROM_OUTPUT;
    }
    return LAM_OK;
}

static void adjoint_release(lam_op *op)
{
    struct adjoint *adjoint = (struct adjoint *)op;
    free(adjoint->rays.views);
    lam_footprint_release(&adjoint->footprint);
}

static const lam_op_class adjoint_class = {
    .name = "adjoint",
    .size = sizeof(struct adjoint),
    .accumulates = true,
    .prepare = adjoint_prepare,
    .load = adjoint_load,
    .need = adjoint_need,
    .scratch = adjoint_scratch,
    .cost = adjoint_cost,
    .run = adjoint_run,
    .divide = adjoint_divide,
    .release = adjoint_release,
};

lam_op *lam_ray_adjoint_create(const lam_geometry *geometry, double scale)
{
    return lam_rays_create(&adjoint_class, geometry, scale);
}
