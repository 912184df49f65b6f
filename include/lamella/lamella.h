/* lamella: denoises, bins, masks, reconstructs and compresses tomography data of any size, on any GPU.
 *
 * A job reads one volume, passes it through a chain of steps and writes one volume. It runs in a context,
 * which holds the open devices. Options have the names and spellings of the command line, less the dashes.
 *
 * Errors.  A call that can fail returns a status. Unless that is LAM_OK it fills `err`, which may be NULL,
 *          and sets to NULL what it was to create.
 * NULL.    Destroy functions accept it. No other pointer may be NULL unless its comment says so.
 * Strings. Those that you pass are copied. Those that you get as `const` are the library's.
 * Structs. Zero one, and set its struct_size to its sizeof. Later versions may add fields at the end, in
 *          which zero means what it did before. A field that the library does not know must be zero.
 * Enums.   Later versions may add values. The one that ends in _32_BITS only fixes the type's size.
 * Threads. One at a time may use a context and its jobs; separate contexts are independent. */
#ifndef LAMELLA_H
#define LAMELLA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of this header. A library with the same major number and at least this minor one has all that is here. */
#define LAM_VERSION_MAJOR 1
#define LAM_VERSION_MINOR 0
#define LAM_VERSION_PATCH 0

#ifdef __GNUC__
#define LAM_API __attribute__((visibility("default")))
#else
#define LAM_API
#endif

/* ---- Errors ---- */

typedef enum lam_status {
    LAM_OK = 0,
    LAM_ERR_USAGE,     /* a bad option or argument */
    LAM_ERR_IO,        /* a file cannot be opened, read or written */
    LAM_ERR_FORMAT,    /* a file is foreign, damaged or of a kind that is not supported */
    LAM_ERR_DATA,      /* a voxel is not finite, or does not fit the output type */
    LAM_ERR_BUDGET,    /* a memory budget is too small; the message names one that works */
    LAM_ERR_MEMORY,    /* an allocation failed */
    LAM_ERR_BACKEND,   /* the back end cannot start, or cannot run this job */
    LAM_ERR_DEVICE,    /* a device failed or stopped answering */
    LAM_ERR_CANCELLED, /* lam_job_cancel() was called */
    LAM_ERR_INTERNAL,  /* a bug in lamella */
    LAM_ERR_ITEMS,     /* a job over many files ran to its end, but some failed; its report says which */
    LAM_STATUS_32_BITS = 0x7fffffff
} lam_status;

/* This never grows. Decide by the status: a message's wording may change. */
typedef struct lam_error {
    lam_status status;
    char message[1024]; /* one line: what went wrong, and what to do */
} lam_error;

/* ---- Volumes in memory ---- */

typedef enum lam_dtype {
    LAM_U8 = 1,
    LAM_I8,
    LAM_U16,
    LAM_I16,
    LAM_F16,
    LAM_F32,
    /* These are converted as they stream, to and from f32, as a file's wide types are. */
    LAM_U32,
    LAM_I32,
    LAM_U64,
    LAM_I64,
    LAM_F64,
    LAM_BF16,
    LAM_BOOL, /* a byte; read as a u8 of 0 or 1, and never written */
    LAM_DTYPE_32_BITS = 0x7fffffff
} lam_dtype;

enum lam_array_flags {
    LAM_ARRAY_STRIDED = 1,    /* the strides count also if all are zero: every voxel is then the first */
    LAM_ARRAY_BIG_ENDIAN = 2, /* each value has its highest byte first */
};

/* Strides may be negative, and in an input zero. Nothing need be aligned. */
typedef struct lam_array {
    size_t struct_size; /* sizeof(lam_array) */
    void *data;         /* voxel (0, 0, 0) */
    lam_dtype dtype;
    int64_t size[3];         /* x, y, z */
    int64_t stride_bytes[3]; /* all zero: packed, with x varying fastest */
    uint64_t flags;          /* lam_array_flags, or 0 */

    /* NULL for host memory. "cuda" for device memory in a card's primary context, as the CUDA runtime, CuPy
     * and PyTorch allocate it: a job that reads or writes it runs on that card, and the voxels stay there. It
     * starts after all that is then queued in `stream`, a CUstream, and has ended when lam_job_run() returns.
     * A NULL stream is the legacy default one. */
    const char *backend;
    void *stream;
} lam_array;

/* ---- Contexts ---- */

typedef struct lam_context lam_context;

/* Opens no device yet: the first job does, and later jobs find it open. */
LAM_API lam_status lam_context_create(lam_context **out, lam_error *err);

/* Sets an option of the group "context", such as "backend" or "memory". It overrides LAMELLA_BACKEND and the
 * like, which are read whenever a job starts. In all setters, a refused value leaves the option as it was. */
LAM_API lam_status lam_context_set(lam_context *context, const char *name, const char *value, lam_error *err);

/* Destroy a context's jobs first. */
LAM_API void lam_context_destroy(lam_context *context);

/* ---- Jobs ---- */

typedef struct lam_job lam_job;
typedef struct lam_step lam_step;

LAM_API lam_status lam_job_create(lam_context *context, lam_job **out, lam_error *err);
LAM_API void lam_job_destroy(lam_job *job);

/* Sets an option of the group "job", such as "dtype". A flag takes "true", "false" or NULL for true. */
LAM_API lam_status lam_job_set(lam_job *job, const char *name, const char *value, lam_error *err);

/* Name the input and the output; nothing is opened yet. Paths and lam_array structs are copied. An array's
 * voxels must stay in place while the job runs, and the two arrays may not overlap. */
LAM_API lam_status lam_job_read_file(lam_job *job, const char *path, lam_error *err);
LAM_API lam_status lam_job_read_array(lam_job *job, const lam_array *array, lam_error *err);
LAM_API lam_status lam_job_write_file(lam_job *job, const char *path, lam_error *err);
LAM_API lam_status lam_job_write_array(lam_job *job, const lam_array *array, lam_error *err);

/* "frames" and "ctf" stand alone in a job, take many inputs, and write into the folder that their option
 * "out" names. This names those inputs, each a file, a folder or a pattern as the shell has them. They also
 * take one array, and "frames" gives the sum of one movie to an output array; "out" is then not needed. */
LAM_API lam_status lam_job_read_files(lam_job *job, const char *const *paths, size_t count, lam_error *err);

/* Appends an operation, such as "denoise". The job owns the step; `out` may be NULL. A job with no steps
 * converts its input. */
LAM_API lam_status lam_job_add(lam_job *job, const char *operation, lam_step **out, lam_error *err);
LAM_API lam_status lam_step_set(lam_step *step, const char *name, const char *value, lam_error *err);
LAM_API lam_status lam_step_set_number(lam_step *step, const char *name, double value, lam_error *err);

/* Gives an array in place of a file, to an option that lam_describe_options() marks with "takes_array". The
 * struct is copied, and the voxels must stay in place; those in device memory are downloaded at once. A table
 * has its rows along y. */
LAM_API lam_status lam_step_set_array(lam_step *step, const char *name, const lam_array *array,
                                      lam_error *err);

/* Callbacks come from any of the job's threads, one at a time, and may call nothing on the job or its context
 * but lam_job_cancel(). `fraction` rises from 0 to 1. A notice is one line that a person should see, though
 * nothing failed; the report lists them too. `callback` and `user` may be NULL. */
LAM_API void lam_job_on_progress(lam_job *job, void (*callback)(void *user, double fraction), void *user);
LAM_API void lam_job_on_notice(lam_job *job, void (*callback)(void *user, const char *text), void *user);

/* Does all that lam_job_run() does before the work starts, and writes nothing. */
LAM_API lam_status lam_job_plan(lam_job *job, lam_error *err);

/* Runs the job to its end. An output file appears only on success; after a failure an output array holds
 * unspecified values. A job may be run again. */
LAM_API lam_status lam_job_run(lam_job *job, lam_error *err);

/* Makes the run in progress, or else the next, end with LAM_ERR_CANCELLED. Safe in any thread and in a
 * signal handler. */
LAM_API void lam_job_cancel(lam_job *job);

/* What the last plan or run chose and measured, as a JSON object; NULL unless it ended with LAM_OK or
 * LAM_ERR_ITEMS. Valid until the job is next planned, run or destroyed. */
LAM_API const char *lam_job_report(const lam_job *job);

/* With the context's option "ranks" set to "share", the processes that mpirun or srun started together each
 * run the same job, from files to files, and do a part of it. All get the status, the message and the report;
 * only rank 0 gets callbacks. This gives the process's rank in the last plan or run, so that one alone may
 * print them. It is 0 if the job was not shared, or rank 0 was lost. */
LAM_API int lam_job_rank(const lam_job *job);

/* ---- Descriptions ---- */

/* Of the library that is running, such as "1.0.0". */
LAM_API const char *lam_version(void);

/* Each lam_describe function gives a JSON object, which you release with free(). These two give what `lamella
 * devices --json` and `lamella info --json` print; the second reads the input's header, and no voxels. */
LAM_API lam_status lam_describe_devices(char **json, lam_error *err);
LAM_API lam_status lam_describe_input(const lam_job *job, char **json, lam_error *err);

/* The "size", "dtype" and voxel size of what the job would write, as a JSON object, so that an output array
 * can be made for it. Checks the steps and reads headers, but measures nothing and needs no output. */
LAM_API lam_status lam_describe_output(const lam_job *job, char **json, lam_error *err);

/* The operations and all options, with their defaults and help texts, as a JSON object. */
LAM_API lam_status lam_describe_options(char **json, lam_error *err);

#ifdef __cplusplus
}
#endif

#endif
