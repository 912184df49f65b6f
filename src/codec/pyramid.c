#include "codec/pyramid.h"

/* A chunk that would reach past its level is cut down to it. Its rows are then made up to whole blocks, so
 * that an awkward height does not make the blocks small. */
static void cut_up(lam_level *level, const int64_t chunk[3])
{
    for (int axis = 0; axis < 3; axis++)
        level->chunk[axis] = lam_min(chunk[axis], level->size[axis]);
    const int64_t most_rows = LAM_BLOCK_VOXELS / level->chunk[LAM_X];
    int64_t *rows = &level->chunk[LAM_Y];
    assert(most_rows > 0);
    *rows = lam_min(chunk[LAM_Y], lam_round_up(*rows, lam_div_up(*rows, most_rows)));
    level->block_rows = lam_min(*rows, most_rows);
    while (*rows % level->block_rows)
        level->block_rows--;
}

void lam_pyramid_lay_out(lam_pyramid *pyramid, const int64_t size[3], bool halves_z)
{
    const int wanted = pyramid->levels;
    lam_level level = {{size[LAM_X], size[LAM_Y], size[LAM_Z]}, {1, 1, 1}};
    pyramid->levels = 0;
    for (bool goes_on = true; goes_on && pyramid->levels < LAM_MAX_LEVELS;) {
        cut_up(&level, pyramid->chunk);
        pyramid->level[pyramid->levels++] = level;
        goes_on = false;
        for (int axis = 0; axis < (halves_z ? 3 : 2); axis++)
            if (level.size[axis] > 1) {
                goes_on |= wanted ? pyramid->levels < wanted : level.size[axis] > level.chunk[axis];
                level.size[axis] /= 2;
                level.factor[axis] *= 2;
            }
    }
}

static int64_t common_multiple(int64_t a, int64_t b)
{
    int64_t divisor = a;
    for (int64_t rest = b; rest;) {
        const int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return a / divisor * b;
}

void lam_pyramid_grain(const lam_pyramid *pyramid, int encoded, int64_t grain[3])
{
    for (int axis = 0; axis < 3; axis++) {
        grain[axis] = pyramid->level[lam_min(encoded, pyramid->levels - 1)].factor[axis];
        if (axis != LAM_Z && encoded > 0)
            grain[axis] =
                common_multiple(grain[axis], pyramid->chunk[axis] * pyramid->level[encoded - 1].factor[axis]);
    }
}

void lam_pyramid_fit_files(const lam_pyramid *pyramid, int levels, int64_t grain[3])
{
    for (int axis = 0; axis < 3; axis++)
        grain[axis] =
            common_multiple(grain[axis], pyramid->file[axis] * pyramid->level[levels - 1].factor[axis]);
}

lam_box lam_level_box(const lam_level *level, lam_box box)
{
    for (int axis = 0; axis < 3; axis++)
        box = lam_box_with(box, axis, box.lo[axis] / level->factor[axis], box.hi[axis] / level->factor[axis]);
    return box;
}
