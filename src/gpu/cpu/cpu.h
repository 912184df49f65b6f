/* The cpu back end. Each queue is a thread; the queues of a device take turns with its team. */
#ifndef LAM_GPU_CPU_CPU_H
#define LAM_GPU_CPU_CPU_H

#include "core/team.h"
#include "gpu/backend.h"

#define LAM_CPU_SHARED_BITS 26
#define LAM_CPU_SHARED_BYTES (1 << LAM_CPU_SHARED_BITS)

/* A point in a queue. Events and commands share it, and the last to let go frees it. */
struct cpu_mark;

struct cpu_device {
    lam_device base;
    lam_isa isa;
    pthread_mutex_t lock;      /* over the queues' lists, all marks and `shared` */
    pthread_mutex_t team_lock; /* held for a whole loop */
    lam_team *team;
    char *shared[LAM_CPU_SHARED_BITS + 1]; /* 2^index bytes for each lane, mapped when first wanted */
};

struct cpu_queue {
    lam_queue base;
    pthread_t thread;
    pthread_cond_t stirred;
    struct cpu_command *first, *last; /* `first` stays listed while it runs */
    bool has_thread;
    atomic_bool is_stopping;
};

struct cpu_event {
    lam_event base;
    struct cpu_mark *mark;
};

/* A loop whose steps may run in any order, on any lane. */
typedef struct cpu_work cpu_work;
struct cpu_work {
    void (*step)(const cpu_work *work, int64_t index, int lane);
    int64_t steps;
    bool needs_team; /* else the queue's thread runs it alone, beside other queues' kernels */
    union {
        struct {
            char *to;
            const char *from;
            int64_t bytes;
            uint32_t word;
        } memory;
        struct {
            const lam_texels *to;
            const float *from;
            int64_t pitch, rows;
        } texture;
        struct {
            lam_cpu_kernel *code;
            lam_block block;
            int64_t lane_bytes; /* from one lane's shared memory to the next */
            _Alignas(16) char params[LAM_MAX_PARAMS_BYTES];
        } launch;
    };
};

/* Copies `work`. */
lam_status lam_cpu_enqueue(lam_queue *queue, const cpu_work *work, lam_error *err);

lam_status lam_cpu_queue_create(lam_queue *queue, lam_error *err);
bool lam_cpu_queue_stop(lam_queue *queue);
void lam_cpu_queue_destroy(lam_queue *queue);
lam_status lam_cpu_await(lam_queue *queue, lam_event *event, lam_error *err);

void lam_cpu_event_destroy(lam_event *event);
lam_status lam_cpu_event_record(lam_event *event, lam_queue *queue, lam_error *err);
lam_status lam_cpu_event_poll(lam_event *event, bool *passed, lam_error *err);
lam_status lam_cpu_event_wait(lam_event *event, double seconds, bool *passed, lam_error *err);
lam_status lam_cpu_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err);

/* The best instruction set that the processor has and LAMELLA_CPU_ISA allows. */
lam_status lam_cpu_isa(lam_isa *isa, lam_error *err);

/* The kernel's best variant up to `isa`. */
lam_cpu_kernel *lam_cpu_variant(const lam_kernel *kernel, lam_isa isa);

#endif
