/* A pass on the CPU. A block marches its tile along z, and takes each row through all stages while it is in
 * the first-level cache. What the stages hold from one plane to the next stays in the second level.
 *
 * A core can wait for only a dozen cache lines at once, so the arithmetic prefetches as it goes, a line at a
 * time. */
#include <string.h>

#include "gpu/cpu_kernel.h"
#include "ops/denoise/tv.h"

#define WIDTH 256
#define HEIGHT 32
#define FAR 3    /* rows of the windows that a stage prefetches */
#define NEAR 64  /* how many floats ahead it prefetches its own */
#define LANES 16 /* rows are whole, aligned cache lines */

/* A tile's row spans the tile, and up to a line of overlap and alignment on either side. */
#define SPAN (WIDTH + 2 * LANES)
#define ROWS (HEIGHT + 2 * TV_FUSED)

/* A row of state holds its channels one after another. The line of zeros before it is px's column -1. */
#define STATE_FLOATS(span) (TV_CHANNELS * (span) + LANES)
#define SHARED_FLOATS \
    (2 * SPAN + (TV_FUSED + 1) * ROWS * STATE_FLOATS(SPAN) + TV_FUSED * ROWS * (SPAN + LANES))
_Static_assert(TV_PX == 0, "px must follow the zeros");

typedef struct tile {
    const tv_pass *pass;
    lam_region out;
    int32_t x0, y0, y1; /* the columns and rows that are read */
    int64_t span;
    const float *zeros;
    const uint32_t *has_right; /* all ones for the columns before the volume's last */

    /* At the tile's first row. Index k is for plane z - k, which is updated in place as it passes the stages.
     */
    float *states[TV_FUSED + 1];
    const float *f[TV_FUSED];      /* NULL outside the planes that are read */
    float *extrapolated[TV_FUSED]; /* each stage's u of the plane before */
} tile;

LAM_INLINE float *state_row(const tile *t, int age, int32_t y)
{
    return t->states[age] + (y - t->y0) * STATE_FLOATS(t->span);
}

LAM_INLINE float *extrapolated_row(const tile *t, int k, int32_t y)
{
    return t->extrapolated[k] + (y - t->y0) * (t->span + LANES);
}

/* Stage k's primal update of plane z, then its dual update of the plane before, along one row. */
LAM_INLINE void update_row(const tile *t, int k, int32_t z, int32_t y, const float *const soon[FAR])
{
    const tv_pass *pass = t->pass;
    const tv_stage stage = pass->stages[k];
    const float step_y = y < pass->ny - 1 ? stage.step : 0.0F;
    const float step_z = !pass->is_stack && z > 0 && z < pass->nz ? stage.step : 0.0F;
    const int64_t span = t->span, py = TV_PY * span, pz = TV_PZ * span, sums = TV_SUM * span;
    float *now = state_row(t, k, y), *old = state_row(t, k + 1, y), *u = extrapolated_row(t, k, y);
    const float *f = t->f[k] ? t->f[k] + (int64_t)(y - t->y0) * pass->input.pitch : t->zeros;
    const float *u_below = y + 1 < t->y1 ? extrapolated_row(t, k, y + 1) : t->zeros;
    const float *py_above = y > t->y0 ? state_row(t, k, y - 1) + py : t->zeros;
    const uint32_t *has_right = t->has_right;

    for (int64_t line = 0; line < span; line += LANES) {
        for (int i = 0; i < FAR; i++)
            __builtin_prefetch(soon[i] + line, 0, 2);
        const float *const cold[] = {old, old + py, old + pz, now + sums, u_below, f};
        for (int i = 0; i < LAM_COUNT(cold); i++)
            __builtin_prefetch(cold[i] + line + NEAR);
        LAM_SIMD
        for (int64_t x = line; x < line + LANES; x++) {
            const float divergence =
                tv_divergence(now[x], now[x - 1], now[py + x], py_above[x], now[pz + x], old[pz + x]);
            const float sum = tv_accumulate(stage, now[sums + x], divergence);
            const float u_now = tv_extrapolate(stage, f[x], sum, divergence), u_old = u[x];
            const float qx =
                lam_bits_float(lam_float_bits(tv_ascend(old[x], stage.step, u_old, u[x + 1])) & has_right[x]);
            const float qy = tv_ascend(old[py + x], step_y, u_old, u_below[x]);
            const float qz = tv_ascend(old[pz + x], step_z, u_old, u_now);
            const float shrink = tv_shrink(qx, qy, qz);
            now[sums + x] = sum;
            u[x] = u_now;
            old[x] = qx * shrink;
            old[py + x] = qy * shrink;
            old[pz + x] = qz * shrink;
        }
    }
}

LAM_INLINE void copy_floats(float *restrict to, const float *restrict from, int64_t count)
{
    int64_t x = 0;
    for (; x + LANES <= count; x += LANES)
        memcpy(to + x, from + x, LANES * sizeof(float));
    for (; x < count; x++)
        to[x] = from[x];
}

LAM_INLINE tile open_tile(const lam_block *block)
{
    const tv_pass *pass = block->params;
    const lam_view view = pass->input;
    tile t = {.pass = pass, .out = tv_block_region(pass, (int32_t)block->index)};
    t.x0 = (int32_t)lam_round_down(lam_max(t.out.x0 - TV_FUSED, view.x0), LANES);
    t.span = lam_round_up(lam_min(t.out.x1 + TV_FUSED, view.x0 + view.pitch), LANES) - t.x0;
    t.y0 = (int32_t)lam_max(t.out.y0 - TV_FUSED, view.y0);
    t.y1 = (int32_t)lam_min(t.out.y1 + TV_FUSED, view.y0 + view.rows);

    uint32_t *has_right = block->shared;
    for (int64_t x = 0; x < t.span; x++)
        has_right[x] = t.x0 + x < pass->nx - 1 ? ~0U : 0;
    float *const zeros = (float *)block->shared + t.span, *next = zeros + t.span;
    for (int age = 0; age <= TV_FUSED; age++, next += (t.y1 - t.y0) * STATE_FLOATS(t.span))
        t.states[age] = next + LANES;
    for (int k = 0; k < TV_FUSED; k++, next += (t.y1 - t.y0) * (t.span + LANES))
        t.extrapolated[k] = next;
    memset(zeros, 0, (next - zeros) * sizeof(float));
    t.zeros = zeros;
    t.has_right = has_right;
    return t;
}

/* Every plane grows one stage older, and the oldest one's place goes to the plane that comes in. */
LAM_INLINE void age_planes(tile *t, const float *f)
{
    float *const oldest = t->states[TV_FUSED];
    memmove(&t->states[1], &t->states[0], TV_FUSED * sizeof t->states[0]);
    memmove(&t->f[1], &t->f[0], (TV_FUSED - 1) * sizeof t->f[0]);
    t->states[0] = oldest;
    t->f[0] = f;
}

/* Takes plane z in, which is zero from `z_end` on, and puts the plane of the last stage out. */
LAM_INLINE void step(tile *t, const lam_block *block, int32_t z, int32_t z_first, int32_t z_end)
{
    const tv_pass *pass = t->pass;
    const int32_t z_out = z - TV_FUSED, width = t->out.x1 - t->out.x0;
    const bool reads_state = z < z_end && !pass->is_first;
    const int64_t from_plane = lam_view_plane(pass->from), to_plane = lam_view_plane(pass->to);
    const float *f = (const float *)block->spans[0] + lam_view_offset(pass->input, t->x0, t->y0, z);
    const float *from = (const float *)block->spans[1] + lam_view_offset(pass->from, t->x0, t->y0, z);
    float *to =
        (float *)block->spans[2] + lam_view_offset(pass->to, t->out.x0, t->out.y0, z_out > 0 ? z_out : 0);
    age_planes(t, z < z_end ? f : NULL);

    for (int32_t y = t->y0; y < t->y1; y++) {
        const bool is_written = y >= t->out.y0 && y < t->out.y1 && z_out >= t->out.z0;
        const int64_t pitch = pass->input.pitch, row = (y - t->y0) * pitch;
        float *const target = is_written ? to + (int64_t)(y - t->out.y0) * pass->to.pitch : NULL;

        /* The rows to prefetch, shared out among the stages. */
        const float *soon[TV_FUSED * FAR];
        int known = 0;
        soon[known++] = f + row + pitch;
        for (int c = 0; c < TV_CHANNELS; c++) {
            if (z <= z_end)
                copy_floats(state_row(t, 0, y) + c * t->span,
                            reads_state ? from + c * from_plane + row : t->zeros, t->span);
            if (target && !pass->is_last)
                soon[known++] = target + c * to_plane;
        }
        for (int c = 0; reads_state && c < TV_CHANNELS; c++)
            soon[known++] = from + c * from_plane + row + pitch;
        while (known < TV_FUSED * FAR)
            soon[known++] = t->zeros;

        if (target && pass->is_last)
            copy_floats(target, extrapolated_row(t, TV_FUSED - 1, y) + (t->out.x0 - t->x0), width);
        /* Each stage leaves out the rows and planes that no later one needs. */
        for (int k = 0; k < TV_FUSED; k++) {
            const int32_t plane = z - k, margin = TV_FUSED - k - 1;
            if (y >= t->out.y0 - margin && y <= t->out.y1 + margin && plane >= z_first && plane <= z_end &&
                plane >= t->out.z0 - margin)
                update_row(t, k, plane, y, &soon[k * FAR]);
        }
        for (int c = 0; target && !pass->is_last && c < TV_CHANNELS; c++)
            copy_floats(target + c * to_plane, state_row(t, TV_FUSED, y) + c * t->span + (t->out.x0 - t->x0),
                        width);
    }
}

LAM_INLINE void tv_block(const lam_block *block)
{
    tile t = open_tile(block);
    const int32_t reach = t.pass->is_stack ? 0 : TV_FUSED;
    const int32_t z_first = (int32_t)lam_max(t.out.z0 - reach, 0),
                  z_end = (int32_t)lam_min(t.out.z1 + reach, t.pass->nz);
    for (int32_t z = z_first; z < t.out.z1 + TV_FUSED; z++)
        step(&t, block, z, z_first, z_end);
}

LAM_CPU_KERNEL(tv_block)

const tv_variant lam_tv_cpu = {
    .kernel = {.name = "lam_tv_cpu",
               .shared_bytes = SHARED_FLOATS * sizeof(float),
               .cpu = LAM_CPU_VARIANTS(tv_block)},

    .tile_width = WIDTH,
    .tile_height = HEIGHT,
};
