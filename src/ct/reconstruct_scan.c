/* A CT scan's side of `reconstruct`: from its file to clean line integrals, in a known geometry. */
#include "ct/raw.h"
#include "ct/reconstruct_parts.h"

/* ---- Opening ---- */

lam_status lam_reconstruct_open(lam_op *op, const char *path, lam_source *frames, lam_source **out,
                                lam_error *err)
{
    struct reconstruct *r = (struct reconstruct *)op;
    LAM_TRY(lam_reconstruct_check(r, err));
    if (is_tilt(r))
        return lam_tilt_open(&r->tilt, op->scene, path, frames, out, err);
    const lam_scan_params params = {
        .source = *op->scene->files,
        .angles = r->rig.angles,
        .keys = r->keys,
        .flat = r->flat,
        .dark = r->dark,
        .is_sinogram = r->rig.is_sinogram,
        .needs_no_angles = r->rig.vectors || !isnan(r->rig.angle_range[0]),
    };
    LAM_TRY(path ? lam_scan_open(path, &params, &r->scan, err)
                 : lam_scan_open_source(frames, &params, &r->scan, err));
    *out = r->scan->projections;
    return LAM_OK;
}

static bool is_raw_scan(const char *path)
{
    lam_scan *scan = NULL;
    const bool is_raw = path &&
                        !lam_scan_open(path, &(lam_scan_params){.needs_no_angles = true}, &scan, NULL) &&
                        scan->is_raw;
    lam_scan_close(scan);
    return is_raw;
}

lam_status lam_reconstruct_open_earlier(struct reconstruct *r, lam_error *err)
{
    static const lam_source_class unreadable = {.format = "step"};
    lam_source *projections;
    r->earlier_step = (lam_source){&unreadable, "the step before reconstruct", r->op.in, "f32"};
    if (r->keys)
        return lam_fail(err, LAM_ERR_USAGE, "--keys needs reconstruct to be the chain's first step");
    if (!r->flat && is_raw_scan(r->op.scene->input_path))
        lam_notice(&r->op.scene->notices,
                   "%s: has flats, which reconstruct sees only as a chain's first step; here it takes its "
                   "input as line integrals",
                   r->op.scene->input_path);
    return lam_reconstruct_open(&r->op, NULL, &r->earlier_step, &projections, err);
}

static lam_status settle_geometry(struct reconstruct *r, const lam_raw *raw, lam_error *err)
{
    lam_rig *rig = &r->rig;
    lam_geometry *g = &rig->geometry;
    if (!isnan(r->sweep[0])) {
        rig->center = NAN;
        return lam_rig_pose(rig, r->sweep[0], g, err);
    }
    if (rig->seeks_center && r->earlier_step.type)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "reconstruct can find the centre only as a chain's first step; give --center a column");
    if (rig->seeks_center)
        LAM_TRY(lam_raw_find_center(raw, rig, err));
    return lam_rig_pose(rig, rig->center, g, err);
}

/* ---- Preparation ---- */

static lam_status add_paganin(struct reconstruct *r, lam_error *err)
{
    const lam_rig *rig = &r->rig;
    const bool is_cone = rig->geometry.is_cone && !rig->vectors;
    if (isnan(r->energy_kev))
        r->energy_kev = r->scan->geometry.energy_kev;
    if (isnan(r->distance_mm))
        r->distance_mm =
            is_cone ? rig->source_detector - rig->source_origin : r->scan->geometry.propagation_mm;
    const char *missing = !(r->energy_kev > 0)    ? "energy"
                          : !(r->distance_mm > 0) ? "distance"
                          : !rig->is_in_mm        ? rig->vectors ? "voxel-size" : "pixel-size"
                                                  : NULL;
    if (missing)
        return lam_fail(err, LAM_ERR_USAGE, "--paganin needs --%s, which the scan does not give", missing);

    /* A cone's image is a parallel one's, magnified. */
    double m[3][4], at_center = 0;
    const lam_geometry *g = &rig->geometry;
    lam_geometry_matrix(g, 0, m);
    for (int i = 0; i < 4; i++)
        at_center += m[2][i] * (i < 3 ? (double)(g->volume[i] - 1) / 2 : 1);
    lam_paganin_params params;
    for (int i = 0; i < 2; i++) {
        const double *step = i ? g->poses->up : g->poses->across;
        params.length[i] = lam_paganin_length(r->delta_over_beta, r->energy_kev, r->distance_mm * at_center,
                                              sqrt(lam_dot(step, step)) * rig->voxel * at_center);
    }
    return lam_op_append(&r->op, lam_paganin_create(&params), err);
}

/* Before the search for the centre, which would blame bad flats on the sample. */
static lam_status add_normalization(struct reconstruct *r, lam_raw *raw, lam_error *err)
{
    if (r->scan->is_raw) {
        raw->fields.zingers = r->zingers = isnan(r->zingers) ? LAM_ZINGERS_DEFAULT : r->zingers;
        r->rings = isnan(r->rings) ? LAM_RINGS_DEFAULT_WIDTH : r->rings;
        const lam_status status = lam_op_append(&r->op, lam_normalize_create(&raw->fields), err);
        if (status)
            lam_error_prefix(err, "%s", r->scan->projections->name);
        LAM_TRY(status);
    } else if (r->zingers > 0) {
        return lam_fail(err, LAM_ERR_USAGE,
                        "--zingers works on counts, but the input is line integrals; give --flat");
    }
    return LAM_OK;
}

static lam_status add_preparation(struct reconstruct *r, lam_error *err)
{
    if (r->rings > 0) {
        lam_rings_params params = {(int)ceil(r->rings), {NAN, NAN}};
        if (isnan(r->sweep[0]))
            lam_rings_find_axis(&r->rig.geometry, params.axis);
        LAM_TRY(lam_op_append(&r->op, lam_rings_create(&params), err));
    }
    return isnan(r->delta_over_beta) ? LAM_OK : add_paganin(r, err);
}

lam_status lam_reconstruct_prepare_scan(struct reconstruct *r, lam_error *err)
{
    lam_raw raw;
    lam_status status = lam_raw_read(&raw, r->scan, r->op.scene, err);
    if (!status)
        status = add_normalization(r, &raw, err);
    if (!status)
        status = settle_geometry(r, &raw, err);
    lam_raw_close(&raw);
    return status ? status : add_preparation(r, err);
}
