#include "ops/cryo/motion/steps.h"

#include <string.h>

#include "gpu/cpu_kernel.h"

extern const lam_module lam_module_motion;

/* Unlike LAM_SIMD, this leaves a term's structures in registers. */
#if defined(__clang__)
#define APART _Pragma("clang loop vectorize(assume_safety)")
#else
#define APART _Pragma("GCC ivdep")
#endif

#define RUN 64 /* points of a row that keep sums of their own */

/* The parameters are copied, so that no store can alias them. */
#define START(type)                                                          \
    const type p = *(const type *)block->params;                             \
    const motion_tile tile = motion_tile_at(&p.grid, (int32_t)block->index); \
    float *const spans[] = {block->spans[0], block->spans[1], block->spans[2], block->spans[3]}

#define PLAIN_LOOP(name, params, count, ...)                                                        \
    LAM_INLINE void name##_block(const lam_block *block)                                            \
    {                                                                                               \
        START(params);                                                                              \
        float totals[MOTION_MOST_SUMS][RUN];                                                        \
        const int32_t run = (count) ? (int32_t)lam_min(RUN, tile.x1 - tile.x0) : tile.x1 - tile.x0; \
        memset(totals, 0, (count) * sizeof totals[0]);                                              \
        for (int32_t y = tile.y0; y < tile.y1; y++) {                                               \
            for (int32_t x = tile.x0; x < tile.x1; x += run) {                                      \
                const int32_t length = (int32_t)lam_min(run, tile.x1 - x);                          \
                APART for (int32_t i = 0; i < length; i++)                                          \
                {                                                                                   \
                    float sums[MOTION_MOST_SUMS];                                                   \
                    motion_##name(&p, spans[0], spans[1], spans[2], spans[3], x + i, y, sums);      \
                    for (int k = 0; k < (count); k++)                                               \
                        totals[k][i] += sums[k];                                                    \
                }                                                                                   \
            }                                                                                       \
        }                                                                                           \
        for (int k = 0; k < (count); k++) {                                                         \
            for (int32_t i = 1; i < run; i++)                                                       \
                totals[k][0] += totals[k][i];                                                       \
            spans[3][block->index * (count) + k] = totals[k][0];                                    \
        }                                                                                           \
    }
MOTION_PLAIN_STEPS(PLAIN_LOOP)

#define ADD_ROW(type_name, type, widen, narrow)                       \
    APART for (int32_t x = tile.x0; x < tile.x1; x++)                 \
    {                                                                 \
        const float value = widen(((const type *)spans[0])[row + x]); \
        to[x] += p.adds_magnitudes ? motion_abs(value) : value;       \
    }

LAM_INLINE void add_block(const lam_block *block)
{
    START(motion_frame_params);
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        const int64_t row = (int64_t)y * p.grid.width;
        float *to = spans[2] + (int64_t)y * p.pitch;
        VOXEL_DISPATCH(p.dtype, ADD_ROW)
    }
}

#define SCALE_RUN(type_name, type, widen, narrow)                   \
    APART for (int32_t x = first; x < end; x++)                     \
    {                                                               \
        to[x] = widen(((const type *)spans[0])[row + x]) * gain[x]; \
        bad += gain[x] <= 0;                                        \
    }

/* Bad pixels are rare, so they are mended afterwards, in the runs that have any. */
LAM_INLINE void prepare_block(const lam_block *block)
{
    START(motion_frame_params);
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        const int64_t row = (int64_t)y * p.grid.width;
        const float *gain = spans[1] + row;
        float *to = spans[2] + (int64_t)y * p.pitch;
        for (int32_t first = tile.x0; first < tile.x1; first += 4 * RUN) {
            const int32_t end = (int32_t)lam_min(first + 4 * RUN, tile.x1);
            int32_t bad = 0;
            VOXEL_DISPATCH(p.dtype, SCALE_RUN)
            for (int32_t x = first; bad && x < end; x++)
                if (gain[x] <= 0)
                    to[x] = motion_mended(&p, spans[0], spans[1], x, y);
        }
    }
}

LAM_INLINE void add_blocks(float *restrict to, const float *restrict from, int64_t count, int64_t factor)
{
    for (int64_t x = 0; x < count; x++)
        for (int64_t u = 0; u < factor; u++)
            to[x] += from[x * factor + u];
}

LAM_INLINE void bin_block(const lam_block *block)
{
    START(motion_bin_params);
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        const int32_t count = y < p.height ? (int32_t)lam_min(tile.x1, p.width) - tile.x0 : 0;
        float *to = spans[1] + (int64_t)y * p.to_pitch + tile.x0;
        memset(to, 0, (tile.x1 - tile.x0) * sizeof *to);
        for (int64_t v = 0; count > 0 && v < p.factor; v++) {
            const float *from =
                spans[0] + ((int64_t)y * p.factor + v) * p.from_pitch + (int64_t)tile.x0 * p.factor;
            /* Only a constant factor is vectorised. */
            p.factor == 1   ? add_blocks(to, from, count, 1)
            : p.factor == 2 ? add_blocks(to, from, count, 2)
            : p.factor == 3 ? add_blocks(to, from, count, 3)
            : p.factor == 4 ? add_blocks(to, from, count, 4)
                            : add_blocks(to, from, count, p.factor);
        }
        for (int32_t i = 0; i < count; i++)
            to[i] = motion_faded(&p, to[i], tile.x0 + i, y);
    }
}

/* Filters a square's width of points, from values that lie `step` apart. */
LAM_INLINE void filter_run(float *restrict to, const float *restrict from, int64_t step,
                           const motion_filter *filter)
{
    LAM_SIMD
    for (int i = 0; i < MOTION_SQUARE; i++) {
        float sum = 0;
        for (int k = 0; k < MOTION_TAPS; k++)
            sum = lam_fma(filter->taps[k], from[i + k * step], sum);
        to[i] = sum;
    }
}

LAM_INLINE void warp_block(const lam_block *block)
{
    START(motion_warp_params);
    for (int32_t x = tile.x0; x < tile.x1; x += MOTION_SQUARE) {
        motion_filter filters[2];
        motion_filters(&p, x, tile.y0, filters);
        const int32_t left = x + filters[0].first;
        const bool is_inside = left >= 0 && left + MOTION_REACH <= p.grid.width;

        float rows[MOTION_REACH][MOTION_SQUARE], run[MOTION_REACH];
        for (int32_t j = 0; j < MOTION_REACH; j++) {
            const float *from =
                spans[0] +
                (int64_t)motion_clamp(tile.y0 + filters[1].first + j, 0, p.grid.height - 1) * p.pitch;
            for (int32_t i = 0; !is_inside && i < MOTION_REACH; i++)
                run[i] = from[motion_clamp(left + i, 0, p.grid.width - 1)];
            filter_run(rows[j], is_inside ? from + left : run, 1, &filters[0]);
        }
        for (int32_t y = tile.y0; y < tile.y1; y++) {
            float *to = spans[1] + (int64_t)y * p.pitch + x;
            filter_run(run, (const float *)rows + (int64_t)(y - tile.y0) * MOTION_SQUARE, MOTION_SQUARE,
                       &filters[1]);
            if (x + MOTION_SQUARE > tile.x1) {
                for (int32_t i = 0; i < tile.x1 - x; i++)
                    to[i] = p.adds ? to[i] + run[i] : run[i];
            } else if (p.adds) {
                LAM_SIMD
                for (int i = 0; i < MOTION_SQUARE; i++)
                    to[i] += run[i];
            } else {
                memcpy(to, run, MOTION_SQUARE * sizeof *to);
            }
        }
    }
}

#define R LAM_READ
#define W LAM_WRITE
#define RW (LAM_READ | LAM_WRITE)
#define DEFINE(name, params, floats, count, ...)                                                         \
    LAM_CPU_KERNEL(name##_block)                                                                         \
    const lam_motion_step lam_step_##name = {{"lam_motion_" #name, &lam_module_motion, MOTION_THREADS,   \
                                              (floats) * sizeof(float), LAM_CPU_VARIANTS(name##_block)}, \
                                             sizeof(params),                                             \
                                             count,                                                      \
                                             {__VA_ARGS__}};
#define DEFINE_TERM(name, params, ...) DEFINE(name, params, MOTION_SUM_FLOATS, __VA_ARGS__)
MOTION_STEPS(DEFINE_TERM)
DEFINE(warp, motion_warp_params, MOTION_WARP_FLOATS, 0, R, RW, R, R)

lam_status lam_motion_load_steps(lam_device *device, lam_error *err)
{
#define LIST(name, ...) &lam_step_##name,
    static const lam_motion_step *const steps[] = {MOTION_STEPS(LIST) LIST(warp, )};
    for (int i = 0; i < LAM_COUNT(steps); i++)
        LAM_TRY(lam_kernel_load(device, &steps[i]->kernel, err));
    return LAM_OK;
}

motion_grid lam_motion_grid(const lam_device_info *device, int64_t width, int64_t height)
{
    return device->runs_cpu_kernels ? lam_motion_tiles(width, height, width, lam_div_up(1 << 14, width))
                                    : lam_motion_tiles(width, height, MOTION_THREADS, 8);
}

motion_grid lam_motion_warp_grid(const lam_device_info *device, int64_t width, int64_t height)
{
    return lam_motion_tiles(width, height, device->runs_cpu_kernels ? width : MOTION_SQUARE, MOTION_SQUARE);
}

lam_status lam_queue_motion_step(lam_queue *queue, const lam_motion_step *step, const void *params,
                                 const lam_span spans[LAM_MAX_SPANS], lam_error *err)
{
    lam_launch launch = {&step->kernel, lam_motion_tile_count(params), params, step->params_bytes};
    for (int i = 0; i < LAM_MAX_SPANS; i++) {
        launch.args[i].span = spans[i];
        launch.args[i].access = step->access[i];
    }
    return lam_queue_launch(queue, &launch, err);
}
