/* Which of a sheet's cells are the numbers that were asked for. */
#include "io/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/loan.h"
#include "io/numbers_sheet.h"
#include "io/reader.h"
#include "io/text_file.h"
#include "io/units.h"

enum {
    MAX_COLUMNS = 64, /* among which one is chosen */
    EVERY_CELL = -1,  /* in place of a column */
};

static lam_status read_sheet(const char *name, const lam_notices *notices, lam_sheet *sheet, lam_error *err)
{
    *sheet = (lam_sheet){.name = name};
    const lam_loan *loan = lam_loan_find(name);
    if (loan)
        return lam_sheet_read_array(sheet, &loan->array, err);
    lam_path path;
    lam_file file;
    LAM_TRY(lam_path_split(name, &path, err));
    LAM_TRY(lam_file_open(&file, path.file, err));
    char head[sizeof LAM_NPY_SIGNATURE] = "";
    lam_read_fully(file.fd, 0, sizeof head - 1, head);
    const lam_status status =
        path.dataset || lam_hdf5_recognise(&file) ? lam_sheet_read_hdf5(sheet, &path, err)
        : !strcmp(head, LAM_NPY_SIGNATURE)        ? lam_sheet_read_npy(sheet, &file, err)
                                                  : lam_sheet_read_text(sheet, &file, notices, err);
    lam_file_close(&file);
    return status;
}

static double value_at(const lam_sheet *sheet, int64_t row, int64_t column)
{
    return lam_sheet_cell(sheet, sheet->rows[row], column).value;
}

/* What a column holds, leaving aside the cells that are not numbers. */
struct column {
    bool has_numbers; /* in half of the rows or more */
    bool is_constant;
    bool counts;      /* 0, 1, 2, ... or 1, 2, 3, ... */
    bool is_integral; /* as it is written */
    bool is_sweep;    /* it covers half a turn or a whole one, in degrees */
};

static struct column survey(const lam_sheet *sheet, int64_t index)
{
    const double first = value_at(sheet, 0, index);
    struct column column = {.counts = first == 0 || first == 1, .is_integral = true};
    double least = INFINITY, most = -INFINITY;
    int64_t count = 0;
    for (int64_t row = 0; row < sheet->row_count; row++) {
        const lam_cell cell = lam_sheet_cell(sheet, sheet->rows[row], index);
        if (isnan(cell.value))
            continue;
        count++;
        least = fmin(least, cell.value);
        most = fmax(most, cell.value);
        column.counts &= cell.value == first + (double)row;
        column.is_integral &= cell.text && !strpbrk(cell.text, ".,eE");
    }
    column.has_numbers = 2 * count >= sheet->row_count;
    column.is_constant = least == most;
    const double span = most - least, step = span / (double)lam_max(1, count - 1);
    column.is_sweep = fmin(fabs(span + step / 2 - 180), fabs(span + step / 2 - 360)) <= step;
    return column;
}

/* Whether the numbers run on from line to line in like steps, as a list that was wrapped does. */
static bool is_wrapped(const lam_sheet *sheet)
{
    double previous = value_at(sheet, 0, 0);
    const double step = value_at(sheet, 0, 1) - previous;
    for (int64_t row = 0; row < sheet->row_count; row++) {
        for (int64_t column = row == 0; column < sheet->rows[row].count; column++) {
            const double value = value_at(sheet, row, column), ratio = (value - previous) / step;
            if (!(ratio > 0.75 && ratio < 1.25))
                return false;
            previous = value;
        }
    }
    return true;
}

/* The most cells that half of the rows have. */
static int64_t usual_width(const lam_sheet *sheet)
{
    int64_t tally[MAX_COLUMNS + 1] = {0}, width = MAX_COLUMNS;
    for (int64_t row = 0; row < sheet->row_count; row++)
        tally[lam_min(sheet->rows[row].count, MAX_COLUMNS)]++;
    for (int64_t rows = tally[width]; 2 * rows < sheet->row_count;)
        rows += tally[--width];
    return width;
}

/* Whether each cell of the heading stands above its column. Words with blanks between them may be a title,
 * and a column that numbers the rows may have no heading. */
static bool has_column_names(const lam_sheet *sheet)
{
    const lam_sheet_row heading = sheet->heading;
    const int64_t width = usual_width(sheet);
    for (int64_t i = 0; heading.is_spaced && i < heading.count; i++)
        if (heading.count != width ||
            lam_text_has_word(lam_sheet_cell(sheet, heading, i).text, "list of for in the"))
            return false;
    return heading.count >= width || !survey(sheet, 0).counts;
}

static const char *heading_of(const lam_sheet *sheet, int64_t column)
{
    return lam_sheet_cell(sheet, sheet->heading, column).text;
}

static int64_t choose_angle_column(const lam_sheet *sheet, const lam_notices *notices)
{
    struct column columns[MAX_COLUMNS];
    int64_t best[2] = {0, -1}; /* the first two of the highest merit */
    int most = 0;
    const int64_t width = usual_width(sheet);
    const bool has_names = has_column_names(sheet);
    for (int64_t i = 0; i < width; i++) {
        columns[i] = survey(sheet, i);
        const bool is_named = has_names && lam_text_has_word(heading_of(sheet, i), LAM_ANGLE_WORDS);
        const int merit = columns[i].has_numbers ? 1 + !columns[i].is_constant + 2 * is_named : 0;
        if (merit > most) {
            best[0] = i;
            best[1] = -1;
            most = merit;
        } else if (merit == most && merit && best[1] < 0) {
            best[1] = i;
        }
    }
    if (best[1] < 0)
        return best[0];

    /* 0, 1, 2, ... may number the views, or be angles a degree apart. */
    const struct column first = columns[best[0]], second = columns[best[1]];
    const bool is_second = first.counts && !second.counts &&
                           (first.is_sweep != second.is_sweep ? second.is_sweep : first.is_integral);
    lam_notice(notices,
               "%s: the angles are taken from column %" PRId64 ", not %" PRId64
               "; to choose, head only one column \"angle\" in a first line",
               sheet->name, best[is_second] + 1, best[!is_second] + 1);
    return best[is_second];
}

static lam_status fail_cell(const lam_sheet *sheet, lam_sheet_row row, int64_t column, lam_error *err)
{
    const char *text = lam_sheet_cell(sheet, row, column).text;
    if (!text)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: row %" PRId64 " has a value that is not finite; correct it",
                        sheet->name, row.line);
    if (!*text && row.count > column)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: line %" PRId64 ": column %" PRId64 " is empty; fill it in",
                        sheet->name, row.line, column + 1);
    if (!*text && row.count && !isnan(lam_sheet_cell(sheet, row, 0).value))
        return lam_fail(err, LAM_ERR_FORMAT, "%s: line %" PRId64 " has no column %" PRId64 "; complete it",
                        sheet->name, row.line, column + 1);
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: line %" PRId64 ": \"%.40s\" is not a number; correct it, or start the line with #",
                    sheet->name, row.line, *text ? text : lam_sheet_cell(sheet, row, 0).text);
}

/* Takes `width` cells from each row, from `column` on. `rows` then counts the values. */
static lam_status take(const lam_sheet *sheet, int64_t column, int64_t width, bool allows_gaps,
                       lam_numbers *out, lam_error *err)
{
    out->values = calloc(sheet->cell_count, sizeof *out->values);
    if (!out->values)
        return lam_fail_memory(err, "a table");
    int64_t point_line = 0, comma_line = 0;
    for (const lam_sheet_row *row = sheet->rows; row < sheet->rows + sheet->row_count; row++) {
        const lam_cell first = lam_sheet_cell(sheet, *row, 0); /* as in a last line "Total" */
        if (first.text && *first.text && isnan(first.value) && !isnan(value_at(sheet, 0, 0)))
            return fail_cell(sheet, *row, 0, err);
        const int64_t end = column == EVERY_CELL ? row->count : column + width;
        for (int64_t i = lam_max(column, 0); i < end; i++) {
            const lam_cell cell = lam_sheet_cell(sheet, *row, i);
            if (isnan(cell.value) && (cell.text || !allows_gaps))
                return fail_cell(sheet, *row, i, err);
            point_line = !point_line && cell.text && strchr(cell.text, '.') ? row->line : point_line;
            comma_line = !comma_line && cell.text && strchr(cell.text, ',') ? row->line : comma_line;
            out->values[out->rows++] = cell.value;
        }
    }
    if (point_line && comma_line)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: line %" PRId64 " has a comma in a number and line %" PRId64
                        " a point, so one may mark thousands; write decimal points only",
                        sheet->name, comma_line, point_line);
    return LAM_OK;
}

static lam_status convert_to_degrees(const lam_sheet *sheet, const char *units, const lam_notices *notices,
                                     lam_numbers *angles, lam_error *err)
{
    const double factor = lam_unit_degrees(units);
    if (sheet->units[0] && !factor && lam_unit_angstrom(units, strlen(units)))
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds lengths, in %s; name the angles with --angles",
                        sheet->name, units);
    double least = INFINITY, most = -INFINITY;
    for (double *angle = angles->values; angle < angles->values + angles->rows; angle++) {
        *angle *= factor ? factor : 1;
        if (fabs(*angle) > 1e9)
            return lam_fail(err, LAM_ERR_FORMAT, "%s: %g is no angle; check the file", sheet->name, *angle);
        least = fmin(least, *angle);
        most = fmax(most, *angle);
    }
    if (most > least && most - least < 6.6 && angles->rows > 2)
        lam_notice(notices,
                   "%s: the angles run only from %g to %g and look like radians, but are read as degrees; "
                   "convert them if they are not",
                   sheet->name, least, most);
    if (factor > 1 && most - least > 5000)
        lam_notice(notices, "%s: the angles are said to be radians and read as such, but look like degrees",
                   sheet->name);
    return LAM_OK;
}

static lam_status take_angles(const lam_sheet *sheet, bool allows_gaps, const lam_notices *notices,
                              lam_numbers *out, lam_error *err)
{
    const bool is_list = sheet->row_count == 1 || (sheet->rows[0].count > 1 && is_wrapped(sheet));
    const int64_t column = is_list ? EVERY_CELL : choose_angle_column(sheet, notices);
    const bool is_alone = is_list || usual_width(sheet) == 1;
    /* In a plain list, "1,5" or "1 5" among whole lines is a slip, not an extra column. */
    for (int64_t i = 0; is_alone && !is_list && i < sheet->row_count; i++)
        if (!isnan(value_at(sheet, i, 1)))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: line %" PRId64 " has more numbers than the others; write one angle a line, "
                            "with a decimal point",
                            sheet->name, sheet->rows[i].line);
    LAM_TRY(take(sheet, column, 1, allows_gaps, out, err));

    char units[200];
    lam_format(units, sizeof units, "%s", sheet->units);
    for (int64_t i = 0; i < sheet->heading.count; i++)
        if (is_alone || (i == column && has_column_names(sheet)))
            lam_append(units, sizeof units, " %s", heading_of(sheet, i));
    return convert_to_degrees(sheet, units, notices, out, err);
}

static lam_status take_rows(const lam_sheet *sheet, int width, lam_numbers *out, lam_error *err)
{
    if (sheet->row_count == 1 && sheet->rows[0].count % width == 0)
        return take(sheet, EVERY_CELL, 0, false, out, err);
    /* Labels may stand on either side, and a count in front. */
    int64_t first = 0, end = usual_width(sheet);
    while (end - first > width && !survey(sheet, end - 1).has_numbers)
        end--;
    while (end - first > width && (!survey(sheet, first).has_numbers || survey(sheet, first).counts))
        first++;
    for (int64_t i = 0; i < sheet->row_count; i++) {
        const lam_sheet_row row = sheet->rows[i];
        const bool is_odd = row.count < end || !isnan(value_at(sheet, i, end));
        if (end - first != width || (is_odd && !isnan(value_at(sheet, i, first))))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: %s %" PRId64 " has %" PRId64
                            " columns; give %d numbers in each, and no others",
                            sheet->name, sheet->text ? "line" : "row", row.line, row.count, width);
    }
    return take(sheet, first, width, false, out, err);
}

static lam_status finish(lam_sheet *sheet, lam_status status, lam_numbers *out)
{
    lam_sheet_release(sheet);
    if (status) {
        free(out->values);
        *out = (lam_numbers){0};
    }
    return status;
}

static lam_status read_angles(const char *path, bool allows_gaps, const lam_notices *notices,
                              lam_numbers *out, lam_error *err)
{
    *out = (lam_numbers){0};
    lam_sheet sheet;
    const lam_status status = read_sheet(path, notices, &sheet, err);
    return finish(&sheet, status ? status : take_angles(&sheet, allows_gaps, notices, out, err), out);
}

lam_status lam_numbers_read_angles(const char *path, const lam_notices *notices, lam_numbers *out,
                                   lam_error *err)
{
    return read_angles(path, false, notices, out, err);
}

lam_status lam_numbers_read_frame_angles(const char *path, const lam_notices *notices, lam_numbers *out,
                                         lam_error *err)
{
    return read_angles(path, true, notices, out, err);
}

static lam_status read_rows(const char *path, int *width, lam_numbers *out, lam_error *err)
{
    *out = (lam_numbers){0};
    lam_sheet sheet;
    lam_status status = read_sheet(path, &(lam_notices){0}, &sheet, err);
    if (!status) {
        *width = *width ? *width : (int)lam_max(usual_width(&sheet), 1);
        status = take_rows(&sheet, *width, out, err);
        out->rows /= *width;
    }
    return finish(&sheet, status, out);
}

lam_status lam_numbers_read_rows(const char *path, int width, lam_numbers *out, lam_error *err)
{
    return read_rows(path, &width, out, err);
}

lam_status lam_numbers_read_table(const char *path, lam_numbers *out, int *width, lam_error *err)
{
    *width = 0;
    return read_rows(path, width, out, err);
}
