/* Block means. Identical bytes on every back end. */
#include <math.h>

#include "gpu/cpu_kernel.h"
#include "ops/bin/mean_math.h"
#include "ops/bin/methods.h"

/* ---- On the CPU ---- */

#define CPU_COLUMNS 2048 /* their sums stay in the first cache */
#define CPU_ROWS 16

typedef struct row_sums {
    _Alignas(64) float high[CPU_COLUMNS], low[CPU_COLUMNS];
} row_sums;

/* Row `index` of the blocks of output row `y`, counted along y and then z. */
LAM_INLINE const float *input_row(const lam_block *block, lam_region tile, int32_t y, int32_t index)
{
    const mean_params *p = block->params;
    return (const float *)block->spans[0] +
           bin_line(p->grid.from, LAM_Z, tile.x0 * p->fx, y * p->fy + index % p->fy, 0) +
           bin_along(p->from_z, tile.z0 * p->fz + index / p->fy);
}

LAM_INLINE void mend_row(const lam_block *block, lam_region tile, int32_t y)
{
    const float *means = mean_output(block->params, block->spans[1], tile.x0, y, tile.z0);
    uint32_t all_finite = 1;
    for (int32_t x = 0; x < tile.x1 - tile.x0; x++)
        all_finite &= lam_is_finite(means[x]);
    for (int32_t x = tile.x0; !all_finite && x < tile.x1; x++)
        mean_mend(block->params, block->spans[0], block->spans[1], x, y, tile.z0);
}

/* Takes two rows at a time, which halves the traffic to the sums. */
LAM_INLINE void sum_columns(const lam_block *block, lam_region tile, int32_t y, row_sums *restrict sums)
{
    const mean_params *p = block->params;
    const int32_t columns = (tile.x1 - tile.x0) * p->fx, rows = p->fy * p->fz, opening = 2 - rows % 2;
    const float *a = input_row(block, tile, y, 0), *b = input_row(block, tile, y, opening - 1);
    for (int32_t x = 0; x < columns; x++) {
        const mean_sum start = {a[x], 0}, sum = opening == 2 ? mean_add(start, b[x]) : start;
        sums->high[x] = sum.high;
        sums->low[x] = sum.low;
    }
    for (int32_t row = opening; row < rows; row += 2) {
        a = input_row(block, tile, y, row);
        b = input_row(block, tile, y, row + 1);
        for (int32_t x = 0; x < columns; x++) {
            const mean_sum sum = mean_add(mean_add((mean_sum){sums->high[x], sums->low[x]}, a[x]), b[x]);
            sums->high[x] = sum.high;
            sums->low[x] = sum.low;
        }
    }
}

LAM_INLINE void sum_across(const mean_params *p, float *restrict means, const row_sums *restrict sums,
                           int64_t count, int64_t fx)
{
    for (int64_t x = 0; x < count; x++) {
        mean_sum sum = {sums->high[x * fx], sums->low[x * fx]};
        for (int64_t c = 1; c < fx; c++)
            sum = mean_merge(sum, sums->high[x * fx + c], sums->low[x * fx + c]);
        means[x] = mean_divide(p, sum);
    }
}

/* The compiler vectorises across a row only for a factor that it knows. */
#define ACROSS(fx)                                             \
    case fx:                                                   \
        sum_across(&p, means, &sums, tile.x1 - tile.x0, (fx)); \
        break

LAM_INLINE void small_block(const lam_block *block)
{
    const mean_params p = *(const mean_params *)block->params;
    const lam_region tile = bin_tile(p.grid, (uint32_t)block->index);
    row_sums sums = {0};
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        float *means = mean_output(&p, block->spans[1], tile.x0, y, tile.z0);
        sum_columns(block, tile, y, &sums);
        switch (p.fx) {
            ACROSS(1);
            ACROSS(2);
            ACROSS(3);
            ACROSS(4);
        default:
            sum_across(&p, means, &sums, tile.x1 - tile.x0, p.fx);
        }
        mend_row(block, tile, y);
    }
}

/* One step of mean_sum_block(), for a row of outputs. */
LAM_INLINE void add_to_each(row_sums *restrict sums, const float *high, const float *low, int64_t count,
                            int64_t fx)
{
    for (int64_t x = 0; x < count; x++) {
        const mean_sum before = {sums->high[x], sums->low[x]};
        const mean_sum sum = mean_settle(mean_merge(before, high[x * fx], low ? low[x * fx] : 0));
        sums->high[x] = sum.high;
        sums->low[x] = sum.low;
    }
}

LAM_INLINE void axis_block(const lam_block *block)
{
    const mean_params p = *(const mean_params *)block->params;
    const lam_region tile = bin_tile(p.grid, (uint32_t)block->index);
    const int32_t count = tile.x1 - tile.x0;
    row_sums sums;
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        for (int32_t x = 0; x < count; x++)
            sums.high[x] = sums.low[x] = 0;
        for (int32_t row = 0; row < p.fy * p.fz; row++) {
            const float *high = input_row(block, tile, y, row);
            const float *low = p.grid.from.channels > 1 ? high + lam_view_plane(p.grid.from) : NULL;
            if (p.fx == 1)
                add_to_each(&sums, high, low, count, 1);
            for (int32_t c = 0; p.fx > 1 && c < p.fx; c++)
                add_to_each(&sums, high + c, low ? low + c : NULL, count, p.fx);
        }
        float *to = mean_output(&p, block->spans[1], tile.x0, y, tile.z0);
        for (int32_t x = 0; x < count; x++)
            mean_store(&p, to + x, (mean_sum){sums.high[x], sums.low[x]}, false);
        mend_row(block, tile, y);
    }
}

LAM_CPU_KERNEL(small_block)
LAM_CPU_KERNEL(axis_block)

/* ---- Launching ---- */

extern const lam_module lam_module_bin_mean;

#define KERNEL(name, shared_floats, body)                                                           \
    {                                                                                               \
        "lam_bin_mean_" name, &lam_module_bin_mean, BIN_THREADS, INT64_C(4) * (int)(shared_floats), \
            LAM_CPU_VARIANTS(body)                                                                  \
    }

static bool is_small(const int64_t factor[3])
{
    return factor[LAM_X] <= MEAN_SMALL_WIDTH &&
           factor[LAM_X] * factor[LAM_Y] * factor[LAM_Z] <= MEAN_SMALL_VOXELS;
}

static const lam_kernel *kernel_for(const int64_t factor[3])
{
    static const lam_kernel by_1 = KERNEL("1", 0, small_block), by_2 = KERNEL("2", 0, small_block),
                            by_4 = KERNEL("4", 0, small_block), by_2x2 = KERNEL("2x2", 0, small_block),
                            by_any = KERNEL("any", MEAN_SHARED_FLOATS, small_block),
                            by_axis = KERNEL("axis", 0, axis_block);
    if (!is_small(factor))
        return &by_axis;
    if (factor[LAM_X] == 2)
        return factor[LAM_Y] == 2 && factor[LAM_Z] == 1 ? &by_2x2 : &by_2;
    return factor[LAM_X] == 1 ? &by_1 : factor[LAM_X] == 4 ? &by_4 : &by_any;
}

/* Leaves a sum of this many voxels below half of the largest float. */
static double shrink_for(int64_t voxels)
{
    return ldexp(1, -2 - ilogb((double)voxels));
}

static bin_grid grid_for(const lam_bin_task *task, int64_t fx)
{
    if (task->call->device->runs_cpu_kernels)
        return lam_bin_grid(task, lam_max(CPU_COLUMNS / fx, 16), is_small(task->bin->factor) ? CPU_ROWS : 1);
    if (is_small(task->bin->factor))
        return lam_bin_grid(task, BIN_LANES / fx * 4, (int64_t)BIN_ROWS * MEAN_THREAD_ROWS);
    return lam_bin_grid(task, BIN_LANES, BIN_ROWS);
}

static lam_status mean_run(const lam_bin_task *task, lam_error *err)
{
    const lam_bin *bin = task->bin;
    int64_t factor[3];
    double divisor = 1;
    for (int axis = 0; axis < 3; axis++) {
        factor[axis] = bin->method->is_one_pass || axis == task->axis ? bin->factor[axis] : 1;
        divisor *= (double)bin->factor[axis];
    }
    for (int pass = 0; pass < task->pass; pass++)
        divisor *= shrink_for(bin->factor[bin->axes[pass]]);

    const double shrink = shrink_for(factor[LAM_X] * factor[LAM_Y] * factor[LAM_Z]);
    const mean_params p = {
        .grid = grid_for(task, factor[LAM_X]),
        .from_z = lam_bin_axis(task->from.view, LAM_Z, task->out.lo[LAM_Z] * factor[LAM_Z]),
        .to_z = lam_bin_axis(task->to.view, LAM_Z, task->out.lo[LAM_Z]),
        .fx = (int32_t)factor[LAM_X],
        .fy = (int32_t)factor[LAM_Y],
        .fz = (int32_t)factor[LAM_Z],
        .shrink = (float)shrink,
        .grow = (float)(1 / shrink),
        .divisor = {(float)divisor, (float)(divisor - (float)divisor)},
        .reciprocal = (float)(1 / divisor),
    };
    return lam_bin_launch(task, kernel_for(bin->factor), &p, sizeof p, err);
}

static void mean_need(const lam_bin *bin, int axis, int64_t *lo, int64_t *hi)
{
    *lo *= bin->factor[axis];
    *hi *= bin->factor[axis];
}

static lam_status mean_load(const lam_bin *bin, lam_device *device, lam_error *err)
{
    return lam_kernel_load(device, kernel_for(bin->factor), err);
}

const lam_bin_method *lam_bin_mean(const int64_t factor[3])
{
    /* Sums down columns vectorise, so they take the bulk. */
    static const lam_bin_method small = {{LAM_Y, LAM_X, LAM_Z}, .is_one_pass = true, .weight = 1,
                                         .need = mean_need,     .load = mean_load,   .run = mean_run},
                                large = {{LAM_Y, LAM_X, LAM_Z}, .channels = 2,     .weight = 2,
                                         .need = mean_need,     .load = mean_load, .run = mean_run};
    return is_small(factor) ? &small : &large;
}
