/* Phase retrieval after Paganin, Mayo, Gureyev, Miller and Wilkins (2002); paganin_math.h has the method. */
#include <math.h>
#include <stdlib.h>

#include "gpu/cpu_kernel.h"
#include "gpu/fft.h"
#include "gpu/pool.h"
#include "ops/ct/geometry.h"
#include "ops/ct/prep/grid.h"
#include "ops/ct/prep/paganin_math.h"
#include "ops/ct/prep/prep.h"

#define TOLERANCE 1e-5          /* of what a kernel leaves out, where the whole filter sums to 1 */
#define HC_KEV_MM 1.23984198e-6 /* a photon's energy times its wavelength */

struct paganin {
    lam_op op;
    lam_paganin_params params;
    int64_t padding, length, pitch; /* of a row to be transformed */
    int64_t reach;                  /* in rows */
    float *table;
};

double lam_paganin_length(double delta_over_beta, double energy_kev, double distance_mm, double pixel_mm)
{
    return sqrt(delta_over_beta * HC_KEV_MM / energy_kev * distance_mm / (4 * M_PI)) / pixel_mm;
}

/* ---- Kernels from row to row ---- */

/* What is left of the filter at one frequency across the columns: gain / (1 + (length k)^2). */
typedef struct profile {
    double gain, length;
} profile;

static profile profile_at(const struct paganin *paganin, int64_t bin)
{
    const double k = 2 * M_PI * (double)bin / (double)paganin->length;
    const double gain = 1 / (1 + pow(paganin->params.length[0] * k, 2));
    return (profile){gain, paganin->params.length[1] * sqrt(gain)};
}

/* The kernel is an exponential, and a ripple that falls as 1 / n^2 because the filter ends at k = pi. */
static double reach_of(profile f)
{
    const double ripple = 2 * f.gain * pow(f.length / (1 + pow(M_PI * f.length, 2)), 2);
    return ceil(fmax(f.length * log(f.gain / TOLERANCE), sqrt(ripple / TOLERANCE)));
}

/* The weight at distance n. The ripple is the integral beyond pi, taken along k = pi + i s, where it does not
 * oscillate, by the trapezium rule in log s. */
static double weight_at(profile f, int64_t n)
{
    if (n == 0)
        return f.gain * atan(M_PI * f.length) / (M_PI * f.length);
    static const double ratio = 1.6;
    const double square = f.length * f.length;
    double ripple = 0, ns = 2e-4;
    for (int i = 0; i < 25; i++, ns *= ratio) {
        const double s = ns / (double)n;
        const double real = 1 + square * (M_PI * M_PI - s * s), imaginary = 2 * M_PI * s * square;
        ripple += exp(-ns) * s * imaginary / (real * real + imaginary * imaginary);
    }
    ripple *= (n % 2 ? 1 : -1) * log(ratio) / M_PI;
    return f.gain * (exp((double)-n / f.length) / (2 * f.length) + ripple);
}

/* At rows - 1, all that lies farther is the same edge row. */
static int64_t group_reach(const struct paganin *paganin, int64_t group)
{
    const double reach = fmax(reach_of(profile_at(paganin, group * PAGANIN_GROUP / 2)), 1);
    return (int64_t)fmin(reach, (double)paganin->op.in.size[LAM_ROW] - 1);
}

/* The last weight takes all that is left, so that a uniform image stays as it is. */
static void weigh_group(float *lines, const struct paganin *paganin, int64_t group)
{
    const int64_t reach = group_reach(paganin, group);
    for (int64_t i = 0; i < PAGANIN_GROUP; i += 2) {
        const profile f = profile_at(paganin, (group * PAGANIN_GROUP + i) / 2);
        double left = f.gain;
        for (int64_t n = 0; n <= reach; n++) {
            const double uses = n ? 2 : 1, weight = n < reach ? weight_at(f, n) : left / uses;
            left -= uses * weight;
            float *pair = lines + n * PAGANIN_GROUP + i;
            pair[0] = pair[1] = (float)(weight / (double)paganin->length);
        }
    }
}

static lam_status make_table(struct paganin *paganin, lam_error *err)
{
    const int64_t groups = paganin->pitch / PAGANIN_GROUP, first = lam_div_up(2 * groups, PAGANIN_GROUP);
    int64_t lines = first;
    for (int64_t group = 0; group < groups; group++) {
        paganin->reach = lam_max(paganin->reach, group_reach(paganin, group));
        lines += group_reach(paganin, group) + PAGANIN_ROWS;
    }
    /* A float must hold the number of a line. */
    float *table = paganin->table =
        lines < LAM_MAX_AXIS ? calloc(lines, PAGANIN_GROUP * sizeof *table) : NULL;
    if (!table)
        return lam_fail_memory(err, "Paganin's filter");
    paganin->op.table = (lam_table){table, {.size = {PAGANIN_GROUP, lines, 1}}};

    for (int64_t group = 0, line = first; group < groups;
         line += group_reach(paganin, group++) + PAGANIN_ROWS) {
        table[2 * group] = (float)group_reach(paganin, group);
        table[2 * group + 1] = (float)line;
        weigh_group(table + line * PAGANIN_GROUP, paganin, group);
    }
    return LAM_OK;
}

/* ---- On the CPU ---- */

LAM_INLINE void inward_block(const lam_block *block)
{
    PREP_CPU_START(paganin_params, p, tile);
    const int32_t from = prep_min(prep_max(tile.x0, p.padding), tile.x1);
    const int32_t to = prep_max(prep_min(tile.x1, p.padding + p.columns), from);
    for (int32_t view = tile.y0; view < tile.y1; view++) {
        const float *in = (const float *)block->spans[0] + lam_view_offset(p.in, 0, view, tile.z0);
        float *row = (float *)block->spans[2] + lam_view_offset(p.ring, 0, view, tile.z0);
        const float first = paganin_inward(in[0]), last = paganin_inward(in[p.columns - 1]);
        for (int32_t x = tile.x0; x < from; x++)
            row[x] = first;
        LAM_SIMD
        for (int32_t x = from; x < to; x++)
            row[x] = paganin_inward(in[x - p.padding]);
        for (int32_t x = to; x < tile.x1; x++)
            row[x] = last;
    }
}

LAM_INLINE void sum_block(const lam_block *block)
{
    PREP_CPU_START(paganin_params, p, tile);
    _Static_assert(PAGANIN_GROUP % PREP_LANES == 0, "a vector must lie within a group");
    for (int32_t x = tile.x0; x < tile.x1; x += PREP_LANES)
        paganin_sum(&p, block->spans[2], block->spans[3], x, tile.y0, tile.z0);
}

LAM_INLINE void outward_block(const lam_block *block)
{
    PREP_CPU_START(paganin_params, p, tile);
    for (int32_t view = tile.y0; view < tile.y1; view++) {
        const float *row =
            (const float *)block->spans[2] + paganin_sum_at(&p, tile.x0 + p.padding, view, tile.z0);
        float *out = (float *)block->spans[1] + lam_view_offset(p.out, tile.x0, view, tile.z0);
        LAM_SIMD
        for (int32_t i = 0; i < tile.x1 - tile.x0; i++)
            out[i] = paganin_outward(row[i]);
    }
}

LAM_CPU_KERNEL(inward_block)
LAM_CPU_KERNEL(sum_block)
LAM_CPU_KERNEL(outward_block)

/* ---- The operation ---- */

extern const lam_module lam_module_paganin;

static const lam_kernel inward_kernel = {"lam_paganin_inward", &lam_module_paganin, PREP_THREADS,
                                         .cpu = LAM_CPU_VARIANTS(inward_block)};
static const lam_kernel sum_kernel = {"lam_paganin_sum", &lam_module_paganin, PREP_THREADS,
                                      .cpu = LAM_CPU_VARIANTS(sum_block)};
static const lam_kernel outward_kernel = {"lam_paganin_outward", &lam_module_paganin, PREP_THREADS,
                                          .cpu = LAM_CPU_VARIANTS(outward_block)};

/* A power of two, or 3 or 5 times one. */
static int64_t quick_length(int64_t least)
{
    int64_t unit = 1;
    while (8 * unit < least)
        unit *= 2;
    return unit * (5 * unit >= least ? 5 : 6 * unit >= least ? 6 : 8);
}

static lam_status paganin_prepare(lam_op *op, lam_error *err)
{
    struct paganin *paganin = (struct paganin *)op;
    const double *length = paganin->params.length;
    const double padding = reach_of((profile){1, length[0]}),
                 least = (double)op->in.size[LAM_COLUMN] + 2 * padding;
    if (!(fmin(length[0], length[1]) > 1e-30 && fmax(length[1], least) <= LAM_FFT_MAX_LENGTH))
        return lam_fail(err, LAM_ERR_USAGE,
                        "Paganin's filter would be %g pixels long; check the units of what describes it",
                        length[0]);
    paganin->padding = (int64_t)padding;
    paganin->length = quick_length((int64_t)least);
    paganin->pitch = lam_round_up(2 * lam_fft_bins(paganin->length), PAGANIN_GROUP);
    op->uses_fft = true;
    op->plane_grain = PAGANIN_ROWS;
    return make_table(paganin, err);
}

static lam_status paganin_load(const lam_op *op, lam_device *device, lam_error *err)
{
    LAM_TRY(lam_fft_load(device, ((const struct paganin *)op)->length, err));
    LAM_TRY(lam_kernel_load(device, &inward_kernel, err));
    LAM_TRY(lam_kernel_load(device, &sum_kernel, err));
    return lam_kernel_load(device, &outward_kernel, err);
}

static lam_box paganin_need(const lam_op *op, lam_box out)
{
    return lam_box_grow(out, op->in.size[LAM_COLUMN], 0, ((const struct paganin *)op)->reach);
}

/* The scratch holds the ring, the sums, and the FFT's work. */
static paganin_params lay_out(const struct paganin *paganin, const lam_march *march, int64_t *work_offset)
{
    const lam_box spectra = lam_box_with(march->in, LAM_COLUMN, 0, paganin->pitch);
    paganin_params p = {
        .ring = lam_view_over(spectra, 2 * paganin->reach + march->stride, 1),
        .sums = lam_view_over(spectra, march->stride, 1),
        .columns = (int32_t)paganin->op.in.size[LAM_COLUMN],
        .rows = (int32_t)paganin->op.in.size[LAM_ROW],
        .padding = (int32_t)paganin->padding,
    };
    p.sums_offset = lam_view_plane(p.ring) * p.ring.depth;
    *work_offset = lam_round_up(lam_view_bytes(p.ring) + lam_view_bytes(p.sums), LAM_POOL_ALIGN);
    return p;
}

static int64_t paganin_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const struct paganin *paganin = (const struct paganin *)op;
    int64_t work_offset;
    lay_out(paganin, march, &work_offset);
    return work_offset + lam_fft_work_bytes(device, paganin->length);
}

/* A transform passes over its rows about three times. A turn of the sums reads two values for each line. */
static double paganin_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    const double row_bytes = 4 * (double)((const struct paganin *)op)->pitch;
    const double rows_in = (double)lam_box_extent(march->in, LAM_ROW);
    const double rows_out = (double)lam_box_extent(march->out, LAM_ROW);
    const double turn_bytes = 2 * (double)lam_table_bytes(&op->table);
    return (double)lam_box_extent(march->out, LAM_VIEW) *
           (8 * row_bytes * (rows_in + rows_out) +
            turn_bytes * rows_out / (double)lam_min(march->stride, PAGANIN_ROWS));
}

static lam_status paganin_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct paganin *paganin = (const struct paganin *)op;
    int64_t work_offset;
    paganin_params p = lay_out(paganin, &call->march, &work_offset);
    p.in = call->input.view;
    p.out = call->output.view;
    p.z0 = (int32_t)call->out.lo[LAM_ROW];
    p.z1 = (int32_t)call->out.hi[LAM_ROW];
    const int64_t plane_bytes = lam_view_plane(p.ring) * (int64_t)sizeof(float);
    lam_fft fft = {LAM_FFT_FORWARD, paganin->length, .from.pitch = paganin->pitch,
                   .work = lam_span_part(call->scratch, work_offset, call->scratch.bytes - work_offset)};

    lam_box box = lam_box_with(call->march.in, LAM_COLUMN, 0, paganin->length);
    for (int64_t z = call->fed_before; z < call->fed; z = box.hi[LAM_ROW]) {
        box = lam_box_with(box, LAM_ROW, z, lam_min(call->fed, lam_round_up(z + 1, p.ring.depth)));
        p.grid = lam_prep_grid(box, PAGANIN_VIEWS, call->device);
        LAM_TRY(lam_prep_launch(call, &inward_kernel, &p, sizeof p, err));
        const int64_t planes = lam_box_extent(box, LAM_ROW);
        fft.rows = planes * p.ring.rows;
        fft.from.span = lam_span_part(call->scratch, z % p.ring.depth * plane_bytes, planes * plane_bytes);
        fft.to = fft.from;
        LAM_TRY(lam_queue_fft(call->queue, &fft, err));
    }
    const int64_t planes = lam_box_extent(call->out, LAM_ROW);
    if (planes == 0)
        return LAM_OK;

    box = lam_box_with(lam_box_with(box, LAM_COLUMN, 0, paganin->pitch), LAM_ROW, 0,
                       lam_div_up(planes, PAGANIN_ROWS));
    p.grid = lam_prep_grid(box, 1, call->device);
    LAM_TRY(lam_prep_launch(call, &sum_kernel, &p, sizeof p, err));
    fft.direction = LAM_FFT_INVERSE;
    fft.rows = planes * p.ring.rows;
    fft.from.span = fft.to.span =
        lam_span_part(call->scratch, p.ring.depth * plane_bytes, planes * plane_bytes);
    fft.to.pitch = paganin->pitch;
    LAM_TRY(lam_queue_fft(call->queue, &fft, err));
    p.grid = lam_prep_grid(call->out, PAGANIN_VIEWS, call->device);
    return lam_prep_launch(call, &outward_kernel, &p, sizeof p, err);
}

static void paganin_release(lam_op *op)
{
    free(((struct paganin *)op)->table);
}

lam_op *lam_paganin_create(const lam_paganin_params *params)
{
    static const lam_op_class type = {
        .name = "paganin",
        .size = sizeof(struct paganin),
        .carries_state = true,
        .prepare = paganin_prepare,
        .load = paganin_load,
        .need = paganin_need,
        .scratch = paganin_scratch,
        .cost = paganin_cost,
        .run = paganin_run,
        .release = paganin_release,
    };
    lam_op *op = lam_op_create(&type);
    if (op)
        ((struct paganin *)op)->params = *params;
    return op;
}
