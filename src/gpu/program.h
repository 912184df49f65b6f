/* A caller's own kernels, in whatever form the back end takes: a cubin, a fatbin, PTX or OpenCL source.
 *
 * Unlike a lam_kernel, a function has any parameters and a grid of three axes. All comes from a user, so a
 * mistake is LAM_ERR_USAGE and a bad image LAM_ERR_FORMAT. One thread at a time may use a program. */
#ifndef LAM_GPU_PROGRAM_H
#define LAM_GPU_PROGRAM_H

#include "gpu/device.h"

#define LAM_MAX_ARGUMENTS 256
#define LAM_MAX_ARGUMENT_BYTES 4096 /* of all together, with their padding */

typedef struct lam_program lam_program;

typedef enum lam_param_kind {
    LAM_PARAM_UNTYPED, /* a value, or if it has 8 bytes perhaps a buffer: machine code does not say */
    LAM_PARAM_VALUE,
    LAM_PARAM_BUFFER,
} lam_param_kind;

typedef struct lam_function {
    char *name;
    char obstacle[160]; /* empty, or why this back end cannot launch it */
    int param_count;
    size_t *param_bytes;
    size_t *param_offsets; /* for the back end */
    lam_param_kind *param_kinds;
    int max_threads;
    int required_block[3];    /* zeros, unless it was compiled for one shape */
    int64_t max_shared_bytes; /* dynamic */
    lam_program *program;
    void *entry; /* the back end's */
} lam_function;

/* A buffer, if there is one, else a value. */
typedef struct lam_call_argument {
    lam_span span; /* the kernel gets its start */
    const void *value;
    size_t value_bytes;
} lam_call_argument;

typedef struct lam_call {
    const lam_function *function;
    int64_t grid[3], block[3]; /* x, y, z */
    int64_t shared_bytes;      /* dynamic */
    int argument_count;
    const lam_call_argument *arguments;
} lam_call;

/* `image` is not needed afterwards. Destroy a program before its device, when no queued work uses it. */
lam_status lam_program_load(lam_device *device, const void *image, size_t bytes, lam_program **out,
                            lam_error *err);
void lam_program_destroy(lam_program *program);

/* In order of name; NULL past the last. */
const lam_function *lam_program_function(const lam_program *program, int index);

/* Copies the values. */
lam_status lam_queue_call(lam_queue *queue, const lam_call *call, lam_error *err);

#endif
