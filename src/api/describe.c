/* What the library can say without running a job. */
#include "api/job.h"
#include "core/json.h"
#include "ops/registry.h"

const char *lam_version(void)
{
    return LAM_VERSION;
}

static json_t *device_report(const lam_device_info *device)
{
    return json_pack("{ss si so sI sb}", "backend", device->backend, "index", device->index, "name",
                     lam_json_text(device->name), "memory_bytes", (json_int_t)device->memory_bytes, "is_gpu",
                     device->is_gpu);
}

lam_status lam_describe_devices(char **json, lam_error *err)
{
    json_t *devices = json_array(), *unavailable = json_array();
    const char *chosen = NULL;
    for (int i = 0; lam_backend_at(i); i++) {
        const char *name = lam_backend_name(lam_backend_at(i));
        lam_device_info found[LAM_MAX_DEVICES];
        int count;
        lam_error reason;
        if (lam_backend_list(lam_backend_at(i), found, &count, &reason)) {
            unavailable = lam_json_append(
                unavailable, json_pack("{ss so}", "backend", name, "reason", lam_json_text(reason.message)));
            continue;
        }
        for (int k = 0; k < count; k++)
            devices = lam_json_append(devices, device_report(&found[k]));
        if (!chosen && lam_auto_takes(&found[0]))
            chosen = name;
    }
    return lam_report_text(
        json_pack("{so so ss?}", "devices", devices, "unavailable", unavailable, "default", chosen), json,
        err);
}

lam_status lam_describe_input(const lam_job *job, char **json, lam_error *err)
{
    *json = NULL;
    lam_source *source;
    LAM_TRY(lam_job_open_input(job, job->settings.scratch, (lam_notices){job->on_notice, job->notice_user},
                               &source, err));
    json_t *report = lam_volume_report(&source->volume, job->input.path);
    if (json_object_update_new(report, json_pack("{ss ss}", "format", source->type->format, "stored_dtype",
                                                 source->stored_dtype))) {
        json_decref(report);
        report = NULL;
    }
    lam_source_close(source);
    return lam_report_text(report, json, err);
}

lam_status lam_describe_options(char **json, lam_error *err)
{
    json_t *operations = json_array();
    for (const lam_op_class *const *type = lam_ops; *type; type++)
        operations = lam_json_append(operations, json_pack("{ss ss ss sb so}", "name", (*type)->name,
                                                           "summary", (*type)->summary, "help", (*type)->help,
                                                           "has_input", (*type)->need != NULL, "options",
                                                           lam_options_describe((*type)->options)));
    return lam_report_text(json_pack("{so so so}", "context", lam_options_describe(lam_context_options),
                                     "job", lam_options_describe(lam_job_options), "operations", operations),
                           json, err);
}
