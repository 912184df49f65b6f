/* What the writers of all formats share: the way from a hidden, journalled part to a named output. */
#ifndef LAM_IO_WRITER_H
#define LAM_IO_WRITER_H

#include "io/journal.h"
#include "io/path.h"
#include "io/sink.h"
#include "io/stats.h"
#include "io/store.h"
#include "io/target.h"

typedef struct lam_writer lam_writer;

/* An output in the making. Each format's struct starts with this one. */
typedef struct lam_output {
    lam_sink sink;
    const lam_writer *writer;
    const lam_sink_params *params; /* valid until `begin` returns */
    const char *dataset;           /* what followed "file.h5:", or NULL */
    int keep_bits;                 /* as in `params` */
    lam_ranks *ranks;              /* likewise */
    lam_target target;
    bool is_input; /* the target is the job's input */

    /* Set by `plan`, where the default does not suit. */
    int64_t bytes;                  /* the space that it will take */
    int64_t largest_file;           /* if less than `bytes` */
    bool needs_force;               /* starts as whether the target exists */
    bool may_replace;               /* starts as `force` */
    const char *no_resume;          /* why an interrupted run cannot be taken over */
    const char *no_sharing;         /* why ranks cannot write it together, and the cure */
    uint64_t variant;               /* a hash of whatever else decides the part's layout */
    int64_t journal_planes;         /* if set, the format alone marks boxes, in a volume of this depth */
    lam_obsolete_test *is_obsolete; /* for a folder */

    lam_journal *journal;
    lam_box_list held;
    bool is_sound; /* false once flushing has failed, after which the part is not worth keeping */
} lam_output;

struct lam_writer {
    size_t struct_bytes;
    bool is_folder;

    /* Settles the sink's type, grain and size, and refuses what cannot work. Changes no file. */
    lam_status (*plan)(lam_output *output, lam_error *err);
    /* Whether the part that an earlier run left, now open, can be taken over. */
    bool (*can_resume)(lam_output *output);
    /* Readies the part for writing. It is empty unless `held` has boxes. */
    lam_status (*begin)(lam_output *output, lam_error *err);
    lam_status (*write)(lam_output *output, lam_box box, const void *voxels, lam_error *err);
    /* The rest may be NULL. */
    /* A meeting, once rank 0 has begun. The others have the part open, and get this in place of begin(). */
    lam_status (*share)(lam_output *output, lam_error *err);
    /* A meeting, which brings rank 0 what finish() needs to know of the others' boxes. */
    lam_status (*unite)(lam_output *output, lam_error *err);
    lam_status (*derive)(lam_output *output, int level, lam_box box, lam_error *err);
    lam_status (*write_pieces)(lam_output *output, int level, lam_box box, const void *pieces, int64_t bytes,
                               lam_error *err);
    lam_status (*write_level)(lam_output *output, int level, lam_box box, const void *voxels, lam_error *err);
    lam_status (*adopt)(lam_output *output, lam_box box, lam_error *err);
    /* Writes what is still missing from the part. */
    lam_status (*finish)(lam_output *output, lam_error *err);
    /* Frees what the format holds, at any point, also while its struct is still all zero. */
    void (*release)(lam_output *output);
};

extern const lam_writer lam_mrc_writer, lam_tiff_writer, lam_folder_writer, lam_hdf5_writer, lam_npy_writer,
    lam_raw_writer, lam_zarr_writer;

/* Plans the output, and with `may_create` also begins it. */
lam_status lam_output_open(const lam_writer *writer, const lam_path *path, const lam_volume *volume,
                           const lam_sink_params *params, bool may_create, lam_sink **out, lam_error *err);

/* Journals a box that has been written. Safe in any thread. */
lam_status lam_output_mark(const lam_output *output, lam_box box, lam_error *err);

/* An output whose voxels are one layout in one file. Such a format adds a header in `finish`, so that an
 * unfinished file never passes for a volume, and leaves the rest to these functions. */
typedef struct lam_flat_output {
    lam_output output;
    lam_layout layout;
    lam_store *store;
} lam_flat_output;

/* Puts the voxels at `offset`, with nothing after them. */
void lam_flat_plan(lam_output *output, int64_t offset);
bool lam_flat_can_resume(lam_output *output);
lam_status lam_flat_begin(lam_output *output, lam_error *err);
lam_status lam_flat_share(lam_output *output, lam_error *err);
lam_status lam_flat_write(lam_output *output, lam_box box, const void *voxels, lam_error *err);
lam_status lam_flat_put(lam_output *output, int64_t offset, const void *data, int64_t bytes, lam_error *err);
void lam_flat_release(lam_output *output);

/* The members that most flat writers have in common. */
#define LAM_FLAT_WRITER                                                                                  \
    .struct_bytes = sizeof(lam_flat_output), .can_resume = lam_flat_can_resume, .begin = lam_flat_begin, \
    .share = lam_flat_share, .write = lam_flat_write, .release = lam_flat_release

#endif
