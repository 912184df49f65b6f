/* Loading and launching machine code: the library's own kernels, and a caller's programs. */
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "gpu/direct/direct.h"
#include "gpu/nvidia/fatbin.h"

#define READ_AHEAD_BYTES 4096 /* that a chip may fetch beyond the code */
#define BANK_AT 512           /* in a submission's LAM_LAUNCH_BYTES, after the descriptor */
#define BANK_BYTES (LAM_LAUNCH_BYTES - BANK_AT)

/* A thread's local memory has 24-bit addresses. Its stack grows down from just below their end. */
#define STACK_TOP 0xfffdc0
#define MAX_STACK_BYTES (511 << 10)

struct entry {
    const lam_cubin_function *function;
    uint64_t image;
};

struct module {
    lam_cubin *cubin;
    lam_region image;
    struct entry *entries; /* one for each function */
};

/* ---- Loading ---- */

/* Unload it also after a failure. */
static lam_status load(struct module *module, struct direct_device *device, const void *data, size_t bytes,
                       lam_error *err)
{
    LAM_TRY(lam_fatbin_read(data, bytes, device->client.chip->sm, &module->cubin, err));
    const lam_cubin *cubin = module->cubin;
    LAM_TRY(lam_region_create(&module->image, &device->space, cubin->image_bytes + READ_AHEAD_BYTES,
                              LAM_REGION_ON_CARD | LAM_REGION_FOR_HOST, err));
    const uint64_t base = (uintptr_t)module->image.at.start;

    module->entries = calloc(cubin->function_count + 1, sizeof *module->entries);
    void *image = malloc(cubin->image_bytes + 1);
    if (!module->entries || !image) {
        free(image);
        return lam_fail_memory(err, "a module");
    }
    for (int i = 0; i < cubin->function_count; i++)
        module->entries[i] = (struct entry){&cubin->functions[i], base};
    lam_cubin_write_image(cubin, base, image);
    memcpy(module->image.at.start, image, cubin->image_bytes);
    free(image);
    lam_flush_writes();
    device->has_new_code = true;
    return LAM_OK;
}

static void unload(struct module *module, const struct direct_device *device)
{
    lam_region_destroy(&module->image, &device->space);
    lam_cubin_destroy(module->cubin);
    free(module->entries);
}

/* What a function needs that no launch here gives it, or NULL. */
static const char *obstacle_of(const lam_cubin_function *function)
{
    return function->obstacle[0]                     ? function->obstacle
           : function->stack_bytes > MAX_STACK_BYTES ? "a deeper stack"
           : function->bank0_bytes > BANK_BYTES      ? "longer parameters"
                                                     : NULL;
}

/* ---- Stacks ---- */

static int local_bytes(const lam_cubin_function *function)
{
    return function->stack_bytes ? (int)lam_round_up((1 << 24) - STACK_TOP + function->stack_bytes, 32) : 0;
}

static lam_status grow_stacks(struct direct_device *device, int64_t thread_bytes, lam_error *err)
{
    const lam_client *client = &device->client;
    struct direct_stacks *stacks = malloc(sizeof *stacks);
    if (!stacks)
        return lam_fail_memory(err, "the stacks");
    const int64_t tpc_bytes =
        lam_round_up(thread_bytes * 32 * client->warps * client->tpc_processors, 0x8000);
    *stacks = (struct direct_stacks){device->stacks, .thread_bytes = thread_bytes, .tpc_bytes = tpc_bytes};
    const int64_t bytes = tpc_bytes * client->most_tpcs;
    const lam_status status =
        lam_region_create(&stacks->region, &device->space, bytes, LAM_REGION_ON_CARD, err);
    if (status) {
        lam_error_prefix(err, "its threads' stacks take %s", lam_bytes_label(bytes).text);
        lam_region_destroy(&stacks->region, &device->space);
        free(stacks);
    } else {
        device->stacks = stacks;
    }
    return status;
}

static lam_status reserve_stacks(struct direct_device *device, const lam_cubin_function *function,
                                 lam_error *err)
{
    pthread_mutex_lock(&device->base.lock);
    const struct direct_stacks *stacks = device->stacks;
    const bool suffice = local_bytes(function) <= (stacks ? stacks->thread_bytes : 0);
    const lam_status status = suffice ? LAM_OK : grow_stacks(device, local_bytes(function), err);
    pthread_mutex_unlock(&device->base.lock);
    return status;
}

void lam_direct_drop_stacks(struct direct_device *device)
{
    for (struct direct_stacks *stacks = device->stacks, *next; stacks; stacks = next) {
        next = stacks->smaller;
        lam_region_destroy(&stacks->region, &device->space);
        free(stacks);
    }
}

/* ---- Launching ---- */

/* Where a block's dynamic shared memory starts. */
static int64_t static_shared_bytes(const lam_cubin_function *function, const lam_chip *chip)
{
    return lam_round_up(lam_max(function->shared_bytes, chip->reserved_shared_bytes), 16);
}

/* The chip divides a multiprocessor's cache as the descriptor advises. The best share is the least with which
 * shared memory does not limit how many blocks it holds. */
static void share_cache(lam_descriptor *launch, const lam_client *client)
{
    const lam_chip *chip = client->chip;
    const int64_t warps = lam_div_up((int64_t)launch->block[0] * launch->block[1] * launch->block[2], 32);
    const int64_t warps_by_registers = 16384 / lam_round_up(INT64_C(32) * launch->registers, 256) * 4;
    const int64_t blocks = lam_clamp(lam_min(client->warps, warps_by_registers) / warps, 1, chip->max_blocks);

    launch->most_carve_out = lam_chip_carve_out(chip, INT64_MAX);
    launch->least_carve_out = lam_chip_carve_out(chip, launch->shared_bytes);
    const int64_t fitting = launch->most_carve_out / lam_max(launch->shared_bytes, 1);
    launch->best_carve_out = lam_chip_carve_out(chip, lam_min(blocks, fitting) * launch->shared_bytes);
}

/* Fills in what the code reads of its surroundings. */
static void describe_launch(char *bank, const lam_descriptor *launch, uint32_t dynamic_bytes,
                            const struct direct_device *device)
{
    const lam_bank_layout *at = device->client.chip->bank;
    const uint64_t shared = lam_space_shared_window(&device->space),
                   local = lam_space_local_window(&device->space);
    const uint32_t stack = STACK_TOP, processors = device->client.processors;
    memcpy(bank + at->block, launch->block, sizeof launch->block);
    memcpy(bank + at->grid, launch->grid, sizeof launch->grid);
    if (at->shared_window)
        memcpy(bank + at->shared_window, &shared, sizeof shared);
    memcpy(bank + at->local_window, &local, sizeof local);
    memcpy(bank + at->stack, &stack, sizeof stack);
    memcpy(bank + at->dynamic_shared, &dynamic_bytes, sizeof dynamic_bytes);
    memcpy(bank + at->processors, &processors, sizeof processors);
}

/* Starts constant bank 0, and gives the place of the parameters in it. */
static char *start_bank(char bank[BANK_BYTES], const lam_cubin_function *function)
{
    memcpy(bank, function->bank0, function->bank0_bytes);
    memset(bank + function->bank0_bytes, 0, lam_round_up(function->bank0_bytes, 256) - function->bank0_bytes);
    return bank + function->param_area.offset;
}

/* `launch` comes with its grid and block, and `bank` with the parameters. */
static lam_status submit(lam_queue *queue, const struct entry *entry, lam_descriptor launch,
                         int64_t dynamic_bytes, char bank[BANK_BYTES], lam_error *err)
{
    struct direct_device *device = lam_direct_device(queue->device);
    const lam_chip *chip = device->client.chip;
    const lam_cubin_function *function = entry->function;
    launch.code = entry->image + function->code.offset;
    launch.registers = (int)lam_max(function->registers, 1);
    launch.barriers = (int)lam_max(function->barriers, 1);
    launch.local_bytes = local_bytes(function);
    launch.shared_bytes = (int)lam_round_up(static_shared_bytes(function, chip) + dynamic_bytes, 256);
    share_cache(&launch, &device->client);
    if (launch.shared_bytes > launch.most_carve_out)
        return lam_fail(err, LAM_ERR_BACKEND, "it needs %d bytes of shared memory, and a block has %d",
                        launch.shared_bytes, launch.most_carve_out);
    for (int i = 1; i < LAM_CUBIN_BANKS; i++) {
        launch.banks[i].address = entry->image + function->banks[i].offset;
        launch.banks[i].bytes = function->banks[i].bytes;
    }
    describe_launch(bank, &launch, (uint32_t)dynamic_bytes, device);

    lam_submission submission;
    LAM_TRY(lam_direct_begin(queue, LAM_CHANNEL_COMPUTE, &submission, err));
    launch.banks[0].address = (uintptr_t)submission.launch + BANK_AT;
    launch.banks[0].bytes = lam_round_up(function->bank0_bytes, 256);
    uint32_t words[LAM_DESCRIPTOR_BYTES / 4];
    lam_descriptor_encode(chip->descriptor, &launch, words);
    memcpy(submission.launch, words, sizeof words);
    memcpy(submission.launch + BANK_AT, bank, launch.banks[0].bytes);
    const struct direct_stacks *stacks = device->stacks;
    if (stacks != device->bound_stacks)
        lam_commands_bind_stacks(&submission.commands, (uintptr_t)stacks->region.at.start, stacks->tpc_bytes);
    device->bound_stacks = stacks;
    if (atomic_exchange(&device->has_new_code, false))
        lam_commands_forget_code(&submission.commands);
    lam_commands_launch(&submission.commands, chip, (uintptr_t)submission.launch);
    device->last_launch = submission.number;
    lam_direct_end(queue, &submission);
    return LAM_OK;
}

/* ---- The library's kernels ---- */

lam_status lam_direct_module_load(lam_device *device, const lam_module *source, void **module, lam_error *err)
{
    if (!source->fatbin)
        return lam_fail(err, LAM_ERR_BACKEND, "it was built without nvcc; choose another --backend");
    *module = calloc(1, sizeof(struct module));
    if (!*module)
        return lam_fail_memory(err, "a module");
    const lam_status status =
        load(*module, lam_direct_device(device), source->fatbin, source->fatbin_bytes, err);
    if (status)
        lam_direct_module_unload(device, *module);
    return status;
}

void lam_direct_module_unload(lam_device *device, void *module)
{
    unload(module, lam_direct_device(device));
    free(module);
}

lam_status lam_direct_entry_load(lam_device *device, void *handle, const lam_kernel *kernel, void **entry,
                                 lam_error *err)
{
    const struct module *module = handle;
    const lam_cubin_function *function = lam_cubin_find(module->cubin, kernel->name);
    LAM_REQUIRE(function, err, "its module has no such function");
    const char *obstacle = function->param_count == 1 + LAM_MAX_SPANS ? obstacle_of(function) : "a texture";
    if (obstacle)
        return lam_fail(err, LAM_ERR_BACKEND, "it needs %s; use --backend cuda", obstacle);
    LAM_REQUIRE(kernel->threads <= function->max_threads, err, "it was compiled for %d threads, not %d",
                function->max_threads, kernel->threads);
    *entry = &module->entries[function - module->cubin->functions];
    return reserve_stacks(lam_direct_device(device), function, err);
}

lam_status lam_direct_launch(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err)
{
    const lam_cubin_function *function = ((const struct entry *)entry)->function;
    char bank[BANK_BYTES], *params = start_bank(bank, function);
    if (launch->params_bytes)
        memcpy(params, launch->params, lam_min((int64_t)launch->params_bytes, function->params[0].bytes));
    for (int i = 0; i < LAM_MAX_SPANS; i++)
        memcpy(params + function->params[1 + i].offset, &(uint64_t){lam_direct_address(launch->args[i].span)},
               8);
    const lam_descriptor shape = {.grid = {launch->blocks, 1, 1}, .block = {launch->kernel->threads, 1, 1}};
    return submit(queue, entry, shape, launch->kernel->shared_bytes, bank, err);
}

/* ---- A caller's programs ---- */

struct direct_program {
    lam_program base;
    struct module module;
};

static lam_status load_program(lam_program *program, const void *image, size_t bytes, lam_error *err)
{
    struct module *module = &((struct direct_program *)program)->module;
    const lam_chip *chip = lam_direct_device(program->device)->client.chip;
    LAM_TRY(load(module, lam_direct_device(program->device), image, bytes, err));
    for (int i = 0; i < module->cubin->function_count; i++) {
        lam_function *function;
        LAM_TRY(lam_program_add_cubin(program, &module->cubin->functions[i], &function, err));
        function->entry = &module->entries[i];
        function->max_shared_bytes =
            lam_chip_carve_out(chip, INT64_MAX) - static_shared_bytes(&module->cubin->functions[i], chip);
        const char *obstacle = obstacle_of(&module->cubin->functions[i]);
        if (obstacle)
            lam_format(function->obstacle, sizeof function->obstacle, "it needs %s; use the cuda back end",
                       obstacle);
    }
    return LAM_OK;
}

static void unload_program(lam_program *program)
{
    unload(&((struct direct_program *)program)->module, lam_direct_device(program->device));
}

static lam_status call_program(lam_queue *queue, const lam_call *call, lam_error *err)
{
    const struct entry *entry = call->function->entry;
    LAM_TRY(reserve_stacks(lam_direct_device(queue->device), entry->function, err));
    char bank[BANK_BYTES];
    lam_call_pack(call, lam_direct_address, start_bank(bank, entry->function));
    lam_descriptor shape = {0};
    for (int axis = 0; axis < 3; axis++) {
        shape.grid[axis] = (uint32_t)call->grid[axis];
        shape.block[axis] = (uint32_t)call->block[axis];
    }
    return submit(queue, entry, shape, call->shared_bytes, bank, err);
}

const lam_program_engine lam_programs_direct = {
    .program_size = sizeof(struct direct_program),
    .load = load_program,
    .unload = unload_program,
    .call = call_program,
};
