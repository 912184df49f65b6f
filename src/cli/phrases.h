/* How commands and options are written, alike in the help and in the manual. */
#ifndef LAM_CLI_PHRASES_H
#define LAM_CLI_PHRASES_H

#include "catalog.h"

typedef struct phrase {
    char text[1024];
} phrase;

void phrase_add(phrase *to, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Such as "frames MOVIE...". */
phrase command_synopsis(const json_t *command);

/* The whole line, from "lamella" on. A NULL command stands for any. */
phrase command_usage(const json_t *command);

/* Its summary, as a sentence. */
phrase command_sentence(const json_t *command);

/* Such as "--edge gauss|cosine". */
phrase option_usage(const json_t *option);

/* Its help, and then its default. */
phrase option_meaning(const json_t *option);

#endif
