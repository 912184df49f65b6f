/* Small text files, however they were saved. */
#ifndef LAM_IO_TEXT_FILE_H
#define LAM_IO_TEXT_FILE_H

#include "io/file.h"

/* The whole file as a string, with no byte-order mark and with '\n' between lines. UTF-16 becomes UTF-8;
 * other bytes stay. Refuses what is not text. Release it with free(). */
lam_status lam_text_file_read(const lam_file *file, char **text, lam_error *err);

/* These cut the blanks off both ends; the second a pair of quotes too. */
char *lam_text_trim(char *text);
char *lam_text_unquote(char *text);

/* In either case. */
bool lam_text_starts_with(const char *text, const char *start);
bool lam_text_equals(const char *text, const char *word);

/* Whether a run of letters in `text` is among `words`, which has spaces between them, in either case. */
bool lam_text_has_word(const char *text, const char *words);

/* The finite number that all of `text` spells, with a decimal point or comma; else NaN. */
double lam_text_number(const char *text);

#endif
