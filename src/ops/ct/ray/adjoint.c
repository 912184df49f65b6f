#include <math.h>
#include <stdlib.h>

#include "ops/ct/footprint.h"
#include "ops/ct/ray/adjoint_math.h"
#include "ops/ct/ray/ray.h"
#include "ops/ct/ray/rays.h"

/* Views in one launch: enough that loading and storing the sums costs little, few enough to stay in a cache.
 */
#define BATCH_VIEWS 128

struct adjoint {
    lam_rays rays;
    lam_footprint footprint;
    double crowding;
};

/* ---- Kernels ---- */

extern const lam_module lam_module_ray_adjoint;

#define KERNEL(name)                                               \
    {                                                              \
        "lam_adjoint_" #name, &lam_module_ray_adjoint, RAY_THREADS \
    }

static const lam_ray_kernels adjoint_gpu[RAY_KINDS] = {
    [RAY_ANY] = {KERNEL(pack), KERNEL(any), 17},
    [RAY_UPRIGHT] = {KERNEL(pack), KERNEL(upright), 3.2},
    [RAY_SLICES] = {KERNEL(pack_slices), KERNEL(slices), 0.8},
    [RAY_FLAT] = {KERNEL(pack), KERNEL(flat), 7},
};

typedef struct gatherer {
    const lam_ray_kernels *kernels;
    int32_t height, depth; /* of a tile */
    int32_t strip_bits;
    double cost; /* of a voxel in a view */
} gatherer;

static gatherer gatherer_for(const struct adjoint *adjoint, const lam_device_info *device)
{
    const int kind = adjoint->rays.kind;
    const bool is_cpu = device->runs_cpu_kernels;
    return (gatherer){
        .kernels = is_cpu ? &lam_adjoint_cpu[kind] : &adjoint_gpu[kind],
        .height = kind == RAY_SLICES && !is_cpu ? ADJOINT_SLICES_HEIGHT : ADJOINT_SIDE,
        .depth = kind == RAY_UPRIGHT && !is_cpu ? ADJOINT_RUN : adjoint->rays.op.plane_grain,
        .strip_bits = kind == RAY_FLAT ? lam_rays_bits(adjoint->rays.op.in.size[LAM_COLUMN])
                      : is_cpu         ? 0
                                       : ADJOINT_STRIP_BITS,
        .cost = (device->is_gpu ? adjoint_gpu : lam_adjoint_cpu)[kind].cost * adjoint->crowding,
    };
}

static lam_status adjoint_load(const lam_op *op, lam_device *device, lam_error *err)
{
    return lam_rays_load(gatherer_for((const struct adjoint *)op, lam_device_describe(device)).kernels,
                         device, err);
}

/* How many times more rays a voxel meets than one of a pixel's size would. Slices have merged their rows. */
static double crowding_of(const lam_rays *rays)
{
    double crowding = 1;
    for (int line = 0; line < (rays->kind == RAY_ANY || rays->kind == RAY_UPRIGHT ? 2 : 1); line++) {
        const float *m = rays->views->matrix[line];
        crowding *= fmaxf(hypotf(hypotf(m[0], m[1]), m[2]), 1);
    }
    return crowding;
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
    adjoint->crowding = crowding_of(&adjoint->rays);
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

static int64_t adjoint_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const struct adjoint *adjoint = (const struct adjoint *)op;
    const int64_t floats =
        view_floats(adjoint, gatherer_for(adjoint, device).strip_bits, lam_rays_depth(&adjoint->rays, march));
    if (floats > LAM_RAYS_MAX_FLOATS)
        return LAM_RAYS_TOO_BIG;
    const int64_t bricks = lam_div_up(lam_min(march->stride, lam_box_extent(march->out, LAM_Z)), RAY_BRICK);
    return floats * (is_slices(adjoint) ? bricks : 1) *
           lam_min(lam_box_extent(march->in, LAM_VIEW), BATCH_VIEWS) * (int64_t)sizeof(float);
}

static double adjoint_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const struct adjoint *adjoint = (const struct adjoint *)op;
    const gatherer g = gatherer_for(adjoint, device);
    const double views = (double)lam_box_extent(march->in, LAM_VIEW);
    const double calls = (double)lam_div_up(lam_box_extent(march->out, LAM_Z), march->stride);
    const double packed = calls * (double)(lam_box_area(march->in) * lam_rays_depth(&adjoint->rays, march));
    return (double)lam_box_area(march->out) * lam_rays_planes(march, g.depth) * (views * g.cost + 8) +
           packed * 8;
}

/* The most views in one launch. */
static int64_t batch_views(gatherer g, lam_box out, int64_t z_blocks)
{
    const double cost = (double)(lam_box_area(out) * z_blocks * g.depth) * g.cost;
    return (int64_t)fmax(fmin(LAM_RAYS_LAUNCH_COST / cost, BATCH_VIEWS), 1);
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
        .z0 = (int32_t)(is_slices(adjoint) ? out.lo[LAM_Z] : lam_round_down(out.lo[LAM_Z], g.depth)),
        .x_blocks = (int32_t)lam_div_up(lam_box_extent(out, LAM_X), ADJOINT_SIDE),
        .y_blocks = (int32_t)lam_div_up(lam_box_extent(out, LAM_Y), g.height),
    };
    const int64_t z_blocks = lam_div_up(out.hi[LAM_Z] - p.z0, g.depth);
    const int64_t views = batch_views(g, out, z_blocks);

    for (int64_t first = in.lo[LAM_VIEW]; first < in.hi[LAM_VIEW]; first += views) {
        const lam_box batch = batch_of(adjoint, out, first, lam_min(first + views, in.hi[LAM_VIEW]));
        const int64_t rows = lam_box_extent(batch, LAM_ROW), count = lam_box_extent(batch, LAM_VIEW);
        /* A footprint keeps one row of a detector that it misses. */
        if (rows == 1 && op->in.size[LAM_ROW] > 1 && p.sums.start == RAY_FROM_OUTPUT)
            continue;
        p.held = lam_region_of(batch);
        p.row_of_cell = p.centre.row - p.held.z0 + ADJOINT_RIM - RAY_MAGIC_BITS;
        p.strip_floats = (int32_t)((rows + 2L * ADJOINT_RIM) << g.strip_bits);
        p.view_floats = (int32_t)view_floats(adjoint, g.strip_bits, rows);
        p.brick_floats = p.view_floats * count;
        assert(p.brick_floats * (is_slices(adjoint) ? z_blocks : 1) * (int64_t)sizeof(float) <=
               call->scratch.bytes);
        const int64_t pack_blocks =
            lam_div_up(p.held.x1 + is_slices(adjoint), ADJOINT_PACK_WIDTH) * count *
            (is_slices(adjoint) ? z_blocks : lam_div_up(rows + 2L * ADJOINT_RIM, RAY_BRICK));
        LAM_TRY(lam_rays_pack(call, (lam_launch){&g.kernels->pack, pack_blocks, &p, sizeof p}, err));
        LAM_TRY(lam_rays_sum(
            call, (lam_launch){&g.kernels->sum, z_blocks * p.x_blocks * p.y_blocks, &p, sizeof p}, err));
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
