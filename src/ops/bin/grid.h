/* How the binning kernels find their work and their voxels. */
#ifndef LAM_OPS_BIN_GRID_H
#define LAM_OPS_BIN_GRID_H

#include "gpu/view.h"

/* A GPU block is rows of lanes, and the lanes of a row run along memory. */
#define BIN_LANES 32
#define BIN_ROWS 8
#define BIN_THREADS 256

/* A box of output, cut into tiles of one plane each: a tile for each block. */
typedef struct bin_grid {
    lam_view from, to;
    lam_region out;
    int32_t x0; /* of the first tile; on a GPU, rounded down to a whole vector */
    int32_t width, height;
    uint32_t across, down;
} bin_grid;

LAM_INLINE int32_t bin_min(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

LAM_INLINE lam_region bin_tile(bin_grid grid, uint32_t block)
{
    const uint32_t band = block / grid.across;
    const int32_t x = grid.x0 + (int32_t)(block % grid.across) * grid.width;
    const int32_t y = grid.out.y0 + (int32_t)(band % grid.down) * grid.height;
    const int32_t z = grid.out.z0 + (int32_t)(band / grid.down);
    const lam_region tile = {
        x, y, z, bin_min(x + grid.width, grid.out.x1), bin_min(y + grid.height, grid.out.y1), z + 1};
    return tile;
}

/* One axis of a window. The coordinates in use turn the ring once at most, which spares a division. */
typedef struct bin_axis {
    int64_t step;
    int32_t base, depth;
} bin_axis;

/* In floats; a voxel's offset is the sum of this over the three axes. */
LAM_INLINE int64_t bin_along(bin_axis axis, int32_t coordinate)
{
    const int32_t slot = coordinate - axis.base;
    return (slot < axis.depth ? slot : slot - axis.depth) * axis.step;
}

/* The offset of the line along `axis` through a voxel, to which bin_along() adds. */
LAM_INLINE int64_t bin_line(lam_view view, int32_t axis, int32_t x, int32_t y, int32_t z)
{
    return lam_view_offset(view, axis == 0 ? view.x0 : x, axis == 1 ? view.y0 : y, axis == 2 ? 0 : z);
}

#endif
