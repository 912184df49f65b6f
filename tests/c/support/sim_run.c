/* The simulated device: carrying out a command, and watching what kernels write. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "support/check.h"
#include "support/sim_parts.h"

#define GUARD_BYTES 256

/* Bytes that a kernel must leave alone, but for those in its writable spans. */
struct watch {
    lam_span span;
    char *before;
    int arg;
    const char *where;
};

static int add_watch(struct watch *watches, int count, struct watch watch, int64_t start, int64_t end)
{
    watch.span.offset = lam_max(start, 0);
    watch.span.bytes = lam_min(end, watch.span.buffer->bytes) - watch.span.offset;
    if (watch.span.bytes <= 0)
        return count;
    watch.before = memcpy(sim_resize(NULL, watch.span.bytes), sim_address(watch.span), watch.span.bytes);
    watches[count] = watch;
    return count + 1;
}

static int start_watching(const struct sim_device *device, const struct sim_command *command,
                          struct watch *watches)
{
    int count = 0;
    for (int i = 0; i < SIM_MAX_ARGS; i++) {
        const lam_span span = command->args[i].span;
        const int64_t start = span.offset, end = start + span.bytes;
        if (!span.buffer)
            continue;
        if (!(command->args[i].access & LAM_WRITE))
            count = add_watch(watches, count, (struct watch){span, NULL, i, "in read-only"}, start, end);
        /* In host memory another thread may rightly be writing next door. */
        if (!device->base.info.is_host_memory && span.buffer->memory == LAM_MEMORY_DEVICE) {
            const struct watch guard = {span, NULL, i, "outside"};
            count = add_watch(watches, count, guard, start - GUARD_BYTES, start);
            count = add_watch(watches, count, guard, end, end + GUARD_BYTES);
        }
    }
    return count;
}

static void check_watch(lam_sim *sim, const struct sim_command *command, const struct watch *watch)
{
    const lam_span span = watch->span;
    const char *now = sim_address(span);
    for (const struct sim_arg *arg = command->args; arg < command->args + SIM_MAX_ARGS; arg++) {
        if (!(arg->access & LAM_WRITE) || !lam_spans_overlap(arg->span, span))
            continue;
        const int64_t start = lam_max(arg->span.offset - span.offset, 0);
        const int64_t end = lam_min(arg->span.offset + arg->span.bytes - span.offset, span.bytes);
        memcpy(watch->before + start, now + start, end - start);
    }
    if (memcmp(now, watch->before, span.bytes) == 0)
        return;
    int64_t first = 0;
    while (now[first] == watch->before[first])
        first++;
    sim_report(sim, "%s wrote %s span %d, at its byte %lld", command->what, watch->where, watch->arg,
               (long long)(span.offset + first - command->args[watch->arg].span.offset));
}

/* Blocks run forwards or backwards, from any one round to the one before it. */
static void run_blocks(lam_sim *sim, const struct sim_command *command)
{
    lam_block block = {.params = command->params, .texture = command->texels};
    for (int i = 0; i < LAM_MAX_SPANS; i++)
        block.spans[i] = sim_address(command->args[i].span);
    if (posix_memalign(&block.shared, 64, lam_max(command->shared_bytes, 1)))
        abort();
#ifndef __SANITIZE_THREAD__ /* which would spend most of its time here; the other builds look for such reads \
                             */
    memset(block.shared, SIM_POISON, command->shared_bytes);
#endif

    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    const int64_t blocks = command->blocks, step = random_bits(&sim->random) % 2 ? 1 : blocks - 1;
    block.index = random_between(&sim->random, 0, blocks - 1);
    for (int64_t i = 0; i < blocks; i++, block.index = (block.index + step) % blocks)
        command->code(&block);
    fesetenv(&callers);
    free(block.shared);
}

static void run_launch(struct sim_device *device, const struct sim_command *command)
{
    struct watch watches[3 * SIM_MAX_ARGS];
    const int count = start_watching(device, command, watches);
    run_blocks(device->sim, command);
    for (int i = 0; i < count; i++) {
        check_watch(device->sim, command, &watches[i]);
        free(watches[i].before);
    }
}

void sim_run(struct sim_device *device, const struct sim_command *command)
{
    const lam_span to = command->args[0].span, from = command->args[1].span;
    switch (command->action) {
    case SIM_DO_COPY:
        memcpy(sim_address(to), sim_address(from), to.bytes);
        break;
    case SIM_DO_FILL:
        for (uint32_t *word = (uint32_t *)sim_address(to), *end = word + to.bytes / 4; word < end; word++)
            *word = command->word;
        break;
    case SIM_DO_POISON:
        memset(sim_address(to), SIM_POISON, to.bytes);
        break;
    case SIM_DO_TEXELS:
        lam_texels_copy(command->texels, (float *)sim_address(from), command->pitch, command->rows);
        break;
    case SIM_DO_LAUNCH:
        run_launch(device, command);
        break;
    case SIM_DO_NOTHING:
    case SIM_DO_AWAIT:
        break;
    }
}
