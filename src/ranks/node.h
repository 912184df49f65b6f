/* How a rank shares its machine with the other ranks there. */
#ifndef LAM_RANKS_NODE_H
#define LAM_RANKS_NODE_H

#include "ranks/ranks.h"

/* All zero for a process on its own. Ranks with different lists of visible GPUs are taken to share none. */
typedef struct lam_node {
    char host[64];
    int neighbours;      /* the other ranks on the machine */
    int core_neighbours; /* those of them that may run on a core of this one's */
    int gpu_neighbours;  /* those that see the same GPUs */
    int gpu_place;       /* how many of these come before this rank */
    int gpu_group;       /* the lowest rank that sees them */
} lam_node;

/* A meeting. Gives a notice if mpirun has bound the ranks to a small part of their machine, and the number of
 * threads is left to follow from that. */
lam_status lam_node_survey(lam_ranks *ranks, bool threads_follow_cores, const lam_notices *notices,
                           lam_node *node, lam_error *err);

#endif
