/* TIFF as ImageJ lays it out: the first directory, all pixels as one array, then the other directories. Every
 * offset is known in advance, which libtiff's writer cannot promise. */
#ifndef LAM_IO_TIFF_WRITE_H
#define LAM_IO_TIFF_WRITE_H

#include "io/tiff_meta.h"

enum {
    LAM_TIFF_HEAD_BYTES = 1024 /* all that comes before the pixels */
};

/* The head of a file that holds `images` planes of `volume`, rounded to `keep_bits` unless that is 0. */
void lam_tiff_compose_head(const lam_volume *volume, int64_t images, int keep_bits,
                           uint8_t head[LAM_TIFF_HEAD_BYTES]);

#endif
