/* The simulated device: what is ordered against what, and what runs when.
 *
 * Races are found from vector clocks as work is enqueued, so finding one does not depend on the seed. */
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "support/check.h"
#include "support/sim_parts.h"

void sim_join(sim_clock *into, const sim_clock *from)
{
    for (int lane = 0; lane < SIM_MAX_QUEUES; lane++)
        into->ticks[lane] = lam_max(into->ticks[lane], from->ticks[lane]);
}

/* ---- Accesses ---- */

static struct sim_range range_of(lam_span span)
{
    return (struct sim_range){span.offset, span.offset + span.bytes};
}

static struct sim_range common_part(struct sim_range a, struct sim_range b)
{
    return (struct sim_range){lam_max(a.start, b.start), lam_min(a.end, b.end)};
}

static const char *verb_of(bool is_write)
{
    return is_write ? "writes" : "reads";
}

/* Reports the logged accesses that `clock` does not come after. Forgets those that can race with nothing that
 * is yet to come: what the host has seen end, and what `access` repeats in the same queue. */
static void check_access(struct sim_device *device, struct sim_buffer *buffer,
                         const struct sim_access *access, const sim_clock *clock)
{
    int kept = 0;
    for (int i = 0; i < buffer->access_count; i++) {
        const struct sim_access *old = &buffer->accesses[i];
        const struct sim_range both = common_part(old->range, access->range);
        if (both.start < both.end && (old->is_write || access->is_write) &&
            old->tick > clock->ticks[old->lane])
            sim_report(device->sim,
                       "race: %s %s bytes %lld to %lld of a %s buffer, unordered with %s in queue %d, "
                       "which %s them",
                       access->what, verb_of(access->is_write), (long long)both.start, (long long)both.end,
                       buffer->base.memory == LAM_MEMORY_PINNED ? "pinned" : "device", old->what, old->lane,
                       verb_of(old->is_write));
        const bool is_repeated = old->lane == access->lane && access->is_write >= old->is_write &&
                                 both.start == old->range.start && both.end == old->range.end;
        if (!is_repeated && old->tick > device->host.ticks[old->lane])
            buffer->accesses[kept++] = *old;
    }
    buffer->access_count = kept;
}

static void add_stale(struct sim_buffer *buffer, struct sim_range range)
{
    if (range.start >= range.end)
        return;
    buffer->stale = sim_resize(buffer->stale, (buffer->stale_count + 1) * sizeof range);
    buffer->stale[buffer->stale_count++] = range;
}

/* Takes one stale part of `span` off the list, if there is any. */
static bool take_stale(lam_span span, lam_span *part)
{
    struct sim_buffer *buffer = (struct sim_buffer *)span.buffer;
    for (int i = 0; i < buffer->stale_count; i++) {
        const struct sim_range whole = buffer->stale[i], both = common_part(whole, range_of(span));
        if (both.start >= both.end)
            continue;
        buffer->stale[i] = buffer->stale[--buffer->stale_count];
        add_stale(buffer, (struct sim_range){whole.start, both.start});
        add_stale(buffer, (struct sim_range){both.end, whole.end});
        *part = (lam_span){span.buffer, both.start, both.end - both.start};
        return true;
    }
    return false;
}

void sim_mark_stale(lam_span span)
{
    for (lam_span part; take_stale(span, &part);)
        continue;
    add_stale((struct sim_buffer *)span.buffer, range_of(span));
}

/* All that is enqueued later comes after the host's access, so it needs no log. */
void sim_host_access(struct sim_device *device, lam_span span, lam_access access, const char *what)
{
    struct sim_access ours = {range_of(span), access & LAM_WRITE, .lane = -1};
    lam_format(ours.what, sizeof ours.what, "%s", what);
    check_access(device, (struct sim_buffer *)span.buffer, &ours, &device->host);
    for (lam_span part; take_stale(span, &part);)
        memset(sim_address(part), SIM_POISON, part.bytes);
}

void sim_retire(struct sim_device *device, lam_buffer *buffer)
{
    const struct sim_access ours = {{0, buffer->bytes}, true, -1, .what = "destroying the buffer"};
    check_access(device, (struct sim_buffer *)buffer, &ours, &device->host);
    for (int lane = 0; lane < device->lane_count; lane++)
        for (struct sim_command *command = device->lanes[lane].first; command; command = command->next)
            for (int i = 0; i < SIM_MAX_ARGS; i++)
                if (command->args[i].span.buffer == buffer)
                    command->action = SIM_DO_NOTHING;
}

/* ---- Running ---- */

static bool can_run(const struct sim_device *device, int lane)
{
    const struct sim_command *command = device->lanes[lane].first;
    return command && (command->action != SIM_DO_AWAIT ||
                       device->lanes[command->awaited_lane].done >= command->awaited_tick);
}

static void remove_first(struct sim_lane *lane)
{
    struct sim_command *command = lane->first;
    lane->first = command->next;
    lane->done++;
    free(command);
}

/* Runs one command that is free to start: one that `goal` needs, or any if that is NULL. */
static void run_one(struct sim_device *device, const sim_clock *goal)
{
    int choices[SIM_MAX_QUEUES], count = 0;
    for (int lane = 0; lane < device->lane_count; lane++)
        if (can_run(device, lane) && (!goal || device->lanes[lane].done < goal->ticks[lane]))
            choices[count++] = lane;
    if (count == 0)
        return;
    struct sim_lane *lane = &device->lanes[choices[random_between(&device->sim->random, 0, count - 1)]];
    sim_run(device, lane->first);
    remove_first(lane);
}

static void perhaps_run_early(struct sim_device *device)
{
    while (device->is_eager && !device->is_halted && random_bits(&device->sim->random) % 3 == 0)
        run_one(device, NULL);
}

static bool has_reached(const struct sim_device *device, const sim_clock *goal)
{
    for (int lane = 0; lane < device->lane_count; lane++)
        if (device->lanes[lane].done < goal->ticks[lane])
            return false;
    return true;
}

bool sim_advance(struct sim_device *device, const sim_clock *goal, int64_t steps)
{
    for (; steps > 0 && !device->is_halted && !has_reached(device, goal); steps--) {
        perhaps_run_early(device);
        run_one(device, goal);
    }
    return has_reached(device, goal);
}

void sim_drop_lane(struct sim_device *device, int lane)
{
    while (device->lanes[lane].first)
        remove_first(&device->lanes[lane]);
    device->host.ticks[lane] = device->lanes[lane].done;
}

/* ---- Enqueueing ---- */

static void append(struct sim_device *device, int index, const struct sim_command *model)
{
    struct sim_lane *lane = &device->lanes[index];
    sim_join(&lane->clock, &device->host);
    const int64_t tick = ++lane->clock.ticks[index];

    for (const struct sim_arg *arg = model->args; arg < model->args + SIM_MAX_ARGS; arg++) {
        struct sim_buffer *buffer = (struct sim_buffer *)arg->span.buffer;
        if (!buffer)
            continue;
        struct sim_access access = {range_of(arg->span), arg->access & LAM_WRITE, index, tick};
        memcpy(access.what, model->what, sizeof access.what);
        check_access(device, buffer, &access, &lane->clock);
        buffer->accesses = sim_resize(buffer->accesses, (buffer->access_count + 1) * sizeof access);
        buffer->accesses[buffer->access_count++] = access;
    }

    struct sim_command *command = sim_resize(NULL, sizeof *command);
    *command = *model;
    *(lane->first ? &lane->last->next : &lane->first) = command;
    lane->last = command;
}

void sim_enqueue(struct sim_device *device, int lane, const struct sim_command *model)
{
    for (const struct sim_arg *arg = model->args; arg < model->args + SIM_MAX_ARGS; arg++)
        for (lam_span part; arg->span.buffer && take_stale(arg->span, &part);)
            append(device, lane,
                   &(struct sim_command){.action = SIM_DO_POISON,
                                         .what = "reusing popped memory",
                                         .args = {{part, LAM_WRITE}}});
    append(device, lane, model);
    perhaps_run_early(device);
}
