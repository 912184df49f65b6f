/* Multiplies by a sphere, or by one whose radius depends on direction. Identical bytes on every back end. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ops/mask/mask_cpu.h"
#include "ops/mask/mask_launch.h"
#include "ops/registry.h"
#include "stream/table.h"

/* Far beyond any voxel, and far enough below float's end that sums of radii stay finite. */
#define MOST_LENGTH 1e30

struct mask {
    lam_op op;
    double radius, center[3], soft;
    char *map_path;
    int edge;
    bool is_stack;

    float *map;
    mask_shape shape;
};

static const char *const edge_names[] = {[MASK_GAUSS] = "gauss", [MASK_COSINE] = "cosine", NULL};

static const lam_option options[] = {
    {"radius", LAM_OPTION_REAL, offsetof(struct mask, radius), NULL, 0, MOST_LENGTH, .placeholder = "R",
     .help = "in voxels; all within it is kept as it is"},
    {"radius-map", LAM_OPTION_TEXT, offsetof(struct mask, map_path), .placeholder = "FILE",
     .takes_array = true,
     .help = "an image of radii in place of R: rows run from +z to -z, columns from +x round through +y"},
    {"center", LAM_OPTION_REALS, offsetof(struct mask, center), NULL, -LAM_MAX_AXIS, LAM_MAX_AXIS,
     .placeholder = "X,Y[,Z]", .is_per_axis = true,
     .help = "in voxels from 0, fractions too; by default n div 2 on each axis"},
    {"soft", LAM_OPTION_REAL, offsetof(struct mask, soft), "0", 0, MOST_LENGTH, .placeholder = "S",
     .help = "the width of the edge beyond R, in voxels; 0 gives a ramp of one voxel"},
    {"edge", LAM_OPTION_CHOICE, offsetof(struct mask, edge), "gauss", .choices = edge_names,
     .placeholder = "SHAPE", .help = "how a soft edge falls: to 1/e at R + S, or to zero there"},
    {"stack", LAM_OPTION_FLAG, offsetof(struct mask, is_stack),
     .help = "treat each section as an image of its own, with one mask for all"},
    {0},
};

/* ---- The shape ---- */

static lam_status place_center(struct mask *mask, lam_error *err)
{
    const int64_t *size = mask->op.in.size;
    mask_shape *shape = &mask->shape;
    if (!isnan(mask->center[LAM_X]) && isnan(mask->center[LAM_Y]) && size[LAM_Y] > 1)
        return lam_fail(err, LAM_ERR_USAGE, "--center needs X,Y or X,Y,Z, such as --center 100,120.5,40");

    shape->is_flat = mask->is_stack || size[LAM_Z] == 1;
    for (int axis = 0; axis < (shape->is_flat ? 2 : 3); axis++) {
        if (isnan(mask->center[axis]))
            mask->center[axis] = floor((double)size[axis] / 2);
        const double whole = rint(mask->center[axis]), fraction = mask->center[axis] - whole;
        if ((double)(size[axis] - 1) - whole > LAM_MAX_AXIS)
            return lam_fail(err, LAM_ERR_USAGE,
                            "--center: %c is more than %" PRId64 " voxels from the far side; move it closer",
                            "xyz"[axis], LAM_MAX_AXIS);
        shape->center[axis] = (int32_t)whole;
        shape->fraction[axis] = fabs(fraction) < 1e-15 ? 0 : (float)fraction; /* its square must be normal */
    }
    if (shape->is_flat)
        mask->center[LAM_Z] = NAN;
    return LAM_OK;
}

/* Gives the least and the greatest radius. */
static lam_status read_map(struct mask *mask, double range[2], lam_error *err)
{
    lam_table *table = &mask->op.table;
    LAM_TRY(lam_table_read(mask->map_path, &mask->map, &table->shape, err));
    table->values = mask->map;
    table->is_texture = true;

    const int64_t columns = table->shape.size[LAM_X], rows = table->shape.size[LAM_Y];
    mask->shape.map_size[0] = (int32_t)columns;
    mask->shape.map_size[1] = (int32_t)rows;
    range[0] = MOST_LENGTH;
    range[1] = 0;
    for (int64_t i = 0; i < columns * rows; i++) {
        if (!isfinite(mask->map[i]) || mask->map[i] < 0)
            return lam_fail(err, LAM_ERR_DATA,
                            "%s: the value at row %" PRId64 ", column %" PRId64
                            " is %g; every radius must be finite and not negative",
                            mask->map_path, i / columns, i % columns, mask->map[i]);
        mask->map[i] = fminf(mask->map[i], (float)MOST_LENGTH);
        range[0] = fmin(range[0], mask->map[i]);
        range[1] = fmax(range[1], mask->map[i]);
    }
    return LAM_OK;
}

static void set_edge(struct mask *mask, const double range[2])
{
    mask_shape *shape = &mask->shape;
    shape->edge = mask->soft > 0 ? mask->edge : MASK_RAMP;
    const double width = mask->soft > 0 ? fmax(mask->soft, 1 / MOST_LENGTH) : 1;
    const bool is_gauss = shape->edge == MASK_GAUSS;
    shape->per_width = (float)((is_gauss ? sqrt(M_LOG2E) : 1) / width);
    if (!is_gauss && (float)width * shape->per_width < 1) /* so that m is zero at R + S itself */
        shape->per_width = nextafterf(shape->per_width, INFINITY);

    /* The bounds meet L^2 as a single float, so they leave room for its rounding. */
    const double reach = (is_gauss ? MASK_GAUSS_END : 1.0) / shape->per_width;
    shape->inner2 = (float)fmin(pow(range[0], 2) * (1 - 1e-6), MOST_LENGTH);
    shape->outer2 = (float)fmin(pow(range[1] + reach, 2) * (1 + 1e-6), MOST_LENGTH);
}

static lam_status mask_prepare(lam_op *op, lam_error *err)
{
    struct mask *mask = (struct mask *)op;
    if (isnan(mask->radius) && !mask->map_path)
        return lam_fail(err, LAM_ERR_USAGE, "mask needs a size; give --radius R or --radius-map FILE");
    if (!isnan(mask->radius) && mask->map_path)
        return lam_fail(err, LAM_ERR_USAGE, "--radius and --radius-map both set the size; give one");
    if (mask->map_path && !*mask->map_path)
        return lam_fail(err, LAM_ERR_USAGE, "--radius-map: the file name is empty");
    LAM_TRY(place_center(mask, err));

    double range[2] = {mask->radius, mask->radius};
    if (mask->map_path)
        LAM_TRY(read_map(mask, range, err));
    else
        mask->shape.radius = (mask_pair){(float)mask->radius, (float)(mask->radius - (float)mask->radius)};
    set_edge(mask, range);

    op->out.is_stack = op->in.is_stack || mask->is_stack;
    op->is_light = !mask->map_path;
    return LAM_OK;
}

static void mask_release(lam_op *op)
{
    free(((struct mask *)op)->map);
}

static lam_box mask_need(const lam_op *op, lam_box out)
{
    (void)op;
    return out;
}

/* ---- On the device ---- */

extern const lam_module lam_module_mask;

static const lam_kernel *kernel_for(const lam_op *op, const lam_device_info *device, bool has_texture)
{
    static const lam_kernel sphere = {"lam_mask_sphere", &lam_module_mask, MASK_THREADS};
    static const lam_kernel sampled = {"lam_mask_sampled", &lam_module_mask, MASK_THREADS};
    static const lam_kernel loaded = {"lam_mask_loaded", &lam_module_mask, MASK_THREADS};
    if (device->runs_cpu_kernels)
        return &lam_mask_cpu_kernel;
    return !op->table.values ? &sphere : has_texture ? &sampled : &loaded;
}

static lam_status mask_load(const lam_op *op, lam_device *device, lam_error *err)
{
    const lam_device_info *info = lam_device_describe(device);
    return lam_kernel_load(device, kernel_for(op, info, lam_texture_fits(info, &op->table.shape)), err);
}

static int64_t blocks_in_plane(lam_box box, const lam_device_info *device)
{
    if (!device->runs_cpu_kernels)
        return lam_div_up(lam_box_area(box) / 4, MASK_THREADS);
    return lam_div_up(lam_box_extent(box, LAM_X), MASK_CPU_COLUMNS) *
           lam_div_up(lam_box_extent(box, LAM_Y), MASK_CPU_ROWS);
}

static lam_status mask_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    lam_box box = lam_box_with(call->out, LAM_X, lam_round_down(call->out.lo[LAM_X], LAM_VIEW_ALIGN),
                               lam_round_up(call->out.hi[LAM_X], LAM_VIEW_ALIGN));
    mask_params p = {((const struct mask *)op)->shape, call->input.view, call->output.view,
                     .plane_blocks = (int32_t)blocks_in_plane(box, call->device)};
    lam_launch launch = {
        .kernel = kernel_for(op, call->device, call->texture != NULL),
        .params = &p,
        .params_bytes = sizeof p,
        .args = {{call->input.span, LAM_READ},
                 {call->output.span, LAM_WRITE},
                 {op->table.values && !call->texture ? call->table : (lam_span){0}, LAM_READ}},
        .texture = call->texture,
    };
    /* A launch ends where either ring wraps, so that kernels step from plane to plane by adding. */
    for (int64_t z = call->out.lo[LAM_Z]; z < call->out.hi[LAM_Z]; z = box.hi[LAM_Z]) {
        const int64_t wrap = lam_min(lam_round_up(z + 1, p.in.depth), lam_round_up(z + 1, p.out.depth));
        box = lam_box_with(box, LAM_Z, z, lam_min(wrap, call->out.hi[LAM_Z]));
        p.box = lam_region_of(box);
        launch.blocks = p.plane_blocks * lam_div_up(lam_box_extent(box, LAM_Z), MASK_PLANES);
        LAM_TRY(lam_queue_launch(call->queue, &launch, err));
    }
    return LAM_OK;
}

const lam_op_class lam_op_mask = {
    .name = "mask",
    .summary = "keep a sphere, regular or not, and fade the rest to zero",
    .help =
        "Multiplies by 1 up to R voxels from the centre, and beyond that by an edge that falls to zero. A "
        "radius map gives each direction its own R. An image gets the section through the centre.",
    .options = options,
    .size = sizeof(struct mask),
    .prepare = mask_prepare,
    .load = mask_load,
    .need = mask_need,
    .run = mask_run,
    .release = mask_release,
};
