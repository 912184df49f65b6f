#include "io/star.h"

#include <string.h>

#include "io/side_file.h"
#include "io/text_file.h"

/* A quote ends a value only before a blank, but some readers end it at any. Gives 0 if neither kind serves.
 */
static char choose_quote(const char *text)
{
    if (!strchr(text, '"'))
        return '"';
    if (!strchr(text, '\'') || !strstr(text, "' "))
        return '\'';
    return strstr(text, "\" ") ? '\0' : '"';
}

bool lam_star_can_hold(const char *text)
{
    for (const char *c = text; *c; c++)
        if ((unsigned char)*c < ' ')
            return false;
    return choose_quote(text) != '\0';
}

static bool needs_quotes(const char *text)
{
    static const char *const keywords[] = {"data_", "loop_", "save_", "stop_", "global_"};
    bool needs = strchr("_$;[]", text[0]) || strpbrk(text, " #'\"");
    for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++)
        needs = needs || lam_text_starts_with(text, keywords[i]);
    return needs;
}

static void put_value(lam_draft *draft, const json_t *value)
{
    const char *text = json_string_value(value);
    if (text && needs_quotes(text))
        lam_draft_print(draft, "%c%s%c", choose_quote(text), text, choose_quote(text));
    else if (text)
        lam_draft_print(draft, "%s", text);
    else
        lam_draft_print(draft, "%12.*f", json_is_real(value) ? 6 : 0, json_number_value(value));
}

static void put_pairs(lam_draft *draft, json_t *pairs)
{
    const char *label;
    json_t *value;
    json_object_foreach (pairs, label, value) {
        lam_draft_print(draft, "_%-32s ", label);
        put_value(draft, value);
        lam_draft_print(draft, "\n");
    }
}

static void put_table(lam_draft *draft, const json_t *rows)
{
    json_t *first = json_array_get(rows, 0), *row, *value;
    const char *label;
    int column = 0;
    lam_draft_print(draft, "loop_\n");
    json_object_foreach (first, label, value)
        lam_draft_print(draft, "_%s #%d\n", label, ++column);
    size_t i;
    json_array_foreach (rows, i, row) {
        int left = column;
        json_object_foreach (first, label, value) {
            put_value(draft, json_object_get(row, label));
            lam_draft_print(draft, --left ? " " : "\n");
        }
    }
}

lam_status lam_star_write(const char *path, json_t *blocks, lam_error *err)
{
    lam_draft draft = {.has_failed = !blocks};
    const char *name;
    json_t *block;
    json_object_foreach (blocks, name, block) {
        /* Without the version, RELION takes a table for one from before optics groups. */
        lam_draft_print(&draft, "\n# version 30001\n\ndata_%s\n\n", name);
        if (json_is_array(block))
            put_table(&draft, block);
        else
            put_pairs(&draft, block);
        lam_draft_print(&draft, "\n");
    }
    json_decref(blocks);
    return lam_draft_write(&draft, path, err);
}
