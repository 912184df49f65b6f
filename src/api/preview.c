#include "api/preview.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "api/sheet.h"

/* The longest side is enlarged by a whole factor up to the first, or reduced by one to the second. */
#define SMALL_PIXELS 512
#define LARGE_PIXELS 768

/* One column of the sheet. */
typedef struct side {
    lam_sheet *sheet;
    int column;
    pthread_mutex_t lock;
} side;

struct lam_preview {
    lam_sheet sheet;
    side sides[2];
    lam_source *input;
    const lam_sink *sink;
    lam_error failure;
};

static lam_slice *slice_of(const side *s, int row)
{
    return &s->sheet->panels[row][s->column].slice;
}

/* ---- What to show ---- */

/* The part of the input that the result depicts. Its central voxel lies in the result's. */
static lam_box input_field(const lam_goal *goal, const lam_volume *input)
{
    lam_box box = goal->out;
    for (int axis = 0; axis < 3; axis++) {
        double spacing = 1;
        for (int i = 0; i < goal->count; i++)
            spacing *= goal->ops[i]->spacing[axis];
        box.lo[axis] = lam_min(llrint((double)box.lo[axis] * spacing), input->size[axis] - 1);
        box.hi[axis] = lam_clamp(llrint((double)box.hi[axis] * spacing), box.lo[axis] + 1, input->size[axis]);
    }
    return box;
}

/* The directions in which the box has an area. One with none is shown along its length. */
static int choose_rows(lam_box box, int axes[3][2])
{
    int rows = 0, longest = LAM_X;
    for (int across = LAM_X; across <= LAM_Z; across++) {
        for (int down = across + 1; down <= LAM_Z; down++)
            if (lam_box_extent(box, across) > 1 && lam_box_extent(box, down) > 1) {
                axes[rows][0] = across;
                axes[rows++][1] = down;
            }
        longest = lam_box_extent(box, across) > 1 ? across : longest;
    }
    if (rows)
        return rows;
    axes[0][0] = longest;
    axes[0][1] = longest == LAM_X ? LAM_Y : LAM_X;
    return 1;
}

static void choose_pixels(lam_box box, const lam_volume *volume, int pixels[3])
{
    /* Where a size is unknown, or means nothing as between the images of a stack, x's stands in. */
    const double *angstrom = volume->voxel_angstrom;
    double shape[3], finest = INFINITY, longest = 1;
    for (int axis = 0; axis < 3; axis++) {
        const bool is_known =
            angstrom[LAM_X] > 0 && angstrom[axis] > 0 && !(axis == LAM_Z && volume->is_stack);
        shape[axis] = is_known ? angstrom[axis] / angstrom[LAM_X] : 1;
        if (lam_box_extent(box, axis) > 1)
            finest = fmin(finest, shape[axis]);
    }
    double length[3];
    for (int axis = 0; axis < 3; axis++) {
        const int64_t voxels = lam_box_extent(box, axis);
        length[axis] = voxels > 1 ? (double)voxels * (shape[axis] / finest) : 1;
        longest = fmax(longest, length[axis]);
    }
    const double zoom =
        longest <= SMALL_PIXELS ? floor(SMALL_PIXELS / longest) : 1 / ceil(longest / LARGE_PIXELS);
    for (int axis = 0; axis < 3; axis++) /* sizes that differ only by a header's rounding add no pixel */
        pixels[axis] = (int)fmin(fmax(ceil(length[axis] * zoom - 1e-3), 1), LARGE_PIXELS);
}

/* ---- Gathering ---- */

static void see(void *user, lam_box box, const void *voxels)
{
    side *s = user;
    pthread_mutex_lock(&s->lock);
    for (int row = 0; row < s->sheet->rows; row++)
        lam_slice_offer(slice_of(s, row), box, voxels);
    pthread_mutex_unlock(&s->lock);
}

/* Adds the next column. `origin` is where its source or sink starts in the field's coordinates. */
static lam_status add_side(lam_preview *preview, int axes[3][2], lam_box field, const int64_t origin[3],
                           lam_dtype dtype, lam_tap *tap, lam_error *err)
{
    lam_sheet *sheet = &preview->sheet;
    side *s = &preview->sides[sheet->columns];
    *s = (side){sheet, sheet->columns++, PTHREAD_MUTEX_INITIALIZER};
    const bool is_input = preview->input && s->column == 0; /* which is read with overlaps */
    for (int row = 0; row < sheet->rows; row++) {
        const int across = axes[row][0], down = axes[row][1], through = 3 - across - down;
        const int64_t middle = field.lo[through] + lam_box_extent(field, through) / 2;
        const lam_box box = lam_box_with(field, through, middle, middle + 1);
        sheet->panels[row][s->column] =
            (lam_panel){{lam_box_from(box, origin), {across, down}, dtype}, middle};
        LAM_TRY(lam_slice_start(slice_of(s, row), (int[]){sheet->pixels[across], sheet->pixels[down]},
                                is_input, err));
    }
    *tap = (lam_tap){see, s};
    return LAM_OK;
}

lam_status lam_preview_create(const lam_goal *goal, lam_source *input, lam_sink *sink, lam_preview **out,
                              lam_error *err)
{
    lam_preview *preview = *out = calloc(1, sizeof *preview);
    if (!preview)
        return lam_fail_memory(err, "the preview");
    preview->input = input;
    preview->sink = sink;

    const lam_box first = input ? input_field(goal, &input->volume) : goal->out;
    int axes[3][2];
    preview->sheet.rows = choose_rows(first, axes);
    choose_pixels(first, input ? &input->volume : &sink->volume, preview->sheet.pixels);
    if (input)
        LAM_TRY(add_side(preview, axes, first, (int64_t[3]){0}, input->volume.dtype, &input->tap, err));
    return add_side(preview, axes, goal->out, goal->out.lo, sink->volume.dtype, &sink->tap, err);
}

void lam_preview_destroy(lam_preview *preview)
{
    for (int column = 0; preview && column < preview->sheet.columns; column++)
        for (int row = 0; row < preview->sheet.rows; row++)
            lam_slice_release(slice_of(&preview->sides[column], row));
    free(preview);
}

static bool is_whole(const side *s)
{
    for (int row = 0; row < s->sheet->rows; row++)
        if (!lam_slice_is_whole(slice_of(s, row)))
            return false;
    return true;
}

static lam_status read_the_rest(const side *s, lam_source *source, const atomic_bool *stop, lam_error *err)
{
    for (int row = 0; row < s->sheet->rows; row++)
        if (!lam_slice_is_whole(slice_of(s, row)))
            LAM_TRY(lam_slice_read(slice_of(s, row), source, stop, err));
    return LAM_OK;
}

void lam_preview_finish_input(lam_preview *preview, const atomic_bool *stop)
{
    if (!preview->input)
        return;
    preview->input->tap = (lam_tap){0};
    preview->failure.status = read_the_rest(&preview->sides[0], preview->input, stop, &preview->failure);
}

lam_status lam_preview_write(lam_preview *preview, const char *path, const atomic_bool *stop, lam_error *err)
{
    if (preview->failure.status)
        return lam_fail(err, preview->failure.status, "%s", preview->failure.message);
    const side *result = &preview->sides[preview->sheet.columns - 1];
    if (!is_whole(result)) {
        lam_source *output;
        LAM_TRY(lam_sink_read_back(preview->sink, &output, err));
        const lam_status status = read_the_rest(result, output, stop, err);
        lam_source_close(output);
        LAM_TRY(status);
    }
    return lam_sheet_write(&preview->sheet, path, err);
}
