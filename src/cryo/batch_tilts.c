/* A tilt series from the sums of the movies that an .mdoc names. Movies are matched by their stems, since
 * they are often converted after the session. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/json.h"
#include "cryo/batch_frames.h"
#include "io/side_file.h"

#define BAND_BYTES (1 << 20) /* that a thread copies at a time */
#define LEAST_DOSE 1e-9      /* weighs frames alike, but keeps the scale that a weighted sum has */
#define ANGLES_SUFFIX ".tlt"
#define DOSES_SUFFIX "_dose.txt"

static const lam_mdoc_tilt *find_tilt(const lam_mdoc *mdoc, const char *stem)
{
    for (const lam_mdoc_tilt *tilt = mdoc->tilts; tilt < mdoc->tilts + mdoc->count; tilt++)
        if (tilt->movie && strcmp(lam_stem(tilt->movie).text, stem) == 0)
            return tilt;
    return NULL;
}

static lam_item *find_item(const lam_batch *batch, const lam_mdoc_tilt *tilt)
{
    const lam_name stem = lam_stem(tilt->movie);
    for (lam_item *item = batch->items; item < batch->items + batch->count; item++)
        if (strcmp(item->stem, stem.text) == 0)
            return item;
    return NULL;
}

static lam_status check_names(const lam_frames *f, lam_error *err)
{
    for (const lam_mdoc_tilt *tilt = f->mdoc.tilts; tilt < f->mdoc.tilts + f->mdoc.count; tilt++) {
        if (!tilt->movie)
            return lam_fail(
                err, LAM_ERR_FORMAT,
                "%s: the tilt at %g degrees has no SubFramePath; give the .mdoc that was saved with "
                "the frames",
                f->mdoc_path, tilt->angle_deg);
        if (find_tilt(&f->mdoc, lam_stem(tilt->movie).text) != tilt)
            return lam_fail(err, LAM_ERR_FORMAT, "%s: names %s for two tilts; remove one of those sections",
                            f->mdoc_path, tilt->movie);
    }
    return LAM_OK;
}

lam_status lam_tilts_select(lam_batch *batch, lam_error *err)
{
    lam_frames *f = lam_frames_of(batch);
    const lam_mdoc *mdoc = &f->mdoc;
    LAM_TRY(lam_mdoc_read(f->mdoc_path, &f->mdoc, err));
    LAM_TRY(check_names(f, err));

    const int64_t given = batch->count;
    batch->count = 0;
    for (const lam_item *item = batch->items; item < batch->items + given; item++) {
        if (find_tilt(mdoc, item->stem)) {
            batch->items[batch->count++] = *item;
        } else {
            free(item->path);
            free(item->stem);
        }
    }
    if (batch->count == 0)
        return lam_fail(err, LAM_ERR_USAGE, "%s: names none of these movies, but others such as %s",
                        f->mdoc_path, mdoc->tilts->movie);
    if (batch->count < given)
        lam_notice(&batch->run->notices, "%s: leaving out %" PRId64 " of the movies, which it does not name",
                   f->mdoc_path, given - batch->count);
    if (fabs(mdoc->voltage_kv - f->ctf.optics.voltage_kv) > 1)
        lam_notice(&batch->run->notices, "%s: was recorded at %g kV, but --voltage is %g", f->mdoc_path,
                   mdoc->voltage_kv, f->ctf.optics.voltage_kv);

    for (const lam_mdoc_tilt *tilt = mdoc->tilts; tilt < mdoc->tilts + mdoc->count; tilt++) {
        if (find_item(batch, tilt))
            continue;
        LAM_TRY(lam_batch_add(batch, tilt->movie, err));
        lam_error_set(err, LAM_ERR_IO, "%s names it for %g degrees, but it is not among the movies given",
                      f->mdoc_path, tilt->angle_deg);
        LAM_TRY(lam_item_judge(batch, &batch->items[batch->count - 1], LAM_ERR_IO, err));
    }
    return LAM_OK;
}

static bool knows_doses(const lam_frames *f)
{
    return isnan(f->dose_per_frame) ? !isnan(f->mdoc.tilts->dose) : f->dose_per_frame > 0;
}

/* A movie that cannot be read has had its dose all the same. */
static double frames_before(const lam_batch *batch, const lam_mdoc_tilt *tilt, int64_t usual_frames)
{
    const lam_mdoc *mdoc = &lam_frames_of(batch)->mdoc;
    int64_t count = 0;
    for (const lam_mdoc_tilt *other = mdoc->tilts; other < mdoc->tilts + mdoc->count; other++) {
        const int64_t frames = other->order < tilt->order ? find_item(batch, other)->volume.size[LAM_Z] : -1;
        count += frames < 0 ? 0 : frames ? frames : usual_frames;
    }
    return (double)count;
}

lam_status lam_tilts_survey(lam_batch *batch, int64_t usual_frames, lam_error *err)
{
    const lam_frames *f = lam_frames_of(batch);
    const lam_item *first = NULL;
    for (const lam_mdoc_tilt *tilt = f->mdoc.tilts; tilt < f->mdoc.tilts + f->mdoc.count; tilt++) {
        lam_item *item = find_item(batch, tilt);
        if (item->state == LAM_ITEM_FAILED)
            continue;
        first = first ? first : item;
        if (fabs(item->pixel_angstrom / first->pixel_angstrom - 1) > 1e-4)
            return lam_fail(err, LAM_ERR_USAGE, "%s and %s differ in pixel size; give --pixel-size",
                            first->path, item->path);
        if (knows_doses(f) && isnan(f->dose_per_frame)) {
            item->frame_dose = fmax(tilt->dose / (double)item->volume.size[LAM_Z], LEAST_DOSE);
            item->prior_dose += tilt->prior_dose;
            if (tilt->dose == 0)
                lam_notice(
                    &batch->run->notices,
                    "%s: the tilt at %g degrees has a dose of 0, so its frames weigh alike; correct it, "
                    "or give --dose-per-frame",
                    f->mdoc_path, tilt->angle_deg);
        } else if (knows_doses(f)) {
            item->prior_dose += f->dose_per_frame * frames_before(batch, tilt, usual_frames);
        }
    }

    if (!knows_doses(f) && isnan(f->dose_per_frame))
        lam_notice(&batch->run->notices, "%s: records no doses; --dose-per-frame gives them", f->mdoc_path);

    /* Also those that this run will not write: an earlier series' must not pass for this one's. */
    const char *const *product = lam_product_suffixes;
    const char *const suffixes[] = {product[LAM_PRODUCT_SUM],
                                    product[LAM_PRODUCT_ODD],
                                    product[LAM_PRODUCT_EVEN],
                                    product[LAM_PRODUCT_CTF_TEXT],
                                    DOSES_SUFFIX,
                                    ANGLES_SUFFIX};
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++)
        LAM_TRY(lam_batch_expect(batch, lam_stem(f->mdoc_path).text, suffixes[i], err));
    return LAM_OK;
}

/* ---- Assembly ---- */

struct series {
    lam_batch *batch;
    lam_name stem;
    lam_item *sections; /* shallow copies of the items that have succeeded, by angle */
    double *angles;
    int64_t count;
    lam_product product; /* being stacked */
    lam_sink *sink;
};

static lam_status copy_bands(const struct series *s, lam_source *image, int64_t index, lam_error *err)
{
    const lam_volume *volume = &s->sink->volume;
    const int64_t *size = image->volume.size, row_bytes = size[LAM_X] * lam_dtype_bytes(volume->dtype);
    if (size[LAM_X] != volume->size[LAM_X] || size[LAM_Y] != volume->size[LAM_Y] ||
        image->volume.dtype != volume->dtype)
        return lam_fail(err, LAM_ERR_DATA, "%s: is not the sum that was written; remove it", image->name);
    const int64_t rows = lam_div_up(BAND_BYTES, row_bytes);
    void *band = malloc(rows * row_bytes);
    lam_status status = band ? LAM_OK : lam_fail_memory(err, "the tilt series");
    for (int64_t y = 0; !status && y < size[LAM_Y]; y += rows) {
        const lam_box box = {{0, y, 0}, {size[LAM_X], lam_min(y + rows, size[LAM_Y]), 1}};
        status = lam_source_read(image, box, band, err);
        if (!status)
            status = lam_sink_write(s->sink, lam_box_with(box, LAM_Z, index, index + 1), band, err);
    }
    free(band);
    return status;
}

static lam_status open_section(const struct series *s, int64_t index, lam_source **image, lam_error *err)
{
    return lam_source_open(lam_item_path(s->batch, &s->sections[index], s->product).text, NULL, image, err);
}

static lam_status copy_section(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    const struct series *s = context;
    if (atomic_load(s->batch->run->stop))
        return LAM_OK;
    lam_source *image;
    LAM_TRY(open_section(s, index, &image, err));
    const lam_status status = copy_bands(s, image, index, err);
    lam_source_close(image);
    return status;
}

static lam_name path_of(const struct series *s, const char *suffix)
{
    return lam_batch_path(s->batch, s->stem.text, suffix);
}

static lam_status write_stack(struct series *s, lam_error *err)
{
    lam_source *first;
    LAM_TRY(open_section(s, 0, &first, err));
    lam_volume volume = first->volume;
    lam_source_close(first);
    volume.size[LAM_Z] = s->count;
    const lam_name path = path_of(s, lam_product_suffixes[s->product]);
    LAM_TRY(lam_sink_create(path.text, &volume, &(lam_sink_params){0}, &s->sink, err));
    lam_status status = lam_batch_share(s->batch, s->count, copy_section, s, err);
    if (!status)
        status = lam_sink_commit(s->sink, err);
    lam_sink_close(s->sink, false);
    return status;
}

static lam_status write_tables(const struct series *s, lam_error *err)
{
    const lam_frames *f = lam_frames_of(s->batch);
    lam_draft draft = {0};
    for (int64_t i = 0; i < s->count; i++)
        lam_draft_print(&draft, "%.4f\n", s->angles[i]);
    LAM_TRY(lam_draft_write(&draft, path_of(s, ANGLES_SUFFIX).text, err));
    if (knows_doses(f)) {
        for (const lam_item *item = s->sections; item < s->sections + s->count; item++)
            lam_draft_print(&draft, "%.6f %.6f\n", item->prior_dose,
                            item->frame_dose * (double)item->volume.size[LAM_Z]);
        LAM_TRY(lam_draft_write(&draft, path_of(s, DOSES_SUFFIX).text, err));
    }
    if (f->skips_ctf)
        return LAM_OK;
    return lam_write_ctf_text(path_of(s, lam_product_suffixes[LAM_PRODUCT_CTF_TEXT]).text,
                              path_of(s, lam_product_suffixes[LAM_PRODUCT_SUM]).text, &f->ctf, s->sections,
                              s->count, err);
}

/* Equal angles keep the file's order. */
static void insert_section(struct series *s, const lam_item *item, double angle)
{
    int64_t at = s->count++;
    for (; at > 0 && s->angles[at - 1] > angle; at--) {
        s->sections[at] = s->sections[at - 1];
        s->angles[at] = s->angles[at - 1];
    }
    s->sections[at] = *item;
    s->angles[at] = angle;
}

static lam_status report_series(const struct series *s, json_t *missing, lam_error *err)
{
    json_t *angles = json_array(), *movies = json_array();
    for (int64_t i = 0; i < s->count; i++) {
        angles = lam_json_append(angles, json_real(s->angles[i]));
        movies = lam_json_append(movies, lam_json_text(s->sections[i].path));
    }
    json_t *series = json_pack("{so so so sO}", "stack",
                               lam_json_text(path_of(s, lam_product_suffixes[LAM_PRODUCT_SUM]).text),
                               "angles", angles, "files", movies, "missing_angles", missing);
    return json_object_set_new(s->batch->written, "series", series) ? lam_fail_memory(err, "a report")
                                                                    : LAM_OK;
}

static lam_status assemble(struct series *s, json_t *missing, lam_error *err)
{
    const lam_mdoc *mdoc = &lam_frames_of(s->batch)->mdoc;
    char gaps[512] = "";
    for (const lam_mdoc_tilt *tilt = mdoc->tilts; tilt < mdoc->tilts + mdoc->count; tilt++) {
        const lam_item *item = find_item(s->batch, tilt);
        if (item->state == LAM_ITEM_OK)
            insert_section(s, item, tilt->angle_deg);
        else if (json_array_append_new(missing, json_real(tilt->angle_deg)))
            return lam_fail_memory(err, "a report");
        else
            lam_append(gaps, sizeof gaps, "%s%g", *gaps ? ", " : "", tilt->angle_deg);
    }
    if (s->count == 0)
        return LAM_OK;

    LAM_TRY(write_tables(s, err));
    for (s->product = LAM_PRODUCT_ODD; s->product <= LAM_PRODUCT_SUM; s->product++)
        if (s->batch->products >> s->product & 1)
            LAM_TRY(write_stack(s, err));
    if (*gaps)
        lam_notice(&s->batch->run->notices,
                   "%s: has %" PRId64 " of %" PRId64 " tilts, and lacks those at %s degrees",
                   path_of(s, lam_product_suffixes[LAM_PRODUCT_SUM]).text, s->count, mdoc->count, gaps);
    return report_series(s, missing, err);
}

lam_status lam_tilts_assemble(lam_batch *batch, lam_error *err)
{
    const lam_frames *f = lam_frames_of(batch);
    struct series s = {.batch = batch,
                       .stem = lam_stem(f->mdoc_path),
                       .sections = calloc(f->mdoc.count, sizeof *s.sections),
                       .angles = calloc(f->mdoc.count, sizeof *s.angles)};
    json_t *missing = json_array();
    const lam_status status = s.sections && s.angles && missing ? assemble(&s, missing, err)
                                                                : lam_fail_memory(err, "the tilt series");
    json_decref(missing);
    free(s.sections);
    free(s.angles);
    return status;
}
