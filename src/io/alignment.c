#include "io/alignment.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/angle.h"
#include "core/grow.h"
#include "core/volume.h"
#include "io/numbers.h"
#include "io/numbers_sheet.h"
#include "io/text_file.h"

#define MOST_SHIFT 1e6
#define MOST_STRETCH 4.0

lam_status lam_alignment_none(int64_t sections, lam_alignment *out, lam_error *err)
{
    *out = (lam_alignment){malloc(sections * sizeof *out->images), sections, sections};
    if (!out->images)
        return lam_fail_memory(err, "the alignment");
    for (int64_t i = 0; i < sections; i++)
        out->images[i] = (lam_aligned){{{1, 0}, {0, 1}}, {0, 0}, NAN, i, i};
    return LAM_OK;
}

static bool is_plausible(const lam_aligned *image)
{
    const double(*m)[2] = image->matrix;
    const double size = hypot(hypot(m[0][0], m[0][1]), hypot(m[1][0], m[1][1]));
    return size < MOST_STRETCH && size < MOST_STRETCH * fabs(m[0][0] * m[1][1] - m[0][1] * m[1][0]) &&
           hypot(image->shift[0], image->shift[1]) < MOST_SHIFT;
}

static lam_status finish(lam_status status, lam_alignment *out)
{
    if (status) {
        free(out->images);
        *out = (lam_alignment){0};
    }
    return status;
}

/* ---- IMOD ---- */

static lam_status take_xf(const char *path, lam_numbers numbers, int64_t sections, lam_alignment *out,
                          lam_error *err)
{
    if (numbers.rows != sections)
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s: has %" PRId64 " transforms, but the stack has %" PRId64
                        " sections; give the stack that was aligned",
                        path, numbers.rows, sections);
    LAM_TRY(lam_alignment_none(sections, out, err));
    for (int64_t i = 0; i < sections; i++) {
        memcpy(out->images[i].matrix, numbers.values + 6 * i, sizeof out->images->matrix);
        memcpy(out->images[i].shift, numbers.values + 6 * i + 4, sizeof out->images->shift);
        if (!is_plausible(&out->images[i]))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: transform %" PRId64
                            " is nothing like a rotation and a shift; each is A11 A12 A21 A22 DX DY",
                            path, i + 1);
    }
    return LAM_OK;
}

lam_status lam_alignment_read_xf(const char *path, int64_t sections, lam_alignment *out, lam_error *err)
{
    *out = (lam_alignment){0};
    lam_numbers numbers;
    LAM_TRY(lam_numbers_read_rows(path, 6, &numbers, err));
    const lam_status status = take_xf(path, numbers, sections, out, err);
    free(numbers.values);
    return finish(status, out);
}

/* ---- AreTomo ---- */

enum {
    SEC,
    ROT,
    GMAG,
    TX,
    TY,
    TILT = 9,
    GLOBAL_COLUMNS,
    LOCAL_COLUMNS = 7,
};

typedef struct dark {
    double place; /* among the images in the order of their angles, from 0 */
    double sec;   /* as the rows count; old versions write 0 */
} dark;

typedef struct aln {
    const char *path;
    const lam_notices *notices;
    double raw_size[3];
    dark *darks;
    int64_t dark_count;
    bool has_local;
} aln;

static bool is_index(double value)
{
    return value >= 0 && value <= LAM_MAX_AXIS && value == floor(value);
}

/* Reads as many indices from what follows the '='. */
static bool read_indices(char *line, double *indices, int count)
{
    line += strcspn(line, "=");
    for (int i = 0; i < count; i++) {
        line = line ? line + strspn(line, "= \t,;") : NULL;
        indices[i] = line ? lam_text_number(strsep(&line, " \t,;")) : NAN;
        if (!is_index(indices[i]))
            return false;
    }
    return true;
}

static lam_status read_comments(aln *a, char *text, lam_error *err)
{
    for (int64_t number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        line += strspn(line, "# \t");
        a->has_local |= lam_text_starts_with(line, "Local");
        const bool is_dark = lam_text_starts_with(line, "DarkFrame");
        double indices[2];
        if (is_dark ? !read_indices(line, indices, 2)
                    : lam_text_starts_with(line, "RawSize") && !read_indices(line, a->raw_size, 3))
            return lam_fail(err, LAM_ERR_FORMAT, "%s: line %" PRId64 ": %s; correct it", a->path, number,
                            is_dark ? "DarkFrame takes two indices and an angle"
                                    : "RawSize takes three sizes");
        if (!is_dark)
            continue;
        dark *darks = lam_grow(a->darks, a->dark_count, sizeof *darks);
        if (!darks)
            return lam_fail_memory(err, "the alignment");
        a->darks = darks;
        darks[a->dark_count++] = (dark){indices[0], indices[1]};
    }
    return LAM_OK;
}

static int compare_sections(const void *left, const void *right)
{
    const lam_aligned *a = left, *b = right;
    return (a->section > b->section) - (a->section < b->section);
}

/* Leaves SEC, as it stands, in each image's section. */
static lam_status read_rows(const aln *a, const lam_sheet *sheet, lam_alignment *out, lam_error *err)
{
    out->images = calloc(sheet->row_count, sizeof *out->images);
    if (!out->images)
        return lam_fail_memory(err, "the alignment");
    for (const lam_sheet_row *row = sheet->rows; row < sheet->rows + sheet->row_count; row++) {
        if (out->count && a->has_local && row->count == LOCAL_COLUMNS) {
            lam_notice(a->notices, "%s: its local alignment is not used, only the global one", a->path);
            break;
        }
        double v[GLOBAL_COLUMNS];
        for (int i = 0; i < GLOBAL_COLUMNS; i++)
            v[i] = lam_sheet_cell(sheet, *row, i).value;
        const double c = cos(v[ROT] * LAM_DEGREE), s = sin(v[ROT] * LAM_DEGREE);
        lam_aligned image = {{{c, s}, {-s, c}}, {-c * v[TX] - s * v[TY], s * v[TX] - c * v[TY]}, v[TILT]};
        if (row->count != GLOBAL_COLUMNS || !is_index(v[SEC]) || !is_plausible(&image) ||
            !(fabs(v[TILT]) <= 360))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: line %" PRId64 " is not the ten numbers SEC ROT GMAG TX TY SMEAN SFIT SCALE "
                            "BASE TILT; check that the file is whole",
                            a->path, row->line);
        if (!(fabs(v[GMAG] - 1) < 1e-4))
            lam_notice(a->notices, "%s: GMAG is not 1, but is not used, as in AreTomo", a->path);
        image.section = (int64_t)v[SEC];
        out->images[out->count++] = image;
    }
    qsort(out->images, out->count, sizeof *out->images, compare_sections);
    for (int64_t i = 1; i < out->count; i++)
        if (out->images[i].section == out->images[i - 1].section)
            return lam_fail(err, LAM_ERR_FORMAT, "%s: SEC %" PRId64 " has two rows; remove one", a->path,
                            out->images[i].section);
    return LAM_OK;
}

/* Numbers the images by the sections that the dark ones leave, which are named by their SEC from `base` or,
 * if that is negative, by their place. Returns whether that fills the raw stack, and agrees with every SEC.
 */
static bool fill_gaps(const aln *a, lam_alignment *out, int base, bool *is_dark)
{
    memset(is_dark, 0, out->raw_count);
    for (int64_t i = 0; i < a->dark_count; i++) {
        const int64_t section = (int64_t)(base < 0 ? a->darks[i].place : a->darks[i].sec - base);
        if (section < 0 || section >= out->raw_count || is_dark[section])
            return false;
        is_dark[section] = true;
    }
    lam_aligned *image = out->images;
    for (int64_t section = 0; section < out->raw_count; section++) {
        if (is_dark[section])
            continue;
        if (base >= 0 && image->section != section + base)
            return false;
        image++->raw_section = section;
    }
    return true;
}

/* Where rows were simply removed, SEC can be trusted if it shows where it starts, and that the file is whole.
 */
static bool trust_sec(const aln *a, int64_t sections, lam_alignment *out)
{
    const int64_t base = out->images->section > 0, count = out->images[out->count - 1].section + 1 - base;
    if ((double)count != (a->raw_size[2] > 0 ? a->raw_size[2] : (double)sections))
        return false;
    if (count > out->raw_count)
        lam_notice(a->notices, "%s: has no row for %" PRId64 " of the sections, which are left out", a->path,
                   count - out->count);
    out->raw_count = count;
    for (int64_t i = 0; i < out->count; i++)
        out->images[i].raw_section = out->images[i].section - base;
    return true;
}

/* Versions count SEC from 0 or from 1, and the oldest count only the images that are left. */
static lam_status number_sections(const aln *a, int64_t sections, lam_alignment *out, lam_error *err)
{
    out->raw_count = out->count + a->dark_count;
    bool *is_dark = malloc(out->raw_count);
    if (!is_dark)
        return lam_fail_memory(err, "the alignment");
    const bool is_whole = fill_gaps(a, out, 0, is_dark) || fill_gaps(a, out, 1, is_dark) ||
                          trust_sec(a, sections, out) ||
                          ((double)out->raw_count >= a->raw_size[2] && fill_gaps(a, out, -1, is_dark));
    free(is_dark);

    const bool is_raw = sections != out->count;
    if (is_raw && !(is_whole && sections == out->raw_count))
        return lam_fail(
            err, LAM_ERR_USAGE,
            "%s: its %" PRId64 " rows and %" PRId64 " dark frames do not account for the stack's %" PRId64
            " sections; give the stack that was aligned, and a DarkFrame line for each row removed",
            a->path, out->count, a->dark_count, sections);
    for (int64_t i = 0; i < out->count; i++) {
        lam_aligned *image = &out->images[i];
        image->raw_section = is_whole ? image->raw_section : i;
        image->section = is_raw ? image->raw_section : i;
    }
    out->raw_count = is_whole ? out->raw_count : out->count;
    return LAM_OK;
}

static lam_status read_aln(aln *a, const lam_file *file, lam_sheet *sheet, lam_alignment *out, lam_error *err)
{
    char *text;
    LAM_TRY(lam_text_file_read(file, &text, err));
    const lam_status status = read_comments(a, text, err);
    free(text);
    LAM_TRY(status);
    LAM_TRY(lam_sheet_read_text(sheet, file, a->notices, err));
    out->columns = a->raw_size[0];
    out->rows = a->raw_size[1];
    return read_rows(a, sheet, out, err);
}

lam_status lam_alignment_read_aln(const char *path, int64_t sections, const lam_notices *notices,
                                  lam_alignment *out, lam_error *err)
{
    *out = (lam_alignment){0};
    lam_file file;
    LAM_TRY(lam_file_open(&file, path, err));
    aln a = {path, notices};
    lam_sheet sheet = {.name = path};
    lam_status status = read_aln(&a, &file, &sheet, out, err);
    if (!status)
        status = number_sections(&a, sections, out, err);
    lam_file_close(&file);
    lam_sheet_release(&sheet);
    free(a.darks);
    return finish(status, out);
}
