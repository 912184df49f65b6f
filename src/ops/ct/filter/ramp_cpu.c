#include "ops/ct/filter/ramp_cpu.h"

#include <string.h>

#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "ops/ct/filter/ramp_math.h"

enum {
    ROWS = 2 * RAMP_LANES, /* in the order of a point's floats: the pairs' first views, then their second */
    PATCH = 64,            /* columns that are turned between rows and points at a time, within the cache */
};

typedef struct workspace {
    union {
        ramp_point points[RAMP_HELD(RAMP_LONGEST)];
        float floats[RAMP_HELD(RAMP_LONGEST)][ROWS];
    } held;
    float patch[ROWS][PATCH];
    float edges[ROWS][2];
    ramp_pair pairs[RAMP_LANES];
} workspace;

LAM_INLINE void weigh_as(bool is_cone, int32_t sharing, const weight_scan *scan, const weight_view *view,
                         lam_region at, const float *restrict from, float *restrict to)
{
    for (int32_t x = 0; x < at.x1 - at.x0; x++)
        to[x] = from[x] * weight_at(scan, is_cone, sharing, view, (float)(at.x0 + x), (float)at.z0);
}

/* With constants, all but a helix become vector code. */
LAM_INLINE void weigh(weight_scan scan, weight_view view, lam_region at, const float *from, float *to)
{
    if (scan.sharing == WEIGHT_HELICAL)
        weigh_as(scan.is_cone, WEIGHT_HELICAL, &scan, &view, at, from, to);
    else if (scan.sharing == WEIGHT_OPPOSED && scan.is_cone)
        weigh_as(true, WEIGHT_OPPOSED, &scan, &view, at, from, to);
    else if (scan.sharing == WEIGHT_OPPOSED)
        weigh_as(false, WEIGHT_OPPOSED, &scan, &view, at, from, to);
    else if (scan.is_cone)
        weigh_as(true, WEIGHT_EVEN, &scan, &view, at, from, to);
    else
        weigh_as(false, WEIGHT_EVEN, &scan, &view, at, from, to);
}

LAM_INLINE void load_piece(const lam_block *block, workspace *w)
{
    const ramp_params *p = block->params;
    const float *window = block->spans[0];
    const weight_view *views = block->spans[2];
    const int32_t first = p->in_piece * p->layout.in_columns;
    const int32_t end = (int32_t)lam_min(first + p->layout.in_columns, p->columns);
    for (int32_t x0 = first; x0 < end; x0 += PATCH) {
        const int32_t count = (int32_t)lam_min(PATCH, end - x0);
        for (int i = 0; i < ROWS; i++) {
            const ramp_pair pair = w->pairs[i % RAMP_LANES];
            const int32_t view = pair.view + i / RAMP_LANES;
            if (ramp_reads(p, pair, i / RAMP_LANES))
                weigh(p->scan, views[view], (lam_region){.x0 = x0, .x1 = x0 + count, .z0 = pair.row},
                      window + lam_view_offset(p->from, x0, view, pair.row), w->patch[i]);
            else
                memset(w->patch[i], 0, sizeof w->patch[i]);
            if (x0 == first)
                w->edges[i][0] = first == 0 ? w->patch[i][0] : 0.0F;
            w->edges[i][1] = end == p->columns ? w->patch[i][count - 1] : 0.0F;
        }
        for (int32_t x = 0; x < count; x++)
            for (int i = 0; i < ROWS; i++)
                w->held.floats[RAMP_HELD(x0 - first + x)][i] = w->patch[i][x];
    }
    const int32_t used = RAMP_HELD(end - first);
    memset(w->held.points + used, 0, (RAMP_HELD(p->layout.length) - used) * sizeof(ramp_point));
}

LAM_INLINE void store_piece(const lam_block *block, workspace *w, int32_t piece)
{
    const ramp_params *p = block->params;
    const ramp_factor *tails = (const ramp_factor *)block->spans[2] + p->layout.tails;
    const int32_t first = piece * p->layout.out_columns;
    const int32_t end = (int32_t)lam_min(first + p->layout.out_columns, p->out.x1);
    for (int32_t x0 = (int32_t)lam_max(first, p->out.x0); x0 < end; x0 += PATCH) {
        const int32_t count = (int32_t)lam_min(PATCH, end - x0);
        for (int32_t x = 0; x < count; x++)
            for (int i = 0; i < ROWS; i++)
                w->patch[i][x] = w->held.floats[RAMP_HELD(x0 - first + x)][i];
        for (int i = 0; i < ROWS; i++) {
            const ramp_pair pair = w->pairs[i % RAMP_LANES];
            if (!ramp_writes(p, pair, i / RAMP_LANES))
                continue;
            float *restrict to =
                (float *)block->spans[1] + lam_view_offset(p->to, x0, pair.view + i / RAMP_LANES, pair.row);
            const float left = w->edges[i][0], right = w->edges[i][1];
            const bool adds = p->in_piece > 0;
            for (int32_t x = 0; x < count; x++) {
                const float value = w->patch[i][x] + ramp_padding(tails[x0 + x], left, right);
                to[x] = adds ? to[x] + value : value;
            }
        }
    }
}

LAM_INLINE void convolve(ramp_point *held, const ramp_layout *layout, const ramp_factor *table,
                         const ramp_factor *spectrum)
{
    const int32_t length = layout->length;
    const uint32_t tasks = (uint32_t)length / RAMP_RADIX;
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t task = 0; task < tasks; task++)
            ramp_outer_task(held, table + layout->twiddles, length, pass, task, false);
    for (uint32_t task = 0; task < tasks; task++)
        ramp_inner_task(held, spectrum, length, task);
    for (int pass = 1; pass >= 0; pass--)
        for (uint32_t task = 0; task < tasks; task++)
            ramp_outer_task(held, table + layout->twiddles, length, pass, task, true);
}

LAM_INLINE void ramp_block(const lam_block *block)
{
    const ramp_params *p = block->params;
    const ramp_factor *table = block->spans[2];
    workspace *w = block->shared;
    const int32_t piece = p->first_piece + (int32_t)(block->index % p->pieces);
    for (int lane = 0; lane < RAMP_LANES; lane++)
        w->pairs[lane] = ramp_pair_at(p, (int32_t)(block->index / p->pieces) * RAMP_LANES + lane);
    load_piece(block, w);
    convolve(w->held.points, &p->layout, table, table + ramp_spectrum_at(&p->layout, piece, p->in_piece));
    store_piece(block, w, piece);
}

LAM_CPU_KERNEL(ramp_block)

const lam_kernel lam_ramp_cpu_kernel = {"lam_ramp", .shared_bytes = sizeof(workspace),
                                        .cpu = LAM_CPU_VARIANTS(ramp_block)};
