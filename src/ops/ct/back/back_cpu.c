/* A tile on the CPU. Its sums stay in the first-level cache, in patches of 4 by 2 voxels that fill a vector.
 */
#include <string.h>

#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "ops/ct/back/variant.h"

#define TILE_VOXELS 4096
#define LANES 8
#define STAGE_WIDTH 144
#define STAGE_ROWS 96

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t integers __attribute__((vector_size(4 * LANES)));

typedef struct workspace {
    float sums[TILE_VOXELS];              /* by plane, then patch, then lane */
    float i[TILE_VOXELS], j[TILE_VOXELS]; /* where each of a plane's lies in the tile */
    float stage[STAGE_ROWS * STAGE_WIDTH];
} workspace;

typedef struct job {
    const back_pass *pass;
    const float *input;
    workspace *space;
    back_place tile;
    int32_t area;       /* of a plane of the tile */
    int32_t first, end; /* its planes that are wanted */
} job;

/* Copies part of a row, with zeros for the pixels that the pass does not have. */
LAM_INLINE void fetch(float *to, const job *j, int32_t view, int32_t column, int32_t row, int32_t count)
{
    const int64_t lo = lam_max(column, 0), hi = lam_min(column + count, j->pass->in.x1);
    const bool exists = back_has_row(j->pass, row) && lo < hi;
    if (!exists || hi - lo < count)
        memset(to, 0, count * sizeof *to);
    if (exists)
        memcpy(to + (lo - column), j->input + back_row_offset(j->pass, view, row) + lo,
               (hi - lo) * sizeof *to);
}

/* ---- Any view ---- */

LAM_INLINE void add_to_plane(float *restrict sums, const job *j, back_matrix m, float k)
{
    const float *restrict stage = j->space->stage, *restrict x = j->space->i, *restrict y = j->space->j;
    const int32_t area = j->area;
    LAM_SIMD
    for (int32_t n = 0; n < area; n++) {
        const float magnification = 1 / back_apply(m.w, x[n], y[n], k);
        const float u = back_apply(m.column, x[n], y[n], k) * magnification,
                    v = back_apply(m.row, x[n], y[n], k) * magnification;
        const int32_t column = (int32_t)u, row = (int32_t)v, at = row * STAGE_WIDTH + column;
        const float lower = back_lerp(stage[at], stage[at + 1], u - (float)column),
                    upper =
                        back_lerp(stage[at + STAGE_WIDTH], stage[at + STAGE_WIDTH + 1], u - (float)column);
        sums[n] = lam_fma(back_lerp(lower, upper, v - (float)row), magnification * magnification, sums[n]);
    }
}

LAM_INLINE void add_any_view(const job *j, int32_t view, const back_matrix *matrix)
{
    workspace *space = j->space;
    const back_shadow shadow = back_cast(j->pass, *matrix, j->tile);
    const bool fits = shadow.width <= STAGE_WIDTH && shadow.height <= STAGE_ROWS;
    for (int64_t r = 0; fits && r < shadow.height; r++)
        fetch(space->stage + r * STAGE_WIDTH, j, view, shadow.column, shadow.row + (int32_t)r, shadow.width);

    for (int64_t k = j->first; k < j->end && shadow.width > 0; k++) {
        float *sums = space->sums + k * j->area;
        if (fits)
            add_to_plane(sums, j, shadow.matrix, (float)k);
        else
            for (int32_t n = 0; n < j->area; n++)
                sums[n] = back_add_directly(j->pass, j->input, view, &shadow, space->i[n], space->j[n],
                                            (float)k, sums[n]);
    }
}

/* ---- A level view ----
 *
 * A patch lands among nine neighbouring samples, so two permutations take the place of two gathers. */

LAM_INLINE void pick(floats *to, const float *samples, const integers *lanes)
{
#if defined(__clang__)
    for (int lane = 0; lane < LANES; lane++)
        (*to)[lane] = (*(const floats *)samples)[(*lanes)[lane] & (LANES - 1)];
#else
    *to = __builtin_shuffle(*(const floats *)samples, *lanes);
#endif
}

LAM_INLINE void add_level_view(const job *j, int32_t view, const back_matrix *matrix)
{
    workspace *space = j->space;
    const back_line line = back_line_of(j->pass, matrix->column, j->tile);
    const float highest =
        lam_fmax(line.x, 0) * (float)j->pass->tile.x + lam_fmax(line.y, 0) * (float)j->pass->tile.y;
    const int32_t count = (int32_t)(line.start + highest) + LANES + 2;
    const int64_t first = j->first, end = j->end, area = j->area;
    for (int64_t k = first; k < end; k++) {
        const back_height at = back_height_of(j->pass, matrix->row, j->tile.z + (int32_t)k);
        float *samples = space->stage + k * STAGE_WIDTH, *upper = samples + STAGE_WIDTH;
        fetch(samples, j, view, line.first, at.row, count);
        if (at.rest == 0)
            continue;
        fetch(upper, j, view, line.first, at.row + 1, count);
        for (int32_t c = 0; c < count; c++)
            samples[c] = back_lerp(samples[c], upper[c], at.rest);
    }

    const float lowest = 3 * lam_fmin(line.x, 0) + lam_fmin(line.y, 0);
    const floats offsets = *(floats *)space->i * line.x + *(floats *)space->j * line.y - lowest;
    for (int64_t n = 0; n < area; n += LANES) {
        const float u = space->i[n] * line.x + space->j[n] * line.y + (line.start + lowest);
        const floats places = offsets + (u - (float)(int32_t)u);
        const integers lanes = __builtin_convertvector(places, integers);
        const floats rests = places - __builtin_convertvector(lanes, floats);
        for (int64_t k = first; k < end; k++) {
            floats left, right;
            pick(&left, space->stage + k * STAGE_WIDTH + (int32_t)u, &lanes);
            pick(&right, space->stage + k * STAGE_WIDTH + (int32_t)u + 1, &lanes);
            *(floats *)(space->sums + k * area + n) += left + rests * (right - left);
        }
    }
}

/* ---- All views ---- */

LAM_INLINE void sum_tile(const lam_block *block, bool is_level)
{
    const back_pass *p = block->params;
    const back_matrix *matrices = block->spans[BACK_MATRICES];
    workspace *space = block->shared;
    const back_place tile = back_tile_at(p, (int32_t)block->index);
    const job j = {p,
                   block->spans[BACK_INPUT],
                   space,
                   tile,
                   p->tile.x * p->tile.y,
                   (int32_t)lam_max(p->out.z0 - tile.z, 0),
                   (int32_t)lam_min(p->out.z1 - tile.z, p->tile.z)};

    for (int32_t n = 0; n < j.area; n++) {
        const int32_t x = n / LANES * 4 % p->tile.x + n % 4, y = n / (2 * p->tile.x) * 2 + n / 4 % 2;
        space->i[n] = (float)x;
        space->j[n] = (float)y;
        for (int32_t k = j.first; k < j.end; k++)
            space->sums[k * j.area + n] =
                back_first_sum(p, block->spans[BACK_EARLIER], tile.x + x, tile.y + y, tile.z + k);
    }
    if (back_is_in_field(p, tile.x, tile.y, p->tile.x, p->tile.y))
        for (int32_t view = p->in.y0; view < p->in.y1; view++) {
            if (is_level)
                add_level_view(&j, view, &matrices[view]);
            else
                add_any_view(&j, view, &matrices[view]);
        }
    for (int32_t k = j.first; k < j.end; k++)
        for (int32_t n = 0; n < j.area; n++)
            back_store(p, block->spans[BACK_OUTPUT], tile.x + (int32_t)space->i[n],
                       tile.y + (int32_t)space->j[n], tile.z + k, space->sums[k * j.area + n]);
}

LAM_INLINE void any_block(const lam_block *block)
{
    sum_tile(block, false);
}

LAM_INLINE void level_block(const lam_block *block)
{
    sum_tile(block, true);
}

LAM_CPU_KERNEL(any_block)
LAM_CPU_KERNEL(level_block)

#define KERNEL(body)                                                                 \
    {                                                                                \
        "lam_back", .shared_bytes = sizeof(workspace), .cpu = LAM_CPU_VARIANTS(body) \
    }

const back_variant lam_back_cpu[2][2] = {
    {{KERNEL(any_block), {32, 16, 8}, 12}, {KERNEL(any_block), {64, 64, 1}, 12}},
    {{KERNEL(level_block), {32, 32, 4}, 1.5}, {KERNEL(level_block), {64, 64, 1}, 2}},
};
