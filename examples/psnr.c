/* Reads two volumes of any format into memory and prints their peak signal-to-noise ratio, taking the
 * reference's range as the peak:  psnr REFERENCE OTHER */
#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lamella/lamella.h>

static size_t count_voxels(const lam_array *array)
{
    return array->size[0] * array->size[1] * array->size[2];
}

static bool allocate(lam_array *array, const char *description, lam_error *err)
{
    json_t *root = json_loads(description, 0, NULL);
    for (int axis = 0; axis < 3; axis++)
        array->size[axis] = json_integer_value(json_array_get(json_object_get(root, "size"), axis));
    json_decref(root);
    array->data = calloc(count_voxels(array), sizeof(float));
    if (!array->data)
        *err = (lam_error){LAM_ERR_MEMORY, "the volume does not fit in memory"};
    return array->data != NULL;
}

/* A job with no steps converts its input, here to the array's type. */
static bool load(lam_context *context, const char *path, lam_array *array, lam_error *err)
{
    lam_job *job = NULL;
    char *description = NULL;
    const bool failed = lam_job_create(context, &job, err) || lam_job_read_file(job, path, err) ||
                        lam_describe_input(job, &description, err) || !allocate(array, description, err) ||
                        lam_job_write_array(job, array, err) || lam_job_run(job, err);
    free(description);
    lam_job_destroy(job);
    return !failed;
}

static double psnr(const float *reference, const float *other, size_t count)
{
    double lowest = INFINITY, highest = -INFINITY, squares = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = fmin(lowest, reference[i]);
        highest = fmax(highest, reference[i]);
        squares += pow((double)other[i] - reference[i], 2);
    }
    return 20 * log10((highest - lowest) / sqrt(squares / (double)count));
}

int main(int argc, char **argv)
{
    lam_error err = {LAM_ERR_USAGE, "usage: psnr REFERENCE OTHER"};
    lam_context *context = NULL;
    lam_array reference = {sizeof reference, .dtype = LAM_F32}, other = reference;
    const bool loaded = argc == 3 && lam_context_create(&context, &err) == LAM_OK &&
                        load(context, argv[1], &reference, &err) && load(context, argv[2], &other, &err);
    const bool succeeded = loaded && memcmp(reference.size, other.size, sizeof other.size) == 0;
    if (succeeded)
        printf("%.1f dB\n", psnr(reference.data, other.data, count_voxels(&other)));
    else
        fprintf(stderr, "%s\n", loaded ? "the two volumes differ in size" : err.message);
    free(reference.data);
    free(other.data);
    lam_context_destroy(context);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
