#include "ct/rig.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "io/numbers.h"

const char *const lam_beam_names[] = {"auto", "parallel", "cone", "tilt", NULL};

static void fall_back(double *value, double other)
{
    if (isnan(*value))
        *value = other;
}

/* ---- From vectors ---- */

static lam_status settle_vectors(lam_rig *rig, lam_error *err)
{
    const struct {
        const char *name;
        bool is_given;
    } rivals[] = {
        {"angles", rig->angles != NULL},
        {"angle-range", !isnan(rig->angle_range[0])},
        {"center", rig->center_text != NULL},
        {"center-row", !isnan(rig->center_row)},
        {"source-origin", !isnan(rig->source_origin)},
        {"source-detector", !isnan(rig->source_detector)},
        {"pixel-size", !isnan(rig->pixel[0])},
        {"detector-tilt", !isnan(rig->detector_tilt[0])},
        {"laminography", !isnan(rig->lean)},
    };
    for (int i = 0; i < LAM_COUNT(rivals); i++)
        if (rivals[i].is_given)
            return lam_fail(err, LAM_ERR_USAGE, "--vectors holds the whole geometry; leave --%s out",
                            rivals[i].name);
    if (rig->beam == LAM_BEAM_AUTO)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--vectors needs --geometry parallel or cone, to tell a ray from a source's place");

    lam_geometry *g = &rig->geometry;
    lam_numbers numbers;
    LAM_TRY(lam_numbers_read_rows(rig->vectors, 12, &numbers, err));
    rig->is_in_mm = !isnan(rig->voxel);
    fall_back(&rig->voxel, 1);
    for (int64_t i = 0; i < 12 * numbers.rows; i++)
        numbers.values[i] /= rig->voxel;
    _Static_assert(sizeof(lam_pose) == 12 * sizeof(double), "a pose is a row of the file");
    g->poses = (lam_pose *)numbers.values;
    if (g->sinograms[LAM_VIEW] && g->sinograms[LAM_VIEW] != numbers.rows)
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s: has %" PRId64 " rows of vectors for %" PRId64 " views; give one for each",
                        rig->vectors, numbers.rows, g->sinograms[LAM_VIEW]);
    g->sinograms[LAM_VIEW] = numbers.rows;
    return LAM_OK;
}

/* ---- From an orbit ---- */

static void adopt(lam_rig *rig, const lam_scan_geometry *filed)
{
    if (rig->beam == LAM_BEAM_AUTO && filed->is_cone)
        rig->beam = LAM_BEAM_CONE;
    if (rig->beam != LAM_BEAM_PARALLEL && (filed->is_cone || rig->beam == LAM_BEAM_CONE)) {
        fall_back(&rig->source_origin, filed->source_origin_mm);
        fall_back(&rig->source_detector, filed->source_detector_mm);
    }
    if (isnan(rig->pixel[0]))
        memcpy(rig->pixel, filed->pixel_mm, sizeof filed->pixel_mm);
    if (filed->is_cone) {
        fall_back(&rig->center_row, filed->center[1]);
        fall_back(&rig->detector_tilt[0], filed->roll_rad / LAM_DEGREE);
        fall_back(&rig->detector_tilt[1], filed->pitch_rad / LAM_DEGREE);
        fall_back(&rig->detector_tilt[2], filed->yaw_rad / LAM_DEGREE);
        fall_back(&rig->lean, filed->lean_rad / LAM_DEGREE);
    }
}

static lam_status settle_lengths(lam_rig *rig, lam_error *err)
{
    const bool has_distance = !isnan(rig->source_origin) || !isnan(rig->source_detector);
    if (rig->beam == LAM_BEAM_AUTO)
        rig->beam = has_distance ? LAM_BEAM_CONE : LAM_BEAM_PARALLEL;
    const bool is_cone = rig->beam == LAM_BEAM_CONE;
    if (!is_cone && has_distance)
        return lam_fail(err, LAM_ERR_USAGE,
                        "a parallel beam has no source distances; use --geometry cone, or leave them out");
    if (is_cone && (isnan(rig->source_origin) || isnan(rig->source_detector) || isnan(rig->pixel[0])))
        return lam_fail(err, LAM_ERR_USAGE,
                        "a cone beam needs --source-origin, --source-detector and --pixel-size");
    if (rig->source_detector < rig->source_origin)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "--source-detector (%g) is less than --source-origin (%g); both are measured from the source",
            rig->source_detector, rig->source_origin);
    if (!isnan(rig->pixel[2]))
        return lam_fail(err, LAM_ERR_USAGE, "--pixel-size takes one number, or two for columns and rows");

    rig->is_in_mm = !isnan(rig->pixel[0]);
    if (rig->is_in_mm)
        fall_back(&rig->voxel, rig->pixel[0] * (is_cone ? rig->source_origin / rig->source_detector : 1));
    return LAM_OK;
}

/* For a step that has no scan to read them. */
static lam_status read_angles(lam_rig *rig, const lam_notices *notices, lam_error *err)
{
    int64_t *views = &rig->geometry.sinograms[LAM_VIEW];
    lam_numbers listed;
    LAM_TRY(lam_numbers_read_angles(rig->angles, notices, &listed, err));
    rig->angles_rad = listed.values;
    if (*views && *views != listed.rows)
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s: has %" PRId64 " angles, but --views is %" PRId64 "; leave --views out",
                        rig->angles, listed.rows, *views);
    *views = listed.rows;
    for (int64_t i = 0; i < listed.rows; i++)
        rig->angles_rad[i] *= LAM_DEGREE;
    return LAM_OK;
}

static lam_status settle_angles(lam_rig *rig, const lam_scan *scan, const lam_notices *notices,
                                lam_error *err)
{
    int64_t *views = &rig->geometry.sinograms[LAM_VIEW];
    double *range = rig->angle_range;
    if (!isnan(range[0]) && rig->angles)
        return lam_fail(err, LAM_ERR_USAGE, "--angles and --angle-range both give the angles; use one");
    if (!isnan(range[0]) && (isnan(range[1]) || !isnan(range[2]) || range[0] == range[1]))
        return lam_fail(err, LAM_ERR_USAGE, "--angle-range takes two different angles, such as 0,180");
    if (scan && !scan->angles_deg && isnan(range[0]))
        return lam_fail(err, LAM_ERR_USAGE, "%s: has no angles; give --angles FILE or --angle-range A,B",
                        scan->projections->name);
    if (fabs(range[1] - range[0]) < 2 * M_PI + 0.1)
        lam_notice(notices, "--angle-range %g,%g looks like radians, but is taken as degrees", range[0],
                   range[1]);

    if (!scan && rig->angles)
        return read_angles(rig, notices, err);
    if (!scan && isnan(range[0])) {
        range[0] = 0;
        range[1] = rig->beam == LAM_BEAM_CONE ? 360 : 180;
    }
    *views = *views ? *views : rig->geometry.sinograms[LAM_COLUMN];
    rig->angles_rad = malloc(*views * sizeof *rig->angles_rad);
    if (!rig->angles_rad)
        return lam_fail_memory(err, "the angles");
    const double *degrees = scan && isnan(range[0]) ? scan->angles_deg : NULL;
    for (int64_t i = 0; i < *views; i++)
        rig->angles_rad[i] =
            LAM_DEGREE *
            (degrees ? degrees[i] : range[0] + (range[1] - range[0]) * (double)i / (double)*views);
    return LAM_OK;
}

/* A cone scanner's header names the middle until someone has calibrated it. */
static lam_status settle_center(lam_rig *rig, const lam_scan *scan, lam_error *err)
{
    const double middle = (double)(rig->geometry.sinograms[LAM_COLUMN] - 1) / 2;
    const char *text = rig->center_text, *end;
    if (!text) {
        rig->center = scan && scan->geometry.is_cone ? scan->geometry.center[0] : middle;
        rig->seeks_center = scan && scan->is_raw && rig->center == middle;
    } else if (strcmp(text, "auto") == 0) {
        rig->seeks_center = true;
    } else {
        rig->center = lam_strtod(text, &end);
        if (end == text || *end || !(fabs(rig->center) < 1e7))
            return lam_fail(err, LAM_ERR_USAGE, "--center takes a column, such as %g, or auto; not '%s'",
                            middle, text);
    }
    if (rig->seeks_center)
        rig->center = NAN;
    return LAM_OK;
}

lam_status lam_rig_settle(lam_rig *rig, const lam_scan *scan, const lam_notices *notices, lam_error *err)
{
    if (rig->vectors) {
        rig->center = NAN;
        LAM_TRY(settle_vectors(rig, err));
    } else {
        if (scan)
            adopt(rig, &scan->geometry);
        LAM_TRY(settle_lengths(rig, err));
        LAM_TRY(settle_angles(rig, scan, notices, err));
        LAM_TRY(settle_center(rig, scan, err));
    }
    rig->geometry.is_cone = rig->beam == LAM_BEAM_CONE;
    return LAM_OK;
}

static double or_else(double value, double other)
{
    return isnan(value) ? other : value;
}

double lam_rig_voxel(const lam_rig *rig)
{
    return or_else(rig->voxel, 1);
}

lam_orbit lam_rig_orbit(const lam_rig *rig, double center)
{
    const double voxel = lam_rig_voxel(rig), pixel = or_else(rig->pixel[0], 1);
    return (lam_orbit){
        .source_origin = or_else(rig->source_origin, 0) / voxel,
        .source_detector = or_else(rig->source_detector, 0) / voxel,
        .pixel = {pixel / voxel, or_else(rig->pixel[1], pixel) / voxel},
        .center = {center, or_else(rig->center_row, (double)(rig->geometry.sinograms[LAM_ROW] - 1) / 2)},
        .roll_rad = or_else(rig->detector_tilt[0], 0) * LAM_DEGREE,
        .pitch_rad = or_else(rig->detector_tilt[1], 0) * LAM_DEGREE,
        .yaw_rad = or_else(rig->detector_tilt[2], 0) * LAM_DEGREE,
        .lean_rad = or_else(rig->lean, 0) * LAM_DEGREE,
    };
}

static lam_status check(const lam_geometry *geometry, lam_error *err)
{
    LAM_TRY(lam_geometry_check(geometry, err));
    if (!lam_geometry_sees_volume(geometry))
        return lam_fail(err, LAM_ERR_USAGE,
                        "no ray passes through the volume; check the centre, the sizes and their units");
    return LAM_OK;
}

lam_status lam_rig_pose(const lam_rig *rig, double center, lam_geometry *g, lam_error *err)
{
    if (rig->vectors) {
        const lam_status status = check(g, err);
        if (status)
            lam_error_prefix(err, "%s", rig->vectors);
        return status;
    }
    g->poses = malloc(g->sinograms[LAM_VIEW] * sizeof *g->poses);
    if (!g->poses)
        return lam_fail_memory(err, "the geometry");
    const lam_orbit orbit = lam_rig_orbit(rig, center);
    for (int64_t i = 0; i < g->sinograms[LAM_VIEW]; i++)
        g->poses[i] =
            lam_orbit_pose(&orbit, g->sinograms[LAM_COLUMN], g->sinograms[LAM_ROW], rig->angles_rad[i]);
    return check(g, err);
}

void lam_rig_sign(const lam_rig *rig, lam_op *step)
{
    const lam_geometry *g = &rig->geometry;
    lam_op *last = step->inner[step->inner_count - 1];
    last->varies = true;
    last->fingerprint =
        (uint32_t)crc32_z(0, (const Bytef *)g->poses, g->sinograms[LAM_VIEW] * sizeof *g->poses);
    step->changes_field = true;
}

bool lam_rig_report(const lam_rig *rig, json_t *step)
{
    json_t *more = json_pack("{sI}", "views", (json_int_t)rig->geometry.sinograms[LAM_VIEW]);
    return json_object_update_new(step, more) == 0 &&
           (isnan(rig->center) || json_object_set_new(step, "center", json_real(rig->center)) == 0);
}

void lam_rig_release(lam_rig *rig)
{
    free(rig->angles_rad);
    free(rig->geometry.poses);
}
