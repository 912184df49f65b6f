#include "io/mdoc.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/text_file.h"

#define DIGITS "0123456789"
#define ANGSTROM_PER_MICRON 1e4

enum {
    ANGLE,
    DOSE,
    PRIOR_DOSE,
    DEFOCUS,
    PIXEL,
    VOLTAGE,
    KEYS,
    TIME = KEYS,
    INDEX,
    VALUES,
};

static const char *const key_names[KEYS] = {"TiltAngle",     "ExposureDose", "PriorRecordDose",
                                            "TargetDefocus", "PixelSpacing", "Voltage"};

typedef struct section {
    double values[VALUES], rank;
    const char *movie;
    int64_t line, place;
    bool is_frame_set;
} section;

typedef struct parser {
    const char *path;
    lam_mdoc *mdoc;
    section head, other, *current; /* what stands before any section, and in one of another kind */
    section *sections;
    int64_t count, line;
} parser;

/* ---- Lines ---- */

/* Takes the next word off `text`, as a number. */
static double take_number(char **text)
{
    char *word = *text + strspn(*text, " \t="), *end = word + strcspn(word, " \t]");
    *text = end + (*end != '\0');
    end[end > word && end[-1] == ',' ? -1 : 0] = '\0';
    return lam_text_number(word);
}

/* A number that rises with "30-Nov-15 15:21:38", whose year may have four digits; else NaN. */
static double parse_time(const char *text)
{
    static const char *const months[] = {"jan", "feb", "mar", "apr", "may", "jun",
                                         "jul", "aug", "sep", "oct", "nov", "dec"};
    char *at;
    const double day = (double)strtol(text, &at, 10);
    int month = 0;
    while (*at && month < 12 && !lam_text_starts_with(at + 1, months[month]))
        month++;
    double fields[4]; /* year, hour, minute, second */
    for (int i = 0; i < 4; i++) {
        at += strcspn(at, DIGITS);
        fields[i] = *at && month < 12 ? (double)strtol(at, &at, 10) : NAN;
    }
    return ((((fmod(fields[0], 100) * 12 + month) * 32 + day) * 24 + fields[1]) * 60 + fields[2]) * 60 +
           fields[3];
}

static void read_title(lam_mdoc *mdoc, char *title)
{
    for (; *title; title++)
        if (lam_text_starts_with(title, "Tilt axis angle") || lam_text_starts_with(title, "TiltAxisAngle")) {
            title += strcspn(title, "=");
            mdoc->axis_deg = take_number(&title);
            return;
        }
}

static lam_status fail_value(const parser *p, const char *key, lam_error *err)
{
    return lam_fail(err, LAM_ERR_FORMAT, "%s: line %" PRId64 ": %s is not followed by one number; correct it",
                    p->path, p->line, key);
}

static section blank_section(int64_t line)
{
    section s = {.line = line};
    for (int i = 0; i < VALUES; i++)
        s.values[i] = NAN;
    return s;
}

static lam_status open_section(parser *p, const char *kind, char *value, lam_error *err)
{
    p->current = &p->other;
    p->other = blank_section(p->line);
    if (!lam_text_equals(kind, "ZValue") && !lam_text_equals(kind, "FrameSet"))
        return LAM_OK;
    section *sections = lam_grow(p->sections, p->count, sizeof *sections);
    if (!sections)
        return lam_fail_memory(err, "a tilt series' records");
    p->sections = sections;
    p->current = &sections[p->count++];
    *p->current = p->other;
    p->current->is_frame_set = lam_text_equals(kind, "FrameSet");
    p->current->values[INDEX] = take_number(&value);
    return isnan(p->current->values[INDEX]) ? fail_value(p, kind, err) : LAM_OK;
}

static lam_status read_value(parser *p, const char *key, char *value, lam_error *err)
{
    section *s = p->current;
    if (lam_text_equals(key, "DateTime")) {
        s->values[TIME] = parse_time(value);
    } else if (lam_text_equals(key, "SubFramePath")) {
        for (size_t folder; value[folder = strcspn(value, "/\\")];)
            value += folder + 1;
        s->movie = *value ? value : NULL;
    } else if (lam_text_equals(key, "ImageSize")) {
        p->mdoc->columns = take_number(&value);
        p->mdoc->rows = take_number(&value);
    }
    for (int i = 0; i < KEYS; i++) {
        if (!lam_text_equals(key, key_names[i]))
            continue;
        if (i == ANGLE && !isnan(s->values[i]))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: line %" PRId64 " is a second TiltAngle; put a line [ZValue = N] before it",
                            p->path, p->line);
        s->values[i] = lam_text_number(value);
        /* Acquisition programs write nothing, or NaN, for what they do not know. */
        if (isnan(s->values[i]) && (i == ANGLE || (*value && !lam_text_equals(value, "nan"))))
            return fail_value(p, key_names[i], err);
    }
    return LAM_OK;
}

static lam_status read_line(parser *p, char *line, lam_error *err)
{
    char *key = lam_text_trim(strsep(&line, "="));
    if (!line)
        return LAM_OK;
    const bool is_section = *key == '[';
    key = lam_text_trim(key + is_section);
    if (lam_text_equals(key, "T")) {
        read_title(p->mdoc, line);
        return LAM_OK;
    }
    return is_section ? open_section(p, key, line, err) : read_value(p, key, lam_text_unquote(line), err);
}

/* ---- Tilts ---- */

static int compare_sections(const void *left, const void *right)
{
    const section *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return a->place != b->place ? (a->place > b->place) - (a->place < b->place)
                                : (a->line > b->line) - (a->line < b->line);
}

static void sort_by(parser *p, int value)
{
    for (int64_t i = 0; i < p->count; i++)
        p->sections[i].rank = p->sections[i].values[value];
    qsort(p->sections, p->count, sizeof *p->sections, compare_sections);
}

/* Whether every section has the value, and not all as the zero that stands for unknown. */
static bool is_known(const parser *p, int value)
{
    bool is_positive = false;
    for (int64_t i = 0; i < p->count; i++) {
        if (!(p->sections[i].values[value] >= 0))
            return false;
        is_positive |= p->sections[i].values[value] > 0;
    }
    return is_positive;
}

static double find_positive(const parser *p, int value)
{
    double found = p->head.values[value];
    for (int64_t i = 0; i < p->count && !(found > 0); i++)
        found = p->sections[i].values[value];
    return found > 0 ? found : NAN;
}

/* A FrameSet is a tilt only in a file that has no other kind. */
static void drop_frame_sets(parser *p)
{
    int64_t count = 0;
    for (int64_t i = 0; i < p->count; i++)
        if (!p->sections[i].is_frame_set)
            p->sections[count++] = p->sections[i];
    p->count = count > 0 ? count : p->count;
}

static lam_status list_tilts(parser *p, lam_error *err)
{
    lam_mdoc *mdoc = p->mdoc;
    if (p->count <= 0)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: has no [ZValue = N] section, so is no .mdoc; check the name", p->path);
    mdoc->pixel_angstrom = find_positive(p, PIXEL);
    mdoc->voltage_kv = find_positive(p, VOLTAGE);
    drop_frame_sets(p);
    sort_by(p, INDEX);
    for (int64_t i = 0; i < p->count; i++) {
        p->sections[i].place = i;
        if (!(fabs(p->sections[i].values[ANGLE]) <= 360))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: the section at line %" PRId64
                            " has no TiltAngle in degrees; check that the file is whole",
                            p->path, p->sections[i].line);
    }
    mdoc->tilts = calloc(p->count, sizeof *mdoc->tilts);
    if (!mdoc->tilts)
        return lam_fail_memory(err, "a tilt series' records");
    mdoc->count = p->count;

    const bool has_doses = is_known(p, DOSE), has_priors = is_known(p, PRIOR_DOSE);
    sort_by(p, has_priors ? PRIOR_DOSE : is_known(p, TIME) ? TIME : INDEX);
    double sum = has_doses ? 0 : NAN;
    for (int64_t i = 0; i < p->count; i++) {
        const double *values = p->sections[i].values;
        mdoc->tilts[p->sections[i].place] = (lam_mdoc_tilt){
            .angle_deg = values[ANGLE],
            .order = i,
            .dose = has_doses ? values[DOSE] : NAN,
            .prior_dose = has_doses && has_priors ? values[PRIOR_DOSE] : sum,
            .defocus_angstrom = -values[DEFOCUS] * ANGSTROM_PER_MICRON,
            .movie = p->sections[i].movie,
        };
        sum += values[DOSE];
    }
    return LAM_OK;
}

lam_status lam_mdoc_read(const char *path, lam_mdoc *mdoc, lam_error *err)
{
    *mdoc = (lam_mdoc){.columns = NAN, .rows = NAN, .axis_deg = NAN};
    lam_file file;
    LAM_TRY(lam_file_open(&file, path, err));
    lam_status status = lam_text_file_read(&file, &mdoc->text, err);
    lam_file_close(&file);

    parser p = {path, mdoc, blank_section(0), .current = &p.head, .line = 1};
    for (char *rest = mdoc->text; rest && !status; p.line++)
        status = read_line(&p, strsep(&rest, "\n"), err);
    if (!status)
        status = list_tilts(&p, err);
    free(p.sections);
    return status;
}

void lam_mdoc_release(lam_mdoc *mdoc)
{
    free(mdoc->tilts);
    free(mdoc->text);
    *mdoc = (lam_mdoc){0};
}
