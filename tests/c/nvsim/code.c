/* A launch, set against the function that it runs. */
#include <stdlib.h>
#include <string.h>

#include "parts.h"

struct cached_code {
    struct cached_code *next;
    uint64_t address;
    const struct function *function;
};

void forget_code(struct space *space)
{
    while (space->code) {
        struct cached_code *code = space->code;
        space->code = code->next;
        free(code);
    }
}

static void cache_code(struct space *space, uint64_t address, const struct function *function)
{
    FOR_EACH (cached_code, code, space->code) {
        if (code->address == address && code->function == function)
            return;
        REQUIRE(!overlap(address, function->text.size, code->address, code->function->text.size),
                "%s: the instruction cache may still hold %s", function->name, code->function->name);
    }
    struct cached_code *code = zeroed(sizeof *code);
    *code = (struct cached_code){space->code, address, function};
    space->code = code;
}

static const struct function *function_at(const struct space *space, uint64_t address)
{
    const uint8_t *code = reach(space, address, 16, "a program");
    const struct range *range = range_at(space, address);
    return find_function((struct bytes){code, range->base + range->bytes - address});
}

/* A parameter of eight bytes that points into a mapping is taken for a pointer. */
void claim_pointers(struct channel *channel, struct task *task)
{
    const struct launch *launch = &task->launch;
    const struct function *function = function_at(channel->space, launch->program);
    const char *bank = reach(channel->space, launch->banks[0], launch->bank_bytes[0], "constant bank 0");
    for (uint32_t i = 0; function && i < function->param_count; i++) {
        const uint32_t offset = function->param_base + function->params[i].offset;
        uint64_t address = 0;
        if (function->params[i].bytes == 8 && offset + 8 <= launch->bank_bytes[0])
            memcpy(&address, bank + offset, 8);
        if (range_at(channel->space, address))
            task_claim(channel, task, address, 1, "a kernel's argument");
    }
}

static void check_banks(const struct space *space, const struct launch *launch,
                        const struct function *function)
{
    for (int i = 0; i < 8; i++) {
        const struct bytes want = function->banks[i];
        REQUIRE(launch->bank_bytes[i] >= want.size, "%s reads %lu bytes of constant bank %d, and has %u",
                function->name, want.size, i, launch->bank_bytes[i]);
        if (!i || !want.size)
            continue;
        const uint64_t *bank = reach(space, launch->banks[i], want.size, "a constant bank");
        REQUIRE(function->is_bank_relocated[i] || memcmp(bank, want.data, want.size) == 0,
                "%s: constant bank %d is not the cubin's", function->name, i);
        for (uint64_t at = 0; i == 4 && at < want.size / 8; at++)
            reach(space, bank[at], 1, "a global that constant bank 4 names");
    }
}

/* From Hopper on, the first KiB is the system's, and a cubin counts it if the function has shared memory. */
static uint32_t dynamic_shared_bytes(const struct launch *launch, const struct function *function,
                                     const char *bank)
{
    uint32_t taken = round_up(function->shared_bytes, 16), asked = 0;
    if (the_bank_layout()->dynamic_bytes)
        memcpy(&asked, bank + the_bank_layout()->dynamic_bytes, sizeof asked);
    if (function->sm >= 90 && asked && taken < KIB)
        taken = KIB;
    REQUIRE(launch->shared_bytes >= (uint64_t)taken + asked, "%s needs %u + %u shared bytes, and has %u",
            function->name, taken, asked, launch->shared_bytes);
    return the_bank_layout()->dynamic_bytes ? asked : launch->shared_bytes - taken;
}

void run_launch(struct space *space, const struct launch *launch)
{
    if (!nvsim.cubins) {
        REQUIRE(!is_zero(reach(space, launch->program, 16, "a program"), 16), "there is no code at %#lx",
                launch->program);
        return;
    }
    const struct function *function = function_at(space, launch->program);
    REQUIRE(function, "the code at %#lx is no function for this chip in %s", launch->program, nvsim.cubins);
    const char *name = function->name;
    trace(1, "launch %s: %u blocks of %u", name, launch->grid[0], launch->block[0]);
    reach(space, launch->program, function->text.size + PAGE, "a program, with the page that is prefetched,");
    cache_code(space, launch->program, function);
    REQUIRE(launch->registers >= function->registers && launch->barriers >= function->barriers,
            "%s needs %u registers and %u barriers, and has %u and %u", name, function->registers,
            function->barriers, launch->registers, launch->barriers);
    REQUIRE(!function->max_threads ||
                launch->block[0] * launch->block[1] * launch->block[2] <= function->max_threads,
            "%s allows %u threads", name, function->max_threads);
    REQUIRE(!function->param_count || function->param_base == the_bank_layout()->params,
            "%s was compiled for another layout of constant bank 0", name);
    check_banks(space, launch, function);

    /* The stack grows down from its pointer, and only the top of the local window has memory behind it. */
    const char *bank = reach(space, launch->banks[0], launch->bank_bytes[0], "constant bank 0");
    uint32_t stack;
    memcpy(&stack, bank + the_bank_layout()->stack, sizeof stack);
    REQUIRE(!function->stack_bytes || 16 * MIB - stack + function->stack_bytes <= launch->local_bytes,
            "%s needs a stack of %u bytes, which local memory does not hold", name, function->stack_bytes);

    struct nvsim_launch call = {name, .dynamic_shared_bytes = dynamic_shared_bytes(launch, function, bank),
                                .space = space};
    memcpy(call.grid, launch->grid, sizeof call.grid);
    memcpy(call.block, launch->block, sizeof call.block);
    for (uint32_t i = 0; i < function->param_count; i++)
        call.params[i] = bank + function->param_base + function->params[i].offset;
    if (nvsim.stand_in)
        nvsim.stand_in(&call);
}

void *nvsim_reach(const struct nvsim_launch *launch, uint64_t address)
{
    return reach(launch->space, address, 1, "a kernel's argument");
}
