/* Viewers put voxel 0 at the origin or, where that is zero on all axes, at `start` voxels. */
#include "ops/bin/place.h"

#include <float.h>
#include <math.h>

/* MRC keeps a length as a float of `times` that length. This is the shortest decimal that gives the same
 * float: 1.35 stays 1.35, and a step sees the same number whether a file or a chain brought it. */
static double as_filed(double length, int64_t times)
{
    if (!(fabs(length * (double)times) <= FLT_MAX))
        return length;
    const float filed = (float)(length * (double)times);
    for (int digits = 0;; digits++) {
        char text[32];
        const char *end;
        lam_format(text, sizeof text, "%.*e", digits, filed / (double)times);
        const double shortest = lam_strtod(text, &end);
        if ((float)(shortest * (double)times) == filed || digits == DBL_DIG)
            return shortest;
    }
}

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
            as_filed(in->voxel_angstrom[axis], axis == LAM_Z && in->is_stack ? 1 : in->size[axis]);
        const double start = ((double)in->start[axis] + shift[axis]) / spacing[axis];
        out->voxel_angstrom[axis] = voxel * spacing[axis];
        out->origin_angstrom[axis] =
            (has_origin ? as_filed(in->origin_angstrom[axis], 1) : (double)in->start[axis] * voxel) +
            shift[axis] * voxel;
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
