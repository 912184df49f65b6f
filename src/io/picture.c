#include "io/picture.h"

#include <assert.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "io/side_file.h"

_Static_assert(sizeof(lam_color) == 3, "libpng takes the pixels as they are");

/* Each letter is eight rows of five dots, the leftmost in bit 4. A dot is two pixels square. */
static const char letters[] = "0123456789.-+=eginloprstuxyzav";
static const uint8_t dots[sizeof letters - 1][8] = {
    {14, 17, 17, 17, 17, 17, 14},  {4, 12, 4, 4, 4, 4, 14},    {14, 17, 1, 2, 4, 8, 31},
    {14, 17, 1, 6, 1, 17, 14},     {2, 6, 10, 18, 31, 2, 2},   {31, 16, 30, 1, 1, 17, 14},
    {6, 8, 16, 30, 17, 17, 14},    {31, 1, 2, 4, 8, 8, 8},     {14, 17, 17, 14, 17, 17, 14},
    {14, 17, 17, 15, 1, 2, 12},    {0, 0, 0, 0, 0, 0, 4},      {0, 0, 0, 14},
    {0, 4, 4, 31, 4, 4},           {0, 0, 31, 0, 31},          {0, 0, 14, 17, 31, 16, 14},
    {0, 0, 15, 17, 17, 15, 1, 14}, {4, 0, 12, 4, 4, 4, 14},    {0, 0, 30, 17, 17, 17, 17},
    {12, 4, 4, 4, 4, 4, 14},       {0, 0, 14, 17, 17, 17, 14}, {0, 0, 30, 17, 17, 30, 16, 16},
    {0, 0, 22, 25, 16, 16, 16},    {0, 0, 15, 16, 14, 1, 30},  {8, 8, 30, 8, 8, 9, 6},
    {0, 0, 17, 17, 17, 17, 15},    {0, 0, 17, 10, 4, 10, 17},  {0, 0, 17, 17, 17, 15, 1, 14},
    {0, 0, 31, 2, 4, 8, 31},       {0, 0, 14, 1, 15, 17, 15},  {0, 0, 17, 17, 17, 10, 4},
};

lam_status lam_picture_create(lam_picture *picture, int width, int height, lam_color background,
                              lam_error *err)
{
    *picture = (lam_picture){width, height, malloc(sizeof(lam_color) * width * height)};
    if (!picture->pixels)
        return lam_fail_memory(err, "a picture");
    for (int i = 0; i < width * height; i++)
        picture->pixels[i] = background;
    return LAM_OK;
}

void lam_picture_put(lam_picture *picture, int x, int y, lam_color color)
{
    assert(x >= 0 && x < picture->width && y >= 0 && y < picture->height);
    picture->pixels[y * picture->width + x] = color;
}

void lam_picture_print(lam_picture *picture, int x, int y, const char *text, lam_color color)
{
    for (; *text; text++, x += LAM_LETTER_WIDTH) {
        const char *letter = strchr(letters, *text);
        for (int row = 0; letter && row < LAM_LETTER_HEIGHT; row++)
            for (int column = 0; column < 10; column++)
                if (dots[letter - letters][row / 2] & 16 >> column / 2)
                    lam_picture_put(picture, x + column, y + row, color);
    }
}

lam_status lam_picture_write(const lam_picture *picture, const char *path, lam_error *err)
{
    png_image image = {
        .version = PNG_IMAGE_VERSION,
        .width = picture->width,
        .height = picture->height,
        .format = PNG_FORMAT_RGB,
        .flags = PNG_IMAGE_FLAG_FAST,
    };
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *bytes = malloc(size);
    if (!bytes)
        return lam_fail_memory(err, "a picture");
    const lam_status status =
        png_image_write_to_memory(&image, bytes, &size, 0, picture->pixels, 0, NULL)
            ? lam_side_file_write(path, bytes, size, err)
            : lam_fail(err, LAM_ERR_IO, "%s: cannot encode it: %s", path, image.message);
    free(bytes);
    return status;
}
