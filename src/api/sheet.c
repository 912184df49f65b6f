#include "api/sheet.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/sort.h"
#include "io/picture.h"

#define MARGIN 12
#define LINE (LAM_LETTER_HEIGHT + 6)
#define GRAPH_HEIGHT 256

/* This share of the values is beyond black, and as much beyond white. */
#define CLIPPED 0.005
#define MOST_SAMPLES 65536 /* of a slice, for that */

/* Only data is pure grey. */
static const lam_color background = {30, 38, 52}, ink = {190, 204, 226}, not_finite = {230, 50, 160};

typedef struct scale {
    double black, white;
} scale;

/* Widens `range` to a column's finite values, and adds an even sample of them. Returns the new count. */
static int64_t sample_column(const lam_sheet *sheet, int column, scale *range, float *samples, int64_t count)
{
    for (int row = 0; row < sheet->rows; row++) {
        const lam_slice *slice = &sheet->panels[row][column].slice;
        const int64_t cells = slice->cells[0] * slice->cells[1], step = lam_div_up(cells, MOST_SAMPLES) | 1;
        for (int64_t i = 0; i < cells; i++) {
            const float value = lam_slice_mean(slice, i % slice->cells[0], i / slice->cells[0]);
            if (!isfinite(value))
                continue;
            *range = (scale){fmin(range->black, value), fmax(range->white, value)};
            if (i % step == 0)
                samples[count++] = value;
        }
    }
    return count;
}

/* The input sets the scale: then it is the same for any settings, and a mask's zeros do not flatten it. Where
 * the input is nearly constant, all that is drawn has to fit. */
static lam_status choose_scale(const lam_sheet *sheet, scale *grey, lam_error *err)
{
    float *samples = malloc(sizeof *samples * 3 * MOST_SAMPLES);
    if (!samples)
        return lam_fail_memory(err, "the preview");
    scale range = {INFINITY, -INFINITY};
    sample_column(sheet, sheet->columns - 1, &range, samples, 0);
    const int64_t count = sample_column(sheet, 0, &range, samples, 0);
    lam_sort_floats(samples, count);

    const int64_t clipped = (int64_t)(CLIPPED * (double)count);
    if (count && samples[clipped] < samples[count - 1 - clipped])
        *grey = (scale){samples[clipped], samples[count - 1 - clipped]};
    else
        *grey = range.black <= range.white ? range : (scale){0, 0};
    free(samples);
    return LAM_OK;
}

static double level_of(float value, scale grey)
{
    return grey.white > grey.black ? fmin(fmax((value - grey.black) / (grey.white - grey.black), 0), 1) : 0.5;
}

/* A line of values is drawn as a graph. */
static bool is_graph(const lam_sheet *sheet, int row)
{
    const lam_slice *slice = &sheet->panels[row][0].slice;
    return lam_box_extent(slice->box, slice->axes[1]) == 1;
}

static int width_of(const lam_sheet *sheet, int row)
{
    return sheet->pixels[sheet->panels[row][0].slice.axes[0]];
}

static int height_of(const lam_sheet *sheet, int row)
{
    return is_graph(sheet, row) ? GRAPH_HEIGHT : sheet->pixels[sheet->panels[row][0].slice.axes[1]];
}

static void draw_slice(lam_picture *picture, int left, int top, const lam_sheet *sheet, int row, int column,
                       scale grey)
{
    const lam_slice *slice = &sheet->panels[row][column].slice;
    const int width = width_of(sheet, row), height = height_of(sheet, row);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            const float value = lam_slice_mean(slice, slice->cells[0] * (2 * x + 1) / width / 2,
                                               slice->cells[1] * (2 * y + 1) / height / 2);
            double level = level_of(value, grey);
            if (is_graph(sheet, row))
                level = height - y - 0.5 < level * height ? 0.8 : 0;
            const uint8_t byte = (uint8_t)lrint(255 * level);
            lam_picture_put(picture, left + x, top + y,
                            isfinite(value) ? (lam_color){byte, byte, byte} : not_finite);
        }
}

static lam_label label_of(const lam_sheet *sheet, int row, int column)
{
    const lam_panel *panel = &sheet->panels[row][column];
    const char axis = "xyz"[3 - panel->slice.axes[0] - panel->slice.axes[1]];
    lam_label label;
    lam_format(label.text, sizeof label.text, "%s  %c=%" PRId64,
               column == sheet->columns - 1 ? "result" : "input", axis, panel->index);
    return label;
}

static int text_width(const char *text)
{
    return (int)strlen(text) * LAM_LETTER_WIDTH;
}

lam_status lam_sheet_write(const lam_sheet *sheet, const char *path, lam_error *err)
{
    scale grey;
    LAM_TRY(choose_scale(sheet, &grey, err));
    char legend[64];
    lam_format(legend, sizeof legend, "grey %.5g to %.5g", grey.black, grey.white);

    int64_t pitch = 0;
    int height = MARGIN + LINE;
    for (int row = 0; row < sheet->rows; row++) {
        for (int column = 0; column < sheet->columns; column++)
            pitch = lam_max(
                pitch, MARGIN + lam_max(width_of(sheet, row), text_width(label_of(sheet, row, column).text)));
        height += LINE + height_of(sheet, row) + MARGIN;
    }
    const int width = MARGIN + (int)lam_max(sheet->columns * pitch, text_width(legend) + MARGIN);
    lam_picture picture;
    LAM_TRY(lam_picture_create(&picture, width, height, background, err));

    int top = MARGIN;
    for (int row = 0; row < sheet->rows; row++) {
        for (int column = 0; column < sheet->columns; column++) {
            const int left = MARGIN + column * (int)pitch;
            lam_picture_print(&picture, left, top, label_of(sheet, row, column).text, ink);
            draw_slice(&picture, left, top + LINE, sheet, row, column, grey);
        }
        top += LINE + height_of(sheet, row) + MARGIN;
    }
    lam_picture_print(&picture, MARGIN, top, legend, ink);

    const lam_status status = lam_picture_write(&picture, path, err);
    free(picture.pixels);
    return status;
}
