/* Viewers put voxel 0 at the origin or, where that is zero on all axes, at `start` voxels. */
#include "ops/bin/place.h"

#include <math.h>

static bool is_set(const double origin[3])
{
    return origin[LAM_X] != 0 || origin[LAM_Y] != 0 || origin[LAM_Z] != 0;
}

void lam_bin_place(lam_volume *out, const lam_volume *in, const double spacing[3], const double shift[3])
{
    const bool has_origin = is_set(in->origin_angstrom);
    const bool has_start = in->start[LAM_X] || in->start[LAM_Y] || in->start[LAM_Z];
    bool is_start_exact = true;
    for (int axis = 0; axis < 3; axis++) {
        const double voxel =
            lam_length_as_filed(in->voxel_angstrom[axis], axis == LAM_Z && in->is_stack ? 1 : in->size[axis]);
        const double start = ((double)in->start[axis] + shift[axis]) / spacing[axis];
        out->voxel_angstrom[axis] =
            lam_length_as_filed(voxel * spacing[axis], axis == LAM_Z && in->is_stack ? 1 : out->size[axis]);
        out->origin_angstrom[axis] =
            lam_length_as_filed((has_origin ? lam_length_as_filed(in->origin_angstrom[axis], 1)
                                            : (double)in->start[axis] * voxel) +
                                    shift[axis] * voxel,
                                1);
        out->start[axis] = has_start ? llround(start) : 0;
        is_start_exact = is_start_exact && fabs(start - (double)out->start[axis]) < 1e-9;
    }

    /* A volume that `start` placed goes on with that alone if it can, else with the origin alone: readers
     * disagree on what both mean. Nor may `start` take over from an origin that has become zero. */
    const bool start_yields = has_origin ? !is_set(out->origin_angstrom) : in->voxel_angstrom[LAM_X] > 0;
    for (int axis = 0; axis < 3; axis++)
        if (!has_origin && is_start_exact)
            out->origin_angstrom[axis] = 0;
        else if (start_yields)
            out->start[axis] = 0;
}
