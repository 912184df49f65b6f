/* Voxels that lie in a file row after row and plane after plane, as most formats keep them. */
#ifndef LAM_IO_LAYOUT_H
#define LAM_IO_LAYOUT_H

#include "io/file.h"
#include "io/sample.h"

typedef struct lam_layout {
    int64_t offset;    /* of the first voxel */
    int64_t size[3];   /* columns, rows, sections */
    lam_sample sample; /* 4-bit samples come low nibble first, and each row starts a byte */
} lam_layout;

static inline int64_t lam_layout_row_bytes(const lam_layout *layout)
{
    return lam_div_up(layout->size[0] * layout->sample.bits, 8);
}

static inline int64_t lam_layout_plane_bytes(const lam_layout *layout)
{
    return lam_layout_row_bytes(layout) * layout->size[1];
}

static inline int64_t lam_layout_end(const lam_layout *layout)
{
    return layout->offset + lam_layout_plane_bytes(layout) * layout->size[2];
}

/* Refuses sizes beyond the limits, and a layout that reaches past the file's end. */
lam_status lam_layout_check(const lam_layout *layout, const lam_file *file, lam_error *err);

/* Takes the first planes off `box`, as many as make one set of rows, and says where they are stored. */
lam_rows lam_layout_take_rows(const lam_layout *layout, lam_box *box);

/* As lam_source_read(). */
lam_status lam_layout_read(const lam_layout *layout, const lam_file *file, lam_box box, void *voxels,
                           lam_error *err);

#endif
