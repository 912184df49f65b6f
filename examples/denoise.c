/* Denoises an array in memory and then, if two names follow, a file:  denoise [IN OUT] */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <lamella/lamella.h>

enum {
    SIDE = 48,
    VOXELS = SIDE * SIDE * SIDE
};

static float truth[VOXELS], noisy[VOXELS], result[VOXELS];

static double rms_error(const float *voxels)
{
    double sum = 0;
    for (int i = 0; i < VOXELS; i++)
        sum += pow(voxels[i] - truth[i], 2);
    return sqrt(sum / VOXELS);
}

static bool denoise_array(lam_context *context, lam_error *err)
{
    for (int i = 0; i < VOXELS; i++) {
        truth[i] = i % SIDE < SIDE / 2 ? 0 : 1;
        noisy[i] = truth[i] + 0.4F * ((float)rand() / (float)RAND_MAX - 0.5F);
    }
    const lam_array in = {sizeof in, noisy, LAM_F32, {SIDE, SIDE, SIDE}};
    const lam_array out = {sizeof out, result, LAM_F32, {SIDE, SIDE, SIDE}};

    lam_job *job = NULL;
    lam_step *step;
    const bool failed = lam_job_create(context, &job, err) || lam_job_read_array(job, &in, err) ||
                        lam_job_write_array(job, &out, err) || lam_job_add(job, "denoise", &step, err) ||
                        lam_step_set_number(step, "weight", 0.1, err) || lam_job_run(job, err);
    if (!failed)
        printf("RMS error: %.4f before, %.4f after\n", rms_error(noisy), rms_error(result));
    lam_job_destroy(job);
    return !failed;
}

/* With no weight given, it comes from the noise in the data; the report says which was used. */
static bool denoise_file(lam_context *context, const char *in, const char *out, lam_error *err)
{
    lam_job *job = NULL;
    const bool failed = lam_job_create(context, &job, err) || lam_job_read_file(job, in, err) ||
                        lam_job_write_file(job, out, err) || lam_job_add(job, "denoise", NULL, err) ||
                        lam_job_run(job, err);
    if (!failed)
        puts(lam_job_report(job));
    lam_job_destroy(job);
    return !failed;
}

int main(int argc, char **argv)
{
    lam_error err;
    lam_context *context = NULL; /* opens the device once, for both jobs */
    const bool succeeded = lam_context_create(&context, &err) == LAM_OK && denoise_array(context, &err) &&
                           (argc < 3 || denoise_file(context, argv[1], argv[2], &err));
    if (!succeeded)
        fprintf(stderr, "%s\n", err.message);
    lam_context_destroy(context);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
