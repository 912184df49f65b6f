/* Fourier cropping, an axis at a time: lines are copied into rows, transformed there, and transformed back at
 * the new length, which reads only the low bins. A line's bytes depend on that line alone, so they are the
 * same for every split on one back end. */
#include <string.h>

#include "gpu/cpu_kernel.h"
#include "gpu/fft.h"
#include "gpu/pool.h"
#include "ops/bin/fourier_math.h"
#include "ops/bin/methods.h"

#define BATCH_FLOATS (INT64_C(1) << 21) /* outweighs a batch's launches, and stays in cache between them */
#define CPU_SAMPLES 1024
#define CPU_PATCH 128

/* ---- On the CPU ---- */

/* A block's lines, and where each starts on both sides. */
typedef struct line_set {
    float *voxels[FOURIER_TILE], *samples[FOURIER_TILE];
    float levels[FOURIER_TILE];
    int32_t count;
    bool are_adjacent; /* a full set, side by side in the window */
} line_set;

LAM_INLINE void move_along_x(const fourier_params *p, lam_region tile, const line_set *lines)
{
    for (int32_t i = 0; i < lines->count; i++) {
        float *restrict voxels = lines->voxels[i] + bin_along(p->along, tile.x0);
        float *restrict samples = lines->samples[i] + tile.x0;
        const float level = lines->levels[i];
        for (int32_t x = 0; p->is_outward && x < tile.x1 - tile.x0; x++)
            voxels[x] = samples[x] + level;
        for (int32_t x = 0; !p->is_outward && x < tile.x1 - tile.x0; x++)
            samples[x] = fourier_inward(p, voxels[x], level);
    }
}

/* Copies one sample of each line to or from `held`. Lines mostly lie side by side. */
LAM_INLINE void move_sample(const fourier_params *p, const line_set *lines, int32_t sample, float *held)
{
    const int64_t offset = bin_along(p->along, sample);
    float *first = lines->voxels[0] + offset;
    if (lines->are_adjacent) {
        memcpy(p->is_outward ? first : held, p->is_outward ? held : first, FOURIER_TILE * sizeof *held);
        return;
    }
    for (int32_t i = 0; i < lines->count; i++)
        if (p->is_outward)
            lines->voxels[i][offset] = held[i];
        else
            held[i] = lines->voxels[i][offset];
}

/* Turns a patch at a time in a small array. Both sides often have a pitch near a power of two, at which their
 * rows would drive each other out of the cache. */
LAM_INLINE void move_across(const fourier_params *p, lam_region tile, const line_set *lines)
{
    float held[CPU_PATCH][FOURIER_TILE];
    for (int32_t x0 = tile.x0; x0 < tile.x1; x0 += CPU_PATCH) {
        const int32_t count = bin_min(CPU_PATCH, tile.x1 - x0);
        for (int32_t x = 0; !p->is_outward && x < count; x++)
            move_sample(p, lines, x0 + x, held[x]);
        for (int32_t i = 0; i < lines->count; i++) {
            float *restrict samples = lines->samples[i] + x0;
            const float level = lines->levels[i];
            for (int32_t x = 0; p->is_outward && x < count; x++)
                held[x][i] = samples[x] + level;
            for (int32_t x = 0; !p->is_outward && x < count; x++)
                samples[x] = fourier_inward(p, held[x][i], level);
        }
        for (int32_t x = 0; p->is_outward && x < count; x++)
            move_sample(p, lines, x0 + x, held[x]);
    }
}

LAM_INLINE void move_block(const lam_block *block)
{
    const fourier_params p = *(const fourier_params *)block->params;
    const lam_region tile = fourier_tile(&p, (int32_t)block->index);
    float *window = block->spans[0], *rows = block->spans[1];
    line_set lines = {.count = tile.y1 - tile.y0, .are_adjacent = tile.y1 - tile.y0 == FOURIER_TILE};
    for (int32_t i = 0; i < lines.count; i++) {
        lines.voxels[i] = window + fourier_line(&p, tile.y0 + i);
        lines.samples[i] = rows + (int64_t)(tile.y0 + i) * p.pitch;
        lines.levels[i] = rows[fourier_level_at(&p, tile.y0 + i)];
        lines.are_adjacent = lines.are_adjacent && lines.voxels[i] - lines.voxels[0] == i;
    }
    if (p.axis == LAM_X)
        move_along_x(&p, tile, &lines);
    else
        move_across(&p, tile, &lines);
}

LAM_CPU_KERNEL(move_block)

static void level_block(const lam_block *block)
{
    const fourier_params *p = block->params;
    float *window = block->spans[0], *rows = block->spans[1];
    const int32_t first = (int32_t)block->index * BIN_THREADS;
    for (int32_t line = first; line < bin_min(first + BIN_THREADS, p->lines); line++)
        rows[fourier_level_at(p, line)] = fourier_level(p, window + fourier_line(p, line));
}

/* At an even new length, two old bins meet in the Nyquist bin. They are conjugates, so their sum is twice the
 * real part; a cosine of that frequency keeps its amplitude. */
static void fold_block(const lam_block *block)
{
    const fourier_params *p = block->params;
    const int64_t first = block->index * BIN_THREADS;
    for (int64_t line = first; line < lam_min(first + BIN_THREADS, p->lines); line++)
        ((float *)block->spans[1])[line * p->pitch + p->new_length] *= 2;
}

/* ---- Launching ---- */

extern const lam_module lam_module_bin_fourier;

static const lam_kernel move_kernel = {"lam_bin_fourier_move", &lam_module_bin_fourier, BIN_THREADS,
                                       INT64_C(4) * (int)FOURIER_SHARED_FLOATS, LAM_CPU_VARIANTS(move_block)};
static const lam_kernel level_kernel = {"lam_bin_fourier_level", &lam_module_bin_fourier, BIN_THREADS,
                                        .cpu = {level_block}};
static const lam_kernel fold_kernel = {"lam_bin_fourier_fold", &lam_module_bin_fourier, BIN_THREADS,
                                       .cpu = {fold_block}};

typedef struct batch {
    int64_t first, lines;
    lam_fft_rows rows;
} batch;

static int64_t row_pitch(const lam_bin *bin, int axis)
{
    return 2 * lam_fft_bins(bin->from[axis]) + 1; /* and the level */
}

static int64_t batch_lines(const lam_bin *bin, int axis, int64_t lines)
{
    const int64_t most = lam_max(BATCH_FLOATS / bin->from[axis], 1);
    return lam_min(lines, most > FOURIER_TILE ? lam_round_down(most, FOURIER_TILE) : most);
}

static int64_t rows_bytes(const lam_bin *bin, int axis, int64_t lines)
{
    return lam_round_up(batch_lines(bin, axis, lines) * row_pitch(bin, axis) * (int64_t)sizeof(float),
                        LAM_POOL_ALIGN);
}

static lam_status enqueue(const lam_bin_task *task, const lam_kernel *kernel, const batch *b, bool is_outward,
                          lam_error *err)
{
    const int axis = task->axis, u = axis == LAM_X ? LAM_Y : LAM_X, v = axis == LAM_Z ? LAM_Y : LAM_Z;
    const lam_window window = is_outward ? task->to : task->from;
    const lam_box box = is_outward ? task->out : lam_box_with(task->out, axis, 0, task->bin->from[axis]);
    const int64_t width = box.hi[u] - box.lo[u];
    const fourier_params p = {
        .view = window.view,
        .along = lam_bin_axis(window.view, axis, box.lo[axis]),
        .axis = axis,
        .u0 = (int32_t)box.lo[u],
        .width = (int32_t)width,
        .skipped = (int32_t)(b->first % width),
        .v0 = (int32_t)(box.lo[v] + b->first / width),
        .lines = (int32_t)b->lines,
        .pitch = (int32_t)b->rows.pitch,
        .lo = (int32_t)box.lo[axis],
        .hi = (int32_t)box.hi[axis],
        .block_samples = task->call->device->runs_cpu_kernels ? CPU_SAMPLES : FOURIER_TILE,
        .is_outward = is_outward,
        .new_length = (int32_t)task->bin->to[axis],
        .scale = (float)(1 / (double)task->bin->from[axis]),
    };
    const lam_launch launch = {
        .kernel = kernel,
        .blocks = kernel == &move_kernel
                      ? lam_div_up(b->lines, FOURIER_TILE) * lam_div_up(p.hi - p.lo, p.block_samples)
                      : lam_div_up(b->lines, BIN_THREADS),
        .params = &p,
        .params_bytes = sizeof p,
        .args = {{window.span, is_outward ? LAM_WRITE : LAM_READ}, {b->rows.span, LAM_READ | LAM_WRITE}},
    };
    return lam_queue_launch(task->call->queue, &launch, err);
}

static lam_status fourier_run(const lam_bin_task *task, lam_error *err)
{
    const lam_bin *bin = task->bin;
    const int axis = task->axis;
    const int64_t lines = lam_box_voxels(lam_box_with(task->out, axis, 0, 1));
    const int64_t bytes = rows_bytes(bin, axis, lines);
    const lam_span work = lam_span_part(task->work, bytes, task->work.bytes - bytes);

    batch b = {.rows = {lam_span_part(task->work, 0, bytes), row_pitch(bin, axis)}};
    for (; b.first < lines; b.first += b.lines) {
        b.lines = batch_lines(bin, axis, lines - b.first);
        const lam_fft forward = {LAM_FFT_FORWARD, bin->from[axis], b.lines, b.rows, b.rows, work};
        const lam_fft inverse = {LAM_FFT_INVERSE, bin->to[axis], b.lines, b.rows, b.rows, work};
        LAM_TRY(enqueue(task, &level_kernel, &b, false, err));
        LAM_TRY(enqueue(task, &move_kernel, &b, false, err));
        LAM_TRY(lam_queue_fft(task->call->queue, &forward, err));
        if (inverse.length % 2 == 0)
            LAM_TRY(enqueue(task, &fold_kernel, &b, false, err));
        LAM_TRY(lam_queue_fft(task->call->queue, &inverse, err));
        LAM_TRY(enqueue(task, &move_kernel, &b, true, err));
    }
    return LAM_OK;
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
    LAM_TRY(lam_kernel_load(device, &level_kernel, err));
    LAM_TRY(lam_kernel_load(device, &move_kernel, err));
    return lam_kernel_load(device, &fold_kernel, err);
}

static int64_t fourier_work_bytes(const lam_bin *bin, int axis, int64_t lines, const lam_device_info *device)
{
    return rows_bytes(bin, axis, lines) +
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
