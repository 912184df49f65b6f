/* Nikon's .xtekct: lines of Key=Value beside a series of TIFF files. The signs are those of CIL's reader. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/reader.h"
#include "io/scan_format.h"
#include "io/series.h"
#include "io/text_file.h"
#include "io/units.h"

/* clang-format off */
#define NUMBERS(X)                                                                                           \
    X(SrcToObject) X(SrcToDetector) X(DetectorPixelSizeX) X(DetectorPixelSizeY)                              \
    X(DetectorPixelsX) X(DetectorPixelsY) X(Projections)                                                     \
    X(InitialAngle) X(AngularStep) X(WhiteLevel) X(DetectorOffsetX) X(DetectorOffsetY)                       \
    X(CentreOfRotationTop) X(CentreOfRotationBottom) X(ObjectOffsetX) X(ObjectRoll) X(ObjectTilt)
/* clang-format on */
#define AS_KEY(name) name,
#define AS_TEXT(name) #name,

/* Those up to Projections are required. */
enum key {
    NUMBERS(AS_KEY) KEY_COUNT
};

static const char *const key_names[] = {NUMBERS(AS_TEXT)};

struct header {
    double values[KEY_COUNT]; /* NaN where absent */
    char units[32];
};

static double or_zero(double value)
{
    return isnan(value) ? 0 : value;
}

static lam_status parse_line(const char *key, char *value, int64_t line, const char *name,
                             struct header *header, lam_nikon_images *images, lam_error *err)
{
    if (lam_text_equals(key, "Name"))
        lam_format(images->name, sizeof images->name, "%s", value);
    else if (lam_text_equals(key, "InputSeparator"))
        lam_format(images->separator, sizeof images->separator, "%s", value);
    else if (lam_text_equals(key, "InputFolderName"))
        lam_format(images->folder, sizeof images->folder, "%s", value);
    else if (lam_text_equals(key, "Units") && *value)
        lam_format(header->units, sizeof header->units, "%s", value);
    for (int i = 0; i < KEY_COUNT && *value; i++) {
        if (!lam_text_equals(key, key_names[i]))
            continue;
        value[strcspn(value, "#;")] = '\0'; /* a name may have these, but here they start a comment */
        const double number = lam_text_number(lam_text_trim(value));
        if (!(fabs(number) < 1e12))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: line %" PRId64 ": %s is \"%.40s\", not a usable number; correct it", name,
                            line, key_names[i], value);
        if (!isnan(header->values[i]) && header->values[i] != number)
            return lam_fail(err, LAM_ERR_FORMAT, "%s: line %" PRId64 ": %s has a second value; remove one",
                            name, line, key_names[i]);
        header->values[i] = number;
    }
    return LAM_OK;
}

static lam_status parse_text(char *text, const char *name, struct header *header, lam_nikon_images *images,
                             lam_error *err)
{
    bool is_ours = true; /* other sections have keys of the same names */
    for (int64_t line = 1; text; line++) {
        char *value = lam_text_trim(strsep(&text, "\n"));
        if (*value == '[')
            is_ours = lam_text_starts_with(lam_text_trim(value + 1), "xtekct");
        const char *key = lam_text_trim(strsep(&value, "="));
        if (is_ours && value)
            LAM_TRY(parse_line(key, lam_text_unquote(value), line, name, header, images, err));
    }
    return LAM_OK;
}

static bool is_count(double value)
{
    return value >= 1 && value <= (double)LAM_MAX_AXIS && value == floor(value);
}

static lam_status check_header(const struct header *header, const char *name, lam_error *err)
{
    const double *values = header->values;
    for (int key = 0; key <= Projections; key++) {
        if (isnan(values[key]))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: has no %s under [XTekCT]; check that the file is complete", name,
                            key_names[key]);
        if (key < DetectorPixelsX ? values[key] < 1e-9 : !is_count(values[key]))
            return lam_fail(err, LAM_ERR_FORMAT, "%s: %s cannot be %g; correct it", name, key_names[key],
                            values[key]);
    }
    if (values[SrcToDetector] < values[SrcToObject])
        return lam_fail(err, LAM_ERR_FORMAT, "%s: SrcToDetector is less than SrcToObject; correct them",
                        name);
    if (fabs(values[ObjectRoll]) >= 90 || fabs(values[ObjectTilt]) >= 90)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: ObjectRoll and ObjectTilt must be within 90 degrees; correct them", name);
    if (!lam_unit_angstrom(header->units, strlen(header->units)))
        return lam_fail(err, LAM_ERR_FORMAT, "%s: Units is \"%s\", which is no length; correct it", name,
                        header->units);
    return LAM_OK;
}

/* The file holds the detector still, with x along its columns, y along the beam and z along its rows, and
 * moves the axis. An orbit holds the axis still, so the detector turns instead. */
static void place_axis(const double *values, double mm, lam_scan_geometry *geometry)
{
    const double near = values[SrcToObject], far = values[SrcToDetector];
    const double top = or_zero(values[CentreOfRotationTop]), bottom = or_zero(values[CentreOfRotationBottom]);
    const double offset =
        isnan(values[ObjectOffsetX]) ? (top + bottom) / 2 * near / far : values[ObjectOffsetX];
    const double roll = isnan(values[ObjectRoll])
                            ? atan2(bottom - top, values[DetectorPixelsY] * values[DetectorPixelSizeY])
                            : values[ObjectRoll] / LAM_RADIAN_DEG;
    const double tilt = or_zero(values[ObjectTilt]) / LAM_RADIAN_DEG;

    const double reach = hypot(offset, near);
    geometry->source_origin_mm = reach * mm;
    geometry->source_detector_mm = reach / near * far * mm;
    geometry->center[0] =
        (values[DetectorPixelsX] - 1) / 2 +
        (offset * far / near - or_zero(values[DetectorOffsetX])) / values[DetectorPixelSizeX];
    geometry->center[1] =
        (values[DetectorPixelsY] - 1) / 2 + or_zero(values[DetectorOffsetY]) / values[DetectorPixelSizeY];

    const double axis[3] = {sin(roll), -sin(tilt) * cos(roll), cos(tilt) * cos(roll)};
    const double beam[2] = {offset / reach, near / reach};
    const double rise = beam[0] * axis[0] + beam[1] * axis[1];
    geometry->lean_rad = asin(rise);
    /* The orbit's directions across and up before the detector turns, each times cos(lean). */
    const double across[3] = {beam[1] * axis[2], -beam[0] * axis[2], beam[0] * axis[1] - beam[1] * axis[0]};
    const double up[3] = {axis[0] - rise * beam[0], axis[1] - rise * beam[1], axis[2]};
    /* The detector's normal is y. Yaw turns `across` square to it, pitch `up`, and roll brings `across` to x.
     */
    const double yaw = geometry->yaw_rad = atan2(-across[1], beam[1] * cos(geometry->lean_rad));
    geometry->pitch_rad = asin(fmax(-1, fmin(1, -up[1] / cos(geometry->lean_rad))));
    geometry->roll_rad =
        atan2(-cos(yaw) * across[2], cos(yaw) * across[0] + sin(yaw) * beam[0] * cos(geometry->lean_rad));
}

lam_status lam_nikon_parse(const lam_file *file, lam_nikon_images *images, lam_scan_contents *found,
                           lam_error *err)
{
    *images = (lam_nikon_images){.separator = "_"};
    struct header header = {.units = "mm"};
    for (int key = 0; key < KEY_COUNT; key++)
        header.values[key] = NAN;
    char *text;
    LAM_TRY(lam_text_file_read(file, &text, err));
    const lam_status status = parse_text(text, file->name, &header, images, err);
    free(text);
    LAM_TRY(status);
    LAM_TRY(check_header(&header, file->name, err));

    const double *values = header.values, mm = lam_unit_angstrom(header.units, strlen(header.units)) / 1e7;
    for (int axis = 0; axis < 3; axis++)
        images->size[axis] = (int64_t)values[DetectorPixelsX + axis];
    found->format = "nikon";
    found->flat.constant = values[WhiteLevel];
    found->first_deg = 0 - or_zero(values[InitialAngle]);
    found->step_deg = -values[AngularStep];
    found->geometry.is_cone = true;
    found->geometry.pixel_mm[0] = values[DetectorPixelSizeX] * mm;
    found->geometry.pixel_mm[1] = values[DetectorPixelSizeY] * mm;
    place_axis(values, mm, &found->geometry);
    return LAM_OK;
}

/* Whether the leaf is the stem, the separator, a number and an extension. */
static bool is_projection(const char *leaf, const char *stem, const char *separator)
{
    if (!lam_text_starts_with(leaf, stem) || !lam_text_starts_with(leaf + strlen(stem), separator))
        return false;
    const char *number = leaf + strlen(stem) + strlen(separator);
    const size_t digits = strspn(number, "0123456789");
    return digits && number + digits == lam_path_extension(leaf);
}

/* Drops the other images, unless that would leave none. Returns whether it did. */
static bool keep_projections(lam_series *series, const char *stem, const char *separator)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < series->count; i++) {
        char *leaf = series->leaves[i];
        if (is_projection(leaf, stem, separator)) {
            series->leaves[i] = series->leaves[kept];
            series->leaves[kept++] = leaf;
        }
    }
    while (kept && series->count > kept)
        free(series->leaves[--series->count]);
    return kept > 0;
}

static lam_status list_projections(const char *path, const lam_nikon_images *images, char folder[PATH_MAX],
                                   lam_series *series, lam_error *err)
{
    const char *slash = strrchr(path, '/'), *leaf = slash ? slash + 1 : path;
    const size_t beside =
        lam_format(folder, PATH_MAX, "%.*s", slash ? (int)(leaf - path) : 2, slash ? path : "./");
    lam_append(folder, PATH_MAX, "%s", images->folder);
    for (char *at = strchr(folder + beside, '\\'); at; at = strchr(at, '\\'))
        *at = '/';
    struct stat found;
    if (stat(folder, &found) != 0) /* it may name a folder of the scanner's computer */
        folder[beside] = '\0';
    LAM_TRY(lam_series_list(folder, series, err));

    /* Those who rename a scan rename its files, and leave their contents. */
    char stem[256];
    lam_format(stem, sizeof stem, "%.*s", (int)(strlen(leaf) - strlen(lam_path_extension(leaf))), leaf);
    if (!keep_projections(series, images->name, images->separator) &&
        !keep_projections(series, stem, images->separator))
        return lam_fail(err, LAM_ERR_IO,
                        "%s: lists %" PRId64 " projections of %" PRId64 " x %" PRId64
                        ", but %s has no %s%s0001.tif or the like; copy the images too",
                        path, images->size[2], images->size[0], images->size[1], folder, images->name,
                        images->separator);
    LAM_TRY(lam_series_order(series, folder, err));
    /* The scanner may take the first view again at the end. */
    if (series->count == images->size[2] + 1)
        free(series->leaves[--series->count]);
    if (series->count != images->size[2])
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: lists %" PRId64 " projections, but %s has %" PRId64
                        ", from %s to %s; check that the copy finished, or correct Projections",
                        path, images->size[2], folder, series->count, series->leaves[0],
                        series->leaves[series->count - 1]);
    return LAM_OK;
}

lam_status lam_nikon_find(const lam_file *file, const lam_scan_params *params, lam_scan_contents *found,
                          lam_error *err)
{
    lam_nikon_images images;
    LAM_TRY(lam_nikon_parse(file, &images, found, err));
    if (isnan(found->flat.constant) && !params->flat)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: has no WhiteLevel; give the open beam with --flat",
                        file->name);
    char folder[PATH_MAX];
    lam_series series = {0};
    lam_status status = list_projections(file->name, &images, folder, &series, err);
    if (!status)
        status = lam_folder_open_series(folder, &series, &params->source, &found->frames, err);
    lam_series_release(&series);
    LAM_TRY(status);

    const int64_t *size = found->frames->volume.size;
    if (size[LAM_X] == images.size[0] && size[LAM_Y] == images.size[1])
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: lists a detector of %" PRId64 " x %" PRId64 ", but the images are %" PRId64
                    " x %" PRId64
                    "; if they were binned or cropped, correct DetectorPixelsX and Y and the pixel size",
                    file->name, images.size[0], images.size[1], size[LAM_X], size[LAM_Y]);
}
