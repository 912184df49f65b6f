/* NXtomo, and NeXus files that merely resemble it. No path is fixed, and many files declare no definition, so
 * a scan is known by the names of its datasets: frames that have an image_key or a rotation_angle near them.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/hdf5_field.h"
#include "io/hdf5_find.h"
#include "io/scan_format.h"
#include "io/text_file.h"

/* One name of a dataset of numbers. */
struct entry {
    char *path;
    const char *leaf;
    uint64_t identity;
    int rank;
    hsize_t length; /* of its first dimension */
};

struct index {
    struct entry *entries;
    int64_t count;
    bool is_out_of_memory;
};

static void add_entry(void *user, const char *path, hid_t dataset)
{
    struct index *index = user;
    hsize_t shape[H5S_MAX_RANK] = {1};
    const int rank = lam_hdf5_shape(dataset, shape);
    if (rank < 0 || strlen(path) >= LAM_SCAN_MAX_PATH || index->is_out_of_memory)
        return;
    struct entry *entries = lam_grow(index->entries, index->count, sizeof *entries);
    char *copy = entries ? strdup(path) : NULL;
    index->entries = entries ? entries : index->entries;
    index->is_out_of_memory = !copy;
    if (copy)
        entries[index->count++] =
            (struct entry){copy, strrchr(copy, '/') + 1, lam_hdf5_identity(dataset), rank, shape[0]};
}

/* How many groups the two paths share; or -1 if they lie in different entries. */
static int kinship(const char *a, const char *b)
{
    int shared = 0;
    size_t i = 1;
    for (; a[i] && a[i] == b[i]; i++)
        shared += a[i] == '/';
    return shared || !strchr(a + 1, '/') || !strchr(b + 1, '/') ? shared : -1;
}

/* Of the paths that end in `ending`, the one nearest to the frames; or "". */
static const char *nearest(const struct index *index, const struct entry *frames, const char *ending)
{
    const char *best = "";
    int most = -1;
    for (const struct entry *entry = index->entries; entry < index->entries + index->count; entry++) {
        const size_t length = strlen(entry->path), wanted = strlen(ending);
        if (length >= wanted && !strcmp(entry->path + length - wanted, ending) &&
            kinship(entry->path, frames->path) > most) {
            best = entry->path;
            most = kinship(entry->path, frames->path);
        }
    }
    return best;
}

static const char *nearest_either(const struct index *index, const struct entry *frames, const char *ending,
                                  const char *otherwise)
{
    const char *path = nearest(index, frames, ending);
    return *path ? path : nearest(index, frames, otherwise);
}

static int merit_as_frames(const struct index *index, const struct entry *entry)
{
    const char *keys = entry->rank < 3 ? "" : nearest(index, entry, "/image_key");
    if (entry->rank < 3 || !(*keys || *nearest(index, entry, "/rotation_angle")))
        return 0;
    const size_t group = entry->leaf - entry->path;
    const bool is_beside_keys = !strncmp(keys, entry->path, group) && !strchr(keys + group, '/');
    return 1 + is_beside_keys + 2 * !strcmp(entry->leaf, "data");
}

/* Chooses among the first `count` entries, and only those of that `identity` unless it is 0. */
static lam_status choose_frames(const struct index *index, int64_t count, uint64_t identity, const char *name,
                                const struct entry **out, lam_error *err)
{
    const struct entry *best = NULL, *rival = NULL;
    int most = 0;
    for (const struct entry *entry = index->entries; entry < index->entries + count; entry++) {
        const int merit = identity && entry->identity != identity ? 0 : merit_as_frames(index, entry);
        if (merit > most) {
            best = entry;
            rival = NULL;
            most = merit;
        } else if (best && merit == most && entry->identity != best->identity && !rival) {
            rival = entry;
        }
    }
    /* A dataset of another name that stands apart is likelier a result than the frames. */
    *out = identity || most > 1 ? best : NULL;
    if (!*out || !rival)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT, "%s: holds several scans; name one, such as %s:%s or %s:%s", name,
                    name, best->path, name, rival->path);
}

/* Beamlines name the angles after their motor, and keep what was asked of it beside what it did. */
static const char *guess_angles(const struct index *index, const struct entry *frames)
{
    const char *best = "";
    int most = 0;
    for (const struct entry *entry = index->entries; entry < index->entries + index->count; entry++) {
        const char *path = entry->path;
        if (entry->rank != 1 || entry->length != frames->length || kinship(path, frames->path) < 0 ||
            !lam_text_has_word(path, "theta rot rotation angle angles omega") ||
            lam_text_has_word(entry->leaf, "time timestamp timestamps speed velocity"))
            continue;
        const int merit =
            1 + 2 * kinship(path, frames->path) + !lam_text_has_word(entry->leaf, "set demand min max");
        best = merit > most ? path : best;
        most = (int)lam_max(most, merit);
    }
    return best;
}

static void describe(hid_t file, const struct index *index, const struct entry *frames, const char *name,
                     const lam_scan_params *params, lam_scan_contents *found)
{
    const lam_notices *notices = &params->source.notices;
    const char *angles = nearest(index, frames, "/rotation_angle");
    if (!*angles && !params->angles && !params->needs_no_angles && *(angles = guess_angles(index, frames)))
        lam_notice(notices, "%s: has no rotation_angle, so the angles are taken from %s", name, angles);
    found->format = "nexus";
    lam_format(found->data, sizeof found->data, "%s", frames->path);
    lam_format(found->angles, sizeof found->angles, "%s", angles);
    /* The first tells frames for alignment from projections. */
    lam_format(found->keys, sizeof found->keys, "%s",
               nearest_either(index, frames, "/image_key_control", "/image_key"));

    /* Where the sample has a pixel size, the detector's is that before the lens. */
    lam_scan_geometry *geometry = &found->geometry;
    const char *width = nearest_either(index, frames, "/sample/x_pixel_size", "/x_pixel_size");
    const char *height = nearest_either(index, frames, "/sample/y_pixel_size", "/y_pixel_size");
    geometry->pixel_mm[0] = lam_scan_millimetres(file, width, NULL, notices);
    geometry->pixel_mm[1] = lam_scan_millimetres(file, *height ? height : width, NULL, &(lam_notices){0});
    geometry->propagation_mm = lam_scan_millimetres(
        file, nearest_either(index, frames, "/propagation_distance", "/detector/distance"), NULL,
        &(lam_notices){0});
    geometry->energy_kev =
        lam_scan_kev(file, nearest_either(index, frames, "/incident_energy", "/monochromator/energy"));
    geometry->center[0] =
        lam_hdf5_quantity_at(file, nearest(index, frames, "/x_rotation_axis_pixel_position")).value;
}

lam_status lam_nexus_find(hid_t file, const lam_path *path, const lam_scan_params *params,
                          lam_scan_contents *found, lam_error *err)
{
    char start[LAM_SCAN_MAX_PATH];
    lam_format(start, sizeof start, "/%s", path->dataset ? path->dataset + strspn(path->dataset, "/") : "");
    const hid_t named = lam_h5.Oopen(file, start, H5P_DEFAULT);
    if (named < 0)
        return LAM_OK;
    const uint64_t identity = lam_h5.Iget_type(named) == H5I_DATASET ? lam_hdf5_identity(named) : 0;
    lam_hdf5_drop(named);

    /* The frames lie in the group that was named; the rest may lie outside it. */
    struct index index = {0};
    lam_status status = lam_hdf5_visit(file, identity ? "/" : start, add_entry, &index, err);
    const int64_t candidates = index.count;
    if (!status && !identity && start[1])
        status = lam_hdf5_visit(file, "/", add_entry, &index, err);
    if (!status && index.is_out_of_memory)
        status = lam_fail_memory(err, "a list of datasets");
    const struct entry *frames = NULL;
    if (!status)
        status = choose_frames(&index, candidates, identity, path->file, &frames, err);
    if (!status && frames)
        describe(file, &index, frames, path->file, params, found);
    for (int64_t i = 0; i < index.count; i++)
        free(index.entries[i].path);
    free(index.entries);
    return status;
}
