/* The step "frames": its options, and all that it finds out before the work. */
#include "cryo/batch_frames.h"

#include <inttypes.h>
#include <stdlib.h>

#define LIST_STEM "micrographs"
#define FIELD(name) offsetof(lam_frames, name)

static const char *const rotations[] = {"0", "1", "2", "3", NULL};
static const char *const flips[] = {"0", "1", "2", NULL};
static const char *const upsamplings[] = {"1", "2", "4", NULL};

static const lam_option options[] = {
    {"out", LAM_OPTION_TEXT, FIELD(out), .placeholder = "DIR",
     .help = "the folder for the sums and the results; it is made if need be"},
    {"pixel-size", LAM_OPTION_REAL, FIELD(pixel_size), NULL, 0, 1000, .above_min = true, .placeholder = "A",
     .help = "of the movies, in angstroms, and for EER of the detector; by default each file's own"},
    {"dose-per-frame", LAM_OPTION_REAL, FIELD(dose_per_frame), NULL, 0, 1000, .placeholder = "E",
     .help = "weight the sums for this many electrons per square angstrom in a frame, or an EER group"},
    {"pre-exposure", LAM_OPTION_REAL, FIELD(pre_exposure), "0", 0, 1e4, .placeholder = "E",
     .help = "the dose before the first frame"},
    {"gain", LAM_OPTION_TEXT, FIELD(gain_path), .placeholder = "FILE", .takes_array = true,
     .help = "the gain reference: MRC, TIFF or .gain"},
    {"gain-rotation", LAM_OPTION_CHOICE, FIELD(turn.rotation), "0", .choices = rotations, .placeholder = "N",
     .help = "quarter turns of the gain, anticlockwise, as in MotionCor2 and RELION"},
    {"gain-flip", LAM_OPTION_CHOICE, FIELD(turn.flip), "0", .choices = flips, .placeholder = "N",
     .help = "after the turn, 1 reverses y and 2 reverses x"},
    {"defects", LAM_OPTION_TEXT, FIELD(defects_path), .placeholder = "FILE", .takes_array = true,
     .help = "bad pixels, as lines of \"x y width height\" or as an image; hot ones are found anyway"},
    {"eer-group", LAM_OPTION_INTEGER, FIELD(eer_group), "auto", 1, 1e6, .placeholder = "N",
     .help = "how many of an EER file's frames make one; auto leaves about 40"},
    {"eer-upsampling", LAM_OPTION_CHOICE, FIELD(eer_doublings), "1", .choices = upsamplings,
     .placeholder = "N", .help = "pixels a side for each of an EER detector's"},
    {"bin", LAM_OPTION_REAL, FIELD(binning), "1", 1, 64, .placeholder = "F",
     .help = "make the sums this many times smaller, by Fourier cropping"},
    {"rigid", LAM_OPTION_FLAG, FIELD(is_rigid), .help = "move whole frames only, not patches"},
    {"halves", LAM_OPTION_FLAG, FIELD(has_halves),
     .help = "also write the sums of the odd and the even frames"},
    {"mdoc", LAM_OPTION_TEXT, FIELD(mdoc_path), .placeholder = "FILE",
     .help = "take the movies that this file names, with its doses, and stack their sums as a tilt series"},
    {"no-ctf", LAM_OPTION_FLAG, FIELD(skips_ctf), .help = "fit no CTF"},
    LAM_CTF_OPTIONS(FIELD(ctf)),
    {0},
};

lam_status lam_frames_open(const lam_batch *batch, const char *path, lam_movie *movie, lam_error *err)
{
    const lam_frames *f = lam_frames_of(batch);
    const lam_movie_params params = {batch->files, f->eer_group, 1 << f->eer_doublings};
    *movie = (lam_movie){0};
    return lam_movie_open(path, &params, movie, err);
}

void lam_frames_advise(const lam_batch *batch, lam_gain_advice advice)
{
    /* In a square of 4, each of the eight orientations takes another pixel to (1, 0). */
    const int64_t square[2] = {4, 4}, x = advice.transposes ? 0 : 1, y = 1 - x;
    const lam_frames *f = lam_frames_of(batch);
    const int64_t wanted =
        lam_gain_turn_source(f->turn, square, advice.flips_x ? 3 - x : x, advice.flips_y ? 3 - y : y);
    lam_gain_turn turn = {0, 0};
    for (int i = 1; i < 12 && lam_gain_turn_source(turn, square, 1, 0) != wanted; i++)
        turn = (lam_gain_turn){i / 3, i % 3};
    lam_notice(&batch->run->notices,
               "%s: the gain fits the movies clearly better in another orientation: --gain-rotation %d "
               "--gain-flip %d",
               f->gain_path, turn.rotation, turn.flip);
}

static lam_status survey_movie(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    lam_batch *batch = context;
    const lam_frames *f = lam_frames_of(batch);
    lam_item *item = &batch->items[index];
    if (item->state == LAM_ITEM_FAILED || atomic_load(batch->run->stop))
        return LAM_OK;
    lam_movie movie;
    lam_status status = lam_frames_open(batch, item->path, &movie, err);
    if (!status) {
        lam_item_describe(item, movie.frames, f->pixel_size / (double)lam_max(movie.eer_upsampling, 1));
        item->eer_group = movie.eer_group;
        item->eer_upsampling = movie.eer_upsampling;
        item->frame_dose = isnan(f->dose_per_frame) ? 0 : f->dose_per_frame;
        item->prior_dose = f->pre_exposure;
        lam_source_close(movie.frames);
        if (f->has_halves && item->volume.size[LAM_Z] == 1)
            status = lam_fail(err, LAM_ERR_DATA, "it has one frame, and so no even half; leave --halves out");
    }
    return lam_item_judge(batch, item, status, err);
}

static bool are_alike(const lam_item *a, const lam_item *b)
{
    return a->volume.size[LAM_X] == b->volume.size[LAM_X] && a->volume.size[LAM_Y] == b->volume.size[LAM_Y] &&
           a->eer_upsampling == b->eer_upsampling;
}

/* A movie of the commonest kind, or NULL if none is readable. One stray file must not set the standard. */
static const lam_item *find_usual(const lam_batch *batch)
{
    const lam_item *usual = NULL, *end = batch->items + batch->count;
    int64_t most = 0;
    for (const lam_item *item = batch->items; item + most < end; item++) {
        int64_t count = 0;
        for (const lam_item *other = item; item->state == LAM_ITEM_PENDING && other < end; other++)
            count += are_alike(item, other);
        usual = count > most ? item : usual;
        most = lam_max(most, count);
    }
    return usual;
}

static lam_status fail_unusual(lam_batch *batch, const lam_item *usual, lam_error *err)
{
    for (lam_item *item = batch->items; item < batch->items + batch->count; item++) {
        if (item->state != LAM_ITEM_PENDING || are_alike(item, usual))
            continue;
        const int64_t *size = item->volume.size, *others = usual->volume.size;
        lam_error_set(err, LAM_ERR_DATA,
                      "its %sframes are %" PRId64 " x %" PRId64 ", unlike the others' %sframes of %" PRId64
                      " x %" PRId64 "; run it by itself",
                      item->eer_group ? "EER " : "", size[LAM_X], size[LAM_Y], usual->eer_group ? "EER " : "",
                      others[LAM_X], others[LAM_Y]);
        LAM_TRY(lam_item_judge(batch, item, LAM_ERR_DATA, err));
    }
    return LAM_OK;
}

static lam_status read_references(lam_batch *batch, const lam_movie *movie, lam_error *err)
{
    lam_frames *f = lam_frames_of(batch);
    const int64_t pixels = movie->frames->volume.size[LAM_X] * movie->frames->volume.size[LAM_Y];
    f->gain = f->gain_path ? malloc(pixels * sizeof *f->gain) : NULL;
    f->defects = f->defects_path ? malloc(pixels) : NULL;
    if ((f->gain_path && !f->gain) || (f->defects_path && !f->defects))
        return lam_fail_memory(err, "the gain and the defects");
    batch->host_bytes = pixels * ((f->gain ? 4 : 0) + (f->defects ? 1 : 0));
    if (f->gain)
        LAM_TRY(lam_gain_read(f->gain_path, f->turn, movie, &batch->run->notices, f->gain, err));
    return f->defects ? lam_defects_read(f->defects_path, movie, f->defects, err) : LAM_OK;
}

static lam_status study_usual(lam_batch *batch, const lam_item *usual, lam_error *err)
{
    const lam_frames *f = lam_frames_of(batch);
    if (!usual->eer_group && (f->eer_group || f->eer_doublings))
        lam_notice(&batch->run->notices,
                   "--eer-group and --eer-upsampling have no effect on %s, which is not EER", usual->path);
    if (!f->gain_path && !f->defects_path && !f->mdoc_path)
        return LAM_OK;
    LAM_TRY(fail_unusual(batch, usual, err));
    lam_movie movie;
    LAM_TRY(lam_frames_open(batch, usual->path, &movie, err));
    const lam_status status = read_references(batch, &movie, err);
    lam_source_close(movie.frames);
    return status;
}

static lam_status check_options(const lam_batch *batch, lam_error *err)
{
    const lam_frames *f = lam_frames_of(batch);
    if (!f->out && (!batch->sink || f->mdoc_path))
        return lam_fail(err, LAM_ERR_USAGE, "frames needs --out DIR, the folder for the sums");
    if (!f->gain_path && (f->turn.rotation || f->turn.flip))
        return lam_fail(err, LAM_ERR_USAGE, "--gain-rotation and --gain-flip need --gain");
    if (batch->dtype != LAM_F32 && batch->dtype != LAM_F16)
        return lam_fail(err, LAM_ERR_USAGE, "--dtype cannot be %s for aligned sums; it takes f32 or f16",
                        lam_dtype_names[batch->dtype]);
    return lam_ctf_check(&f->ctf, err);
}

static lam_status survey(lam_batch *batch, lam_error *err)
{
    lam_frames *f = lam_frames_of(batch);
    LAM_TRY(check_options(batch, err));
    f->op.uses_fft = true;
    batch->folder = f->out;
    batch->products = 1U << LAM_PRODUCT_RECORD | 1U << LAM_PRODUCT_THUMBNAIL | 1U << LAM_PRODUCT_SHIFTS |
                      1U << LAM_PRODUCT_SUM |
                      (f->has_halves ? 1U << LAM_PRODUCT_ODD | 1U << LAM_PRODUCT_EVEN : 0) |
                      (f->skips_ctf ? 0 : 1U << LAM_PRODUCT_CTF_TEXT | 1U << LAM_PRODUCT_CTF_PICTURE);

    /* An .mdoc grows during a session, so what counts of it is each movie's doses. */
    uint64_t key = 0;
    LAM_TRY(lam_batch_protect(batch, f->gain_path, &key, err));
    LAM_TRY(lam_batch_protect(batch, f->defects_path, &key, err));
    LAM_TRY(lam_batch_protect(batch, f->mdoc_path, NULL, err));
    LAM_TRY(lam_batch_list(batch, key, err));
    if (f->mdoc_path)
        LAM_TRY(lam_tilts_select(batch, err));
    LAM_TRY(lam_batch_share(batch, batch->count, survey_movie, batch, err));
    LAM_TRY(lam_batch_check_pixels(batch, err));

    const lam_item *usual = find_usual(batch);
    if (usual)
        LAM_TRY(study_usual(batch, usual, err));
    if (f->mdoc_path)
        LAM_TRY(lam_tilts_survey(batch, usual ? usual->volume.size[LAM_Z] : 0, err));
    return f->out ? lam_batch_expect(batch, LIST_STEM, ".star", err) : LAM_OK;
}

static lam_status outline(const lam_batch *batch, lam_volume *result, lam_error *err)
{
    const lam_frames *f = lam_frames_of(batch);
    lam_movie movie;
    lam_item item;
    LAM_TRY(lam_frames_open(batch, batch->names[0], &movie, err));
    lam_item_describe(&item, movie.frames, f->pixel_size / (double)lam_max(movie.eer_upsampling, 1));
    lam_source_close(movie.frames);

    *result = (lam_volume){.size[LAM_Z] = f->has_halves ? 3 : 1, .dtype = LAM_F32, .is_stack = true};
    for (int axis = LAM_X; axis <= LAM_Y; axis++) {
        const int64_t side = item.volume.size[axis];
        result->size[axis] = lam_motion_binned(side, f->binning);
        result->voxel_angstrom[axis] = item.pixel_angstrom * ((double)side / (double)result->size[axis]);
    }
    result->voxel_angstrom[LAM_Z] = result->voxel_angstrom[LAM_X];
    return LAM_OK;
}

static lam_status conclude(lam_batch *batch, lam_error *err)
{
    const lam_frames *f = lam_frames_of(batch);
    LAM_TRY(lam_write_micrographs(batch, LIST_STEM, &f->ctf.optics, err));
    return f->mdoc_path ? lam_tilts_assemble(batch, err) : LAM_OK;
}

static void release(lam_op *op)
{
    lam_frames *f = (lam_frames *)op;
    free(f->gain);
    free(f->defects);
    lam_mdoc_release(&f->mdoc);
}

const lam_batch_class lam_batch_frames = {
    .step =
        {.name = "frames",
         .summary = "align and sum cryo-EM movies, and fit their CTF",
         .help =
             "Each MOVIE is an MRC, TIFF or EER file, a folder or a quoted pattern. Its aligned sum becomes "
             "DIR/STEM.mrc, and DIR/micrographs.star lists the results for RELION. TIFF movies are turned "
             "upside down, as other cryo-EM programs do.\n\n"
             "A movie that cannot be read, aligned or fitted is marked as failed, and gets no numbers and no "
             "files. The others go on, and the exit status is 1.",
         .options = options,
         .size = sizeof(lam_frames),
         .release = release},
    .inputs = "MOVIE",
    .job_options = (const char *const[]){"force", "resume", "dtype", "scratch", "byte-sign", NULL},
    .survey = survey,
    .plan = lam_frames_plan,
    .run = lam_frames_run,
    .conclude = conclude,
    .outline = outline,
};
