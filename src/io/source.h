/* Where voxels come from. Any box can be read at any time, by several threads at once. */
#ifndef LAM_IO_SOURCE_H
#define LAM_IO_SOURCE_H

#include "core/volume.h"
#include "io/site.h"
#include "io/tap.h"

typedef struct lam_source lam_source;

typedef struct lam_source_class {
    const char *format; /* "mrc", "tiff", "array", ... */
    lam_status (*read)(lam_source *source, lam_box box, void *voxels, lam_error *err);
    void (*close)(lam_source *source);
    lam_status (*check_unchanged)(lam_source *source, lam_error *err); /* may be NULL */
    /* Only in device memory. Moves the box's ends in y and z back until it is one site, and gives that. */
    lam_site (*locate)(const lam_source *source, lam_box *box);
} lam_source_class;

/* Each format's struct starts with this one. */
struct lam_source {
    const lam_source_class *type;
    const char *name;         /* for messages */
    lam_volume volume;        /* `dtype` is what reads deliver: the stored type, or f32 for a wider one */
    const char *stored_dtype; /* "u8" to "f32", or "u4", "i32", "f64", ... */
    char stamp[128];          /* changes whenever the contents may have; empty for memory */
    lam_tap tap;
};

/* How to read the bytes of an MRC file of mode 0. */
typedef enum lam_byte_sign {
    LAM_BYTES_AUTO,
    LAM_BYTES_SIGNED,
    LAM_BYTES_UNSIGNED,
} lam_byte_sign;

/* What a file with no header holds. It is read as such if any field is set. */
typedef struct lam_raw_params {
    int64_t size[3]; /* y may be 0 for 1, and z for as many as there are */
    char *dtype;     /* as lam_source.stored_dtype */
    int64_t offset_bytes;
    bool is_big_endian;
} lam_raw_params;

/* All zero selects the defaults. */
typedef struct lam_source_params {
    int64_t cache_bytes;     /* the most host memory to hold, as for decoded strips; 0 for a default */
    const char *scratch_dir; /* NULL for $TMPDIR */
    lam_notices notices;
    double voxel_angstrom[3]; /* overrides the file's where positive; the first alone serves all axes */
    lam_byte_sign byte_sign;
    lam_raw_params raw;
    bool takes_raw;     /* the user has options that fill `raw`, so a message may name them */
    bool reads_once;    /* no voxel is wanted twice, so a cache serves only to share long strips */
    bool reads_along_y; /* a hint: slab after slab of rows of every plane, not plane after plane */
} lam_source_params;

/* Reads and checks the header, and no voxels. The contents decide the format. `path` may name a folder of
 * TIFF slices, a dataset as "file.h5:/path", or a loan. `params` may be NULL. */
lam_status lam_source_open(const char *path, const lam_source_params *params, lam_source **out,
                           lam_error *err);

/* What lam_source_open() does last: applies the voxel size, and gives notice of lost bits. */
void lam_source_settle(lam_source *source, const char *name, const lam_source_params *params);

/* Checks `array` as a caller of the public API gave it. */
lam_status lam_source_open_array(const lam_array *array, lam_source **out, lam_error *err);

/* Fills `voxels` with the box, packed, x fastest, in this machine's byte order. */
lam_status lam_source_read(lam_source *source, lam_box box, void *voxels, lam_error *err);

/* Fails if the file was written to since it was opened, so that a result never mixes two versions,
 * or if it does not match its own checksum. Call it after the last read. */
lam_status lam_source_check_unchanged(lam_source *source, lam_error *err);

void lam_source_close(lam_source *source);

#endif
