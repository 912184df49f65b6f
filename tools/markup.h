/* Writes a page to standard output, as Markdown or as a manual page. In all text but code, `this` is
 * literal, and so is a word that starts with two dashes. */
#ifndef LAM_TOOLS_MARKUP_H
#define LAM_TOOLS_MARKUP_H

#include <string.h>

typedef struct markup {
    void (*title)(const char *summary, const char *version);
    void (*section)(const char *heading);
    void (*subsection)(const char *heading);
    void (*paragraphs)(const char *text); /* with an empty line between them */
    void (*code)(const char *lines);
    void (*table)(const char *kind); /* of the terms in the rows that follow */
    void (*row)(const char *term, const char *meaning);
} markup;

extern const markup markdown, roff;

/* Of the option's name, such as "--keep-bits", with which the text starts; 0 if there is none. */
static inline int flag_length(const char *text)
{
    return strncmp(text, "--", 2) == 0 ? (int)strspn(text, "-abcdefghijklmnopqrstuvwxyz") : 0;
}

#endif
