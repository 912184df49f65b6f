/* The checked layer: loading and launching kernels. */
#include <stdlib.h>
#include <string.h>

#include "gpu/backend.h"

struct loaded_module {
    struct loaded_module *next;
    const lam_module *source;
    void *handle;
};

/* Found by name, so that a lam_kernel need not outlive its launch. The list only grows, so launches read it
 * without a lock, also while another module is being compiled. */
struct loaded_kernel {
    struct loaded_kernel *next;
    const lam_module *source;
    void *entry;
    int threads;
    char name[];
};

static lam_status load_module(lam_device *device, const lam_module *source, void **handle, lam_error *err)
{
    struct loaded_module *module = device->modules;
    while (module && module->source != source)
        module = module->next;
    if (!module) {
        module = malloc(sizeof *module);
        if (!module)
            return lam_fail_memory(err, "a module");
        *module = (struct loaded_module){.next = device->modules, .source = source};
        const lam_status status = device->backend->module_load(device, source, &module->handle, err);
        if (status) {
            free(module);
            return status;
        }
        device->modules = module;
    }
    *handle = module->handle;
    return LAM_OK;
}

static bool find_entry(lam_device *device, const lam_kernel *kernel, void **entry)
{
    for (const struct loaded_kernel *loaded = atomic_load(&device->kernels); loaded; loaded = loaded->next) {
        if (loaded->source == kernel->module && loaded->threads == kernel->threads &&
            strcmp(loaded->name, kernel->name) == 0) {
            *entry = loaded->entry;
            return true;
        }
    }
    return false;
}

static lam_status load_entry(lam_device *device, const lam_kernel *kernel, void **entry, lam_error *err)
{
    void *module;
    LAM_TRY(load_module(device, kernel->module, &module, err));

    const size_t name_size = strlen(kernel->name) + 1;
    struct loaded_kernel *loaded = malloc(sizeof *loaded + name_size);
    if (!loaded)
        return lam_fail_memory(err, "a kernel");
    const lam_status status = device->backend->entry_load(device, module, kernel, entry, err);
    if (status) {
        free(loaded);
        return status;
    }
    *loaded = (struct loaded_kernel){atomic_load(&device->kernels), kernel->module, *entry, kernel->threads};
    memcpy(loaded->name, kernel->name, name_size);
    atomic_store(&device->kernels, loaded);
    return LAM_OK;
}

static lam_status get_entry(lam_device *device, const lam_kernel *kernel, void **entry, lam_error *err)
{
    const lam_device_info *info = &device->info;
    *entry = NULL;
    if (info->runs_cpu_kernels ? !kernel->cpu[LAM_ISA_BASELINE] : !kernel->module)
        return lam_fail(err, LAM_ERR_BACKEND, "it has no code for this back end; choose another --backend");
    if (kernel->shared_bytes > info->shared_bytes)
        return lam_fail(
            err, LAM_ERR_BACKEND,
            "it needs %lld bytes of shared memory, and a block has %lld; choose another --backend",
            (long long)kernel->shared_bytes, (long long)info->shared_bytes);
    if (info->runs_cpu_kernels || find_entry(device, kernel, entry))
        return LAM_OK;
    if (kernel->threads < 1 || kernel->threads > info->max_threads)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "it needs %d threads, and a block has %d; choose another --backend", kernel->threads,
                        info->max_threads);

    pthread_mutex_lock(&device->load_lock);
    const lam_status status =
        find_entry(device, kernel, entry) ? LAM_OK : load_entry(device, kernel, entry, err);
    pthread_mutex_unlock(&device->load_lock);
    return status;
}

void lam_device_unload_kernels(lam_device *device)
{
    for (struct loaded_kernel *kernel = atomic_load(&device->kernels), *next; kernel; kernel = next) {
        next = kernel->next;
        if (device->backend->entry_unload)
            device->backend->entry_unload(kernel->entry);
        free(kernel);
    }
    for (struct loaded_module *module = device->modules, *next; module; module = next) {
        next = module->next;
        device->backend->module_unload(device, module->handle);
        free(module);
    }
}

static lam_status kernel_outcome(lam_device *device, const lam_kernel *kernel, lam_status status,
                                 lam_error *cause, lam_error *err)
{
    if (status)
        lam_error_prefix(cause, "kernel %s", kernel->name);
    return lam_device_outcome(device, status, cause, err);
}

lam_status lam_kernel_load(lam_device *device, const lam_kernel *kernel, lam_error *err)
{
    LAM_TRY(lam_device_check(device, err));
    void *entry;
    lam_error cause;
    return kernel_outcome(device, kernel, get_entry(device, kernel, &entry, &cause), &cause, err);
}

lam_status lam_launch_bare(lam_queue *queue, const lam_launch *launch, lam_error *err)
{
    lam_device *device = queue->device;
    LAM_REQUIRE(launch->blocks >= 0 && launch->blocks <= INT32_MAX, err, "a launch of %lld blocks",
                (long long)launch->blocks);
    LAM_REQUIRE(launch->params_bytes <= LAM_MAX_PARAMS_BYTES, err, "%zu bytes of parameters",
                launch->params_bytes);
    for (int i = 0; i < LAM_MAX_SPANS; i++) {
        const lam_span span = launch->args[i].span;
        if (!span.buffer)
            continue;
        LAM_REQUIRE(lam_span_is_on(span, device), err, "span %d reaches outside the device's buffers", i);
        LAM_REQUIRE(span.buffer->memory == LAM_MEMORY_DEVICE || device->info.has_mapped_memory, err,
                    "span %d is host memory, which this device does not map", i);
        LAM_REQUIRE(launch->args[i].access & (LAM_READ | LAM_WRITE), err, "span %d has no access mode", i);
    }
    LAM_REQUIRE(!launch->texture || launch->texture->device == device, err,
                "its texture is another device's");

    void *entry;
    LAM_TRY(get_entry(device, launch->kernel, &entry, err));
    return launch->blocks ? device->backend->launch(queue, entry, launch, err) : LAM_OK;
}

lam_status lam_queue_launch(lam_queue *queue, const lam_launch *launch, lam_error *err)
{
    LAM_TRY(lam_device_check(queue->device, err));
    lam_error cause;
    return kernel_outcome(queue->device, launch->kernel, lam_launch_bare(queue, launch, &cause), &cause, err);
}
