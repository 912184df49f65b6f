/* Half-open boxes in whole-volume coordinates, and the integer arithmetic that goes with them. */
#ifndef LAM_CORE_BOX_H
#define LAM_CORE_BOX_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#define LAM_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum {
    LAM_X,
    LAM_Y,
    LAM_Z
};

typedef struct lam_box {
    int64_t lo[3], hi[3];
} lam_box;

static inline int64_t lam_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t lam_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t lam_clamp(int64_t value, int64_t lo, int64_t hi)
{
    return lam_max(lo, lam_min(value, hi));
}

/* These three take value >= 0 and unit > 0. */
static inline int64_t lam_div_up(int64_t value, int64_t unit)
{
    assert(unit > 0);
    return (value + unit - 1) / unit;
}

static inline int64_t lam_round_up(int64_t value, int64_t unit)
{
    return lam_div_up(value, unit) * unit;
}

static inline int64_t lam_round_down(int64_t value, int64_t unit)
{
    return value / unit * unit;
}

static inline lam_box lam_box_of(const int64_t size[3])
{
    return (lam_box){{0, 0, 0}, {size[0], size[1], size[2]}};
}

static inline int64_t lam_box_extent(lam_box box, int axis)
{
    return lam_max(0, box.hi[axis] - box.lo[axis]);
}

static inline int64_t lam_box_area(lam_box box)
{
    return lam_box_extent(box, LAM_X) * lam_box_extent(box, LAM_Y);
}

static inline int64_t lam_box_voxels(lam_box box)
{
    return lam_box_area(box) * lam_box_extent(box, LAM_Z);
}

static inline bool lam_box_is_empty(lam_box box)
{
    return lam_box_voxels(box) == 0;
}

/* `box` with its range along one axis replaced. */
static inline lam_box lam_box_with(lam_box box, int axis, int64_t lo, int64_t hi)
{
    box.lo[axis] = lo;
    box.hi[axis] = hi;
    return box;
}

static inline lam_box lam_box_intersect(lam_box a, lam_box b)
{
    for (int axis = 0; axis < 3; axis++)
        a = lam_box_with(a, axis, lam_max(a.lo[axis], b.lo[axis]), lam_min(a.hi[axis], b.hi[axis]));
    return a;
}

static inline bool lam_box_contains(lam_box outer, lam_box inner)
{
    return lam_box_voxels(lam_box_intersect(outer, inner)) == lam_box_voxels(inner);
}

static inline lam_box lam_box_grow(lam_box box, int64_t x, int64_t y, int64_t z)
{
    return (lam_box){{box.lo[0] - x, box.lo[1] - y, box.lo[2] - z},
                     {box.hi[0] + x, box.hi[1] + y, box.hi[2] + z}};
}

/* `box` with y and z exchanged, or as it is. */
static inline lam_box lam_box_swap_if(lam_box box, bool swaps)
{
    const lam_box swapped = {{box.lo[0], box.lo[2], box.lo[1]}, {box.hi[0], box.hi[2], box.hi[1]}};
    return swaps ? swapped : box;
}

/* `box` in the coordinates that start at `origin`. */
static inline lam_box lam_box_from(lam_box box, const int64_t origin[3])
{
    for (int axis = 0; axis < 3; axis++)
        box = lam_box_with(box, axis, box.lo[axis] - origin[axis], box.hi[axis] - origin[axis]);
    return box;
}

/* The coordinates of voxel `index` of a packed box. */
static inline void lam_box_locate(lam_box box, int64_t index, int64_t point[3])
{
    for (int axis = 0; axis < 3; axis++) {
        const int64_t extent = lam_max(1, lam_box_extent(box, axis));
        point[axis] = box.lo[axis] + index % extent;
        index /= extent;
    }
}

#endif
