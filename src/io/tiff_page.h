/* The pages of a TIFF file, through libtiff. No handle outlives a call, so any number of threads can decode.
 */
#ifndef LAM_IO_TIFF_PAGE_H
#define LAM_IO_TIFF_PAGE_H

#include "io/layout.h"
#include "io/tiff_meta.h"

typedef struct lam_tiff_page {
    int64_t directory; /* its offset */
    int64_t pixels;    /* the offset of a plain array of them, or 0 if they need decoding */
    int plane;         /* of a directory that has several */
} lam_tiff_page;

/* A file whose pages all have one size and type. */
typedef struct lam_tiff_index {
    int64_t size[3];
    lam_sample sample; /* packed bits count as the integers that they are unpacked to */
    lam_tiff_meta meta;
    int64_t piece[2];     /* the size of a strip or tile that needs decoding, or 0 if none does */
    int64_t contiguous;   /* the offset of the whole volume as a plain array, or 0 */
    lam_tiff_page *pages; /* one a plane unless `contiguous` is set; release with free() */
} lam_tiff_index;

/* Reads every directory, and checks that the file holds all that they point to. */
lam_status lam_tiff_index_read(const lam_file *file, lam_tiff_index *index, lam_error *err);

/* As lam_source_read(), for the rows and columns of `box` in one page of `size`. */
lam_status lam_tiff_page_read(const lam_file *file, const lam_tiff_page *page, const int64_t size[2],
                              lam_sample sample, lam_box box, void *voxels, lam_error *err);

#endif
