/* Option tables. One table feeds parsing, validation, --help, the report and the reference docs. */
#ifndef LAM_CORE_OPTION_H
#define LAM_CORE_OPTION_H

#include <jansson.h>

#include "core/box.h"
#include "core/error.h"

#define LAM_MAX_LIST 64

typedef struct lam_list {
    int count; /* -1 for "all" */
    int values[LAM_MAX_LIST];
} lam_list;

/* Each kind names the type of the field that it fills. Without a default a field starts unset: NaN for
 * reals, NULL for text, and zero for the others. */
typedef enum lam_option_kind {
    LAM_OPTION_FLAG,     /* bool */
    LAM_OPTION_INTEGER,  /* int64_t */
    LAM_OPTION_REAL,     /* double, finite */
    LAM_OPTION_BYTES,    /* int64_t, from "2G", "1.5 GiB", "512m" or "4096" */
    LAM_OPTION_CHOICE,   /* int, or an enum: the index in `choices` */
    LAM_OPTION_TEXT,     /* char *, owned */
    LAM_OPTION_INTEGERS, /* int64_t[3], from one to three values; those not given are zero */
    LAM_OPTION_REALS,    /* double[3], likewise; those not given are NaN */
    LAM_OPTION_LIST,     /* lam_list, from "0,1,1" or "all" */
    LAM_OPTION_BOX,      /* lam_box, from "X0:X1,Y0:Y1,Z0:Z1"; an end left out is 0 or INT64_MAX */
} lam_option_kind;

typedef struct lam_option {
    const char *name; /* NULL ends a table */
    lam_option_kind kind;
    size_t offset;              /* of the field in the owner's struct */
    const char *preset;         /* the default, as a user would type it; if "auto", that word means unset */
    double min, max;            /* the inclusive range of each number; a `max` of zero sets no limit */
    bool above_min;             /* `min` itself is refused */
    const char *const *choices; /* ends with NULL; those of a text are shown, and checked by its owner */
    const char *variable;       /* the environment variable that overrides the default */
    const char *placeholder;    /* the value's name in help, such as "N" */
    const char *help;
    bool takes_array; /* in place of the file that its text names; see io/loan.h */
    bool is_per_axis; /* its numbers run x, y, z */
} lam_option;

/* Gives every field its default. */
void lam_options_init(const lam_option *table, void *values);

/* Applies the table's environment variables, except those of the options whose bit is set in `given`. An
 * empty variable counts as absent. An error names the variable. */
lam_status lam_options_read_environment(const lam_option *table, void *values, uint64_t given,
                                        lam_error *err);

/* The option's index in the table, or -1. */
int lam_options_find(const lam_option *table, const char *name);

/* Parses and checks `text`. On failure, LAM_ERR_USAGE, the field keeps its value and the message names the
 * option and what it takes. An unknown name's message starts with `owner` and lists the known ones. */
lam_status lam_options_set(const lam_option *table, void *values, const char *owner, const char *name,
                           const char *text, lam_error *err);

/* Whether a field differs from its default. */
bool lam_option_is_changed(const lam_option *option, const void *values);

/* Frees the text fields. */
void lam_options_release(const lam_option *table, void *values);

/* Adds each option's value to a JSON object, with '-' in its name turned to '_'. Unset ones are left out.
 * Returns false when out of memory. */
bool lam_options_report(const lam_option *table, const void *values, json_t *object);

/* The table itself, as a JSON list; NULL when out of memory. An entry has "name", "kind", "default",
 * "choices", "variable", "placeholder" and "help", each null where the table has none, and "takes", which
 * puts the accepted values into words, and the flags "is_path", "takes_array" and "is_per_axis". */
json_t *lam_options_describe(const lam_option *table);

#endif
