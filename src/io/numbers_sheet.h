/* A table as its file has it, before anyone asks what its columns mean. */
#ifndef LAM_IO_NUMBERS_SHEET_H
#define LAM_IO_NUMBERS_SHEET_H

#include "io/file.h"
#include "io/path.h"

typedef struct lam_cell {
    double value;     /* NaN unless it is a number */
    const char *text; /* NULL in a binary file */
} lam_cell;

typedef struct lam_sheet_row {
    int64_t first, count; /* of its cells */
    int64_t line;
    bool is_spaced; /* only blanks stood between them */
} lam_sheet_row;

typedef struct lam_sheet {
    const char *name;
    lam_cell *cells;
    lam_sheet_row *rows;
    int64_t cell_count, row_count;
    lam_sheet_row heading; /* the line above the rows; it may have no cells */
    char units[32];        /* as a binary file states them */
    char *text;            /* that the cells point into */
} lam_sheet;

/* What a heading calls a column of angles, for lam_text_has_word(). */
#define LAM_ANGLE_WORDS \
    "angle angles ang theta thetas rot rotation omega phi tilt winkel deg degree degrees rad radian radians"

/* These fill a sheet that has only its name. It then has at least one row. Release it also after a failure.
 */
lam_status lam_sheet_read_text(lam_sheet *sheet, const lam_file *file, const lam_notices *notices,
                               lam_error *err);
lam_status lam_sheet_read_npy(lam_sheet *sheet, const lam_file *file, lam_error *err);
lam_status lam_sheet_read_hdf5(lam_sheet *sheet, const lam_path *path, lam_error *err);
lam_status lam_sheet_read_array(lam_sheet *sheet, const lam_array *array, lam_error *err);
void lam_sheet_release(lam_sheet *sheet);

/* An empty cell where the row has none. */
lam_cell lam_sheet_cell(const lam_sheet *sheet, lam_sheet_row row, int64_t column);

#endif
