/* FFTW, as an ordinary CPU kernel: the team shares out the rows, and the simulated device runs it as it is.
 */
#include <fftw3.h>
#include <string.h>

#include "core/box.h"
#include "core/fork.h"
#include "gpu/fft_engine.h"

enum {
    BLOCK_POINTS = 1 << 15,
    MOST_ABREAST = 16, /* columns in a block: two cache lines of each row */
};

struct fftw_plans {
    lam_fft_plan base;
    fftwf_plan forward, inverse;
    fftwf_plan columns[2]; /* forward and inverse; made when first wanted, under the planner's lock */
};

struct params {
    fftwf_plan plan;
    int64_t length, rows, block_rows, from_pitch, to_pitch;
    bool is_forward;
};

/* Only fftwf_execute_*() may be called by several threads at once. */
static pthread_mutex_t planner_lock = PTHREAD_MUTEX_INITIALIZER;
LAM_HOLD_OVER_FORK(planner_lock)

/* Each row is copied to the same aligned place in shared memory, samples and then bins, so that one plan with
 * one set of vector instructions serves every row. */
static int64_t sample_floats(int64_t length)
{
    return lam_round_up(length, 16);
}

static int64_t shared_bytes(int64_t length)
{
    return (sample_floats(length) + 2 * lam_fft_bins(length)) * (int64_t)sizeof(float);
}

/* FFTW_ESTIMATE, because plans that are chosen by timing differ from run to run, and their rounding with
 * them. */
static lam_status fftw_make(lam_fft_plan *base, lam_error *err)
{
    struct fftw_plans *plans = (struct fftw_plans *)base;
    float *samples = fftwf_malloc(shared_bytes(base->length));
    if (!samples)
        return lam_fail_memory(err, "its plan");
    fftwf_complex *bins = (fftwf_complex *)(samples + sample_floats(base->length));
    pthread_mutex_lock(&planner_lock);
    plans->forward = fftwf_plan_dft_r2c_1d((int)base->length, samples, bins, FFTW_ESTIMATE);
    plans->inverse = fftwf_plan_dft_c2r_1d((int)base->length, bins, samples, FFTW_ESTIMATE);
    pthread_mutex_unlock(&planner_lock);
    fftwf_free(samples);
    return plans->forward && plans->inverse ? LAM_OK : lam_fail(err, LAM_ERR_BACKEND, "FFTW cannot plan it");
}

static void fftw_unmake(lam_fft_plan *base)
{
    const struct fftw_plans *plans = (struct fftw_plans *)base;
    pthread_mutex_lock(&planner_lock);
    if (plans->forward)
        fftwf_destroy_plan(plans->forward);
    if (plans->inverse)
        fftwf_destroy_plan(plans->inverse);
    for (int i = 0; i < 2; i++)
        if (plans->columns[i])
            fftwf_destroy_plan(plans->columns[i]);
    pthread_mutex_unlock(&planner_lock);
}

static void transform_block(const lam_block *block)
{
    const struct params *p = block->params;
    float *samples = block->shared;
    fftwf_complex *bins = (fftwf_complex *)(samples + sample_floats(p->length));
    const size_t sample_bytes = p->length * sizeof *samples,
                 bin_bytes = lam_fft_bins(p->length) * sizeof *bins;

    const int64_t first = block->index * p->block_rows;
    for (int64_t row = first; row < lam_min(first + p->block_rows, p->rows); row++) {
        const float *from = (const float *)block->spans[0] + row * p->from_pitch;
        float *to = (float *)block->spans[1] + row * p->to_pitch;
        if (p->is_forward) {
            memcpy(samples, from, sample_bytes);
            fftwf_execute_dft_r2c(p->plan, samples, bins);
            memcpy(to, bins, bin_bytes);
        } else {
            memcpy(bins, from, bin_bytes);
            bins[0][1] = 0;
            if (p->length % 2 == 0)
                bins[p->length / 2][1] = 0;
            fftwf_execute_dft_c2r(p->plan, bins, samples);
            memcpy(to, samples, sample_bytes);
        }
    }
}

static lam_status fftw_run(lam_queue *queue, lam_fft_plan *base, const lam_fft *fft, lam_error *err)
{
    const struct fftw_plans *plans = (struct fftw_plans *)base;
    const bool is_forward = fft->direction == LAM_FFT_FORWARD;
    const struct params params = {
        .plan = is_forward ? plans->forward : plans->inverse,
        .length = fft->length,
        .rows = fft->rows,
        .block_rows = lam_max(BLOCK_POINTS / fft->length, 1),
        .from_pitch = fft->from.pitch,
        .to_pitch = fft->to.pitch,
        .is_forward = is_forward,
    };
    const lam_kernel kernel = {"fft", .shared_bytes = shared_bytes(fft->length), .cpu = {transform_block}};
    const lam_launch launch = {&kernel, (fft->rows + params.block_rows - 1) / params.block_rows, &params,
                               sizeof params,
                               .args = {{fft->from.span, LAM_READ}, {fft->to.span, LAM_WRITE}}};
    return lam_launch_bare(queue, &launch, err);
}

/* ---- Columns ---- */

struct column_params {
    fftwf_plan plan;
    int64_t length, pitch, across, abreast;
};

/* From one column to the next in shared memory: aligned, and an odd number of cache lines. */
static int64_t column_bins(int64_t length)
{
    return lam_round_up(length, 16) + 8;
}

/* Shared memory has a spare column and then the block's. Each is transformed into the place before it. */
static void transform_columns(const lam_block *block)
{
    const struct column_params p = *(const struct column_params *)block->params;
    const int64_t groups = lam_div_up(p.across, p.abreast), first = block->index % groups * p.abreast;
    const int64_t count = lam_min(p.abreast, p.across - first), step = column_bins(p.length);
    fftwf_complex *bins =
        (fftwf_complex *)block->spans[0] + block->index / groups * p.length * p.pitch + first;
    fftwf_complex *shared = block->shared;

    for (int64_t k = 0; k < p.length; k++) {
        const int64_t ahead = lam_min(k + 16, p.length - 1) * p.pitch; /* no hardware foresees this stride */
        __builtin_prefetch(bins + ahead);
        __builtin_prefetch(bins + ahead + count / 2);
        __builtin_prefetch(bins + ahead + count - 1);
        for (int64_t i = 0; i < count; i++)
            memcpy(shared[(i + 1) * step + k], bins[k * p.pitch + i], sizeof *bins);
    }
    for (int64_t i = 0; i < count; i++)
        fftwf_execute_dft(p.plan, shared + (i + 1) * step, shared + i * step);
    for (int64_t k = 0; k < p.length; k++)
        for (int64_t i = 0; i < count; i++)
            memcpy(bins[k * p.pitch + i], shared[i * step + k], sizeof *bins);
}

static fftwf_plan column_plan(struct fftw_plans *plans, bool is_inverse)
{
    const int64_t length = plans->base.length, step = column_bins(length);
    pthread_mutex_lock(&planner_lock);
    fftwf_complex *bins = plans->columns[is_inverse] ? NULL : fftwf_malloc(2 * step * sizeof *bins);
    if (bins)
        plans->columns[is_inverse] = fftwf_plan_dft_1d(
            (int)length, bins + step, bins, is_inverse ? FFTW_BACKWARD : FFTW_FORWARD, FFTW_ESTIMATE);
    fftwf_free(bins);
    fftwf_plan plan = plans->columns[is_inverse];
    pthread_mutex_unlock(&planner_lock);
    return plan;
}

static lam_status fftw_run_columns(lam_queue *queue, lam_fft_plan *base, const lam_fft_columns *columns,
                                   lam_error *err)
{
    const struct column_params params = {column_plan((struct fftw_plans *)base, columns->is_inverse),
                                         base->length, columns->bins.pitch / 2, columns->across,
                                         lam_clamp((1 << 18) / base->length, 1, MOST_ABREAST)};
    if (!params.plan)
        return lam_fail_memory(err, "its plan");
    const int64_t bytes = (params.abreast + 1) * column_bins(base->length) * (int64_t)sizeof(fftwf_complex);
    const lam_kernel kernel = {"fft_columns", .shared_bytes = bytes, .cpu = {transform_columns}};
    const lam_launch launch = {&kernel, lam_div_up(params.across, params.abreast) * columns->images, &params,
                               sizeof params, .args = {{columns->bins.span, LAM_READ | LAM_WRITE}}};
    return lam_launch_bare(queue, &launch, err);
}

const lam_fft_engine lam_fft_fftw = {
    .plan_size = sizeof(struct fftw_plans),
    .plan = fftw_make,
    .destroy = fftw_unmake,
    .run = fftw_run,
    .run_columns = fftw_run_columns,
};
