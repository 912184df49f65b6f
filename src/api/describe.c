/* What the library can say without running a job. */
#include <math.h>
#include <string.h>

#include "api/job.h"
#include "core/json.h"
#include "gpu/inherit.h"
#include "io/path.h"
#include "io/scan.h"

const char *lam_version(void)
{
    return LAM_VERSION;
}

static json_t *device_report(const lam_device_info *device)
{
    return json_pack("{ss si so sI sb sb}", "backend", device->backend, "index", device->index, "name",
                     lam_json_text(device->name), "memory_bytes", (json_int_t)device->memory_bytes, "is_gpu",
                     device->is_gpu, "is_untested", device->is_untested);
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
        if (!chosen && lam_backend_is_automatic(lam_backend_at(i)) && lam_auto_takes(&found[0]))
            chosen = name;
    }
    json_t *report =
        json_pack("{so so ss?}", "devices", devices, "unavailable", unavailable, "default", chosen);
    if (lam_backend_check_fork(NULL, err) == LAM_OK)
        return lam_report_text(report, json, err);
    json_decref(report);
    *json = NULL;
    return LAM_ERR_BACKEND;
}

static json_int_t count_frames(lam_scan_groups groups)
{
    json_int_t count = 0;
    for (const lam_scan_group *group = groups.list; group < groups.list + groups.count; group++)
        count += group->frames ? group->frames->volume.size[group->is_sinogram ? LAM_Y : LAM_Z] : 0;
    return count;
}

/* json_real() gives nothing for NaN, so what is unknown is left out. */
static json_t *scan_report(const lam_scan *scan)
{
    const lam_scan_geometry *geometry = &scan->geometry;
    const double *angles = scan->angles_deg;
    return json_pack(
        "{ss ss sI so* so* sI so* sI so* so* so* so* so* so* so*}", "format", scan->format, "geometry",
        geometry->is_cone ? "cone" : "parallel", "views", (json_int_t)scan->views, "first_angle",
        json_real(angles ? angles[0] : NAN), "last_angle", json_real(angles ? angles[scan->views - 1] : NAN),
        "flats", count_frames(scan->flats), "flat",
        json_real(scan->flats.count && !scan->flats.list->frames ? scan->flats.list->constant : NAN), "darks",
        count_frames(scan->darks), "dark",
        json_real(scan->darks.count && !scan->darks.list->frames ? scan->darks.list->constant : NAN),
        "pixel_size", json_real(geometry->pixel_mm[0]), "source_origin",
        json_real(geometry->source_origin_mm), "source_detector", json_real(geometry->source_detector_mm),
        "center", json_real(geometry->center[0]), "distance", json_real(geometry->propagation_mm), "energy",
        json_real(geometry->energy_kev));
}

static lam_status describe_source(const lam_source *source, const lam_scan *scan, const char *path,
                                  char **json, lam_error *err)
{
    json_t *report = lam_volume_report(&source->volume, path);
    if (json_object_update_new(report, json_pack("{ss ss}", "format", source->type->format, "stored_dtype",
                                                 source->stored_dtype)) ||
        (scan && json_object_set_new(report, "scan", scan_report(scan)))) {
        json_decref(report);
        report = NULL;
    }
    return lam_report_text(report, json, err);
}

lam_status lam_describe_input(const lam_job *job, char **json, lam_error *err)
{
    *json = NULL;
    const char *path = job->input.path;
    const bool is_nikon = path && lam_path_has_extension(path, LAM_NIKON_EXTENSION);
    lam_source *source = NULL;
    lam_scan *scan = NULL;
    const lam_source_params files =
        lam_job_files(job, job->settings.scratch, (lam_notices){job->on_notice, job->notice_user});
    const lam_scan_params params = {.source = job->settings.input};
    lam_status status =
        is_nikon ? lam_scan_open(path, &params, &scan, err) : lam_job_open_input(job, &files, &source, err);
    /* A file that fails as a scan may still be a sound volume, and the other way round. */
    if (path && !is_nikon && (status || !strcmp(source->type->format, "hdf5")))
        lam_scan_open(path, &params, &scan, NULL);
    if (scan && scan->is_raw)
        status = describe_source(source ? source : scan->frames, scan, path, json, err);
    else if (source)
        status = describe_source(source, NULL, path, json, err);
    lam_scan_close(scan);
    lam_source_close(source);
    return status;
}

lam_status lam_describe_output(const lam_job *job, char **json, lam_error *err)
{
    *json = NULL;
    lam_volume result;
    LAM_TRY(lam_job_outline(job, &result, err));
    return lam_report_text(lam_volume_report(&result, job->output.path), json, err);
}

static json_t *operation_report(const lam_op_class *type, const lam_batch_class *batch)
{
    json_t *job_options = batch ? json_array() : json_null();
    for (int i = 0; batch && batch->job_options[i]; i++)
        job_options = lam_json_append(job_options, json_string(batch->job_options[i]));
    return json_pack("{ss ss ss sb ss? so so}", "name", type->name, "summary", type->summary, "help",
                     type->help, "has_input", type->need || batch, "inputs", batch ? batch->inputs : NULL,
                     "job_options", job_options, "options", lam_options_describe(type->options));
}

lam_status lam_describe_options(char **json, lam_error *err)
{
    json_t *operations = json_array();
    for (int i = 0; lam_ops[i]; i++)
        operations = lam_json_append(operations, operation_report(lam_ops[i], NULL));
    for (int i = 0; lam_batches[i]; i++)
        operations = lam_json_append(operations, operation_report(&lam_batches[i]->step, lam_batches[i]));
    return lam_report_text(json_pack("{so so so}", "context", lam_options_describe(lam_context_options),
                                     "job", lam_options_describe(lam_job_options), "operations", operations),
                           json, err);
}
