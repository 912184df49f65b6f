#include "ops/cryo/tilt/correct.h"

#include <zlib.h>

#include "gpu/cpu_kernel.h"
#include "gpu/fft.h"
#include "gpu/pool.h"
#include "ops/cryo/tilt/correct_math.h"
#include "ops/ct/prep/grid.h"

#define FINEST_ANGSTROM 3.0        /* no tilt image holds finer detail, so the strips need not allow for it */
#define MOST_PHASE_STEP (M_PI / 4) /* from one strip to the next, at that detail or at Nyquist */
#define LEAST_SPACING 4
#define LEAST_MARGIN 32
#define BATCH_FLOATS (INT64_C(1) << 23)

struct correct {
    lam_op op;
    lam_correct_params params;
    correct_strips strips;
    float damage[CORRECT_ENTRIES]; /* the exponent of the weight, for a dose of 1 */
};

/* ---- Preparing ---- */

/* The margins hold what the defocus has spread out. */
static correct_strips lay_out(const lam_correct_params *params, const int64_t size[3])
{
    const double pixel = params->pixel_angstrom, k = 1 / fmax(2 * pixel, FINEST_ANGSTROM);
    const double term = params->flips_phases ? lam_defocus_term(&params->optics) : 0;
    const double half_width = (double)size[LAM_X] / 2;
    double slope = 0, defocus = 0;
    for (const lam_exposure *e = params->exposures; e < params->exposures + size[LAM_Z]; e++) {
        slope = fmax(slope, fabs(e->slope));
        defocus = fmax(defocus, fmax(e->focus.u, e->focus.v) + fabs(e->slope) * half_width);
    }
    const double spread = fmin(term * defocus * k / M_PI / pixel, (double)lam_max(size[LAM_X], size[LAM_Y]));
    const int64_t margin = LEAST_MARGIN + (int64_t)spread;
    const double step = term * slope * k * k;
    const int64_t spacing =
        step > 0 ? (int64_t)fmax(fmin(MOST_PHASE_STEP / step, half_width), LEAST_SPACING) : 0;

    const int64_t lead = spacing + margin, reach = (spacing ? spacing : size[LAM_X]) + margin;
    const int64_t width = lam_fft_good_length(lead + reach);
    return (correct_strips){
        .spacing = (int32_t)spacing,
        .lead = (int32_t)lead,
        .top = (int32_t)margin,
        .reach = (int32_t)reach,
        .width = (int32_t)width,
        .height = (int32_t)lam_fft_good_length(size[LAM_Y] + 2 * margin),
        .pitch = (int32_t)lam_round_up(2 * lam_fft_bins(width), LAM_VIEW_ALIGN),
    };
}

static lam_status correct_prepare(lam_op *op, lam_error *err)
{
    (void)err;
    struct correct *c = (struct correct *)op;
    const lam_correct_params *params = &c->params;
    c->strips = lay_out(params, op->in.size);
    for (int i = 1; i < CORRECT_ENTRIES; i++) {
        const double k = i / (CORRECT_STEPS * params->pixel_angstrom);
        c->damage[i] = (float)(0.5 / lam_critical_dose(params->optics.voltage_kv, k));
    }
    op->table = (lam_table){c->damage, {2, {CORRECT_ENTRIES, 1, 1}}};
    op->fingerprint = (uint32_t)crc32_z(0, (const Bytef *)params->exposures,
                                        op->in.size[LAM_Z] * sizeof *params->exposures);
    op->uses_fft = true;
    return LAM_OK;
}

/* ---- On the CPU ---- */

LAM_INLINE void cut_block(const lam_block *block)
{
    PREP_CPU_START(correct_params, p, tile);
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        const float *from = (const float *)block->spans[0] + correct_source_row(&p, y);
        float *to = (float *)block->spans[2] + correct_row(&p, tile.z0, y);
        LAM_SIMD
        for (int32_t x = tile.x0; x < tile.x1; x++)
            to[x] = from[correct_source_column(&p, tile.z0, x)];
    }
}

LAM_INLINE void weigh_block(const lam_block *block)
{
    PREP_CPU_START(correct_params, p, tile);
    const float *damage = block->spans[3];
    float factors[PREP_CPU_COLUMNS];
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        float *bins = (float *)block->spans[2] + correct_row(&p, tile.z0, y) + INT64_C(2) * tile.x0;
        LAM_SIMD
        for (int32_t i = 0; i < tile.x1 - tile.x0; i++)
            factors[i] = correct_factor(&p, damage, tile.z0, tile.x0 + i, y);
        for (int64_t i = 0; i < tile.x1 - tile.x0; i++) {
            bins[2 * i] *= factors[i];
            bins[2 * i + 1] *= factors[i];
        }
    }
}

LAM_INLINE void blend_block(const lam_block *block)
{
    PREP_CPU_START(correct_params, p, tile);
    const float *strips = block->spans[2];
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        float *to = (float *)block->spans[1] + lam_view_offset(p.out, tile.x0, y, tile.z0);
        for (int32_t from = tile.x0, end; from < tile.x1; from = end) {
            const int32_t strip = correct_strip_of(p.strips, from);
            end = p.strips.spacing ? prep_min((strip + 1) * p.strips.spacing, tile.x1) : tile.x1;
            LAM_SIMD
            for (int32_t x = from; x < end; x++)
                to[x - tile.x0] = correct_blend(&p, strips, strip, x, y);
        }
    }
}

LAM_CPU_KERNEL(cut_block)
LAM_CPU_KERNEL(weigh_block)
LAM_CPU_KERNEL(blend_block)

/* ---- The operation ---- */

extern const lam_module lam_module_tilt_correct;

static const lam_kernel cut_kernel = {"lam_tilt_cut", &lam_module_tilt_correct, PREP_THREADS,
                                      .cpu = LAM_CPU_VARIANTS(cut_block)};
static const lam_kernel weigh_kernel = {"lam_tilt_weigh", &lam_module_tilt_correct, PREP_THREADS,
                                        .cpu = LAM_CPU_VARIANTS(weigh_block)};
static const lam_kernel blend_kernel = {"lam_tilt_blend", &lam_module_tilt_correct, PREP_THREADS,
                                        .cpu = LAM_CPU_VARIANTS(blend_block)};

static correct_strips strips_of(const lam_op *op)
{
    return ((const struct correct *)op)->strips;
}

static lam_status correct_load(const lam_op *op, lam_device *device, lam_error *err)
{
    LAM_TRY(lam_fft2_load(device, strips_of(op).width, strips_of(op).height, err));
    LAM_TRY(lam_kernel_load(device, &cut_kernel, err));
    LAM_TRY(lam_kernel_load(device, &weigh_kernel, err));
    return lam_kernel_load(device, &blend_kernel, err);
}

/* The last of the strips that a box's columns blend. */
static int64_t last_strip(correct_strips s, lam_box box)
{
    return correct_strip_of(s, (int32_t)box.hi[LAM_X] - 1) + (s.spacing > 0);
}

static lam_box correct_need(const lam_op *op, lam_box out)
{
    const correct_strips s = strips_of(op);
    const int64_t first = correct_strip_of(s, (int32_t)out.lo[LAM_X]);
    out = lam_box_with(out, LAM_X, first * s.spacing - s.lead, last_strip(s, out) * s.spacing + s.reach + 1);
    return lam_box_with(out, LAM_Y, 0, op->in.size[LAM_Y]);
}

static int64_t strip_floats(correct_strips s)
{
    return (int64_t)s.pitch * s.height;
}

/* For columns of this extent, wherever they lie. */
static int64_t most_strips(correct_strips s, const lam_march *march)
{
    return s.spacing ? lam_div_up(lam_box_extent(march->out, LAM_X), s.spacing) + 2 : 1;
}

static int64_t batch_strips(correct_strips s, const lam_march *march)
{
    return lam_min(most_strips(s, march), lam_max(BATCH_FLOATS / strip_floats(s), 2));
}

static int64_t batch_bytes(correct_strips s, const lam_march *march)
{
    return lam_round_up(batch_strips(s, march) * strip_floats(s) * (int64_t)sizeof(float), LAM_POOL_ALIGN);
}

static int64_t correct_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const correct_strips s = strips_of(op);
    return batch_bytes(s, march) + lam_fft2_work_bytes(device, s.width, s.height);
}

/* The transforms pass over a strip about twenty times. */
static double correct_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    const correct_strips s = strips_of(op);
    return 20 * sizeof(float) * (double)(strip_floats(s) * most_strips(s, march)) *
           (double)lam_box_extent(march->out, LAM_Z);
}

static correct_params describe(const struct correct *c, const lam_call *call, int64_t plane)
{
    const lam_exposure *e = &c->params.exposures[plane];
    const correct_strips s = c->strips;
    correct_params p = {
        .in = call->input.view,
        .out = call->output.view,
        .strips = s,
        .columns = (int32_t)c->op.in.size[LAM_X],
        .rows = (int32_t)c->op.in.size[LAM_Y],
        .plane = (int32_t)plane,
        .per_spacing = s.spacing ? 1.0F / (float)s.spacing : 0,
        .per_width = 1.0F / (float)s.width,
        .per_height = 1.0F / (float)s.height,
        .per_angstrom = (float)(1 / c->params.pixel_angstrom),
        .dose = (float)e->dose,
    };
    if (c->params.flips_phases) {
        const double step = lam_defocus_term(&c->params.optics) * e->slope;
        p.terms = lam_ctf_terms_of(&c->params.optics, e->focus);
        p.terms.defocus -= (float)(step * (p.columns - 1) / 2);
        p.defocus_step = (float)(step * s.spacing);
    }
    return p;
}

static lam_status launch(const lam_call *call, const lam_kernel *kernel, correct_params *p, lam_box box,
                         lam_error *err)
{
    p->grid = lam_prep_grid(box, CORRECT_ROWS, call->device);
    return lam_prep_launch(call, kernel, p, sizeof *p, err);
}

/* Writes columns of one plane that need no more strips than a batch holds. */
static lam_status run_batch(const lam_call *call, correct_params *p, lam_box out, lam_error *err)
{
    const correct_strips s = p->strips;
    const int64_t bytes = batch_bytes(s, &call->march);
    const lam_box strips = {{0, 0, p->first}, {s.width, s.height, last_strip(s, out) + 1}};
    const lam_fft_rows rows = {lam_span_part(call->scratch, 0, bytes), s.pitch};
    lam_fft2 fft = {LAM_FFT_FORWARD,
                    s.width,
                    s.height,
                    lam_box_extent(strips, LAM_Z),
                    rows,
                    rows,
                    lam_span_part(call->scratch, bytes, call->scratch.bytes - bytes)};
    LAM_TRY(launch(call, &cut_kernel, p, strips, err));
    LAM_TRY(lam_queue_fft2(call->queue, &fft, err));
    LAM_TRY(launch(call, &weigh_kernel, p, lam_box_with(strips, LAM_X, 0, lam_fft_bins(s.width)), err));
    fft.direction = LAM_FFT_INVERSE;
    LAM_TRY(lam_queue_fft2(call->queue, &fft, err));
    return launch(call, &blend_kernel, p, out, err);
}

static lam_status correct_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const correct_strips s = strips_of(op);
    for (int64_t z = call->out.lo[LAM_Z]; z < call->out.hi[LAM_Z]; z++) {
        correct_params p = describe((const struct correct *)op, call, z);
        for (int64_t x = call->out.lo[LAM_X], end; x < call->out.hi[LAM_X]; x = end) {
            p.first = correct_strip_of(s, (int32_t)x);
            end = s.spacing ? (p.first + batch_strips(s, &call->march) - 1) * s.spacing : INT64_MAX;
            const lam_box out = lam_box_with(call->out, LAM_X, x, lam_min(end, call->out.hi[LAM_X]));
            LAM_TRY(run_batch(call, &p, lam_box_with(out, LAM_Z, z, z + 1), err));
        }
    }
    return LAM_OK;
}

lam_op *lam_correct_create(const lam_correct_params *params)
{
    static const lam_op_class type = {
        .name = "correct",
        .size = sizeof(struct correct),
        .prepare = correct_prepare,
        .load = correct_load,
        .need = correct_need,
        .scratch = correct_scratch,
        .cost = correct_cost,
        .run = correct_run,
    };
    lam_op *op = lam_op_create(&type);
    if (op)
        ((struct correct *)op)->params = *params;
    return op;
}
