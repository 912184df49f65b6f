#include "signals.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

/* timeout(1) signals both the process and its group. Signals this close together count as one. */
static const long long echo_milliseconds = 200;

static _Atomic(lam_job *) target;
static atomic_llong first_milliseconds;
static atomic_int running_handlers;

static void handle(int number)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const long long now = time.tv_sec * 1000LL + time.tv_nsec / 1000000;
    long long first = 0;
    if (!atomic_compare_exchange_strong(&first_milliseconds, &first, now) &&
        now - first > echo_milliseconds) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    running_handlers++;
    lam_job *job = target;
    if (job)
        lam_job_cancel(job);
    running_handlers--;
}

void signals_ignore_write_faults(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

void signals_cancel(lam_job *job)
{
    target = job;
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_RESTART}, hangup;
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup must hold */
        sigaction(SIGHUP, &action, NULL);
}

void signals_forget_job(void)
{
    target = NULL;
    while (running_handlers)
        sched_yield();
}
