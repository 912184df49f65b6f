#include "complete.h"

#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "phrases.h"

#define FILES ":files"

static void offer(const char *typed, const char *start, const char *rest, const char *description)
{
    phrase word = {""};
    phrase_add(&word, "%s%s", start, rest);
    if (strncmp(word.text, typed, strlen(typed)) == 0)
        printf("%s%s%s\n", word.text, description[0] ? "\t" : "", description);
}

/* `start` is "--name=", or empty if the value is a word by itself. */
static void offer_values(const char *typed, const char *start, const json_t *option)
{
    const json_t *choices = json_object_get(option, "choices");
    for (size_t i = 0; i < json_array_size(choices); i++)
        offer(typed, start, text_in(choices, i), "");
    if (json_is_true(json_object_get(option, "is_path")))
        puts(FILES);
}

static void offer_options(const char *typed, const catalog *known, const json_t *command)
{
    size_t i;
    const json_t *option;
    json_array_foreach (json_object_get(command, "options"), i, option)
        offer(typed, "--", text_at(option, "name"), text_at(option, "help"));
    for (int group = 0; group < GROUP_COUNT; group++)
        json_array_foreach (known->common[group], i, option)
            if (applies_to(option, group, command))
                offer(typed, "--", text_at(option, "name"), text_at(option, "help"));
}

static void offer_commands(const char *typed, const catalog *known, bool is_first)
{
    size_t i;
    const json_t *command;
    json_array_foreach (known->commands, i, command)
        if (is_first || (is_step(command) && json_is_true(json_object_get(command, "has_input"))))
            offer(typed, "", text_at(command, "name"), text_at(command, "summary"));
}

static void offer_next(const char *typed, const char *start, const catalog *known, const request *so_far)
{
    const json_t *command = current_command(so_far);
    if (so_far->awaits_value)
        offer_values(typed, start, so_far->awaits_value);
    else if (typed[0] == '-' && !so_far->is_past_options)
        offer_options(typed, known, command);
    else if (!command)
        offer_commands(typed, known, so_far->step_count == 0);
    else if (takes_file(so_far))
        puts(FILES);
    else if (is_step(command) && !so_far->is_past_options)
        offer(typed, "", "+", "go on with another step");
}

int complete(int count, char **words)
{
    const char *typed = count > 1 ? words[count - 1] : "", *equals = strchr(typed, '=');

    /* The parser gets the finished words, and the first half of "--name=value". */
    phrase name = {""}, start = {""};
    if (equals && strncmp(typed, "--", 2) == 0) {
        phrase_add(&name, "%.*s", (int)(equals - typed), typed);
        phrase_add(&start, "%s=", name.text);
    }
    if (count > 1)
        words[count - 1] = name.text[0] ? name.text : NULL;

    catalog known;
    request so_far = {0};
    lam_error err;
    const bool is_read =
        !catalog_load(&known, &err) && request_parse(&so_far, &known, count, words, &err) != LAM_ERR_MEMORY;
    if (is_read)
        offer_next(typed, start.text, &known, &so_far);
    request_release(&so_far);
    catalog_release(&known);
    return is_read ? EXIT_SUCCESS : EXIT_FAILURE;
}
