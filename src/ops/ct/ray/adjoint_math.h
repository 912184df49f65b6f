/* The adjoint's arithmetic. Shared by all back ends.
 *
 * A voxel gathers from each ray that crosses its plane of the ray's main axis less than a voxel away. With d
 * the two distances in that plane, the ray counts (1 - |d0|) (1 - |d1|) times its step length. All that
 * depends on the ray alone goes into a packed copy of a batch of views. */
#ifndef LAM_OPS_CT_RAY_ADJOINT_MATH_H
#define LAM_OPS_CT_RAY_ADJOINT_MATH_H

#include "ops/ct/ray/ray_math.h"

#define ADJOINT_RIM 3                                    /* the most rows that are read from one address */
#define ADJOINT_PACK_WIDTH (RAY_THREADS * 4 / RAY_BRICK) /* a thread packs four planes of one column */

/* A block has a tile of ADJOINT_SIDE voxels along x and y. On a GPU a warp has 8 by 4 of them, and so reads a
 * few rows of about ten columns, which narrow strips keep in few lines of the cache. */
#define ADJOINT_SIDE 16
#define ADJOINT_STRIP_BITS 3
#define ADJOINT_RUN 32          /* the planes of a GPU's tile of an upright scan */
#define ADJOINT_SLICES_HEIGHT 8 /* its extent along y for slices */

/* Slices are packed by brick, view, column and plane of the volume, with a column of zeros after the last.
 * Others are packed by view, strip of columns, row and column, with ADJOINT_RIM rows of zeros at
 * either end. */
typedef struct adjoint_params {
    ray_centres centre;
    ray_levels levels;
    float scale;

    lam_view input;
    lam_region held;      /* the batch's pixels; all columns */
    uint32_t row_of_cell; /* turns the bits of a ray_cell into a packed row */
    int32_t strip_bits;
    int32_t strip_floats; /* from one strip to the next */
    int32_t view_floats;
    int64_t brick_floats;

    ray_sums sums;
    int32_t z0; /* of the first block */
    int32_t x_blocks, y_blocks;
} adjoint_params;

typedef struct adjoint_place {
    int32_t x, y, z;
} adjoint_place;

/* The first voxel of a block's tile. */
LAM_INLINE adjoint_place adjoint_tile_of(const adjoint_params *p, uint32_t block, int32_t height,
                                         int32_t depth)
{
    adjoint_place at;
    at.x = p->sums.out.x0 + ray_take(&block, p->x_blocks) * ADJOINT_SIDE;
    at.y = p->sums.out.y0 + ray_take(&block, p->y_blocks) * height;
    at.z = p->z0 + (int32_t)block * depth;
    return at;
}

LAM_INLINE float adjoint_dot(const float *row, ray_vector at)
{
    return lam_fma(row[2], at.z, lam_fma(row[1], at.y, lam_fma(row[0], at.x, row[3])));
}

LAM_INLINE ray_vector adjoint_voxel(const adjoint_params *p, int32_t x, int32_t y, int32_t z)
{
    const ray_vector at = {(float)(x - p->centre.x), (float)(y - p->centre.y), (float)(z - p->centre.z)};
    return at;
}

/* The centred indices within `radius` of `middle`, of those from `lo` to `hi`. None if first > last. */
typedef struct adjoint_range {
    float first, last;
} adjoint_range;

LAM_INLINE adjoint_range adjoint_range_of(float middle, float radius, int32_t lo, int32_t hi)
{
    const adjoint_range range = {lam_fmax(-ray_floor(radius - middle), (float)lo),
                                 lam_fmin(ray_floor(middle + radius), (float)(hi - 1))};
    return range;
}

LAM_INLINE adjoint_range adjoint_columns(const adjoint_params *p, float middle, float radius)
{
    return adjoint_range_of(middle, radius, -p->centre.column, p->held.x1 - p->centre.column);
}

LAM_INLINE adjoint_range adjoint_rows(const adjoint_params *p, float middle, float radius)
{
    return adjoint_range_of(middle, radius, p->held.z0 - p->centre.row, p->held.z1 - p->centre.row);
}

LAM_INLINE int32_t adjoint_integer(float whole)
{
    return (int32_t)(lam_float_bits(whole + RAY_MAGIC) - RAY_MAGIC_BITS);
}

/* ---- Packing ---- */

/* Within a view, of a centred column's first packed row. */
LAM_INLINE int32_t adjoint_column_offset(const adjoint_params *p, int32_t column, int32_t strip_bits)
{
    const int32_t index = column + p->centre.column;
    return (index >> strip_bits) * p->strip_floats + (index & ((1 << strip_bits) - 1));
}

LAM_INLINE int32_t adjoint_offset(const adjoint_params *p, int32_t column, int32_t row, int32_t strip_bits)
{
    return adjoint_column_offset(p, column, strip_bits) +
           (row + p->centre.row - p->held.z0 + ADJOINT_RIM) * (1 << strip_bits);
}

/* Each of a voxel's two weights comes multiplied by way.along, which saves a division for every ray. */
LAM_INLINE float adjoint_packed(const adjoint_params *p, const ray_view *view, int32_t column, int32_t row,
                                float value)
{
    const ray_vector direction =
        ray_vector_at(view->way, (float)(column - p->centre.column), (float)(row - p->centre.row));
    const ray_parts way = ray_parts_of(direction, ray_main_axis(direction));
    return value * (p->scale * ray_step_length(way) / (way.along * way.along));
}

/* What the rows of a column give to plane `z`, for slices. */
LAM_INLINE float adjoint_packed_level(const adjoint_params *p, LAM_GLOBAL const float *input, int32_t column,
                                      int32_t view, int32_t z)
{
    const float height = (float)(z - p->centre.z), per_plane = 1.0F / p->levels.pitch;
    const adjoint_range rows = adjoint_rows(p, (height - p->levels.origin) * per_plane, ray_abs(per_plane));
    float sum = 0.0F;
    for (int32_t row = (int32_t)lam_fmin(rows.first, RAY_MAX_SIZE); (float)row <= rows.last; row++) {
        const float weight = 1.0F - ray_abs(lam_fma((float)row, p->levels.pitch, p->levels.origin) - height);
        if (weight > 0.0F)
            sum = lam_fma(weight, input[lam_view_offset(p->input, column, view, row + p->centre.row)], sum);
    }
    return sum;
}

/* ---- Any geometry ---- */

/* Where a voxel lands. */
typedef struct adjoint_spot {
    float column, row, w;
    ray_vector way;
    float per_depth; /* a little more than 1 / w is anywhere within a voxel */
    float doubt;     /* how far the ways of the rays that it meets can differ from its own */
} adjoint_spot;

LAM_INLINE adjoint_spot adjoint_spot_of(const ray_view *view, ray_vector at)
{
    adjoint_spot spot;
    spot.w = adjoint_dot(view->matrix[2], at);
    const float per_w = ray_inverse(spot.w);
    spot.column = adjoint_dot(view->matrix[0], at) * per_w;
    spot.row = adjoint_dot(view->matrix[1], at) * per_w;
    spot.way = ray_vector_at(view->way, spot.column, spot.row);
    spot.per_depth = 1.001F * ray_inverse(lam_fmax(spot.w - view->slack, 1e-20F));
    spot.doubt = lam_fma(view->spread, per_w, 1e-4F);
    return spot;
}

/* The rays that a voxel meets have this main axis if the lead is above spot.doubt, and not if it is below
 * minus that. */
LAM_INLINE float adjoint_lead(const adjoint_spot *spot, int32_t axis)
{
    const ray_parts way = ray_parts_of(spot->way, axis);
    return ray_abs(way.along) - lam_fmax(ray_abs(way.minor[0]), ray_abs(way.minor[1]));
}

/* The pixels whose rays a voxel may meet in its plane of one axis. A ray's distances there, times way.along,
 * are linear in the pixel's offset from the spot. */
typedef struct adjoint_patch {
    adjoint_range columns, rows;
    float per_column[2], per_row[2];
} adjoint_patch;

LAM_INLINE float adjoint_radius(const ray_view *view, int line, float middle, int32_t axis)
{
    const int a = axis == 0 ? 1 : 0, b = axis == 2 ? 1 : 2;
    return ray_abs(lam_fma(-middle, view->matrix[2][a], view->matrix[line][a])) +
           ray_abs(lam_fma(-middle, view->matrix[2][b], view->matrix[line][b]));
}

LAM_INLINE adjoint_patch adjoint_patch_of(const adjoint_params *p, const ray_view *view,
                                          const adjoint_spot *spot, int32_t axis)
{
    adjoint_patch patch;
    patch.columns =
        adjoint_columns(p, spot->column, adjoint_radius(view, 0, spot->column, axis) * spot->per_depth);
    patch.rows = adjoint_rows(p, spot->row, adjoint_radius(view, 1, spot->row, axis) * spot->per_depth);
    const ray_parts way = ray_parts_of(spot->way, axis);
    const float along = way.along * spot->w;
    for (int i = 0; i < 2; i++) {
        const ray_field minor = view->point[i == 0 ? axis == 0 : axis == 2 ? 1 : 2];
        const float aside = way.minor[i] * spot->w;
        patch.per_column[i] = lam_fma(minor.per_column, along, -view->point[axis].per_column * aside);
        patch.per_row[i] = lam_fma(minor.per_row, along, -view->point[axis].per_row * aside);
    }
    return patch;
}

LAM_INLINE float adjoint_weight(const ray_view *view, const adjoint_spot *spot, const adjoint_patch *patch,
                                int32_t axis, float column, float row)
{
    const float along = ray_abs(ray_at(view->way[axis], column, row));
    const float c = column - spot->column, r = row - spot->row;
    return ray_ramp(along - ray_abs(lam_fma(r, patch->per_row[0], c * patch->per_column[0]))) *
           ray_ramp(along - ray_abs(lam_fma(r, patch->per_row[1], c * patch->per_column[1])));
}

/* ---- Upright scans: a run of voxels along z meets the same columns, with the same weights ---- */

LAM_INLINE adjoint_range adjoint_upright_columns(const adjoint_params *p, const ray_view *view, float x,
                                                 float y)
{
    const float *m = view->matrix[0], *depth = view->matrix[2];
    const float w = lam_fma(depth[1], y, lam_fma(depth[0], x, depth[3]));
    const float column = lam_fma(m[1], y, lam_fma(m[0], x, m[3])) * ray_inverse(w);
    const float radius =
        lam_fmax(ray_abs(lam_fma(-column, depth[0], m[0])), ray_abs(lam_fma(-column, depth[1], m[1])));
    return adjoint_columns(p, column, radius * ray_inverse(lam_fmax(w - view->slack, 1e-20F)));
}

/* The rays of a column as seen from above, and the way from their point to a voxel. */
typedef struct adjoint_track {
    float way_x, way_y, to_x, to_y;
} adjoint_track;

LAM_INLINE adjoint_track adjoint_track_of(const ray_view *view, ray_vector at, float column)
{
    const adjoint_track track = {lam_fma(column, view->way[0].per_column, view->way[0].origin),
                                 lam_fma(column, view->way[1].per_column, view->way[1].origin),
                                 at.x - lam_fma(column, view->point[0].per_column, view->point[0].origin),
                                 at.y - lam_fma(column, view->point[1].per_column, view->point[1].origin)};
    return track;
}

/* The rays of one column, where they cross the plane of a run of voxels. */
typedef struct adjoint_comb {
    float weight;
    float spacing;        /* between rows, in voxels */
    float row, per_plane; /* at the run's first voxel, and from one to the next */
} adjoint_comb;

LAM_INLINE adjoint_comb adjoint_comb_of(const ray_view *view, ray_vector at, float column)
{
    const adjoint_track track = adjoint_track_of(view, at, column);
    const bool is_along_x = ray_abs(track.way_x) > ray_abs(track.way_y);
    const float along = is_along_x ? track.way_x : track.way_y;
    const float travel = (is_along_x ? track.to_x : track.to_y) * ray_inverse(along);
    const float aside =
        lam_fma(travel, is_along_x ? track.way_y : track.way_x, is_along_x ? -track.to_y : -track.to_x);
    const float height = lam_fma(travel, lam_fma(column, view->way[2].per_column, view->way[2].origin),
                                 lam_fma(column, view->point[2].per_column, view->point[2].origin));
    const float pitch = lam_fma(travel, view->way[2].per_row, view->point[2].per_row);

    adjoint_comb comb;
    comb.weight = ray_ramp(1.0F - ray_abs(aside)) * (along * along);
    comb.spacing = ray_abs(pitch);
    comb.per_plane = ray_inverse(pitch);
    comb.row = (at.z - height) * comb.per_plane;
    return comb;
}

/* How many rows a voxel can meet: 3, or an even number. */
LAM_INLINE int32_t adjoint_comb_taps(adjoint_comb comb)
{
    return comb.spacing >= 1.0F ? 2 : comb.spacing >= 0.667F ? 3 : 2 * (int32_t)ray_abs(comb.per_plane) + 2;
}

LAM_INLINE bool adjoint_comb_misses(const adjoint_params *p, adjoint_comb comb, int32_t run)
{
    const float middle = lam_fma(0.5F * (float)(run - 1), comb.per_plane, comb.row);
    const float reach = ray_abs(comb.per_plane) * (0.5F * (float)(run + 1));
    return middle + reach < (float)(p->held.z0 - p->centre.row - 1) ||
           middle - reach > (float)(p->held.z1 - p->centre.row);
}

/* The `taps` rows nearest to voxel `index` of a run. The first is given as in a ray_cell, and the fraction,
 * from -0.5 to 0.5, is how far the voxel lies past their middle. */
LAM_INLINE ray_cell adjoint_comb_cell(adjoint_comb comb, int32_t taps, int32_t index)
{
    const float position = lam_fma((float)index, comb.per_plane, comb.row - 0.5F * (float)(taps - 1));
    const float nearest = position + RAY_MAGIC;
    const ray_cell cell = {lam_float_bits(nearest), position - (nearest - RAY_MAGIC)};
    return cell;
}

LAM_INLINE float adjoint_comb_weight(adjoint_comb comb, float fraction, int32_t tap, int32_t taps)
{
    const float from_middle = (float)tap - 0.5F * (float)(taps - 1), slope = comb.weight * comb.spacing;
    const float peak = lam_fma(-slope, ray_abs(from_middle), comb.weight);
    if (taps == 3 && tap == 1)
        return ray_ramp(lam_fma(-slope, ray_abs(fraction), peak));
    return ray_ramp(lam_fma(from_middle > 0.0F ? slope : -slope, fraction, peak));
}

/* The packed row of a tap, from which ADJOINT_RIM may be read. Beyond either end they are zeros. */
LAM_INLINE uint32_t adjoint_comb_row(const adjoint_params *p, ray_cell cell, int32_t tap)
{
    const uint32_t row = cell.bits + (tap + p->row_of_cell);
    const uint32_t zeros = p->held.z1 - p->held.z0 + ADJOINT_RIM;
    return row < zeros ? row : zeros;
}

/* ---- Flat scans: as upright ones, with no rows to choose among ---- */

LAM_INLINE float adjoint_flat_weight(const ray_view *view, ray_vector at, float column)
{
    const adjoint_track track = adjoint_track_of(view, at, column);
    const float along = lam_fmax(ray_abs(track.way_x), ray_abs(track.way_y));
    return along * ray_ramp(along - ray_abs(lam_fma(track.to_x, track.way_y, -track.to_y * track.way_x)));
}

/* ---- Slices: a view is a line of pixels, and every voxel meets as many of them ---- */

LAM_INLINE int32_t adjoint_slices_taps(const ray_view *view, float *spacing)
{
    const float radius = lam_fmax(ray_abs(view->matrix[0][0]), ray_abs(view->matrix[0][1]));
    *spacing = ray_inverse(radius);
    return radius <= 1.0F ? 2 : (int32_t)(2.0F * radius) + 1;
}

/* The column from which a voxel's taps count, and the weight of each. */
LAM_INLINE ray_cell adjoint_slices_cell(const ray_view *view, int32_t taps, float x, float y)
{
    const float *m = view->matrix[0];
    return ray_cell_of(lam_fma(m[0], x, lam_fma(m[1], y, m[3] - 0.5F * (float)(taps - 2))));
}

LAM_INLINE float adjoint_slices_weight(ray_cell cell, float spacing, int32_t tap, int32_t taps)
{
    return ray_ramp(
        lam_fma(-spacing, ray_abs(cell.fraction + (0.5F * (float)(taps - 2) - (float)tap)), 1.0F));
}

/* Within a view; beyond either end it is the column of zeros. */
LAM_INLINE uint32_t adjoint_slices_offset(const adjoint_params *p, ray_cell cell, int32_t tap)
{
    const uint32_t column = cell.bits + (tap + p->centre.column - RAY_MAGIC_BITS), zeros = p->held.x1;
    return (column < zeros ? column : zeros) * RAY_BRICK;
}

#endif
