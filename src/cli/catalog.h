/* The commands and options that exist: the library's description of itself, and what the command adds. */
#ifndef LAM_CLI_CATALOG_H
#define LAM_CLI_CATALOG_H

#include "members.h"
#include "output.h"

/* Whose a common option is: the job's, the context's or the command's own. */
enum {
    GROUP_JOB,
    GROUP_CONTEXT,
    GROUP_OWN,
    GROUP_COUNT
};

extern const char *const group_headings[GROUP_COUNT];

/* Lists of objects that each have a "name". An option's keys are lam_describe_options()'s. So are a
 * command's, with two more: "files", the names of its positional arguments, and "action". */
typedef struct catalog {
    json_t *commands;
    json_t *common[GROUP_COUNT];
} catalog;

typedef enum action {
    ACTION_OPERATION, /* a step of a job */
    ACTION_BATCH,     /* one that stands alone, and takes many files */
    ACTION_CONVERT,   /* the step that does nothing */
    ACTION_INFO,
    ACTION_DEVICES,
} action;

/* Release the catalog even if this fails. */
lam_status catalog_load(catalog *known, lam_error *err);
void catalog_release(catalog *known);

action action_of(const json_t *command);
bool is_step(const json_t *command);
bool is_flag(const json_t *option);

/* Whether a common option has a bearing on the command. All have on NULL. */
bool applies_to(const json_t *option, int group, const json_t *command);

/* NULL if the list, which may be NULL, has no such entry. */
const json_t *find_named(const json_t *list, const char *name);

/* The name in the lists that a typo most likely meant, or NULL if none is near. */
const char *nearest_name(const json_t *const *lists, int count, const char *typed);

#endif
