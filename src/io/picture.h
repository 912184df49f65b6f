/* A small colour picture with lettering, and its PNG file. */
#ifndef LAM_IO_PICTURE_H
#define LAM_IO_PICTURE_H

#include "core/error.h"

/* The room that a letter takes, in pixels. */
#define LAM_LETTER_WIDTH 12
#define LAM_LETTER_HEIGHT 16

typedef struct lam_color {
    uint8_t red, green, blue;
} lam_color;

typedef struct lam_picture {
    int width, height;
    lam_color *pixels; /* the top row first; release it with free() */
} lam_picture;

lam_status lam_picture_create(lam_picture *picture, int width, int height, lam_color background,
                              lam_error *err);

/* Asserts that the pixel exists. */
void lam_picture_put(lam_picture *picture, int x, int y, lam_color color);

/* From the top left corner. The font has what numbers and the preview's words need; all else is blank. */
void lam_picture_print(lam_picture *picture, int x, int y, const char *text, lam_color color);

/* As a side file: whole or not at all. */
lam_status lam_picture_write(const lam_picture *picture, const char *path, lam_error *err);

#endif
