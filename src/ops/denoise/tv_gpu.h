/* A pass on a GPU. The including file defines the kernel's TV_NAME, and a TV_SHAPE from tv_shapes.h.
 *
 * A block marches its tile along z, and a thread owns a patch of ROWS rows of four columns. Each step
 * takes one plane of state in and puts one out, TV_FUSED planes back. In between, stage k holds plane
 * z - k - 1 in registers, waiting for the plane after it. Neighbours trade their edges through shared memory,
 * with one barrier a stage. Every stage spoils one more row and column at the tile's rim, so tiles overlap;
 * what is spoilt may be NaN, and is never written. */
#include "gpu/kernel.h"
#include "ops/denoise/tv_math.h"
#include "ops/denoise/tv_shapes.h"

#define LANES TV_SHAPE(TV_LANES_OF)
#define ROWS TV_SHAPE(TV_ROWS_OF)
#define IS_STAGED TV_SHAPE(TV_IS_STAGED_OF)
#define THREADS TV_SHAPE(TV_THREADS_OF)
#define BOARD TV_SHAPE(TV_BOARD_OF)
#define PATCHES (ROWS * THREADS) /* vectors in a plane of the tile */
#define PATCH_X (LAM_THREAD % LANES * 4)
#define PATCH_Y (LAM_THREAD / LANES * ROWS)
#define EACH_ROW(r) LAM_UNROLLED (r, ROWS)
#define EACH_VOXEL(r, i) \
    EACH_ROW (r)         \
        LAM_UNROLLED (i, 4)

typedef struct patch {
    float at[ROWS][4];
} patch;

/* A plane on its way through the stages. */
typedef struct state {
    patch f, sum, px, py, pz;
} state;

/* What a stage keeps of the plane before: qx and qy have had their ascent, and pz waits for the next u. */
typedef struct held {
    patch f, sum, qx, qy, pz, u;
} held;

/* The neighbours' values that touch a patch, on one side in x and one in y. */
typedef struct rim {
    float column[ROWS], row[4];
} rim;

LAM_INLINE void spread(float to[4], float4 from)
{
    to[0] = from.x;
    to[1] = from.y;
    to[2] = from.z;
    to[3] = from.w;
}

LAM_INLINE float4 gather(const float from[4])
{
    return lam_float4(from[0], from[1], from[2], from[3]);
}

LAM_INLINE patch zero_patch(void)
{
    patch zero;
    EACH_VOXEL (r, i)
        zero.at[r][i] = 0.0F;
    return zero;
}

/* ---- Device memory ---- */

/* A thread's patch in a window, as it moves from plane to plane. */
typedef struct cursor {
    LAM_GLOBAL char
        *tile; /* this and the slot are the same for the whole block, and so take no thread's registers */
    int32_t slot;
    uint32_t offset;
    bool has_row[ROWS];
} cursor;

LAM_INLINE cursor cursor_at(LAM_GLOBAL float *window, lam_view view, lam_region out, int32_t z,
                            lam_region bounds)
{
    const int32_t x0 = out.x0 - TV_FUSED, y0 = out.y0 - TV_FUSED, x = x0 + PATCH_X, y = y0 + PATCH_Y;
    cursor c;
    c.tile = (LAM_GLOBAL char *)(window + lam_view_offset(view, x0, y0, z));
    c.offset = (PATCH_Y * view.pitch + PATCH_X) * sizeof(float);
    c.slot = z % view.depth;
    EACH_ROW (r)
        c.has_row[r] = x >= bounds.x0 && x < bounds.x1 && y + r >= bounds.y0 && y + r < bounds.y1;
    return c;
}

LAM_INLINE void advance(cursor *c, lam_view view, tv_steps steps)
{
    const bool wraps = ++c->slot == view.depth;
    c->tile += wraps ? steps.wrap : steps.plane;
    c->slot = wraps ? 0 : c->slot;
}

LAM_INLINE patch load(cursor c, tv_steps steps, int channel, bool exists)
{
    patch value = zero_patch();
    EACH_ROW (r)
        if (exists && c.has_row[r])
            spread(value.at[r], *(LAM_GLOBAL const float4 *)(c.tile + steps.row[channel][r] + c.offset));
    return value;
}

LAM_INLINE void store(cursor c, tv_steps steps, int channel, patch value)
{
    EACH_ROW (r)
        if (c.has_row[r])
            *(LAM_GLOBAL float4 *)(c.tile + steps.row[channel][r] + c.offset) = gather(value.at[r]);
}

/* ---- Shared memory ---- */

/* As load(), but into the thread's own place in shared memory, where it is once lam_async_wait() returns. */
LAM_INLINE void fetch(LAM_LOCAL float4 *to, cursor c, tv_steps steps, int channel, bool exists)
{
    EACH_ROW (r)
        lam_async_copy(to + r * THREADS,
                       (LAM_GLOBAL const float4 *)(c.tile + steps.row[channel][r] + c.offset),
                       exists && c.has_row[r]);
}

LAM_INLINE patch fetched(LAM_LOCAL const float4 *from)
{
    patch value;
    EACH_ROW (r)
        spread(value.at[r], from[r * THREADS]);
    return value;
}

/* Gives every thread the p that lies before its patch and the u that lies after it. Two boards take turns, so
 * that a quick thread cannot overwrite what a slow one has yet to read. */
LAM_INLINE void trade_edges(LAM_LOCAL float4 *boards, int turn, const state *s, const patch *u, rim *p_before,
                            rim *u_after)
{
    const int32_t self = LAM_THREAD;
    LAM_LOCAL float4 *u_rows = boards + turn * BOARD, *p_rows = u_rows + THREADS;
    LAM_LOCAL float *u_columns = (LAM_LOCAL float *)(p_rows + THREADS), *p_columns = u_columns + PATCHES;

    p_rows[self] = gather(s->py.at[ROWS - 1]);
    u_rows[self] = gather(u->at[0]);
    EACH_ROW (r) {
        p_columns[r * THREADS + self] = s->px.at[r][3];
        u_columns[r * THREADS + self] = u->at[r][0];
    }
    lam_barrier();
    /* At the tile's rim these stray into the board's other arrays; any value will do there. */
    spread(p_before->row, p_rows[self - LANES]);
    spread(u_after->row, u_rows[self + LANES]);
    EACH_ROW (r) {
        p_before->column[r] = p_columns[r * THREADS + self - 1];
        u_after->column[r] = u_columns[r * THREADS + self + 1];
    }
}

/* ---- A stage ---- */

/* Makes the primal update of the plane that comes in, and with it ends the dual update of the plane held. The
 * two then change places. */
LAM_INLINE state update(held *h, state in, rim p_before, tv_stage stage, float step_z)
{
    state out;
    out.f = h->f;
    out.sum = h->sum;
    EACH_VOXEL (r, i) {
        const float px_before = i > 0 ? in.px.at[r][max(i - 1, 0)] : p_before.column[r];
        const float py_before = r > 0 ? in.py.at[max(r - 1, 0)][i] : p_before.row[i];
        const float divergence = tv_divergence(in.px.at[r][i], px_before, in.py.at[r][i], py_before,
                                               in.pz.at[r][i], h->pz.at[r][i]);
        const float sum = tv_accumulate(stage, in.sum.at[r][i], divergence);
        const float u = tv_extrapolate(stage, in.f.at[r][i], sum, divergence);
        const float qz = tv_ascend(h->pz.at[r][i], step_z, h->u.at[r][i], u);
        const float shrink = tv_shrink(h->qx.at[r][i], h->qy.at[r][i], qz);
        out.px.at[r][i] = h->qx.at[r][i] * shrink;
        out.py.at[r][i] = h->qy.at[r][i] * shrink;
        out.pz.at[r][i] = qz * shrink;
        h->sum.at[r][i] = sum;
        h->u.at[r][i] = u;
    }
    h->f = in.f;
    h->pz = in.pz;
    return out;
}

/* Begins the dual update of the plane now held, whose patch starts at (x, y). Past the volume's last column a
 * window may hold NaN, so there the result is chosen; past its last row there are only zeros. */
LAM_INLINE void ascend_in_plane(held *h, state in, rim u_after, float step, int32_t x, int32_t y, int32_t nx,
                                int32_t ny)
{
    EACH_VOXEL (r, i) {
        const float u = h->u.at[r][i];
        const float u_right = i < 3 ? h->u.at[r][min(i + 1, 3)] : u_after.column[r];
        const float u_below = r < ROWS - 1 ? h->u.at[min(r + 1, ROWS - 1)][i] : u_after.row[i];
        const float qx = tv_ascend(in.px.at[r][i], step, u, u_right);
        h->qx.at[r][i] = (uint32_t)(x + i) < (uint32_t)(nx - 1) ? qx : 0.0F;
        h->qy.at[r][i] =
            tv_ascend(in.py.at[r][i], (uint32_t)(y + r) < (uint32_t)(ny - 1) ? step : 0.0F, u, u_below);
    }
}

LAM_INLINE state load_state(cursor input, tv_steps input_steps, cursor from, tv_steps steps, bool has_input,
                            bool has_state)
{
    state s;
    s.f = load(input, input_steps, 0, has_input);
    s.sum = load(from, steps, TV_SUM, has_state);
    s.px = load(from, steps, TV_PX, has_state);
    s.py = load(from, steps, TV_PY, has_state);
    s.pz = load(from, steps, TV_PZ, has_state);
    return s;
}

LAM_KERNEL(TV_NAME, THREADS, tv_pass)
{
    LAM_SHARED(float4, boards, TV_SHAPE(TV_VECTORS_OF));
    LAM_LOCAL float4 *const inbox = boards + 2 * BOARD + LAM_THREAD;
    int32_t places[TV_FUSED + 1]; /* of f and `sum`, for the planes z + 1, z, z - 1 and so on */

    const lam_region out = tv_block_region(&p, LAM_BLOCK);
    const int32_t x = out.x0 - TV_FUSED + PATCH_X;
    const int32_t y = out.y0 - TV_FUSED + PATCH_Y;
    const int32_t reach = p.is_stack ? 0 : TV_FUSED, links = p.is_stack ? 0 : p.nz - 1;
    const lam_region in = {p.input.x0,
                           p.input.y0,
                           max(out.z0 - reach, 0),
                           min(out.x1 + TV_FUSED, p.input.x0 + p.input.pitch),
                           min(out.y1 + TV_FUSED, p.input.y0 + p.input.rows),
                           min(out.z1 + reach, p.nz)};
    cursor input = cursor_at(LAM_SPAN(float, 0), p.input, out, in.z0, in);
    cursor from = cursor_at(LAM_SPAN(float, 1), p.from, out, in.z0, in);
    from.offset = input.offset; /* as it is anyway; the compiler cannot know */
    cursor to = cursor_at(LAM_SPAN(float, 2), p.to, out, out.z0, out);

    held stages[TV_FUSED];
    LAM_UNROLLED (k, TV_FUSED)
        stages[k].f = stages[k].sum = stages[k].qx = stages[k].qy = stages[k].pz = stages[k].u = zero_patch();
    LAM_UNROLLED (k, IS_STAGED ? TV_FUSED + 1 : 0) {
        places[k] = (3 + 2 * k) * PATCHES;
        fetch(inbox + places[k], input, p.input_steps, 0, k == 1);
        fetch(inbox + places[k] + PATCHES, from, p.from_steps, TV_SUM, k == 1 && !p.is_first);
    }
    state s = load_state(input, p.input_steps, from, p.from_steps, true, !p.is_first);
    rim p_before, u_after;
    lam_async_wait();
    trade_edges(boards, 1, &s, &s.f, &p_before, &u_after);

    for (int32_t z = in.z0; z < out.z1 + TV_FUSED; z++) {
        const bool puts_out = z - TV_FUSED >= out.z0;
        const bool has_next = z + 1 < in.z1, has_next_state = has_next && !p.is_first;

        /* The next plane is on its way while this one is computed. */
        advance(&input, p.input, p.input_steps);
        advance(&from, p.from, p.from_steps);
        state next;
        if (IS_STAGED) {
            fetch(inbox + places[0], input, p.input_steps, 0, has_next);
            fetch(inbox + places[0] + PATCHES, from, p.from_steps, TV_SUM, has_next_state);
            LAM_UNROLLED (c, TV_SUM) /* p */
                fetch(inbox + c * PATCHES, from, p.from_steps, c, has_next_state);
        } else {
            next = load_state(input, p.input_steps, from, p.from_steps, has_next, has_next_state);
        }
        if (puts_out && p.is_last)
            store(to, p.to_steps, 0, stages[TV_FUSED - 1].u);

        LAM_UNROLLED (k, TV_FUSED) {
            const tv_stage stage = p.stages[k];
            if (IS_STAGED) {
                s.f = fetched(inbox + places[k + 1]);
                s.sum = fetched(inbox + places[k + 1] + PATCHES);
            }
            const state came = s;
            s = update(&stages[k], came, p_before, stage,
                       (uint32_t)(z - k - 1) < (uint32_t)links ? stage.step : 0.0F);

            if (IS_STAGED && k < TV_FUSED - 1)
                EACH_ROW (r)
                    inbox[places[k + 1] + PATCHES + r * THREADS] = gather(stages[k].sum.at[r]);

            if (k == TV_FUSED - 1) {
                if (puts_out && !p.is_last) {
                    store(to, p.to_steps, TV_SUM, s.sum);
                    store(to, p.to_steps, TV_PX, s.px);
                    store(to, p.to_steps, TV_PY, s.py);
                    store(to, p.to_steps, TV_PZ, s.pz);
                }
                if (IS_STAGED) {
                    lam_async_wait();
                    next.f = next.sum = zero_patch();
                    next.px = fetched(inbox + TV_PX * PATCHES);
                    next.py = fetched(inbox + TV_PY * PATCHES);
                    next.pz = fetched(inbox + TV_PZ * PATCHES);
                }
                s = next;
            }
            trade_edges(boards, k % 2, &s, &stages[k].u, &p_before, &u_after);
            ascend_in_plane(&stages[k], came, u_after, stage.step, x, y, p.nx, p.ny);
        }

        if (puts_out)
            advance(&to, p.to, p.to_steps);
        if (IS_STAGED) {
            const int32_t oldest = places[TV_FUSED];
            LAM_UNROLLED (k, TV_FUSED)
                places[TV_FUSED - k] = places[TV_FUSED - k - 1];
            places[0] = oldest;
        }
    }
}
