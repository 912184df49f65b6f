/* Electron-event movies: a TIFF file in which each directory lists the electrons of one detector frame. */
#ifndef LAM_IO_EER_H
#define LAM_IO_EER_H

#include "io/file.h"
#include "io/movie.h"

/* For a file that starts as TIFF does. */
bool lam_eer_recognise(const lam_file *file);

/* As lam_movie_open(). It may take `file` over. */
lam_status lam_eer_open(lam_file *file, const lam_movie_params *params, lam_movie *movie, lam_error *err);

#endif
