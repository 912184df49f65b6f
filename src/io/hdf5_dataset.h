/* An HDF5 dataset, opened and examined. Call these between lam_hdf5_enter() and lam_hdf5_leave(). */
#ifndef LAM_IO_HDF5_DATASET_H
#define LAM_IO_HDF5_DATASET_H

#include <limits.h>

#include "io/hdf5_library.h"
#include "io/restack.h"
#include "io/sample.h"
#include "io/source.h"

/* Attributes of a dataset, each in the order z, y, x. The first is what Fiji and ilastik use. */
#define LAM_HDF5_VOXEL_ATTRIBUTE "element_size_um"
#define LAM_HDF5_ORIGIN_ATTRIBUTE "origin_um"

typedef struct lam_hdf5_file {
    char *path;
    struct stat opened;
} lam_hdf5_file;

/* Where each plane of a virtual dataset comes from. */
typedef struct lam_hdf5_planes {
    lam_pick *picks;
    char **parts; /* as "file:/path" */
    int64_t part_count;
    int64_t mapped; /* planes; -1 once it proves to be more than a stack of whole planes of a few others */
} lam_hdf5_planes;

typedef struct lam_hdf5_dataset {
    hid_t file, id;
    hid_t memory_type; /* in which the library delivers `sample` */
    lam_sample sample;
    lam_volume volume; /* but for `dtype` */
    int rank;
    int dimensions[3]; /* that are x, y and z, or -1 */
    uint64_t path_hash;

    int64_t offset;                    /* of a plain array in files[0], or 0 */
    int64_t chunk[3];                  /* or 0 */
    bool is_decodable;                 /* its chunks have no filters but the next two */
    bool is_filtered;                  /* it, or a dataset that it draws on */
    unsigned shuffle_bit, deflate_bit; /* in a chunk's mask of skipped filters; 0 where absent */

    lam_hdf5_file *files; /* the one that holds it, and those that a virtual dataset draws on */
    int64_t file_count;
    lam_hdf5_planes planes;
} lam_hdf5_dataset;

/* `path` is NULL for the obvious volume. Close the dataset also after a failure. */
lam_status lam_hdf5_dataset_open(lam_hdf5_dataset *dataset, const char *file, const char *path,
                                 const lam_notices *notices, lam_error *err);
void lam_hdf5_dataset_close(lam_hdf5_dataset *dataset);

#endif
