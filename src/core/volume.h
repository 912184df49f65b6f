/* What a volume is, apart from its voxels. */
#ifndef LAM_CORE_VOLUME_H
#define LAM_CORE_VOLUME_H

#include "core/box.h"
#include "core/error.h"

/* Coordinates fit a kernel's 32-bit integers with room to spare; offsets are 64-bit. */
#define LAM_MAX_AXIS (INT64_C(1) << 24)
#define LAM_MAX_VOXELS (INT64_C(1) << 48)

typedef struct lam_volume {
    int64_t size[3];
    lam_dtype dtype;           /* up to LAM_F32: only a caller's array has one of the others */
    double voxel_angstrom[3];  /* zero where unknown */
    double origin_angstrom[3]; /* MRC's origin: where the centre of voxel (0, 0, 0) lies */
    int64_t start[3];          /* MRC's nxstart: the index of voxel 0 in a larger grid */
    bool is_stack;             /* the file calls its sections independent images; carried, never acted on */
    bool voxel_is_nominal;     /* the size stems from MRC's placeholder of 1: carried, but shown as unknown */
    bool is_phase_flipped;     /* by an earlier step of the chain; no file records it */
} lam_volume;

/* Refuses sizes below 1 or beyond the limits. The message starts with `name`. */
lam_status lam_volume_check_size(const int64_t size[3], const char *name, lam_error *err);

/* MRC keeps a length as a float of `times` that length. This is the shortest decimal that gives the same
 * float: 1.35 stays 1.35, and a step sees the same number whether a file or a chain brought it. */
double lam_length_as_filed(double length, int64_t times);

/* The origin for a format that has no `start`: viewers go by that where the origin is zero on all axes. */
void lam_volume_position(const lam_volume *volume, double angstrom[3]);

/* "u8" to "f32". The list is indexed by lam_dtype, with "auto" at 0, and ends with NULL. */
extern const char *const lam_dtype_names[];

/* For any lam_dtype. */
const char *lam_dtype_name(lam_dtype dtype);

static inline int64_t lam_dtype_bytes(lam_dtype dtype)
{
    if (dtype < LAM_F32)
        return dtype <= LAM_I8 ? 1 : 2;
    return dtype <= LAM_I32 ? 4 : dtype <= LAM_F64 ? 8 : dtype == LAM_BF16 ? 2 : 1;
}

/* LAM_ERR_DATA, for a result that `name` cannot store, and for an input that f32 cannot hold. */
lam_status lam_fail_misfit(lam_error *err, const char *name, const int64_t at[3], lam_dtype dtype,
                           float value);
lam_status lam_fail_too_large(lam_error *err, const char *name);

/* Exact, for every type up to LAM_F32. `from` need not be aligned. */
void lam_dtype_to_float(float *restrict to, const void *restrict from, lam_dtype dtype, int64_t count);

#endif
