/* The command line, sorted into steps, files and options. The library judges the options' values. */
#ifndef LAM_CLI_ARGUMENTS_H
#define LAM_CLI_ARGUMENTS_H

#include "catalog.h"

/* Whose option a setting is: one of these, or else the index of a step. */
enum {
    OWNER_CONTEXT = -1,
    OWNER_JOB = -2,
};

typedef struct setting {
    int owner;
    const char *name, *value; /* `value` is NULL for a bare flag */
} setting;

/* Points into argv and the catalog. */
typedef struct request {
    const json_t **steps; /* the commands, in order */
    int step_count;
    setting *settings;
    int setting_count;
    const char **files; /* all that were named */
    size_t file_count;
    const char *input, *output; /* NULL where the first command has none, or many */

    bool is_dry_run, as_json, is_quiet, wants_help, wants_version;
    const json_t *help_topic; /* a command, or NULL for the overview */

    /* What the next word would be. */
    bool awaits_command, is_past_options;
    const json_t *awaits_value; /* an option, or NULL */
} request;

/* Reports the first fault but reads on, so that --json and --help count wherever they stand. Release the
 * request even if this fails. */
lam_status request_parse(request *out, const catalog *known, int argc, char **argv, lam_error *err);
void request_release(request *asked);

/* The one to which a next option would belong, or NULL. */
const json_t *current_command(const request *asked);

/* Whether there is room for another file name. */
bool takes_file(const request *asked);

#endif
