#include "phrases.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

void phrase_add(phrase *to, const char *format, ...)
{
    const size_t length = strlen(to->text);
    va_list args;
    va_start(args, format);
    vsnprintf(to->text + length, sizeof to->text - length, format, args);
    va_end(args);
}

phrase command_synopsis(const json_t *command)
{
    phrase p = {""};
    phrase_add(&p, "%s", text_at(command, "name"));
    const json_t *files = json_object_get(command, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        phrase_add(&p, " %s%s", text_in(files, i), action_of(command) == ACTION_BATCH ? "..." : "");
    return p;
}

phrase command_usage(const json_t *command)
{
    phrase p = {""};
    phrase_add(&p, "lamella %s [OPTIONS]%s", command ? command_synopsis(command).text : "COMMAND [FILES]",
               !command || is_step(command) ? " [+ COMMAND [OPTIONS]]..." : "");
    return p;
}

phrase command_sentence(const json_t *command)
{
    phrase p = {""};
    phrase_add(&p, "%s.", text_at(command, "summary"));
    p.text[0] = (char)toupper((unsigned char)p.text[0]);
    return p;
}

phrase option_usage(const json_t *option)
{
    phrase p = {""};
    phrase_add(&p, "--%s", text_at(option, "name"));
    const json_t *choices = json_object_get(option, "choices");
    for (size_t i = 0; i < json_array_size(choices); i++)
        phrase_add(&p, "%c%s", i ? '|' : ' ', text_in(choices, i));
    const char *placeholder = text_at(option, "placeholder");
    if (!is_flag(option) && !json_array_size(choices))
        phrase_add(&p, " %s", placeholder[0] ? placeholder : "VALUE");
    return p;
}

phrase option_meaning(const json_t *option)
{
    const char *preset = is_flag(option) ? "" : text_at(option, "default");
    const char *variable = text_at(option, "variable");
    phrase p = {""};
    phrase_add(&p, "%s", text_at(option, "help"));
    if (variable[0])
        phrase_add(&p, " (default: $%s%s%s)", variable, preset[0] ? ", else " : "", preset);
    else if (preset[0])
        phrase_add(&p, " (default: %s)", preset);
    return p;
}
