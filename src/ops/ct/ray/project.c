#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/ct/ray/cpu.h"
#include "ops/ct/ray/project_math.h"
#include "ops/ct/ray/ray.h"
#include "ops/ct/ray/rays.h"

#define MAX_GROUPS 64
#define MAX_PARTS 64

/* A half-open range of the volume's planes. */
typedef struct planes {
    int32_t lo, hi;
} planes;

struct project {
    lam_rays rays;
    int64_t groups; /* of neighbouring views */
    planes *seen;   /* by group and then by row; one more group stands for all views */
    int64_t y0, y1; /* the cells of this part; the first of all is -1, between the zeros and the volume */
};

/* ---- What the rays see ---- */

static planes join(planes a, planes b)
{
    return (planes){a.lo < b.lo ? a.lo : b.lo, a.hi > b.hi ? a.hi : b.hi};
}

static int32_t plane_within(double z, int64_t lo, int64_t hi)
{
    return (int32_t)(z > (double)hi ? (double)hi : z > (double)lo ? z : (double)lo);
}

/* The rays of row r fill the plane (m[1] - r m[2]) . p = 0, whose height is extreme at the volume's corners.
 */
static void add_view(planes *seen, const lam_rays *rays, int64_t view)
{
    const int64_t *size = rays->geometry->volume, rows = rays->geometry->sinograms[LAM_ROW];
    const double middle[3] = {(double)(size[LAM_X] - 1) / 2, (double)(size[LAM_Y] - 1) / 2, 0};
    const double margin = lam_rays_margin(rays);
    double m[3][4];
    lam_geometry_matrix(rays->geometry, view, m);
    const bool turns_vertical = !(m[1][2] * (m[1][2] - (double)(rows - 1) * m[2][2]) > 0);

    for (int64_t row = 0; row < rows; row++) {
        double n[4];
        for (int i = 0; i < 4; i++)
            n[i] = m[1][i] - (double)row * m[2][i];
        const double per_z = 1 / n[2], z = -(lam_dot(n, middle) + n[3]) * per_z;
        const double half =
            (fabs(n[0]) * (middle[0] + 1 + margin) + fabs(n[1]) * (middle[1] + 1 + margin)) * fabs(per_z) +
            margin;
        const planes crossed = {plane_within(z - half, 0, size[LAM_Z] - 1),
                                plane_within(z + half + 2, 1, size[LAM_Z])};
        seen[row] = join(seen[row], turns_vertical ? (planes){0, (int32_t)size[LAM_Z]} : crossed);
    }
}

static int64_t group_of(const struct project *project, int64_t view)
{
    return view * project->groups / project->rays.geometry->sinograms[LAM_VIEW];
}

static lam_status find_seen(struct project *project, lam_error *err)
{
    const int64_t views = project->rays.geometry->sinograms[LAM_VIEW],
                  rows = project->rays.geometry->sinograms[LAM_ROW];
    project->groups = lam_min(views, MAX_GROUPS);
    const int64_t count = project->groups * rows;
    planes *seen = project->seen = calloc(count + rows, sizeof *seen);
    if (!seen)
        return lam_fail_memory(err, "the geometry");
    for (int64_t i = 0; i < count + rows; i++)
        seen[i].lo = INT32_MAX;
    for (int64_t view = 0; view < views; view++)
        add_view(seen + group_of(project, view) * rows, &project->rays, view);
    for (int64_t group = 0; group < project->groups; group++)
        for (int64_t row = 0; row < rows; row++)
            seen[count + row] = join(seen[count + row], seen[group * rows + row]);
    return LAM_OK;
}

/* What two rows see in the views of `out`. Each view's planes move one way only, so no row between them sees
 * more. */
static planes seen_by(const struct project *project, lam_box out, int64_t row, int64_t other_row)
{
    const int64_t rows = project->rays.geometry->sinograms[LAM_ROW];
    int64_t first = group_of(project, out.lo[LAM_VIEW]), last = group_of(project, out.hi[LAM_VIEW] - 1);
    if (last - first + 1 == project->groups)
        first = last = project->groups;
    planes seen = {INT32_MAX, 0};
    for (int64_t group = first; group <= last; group++)
        seen = join(seen, join(project->seen[group * rows + row], project->seen[group * rows + other_row]));
    return seen;
}

static lam_box slab(const struct project *project, planes z)
{
    const lam_box box = {{0, project->y0, z.lo}, {project->rays.op.in.size[LAM_X], project->y1 + 1, z.hi}};
    return lam_box_intersect(box, lam_box_of(project->rays.op.in.size));
}

/* Where planes fall as rows rise, the rows before and after `out` count too, since need() may not move back.
 */
static lam_box project_need(const lam_op *op, lam_box out)
{
    const struct project *project = (const struct project *)op;
    return slab(project, (planes){seen_by(project, out, out.lo[LAM_ROW], op->out.size[LAM_ROW] - 1).lo,
                                  seen_by(project, out, 0, out.hi[LAM_ROW] - 1).hi});
}

/* ---- Kernels ---- */

extern const lam_module lam_module_ray_project;

static const lam_kernel pack_gpu = {"lam_project_pack", &lam_module_ray_project, RAY_PACK_THREADS};

static bool is_slices(const struct project *project)
{
    return project->rays.kind == RAY_SLICES;
}

static bool is_flat(const struct project *project)
{
    return project->rays.kind == RAY_FLAT;
}

static const lam_kernel *packer_for(const lam_device_info *device)
{
    return device->runs_cpu_kernels ? &lam_project_pack_cpu : &pack_gpu;
}

/* The least power of 2 that holds `count`, up to `most`. */
static int32_t bits_for(int64_t count, int32_t most)
{
    int32_t bits = 0;
    while (bits < most && INT64_C(1) << bits < count)
        bits++;
    return bits;
}

typedef struct tracer {
    lam_kernel kernel;
    int32_t ray_bits, view_bits,
        team; /* the rays in a block, and the most views among them, as powers of 2 */
} tracer;

static tracer tracer_for(const struct project *project, const lam_device_info *device)
{
    if (device->runs_cpu_kernels)
        return (tracer){is_slices(project) ? lam_project_slices_cpu
                        : is_flat(project) ? lam_project_flat_cpu
                                           : lam_project_rays_cpu,
                        PROJECT_CPU_BITS, 2, 4};
    static _Thread_local char name[64];
    int threads = 256, run = 4, view_bits = 1, team = 4;
    if (getenv("LAMELLA_TUNE_PROJECT"))
        sscanf(getenv("LAMELLA_TUNE_PROJECT"), "%d,%d,%d,%d", &threads, &run, &view_bits, &team);
    snprintf(name, sizeof name, "lam_project_%s_%d_%d",
             is_slices(project) ? "slices"
             : is_flat(project) ? "flat"
                                : "rays",
             threads, run);
    return (tracer){{name, &lam_module_ray_project, threads},
                    bits_for(threads, 10) + (is_slices(project) ? 2 : 0),
                    view_bits,
                    team};
}

static lam_status project_load(const lam_op *op, lam_device *device, lam_error *err)
{
    const tracer t = tracer_for((const struct project *)op, lam_device_describe(device));
    LAM_TRY(lam_kernel_load(device, packer_for(lam_device_describe(device)), err));
    return lam_kernel_load(device, &t.kernel, err);
}

/* ---- The operation ---- */

static lam_status project_prepare(lam_op *op, lam_error *err)
{
    struct project *project = (struct project *)op;
    const lam_geometry *geometry = project->rays.geometry;
    LAM_TRY(lam_rays_prepare(&project->rays, geometry->volume, geometry->sinograms, err));
    LAM_TRY(find_seen(project, err));
    project->y0 = -1;
    project->y1 = geometry->volume[LAM_Y];
    lam_rays_find_reach(&project->rays);
    op->max_parts = (int)lam_min(geometry->volume[LAM_Y], MAX_PARTS);
    op->plane_grain = RAY_BRICK;
    return LAM_OK;
}

static void project_divide(lam_op *part, int index, int count)
{
    struct project *project = (struct project *)part;
    project->y0 = index ? part->in.size[LAM_Y] * index / count : -1;
    project->y1 = part->in.size[LAM_Y] * (index + 1) / count;
}

/* Lays out what is packed for so many rows, which see so many planes. Returns the number of bricks. */
static int64_t lay_out(project_params *p, const struct project *project, int64_t rows, int64_t depth)
{
    p->width = (int32_t)project->rays.op.in.size[LAM_X] + 2;
    p->height = (int32_t)(project->y1 + 1 - project->y0);
    p->pitch = (int32_t)(is_slices(project) ? RAY_BRICK : is_flat(project) ? 1 : lam_round_up(depth + 2, 4));
    p->brick_floats = (int32_t)(is_slices(project) ? (int64_t)p->width * p->height * RAY_BRICK : RAY_BRICK);
    return lam_div_up(is_slices(project) ? rows : p->pitch, RAY_BRICK);
}

static int64_t project_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    const struct project *project = (const struct project *)op;
    project_params p;
    const int64_t bricks = lay_out(&p, project, lam_min(march->stride, lam_box_extent(march->out, LAM_ROW)),
                                   lam_rays_depth(&project->rays, march));
    const int64_t floats = (int64_t)p.width * p.height * p.pitch *
                           (is_slices(project) ? bricks
                            : is_flat(project) ? 2
                                               : 1);
    return floats > LAM_RAYS_MAX_FLOATS ? LAM_RAYS_TOO_BIG : floats * (int64_t)sizeof(float);
}

/* Of one ray, in this part. */
static double steps_of(const struct project *project)
{
    const int64_t *size = project->rays.op.in.size;
    return (double)lam_max(size[LAM_X], size[LAM_Y]) * (double)(project->y1 - project->y0) /
           (double)size[LAM_Y];
}

static double project_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const struct project *project = (const struct project *)op;
    const double per_step = device->is_gpu ? (is_slices(project) ? 0.8 : 2.5) : (is_slices(project) ? 1 : 20);
    const int64_t rows = lam_box_extent(march->out, LAM_ROW);
    const double calls = (double)lam_div_up(rows, march->stride);
    const double packed = (double)project_scratch(op, march, device);
    return (double)(lam_box_area(march->out) * rows) * (steps_of(project) + 20) * per_step +
           calls * packed * 2;
}

/* Shares the views from `first` to `end` among blocks, and returns how many. */
static int64_t lay_blocks(project_params *p, tracer t, int64_t first, int64_t end)
{
    const int64_t columns = p->sums.out.x1 - p->sums.out.x0, rows = p->sums.out.z1 - p->sums.out.z0;
    p->first_view = (int32_t)first;
    p->end_view = (int32_t)end;
    p->row_bits = bits_for(p->kind == RAY_SLICES ? RAY_BRICK : rows, bits_for(RAY_BRICK, t.ray_bits));
    p->column_bits = bits_for(columns, t.ray_bits - p->row_bits - bits_for(end - first, t.view_bits));
    p->view_bits = t.ray_bits - p->row_bits - p->column_bits;
    p->column_blocks = (int32_t)lam_div_up(columns, 1 << p->column_bits);
    const int64_t view_blocks = lam_div_up(end - first, 1 << p->view_bits);
    p->teams = (int32_t)lam_div_up(view_blocks, t.team);
    p->team = (int32_t)lam_div_up(view_blocks, p->teams);
    return (int64_t)p->team * p->column_blocks * p->teams * lam_div_up(rows, 1 << p->row_bits);
}

static lam_status project_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct project *project = (const struct project *)op;
    const lam_box out = call->out;
    const planes z = seen_by(project, out, out.lo[LAM_ROW], out.hi[LAM_ROW] - 1);
    project_params p = {
        .centre = project->rays.centre,
        .levels = project->rays.levels,
        .kind = project->rays.kind,
        .input = call->input.view,
        .held = lam_region_of(slab(project, z)),
        .cells = lam_region_of((lam_box){{-1, project->y0, is_flat(project) ? 0 : z.lo - 1},
                                         {op->in.size[LAM_X], project->y1, z.hi}}),
        .sums = lam_rays_sums(call),
        .is_last = project->y1 == op->in.size[LAM_Y],
        .scale = (float)project->rays.scale,
    };
    const int64_t bricks = lay_out(&p, project, lam_box_extent(out, LAM_ROW), z.hi - z.lo);
    const int64_t pack_blocks = lam_div_up(p.width, RAY_PACK_WIDTH) * p.height * bricks;
    LAM_TRY(lam_rays_pack(call, (lam_launch){packer_for(call->device), pack_blocks, &p, sizeof p}, err));

    const tracer t = tracer_for(project, call->device);
    const double updates = (double)lam_box_voxels(out) * steps_of(project);
    const int64_t launches = (int64_t)ceil(updates / LAM_RAYS_LAUNCH_UPDATES);
    const int64_t views = lam_round_up(lam_div_up(lam_box_extent(out, LAM_VIEW), launches), 1 << t.view_bits);
    for (int64_t view = out.lo[LAM_VIEW]; view < out.hi[LAM_VIEW]; view += views) {
        const int64_t blocks = lay_blocks(&p, t, view, lam_min(view + views, out.hi[LAM_VIEW]));
        LAM_TRY(lam_rays_sum(call, (lam_launch){&t.kernel, blocks, &p, sizeof p}, err));
    }
    return LAM_OK;
}

static void project_release(lam_op *op)
{
    struct project *project = (struct project *)op;
    free(project->rays.views);
    free(project->seen);
}

static const lam_op_class project_class = {
    .name = "project",
    .size = sizeof(struct project),
    .accumulates = true,
    .prepare = project_prepare,
    .load = project_load,
    .need = project_need,
    .scratch = project_scratch,
    .cost = project_cost,
    .run = project_run,
    .divide = project_divide,
    .release = project_release,
};

lam_op *lam_ray_project_create(const lam_geometry *geometry, double scale)
{
    return lam_rays_create(&project_class, geometry, scale);
}
