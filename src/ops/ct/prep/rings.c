/* Ring removal. It reads each sinogram twice; rings_math.h has the method. */
#include <math.h>

#include "gpu/cpu_kernel.h"
#include "ops/ct/geometry.h"
#include "ops/ct/prep/grid.h"
#include "ops/ct/prep/prep.h"
#include "ops/ct/prep/rings_math.h"

#define LEAST_COLUMNS 16
#define NO_AXIS (-1e8)
#define CPU_VIEWS 32 /* in a tile of the output */

struct rings {
    lam_op op;
    lam_rings_params params;
    bool is_too_small;
    rings_params fixed; /* what all launches share */
};

/* ---- On the CPU ---- */

LAM_INLINE void bands_block(const lam_block *block)
{
    PREP_CPU_START(rings_params, p, tile);
    const rings_row r = rings_row_at(&p, block->spans[2], tile.z0);
    const int32_t band = tile.y0, count = tile.x1 - tile.x0;
    float sums[PREP_CPU_COLUMNS] = {0};
    for (int32_t view = rings_band_start(&p, band); view < rings_band_start(&p, band + 1); view++) {
        const float *in = (const float *)block->spans[0] + lam_view_offset(p.in, tile.x0, view, tile.z0);
        for (int32_t i = 0; i < count; i++)
            sums[i] += in[i];
    }
    for (int32_t i = 0; i < count; i++)
        rings_put_mean(r, band, tile.x0 + i, sums[i]);
}

LAM_INLINE void stage_block(const lam_block *block)
{
    PREP_CPU_START(rings_params, p, tile);
    const rings_row r = rings_row_at(&p, block->spans[2], tile.z0);
    for (int32_t x = tile.x0; x < tile.x1; x += rings_stage_lanes(p.stage))
        rings_run_stage(r, p.stage, x);
}

LAM_INLINE void apply_block(const lam_block *block)
{
    PREP_CPU_START(rings_params, p, tile);
    const rings_row r = rings_row_at(&p, block->spans[2], tile.z0);
    const int32_t count = tile.x1 - tile.x0;
    const float *offsets = rings_line(r, RINGS_OFFSET) + tile.x0;
    int32_t faults[PREP_CPU_COLUMNS], fault_count = 0;
    for (int32_t i = 0; i < count; i++)
        if (rings_line(r, RINGS_BEFORE)[tile.x0 + i] > 0)
            faults[fault_count++] = i;

    for (int32_t view = tile.y0; view < tile.y1; view++) {
        const float *in = (const float *)block->spans[0] + lam_view_offset(p.in, tile.x0, view, tile.z0);
        float *out = (float *)block->spans[1] + lam_view_offset(p.out, tile.x0, view, tile.z0);
        LAM_SIMD
        for (int32_t i = 0; i < count; i++)
            out[i] = in[i] - offsets[i];
        for (const int32_t *i = faults; i < faults + fault_count; i++)
            out[*i] = rings_apply(rings_cure_at(r, RINGS_OFFSET, tile.x0 + *i), in + *i);
    }
}

LAM_CPU_KERNEL(bands_block)
LAM_CPU_KERNEL(stage_block)
LAM_CPU_KERNEL(apply_block)

/* ---- The operation ---- */

extern const lam_module lam_module_rings;

static const lam_kernel bands_kernel = {"lam_rings_bands", &lam_module_rings, PREP_THREADS,
                                        .cpu = LAM_CPU_VARIANTS(bands_block)};
static const lam_kernel stage_kernel = {"lam_rings_stage", &lam_module_rings, PREP_THREADS,
                                        .cpu = LAM_CPU_VARIANTS(stage_block)};
static const lam_kernel apply_kernel = {"lam_rings_apply", &lam_module_rings, PREP_THREADS,
                                        .cpu = LAM_CPU_VARIANTS(apply_block)};

/* The value at its middle of a parabola that is fitted under Hann's window. The top of a cylinder passes. */
static void weigh_smoothing(float weights[RINGS_SMOOTHING + 1])
{
    double window[RINGS_SMOOTHING + 1], moments[3] = {0};
    for (int k = 0; k <= RINGS_SMOOTHING; k++) {
        window[k] = 1 + cos(M_PI * k / (RINGS_SMOOTHING + 1));
        for (int i = 0; i < 3; i++)
            moments[i] += (k ? 2 : 1) * window[k] * pow(k, 2 * i);
    }
    for (int k = 0; k <= RINGS_SMOOTHING; k++)
        weights[k] = (float)(window[k] * (moments[2] - moments[1] * k * k) /
                             (moments[0] * moments[2] - moments[1] * moments[1]));
}

static lam_status rings_prepare(lam_op *op, lam_error *err)
{
    (void)err;
    struct rings *rings = (struct rings *)op;
    const int64_t *size = op->in.size;
    const double *axis = rings->params.axis;
    assert(rings->params.width >= 1 && rings->params.width <= LAM_RINGS_MOST_WIDTH);
    const bool has_axis = fabs(axis[0]) < -NO_AXIS && fabs(axis[1]) < -NO_AXIS;
    rings->is_too_small = size[LAM_VIEW] < RINGS_BANDS || size[LAM_COLUMN] < LEAST_COLUMNS;
    rings->fixed = (rings_params){
        .columns = (int32_t)size[LAM_COLUMN],
        .views = (int32_t)size[LAM_VIEW],
        .pitch = (int32_t)(lam_round_up(size[LAM_COLUMN], PREP_LANES) + INT64_C(2) * RINGS_MARGIN),
        .width = (int32_t)lam_min(rings->params.width, size[LAM_COLUMN] / 4),
        .axis = (float)(has_axis ? axis[0] : NO_AXIS),
        .axis_per_row = has_axis ? (float)((axis[1] - axis[0]) / (double)lam_max(size[LAM_ROW] - 1, 1)) : 0,
    };
    weigh_smoothing(rings->fixed.smoothing);
    return LAM_OK;
}

static lam_status rings_load(const lam_op *op, lam_device *device, lam_error *err)
{
    if (((const struct rings *)op)->is_too_small)
        return lam_kernel_load(device, &lam_window_copy_kernel, err);
    LAM_TRY(lam_kernel_load(device, &bands_kernel, err));
    LAM_TRY(lam_kernel_load(device, &stage_kernel, err));
    return lam_kernel_load(device, &apply_kernel, err);
}

static lam_box rings_need(const lam_op *op, lam_box out)
{
    return lam_box_with(lam_box_of(op->in.size), LAM_ROW, out.lo[LAM_ROW], out.hi[LAM_ROW]);
}

static int64_t rings_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    return march->stride * RINGS_LINES * ((const struct rings *)op)->fixed.pitch * (int64_t)sizeof(float);
}

static double rings_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)op, (void)device;
    return 4 * (double)lam_box_voxels(march->in) + 8 * (double)lam_box_voxels(march->out);
}

static lam_status launch(const lam_call *call, const lam_kernel *kernel, rings_params p, lam_box box,
                         int64_t height, lam_error *err)
{
    p.grid = lam_prep_grid(box, height, call->device);
    return lam_prep_launch(call, kernel, &p, sizeof p, err);
}

static lam_status rings_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct rings *rings = (const struct rings *)op;
    if (rings->is_too_small)
        return lam_window_copy(call->queue, call->output, call->input, call->out, err);

    rings_params p = rings->fixed;
    p.in = call->input.view;
    p.out = call->output.view;
    const lam_box rows = lam_box_with(rings_need(op, call->out), LAM_VIEW, 0, 1);
    LAM_TRY(launch(call, &bands_kernel, p, lam_box_with(rows, LAM_VIEW, 0, RINGS_BANDS), 1, err));
    for (p.stage = 0; p.stage < RINGS_STAGES; p.stage++) {
        const int64_t count = p.stage == RINGS_FIND_LEVEL ? RINGS_LEVEL_SAMPLES : p.columns;
        LAM_TRY(launch(call, &stage_kernel, p, lam_box_with(rows, LAM_COLUMN, 0, count), 1, err));
    }
    return launch(call, &apply_kernel, p, call->out, call->device->runs_cpu_kernels ? CPU_VIEWS : RINGS_VIEWS,
                  err);
}

/* The column at which the line's image crosses a row. */
static double axis_in_row(const lam_geometry *geometry, int64_t view, double row)
{
    double m[3][4], point[3];
    if (!lam_geometry_matrix(geometry, view, m))
        return NAN;
    for (int i = 0; i < 3; i++)
        point[i] = m[i][3] + (m[i][LAM_X] * (double)(geometry->volume[LAM_X] - 1) +
                              m[i][LAM_Y] * (double)(geometry->volume[LAM_Y] - 1)) /
                                 2;
    double line[3];
    lam_cross(line, point, (const double[]){m[0][LAM_Z], m[1][LAM_Z], m[2][LAM_Z]});
    return -(line[1] * row + line[2]) / line[0];
}

void lam_rings_find_axis(const lam_geometry *geometry, double axis[2])
{
    for (int end = 0; end < 2; end++) {
        const double row = end * (double)(geometry->sinograms[LAM_ROW] - 1);
        axis[end] = axis_in_row(geometry, 0, row);
        for (int64_t view = 1; view < geometry->sinograms[LAM_VIEW]; view++)
            if (!(fabs(axis_in_row(geometry, view, row) - axis[end]) < 1))
                axis[end] = NAN;
    }
}

lam_op *lam_rings_create(const lam_rings_params *params)
{
    static const lam_op_class type = {
        .name = "rings",
        .size = sizeof(struct rings),
        .prepare = rings_prepare,
        .load = rings_load,
        .need = rings_need,
        .scratch = rings_scratch,
        .cost = rings_cost,
        .run = rings_run,
    };
    lam_op *op = lam_op_create(&type);
    if (op)
        ((struct rings *)op)->params = *params;
    return op;
}
