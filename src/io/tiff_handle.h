/* A libtiff handle that reads a lam_file by offset, and keeps its complaints to itself. */
#ifndef LAM_IO_TIFF_HANDLE_H
#define LAM_IO_TIFF_HANDLE_H

#include <tiffio.h>

#include "io/layout.h"

typedef struct lam_tiff_handle {
    TIFF *tiff;
    const lam_file *file;
    int64_t position;
    uint8_t header[16]; /* as libtiff is to see it */
    int64_t header_bytes;
    bool ran_off_the_end;
    char complaint[256]; /* libtiff's first */
} lam_tiff_handle;

/* Opens at the directory with that offset, or at the first for 0. On success, close with TIFFClose(). */
lam_status lam_tiff_handle_open(lam_tiff_handle *handle, const lam_file *file, int64_t directory,
                                lam_error *err);

/* Says that the file is damaged, in libtiff's words if it had any. */
lam_status lam_tiff_handle_fail(const lam_tiff_handle *handle, lam_error *err);

/* How the current directory stores its pixels. */
typedef struct lam_tiff_form {
    int64_t size[2];
    int64_t piece[3]; /* a strip or a tile, one plane deep */
    int bits;         /* as stored */
    lam_sample sample;
    int planes;
    uint16_t compression;
} lam_tiff_form;

/* Refuses what is not one number a pixel and plane. */
lam_status lam_tiff_handle_form(const lam_tiff_handle *handle, lam_tiff_form *form, lam_error *err);

#endif
