/* Text comes in two kinds. In a table, a line is a row, and may have words in it. In what Python or MATLAB
 * print, brackets make the rows, and lines end anywhere. */
#include "io/numbers_sheet.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/text_file.h"

#define DIGITS "0123456789"
#define NUMBER_START DIGITS "+-."

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Undoes what word processors, and those who type degree signs, do to plain text. */
static void simplify(char *text)
{
    static const char *const swaps[][2] = {
        {"\u2212", "-"}, {"\u2013", "-"}, {"\u2010", "-"},  {"\u2011", "-"},  {"\u00a0", " "},
        {"\u202f", " "}, {"\u2009", " "}, {"\u201c", "\""}, {"\u201d", "\""}, {"\u2018", "'"},
        {"\u2019", "'"}, {"\u00b0", ""},  {"\u00ba", ""},   {"\u200b", ""},   {"\ufeff", ""},
        {"\xb0", ""},    {"\xa0", " "},   {"\x96", "-"},
    };
    char *to = text;
    for (const char *from = text; *from;) {
        if (!strncmp(from, "\xef\xbc", 2) && (from[2] & 0xe0) == 0x80) { /* full-width digits and signs */
            *to++ = (char)(' ' + (from[2] & 31));
            from += 3;
            continue;
        }
        /* The single bytes are Windows' own, unless they continue a character of UTF-8. */
        const bool continues = (*from & 0xc0) == 0x80 && to > text && to[-1] & 0x80;
        int i = *from & 0x80 && !continues ? 0 : LAM_COUNT(swaps);
        while (i < LAM_COUNT(swaps) && strncmp(from, swaps[i][0], strlen(swaps[i][0])) != 0)
            i++;
        if (i == LAM_COUNT(swaps)) {
            *to++ = *from++;
            continue;
        }
        from += strlen(swaps[i][0]);
        if (*swaps[i][1])
            *to++ = *swaps[i][1];
    }
    *to = '\0';
}

/* What follows the mark, if the whole line is a comment. A spreadsheet's "#N/A" is a value gone wrong. */
static char *comment_in(char *line)
{
    line += strspn(line, " \t");
    const bool is_comment =
        (is_among(*line, "#%!`") || !strncmp(line, "//", 2)) &&
        !(*line == '#' && is_among(line[strcspn(line, "/! \t\n")], "/!") && line[1] != '!');
    return is_comment ? line + strspn(line, "#%!/") : NULL;
}

static void cut_trailing_comment(char *line)
{
    for (char *at = line; *at; at++)
        if (at > line && (*at == '#' || (is_among(at[-1], " \t") && is_among(*at, "%/"))) && comment_in(at))
            memset(at, ' ', strlen(at));
}

static bool add_cell(lam_sheet *sheet, lam_sheet_row *row, char *text)
{
    lam_cell *cells = lam_grow(sheet->cells, sheet->cell_count, sizeof *cells);
    if (!cells)
        return false;
    sheet->cells = cells;
    text = lam_text_unquote(text);
    char *unit = text + strspn(text, NUMBER_START ",eE ");
    if (is_among(*text, NUMBER_START) && lam_text_starts_with(unit, "deg") && !strpbrk(unit, DIGITS)) {
        *unit = '\0';
        lam_text_trim(text);
    }
    cells[sheet->cell_count++] = (lam_cell){lam_text_number(text), text};
    row->count++;
    return true;
}

/* Keeps the row, less the empty cells at its end, unless that leaves nothing. */
static bool add_row(lam_sheet *sheet, lam_sheet_row row)
{
    while (row.count && !*sheet->cells[row.first + row.count - 1].text)
        row.count--;
    if (!row.count)
        return true;
    lam_sheet_row *rows = lam_grow(sheet->rows, sheet->row_count, sizeof *rows);
    if (rows) {
        sheet->rows = rows;
        rows[sheet->row_count++] = row;
    }
    return rows != NULL;
}

lam_cell lam_sheet_cell(const lam_sheet *sheet, lam_sheet_row row, int64_t column)
{
    return column >= 0 && column < row.count ? sheet->cells[row.first + column] : (lam_cell){NAN, ""};
}

/* Blanks what Python prints around numbers: "array(", "np.float64(1.5)", "dtype=float32". */
static void blank_python(char *text)
{
    static const char *const name = "abcdefghijklmnopqrstuvwxyz." DIGITS;
    for (char *at = text; *at;) {
        size_t length = *at >= 'a' && *at <= 'z' ? strspn(at, name) : 0;
        if (length == 5 && !strncmp(at, "dtype=", 6)) {
            memset(at, ' ', length += 1 + strspn(at + 6, name));
        } else if (length && at[length] == '(') {
            char *end = at + length + 1 + strspn(at + length + 1, NUMBER_START "e");
            memset(at, ' ', length + 1);
            if (*end == ')')
                *end = ' ';
        }
        at += length ? length : 1;
    }
}

/* Where the brackets open, if the numbers stand in any. Alone in parentheses, a number is an accountant's
 * negative one. */
static char *find_brackets(char *text)
{
    for (char *line = text; *line; line += strcspn(line, "\n"), line += *line != 0) {
        char *open = line + strcspn(line, "[(\n");
        if (comment_in(line))
            continue;
        if (is_among(line[strspn(line, " \t")], NUMBER_START))
            return NULL;
        if (!is_among(*open, "[("))
            continue;
        const char *first = open + strspn(open, "[( \t\n'\"");
        const bool has_numbers =
            is_among(*first, NUMBER_START) || !strncmp(first, "np.", 3) || !strncmp(first, "array(", 6);
        const bool is_assigned = open == line + strspn(line, " \t") || open[1] == '[' ||
                                 strcspn(line, "=:") < (size_t)(open - line);
        if (has_numbers && is_assigned && (*open == '[' || first[strcspn(first, ",)")] == ','))
            return open;
    }
    return NULL;
}

static lam_status read_brackets(lam_sheet *sheet, char *open, lam_error *err)
{
    lam_sheet_row row = {.line = 1};
    for (const char *at = sheet->text; at < open; at++)
        row.line += *at == '\n';
    blank_python(open);
    for (int64_t line = row.line; open; line++) {
        char *rest = strsep(&open, "\n");
        cut_trailing_comment(rest);
        for (char end = comment_in(rest) ? '\0' : ' '; end;) {
            char *word = rest;
            rest += strcspn(rest, " \t,;[](){}");
            end = *rest;
            *rest++ = '\0';
            if (*word && !add_cell(sheet, &row, word))
                return lam_fail_memory(err, "a table");
            if (*word && isnan(sheet->cells[sheet->cell_count - 1].value))
                return lam_fail(err, LAM_ERR_FORMAT, "%s: line %" PRId64 ": \"%.40s\" is not a number; %s",
                                sheet->name, line, word,
                                strcmp(word, "...") ? "correct it" : "save the array instead of printing it");
            row.line = *word && row.count == 1 ? line : row.line;
            if (!is_among(end, "])") && (end || open))
                continue;
            if (!add_row(sheet, row))
                return lam_fail_memory(err, "a table");
            row = (lam_sheet_row){sheet->cell_count};
        }
    }
    return add_row(sheet, row) ? LAM_OK : lam_fail_memory(err, "a table");
}

/* What lines such as "1,5" show, which could be one number or two. */
struct commas {
    int64_t first_line; /* with one */
    size_t digits;      /* after it */
    bool are_separators, are_decimal, differ_in_digits, end_in_zero;
};

static void weigh_commas(struct commas *commas, const char *text, size_t length, int64_t line)
{
    int count = 0, words = 0;
    for (const char *word = text + strspn(text, " "); word < text + length;
         word += strspn(word, " "), words++) {
        const size_t whole = strspn(word, DIGITS "+-"), all = strcspn(word, " \n");
        const char *fraction = word + whole + 1;
        const size_t digits = word[whole] == ',' ? strspn(fraction, DIGITS) : 0;
        if (whole && digits) {
            const size_t exponent = strspn(fraction + digits, DIGITS "+-eE");
            commas->are_separators |= whole + 1 + digits + exponent != all;
            commas->are_decimal |= exponent || (digits > 1 && *fraction == '0');
            commas->differ_in_digits |= commas->first_line && digits != commas->digits;
            commas->end_in_zero |= digits > 1 && fraction[digits - 1] == '0';
            commas->first_line = commas->first_line ? commas->first_line : line;
            commas->digits = digits;
            count++;
        } else {
            commas->are_separators |= memchr(word, ',', all) || memchr(word, '.', all);
        }
        word += all;
    }
    commas->are_decimal |= words > 1 || words > count;
}

/* Only for lines with no semicolon, tab or quote: between those, a comma is always decimal. */
static lam_status choose_comma(const lam_sheet *sheet, bool *is_decimal, lam_error *err)
{
    struct commas commas = {0};
    char heading[200] = "";
    int64_t number = 1;
    for (const char *line = sheet->text; *line; line += strcspn(line, "\n"), line += *line != 0, number++) {
        const size_t length = strcspn(line, "\n");
        if (strspn(line, NUMBER_START ",eE ") == length && strcspn(line, DIGITS) < length)
            weigh_commas(&commas, line, length, number);
        else if (!commas.first_line && strspn(line, ", \t") < length)
            lam_format(heading, sizeof heading, "%.*s", (int)lam_min(length, sizeof heading), line);
    }
    /* Decimals have as many digits each, or else no zeros at their ends. */
    const bool has_integers = commas.differ_in_digits && commas.end_in_zero && !commas.are_decimal;
    *is_decimal = commas.first_line && !commas.are_separators && !has_integers &&
                  (commas.are_decimal || !strchr(heading, ','));
    if (!*is_decimal || commas.are_decimal || lam_text_has_word(heading, LAM_ANGLE_WORDS))
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: line %" PRId64 ": the comma could be a decimal comma or stand between two numbers; "
                    "write decimal points, or name the columns in a first line",
                    sheet->name, commas.first_line);
}

/* The first of `set` outside quotes, or the end. */
static char *find_unquoted(char *text, const char *set)
{
    for (bool is_quoted = false; *text && (is_quoted || !strchr(set, *text)); text++)
        is_quoted ^= *text == '"';
    return text;
}

static bool split_line(lam_sheet *sheet, char *text, bool is_comma_decimal, lam_sheet_row *row)
{
    *row = (lam_sheet_row){sheet->cell_count, 0, row->line};
    char *start = text + strspn(text, " \t"), *colon = start + strspn(start, DIGITS);
    if (colon > start && *colon == ':' && is_among(colon[1], " \t")) /* Nikon's "1: 0.5" */
        *colon = ' ';
    const char *tab = find_unquoted(start, "\t");
    const bool has_tabs = *tab && tab[strspn(tab, " \t")] && tab[-1] != ',';
    const char *between = *find_unquoted(text, ";")                        ? ";"
                          : *find_unquoted(text, "|")                      ? "|"
                          : has_tabs                                       ? "\t"
                          : !is_comma_decimal && *find_unquoted(text, ",") ? ","
                                                                           : " \t";
    const bool is_blank = row->is_spaced = *between == ' ';
    for (bool is_last = false; !is_last;) {
        text += is_blank ? strspn(text, between) : 0;
        char *end = find_unquoted(text, between);
        while (is_blank && *end && is_among(end[1], "([")) /* "Angle (deg)" */
            end = find_unquoted(end + 1, between);
        is_last = !*end;
        *end = '\0';
        if (!add_cell(sheet, row, text))
            return false;
        text = end + 1;
    }
    return true;
}

static int64_t count_numbers(const lam_sheet *sheet, lam_sheet_row row)
{
    int64_t count = 0;
    for (int64_t i = 0; i < row.count; i++)
        count += !isnan(lam_sheet_cell(sheet, row, i).value);
    return count;
}

static lam_status read_lines(lam_sheet *sheet, lam_error *err)
{
    bool is_comma_decimal, has_numbers = false;
    LAM_TRY(choose_comma(sheet, &is_comma_decimal, err));
    lam_sheet_row row = {.line = 1};
    for (char *rest = sheet->text; rest; row.line++) {
        char *line = strsep(&rest, "\n"), *comment = comment_in(line);
        if (comment && has_numbers)
            continue;
        if (!comment)
            cut_trailing_comment(line);
        if (!split_line(sheet, comment ? comment : line, is_comma_decimal, &row) ||
            (!comment && !add_row(sheet, row)))
            return lam_fail_memory(err, "a table");
        if (comment && !count_numbers(sheet, row) && *sheet->cells[row.first].text)
            sheet->heading = row; /* as numpy.savetxt() writes it */
        has_numbers |= !comment && count_numbers(sheet, row);
    }
    return LAM_OK;
}

/* The row after a heading of several columns, one of them for angles; or 0. A small table of another kind may
 * come before it, as in Nikon's _ctdata.txt. */
static int64_t find_named_start(const lam_sheet *sheet)
{
    for (int64_t i = 0; i < sheet->row_count / 2; i++) {
        const lam_sheet_row row = sheet->rows[i], next = sheet->rows[i + 1];
        if (row.count < 2 || row.count != next.count || count_numbers(sheet, row) ||
            !count_numbers(sheet, next) || row.count != sheet->rows[sheet->row_count - 1].count)
            continue;
        for (int64_t column = 0; column < row.count; column++)
            if (lam_text_has_word(lam_sheet_cell(sheet, row, column).text, LAM_ANGLE_WORDS))
                return i + 1;
    }
    return 0;
}

static bool is_failed_number(const char *text)
{
    return (is_among(*text, NUMBER_START "(") && strpbrk(text, DIGITS)) || *text == '#' ||
           lam_text_starts_with(text, "n/a") || lam_text_has_word(text, "nan inf na null none");
}

/* A title or a heading has words where the `usual` row has none. A row with one fault is neither. */
static bool is_heading(const lam_sheet *sheet, lam_sheet_row row, lam_sheet_row usual)
{
    const bool is_like = row.count == usual.count;
    if (!is_like && !count_numbers(sheet, row))
        return true;
    /* pandas heads its index with nothing, and its columns with 0, 1, 2, ... */
    if (is_like && 2 * count_numbers(sheet, row) > count_numbers(sheet, usual) &&
        (*lam_sheet_cell(sheet, row, 0).text || lam_sheet_cell(sheet, row, 1).value != 0))
        return false;
    for (int64_t column = 0; column < row.count; column++) {
        const lam_cell cell = lam_sheet_cell(sheet, row, column);
        const bool is_out_of_place =
            column < usual.count ? !isnan(lam_sheet_cell(sheet, usual, column).value) : *cell.text;
        if (isnan(cell.value) && is_out_of_place && !(is_like && is_failed_number(cell.text)))
            return true;
    }
    return false;
}

static void drop_headings(lam_sheet *sheet, const lam_notices *notices)
{
    int64_t start = find_named_start(sheet), last = sheet->row_count - 1;
    while (last > 0 && !count_numbers(sheet, sheet->rows[last]))
        last--;
    for (const bool is_named = start > 0; !is_named && start < last;) {
        if (!is_heading(sheet, sheet->rows[start], sheet->rows[last]))
            break;
        start++;
    }
    const lam_sheet_row heading = sheet->heading = start ? sheet->rows[start - 1] : sheet->heading;
    if (count_numbers(sheet, heading) && *lam_sheet_cell(sheet, heading, 0).text)
        lam_notice(notices, "%s: line %" PRId64 " has a number, but is taken for a title", sheet->name,
                   heading.line);
    sheet->row_count -= start;
    memmove(sheet->rows, sheet->rows + start, sheet->row_count * sizeof *sheet->rows);
}

lam_status lam_sheet_read_text(lam_sheet *sheet, const lam_file *file, const lam_notices *notices,
                               lam_error *err)
{
    LAM_TRY(lam_text_file_read(file, &sheet->text, err));
    simplify(sheet->text);
    char *open = find_brackets(sheet->text);
    LAM_TRY(open ? read_brackets(sheet, open, err) : read_lines(sheet, err));
    if (!sheet->row_count)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds no numbers; check the name", sheet->name);
    drop_headings(sheet, notices);
    return LAM_OK;
}

void lam_sheet_release(lam_sheet *sheet)
{
    free(sheet->cells);
    free(sheet->rows);
    free(sheet->text);
}
