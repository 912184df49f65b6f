#include "help.h"

#include <ctype.h>
#include <string.h>

enum {
    PAGE_WIDTH = 100,
    HELP_COLUMN = 26
};

/* Fills lines from `indent` on, starting at the cursor's `column`. Keeps the text's own line breaks. */
static void put_wrapped(FILE *to, const char *text, int column, int indent)
{
    while (*text) {
        const int gap = (int)strspn(text, " "), length = (int)strcspn(text + gap, " \n");
        if (*text == '\n' || (column > indent && column + gap + length > PAGE_WIDTH)) {
            fputc('\n', to);
            column = 0;
            text += *text == '\n' ? 1 : gap;
            continue;
        }
        column += fprintf(to, "%*s%.*s", column < indent ? indent - column : 0, "", gap + length, text);
        text += gap + length;
    }
    fputc('\n', to);
}

static void put_option(FILE *to, const json_t *option)
{
    const char *placeholder = text_at(option, "placeholder"), *help = text_at(option, "help");
    int column = fprintf(to, "  --%s", text_at(option, "name"));
    const json_t *choices = json_object_get(option, "choices");
    for (size_t i = 0; i < json_array_size(choices); i++)
        column += fprintf(to, "%c%s", i ? '|' : ' ', json_string_value(json_array_get(choices, i)));
    if (!is_flag(option) && !json_array_size(choices))
        column += fprintf(to, " %s", placeholder[0] ? placeholder : "VALUE");
    if (column > HELP_COLUMN - 2) {
        fputc('\n', to);
        column = 0;
    }

    const char *preset = is_flag(option) ? "" : text_at(option, "default");
    const char *variable = text_at(option, "variable");
    char text[2048];
    if (preset[0] && variable[0])
        snprintf(text, sizeof text, "%s (default: $%s, else %s)", help, variable, preset);
    else if (preset[0] || variable[0])
        snprintf(text, sizeof text, "%s (default: %s%s)", help, variable[0] ? "$" : preset, variable);
    else
        snprintf(text, sizeof text, "%s", help);
    put_wrapped(to, text, column, HELP_COLUMN);
}

static void put_options(FILE *to, const char *heading, const json_t *options)
{
    if (json_array_size(options))
        fprintf(to, "\n%s:\n", heading);
    for (size_t i = 0; i < json_array_size(options); i++)
        put_option(to, json_array_get(options, i));
}

/* `only` lists the names of the job's options that apply, unless all do. */
static void put_common_options(FILE *to, const catalog *known, const json_t *only)
{
    if (json_is_array(only))
        fputs("\nInput and output:\n", to);
    else
        put_options(to, "Input and output", known->job_options);
    for (size_t i = 0; i < json_array_size(only); i++)
        put_option(to, find_named(known->job_options, json_string_value(json_array_get(only, i))));
    put_options(to, "Devices and budgets", known->context_options);
    put_options(to, "Reporting", known->own_options);
}

static int put_synopsis(FILE *to, const json_t *command)
{
    int width = fprintf(to, "%s", text_at(command, "name"));
    const json_t *files = json_object_get(command, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        width += fprintf(to, " %s", json_string_value(json_array_get(files, i)));
    return action_of(command) == ACTION_BATCH ? width + fprintf(to, "...") : width;
}

void help_overview(FILE *to, const catalog *known)
{
    fputs("Usage: lamella COMMAND [FILES] [OPTIONS] [+ COMMAND [OPTIONS]]...\n\n"
          "Processes tomography volumes of any size, on the best device present.\n\nCommands:\n",
          to);
    for (size_t i = 0; i < json_array_size(known->commands); i++) {
        const json_t *command = json_array_get(known->commands, i);
        fputs("  ", to);
        put_wrapped(to, text_at(command, "summary"), 2 + put_synopsis(to, command), HELP_COLUMN);
    }
    fputs("\n`lamella COMMAND --help` gives a command's own options. + chains steps with no file between\n"
          "them; the first names the input and the output. The options below may stand anywhere.\n\n"
          "  lamella phantom noisy.mrc --size 256 --noise 0.1\n"
          "  lamella denoise noisy.mrc clean.tif\n",
          to);
    put_common_options(to, known, NULL);
    fputs("\nExit status: 0 success, 1 failure, 2 wrong usage.\n", to);
}

void help_command(FILE *to, const catalog *known, const json_t *command)
{
    fputs("Usage: lamella ", to);
    put_synopsis(to, command);
    fprintf(to, " [OPTIONS]%s\n\n", is_step(command) ? " [+ COMMAND [OPTIONS]]..." : "");
    const char *summary = text_at(command, "summary");
    if (summary[0])
        fprintf(to, "%c%s.\n\n", toupper((unsigned char)summary[0]), summary + 1);
    put_wrapped(to, text_at(command, "help"), 0, 0);
    put_options(to, "Options", json_object_get(command, "options"));
    if (is_step(command) || action_of(command) == ACTION_BATCH) {
        put_common_options(to, known, json_object_get(command, "job_options"));
        return;
    }
    fputs("\nOptions:\n", to);
    for (size_t i = 0; action_of(command) == ACTION_INFO && i < json_array_size(known->job_options); i++)
        if (strncmp(text_at(json_array_get(known->job_options, i), "name"), "raw", 3) == 0)
            put_option(to, json_array_get(known->job_options, i));
    put_option(to, find_named(known->own_options, "json"));
}
