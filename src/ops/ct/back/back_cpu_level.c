/* A level scan on the CPU. Its lines are stored by layer of tiles, then view, then column, then plane, so
 * that a pillar of voxels takes a view in whole vectors. */
#include <math.h>

#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "ops/ct/back/variant.h"
#include "ops/ct/back/vectors.h"

#define WIDTH 32
#define HEIGHT 64
#define DEPTH (2 * LANES)
#define GROUP 8 /* views for which a pillar's sums stay in registers */

typedef float pillar[DEPTH];

LAM_INLINE void lines_block(const lam_block *block)
{
    const back_pass p = *(const back_pass *)block->params;
    const int32_t views = p.in.y1 - p.in.y0, view = p.in.y0 + (int32_t)(block->index % views);
    const int32_t z = p.out.z0 + (int32_t)(block->index / views) * DEPTH;
    const back_form row = ((const back_matrix *)block->spans[BACK_MATRICES])[view].row;
    pillar *line = (pillar *)block->spans[BACK_OUTPUT] + block->index * p.in.x1;
    for (int32_t k = 0; k < DEPTH; k++) {
        const back_height at = back_height_of(&p, row, z + k);
        for (int32_t column = 0; column < p.in.x1; column++)
            line[column][k] = back_sample(&p, block->spans[BACK_INPUT], view, column, at);
    }
}

/* Where a row of the tile's pillars lands in one view. */
typedef struct taps {
    int32_t at[WIDTH]; /* in floats, from the first line of the group */
    float left[WIDTH], right[WIDTH];
} taps;

/* Both taps stay on the line, and their weights fall to zero as the voxel moves beyond it. */
LAM_INLINE void find_taps(taps *t, back_line line, int32_t y, int32_t columns, int32_t first_column)
{
    const float start = lam_fma(line.y, (float)y, line.start);
    const int32_t least = -line.first, most = columns - 2 - line.first;
    LAM_SIMD
    for (int32_t x = 0; x < WIDTH; x++) {
        const float u = lam_fma(line.x, (float)x, start);
        const int32_t whole = (int32_t)u > least ? (int32_t)u : least, tap = whole < most ? whole : most;
        t->at[x] = (first_column + line.first + tap) * DEPTH;
        t->left[x] = lam_fmax(1 - fabsf(u - (float)tap), 0);
        t->right[x] = lam_fmax(1 - fabsf(u - (float)tap - 1), 0);
    }
}

LAM_INLINE void add_to_row(pillar *restrict sums, const float *restrict samples, const taps *t, int32_t count)
{
    for (int32_t x = 0; x < WIDTH; x++) {
        floats *halves = (floats *)sums[x], lower = halves[0], upper = halves[1];
#pragma GCC unroll 8
        for (int32_t view = 0; view < count; view++) {
            const floats *tap = (const floats *)(samples + t[view].at[x]);
            lower += tap[0] * t[view].left[x] + tap[2] * t[view].right[x];
            upper += tap[1] * t[view].left[x] + tap[3] * t[view].right[x];
        }
        halves[0] = lower;
        halves[1] = upper;
    }
}

LAM_INLINE void add_group(pillar (*sums)[WIDTH], const back_pass *p, back_place tile, const pillar *samples,
                          const back_matrix *matrices, int32_t count)
{
    back_line lines[GROUP];
    taps t[GROUP];
    for (int32_t view = 0; view < count; view++)
        lines[view] = back_line_of(p, matrices[view].column, tile);
    for (int32_t y = 0; y < HEIGHT; y++) {
        if (!back_is_in_field(p, tile.x, tile.y + y, WIDTH, 1) || tile.y + y < p->out.y0 ||
            tile.y + y >= p->out.y1)
            continue;
        for (int32_t view = 0; view < count; view++)
            find_taps(&t[view], lines[view], y, p->in.x1, view * p->in.x1);
        add_to_row(sums[y], *samples, t, count);
    }
}

#define EACH_VOXEL                           \
    for (int32_t k = 0; k < DEPTH; k++)      \
        for (int32_t y = 0; y < HEIGHT; y++) \
            for (int32_t x = 0; x < WIDTH; x++)

LAM_INLINE void level_block(const lam_block *block)
{
    const back_pass pass = *(const back_pass *)block->params, *p = &pass;
    const back_place tile = back_tile_at(p, (int32_t)block->index);
    const int64_t views = p->in.y1 - p->in.y0;
    const back_matrix *matrices = (const back_matrix *)block->spans[BACK_MATRICES] + p->in.y0;
    const pillar *layer =
        (const pillar *)block->spans[BACK_INPUT] + (tile.z - p->out.z0) / DEPTH * views * p->in.x1;
    pillar(*sums)[WIDTH] = block->shared;

    EACH_VOXEL
        sums[y][x][k] = back_first_sum(p, block->spans[BACK_EARLIER], tile.x + x, tile.y + y, tile.z + k);
    int64_t view = 0;
    for (; view + GROUP <= views; view += GROUP)
        add_group(sums, p, tile, layer + view * p->in.x1, matrices + view, GROUP);
    for (; view < views; view++)
        add_group(sums, p, tile, layer + view * p->in.x1, matrices + view, 1);
    EACH_VOXEL
        back_store(p, block->spans[BACK_OUTPUT], tile.x + x, tile.y + y, tile.z + k, sums[y][x][k]);
}

LAM_CPU_KERNEL(lines_block)
LAM_CPU_KERNEL(level_block)

const back_variant lam_back_cpu_level = {
    {"lam_back_level", .shared_bytes = sizeof(pillar[HEIGHT][WIDTH]), .cpu = LAM_CPU_VARIANTS(level_block)},
    {WIDTH, HEIGHT, DEPTH},
    1.3,
    {"lam_back_lines", .cpu = LAM_CPU_VARIANTS(lines_block)},
};
