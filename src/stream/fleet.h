/* The workers of all the ranks that share a job. Each rank plans for the whole fleet, from the same figures,
 * and so all come to the same plan without a word. */
#ifndef LAM_STREAM_FLEET_H
#define LAM_STREAM_FLEET_H

#include "gpu/device.h"
#include "ranks/node.h"

typedef struct lam_member {
    lam_node node;
    char backend[16];
    int workers, threads;
    lam_device_info *devices; /* each worker's */
} lam_member;

typedef struct lam_fleet {
    lam_member *members; /* by rank */
    int size, own;
    int workers, threads;   /* of all members together */
    int workers_before;     /* those of the lower ranks */
    lam_device_info *kinds; /* one of each model of device, starting with rank 0's first */
    int kind_count;
    bool spans_hosts; /* so that the files lie across a network */
} lam_fleet;

/* A meeting. `fleet` is all zero; release it also after a failure. */
lam_status lam_fleet_muster(lam_fleet *fleet, lam_ranks *ranks, const lam_member *own, lam_error *err);
void lam_fleet_release(lam_fleet *fleet);

/* How many workers of other ranks use the same device as one of this rank's. `fleet` may be NULL. */
int lam_fleet_sharers(const lam_fleet *fleet, const lam_device_info *device);

#endif
