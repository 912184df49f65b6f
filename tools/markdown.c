#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "markup.h"

enum {
    PAGE_WIDTH = 110
};

/* Breaks the lines at spaces, unless in a table. */
static void put_inline(const char *text, bool is_in_table)
{
    bool is_literal = false;
    for (int column = 0; *text; text++) {
        const int flag = is_literal ? 0 : flag_length(text);
        if (flag) {
            column += printf("`%.*s`", flag, text);
            text += flag - 1;
            continue;
        }
        const bool is_full = column + (int)strcspn(text + 1, " \n") >= PAGE_WIDTH;
        const int c =
            *text == ' ' && is_full && !is_in_table && isalpha((unsigned char)text[1]) ? '\n' : *text;
        is_literal ^= c == '`';
        if (c == '|' ? is_in_table : !is_literal && strchr("*<$\\", c))
            putchar('\\');
        putchar(c);
        column = c == '\n' ? 0 : column + 1;
    }
}

static void title(const char *summary, const char *version)
{
    (void)version;
    printf("<!-- `make reference` writes this from the option tables and tools/manual.c. -->\n"
           "# Command reference\n\nlamella %s. This page is also `man lamella`.\n",
           summary);
}

static void section(const char *heading)
{
    printf("\n## %s\n", heading);
}

static void subsection(const char *heading)
{
    printf("\n### %s\n", heading);
}

static void paragraphs(const char *text)
{
    putchar('\n');
    put_inline(text, false);
    putchar('\n');
}

static void code(const char *lines)
{
    printf("\n```text\n%s\n```\n", lines);
}

static void table(const char *kind)
{
    printf("\n| %s | Meaning |\n|---|---|\n", kind);
}

static void row(const char *term, const char *meaning)
{
    fputs("| `", stdout);
    for (; *term; term++)
        printf(*term == '|' ? "\\%c" : "%c", *term);
    fputs("` | ", stdout);
    put_inline(meaning, true);
    puts(" |");
}

const markup markdown = {title, section, subsection, paragraphs, code, table, row};
