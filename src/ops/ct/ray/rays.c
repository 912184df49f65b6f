#include "ops/ct/ray/rays.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* With fewer planes than this, kernels that work on many at once would mostly idle. */
#define FEW_PLANES 4

lam_op *lam_rays_create(const lam_op_class *type, const lam_geometry *geometry, double scale)
{
    lam_rays *rays = (lam_rays *)lam_op_create(type);
    if (rays) {
        rays->geometry = geometry;
        rays->scale = scale;
    }
    return (lam_op *)rays;
}

/* ---- The table ---- */

/* How far the centred coordinates' origin lies from the middle of an axis. */
static double off_middle(int64_t size)
{
    return size % 2 ? 0 : 0.5;
}

/* A cosine of 90 degrees must not make an upright scan look tilted. */
static float tidy(double value, double unit)
{
    return fabs(value) < 1e-11 * unit ? 0.0F : (float)value;
}

/* From three vectors: at the origin, per column and per row. */
static void set_fields(ray_field fields[3], double from[3][3])
{
    const double unit[3] = {fmax(sqrt(lam_dot(from[0], from[0])), 1), sqrt(lam_dot(from[1], from[1])),
                            sqrt(lam_dot(from[2], from[2]))};
    for (int i = 0; i < 3; i++)
        fields[i] =
            (ray_field){tidy(from[0][i], unit[0]), tidy(from[1][i], unit[1]), tidy(from[2][i], unit[2])};
}

/* Returns the origin's w before it is scaled to 1. */
static double set_matrix(ray_view *view, const lam_rays *rays, int64_t index)
{
    const double origin[3] = {rays->centre.x, rays->centre.y, rays->centre.z};
    const double pixel[3] = {rays->centre.column, rays->centre.row, 0};
    double m[3][4];
    lam_geometry_matrix(rays->geometry, index, m);
    for (int row = 0; row < 3; row++)
        m[row][3] += lam_dot(m[row], origin);
    for (int row = 0; row < 3; row++)
        for (int i = 0; i < 4; i++)
            view->matrix[row][i] = (float)((m[row][i] - pixel[row] * m[2][i]) / m[2][3]);
    view->slack = (float)((fabs(m[2][0]) + fabs(m[2][1]) + fabs(m[2][2])) / m[2][3]);
    return m[2][3];
}

/* Sliding the pixels along their rays to the volume keeps a distant source or detector out of the floats. */
static void set_view(ray_view *view, const lam_rays *rays, int64_t index)
{
    const lam_geometry *geometry = rays->geometry;
    const lam_pose *pose = &geometry->poses[index];
    const int64_t columns = geometry->sinograms[LAM_COLUMN], rows = geometry->sinograms[LAM_ROW];
    const double w = set_matrix(view, rays, index);

    double point[3][3], way[3][3] = {{0}}, largest = 0;
    for (int i = 0; i < 3; i++) {
        point[0][i] =
            pose->center[i] + off_middle(columns) * pose->across[i] + off_middle(rows) * pose->up[i];
        point[1][i] = pose->across[i] * w;
        point[2][i] = pose->up[i] * w;
        way[0][i] = pose->source[i];
        if (geometry->is_cone) {
            way[0][i] = (point[0][i] - pose->source[i]) * w;
            way[1][i] = point[1][i];
            way[2][i] = point[2][i];
            point[0][i] = pose->source[i] + way[0][i];
        }
        point[0][i] -= off_middle(geometry->volume[i]);
        largest = fmax(largest, fabs(way[0][i]) + fabs(way[1][i]) * rays->centre.column +
                                    fabs(way[2][i]) * rays->centre.row);
    }
    for (int k = 0; k < 3 && !geometry->is_cone; k++) {
        const double along = lam_dot(point[k], way[0]) / lam_dot(way[0], way[0]);
        for (int i = 0; i < 3; i++)
            point[k][i] -= along * way[0][i];
    }
    for (int k = 0; k < 3; k++)
        for (int i = 0; i < 3; i++)
            way[k][i] /= largest;
    set_fields(view->point, point);
    set_fields(view->way, way);
    view->spread = geometry->is_cone ? (float)(1 / largest) : 0.0F;
}

/* ---- The kind of scan ---- */

static bool is_upright(const ray_view *view, const lam_rays *rays)
{
    const ray_field *way = view->way;
    if (view->point[LAM_X].per_row != 0 || view->point[LAM_Y].per_row != 0)
        return false;

    /* No ray is nearer to z than this test allows: it pits the steepest against the shortest. */
    const double steepest = fabsf(way[LAM_Z].origin) +
                            fabsf(way[LAM_Z].per_column) * (double)rays->centre.column +
                            fabsf(way[LAM_Z].per_row) * (double)rays->centre.row;
    const double across = hypotf(way[LAM_X].per_column, way[LAM_Y].per_column);
    const double shortest =
        across > 0
            ? fabsf(way[LAM_X].origin * way[LAM_Y].per_column - way[LAM_Y].origin * way[LAM_X].per_column) /
                  across
            : hypotf(way[LAM_X].origin, way[LAM_Y].origin);

    /* The kernels' loops over the pixels that one voxel covers must stay short. */
    const double pixel = fminf(fabsf(view->point[LAM_Z].per_row),
                               hypotf(view->point[LAM_X].per_column, view->point[LAM_Y].per_column));
    double nearest = 1 - 2 * view->slack;
    for (int i = 0; i < 3; i++)
        nearest -= fabsf(view->matrix[2][i]) * (double)rays->geometry->volume[i] / 2;
    return steepest < 0.7 * shortest && nearest * pixel > 1.0 / 16;
}

static bool is_level(const ray_view *view, ray_levels levels)
{
    const ray_field z = view->point[LAM_Z];
    return view->spread == 0 && view->way[LAM_Z].origin == 0 && z.per_column == 0 &&
           z.origin == levels.origin && z.per_row == levels.pitch;
}

static bool is_flat(const ray_view *view)
{
    const ray_field z = view->point[LAM_Z], rise = view->way[LAM_Z];
    return z.origin == 0 && z.per_column == 0 && rise.origin == 0 && rise.per_column == 0;
}

static int kind_of(const lam_rays *rays)
{
    const lam_geometry *geometry = rays->geometry;
    const int64_t planes = geometry->volume[LAM_Z], rows = geometry->sinograms[LAM_ROW];
    bool are_flat = planes == 1 && rows == 1, are_upright = lam_min(planes, rows) >= FEW_PLANES,
         are_level = true;
    for (const ray_view *view = rays->views; view < rays->views + geometry->sinograms[LAM_VIEW]; view++) {
        are_flat = are_flat && is_flat(view);
        are_upright = are_upright && is_upright(view, rays);
        are_level = are_level && is_level(view, rays->levels);
    }
    return are_flat ? RAY_FLAT : !are_upright ? RAY_ANY : are_level ? RAY_SLICES : RAY_UPRIGHT;
}

/* ---- The operations ---- */

static int64_t longest_side(const lam_geometry *geometry)
{
    int64_t side = lam_max(geometry->sinograms[LAM_COLUMN], geometry->sinograms[LAM_ROW]);
    for (int i = 0; i < 3; i++)
        side = lam_max(side, geometry->volume[i]);
    return side;
}

lam_status lam_rays_prepare(lam_rays *rays, const int64_t in[3], const int64_t out[3], lam_error *err)
{
    const lam_geometry *geometry = rays->geometry;
    const int64_t views = geometry->sinograms[LAM_VIEW];
    for (int i = 0; i < 3; i++) {
        if (rays->op.in.size[i] != in[i])
            return lam_fail(err, LAM_ERR_INTERNAL, "%s: the input does not have the geometry's size",
                            rays->op.type->name);
        rays->op.out.size[i] = out[i];
    }
    if (longest_side(geometry) > RAY_MAX_SIZE)
        return lam_fail(err, LAM_ERR_USAGE,
                        "a side of %" PRId64 " is too long to trace rays through; bin the data to at most %d",
                        longest_side(geometry), RAY_MAX_SIZE);

    rays->centre =
        (ray_centres){(int32_t)(geometry->volume[LAM_X] / 2), (int32_t)(geometry->volume[LAM_Y] / 2),
                      (int32_t)(geometry->volume[LAM_Z] / 2), (int32_t)(geometry->sinograms[LAM_COLUMN] / 2),
                      (int32_t)(geometry->sinograms[LAM_ROW] / 2)};
    rays->views = calloc(views, sizeof *rays->views);
    if (!rays->views)
        return lam_fail_memory(err, "the geometry");
    for (int64_t view = 0; view < views; view++)
        set_view(&rays->views[view], rays, view);
    rays->op.table =
        (lam_table){(const float *)rays->views, {2, {sizeof(ray_view) / sizeof(float), views, 1}}};
    rays->levels = (ray_levels){rays->views->point[LAM_Z].origin, rays->views->point[LAM_Z].per_row};
    rays->kind = kind_of(rays);
    rays->op.varies = true;
    return LAM_OK;
}

void lam_rays_find_reach(lam_rays *rays)
{
    const lam_box all = lam_box_of(rays->op.out.size);
    rays->reach = 1;
    for (int64_t z = 0; z < all.hi[LAM_Z]; z++) {
        const lam_box need = rays->op.type->need(&rays->op, lam_box_with(all, LAM_Z, z, z + 1));
        rays->reach = lam_max(rays->reach, lam_box_extent(need, LAM_Z));
    }
}

double lam_rays_margin(const lam_rays *rays)
{
    return 0.01 + 1e-5 * (double)longest_side(rays->geometry);
}

double lam_rays_planes(const lam_march *march, int64_t grain)
{
    const int64_t planes = lam_box_extent(march->out, LAM_Z), whole_calls = planes / march->stride;
    return (double)(whole_calls * lam_round_up(march->stride, grain) +
                    lam_round_up(planes % march->stride, grain));
}

int32_t lam_rays_bits(int64_t count)
{
    int32_t bits = 0;
    while (INT64_C(1) << bits < count)
        bits++;
    return bits;
}

lam_status lam_rays_load(const lam_ray_kernels *kernels, lam_device *device, lam_error *err)
{
    LAM_TRY(lam_kernel_load(device, &kernels->pack, err));
    return lam_kernel_load(device, &kernels->sum, err);
}

ray_sums lam_rays_sums(const lam_call *call)
{
    return (ray_sums){call->output.view, lam_region_of(call->out),
                      call->operands[0].buffer ? RAY_FROM_OPERAND : RAY_FROM_ZERO};
}

lam_status lam_rays_pack(const lam_call *call, lam_launch launch, lam_error *err)
{
    const lam_launch whole = {
        launch.kernel, launch.blocks, launch.params, launch.params_bytes,
        .args = {{call->input.span, LAM_READ}, {call->scratch, LAM_WRITE}, {call->table, LAM_READ}}};
    return lam_queue_launch(call->queue, &whole, err);
}

lam_status lam_rays_sum(const lam_call *call, lam_launch launch, lam_error *err)
{
    const lam_launch whole = {launch.kernel, launch.blocks, launch.params, launch.params_bytes,
                              .args = {{call->scratch, LAM_READ},
                                       {call->table, LAM_READ},
                                       {call->output.span, LAM_READ | LAM_WRITE},
                                       {call->operands[0], LAM_READ}}};
    return lam_queue_launch(call->queue, &whole, err);
}
