#include "ops/bin/lines.h"

#include <string.h>

#include "gpu/cpu_kernel.h"
#include "gpu/pool.h"
#include "ops/bin/passes.h"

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

/* ---- Launching ---- */

extern const lam_module lam_module_bin_fourier;

static const lam_kernel move_kernel = {"lam_bin_fourier_move", &lam_module_bin_fourier, BIN_THREADS,
                                       INT64_C(4) * (int)FOURIER_SHARED_FLOATS, LAM_CPU_VARIANTS(move_block)};
static const lam_kernel level_kernel = {"lam_bin_fourier_level", &lam_module_bin_fourier, BIN_THREADS,
                                        .cpu = {level_block}};

static int64_t row_pitch(int64_t length)
{
    return 2 * lam_fft_bins(length) + 1; /* and the level */
}

static int64_t batch_lines(int64_t length, int64_t count)
{
    const int64_t most = lam_max(BATCH_FLOATS / length, 1);
    return lam_min(count, most > FOURIER_TILE ? lam_round_down(most, FOURIER_TILE) : most);
}

int64_t lam_lines_bytes(int64_t length, int64_t count)
{
    return lam_round_up(batch_lines(length, count) * row_pitch(length) * (int64_t)sizeof(float),
                        LAM_POOL_ALIGN);
}

lam_status lam_lines_load(lam_device *device, lam_error *err)
{
    LAM_TRY(lam_kernel_load(device, &level_kernel, err));
    return lam_kernel_load(device, &move_kernel, err);
}

static fourier_params describe(const lam_lines *l, int64_t first, int64_t count, bool is_outward)
{
    const int axis = l->axis, u = axis == LAM_X ? LAM_Y : LAM_X, v = axis == LAM_Z ? LAM_Y : LAM_Z;
    const lam_view view = is_outward ? l->to.view : l->from.view;
    const lam_box box = is_outward ? l->out : lam_box_with(l->out, axis, 0, l->length);
    const int64_t width = box.hi[u] - box.lo[u];
    return (fourier_params){
        .view = view,
        .along = lam_bin_axis(view, axis, box.lo[axis]),
        .axis = axis,
        .u0 = (int32_t)box.lo[u],
        .width = (int32_t)width,
        .skipped = (int32_t)(first % width),
        .v0 = (int32_t)(box.lo[v] + first / width),
        .lines = (int32_t)count,
        .pitch = (int32_t)row_pitch(l->length),
        .lo = (int32_t)box.lo[axis],
        .hi = (int32_t)box.hi[axis],
        .block_samples = l->call->device->runs_cpu_kernels ? CPU_SAMPLES : FOURIER_TILE,
        .is_outward = is_outward,
        .has_levels = l->has_levels,
        .scale = (float)l->scale,
    };
}

static lam_status enqueue(const lam_line_batch *b, const lam_kernel *kernel, fourier_params p, lam_error *err)
{
    const lam_launch launch = {
        .kernel = kernel,
        .blocks = kernel == &move_kernel
                      ? lam_div_up(p.lines, FOURIER_TILE) * lam_div_up(p.hi - p.lo, p.block_samples)
                      : lam_div_up(p.lines, BIN_THREADS),
        .params = &p,
        .params_bytes = sizeof p,
        .args = {{p.is_outward ? b->lines->to.span : b->lines->from.span,
                  p.is_outward ? LAM_WRITE : LAM_READ},
                 {b->rows.span, LAM_READ | LAM_WRITE}},
    };
    return lam_queue_launch(b->lines->call->queue, &launch, err);
}

lam_status lam_lines_run(const lam_lines *l, lam_line_treatment *treat, const void *context, lam_error *err)
{
    const int64_t count = lam_box_voxels(lam_box_with(l->out, l->axis, 0, 1));
    const int64_t bytes = lam_lines_bytes(l->length, count);
    lam_line_batch b = {l, .rows = {lam_span_part(l->work, 0, bytes), row_pitch(l->length)},
                        .work = lam_span_part(l->work, bytes, l->work.bytes - bytes)};
    for (int64_t first = 0; first < count; first += b.place.lines) {
        b.place = describe(l, first, batch_lines(l->length, count - first), false);
        LAM_TRY(enqueue(&b, &level_kernel, b.place, err));
        LAM_TRY(enqueue(&b, &move_kernel, b.place, err));
        LAM_TRY(treat(context, &b, err));
        LAM_TRY(enqueue(&b, &move_kernel, describe(l, first, b.place.lines, true), err));
    }
    return LAM_OK;
}

lam_status lam_line_batch_fft(const lam_line_batch *b, lam_fft_direction direction, int64_t length,
                              lam_error *err)
{
    const lam_fft fft = {direction, length, b->place.lines, b->rows, b->rows, b->work};
    return lam_queue_fft(b->lines->call->queue, &fft, err);
}

lam_status lam_line_batch_launch(const lam_line_batch *b, const lam_kernel *kernel, int64_t blocks,
                                 const void *params, size_t params_bytes, lam_error *err)
{
    const lam_launch launch = {kernel, blocks, params, params_bytes,
                               .args = {{b->rows.span, LAM_READ | LAM_WRITE}}};
    return lam_queue_launch(b->lines->call->queue, &launch, err);
}
