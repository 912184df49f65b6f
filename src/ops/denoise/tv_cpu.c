/* A pass on the CPU. A block marches its tile along z, and takes each row through all stages while it is in
 * the first-level cache. What the stages hold from one plane to the next stays in the second level. */
#include <string.h>

#include "gpu/cpu_kernel.h"
#include "ops/denoise/tv.h"

#ifndef FUSED
#define FUSED 8
#define WIDTH 256
#define HEIGHT 32
#endif
#define LANES 16 /* rows are whole, aligned vectors of the widest kind */

/* A tile row spans the tile, a vector of overlap either side, and up to one more for alignment. */
#define SPAN (WIDTH + 3 * LANES)
#define ROWS (HEIGHT + 2 * FUSED)

/* One row of state. A vector of zeros stands before `px`, as the column before the first. */
typedef struct state_row {
    float *sum, *px, *py, *pz;
} state_row;

/* Planes of state take turns in count + 1 slots, so a plane is updated in place as it goes through the
 * stages. Each stage also keeps its extrapolated u of the plane before. */
#define STATE_FLOATS(span) (4 * (span) + LANES)
#define SHARED_FLOATS \
    ((FUSED + 1) * ROWS * STATE_FLOATS(SPAN) + (FUSED * ROWS + 1) * (SPAN + LANES) + 3 * SPAN)

typedef struct tile {
    const tv_pass *pass;
    lam_region out;
    int32_t x0, y0, y1, span; /* the columns and rows that are read */
    float *states, *extrapolated;
    const float *zeros;
    const uint32_t *has_right; /* all ones for the columns before the volume's last */
} tile;

LAM_INLINE state_row state_at(const tile *t, int32_t z, int32_t y)
{
    const int64_t slot = (z + t->pass->count + 1) % (t->pass->count + 1);
    float *row = t->states + (slot * (t->y1 - t->y0) + (y - t->y0)) * STATE_FLOATS(t->span) + LANES;
    return (state_row){.px = row, .py = row + t->span, .pz = row + 2L * t->span, .sum = row + 3L * t->span};
}

LAM_INLINE float *extrapolated_at(const tile *t, int stage, int32_t y)
{
    return t->extrapolated + ((int64_t)stage * (t->y1 - t->y0) + (y - t->y0)) * (t->span + LANES);
}

LAM_INLINE void copy_floats(float *restrict to, const float *restrict from, int32_t count)
{
    for (int32_t x = 0; x < count; x += LANES)
        memcpy(to + x, from + x, LANES * sizeof(float));
}

/* The primal update of plane z, then the dual update of the plane before, along one row. */
LAM_INLINE void update_row(const tile *t, int k, int32_t z, int32_t y, const float *f)
{
    const tv_pass *pass = t->pass;
    const tv_stage stage = pass->stages[k];
    const float step_y = y < pass->ny - 1 ? stage.step : 0.0F;
    const float step_z = !pass->is_stack && z > 0 && z < pass->nz ? stage.step : 0.0F;
    const state_row now = state_at(t, z, y), old = state_at(t, z - 1, y);
    float *u = extrapolated_at(t, k, y);
    const float *u_below = y + 1 < t->y1 ? extrapolated_at(t, k, y + 1) : t->zeros;
    const float *py_above = y > t->y0 ? state_at(t, z, y - 1).py : t->zeros;
    const uint32_t *has_right = t->has_right;
    const int32_t span = t->span;

    LAM_SIMD
    for (int32_t x = 0; x < span; x++) {
        const float divergence =
            tv_divergence(now.px[x], now.px[x - 1], now.py[x], py_above[x], now.pz[x], old.pz[x]);
        const float sum = tv_accumulate(stage, now.sum[x], divergence);
        const float u_now = tv_extrapolate(stage, f[x], sum, divergence), u_old = u[x];
        const float qx =
            lam_bits_float(lam_float_bits(tv_ascend(old.px[x], stage.step, u_old, u[x + 1])) & has_right[x]);
        const float qy = tv_ascend(old.py[x], step_y, u_old, u_below[x]);
        const float qz = tv_ascend(old.pz[x], step_z, u_old, u_now);
        const float shrink = tv_shrink(qx, qy, qz);
        now.sum[x] = sum;
        u[x] = u_now;
        old.px[x] = qx * shrink;
        old.py[x] = qy * shrink;
        old.pz[x] = qz * shrink;
    }
}

LAM_INLINE void read_row(const tile *t, const lam_block *block, int32_t z, int32_t y, bool exists)
{
    const state_row row = state_at(t, z, y);
    float *const channels[TV_CHANNELS] = {
        [TV_SUM] = row.sum, [TV_PX] = row.px, [TV_PY] = row.py, [TV_PZ] = row.pz};
    const lam_view view = t->pass->from;
    const int64_t offset = lam_view_offset(view, t->x0, y, z);
    for (int c = 0; c < TV_CHANNELS; c++)
        copy_floats(channels[c],
                    exists ? (const float *)block->spans[1] + offset + c * lam_view_plane(view) : t->zeros,
                    t->span);
}

LAM_INLINE void write_row(const tile *t, const lam_block *block, int channel, int32_t z, int32_t y,
                          const float *row)
{
    const lam_view view = t->pass->to;
    float *to =
        (float *)block->spans[2] + lam_view_offset(view, t->out.x0, y, z) + channel * lam_view_plane(view);
    memcpy(to, row + (t->out.x0 - t->x0), (t->out.x1 - t->out.x0) * sizeof(float));
}

LAM_INLINE const float *input_row(const tile *t, const lam_block *block, int32_t z, int32_t y)
{
    return (const float *)block->spans[0] + lam_view_offset(t->pass->input, t->x0, y, z);
}

LAM_INLINE void write_state(const tile *t, const lam_block *block, int32_t z, int32_t y)
{
    const state_row row = state_at(t, z, y);

    write_row(t, block, TV_SUM, z, y, row.sum);
    write_row(t, block, TV_PX, z, y, row.px);
    write_row(t, block, TV_PY, z, y, row.py);
    write_row(t, block, TV_PZ, z, y, row.pz);
}

LAM_INLINE tile open_tile(const lam_block *block)
{
    const tv_pass *pass = block->params;
    const lam_view view = pass->input;
    tile t = {.pass = pass, .out = tv_block_region(pass, (int32_t)block->index)};
    t.x0 = (int32_t)lam_round_down(lam_max(t.out.x0 - pass->count, view.x0), LANES);
    t.span = (int32_t)lam_round_up(lam_min(t.out.x1 + pass->count, view.x0 + view.pitch), LANES) - t.x0;
    t.y0 = (int32_t)lam_max(t.out.y0 - pass->count, view.y0);
    t.y1 = (int32_t)lam_min(t.out.y1 + pass->count, view.y0 + view.rows);

    const int64_t rows = t.y1 - t.y0;
    uint32_t *has_right = block->shared;
    float *zeros = (float *)block->shared + t.span;
    t.states = zeros + t.span;
    t.extrapolated = t.states + (pass->count + 1) * rows * STATE_FLOATS(t.span);
    memset(zeros, 0, (extrapolated_at(&t, pass->count, t.y0) - zeros) * sizeof(float));
    for (int32_t x = 0; x < t.span; x++)
        has_right[x] = t.x0 + x < pass->nx - 1 ? ~0U : 0;
    t.zeros = zeros;
    t.has_right = has_right;
    return t;
}

LAM_INLINE void tv_block(const lam_block *block)
{
    const tile t = open_tile(block);
    const tv_pass *pass = t.pass;
    const int32_t count = pass->count, reach = pass->is_stack ? 0 : count;
    const int32_t z_first = (int32_t)lam_max(t.out.z0 - reach, 0),
                  z_end = (int32_t)lam_min(t.out.z1 + reach, pass->nz);

    for (int32_t z = z_first; z < t.out.z1 + count; z++) {
        for (int32_t y = t.y0; y < t.y1; y++) {
            const bool is_written = y >= t.out.y0 && y < t.out.y1 && z - count >= t.out.z0;
            if (z <= z_end)
                read_row(&t, block, z, y, z < z_end && !pass->is_first);
            if (is_written && pass->is_last)
                write_row(&t, block, 0, z - count, y, extrapolated_at(&t, count - 1, y));

            /* Each stage leaves out the rows and planes that no later one needs. */
            for (int k = 0; k < count; k++) {
                const int32_t plane = z - k, margin = count - k - 1;
                if (y >= t.out.y0 - margin && y <= t.out.y1 + margin && plane >= z_first && plane <= z_end &&
                    plane >= t.out.z0 - margin)
                    update_row(&t, k, plane, y, plane < z_end ? input_row(&t, block, plane, y) : t.zeros);
            }
            if (is_written && !pass->is_last)
                write_state(&t, block, z - count, y);
        }
    }
}

LAM_CPU_KERNEL(tv_block)

const tv_variant lam_tv_cpu = {
    .kernel = {.name = "lam_tv_cpu",
               .shared_bytes = SHARED_FLOATS * sizeof(float),
               .cpu = LAM_CPU_VARIANTS(tv_block)},
    .fused = FUSED,
    .tile_width = WIDTH,
    .tile_height = HEIGHT,
};
