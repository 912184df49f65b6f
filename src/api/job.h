/* A job as its caller has set it up, and one attempt to carry it out. */
#ifndef LAM_API_JOB_H
#define LAM_API_JOB_H

#include "api/context.h"
#include "api/preview.h"
#include "cryo/batch.h"
#include "io/loan.h"
#include "stream/agenda.h"
#include "stream/resident.h"

typedef struct lam_job_settings {
    int dtype; /* a lam_dtype, or 0 */
    int nan;   /* a lam_nan */
    lam_box roi;
    bool force, resume;
    char *scratch, *profile, *preview;
    int64_t keep_bits, deflate;
    lam_zarr_params zarr;
    lam_source_params input; /* the fields that options set */
} lam_job_settings;

extern const lam_option lam_job_options[];
extern const char *const lam_codec_names[]; /* by lam_zarr_codec */

/* The steps that a job can have, in the order that help lists them; ends with NULL. */
extern const lam_op_class *const lam_ops[];

/* Those that stand alone and take many files; likewise. */
extern const lam_batch_class *const lam_batches[];

#define LAM_MAX_LOANS 12

struct lam_step {
    const lam_context *context;
    lam_loan *loans[LAM_MAX_LOANS]; /* by option, counting those that take an array */
    lam_op *op; /* holds the options, and is never prepared: each attempt works on a copy */
};

/* A file or an array; neither until the caller names one. */
typedef struct lam_endpoint {
    char *path;
    lam_array array; /* accepted */
} lam_endpoint;

struct lam_job {
    lam_context *context;
    lam_job_settings settings;
    lam_endpoint input, output;
    char **names; /* of many inputs, in place of `input`; NULL ends them */
    lam_step steps[LAM_MAX_OPS];
    int step_count;
    const lam_batch_class *batch; /* of its only step, or NULL */

    void (*on_progress)(void *user, double fraction);
    void (*on_notice)(void *user, const char *text);
    void *progress_user, *notice_user;
    atomic_bool stop;
    char *report;
    int rank;
};

typedef struct lam_attempt {
    lam_job *job;
    bool is_dry, is_outline; /* only the plan is wanted, or only the result's volume */
    double started_at;
    lam_source_params files;
    lam_scene scene;
    lam_source *opened;                           /* run.input, unless the first step has its own */
    lam_resident resident_input, resident_output; /* of the arrays that are in device memory */
    lam_op *steps[LAM_MAX_OPS];
    lam_goal goal;      /* of the whole agenda */
    lam_sink described; /* the sink's volume and grain, also in a dry run */
    lam_sink *sink;
    lam_preview *preview;
    char *scratch_dir;
    lam_run run;
    lam_agenda agenda;
    int64_t nonfinite;
    json_t *notices;
    int64_t *units_by_rank;  /* NULL until ranks have done the work */
    atomic_bool is_in_doubt; /* a device may have got wrong what it seemed to finish */
} lam_attempt;

/* Whether it reads an array, as its input or for an option. */
bool lam_job_reads_array(const lam_job *job);

/* What the job would write. */
lam_status lam_job_outline(const lam_job *job, lam_volume *result, lam_error *err);
lam_status lam_attempt_outline_batch(lam_attempt *attempt, lam_volume *result, lam_error *err);

/* How the job opens files. */
lam_source_params lam_job_files(const lam_job *job, const char *scratch_dir, lam_notices notices);

lam_status lam_job_open_input(const lam_job *job, const lam_source_params *files, lam_source **out,
                              lam_error *err);

/* Carries out a job over many files, and makes its report. */
lam_status lam_attempt_batch(lam_attempt *attempt, lam_error *err);

/* These give NULL when out of memory. The recipe is the options that decide the voxels, as one line. */
json_t *lam_attempt_report(const lam_attempt *attempt);
char *lam_attempt_recipe(const lam_attempt *attempt);
json_t *lam_workers_report(const lam_device_info *devices, int count);
json_t *lam_report_add_ranks(json_t *report, const lam_attempt *attempt); /* takes the reference */
json_t *lam_step_report(const lam_op *op, bool is_measured);
json_t *lam_volume_report(const lam_volume *volume, const char *path);

/* Takes the reference, and gives text to free(). */
lam_status lam_report_text(json_t *report, char **text, lam_error *err);

#endif
