#include "ops/ct/back/back.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ct/back/back_shapes.h"
#include "ops/ct/back/variant.h"
#include "ops/ct/footprint.h"

/* A term of a matrix that moves no voxel by more pixels than this, or changes no w by a larger share, is
 * dropped. It stems from rounding in the geometry, and would cost the quicker kernels. */
#define NEGLIGIBLE_PIXELS 5e-4
#define NEGLIGIBLE_SHARE 1e-6

/* Pixels to a voxel, up to which the shadow of a wide tile fits BACK_PITCH. */
#define COARSE_PIXELS 2.05

/* Updates for each processor in one launch: a tenth of a second on a large card. */
#define LAUNCH_UPDATES (INT64_C(1) << 30)

/* Each is a special case of the one before. */
typedef enum stance {
    TILTED,
    UPRIGHT, /* see back_gpu.h */
    LEVEL,   /* see back_math.h */
} stance;

typedef struct back {
    lam_op op;
    lam_back_params params;
    lam_footprint footprint;
    back_matrix *matrices;
    stance stance;
    int64_t pace;   /* the most new rows that a plane needs */
    bool is_thin;   /* most of a deep tile would lie outside the volume */
    bool is_coarse; /* a wide tile's shadow would seldom fit a GPU's stage */
} back;

/* ---- Kernels ---- */

extern const lam_module lam_module_back_tilted, lam_module_back_upright, lam_module_back_level,
    lam_module_back_coarse, lam_module_back_thin;

#define GPU_VARIANT(name, SHAPE)                                                    \
    .kernel = {"lam_back_" #name, &lam_module_back_##name, SHAPE(BACK_THREADS_OF)}, \
    .tile = {SHAPE(BACK_WIDTH_OF), SHAPE(BACK_HEIGHT_OF), SHAPE(BACK_DEPTH_OF)}

static const back_variant gpu_variants[] = {
    [TILTED] = {GPU_VARIANT(tilted, BACK_TILTED), .cost = 1.8},
    [UPRIGHT] = {GPU_VARIANT(upright, BACK_UPRIGHT), .cost = 1.25},
    [LEVEL] = {GPU_VARIANT(level, BACK_LEVEL), .cost = 0.45,
               .lines = {"lam_back_lines", &lam_module_back_level, BACK_LEVEL(BACK_THREADS_OF)}},
};
static const back_variant gpu_coarse = {GPU_VARIANT(coarse, BACK_COARSE), .cost = 2.5};
static const back_variant gpu_thin = {GPU_VARIANT(thin, BACK_THIN), .cost = 3.4};

static back_variant variant_for(const back *b, const lam_device_info *device)
{
    if (device->runs_cpu_kernels && b->stance == LEVEL)
        return b->is_thin ? lam_back_cpu_thin_level : lam_back_cpu_level;
    if (device->runs_cpu_kernels)
        return b->is_thin ? lam_back_cpu_thin : lam_back_cpu_any;
    back_variant variant = b->is_thin ? gpu_thin : b->is_coarse ? gpu_coarse : gpu_variants[b->stance];
    variant.kernel.shared_bytes =
        INT64_C(16) * (variant.lines.name ? BACK_LEVEL_VECTORS
                                          : BACK_SHARED_VECTORS(BACK_STAGE_ROWS(device->shared_bytes)));
    return variant;
}

static lam_status back_load(const lam_op *op, lam_device *device, lam_error *err)
{
    const back_variant variant = variant_for((const back *)op, lam_device_describe(device));
    if (variant.lines.name)
        LAM_TRY(lam_kernel_load(device, &variant.lines, err));
    return lam_kernel_load(device, &variant.kernel, err);
}

/* ---- Preparing ---- */

/* Floats are finest near zero, so the kernels count from the middle. */
static void centered_matrix(const lam_geometry *geometry, int64_t view, double m[3][4])
{
    const int64_t pixel[2] = {geometry->sinograms[LAM_COLUMN] / 2, geometry->sinograms[LAM_ROW] / 2};
    lam_geometry_matrix(geometry, view, m);
    for (int i = 0; i < 3; i++) {
        const int64_t voxel = geometry->volume[i] / 2;
        for (int form = 0; form < 3; form++)
            m[form][3] += m[form][i] * (double)voxel;
    }
    for (int form = 0; form < 2; form++)
        for (int i = 0; i < 4; i++)
            m[form][i] -= m[2][i] * (double)pixel[form];
}

static double half_of(const lam_geometry *geometry, int axis)
{
    return floor((double)geometry->volume[axis] / 2);
}

static double least_w(const lam_geometry *geometry, double m[3][4])
{
    double w = m[2][3];
    for (int axis = 0; axis < 3; axis++)
        w -= fabs(m[2][axis]) * half_of(geometry, axis);
    return w;
}

static stance stance_of(const lam_geometry *geometry, double m[3][4])
{
    const double half[3] = {half_of(geometry, LAM_X), half_of(geometry, LAM_Y), half_of(geometry, LAM_Z)};
    const double nearest = least_w(geometry, m);
    const double pixels = (double)lam_max(geometry->sinograms[LAM_COLUMN], geometry->sinograms[LAM_ROW]);
    if (fabs(m[0][LAM_Z]) * half[LAM_Z] > NEGLIGIBLE_PIXELS * nearest ||
        fabs(m[2][LAM_Z]) * half[LAM_Z] > fmin(NEGLIGIBLE_SHARE, NEGLIGIBLE_PIXELS / pixels) * nearest)
        return TILTED;
    if (geometry->is_cone || geometry->sinograms[LAM_COLUMN] == 1 ||
        fabs(m[0][LAM_X]) + fabs(m[0][LAM_Y]) > BACK_LEVEL_STEP ||
        fabs(m[1][LAM_X]) * half[LAM_X] + fabs(m[1][LAM_Y]) * half[LAM_Y] > NEGLIGIBLE_PIXELS)
        return UPRIGHT;
    return LEVEL;
}

static back_form form_of(const double terms[4])
{
    return (back_form){(float)terms[0], (float)terms[1], (float)terms[2], (float)terms[3]};
}

static int64_t pace_of(const lam_footprint *footprint)
{
    int64_t pace = 1, before = INT32_MAX;
    for (int64_t z = 0; z < footprint->geometry->volume[LAM_Z]; z++) {
        const int64_t end = lam_footprint_need(footprint, (lam_box){{0, 0, z}, {1, 1, z + 1}}).hi[LAM_ROW];
        pace = lam_max(pace, end - before);
        before = end;
    }
    return pace;
}

static lam_status back_prepare(lam_op *op, lam_error *err)
{
    back *b = (back *)op;
    const lam_geometry *geometry = b->params.geometry;
    assert(memcmp(op->in.size, geometry->sinograms, sizeof op->in.size) == 0);
    const int64_t views = geometry->sinograms[LAM_VIEW];
    b->matrices = malloc(views * sizeof *b->matrices);
    if (!b->matrices)
        return lam_fail_memory(err, "the geometry");

    b->stance = LEVEL;
    for (int64_t view = 0; view < views; view++) {
        double m[3][4];
        centered_matrix(geometry, view, m);
        b->stance = (stance)lam_min(b->stance, stance_of(geometry, m));
        b->is_coarse |=
            hypot(m[0][LAM_X], m[0][LAM_Y]) > COARSE_PIXELS * (m[2][3] + least_w(geometry, m)) / 2;
        b->matrices[view] = (back_matrix){form_of(m[0]), form_of(m[1]), form_of(m[2])};
    }
    for (int64_t view = 0; view < views && b->stance != TILTED; view++)
        b->matrices[view].column.z = b->matrices[view].w.z = 0;
    b->is_thin = geometry->volume[LAM_Z] < (b->stance == LEVEL ? 3 : 10);
    LAM_TRY(lam_footprint_init(&b->footprint, geometry, b->params.radius, 0, err));
    b->pace = pace_of(&b->footprint);

    memcpy(op->out.size, geometry->volume, sizeof op->out.size);
    op->table = (lam_table){(const float *)b->matrices, {2, {sizeof *b->matrices / sizeof(float), views, 1}}};
    op->varies = true;
    op->max_parts = b->footprint.groups;
    op->plane_grain = b->is_thin ? 1 : gpu_variants[b->stance].tile.z;
    return LAM_OK;
}

static void back_release(lam_op *op)
{
    back *b = (back *)op;
    lam_footprint_release(&b->footprint);
    free(b->matrices);
}

/* ---- Planning ---- */

static lam_box back_need(const lam_op *op, lam_box out)
{
    return lam_footprint_need(&((const back *)op)->footprint, out);
}

static void back_divide(lam_op *part, int index, int count)
{
    lam_footprint_divide(&((back *)part)->footprint, index, count);
}

static int64_t back_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const back_variant variant = variant_for((const back *)op, device);
    if (!variant.lines.name)
        return 0;
    const int64_t planes = lam_min(march->stride, lam_box_extent(march->out, LAM_Z));
    return lam_box_area(march->in) * lam_round_up(planes, variant.tile.z) * (int64_t)sizeof(float);
}

static double back_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const back *b = (const back *)op;
    const back_variant variant = variant_for(b, device);
    const int64_t planes = lam_box_extent(march->out, LAM_Z);
    const int64_t stride = lam_clamp(march->stride / b->pace, 1, planes); /* the march's counts rows */
    const double field =
        fmin(1, M_PI * b->params.radius * b->params.radius / (double)lam_box_area(lam_box_of(op->out.size)));
    const double area = field * (double)lam_round_up(lam_box_extent(march->out, LAM_X), variant.tile.x) *
                        (double)lam_round_up(lam_box_extent(march->out, LAM_Y), variant.tile.y);
    const int64_t depth =
        device->runs_cpu_kernels && !variant.lines.name ? stride : lam_round_up(stride, variant.tile.z);

    /* A launch ends with processors that stand idle, for about the time of a tile. */
    const double idle = (double)device->processors * variant.tile.x * variant.tile.y * variant.tile.z;
    return (area * (double)depth + idle) * (double)lam_div_up(planes, stride) *
           (double)lam_box_extent(march->in, LAM_VIEW) * variant.cost;
}

/* ---- Running ---- */

static back_place place_of(const int64_t at[3])
{
    return (back_place){(int32_t)at[0], (int32_t)at[1], (int32_t)at[2]};
}

static back_pass pass_of(const back *b, const lam_call *call, const back_variant *variant)
{
    const back_place tile = variant->tile;
    const lam_box in = back_need(&b->op, call->out);
    const int64_t side[3] = {tile.x, tile.y, tile.z};
    int64_t first[3], tiles[3];
    for (int axis = 0; axis < 3; axis++) {
        const bool is_free = axis == LAM_Z && variant->lines.name;
        first[axis] = lam_round_down(call->out.lo[axis], is_free ? 1 : side[axis]);
        tiles[axis] = lam_div_up(call->out.hi[axis] - first[axis], side[axis]);
    }
    return (back_pass){
        .diameter_squared = (int64_t)fmin(4 * b->params.radius * b->params.radius, 0x1p62),
        .input = call->input.view,
        .output = call->output.view,
        .in = lam_region_of(in),
        .out = lam_region_of(call->out),
        .volume = place_of(b->op.out.size),
        .tile = tile,
        .first_tile = place_of(first),
        .tiles = place_of(tiles),
        .rows = (int32_t)b->op.in.size[LAM_ROW],
        .first_slot = (int32_t)(in.lo[LAM_ROW] % call->input.view.depth),
        .resumes = b->footprint.first > 0,
        .scale = b->footprint.end == b->footprint.groups ? (float)b->params.scale : 1,
    };
}

static lam_status back_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const back *b = (const back *)op;
    const back_variant variant = variant_for(b, call->device);
    back_pass pass = pass_of(b, call, &variant);
    const int64_t views = pass.in.y1 - pass.in.y0;
    lam_launch launch = {
        .params = &pass,
        .params_bytes = sizeof pass,
        .args = {[BACK_INPUT] = {call->input.span, LAM_READ}, [BACK_MATRICES] = {call->table, LAM_READ}},
    };
    if (variant.lines.name) {
        launch.kernel = &variant.lines;
        launch.blocks = pass.tiles.z * views;
        launch.args[BACK_OUTPUT].span = call->scratch;
        launch.args[BACK_OUTPUT].access = LAM_WRITE;
        LAM_TRY(lam_queue_launch(call->queue, &launch, err));
        launch.args[BACK_INPUT].span = call->scratch;
    }

    launch.kernel = &variant.kernel;
    launch.args[BACK_OUTPUT].span = call->output.span;
    launch.args[BACK_OUTPUT].access = LAM_WRITE;
    launch.args[BACK_EARLIER].span = call->operands[0];
    launch.args[BACK_EARLIER].access = LAM_READ;
    const int64_t blocks = (int64_t)pass.tiles.x * pass.tiles.y * pass.tiles.z;
    const int64_t most = call->device->processors *
                         lam_max(4, LAUNCH_UPDATES / (views * pass.tile.x * pass.tile.y * pass.tile.z));
    const int64_t share = lam_div_up(blocks, lam_div_up(blocks, most));
    for (int64_t first = 0; first < blocks; first += share) {
        pass.first_block = (int32_t)first;
        launch.blocks = lam_min(share, blocks - first);
        LAM_TRY(lam_queue_launch(call->queue, &launch, err));
    }
    return LAM_OK;
}

static const lam_op_class back_class = {
    .name = "back-project",
    .size = sizeof(back),
    .accumulates = true,
    .prepare = back_prepare,
    .load = back_load,
    .need = back_need,
    .scratch = back_scratch,
    .cost = back_cost,
    .run = back_run,
    .divide = back_divide,
    .release = back_release,
};

lam_op *lam_back_create(const lam_back_params *params)
{
    back *b = (back *)lam_op_create(&back_class);
    if (!b)
        return NULL;
    b->params = *params;
    b->params.radius = params->radius > 0 ? params->radius : INFINITY;
    return &b->op;
}
