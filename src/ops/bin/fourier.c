/* Fourier cropping, an axis at a time: lines are copied into rows, transformed there, and transformed back at
 * the new length, which reads only the low bins. A line's bytes depend on that line alone, so they are the
 * same for every split on one back end. */
#include "ops/bin/lines.h"
#include "ops/bin/methods.h"

/* At an even new length, two old bins meet in the Nyquist bin. They are conjugates, so their sum is twice the
 * real part; a cosine of that frequency keeps its amplitude. */
static void fold_block(const lam_block *block)
{
    const fourier_params *p = block->params;
    const int64_t first = block->index * BIN_THREADS;
    for (int64_t line = first; line < lam_min(first + BIN_THREADS, p->lines); line++)
        ((float *)block->spans[0])[line * p->pitch + p->new_length] *= 2;
}

extern const lam_module lam_module_bin_fourier;
static const lam_kernel fold_kernel = {"lam_bin_fourier_fold", &lam_module_bin_fourier, BIN_THREADS,
                                       .cpu = {fold_block}};

static lam_status crop(const void *context, const lam_line_batch *batch, lam_error *err)
{
    const lam_bin *bin = context;
    fourier_params p = batch->place;
    p.new_length = (int32_t)bin->to[p.axis];
    LAM_TRY(lam_line_batch_fft(batch, LAM_FFT_FORWARD, bin->from[p.axis], err));
    if (p.new_length % 2 == 0)
        LAM_TRY(
            lam_line_batch_launch(batch, &fold_kernel, lam_div_up(p.lines, BIN_THREADS), &p, sizeof p, err));
    return lam_line_batch_fft(batch, LAM_FFT_INVERSE, p.new_length, err);
}

static lam_status fourier_run(const lam_bin_task *task, lam_error *err)
{
    const int64_t length = task->bin->from[task->axis];
    const lam_lines lines = {task->call, task->axis,         length,
                             task->from, task->to,           task->out,
                             task->work, 1 / (double)length, .has_levels = true};
    return lam_lines_run(&lines, crop, task->bin, err);
}

static void fourier_need(const lam_bin *bin, int axis, int64_t *lo, int64_t *hi)
{
    *lo = 0;
    *hi = bin->from[axis];
}

static lam_status fourier_load(const lam_bin *bin, lam_device *device, lam_error *err)
{
    for (int pass = 0; pass < bin->count; pass++) {
        LAM_TRY(lam_fft_load(device, bin->from[bin->axes[pass]], err));
        LAM_TRY(lam_fft_load(device, bin->to[bin->axes[pass]], err));
    }
    LAM_TRY(lam_lines_load(device, err));
    return lam_kernel_load(device, &fold_kernel, err);
}

static int64_t fourier_work_bytes(const lam_bin *bin, int axis, int64_t lines, const lam_device_info *device)
{
    return lam_lines_bytes(bin->from[axis], lines) +
           lam_max(lam_fft_work_bytes(device, bin->from[axis]), lam_fft_work_bytes(device, bin->to[axis]));
}

const lam_bin_method lam_bin_fourier = {
    .order = {LAM_X, LAM_Y, LAM_Z}, /* the bulk is not transposed */
    .channels = 1,
    .is_whole_axis = true,
    .weight = 12,
    .need = fourier_need,
    .load = fourier_load,
    .work_bytes = fourier_work_bytes,
    .run = fourier_run,
};
