#include "ops/ct/filter/ramp.h"

#include <math.h>
#include <stdlib.h>

#include "ops/ct/filter/ramp_cpu.h"
#include "ops/ct/filter/response.h"
#include "ops/ct/filter/weights.h"

#define MOST_WIDENING 2 /* detectors, on each side; the filter's tails have all but died away by then */
#define MOST_PAIRS (INT64_C(1) << 24) /* in a launch, with all their pieces */
#define BYTES_A_POINT 16              /* a point's transforms take as long as moving this */

typedef struct ramp {
    lam_op op;
    lam_ramp_params params;
    ramp_layout layout;
    weight_scan scan;
    ramp_factor *table;
} ramp;

/* ---- The output's columns ---- */

typedef struct range {
    double lo, hi;
} range;

static range widen(range r, double value)
{
    return (range){fmin(r.lo, value), fmax(r.hi, value)};
}

/* Where a row of the matrix takes the point that lies this far from the volume's centre. */
static double apply(const double m[4], const int64_t volume[3], const double offset[3])
{
    double sum = m[3];
    for (int i = 0; i < 3; i++)
        sum += m[i] * ((double)(volume[i] - 1) / 2 + offset[i]);
    return sum;
}

/* The columns on which the voxels that matter land. */
static range find_shadow(const lam_ramp_params *params, int64_t view)
{
    const int64_t *volume = params->geometry->volume;
    const double square = params->radius * params->radius;
    double m[3][4];
    (void)lam_geometry_matrix(params->geometry, view, m);

    range box = {INFINITY, -INFINITY}, cylinder = box;
    for (int corner = 0; corner < 8; corner++) {
        double offset[3];
        for (int i = 0; i < 3; i++)
            offset[i] = (double)(volume[i] - 1) * (corner >> i & 1 ? 0.5 : -0.5);
        box = widen(box, apply(m[0], volume, offset) / apply(m[2], volume, offset));

        /* The plane of column x touches the circle at this height where a x^2 - 2 b x + c = 0. */
        offset[LAM_X] = offset[LAM_Y] = 0;
        const double u = apply(m[0], volume, offset), w = apply(m[2], volume, offset);
        const double a = w * w - square * (m[2][0] * m[2][0] + m[2][1] * m[2][1]);
        const double b = u * w - square * (m[0][0] * m[2][0] + m[0][1] * m[2][1]);
        const double c = u * u - square * (m[0][0] * m[0][0] + m[0][1] * m[0][1]);
        const double sign = corner & 1 ? 1 : -1;
        cylinder = widen(cylinder, square > 0 && a > 0 ? (b + sign * sqrt(fmax(b * b - a * c, 0))) / a
                                                       : sign * INFINITY);
    }
    return (range){fmax(box.lo, cylinder.lo), fmin(box.hi, cylinder.hi)};
}

static lam_widths find_widths(const lam_ramp_params *params)
{
    const int64_t columns = params->geometry->sinograms[LAM_COLUMN];
    range all = {0, (double)(columns - 1)};
    for (int64_t view = 0; view < params->geometry->sinograms[LAM_VIEW]; view++) {
        const range shadow = find_shadow(params, view);
        all = widen(widen(all, shadow.lo), shadow.hi);
    }
    const double most = MOST_WIDENING * (double)columns, slack = 1e-6;
    const int64_t before = (int64_t)ceil(fmin(-all.lo, most) - slack);
    const int64_t after = (int64_t)ceil(fmin(all.hi - (double)(columns - 1), most) - slack);
    return (lam_widths){columns, before + columns + after, before};
}

lam_status lam_field_radius(const lam_geometry *geometry, double *radius, lam_error *err)
{
    lam_weights weights;
    LAM_TRY(lam_weights_find(geometry, 1, &(lam_notices){0}, &weights, NULL, err));
    *radius = weights.field_radius;
    return LAM_OK;
}

lam_status lam_ramp_geometry(const lam_ramp_params *params, lam_geometry *wide, lam_error *err)
{
    const lam_geometry *geometry = params->geometry;
    *wide = (lam_geometry){0};
    LAM_TRY(lam_field_radius(geometry, &(double){0}, err));
    lam_pose *poses = malloc(geometry->sinograms[LAM_VIEW] * sizeof *poses);
    if (!poses)
        return lam_fail_memory(err, "the geometry");

    const lam_widths widths = find_widths(params);
    const double shift = (double)(widths.out - widths.in) / 2 - (double)widths.before;
    for (int64_t view = 0; view < geometry->sinograms[LAM_VIEW]; view++) {
        poses[view] = geometry->poses[view];
        for (int i = 0; i < 3; i++)
            poses[view].center[i] += shift * poses[view].across[i];
    }
    *wide = *geometry;
    wide->sinograms[LAM_COLUMN] = widths.out;
    wide->poses = poses;
    return LAM_OK;
}

/* ---- The operation ---- */

extern const lam_module lam_module_ramp;
static const lam_kernel gpu_kernel = {"lam_ramp", &lam_module_ramp, RAMP_THREADS,
                                      (int64_t)sizeof(ramp_factor) * RAMP_SHARED_POINTS};

static const lam_kernel *kernel_for(const lam_device_info *device)
{
    return device->runs_cpu_kernels ? &lam_ramp_cpu_kernel : &gpu_kernel;
}

static lam_status ramp_prepare(lam_op *op, lam_error *err)
{
    ramp *r = (ramp *)op;
    const lam_ramp_params *params = &r->params;
    for (int axis = 0; axis < 3; axis++)
        assert(op->in.size[axis] == params->geometry->sinograms[axis]);
    const lam_widths widths = find_widths(params);
    op->out.size[LAM_COLUMN] = widths.out;

    r->layout = lam_response_lay_out(widths, op->in.size[LAM_VIEW] *
                                                 (int64_t)(sizeof(weight_view) / sizeof *r->table));
    const int64_t factors = r->layout.tails + widths.out;
    r->table = calloc(factors, sizeof *r->table);
    if (!r->table)
        return lam_fail_memory(err, "the filter");
    op->table = (lam_table){&r->table->re, {2, {2 * factors, 1, 1}}};

    lam_weights weights;
    LAM_TRY(lam_weights_find(params->geometry, params->scale != 0 ? params->scale : 1, &params->notices,
                             &weights, (weight_view *)r->table, err));
    r->scan = weights.scan;
    return lam_response_fill(r->table, &r->layout, widths, params->taper,
                             params->cutoff > 0 ? params->cutoff : 1, err);
}

static lam_status ramp_load(const lam_op *op, lam_device *device, lam_error *err)
{
    (void)op;
    return lam_kernel_load(device, kernel_for(lam_device_describe(device)), err);
}

/* Whole pairs, because the rounding of one view depends on the other. */
static lam_box ramp_need(const lam_op *op, lam_box out)
{
    out = lam_box_with(out, LAM_VIEW, lam_round_down(out.lo[LAM_VIEW], 2), lam_round_up(out.hi[LAM_VIEW], 2));
    return lam_box_with(out, LAM_COLUMN, 0, op->in.size[LAM_COLUMN]);
}

static ramp_params describe(const ramp *r, lam_box out)
{
    const int64_t first_piece = out.lo[LAM_COLUMN] / r->layout.out_columns;
    return (ramp_params){
        .out = lam_region_of(out),
        .columns = (int32_t)r->op.in.size[LAM_COLUMN],
        .views = (int32_t)r->op.in.size[LAM_VIEW],
        .first_piece = (int32_t)first_piece,
        .pieces = (int32_t)(lam_div_up(out.hi[LAM_COLUMN], r->layout.out_columns) - first_piece),
        .pairs = (int32_t)(lam_box_extent(ramp_need(&r->op, out), LAM_VIEW) / 2),
        .layout = r->layout,
        .scan = r->scan,
    };
}

static double ramp_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    const ramp_params p = describe((const ramp *)op, march->out);
    return (double)BYTES_A_POINT * p.layout.length * p.layout.in_pieces * p.pieces * p.pairs *
           (double)lam_box_extent(march->out, LAM_ROW);
}

static lam_status ramp_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    ramp_params p = describe((const ramp *)op, call->out);
    p.from = call->input.view;
    p.to = call->output.view;
    const int64_t block_pairs = call->device->runs_cpu_kernels ? RAMP_LANES : RAMP_LONGEST / p.layout.length;
    const int64_t most_rows = lam_max(MOST_PAIRS / p.pairs / p.pieces, 1);
    for (; p.out.z0 < call->out.hi[LAM_ROW]; p.out.z0 = p.out.z1) {
        p.out.z1 = (int32_t)lam_min(p.out.z0 + most_rows, call->out.hi[LAM_ROW]);
        const lam_launch launch = {
            .kernel = kernel_for(call->device),
            .blocks = lam_div_up((int64_t)p.pairs * (p.out.z1 - p.out.z0), block_pairs) * p.pieces,
            .params = &p,
            .params_bytes = sizeof p,
            .args = {{call->input.span, LAM_READ},
                     {call->output.span, p.layout.in_pieces > 1 ? LAM_READ | LAM_WRITE : LAM_WRITE},
                     {call->table, LAM_READ}},
        };
        for (p.in_piece = 0; p.in_piece < p.layout.in_pieces; p.in_piece++)
            LAM_TRY(lam_queue_launch(call->queue, &launch, err));
    }
    return LAM_OK;
}

static void ramp_release(lam_op *op)
{
    free(((ramp *)op)->table);
}

static const lam_op_class ramp_class = {
    .name = "filter",
    .size = sizeof(ramp),
    .prepare = ramp_prepare,
    .load = ramp_load,
    .need = ramp_need,
    .cost = ramp_cost,
    .run = ramp_run,
    .release = ramp_release,
};

lam_op *lam_ramp_create(const lam_ramp_params *params)
{
    ramp *r = (ramp *)lam_op_create(&ramp_class);
    if (r)
        r->params = *params;
    return (lam_op *)r;
}
