#include "api/arrays.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/foreign.h"
#include "io/array.h"

static lam_status named(lam_status status, const char *name, lam_error *err)
{
    if (status && status != LAM_ERR_CANCELLED)
        lam_error_prefix(err, "%s", name);
    return status;
}

static lam_status locate(const lam_context *context, const lam_array *array, const lam_backend **backend,
                         int *index, lam_error *err)
{
    int64_t bytes;
    const int64_t before = lam_array_bounds(array, &bytes);
    LAM_TRY(lam_context_find_backend(context, array->backend, backend, err));
    return lam_backend_locate(*backend, (char *)array->data - before, bytes, index, err);
}

static lam_status meet(lam_attempt *a, const lam_array *array, const char *name, lam_resident *resident,
                       lam_error *err)
{
    lam_context *context = a->job->context;
    const lam_backend *backend;
    int index;
    LAM_TRY(locate(context, array, &backend, &index, err));
    LAM_TRY(lam_context_bind(context, backend, index, err));
    const lam_deadline deadline = lam_resident_deadline(context->settings.timeout, a->run.stop);
    return lam_resident_import(resident, array, name, context->workers, deadline, err);
}

lam_status lam_attempt_meet_arrays(lam_attempt *a, lam_error *err)
{
    const lam_array *in = &a->job->input.array, *out = &a->job->output.array;
    if (in->backend)
        LAM_TRY(named(meet(a, in, LAM_INPUT_ARRAY, &a->resident_input, err), LAM_INPUT_ARRAY, err));
    if (out->backend)
        LAM_TRY(named(meet(a, out, LAM_OUTPUT_ARRAY, &a->resident_output, err), LAM_OUTPUT_ARRAY, err));
    return LAM_OK;
}

int lam_attempt_resident_ends(const lam_attempt *a)
{
    const bool has_output = a->resident_output.buffer;
    return has_output + (a->resident_input.buffer || (has_output && !a->run.input));
}

void lam_attempt_leave_arrays(lam_attempt *a, lam_status status)
{
    lam_context *context = a->job->context;
    if (!context->is_bound)
        return;
    if (status && status != LAM_ERR_ITEMS)
        lam_worker_drop_queues(context->workers);
    lam_resident_release(&a->resident_input);
    lam_resident_release(&a->resident_output);
    context->is_bound = false;
}

lam_status lam_attempt_open_input(lam_attempt *a, lam_source **out, lam_error *err)
{
    if (!a->resident_input.buffer)
        return lam_job_open_input(a->job, &a->files, out, err);
    *out = &a->resident_input.source;
    lam_source_settle(*out, LAM_INPUT_ARRAY, &a->files);
    return LAM_OK;
}

static bool overlap(const lam_array *a, const lam_array *b)
{
    int64_t a_bytes, b_bytes;
    const uintptr_t a_start = (uintptr_t)a->data - lam_array_bounds(a, &a_bytes);
    const uintptr_t b_start = (uintptr_t)b->data - lam_array_bounds(b, &b_bytes);
    return a_start < b_start + b_bytes && b_start < a_start + a_bytes;
}

lam_status lam_attempt_open_array_sink(lam_attempt *a, const lam_volume *result, lam_error *err)
{
    const lam_job *job = a->job;
    const lam_array *array = &job->output.array;
    if (memcmp(array->size, result->size, sizeof array->size) != 0)
        return lam_fail(err, LAM_ERR_USAGE,
                        LAM_OUTPUT_ARRAY " is %" PRId64 " x %" PRId64 " x %" PRId64
                                         ", but the result is %" PRId64 " x %" PRId64 " x %" PRId64,
                        array->size[0], array->size[1], array->size[2], result->size[0], result->size[1],
                        result->size[2]);
    if (job->settings.dtype && job->settings.dtype != (int)array->dtype)
        return lam_fail(err, LAM_ERR_USAGE, "dtype is %s, but " LAM_OUTPUT_ARRAY " holds %s",
                        lam_dtype_names[job->settings.dtype], lam_dtype_name(array->dtype));
    if (job->input.array.data && overlap(&job->input.array, array))
        return lam_fail(err, LAM_ERR_USAGE,
                        "the input and output arrays overlap; give the output memory of its own");
    LAM_TRY(lam_array_check_output(array, err));
    if (array->backend)
        a->sink = &a->resident_output.sink;
    else
        LAM_TRY(lam_sink_create_array(array, &a->sink, err));
    a->described = (lam_sink){.name = a->sink->name, .volume = *result, .grain = {1, 1}};
    a->described.volume.dtype = a->sink->volume.dtype;
    return LAM_OK;
}

/* It has a worker of its own, since the job may run anywhere. */
lam_status lam_array_download(const lam_context *context, const lam_array *array, const char *name,
                              lam_array *copy, lam_error *err)
{
    *copy = (lam_array){sizeof *copy, NULL, array->dtype, {array->size[0], array->size[1], array->size[2]}};
    lam_array_pack(copy);
    const lam_backend *backend;
    int index;
    LAM_TRY(named(locate(context, array, &backend, &index, err), name, err));
    copy->data = malloc(copy->stride_bytes[LAM_Z] * copy->size[LAM_Z]);
    if (!copy->data)
        return lam_fail_memory(err, name);

    lam_worker worker;
    lam_resident resident = {0};
    lam_status status = lam_worker_open(&worker, backend, index, 1, err);
    if (!status)
        status = lam_resident_import(&resident, array, name, &worker,
                                     lam_resident_deadline(context->settings.timeout, NULL), err);
    if (!status)
        status = lam_resident_download(&resident, copy->data, err);
    lam_worker_drop_queues(&worker);
    lam_resident_release(&resident);
    lam_worker_close(&worker);
    return named(status, name, err);
}
