/* A job's account of itself, as JSON. Packing with "o" takes over a reference and fails on NULL, so running
 * out of memory anywhere surfaces once, at the top. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "api/job.h"
#include "core/host.h"
#include "core/json.h"
#include "gpu/fft.h"

static json_t *integers(const int64_t values[3])
{
    return json_pack("[III]", (json_int_t)values[0], (json_int_t)values[1], (json_int_t)values[2]);
}

static json_t *reals(const double values[3])
{
    return json_pack("[fff]", values[0], values[1], values[2]);
}

json_t *lam_volume_report(const lam_volume *volume, const char *path)
{
    const double *voxel = volume->voxel_angstrom;
    return json_pack("{so so ss so so sb}", "path", path ? lam_json_text(path) : json_null(), "size",
                     integers(volume->size), "dtype", lam_dtype_names[volume->dtype], "voxel_size",
                     voxel[LAM_X] > 0 && !volume->voxel_is_nominal ? reals(voxel) : json_null(), "origin",
                     reals(volume->origin_angstrom), "is_stack", volume->is_stack);
}

json_t *lam_step_report(const lam_op *op, bool is_measured)
{
    json_t *step = json_pack("{ss}", "name", op->type->name);
    if (step && lam_options_report(op->type->options, op, step) &&
        (!is_measured || !op->type->report || op->type->report(op, step)))
        return step;
    json_decref(step);
    return NULL;
}

char *lam_attempt_recipe(const lam_attempt *a)
{
    const lam_job_settings *settings = &a->job->settings;
    json_t *recipe = json_pack("[s i i i o o]", lam_version(), settings->dtype, (int)settings->keep_bits,
                               settings->nan, integers(settings->roi.lo), integers(settings->roi.hi));
    for (int i = 0; i < a->job->step_count; i++)
        recipe = lam_json_append(recipe, lam_step_report(a->job->steps[i].op, false));
    for (int i = 0; i < a->goal.count; i++) {
        const lam_table *table = &a->goal.ops[i]->table; /* it may come from a file */
        recipe = lam_json_append(
            recipe, json_integer((json_int_t)crc32_z(a->goal.ops[i]->fingerprint,
                                                     (const Bytef *)table->values, lam_table_bytes(table))));
    }
    const lam_budget *budget = &a->run.budget;
    const int kinds = budget->fleet ? budget->fleet->kind_count : budget->workers;
    for (int i = 0; lam_goal_varies(&a->goal) && i < kinds; i++) {
        const lam_device_info *device = (budget->fleet ? budget->fleet->kinds : budget->devices) + i;
        if (i == 0 || strcmp(device->name, device[-1].name) != 0)
            recipe = lam_json_append(recipe, json_pack("[so]", device->backend, lam_json_text(device->name)));
    }
    if (lam_goal_uses_fft(&a->goal) && lam_fft_lacks_library(a->job->context->backend))
        recipe = lam_json_append(recipe, json_string("own FFT"));
    char *text = recipe ? json_dumps(recipe, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    json_decref(recipe);
    return text;
}

static const char *const keeps[] = {[LAM_KEEP_OUTPUT] = "output",
                                    [LAM_KEEP_MEMORY] = "memory",
                                    [LAM_KEEP_FILE] = "scratch file",
                                    [LAM_KEEP_DEVICE] = "device"};

static json_t *solver_report(const lam_phase *phase)
{
    return json_pack("{s[s] sb ss sI}", "steps", phase->ops[0]->type->name, "iterates", true, "keeps",
                     keeps[phase->keep], "keeps_bytes", (json_int_t)lam_phase_bytes(phase));
}

static json_t *sweep_report(const lam_phase *phase, const lam_sweep *sweep)
{
    const bool ends_phase = sweep->keep == LAM_KEEP_OUTPUT && phase->keep != LAM_KEEP_OUTPUT;
    json_t *steps = json_array();
    for (int i = 0; i < sweep->chain.count; i++) {
        char name[64];
        lam_format(name, sizeof name, sweep->chain.ops[i] == sweep->part ? "%s (part %d of %d)" : "%s",
                   sweep->chain.ops[i]->type->name, sweep->part_index + 1, sweep->parts);
        steps = lam_json_append(steps, json_string(name));
    }
    const lam_tiling *t = &sweep->tiling;
    return json_pack("{so so so sI sI sI sf ss sI}", "steps", steps, "tile", integers(t->tile), "cuts",
                     integers(t->cuts), "stride", (json_int_t)t->stride, "units",
                     (json_int_t)lam_tiling_units(t), "device_bytes", (json_int_t)t->device_bytes,
                     "read_factor", t->read_factor, "keeps", keeps[ends_phase ? phase->keep : sweep->keep],
                     "keeps_bytes", (json_int_t)(ends_phase ? lam_phase_bytes(phase) : sweep->keep_bytes));
}

/* The buffers that the plan asks of the host; a source's cache comes on top. */
static int64_t host_bytes(const lam_run *run, const lam_plan *plan)
{
    int64_t bytes = plan->spill_bytes;
    for (int worker = 0; worker < run->budget.workers; worker++) {
        int64_t lane = 0;
        for (int i = 0; i < plan->count; i++)
            lane = lam_max(lane, lam_run_lane_bytes(run, &plan->sweeps[i].tiling, worker));
        bytes += lane * lam_team_lanes(run->workers[worker].team) +
                 (run->budget.devices[worker].is_host_memory ? plan->device_bytes : 0);
    }
    return bytes;
}

/* The gather is null where no piece crosses the bus. A resumed run knows only the bytes that it added. */
static json_t *store_report(const lam_attempt *a)
{
    const lam_pyramid *pyramid = a->goal.pyramid;
    const lam_plan *plan = &a->agenda.phases[a->agenda.count - 1].plan;
    const int encoded = plan->sweeps[plan->count - 1].chain.encoded;
    lam_gather_mode mode;
    lam_gather_choose(a->run.budget.devices, a->run.gather, &mode, NULL);
    json_t *store = json_pack("{ss so si si so}", "codec", lam_codec_names[a->job->settings.zarr.codec],
                              "chunk", integers(pyramid->level[0].chunk), "levels", pyramid->levels,
                              "device_levels", encoded, "gather", encoded ? json_integer(mode) : json_null());
    if (!store || a->is_dry)
        return store;

    double plain_bytes = 0;
    for (int level = 0; level < pyramid->levels; level++)
        plain_bytes += (double)(lam_box_voxels(lam_box_of(pyramid->level[level].size)) *
                                lam_dtype_bytes(pyramid->dtype));
    json_object_set_new(store, "stored_bytes", json_integer(a->sink->stored_bytes));
    json_object_set_new(store, "matched_blocks", json_integer(a->sink->host_blocks));
    if (!a->run.resumed_voxels)
        json_object_set_new(store, "ratio", json_real(plain_bytes / (double)a->sink->stored_bytes));
    return store;
}

json_t *lam_workers_report(const lam_device_info *devices, int count)
{
    json_t *workers = json_array();
    for (int i = 0; i < count; i++)
        workers = lam_json_append(
            workers, json_pack("{si so}", "index", devices[i].index, "name", lam_json_text(devices[i].name)));
    return workers;
}

json_t *lam_report_add_ranks(json_t *report, const lam_attempt *a)
{
    if (!a->run.ranks)
        return report;
    json_t *ranks = json_array();
    for (int rank = 0; rank < a->run.fleet.size; rank++) {
        const lam_member *m = &a->run.fleet.members[rank];
        ranks = lam_json_append(
            ranks, json_pack("{so ss so si sI}", "host", lam_json_text(m->node.host), "backend", m->backend,
                             "devices", lam_workers_report(m->devices, m->workers), "threads", m->threads,
                             "units", (json_int_t)(a->units_by_rank ? a->units_by_rank[rank] : 0)));
    }
    if (json_object_set_new(report, "ranks", ranks) == 0)
        return report;
    json_decref(report);
    return NULL;
}

json_t *lam_attempt_report(const lam_attempt *a)
{
    const lam_run *run = &a->run;
    json_t *devices = lam_workers_report(run->budget.devices, run->budget.workers), *steps = json_array(),
           *sweeps = json_array();
    for (int i = 0; i < a->job->step_count; i++)
        steps = lam_json_append(steps, lam_step_report(a->steps[i], true));

    int64_t units = 0, boxes = 0, device_bytes = run->peak_device_bytes, host = 0, held_before = 0;
    for (const lam_phase *phase = a->agenda.phases; phase < a->agenda.phases + a->agenda.count; phase++) {
        const lam_plan *plan = &phase->plan;
        if (lam_phase_solves(phase))
            sweeps = lam_json_append(sweeps, solver_report(phase));
        for (const lam_sweep *sweep = plan->sweeps; sweep && sweep < plan->sweeps + plan->count; sweep++) {
            sweeps = lam_json_append(sweeps, sweep_report(phase, sweep));
            units += lam_tiling_units(&sweep->tiling);
            boxes += lam_tiling_boxes(&sweep->tiling, &sweep->chain);
        }
        const int64_t held = phase->keep == LAM_KEEP_MEMORY ? lam_phase_bytes(phase) : 0;
        device_bytes = lam_max(device_bytes, plan->device_bytes);
        host = lam_max(host, held_before + host_bytes(run, plan) + held);
        held_before = held;
    }

    json_t *report = json_pack(
        "{ss so so so so sb sI sI sf sI sI sI sf so sO}", "backend",
        lam_backend_name(a->job->context->backend), "devices", devices, "input",
        run->input ? lam_volume_report(&run->input->volume, a->job->input.path) : json_null(), "output",
        lam_volume_report(&a->described.volume, a->job->output.path), "steps", steps, "dry_run", a->is_dry,
        "units", (json_int_t)units, "boxes", (json_int_t)boxes + run->solver_boxes, "seconds",
        lam_host_seconds() - a->started_at, "peak_device_bytes", (json_int_t)device_bytes, "host_bytes",
        (json_int_t)lam_max(host, run->solver_host_bytes), "budget_bytes",
        (json_int_t)run->budget.device_bytes, "resumed_fraction",
        (double)run->resumed_voxels / (double)lam_box_voxels(a->goal.out), "plan", sweeps, "notices",
        a->notices);
    if (report && run->nan == LAM_NAN_ZERO && !a->is_dry)
        json_object_set_new(report, "nonfinite", json_integer(a->nonfinite));
    if (report && a->goal.keep_bits)
        json_object_set_new(report, "keep_bits", json_integer(a->goal.keep_bits));
    if (report && a->goal.pyramid)
        json_object_set_new(report, "compression", store_report(a));
    return lam_report_add_ranks(report, a);
}

lam_status lam_report_text(json_t *report, char **text, lam_error *err)
{
    *text = report ? json_dumps(report, JSON_REAL_PRECISION(15)) : NULL;
    json_decref(report);
    return *text ? LAM_OK : lam_fail_memory(err, "a report");
}
