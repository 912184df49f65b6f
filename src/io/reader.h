/* What the readers of all formats share, and the way in to each. */
#ifndef LAM_IO_READER_H
#define LAM_IO_READER_H

#include "io/layout.h"
#include "io/path.h"
#include "io/series.h"
#include "io/source.h"

/* Each reader fills in the class, the volume, the stored type and the stamp. It may take `file` over with
 * lam_file_move(). `params` is never NULL. */
typedef lam_status lam_reader(lam_file *file, const lam_source_params *params, lam_source **out,
                              lam_error *err);

/* MRC has no signature to rely on, so its reader is the last resort, and the one to refuse foreign files. */
lam_reader lam_mrc_open;
lam_reader lam_tiff_open;
lam_reader lam_npy_open;
lam_reader lam_raw_open;
lam_status lam_hdf5_open(const lam_path *path, const lam_source_params *params, lam_source **out,
                         lam_error *err);
lam_status lam_folder_open(const char *path, const lam_source_params *params, lam_source **out,
                           lam_error *err);
lam_status lam_zarr_open(const char *path, const lam_source_params *params, lam_source **out, lam_error *err);

/* By its metadata, or failing that its name. */
bool lam_zarr_recognise(const char *folder);

/* Only these of the folder's slices, which are in order. It may take them over, and leave `series` empty. */
lam_status lam_folder_open_series(const char *path, lam_series *series, const lam_source_params *params,
                                  lam_source **out, lam_error *err);

/* By signature. The second needs no library. */
bool lam_tiff_recognise(const char head[4]);
bool lam_hdf5_recognise(const lam_file *file);

#define LAM_NPY_SIGNATURE "\x93NUMPY"
#define LAM_MAX_RANK 64

/* Takes an array's shape, slowest first, for a volume's size. While there are more than three dimensions,
 * those of length 1 are dropped. `dimensions` gets the ones that became x, y and z, or -1. */
lam_status lam_size_from_shape(const int64_t *shape, int rank, const char *name, int64_t size[3],
                               int dimensions[3], lam_error *err);

/* Allocates a format's struct, zeroed, with a copy of `name` behind it. Release it with free(). */
void *lam_source_allocate(size_t struct_bytes, const lam_source_class *type, const char *name);

/* Ends an opening: gives the source out, or after a failure closes it. Returns `status`. */
lam_status lam_source_hand_over(lam_source *source, lam_status status, lam_source **out);

/* Sets the size and the types. */
void lam_source_describe(lam_source *source, const int64_t size[3], lam_sample sample);

/* Folds more into the stamp. */
void lam_source_stamp(lam_source *source, uint64_t hash);

/* A volume that is one layout in one file. */
typedef struct lam_flat_source {
    const char *format;
    lam_layout layout;
    int axes[3];     /* the volume's axis along the layout's columns, rows and sections */
    lam_volume meta; /* all but the size and the type */
} lam_flat_source;

lam_status lam_npy_read_header(const lam_file *file, lam_flat_source *flat, lam_error *err);

/* Checks the layout against the file, and goes on as a lam_reader. */
lam_status lam_flat_open(lam_file *file, const lam_flat_source *flat, const lam_source_params *params,
                         lam_source **out, lam_error *err);

#endif
