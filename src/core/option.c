#include "core/option.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/json.h"

/* A field of any kind. Values are parsed here first, so that a failure leaves the field as it was. */
union value {
    bool flag;
    int64_t integer;
    double real;
    int choice;
    char *text;
    int64_t integers[3];
    double reals[3];
    lam_list list;
    lam_box box;
};

static const struct {
    const char *name;
    size_t size;
    const char *takes; /* for messages; the range follows */
} kinds[] = {
    [LAM_OPTION_FLAG] = {"flag", sizeof(bool), "true or false"},
    [LAM_OPTION_INTEGER] = {"integer", sizeof(int64_t), "a whole number"},
    [LAM_OPTION_REAL] = {"real", sizeof(double), "a number"},
    [LAM_OPTION_BYTES] = {"bytes", sizeof(int64_t), "a size such as 512M or 2G"},
    [LAM_OPTION_CHOICE] = {"choice", sizeof(int), ""},
    [LAM_OPTION_TEXT] = {"text", sizeof(char *), "a value that is not empty"},
    [LAM_OPTION_INTEGERS] = {"integers", sizeof(int64_t[3]), "one to three comma-separated whole numbers"},
    [LAM_OPTION_REALS] = {"reals", sizeof(double[3]), "one to three comma-separated numbers"},
    [LAM_OPTION_LIST] = {"list", sizeof(lam_list), "\"all\" or up to 64 comma-separated whole numbers"},
    [LAM_OPTION_BOX] = {"box", sizeof(lam_box), "X0:X1,Y0:Y1,Z0:Z1, whole numbers with 0 <= start < end"},
};

static bool is_automatic(const lam_option *option)
{
    return option->preset && strcmp(option->preset, "auto") == 0;
}

static bool has_min(const lam_option *option)
{
    return option->min > -0x1p62;
}

static bool has_max(const lam_option *option)
{
    return option->max != 0 && option->max < 0x1p62;
}

static bool has_range(const lam_option *option)
{
    return option->kind != LAM_OPTION_FLAG && option->kind != LAM_OPTION_CHOICE &&
           option->kind != LAM_OPTION_TEXT && option->kind != LAM_OPTION_BOX;
}

static bool is_in_range(const lam_option *option, double number)
{
    return (option->above_min ? number > option->min : number >= option->min) &&
           (option->max == 0 || number <= option->max);
}

static union value unset_value(const lam_option *option)
{
    union value value;
    memset(&value, 0, sizeof value);
    if (option->kind == LAM_OPTION_REAL || option->kind == LAM_OPTION_REALS)
        value.reals[0] = value.reals[1] = value.reals[2] = NAN;
    return value;
}

/* ---- Scanning: each function moves *at past what it takes, and past the blanks around it ---- */

static const char blanks[] = " \t\r\n";

static bool take(const char **at, char symbol)
{
    *at += strspn(*at, blanks);
    if (**at != symbol)
        return false;
    *at += symbol != '\0';
    return true;
}

static bool take_integer(const char **at, int64_t *number)
{
    char *end;
    errno = 0;
    const int64_t value = strtoll(*at, &end, 10);
    if (end == *at || errno)
        return false;
    *number = value;
    *at = end;
    return true;
}

static bool take_real(const char **at, double *number)
{
    const char *start = *at + strspn(*at, blanks);
    errno = 0;
    *number = lam_strtod(start, at);
    const bool is_decimal = strspn(start, "0123456789+-.eE") >= (size_t)(*at - start);
    const bool has_vanished = errno == ERANGE && *number == 0;
    return *at != start && is_decimal && !has_vanished && isfinite(*number);
}

static bool take_bytes(const char **at, int64_t *bytes)
{
    static const char upper[] = "KMGT", lower[] = "kmgt";
    double number;
    if (!take_real(at, &number))
        return false;
    for (int unit = 0; upper[unit]; unit++) {
        if (take(at, upper[unit]) || take(at, lower[unit])) {
            number = ldexp(number, 10 * (unit + 1));
            *at += **at == 'i' || **at == 'I';
            break;
        }
    }
    *at += strspn(*at, blanks);
    *at += **at == 'B' || **at == 'b';
    if (number < 0 || number >= 0x1p62)
        return false;
    *bytes = (int64_t)ceil(number);
    return true;
}

/* Returns how many were taken, or 0 for a fault. */
static int take_integers(const char **at, const lam_option *option, int64_t *numbers, int most)
{
    int count = 0;
    do {
        if (count == most || !take_integer(at, &numbers[count]) ||
            !is_in_range(option, (double)numbers[count]))
            return 0;
        count++;
    } while (take(at, ','));
    return count;
}

static bool take_reals(const char **at, const lam_option *option, double *numbers, int most)
{
    int count = 0;
    do {
        if (count == most || !take_real(at, &numbers[count]) || !is_in_range(option, numbers[count]))
            return false;
        count++;
    } while (take(at, ','));
    return true;
}

static bool take_list(const char **at, const lam_option *option, lam_list *list)
{
    if (strcmp(*at, "all") == 0) {
        *at += strlen(*at);
        list->count = -1;
        return true;
    }
    int64_t numbers[LAM_MAX_LIST];
    list->count = take_integers(at, option, numbers, LAM_MAX_LIST);
    for (int i = 0; i < list->count; i++) {
        if (numbers[i] < INT32_MIN || numbers[i] > INT32_MAX)
            return false;
        list->values[i] = (int)numbers[i];
    }
    return list->count > 0;
}

static bool take_box(const char **at, lam_box *box)
{
    *box = (lam_box){{0, 0, 0}, {INT64_MAX, INT64_MAX, INT64_MAX}};
    int axis = 0;
    do {
        if (axis == 3)
            return false;
        take_integer(at, &box->lo[axis]);
        if (!take(at, ':'))
            return false;
        take_integer(at, &box->hi[axis]);
        if (box->lo[axis] < 0 || box->lo[axis] >= box->hi[axis])
            return false;
        axis++;
    } while (take(at, ','));
    return true;
}

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], text) == 0)
            return i;
    return -1;
}

/* Text is left for the caller to copy. */
static bool parse(const lam_option *option, const char *text, union value *value)
{
    static const char *const truths[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    const char *at = text;
    switch (option->kind) {
    case LAM_OPTION_FLAG:
        value->flag = find_word(truths, text) % 2 == 1;
        return find_word(truths, text) >= 0;
    case LAM_OPTION_CHOICE:
        value->choice = find_word(option->choices, text);
        return value->choice >= 0;
    case LAM_OPTION_TEXT:
        return text[0] != '\0';
    case LAM_OPTION_INTEGER:
        return take_integers(&at, option, &value->integer, 1) && take(&at, '\0');
    case LAM_OPTION_INTEGERS:
        return take_integers(&at, option, value->integers, 3) && take(&at, '\0');
    case LAM_OPTION_REAL:
        return take_reals(&at, option, &value->real, 1) && take(&at, '\0');
    case LAM_OPTION_REALS:
        return take_reals(&at, option, value->reals, 3) && take(&at, '\0');
    case LAM_OPTION_BYTES:
        return take_bytes(&at, &value->integer) && is_in_range(option, (double)value->integer) &&
               take(&at, '\0');
    case LAM_OPTION_LIST:
        return take_list(&at, option, &value->list) && take(&at, '\0');
    case LAM_OPTION_BOX:
        return take_box(&at, &value->box) && take(&at, '\0');
    }
    return false;
}

/* ---- Setting ---- */

typedef struct phrase {
    char text[512];
} phrase;

static lam_label limit_label(const lam_option *option, double limit)
{
    if (option->kind == LAM_OPTION_BYTES)
        return lam_bytes_label((int64_t)limit);
    lam_label label;
    lam_format(label.text, sizeof label.text, "%.15g", limit);
    return label;
}

/* Such as "a whole number, at least 1 and at most 100". */
static phrase accepted_values(const lam_option *option)
{
    phrase p;
    lam_format(p.text, sizeof p.text, "%s", kinds[option->kind].takes);
    if (option->choices) {
        for (int i = 0; option->choices[i]; i++) {
            const char *joint = option->choices[i + 1] ? ", " : " or ";
            lam_append(p.text, sizeof p.text, "%s%s", i ? joint : "", option->choices[i]);
        }
        return p;
    }
    if (has_range(option) && has_min(option))
        lam_append(p.text, sizeof p.text, ", %s %s", option->above_min ? "above" : "at least",
                   limit_label(option, option->min).text);
    if (has_range(option) && has_max(option))
        lam_append(p.text, sizeof p.text, "%s at most %s", has_min(option) ? " and" : ",",
                   limit_label(option, option->max).text);
    if (is_automatic(option))
        lam_append(p.text, sizeof p.text, ", or \"auto\"");
    return p;
}

static lam_status set(const lam_option *option, void *values, const char *text, lam_error *err)
{
    void *field = (char *)values + option->offset;
    union value value = unset_value(option);

    if (!text && option->kind != LAM_OPTION_FLAG)
        return lam_fail(err, LAM_ERR_USAGE, "--%s needs a value: %s", option->name,
                        accepted_values(option).text);
    if (!text)
        text = "true";
    const bool unsets = option->kind != LAM_OPTION_CHOICE && is_automatic(option) && !strcmp(text, "auto");
    if (!unsets && !parse(option, text, &value))
        return lam_fail(err, LAM_ERR_USAGE, "--%s cannot be \"%s\"; it takes %s", option->name, text,
                        accepted_values(option).text);

    if (option->kind == LAM_OPTION_TEXT) {
        value.text = unsets ? NULL : strdup(text);
        if (!unsets && !value.text)
            return lam_fail_memory(err, "an option");
        free(*(char **)field);
        *(char **)field = value.text;
    } else {
        memcpy(field, &value, kinds[option->kind].size);
    }
    return LAM_OK;
}

void lam_options_init(const lam_option *table, void *values)
{
    for (const lam_option *option = table; option->name; option++) {
        const union value unset = unset_value(option);
        memcpy((char *)values + option->offset, &unset, kinds[option->kind].size);
        if (option->preset) {
            const lam_status status = set(option, values, option->preset, NULL);
            assert(status != LAM_ERR_USAGE);
        }
    }
}

lam_status lam_options_read_environment(const lam_option *table, void *values, uint64_t given, lam_error *err)
{
    for (int i = 0; table[i].name; i++) {
        const char *text = table[i].variable && !(given >> i & 1) ? getenv(table[i].variable) : NULL;
        const lam_status status = text && text[0] ? set(&table[i], values, text, err) : LAM_OK;
        if (status) {
            lam_error_prefix(err, "%s", table[i].variable);
            return status;
        }
    }
    return LAM_OK;
}

int lam_options_find(const lam_option *table, const char *name)
{
    for (int i = 0; table[i].name; i++)
        if (strcmp(table[i].name, name) == 0)
            return i;
    return -1;
}

lam_status lam_options_set(const lam_option *table, void *values, const char *owner, const char *name,
                           const char *text, lam_error *err)
{
    const int index = lam_options_find(table, name);
    if (index >= 0)
        return set(&table[index], values, text, err);

    phrase known = {""};
    for (int i = 0; table[i].name; i++)
        lam_append(known.text, sizeof known.text, "%s--%s", i ? ", " : "", table[i].name);
    return lam_fail(err, LAM_ERR_USAGE, "%s has no option --%s; it takes %s", owner, name,
                    known.text[0] ? known.text : "none");
}

bool lam_option_is_changed(const lam_option *option, const void *values)
{
    lam_option alone[2] = {*option};
    union value preset;
    alone->offset = 0;
    lam_options_init(alone, &preset);
    const bool is_changed =
        memcmp(&preset, (const char *)values + option->offset, kinds[option->kind].size) != 0;
    lam_options_release(alone, &preset);
    return is_changed;
}

void lam_options_release(const lam_option *table, void *values)
{
    for (const lam_option *option = table; option->name; option++) {
        if (option->kind == LAM_OPTION_TEXT) {
            char **field = (char **)((char *)values + option->offset);
            free(*field);
            *field = NULL;
        }
    }
}

/* ---- JSON ---- */

static bool is_unset(const lam_option *option, const void *field)
{
    if (option->kind == LAM_OPTION_REAL || option->kind == LAM_OPTION_REALS)
        return isnan(*(const double *)field);
    if (option->kind == LAM_OPTION_FLAG)
        return false;
    if (option->kind != LAM_OPTION_TEXT && option->preset && !is_automatic(option))
        return false;
    static const unsigned char zeros[sizeof(union value)];
    return memcmp(field, zeros, kinds[option->kind].size) == 0;
}

/* A whole number is reported as one. */
static json_t *choice_json(const char *choice)
{
    char *end;
    const long long number = strtoll(choice, &end, 10);
    return *end ? json_string(choice) : json_integer(number);
}

static json_t *value_json(const lam_option *option, const union value *value)
{
    json_t *list = NULL;
    switch (option->kind) {
    case LAM_OPTION_FLAG:
        return json_boolean(value->flag);
    case LAM_OPTION_INTEGER:
    case LAM_OPTION_BYTES:
        return json_integer(value->integer);
    case LAM_OPTION_REAL:
        return json_real(value->real);
    case LAM_OPTION_CHOICE:
        return choice_json(option->choices[value->choice]);
    case LAM_OPTION_TEXT:
        return lam_json_text(value->text);
    case LAM_OPTION_INTEGERS:
        list = json_array();
        for (int i = 0; i < (value->integers[2] ? 3 : value->integers[1] ? 2 : 1); i++)
            list = lam_json_append(list, json_integer(value->integers[i]));
        break;
    case LAM_OPTION_REALS:
        list = json_array();
        for (int i = 0; i < 3 && !isnan(value->reals[i]); i++)
            list = lam_json_append(list, json_real(value->reals[i]));
        break;
    case LAM_OPTION_LIST:
        list = value->list.count < 0 ? json_string("all") : json_array();
        for (int i = 0; i < value->list.count; i++)
            list = lam_json_append(list, json_integer(value->list.values[i]));
        break;
    case LAM_OPTION_BOX:
        list = json_array();
        for (int axis = 0; axis < 3; axis++) {
            json_t *end = value->box.hi[axis] == INT64_MAX ? json_null() : json_integer(value->box.hi[axis]);
            list = lam_json_append(list, json_pack("[Io]", (json_int_t)value->box.lo[axis], end));
        }
        break;
    }
    return list;
}

bool lam_options_report(const lam_option *table, const void *values, json_t *object)
{
    for (const lam_option *option = table; option->name; option++) {
        union value value = unset_value(option);
        memcpy(&value, (const char *)values + option->offset, kinds[option->kind].size);
        if (is_unset(option, &value))
            continue;
        char key[64];
        lam_format(key, sizeof key, "%s", option->name);
        for (char *dash = strchr(key, '-'); dash; dash = strchr(dash, '-'))
            *dash = '_';
        if (json_object_set_new(object, key, value_json(option, &value)))
            return false;
    }
    return true;
}

static json_t *describe(const lam_option *option)
{
    json_t *choices = option->choices ? json_array() : json_null();
    for (int i = 0; option->choices && option->choices[i]; i++)
        choices = lam_json_append(choices, json_string(option->choices[i]));
    const char *shown = option->placeholder ? option->placeholder : "";
    const bool is_path = strstr(shown, "FILE") || strstr(shown, "DIR") || strstr(shown, "FOLDER");
    return json_pack("{ss ss ss? so ss? ss? ss? ss sb sb sb}", "name", option->name, "kind",
                     kinds[option->kind].name, "default", option->preset, "choices", choices, "variable",
                     option->variable, "placeholder", option->placeholder, "help", option->help, "takes",
                     accepted_values(option).text, "is_path", is_path, "takes_array", option->takes_array,
                     "is_per_axis", option->is_per_axis);
}

json_t *lam_options_describe(const lam_option *table)
{
    json_t *list = json_array();
    for (const lam_option *option = table; option->name; option++)
        list = lam_json_append(list, describe(option));
    return list;
}
