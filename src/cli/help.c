#include "help.h"

#include <string.h>

#include "phrases.h"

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

static void put_row(FILE *to, const char *term, const char *meaning)
{
    int column = fprintf(to, "  %s", term);
    if (column > HELP_COLUMN - 2) {
        fputc('\n', to);
        column = 0;
    }
    put_wrapped(to, meaning, column, HELP_COLUMN);
}

/* Those that apply to the command, if there are any. */
static void put_options(FILE *to, const char *heading, const json_t *options, int group,
                        const json_t *command)
{
    size_t i, shown = 0;
    const json_t *option;
    json_array_foreach (options, i, option) {
        if (!applies_to(option, group, command))
            continue;
        if (shown++ == 0)
            fprintf(to, "\n%s:\n", heading);
        put_row(to, option_usage(option).text, option_meaning(option).text);
    }
}

static void put_common_options(FILE *to, const catalog *known, const json_t *command)
{
    for (int group = 0; group < GROUP_COUNT; group++)
        put_options(to, group_headings[group], known->common[group], group, command);
}

void help_overview(FILE *to, const catalog *known)
{
    fprintf(to, "Usage: %s\n\nProcesses tomography volumes of any size, on the best device present.\n\n",
            command_usage(NULL).text);
    fputs("Commands:\n", to);
    size_t i;
    const json_t *command;
    json_array_foreach (known->commands, i, command)
        put_row(to, command_synopsis(command).text, text_at(command, "summary"));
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
    fprintf(to, "Usage: %s\n\n%s\n\n", command_usage(command).text, command_sentence(command).text);
    put_wrapped(to, text_at(command, "help"), 0, 0);
    put_options(to, "Options", json_object_get(command, "options"), GROUP_OWN, NULL);
    put_common_options(to, known, command);
}
