/* The header of an MRC or CCP4 file (MRC2014, with IMOD's additions). */
#ifndef LAM_IO_MRC_H
#define LAM_IO_MRC_H

#include <stdint.h>

typedef struct lam_mrc_header {
    int32_t size[3]; /* columns, rows, sections */
    int32_t mode;
    int32_t start[3];     /* in the same order */
    int32_t intervals[3]; /* that the cell spans in x, y, z */
    float cell_angstrom[3], cell_degrees[3];
    int32_t axes[3]; /* of columns, rows and sections; 1 is x */
    float min, max, mean;
    int32_t space_group; /* 0 for a stack of images */
    int32_t extended_bytes;
    int32_t unused_1[3];
    int32_t version;
    int32_t unused_2[10];
    int32_t imod_stamp, imod_flags;
    int32_t unused_3[9];
    float origin_angstrom[3];
    char map[4];
    uint8_t machine[4];
    float deviation;
    int32_t label_count;
    char labels[10][80];
} lam_mrc_header;

_Static_assert(sizeof(lam_mrc_header) == 1024, "the header has no padding");

/* The first label of our own files. They use it to tell a true voxel size of 1 from the placeholder. */
#define LAM_MRC_LABEL "Written by lamella"
#define LAM_MRC_LABEL_NOMINAL LAM_MRC_LABEL "; the true voxel size is unknown"

#endif
