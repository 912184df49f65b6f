#include "io/scan.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/numbers.h"
#include "io/reader.h"
#include "io/restack.h"
#include "io/scan_format.h"
#include "io/text_file.h"

enum key {
    PROJECTION,
    FLAT,
    DARK,
    NEITHER,
};

enum {
    MAX_RETURNS = 12,    /* frames taken after the scan, to see whether the sample moved */
    REFERENCE_SHARE = 8, /* flats, and darks, may cache this much less than the frames */
};

struct scan {
    lam_scan public;
    bool owns_frames;
};

/* What lasts only while a scan is opened. */
struct opening {
    lam_scan *scan;
    lam_scan_params params;
    lam_scan_contents found;
    lam_path path; /* `whole` is the scan's name; `file` is empty unless it is an HDF5 file */
    int axis;      /* along which the frames follow each other */
    int64_t frame_count;
    uint8_t *keys;   /* for each frame */
    lam_pick *picks; /* room for as many */
};

/* Spells out a name that may be a dataset in the scan's own file. `given` wins over `own`. NULL for neither.
 */
static const char *full_name(const struct opening *self, const char *given, const char *own,
                             char name[PATH_MAX])
{
    lam_path path;
    struct stat found;
    if (given && (!self->path.file[0] || given[0] != '/' || lam_path_split(given, &path, NULL) ||
                  path.dataset || stat(given, &found) == 0))
        return given;
    lam_format(name, PATH_MAX, "%s:%s", self->path.file, given ? given : own);
    return given || *own ? name : NULL;
}

static lam_status read_keys(struct opening *self, lam_error *err)
{
    self->keys = calloc(self->frame_count, 1);
    self->picks = calloc(self->frame_count, sizeof *self->picks);
    if (!self->keys || !self->picks)
        return lam_fail_memory(err, "a list of frames");
    char buffer[PATH_MAX];
    const char *name = full_name(self, self->params.keys, self->found.keys, buffer);
    if (!name)
        return LAM_OK;

    lam_numbers keys;
    LAM_TRY(lam_numbers_read_rows(name, 1, &keys, err));
    lam_status status = LAM_OK;
    if (keys.rows != self->frame_count)
        status =
            lam_fail(err, LAM_ERR_FORMAT,
                     "%s: has %" PRId64 " keys for %" PRId64 " frames; check that the scan finished, or name "
                     "others with --keys",
                     name, keys.rows, self->frame_count);
    for (int64_t i = 0; i < keys.rows && !status; i++) {
        const double key = keys.values[i];
        if (key >= -1 && key <= NEITHER && key == floor(key))
            self->keys[i] = key < 0 ? NEITHER : (uint8_t)key;
        else
            status =
                lam_fail(err, LAM_ERR_FORMAT,
                         "%s: frame %" PRId64 " has the key %g; keys are 0 (projection), 1 (flat), 2 (dark) "
                         "and 3 (invalid)",
                         name, i, key);
    }
    free(keys.values);
    return status;
}

static lam_status count_views(struct opening *self, lam_error *err)
{
    lam_scan *scan = self->scan;
    for (int64_t frame = 0; frame < self->frame_count; frame++)
        if (self->keys[frame] == PROJECTION)
            self->picks[scan->views++].index = frame;
    if (scan->views)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: by its keys none of its %" PRId64 " frames is a projection; "
                    "name the scan that belongs to these flats or darks",
                    self->path.whole, self->frame_count);
}

/* Leaves out the last few views if, after a steady sweep, they go back into it. */
static void drop_returns(struct opening *self)
{
    lam_scan *scan = self->scan;
    const double *angles = scan->angles_deg;
    const int64_t middle = scan->views / 2;
    const double step = (angles[middle] - angles[0]) / (double)lam_max(middle, 1);
    int64_t end = 1;
    while (step != 0 && end < scan->views && (angles[end] - angles[end - 1]) / step > -0.5)
        end++;
    const int64_t returns = scan->views - end;
    if (returns == 0 || returns > lam_min(MAX_RETURNS, scan->views / 8))
        return;
    for (int64_t i = end; i < scan->views; i++)
        if ((angles[i] - angles[0]) / step < -0.5 || (angles[i] - angles[end - 1]) / step > 0.5)
            return;
    lam_notice(&self->params.source.notices,
               "%s: the last %" PRId64
               " projections return to earlier angles, as for alignment, and are left out",
               self->path.whole, returns);
    while (scan->views > end)
        self->keys[self->picks[--scan->views].index] = NEITHER;
}

/* The list may have an angle for every frame, or for the views alone. */
static lam_status read_angles(struct opening *self, const char *name, lam_error *err)
{
    lam_scan *scan = self->scan;
    lam_numbers angles;
    LAM_TRY(lam_numbers_read_frame_angles(name, &self->params.source.notices, &angles, err));
    scan->angles_deg = angles.values;
    if (angles.rows != scan->views && angles.rows != self->frame_count) {
        const int64_t other = scan->is_sinogram ? 0 : scan->rows;
        return lam_fail(err, LAM_ERR_FORMAT, "%s: has %" PRId64 " angles, but %s has %" PRId64 " views; %s",
                        name, angles.rows, self->path.whole, scan->views,
                        angles.rows == other ? "if its rows are the views, add --sinogram"
                                             : "give one angle for each view with --angles");
    }
    for (int64_t view = 0; view < scan->views; view++) {
        angles.values[view] = angles.values[angles.rows == scan->views ? view : self->picks[view].index];
        if (isnan(angles.values[view]))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: the angle of view %" PRId64 " is not finite; give others with --angles",
                            name, view);
    }
    if (!self->params.angles && self->found.keys[0])
        drop_returns(self);
    return LAM_OK;
}

static lam_status find_angles(struct opening *self, lam_error *err)
{
    lam_scan *scan = self->scan;
    char buffer[PATH_MAX];
    const char *name = full_name(self, self->params.angles, self->found.angles, buffer);
    if (name)
        return read_angles(self, name, err);
    double first = self->found.first_deg, step = self->found.step_deg;
    if (!isfinite(first + step) || step == 0) {
        if (!self->found.assumes_half_turn)
            return LAM_OK;
        lam_notice(&self->params.source.notices,
                   "%s: has no angles, so 0 to 180 degrees inclusive are assumed; give others with --angles",
                   self->path.whole);
        first = 0;
        step = 180 / (double)lam_max(1, scan->views - 1);
    }
    scan->angles_deg = malloc(scan->views * sizeof *scan->angles_deg);
    if (!scan->angles_deg)
        return lam_fail_memory(err, "a list of angles");
    for (int64_t view = 0; view < scan->views; view++)
        scan->angles_deg[view] = first + step * (double)view;
    return LAM_OK;
}

/* Takes the group's frames over, also after a failure. */
static lam_status add_group(lam_scan_groups *groups, lam_scan_group group, lam_error *err)
{
    lam_scan_group *list = lam_grow(groups->list, groups->count, sizeof *list);
    if (!list) {
        lam_source_close(group.frames);
        return lam_fail_memory(err, "a list of frames");
    }
    groups->list = list;
    list[groups->count++] = group;
    return LAM_OK;
}

static void release_groups(lam_scan_groups *groups)
{
    for (int64_t i = 0; i < groups->count; i++)
        lam_source_close(groups->list[i].frames);
    free(groups->list);
    *groups = (lam_scan_groups){0};
}

/* A group for each stretch between projections that has frames with this key. */
static lam_status add_keyed_groups(struct opening *self, enum key key, lam_scan_groups *groups,
                                   lam_error *err)
{
    lam_scan *scan = self->scan;
    lam_restack_params stack = {scan->frames->name, &scan->frames, 1, false, self->axis, self->picks};
    for (int64_t frame = 0, views = 0; frame <= self->frame_count; frame++) {
        if (frame < self->frame_count && self->keys[frame] != PROJECTION) {
            self->picks[stack.count].index = frame;
            stack.count += self->keys[frame] == key;
            continue;
        }
        if (stack.count) {
            lam_scan_group group = {.is_sinogram = scan->is_sinogram, .position = views};
            LAM_TRY(lam_restack(&stack, &group.frames, err));
            LAM_TRY(add_group(groups, group, err));
        }
        stack.count = 0;
        views++;
    }
    return LAM_OK;
}

static lam_status add_filed_group(const struct opening *self, const char *name, lam_scan_groups *groups,
                                  lam_error *err)
{
    const lam_scan *scan = self->scan;
    const lam_source_params *given = &self->params.source;
    const lam_source_params params = {.cache_bytes = lam_div_up(given->cache_bytes, REFERENCE_SHARE),
                                      .scratch_dir = given->scratch_dir,
                                      .notices = given->notices,
                                      .byte_sign = given->byte_sign,
                                      .reads_along_y = given->reads_along_y};
    lam_source *frames;
    LAM_TRY(lam_source_open(name, &params, &frames, err));
    const int64_t *size = frames->volume.size;
    const bool is_sinogram = scan->is_sinogram && size[LAM_Z] == scan->rows;
    LAM_TRY(add_group(groups, (lam_scan_group){frames, .is_sinogram = is_sinogram}, err));
    if (size[LAM_X] == scan->columns && (is_sinogram || size[LAM_Y] == scan->rows))
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: is %" PRId64 " x %" PRId64 ", but the projections of %s are %" PRId64 " x %" PRId64
                    "; give flats and darks of the same size, or a number",
                    name, size[LAM_X], size[LAM_Y], self->path.whole, scan->columns, scan->rows);
}

/* Some scanners write a frame of zeros where they took none. */
static lam_status is_placeholder(const lam_scan *scan, const lam_scan_group *group, bool *is_zero,
                                 lam_error *err)
{
    const lam_volume *volume = &group->frames->volume;
    const int64_t bytes = scan->columns * scan->rows * lam_dtype_bytes(volume->dtype);
    *is_zero = false;
    if (volume->size[group->is_sinogram ? LAM_Y : LAM_Z] > 1)
        return LAM_OK;
    char *frame = malloc(bytes);
    if (!frame)
        return lam_fail_memory(err, "a frame");
    const lam_status status = lam_source_read(group->frames, lam_box_of(volume->size), frame, err);
    *is_zero = !status && !frame[0] && !memcmp(frame, frame + 1, bytes - 1);
    free(frame);
    return status;
}

static lam_status find_groups(struct opening *self, enum key key, const char *given,
                              const lam_scan_reference *own, lam_scan_groups *groups, lam_error *err)
{
    char buffer[PATH_MAX];
    const char *name = full_name(self, given, own->dataset, buffer);
    /* Not "60,000", which may be either. */
    const double constant = !given ? own->constant : strchr(given, ',') ? NAN : lam_text_number(given);
    if (name && (!given || isnan(constant))) {
        LAM_TRY(add_filed_group(self, name, groups, err));
        bool is_zero = false;
        if (!given)
            LAM_TRY(is_placeholder(self->scan, groups->list, &is_zero, err));
        if (!is_zero)
            return LAM_OK;
        release_groups(groups);
    } else if (!given) {
        LAM_TRY(add_keyed_groups(self, key, groups, err));
    }
    if (groups->count || !isfinite(constant) || (!given && constant <= 0))
        return LAM_OK;
    return add_group(groups, (lam_scan_group){.constant = constant}, err);
}

static lam_status find_references(struct opening *self, lam_error *err)
{
    lam_scan *scan = self->scan;
    const lam_scan_params *params = &self->params;
    LAM_TRY(find_groups(self, FLAT, params->flat, &self->found.flat, &scan->flats, err));
    LAM_TRY(find_groups(self, DARK, params->dark, &self->found.dark, &scan->darks, err));
    scan->is_raw = scan->flats.count > 0;
    if (!scan->is_raw && (params->dark || scan->darks.count))
        return lam_fail(err, params->dark ? LAM_ERR_USAGE : LAM_ERR_FORMAT,
                        "%s: has darks but no flats; give the open beam with --flat, as a file or a number",
                        self->path.whole);
    if (!scan->is_raw && scan->frames->stored_dtype[0] != 'f')
        lam_notice(
            &params->source.notices,
            "%s: has no flats, so its integers are taken as line integrals; if they are counts, give --flat",
            self->path.whole);
    const lam_scan_group *flat = scan->flats.list, *dark = scan->darks.list;
    const double floor = dark && !dark->frames ? dark->constant : 0;
    if (flat && !flat->frames && flat->constant <= floor)
        return lam_fail(err, LAM_ERR_USAGE,
                        "the flat, %g, must be above the dark, %g; check --flat and --dark", flat->constant,
                        floor);
    return LAM_OK;
}

static lam_status pick_projections(struct opening *self, lam_error *err)
{
    lam_scan *scan = self->scan;
    scan->views = 0;
    LAM_TRY(count_views(self, err));
    lam_source *parts[3] = {scan->frames};
    lam_restack_params stack = {self->path.whole, parts, 1, false, self->axis, self->picks, scan->views};
    uint64_t hash = lam_hash(0, self->keys, self->frame_count);
    const lam_scan_groups *kinds[] = {&scan->flats, &scan->darks};
    for (int i = 0; i < 2; i++) {
        const lam_scan_group *first = kinds[i]->list; /* any others come from the scan's own frames */
        if (first && first->frames)
            parts[stack.part_count++] = first->frames;
        if (first)
            hash = lam_hash(hash + i, &first->constant, sizeof first->constant);
    }
    if (scan->angles_deg)
        hash = lam_hash(hash, scan->angles_deg, scan->views * sizeof *scan->angles_deg);
    LAM_TRY(lam_restack(&stack, &scan->projections, err));
    if (scan->projections->stamp[0])
        lam_source_stamp(scan->projections, hash);
    return LAM_OK;
}

static lam_status assemble(struct opening *self, lam_error *err)
{
    lam_scan *scan = self->scan;
    const int64_t *size = scan->frames->volume.size;
    scan->format = self->found.format;
    scan->geometry = self->found.geometry;
    scan->is_sinogram = self->params.is_sinogram || self->found.is_sinogram;
    self->axis = scan->is_sinogram ? LAM_Y : LAM_Z;
    self->frame_count = size[self->axis];
    scan->columns = size[LAM_X];
    scan->rows = size[scan->is_sinogram ? LAM_Z : LAM_Y];
    LAM_TRY(read_keys(self, err));
    LAM_TRY(count_views(self, err));
    if (!self->params.needs_no_angles)
        LAM_TRY(find_angles(self, err));
    LAM_TRY(find_references(self, err));
    return pick_projections(self, err);
}

static lam_status find_in_hdf5(struct opening *self, lam_error *err)
{
    LAM_TRY(lam_hdf5_load(self->path.file, err));
    lam_hdf5_enter();
    const hid_t file = lam_h5.Fopen(self->path.file, H5F_ACC_RDONLY, H5P_DEFAULT);
    lam_status status = file < 0 ? lam_hdf5_fail(err, self->path.file, "open") : LAM_OK;
    if (!status)
        lam_dxchange_find(file, &self->path, &self->params, &self->found);
    if (!status && !self->found.format)
        status = lam_nexus_find(file, &self->path, &self->params, &self->found, err);
    lam_hdf5_drop(file);
    lam_hdf5_leave();
    return status;
}

static lam_status open_frames(struct opening *self, const char *path, lam_error *err)
{
    LAM_TRY(lam_path_split(path, &self->path, err));
    self->params.source.reads_along_y = !self->params.is_sinogram;
    /* What is no file, or does not open, is left to lam_source_open(). */
    lam_file file;
    lam_status status = LAM_OK;
    const bool is_file = lam_file_open(&file, self->path.file, NULL) == LAM_OK;
    const bool is_hdf5 = is_file && lam_hdf5_recognise(&file);
    if (is_hdf5)
        status = find_in_hdf5(self, err);
    else if (is_file && lam_path_has_extension(path, LAM_NIKON_EXTENSION))
        status = lam_nikon_find(&file, &self->params, &self->found, err);
    lam_file_close(&file);
    if (!is_hdf5)
        self->path.file[0] = '\0';
    self->scan->frames = self->found.frames;
    if (status || self->scan->frames)
        return status;

    char buffer[PATH_MAX];
    const char *data = full_name(self, NULL, self->found.data, buffer);
    self->params.source.reads_along_y &= !self->found.is_sinogram;
    return lam_source_open(data ? data : path, &self->params.source, &self->scan->frames, err);
}

static lam_status open_scan(const char *name, lam_source *frames, const lam_scan_params *params,
                            lam_scan **out, lam_error *err)
{
    *out = NULL;
    struct scan *scan = calloc(1, sizeof *scan);
    if (!scan)
        return lam_fail_memory(err, "the input");
    scan->public.frames = frames;
    scan->owns_frames = !frames;
    struct opening opening = {.scan = &scan->public, .found = lam_scan_no_contents(), .path.whole = name};
    if (params)
        opening.params = *params;
    lam_status status = frames ? LAM_OK : open_frames(&opening, name, err);
    if (!status)
        status = assemble(&opening, err);
    free(opening.keys);
    free(opening.picks);
    if (status)
        lam_scan_close(&scan->public);
    else
        *out = &scan->public;
    return status;
}

lam_status lam_scan_open(const char *path, const lam_scan_params *params, lam_scan **out, lam_error *err)
{
    return open_scan(path, NULL, params, out, err);
}

lam_status lam_scan_open_source(lam_source *frames, const lam_scan_params *params, lam_scan **out,
                                lam_error *err)
{
    return open_scan(frames->name, frames, params, out, err);
}

void lam_scan_close(lam_scan *scan)
{
    if (!scan)
        return;
    lam_source_close(scan->projections);
    release_groups(&scan->flats);
    release_groups(&scan->darks);
    if (((struct scan *)scan)->owns_frames)
        lam_source_close(scan->frames);
    free(scan->angles_deg);
    free(scan);
}
