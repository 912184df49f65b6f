/* The movies' way through the workers. Each worker goes in rounds: one thread decodes a movie while another
 * aligns the one before. Further threads fit and write what comes out, each with a harvest of its own. */
#include <stdlib.h>
#include <string.h>

#include "cryo/batch_frames.h"
#include "io/file.h"
#include "io/loan.h"

#define THUMBNAIL_SIDE 512
#define MOST_HARVESTS 8  /* a fit takes several times as long as a GPU needs for a small movie */
#define SPECTRUM_SHARE 8 /* of a budget that is short, the spectrum gets this part */

/* What is left of a movie once the device is done with it. The images are by product, from the odd one on. */
typedef struct harvest {
    lam_batch *batch;
    bool is_full; /* it is then its thread's to empty */
    lam_item *item;
    lam_volume volume;
    float *images[3];
    int64_t room; /* in pixels, of each */
    int64_t thumbnail_size[2];
    float *thumbnail;
    lam_spectrum spectrum;
    lam_ctf_fit fit;
} harvest;

typedef struct passage {
    lam_item *item;
    lam_source *frames;
    int slot;
} passage;

typedef struct line {
    lam_batch *batch;
    lam_worker *worker;
    lam_team *stages;
    lam_motion *motion;
    const lam_item *model; /* the movie that `motion` was made for */
    int64_t spectrum_bytes;

    passage loading, aligning;
    harvest harvests[MOST_HARVESTS], *filling;

    pthread_mutex_t lock; /* over what follows, and which harvests are full */
    pthread_cond_t changed;
    bool has_ended; /* no more harvests will be filled */
} line;

/* ---- Memory ---- */

static lam_motion_params motion_params(const lam_frames *f, const lam_item *item)
{
    const int64_t *size = item->volume.size;
    return (lam_motion_params){
        .size = {size[LAM_X], size[LAM_Y], size[LAM_Z]},
        .dtype = item->volume.dtype,
        .row_grain = item->eer_group ? size[LAM_Y] : 0,
        .gain = f->gain,
        .defects = f->defects,
        .pixel_angstrom = item->pixel_angstrom,
        .voltage_kv = f->ctf.optics.voltage_kv,
        .frame_dose = item->frame_dose,
        .binning = f->binning,
        .is_rigid = f->is_rigid,
        .has_halves = f->has_halves,
        .thumbnail_side = THUMBNAIL_SIDE,
    };
}

static bool share_params(const lam_item *a, const lam_item *b)
{
    return memcmp(a->volume.size, b->volume.size, sizeof a->volume.size) == 0 &&
           a->volume.dtype == b->volume.dtype && a->eer_group == b->eer_group &&
           a->pixel_angstrom == b->pixel_angstrom && (a->frame_dose > 0) == (b->frame_dose > 0);
}

/* Never smaller than the sum. */
static lam_micrograph outline_of_sum(const lam_frames *f, const lam_item *item)
{
    lam_micrograph image = {0};
    for (int axis = 0; axis < 2; axis++) {
        image.size[axis] = (int64_t)ceil((double)item->volume.size[axis] / f->binning);
        image.pixel_angstrom[axis] = item->pixel_angstrom * f->binning;
    }
    return image;
}

typedef struct shares {
    int64_t least, motion, spectrum;
} shares;

static shares share_budget(const lam_batch *batch, const lam_item *item, const lam_device_info *device)
{
    const lam_frames *f = lam_frames_of(batch);
    const lam_motion_params params = motion_params(f, item);
    const lam_micrograph sum = outline_of_sum(f, item);
    const int64_t budget = batch->run->budget.device_bytes;
    int64_t least, most, spectrum_least = 0, spectrum_most = 0;
    lam_motion_needs(&params, device, &least, &most);
    if (!f->skips_ctf)
        lam_spectrum_needs(&f->ctf, &sum, device, &spectrum_least, &spectrum_most);
    const int64_t spare = lam_max(budget - most, (budget - least) / SPECTRUM_SHARE);
    const int64_t spectrum = lam_clamp(spare, spectrum_least, spectrum_most);
    return (shares){least + spectrum_least, lam_min(budget - spectrum, most), spectrum};
}

lam_status lam_frames_plan(lam_batch *batch, lam_error *err)
{
    lam_frames *f = lam_frames_of(batch);
    const lam_budget *budget = &batch->run->budget;
    const lam_item *last = NULL;
    int64_t needed = 0, pixels = 0;
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++) {
        if (item->state != LAM_ITEM_PENDING)
            continue;
        if (f->gain && !f->gain_witnesses[1])
            f->gain_witnesses[last != NULL] = item;
        for (int i = 0; i < budget->workers && !(last && share_params(last, item)); i++) {
            const shares bytes = share_budget(batch, item, &budget->devices[i]);
            needed = lam_max(needed, bytes.least);
            batch->device_bytes = lam_max(batch->device_bytes, bytes.motion + bytes.spectrum);
        }
        const lam_micrograph sum = outline_of_sum(f, item);
        pixels = lam_max(pixels, sum.size[LAM_X] * sum.size[LAM_Y]);
        last = item;
    }
    if (needed > budget->device_bytes)
        return lam_plan_refuse(budget, needed, err);

    const int64_t sums = pixels * (f->has_halves ? 3 : 1) * (int64_t)sizeof(float) * budget->workers;
    const int64_t affordable = (batch->host_budget / 2 - batch->host_bytes) / lam_max(sums, 1);
    f->harvests =
        (int)lam_clamp(lam_min(affordable, lam_div_up(batch->threads, budget->workers)), 1, MOST_HARVESTS);
    batch->host_bytes += f->harvests * sums;
    if (batch->host_bytes > batch->host_budget)
        return lam_fail(
            err, LAM_ERR_BUDGET,
            "the gain and the sums do not fit the host's budget of %s; give --host-memory %s or more",
            lam_bytes_label(batch->host_budget).text, lam_bytes_label(batch->host_bytes).text);
    batch->files.cache_bytes = lam_max(1, batch->files.cache_bytes / 2 / budget->workers);
    return LAM_OK;
}

/* No movie may be on the device. */
static lam_status refit(line *l, lam_item *item, lam_error *err)
{
    lam_batch *batch = l->batch;
    const lam_motion_params params = motion_params(lam_frames_of(batch), item);
    const shares bytes = share_budget(batch, item, lam_device_describe(l->worker->device));
    lam_motion_destroy(l->motion);
    l->motion = NULL;
    l->spectrum_bytes = bytes.spectrum;
    lam_worker_limit(l->worker, bytes.spectrum);
    const lam_status status =
        lam_motion_create(l->worker, &params, bytes.motion, lam_batch_deadline(batch), &l->motion, err);
    l->model = status ? NULL : item;
    return lam_item_judge(batch, item, status, err);
}

/* ---- Decoding ---- */

static lam_status load(line *l, lam_error *err)
{
    passage *p = &l->loading;
    lam_movie movie;
    LAM_TRY(lam_frames_open(l->batch, p->item->path, &movie, err));
    p->frames = movie.frames;
    LAM_TRY(lam_item_check_header(p->item, p->frames, err));
    return lam_motion_load(l->motion, p->slot, p->frames, err);
}

/* ---- Aligning ---- */

static float **image_of(harvest *h, lam_product product)
{
    return &h->images[product - LAM_PRODUCT_ODD];
}

static lam_status fetch(line *l, const lam_motion_result *result, lam_error *err)
{
    static const lam_motion_image sources[LAM_PRODUCTS] = {[LAM_PRODUCT_ODD] = LAM_MOTION_ODD,
                                                           [LAM_PRODUCT_EVEN] = LAM_MOTION_EVEN,
                                                           [LAM_PRODUCT_SUM] = LAM_MOTION_SUM};
    harvest *h = l->filling;
    const double *pixel = result->pixel_angstrom;
    const int64_t pixels = result->size[LAM_X] * result->size[LAM_Y], bytes = pixels * (int64_t)sizeof(float);
    h->volume = (lam_volume){.size = {result->size[LAM_X], result->size[LAM_Y], 1},
                             .dtype = l->batch->dtype,
                             .is_stack = true,
                             .voxel_angstrom = {pixel[LAM_X], pixel[LAM_Y], pixel[LAM_X]}};
    for (int product = LAM_PRODUCT_ODD; product <= LAM_PRODUCT_SUM; product++) {
        if (!(l->batch->products >> product & 1))
            continue;
        float **image = image_of(h, product);
        if (h->room < pixels) {
            free(*image);
            *image = malloc(bytes);
        }
        if (!*image)
            return lam_fail_memory(err, "a sum");
        LAM_TRY(lam_motion_fetch(l->motion, *image, lam_span_part(result->images[sources[product]], 0, bytes),
                                 err));
    }
    h->room = lam_max(h->room, pixels);

    memcpy(h->thumbnail_size, result->thumbnail_size, sizeof h->thumbnail_size);
    const size_t thumbnail_bytes = sizeof(float) * h->thumbnail_size[LAM_X] * h->thumbnail_size[LAM_Y];
    free(h->thumbnail);
    if (!(h->thumbnail = malloc(thumbnail_bytes)))
        return lam_fail_memory(err, "a thumbnail");
    memcpy(h->thumbnail, result->thumbnail, thumbnail_bytes);
    return LAM_OK;
}

static lam_status align(line *l, lam_error *err)
{
    const lam_frames *f = lam_frames_of(l->batch);
    const passage *p = &l->aligning;
    if (p->item == f->gain_witnesses[0] || p->item == f->gain_witnesses[1]) {
        lam_gain_advice advice;
        LAM_TRY(lam_motion_check_gain(l->motion, p->slot, p->frames, &advice, err));
        if (advice.flips_x || advice.flips_y || advice.transposes)
            lam_frames_advise(l->batch, advice);
    }
    if (p->item->frame_dose > 0)
        lam_motion_set_dose(l->motion, p->item->frame_dose);
    lam_motion_result result;
    LAM_TRY(lam_motion_run(l->motion, p->slot, p->frames, &result, err));
    LAM_TRY(lam_source_check_unchanged(p->frames, err));
    LAM_TRY(lam_item_note_motion(p->item, &result, err));
    LAM_TRY(fetch(l, &result, err));
    if (f->skips_ctf)
        return LAM_OK;
    const lam_micrograph image = {
        .size = {result.size[LAM_X], result.size[LAM_Y]},
        .pixel_angstrom = {result.pixel_angstrom[LAM_X], result.pixel_angstrom[LAM_Y]},
        .pixels = result.images[LAM_MOTION_PLAIN]};
    return lam_spectrum_measure(l->worker, &f->ctf, &image, l->spectrum_bytes, lam_batch_deadline(l->batch),
                                &l->filling->spectrum, err);
}

/* ---- Fitting and writing ---- */

/* In place. */
static lam_status narrow_to_halves(float *image, int64_t pixels, lam_error *err)
{
    bool overflows = false;
    for (int64_t i = 0; i < pixels; i++) {
        const uint16_t half = (uint16_t)lam_float_to_half(image[i]);
        overflows |= (half & 0x7c00) == 0x7c00;
        memcpy((char *)image + i * sizeof half, &half, sizeof half);
    }
    return overflows ? lam_fail(err, LAM_ERR_DATA, "the sum has values beyond f16's range; use --dtype f32")
                     : LAM_OK;
}

static lam_status complete(harvest *h, lam_error *err)
{
    const lam_frames *f = lam_frames_of(h->batch);
    for (int i = 0; h->volume.dtype == LAM_F16 && i < 3; i++)
        if (h->images[i])
            LAM_TRY(narrow_to_halves(h->images[i], h->volume.size[LAM_X] * h->volume.size[LAM_Y], err));
    if (f->skips_ctf)
        return LAM_OK;
    const lam_status status = lam_ctf_find(&f->ctf, &h->spectrum, &h->fit, err);
    if (status == LAM_ERR_DATA)
        lam_error_set(err, status, "%s; --no-ctf keeps the sum without a fit", err->message);
    return status ? status : lam_item_note_fit(h->item, &f->ctf, &h->fit, err);
}

static lam_status write_image(const char *path, const lam_volume *volume, const void *pixels, lam_error *err)
{
    lam_sink *sink;
    LAM_TRY(lam_sink_create(path, volume, &(lam_sink_params){0}, &sink, err));
    lam_status status = lam_sink_write(sink, lam_box_of(volume->size), pixels, err);
    if (!status)
        status = lam_sink_commit(sink, err);
    lam_sink_close(sink, false);
    return status;
}

static lam_status produce(void *user, lam_product product, const char *path, lam_error *err)
{
    harvest *h = user;
    const lam_frames *f = lam_frames_of(h->batch);
    /* RELION would take a gain as it is, and can find no array. */
    const bool names_gain =
        f->gain_path && !f->turn.rotation && !f->turn.flip && !lam_loan_find(f->gain_path);
    const bool names_defects = f->defects_path && !lam_loan_find(f->defects_path);
    const lam_movie_notes notes = {f->ctf.optics.voltage_kv, names_gain ? f->gain_path : NULL,
                                   names_defects ? f->defects_path : NULL};
    switch (product) {
    case LAM_PRODUCT_CTF_TEXT:
        return lam_write_ctf_text(path, h->item->path, &f->ctf, h->item, 1, err);
    case LAM_PRODUCT_CTF_PICTURE:
        return lam_ctf_draw(&f->ctf, &h->spectrum, &h->fit, path, err);
    case LAM_PRODUCT_THUMBNAIL:
        return lam_write_thumbnail(path, h->thumbnail, h->thumbnail_size, err);
    case LAM_PRODUCT_SHIFTS:
        return lam_write_shifts(path, h->item, &notes, err);
    default:
        return write_image(path, &h->volume, *image_of(h, product), err);
    }
}

static lam_status hand_over(harvest *h, lam_error *err)
{
    static const lam_product planes[] = {LAM_PRODUCT_SUM, LAM_PRODUCT_ODD, LAM_PRODUCT_EVEN};
    lam_sink *sink = h->batch->sink;
    if (memcmp(sink->volume.size, h->volume.size, 2 * sizeof *h->volume.size) != 0)
        return lam_fail_changed(err, h->item->path);
    for (int z = 0; z < LAM_COUNT(planes) && z < sink->volume.size[LAM_Z]; z++)
        LAM_TRY(lam_sink_write(sink, lam_box_with(lam_box_of(h->volume.size), LAM_Z, z, z + 1),
                               *image_of(h, planes[z]), err));
    return LAM_OK;
}

static lam_status deliver(harvest *h, lam_error *err)
{
    lam_status status =
        h->item->state == LAM_ITEM_FAILED ? LAM_OK : lam_item_judge(h->batch, h->item, complete(h, err), err);
    if (!status && h->batch->sink && h->item->state != LAM_ITEM_FAILED)
        status = hand_over(h, err);
    if (!status && h->batch->folder)
        status = lam_item_publish(h->batch, h->item, produce, h, err);
    else if (!status)
        lam_item_settle(h->batch, h->item);
    free(h->spectrum.amplitudes);
    h->spectrum.amplitudes = NULL;
    return status;
}

/* ---- Rounds ---- */

/* A movie that has failed goes through the later stages untouched, to have its old files removed. */
static bool is_alive(const passage *p)
{
    return p->item && p->item->state != LAM_ITEM_FAILED;
}

static lam_status run_stage(void *context, int64_t stage, int lane, lam_error *err)
{
    (void)lane;
    line *l = context;
    const passage *p = stage == 0 ? &l->aligning : &l->loading;
    return is_alive(p) ? lam_item_judge(l->batch, p->item, stage == 0 ? align(l, err) : load(l, err), err)
                       : LAM_OK;
}

static void announce(line *l, bool *flag, bool value)
{
    pthread_mutex_lock(&l->lock);
    *flag = value;
    pthread_cond_broadcast(&l->changed);
    pthread_mutex_unlock(&l->lock);
}

/* The first that is empty, so that the others take memory only if they are needed. NULL after a failure. */
static harvest *await_empty(line *l)
{
    harvest *empty = NULL;
    pthread_mutex_lock(&l->lock);
    while (!l->has_ended) {
        for (int i = lam_frames_of(l->batch)->harvests - 1; i >= 0; i--)
            empty = l->harvests[i].is_full ? empty : &l->harvests[i];
        if (empty)
            break;
        pthread_cond_wait(&l->changed, &l->lock);
    }
    pthread_mutex_unlock(&l->lock);
    return empty;
}

static bool await_full(line *l, const harvest *h)
{
    pthread_mutex_lock(&l->lock);
    while (!h->is_full && !l->has_ended)
        pthread_cond_wait(&l->changed, &l->lock);
    const bool is_full = h->is_full;
    pthread_mutex_unlock(&l->lock);
    return is_full;
}

/* Whether the movie can be loaded in the coming round. */
static lam_status admit(line *l, lam_item *item, bool *is_admitted, lam_error *err)
{
    const bool suits = l->model && share_params(l->model, item);
    *is_admitted = !l->aligning.item || (suits && lam_motion_slots(l->motion) == 2);
    return *is_admitted && !suits ? refit(l, item, err) : LAM_OK;
}

static lam_status run_rounds(line *l, lam_error *err)
{
    lam_item *next = lam_batch_claim(l->batch);
    while ((next || l->aligning.item) && (l->filling = await_empty(l))) {
        bool is_admitted = false;
        if (next)
            LAM_TRY(admit(l, next, &is_admitted, err));
        l->loading = (passage){is_admitted ? next : NULL, NULL, l->aligning.item ? !l->aligning.slot : 0};
        LAM_TRY(lam_team_run(l->stages, 2, run_stage, l, err));

        l->filling->item = l->aligning.item;
        announce(l, &l->filling->is_full, l->aligning.item != NULL);
        lam_source_close(l->aligning.frames);
        l->aligning = l->loading;
        l->loading = (passage){0};
        next = is_admitted ? lam_batch_claim(l->batch) : next;
    }
    return LAM_OK;
}

static lam_status empty_harvests(line *l, harvest *h, lam_error *err)
{
    while (await_full(l, h)) {
        LAM_TRY(deliver(h, err));
        announce(l, &h->is_full, false);
    }
    return LAM_OK;
}

/* The rounds start last, so that every harvest has its thread. What is full is delivered whatever fails. */
static lam_status run_role(void *context, int64_t role, int lane, lam_error *err)
{
    (void)lane;
    line *l = context;
    const lam_status status = role < lam_frames_of(l->batch)->harvests
                                  ? empty_harvests(l, &l->harvests[role], err)
                                  : run_rounds(l, err);
    if (status)
        atomic_store(&l->batch->has_halted, true);
    announce(l, &l->has_ended, true);
    return status;
}

static lam_status run_line(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    lam_batch *batch = context;
    line l = {.batch = batch,
              .worker = &batch->run->workers[index],
              .lock = PTHREAD_MUTEX_INITIALIZER,
              .changed = PTHREAD_COND_INITIALIZER};
    for (int i = 0; i < MOST_HARVESTS; i++)
        l.harvests[i].batch = batch;
    const int role_count = lam_frames_of(batch)->harvests + 1;
    lam_team *roles = NULL;
    lam_status status = lam_team_create(batch->threads > 1 ? 2 : 1, &l.stages, err);
    if (!status)
        status = lam_team_create(role_count, &roles, err);
    if (!status)
        status = lam_team_run(roles, role_count, run_role, &l, err);
    if (status)
        lam_worker_drop_queues(l.worker);

    lam_motion_destroy(l.motion);
    lam_team_destroy(roles);
    lam_team_destroy(l.stages);
    lam_source_close(l.loading.frames);
    lam_source_close(l.aligning.frames);
    for (harvest *h = l.harvests; h < l.harvests + MOST_HARVESTS; h++) {
        for (int i = 0; i < 3; i++)
            free(h->images[i]);
        free(h->thumbnail);
        free(h->spectrum.amplitudes);
    }
    return status;
}

lam_status lam_frames_run(lam_batch *batch, lam_error *err)
{
    return lam_team_run(batch->run->crew, batch->run->budget.workers, run_line, batch, err);
}
