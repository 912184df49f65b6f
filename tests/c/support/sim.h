/* A simulated device: a back end that runs the CPU kernels, and is as unkind as the device interface allows.
 *
 * Queued work runs late, in a seeded random order that the events allow; destroying a queue drops the rest.
 * Fresh and released memory holds SIM_POISON. These are problems, and are kept for sim_problem():
 *
 *   - two accesses to a byte, one of them a write, that nothing orders. A launch accesses its spans whole,
 *     lam_span_host() is an access, and the host is one party that learns from waits and polls;
 *   - memory that is destroyed, dropped or reset while work may still use it;
 *   - a kernel that changes a span declared LAM_READ, or the bytes just outside any span of device memory.
 *
 * It takes arrays in its memory: their `data` is sim_address() of a span, and their `stream` a lam_queue.
 *
 * All of it may be called from any thread. */
#ifndef LAM_TESTS_SIM_H
#define LAM_TESTS_SIM_H

#include "gpu/device.h"

/* In every byte: as a float or a half, a NaN. */
#define SIM_POISON 0xff

typedef struct lam_sim lam_sim;

typedef struct sim_config {
    uint64_t seed;
    int devices;          /* 0 for 1 */
    int64_t memory_bytes; /* of each; 0 for 256M. All that is allocated is poisoned, so small is quick */
    bool is_host_memory;
    bool is_gpu;         /* it says so, and counts as having a driver that fork() spoils */
    bool has_late_fault; /* of which only lam_device_confirm() tells */
} sim_config;

/* Aborts when out of memory. Close its devices before sim_destroy(). */
lam_sim *sim_create(sim_config config);
void sim_destroy(lam_sim *sim);

/* For lam_device_open(). Its name is "sim". */
const lam_backend *sim_backend(const lam_sim *sim);

/* The first problem, as one line, or NULL. */
const char *sim_problem(lam_sim *sim);

/* Devices, buffers, textures, queues and events that are not yet destroyed. */
int64_t sim_live_objects(lam_sim *sim);

/* The most that one device has had allocated at once. */
int64_t sim_peak_bytes(lam_sim *sim, lam_memory memory);

/* Copied between pinned and device memory, either way, since sim_create(). */
int64_t sim_bus_bytes(lam_sim *sim);

typedef enum sim_call {
    SIM_OPEN,
    SIM_FREE_BYTES,
    SIM_ALLOCATE, /* a buffer of either kind, or a texture */
    SIM_CREATE,   /* a queue or an event */
    SIM_COPY,
    SIM_FILL,
    SIM_LAUNCH,
    SIM_RECORD,
    SIM_AWAIT,
    SIM_WAIT, /* also a poll */
    SIM_CALL_KINDS,
} sim_call;

const char *sim_call_name(sim_call kind);

/* Over all devices, since sim_create(). */
int64_t sim_calls(lam_sim *sim, sim_call kind);

typedef enum sim_fault {
    SIM_FAIL_NOW,   /* with LAM_ERR_MEMORY for SIM_ALLOCATE, else LAM_ERR_DEVICE */
    SIM_FAIL_LATER, /* the call succeeds, its device runs nothing more, and the next wait there fails */
    SIM_STALL,      /* the call succeeds, its device runs nothing more, and waits last until their deadline */
} sim_fault;

/* Strikes the `nth` call of that kind from now, counting from 1, in place of any fault set before. Failures
 * say "simulated". */
void sim_inject(lam_sim *sim, sim_call kind, int64_t nth, sim_fault fault);
bool sim_has_struck(lam_sim *sim);

#endif
