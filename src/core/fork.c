#include "core/fork.h"

static int generation = 1; /* changes only while the process has one thread */

static void count_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

int lam_fork_generation(void)
{
    return generation;
}
