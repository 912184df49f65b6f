#include "cryo/tilt_series.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/angle.h"
#include "core/sort.h"
#include "io/numbers.h"
#include "io/path.h"
#include "io/text_file.h"

#define MOST_DOSE 1e4
#define LEAST_DEFOCUS 100 /* anything less is in another unit, or a fit that failed */
#define MOST_DEFOCUS 1e6
#define NEAR_DEG 1.25 /* refinement moves an angle less than this, apart from what it adds to them all */

typedef struct reader {
    lam_tilt_series *series;
    const lam_series_files *files;
    const lam_notices *notices;
    lam_aligned *images;
    int64_t count, sections;
} reader;

static bool is_mdoc(const char *path)
{
    return lam_path_has_extension(path, ".mdoc");
}

static lam_status read_mdoc(const reader *r, const char *path, lam_error *err)
{
    lam_mdoc_release(&r->series->mdoc);
    return lam_mdoc_read(path, &r->series->mdoc, err);
}

/* Tries the extension in place of the file's own, and after it. */
static bool find_beside(const char *path, const char *extension, char found[PATH_MAX])
{
    for (int keeps = 0; path && keeps < 2; keeps++) {
        const size_t stem = strlen(path) - (keeps ? 0 : strlen(lam_path_extension(path)));
        lam_format(found, PATH_MAX, "%.*s%s", (int)stem, path, extension);
        if (access(found, F_OK) == 0)
            return true;
    }
    return false;
}

/* A list may or may not have rows for the dark images, whether or not the stack has. */
static lam_status check_rows(const reader *r, const char *path, int64_t rows, lam_error *err)
{
    if (rows == r->count || rows == r->series->alignment.raw_count)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_USAGE,
                    "%s: lists %" PRId64 " tilts, but the stack has %" PRId64 "; give one for each section",
                    path, rows, r->sections);
}

static int64_t row_of(const reader *r, int64_t image, int64_t rows)
{
    return rows == r->count ? image : r->images[image].raw_section;
}

int64_t *lam_tilt_series_places(const lam_tilt_series *series)
{
    const int64_t count = series->alignment.count;
    lam_ranked *ranked = malloc(count * sizeof *ranked);
    int64_t *places = ranked ? calloc(count, sizeof *places) : NULL;
    if (places) {
        for (int64_t i = 0; i < count; i++)
            ranked[i] = (lam_ranked){series->alignment.images[i].angle_deg, i};
        lam_rank(ranked, count);
        for (int64_t i = 0; i < count; i++)
            places[ranked[i].index] = i;
    }
    free(ranked);
    return places;
}

/* ---- Angles ---- */

static lam_status take_angles(const reader *r, const char *path, lam_error *err)
{
    const lam_mdoc *mdoc = &r->series->mdoc;
    lam_numbers list = {0};
    LAM_TRY(is_mdoc(path) ? read_mdoc(r, path, err) : lam_numbers_read_angles(path, r->notices, &list, err));
    const lam_status status = check_rows(r, path, list.values ? list.rows : mdoc->count, err);
    for (int64_t i = 0; !status && i < r->count; i++)
        r->images[i].angle_deg = list.values ? list.values[i] : mdoc->tilts[i].angle_deg;
    free(list.values);
    return status;
}

static lam_status read_angles(const reader *r, lam_error *err)
{
    const lam_series_files *f = r->files;
    const double *range = f->angle_range;
    if (f->aln && (range || (f->angles && !is_mdoc(f->angles))))
        lam_notice(r->notices, "the angles are those of %s, not of --%s", f->aln,
                   range ? "angle-range" : "angles");
    if (f->aln)
        return f->angles && is_mdoc(f->angles) ? read_mdoc(r, f->angles, err) : LAM_OK;
    for (int64_t i = 0; range && i < r->count; i++)
        r->images[i].angle_deg = range[0] + (range[1] - range[0]) * (double)i / (double)r->count;
    if (range || f->angles)
        return range ? LAM_OK : take_angles(r, f->angles, err);

    char found[PATH_MAX];
    if (!find_beside(f->xf, ".tlt", found) && !find_beside(f->stack, ".tlt", found) &&
        !find_beside(f->stack, ".rawtlt", found) && !find_beside(f->stack, ".mdoc", found))
        return lam_fail(
            err, LAM_ERR_USAGE,
            "the tilt series has no angles; give --angles a .tlt, .rawtlt or .mdoc file, or give --aln");
    lam_notice(r->notices, "the angles are taken from %s", found);
    return take_angles(r, found, err);
}

/* ---- An .mdoc's record of each image ---- */

typedef enum pairing {
    AS_LISTED,
    AS_SORTED, /* the stack was put in the order of the angles since */
    AS_NEAREST,
    PAIRINGS,
} pairing;

static int64_t pair(const reader *r, const lam_ranked *sorted, pairing how, const lam_aligned *image)
{
    if (how != AS_NEAREST)
        return how == AS_LISTED ? image->raw_section : sorted[image->raw_section].index;
    const lam_ranked *nearest = sorted;
    for (const lam_ranked *tilt = sorted; tilt < sorted + r->series->mdoc.count; tilt++)
        nearest = fabs(tilt->key - image->angle_deg) < fabs(nearest->key - image->angle_deg) ? tilt : nearest;
    return nearest->index;
}

static bool angles_agree(const reader *r, const lam_ranked *sorted, pairing how)
{
    const lam_mdoc *mdoc = &r->series->mdoc;
    if (how != AS_NEAREST && mdoc->count != r->series->alignment.raw_count)
        return false;
    double least = INFINITY, most = -INFINITY;
    for (const lam_aligned *image = r->images; image < r->images + r->count; image++) {
        const double change = image->angle_deg - mdoc->tilts[pair(r, sorted, how, image)].angle_deg;
        least = fmin(least, change);
        most = fmax(most, change);
    }
    return how == AS_NEAREST ? fmax(most, -least) < NEAR_DEG : most - least < 2 * NEAR_DEG;
}

/* `each` is a tilt's dose, or NaN to take the file's own. */
static lam_status take_recorded_doses(const reader *r, const char *path, double each, lam_error *err)
{
    LAM_TRY(read_mdoc(r, path, err));
    const lam_mdoc *mdoc = &r->series->mdoc;
    if (isnan(each) && isnan(mdoc->tilts->dose))
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s: records no doses; give --dose a tilt's dose, and this file as --dose-order",
                        path);
    lam_ranked *sorted = calloc(mdoc->count, sizeof *sorted);
    if (!sorted)
        return lam_fail_memory(err, "the doses");
    for (int64_t i = 0; i < mdoc->count; i++)
        sorted[i] = (lam_ranked){mdoc->tilts[i].angle_deg, i};
    lam_rank(sorted, mdoc->count);

    pairing how = AS_LISTED;
    while (how < PAIRINGS && !angles_agree(r, sorted, how))
        how++;
    for (int64_t i = 0; how < PAIRINGS && i < r->count; i++) {
        const lam_mdoc_tilt *tilt = &mdoc->tilts[pair(r, sorted, how, &r->images[i])];
        r->series->exposures[i].dose =
            isnan(each) ? tilt->prior_dose + tilt->dose : each * (double)(tilt->order + 1);
    }
    free(sorted);
    if (how < PAIRINGS)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_USAGE, "%s: its angles are not those of this tilt series; check the name",
                    path);
}

/* ---- Doses ---- */

static lam_status take_ordered_doses(const reader *r, const char *order, double each, lam_error *err)
{
    const bool is_symmetric = !strcmp(order, "symmetric"), is_reverse = !strcmp(order, "reverse");
    if (!is_symmetric && !is_reverse && strcmp(order, "stack") != 0)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--dose-order takes symmetric, stack, reverse or an .mdoc file; not '%s'", order);
    int64_t *places = lam_tilt_series_places(r->series);
    if (!places)
        return lam_fail_memory(err, "the doses");
    bool rises = true, falls = true;
    for (int64_t i = 0; i < r->count; i++) {
        rises &= places[i] == i;
        falls &= places[i] == r->count - 1 - i;
    }
    /* Only in a sorted stack does a dark image's section tell its place among the angles. */
    const int64_t last = r->series->alignment.raw_count - 1;
    for (int64_t i = 0; i < r->count; i++) {
        const int64_t section = r->images[i].raw_section;
        const int64_t aside = (rises ? section : falls ? last - section : places[i]) - last / 2;
        const int64_t before = is_symmetric ? 2 * llabs(aside) - (aside > 0)
                               : is_reverse ? last - section
                                            : section;
        r->series->exposures[i].dose = each * (double)(before + 1);
    }
    free(places);
    if (is_symmetric && !rises && !falls && last >= r->count)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "--dose-order symmetric cannot place the dark frames of a stack that is not sorted by "
            "angle; give stack if it is in the order taken, or else the .mdoc");
    return LAM_OK;
}

static lam_status take_listed_doses(const reader *r, const char *path, lam_numbers list, int width,
                                    lam_error *err)
{
    if (width > 2)
        return lam_fail(
            err, LAM_ERR_FORMAT,
            "%s: has %d columns; give a line for each tilt, with the dose before it and its own, or "
            "their sum",
            path, width);
    LAM_TRY(check_rows(r, path, list.rows, err));
    lam_exposure *exposures = r->series->exposures;
    bool grows = r->count == 1;
    for (int64_t i = 0; i < r->count; i++) {
        const double *row = list.values + width * row_of(r, i, list.rows);
        exposures[i].dose = row[0] + (width == 2 ? row[1] : 0);
        grows |= exposures[i].dose != exposures->dose;
    }
    if (grows)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: has one dose for every tilt, not the dose so far; give --dose %g with --dose-order",
                    path, exposures->dose);
}

static lam_status read_doses(const reader *r, lam_error *err)
{
    const lam_series_files *f = r->files;
    const double each = lam_text_number(f->dose);
    if (isnan(each) && f->dose_order)
        return lam_fail(err, LAM_ERR_USAGE, "%s gives the doses' order too; leave --dose-order out", f->dose);
    if (isnan(each) && is_mdoc(f->dose))
        return take_recorded_doses(r, f->dose, NAN, err);
    if (isnan(each)) {
        lam_numbers list;
        int width;
        LAM_TRY(lam_numbers_read_table(f->dose, &list, &width, err));
        const lam_status status = take_listed_doses(r, f->dose, list, width, err);
        free(list.values);
        return status;
    }

    char found[PATH_MAX];
    const char *order = f->dose_order ? f->dose_order : f->angles && is_mdoc(f->angles) ? f->angles : found;
    if (order == found && !find_beside(f->stack, ".mdoc", found))
        return lam_fail(err, LAM_ERR_USAGE,
                        "--dose %s needs the order in which the tilts were taken; give --dose-order",
                        f->dose);
    if (order == found)
        lam_notice(r->notices, "the order of the tilts is taken from %s", found);
    return is_mdoc(order) ? take_recorded_doses(r, order, each, err)
                          : take_ordered_doses(r, order, each, err);
}

/* ---- Defoci ---- */

enum {
    NUMBER,
    DEFOCUS_U,
    DEFOCUS_V,
    AZIMUTH,
    PHASE,
};

/* Whether the rows' own numbers rise, but pass over some sections, as where fits have failed. */
static bool skips_sections(const reader *r, lam_numbers list, int width)
{
    double last = 0;
    for (const double *row = list.values; width > 1 && row < list.values + width * list.rows; row += width) {
        if (row[NUMBER] <= last || row[NUMBER] != floor(row[NUMBER]))
            return false;
        last = row[NUMBER];
    }
    return last > (double)list.rows && last <= (double)r->series->alignment.raw_count;
}

/* NULL if there is none. */
static const double *find_numbered(lam_numbers list, int width, int64_t number)
{
    for (const double *row = list.values; row < list.values + width * list.rows; row += width)
        if (row[NUMBER] == (double)number)
            return row;
    return NULL;
}

static lam_status take_listed_defoci(const reader *r, const char *path, lam_numbers list, int width,
                                     lam_error *err)
{
    if (width != 1 && width <= PHASE)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: has %d columns; give CTFFIND's text, or one defocus in Angstrom a line", path,
                        width);
    const bool is_numbered = skips_sections(r, list, width);
    if (!is_numbered)
        LAM_TRY(check_rows(r, path, list.rows, err));
    for (int64_t i = 0; i < r->count; i++) {
        const double *row = is_numbered ? find_numbered(list, width, r->images[i].raw_section + 1)
                                        : list.values + width * row_of(r, i, list.rows);
        if (!row)
            return lam_fail(err, LAM_ERR_USAGE,
                            "%s: has no row for section %" PRId64 ", at %g degrees; add one, or leave that "
                            "tilt out",
                            path, r->images[i].raw_section + 1, r->images[i].angle_deg);
        lam_exposure *e = &r->series->exposures[i];
        e->focus = width > 1
                       ? (lam_defocus){row[DEFOCUS_U], row[DEFOCUS_V], row[AZIMUTH], row[PHASE] / LAM_DEGREE}
                       : (lam_defocus){*row, *row};
        if (fabs(e->focus.phase_deg) > 360)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: a phase shift is %g; give them in radians, as CTFFIND does", path,
                            row[PHASE]);
    }
    return LAM_OK;
}

static lam_status read_defoci(const reader *r, lam_error *err)
{
    const char *text = r->files->defocus;
    const double all = lam_text_number(text);
    for (int64_t i = 0; i < r->count; i++)
        r->series->exposures[i].focus = (lam_defocus){all, all};
    if (!isnan(all))
        return LAM_OK;
    lam_numbers list;
    int width;
    LAM_TRY(lam_numbers_read_table(text, &list, &width, err));
    const lam_status status = take_listed_defoci(r, text, list, width, err);
    free(list.values);
    return status;
}

/* ---- The whole ---- */

static lam_status check_exposure(const reader *r, const lam_exposure *e, int64_t section, lam_error *err)
{
    if (!(e->dose >= 0 && e->dose < MOST_DOSE))
        return lam_fail(err, LAM_ERR_USAGE,
                        "--dose %s: tilt %" PRId64
                        " would have had %g; doses are electrons per square Angstrom",
                        r->files->dose, section + 1, e->dose);
    const double least = fmin(e->focus.u, e->focus.v), most = fmax(e->focus.u, e->focus.v);
    if (r->files->defocus && (least < LEAST_DEFOCUS || most > MOST_DEFOCUS))
        return lam_fail(err, LAM_ERR_USAGE,
                        "--defocus %s: tilt %" PRId64
                        " would have %g; a defocus is in Angstrom, and positive for underfocus, as 30000 is",
                        r->files->defocus, section + 1, least < LEAST_DEFOCUS ? least : most);
    return LAM_OK;
}

lam_status lam_tilt_series_read(lam_tilt_series *series, const lam_series_files *files, int64_t sections,
                                const lam_notices *notices, lam_error *err)
{
    *series = (lam_tilt_series){0};
    lam_alignment *alignment = &series->alignment;
    LAM_TRY(files->aln  ? lam_alignment_read_aln(files->aln, sections, notices, alignment, err)
            : files->xf ? lam_alignment_read_xf(files->xf, sections, alignment, err)
                        : lam_alignment_none(sections, alignment, err));
    series->exposures = calloc(alignment->count, sizeof *series->exposures);
    if (!series->exposures)
        return lam_fail_memory(err, "the tilt series");

    const reader r = {series, files, notices, alignment->images, alignment->count, sections};
    LAM_TRY(read_angles(&r, err));
    if (files->dose)
        LAM_TRY(read_doses(&r, err));
    if (files->defocus)
        LAM_TRY(read_defoci(&r, err));
    for (int64_t i = 0; i < r.count; i++)
        LAM_TRY(check_exposure(&r, &series->exposures[i], r.images[i].section, err));
    return LAM_OK;
}

void lam_tilt_series_release(lam_tilt_series *series)
{
    free(series->alignment.images);
    free(series->exposures);
    lam_mdoc_release(&series->mdoc);
}
