#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "markup.h"

/* What roff would take for a command, or set in a form that cannot be pasted into a shell. */
static void put_character(char c, bool starts_line)
{
    static const char special[] = "\\-'^~";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ha", "\\(ti"};
    const char *found = strchr(special, c);
    if (found)
        fputs(escapes[found - special], stdout);
    else
        printf(starts_line && c == '.' ? "\\&%c" : "%c", c);
}

static void put_lines(const char *text)
{
    bool is_literal = false;
    for (const char *at = text, *flag_end = NULL; *at; at++) {
        const int flag = is_literal || flag_end ? 0 : flag_length(at);
        if (flag)
            flag_end = at + flag - 1;
        is_literal ^= *at == '`';
        if (flag || *at == '`')
            fputs(flag || is_literal ? "\\fB" : "\\fR", stdout);
        if (*at == '\n' && at > text && at[-1] == '\n')
            puts(".PP");
        else if (*at != '`')
            put_character(*at, at == text || at[-1] == '\n');
        if (at == flag_end) {
            fputs("\\fR", stdout);
            flag_end = NULL;
        }
    }
    putchar('\n');
}

static void title(const char *summary, const char *version)
{
    printf(".TH LAMELLA 1 \"\" \"lamella %s\"\n.nr HY 0\n.nh\n.ds AD l\n.ad l\n.SH NAME\nlamella \\- ",
           version);
    put_lines(summary);
}

static void section(const char *heading)
{
    fputs(".SH ", stdout);
    for (; *heading; heading++)
        putchar(toupper((unsigned char)*heading));
    putchar('\n');
}

static void subsection(const char *heading)
{
    printf(".SS %s\n", heading);
}

static void paragraphs(const char *text)
{
    puts(".PP");
    put_lines(text);
}

static void code(const char *lines)
{
    puts(".PP\n.EX");
    put_lines(lines);
    puts(".EE");
}

static void table(const char *kind)
{
    (void)kind;
}

static void row(const char *term, const char *meaning)
{
    puts(".TP");
    put_lines(term);
    put_lines(meaning);
}

const markup roff = {title, section, subsection, paragraphs, code, table, row};
