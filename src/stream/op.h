/* What an operation tells the planner and the executor. It never splits, copies or waits.
 *
 * The unit of work is a box of the output, marched along z in strides. On the device every voxel is a
 * float. An operation's result at a voxel may depend on nothing but its options and the input inside need().
 */
#ifndef LAM_STREAM_OP_H
#define LAM_STREAM_OP_H

#include "core/option.h"
#include "core/volume.h"
#include "gpu/texture.h"
#include "gpu/window.h"

typedef struct lam_op lam_op;
struct lam_budget;
struct lam_run;
struct lam_source;
struct lam_source_params;
struct lam_stash;

#define LAM_MAX_OPERANDS 2
#define LAM_MAX_INNER 8

/* What a step may use while it opens its input and prepares. */
typedef struct lam_scene {
    const struct lam_source_params *files; /* how to open one */
    lam_notices notices;
    int threads;
    const atomic_bool *stop;
    const char *input_path; /* the job's; NULL unless that is a file */
    bool wants_outline;     /* only op->out is wanted: read no voxels, and prepare nothing to run */
} lam_scene;

/* What an operation must know of its input before the run. It is pulled through the steps before, and so is
 * asked for by shape alone: the plan has to allow for it. */
typedef struct lam_inquiry {
    const lam_box *boxes; /* a sample of bounded size; the operation's own */
    int count;
    bool wants_range; /* costs a pass over the whole input */
} lam_inquiry;

typedef struct lam_findings {
    const float *voxels; /* the boxes, packed, one after another; all finite */
    float lowest, highest;
    lam_notices notices;
} lam_findings;

/* One operation's share of a unit of work. */
typedef struct lam_march {
    lam_box in, out; /* all that the unit reads and writes; `in` is need(out), cut to the volume */
    int64_t stride;  /* no call brings, or asks for, more planes than this */
} lam_march;

/* One stride of a march. The input window holds the planes from need(out).lo up to `fed`. */
typedef struct lam_call {
    lam_march march;
    lam_box out;             /* to be written now; it starts where the last call's ended */
    int64_t fed_before, fed; /* the end of the input planes at the last call, and now */
    lam_window input, output;
    lam_span scratch;     /* keeps its contents from one call of a march to the next */
    lam_span table;       /* op->table on the device, if there is one */
    lam_texture *texture; /* the same, where one was asked for and the device can hold it; else NULL */
    lam_span operands[LAM_MAX_OPERANDS]; /* `out` of each, as packed floats; a NULL buffer if there is none */
    lam_queue *queue;
    const lam_device_info *device;
} lam_call;

typedef struct lam_op_class {
    const char *name;
    const char *summary, *help; /* one line; a paragraph or two */
    const char *overflow_cure;  /* optional: what to do if a result is not finite */
    const lam_option
        *options;       /* offsets into the operation's struct, which starts with a lam_op; may be NULL */
    size_t size;        /* of that struct */
    bool carries_state; /* run() is also called for input that completes no output yet */

    bool accumulates; /* see divide() */

    /* Optional, for the first step of a job: opens the file or, without one, looks into `frames`, and gives
     * what the step is to read. That stays the step's own. */
    lam_status (*open)(lam_op *op, const char *path, struct lam_source *frames, struct lam_source **out,
                       lam_error *err);

    /* Checks the options against op->in and completes op->out, which starts as a float copy of it. */
    lam_status (*prepare)(lam_op *op, lam_error *err);

    /* Optional. Turns the answers to op->inquiry into parameters. It comes
     * after planning, so they may not change need(). */
    lam_status (*measure)(lam_op *op, const lam_findings *findings, lam_error *err);

    /* Loads the kernels that run() will launch on this device, or says why it cannot run there. NULL
     * for a step that has no run() and loads its own. */
    lam_status (*load)(const lam_op *op, lam_device *device, lam_error *err);

    /* The input that an output box depends on; the planner cuts it to the volume. Pure, and never shrinks or
     * moves back as `out` grows or moves on. NULL for an operation that has no input. */
    lam_box (*need)(const lam_op *op, lam_box out);

    /* Optional. Bytes of device memory for a march. */
    int64_t (*scratch)(const lam_op *op, const lam_march *march, const lam_device_info *device);

    /* Optional. What a march costs, as bytes moved in device memory; by default, its input and output once.
     */
    double (*cost)(const lam_op *op, const lam_march *march, const lam_device_info *device);

    /* Enqueues kernels. A step that has neither this nor solve() is compound: op->inner stand for it. */
    lam_status (*run)(const lam_op *op, const lam_call *call, lam_error *err);

    /* Optional, for an operation whose reach or state can outgrow a device. It then runs as several parts in
     * turn, each with the whole of the last one's output, which waits on the host. divide() turns a bytewise
     * copy of the operation into part `index` of `count`, for any count from 2 to op->max_parts.
     *
     * The parts of one that accumulates all read the operation's input instead, each the share that its
     * need() names. Each but the first gets the output of the one before as operand 0, and carries its sums
     * on. */
    void (*divide)(lam_op *part, int index, int count);

    /* In place of run(), for an inner operation that passes over its data many times: runs plans of its own,
     * from run->input to the whole of `result`, under any budget from least_bytes() up. */
    lam_status (*solve)(lam_op *op, struct lam_run *run, struct lam_stash *result, lam_error *err);
    lam_status (*least_bytes)(const lam_op *op, const struct lam_budget *budget, int64_t *bytes,
                              lam_error *err);

    /* Optional. Adds to the report what the options do not show. Returns false when out of memory. */
    bool (*report)(const lam_op *op, json_t *step);

    /* Optional. Frees what prepare() and measure() allocated; parts share it with the whole. */
    void (*release)(lam_op *op);
} lam_op_class;

/* Numbers that an operation works out on the host, such as filter weights. The executor takes them to each
 * device, and counts them in the budget. */
typedef struct lam_table {
    const float *values; /* the operation's own; NULL for no table */
    lam_texture_shape shape;
    bool is_texture;
} lam_table;

static inline int64_t lam_table_bytes(const lam_table *table)
{
    return table->values ? lam_box_voxels(lam_box_of(table->shape.size)) * (int64_t)sizeof(float) : 0;
}

/* prepare() may set all that follows `in`. */
struct lam_op {
    const lam_op_class *type;
    const lam_scene *scene; /* a step's; NULL for an inner operation */
    lam_volume in, out;
    int in_channels, out_channels; /* 1, except between parts */
    double spacing[3];             /* how many input voxels one of the output spans; 1 unless set */
    int max_parts;
    int plane_grain; /* its kernels waste least on planes that start and end on multiples of this */

    /* Float volumes of the output's size, which it reads voxel for voxel. The plan allows for
     * `operand_count`; the sources are borrowed, may be NULL, and may change from one run to the next. */
    int operand_count;
    struct lam_source *operands[LAM_MAX_OPERANDS];

    /* Of a compound step: its operations, and whether they take its input, or give its output, with y and z
     * exchanged. The first `unswapped_count` of them come before the input's exchange. */
    lam_op *inner[LAM_MAX_INNER];
    int inner_count, unswapped_count;
    bool swaps_input, swaps_output;
    bool changes_field; /* the output is no picture of what the input shows */
    lam_inquiry inquiry;
    lam_table table;
    bool uses_fft;        /* so it needs the back end's FFT library, and its last bits depend on the device */
    bool varies;          /* they do so for another reason */
    uint32_t fingerprint; /* of whatever decides the result, comes from a file and is not in the table */
    bool is_light;        /* a CPU keeps up with a disk, so starting a GPU may not pay */
};

/* An operation with its default options; NULL when out of memory. */
lam_op *lam_op_create(const lam_op_class *type);

/* A bytewise copy that has not been prepared, or a part of one that has. Release it with free(). */
lam_op *lam_op_copy(const lam_op *op);

/* `in` is NULL for an operation that has no input. */
lam_status lam_op_prepare(lam_op *op, const lam_volume *in, lam_error *err);

/* Prepares `op`, which is NULL when out of memory, to follow a compound step's operations so far. The step
 * owns it, also after a failure. */
lam_status lam_op_append(lam_op *step, lam_op *op, lam_error *err);

/* A need() for an operation that reads all of its input, and one for reading voxel for voxel. */
lam_box lam_op_need_all(const lam_op *op, lam_box out);
lam_box lam_op_need_same(const lam_op *op, lam_box out);

/* Releases an inner operation, or a copy of a step, whatever came of preparing it. Accepts NULL. */
void lam_op_destroy(lam_op *op);

#endif
