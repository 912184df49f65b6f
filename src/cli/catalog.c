#include "catalog.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *const group_headings[] = {"Input and output", "Devices and budgets", "Reporting"};

static const struct {
    action action;
    const char *name, *files[2], *summary, *help;
} own_commands[] = {
    {ACTION_CONVERT,
     "convert",
     {"IN", "OUT"},
     "copy a volume into another format or type",
     "The extension of OUT chooses the format. Values are never rescaled, and keep the input's type unless "
     "--dtype names another; a value that does not fit is an error."},
    {ACTION_INFO,
     "info",
     {"FILE"},
     "show a volume's size, type and voxel size",
     "Reads the header and no voxels. Sizes are x, y, z, with x varying fastest."},
    {ACTION_DEVICES,
     "devices",
     {NULL},
     "list the devices that work, and why the others do not",
     "Choose among them with --backend and --devices. Without those, lamella takes CUDA, else an OpenCL GPU, "
     "else the CPU."},
};

static const struct {
    const char *name, *help;
} own_flags[] = {
    {"dry-run", "show the plan and write nothing"},
    {"json", "print the result as one JSON object on standard output"},
    {"quiet", "print no progress and no summary, only warnings and errors"},
    {"help", "show help"},
    {"version", "show the version"},
};

static json_t *file_names(const char *first, const char *second)
{
    return json_pack("[s*s*]", first, second);
}

/* Returns how many additions failed. */
static int add_own_entries(catalog *known)
{
    int failures = 0;
    for (size_t i = 0; i < json_array_size(known->commands); i++) {
        json_t *operation = json_array_get(known->commands, i);
        const bool has_input = json_is_true(json_object_get(operation, "has_input"));
        const char *inputs = json_string_value(json_object_get(operation, "inputs"));
        failures -= json_object_set_new(operation, "files",
                                        inputs ? file_names(inputs, NULL)
                                               : file_names(has_input ? "IN" : NULL, "OUT"));
        failures -=
            json_object_set_new(operation, "action", json_integer(inputs ? ACTION_BATCH : ACTION_OPERATION));
    }
    for (size_t i = 0; i < sizeof own_commands / sizeof own_commands[0]; i++) {
        json_t *command = json_pack("{ss ss ss so si sb}", "name", own_commands[i].name, "summary",
                                    own_commands[i].summary, "help", own_commands[i].help, "files",
                                    file_names(own_commands[i].files[0], own_commands[i].files[1]), "action",
                                    own_commands[i].action, "has_input", own_commands[i].files[0] != NULL);
        failures -= json_array_append_new(known->commands, command);
    }
    for (size_t i = 0; i < sizeof own_flags / sizeof own_flags[0]; i++) {
        json_t *flag =
            json_pack("{ss ss ss}", "name", own_flags[i].name, "kind", "flag", "help", own_flags[i].help);
        failures -= json_array_append_new(known->common[GROUP_OWN], flag);
    }
    return failures;
}

lam_status catalog_load(catalog *known, lam_error *err)
{
    *known = (catalog){NULL};
    char *text;
    const lam_status status = lam_describe_options(&text, err);
    if (status)
        return status;
    json_t *root = json_loads(text, 0, NULL);
    free(text);
    known->commands = json_incref(json_object_get(root, "operations"));
    known->common[GROUP_CONTEXT] = json_incref(json_object_get(root, "context"));
    known->common[GROUP_JOB] = json_incref(json_object_get(root, "job"));
    known->common[GROUP_OWN] = json_array();
    json_decref(root);
    return add_own_entries(known) ? fail(err, LAM_ERR_MEMORY, "out of host memory") : LAM_OK;
}

void catalog_release(catalog *known)
{
    json_decref(known->commands);
    for (int group = 0; group < GROUP_COUNT; group++)
        json_decref(known->common[group]);
}

action action_of(const json_t *command)
{
    return (action)json_integer_value(json_object_get(command, "action"));
}

bool is_step(const json_t *command)
{
    return action_of(command) == ACTION_OPERATION || action_of(command) == ACTION_CONVERT;
}

bool is_flag(const json_t *option)
{
    return strcmp(text_at(option, "kind"), "flag") == 0;
}

static bool is_listed(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcmp(text_in(names, i), name) == 0)
            return true;
    return false;
}

bool applies_to(const json_t *option, int group, const json_t *command)
{
    const char *name = text_at(option, "name");
    if (!command || is_step(command))
        return true;
    if (action_of(command) == ACTION_BATCH)
        return group != GROUP_JOB || is_listed(json_object_get(command, "job_options"), name);
    const bool describes_input =
        !strncmp(name, "raw-", 4) || !strcmp(name, "byte-sign") || !strcmp(name, "voxel-angstrom");
    return !strcmp(name, "json") || !strcmp(name, "help") ||
           (action_of(command) == ACTION_INFO && describes_input);
}

const json_t *find_named(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(text_at(json_array_get(list, i), "name"), name) == 0)
            return json_array_get(list, i);
    return NULL;
}

enum {
    LONGEST_NAME = 31
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Counts insertions, deletions, changes and swaps of neighbours. The start of a name is one edit from it. */
static size_t edit_distance(const char *typed, const char *name)
{
    const size_t rows = least(strlen(typed), LONGEST_NAME), columns = least(strlen(name), LONGEST_NAME);
    if (rows >= 3 && strncmp(typed, name, rows) == 0)
        return 1;
    size_t d[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            const bool differs = tolower((unsigned char)typed[i - 1]) != name[j - 1];
            d[i][j] = least(d[i - 1][j - 1] + differs, least(d[i - 1][j], d[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1])
                d[i][j] = least(d[i][j], d[i - 2][j - 2] + 1);
        }
    }
    return d[rows][columns];
}

const char *nearest_name(const json_t *const *lists, int count, const char *typed)
{
    const char *nearest = NULL;
    size_t too_far = 1 + (strlen(typed) + 1) / 3;
    for (int list = 0; list < count; list++) {
        for (size_t i = 0; i < json_array_size(lists[list]); i++) {
            const char *name = text_at(json_array_get(lists[list], i), "name");
            const size_t distance = edit_distance(typed, name);
            if (distance < too_far) {
                too_far = distance;
                nearest = name;
            }
        }
    }
    return nearest;
}
