#include "ct/raw.h"

#include <math.h>
#include <stdlib.h>

#include "ct/center.h"
#include "io/floats.h"

#define CENTER_ROWS 8

static lam_status average(const lam_raw *raw, const lam_scan_group *groups, int64_t count, lam_field *field,
                          lam_error *err)
{
    if (count == 0)
        return LAM_OK;
    *field = (lam_field){.constant = groups->constant, .view = (double)groups->position - 0.5};
    if (count == 1 && !groups->frames)
        return LAM_OK;
    LAM_TRY(lam_check_stop(raw->scene->stop, err));
    float *image = malloc(raw->scan->columns * raw->scan->rows * sizeof *image);
    field->image = image;
    return image ? lam_scan_average(raw->scan, groups, count, raw->team, image, err)
                 : lam_fail_memory(err, "the flats");
}

lam_status lam_raw_read(lam_raw *raw, const lam_scan *scan, const lam_scene *scene, lam_error *err)
{
    *raw = (lam_raw){scan, scene};
    LAM_TRY(lam_team_create(scene->threads, &raw->team, err));
    if (!scan->is_raw)
        return LAM_OK;
    lam_field *flats = calloc(scan->flats.count, sizeof *flats);
    if (!flats)
        return lam_fail_memory(err, "the flats");
    raw->fields.flats = flats;
    raw->fields.flat_count = (int)scan->flats.count;
    for (int i = 0; i < raw->fields.flat_count; i++)
        LAM_TRY(average(raw, &scan->flats.list[i], 1, &flats[i], err));
    return average(raw, scan->darks.list, scan->darks.count, &raw->fields.dark, err);
}

void lam_raw_close(lam_raw *raw)
{
    for (int i = 0; i < raw->fields.flat_count; i++)
        free((void *)raw->fields.flats[i].image);
    free((void *)raw->fields.flats);
    free((void *)raw->fields.dark.image);
    lam_team_destroy(raw->team);
}

/* ---- The centre ---- */

typedef struct sampling {
    const lam_raw *raw;
    int64_t rows[CENTER_ROWS];
    int count;
    float *values;
    uint16_t *stored;
} sampling;

/* Plainer than the device's correction, and good enough to compare opposite views. */
static float line_integral(const lam_normalize_params *fields, const lam_field *flat, int64_t pixel,
                           float count)
{
    const double dark = lam_field_at(&fields->dark, pixel), open = lam_field_at(flat, pixel) - dark;
    return open > 0 ? (float)-log(fmax((count - dark) / open, 1e-4)) : 0;
}

static lam_status read_line(const sampling *s, int64_t view, int64_t row, int lane, float *line,
                            lam_error *err)
{
    const lam_scan *scan = s->raw->scan;
    const lam_normalize_params *fields = &s->raw->fields;
    LAM_TRY(lam_check_stop(s->raw->scene->stop, err));
    const lam_field *flat = fields->flats;
    for (int i = 1; i < fields->flat_count; i++)
        if (fabs(fields->flats[i].view - (double)view) < fabs(flat->view - (double)view))
            flat = &fields->flats[i];

    const lam_box box = {{0, view, row}, {scan->columns, view + 1, row + 1}};
    LAM_TRY(lam_source_read_floats(scan->projections, lam_box_swap_if(box, !scan->is_sinogram),
                                   s->stored + lane * scan->columns, line, err));
    for (int64_t x = 0; x < scan->columns; x++) {
        const float value = flat ? line_integral(fields, flat, row * scan->columns + x, line[x]) : line[x];
        line[x] = isfinite(value) ? value : 0;
    }
    return LAM_OK;
}

/* A view at a time, since files are laid out by views. */
static lam_status sample_view(void *context, int64_t view, int lane, lam_error *err)
{
    const sampling *s = context;
    const lam_scan *scan = s->raw->scan;
    for (int i = 0; i < s->count; i++)
        LAM_TRY(
            read_line(s, view, s->rows[i], lane, s->values + (i * scan->views + view) * scan->columns, err));
    return LAM_OK;
}

/* The row that absorbs most in the middle view. */
static lam_status find_darkest_row(const sampling *s, int64_t *darkest, lam_error *err)
{
    const lam_scan *scan = s->raw->scan;
    double most = -INFINITY;
    for (int64_t row = 0; row < scan->rows; row++) {
        double sum = 0;
        LAM_TRY(read_line(s, scan->views / 2, row, 0, s->values, err));
        for (int64_t x = 0; x < scan->columns; x++)
            sum += s->values[x];
        *darkest = sum > most ? row : *darkest;
        most = fmax(most, sum);
    }
    return LAM_OK;
}

/* Looks at the rows about `middle`, or if that is NaN at rows all over the detector. */
static lam_status look(sampling *s, const lam_rig *rig, double middle, lam_center *center, lam_error *err)
{
    const lam_scan *scan = s->raw->scan;
    for (int i = 0; i < s->count; i++)
        s->rows[i] = isnan(middle)
                         ? (2 * i + 1) * scan->rows / (2 * (int64_t)s->count)
                         : lam_clamp(llround(middle - (s->count - 1) / 2.0), 0, scan->rows - s->count) + i;
    LAM_TRY(lam_team_run(s->raw->team, scan->views, sample_view, s, err));

    const lam_orbit orbit = lam_rig_orbit(rig, 0);
    const lam_center_sample sample = {s->values, scan->columns,   scan->views,
                                      s->count,  rig->angles_rad, orbit.source_detector / orbit.pixel[0]};
    return lam_center_find(&sample, s->raw->team, center, err);
}

static lam_status find_center(sampling *s, const lam_rig *rig, lam_center *center, lam_error *err)
{
    const lam_scan *scan = s->raw->scan;
    const lam_orbit orbit = lam_rig_orbit(rig, 0);
    if (fabs(orbit.lean_rad) > 0.1)
        return lam_fail(err, LAM_ERR_USAGE, "in laminography no two views are mirror images");
    s->count = (int)lam_min(scan->rows, CENTER_ROWS);
    s->values = malloc(scan->columns * scan->views * s->count * sizeof *s->values);
    s->stored = malloc(scan->columns * lam_team_lanes(s->raw->team) * sizeof *s->stored);
    if (!s->values || !s->stored)
        return lam_fail_memory(err, "a sample of the scan");

    /* Only in a parallel beam on an upright detector do all rows have one centre, and see opposite rays. */
    const bool is_spread = orbit.source_origin == 0 && orbit.roll_rad == 0;
    const lam_status status = look(s, rig, is_spread ? NAN : orbit.center[1], center, err);
    if (status != LAM_ERR_USAGE || scan->rows == s->count || orbit.roll_rad != 0)
        return status;

    /* A small sample may lie between those rows, or off a cone's mid-plane. */
    int64_t darkest = 0;
    LAM_TRY(find_darkest_row(s, &darkest, err));
    return look(s, rig, (double)darkest, center, err);
}

lam_status lam_raw_find_center(const lam_raw *raw, lam_rig *rig, lam_error *err)
{
    sampling s = {raw};
    lam_center center;
    const lam_status status = find_center(&s, rig, &center, err);
    free(s.values);
    free(s.stored);
    const char *name = raw->scan->projections->name;
    if (status == LAM_ERR_USAGE)
        return lam_fail(err, status,
                        "%s: cannot find the rotation centre: %s; give --center, or try --center-sweep", name,
                        err->message);
    LAM_TRY(status);

    rig->center = round(center.column * 100) / 100;
    if (center.confidence == 0)
        lam_notice(&raw->scene->notices,
                   "%s: no rotation centre stands out, so the middle is taken; if the result is blurred, try "
                   "--center-sweep",
                   name);
    else if (center.confidence < LAM_CENTER_DOUBTFUL)
        lam_notice(&raw->scene->notices,
                   "%s: the rotation centre %g is uncertain; compare others with --center-sweep %.0f,%.0f",
                   name, rig->center, rig->center - 10, rig->center + 10);
    return LAM_OK;
}
