/* A tile on the CPU. Its sums stay in the first-level cache, in patches of 4 by 2 voxels that fill a vector.
 */
#include <string.h>

#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "ops/ct/back/variant.h"
#include "ops/ct/back/vectors.h"

#define SLICE_SIDE 64 /* of the tile for a thin, level scan */
#define TILE_VOXELS (SLICE_SIDE * SLICE_SIDE)
#define RUN 128 /* voxels; divides a plane of every tile */
#define STAGE_WIDTH 144
#define STAGE_ROWS 96

typedef struct workspace {
    float sums[TILE_VOXELS];              /* by plane, then patch, then lane */
    float i[TILE_VOXELS], j[TILE_VOXELS]; /* where each of a plane's lies in the tile */
    float rows[2][STAGE_WIDTH];
    float stage[STAGE_ROWS * STAGE_WIDTH][2]; /* a pixel and the one above, so one load gets a voxel's four */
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

/* Takes a voxel's four pixels in one load, and sorts them into vectors within each half. That is quicker
 * than four gathers. */
LAM_INLINE void gather(floats corners[4], const workspace *space, const int32_t at[LANES])
{
    floats pairs[4], sorted[4];
    for (int n = 0; n < 4; n++)
        load_halves(&pairs[n], space->stage[at[n]], space->stage[at[n + 4]]);
    for (int n = 0; n < 4; n += 2) {
        sorted[n] = SHUFFLE(pairs[n], pairs[n + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        sorted[n + 1] = SHUFFLE(pairs[n], pairs[n + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    for (int n = 0; n < 2; n++) {
        corners[2 * n] = SHUFFLE(sorted[n], sorted[n + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        corners[2 * n + 1] = SHUFFLE(sorted[n], sorted[n + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
}

LAM_INLINE void add_to_run(float *restrict sums, const workspace *space, int64_t first, back_matrix m,
                           float k)
{
    const float *x = space->i + first, *y = space->j + first;
    int32_t at[RUN];
    float across[RUN], up[RUN], weight[RUN];
    LAM_SIMD
    for (int n = 0; n < RUN; n++) {
        const float magnification = 1 / back_apply(m.w, x[n], y[n], k);
        const float u = back_apply(m.column, x[n], y[n], k) * magnification,
                    v = back_apply(m.row, x[n], y[n], k) * magnification;
        at[n] = (int32_t)v * STAGE_WIDTH + (int32_t)u;
        across[n] = u - (float)(int32_t)u;
        up[n] = v - (float)(int32_t)v;
        weight[n] = magnification * magnification;
    }
    for (int n = 0; n < RUN; n += LANES) {
        floats corners[4];
        gather(corners, space, at + n);
        const floats lower = corners[0] + *(floats *)(across + n) * (corners[2] - corners[0]),
                     upper = corners[1] + *(floats *)(across + n) * (corners[3] - corners[1]);
        *(floats *)(sums + n) += (lower + *(floats *)(up + n) * (upper - lower)) * *(floats *)(weight + n);
    }
}

LAM_INLINE void stage_shadow(const job *j, int32_t view, const back_shadow *shadow)
{
    workspace *space = j->space;
    const int64_t width = lam_round_up(shadow->width, LANES);
    for (int64_t r = 0; r < shadow->height; r++) {
        fetch(space->rows[r % 2], j, view, shadow->column, shadow->row + (int32_t)r, (int32_t)width);
        for (int64_t c = 0; r > 0 && c < width; c++) {
            space->stage[(r - 1) * STAGE_WIDTH + c][0] = space->rows[(r - 1) % 2][c];
            space->stage[(r - 1) * STAGE_WIDTH + c][1] = space->rows[r % 2][c];
        }
    }
}

LAM_INLINE void add_any_view(const job *j, int32_t view, const back_matrix *matrix)
{
    workspace *space = j->space;
    const back_shadow shadow = back_cast(j->pass, *matrix, j->tile);
    const bool fits = shadow.width <= STAGE_WIDTH && shadow.height <= STAGE_ROWS;
    if (fits)
        stage_shadow(j, view, &shadow);

    for (int64_t k = j->first; k < j->end && shadow.width > 0; k++) {
        float *sums = space->sums + k * j->area;
        if (fits)
            for (int64_t n = 0; n < j->area; n += RUN)
                add_to_run(sums + n, space, n, shadow.matrix, (float)k);
        else
            for (int32_t n = 0; n < j->area; n++)
                sums[n] = back_add_directly(j->pass, j->input, view, &shadow, space->i[n], space->j[n],
                                            (float)k, sums[n]);
    }
}

/* ---- A level view of a single plane ----
 *
 * A patch lands among nine neighbouring samples, so two permutations take the place of two gathers. */

LAM_INLINE void add_level_view(const job *j, int32_t view, const back_matrix *matrix)
{
    workspace *space = j->space;
    const back_line line = back_line_of(j->pass, matrix->column, j->tile);
    const float highest = (lam_fmax(line.x, 0) + lam_fmax(line.y, 0)) * SLICE_SIDE;
    const int32_t count = (int32_t)(line.start + highest) + LANES + 2;
    const back_height at = back_height_of(j->pass, matrix->row, j->tile.z);
    float *samples = space->rows[0];
    fetch(samples, j, view, line.first, at.row, count);
    if (at.rest > 0) {
        fetch(space->rows[1], j, view, line.first, at.row + 1, count);
        for (int32_t c = 0; c < count; c++)
            samples[c] = back_lerp(samples[c], space->rows[1][c], at.rest);
    }

    const float lowest = 3 * lam_fmin(line.x, 0) + lam_fmin(line.y, 0);
    const floats offsets = *(floats *)space->i * line.x + *(floats *)space->j * line.y - lowest;
    floats *sums = (floats *)space->sums;
    for (int32_t y = 0; y < SLICE_SIDE; y += 2) {
        /* Each patch's first sample, and how far beyond that its lowest voxel lands. */
        int32_t firsts[SLICE_SIDE / 4];
        float starts[SLICE_SIDE / 4];
        LAM_SIMD
        for (int32_t patch = 0; patch < SLICE_SIDE / 4; patch++) {
            const float u = (float)(4 * patch) * line.x + ((float)y * line.y + (line.start + lowest));
            firsts[patch] = (int32_t)u;
            starts[patch] = u - (float)(int32_t)u;
        }
        for (int32_t patch = 0; patch < SLICE_SIDE / 4; patch++) {
            const floats places = offsets + starts[patch];
            const integers lanes = __builtin_convertvector(places, integers);
            floats left, right;
            pick(&left, samples + firsts[patch], &lanes);
            pick(&right, samples + firsts[patch] + 1, &lanes);
            *sums++ += left + (places - __builtin_convertvector(lanes, floats)) * (right - left);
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

const back_variant lam_back_cpu_any = {KERNEL(any_block), {32, 16, 8}, 10};
const back_variant lam_back_cpu_thin = {KERNEL(any_block), {64, 32, 1}, 10};
const back_variant lam_back_cpu_thin_level = {KERNEL(level_block), {SLICE_SIDE, SLICE_SIDE, 1}, 3};
