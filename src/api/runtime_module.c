/* The public face of gpu/program.h: a caller's own modules, and launches that wait. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/runtime.h"
#include "core/host.h"
#include "core/sized.h"
#include "gpu/program.h"
#include "io/file.h"

/* Far beyond any module, and so a volume named by mistake. */
#define MAX_FILE_BYTES (INT64_C(1) << 30)

#define REFUSE(err, ...) lam_fail(err, LAM_ERR_USAGE, "lam_runtime_launch: " __VA_ARGS__)

struct lam_runtime_module {
    lam_runtime *runtime;
    lam_runtime_module *next;
    lam_program *program;
    int count;
    lam_function_info functions[]; /* in the program's order */
};

/* ---- Modules ---- */

static lam_status load(lam_runtime *runtime, const void *image, size_t bytes, lam_runtime_module **out,
                       lam_error *err)
{
    lam_program *program;
    LAM_TRY(lam_program_load(runtime->device, image, bytes, &program, err));
    int count = 0;
    while (lam_program_function(program, count))
        count++;
    lam_runtime_module *module = malloc(sizeof *module + count * sizeof module->functions[0]);
    if (!module) {
        lam_program_destroy(program);
        return lam_fail_memory(err, "a module");
    }
    *module = (lam_runtime_module){runtime, runtime->modules, program, count};
    for (int i = 0; i < count; i++) {
        const lam_function *function = lam_program_function(program, i);
        module->functions[i] = (lam_function_info){
            .name = function->name,
            .param_count = function->param_count,
            .param_bytes = function->param_bytes,
            .max_threads = function->max_threads,
            .max_shared_bytes = function->max_shared_bytes,
            .obstacle = function->obstacle[0] ? function->obstacle : NULL,
        };
    }
    *out = runtime->modules = module;
    return LAM_OK;
}

static lam_status check_load(const char *caller, const lam_runtime *runtime, const char *name,
                             const void *source, lam_runtime_module **out, lam_error *err)
{
    if (out)
        *out = NULL;
    if (runtime && source && out)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_USAGE, "%s: %s is NULL", caller,
                    !runtime  ? "runtime"
                    : !source ? name
                              : "out");
}

lam_status lam_runtime_module_load(lam_runtime *runtime, const void *image, size_t bytes,
                                   lam_runtime_module **out, lam_error *err)
{
    LAM_TRY(check_load(__func__, runtime, "image", image, out, err));
    const lam_status status = load(runtime, image, bytes, out, err);
    if (status)
        lam_error_prefix(err, "the module");
    return status;
}

static lam_status load_file(lam_runtime *runtime, const lam_file *file, lam_runtime_module **out,
                            lam_error *err)
{
    if (file->bytes > MAX_FILE_BYTES)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: at %s it is too large to be a module", file->name,
                        lam_bytes_label(file->bytes).text);
    void *image = malloc(file->bytes + 1);
    if (!image)
        return lam_fail_memory(err, "a module");
    lam_status status = lam_file_read(file, 0, file->bytes, image, err);
    if (!status && (status = load(runtime, image, file->bytes, out, err)))
        lam_error_prefix(err, "%s", file->name);
    free(image);
    return status;
}

lam_status lam_runtime_module_load_file(lam_runtime *runtime, const char *path, lam_runtime_module **out,
                                        lam_error *err)
{
    LAM_TRY(check_load(__func__, runtime, "path", path, out, err));
    lam_file file;
    lam_status status = lam_file_open(&file, path, err);
    if (!status)
        status = load_file(runtime, &file, out, err);
    lam_file_close(&file);
    return status;
}

void lam_runtime_module_destroy(lam_runtime_module *module)
{
    if (!module)
        return;
    lam_runtime_module **link = &module->runtime->modules;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    lam_program_destroy(module->program);
    free(module);
}

const lam_function_info *lam_runtime_module_function(const lam_runtime_module *module, int index)
{
    return module && index >= 0 && index < module->count ? &module->functions[index] : NULL;
}

/* ---- Launches ---- */

static lam_status find(const lam_runtime_module *module, const char *name, const lam_function **out,
                       lam_error *err)
{
    if (!name)
        return REFUSE(err, "function is NULL");
    for (int i = 0; i < module->count; i++) {
        *out = lam_program_function(module->program, i);
        if (strcmp((*out)->name, name) == 0)
            return LAM_OK;
    }
    char names[256] = "";
    bool is_mangled = false;
    for (int i = 0; i < module->count; i++) {
        lam_append(names, sizeof names, "%s%s", i ? ", " : "", module->functions[i].name);
        is_mangled |=
            strncmp(module->functions[i].name, "_Z", 2) == 0 && strstr(module->functions[i].name, name);
    }
    return REFUSE(err, "the module has no function %s; %suse one of %s", name,
                  is_mangled ? "declare it extern \"C\", or " : "", names);
}

static lam_status take_argument(const lam_runtime *runtime, const lam_argument *given, int i,
                                lam_call_argument *taken, lam_error *err)
{
    *taken = (lam_call_argument){.value = given->value, .value_bytes = given->value_bytes};
    const lam_runtime_buffer *buffer = given->buffer;
    if (!buffer)
        return given->offset ? REFUSE(err, "argument %d has an offset but no buffer", i) : LAM_OK;
    if (given->value)
        return REFUSE(err, "argument %d has both a value and a buffer", i);
    if (buffer->runtime != runtime)
        return REFUSE(err, "argument %d belongs to another runtime", i);
    if (given->offset < 0 || given->offset > buffer->span.bytes)
        return REFUSE(err, "argument %d has the offset %" PRId64 ", and its buffer holds %" PRId64 " bytes",
                      i, given->offset, buffer->span.bytes);
    taken->span = lam_span_part(buffer->span, given->offset, buffer->span.bytes - given->offset);
    return LAM_OK;
}

static lam_status run(lam_runtime *runtime, const lam_call *call, lam_deadline deadline, lam_error *err)
{
    LAM_TRY(lam_queue_call(runtime->queue, call, err));
    const double start = lam_host_seconds();
    const lam_status status = lam_runtime_finish(runtime, runtime->queue, LAM_OK, deadline, err);
    /* The device layer's own message would advise an option of the command. */
    if (status == LAM_ERR_DEVICE && lam_host_seconds() - start >= deadline.seconds)
        return lam_fail(err, status,
                        "%s: function %s did not end within %.3g s; mend it, or raise timeout_seconds",
                        runtime->name, call->function->name, deadline.seconds);
    if (status)
        lam_error_prefix(err, "function %s", call->function->name);
    return status;
}

lam_status lam_runtime_launch(lam_runtime_module *module, const lam_launch_params *given, lam_error *err)
{
    if (!module)
        return REFUSE(err, "module is NULL");
    lam_launch_params ours, *params = &ours;
    LAM_TRY(LAM_SIZED_READ(lam_launch_params, timeout_seconds, params, given, err));
    if (!(params->timeout_seconds >= 0))
        return REFUSE(err, "timeout_seconds is %g; use 0 or more", params->timeout_seconds);
    if (params->argument_count < 0 || params->argument_count > LAM_MAX_ARGUMENTS)
        return REFUSE(err, "argument_count is %d; use 0 to %d", params->argument_count, LAM_MAX_ARGUMENTS);
    if (params->argument_count && !params->arguments)
        return REFUSE(err, "arguments is NULL");

    lam_call_argument arguments[LAM_MAX_ARGUMENTS];
    lam_call call = {.shared_bytes = params->shared_bytes,
                     .argument_count = params->argument_count,
                     .arguments = arguments};
    LAM_TRY(find(module, params->function, &call.function, err));
    for (int i = 0; i < params->argument_count; i++)
        LAM_TRY(take_argument(module->runtime, &params->arguments[i], i, &arguments[i], err));
    for (int axis = 0; axis < 3; axis++) {
        call.grid[axis] = axis && !params->grid[axis] ? 1 : params->grid[axis];
        call.block[axis] = axis && !params->block[axis] ? 1 : params->block[axis];
    }
    const double seconds = params->timeout_seconds;
    return run(module->runtime, &call, seconds > 0 ? (lam_deadline){seconds} : lam_runtime_deadline(0), err);
}
