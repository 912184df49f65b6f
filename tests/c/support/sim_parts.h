/* The inside of the simulated device. One lock, the sim's, is held over everything below. */
#ifndef LAM_TESTS_SIM_PARTS_H
#define LAM_TESTS_SIM_PARTS_H

#include "gpu/backend.h"
#include "support/sim.h"

#define SIM_MAX_QUEUES 32

struct lam_sim {
    lam_backend backend;
    sim_config config;
    pthread_mutex_t lock;
    uint64_t random;
    char problem[512];
    int64_t live_objects, bus_bytes, peak_bytes[2];
    int64_t calls[SIM_CALL_KINDS];
    sim_call fault_kind;
    int64_t fault_call; /* 0 for none */
    sim_fault fault;
    bool has_struck;
    int64_t used_bytes[LAM_MAX_DEVICES][2]; /* by lam_memory; handles of one device share it */
    struct sim_buffer *buffers;             /* all that it has allocated */
};

/* A vector clock: for each queue, how many of its commands are known to have ended. */
typedef struct sim_clock {
    int64_t ticks[SIM_MAX_QUEUES];
} sim_clock;

/* A queue's state. It outlives the queue, and the next one counts on from there. */
struct sim_lane {
    bool is_taken;
    sim_clock clock; /* what its next command will come after */
    int64_t done;
    struct sim_command *first, *last;
};

struct sim_device {
    lam_device base;
    lam_sim *sim;
    lam_isa isa;
    bool is_eager; /* sometimes starts work before anyone waits */
    bool is_halted, fails_waits;
    sim_clock host;
    struct sim_lane lanes[SIM_MAX_QUEUES];
    int lane_count;
};

struct sim_range {
    int64_t start, end;
};

/* An access by queued work that the host does not yet know to have ended. */
struct sim_access {
    struct sim_range range;
    bool is_write;
    int lane;
    int64_t tick;
    char what[48];
};

struct sim_buffer {
    lam_buffer base;
    struct sim_buffer *next;
    char *bytes;
    struct sim_access *accesses;
    int access_count;
    struct sim_range *stale; /* popped, and to be poisoned before the next use */
    int stale_count;
};

typedef enum sim_action {
    SIM_DO_NOTHING,
    SIM_DO_AWAIT,
    SIM_DO_COPY,   /* args: to, from */
    SIM_DO_FILL,   /* args: to */
    SIM_DO_POISON, /* args: to */
    SIM_DO_TEXELS, /* args: to, from */
    SIM_DO_LAUNCH, /* args: the launch's, then its texture's memory */
} sim_action;

#define SIM_MAX_ARGS (LAM_MAX_SPANS + 1)

struct sim_command {
    struct sim_command *next;
    sim_action action;
    char what[48];
    struct sim_arg {
        lam_span span;
        lam_access access;
    } args[SIM_MAX_ARGS];
    int awaited_lane;
    int64_t awaited_tick;
    uint32_t word;
    const lam_texels *texels;
    int64_t pitch, rows;
    lam_cpu_kernel *code;
    int64_t blocks, shared_bytes;
    _Alignas(16) char params[LAM_MAX_PARAMS_BYTES];
};

static inline char *sim_address(lam_span span)
{
    return span.buffer ? ((struct sim_buffer *)span.buffer)->bytes + span.offset : NULL;
}

extern const lam_backend sim_table;

/* ---- sim.c ---- */

void sim_report(lam_sim *sim, const char *format, ...) LAM_PRINTF(2, 3);

/* As realloc(), but aborts when out of memory. */
void *sim_resize(void *memory, size_t bytes);

/* ---- sim_order.c ---- */

void sim_join(sim_clock *into, const sim_clock *from);

/* Checks the command's accesses against those before it, and copies it into the lane. */
void sim_enqueue(struct sim_device *device, int lane, const struct sim_command *model);

/* Runs up to `steps` commands, and says whether all that `goal` counts has ended. */
bool sim_advance(struct sim_device *device, const sim_clock *goal, int64_t steps);
void sim_drop_lane(struct sim_device *device, int lane);

void sim_host_access(struct sim_device *device, lam_span span, lam_access access, const char *what);
void sim_mark_stale(lam_span span);

/* Reports work that may still use the buffer, and disarms it. */
void sim_retire(struct sim_device *device, lam_buffer *buffer);

/* ---- sim_run.c ---- */

void sim_run(struct sim_device *device, const struct sim_command *command);

#endif
