#include "cryo/tilt.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ops/cryo/tilt/align.h"

#define STEEPEST_DEG 80 /* beyond it a flat specimen's defocus runs away */

enum {
    HALF_NONE,
    HALF_ODD,
    HALF_EVEN,
};

const char *const lam_half_names[] = {"auto", "odd", "even", NULL};

/* Lengths in the stack's pixels. */
typedef struct scales {
    double voxel, alignment_pixel;
    double angstrom; /* of that pixel; NaN if unknown */
} scales;

lam_status lam_tilt_open(lam_tilt *tilt, const lam_scene *scene, const char *path, lam_source *frames,
                         lam_source **out, lam_error *err)
{
    tilt->path = path;
    if (path)
        LAM_TRY(lam_source_open(path, scene->files, &tilt->stack, err));
    *out = path ? tilt->stack : frames;
    return LAM_OK;
}

/* ---- Options ---- */

static lam_status check_options(const lam_tilt *t, const lam_tilt_setting *s, lam_error *err)
{
    const double *range = s->angle_range;
    const struct {
        bool is_wrong;
        const char *text;
    } rules[] = {
        {s->has_volume && !t->thickness && !s->size[LAM_Z],
         "--geometry tilt needs --thickness, the tomogram's size in z in its own voxels"},
        {t->thickness && s->size[LAM_Z] && t->thickness != s->size[LAM_Z],
         "--thickness and --size give different sizes in z; give --size as X,Y"},
        {t->xf && t->aln, "--xf and --aln both give the alignment; use one"},
        {!isnan(range[0]) && s->angles, "--angles and --angle-range both give the angles; use one"},
        {!isnan(range[0]) && (isnan(range[1]) || !isnan(range[2]) || range[0] == range[1]),
         "--angle-range takes the first angle and the one after the last, such as -60,63"},
        {!isnan(s->pixel[1]), "--pixel-size takes one number for a tilt series, in Angstrom"},
        {!isnan(t->alignment_pixel) && !t->xf && !t->aln,
         "--alignment-pixel-size serves --xf or --aln; give one"},
        {t->dose_order && !t->dose, "--dose-order serves --dose alone; give that a tilt's dose"},
        {!isnan(t->defocus_hand) && !t->defocus, "--defocus-hand serves --defocus alone; give that too"},
        {!isnan(t->defocus_hand) && t->defocus_hand != rint(t->defocus_hand),
         "--defocus-hand takes 1, -1 or 0"},
    };
    for (int i = 0; i < LAM_COUNT(rules); i++)
        if (rules[i].is_wrong)
            return lam_fail(err, LAM_ERR_USAGE, "%s", rules[i].text);
    return LAM_OK;
}

/* An .mdoc is not acted on, but can show that something was forgotten. */
static void compare_with_mdoc(const lam_tilt *t, const lam_notices *notices)
{
    const lam_mdoc *mdoc = &t->series.mdoc;
    if (mdoc->count && !t->xf && !t->aln && fabs(remainder(mdoc->axis_deg, 180)) > 1)
        lam_notice(
            notices,
            "the stack is taken as aligned, but its .mdoc has the tilt axis at %g degrees; a raw stack "
            "needs --xf or --aln",
            mdoc->axis_deg);
    if (mdoc->count && (t->dose || t->defocus) && fabs(mdoc->voltage_kv - t->optics.voltage_kv) > 1)
        lam_notice(notices, "the .mdoc records %g kV, but --voltage is %g", mdoc->voltage_kv,
                   t->optics.voltage_kv);
}

/* ---- Sizes ---- */

static double find_pixel(const lam_tilt *t, const lam_op *step)
{
    const lam_mdoc *mdoc = &t->series.mdoc;
    const lam_volume *in = &step->in;
    if (in->voxel_angstrom[LAM_X] > 0 && !in->voxel_is_nominal)
        return in->voxel_angstrom[LAM_X];
    if (!mdoc->count || isnan(mdoc->pixel_angstrom) ||
        fmax(mdoc->columns, mdoc->rows) != (double)lam_max(in->size[LAM_X], in->size[LAM_Y]))
        return NAN;
    lam_notice(&step->scene->notices, "the pixel size, %g A, is taken from the .mdoc", mdoc->pixel_angstrom);
    return mdoc->pixel_angstrom;
}

/* Binning drops what is left over at the edges, so a ratio that is nearly whole is whole. */
static lam_status compare_sizes(const lam_tilt *t, const lam_op *step, double *ratio, lam_error *err)
{
    const lam_alignment *a = &t->series.alignment;
    const double columns = (double)step->in.size[LAM_X], rows = (double)step->in.size[LAM_Y];
    *ratio = 1;
    if (a->columns == 0 || (a->columns == columns && a->rows == rows))
        return LAM_OK;
    const double exact = columns / a->columns, whole = exact > 1 ? rint(exact) : 1 / rint(1 / exact);
    const double slack = 2 * fmax(whole, 1);
    *ratio = fabs(whole * a->columns - columns) < slack ? whole : exact;
    if (fabs(*ratio * a->rows - rows) > slack)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "%s: is for images of %g x %g, but these are %g x %g; if they are the same ones, give "
            "--alignment-pixel-size",
            t->aln, a->columns, a->rows, columns, rows);
    lam_notice(&step->scene->notices, "%s: is for images of %g x %g, so its shifts are multiplied by %g",
               t->aln, a->columns, a->rows, *ratio);
    return LAM_OK;
}

static lam_status find_scales(const lam_tilt *t, const lam_op *step, const lam_tilt_setting *s, scales *out,
                              lam_error *err)
{
    const double pixel = *s->pixel = isnan(*s->pixel) ? find_pixel(t, step) : *s->pixel;
    const char *needy = !isnan(*s->voxel)            ? "voxel-size"
                        : !isnan(t->alignment_pixel) ? "alignment-pixel-size"
                        : t->defocus                 ? "defocus"
                        : t->dose                    ? "dose"
                                                     : NULL;
    if (isnan(pixel) && needy)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--%s needs the stack's pixel size, which its file does not give; add --pixel-size",
                        needy);
    if (pixel < 0.01)
        return lam_fail(err, LAM_ERR_USAGE, "the pixel size is %g; give --pixel-size in Angstrom", pixel);
    *out = (scales){isnan(*s->voxel) ? 1 : *s->voxel / pixel, t->alignment_pixel / pixel, pixel};
    if (out->voxel < 0.25 || out->voxel > LAM_ALIGN_MOST_SPACING)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--voxel-size %g is far from the stack's pixel size, %g; both are in Angstrom",
                        *s->voxel, pixel);
    *s->voxel = isnan(*s->voxel) ? pixel : *s->voxel;
    return isnan(t->alignment_pixel) ? compare_sizes(t, step, &out->alignment_pixel, err) : LAM_OK;
}

/* The aligned images are the raw ones' size, on their side if most of them are turned so. */
static void find_sizes(const lam_tilt *t, const lam_op *step, int64_t size[3], double spacing,
                       lam_geometry *g)
{
    const lam_alignment *a = &t->series.alignment;
    int64_t turned = 0, aligned[2];
    for (const lam_aligned *image = a->images; image < a->images + a->count; image++)
        turned += fabs(image->matrix[0][1]) > fabs(image->matrix[0][0]);
    for (int axis = LAM_X; axis <= LAM_Y; axis++) {
        aligned[axis] = lam_max(llround((double)step->in.size[axis ^ (2 * turned > a->count)] / spacing), 1);
        size[axis] = size[axis] ? size[axis] : aligned[axis];
    }
    size[LAM_Z] = lam_max(lam_max(size[LAM_Z], t->thickness), 1);
    *g = (lam_geometry){.volume = {size[LAM_X], size[LAM_Z], size[LAM_Y]},
                        .sinograms = {lam_max(aligned[LAM_X], size[LAM_X]), a->count, size[LAM_Y]}};
    /* An even difference keeps the voxels of the untilted view on its pixels. */
    g->sinograms[LAM_COLUMN] += (g->sinograms[LAM_COLUMN] - size[LAM_X]) % 2;
}

/* ---- Images ---- */

static lam_status keep_half(lam_tilt *t, lam_error *err)
{
    lam_alignment *a = &t->series.alignment;
    if (a->count < 2)
        return lam_fail(err, LAM_ERR_USAGE, "--half needs at least two tilts");
    int64_t *places = lam_tilt_series_places(&t->series), count = 0;
    if (!places)
        return lam_fail_memory(err, "the tilts");
    for (int64_t i = 0; i < a->count; i++)
        if (places[i] % 2 == (t->half == HALF_EVEN)) {
            a->images[count] = a->images[i];
            t->series.exposures[count++] = t->series.exposures[i];
        }
    a->count = count;
    free(places);
    return LAM_OK;
}

static lam_placement undo(const lam_aligned *image, scales scale)
{
    const double(*m)[2] = image->matrix, area = m[0][0] * m[1][1] - m[0][1] * m[1][0];
    const double inverse[2][2] = {{m[1][1] / area, -m[0][1] / area}, {-m[1][0] / area, m[0][0] / area}};
    lam_placement placement = {.section = image->section};
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            placement.matrix[i][j] = inverse[i][j] * scale.voxel;
            placement.shift[i] -= inverse[i][j] * image->shift[j] * scale.alignment_pixel;
        }
    return placement;
}

static lam_status add_alignment(const lam_tilt *t, lam_op *step, const int64_t sinograms[3], scales scale,
                                lam_error *err)
{
    const lam_alignment *a = &t->series.alignment;
    lam_placement *placements = malloc(a->count * sizeof *placements);
    if (!placements)
        return lam_fail_memory(err, "the alignment");
    for (int64_t i = 0; i < a->count; i++)
        placements[i] = undo(&a->images[i], scale);
    const lam_align_params params = {
        placements, {sinograms[LAM_COLUMN], sinograms[LAM_ROW], a->count}, scale.voxel, t->inverts ? -1 : 1};
    step->unswapped_count++;
    const lam_status status = lam_op_append(step, lam_align_create(&params), err);
    free(placements);
    return status;
}

/* A defocus was measured round the raw image's centre, and in its axes. A point (x, 0) of the specimen lands
 * on x cos t, at the depth -x sin t. */
static void align_focus(lam_exposure *e, const lam_aligned *image, double hand, scales scale)
{
    const double(*m)[2] = image->matrix;
    const double x = cos(e->focus.angle_deg * LAM_DEGREE), y = sin(e->focus.angle_deg * LAM_DEGREE);
    e->focus.angle_deg = atan2(m[1][0] * x + m[1][1] * y, m[0][0] * x + m[0][1] * y) / LAM_DEGREE;

    const double angle = fmax(fmin(remainder(image->angle_deg, 180), STEEPEST_DEG), -STEEPEST_DEG);
    const double slope = -hand * tan(angle * LAM_DEGREE) * scale.angstrom;
    e->focus.u -= slope * image->shift[0] * scale.alignment_pixel;
    e->focus.v -= slope * image->shift[0] * scale.alignment_pixel;
    e->slope = slope * scale.voxel;
}

static lam_status add_correction(lam_tilt *t, lam_op *step, scales scale, lam_error *err)
{
    lam_tilt_series *series = &t->series;
    if (t->defocus && isnan(t->defocus_hand))
        t->defocus_hand = 1;
    for (int64_t i = 0; t->defocus && i < series->alignment.count; i++)
        align_focus(&series->exposures[i], &series->alignment.images[i], t->defocus_hand, scale);
    const lam_correct_params params = {series->exposures, t->optics, scale.angstrom * scale.voxel,
                                       t->defocus != NULL};
    step->unswapped_count++;
    return lam_op_append(step, lam_correct_create(&params), err);
}

static lam_status pose(const lam_tilt *t, lam_geometry *g, lam_error *err)
{
    const int64_t columns = g->sinograms[LAM_COLUMN], rows = g->sinograms[LAM_ROW];
    const lam_orbit orbit = {.pixel = {1, 1}, .center = {(double)(columns - 1) / 2, (double)(rows - 1) / 2}};
    g->poses = malloc(g->sinograms[LAM_VIEW] * sizeof *g->poses);
    if (!g->poses)
        return lam_fail_memory(err, "the geometry");
    for (int64_t i = 0; i < g->sinograms[LAM_VIEW]; i++) {
        const double angle = t->series.alignment.images[i].angle_deg * LAM_DEGREE;
        g->poses[i] = lam_orbit_pose(&orbit, columns, rows, t->flips_hand ? -angle : angle);
    }
    return LAM_OK;
}

lam_status lam_tilt_prepare(lam_tilt *t, lam_op *step, const lam_tilt_setting *s, lam_geometry *geometry,
                            double *spacing, lam_error *err)
{
    LAM_TRY(check_options(t, s, err));
    const lam_series_files files = {
        t->path, s->angles,     t->xf,      t->aln,
        t->dose, t->dose_order, t->defocus, isnan(*s->angle_range) ? NULL : s->angle_range};
    LAM_TRY(lam_tilt_series_read(&t->series, &files, step->in.size[LAM_Z], &step->scene->notices, err));
    compare_with_mdoc(t, &step->scene->notices);
    if (t->half != HALF_NONE)
        LAM_TRY(keep_half(t, err));

    scales scale;
    LAM_TRY(find_scales(t, step, s, &scale, err));
    *spacing = scale.voxel;
    find_sizes(t, step, s->size, scale.voxel, geometry);
    step->swaps_input = step->swaps_output = s->has_volume;
    LAM_TRY(add_alignment(t, step, geometry->sinograms, scale, err));
    if (t->dose || t->defocus)
        LAM_TRY(add_correction(t, step, scale, err));

    const double voxel = isnan(*s->voxel) ? 0 : *s->voxel;
    step->out =
        (lam_volume){.dtype = LAM_F32, .voxel_angstrom = {voxel, voxel, voxel}, .is_stack = !s->has_volume};
    memcpy(step->out.size, s->has_volume ? s->size : step->inner[0]->out.size, sizeof step->out.size);
    step->changes_field = true;
    return pose(t, geometry, err);
}

int64_t lam_tilt_widen(lam_geometry *geometry)
{
    const int64_t margin = lam_round_up(lam_div_up(geometry->volume[LAM_Y], 4), LAM_VIEW_ALIGN);
    geometry->volume[LAM_X] += 2 * margin;
    return margin;
}

void lam_tilt_release(lam_tilt *tilt)
{
    lam_tilt_series_release(&tilt->series);
    lam_source_close(tilt->stack);
}
