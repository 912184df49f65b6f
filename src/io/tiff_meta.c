#include "io/tiff_meta.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/units.h"

enum {
    UNIT_INCH = 2,
    UNIT_CENTIMETRE = 3,
};

/* libtiff gives resolutions as floats. */
#define RESOLUTION_TOLERANCE 0x1p-23

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* The text after `key` and `=`, where `key` starts a word; NULL if it is absent. */
static const char *value_of(const char *text, const char *key)
{
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key)) {
        const char *after = skip_blanks(at + strlen(key));
        if (*after == '=' && (at == text || strchr(" \t\r\n", at[-1]))) {
            after = skip_blanks(after + 1);
            return after + (*after == '"' || *after == '\'');
        }
    }
    return NULL;
}

static double number_of(const char *text, const char *key, double otherwise)
{
    const char *value = value_of(text, key), *end = value;
    const double number = value ? lam_strtod(value, &end) : 0;
    return end != value && isfinite(number) ? number : otherwise;
}

static int64_t as_count(double number)
{
    return number >= 1 ? (int64_t)fmin(number, 0x1p40) : 0;
}

static double unit_of(const char *text, const char *key, double otherwise)
{
    const char *value = value_of(text, key);
    return value ? lam_unit_angstrom(value, strcspn(value, " \t\r\n\"'")) : otherwise;
}

static bool several_exceed_one(const char *text, const char *first, const char *second, const char *third)
{
    return (number_of(text, first, 1) > 1) + (number_of(text, second, 1) > 1) +
               (number_of(text, third, 1) > 1) >
           1;
}

static double from_resolution(double unit_angstrom, double resolution)
{
    return resolution > 0 ? lam_shortest_decimal(unit_angstrom / resolution, RESOLUTION_TOLERANCE) : 0;
}

static double in_angstrom(double length, double unit_angstrom)
{
    return lam_shortest_decimal(length * unit_angstrom, 1e-14);
}

/* Programs that know nothing of the specimen write the resolution of a screen or a printer. */
static void parse_plain(lam_tiff_meta *meta, const double resolution[2], int resolution_unit)
{
    static const double customary_dpi[] = {1, 2.54, 72, 75, 96, 100, 120, 144, 150, 200, 240, 300, 600, 1200};
    if (resolution_unit != UNIT_INCH && resolution_unit != UNIT_CENTIMETRE)
        return;
    const double unit = resolution_unit == UNIT_INCH ? 2.54e8 : 1e8;
    for (int i = 0; i < LAM_COUNT(customary_dpi); i++)
        if (fabs(resolution[0] * 2.54e8 / unit / customary_dpi[i] - 1) < 5e-4)
            return;
    for (int axis = 0; axis < 3; axis++)
        meta->voxel_angstrom[axis] = from_resolution(unit, resolution[axis == LAM_Y]);
}

static void parse_imagej(lam_tiff_meta *meta, const char *text, const double resolution[2])
{
    static const char *const origin_keys[] = {"xorigin", "yorigin", "zorigin"};
    meta->images = as_count(number_of(text, "images", 0));
    meta->is_hyperstack = several_exceed_one(text, "channels", "slices", "frames");

    const double unit = unit_of(text, "unit", 0);
    double *voxel = meta->voxel_angstrom;
    voxel[LAM_X] = from_resolution(unit, resolution[0]);
    voxel[LAM_Y] = from_resolution(unit_of(text, "yunit", unit), resolution[1]);
    /* ImageJ leaves out a spacing of 1, and says nothing of a single image's depth. */
    voxel[LAM_Z] = in_angstrom(fabs(number_of(text, "spacing", 1)), unit_of(text, "zunit", unit));
    if (meta->images <= 1 && !value_of(text, "spacing"))
        voxel[LAM_Z] = voxel[LAM_X];
    for (int axis = 0; axis < 3; axis++) { /* it gives the pixel at which the coordinate is zero */
        const double origin = in_angstrom(0 - number_of(text, origin_keys[axis], 0), voxel[axis]);
        meta->origin_angstrom[axis] = fabs(origin) < 1e30 ? origin : 0;
    }
}

static void parse_ome(lam_tiff_meta *meta, const char *pixels)
{
    meta->is_hyperstack = several_exceed_one(pixels, "SizeC", "SizeZ", "SizeT");
    if (strstr(pixels + 1, "<Pixels "))
        meta->first_series = as_count(number_of(pixels, "SizeC", 1) * number_of(pixels, "SizeZ", 1) *
                                      number_of(pixels, "SizeT", 1));
    for (int axis = 0; axis < 3; axis++) {
        char size_key[32], unit_key[32];
        lam_format(size_key, sizeof size_key, "PhysicalSize%c", 'X' + axis);
        lam_format(unit_key, sizeof unit_key, "%sUnit", size_key);
        meta->voxel_angstrom[axis] =
            in_angstrom(number_of(pixels, size_key, 0), unit_of(pixels, unit_key, 1e4));
    }
}

/* `list` is what follows the bracket in {"shape": [5, 4, 3]}. */
static void parse_shape(lam_tiff_meta *meta, const char *list, bool is_truncated)
{
    int64_t last[3] = {1, 1, 1};
    int count = 0, long_axes = 0;
    bool has_more = false; /* than the last three */
    for (const char *end;; list = end + 1) {
        has_more |= last[2] > 1;
        last[2] = last[1];
        last[1] = last[0];
        last[0] = as_count(lam_strtod(list, &end));
        count++;
        long_axes += last[0] > 1;
        end = skip_blanks(end);
        if (*end != ',')
            break;
    }
    meta->is_hyperstack = long_axes > 3;
    if (count >= 3 && !has_more)
        memcpy(meta->shape, last, sizeof last);
    if (is_truncated)
        meta->images = last[LAM_Z];
}

lam_tiff_meta lam_tiff_meta_parse(const char *description, const double resolution[2], int resolution_unit)
{
    lam_tiff_meta meta = {0};
    const char *pixels = strstr(description, "<Pixels "), *shape = strstr(description, "\"shape\":");
    if (value_of(description, "ImageJ"))
        parse_imagej(&meta, description, resolution);
    else if (pixels)
        parse_ome(&meta, pixels);
    else if (shape && strchr(shape, '['))
        parse_shape(&meta, strchr(shape, '[') + 1, strstr(description, "\"truncated\": true"));

    if (!meta.voxel_angstrom[LAM_X])
        parse_plain(&meta, resolution, resolution_unit);
    for (int axis = 0; axis < 3; axis++)
        meta.voxel_angstrom[axis] = lam_plausible_voxel(meta.voxel_angstrom[axis]);
    return meta;
}

lam_volume lam_tiff_meta_volume(const lam_tiff_meta *meta)
{
    lam_volume volume = {0};
    memcpy(volume.voxel_angstrom, meta->voxel_angstrom, sizeof volume.voxel_angstrom);
    memcpy(volume.origin_angstrom, meta->origin_angstrom, sizeof volume.origin_angstrom);
    return volume;
}

/* 1 / size, as a power of ten over an integer, so that a decimal size comes back exactly. */
static void write_fraction(uint32_t fraction[2], double size)
{
    double scale = 1e9;
    while (scale > 1 && size * scale > UINT32_MAX)
        scale /= 10;
    fraction[0] = (uint32_t)scale;
    fraction[1] = (uint32_t)fmax(1, fmin(round(size * scale), UINT32_MAX));
}

lam_imagej_tags lam_imagej_tags_for(const lam_volume *volume, int64_t images, int keep_bits)
{
    lam_imagej_tags tags = {"ImageJ=1.11a\n", {{1, 1}, {1, 1}}};
    char *text = tags.description;
    const size_t size = sizeof tags.description;
    if (images > 1)
        lam_append(text, size, "images=%" PRId64 "\nslices=%" PRId64 "\nloop=false\n", images, images);
    if (keep_bits)
        lam_append(text, size, "keep_bits=%d\n", keep_bits);

    const double *voxel = volume->voxel_angstrom;
    if (volume->voxel_is_nominal || !(voxel[LAM_X] > 0 && voxel[LAM_Y] > 0))
        return tags;
    const double unit = voxel[LAM_X] < 1e3 ? 1e1 : voxel[LAM_X] < 1e7 ? 1e4 : 1e7;
    lam_append(text, size, "unit=%s\n", unit == 1e1 ? "nm" : unit == 1e4 ? "micron" : "mm");
    lam_append(text, size, "spacing=%.15g\n", voxel[LAM_Z] / unit);
    double origin[3];
    lam_volume_position(volume, origin);
    for (int axis = 0; axis < 3; axis++) {
        if (axis != LAM_Z)
            write_fraction(tags.resolution[axis], voxel[axis] / unit);
        if (origin[axis] != 0 && voxel[axis] > 0)
            lam_append(text, size, "%corigin=%.17g\n", 'x' + axis, -origin[axis] / voxel[axis]);
    }
    return tags;
}
