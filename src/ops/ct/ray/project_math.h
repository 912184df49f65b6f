/* The projector's arithmetic. Shared by all back ends.
 *
 * A call first packs the voxels that it needs, with z innermost and a rim of zeros. The rays of neighbouring
 * rows then read neighbouring words, whether they run along x or along y, and never test for an edge. For
 * slices the packing also interpolates along z, so that plane i of a brick serves row i. A flat volume is
 * packed twice instead, by rows and by columns. */
#ifndef LAM_OPS_CT_RAY_PROJECT_MATH_H
#define LAM_OPS_CT_RAY_PROJECT_MATH_H

#include "ops/ct/ray/ray_math.h"

#define PROJECT_PACK_WIDTH 128 /* a block packs this much of one row, in a brick's planes */
#define PROJECT_CPU_RAYS 1024

typedef struct project_params {
    ray_centres centre;
    ray_levels levels;
    int32_t kind;

    lam_view input;
    lam_region held;  /* the voxels that may be read */
    lam_region cells; /* a ray takes the steps whose lower corner is here; the upper ends are packed too */
    int32_t width, height, pitch; /* of what is packed; the last is along z */
    int32_t brick_floats;         /* from one brick to the next */

    ray_sums sums;
    int32_t first_view, end_view;
    int32_t row_bits, column_bits, view_bits; /* a block's extents, as powers of 2 */
    /* Blocks count through a team of neighbouring views, then the columns, the teams and the rows. */
    int32_t team, column_blocks, teams;

    int32_t is_last; /* of the parts: it turns sums into integrals */
    float scale;
} project_params;

/* ---- Packing ---- */

/* A row of what is packed: one row of the volume, or a mixture of two. */
typedef struct project_row {
    int64_t offsets[2]; /* of x = 0 in the input; negative for zeros */
    float fraction;
} project_row;

LAM_INLINE project_row project_row_of(const project_params *p, int32_t y, int32_t plane)
{
    int32_t z = p->cells.z0 + plane;
    project_row row = {{-1, -1}, 0.0F};
    if (p->kind == RAY_SLICES) {
        const float height =
            lam_fma((float)(p->sums.out.z0 + plane - p->centre.row), p->levels.pitch, p->levels.origin);
        const ray_cell cell = ray_cell_of(lam_fmax(lam_fmin(height, RAY_MAX_SIZE), -RAY_MAX_SIZE));
        z = (int32_t)(cell.bits - RAY_MAGIC_BITS) + p->centre.z;
        row.fraction = cell.fraction;
    }
    if (ray_is_within(y, p->held.y0, p->held.y1)) {
        if (ray_is_within(z, p->held.z0, p->held.z1))
            row.offsets[0] = lam_view_offset(p->input, 0, y, z);
        if (row.fraction > 0.0F && ray_is_within(z + 1, p->held.z0, p->held.z1))
            row.offsets[1] = lam_view_offset(p->input, 0, y, z + 1);
    }
    return row;
}

LAM_INLINE float project_packed(const project_params *p, LAM_GLOBAL const float *input, project_row row,
                                int32_t x)
{
    if (!ray_is_within(x, 0, p->held.x1))
        return 0.0F;
    return ray_lerp(row.offsets[0] < 0 ? 0.0F : input[row.offsets[0] + x],
                    row.offsets[1] < 0 ? 0.0F : input[row.offsets[1] + x], row.fraction);
}

LAM_INLINE void project_pack_flat(const project_params *p, LAM_GLOBAL float *packed, int32_t x, int32_t y,
                                  float value)
{
    packed[y * p->width + x] = packed[(p->width + x) * p->height + y] = value;
}

/* ---- Rays ---- */

/* At step t a ray is at plane t or -t of its main axis, whichever makes y rise. Parts are slabs of y, and so
 * take each ray's steps in the order that the whole does. */
typedef struct project_path {
    float at[2], slope[2];                    /* along the minor axes, at step 0 and for each step */
    int32_t first, end;                       /* the steps that lie in the cells */
    uint32_t origin, stride, minor_stride[2]; /* offsets in what is packed, modulo 2^32 */
    float factor;                             /* for the sum */
} project_path;

LAM_INLINE bool project_has_crossed(float at, float slope, int32_t bound, int32_t step)
{
    return (lam_fma((float)step, slope, at) >= (float)bound) == (slope >= 0.0F);
}

/* The first step from `lo` to `hi` at which the ray has crossed `bound`. A search is exact, so that a step
 * falls to one part alone and never strays from what is packed. */
LAM_INLINE int32_t project_crossing(float at, float slope, int32_t bound, int32_t lo, int32_t hi)
{
    if (lo >= hi || project_has_crossed(at, slope, bound, lo))
        return lo;
    if (!project_has_crossed(at, slope, bound, hi - 1))
        return hi;
    while (lo < hi) {
        const int32_t step = lo + (int32_t)((uint32_t)(hi - lo) / 2);
        const bool has_crossed = project_has_crossed(at, slope, bound, step);
        hi = has_crossed ? step : hi;
        lo = has_crossed ? lo : step + 1;
    }
    return lo;
}

LAM_INLINE void project_clip(project_path *path, int minor, int32_t lo, int32_t hi)
{
    const float at = path->at[minor], slope = path->slope[minor];
    path->first = project_crossing(at, slope, slope >= 0.0F ? lo : hi, path->first, path->end);
    path->end = project_crossing(at, slope, slope >= 0.0F ? hi : lo, path->first, path->end);
}

LAM_INLINE project_path project_path_of(const project_params *p, const ray_view *view, int32_t column,
                                        int32_t row, int32_t kind)
{
    const float c = (float)(column - p->centre.column), r = (float)(row - p->centre.row);
    const ray_vector direction = ray_vector_at(view->way, c, r);
    const bool is_level = kind == RAY_SLICES || kind == RAY_FLAT;
    const int32_t axis = ray_main_axis(direction) & (is_level ? 1 : 3);
    const ray_parts way = ray_parts_of(direction, axis);
    const ray_parts point = ray_parts_of(ray_vector_at(view->point, c, r), axis);
    const bool is_reversed = (way.along < 0.0F) != (direction.y < 0.0F);

    project_path path;
    for (int i = 0; i < 2; i++) {
        const float slope = way.minor[i] / way.along;
        path.at[i] = lam_fma(-point.along, slope, point.minor[i]);
        path.slope[i] = is_reversed ? -slope : slope;
    }
    path.factor = p->is_last ? p->scale * ray_step_length(way) : 1.0F;

    const int32_t x0 = p->cells.x0 - p->centre.x, y0 = p->cells.y0 - p->centre.y,
                  z0 = p->cells.z0 - p->centre.z;
    const int32_t x1 = p->cells.x1 - p->centre.x, y1 = p->cells.y1 - p->centre.y,
                  z1 = p->cells.z1 - p->centre.z;
    const int32_t lo = axis == 0 ? x0 : axis == 1 ? y0 : z0, hi = axis == 0 ? x1 : axis == 1 ? y1 : z1;
    path.first = is_reversed ? 1 - hi : lo;
    path.end = is_reversed ? 1 - lo : hi;
    project_clip(&path, 0, axis == 0 ? y0 : x0, axis == 0 ? y1 : x1);
    if (!is_level)
        project_clip(&path, 1, axis == 2 ? y0 : z0, axis == 2 ? y1 : z1);

    const bool is_by_columns = kind == RAY_FLAT && axis == 0;
    const uint32_t per_x = is_by_columns ? p->height : p->pitch, per_y = is_by_columns ? 1 : per_x * p->width,
                   per_z = is_level ? 0 : 1;
    const uint32_t stride = axis == 0 ? per_x : axis == 1 ? per_y : per_z;
    path.stride = is_reversed ? -stride : stride;
    path.minor_stride[0] = kind == RAY_FLAT ? 1 : axis == 0 ? per_y : per_x;
    path.minor_stride[1] = axis == 2 ? per_y : per_z;
    path.origin = (is_by_columns ? p->width * p->height : 0) - (x0 * per_x + y0 * per_y + z0 * per_z) -
                  RAY_MAGIC_BITS * (path.minor_stride[0] + path.minor_stride[1]);
    return path;
}

/* One step's interpolation, between the word at `offset` and those that follow it along the minor axes. */
typedef struct project_spot {
    uint32_t offset;
    float fraction[2];
} project_spot;

/* `t` is the step as a float. */
LAM_INLINE project_spot project_spot_of(const project_path *path, int32_t step, float t)
{
    const ray_cell a = ray_cell_of(lam_fma(t, path->slope[0], path->at[0]));
    const ray_cell b = ray_cell_of(lam_fma(t, path->slope[1], path->at[1]));
    const project_spot spot = {path->origin + step * path->stride + a.bits * path->minor_stride[0] +
                                   b.bits * path->minor_stride[1],
                               {a.fraction, b.fraction}};
    return spot;
}

LAM_INLINE float project_add_square(float sum, project_spot spot, float v00, float v01, float v10, float v11)
{
    return sum + ray_lerp(ray_lerp(v00, v01, spot.fraction[1]), ray_lerp(v10, v11, spot.fraction[1]),
                          spot.fraction[0]);
}

LAM_INLINE float project_add_pair(float sum, project_spot spot, float v0, float v1)
{
    return lam_fma(spot.fraction[0], v1, lam_fma(1.0F - spot.fraction[0], v0, sum));
}

typedef struct project_pixel {
    int32_t column, view, row;
} project_pixel;

/* Ray `index` of a block. Its rows count fastest, then its columns. */
LAM_INLINE project_pixel project_pixel_of(const project_params *p, uint32_t block, uint32_t index)
{
    const int32_t member = ray_take(&block, p->team);
    project_pixel pixel;
    pixel.column = p->sums.out.x0 + (ray_take(&block, p->column_blocks) << p->column_bits) +
                   (int32_t)(index >> p->row_bits & ((1U << p->column_bits) - 1));
    pixel.view = p->first_view + ((ray_take(&block, p->teams) * p->team + member) << p->view_bits) +
                 (int32_t)(index >> (p->row_bits + p->column_bits));
    pixel.row = p->sums.out.z0 + (int32_t)((block << p->row_bits) + (index & ((1U << p->row_bits) - 1)));
    return pixel;
}

LAM_INLINE bool project_has_pixel(const project_params *p, project_pixel pixel)
{
    return pixel.view < p->end_view && ray_has_sum(&p->sums, pixel.column, pixel.view, pixel.row);
}

#endif
