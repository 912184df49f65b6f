/* Lanczos filtering with a = 3, centred on the blocks of a mean. Identical bytes on every back end. */
#include <math.h>
#include <stdlib.h>

#include "gpu/cpu_kernel.h"
#include "ops/bin/lanczos_math.h"
#include "ops/bin/methods.h"

/* ---- Weights ---- */

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double weight_of(int32_t factor, int32_t index)
{
    const int32_t tap = lanczos_tap(factor, 0, index / LANCZOS_LOBES, index % LANCZOS_LOBES);
    const double x = (tap - (factor - 1) / 2.0) / factor;
    return x != 0 && x == rint(x) ? 0 : sinc(x) * sinc(x / 3);
}

static int64_t weights_before(const lam_bin *bin, int axis)
{
    int64_t count = 0;
    while (axis-- > 0)
        count += LANCZOS_LOBES * bin->factor[axis];
    return count;
}

float *lam_bin_lanczos_weights(const lam_bin *bin, int64_t *count)
{
    *count = weights_before(bin, 3);
    float *weights = malloc(*count * sizeof *weights);
    for (int axis = 0; weights && axis < 3; axis++) {
        const int32_t factor = (int32_t)bin->factor[axis];
        double total = 0;
        for (int32_t i = 0; i < LANCZOS_LOBES * factor; i++)
            total += weight_of(factor, i);
        for (int32_t i = 0; i < LANCZOS_LOBES * factor; i++)
            weights[weights_before(bin, axis) + i] = (float)(weight_of(factor, i) / total);
    }
    return weights;
}

/* ---- On the CPU ---- */

#define CPU_COLUMNS 1024
#define CPU_ROWS 16

/* `taps` holds, for each lobe, a row of the voxels that one phase gives a row of outputs. */
LAM_INLINE void add_phase(float *restrict sums, const float *weights, const float *const taps[LANCZOS_LOBES],
                          const float *centers, int32_t count, bool is_first, bool is_last)
{
    LAM_SIMD
    for (int32_t x = 0; x < count; x++) {
        float sum = is_first ? 0 : sums[x];
        for (int lobe = 0; lobe < LANCZOS_LOBES; lobe++)
            sum = lanczos_add(sum, weights[lobe], taps[lobe][x], centers[x]);
        sums[x] = is_last ? centers[x] + sum : sum;
    }
}

LAM_INLINE void add_any_phase(const lanczos_params *p, int32_t phase, float *sums, const float *table,
                              const float *const taps[LANCZOS_LOBES], const float *centers, int32_t count)
{
    const float *weights = table + p->weights_at + (int64_t)phase * LANCZOS_LOBES;
    if (phase == 0)
        add_phase(sums, weights, taps, centers, count, true, false);
    else if (phase < p->factor - 1)
        add_phase(sums, weights, taps, centers, count, false, false);
    else
        add_phase(sums, weights, taps, centers, count, false, true);
}

LAM_INLINE void pick_every(float *restrict to, const float *restrict from, int64_t count, int64_t step)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * step];
}

/* Packs `count` voxels of a row that lie a factor apart, from column `first` on. */
LAM_INLINE void pick(const lanczos_params *p, float *to, const float *line, int32_t first, int32_t count)
{
    int32_t lo = 0, hi = count;
    for (; lo < hi && first + lo * p->factor < 0; lo++)
        to[lo] = line[bin_along(p->along, 0)];
    for (; hi > lo && first + (hi - 1) * p->factor >= p->length; hi--)
        to[hi - 1] = line[bin_along(p->along, p->length - 1)];
    if (lo < hi && p->factor == 2)
        pick_every(to + lo, line + bin_along(p->along, first + lo * 2), hi - lo, 2);
    else if (lo < hi)
        pick_every(to + lo, line + bin_along(p->along, first + lo * p->factor), hi - lo, p->factor);
}

/* Once a phase is packed, its lobes are the same row, shifted. */
LAM_INLINE void filter_x(const lam_block *block)
{
    const lanczos_params *p = block->params;
    const lam_region tile = bin_tile(p->grid, (uint32_t)block->index);
    const int32_t count = tile.x1 - tile.x0;
    float centers[CPU_COLUMNS], row[CPU_COLUMNS + LANCZOS_LOBES];
    const float *const taps[LANCZOS_LOBES] = {row, row + 1, row + 2, row + 3, row + 4, row + 5};
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        const float *line = (const float *)block->spans[0] + bin_line(p->grid.from, LAM_X, 0, y, tile.z0);
        float *sums = (float *)block->spans[1] + lam_view_offset(p->grid.to, tile.x0, y, tile.z0);
        pick(p, centers, line, tile.x0 * p->factor + p->factor / 2, count);
        for (int32_t phase = 0; phase < p->factor; phase++) {
            pick(p, row, line, lanczos_tap(p->factor, tile.x0, phase, 0), count + LANCZOS_LOBES - 1);
            add_any_phase(p, phase, sums, block->spans[2], taps, centers, count);
        }
    }
}

LAM_INLINE void filter_yz(const lam_block *block)
{
    const lanczos_params *p = block->params;
    const lam_region tile = bin_tile(p->grid, (uint32_t)block->index);
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        const int32_t output = p->axis == LAM_Y ? y : tile.z0;
        const float *line =
            (const float *)block->spans[0] + bin_line(p->grid.from, p->axis, tile.x0, y, tile.z0);
        float *sums = (float *)block->spans[1] + lam_view_offset(p->grid.to, tile.x0, y, tile.z0);
        for (int32_t phase = 0; phase < p->factor; phase++) {
            const float *taps[LANCZOS_LOBES];
            for (int lobe = 0; lobe < LANCZOS_LOBES; lobe++)
                taps[lobe] = line + lanczos_offset(p, output, phase, lobe);
            add_any_phase(p, phase, sums, block->spans[2], taps, line + lanczos_center(p, output),
                          tile.x1 - tile.x0);
        }
    }
}

LAM_CPU_KERNEL(filter_x)
LAM_CPU_KERNEL(filter_yz)

/* ---- Launching ---- */

extern const lam_module lam_module_bin_lanczos;

static const lam_kernel along_x = {"lam_bin_lanczos_x", &lam_module_bin_lanczos, BIN_THREADS,
                                   .cpu = LAM_CPU_VARIANTS(filter_x)};
static const lam_kernel along_yz = {"lam_bin_lanczos_yz", &lam_module_bin_lanczos, BIN_THREADS,
                                    .cpu = LAM_CPU_VARIANTS(filter_yz)};

static void lanczos_need(const lam_bin *bin, int axis, int64_t *lo, int64_t *hi)
{
    const int32_t factor = (int32_t)bin->factor[axis];
    *lo = lanczos_tap(factor, (int32_t)*lo, 0, 0);
    *hi = lanczos_tap(factor, (int32_t)*hi - 1, factor - 1, LANCZOS_LOBES - 1) + 1;
}

static lam_status lanczos_load(const lam_bin *bin, lam_device *device, lam_error *err)
{
    (void)bin;
    LAM_TRY(lam_kernel_load(device, &along_x, err));
    return lam_kernel_load(device, &along_yz, err);
}

static lam_status lanczos_run(const lam_bin_task *task, lam_error *err)
{
    const int axis = task->axis;
    int64_t lo = task->out.lo[axis], hi = task->out.hi[axis];
    lanczos_need(task->bin, axis, &lo, &hi);
    const lanczos_params p = {
        .grid = task->call->device->runs_cpu_kernels
                    ? lam_bin_grid(task, CPU_COLUMNS, CPU_ROWS)
                    : lam_bin_grid(task, axis == LAM_X ? BIN_LANES : 4 * BIN_LANES, BIN_ROWS),
        .along = lam_bin_axis(task->from.view, axis, lam_max(lo, 0)),
        .axis = axis,
        .factor = (int32_t)task->bin->factor[axis],
        .length = (int32_t)task->bin->from[axis],
        .weights_at = (int32_t)weights_before(task->bin, axis),
    };
    return lam_bin_launch(task, axis == LAM_X ? &along_x : &along_yz, &p, sizeof p, err);
}

const lam_bin_method lam_bin_lanczos = {
    .order = {LAM_Y, LAM_X, LAM_Z}, /* x is the slowest to filter, so it gets fewer rows */
    .channels = 1,
    .weight = 2,
    .need = lanczos_need,
    .load = lanczos_load,
    .run = lanczos_run,
};
