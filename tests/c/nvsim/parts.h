/* What the simulator's files share. One lock covers all of it. */
#ifndef NVSIM_PARTS_H
#define NVSIM_PARTS_H

#include <pthread.h>

#include "nvsim.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define PAGE (4 * KIB)

#define REQUIRE(condition, ...) ((condition) ? (void)0 : nvsim_violation(__VA_ARGS__))
#define FOR_EACH(type, item, first) for (struct type *item = (first); item; item = item->next)
#define PUSH(first, item) ((item)->next = (first), (first) = (item))
#define UNLINK(type, first, item)      \
    do {                               \
        struct type **link = &(first); \
        while (*link != (item))        \
            link = &(*link)->next;     \
        *link = (item)->next;          \
    } while (0)

static inline uint32_t bits(uint64_t word, int high, int low)
{
    return word >> low & (((uint64_t)2 << (high - low)) - 1);
}

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static inline bool overlap(uint64_t a, uint64_t a_bytes, uint64_t b, uint64_t b_bytes)
{
    return a_bytes && b_bytes && a < b + b_bytes && b < a + a_bytes;
}

/* ---- settings.c ---- */

extern pthread_mutex_t lock;

__attribute__((format(printf, 2, 3))) void trace(int level, const char *format, ...);
void *zeroed(size_t bytes);
void *duplicate(const void *data, size_t bytes);
bool is_zero(const void *data, size_t bytes);
#define IS_ZERO(member) is_zero(&(member), sizeof(member))

struct chip {
    const char *key, *name;
    int sm;
    uint32_t sm_version; /* as the driver reports it */
    uint32_t channel, usermode, compute, copy;
    uint32_t shared_kib, warps, gpcs, tpcs_per_gpc, memory_gib;
};

/* What differs between drivers: the sizes of parameters, and the layouts of UVM's. */
struct driver {
    int major, minor; /* the first that is so */
    uint32_t memory, channel, space, schedule, fb_info, name;
    uint32_t uvm_gpus;
    bool has_short_uvm_frees;
};

const struct chip *the_chip(void);
const struct driver *the_driver(void); /* a violation if unknown: nothing may be assumed of such a driver */

/* ---- nodes.c: descriptors, and the host's mappings ---- */

enum node {
    NODE_CONTROL,
    NODE_CARD,
    NODE_UVM,
};

struct file {
    enum node node;
    int card;
    struct file *control;     /* that NV_ESC_REGISTER_FD named */
    bool is_used;             /* has been named in a mapping */
    struct memory *to_map;    /* until mmap() takes it */
    uint64_t offset, bytes;   /* in to_map */
    struct space *space, *mm; /* for UVM's two kinds of descriptor */
};

/* Pages that the host and the card share. */
struct memory {
    int references, views;
    bool is_video, is_doorbell;
    int card;
    uint64_t bytes, page_bytes, file_offset;
    char *host;
};

struct file *file_of(int fd, enum node node, const char *role);
int open_files(enum node node, int card);
struct memory *memory_create(int card, bool is_video, uint64_t bytes);
struct memory *memory_hold(struct memory *memory);
void memory_release(struct memory *memory);
uint64_t video_bytes_left(int card);

/* The status with which the current call is to fail, or 0. A call that tears down takes effect even so. */
uint32_t injected_status(uint32_t code);

/* ---- rm.c: the resource manager ---- */

enum kind {
    CLIENT,
    DEVICE,
    SUBDEVICE,
    USERMODE,
    MEMORY,
    VA_SPACE,
    GROUP,
    SHARE,
    CHANNEL,
    COMPUTE,
    COPY,
};

struct object {
    struct object *next, *parent, *client;
    enum kind kind;
    uint32_t handle;
    int card;
    struct file *file;       /* CLIENT */
    bool has_faulted;        /* CLIENT */
    struct memory *memory;   /* MEMORY, USERMODE */
    int mappings;            /* of the same two */
    struct object *va_space; /* GROUP, SHARE, CHANNEL */
    struct space *space;     /* VA_SPACE, while UVM has it */
    uint32_t engine;         /* GROUP */
    struct channel *channel; /* CHANNEL */
};

extern struct object *objects;

void rm_ioctl(struct file *file, unsigned long request, void *argument);
void rm_close(struct file *file);
struct object *rm_find(const struct file *file, uint32_t client, uint32_t handle, enum kind kind);
struct object *rm_child(const struct object *parent, enum kind kind);

/* ---- controls.c ---- */

uint32_t card_id(int card);
int card_minor(int card);
int card_instance(int card);
void card_uuid(int card, uint8_t uuid[16]);
uint32_t rm_control(const struct file *file, uint32_t client, uint32_t handle, uint32_t command, void *params,
                    uint32_t bytes);

/* ---- uvm.c: the card's address space ---- */

struct range {
    struct range *next;
    uint64_t base, bytes;
    struct memory *memory; /* NULL until mapped */
    uint64_t offset;
};

struct space {
    struct range *ranges;
    int card; /* -1 unless registered */
    struct object *va_space;
    bool has_mm, is_closed;
    struct cached_code *code; /* what the instruction caches may hold */
};

void uvm_ioctl(struct file *file, unsigned long request, void *argument);
void uvm_close(struct file *file);
const struct range *range_at(const struct space *space, uint64_t address);
void *reach(const struct space *space, uint64_t address, uint64_t bytes, const char *what);
void require_vacant(const struct space *space, uint64_t base, uint64_t bytes, const char *what);

/* ---- card.c: channels, and the thread that runs them ---- */

enum engine {
    ENGINE_HOST,
    ENGINE_COMPUTE,
    ENGINE_COPY,
};

/* Memory that a task needs. Where `held` is set, it must keep those bytes until the task has run. */
struct claim {
    struct claim *next;
    const char *what;
    uint64_t address, bytes;
    void *held;
};

struct task {
    struct task *next;
    struct claim *claims;
    enum {
        TASK_NONE,
        TASK_ENTRY,
        TASK_ACQUIRE,
        TASK_RELEASE,
        TASK_COPY,
        TASK_LAUNCH,
        TASK_FORGET_CODE,
    } kind;
    union {
        uint32_t next_entry;
        struct semaphore {
            uint64_t address, value;
            bool is_wide, is_stamped;
            uint32_t operation;
        } semaphore;
        struct copy {
            uint64_t to, from, line_bytes, lines, to_pitch, from_pitch;
            uint8_t pattern[16];
            uint32_t pattern_bytes; /* 0 but for a fill */
        } copy;
        struct launch {
            uint64_t program, banks[8];
            uint32_t bank_bytes[8], grid[3], block[3];
            uint32_t registers, barriers, shared_bytes, local_bytes;
        } launch;
    };
};

#define METHOD_WORDS 0x800

struct channel {
    struct channel *next;
    struct object *object;
    struct space *space;                  /* while registered */
    uint64_t context_base, context_bytes; /* addresses lent to the driver */
    struct memory *notifier, *userd;
    uint64_t userd_offset, ring;
    uint32_t entries, token;
    bool is_scheduled, is_dead;

    /* As far as it has been decoded. */
    uint32_t fetched, waiting_entries;
    bool is_bound[3], is_set[3][METHOD_WORDS];
    uint32_t state[3][METHOD_WORDS];
    enum engine unawaited; /* whose work the host has not waited for; ENGINE_HOST for none */
    bool is_launch_running, are_constants_fresh, is_data_fresh;

    struct task *first, *last;
    double not_before, dies_at;
    uint32_t xid;
};

extern struct channel *channels;

void channel_start(struct channel *channel);
void channel_stop(struct channel *channel); /* drops its work, which only a failed client may have left */
void channel_destroy(struct channel *channel);
struct task *task_add(struct channel *channel, int kind);
void *task_claim(struct channel *channel, struct task *task, uint64_t address, uint64_t bytes,
                 const char *what);
const void *task_hold(struct channel *channel, struct task *task, uint64_t address, uint64_t bytes,
                      const char *what);
void doorbell_reset(struct memory *doorbell);
void require_unclaimed(const struct space *space, uint64_t base, uint64_t bytes);

/* ---- methods.c, qmd.c and code.c: decoding ---- */

void decode_entry(struct channel *channel, uint32_t index);
uint32_t method_value(const struct channel *channel, enum engine engine, uint32_t method);
uint64_t method_pair(const struct channel *channel, enum engine engine, uint32_t upper_method);
void decode_qmd(struct channel *channel, uint64_t address);

/* Where the compiler expects things in constant bank 0; 0 for what it keeps elsewhere. */
struct bank_layout {
    uint32_t block, grid, shared_window, local_window, stack, dynamic_bytes, params;
};
const struct bank_layout *the_bank_layout(void);

void run_launch(struct space *space, const struct launch *launch);
void claim_pointers(struct channel *channel, struct task *task);
void forget_code(struct space *space);

/* ---- cubins.c ---- */

struct bytes {
    const uint8_t *data;
    uint64_t size;
};

struct function {
    struct function *next;
    const char *name;
    int sm;
    struct bytes text, banks[8];
    bool *is_relocated; /* for each instruction */
    bool is_bank_relocated[8];
    uint32_t registers, barriers, shared_bytes, stack_bytes, max_threads;
    uint32_t param_base, param_count;
    struct {
        uint32_t offset, bytes;
    } params[NVSIM_MAX_PARAMS];
};

/* The function of nvsim.cubins whose code starts `code`, or NULL. */
const struct function *find_function(struct bytes code);

#endif
