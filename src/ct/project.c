/* The step that simulates a scan. */
#include <math.h>
#include <string.h>

#include "ct/registry.h"
#include "ct/rig.h"
#include "ops/ct/ray/ray.h"

struct project {
    lam_op op;
    lam_rig rig;
    int64_t detector[3], views;
};

static const lam_option options[] = {
    LAM_RIG_OPTIONS(struct project),
    {"views", LAM_OPTION_INTEGER, offsetof(struct project, views), NULL, 1, LAM_MAX_AXIS, .placeholder = "N",
     .help = "how many share the range of angles; by default, as many as there are columns"},
    {"detector", LAM_OPTION_INTEGERS, offsetof(struct project, detector), NULL, 1, LAM_MAX_AXIS,
     .placeholder = "COLUMNS,ROWS", .is_per_axis = true,
     .help = "by default, the volume's size in x and z, or y for a tilt series"},
    {0},
};

static lam_status project_prepare(lam_op *op, lam_error *err)
{
    struct project *p = (struct project *)op;
    lam_rig *rig = &p->rig;
    lam_geometry *g = &rig->geometry;
    if (p->detector[2])
        return lam_fail(err, LAM_ERR_USAGE,
                        "--detector takes the columns and the rows; --views takes the views");
    op->swaps_input = rig->beam == LAM_BEAM_TILT;
    if (op->swaps_input && (rig->vectors || !isnan(rig->pixel[0]) || !isnan(rig->voxel)))
        return lam_fail(
            err, LAM_ERR_USAGE,
            "project gives a tilt series the volume's voxel size, and takes no --vectors for one");
    memcpy(g->volume, lam_box_swap_if(lam_box_of(op->in.size), op->swaps_input).hi, sizeof g->volume);
    g->sinograms[LAM_COLUMN] = p->detector[0] ? p->detector[0] : g->volume[LAM_X];
    g->sinograms[LAM_ROW] = p->detector[1] ? p->detector[1] : g->volume[LAM_Z];
    g->sinograms[LAM_VIEW] = p->views;

    LAM_TRY(lam_rig_settle(rig, NULL, &op->scene->notices, err));
    if (rig->seeks_center)
        return lam_fail(err, LAM_ERR_USAGE,
                        "project has no scan in which to find the centre; give --center a column");
    LAM_TRY(lam_rig_pose(rig, rig->center, g, err));
    LAM_TRY(lam_op_append(op, lam_ray_project_create(g, lam_rig_voxel(rig)), err));
    lam_rig_sign(rig, op);

    op->swaps_output = !rig->is_sinogram;
    op->out = (lam_volume){.dtype = LAM_F32, .is_stack = true};
    if (op->swaps_input && !op->in.voxel_is_nominal)
        memcpy(op->out.voxel_angstrom, op->in.voxel_angstrom, sizeof op->out.voxel_angstrom);
    memcpy(op->out.size, lam_box_swap_if(lam_box_of(g->sinograms), op->swaps_output).hi, sizeof op->out.size);
    return LAM_OK;
}

static bool project_report(const lam_op *op, json_t *step)
{
    return lam_rig_report(&((const struct project *)op)->rig, step);
}

static void project_release(lam_op *op)
{
    lam_rig_release(&((struct project *)op)->rig);
}

const lam_op_class lam_op_project = {
    .name = "project",
    .summary = "simulate a CT scan of a volume",
    .help = "Writes the line integrals through the volume, one image for each view, by Joseph's method. "
            "Lengths are in "
            "mm where --pixel-size is given, else in pixels. Without angles the views span 180 degrees, or "
            "360 in a "
            "cone beam.",
    .options = options,
    .size = sizeof(struct project),
    .prepare = project_prepare,
    .need = lam_op_need_all,
    .report = project_report,
    .release = project_release,
};
