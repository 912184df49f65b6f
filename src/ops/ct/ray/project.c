#include <math.h>
#include <stdlib.h>

#include "ops/ct/ray/project_math.h"
#include "ops/ct/ray/ray.h"
#include "ops/ct/ray/rays.h"

#define MAX_GROUPS 64
#define MAX_PARTS 64

/* The blocks that run at one time cover a team of views and some columns, and share the second-level cache.
 */
#define MAX_TEAM 16

/* A half-open range of the volume's planes. */
typedef struct planes {
    int32_t lo, hi;
} planes;

struct project {
    lam_rays rays;
    int64_t groups; /* of neighbouring views */
    planes *seen;   /* by group and then by row; one more group stands for all views */
    double drift;   /* see drift_of() */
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

#define KERNEL(name)                                               \
    {                                                              \
        "lam_project_" #name, &lam_module_ray_project, RAY_THREADS \
    }

static const lam_ray_kernels project_gpu[RAY_KINDS] = {
    [RAY_ANY] = {KERNEL(pack), KERNEL(any), 2.5},
    [RAY_UPRIGHT] = {KERNEL(pack), KERNEL(any), 2.5},
    [RAY_SLICES] = {KERNEL(pack), KERNEL(slices), 0.7},
    [RAY_FLAT] = {KERNEL(pack), KERNEL(flat), 1.1},
};

static const lam_ray_kernels *kernels_for(const struct project *project, bool is_cpu)
{
    return &(is_cpu ? lam_project_cpu : project_gpu)[project->rays.kind];
}

static lam_status project_load(const lam_op *op, lam_device *device, lam_error *err)
{
    return lam_rays_load(
        kernels_for((const struct project *)op, lam_device_describe(device)->runs_cpu_kernels), device, err);
}

/* Lays out what is packed for so many rows, which see so many planes. Returns its floats. */
static int64_t lay_out(project_params *p, const struct project *project, int64_t rows, int64_t depth)
{
    const int kind = project->rays.kind;
    p->width = (int32_t)project->rays.op.in.size[LAM_X] + 2;
    p->height = (int32_t)(project->y1 + 1 - project->y0);
    p->pitch = (int32_t)(kind == RAY_SLICES ? RAY_BRICK : kind == RAY_FLAT ? 1 : lam_round_up(depth + 2, 4));
    const int64_t floats = (int64_t)p->width * p->height * p->pitch;
    p->brick_floats = (int32_t)(kind == RAY_SLICES ? floats : RAY_BRICK);
    return floats * (kind == RAY_SLICES ? lam_div_up(rows, RAY_BRICK) : kind == RAY_FLAT ? 2 : 1);
}

/* How far the rays of one view typically lie from the next one's, in columns. */
static double drift_of(const lam_rays *rays)
{
    const int64_t views = rays->op.out.size[LAM_VIEW];
    double turn = 0;
    for (const ray_view *view = rays->views + 1; view < rays->views + views; view++)
        turn +=
            hypotf(view->matrix[0][0] - view[-1].matrix[0][0], view->matrix[0][1] - view[-1].matrix[0][1]);
    return turn / (double)lam_max(views - 1, 1) *
           (double)lam_max(rays->op.in.size[LAM_X], rays->op.in.size[LAM_Y]) / 3;
}

/* Of a block's 2^`bits` lines of rays, gives to views as many bits as make its band of a plane narrowest. */
static int32_t best_view_bits(const struct project *project, int32_t bits, int64_t views)
{
    int32_t best = 0;
    while (best < lam_min(bits, lam_rays_bits(views)) &&
           project->drift * (1 << best) < 0.6 * (1 << (bits - best)))
        best++;
    return best;
}

/* Shares the views from `first` to `end` among blocks of so many rays, and returns how many. */
static int64_t lay_blocks(project_params *p, const struct project *project, int rays, int64_t first,
                          int64_t end)
{
    const int64_t columns = p->sums.out.x1 - p->sums.out.x0, rows = p->sums.out.z1 - p->sums.out.z0;
    p->first_view = (int32_t)first;
    p->end_view = (int32_t)end;
    p->row_bits = lam_rays_bits(p->kind == RAY_SLICES ? RAY_BRICK : lam_min(rows, RAY_BRICK));
    const int32_t bits = lam_rays_bits(rays) - p->row_bits;
    p->column_bits =
        (int32_t)lam_min(lam_rays_bits(columns), bits - best_view_bits(project, bits, end - first));
    p->view_bits = bits - p->column_bits;
    p->column_blocks = (int32_t)lam_div_up(columns, 1 << p->column_bits);

    const int64_t view_blocks = lam_div_up(end - first, 1 << p->view_bits);
    p->teams = (int32_t)lam_div_up(view_blocks, MAX_TEAM);
    p->team = (int32_t)lam_div_up(view_blocks, p->teams);
    return (int64_t)p->team * p->column_blocks * p->teams * lam_div_up(rows, 1 << p->row_bits);
}

/* ---- The operation ---- */

static lam_status project_prepare(lam_op *op, lam_error *err)
{
    struct project *project = (struct project *)op;
    const lam_geometry *geometry = project->rays.geometry;
    LAM_TRY(lam_rays_prepare(&project->rays, geometry->volume, geometry->sinograms, err));
    LAM_TRY(find_seen(project, err));
    project->drift = drift_of(&project->rays);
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

static int64_t project_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    const struct project *project = (const struct project *)op;
    const int64_t floats =
        lay_out(&(project_params){0}, project, lam_min(march->stride, lam_box_extent(march->out, LAM_ROW)),
                lam_rays_depth(&project->rays, march));
    return floats > LAM_RAYS_MAX_FLOATS ? LAM_RAYS_TOO_BIG : floats * (int64_t)sizeof(float);
}

/* In this part. To set a ray up costs about as much as 20 steps. */
static double ray_cost(const struct project *project, const lam_device_info *device)
{
    const int64_t *size = project->rays.op.in.size;
    const double steps = (double)lam_max(lam_max(size[LAM_X], size[LAM_Y]),
                                         project->rays.kind == RAY_ANY ? project->rays.reach : 0);
    return (steps * (double)(project->y1 - project->y0) / (double)(size[LAM_Y] + 1) + 20) *
           kernels_for(project, !device->is_gpu)->cost;
}

static double project_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const struct project *project = (const struct project *)op;
    const double rows = lam_rays_planes(
        march, project->rays.kind == RAY_SLICES ? RAY_BRICK : lam_min(op->out.size[LAM_ROW], 8));
    const double calls = (double)lam_div_up(lam_box_extent(march->out, LAM_ROW), march->stride);
    return (double)lam_box_area(march->out) * rows * ray_cost(project, device) +
           calls * 3 * (double)project_scratch(op, march, device);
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
        .cells = lam_region_of((lam_box){{-1, project->y0, project->rays.kind == RAY_FLAT ? 0 : z.lo - 1},
                                         {op->in.size[LAM_X], project->y1, z.hi}}),
        .sums = lam_rays_sums(call),
        .is_last = project->y1 == op->in.size[LAM_Y],
        .scale = (float)project->rays.scale,
    };
    const int64_t rows = lam_box_extent(out, LAM_ROW), floats = lay_out(&p, project, rows, z.hi - z.lo);
    assert(floats * (int64_t)sizeof(float) <= call->scratch.bytes);
    const lam_ray_kernels *kernels = kernels_for(project, call->device->runs_cpu_kernels);
    const int64_t bricks = lam_div_up(p.kind == RAY_SLICES ? rows : p.pitch, RAY_BRICK);
    const int64_t pack_blocks = lam_div_up(p.width, PROJECT_PACK_WIDTH) * p.height * bricks;
    LAM_TRY(lam_rays_pack(call, (lam_launch){&kernels->pack, pack_blocks, &p, sizeof p}, err));

    const int rays =
        call->device->runs_cpu_kernels ? PROJECT_CPU_RAYS : RAY_THREADS * (p.kind == RAY_SLICES ? 4 : 1);
    const double launches =
        ceil((double)lam_box_voxels(out) * ray_cost(project, call->device) / LAM_RAYS_LAUNCH_COST);
    const int64_t share = lam_div_up(lam_box_extent(out, LAM_VIEW), (int64_t)launches);
    const int64_t views = share > 32 ? lam_round_up(share, 16) : share; /* whole blocks, as a rule */
    for (int64_t view = out.lo[LAM_VIEW]; view < out.hi[LAM_VIEW]; view += views) {
        const int64_t blocks = lay_blocks(&p, project, rays, view, lam_min(view + views, out.hi[LAM_VIEW]));
        LAM_TRY(lam_rays_sum(call, (lam_launch){&kernels->sum, blocks, &p, sizeof p}, err));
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
