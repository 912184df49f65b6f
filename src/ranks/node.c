#include "ranks/node.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ranks/launcher.h"

typedef struct place {
    char host[64];
    char gpus[256];
    cpu_set_t cores;
} place;

static place own_place(void)
{
    static const char *const lists[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
                                        "ZE_AFFINITY_MASK"};
    place own = {0};
    gethostname(own.host, sizeof own.host - 1);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        lam_append(own.gpus, sizeof own.gpus, "%s;", getenv(lists[i]) ? getenv(lists[i]) : "all");
    if (sched_getaffinity(0, sizeof own.cores, &own.cores))
        memset(&own.cores, 0xff, sizeof own.cores);
    return own;
}

/* By default mpirun gives each of one or two ranks a single core. Its daemon, our parent, is not bound. */
static void notice_binding(const place *own, const cpu_set_t *used, const lam_notices *notices)
{
    cpu_set_t offered;
    if (lam_launcher_read().is_mpirun && sched_getaffinity(getppid(), sizeof offered, &offered) == 0 &&
        2 * CPU_COUNT(used) < CPU_COUNT(&offered))
        lam_notice(notices, "mpirun has bound the ranks on %s to %d of its %d cores; give it --bind-to none",
                   own->host, CPU_COUNT(used), CPU_COUNT(&offered));
}

lam_status lam_node_survey(lam_ranks *ranks, bool threads_follow_cores, const lam_notices *notices,
                           lam_node *node, lam_error *err)
{
    const place own = own_place();
    const int rank = lam_ranks_own(ranks);
    place *places;
    LAM_TRY(lam_ranks_gather(ranks, &own, sizeof own, (void **)&places, err));

    *node = (lam_node){.gpu_group = rank};
    memcpy(node->host, own.host, sizeof node->host);
    cpu_set_t used = own.cores, common;
    for (int i = lam_ranks_size(ranks) - 1; i >= 0; i--) {
        if (i == rank || strcmp(places[i].host, own.host) != 0)
            continue;
        CPU_OR(&used, &used, &places[i].cores);
        CPU_AND(&common, &own.cores, &places[i].cores);
        const bool sees_same_gpus = strcmp(places[i].gpus, own.gpus) == 0;
        node->neighbours++;
        node->core_neighbours += CPU_COUNT(&common) > 0;
        node->gpu_neighbours += sees_same_gpus;
        node->gpu_place += sees_same_gpus && i < rank;
        node->gpu_group = sees_same_gpus && i < rank ? i : node->gpu_group;
    }
    free(places);
    if (threads_follow_cores)
        notice_binding(&own, &used, notices);
    return LAM_OK;
}
