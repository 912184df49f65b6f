/* Lists and tables of numbers, as people type or save them: text, a .npy file, "file.h5:/path" or a loan.
 * Every value is finite, and there is at least one. Release the values with free(). */
#ifndef LAM_IO_NUMBERS_H
#define LAM_IO_NUMBERS_H

#include "core/error.h"

typedef struct lam_numbers {
    double *values; /* row after row */
    int64_t rows;
} lam_numbers;

/* One angle a row, in degrees and in the file's order. Radians are converted where the file says that it
 * holds them; where they only look like it, or where a column had to be chosen, there is a notice. */
lam_status lam_numbers_read_angles(const char *path, const lam_notices *notices, lam_numbers *out,
                                   lam_error *err);

/* Likewise, but an array may hold NaN, as some do for the flats among their frames. */
lam_status lam_numbers_read_frame_angles(const char *path, const lam_notices *notices, lam_numbers *out,
                                         lam_error *err);

/* `width` numbers a row, such as ASTRA's twelve for each view. */
lam_status lam_numbers_read_rows(const char *path, int width, lam_numbers *out, lam_error *err);

/* Likewise, as many a row as most rows have. */
lam_status lam_numbers_read_table(const char *path, lam_numbers *out, int *width, lam_error *err);

#endif
