#include "cryo/batch_results.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/json.h"
#include "cryo/batch_outputs.h"
#include "io/picture.h"
#include "io/side_file.h"
#include "io/star.h"

#define EARLY_DOSE 4.0     /* in e/A^2: where RELION parts early motion from late */
#define SHOWN_DEVIATIONS 3 /* from a thumbnail's mean to its white */

/* ---- JSON ---- */

static double rounded(double value, int decimals)
{
    const double scale = pow(10, decimals);
    return round(value * scale) / scale + 0.0; /* never -0 */
}

static double number_of(const lam_item *item, const char *key)
{
    return json_number_value(json_object_get(item->result, key));
}

static double shift_of(const json_t *shifts, size_t frame, int axis)
{
    return json_number_value(json_array_get(json_array_get(shifts, frame), axis));
}

/* How far the frames moved, in angstroms, until `dose` had fallen. */
static double path_length(const lam_item *item, const json_t *shifts, double dose)
{
    double pixels = 0;
    for (size_t i = 1; i < json_array_size(shifts); i++)
        if (item->prior_dose + (double)(i + 1) * item->frame_dose <= dose)
            pixels += hypot(shift_of(shifts, i, LAM_X) - shift_of(shifts, i - 1, LAM_X),
                            shift_of(shifts, i, LAM_Y) - shift_of(shifts, i - 1, LAM_Y));
    return pixels * item->pixel_angstrom;
}

static lam_status note(lam_item *item, json_t *members, lam_error *err)
{
    if (!item->result)
        item->result = json_object();
    return json_object_update_new(item->result, members) ? lam_fail_memory(err, "the results") : LAM_OK;
}

lam_status lam_item_note_motion(lam_item *item, const lam_motion_result *motion, lam_error *err)
{
    json_t *shifts = json_array();
    for (int64_t i = 0; i < item->volume.size[LAM_Z]; i++)
        shifts = lam_json_append(shifts, json_pack("[ff]", rounded(motion->shifts[i][LAM_X], 4),
                                                   rounded(motion->shifts[i][LAM_Y], 4)));
    const double length = path_length(item, shifts, INFINITY);
    return note(item,
                json_pack("{s[II] sf so sf sf sI}", "size", (json_int_t)motion->size[LAM_X],
                          (json_int_t)motion->size[LAM_Y], "pixel_size",
                          rounded(motion->pixel_angstrom[LAM_X], 6), "shifts", shifts, "motion",
                          rounded(length, 4), "local_motion",
                          rounded(motion->local_rms * item->pixel_angstrom, 4), "hot_pixels",
                          (json_int_t)motion->hot_pixels),
                err);
}

lam_status lam_item_note_fit(lam_item *item, const lam_ctf_params *params, const lam_ctf_fit *fit,
                             lam_error *err)
{
    const lam_defocus focus = fit->focus;
    const double pixel = item->result ? number_of(item, "pixel_size") : rounded(item->pixel_angstrom, 6);
    return note(item,
                json_pack("{sf sf sf sf so* sf sf}", "pixel_size", pixel, "defocus_u", rounded(focus.u, 2),
                          "defocus_v", rounded(focus.v, 2), "angle", rounded(focus.angle_deg, 3),
                          "phase_shift", params->fits_phase ? json_real(rounded(focus.phase_deg, 3)) : NULL,
                          "score", rounded(fit->score, 6), "resolution", rounded(fit->resolution, 3)),
                err);
}

/* ---- CTFFIND ---- */

lam_status lam_write_ctf_text(const char *path, const char *name, const lam_ctf_params *params,
                              const lam_item *items, int64_t count, lam_error *err)
{
    const lam_optics *optics = &params->optics;
    lam_draft draft = {0};
    bool has_rows = false;
    for (const lam_item *item = items; item < items + count; item++) {
        if (!item->result)
            continue;
        if (!has_rows)
            lam_draft_print(&draft,
                            "# Output from lamella " LAM_VERSION ", in the format of CTFFind version 4\n"
                            "# Input file: %s ; Number of micrographs: %" PRId64 "\n"
                            "# Pixel size: %.4f Angstroms ; acceleration voltage: %.1f keV ; spherical "
                            "aberration: %.2f mm ; "
                            "amplitude contrast: %.2f\n"
                            "# min. def.: %.1f Angstroms ; max. def.: %.1f Angstroms\n"
                            "# Columns: #1 - micrograph number; #2 - defocus 1 [Angstroms]; #3 - defocus 2; "
                            "#4 - azimuth of "
                            "astigmatism; #5 - additional phase shift [radians]; #6 - cross correlation; #7 "
                            "- spacing (in "
                            "Angstroms) up to which CTF rings were fit successfully\n",
                            name, count, number_of(item, "pixel_size"), optics->voltage_kv, optics->cs_mm,
                            optics->amplitude_contrast, params->defocus_range[0], params->defocus_range[1]);
        has_rows = true;
        lam_draft_print(&draft, "%.6f %.6f %.6f %.6f %.6f %.6f %.6f\n", (double)(item - items + 1),
                        number_of(item, "defocus_u"), number_of(item, "defocus_v"), number_of(item, "angle"),
                        number_of(item, "phase_shift") * LAM_DEGREE, number_of(item, "score"),
                        number_of(item, "resolution"));
    }
    return has_rows ? lam_draft_write(&draft, path, err) : LAM_OK;
}

/* ---- RELION ---- */

/* A STAR file holds a name's own bytes, whatever their encoding. */
static json_t *file_name(const char *path)
{
    return path ? json_string_nocheck(path) : NULL;
}

static json_t *unless_zero(int64_t value)
{
    return value ? json_integer(value) : NULL;
}

lam_status lam_write_shifts(const char *path, const lam_item *item, const lam_movie_notes *notes,
                            lam_error *err)
{
    const int64_t *size = item->volume.size;
    const json_t *shifts = json_object_get(item->result, "shifts");
    json_t *general = json_pack(
        "{sI sI sI so so* so* sf sf so* sf sf si so* so* si}", "rlnImageSizeX", (json_int_t)size[LAM_X],
        "rlnImageSizeY", (json_int_t)size[LAM_Y], "rlnImageSizeZ", (json_int_t)size[LAM_Z],
        "rlnMicrographMovieName", file_name(item->path), "rlnMicrographGainName", file_name(notes->gain),
        "rlnMicrographDefectFile", file_name(notes->defects), "rlnMicrographBinning",
        number_of(item, "pixel_size") / rounded(item->pixel_angstrom, 6), "rlnMicrographOriginalPixelSize",
        item->pixel_angstrom, "rlnMicrographDoseRate",
        item->frame_dose > 0 ? json_real(item->frame_dose) : NULL, "rlnMicrographPreExposure",
        item->prior_dose, "rlnVoltage", notes->voltage_kv, "rlnMicrographStartFrame", 1, "rlnEERUpsampling",
        unless_zero(item->eer_upsampling == 4 ? 3 : item->eer_upsampling), "rlnEERGrouping",
        unless_zero(item->eer_group), "rlnMotionModelVersion", 0);
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(shifts); i++)
        rows = lam_json_append(rows, json_pack("{si sf sf}", "rlnMicrographFrameNumber", (int)i + 1,
                                               "rlnMicrographShiftX", shift_of(shifts, i, LAM_X),
                                               "rlnMicrographShiftY", shift_of(shifts, i, LAM_Y)));
    return lam_star_write(path, json_pack("{so so}", "general", general, "global_shift", rows), err);
}

/* Items of one pixel size share a group. Gives its number, from 1, or 0 when out of memory. */
static int find_group(json_t *groups, const lam_item *item, const lam_optics *optics)
{
    json_t *group = json_pack(
        "{sf sf sf sf sf}", "rlnMicrographOriginalPixelSize", rounded(item->pixel_angstrom, 6),
        "rlnMicrographPixelSize", number_of(item, "pixel_size"), "rlnVoltage", optics->voltage_kv,
        "rlnSphericalAberration", optics->cs_mm, "rlnAmplitudeContrast", optics->amplitude_contrast);
    for (size_t i = 0;; i++) {
        lam_label name;
        lam_format(name.text, sizeof name.text, "opticsGroup%zu", i + 1);
        json_t *row = json_pack("{ss si}", "rlnOpticsGroupName", name.text, "rlnOpticsGroup", (int)i + 1);
        const bool has_failed = json_object_update(row, group) ||
                                (i == json_array_size(groups) && json_array_append(groups, row));
        const bool is_found = json_equal(row, json_array_get(groups, i));
        json_decref(row);
        if (has_failed || is_found) {
            json_decref(group);
            return has_failed ? 0 : (int)i + 1;
        }
    }
}

static json_t *motion_columns(const lam_batch *batch, const lam_item *item)
{
    const json_t *shifts = json_object_get(item->result, "shifts");
    const double total = path_length(item, shifts, INFINITY);
    const double early = item->frame_dose > 0 ? path_length(item, shifts, EARLY_DOSE) : 0;
    return json_pack("{so sf sf sf}", "rlnMicrographMetadata",
                     file_name(lam_item_path(batch, item, LAM_PRODUCT_SHIFTS).text), "rlnAccumMotionTotal",
                     total, "rlnAccumMotionEarly", early, "rlnAccumMotionLate", total - early);
}

static json_t *fit_columns(const lam_item *item)
{
    const double u = number_of(item, "defocus_u"), v = number_of(item, "defocus_v");
    return json_pack("{sf sf sf sf sf sf sO*}", "rlnDefocusU", u, "rlnDefocusV", v, "rlnCtfAstigmatism",
                     u - v, "rlnDefocusAngle", number_of(item, "angle"), "rlnCtfFigureOfMerit",
                     number_of(item, "score"), "rlnCtfMaxResolution", number_of(item, "resolution"),
                     "rlnPhaseShift", json_object_get(item->result, "phase_shift"));
}

static json_t *micrograph_row(const lam_batch *batch, const lam_item *item, int group)
{
    const bool is_sum = batch->products >> LAM_PRODUCT_SUM & 1;
    lam_name name = {""};
    if (item->section)
        lam_format(name.text, sizeof name.text, "%06" PRId64 "@", item->section);
    lam_append(name.text, sizeof name.text, "%s",
               is_sum ? lam_item_path(batch, item, LAM_PRODUCT_SUM).text : item->path);
    json_t *row = json_pack("{so si}", "rlnMicrographName", file_name(name.text), "rlnOpticsGroup", group);
    if (group && !(is_sum && json_object_update_new(row, motion_columns(batch, item))) &&
        !(json_object_get(item->result, "score") && json_object_update_new(row, fit_columns(item))))
        return row;
    json_decref(row);
    return NULL;
}

lam_status lam_write_micrographs(lam_batch *batch, const char *stem, const lam_optics *optics, lam_error *err)
{
    json_t *groups = json_array(), *rows = json_array();
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->state == LAM_ITEM_OK)
            rows = lam_json_append(rows, micrograph_row(batch, item, find_group(groups, item, optics)));
    json_t *blocks = json_pack("{so so}", "optics", groups, "micrographs", rows);
    if (blocks && json_array_size(rows) == 0) {
        json_decref(blocks);
        return LAM_OK;
    }
    const lam_name path = lam_batch_path(batch, stem, ".star");
    LAM_TRY(lam_star_write(path.text, blocks, err));
    return json_object_set_new(batch->written, "star", lam_json_text(path.text))
               ? lam_fail_memory(err, "a report")
               : LAM_OK;
}

/* ---- Pictures ---- */

lam_status lam_write_thumbnail(const char *path, const float *pixels, const int64_t size[2], lam_error *err)
{
    const int width = (int)size[LAM_X], height = (int)size[LAM_Y], count = width * height;
    double mean = 0, variance = 0;
    for (int i = 0; i < count; i++)
        mean += (double)pixels[i] / count;
    for (int i = 0; i < count; i++)
        variance += (pixels[i] - mean) * (pixels[i] - mean) / count;
    const double scale = variance > 0 ? 128 / (SHOWN_DEVIATIONS * sqrt(variance)) : 0;

    lam_picture picture;
    LAM_TRY(lam_picture_create(&picture, width, height, (lam_color){0}, err));
    for (int i = 0; i < count; i++) {
        const uint8_t grey = (uint8_t)fmin(fmax(128 + scale * (pixels[i] - mean), 0), 255);
        lam_picture_put(&picture, i % width, height - 1 - i / width, (lam_color){grey, grey, grey});
    }
    const lam_status status = lam_picture_write(&picture, path, err);
    free(picture.pixels);
    return status;
}
