#include "arguments.h"

#include <stdlib.h>
#include <string.h>

struct parser {
    request *request;
    const catalog *known;
    char **next; /* the arguments not yet read; NULL ends them */
    lam_error *err;
};

/* Only the first fault is kept: the later ones tend to follow from it. */
#define refuse(p, ...) ((p)->err->status ? (void)0 : (void)fail((p)->err, LAM_ERR_USAGE, __VA_ARGS__))

const json_t *current_command(const request *r)
{
    return r->awaits_command ? NULL : r->steps[r->step_count - 1];
}

bool takes_file(const request *r)
{
    return r->step_count == 1 && (action_of(r->steps[0]) == ACTION_BATCH ||
                                  r->file_count < json_array_size(json_object_get(r->steps[0], "files")));
}

static const json_t *options_of(const json_t *command)
{
    return json_object_get(command, "options");
}

static void refuse_command(struct parser *p, const char *word)
{
    const json_t *const commands = p->known->commands;
    const char *nearest = nearest_name(&commands, 1, word);
    if (nearest)
        refuse(p, "there is no command \"%.200s\"; did you mean %s?", word, nearest);
    else
        refuse(p, "there is no command \"%.200s\"; `lamella --help` lists them", word);
}

static void read_command(struct parser *p, const char *word)
{
    request *r = p->request;
    if (r->step_count == 0 && strcmp(word, "help") == 0) {
        r->wants_help = true;
        return;
    }
    const json_t *command = find_named(p->known->commands, word);
    if (!command) {
        refuse_command(p, word);
        return;
    }
    if (r->step_count > 0 && !(is_step(r->steps[0]) && is_step(command)))
        refuse(p, "%s cannot be part of a chain", text_at(is_step(command) ? r->steps[0] : command, "name"));
    if (r->step_count > 0 && !json_is_true(json_object_get(command, "has_input")))
        refuse(p, "%s has no input, so it can only be the first step", word);
    if (r->wants_help && !r->help_topic)
        r->help_topic = command;
    r->steps[r->step_count++] = command;
    r->awaits_command = false;
}

static void read_file(struct parser *p, const char *word)
{
    request *r = p->request;
    const char *name = text_at(r->steps[0], "name");
    const json_t *command = find_named(p->known->commands, word);
    if (!takes_file(r) && command && is_step(command) && is_step(r->steps[0]))
        refuse(p, "%s is a step, so it needs a + before it", word);
    else if (r->step_count > 1)
        refuse(p, "\"%.200s\" is out of place: only the first step of a chain names files", word);
    else if (!takes_file(r) && r->file_count && strcasestr(r->files[0], ".tif") && strcasestr(word, ".tif"))
        refuse(p, "\"%.200s\" is one argument too many for %s; for a stack of slices, name their folder",
               word, name);
    else if (!takes_file(r))
        refuse(p, "\"%.200s\" is one argument too many for %s; see `lamella %s --help`", word, name, name);
    else if (!word[0])
        refuse(p, "a file name is empty");
    else
        r->files[r->file_count++] = word;
}

static void refuse_option(struct parser *p, const char *typed, const char *name)
{
    const json_t *command = current_command(p->request);
    const json_t *home = NULL;
    for (size_t i = 0; i < json_array_size(p->known->commands); i++)
        if (find_named(options_of(json_array_get(p->known->commands, i)), name))
            home = home ? home : json_array_get(p->known->commands, i);
    const json_t *const lists[] = {options_of(command), p->known->common[GROUP_CONTEXT],
                                   p->known->common[GROUP_JOB], p->known->common[GROUP_OWN]};
    const char *nearest = nearest_name(lists, 4, name);
    const char *owner = text_at(command, "name");

    if (home && home != command)
        refuse(p, "--%s belongs to %s, and must follow that command's name", name, text_at(home, "name"));
    else if (nearest)
        refuse(p, "there is no option %.200s; did you mean --%s?", typed, nearest);
    else
        refuse(p, "there is no option %.200s; see `lamella %s%s--help`", typed, owner, command ? " " : "");
}

static void set_own_flag(struct parser *p, const char *name)
{
    request *r = p->request;
    r->is_dry_run |= strcmp(name, "dry-run") == 0;
    r->as_json |= strcmp(name, "json") == 0;
    r->is_quiet |= strcmp(name, "quiet") == 0;
    r->wants_version |= strcmp(name, "version") == 0;
    if (strcmp(name, "help") == 0) {
        r->wants_help = true;
        r->help_topic = current_command(r);
    }
}

/* A step's own option hides a common one of the same name. */
static const json_t *find_option(const struct parser *p, const char *name, int *owner)
{
    const json_t *const lists[] = {options_of(current_command(p->request)), p->known->common[GROUP_CONTEXT],
                                   p->known->common[GROUP_JOB]};
    const int owners[] = {p->request->step_count - 1, OWNER_CONTEXT, OWNER_JOB};
    for (int i = 0; i < 3; i++) {
        *owner = owners[i];
        if (find_named(lists[i], name))
            return find_named(lists[i], name);
    }
    return NULL;
}

static void read_option(struct parser *p, const char *word)
{
    const char *start = word + strspn(word, "-"), *equals = strchr(word, '=');
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    const bool is_long = start == word + 2;

    if (is_long && find_named(p->known->common[GROUP_OWN], name)) {
        if (equals)
            refuse(p, "--%s takes no value", name);
        set_own_flag(p, name);
        return;
    }
    int owner;
    const json_t *option = is_long ? find_option(p, name, &owner) : NULL;
    if (!option) {
        refuse_option(p, word, name);
        return;
    }

    /* "-1" is a value; "--json" is the next option, unless it comes after '='. */
    const char *value = equals ? equals + 1 : NULL;
    if (!value && !is_flag(option)) {
        p->request->awaits_value = *p->next ? NULL : option;
        if (*p->next && strncmp(*p->next, "--", 2) != 0)
            value = *p->next++;
        else
            refuse(p, "--%s needs a value: %s", name, text_at(option, "takes"));
    }
    p->request->settings[p->request->setting_count++] = (setting){owner, text_at(option, "name"), value};
}

static void read_word(struct parser *p, const char *word)
{
    request *r = p->request;
    const bool is_special = !r->is_past_options;
    if (is_special && strcmp(word, "--") == 0) {
        r->is_past_options = true;
    } else if (is_special && (strcmp(word, "-h") == 0 || strcmp(word, "-q") == 0)) {
        set_own_flag(p, word[1] == 'h' ? "help" : "quiet");
    } else if (is_special && word[0] == '-') {
        read_option(p, word);
    } else if (is_special && strcmp(word, "+") == 0) {
        if (r->awaits_command)
            refuse(p, "a command must come before each +");
        r->awaits_command = true;
    } else if (r->awaits_command) {
        read_command(p, word);
    } else {
        read_file(p, word);
    }
}

static void finish(struct parser *p)
{
    request *r = p->request;
    if (r->awaits_command) {
        refuse(p, "%s; `lamella --help` lists them",
               r->step_count ? "a command must follow each +" : "name a command");
        return;
    }
    const json_t *first = r->steps[0], *files = json_object_get(first, "files");
    const char *name = text_at(first, "name");
    if (r->file_count < json_array_size(files)) {
        refuse(p, "%s needs the argument %s; see `lamella %s --help`", name, text_in(files, r->file_count),
               name);
        return;
    }
    if (json_is_true(json_object_get(first, "has_input")) && action_of(first) != ACTION_BATCH)
        r->input = r->files[0];
    if (is_step(first))
        r->output = r->files[r->input != NULL];
}

lam_status request_parse(request *out, const catalog *known, int argc, char **argv, lam_error *err)
{
    *out = (request){
        .steps = calloc(argc + 1, sizeof(const json_t *)),
        .settings = calloc(argc + 1, sizeof(setting)),
        .files = calloc(argc + 1, sizeof(const char *)),
        .awaits_command = true,
    };
    if (!out->steps || !out->settings || !out->files)
        return fail(err, LAM_ERR_MEMORY, "out of host memory");

    err->status = LAM_OK;
    struct parser p = {out, known, argv + (argc > 0), err};
    while (*p.next)
        read_word(&p, *p.next++);

    /* Help is the answer to most faults, but cannot be given for a command that does not exist. */
    if (out->wants_version || (out->wants_help && out->step_count > 0))
        return LAM_OK;
    if (!out->wants_help)
        finish(&p);
    return err->status;
}

void request_release(request *asked)
{
    free(asked->steps);
    free(asked->settings);
    free(asked->files);
}
