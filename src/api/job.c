/* Setting a job up. */
#include "api/job.h"

#include <stdlib.h>
#include <string.h>

#include "api/arrays.h"
#include "ct/registry.h"
#include "io/array.h"
#include "ops/registry.h"

#define SETTING(field) offsetof(lam_job_settings, field)

const lam_op_class *const lam_ops[] = {
    &lam_op_denoise,    &lam_op_bin,     &lam_op_mask,    &lam_op_reconstruct,
    &lam_op_deconvolve, &lam_op_project, &lam_op_phantom, NULL,
};

const lam_batch_class *const lam_batches[] = {&lam_batch_frames, &lam_batch_ctf, NULL};

static const char *const nan_names[] = {"error", "zero", "keep", NULL};
static const char *const sign_names[] = {"auto", "signed", "unsigned", NULL};
static const char *const zarr_versions[] = {"auto", "0.4", "0.5", NULL};
const char *const lam_codec_names[] = {"auto", "huffman", "zstd", "lz4", NULL};

const lam_option lam_job_options[] = {
    {"dtype", LAM_OPTION_CHOICE, SETTING(dtype), "auto", .choices = lam_dtype_names, .placeholder = "TYPE",
     .help = "stored type: rounded, never rescaled, and refused if a value does not fit; auto is f32, or the "
             "input's for convert"},
    {"keep-bits", LAM_OPTION_INTEGER, SETTING(keep_bits), NULL, 1, 23, .placeholder = "N",
     .help = "round floats to N mantissa bits and integers to N significant bits, so that they compress; by "
             "default all are kept"},
    {"nan", LAM_OPTION_CHOICE, SETTING(nan), "error", .choices = nan_names, .placeholder = "RULE",
     .help = "what NaN and infinity in the input get; keep is for convert alone"},
    {"roi", LAM_OPTION_BOX, SETTING(roi), .placeholder = "X0:X1,Y0:Y1,Z0:Z1", .is_per_axis = true,
     .help = "write only this box of the result, with the values that a whole run gives it"},
    {"preview", LAM_OPTION_TEXT, SETTING(preview), .placeholder = "FILE.png",
     .help = "draw three central slices, the input beside the result"},
    {"force", LAM_OPTION_FLAG, SETTING(force), .help = "replace an existing output"},
    {"resume", LAM_OPTION_FLAG, SETTING(resume), .help = "go on from where an interrupted run stopped"},
    {"scratch", LAM_OPTION_TEXT, SETTING(scratch), .placeholder = "DIR",
     .help = "where to keep what outgrows memory; by default, beside the output"},
    {"profile", LAM_OPTION_TEXT, SETTING(profile), .placeholder = "FILE.json",
     .help = "write a timeline in Chrome's trace format"},
    {"deflate", LAM_OPTION_INTEGER, SETTING(deflate), "0", 0, 9, .placeholder = "LEVEL",
     .help = "compress HDF5 output: 1 is fastest, 9 smallest"},
    {"chunk", LAM_OPTION_INTEGERS, SETTING(zarr.chunk), NULL, 1, LAM_MAX_AXIS, .placeholder = "N|X,Y,Z",
     .is_per_axis = true, .help = "the shape of a Zarr chunk; by default 128, or 512,512,1 for images"},
    {"shard", LAM_OPTION_INTEGERS, SETTING(zarr.shard), NULL, 1, LAM_MAX_AXIS, .placeholder = "N|X,Y,Z",
     .is_per_axis = true,
     .help = "the voxels in each file of a Zarr store, as whole chunks; implies --ome-zarr 0.5"},
    {"levels", LAM_OPTION_INTEGER, SETTING(zarr.levels), "auto", 1, LAM_MAX_LEVELS, .placeholder = "N",
     .help = "resolutions in a Zarr store; auto halves until one chunk holds all"},
    {"codec", LAM_OPTION_CHOICE, SETTING(zarr.codec), "auto", .choices = lam_codec_names,
     .placeholder = "NAME",
     .help = "how Zarr chunks are compressed; auto is huffman, on the device, but zstd where voxels repeat"},
    {"ome-zarr", LAM_OPTION_CHOICE, SETTING(zarr.version), "auto", .choices = zarr_versions,
     .placeholder = "VERSION", .help = "0.4 is Zarr 2, which more programs read; 0.5 is Zarr 3, with shards"},
    {"voxel-angstrom", LAM_OPTION_REALS, SETTING(input.voxel_angstrom), NULL, 1e-6, 1e15,
     .placeholder = "A|X,Y,Z", .is_per_axis = true,
     .help = "the input's voxel size, where its file has none or a wrong one"},
    {"byte-sign", LAM_OPTION_CHOICE, SETTING(input.byte_sign), "auto", .choices = sign_names,
     .placeholder = "SIGN", .help = "how to read the bytes of an MRC input"},
    {"raw-size", LAM_OPTION_INTEGERS, SETTING(input.raw.size), NULL, 1, LAM_MAX_AXIS,
     .placeholder = "X,Y[,Z]", .is_per_axis = true,
     .help = "read the input as raw voxels; Z defaults to as many planes as it holds"},
    {"raw-dtype", LAM_OPTION_TEXT, SETTING(input.raw.dtype), .placeholder = "TYPE",
     .help = "the type of raw voxels: u8 to u64, i8 to i64, or f16 to f64"},
    {"raw-offset", LAM_OPTION_BYTES, SETTING(input.raw.offset_bytes), "0", 0, 0x1p60, .placeholder = "BYTES",
     .help = "the length of a header before raw voxels"},
    {"raw-big-endian", LAM_OPTION_FLAG, SETTING(input.raw.is_big_endian),
     .help = "raw voxels have their highest byte first"},
    {0},
};

lam_status lam_job_create(lam_context *context, lam_job **out, lam_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return lam_fail_memory(err, "a job");
    (*out)->context = context;
    lam_options_init(lam_job_options, &(*out)->settings);
    return LAM_OK;
}

static void free_names(char **names)
{
    for (char **name = names; name && *name; name++)
        free(*name);
    free(names);
}

void lam_job_destroy(lam_job *job)
{
    if (!job)
        return;
    for (int i = 0; i < job->step_count; i++) {
        lam_options_release(job->steps[i].op->type->options, job->steps[i].op);
        free(job->steps[i].op);
        for (int k = 0; k < LAM_MAX_LOANS; k++)
            lam_loan_end(job->steps[i].loans[k]);
    }
    lam_options_release(lam_job_options, &job->settings);
    free_names(job->names);
    free(job->input.path);
    free(job->output.path);
    free(job->report);
    free(job);
}

lam_status lam_job_set(lam_job *job, const char *name, const char *value, lam_error *err)
{
    return lam_options_set(lam_job_options, &job->settings, "job", name, value, err);
}

static lam_status name_file(lam_endpoint *end, const char *path, lam_error *err)
{
    if (!path || !*path)
        return lam_fail(err, LAM_ERR_USAGE, "a file name is empty");
    char *copy = strdup(path);
    if (!copy)
        return lam_fail_memory(err, "a file name");
    free(end->path);
    *end = (lam_endpoint){.path = copy};
    return LAM_OK;
}

static lam_status name_array(const lam_job *job, lam_endpoint *end, const lam_array *given, lam_error *err)
{
    lam_array array;
    const lam_backend *backend;
    LAM_TRY(lam_array_accept(given, end == &job->input ? LAM_INPUT_ARRAY : LAM_OUTPUT_ARRAY, &array, err));
    if (array.backend) {
        LAM_TRY(lam_context_find_backend(job->context, array.backend, &backend, err));
        array.backend = lam_backend_name(backend); /* which outlives the caller's string */
    }
    free(end->path);
    *end = (lam_endpoint){.array = array};
    return LAM_OK;
}

lam_status lam_job_read_file(lam_job *job, const char *path, lam_error *err)
{
    return name_file(&job->input, path, err);
}

lam_status lam_job_read_files(lam_job *job, const char *const *paths, size_t count, lam_error *err)
{
    char **names = calloc(count + 1, sizeof *names);
    lam_status status = names ? LAM_OK : lam_fail_memory(err, "the file names");
    for (size_t i = 0; !status && i < count; i++) {
        lam_endpoint one = {0};
        status = name_file(&one, paths[i], err);
        names[i] = one.path;
    }
    free_names(status ? names : job->names);
    if (!status)
        job->names = names;
    return status;
}

lam_status lam_job_read_array(lam_job *job, const lam_array *array, lam_error *err)
{
    return name_array(job, &job->input, array, err);
}

lam_status lam_job_write_file(lam_job *job, const char *path, lam_error *err)
{
    return name_file(&job->output, path, err);
}

lam_status lam_job_write_array(lam_job *job, const lam_array *array, lam_error *err)
{
    return name_array(job, &job->output, array, err);
}

lam_source_params lam_job_files(const lam_job *job, const char *scratch_dir, lam_notices notices)
{
    lam_source_params files = job->settings.input;
    files.cache_bytes = lam_context_cache_bytes(job->context);
    files.scratch_dir = scratch_dir;
    files.notices = notices;
    files.takes_raw = !job->batch;
    return files;
}

lam_status lam_job_open_input(const lam_job *job, const lam_source_params *files, lam_source **out,
                              lam_error *err)
{
    if (job->input.array.data) {
        LAM_TRY(lam_source_open_named_array(&job->input.array, LAM_INPUT_ARRAY, files, out, err));
        lam_source_settle(*out, LAM_INPUT_ARRAY, files);
        return LAM_OK;
    }
    if (!job->input.path)
        return lam_fail(err, LAM_ERR_USAGE, "the job has no input");
    return lam_source_open(job->input.path, files, out, err);
}

static bool is_named(const lam_op_class *type, const char *name, char known[256])
{
    lam_append(known, 256, "%s%s", *known ? ", " : "", type->name);
    return name && strcmp(name, type->name) == 0;
}

static lam_status find_operation(const char *name, const lam_op_class **type, const lam_batch_class **batch,
                                 lam_error *err)
{
    char known[256] = "";
    *batch = NULL;
    for (int i = 0; lam_ops[i]; i++) {
        *type = lam_ops[i];
        if (is_named(*type, name, known))
            return LAM_OK;
    }
    for (int i = 0; lam_batches[i]; i++) {
        *batch = lam_batches[i];
        *type = &lam_batches[i]->step;
        if (is_named(*type, name, known))
            return LAM_OK;
    }
    return lam_fail(err, LAM_ERR_USAGE, "there is no operation '%s'; there are: %s", name ? name : "", known);
}

lam_status lam_job_add(lam_job *job, const char *operation, lam_step **out, lam_error *err)
{
    const lam_op_class *type;
    const lam_batch_class *batch;
    if (out)
        *out = NULL;
    LAM_TRY(find_operation(operation, &type, &batch, err));
    if (job->step_count > 0 && (batch || job->batch))
        return lam_fail(err, LAM_ERR_USAGE, "%s cannot be part of a chain",
                        batch ? type->name : job->batch->step.name);
    if (job->step_count == LAM_MAX_OPS)
        return lam_fail(err, LAM_ERR_USAGE, "a chain has at most %d steps", LAM_MAX_OPS);
    if (job->step_count > 0 && !type->need)
        return lam_fail(err, LAM_ERR_USAGE, "%s takes no input, so it can only start a chain", type->name);

    lam_step *step = &job->steps[job->step_count];
    step->context = job->context;
    step->op = lam_op_create(type);
    if (!step->op)
        return lam_fail_memory(err, "a step");
    job->step_count++;
    job->batch = batch;
    if (out)
        *out = step;
    return LAM_OK;
}

/* NULL unless the option takes an array. */
static lam_loan **loan_of(lam_step *step, const char *name)
{
    lam_loan **loan = step->loans;
    for (const lam_option *option = step->op->type->options; option->name; option++) {
        assert(loan < step->loans + LAM_MAX_LOANS);
        if (option->takes_array && strcmp(option->name, name) == 0)
            return loan;
        loan += option->takes_array;
    }
    return NULL;
}

lam_status lam_step_set(lam_step *step, const char *name, const char *value, lam_error *err)
{
    LAM_TRY(lam_options_set(step->op->type->options, step->op, step->op->type->name, name, value, err));
    lam_loan **loan = loan_of(step, name);
    if (loan) {
        lam_loan_end(*loan);
        *loan = NULL;
    }
    return LAM_OK;
}

lam_status lam_step_set_array(lam_step *step, const char *name, const lam_array *given, lam_error *err)
{
    if (!loan_of(step, name))
        return lam_fail(err, LAM_ERR_USAGE, "%s has no option --%s that takes an array", step->op->type->name,
                        name);
    char label[64];
    lam_format(label, sizeof label, "the %s array", name);
    lam_array array, copy = {0};
    LAM_TRY(lam_array_accept(given, label, &array, err));

    lam_loan *loan = NULL;
    lam_status status = array.backend ? lam_array_download(step->context, &array, label, &copy, err) : LAM_OK;
    if (!status)
        status = lam_loan_start(name, array.backend ? &copy : &array, &loan, err);
    if (!status)
        status = lam_step_set(step, name, loan->name, err);
    if (status) {
        lam_loan_end(loan);
        free(copy.data);
        return status;
    }
    loan->copy = copy.data;
    *loan_of(step, name) = loan;
    return LAM_OK;
}

bool lam_job_reads_array(const lam_job *job)
{
    bool reads = job->input.array.data;
    for (int i = 0; i < job->step_count * LAM_MAX_LOANS; i++)
        reads = reads || job->steps[i / LAM_MAX_LOANS].loans[i % LAM_MAX_LOANS];
    return reads;
}

lam_status lam_step_set_number(lam_step *step, const char *name, double value, lam_error *err)
{
    char text[32];
    lam_format(text, sizeof text, "%.17g", value);
    return lam_step_set(step, name, text, err);
}

void lam_job_on_progress(lam_job *job, void (*callback)(void *user, double fraction), void *user)
{
    job->on_progress = callback;
    job->progress_user = user;
}

void lam_job_on_notice(lam_job *job, void (*callback)(void *user, const char *text), void *user)
{
    job->on_notice = callback;
    job->notice_user = user;
}

void lam_job_cancel(lam_job *job)
{
    atomic_store(&job->stop, true);
}

int lam_job_rank(const lam_job *job)
{
    return job->rank;
}

const char *lam_job_report(const lam_job *job)
{
    return job->report;
}
