/* lamella's runtime: a device, its memory, kernels and the gather, for programs with data of their own.
 *
 * The rules at the top of lamella.h hold. A call returns when its work is done, or with LAM_ERR_DEVICE if the
 * device fails or stops answering; the runtime is then good only for closing. One thread at a time may use a
 * runtime and its buffers and modules; separate runtimes are independent. */
#ifndef LAMELLA_RUNTIME_H
#define LAMELLA_RUNTIME_H

#include "lamella.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Devices ---- */

typedef struct lam_runtime lam_runtime;

/* `backend` and `index` are as lam_describe_devices() lists them. "auto" is the first back end with a GPU, or
 * else "cpu". */
LAM_API lam_status lam_runtime_open(const char *backend, int index, lam_runtime **out, lam_error *err);

/* Also destroys the buffers and modules that are left. */
LAM_API void lam_runtime_close(lam_runtime *runtime);

/* For a person, such as "cuda device 0 (NVIDIA H200)". */
LAM_API const char *lam_runtime_name(const lam_runtime *runtime);

/* Call this before results count. On direct, whose driver may report a kernel's fault only after the launch
 * has returned, it waits until none can still come: 50 ms at most. Elsewhere it returns at once. */
LAM_API lam_status lam_runtime_confirm(lam_runtime *runtime, lam_error *err);

/* ---- Memory ---- */

typedef struct lam_runtime_buffer lam_runtime_buffer;

typedef enum lam_place {
    LAM_ON_DEVICE = 1,
    LAM_ON_HOST, /* pinned, so that the device reaches it at full speed; slow to create, so keep it */
    LAM_PLACE_32_BITS = 0x7fffffff
} lam_place;

/* `bytes` may be 0. The contents start undefined. */
LAM_API lam_status lam_runtime_buffer_create(lam_runtime *runtime, lam_place place, int64_t bytes,
                                             lam_runtime_buffer **out, lam_error *err);
LAM_API void lam_runtime_buffer_destroy(lam_runtime_buffer *buffer);

/* A host buffer's bytes, aligned to 256, for as long as it lives. NULL for a device buffer. */
LAM_API void *lam_runtime_buffer_data(const lam_runtime_buffer *buffer);

/* Uploads, downloads, or copies on the device. Offsets are in bytes, and the two ranges may not overlap. */
LAM_API lam_status lam_runtime_copy(lam_runtime_buffer *to, int64_t to_offset, const lam_runtime_buffer *from,
                                    int64_t from_offset, int64_t bytes, lam_error *err);

/* ---- Kernels of your own ---- */

typedef struct lam_runtime_module lam_runtime_module;

/* The direct back end takes a cubin or a fatbin, cuda also PTX, and opencl source text; cpu takes nothing
 * (LAM_ERR_BACKEND, as is code for another chip). An image that is foreign or damaged, or does not compile,
 * is LAM_ERR_FORMAT. `image` is not needed afterwards. */
LAM_API lam_status lam_runtime_module_load(lam_runtime *runtime, const void *image, size_t bytes,
                                           lam_runtime_module **out, lam_error *err);
LAM_API lam_status lam_runtime_module_load_file(lam_runtime *runtime, const char *path,
                                                lam_runtime_module **out, lam_error *err);
LAM_API void lam_runtime_module_destroy(lam_runtime_module *module);

/* The module owns this, and later versions may add to its end. */
typedef struct lam_function_info {
    const char *name;
    int param_count;
    const size_t *param_bytes; /* for each parameter; 8 for a pointer */
    int max_threads;           /* in a block */
    int64_t max_shared_bytes;  /* of dynamic shared memory, in a block */
    const char *obstacle;      /* NULL, or why this back end cannot launch it */
} lam_function_info;

/* The functions in order of name; NULL past the last. */
LAM_API const lam_function_info *lam_runtime_module_function(const lam_runtime_module *module, int index);

/* Either a value, as in {&weight, sizeof weight}, or a pointer into a buffer, as in {.buffer = volume}. It is
 * passed in arrays, and so will never grow. */
typedef struct lam_argument {
    const void *value;
    size_t value_bytes;
    lam_runtime_buffer *buffer; /* on opencl, a device buffer */
    int64_t offset;             /* in bytes; on opencl, a multiple of the device's alignment */
} lam_argument;

typedef struct lam_launch_params {
    size_t struct_size; /* sizeof(lam_launch_params) */
    const char *function;
    int64_t grid[3];      /* blocks along x, y and z; 0 along y or z means 1 */
    int64_t block[3];     /* threads in a block, likewise */
    int64_t shared_bytes; /* dynamic; on opencl, for the one __local pointer, which takes no argument */
    int argument_count;
    const lam_argument *arguments;
    double timeout_seconds; /* after which the device counts as failed; 0 means 60 */
} lam_launch_params;

/* Launches a function and waits for it. The shape and the arguments are checked against the function, and a
 * mistake is LAM_ERR_USAGE. Nothing checks what the kernel then reads and writes. */
LAM_API lam_status lam_runtime_launch(lam_runtime_module *module, const lam_launch_params *params,
                                      lam_error *err);

/* ---- Gather ---- */

#define LAM_MAX_COLUMNS 32

/* Pieces of varying length on the device, each in a slot that would hold the longest possible. A piece has as
 * many elements in one column as in every other. */
typedef struct lam_pieces {
    size_t struct_size;                /* sizeof(lam_pieces) */
    int64_t count;                     /* 0 to 2^31 - 1 */
    int64_t slot_elements;             /* piece i starts at element i * slot_elements of each column */
    const lam_runtime_buffer *lengths; /* a uint32_t for each piece: how many elements it has */
    int column_count;                  /* 1 to LAM_MAX_COLUMNS */
    lam_runtime_buffer *const *columns;
    const int *element_bytes; /* for each column; any size from 1 */
} lam_pieces;

/* All give the same bytes. A mode that the device cannot run is LAM_ERR_USAGE. */
typedef enum lam_gather_mode {
    LAM_GATHER_AUTO = -1,
    LAM_GATHER_COPIES = 0, /* one copy for each piece */
    LAM_GATHER_PADDED = 1, /* the slots are copied whole, and the host packs them; not on cpu */
    LAM_GATHER_MAPPED = 2, /* a kernel packs straight into host memory; not on opencl */
    LAM_GATHER_PACKED = 3, /* a kernel packs on the device, and one copy follows; not on cpu */
    LAM_GATHER_MODE_32_BITS = 0x7fffffff
} lam_gather_mode;

/* Packs the pieces into the start of the host buffer `to`: column after column, each with its pieces in
 * order, and no padding. List wide columns first, and all are aligned. `*bytes` is the size of the result,
 * also when `to` is too small for it (LAM_ERR_USAGE) or is NULL, which only measures. A length beyond its
 * slot is LAM_ERR_DATA. After either error `to` is unchanged. The runtime keeps the workspace for the next
 * call. */
LAM_API lam_status lam_runtime_gather(lam_runtime *runtime, const lam_pieces *pieces, lam_gather_mode mode,
                                      lam_runtime_buffer *to, int64_t *bytes, lam_error *err);

#ifdef __cplusplus
}
#endif

#endif
