/* The step from a scan to a volume: the choice of the operations that stand for it. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/json.h"
#include "ct/reconstruct_parts.h"
#include "ct/registry.h"
#include "ops/cryo/tilt/trim.h"

#define ANGSTROM_PER_MM 1e7
#define VIEWS_PER_SUBSET 20

/* ---- Methods ---- */

/* Beyond its field of view a cone has no data, and leaving that out saves a fifth of the time and of the
 * memory. */
static lam_status choose_radius(struct reconstruct *r, lam_error *err)
{
    const lam_rig *rig = &r->rig;
    if (r->filter == FILTER_NONE || is_tilt(r) || rig->vectors || !isnan(r->sweep[0]) || fabs(rig->lean) > 5)
        return LAM_OK;
    double radius;
    LAM_TRY(lam_field_radius(&rig->geometry, &radius, err));
    if (isnan(r->radius) && rig->geometry.is_cone)
        r->radius = ceil(radius);
    if (radius > 0.6 * (double)r->scan->columns && r->size[LAM_X] == r->scan->columns &&
        !(r->radius < radius))
        lam_notice(&r->op.scene->notices,
                   "the scan sees a field %.0f voxels wide; --size %.0f would hold all of it",
                   2 * floor(radius), 2 * floor(radius));
    return LAM_OK;
}

static lam_status add_fbp(struct reconstruct *r, double scale, lam_error *err)
{
    r->filter = r->filter == FILTER_AUTO ? FILTER_RAMP : r->filter;
    LAM_TRY(choose_radius(r, err));
    r->fbp = (lam_fbp){
        .ramp = {&r->rig.geometry, (lam_taper)(r->filter - FILTER_RAMP), isnan(r->cutoff) ? 1 : r->cutoff,
                 scale, isnan(r->radius) ? 0 : r->radius},
        .is_unfiltered = r->filter == FILTER_NONE,
    };
    if (!is_tilt(r)) /* whose missing wedge is no news */
        r->fbp.ramp.notices = r->op.scene->notices;
    if (!isnan(r->sweep[0])) {
        lam_trials trials;
        LAM_TRY(lam_reconstruct_trials(r->sweep, &trials, err));
        lam_notice(&r->op.scene->notices, "slice i, from 0, has the centre %g + %g i", trials.first,
                   trials.step);
        return lam_op_append(&r->op, lam_center_sweep_create(&r->rig, &r->fbp, trials), err);
    }

    lam_op *ops[2];
    int count;
    LAM_TRY(lam_fbp_create(&r->fbp, ops, &count, err));
    lam_status status = LAM_OK;
    for (int i = 0; i < count; i++)
        if (status)
            lam_op_destroy(ops[i]);
        else
            status = lam_op_append(&r->op, ops[i], err);
    return status;
}

static lam_status add_solver(struct reconstruct *r, double scale, lam_error *err)
{
    static const int64_t iterations[] = {[LAM_METHOD_SIRT] = 100,
                                         [LAM_METHOD_OS_SART] = 10,
                                         [LAM_METHOD_CGLS] = 20,
                                         [LAM_METHOD_FISTA_TV] = 100};
    lam_solving *s = &r->solving;
    const int64_t views = r->rig.geometry.sinograms[LAM_VIEW];
    if (s->subsets > views)
        return lam_fail(err, LAM_ERR_USAGE, "--subsets is %" PRId64 ", but there are only %" PRId64 " views",
                        s->subsets, views);
    if (s->method == LAM_METHOD_OS_SART && !s->subsets)
        s->subsets = lam_div_up(views, VIEWS_PER_SUBSET);
    if (isnan(s->relaxation) && (s->method == LAM_METHOD_SIRT || s->method == LAM_METHOD_OS_SART))
        s->relaxation = 1;
    s->iterations = s->iterations ? s->iterations : iterations[s->method];
    return lam_op_append(&r->op, lam_solver_create(&r->rig.geometry, scale, s), err);
}

static lam_status add_method(struct reconstruct *r, double voxel, lam_error *err)
{
    if (r->solving.method == LAM_METHOD_NONE)
        return LAM_OK;
    return r->solving.method == LAM_METHOD_FBP ? add_fbp(r, 1 / voxel, err) : add_solver(r, 1 / voxel, err);
}

/* ---- The step ---- */

static lam_status prepare_tilt(struct reconstruct *r, lam_error *err)
{
    lam_rig *rig = &r->rig;
    const lam_tilt_setting setting = {rig->angles, rig->angle_range, rig->pixel,
                                      &rig->voxel, r->size,          r->solving.method != LAM_METHOD_NONE};
    double voxel;
    rig->center = NAN;
    r->solving.is_mostly_noise = true;
    LAM_TRY(lam_reconstruct_check(r, err));
    LAM_TRY(lam_tilt_prepare(&r->tilt, &r->op, &setting, &rig->geometry, &voxel, err));
    const bool iterates = setting.has_volume && r->solving.method != LAM_METHOD_FBP;
    const int64_t margin = iterates ? lam_tilt_widen(&rig->geometry) : 0;
    LAM_TRY(add_method(r, voxel, err));
    if (margin)
        LAM_TRY(lam_op_append(&r->op, lam_trim_create(margin), err));
    r->op.out.is_phase_flipped = r->tilt.defocus != NULL;
    if (setting.has_volume)
        lam_rig_sign(rig, &r->op);
    return LAM_OK;
}

static void settle_size(struct reconstruct *r)
{
    const lam_scan *scan = r->scan;
    r->size[LAM_X] = r->size[LAM_X] ? r->size[LAM_X] : scan->columns;
    r->size[LAM_Y] = r->size[LAM_Y] ? r->size[LAM_Y] : r->size[LAM_X];
    r->size[LAM_Z] = r->size[LAM_Z] ? r->size[LAM_Z] : scan->rows;
    memcpy(r->rig.geometry.volume, r->size, sizeof r->size);
}

static lam_status describe_volume(struct reconstruct *r, lam_error *err)
{
    lam_op *op = &r->op;
    const lam_rig *rig = &r->rig;
    const double pixel = op->in.voxel_is_nominal || rig->vectors ? 0 : op->in.voxel_angstrom[LAM_X];
    const double voxel = lam_rig_voxel(rig) * (rig->is_in_mm ? ANGSTROM_PER_MM : pixel);
    op->out = (lam_volume){
        .dtype = LAM_F32, .voxel_angstrom = {voxel, voxel, voxel}, .is_stack = !isnan(r->sweep[0])};
    lam_trials trials = {.count = r->size[LAM_Z]};
    if (!isnan(r->sweep[0]))
        LAM_TRY(lam_reconstruct_trials(r->sweep, &trials, err));
    memcpy(op->out.size, (int64_t[]){r->size[LAM_X], r->size[LAM_Y], trials.count}, sizeof op->out.size);
    return LAM_OK;
}

static lam_status reconstruct_prepare(lam_op *op, lam_error *err)
{
    struct reconstruct *r = (struct reconstruct *)op;
    if (is_tilt(r))
        return prepare_tilt(r, err);
    if (!r->scan)
        LAM_TRY(lam_reconstruct_open_earlier(r, err));
    const lam_scan *scan = r->scan;
    if (scan->views == 1 && scan->rows > 1 && !scan->is_sinogram)
        lam_notice(&op->scene->notices,
                   "%s: is read as one view of %" PRId64 " rows; if the rows are the views, add --sinogram",
                   scan->projections->name, scan->rows);
    memcpy(r->rig.geometry.sinograms, (int64_t[]){scan->columns, scan->views, scan->rows},
           sizeof op->in.size);
    LAM_TRY(lam_rig_settle(&r->rig, scan, &op->scene->notices, err));

    settle_size(r);
    if (r->solving.method != LAM_METHOD_NONE)
        LAM_TRY(describe_volume(r, err));
    if (op->scene->wants_outline)
        return LAM_OK;

    op->swaps_input = !scan->is_sinogram;
    LAM_TRY(lam_reconstruct_prepare_scan(r, err));
    LAM_TRY(add_method(r, lam_rig_voxel(&r->rig), err));
    if (r->solving.method == LAM_METHOD_NONE)
        op->swaps_output = op->swaps_input;
    else
        lam_rig_sign(&r->rig, op);
    return LAM_OK;
}

static bool reconstruct_report(const lam_op *op, json_t *step)
{
    const struct reconstruct *r = (const struct reconstruct *)op;
    const lam_solving *s = &r->solving;
    if (r->filter == FILTER_AUTO)
        json_object_del(step, "filter");
    if (!r->tilt.dose && !r->tilt.defocus)
        json_object_del(step, "voltage");
    if (!r->tilt.defocus) {
        json_object_del(step, "cs");
        json_object_del(step, "amplitude_contrast");
    }
    for (int i = 0; i < op->inner_count; i++)
        if (op->inner[i]->type->report && !op->inner[i]->type->report(op->inner[i], step))
            return false;
    if (!lam_rig_report(&r->rig, step))
        return false;
    if (!s->residuals)
        return true;
    json_t *list = json_array();
    for (int64_t i = 0; i < s->iterations; i++)
        list = lam_json_append(list, json_real(s->residuals[i]));
    return json_object_update_new(
               step, json_pack("{so sf}", "residuals", list, "residual", s->residuals[s->iterations])) == 0;
}

static void reconstruct_release(lam_op *op)
{
    struct reconstruct *r = (struct reconstruct *)op;
    free(r->fbp.wide.poses);
    lam_rig_release(&r->rig);
    lam_scan_close(r->scan);
    lam_tilt_release(&r->tilt);
}

const lam_op_class lam_op_reconstruct = {
    .name = "reconstruct",
    .summary = "turn a CT scan or a tilt series into a volume",
    .help =
        "A DXchange, NeXus or Nikon scan needs no options: its counts are corrected and cleaned, and its "
        "rotation "
        "centre is found. Any other stack of views needs its angles, and is taken as line integrals "
        "unless --flat "
        "is given. The result is attenuation per mm where the pixel size is known, else per pixel. "
        "A tilt series takes --geometry tilt, --thickness, and --xf or --aln unless it is aligned already.",
    .options = lam_reconstruct_options,
    .size = sizeof(struct reconstruct),
    .open = lam_reconstruct_open,
    .prepare = reconstruct_prepare,
    .need = lam_op_need_all,
    .report = reconstruct_report,
    .release = reconstruct_release,
};
