#include "gpu/pace.h"

#include <math.h>
#include <sched.h>
#include <sys/prctl.h>
#include <time.h>

#include "core/host.h"

/* A small launch ends within the spin. Longer spins would take cores from the threads that copy, and the
 * driver's lock from those that enqueue. */
static const double spin_seconds = 20e-6;
static const double shortest_nap = 20e-6, longest_nap = 500e-6;

/* No rest or bounded wait lasts this long, so the process was stopped, and with it the work on a CPU. */
static const double longest_step = 0.5;

lam_pace lam_pace_start(void)
{
    return (lam_pace){.last = lam_host_seconds()};
}

void lam_pace_end(lam_pace *pace)
{
    if (pace->timer_slack > 0)
        prctl(PR_SET_TIMERSLACK, (unsigned long)pace->timer_slack, 0UL, 0UL, 0UL);
}

void lam_pace_tick(lam_pace *pace)
{
    const double now = lam_host_seconds();
    pace->waited += fmin(now - pace->last, longest_step);
    pace->last = now;
}

/* Linux adds up to 50 us to each sleep by default, which is as long as a whole copy takes. */
static void tighten_timers(lam_pace *pace)
{
    const int slack = prctl(PR_GET_TIMERSLACK, 0UL, 0UL, 0UL, 0UL);
    pace->timer_slack = slack > 0 && prctl(PR_SET_TIMERSLACK, 1000UL, 0UL, 0UL, 0UL) == 0 ? slack : -1;
}

void lam_pace_rest(lam_pace *pace)
{
    if (pace->waited < spin_seconds) {
        sched_yield();
    } else {
        if (pace->timer_slack == 0)
            tighten_timers(pace);
        const double nap = fmin(fmax(pace->waited / 32, shortest_nap), longest_nap);
        nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, NULL);
    }
    lam_pace_tick(pace);
}
