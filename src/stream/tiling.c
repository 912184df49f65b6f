#include "stream/tiling.h"

#include <math.h>
#include <stdlib.h>

#include "gpu/pool.h"
#include "stream/stage.h"

/* Tiles stop shrinking here: smaller ones would save little memory and cost much time. */
static const int64_t least_tile[3] = {32, 16, 8};

/* Kernels count within a plane, and within a stride, in 32 bits. */
#define MAX_PLANE (INT64_C(1) << 30)
#define MAX_STAGING (INT64_C(1) << 31)
#define MAX_WIDTH 65536 /* keeps a row within a transfer's chunk */

/* Round figures for a middling card and host. They rank plans; no result depends on them. */
#define GPU_BYTES_PER_SECOND 2e12
#define CPU_BYTES_PER_SECOND 9e9  /* a thread */
#define HOST_BYTES_PER_SECOND 3e9 /* a thread */
#define BUS_BYTES_PER_SECOND 30e9
#define ENCODE_BYTES_PER_SECOND 5e8 /* a thread of the host, for a store */
#define DECODE_BYTES_PER_SECOND 1e9
#define ROW_SECONDS 1e-6        /* to seek a row that does not follow the one before */
#define REMOTE_ROW_SECONDS 1e-4 /* the same on a file system that machines share */
#define STRIDE_SECONDS 3e-4
#define GPU_CLAIM_BYTES_PER_SECOND 3e11 /* to allocate; a small plan is also a good neighbour */
#define CPU_CLAIM_BYTES_PER_SECOND 3e9  /* a thread */

#define MAX_CHOICES 64

/* One way to cut an axis. Extents are by level; the widest include the padding that aligns a window. */
typedef struct cut {
    int64_t tile, count;
    int64_t widest[LAM_MAX_OPS + 1], mean[LAM_MAX_OPS + 1];
} cut;

static int64_t axis_grain(const lam_chain *chain, const int64_t grain[2], int axis)
{
    int64_t sink[3] = {grain[LAM_X], grain[LAM_Y], 1};
    if (chain->encoded)
        lam_pyramid_grain(chain->pyramid, chain->encoded, sink);
    if (axis != LAM_Z)
        return axis == LAM_X ? lam_round_up(LAM_VIEW_ALIGN, sink[LAM_X]) : sink[LAM_Y];
    int64_t planes = 1;
    for (int i = 0; i < chain->count; i++)
        planes = lam_max(planes, chain->ops[i]->plane_grain);
    return lam_round_up(planes, sink[LAM_Z]);
}

/* Each file of a store must come from one rank. */
static int64_t tile_grain(const lam_chain *chain, const int64_t grain[2], int axis)
{
    if (!chain->streamed)
        return axis_grain(chain, grain, axis);
    int64_t files[3];
    lam_pyramid_grain(chain->pyramid, chain->encoded, files);
    lam_pyramid_fit_files(chain->pyramid, chain->streamed, files);
    return files[axis];
}

/* With the other two axes left whole, what a slice needs bounds what any unit inside it needs. */
static cut cut_axis(const lam_chain *chain, int axis, int64_t tile)
{
    const lam_box out = chain->region[chain->count];
    cut c = {.tile = tile, .count = lam_div_up(lam_box_extent(out, axis), tile)};
    for (int64_t lo = out.lo[axis]; lo < out.hi[axis]; lo += tile) {
        lam_unit unit;
        lam_unit_trace(&unit, chain, lam_box_with(out, axis, lo, lam_min(lo + tile, out.hi[axis])));
        for (int i = 0; i <= chain->count; i++) {
            const int64_t extent = lam_box_extent(unit.box[i], axis);
            const int64_t padding = axis == LAM_X ? unit.box[i].lo[LAM_X] % LAM_VIEW_ALIGN : 0;
            c.widest[i] = lam_max(c.widest[i], extent + padding);
            c.mean[i] += extent;
        }
    }
    for (int i = 0; i <= chain->count; i++)
        c.mean[i] = lam_div_up(c.mean[i], c.count);
    return c;
}

static int64_t smallest_tile(const lam_chain *chain, const int64_t grain[2], int axis)
{
    const int64_t extent = lam_box_extent(chain->region[chain->count], axis);
    return lam_min(extent, lam_round_up(least_tile[axis], tile_grain(chain, grain, axis)));
}

/* From the whole axis down to the smallest tile, by steps of about a quarter. */
static int list_cuts(cut *cuts, const lam_chain *chain, const int64_t grain[2], int axis)
{
    const int64_t extent = lam_box_extent(chain->region[chain->count], axis);
    const int64_t smallest = smallest_tile(chain, grain, axis);
    int count = 0;
    for (int64_t pieces = axis == LAM_X ? lam_div_up(extent, MAX_WIDTH) : 1; count < MAX_CHOICES - 1;
         pieces += lam_max(1, pieces / 3)) {
        const int64_t tile =
            lam_min(extent, lam_round_up(lam_div_up(extent, pieces), tile_grain(chain, grain, axis)));
        if (tile <= smallest)
            break;
        if (count == 0 || tile < cuts[count - 1].tile)
            cuts[count++] = cut_axis(chain, axis, tile);
    }
    cuts[count] = cut_axis(chain, axis, smallest);
    return count + 1;
}

/* A unit that stands for many: at the origin, with the widest or the mean extents. */
static lam_unit model_unit(const lam_chain *chain, const cut *const cuts[3], bool is_widest, int64_t stride)
{
    lam_unit unit;
    for (int i = 0; i <= chain->count; i++)
        for (int axis = 0; axis < 3; axis++) {
            unit.box[i].lo[axis] = 0;
            unit.box[i].hi[axis] = is_widest ? cuts[axis]->widest[i] : cuts[axis]->mean[i];
        }
    lam_unit_lay_out(&unit, chain, stride);
    return unit;
}

static int64_t scratch_bytes(const lam_op *op, const lam_march *march, const lam_budget *budget)
{
    const int kinds = budget->fleet ? budget->fleet->kind_count : budget->workers;
    int64_t most = 0;
    for (int i = 0; op->type->scratch && i < kinds; i++)
        most = lam_max(most, op->type->scratch(op, march, &budget->devices[i]));
    return most;
}

/* Fills in all but the estimates. A shape that kernels cannot index gets the size INT64_MAX. */
static void size_up(lam_tiling *t, const lam_chain *chain, const cut *const cuts[3], int64_t stride,
                    const int64_t grain[2], const lam_budget *budget)
{
    const lam_unit unit = model_unit(chain, cuts, true, stride);
    for (int axis = 0; axis < 3; axis++) {
        t->tile[axis] = cuts[axis]->tile;
        t->cuts[axis] = cuts[axis]->count;
        t->grain[axis] = axis_grain(chain, grain, axis);
    }
    t->stride = stride;
    t->texture_bytes = 0;
    t->in_bytes = lam_unit_in_bytes(&unit, chain);
    t->out_bytes = lam_unit_out_bytes(&unit, chain);
    t->least_chunk_bytes =
        lam_max(cuts[LAM_X]->widest[0] * lam_dtype_bytes(chain->in_dtype),
                t->tile[LAM_X] * lam_min(grain[LAM_Y], t->tile[LAM_Y]) * lam_dtype_bytes(chain->out_dtype));
    const int64_t planes = unit.stride[chain->count] * lam_chain_channels(chain, chain->count);
    t->outlet = (lam_outlet_shape){chain->pyramid,
                                   chain->encoded,
                                   {t->tile[LAM_X], t->tile[LAM_Y], planes},
                                   lam_dtype_bytes(chain->out_dtype)};
    t->least_chunk_bytes = lam_max(t->least_chunk_bytes, lam_outlet_least_chunk_bytes(&t->outlet));
    t->device_bytes =
        2 * lam_pooled(t->in_bytes) + lam_outlet_device_bytes(&t->outlet) + lam_pooled(sizeof(lam_faults));

    bool can_index = t->in_bytes <= MAX_STAGING && t->out_bytes <= MAX_STAGING;
    for (int i = 0; i <= chain->count; i++) {
        can_index = can_index && lam_view_plane(unit.view[i]) <= MAX_PLANE;
        t->window_bytes[i] = lam_view_bytes(unit.view[i]);
        t->device_bytes += lam_pooled(t->window_bytes[i]);
    }
    for (int i = 0; i < chain->count; i++) {
        const lam_march march = lam_unit_march(&unit, i);
        t->scratch_bytes[i] = scratch_bytes(chain->ops[i], &march, budget);
        t->operand_bytes[i] = lam_unit_operand_bytes(&unit, chain, i);
        t->device_bytes += 2 * lam_pooled(t->operand_bytes[i]) * chain->ops[i]->operand_count;
        can_index = can_index && t->operand_bytes[i] <= MAX_STAGING;
        if (chain->ops[i]->operand_count)
            t->least_chunk_bytes =
                lam_max(t->least_chunk_bytes, cuts[LAM_X]->widest[i + 1] * (int64_t)sizeof(float));
        const lam_table *table = &chain->ops[i]->table;
        t->device_bytes += lam_pooled(t->scratch_bytes[i]) + lam_pooled(lam_table_bytes(table));
        t->texture_bytes += table->is_texture ? lam_table_bytes(table) : 0;
    }
    t->device_bytes += t->texture_bytes;
    if (!can_index)
        t->device_bytes = INT64_MAX;
}

static double level_bytes(const lam_unit *unit, int level, int64_t value_bytes)
{
    return (double)lam_box_voxels(unit->box[level]) * unit->view[level].channels * (double)value_bytes;
}

static double device_seconds(const lam_chain *chain, const lam_unit *unit, const lam_budget *budget)
{
    double bytes = level_bytes(unit, 0, 8) + level_bytes(unit, chain->count, 8);
    for (int i = 0; i < chain->count; i++) {
        const lam_op *op = chain->ops[i];
        const lam_march march = lam_unit_march(unit, i);
        bytes += op->type->cost ? op->type->cost(op, &march, budget->devices)
                                : level_bytes(unit, i, 4) + level_bytes(unit, i + 1, 4);
    }
    return bytes / (budget->devices->is_gpu ? GPU_BYTES_PER_SECOND
                                            : CPU_BYTES_PER_SECOND * budget->devices->processors);
}

static double count_seeks(const lam_unit *unit, int level, bool cuts_rows, bool is_swapped)
{
    const double planes = (double)lam_box_extent(unit->box[level], LAM_Z) * unit->view[level].channels;
    const double rows = unit->view[level].rows;
    return cuts_rows    ? planes * rows
           : is_swapped ? ceil(planes / (double)unit->stride[level]) * rows
                        : planes;
}

static double store_bytes(const lam_chain *chain, const lam_unit *unit, int level)
{
    return level_bytes(unit, chain->count, lam_dtype_bytes(chain->out_dtype)) /
           (double)lam_box_voxels(lam_box_of(chain->pyramid->level[level].factor));
}

/* For one thread: what a store is left to encode, and to read back for its coarse levels. */
static double store_seconds(const lam_chain *chain, const lam_unit *unit)
{
    double seconds = 0;
    if (chain->pyramid && chain->encoded < chain->pyramid->levels)
        seconds += store_bytes(chain, unit, chain->encoded) / ENCODE_BYTES_PER_SECOND;
    if (chain->pyramid && chain->streamed && chain->streamed < chain->pyramid->levels)
        seconds += store_bytes(chain, unit, chain->streamed - 1) / DECODE_BYTES_PER_SECOND;
    return seconds;
}

static double host_seconds(const lam_chain *chain, const lam_unit *unit, bool cuts_rows,
                           const lam_budget *budget)
{
    const double threads = fmax(1, (double)budget->threads / budget->workers);
    double bytes = level_bytes(unit, 0, lam_dtype_bytes(chain->in_dtype)) +
                   level_bytes(unit, chain->count, lam_dtype_bytes(chain->out_dtype));
    for (int i = 0; i < chain->count; i++)
        bytes += level_bytes(unit, i + 1, sizeof(float)) * chain->ops[i]->operand_count;
    const double seeks = count_seeks(unit, 0, cuts_rows, chain->swaps_input) +
                         count_seeks(unit, chain->count, cuts_rows, chain->swaps_output);
    return bytes / fmin(threads * HOST_BYTES_PER_SECOND, BUS_BYTES_PER_SECOND) +
           seeks * (budget->fleet && budget->fleet->spans_hosts ? REMOTE_ROW_SECONDS : ROW_SECONDS) /
               sqrt(threads) +
           store_seconds(chain, unit) / threads;
}

/* How many mean units long a sweep is. Where workers may be unequal, the last unit is likely to end while the
 * others stand idle. Ranks of one kind keep step, and so can afford few units, which overlap less, if these
 * come out even; `uneven` is the part of the result that is lost because they do not. */
static double count_turns(const lam_tiling *t, lam_box mean, const lam_budget *budget, double *uneven)
{
    const double each = fmax(1, (double)lam_tiling_units(t) / budget->workers);
    *uneven = 0;
    if (budget->workers == 1)
        return each;
    if (!budget->fleet || budget->fleet->kind_count > 1)
        return each + 1;
    const double largest =
        (double)lam_box_voxels(lam_box_of(t->tile)) / (double)lam_max(1, lam_box_voxels(mean));
    *uneven = fmax(ceil(each), largest) - each;
    return each + *uneven + 0.1;
}

/* Returns the trend of the time: what it would be if the units came out even. */
static double estimate(lam_tiling *t, const lam_chain *chain, const cut *const cuts[3],
                       const lam_budget *budget)
{
    const lam_unit unit = model_unit(chain, cuts, false, t->stride);
    const double device = device_seconds(chain, &unit, budget);
    const bool stays_on_device = budget->resident_ends == 2;
    const double host = stays_on_device ? 0 : host_seconds(chain, &unit, t->cuts[LAM_X] > 1, budget);
    const double strides = ceil((double)lam_box_extent(unit.box[chain->count], LAM_Z) / (double)t->stride);
    const double units = (double)lam_tiling_units(t);

    /* On a GPU the two overlap, but either may be slower than we think, so the lesser counts a little. */
    const double unit_seconds =
        (budget->devices->is_gpu ? fmax(device, host) + fmin(device, host) / 3 : device + host) +
        strides * STRIDE_SECONDS;
    t->stride_seconds = unit_seconds / strides;

    double uneven;
    const double turns = count_turns(t, unit.box[chain->count], budget, &uneven);
    const double claim = budget->devices->is_gpu ? GPU_CLAIM_BYTES_PER_SECOND
                                                 : CPU_CLAIM_BYTES_PER_SECOND * budget->devices->processors;
    /* Without a bus there is no pipeline to fill, but progress and the journal still move only by strides. */
    const double fill_and_drain = budget->devices->is_gpu && !stays_on_device
                                      ? t->stride_seconds
                                      : fmax(0, t->stride_seconds - 0.25) / 10;
    t->seconds = turns * unit_seconds + fill_and_drain + (double)t->device_bytes / claim;

    const int64_t needed = lam_box_voxels(chain->region[0]);
    t->read_factor = needed ? units * (double)lam_box_voxels(unit.box[0]) / (double)needed : 0;
    return t->seconds - uneven * unit_seconds;
}

/* Time falls and then rises as units shrink along an axis, or as strides grow, but in steps. So a search
 * along one of these ends once it is clearly past its best. */
#define PAST_THE_BEST 1.05

typedef struct search {
    const lam_chain *chain;
    const int64_t *grain;
    const lam_budget *budget;
    cut lists[3][MAX_CHOICES];
    int counts[3];
    const cut *cuts[3]; /* the ones being tried */
    lam_tiling *best;
} search;

static int64_t next_stride(const search *s, int64_t stride)
{
    const int64_t grain = axis_grain(s->chain, s->grain, LAM_Z), next = stride + lam_max(1, stride / 3);
    return stride < grain ? lam_min(next, grain) : lam_max(lam_round_down(next, grain), stride + grain);
}

/* Both searches return the least trend that they found. */
static double search_strides(search *s)
{
    double least = INFINITY;
    const int64_t depth = s->cuts[LAM_Z]->tile;
    for (int64_t stride = 1;; stride = lam_min(next_stride(s, stride), depth)) {
        lam_tiling t;
        size_up(&t, s->chain, s->cuts, stride, s->grain, s->budget);
        if (t.device_bytes > s->budget->device_bytes)
            return least;
        const double trend = estimate(&t, s->chain, s->cuts, s->budget);
        if (t.seconds < s->best->seconds)
            *s->best = t;
        least = fmin(least, trend);
        if (stride == depth || trend > PAST_THE_BEST * least)
            return least;
    }
}

static double search_cuts(search *s, int axis) // NOLINT(misc-no-recursion): one level an axis
{
    double least = INFINITY;
    for (int i = 0; i < s->counts[axis]; i++) {
        s->cuts[axis] = &s->lists[axis][i];
        const double seconds = axis == LAM_Z ? search_strides(s) : search_cuts(s, axis + 1);
        if (seconds > PAST_THE_BEST * least && seconds > s->best->seconds)
            break;
        least = fmin(least, seconds);
    }
    return least;
}

/* The budget as it is to be planned for, which is the same on every rank. */
static lam_budget for_all_ranks(lam_budget budget)
{
    if (budget.fleet) {
        budget.devices = budget.fleet->kinds;
        budget.workers = budget.fleet->workers;
        budget.threads = budget.fleet->threads;
    }
    return budget;
}

bool lam_tiling_choose(lam_tiling *tiling, const lam_chain *chain, const int64_t grain[2],
                       const lam_budget *budget)
{
    const lam_budget common = for_all_ranks(*budget);
    search s = {chain, grain, &common, .best = tiling};
    for (int axis = 0; axis < 3; axis++)
        s.counts[axis] = list_cuts(s.lists[axis], chain, grain, axis);
    *tiling = (lam_tiling){.seconds = INFINITY};
    return isfinite(search_cuts(&s, LAM_X));
}

int64_t lam_tiling_least_bytes(const lam_chain *chain, const int64_t grain[2], const lam_budget *budget)
{
    cut cuts[3];
    for (int axis = 0; axis < 3; axis++)
        cuts[axis] = cut_axis(chain, axis, smallest_tile(chain, grain, axis));
    const lam_budget common = for_all_ranks(*budget);
    lam_tiling t;
    size_up(&t, chain, (const cut *const[]){&cuts[0], &cuts[1], &cuts[2]}, 1, grain, &common);
    return t.device_bytes;
}

int64_t lam_tiling_boxes(const lam_tiling *tiling, const lam_chain *chain)
{
    const int64_t planes = lam_box_extent(chain->region[chain->count], LAM_Z), tile = tiling->tile[LAM_Z];
    const int64_t strides =
        planes / tile * lam_div_up(tile, tiling->stride) + lam_div_up(planes % tile, tiling->stride);
    return tiling->cuts[LAM_X] * tiling->cuts[LAM_Y] * strides;
}

int64_t lam_tiling_units(const lam_tiling *tiling)
{
    return tiling->cuts[LAM_X] * tiling->cuts[LAM_Y] * tiling->cuts[LAM_Z];
}

lam_box lam_tiling_unit(const lam_tiling *tiling, const lam_chain *chain, int64_t index)
{
    lam_box box = chain->region[chain->count];
    for (int axis = 0; axis < 3; axis++) {
        const int64_t lo = box.lo[axis] + index % tiling->cuts[axis] * tiling->tile[axis];
        box = lam_box_with(box, axis, lo, lam_min(lo + tiling->tile[axis], box.hi[axis]));
        index /= tiling->cuts[axis];
    }
    return box;
}
