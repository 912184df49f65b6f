/* A Wiener-like filter after Tegunov and Cramer (2019); deconvolve_math.h has the method. Each axis but the
 * last has a pass there and a pass back, and the last does both round the filter. The planner joins what
 * fits. */
#include <stdlib.h>

#include "gpu/cpu_kernel.h"
#include "gpu/pool.h"
#include "ops/bin/lines.h"
#include "ops/deconvolve/deconvolve_math.h"
#include "ops/registry.h"

#define FALLOFF_ANGSTROM 200
#define COPIES_A_TRANSFORM 12 /* that would take as long */

struct deconvolve {
    lam_op op;
    double defocus, strength, falloff, high_pass, pixel;
    bool is_flipped;
    lam_optics optics;
};

struct pass {
    lam_op op;
    int axis;
    bool goes_there, comes_back;
    deconvolve_params filter;
};

/* ---- A batch of lines ---- */

static void pack_block(const lam_block *block)
{
    const deconvolve_pack_params *p = block->params;
    float *rows = block->spans[0];
    for (int64_t line = block->index * BIN_THREADS;
         line < lam_min((block->index + 1) * BIN_THREADS, p->lines); line++)
        rows[line * p->pitch + p->to] = rows[line * p->pitch + p->from];
}

LAM_INLINE void filter_block(const lam_block *block)
{
    const deconvolve_params p = *(const deconvolve_params *)block->params;
    const int32_t first = (int32_t)block->index * BIN_ROWS;
    for (int32_t line = first; line < bin_min(first + BIN_ROWS, p.place.lines); line++) {
        float *row = (float *)block->spans[0] + (int64_t)line * p.place.pitch;
        const float across = deconvolve_across(&p, line);
        LAM_SIMD
        for (int32_t i = 0; i < p.place.pitch - 1; i++)
            row[i] *= deconvolve_factor(&p, across, i >> 1);
    }
}

LAM_CPU_KERNEL(filter_block)

extern const lam_module lam_module_deconvolve;
static const lam_kernel pack_kernel = {"lam_deconvolve_pack", &lam_module_deconvolve, BIN_THREADS,
                                       .cpu = {pack_block}};
static const lam_kernel filter_kernel = {"lam_deconvolve_filter", &lam_module_deconvolve, BIN_THREADS,
                                         .cpu = LAM_CPU_VARIANTS(filter_block)};

static lam_status treat(const void *context, const lam_line_batch *batch, lam_error *err)
{
    const struct pass *pass = context;
    const int32_t length = (int32_t)batch->lines->length, lines = batch->place.lines;
    if (pass->goes_there)
        LAM_TRY(lam_line_batch_fft(batch, LAM_FFT_FORWARD, length, err));
    if (pass->goes_there && pass->comes_back) {
        deconvolve_params p = pass->filter;
        p.place = batch->place;
        LAM_TRY(lam_line_batch_launch(batch, &filter_kernel, lam_div_up(lines, BIN_ROWS), &p, sizeof p, err));
    } else {
        const deconvolve_pack_params p = {lines, batch->place.pitch, pass->goes_there ? 1 : length,
                                          pass->goes_there ? length : 1};
        LAM_TRY(
            lam_line_batch_launch(batch, &pack_kernel, lam_div_up(lines, BIN_THREADS), &p, sizeof p, err));
    }
    return pass->comes_back ? lam_line_batch_fft(batch, LAM_FFT_INVERSE, length, err) : LAM_OK;
}

/* ---- A pass ---- */

static int axis_of(const lam_op *op)
{
    return ((const struct pass *)op)->axis;
}

static lam_status pass_prepare(lam_op *op, lam_error *err)
{
    (void)err;
    op->uses_fft = true;
    return LAM_OK;
}

static lam_status pass_load(const lam_op *op, lam_device *device, lam_error *err)
{
    LAM_TRY(lam_fft_load(device, op->in.size[axis_of(op)], err));
    LAM_TRY(lam_lines_load(device, err));
    LAM_TRY(lam_kernel_load(device, &pack_kernel, err));
    LAM_TRY(lam_kernel_load(device, &filter_kernel, err));
    return lam_kernel_load(device, &lam_window_copy_kernel, err);
}

static lam_box pass_need(const lam_op *op, lam_box out)
{
    return lam_box_with(out, axis_of(op), 0, op->in.size[axis_of(op)]);
}

/* A pass along z gives all of a march's output at once, which waits in the scratch to be asked for. */
static lam_view waiting_view(const lam_op *op, const lam_march *march)
{
    return lam_view_over(march->out, axis_of(op) == LAM_Z ? op->in.size[LAM_Z] : 0, 1);
}

static int64_t pass_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const int64_t length = op->in.size[axis_of(op)];
    const lam_box stride = lam_box_with(march->out, LAM_Z, 0, march->stride);
    return lam_pooled(lam_view_bytes(waiting_view(op, march))) +
           lam_lines_bytes(length, lam_box_voxels(lam_box_with(stride, axis_of(op), 0, 1))) +
           lam_fft_work_bytes(device, length);
}

static double pass_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    const struct pass *pass = (const struct pass *)op;
    return (double)lam_box_voxels(march->in) * sizeof(float) * COPIES_A_TRANSFORM *
           (pass->goes_there + pass->comes_back);
}

static lam_status pass_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct pass *pass = (const struct pass *)op;
    const lam_view view = waiting_view(op, &call->march);
    const int64_t length = op->in.size[pass->axis], waiting = lam_pooled(lam_view_bytes(view));
    lam_lines lines = {call,
                       pass->axis,
                       length,
                       call->input,
                       call->output,
                       call->out,
                       lam_span_part(call->scratch, waiting, call->scratch.bytes - waiting),
                       pass->goes_there ? 1 / (double)length : 1};
    if (pass->axis != LAM_Z)
        return lam_lines_run(&lines, treat, pass, err);

    lines.to = (lam_window){view, lam_span_part(call->scratch, 0, waiting)};
    lines.out = call->march.out;
    if (call->out.lo[LAM_Z] == lines.out.lo[LAM_Z])
        LAM_TRY(lam_lines_run(&lines, treat, pass, err));
    return lam_window_copy(call->queue, call->output, lines.to, call->out, err);
}

/* ---- The step ---- */

static deconvolve_params describe_filter(const struct deconvolve *d, int axis)
{
    const int axes[3] = {axis, axis == LAM_X ? LAM_Y : LAM_X, axis == LAM_Z ? LAM_Y : LAM_Z};
    deconvolve_params p = {
        .terms = lam_ctf_terms_of(&d->optics, (lam_defocus){d->defocus, d->defocus}),
        .log_ratio = (float)(3 * d->strength * M_LN10),
        .falloff = (float)(FALLOFF_ANGSTROM * d->falloff),
        .high_pass = (float)(d->high_pass / 2),
        .is_flipped = d->is_flipped,
    };
    for (int i = 0; i < 3; i++) {
        const lam_volume *out = &d->op.out;
        p.lengths[i] = (int32_t)out->size[axes[i]];
        p.steps[i] = p.lengths[i] > 1 ? (float)(1 / (p.lengths[i] * out->voxel_angstrom[axes[i]])) : 0;
    }
    return p;
}

static lam_status add_pass(struct deconvolve *d, int axis, bool goes_there, bool comes_back, lam_error *err)
{
    static const lam_op_class type = {
        .name = "deconvolve",
        .size = sizeof(struct pass),
        .prepare = pass_prepare,
        .load = pass_load,
        .need = pass_need,
        .scratch = pass_scratch,
        .cost = pass_cost,
        .run = pass_run,
    };
    struct pass *pass = (struct pass *)lam_op_create(&type);
    if (pass)
        *pass = (struct pass){pass->op, axis, goes_there, comes_back, describe_filter(d, axis)};
    return lam_op_append(&d->op, (lam_op *)pass, err);
}

static lam_status deconvolve_prepare(lam_op *op, lam_error *err)
{
    struct deconvolve *d = (struct deconvolve *)op;
    if (isnan(d->defocus))
        return lam_fail(err, LAM_ERR_USAGE,
                        "deconvolve needs --defocus: that of the untilted image, in Angstrom");
    if (op->in.is_phase_flipped && !d->is_flipped)
        lam_notice(&op->scene->notices,
                   "reconstruct has flipped the phases, and deconvolve flips them back; add --phase-flipped");
    int last = LAM_X;
    op->out.voxel_is_nominal &= isnan(d->pixel);
    for (int axis = 0; axis < 3; axis++) {
        double *voxel = &op->out.voxel_angstrom[axis];
        *voxel = isnan(d->pixel) ? *voxel : d->pixel;
        last = op->in.size[axis] > 1 ? axis : last;
        if (op->out.voxel_is_nominal || (last == axis && !(*voxel >= 0.01)))
            return lam_fail(
                err, LAM_ERR_USAGE,
                "deconvolve needs the voxel size, which its input does not give; add --pixel-size");
    }
    for (int i = -last; i <= last; i++)
        LAM_TRY(add_pass(d, last - abs(i), i <= 0, i >= 0, err));
    return LAM_OK;
}

#define FIELD(name) offsetof(struct deconvolve, name)

static const lam_option options[] = {
    {"defocus", LAM_OPTION_REAL, FIELD(defocus), NULL, 100, 1e6, .placeholder = "A",
     .help = "of the untilted image, in Angstrom; underfocus is positive"},
    {"strength", LAM_OPTION_REAL, FIELD(strength), "1", 0, 5, .placeholder = "S",
     .help = "the ratio of signal to noise starts at 1000 to this power"},
    {"falloff", LAM_OPTION_REAL, FIELD(falloff), "1", 0, 100, .placeholder = "F",
     .help = "how fast that ratio falls with the frequency; more is smoother"},
    {"high-pass", LAM_OPTION_REAL, FIELD(high_pass), "300", 0, 1e7, .placeholder = "A",
     .help = "the ratio is halved for waves this long, and is zero for the mean; 0 is off"},
    {"phase-flipped", LAM_OPTION_FLAG, FIELD(is_flipped),
     .help = "the phases are corrected already, as by reconstruct --defocus"},
    {"pixel-size", LAM_OPTION_REAL, FIELD(pixel), NULL, 0.01, 1e6, .placeholder = "A",
     .help = "the voxel size, in place of the input's"},
    LAM_OPTICS_OPTIONS(FIELD(optics)),
    {0},
};

const lam_op_class lam_op_deconvolve = {
    .name = "deconvolve",
    .summary = "restore a cryo-tomogram's contrast with a Wiener-like filter",
    .help =
        "Multiplies the volume's spectrum by C / (C^2 + 1 / R), as Warp does. C is the contrast transfer "
        "function, and R a model of the ratio of signal to noise. The result is for looking at and picking "
        "from, not for averaging.",
    .options = options,
    .size = sizeof(struct deconvolve),
    .prepare = deconvolve_prepare,
    .need = lam_op_need_all,
};
