#include <fenv.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/host.h"
#include "gpu/cpu/cpu.h"

struct cpu_mark {
    pthread_cond_t changed; /* its own, so that a mark wakes only those who wait for it */
    int holders;
    bool has_passed;
    double seconds;
};

struct cpu_command {
    struct cpu_command *next;
    struct cpu_mark *awaits, *passes; /* one of these, or else the work */
    cpu_work work;
};

static struct cpu_device *device_of(lam_device *device)
{
    return (struct cpu_device *)device;
}

/* ---- Marks, under the device's lock ---- */

static struct cpu_mark *hold(struct cpu_mark *mark)
{
    if (mark)
        mark->holders++;
    return mark;
}

static void let_go(struct cpu_mark *mark)
{
    if (!mark || --mark->holders > 0)
        return;
    pthread_cond_destroy(&mark->changed);
    free(mark);
}

static void pass(struct cpu_mark *mark)
{
    mark->seconds = lam_host_seconds();
    mark->has_passed = true;
    pthread_cond_broadcast(&mark->changed);
}

/* ---- The queue's thread ---- */

static lam_status run_step(void *context, int64_t index, int lane, lam_error *err)
{
    void *const *pair = context;
    const struct cpu_queue *queue = pair[0];
    const cpu_work *work = pair[1];
    LAM_TRY(lam_check_stop(&queue->is_stopping, err));
    work->step(work, index, lane);
    return LAM_OK;
}

static void run_work(struct cpu_queue *queue, cpu_work *work)
{
    if (!work->needs_team) {
        for (int64_t index = 0; index < work->steps && !atomic_load(&queue->is_stopping); index++)
            work->step(work, index, 0);
        return;
    }
    struct cpu_device *device = device_of(queue->base.device);
    pthread_mutex_lock(&device->team_lock);
    /* A step fails only to end the loop of a queue that nobody waits for. */
    (void)lam_team_run(device->team, work->steps, run_step, (void *[]){queue, work}, NULL);
    pthread_mutex_unlock(&device->team_lock);
}

/* Holds the lock, but not while it works or waits. */
static void run_command(struct cpu_queue *queue, struct cpu_command *command, pthread_mutex_t *lock)
{
    if (command->passes) {
        pass(command->passes);
    } else if (command->awaits) {
        while (!command->awaits->has_passed && !atomic_load(&queue->is_stopping))
            pthread_cond_wait(&command->awaits->changed, lock);
    } else if (!atomic_load(&queue->is_stopping)) {
        pthread_mutex_unlock(lock);
        run_work(queue, &command->work);
        pthread_mutex_lock(lock);
    }
}

static void *serve(void *argument)
{
    struct cpu_queue *queue = argument;
    pthread_mutex_t *lock = &device_of(queue->base.device)->lock;
    fesetenv(FE_DFL_ENV);

    pthread_mutex_lock(lock);
    while (queue->first || queue->has_thread) {
        struct cpu_command *command = queue->first;
        if (!command) {
            pthread_cond_wait(&queue->stirred, lock);
            continue;
        }
        run_command(queue, command, lock);
        queue->first = command->next;
        let_go(command->awaits);
        let_go(command->passes);
        free(command);
    }
    pthread_mutex_unlock(lock);
    return NULL;
}

/* ---- Queues ---- */

/* Under the device's lock. */
static lam_status append(struct cpu_queue *queue, const struct cpu_command *model, lam_error *err)
{
    if (!queue->has_thread) {
        const int code = pthread_create(&queue->thread, NULL, serve, queue);
        if (code)
            return lam_fail(err, LAM_ERR_MEMORY, "cannot start a thread: %s; lower --threads",
                            strerror(code));
        queue->has_thread = true;
    }
    struct cpu_command *command = malloc(sizeof *command);
    if (!command)
        return lam_fail_memory(err, "a command");
    *command = *model;
    hold(command->awaits);
    hold(command->passes);
    *(queue->first ? &queue->last->next : &queue->first) = command;
    queue->last = command;
    pthread_cond_signal(&queue->stirred);
    return LAM_OK;
}

lam_status lam_cpu_enqueue(lam_queue *queue, const cpu_work *work, lam_error *err)
{
    pthread_mutex_t *lock = &device_of(queue->device)->lock;
    pthread_mutex_lock(lock);
    const lam_status status = append((struct cpu_queue *)queue, &(struct cpu_command){.work = *work}, err);
    pthread_mutex_unlock(lock);
    return status;
}

lam_status lam_cpu_await(lam_queue *queue, lam_event *event, lam_error *err)
{
    struct cpu_mark *mark = ((struct cpu_event *)event)->mark;
    pthread_mutex_t *lock = &device_of(queue->device)->lock;
    lam_status status = LAM_OK;
    pthread_mutex_lock(lock);
    if (!mark->has_passed)
        status = append((struct cpu_queue *)queue, &(struct cpu_command){.awaits = mark}, err);
    pthread_mutex_unlock(lock);
    return status;
}

lam_status lam_cpu_queue_create(lam_queue *queue, lam_error *err)
{
    (void)err;
    pthread_cond_init(&((struct cpu_queue *)queue)->stirred, NULL);
    return LAM_OK;
}

bool lam_cpu_queue_stop(lam_queue *base)
{
    struct cpu_queue *queue = (struct cpu_queue *)base;
    pthread_mutex_t *lock = &device_of(base->device)->lock;
    pthread_mutex_lock(lock);
    atomic_store(&queue->is_stopping, true);
    if (queue->first && queue->first->awaits)
        pthread_cond_broadcast(&queue->first->awaits->changed);
    const bool has_ended = !queue->first;
    pthread_mutex_unlock(lock);
    return has_ended;
}

void lam_cpu_queue_destroy(lam_queue *base)
{
    struct cpu_queue *queue = (struct cpu_queue *)base;
    pthread_mutex_t *lock = &device_of(base->device)->lock;
    pthread_mutex_lock(lock);
    const bool had_thread = queue->has_thread;
    queue->has_thread = false;
    pthread_cond_signal(&queue->stirred);
    pthread_mutex_unlock(lock);
    if (had_thread)
        pthread_join(queue->thread, NULL);
    pthread_cond_destroy(&queue->stirred);
}

/* ---- Events ---- */

void lam_cpu_event_destroy(lam_event *event)
{
    pthread_mutex_t *lock = &device_of(event->device)->lock;
    pthread_mutex_lock(lock);
    let_go(((struct cpu_event *)event)->mark);
    pthread_mutex_unlock(lock);
}

static struct cpu_mark *new_mark(void)
{
    struct cpu_mark *mark = calloc(1, sizeof *mark);
    if (!mark)
        return NULL;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&mark->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return hold(mark);
}

lam_status lam_cpu_event_record(lam_event *base, lam_queue *queue, lam_error *err)
{
    struct cpu_event *event = (struct cpu_event *)base;
    struct cpu_mark *mark = new_mark();
    if (!mark)
        return lam_fail_memory(err, "an event");

    pthread_mutex_t *lock = &device_of(base->device)->lock;
    lam_status status = LAM_OK;
    pthread_mutex_lock(lock);
    if (((struct cpu_queue *)queue)->first)
        status = append((struct cpu_queue *)queue, &(struct cpu_command){.passes = mark}, err);
    else
        pass(mark);
    let_go(status ? mark : event->mark);
    if (!status)
        event->mark = mark;
    pthread_mutex_unlock(lock);
    return status;
}

lam_status lam_cpu_event_wait(lam_event *event, double seconds, bool *passed, lam_error *err)
{
    (void)err;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    const int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;

    struct cpu_mark *mark = ((struct cpu_event *)event)->mark;
    pthread_mutex_t *lock = &device_of(event->device)->lock;
    pthread_mutex_lock(lock);
    for (bool is_late = seconds <= 0; !mark->has_passed && !is_late;)
        is_late = pthread_cond_timedwait(&mark->changed, lock, &until) != 0;
    *passed = mark->has_passed;
    pthread_mutex_unlock(lock);
    return LAM_OK;
}

lam_status lam_cpu_event_poll(lam_event *event, bool *passed, lam_error *err)
{
    return lam_cpu_event_wait(event, 0, passed, err);
}

lam_status lam_cpu_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err)
{
    const struct cpu_mark *start = ((struct cpu_event *)from)->mark, *end = ((struct cpu_event *)to)->mark;
    pthread_mutex_t *lock = &device_of(from->device)->lock;
    pthread_mutex_lock(lock);
    const bool have_passed = start->has_passed && end->has_passed;
    *seconds = end->seconds - start->seconds;
    pthread_mutex_unlock(lock);
    LAM_REQUIRE(have_passed, err, "an event is timed before it has passed");
    return LAM_OK;
}
