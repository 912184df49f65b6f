#include "core/team.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "core/fork.h"

struct member {
    lam_team *team;
    pthread_t thread;
    int lane;
};

struct lam_team {
    pthread_mutex_t lock;
    pthread_cond_t opened, emptied;
    uint64_t round; /* counts the loops */
    bool is_open;   /* members may still join this round's loop */
    bool is_ending;
    int busy;

    lam_task *task;
    void *context;
    int64_t count;
    _Atomic int64_t next;
    int64_t failed_index; /* `count` while nothing has failed */
    lam_error error;

    int lanes;
    int generation; /* of the process that has the threads */
    struct member members[];
};

static void take_tasks(lam_team *team, int lane)
{
    for (int64_t index; (index = atomic_fetch_add(&team->next, 1)) < team->count;) {
        lam_error error;
        if (team->task(team->context, index, lane, &error) == LAM_OK)
            continue;
        atomic_store(&team->next, team->count);
        pthread_mutex_lock(&team->lock);
        if (index < team->failed_index) {
            team->failed_index = index;
            team->error = error;
        }
        pthread_mutex_unlock(&team->lock);
    }
}

static void *serve(void *argument)
{
    const struct member *member = argument;
    lam_team *team = member->team;
    uint64_t served = 0;

    pthread_mutex_lock(&team->lock);
    while (!team->is_ending) {
        if (!team->is_open || served == team->round) {
            pthread_cond_wait(&team->opened, &team->lock);
            continue;
        }
        served = team->round;
        team->busy++;
        pthread_mutex_unlock(&team->lock);
        take_tasks(team, member->lane);
        pthread_mutex_lock(&team->lock);
        if (--team->busy == 0)
            pthread_cond_signal(&team->emptied);
    }
    pthread_mutex_unlock(&team->lock);
    return NULL;
}

lam_status lam_team_create(int lanes, lam_team **out, lam_error *err)
{
    *out = NULL;
    lam_team *team = calloc(1, sizeof *team + lanes * sizeof team->members[0]);
    if (!team)
        return lam_fail_memory(err, "threads");
    team->generation = lam_fork_generation();
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->opened, NULL);
    pthread_cond_init(&team->emptied, NULL);

    for (team->lanes = 1; team->lanes < lanes; team->lanes++) {
        struct member *member = &team->members[team->lanes];
        *member = (struct member){.team = team, .lane = team->lanes};
        const int code = pthread_create(&member->thread, NULL, serve, member);
        if (code) {
            lam_team_destroy(team);
            return lam_fail(err, LAM_ERR_MEMORY, "cannot start %d threads: %s; lower --threads", lanes,
                            strerror(code));
        }
    }
    *out = team;
    return LAM_OK;
}

void lam_team_destroy(lam_team *team)
{
    if (!team || team->generation != lam_fork_generation()) {
        free(team);
        return;
    }
    pthread_mutex_lock(&team->lock);
    team->is_ending = true;
    pthread_cond_broadcast(&team->opened);
    pthread_mutex_unlock(&team->lock);
    for (int lane = 1; lane < team->lanes; lane++)
        pthread_join(team->members[lane].thread, NULL);
    pthread_cond_destroy(&team->emptied);
    pthread_cond_destroy(&team->opened);
    pthread_mutex_destroy(&team->lock);
    free(team);
}

int lam_team_lanes(const lam_team *team)
{
    return team->lanes;
}

lam_status lam_team_run(lam_team *team, int64_t count, lam_task *task, void *context, lam_error *err)
{
    pthread_mutex_lock(&team->lock);
    team->task = task;
    team->context = context;
    team->count = team->failed_index = count;
    atomic_store(&team->next, 0);
    team->round++;
    team->is_open = count > 1;
    if (team->is_open)
        pthread_cond_broadcast(&team->opened);
    pthread_mutex_unlock(&team->lock);

    take_tasks(team, 0);

    /* Closing the round spares us the wait for members that have not even woken yet. */
    pthread_mutex_lock(&team->lock);
    team->is_open = false;
    while (team->busy)
        pthread_cond_wait(&team->emptied, &team->lock);
    pthread_mutex_unlock(&team->lock);

    if (team->failed_index == count)
        return LAM_OK;
    if (err)
        *err = team->error;
    return team->error.status;
}
