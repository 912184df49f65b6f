/* MPI's own waits spin, and never end if a rank is lost. So the courier polls: often just after some traffic
 * or while a thread waits for it, and then ever more seldom. */
#include "ranks/courier.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "core/host.h"
#include "ranks/hub.h"
#include "ranks/wire.h"

#define BEAT_SECONDS 0.1
#define SHORTEST_PAUSE 20e-6
#define LONGEST_PAUSE 2e-3 /* while a rank may be waiting on this one */
#define IDLE_PAUSE 20e-3
#define PARTING_SECONDS 0.3 /* for the last letters, where some rank may never take its own */

static lam_ranks world = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static pthread_t thread;
static pid_t owner; /* the process that has the thread */
static bool is_exiting;

/* The courier's own view of a job. */
typedef struct errand {
    lam_wire *wire;
    lam_hub *hub; /* on rank 0 */
    char host[64], hub_host[64];
    double patience;
    double now; /* stands still while the process does, so that a suspended job blames no rank */
    double beat_at, heard_at, traffic_at;
    bool has_ended, has_parted, has_lost;
} errand;

static struct timespec time_after(double seconds)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    const int64_t nanoseconds = time.tv_nsec + (int64_t)(seconds * 1e9);
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

void lam_courier_wait(lam_ranks *ranks, double seconds)
{
    const struct timespec due = time_after(seconds);
    pthread_cond_timedwait(&ranks->changed, &ranks->lock, &due);
}

/* ---- From the hub ---- */

/* Under the lock. */
static void fail_job(lam_status status, const char *message, const char *culprit)
{
    lam_exchange *job = &world.job;
    if (!job->failure.status) {
        lam_error_set(&job->failure, status, "%s", message);
        lam_format(job->culprit, sizeof job->culprit, "%s", culprit);
    }
    atomic_store(job->stop, true);
}

static void pass_to_listener(const lam_letter *letter)
{
    pthread_mutex_lock(&world.lock);
    lam_listener *call = world.job.listeners[letter->number].call;
    void *user = world.job.listeners[letter->number].user;
    pthread_mutex_unlock(&world.lock);
    if (call)
        call(user, letter->body, letter->bytes);
}

/* The job's threads get copies, as the wire may still hold the letter. */
static lam_status deliver(errand *e, const lam_letter *letter, lam_error *err)
{
    const lam_letter_kind kind = (lam_letter_kind)letter->kind;
    e->heard_at = e->now;
    if (kind == LAM_LETTER_BEAT)
        lam_format(e->hub_host, sizeof e->hub_host, "%s", letter->body);
    if (kind == LAM_LETTER_POST)
        pass_to_listener(letter);
    if (kind == LAM_LETTER_BEAT || kind == LAM_LETTER_POST)
        return LAM_OK;

    lam_letter *copy = lam_letter_create(kind, letter->number, letter->body, letter->bytes);
    if (!copy)
        return lam_fail_memory(err, "a message from another rank");
    pthread_mutex_lock(&world.lock);
    if (kind == LAM_LETTER_ABANDON)
        fail_job((lam_status)letter->number, letter->body, letter->body + letter->offset);
    world.job.is_deserted |= kind == LAM_LETTER_DESERTED;
    if (kind == LAM_LETTER_FAREWELL) {
        world.job.farewell = copy;
        e->has_parted = true;
        e->has_lost = letter->offset;
    } else if (kind == LAM_LETTER_MET || kind == LAM_LETTER_TAKEN) {
        lam_letter_drop(world.job.answer);
        world.job.answer = copy;
    } else {
        lam_letter_drop(copy);
    }
    pthread_cond_broadcast(&world.changed);
    pthread_mutex_unlock(&world.lock);
    return LAM_OK;
}

static lam_status send_for_hub(void *user, int to, lam_letter *letter, lam_error *err)
{
    errand *e = user;
    if (!letter)
        return lam_fail_memory(err, "a message to another rank");
    return to == 0 ? deliver(e, letter, err) : lam_wire_send(e->wire, to, letter, err);
}

/* ---- To the hub ---- */

/* Takes the reference. */
static lam_status send_to_hub(errand *e, lam_letter *letter, lam_error *err)
{
    if (!letter)
        return lam_fail_memory(err, "a message to another rank");
    e->has_ended |= letter->kind == LAM_LETTER_END;
    const lam_status status =
        e->hub ? lam_hub_read(e->hub, 0, letter, e->now, err) : lam_wire_send(e->wire, 0, letter, err);
    lam_letter_drop(letter);
    return status;
}

static lam_status beat(errand *e, lam_error *err)
{
    e->beat_at = e->now + BEAT_SECONDS;
    if (!e->has_ended)
        LAM_TRY(
            send_to_hub(e, lam_letter_create(LAM_LETTER_BEAT, 0, e->host, (int64_t)strlen(e->host)), err));
    if (e->hub)
        return lam_hub_beat(e->hub, e->now, err);
    if (e->now - e->heard_at <= e->patience)
        return LAM_OK;
    lam_error_from_silence(err, 0, e->hub_host, e->patience);
    return err->status;
}

static lam_status empty_outbox(errand *e, lam_error *err)
{
    for (;;) {
        pthread_mutex_lock(&world.lock);
        lam_letter *letter = world.job.outbox;
        world.job.outbox = letter ? letter->next : NULL;
        pthread_mutex_unlock(&world.lock);
        if (!letter)
            return LAM_OK;
        e->traffic_at = e->now;
        LAM_TRY(send_to_hub(e, letter, err));
    }
}

/* ---- A job ---- */

static lam_status empty_inbox(errand *e, lam_error *err)
{
    for (;;) {
        int from;
        lam_letter *letter;
        LAM_TRY(lam_wire_receive(e->wire, &from, &letter, err));
        if (!letter)
            return LAM_OK;
        e->traffic_at = letter->kind == LAM_LETTER_BEAT ? e->traffic_at : e->now;
        const lam_status status =
            e->hub ? lam_hub_read(e->hub, from, letter, e->now, err) : deliver(e, letter, err);
        lam_letter_drop(letter);
        LAM_TRY(status);
    }
}

static void rest(errand *e, double *clock)
{
    pthread_mutex_lock(&world.lock);
    const bool is_awaited = e->hub || world.job.waiters || lam_wire_is_sending(e->wire);
    const double pause = fmax((e->now - e->traffic_at) / 8, SHORTEST_PAUSE);
    if (!world.job.outbox)
        lam_courier_wait(&world, is_awaited ? fmin(pause, LONGEST_PAUSE) : IDLE_PAUSE);
    pthread_mutex_unlock(&world.lock);

    const double before = *clock;
    *clock = lam_host_seconds();
    e->now += fmin(*clock - before, 2 * BEAT_SECONDS);
}

static lam_status carry_letters(errand *e, lam_error *err)
{
    double clock = lam_host_seconds();
    while (!e->has_parted) {
        if (e->now >= e->beat_at)
            LAM_TRY(beat(e, err));
        LAM_TRY(empty_outbox(e, err));
        LAM_TRY(empty_inbox(e, err));
        if (!e->has_parted)
            rest(e, &clock);
    }
    const double due = e->now + (e->has_lost ? PARTING_SECONDS : e->patience);
    while (lam_wire_is_sending(e->wire) && e->now < due) {
        rest(e, &clock);
        LAM_TRY(empty_inbox(e, err));
    }
    if (e->has_lost || lam_wire_is_sending(e->wire))
        return lam_fail(err, LAM_ERR_DEVICE, "a rank was lost in an earlier job; start them all again");
    return LAM_OK;
}

static lam_status run_errand(lam_wire *wire, double patience, lam_error *err)
{
    errand e = {.wire = wire, .patience = patience};
    gethostname(e.host, sizeof e.host - 1);
    if (world.rank == 0 && !(e.hub = lam_hub_create(world.size, patience, send_for_hub, &e)))
        return lam_fail_memory(err, "the ranks");
    const lam_status status = carry_letters(&e, err);
    lam_hub_destroy(e.hub);
    lam_wire_next_conversation(wire);
    return status;
}

/* ---- The thread ---- */

static void *serve(void *unused)
{
    lam_wire *wire;
    lam_error fault = {0};
    int rank = 0, size = 0;
    lam_wire_open(&wire, &rank, &size, &fault);

    pthread_mutex_lock(&world.lock);
    world.rank = rank;
    world.size = size;
    while (!fault.status && !world.fault.status && !is_exiting) {
        pthread_cond_broadcast(&world.changed);
        while (!world.is_busy && !is_exiting)
            pthread_cond_wait(&world.changed, &world.lock);
        if (!world.is_busy)
            break;
        const double patience = world.job.patience;
        pthread_mutex_unlock(&world.lock);
        run_errand(wire, patience, &fault);
        pthread_mutex_lock(&world.lock);
        if (fault.status)
            fail_job(fault.status, fault.message, "");
        world.is_busy = false;
    }
    if (fault.status)
        world.fault = fault;
    const bool is_sound = !world.fault.status;
    pthread_cond_broadcast(&world.changed);
    pthread_mutex_unlock(&world.lock);
    if (is_sound)
        lam_wire_close(wire);
    return unused;
}

/* A launcher kills all ranks once one exits with a failure, so rank 0 must have had its say. Ending MPI waits
 * for it. Where a rank is lost that would never return, and a moment has to do. */
static void leave(void)
{
    if (owner != getpid())
        return;
    fflush(stdout);
    pthread_mutex_lock(&world.lock);
    is_exiting = true;
    const bool is_sound = !world.fault.status && !world.is_claimed, lingers = world.rank > 0;
    const struct timespec due = time_after(world.job.patience);
    pthread_cond_broadcast(&world.changed);
    pthread_mutex_unlock(&world.lock);
    if (is_sound)
        pthread_timedjoin_np(thread, NULL, &due);
    else if (lingers)
        sleep(1);
}

lam_status lam_courier_summon(lam_ranks **out, lam_error *err)
{
    *out = &world;
    pthread_mutex_lock(&world.lock);
    if (owner)
        return owner == getpid()
                   ? LAM_OK
                   : lam_fail(err, LAM_ERR_USAGE, "this process was forked from a rank; run the job there");

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int code = pthread_create(&thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        return lam_fail(err, LAM_ERR_MEMORY, "cannot start a thread: %s; lower --threads", strerror(code));
    owner = getpid();
    atexit(leave);
    at_quick_exit(leave);
    return LAM_OK;
}
