/* The modified 3-D Shepp-Logan phantom, with Gaussian noise. Identical bytes on every back end. */
#include <math.h>
#include <string.h>

#include "core/angle.h"
#include "gpu/cpu_kernel.h"
#include "ops/phantom/phantom_math.h"
#include "ops/registry.h"

struct phantom {
    lam_op op;
    int64_t size[3], seed;
    double noise;
    phantom_params params;
};

static const lam_option options[] = {
    {"size", LAM_OPTION_INTEGERS, offsetof(struct phantom, size), NULL, 1, LAM_MAX_AXIS,
     .placeholder = "X,Y,Z", .is_per_axis = true,
     .help = "in voxels, and required; one number gives a cube, two an image"},
    {"noise", LAM_OPTION_REAL, offsetof(struct phantom, noise), "0", 0, 1e30, .placeholder = "SIGMA",
     .help = "standard deviation of the Gaussian noise to add"},
    {"seed", LAM_OPTION_INTEGER, offsetof(struct phantom, seed), "0", .placeholder = "N",
     .help = "chooses the noise; one seed and size always give the same"},
    {0},
};

/* Shepp and Logan's head with Toft's higher contrast, given depth. Each is turned about z alone. */
static const struct shape {
    int tenths;
    double radius[3], center[3], turn_degrees;
} shapes[PHANTOM_ELLIPSOIDS] = {
    {10, {0.69, 0.92, 0.81}, {0, 0, 0}, 0},        {-8, {0.6624, 0.874, 0.78}, {0, -0.0184, 0}, 0},
    {-2, {0.11, 0.31, 0.22}, {0.22, 0, 0}, -18},   {-2, {0.16, 0.41, 0.28}, {-0.22, 0, 0}, 18},
    {1, {0.21, 0.25, 0.41}, {0, 0.35, -0.15}, 0},  {1, {0.046, 0.046, 0.05}, {0, 0.1, 0.25}, 0},
    {1, {0.046, 0.046, 0.05}, {0, -0.1, 0.25}, 0}, {1, {0.046, 0.023, 0.05}, {-0.08, -0.605, 0}, 0},
    {1, {0.023, 0.023, 0.02}, {0, -0.606, 0}, 0},  {1, {0.023, 0.046, 0.02}, {0.06, -0.605, 0}, 0},
};

/* Completes the square in xx dx^2 + 2 xy dx dy + yy dy^2 + zz dz^2 <= 1. */
static phantom_ellipsoid solve_for_rows(const struct shape *shape)
{
    const double c = cos(shape->turn_degrees * LAM_DEGREE), s = sin(shape->turn_degrees * LAM_DEGREE);
    const double a = pow(shape->radius[0], -2), b = pow(shape->radius[1], -2), zz = pow(shape->radius[2], -2);
    const double xx = a * c * c + b * s * s, xy = (a - b) * c * s, yy = a * s * s + b * c * c;
    return (phantom_ellipsoid){
        .x = (float)shape->center[0],
        .y = (float)shape->center[1],
        .z = (float)shape->center[2],
        .shear = (float)(xy / xx),
        .width2 = (float)(1 / xx),
        .fall_y = (float)((yy - xy * xy / xx) / xx),
        .fall_z = (float)(zz / xx),
        .tenths = shape->tenths,
    };
}

LAM_INLINE void fill_row(const phantom_params *p, float *row, int32_t x0, int32_t count, int32_t y, int32_t z)
{
    const int32_t columns = p->size[0];
    const float per_column = p->per_size[0];
    int32_t tenths[PHANTOM_BLOCK_COLUMNS];
    memset(tenths, 0, count * sizeof tenths[0]);
    for (int i = 0; i < PHANTOM_ELLIPSOIDS; i++) {
        const phantom_chord chord =
            phantom_cross(p->ellipsoids[i], phantom_position(y, p->size[1], p->per_size[1]),
                          phantom_position(z, p->size[2], p->per_size[2]));
        if (chord.half_length2 < 0)
            continue;
        for (int32_t x = 0; x < count; x++)
            tenths[x] += phantom_tenths(chord, phantom_position(x0 + x, columns, per_column));
    }
    for (int32_t x = 0; x < count; x++)
        row[x] = phantom_density(tenths[x]);
}

/* In one loop, the chain of dependent instructions would be too long for iterations to overlap. */
LAM_INLINE void add_noise(const phantom_params *p, float *row, uint64_t first_index, int32_t count)
{
    uint32_t a[PHANTOM_BLOCK_COLUMNS], b[PHANTOM_BLOCK_COLUMNS];
    for (int32_t x = 0; x < count; x++) {
        const phantom_bits bits = phantom_random(first_index + x, p->seed_low, p->seed_high);
        a[x] = bits.a;
        b[x] = bits.b;
    }
    const float sigma = p->sigma;
    for (int32_t x = 0; x < count; x++)
        row[x] = lam_fma(sigma, phantom_gaussian((phantom_bits){a[x], b[x]}), row[x]);
}

LAM_INLINE void fill_block(const lam_block *block)
{
    const phantom_params *p = block->params;
    const lam_region part = phantom_block_region(p->out, (int32_t)block->index);
    for (int32_t y = part.y0; y < part.y1; y++) {
        float *row = (float *)block->spans[0] + lam_view_offset(p->view, part.x0, y, part.z0);
        fill_row(p, row, part.x0, part.x1 - part.x0, y, part.z0);
        if (p->sigma > 0)
            add_noise(p, row, phantom_row_index(y, part.z0, p->size[0], p->size[1]) + part.x0,
                      part.x1 - part.x0);
    }
}

LAM_CPU_KERNEL(fill_block)

extern const lam_module lam_module_phantom;

static const lam_kernel kernel = {
    .name = "lam_phantom",
    .module = &lam_module_phantom,
    .threads = PHANTOM_THREADS,
    .cpu = LAM_CPU_VARIANTS(fill_block),
};

static lam_status phantom_prepare(lam_op *op, lam_error *err)
{
    struct phantom *phantom = (struct phantom *)op;
    int64_t *size = phantom->size;
    if (!size[LAM_X])
        return lam_fail(err, LAM_ERR_USAGE, "phantom needs a size, such as --size 256,256,128");
    if (!size[LAM_Y])
        size[LAM_Y] = size[LAM_Z] = size[LAM_X];
    size[LAM_Z] = lam_max(size[LAM_Z], 1);
    if (lam_volume_check_size(size, "--size", err)) {
        if (err)
            err->status = LAM_ERR_USAGE;
        return LAM_ERR_USAGE;
    }
    op->out = (lam_volume){.size = {size[LAM_X], size[LAM_Y], size[LAM_Z]}, .dtype = LAM_F32};

    phantom_params *p = &phantom->params;
    for (int i = 0; i < PHANTOM_ELLIPSOIDS; i++)
        p->ellipsoids[i] = solve_for_rows(&shapes[i]);
    for (int axis = 0; axis < 3; axis++) {
        p->size[axis] = (int32_t)size[axis];
        p->per_size[axis] = 1.0F / (float)size[axis];
    }
    p->sigma = (float)phantom->noise;
    p->seed_low = (uint32_t)phantom->seed;
    p->seed_high = (uint32_t)(phantom->seed >> 32);
    return LAM_OK;
}

static lam_status phantom_load(const lam_op *op, lam_device *device, lam_error *err)
{
    (void)op;
    return lam_kernel_load(device, &kernel, err);
}

static lam_status phantom_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    phantom_params p = ((const struct phantom *)op)->params;
    p.view = call->output.view;
    p.out = lam_region_of(call->out);
    const lam_launch launch = {
        .kernel = &kernel,
        .blocks =
            lam_box_extent(call->out, LAM_Z) * phantom_blocks_across(p.out) * phantom_blocks_down(p.out),
        .params = &p,
        .params_bytes = sizeof p,
        .args = {{call->output.span, LAM_WRITE}},
    };
    return lam_queue_launch(call->queue, &launch, err);
}

const lam_op_class lam_op_phantom = {
    .name = "phantom",
    .summary = "make a Shepp-Logan test volume, with noise if wanted",
    .help =
        "Ten ellipsoids that mimic a head, with values from 0 to 1, stretched to fill the volume. A single "
        "plane is the central section.",
    .options = options,
    .size = sizeof(struct phantom),
    .prepare = phantom_prepare,
    .load = phantom_load,
    .run = phantom_run,
};
