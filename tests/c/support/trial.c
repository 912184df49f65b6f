#include "support/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/exact.h"
#include "stream/measure.h"
#include "support/sim.h"

static atomic_bool never;

size_t trial_array_bytes(const lam_array *array)
{
    return lam_box_voxels(lam_box_of(array->size)) * lam_dtype_bytes(array->dtype);
}

lam_array trial_array(const int64_t size[3], lam_dtype dtype, uint64_t *seed)
{
    lam_array array = {sizeof array, NULL, dtype, {size[0], size[1], size[2]}};
    array.data = malloc(trial_array_bytes(&array));
    assert_non_null(array.data);
    for (int64_t i = 0; i < lam_box_voxels(lam_box_of(size)); i++) {
        const float value = (float)(10 + 40 * random_unit(seed) + (i % size[0] > size[0] / 3 ? 50 : 0));
        if (dtype == LAM_F32)
            ((float *)array.data)[i] = value;
        else if (lam_dtype_bytes(dtype) == 2)
            ((uint16_t *)array.data)[i] =
                (uint16_t)(dtype == LAM_F16 ? lam_float_to_half(value) : (uint32_t)value);
        else
            ((uint8_t *)array.data)[i] = (uint8_t)value;
    }
    return array;
}

const lam_backend *trial_backend(const char *name)
{
    lam_error err;
    const lam_backend *backend;
    assert_ok(lam_backend_find(name, &backend, &err));
    return backend;
}

bool trial_backend_starts(const lam_backend *backend)
{
    lam_error err;
    lam_device_info devices[LAM_MAX_DEVICES];
    int count;
    const bool starts = lam_backend_list(backend, devices, &count, &err) == LAM_OK;
    if (starts && !devices[0].is_untested)
        return true;
    print_message("leaving out %s: %s\n", lam_backend_name(backend), starts ? "untested here" : err.message);
    return false;
}

void trial_end_sim(lam_sim *sim)
{
    if (sim && sim_problem(sim))
        fail_msg("%s", sim_problem(sim));
    assert_true(!sim || sim_live_objects(sim) == 0);
    sim_destroy(sim);
}

void trial_set(lam_context *context, const char *name, const char *format, ...)
{
    lam_error err;
    char value[256];
    va_list args;
    va_start(args, format);
    lam_vformat(value, sizeof value, format, args);
    va_end(args);
    assert_ok(lam_context_set(context, name, value, &err));
}

lam_context *trial_context(const lam_backend *backend)
{
    lam_error err;
    lam_context *context;
    assert_ok(lam_context_create(&context, &err));
    context->forced = backend;
    context->given = UINT64_MAX;
    return context;
}

lam_job *trial_job(lam_context *context, const char *chain, const lam_array *input)
{
    lam_error err;
    lam_job *job;
    assert_ok(lam_job_create(context, &job, &err));

    char words[1024], *rest = NULL;
    lam_format(words, sizeof words, "%s", chain);
    lam_step *step = NULL;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(word, '=');
        if (value)
            *value++ = '\0';
        if (strcmp(word, "+") == 0)
            step = NULL;
        else if (step)
            assert_ok(lam_step_set(step, word, value, &err));
        else
            assert_ok(lam_job_add(job, word, &step, &err));
    }
    if (input && (job->step_count == 0 || job->steps[0].op->type->need))
        assert_ok(lam_job_read_array(job, input, &err));
    return job;
}

void trial_shapes(const lam_job *job, int64_t size[3], const lam_box *out, lam_box *need)
{
    lam_error err;
    const lam_scene scene = {&(lam_source_params){0}, .threads = 1, .stop = &never};
    lam_op *ops[LAM_MAX_OPS];
    int count = 0;
    lam_volume volume = {0};
    memcpy(volume.size, job->input.array.size, sizeof volume.size);
    for (; count < job->step_count; count++) {
        ops[count] = lam_op_copy(job->steps[count].op);
        ops[count]->scene = &scene;
        assert_ok(lam_op_prepare(ops[count], &volume, &err));
        volume = ops[count]->out;
    }
    memcpy(size, volume.size, sizeof volume.size);

    lam_box box = out ? *out : lam_box_of(size);
    for (int i = count - 1; i >= 0; i--) {
        const lam_inquiry *inquiry = &ops[i]->inquiry;
        box =
            inquiry->count || inquiry->wants_range ? lam_box_of(ops[i]->in.size) : lam_op_input(ops[i], box);
        lam_op_destroy(ops[i]);
    }
    if (need)
        *need = box;
}

lam_array trial_run(lam_context *context, const char *chain, const lam_array *input)
{
    lam_error err;
    lam_job *job = trial_job(context, chain, input);
    int64_t size[3];
    trial_shapes(job, size, NULL, NULL);
    const lam_array output = trial_array(size, LAM_F32, &(uint64_t){0});
    assert_ok(lam_job_write_array(job, &output, &err));
    assert_ok(lam_job_run(job, &err));
    lam_job_destroy(job);
    return output;
}

lam_array trial_run_ops(lam_context *context, lam_op **ops, int count, const lam_array *input)
{
    lam_error err;
    lam_run run = {.stop = &never, .scratch_dir = "/tmp", .lock = PTHREAD_MUTEX_INITIALIZER};
    assert_ok(lam_source_open_array(input, &run.input, &err));
    const lam_volume *volume = &run.input->volume;
    for (int i = 0; i < count; volume = &ops[i++]->out)
        assert_ok(lam_op_prepare(ops[i], volume, &err));
    const lam_goal goal = {(const lam_op *const *)ops, count, input->dtype, LAM_F32,
                           lam_box_of(volume->size),   {1, 1}};
    const lam_array output = trial_array(volume->size, LAM_F32, &(uint64_t){0});

    lam_plan plan;
    lam_sink *sink;
    assert_ok(lam_sink_create_array(&output, &sink, &err));
    assert_ok(lam_context_start(context, &goal, &run, &err));
    assert_ok(lam_run_measure(&run, &goal, ops, &err));
    assert_ok(lam_plan_create(&plan, &goal, &run.budget, &err));
    assert_ok(lam_run_plan(&run, &plan, run.input, sink, &err));
    assert_ok(lam_sink_commit(sink, &err));

    lam_sink_close(sink, false);
    lam_plan_release(&plan);
    lam_source_close(run.input);
    for (int i = 0; i < count; i++)
        lam_op_destroy(ops[i]);
    return output;
}

int64_t trial_least_budget(lam_job *job)
{
    lam_error err;
    trial_set(job->context, "memory", "1");
    assert_fails(lam_job_plan(job, &err), LAM_ERR_BUDGET, "the smallest that works is --memory ");
    trial_set(job->context, "memory", "%s", strrchr(err.message, ' ') + 1);
    return job->context->settings.memory;
}

int64_t trial_draw_budget(lam_job *job, uint64_t *seed)
{
    lam_error err;
    trial_set(job->context, "memory", "auto");
    assert_ok(lam_job_plan(job, &err));
    json_t *report = trial_report(job);
    const double most = json_number_value(json_object_get(report, "peak_device_bytes"));
    json_decref(report);

    const double least = (double)trial_least_budget(job);
    const int64_t budget =
        (int64_t)(least * pow(fmax(1.5 * most / least, 1), fmax(0, 1.1 * random_unit(seed) - 0.1)));
    trial_set(job->context, "memory", "%" PRId64, budget);
    return budget;
}

json_t *trial_report(const lam_job *job)
{
    json_t *report = json_loads(lam_job_report(job), 0, NULL);
    assert_non_null(report);
    return report;
}
