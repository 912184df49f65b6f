/* The step "ctf". Every thread takes items; they queue for the workers, and fit and write side by side. */
#include <stdlib.h>
#include <string.h>

#include "cryo/batch_outputs.h"
#include "cryo/batch_results.h"

#define LIST_STEM "micrographs_ctf"

struct fitting {
    lam_op op;
    char *out;
    double pixel_size;
    bool is_spectrum;
    lam_ctf_params ctf;
};

#define FIELD(name) offsetof(struct fitting, name)

static const lam_option options[] = {
    {"out", LAM_OPTION_TEXT, FIELD(out), .placeholder = "DIR",
     .help = "the folder for the STAR file, CTFFIND's text and the pictures; without it nothing is written"},
    {"pixel-size", LAM_OPTION_REAL, FIELD(pixel_size), NULL, 0, 1000, .above_min = true, .placeholder = "A",
     .help = "in angstroms; by default each file's own"},
    {"spectrum", LAM_OPTION_FLAG, FIELD(is_spectrum),
     .help = "the images are amplitude spectra with the origin in the middle, such as RELION's _PS.mrc"},
    LAM_CTF_OPTIONS(FIELD(ctf)),
    {0},
};

static struct fitting *fitting_of(const lam_batch *batch)
{
    return (struct fitting *)batch->step;
}

/* ---- Before the work ---- */

static lam_status survey_file(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    lam_batch *batch = context;
    lam_item *item = &batch->items[index];
    if (atomic_load(batch->run->stop))
        return LAM_OK;
    lam_source *source = NULL;
    const lam_status status = lam_source_open(item->path, &batch->files, &source, err);
    if (!status)
        lam_item_describe(item, source, fitting_of(batch)->pixel_size);
    lam_source_close(source);
    return lam_item_judge(batch, item, status, err);
}

static int64_t sections_of(const lam_item *item)
{
    return lam_max(item->volume.size[LAM_Z], 1); /* a file that cannot be opened is one item */
}

static lam_status split_stacks(lam_batch *batch, lam_error *err)
{
    int64_t count = 0;
    for (int64_t i = 0; i < batch->count; i++)
        count += sections_of(&batch->items[i]);
    if (count <= batch->count)
        return LAM_OK;
    lam_item *items = calloc(count, sizeof *items), *next = items;
    if (!items)
        return lam_fail_memory(err, "the sections");

    bool is_whole = true;
    for (int64_t i = 0; i < batch->count; i++) {
        const lam_item *file = &batch->items[i];
        const int64_t sections = sections_of(file);
        for (int64_t k = 0; k < sections; k++, next++) {
            *next = *file;
            next->section = sections > 1 ? k + 1 : 0;
            next->path = strdup(file->path);
            next->stem = strdup(file->stem);
            is_whole = is_whole && next->path && next->stem;
        }
        free(file->path);
        free(file->stem);
    }
    free(batch->items);
    batch->items = items;
    batch->count = count;
    return is_whole ? LAM_OK : lam_fail_memory(err, "the sections");
}

static lam_status survey(lam_batch *batch, lam_error *err)
{
    struct fitting *f = fitting_of(batch);
    LAM_TRY(lam_ctf_check(&f->ctf, err));
    if (!f->out && batch->resume)
        return lam_fail(err, LAM_ERR_USAGE, "--resume needs --out, the folder of the run to go on with");
    f->op.uses_fft = !f->is_spectrum;
    f->op.is_light = f->is_spectrum;
    batch->folder = f->out;
    batch->products = 1U << LAM_PRODUCT_RECORD | 1U << LAM_PRODUCT_CTF_TEXT | 1U << LAM_PRODUCT_CTF_PICTURE;

    LAM_TRY(lam_batch_list(batch, 0, err));
    LAM_TRY(lam_batch_share(batch, batch->count, survey_file, batch, err));
    LAM_TRY(lam_batch_check_pixels(batch, err));
    LAM_TRY(split_stacks(batch, err));
    if (!f->out)
        return LAM_OK;
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->section == 1)
            LAM_TRY(lam_batch_expect(batch, item->stem, lam_product_suffixes[LAM_PRODUCT_CTF_TEXT], err));
    return lam_batch_expect(batch, LIST_STEM, ".star", err);
}

static lam_micrograph micrograph_of(const lam_item *item, lam_source *source)
{
    return (lam_micrograph){.size = {item->volume.size[LAM_X], item->volume.size[LAM_Y]},
                            .pixel_angstrom = {item->pixel_angstrom, item->pixel_angstrom},
                            .source = source,
                            .section = lam_max(item->section - 1, 0)};
}

static lam_status plan(lam_batch *batch, lam_error *err)
{
    const struct fitting *f = fitting_of(batch);
    const lam_budget *budget = &batch->run->budget;
    int64_t needed = 0;
    for (const lam_item *item = batch->items; !f->is_spectrum && item < batch->items + batch->count; item++) {
        lam_source header = {.volume = item->volume};
        const lam_micrograph image = micrograph_of(item, &header);
        for (int i = 0; item->state == LAM_ITEM_PENDING && i < budget->workers; i++) {
            int64_t least, most;
            lam_spectrum_needs(&f->ctf, &image, &budget->devices[i], &least, &most);
            needed = lam_max(needed, least);
            batch->device_bytes = lam_max(batch->device_bytes, lam_min(most, budget->device_bytes));
        }
    }
    return needed > budget->device_bytes ? lam_plan_refuse(budget, needed, err) : LAM_OK;
}

/* ---- The work ---- */

struct session {
    lam_batch *batch;
    struct {
        pthread_mutex_t turn;
        lam_error fault; /* after which the worker is good only for closing */
    } workers[LAM_MAX_LIST];
};

struct finding {
    const lam_ctf_params *params;
    const lam_item *item;
    lam_spectrum spectrum;
    lam_ctf_fit fit;
};

static lam_status measure(struct session *session, int worker, const lam_micrograph *image, lam_spectrum *out,
                          lam_error *err)
{
    lam_batch *batch = session->batch;
    lam_error *fault = &session->workers[worker].fault;
    pthread_mutex_lock(&session->workers[worker].turn);
    lam_status status = fault->status;
    if (status)
        *err = *fault;
    else
        status = lam_spectrum_measure(&batch->run->workers[worker], &fitting_of(batch)->ctf, image,
                                      batch->run->budget.device_bytes, lam_batch_deadline(batch), out, err);
    if (status && !lam_blames_item(status))
        *fault = *err;
    pthread_mutex_unlock(&session->workers[worker].turn);
    return status;
}

static lam_status get_spectrum(struct session *session, int worker, const lam_item *item, lam_spectrum *out,
                               lam_error *err)
{
    lam_source *source;
    LAM_TRY(lam_source_open(item->path, &session->batch->files, &source, err));
    const lam_micrograph image = micrograph_of(item, source);
    lam_status status = lam_item_check_header(item, source, err);
    if (!status)
        status = fitting_of(session->batch)->is_spectrum ? lam_spectrum_read(&image, out, err)
                                                         : measure(session, worker, &image, out, err);
    if (!status)
        status = lam_source_check_unchanged(source, err);
    lam_source_close(source);
    return status;
}

static lam_status produce(void *user, lam_product product, const char *path, lam_error *err)
{
    const struct finding *found = user;
    return product == LAM_PRODUCT_CTF_TEXT
               ? lam_write_ctf_text(path, found->item->path, found->params, found->item, 1, err)
               : lam_ctf_draw(found->params, &found->spectrum, &found->fit, path, err);
}

static lam_status fit_item(struct session *session, int worker, lam_item *item, lam_error *err)
{
    lam_batch *batch = session->batch;
    struct finding found = {.params = &fitting_of(batch)->ctf, .item = item};
    lam_status status = get_spectrum(session, worker, item, &found.spectrum, err);
    if (!status)
        status = lam_ctf_find(found.params, &found.spectrum, &found.fit, err);
    if (!status)
        status = lam_item_note_fit(item, found.params, &found.fit, err);
    status = lam_item_judge(batch, item, status, err);
    if (!status && batch->folder)
        status = lam_item_publish(batch, item, produce, &found, err);
    else if (!status)
        lam_item_settle(batch, item);
    free(found.spectrum.amplitudes);
    return status;
}

static lam_status fit_items(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    struct session *session = context;
    for (lam_item *item; (item = lam_batch_claim(session->batch));)
        LAM_TRY(fit_item(session, (int)(index % session->batch->run->budget.workers), item, err));
    return LAM_OK;
}

static lam_status run(lam_batch *batch, lam_error *err)
{
    struct session session = {.batch = batch};
    for (int i = 0; i < LAM_MAX_LIST; i++)
        session.workers[i].turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    const int lanes = (int)lam_clamp(batch->pending, 1, lam_max(batch->threads, batch->run->budget.workers));
    batch->files.cache_bytes = lam_max(1, batch->files.cache_bytes / lanes);
    lam_team *team;
    LAM_TRY(lam_team_create(lanes, &team, err));
    const lam_status status = lam_team_run(team, lanes, fit_items, &session, err);
    lam_team_destroy(team);
    return status;
}

static lam_status conclude(lam_batch *batch, lam_error *err)
{
    const lam_ctf_params *params = &fitting_of(batch)->ctf;
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->section == 1)
            LAM_TRY(lam_write_ctf_text(
                lam_batch_path(batch, item->stem, lam_product_suffixes[LAM_PRODUCT_CTF_TEXT]).text,
                item->path, params, item, sections_of(item), err));
    return lam_write_micrographs(batch, LIST_STEM, &params->optics, err);
}

const lam_batch_class lam_batch_ctf = {
    .step =
        {.name = "ctf",
         .summary = "fit defocus and astigmatism to micrographs or spectra",
         .help =
             "Each IMAGE is a file, a folder or a quoted pattern, and each section of a stack is fitted by "
             "itself. Defoci are in angstroms, with underfocus positive and u >= v; the angle is that of u, "
             "from x towards y.\n\n"
             "An image with no rings to be sure of is marked as failed, and gets no numbers. The others go "
             "on, and the exit status is 1.",
         .options = options,
         .size = sizeof(struct fitting)},
    .inputs = "IMAGE",
    .job_options = (const char *const[]){"force", "resume", "scratch", "byte-sign", NULL},
    .survey = survey,
    .plan = plan,
    .run = run,
    .conclude = conclude,
};
