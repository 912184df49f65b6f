#include "api/context.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/host.h"
#include "gpu/fft.h"
#include "gpu/inherit.h"

#define MIB (INT64_C(1) << 20)

/* By default a host that computes takes no more than this for each worker; more would gain it little. */
#define CPU_BUDGET (2048 * MIB)

/* What a thread takes through light steps in the half second that a GPU needs to start and stop. */
#define LIGHT_VOXELS (INT64_C(256) << 20)
#define ENCODING_WEIGHT 10 /* by which writing a store lengthens that */

#define SETTING(field) offsetof(lam_context_settings, field)

static const char *const backend_names[] = {"auto", "cuda", "opencl", "direct", "cpu", NULL};
static const char *const gather_names[] = {"auto", "0", "1", "2", "3", NULL};
static const char *const ranks_names[] = {"ignore", "share", NULL};

const lam_option lam_context_options[] = {
    {"backend", LAM_OPTION_TEXT, SETTING(backend), "auto", .variable = "LAMELLA_BACKEND",
     .choices = backend_names, .placeholder = "NAME",
     .help = "runs every step; auto takes cuda or opencl with a GPU, else cpu"},
    {"devices", LAM_OPTION_LIST, SETTING(devices), "0", 0, LAM_MAX_DEVICES - 1, .variable = "LAMELLA_DEVICES",
     .placeholder = "0,1|all", .help = "one worker for each entry; an index may repeat"},
    {"memory", LAM_OPTION_BYTES, SETTING(memory), "auto", 1, .variable = "LAMELLA_MEMORY",
     .placeholder = "SIZE", .help = "device memory for each worker, such as 2G; auto goes by what is free"},
    {"host-memory", LAM_OPTION_BYTES, SETTING(host_memory), "auto", MIB, .placeholder = "SIZE",
     .help = "host memory for the job's buffers; auto is at most half of what is free"},
    {"threads", LAM_OPTION_INTEGER, SETTING(threads), "auto", 1, 1024, .placeholder = "N",
     .help = "host threads; auto follows CPU affinity and cgroup limits"},
    {"gather", LAM_OPTION_CHOICE, SETTING(gather), "auto", .choices = gather_names,
     .variable = "LAMELLA_GATHER", .placeholder = "MODE",
     .help = "how compressed pieces reach the host: copied one by one, copied with their padding, packed "
             "into host memory, or packed and then copied"},
    {"timeout", LAM_OPTION_REAL, SETTING(timeout), "auto", 0, 1e6, .above_min = true,
     .placeholder = "SECONDS",
     .help = "how long a device or a rank may take to answer; auto is a minute or more, to suit the plan"},
    {"ranks", LAM_OPTION_CHOICE, SETTING(shares_ranks), .choices = ranks_names, .variable = "LAMELLA_RANKS",
     .placeholder = "RULE",
     .help = "whether the processes that mpirun or srun starts do one job together; by default the command "
             "does, and the library does not"},
    {0},
};

lam_status lam_context_create(lam_context **out, lam_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return lam_fail_memory(err, "a context");
    lam_options_init(lam_context_options, &(*out)->settings);
    return LAM_OK;
}

void lam_context_destroy(lam_context *context)
{
    if (!context)
        return;
    lam_context_stop(context);
    lam_options_release(lam_context_options, &context->settings);
    free(context);
}

lam_status lam_context_set(lam_context *context, const char *name, const char *value, lam_error *err)
{
    const lam_backend *backend;
    if (strcmp(name, "backend") == 0 && value)
        LAM_TRY(lam_backend_find(value, &backend, err));
    LAM_TRY(lam_options_set(lam_context_options, &context->settings, "context", name, value, err));
    context->given |= UINT64_C(1) << lam_options_find(lam_context_options, name);
    if (strcmp(name, "backend") == 0 || strcmp(name, "devices") == 0 || strcmp(name, "threads") == 0)
        lam_context_stop(context);
    return LAM_OK;
}

/* NULL for auto. */
static lam_status named_backend(const lam_context *context, const lam_backend **out, lam_error *err)
{
    *out = context->forced;
    if (context->forced || !context->settings.backend)
        return LAM_OK;
    const lam_status status = lam_backend_find(context->settings.backend, out, err);
    if (status)
        lam_error_prefix(err, "LAMELLA_BACKEND"); /* lam_context_set() lets no bad name in */
    return status;
}

lam_status lam_context_settle(lam_context *context, lam_error *err)
{
    const lam_backend *backend;
    if (context->worker_count && lam_device_is_lost(context->workers->device)) /* as after a fork */
        lam_context_stop(context);
    LAM_TRY(lam_options_read_environment(lam_context_options, &context->settings, context->given, err));
    return named_backend(context, &backend, err);
}

void lam_context_move(lam_context *context, const lam_node *node)
{
    if (memcmp(&context->node, node, sizeof *node) != 0)
        lam_context_stop(context);
    context->node = *node;
}

int64_t lam_context_host_bytes(const lam_context *context)
{
    return context->settings.host_memory ? context->settings.host_memory
                                         : lam_host_free_bytes() / 2 / (context->node.neighbours + 1);
}

int64_t lam_context_cache_bytes(const lam_context *context)
{
    return lam_min(lam_context_host_bytes(context) / 4, 512 * MIB);
}

/* ---- Workers ---- */

void lam_context_stop(lam_context *context)
{
    while (context->worker_count > 0)
        lam_worker_close(&context->workers[--context->worker_count]);
    lam_team_destroy(context->crew);
    context->crew = NULL;
    context->backend = NULL;
    context->is_away = false;
}

int lam_context_threads(const lam_context *context)
{
    return context->settings.threads
               ? (int)context->settings.threads
               : (int)lam_max(1, lam_host_threads() / (context->node.core_neighbours + 1));
}

static bool names_devices(const lam_context *context)
{
    const int option = lam_options_find(lam_context_options, "devices");
    const char *variable = getenv(lam_context_options[option].variable);
    return context->given >> option & 1 || (variable && *variable);
}

/* Deals the list out to the ranks that see the same devices, going round again if it is too short. */
static lam_list share_of(const lam_node *node, lam_list all)
{
    assert(all.count > 0);
    const int step = node->gpu_neighbours + 1;
    lam_list own = {1, {all.values[node->gpu_place % all.count]}};
    for (int i = node->gpu_place + step; i < all.count; i += step)
        own.values[own.count++] = all.values[i];
    return own;
}

static lam_status open_workers(lam_context *context, const lam_backend *backend, lam_list wanted,
                               const lam_device_info *found, int count, lam_error *err)
{
    const bool is_rank = *context->node.host;
    if (wanted.count < 0 || (is_rank && !names_devices(context))) /* all the GPUs, if there are any */
        for (wanted.count = 0; wanted.count < count && found[wanted.count].is_gpu == found[0].is_gpu;
             wanted.count++)
            wanted.values[wanted.count] = wanted.count;
    for (int i = 0; i < wanted.count; i++)
        if (wanted.values[i] >= count)
            return lam_fail(err, LAM_ERR_USAGE,
                            "--devices: %s has no device %d, only 0 to %d; see `lamella devices`",
                            lam_backend_name(backend), wanted.values[i], count - 1);

    wanted = share_of(&context->node, wanted);
    context->threads = lam_context_threads(context);
    LAM_TRY(lam_team_create(wanted.count, &context->crew, err));
    for (int i = 0; i < wanted.count; i++) {
        const int threads = (int)lam_max(1, (context->threads + i) / wanted.count);
        context->worker_count++;
        LAM_TRY(lam_worker_open(&context->workers[i], backend, wanted.values[i], threads, err));
        context->devices[i] = *lam_device_describe(context->workers[i].device);
    }
    context->backend = backend;
    return LAM_OK;
}

bool lam_auto_takes(const lam_device_info *device)
{
    return device->is_gpu || device->runs_cpu_kernels;
}

static lam_status start_named(lam_context *context, const lam_backend *backend, lam_list wanted,
                              lam_error *err)
{
    lam_device_info found[LAM_MAX_DEVICES];
    int count;
    lam_status status = lam_backend_list(backend, found, &count, err);
    if (!status)
        status = open_workers(context, backend, wanted, found, count, err);
    if (status && status != LAM_ERR_USAGE)
        lam_error_prefix(err, "the %s back end cannot start", lam_backend_name(backend));
    return status;
}

static lam_status check_backend(const lam_backend *backend, const lam_goal *goal, lam_error *err)
{
    if (!lam_goal_uses_fft(goal) || lam_fft_available(backend, err) == LAM_OK)
        return LAM_OK;
    lam_error_prefix(err, "the %s back end cannot run this job", lam_backend_name(backend));
    return LAM_ERR_BACKEND;
}

/* Whether the CPU would be done with the job's arithmetic before a GPU had started. It then gives the same
 * bytes. */
static bool is_light(const lam_context *context, const lam_goal *goal)
{
    int64_t voxels = lam_box_voxels(goal->out);
    for (int i = 0; i < goal->count; i++) {
        if (!goal->ops[i]->is_light)
            return false;
        voxels = lam_max(voxels, lam_box_voxels(lam_box_of(goal->ops[i]->in.size)));
    }
    const lam_list *devices = &context->settings.devices;
    if (goal->wants_gather)
        return false; /* the mode was chosen with a GPU in mind */
    return devices->count == 1 && devices->values[0] == 0 &&
           voxels * (goal->pyramid ? ENCODING_WEIGHT : 1) <= LIGHT_VOXELS * lam_context_threads(context);
}

static lam_status start_auto(lam_context *context, const lam_goal *goal, const lam_notices *notices,
                             lam_error *err)
{
    const bool suits_cpu = is_light(context, goal);
    context->is_provisional = suits_cpu;
    for (int i = 0; !suits_cpu && lam_backend_at(i + 1); i++) {
        const lam_backend *backend = lam_backend_at(i);
        lam_device_info found[LAM_MAX_DEVICES];
        int count;
        if (!lam_backend_is_automatic(backend))
            continue;
        const bool is_listed = lam_backend_list(backend, found, &count, err) == LAM_OK;
        LAM_TRY(lam_backend_check_fork(NULL, err));
        if (!is_listed || !lam_auto_takes(&found[0]))
            continue;
        lam_status status = check_backend(backend, goal, err);
        context->is_provisional |= status != LAM_OK;
        if (!status)
            status = open_workers(context, backend, context->settings.devices, found, count, err);
        if (status == LAM_OK || status == LAM_ERR_USAGE)
            return status;
        lam_notice(notices, "passing over %s: %s", lam_backend_name(backend), err->message);
        lam_context_stop(context);
    }
    const lam_backend *cpu;
    LAM_TRY(lam_backend_find("cpu", &cpu, err));
    return start_named(context, cpu, context->settings.devices, err);
}

/* ---- Where an array lies ---- */

lam_status lam_context_find_backend(const lam_context *context, const char *name, const lam_backend **out,
                                    lam_error *err)
{
    *out = context->forced;
    if ((*out && strcmp(name, lam_backend_name(*out)) == 0) || (!lam_backend_find(name, out, NULL) && *out))
        return LAM_OK;
    return lam_fail(err, LAM_ERR_USAGE,
                    "an array's backend cannot be '%s'; it is \"cuda\", or NULL for host memory", name);
}

static lam_status check_settings_allow(const lam_context *context, const lam_backend *backend, int index,
                                       lam_error *err)
{
    const lam_backend *named;
    LAM_TRY(named_backend(context, &named, err));
    if (named && named != backend)
        return lam_fail(err, LAM_ERR_USAGE,
                        "is in %s's memory, but the back end is set to %s; leave that to auto, or copy the "
                        "array to the host",
                        lam_backend_name(backend), lam_backend_name(named));
    const lam_list *devices = &context->settings.devices;
    for (int i = 0; names_devices(context) && i < devices->count; i++)
        if (devices->values[i] != index)
            return lam_fail(
                err, LAM_ERR_USAGE,
                "is on device %d, where alone the job can run, but --devices names %d; leave that out", index,
                devices->values[i]);
    return LAM_OK;
}

lam_status lam_context_bind(lam_context *context, const lam_backend *backend, int index, lam_error *err)
{
    LAM_TRY(check_settings_allow(context, backend, index, err));
    const bool is_there =
        context->backend == backend && context->worker_count == 1 && context->devices->index == index;
    if (context->is_bound && !is_there)
        return lam_fail(err, LAM_ERR_USAGE, "is on device %d, and the input on device %d; put both on one",
                        index, context->devices->index);
    if (!is_there) {
        lam_context_stop(context);
        LAM_TRY(start_named(context, backend, (lam_list){1, {index}}, err));
    }
    context->is_bound = true;
    context->is_provisional = false;
    context->is_away = context->settings.devices.count != 1 || context->settings.devices.values[0] != index;
    return LAM_OK;
}

lam_status lam_context_confirm(lam_context *context, lam_error *err)
{
    for (int i = 0; context->backend && i < context->worker_count; i++)
        if (context->devices[i].reports_late)
            LAM_TRY(lam_device_confirm(context->workers[i].device, err));
    return LAM_OK;
}

/* ---- Budgets ---- */

/* What a worker can have of its device: an equal share of what is free, or held by this context's pools. */
static lam_status spare_bytes(const lam_context *context, const lam_fleet *fleet, int worker, int64_t *bytes,
                              lam_error *err)
{
    const lam_device_info *device = &context->devices[worker];
    int64_t spare, sharers = lam_fleet_sharers(fleet, device);
    const lam_status status = lam_device_free_bytes(context->workers[worker].device, &spare, err);
    if (status) {
        lam_error_prefix(err, "asking for free memory");
        return status;
    }
    spare -= spare / 10; /* for the driver, and for the other programs' next allocation */
    for (int i = 0; i < context->worker_count; i++)
        if (context->devices[i].index == device->index) {
            sharers++;
            spare += context->workers[i].pool ? lam_pool_capacity(context->workers[i].pool) : 0;
        }
    *bytes = lam_min(spare / lam_max(sharers, 1), device->max_buffer_bytes);
    return LAM_OK;
}

/* Of the host's budget, a quarter is the source's cache, a quarter the pinned rings or else spills, and half
 * is the workers' own memory where that is the host's, or else spills. */
static lam_status share_memory(const lam_context *context, lam_run *run, lam_error *err)
{
    const lam_context_settings *settings = &context->settings;
    const int64_t host = lam_context_host_bytes(context);
    const int workers = context->worker_count;
    const bool computes_on_host = context->devices[0].is_host_memory || !context->devices[0].is_gpu;
    lam_budget *budget = &run->budget;

    budget->device_bytes = settings->memory   ? settings->memory
                           : computes_on_host ? CPU_BUDGET
                                              : INT64_MAX - 1;
    for (int i = 0; i < workers; i++) {
        int64_t spare;
        LAM_TRY(spare_bytes(context, budget->fleet, i, &spare, err));
        budget->is_all_free |= spare < budget->device_bytes;
        budget->device_bytes = lam_min(budget->device_bytes, spare);
    }
    if (computes_on_host && (settings->host_memory || !settings->memory) &&
        host / 2 / workers < budget->device_bytes) {
        budget->host_shares = 2 * workers;
        budget->device_bytes = host / budget->host_shares;
    }

    run->ring_bytes = host / 4 / workers;
    budget->spill_bytes = computes_on_host ? host / 4 : host / 2;
    /* Unasked, a small budget must not turn into a large appetite for host memory. */
    if (settings->memory && !settings->host_memory)
        budget->spill_bytes =
            lam_min(budget->spill_bytes, lam_clamp(budget->device_bytes, 32 * MIB, 1024 * MIB));
    return LAM_OK;
}

/* ---- Among ranks ---- */

static lam_status muster(lam_context *context, const lam_goal *goal, lam_run *run, lam_error *err)
{
    lam_member own = {context->node, "", context->worker_count, context->threads, context->devices};
    lam_format(own.backend, sizeof own.backend, "%s", lam_backend_name(context->backend));
    LAM_TRY(lam_fleet_muster(&run->fleet, run->ranks, &own, err));
    run->budget.fleet = &run->fleet;

    const lam_device_info *first = run->fleet.kinds;
    for (const lam_device_info *kind = first; lam_goal_varies(goal) && kind < first + run->fleet.kind_count;
         kind++)
        if (strcmp(kind->backend, first->backend) != 0 || strcmp(kind->name, first->name) != 0)
            lam_notice(
                &run->notices,
                "the ranks have both %s (%s) and %s (%s), so this job's last bits depend on which does what",
                first->backend, first->name, kind->backend, kind->name);
    return LAM_OK;
}

/* All take the smallest budget. What waits between sweeps goes to a file, which alone they can share. */
static lam_status level_budgets(lam_run *run, lam_error *err)
{
    lam_budget *budget = &run->budget, *all;
    LAM_TRY(lam_ranks_gather(run->ranks, budget, sizeof *budget, (void **)&all, err));
    const lam_budget *least = all;
    for (int rank = 1; rank < run->fleet.size; rank++)
        least = all[rank].device_bytes < least->device_bytes ? &all[rank] : least;
    budget->device_bytes = least->device_bytes;
    budget->is_all_free = least->is_all_free;
    budget->host_shares = least->host_shares;
    budget->spill_bytes = 0;
    free(all);
    return LAM_OK;
}

/* ---- Starting ---- */

static bool still_suits(const lam_context *context, const lam_goal *goal)
{
    return context->is_provisional ? is_light(context, goal)
                                   : check_backend(context->backend, goal, NULL) == LAM_OK;
}

lam_status lam_context_start(lam_context *context, const lam_goal *goal, lam_run *run, lam_error *err)
{
    const lam_backend *named;
    LAM_TRY(named_backend(context, &named, err));
    if (context->backend && !context->is_bound &&
        (context->is_away || !(named ? named == context->backend : still_suits(context, goal))))
        lam_context_stop(context);
    if (!context->backend)
        LAM_TRY(named ? start_named(context, named, context->settings.devices, err)
                      : start_auto(context, goal, &run->notices, err));
    LAM_TRY(check_backend(context->backend, goal, err));

    for (int i = 0; i < context->worker_count; i++)
        if (!context->devices[i].is_exact)
            lam_notice(&run->notices,
                       "%s lacks exact arithmetic, so its results may differ from others' in the last bits",
                       context->devices[i].name);
    if (lam_goal_uses_fft(goal) && lam_fft_lacks_library(context->backend))
        lam_notice(
            &run->notices,
            "%s has no FFT library here, so lamella's own kernels stand in, which are slower and differ "
            "in the last bits; cuda takes cuFFT, and opencl VkFFT",
            lam_backend_name(context->backend));
    run->workers = context->workers;
    run->crew = context->crew;
    run->gather = (lam_gather_mode)(context->settings.gather - 1);
    run->timeout_seconds = isnan(context->settings.timeout) ? 0 : context->settings.timeout;
    run->budget = (lam_budget){.devices = context->devices,
                               .workers = context->worker_count,
                               .threads = context->threads,
                               .stop = run->stop};
    LAM_TRY(lam_run_load(run, goal, err));
    if (run->ranks)
        LAM_TRY(muster(context, goal, run, err));
    LAM_TRY(share_memory(context, run, err));
    if (run->ranks)
        LAM_TRY(level_budgets(run, err));
    for (int i = 0; i < context->worker_count; i++)
        lam_worker_limit(&context->workers[i], run->budget.device_bytes);
    return LAM_OK;
}
