/* The card: a thread that answers doorbells and runs what the channels hold.
 *
 * A submission is decoded into tasks as soon as it is seen, and run late, in a seeded order among channels.
 * Whatever the host frees or overwrites in between is caught. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "parts.h"

enum {
    DOORBELL = 0x90,
    GP_GET = 0x88,
    GP_PUT = 0x8c,
};
#define SILENCE UINT32_MAX

struct channel *channels;
static bool is_running;
static uint64_t random_state;

static uint64_t nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000UL + time.tv_nsec;
}

static double now(void)
{
    return nanoseconds() * 1e-9;
}

static uint32_t random_below(uint32_t limit)
{
    random_state = random_state * 6364136223846793005UL + 1442695040888963407UL;
    return (random_state >> 33) % limit;
}

static _Atomic uint32_t *word_at(const struct memory *memory, uint64_t offset)
{
    return (_Atomic uint32_t *)(memory->host + offset);
}

/* ---- Tasks ---- */

struct task *task_add(struct channel *channel, int kind)
{
    struct task *task = zeroed(sizeof *task);
    task->kind = kind;
    if (!channel->first)
        channel->not_before = now() + 1e-6 * random_below(random_below(8) ? 200 : 3000);
    *(channel->first ? &channel->last->next : &channel->first) = task;
    return channel->last = task;
}

void *task_claim(struct channel *channel, struct task *task, uint64_t address, uint64_t bytes,
                 const char *what)
{
    struct claim *claim = zeroed(sizeof *claim);
    *claim = (struct claim){.what = what, address, bytes};
    PUSH(task->claims, claim);
    return reach(channel->space, address, bytes, what);
}

const void *task_hold(struct channel *channel, struct task *task, uint64_t address, uint64_t bytes,
                      const char *what)
{
    const void *data = task_claim(channel, task, address, bytes, what);
    return task->claims->held = duplicate(data, bytes);
}

static void task_drop(struct channel *channel)
{
    struct task *task = channel->first;
    channel->first = task->next;
    while (task->claims) {
        struct claim *claim = task->claims;
        task->claims = claim->next;
        free(claim->held);
        free(claim);
    }
    free(task);
}

/* ---- Doorbells ---- */

void doorbell_reset(struct memory *doorbell)
{
    doorbell->is_doorbell = true;
    *word_at(doorbell, DOORBELL) = SILENCE;
}

static void fetch(struct channel *channel)
{
    const uint32_t put = *word_at(channel->userd, channel->userd_offset + GP_PUT);
    REQUIRE(put < channel->entries, "GPPut is %u in a ring of %u entries", put, channel->entries);
    if (put == channel->fetched || channel->is_dead)
        return;
    REQUIRE(channel->is_scheduled, "work is submitted to a channel that is not scheduled");
    for (; channel->fetched != put; channel->fetched = (channel->fetched + 1) % channel->entries) {
        REQUIRE(++channel->waiting_entries < channel->entries, "the ring of %u entries overflows",
                channel->entries);
        decode_entry(channel, channel->fetched);
    }
}

/* One token may overwrite another before we look, so any of a client's tokens wakes all of its channels. */
static void answer_doorbells(void)
{
    FOR_EACH (object, usermode, objects) {
        if (usermode->kind != USERMODE)
            continue;
        const uint32_t token = atomic_exchange(word_at(usermode->memory, DOORBELL), SILENCE);
        if (token == SILENCE)
            continue;
        REQUIRE(is_zero(usermode->memory->host, DOORBELL) &&
                    is_zero(usermode->memory->host + DOORBELL + 4, 256),
                "a register beside the doorbell is written");
        bool is_known = false;
        FOR_EACH (channel, channel, channels) {
            if (channel->object->client == usermode->client) {
                is_known |= channel->token == token;
                fetch(channel);
            }
        }
        REQUIRE(is_known, "the doorbell is rung with %#x, which is no token of this client's", token);
    }
}

void require_unclaimed(const struct space *space, uint64_t base, uint64_t bytes)
{
    answer_doorbells();
    FOR_EACH (channel, channel, channels) {
        if (channel->space != space)
            continue;
        REQUIRE(!channel->is_scheduled || !overlap(base, bytes, channel->ring, 8 * channel->entries),
                "the ring of a scheduled channel is unmapped");
        FOR_EACH (task, task, channel->first)
            FOR_EACH (claim, claim, task->claims)
                REQUIRE(!overlap(base, bytes, claim->address, claim->bytes),
                        "%s at %#lx is unmapped before its work has ended", claim->what, claim->address);
    }
}

/* ---- Running ---- */

static bool acquire(const struct space *space, const struct semaphore *semaphore)
{
    void *at = reach(space, semaphore->address, 4, "a semaphore");
    const uint64_t seen = semaphore->is_wide ? *(_Atomic uint64_t *)at : *(_Atomic uint32_t *)at;
    const uint64_t ahead = seen - semaphore->value;
    switch (semaphore->operation) {
    case 0:
        return !ahead;
    case 2:
        return seen >= semaphore->value;
    default:
        return semaphore->is_wide ? (int64_t)ahead >= 0 : (int32_t)ahead >= 0;
    }
}

static void release(const struct space *space, const struct semaphore *semaphore)
{
    _Atomic uint64_t *at = reach(space, semaphore->address, 4, "a semaphore");
    if (semaphore->is_stamped)
        at[1] = nanoseconds();
    if (semaphore->is_wide || semaphore->is_stamped)
        at[0] = semaphore->value;
    else
        *(_Atomic uint32_t *)at = semaphore->value;
}

static void run_copy(const struct space *space, const struct copy *copy)
{
    const uint64_t bytes = copy->line_bytes;
    for (uint64_t line = 0; line < copy->lines; line++) {
        char *to = reach(space, copy->to + line * copy->to_pitch, bytes, "a copy's target");
        if (!copy->pattern_bytes) {
            memcpy(to, reach(space, copy->from + line * copy->from_pitch, bytes, "a copy's source"), bytes);
            continue;
        }
        memcpy(to, copy->pattern, copy->pattern_bytes);
        for (uint64_t done = copy->pattern_bytes; done < bytes; done *= 2)
            memcpy(to + done, to, done < bytes - done ? done : bytes - done);
    }
    nvsim_counts.copies++;
}

static void doom_group(const struct channel *culprit)
{
    const uint32_t xid = atomic_exchange(&nvsim.xid, 0);
    FOR_EACH (channel, channel, channels) {
        if (xid && channel->object->parent == culprit->object->parent) {
            channel->object->client->has_faulted = true;
            channel->xid = xid;
            channel->dies_at = now() + 1e-3 * nvsim.xid_delay_ms;
        }
    }
}

static void die(struct channel *channel)
{
    channel->is_dead = true;
    while (channel->first)
        task_drop(channel);
    *word_at(channel->notifier, 8) = channel->xid;
    *word_at(channel->notifier, 12) = 0xffff0001; /* the status, and the graphics engine */
}

/* Runs the channel's next task, if it can. */
static bool step(struct channel *channel)
{
    if (channel->xid && !channel->is_dead && now() >= channel->dies_at)
        die(channel);
    const struct task *task = channel->first;
    if (!task || nvsim.stalled || now() < channel->not_before)
        return false;
    FOR_EACH (claim, claim, task->claims) {
        const void *data = reach(channel->space, claim->address, claim->bytes, claim->what);
        REQUIRE(!claim->held || memcmp(claim->held, data, claim->bytes) == 0,
                "%s at %#lx is overwritten before its work has ended", claim->what, claim->address);
    }
    switch (task->kind) {
    case TASK_NONE:
        break;
    case TASK_ENTRY:
        channel->waiting_entries--;
        if (the_chip()->sm < 100)
            *word_at(channel->userd, channel->userd_offset + GP_GET) = task->next_entry;
        break;
    case TASK_ACQUIRE:
        if (!acquire(channel->space, &task->semaphore))
            return false;
        break;
    case TASK_RELEASE:
        release(channel->space, &task->semaphore);
        break;
    case TASK_COPY:
        run_copy(channel->space, &task->copy);
        break;
    case TASK_LAUNCH:
        run_launch(channel->space, &task->launch);
        nvsim_counts.launches++;
        doom_group(channel);
        break;
    case TASK_FORGET_CODE:
        forget_code(channel->space);
        break;
    }
    task_drop(channel);
    return true;
}

/* Gives some channels a turn of some length. Returns whether any has more to do. */
static bool take_turns(void)
{
    bool is_busy = false;
    FOR_EACH (channel, channel, channels) {
        for (uint32_t turn = random_below(3) ? random_below(64) : 0; turn && step(channel); turn--)
            continue;
        is_busy |= channel->first && !nvsim.stalled;
    }
    return is_busy;
}

static void *run_cards(void *unused)
{
    for (long idle = 0;; idle++) {
        pthread_mutex_lock(&lock);
        answer_doorbells();
        idle = take_turns() ? 0 : idle;
        const bool goes_on = is_running = channels != NULL;
        pthread_mutex_unlock(&lock);
        if (!goes_on)
            return unused;
        nanosleep(&(struct timespec){.tv_nsec = idle < 20 ? 30000 : 500000}, NULL);
    }
}

void channel_start(struct channel *channel)
{
    static uint32_t serial;
    if (!serial)
        random_state = nvsim.seed;
    channel->token = 0x40000000 | channel->object->parent->engine << 16 | (++serial & 0xfff);
    PUSH(channels, channel);
    if (is_running)
        return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run_cards, NULL) == 0, "the simulator cannot start its thread");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    is_running = true;
}

void channel_stop(struct channel *channel)
{
    answer_doorbells();
    REQUIRE(!channel->first || nvsim.stalled || channel->object->client->has_faulted,
            "a healthy channel is stopped before its work has ended");
    while (channel->first)
        task_drop(channel);
    channel->is_scheduled = false;
}

void channel_destroy(struct channel *channel)
{
    UNLINK(channel, channels, channel);
    memory_release(channel->notifier);
    memory_release(channel->userd);
    free(channel);
}
