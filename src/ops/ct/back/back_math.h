/* What the back-projector's kernels share, on every back end.
 *
 * A block sums all views into a tile of the volume. The tiles lie on a grid that starts at the volume's first
 * voxel, and are worked out whole even where only a part is wanted, so the split cannot reach the bytes. */
#ifndef LAM_OPS_CT_BACK_BACK_MATH_H
#define LAM_OPS_CT_BACK_BACK_MATH_H

#include "gpu/view.h"

enum {
    BACK_INPUT,
    BACK_MATRICES,
    BACK_OUTPUT,
    BACK_EARLIER /* the sums of the views before, as an operand */
};

/* A linear function of a voxel's place. */
typedef struct __attribute__((aligned(16))) back_form {
    float x, y, z, base;
} back_form;

/* As lam_geometry_matrix(), but counted from the voxel and the pixel at half of each size, rounded down. */
typedef struct back_matrix {
    back_form column, row, w;
} back_matrix;

typedef struct back_place {
    int32_t x, y, z;
} back_place;

typedef struct back_pass {
    int64_t diameter_squared;
    lam_view input, output;
    lam_region in, out; /* `in` holds every column, and all the rows that a voxel of `out` can touch */
    back_place volume, tile;
    back_place first_tile, tiles; /* its first voxel; how many along each axis */
    int32_t first_block;
    int32_t rows;       /* of the detector */
    int32_t first_slot; /* of row in.z0 */
    int32_t resumes;
    float scale;
} back_pass;

/* ---- The volume ---- */

LAM_INLINE back_place back_tile_at(const back_pass *p, int32_t block)
{
    const int32_t index = p->first_block + block, line = index / p->tiles.x;
    const back_place tile = {p->first_tile.x + index % p->tiles.x * p->tile.x,
                             p->first_tile.y + line % p->tiles.y * p->tile.y,
                             p->first_tile.z + line / p->tiles.y * p->tile.z};
    return tile;
}

/* In half voxels, from the middle of an axis to the nearest of `count` voxels. */
LAM_INLINE int64_t back_gap(int32_t first, int32_t count, int32_t size)
{
    const int32_t before = 2 * first - (size - 1), after = size - 1 - 2 * (first + count - 1);
    return before > 0 ? before : after > 0 ? after : 0;
}

/* False if the whole rectangle lies beyond the radius. */
LAM_INLINE bool back_is_in_field(const back_pass *p, int32_t x, int32_t y, int32_t width, int32_t height)
{
    const int64_t dx = back_gap(x, width, p->volume.x), dy = back_gap(y, height, p->volume.y);
    return dx * dx + dy * dy <= p->diameter_squared;
}

LAM_INLINE bool back_is_wanted(const back_pass *p, int32_t x, int32_t y, int32_t z)
{
    return x >= p->out.x0 && x < p->out.x1 && y >= p->out.y0 && y < p->out.y1 && z >= p->out.z0 &&
           z < p->out.z1;
}

LAM_INLINE float back_first_sum(const back_pass *p, LAM_GLOBAL const float *earlier, int32_t x, int32_t y,
                                int32_t z)
{
    if (!p->resumes || !back_is_wanted(p, x, y, z))
        return 0.0F;
    const int64_t line = (int64_t)(z - p->out.z0) * (p->out.y1 - p->out.y0) + (y - p->out.y0);
    return earlier[line * (p->out.x1 - p->out.x0) + (x - p->out.x0)];
}

LAM_INLINE void back_store(const back_pass *p, LAM_GLOBAL float *output, int32_t x, int32_t y, int32_t z,
                           float sum)
{
    if (back_is_wanted(p, x, y, z))
        output[lam_view_offset(p->output, x, y, z)] = back_is_in_field(p, x, y, 1, 1) ? sum * p->scale : 0.0F;
}

/* ---- The detector ---- */

LAM_INLINE float back_apply_flat(back_form form, float x, float y)
{
    return lam_fma(form.x, x, lam_fma(form.y, y, form.base));
}

LAM_INLINE float back_apply(back_form form, float x, float y, float z)
{
    return lam_fma(form.z, z, back_apply_flat(form, x, y));
}

/* Of a value within the range of the result. */
LAM_INLINE int32_t back_floor(float value)
{
    const int32_t whole = (int32_t)value;
    return whole - ((float)whole > value);
}

/* As back_floor() near any detector. Farther values, and NaN, give some place far beyond it. */
LAM_INLINE int32_t back_floor_far(float value)
{
    return back_floor(lam_fmin(lam_fmax(value, -0x1p25F), 0x1p25F));
}

LAM_INLINE bool back_has_row(const back_pass *p, int32_t row)
{
    return (uint32_t)(row - p->in.z0) < (uint32_t)(p->in.z1 - p->in.z0);
}

/* In floats, to column 0 of a row that the pass has. */
LAM_INLINE int64_t back_row_offset(const back_pass *p, int32_t view, int32_t row)
{
    const uint32_t slot = p->first_slot + (row - p->in.z0), wrapped = slot - p->input.depth;
    return (int64_t)((uint64_t)(wrapped < slot ? wrapped : slot) *
                         (uint32_t)(p->input.pitch * p->input.rows) +
                     (uint32_t)((view - p->input.y0) * p->input.pitch));
}

/* Zero where the pass has none. It reads either way, so that no branch keeps one load waiting for another. */
LAM_INLINE float back_pixel(const back_pass *p, LAM_GLOBAL const float *input, int32_t view, int32_t column,
                            int32_t row)
{
    const bool has_column = (uint32_t)column < (uint32_t)p->in.x1, has_row = back_has_row(p, row);
    const float pixel = input[back_row_offset(p, view, has_row ? row : p->in.z0) + (has_column ? column : 0)];
    return has_column && has_row ? pixel : 0.0F;
}

LAM_INLINE float back_lerp(float a, float b, float t)
{
    return lam_fma(t, b - a, a);
}

/* ---- A tile in any view ---- */

/* Far more than the rounding of coordinates that count from a shadow's corner. */
#define BACK_MARGIN 0x1p-6F

/* A rectangle of pixels that holds all that a tile's voxels touch. It may reach beyond the detector. */
typedef struct back_shadow {
    back_matrix matrix;    /* counted from the tile's first voxel, and from the rectangle's first pixel */
    int32_t column, row;   /* that pixel; the column is a multiple of 4 */
    int32_t width, height; /* both 0 if it misses the detector */
} back_shadow;

/* The numerator of a coordinate that is less by `pixels`. */
LAM_INLINE back_form back_shift(back_form form, back_form w, int32_t pixels)
{
    const float by = (float)-pixels;
    const back_form shifted = {lam_fma(by, w.x, form.x), lam_fma(by, w.y, form.y), lam_fma(by, w.z, form.z),
                               lam_fma(by, w.base, form.base)};
    return shifted;
}

/* Only the first step deals in large numbers. It moves the whole tile by its rounding error, so the bounds,
 * which come after it, hold however wide the detector is. */
LAM_INLINE back_shadow back_cast(const back_pass *p, back_matrix m, back_place tile)
{
    const float x = (float)(tile.x - (p->volume.x >> 1)), y = (float)(tile.y - (p->volume.y >> 1)),
                z = (float)(tile.z - (p->volume.z >> 1));
    m.column.base = back_apply(m.column, x, y, z);
    m.row.base = back_apply(m.row, x, y, z);
    m.w.base = back_apply(m.w, x, y, z);
    const int32_t column = back_floor_far(m.column.base / m.w.base),
                  row = back_floor_far(m.row.base / m.w.base);
    m.column = back_shift(m.column, m.w, column);
    m.row = back_shift(m.row, m.w, row);
    back_shadow shadow = {m, column + (p->in.x1 >> 1), row + (p->rows >> 1), 1 << 30, 1 << 30};

    float left = 0x1p25F, right = -0x1p25F, bottom = 0x1p25F, top = -0x1p25F;
    LAM_ROLLED
    for (int corner = 0; corner < 8; corner++) {
        const float i = corner & 1 ? (float)(p->tile.x - 1) : 0.0F,
                    j = corner & 2 ? (float)(p->tile.y - 1) : 0.0F,
                    k = corner & 4 ? (float)(p->tile.z - 1) : 0.0F;
        const float w = back_apply(m.w, i, j, k);
        if (!(w > 0.25F * m.w.base)) /* where a tile overhangs the volume, it may even pass the source */
            return shadow;
        const float magnification = 1.0F / w;
        const float u = back_apply(m.column, i, j, k) * magnification,
                    v = back_apply(m.row, i, j, k) * magnification;
        left = lam_fmin(u, left);
        right = lam_fmax(u, right);
        bottom = lam_fmin(v, bottom);
        top = lam_fmax(v, top);
    }

    const int32_t first_column = (shadow.column + back_floor_far(left - BACK_MARGIN)) & ~3,
                  end_column = shadow.column + back_floor_far(right + BACK_MARGIN) + 2;
    const int32_t first_row = shadow.row + back_floor_far(bottom - BACK_MARGIN),
                  end_row = shadow.row + back_floor_far(top + BACK_MARGIN) + 2;
    const bool hits = end_column > 0 && first_column < p->in.x1 && end_row > 0 && first_row < p->rows;
    shadow.matrix.column = back_shift(m.column, m.w, first_column - shadow.column);
    shadow.matrix.row = back_shift(m.row, m.w, first_row - shadow.row);
    shadow.column = first_column;
    shadow.row = first_row;
    shadow.width = hits ? end_column - first_column : 0;
    shadow.height = hits ? end_row - first_row : 0;
    return shadow;
}

/* Adds a view to the voxel (i, j, k) of a tile straight from the window, for a shadow too large to copy. */
LAM_INLINE float back_add_directly(const back_pass *p, LAM_GLOBAL const float *input, int32_t view,
                                   const back_shadow *shadow, float i, float j, float k, float sum)
{
    const float magnification = 1.0F / back_apply(shadow->matrix.w, i, j, k);
    const float u = back_apply(shadow->matrix.column, i, j, k) * magnification,
                v = back_apply(shadow->matrix.row, i, j, k) * magnification;
    const int32_t left = back_floor_far(u), below = back_floor_far(v);
    const int32_t column = shadow->column + left, row = shadow->row + below;
    const float lower = back_lerp(back_pixel(p, input, view, column, row),
                                  back_pixel(p, input, view, column + 1, row), u - (float)left);
    const float upper = back_lerp(back_pixel(p, input, view, column, row + 1),
                                  back_pixel(p, input, view, column + 1, row + 1), u - (float)left);
    return lam_fma(back_lerp(lower, upper, v - (float)below), magnification * magnification, sum);
}

/* ---- A tile in a level view ----
 *
 * In a level scan the rays are parallel, a voxel's row depends on its plane alone, and its column does not.
 * So a plane sees one line of samples, between two rows, and all planes share their weights. */

/* The most columns by which a step in x and a step in y, together, may move a voxel. */
#define BACK_LEVEL_STEP 1.85

typedef struct back_height {
    int32_t row;
    float rest;
} back_height;

LAM_INLINE back_height back_height_of(const back_pass *p, back_form row, int32_t z)
{
    const float v = lam_fma(row.z, (float)(z - (p->volume.z >> 1)), row.base);
    const int32_t below = back_floor_far(v);
    const back_height height = {below + (p->rows >> 1), v - (float)below};
    return height;
}

LAM_INLINE float back_sample(const back_pass *p, LAM_GLOBAL const float *input, int32_t view, int32_t column,
                             back_height at)
{
    return back_lerp(back_pixel(p, input, view, column, at.row),
                     back_pixel(p, input, view, column, at.row + 1), at.rest);
}

/* The voxel (i, j) of a tile lands on column first + (start + i x + j y), and the bracket is positive. */
typedef struct __attribute__((aligned(16))) back_line {
    float x, y, start;
    int32_t first;
} back_line;

LAM_INLINE back_line back_line_of(const back_pass *p, back_form column, back_place tile)
{
    const float u =
        back_apply_flat(column, (float)(tile.x - (p->volume.x >> 1)), (float)(tile.y - (p->volume.y >> 1)));
    const float lowest = lam_fma(lam_fmin(column.x, 0.0F), (float)(p->tile.x - 1),
                                 lam_fmin(column.y, 0.0F) * (float)(p->tile.y - 1));
    const float near = lam_fmin(lam_fmax(u, -0x1p25F), 0x1p25F);
    const int32_t whole = back_floor(near);
    const float rest = near - (float)whole;
    const int32_t before = back_floor(rest + lowest - BACK_MARGIN);
    const back_line line = {column.x, column.y, rest - (float)before, whole + before + (p->in.x1 >> 1)};
    return line;
}

#endif
