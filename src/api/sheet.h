/* The preview's page: a row for each direction, and a column for the input and for the result. */
#ifndef LAM_API_SHEET_H
#define LAM_API_SHEET_H

#include "api/slice.h"

typedef struct lam_panel {
    lam_slice slice;
    int64_t index; /* of the slice in its whole volume, for the label */
} lam_panel;

typedef struct lam_sheet {
    int rows, columns; /* the result is the last column */
    int pixels[3];     /* the length that each axis is drawn with */
    lam_panel panels[3][2];
} lam_sheet;

/* Draws whole slices on one grey scale, the first column's, and writes the picture. */
lam_status lam_sheet_write(const lam_sheet *sheet, const char *path, lam_error *err);

#endif
