#include "io/text_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TEXT_BYTES (INT64_C(128) << 20)

static char *put_utf8(char *to, unsigned code)
{
    if (code >= 0x800)
        *to++ = (char)(0xe0 | code >> 12);
    if (code >= 0x80)
        *to++ = (char)(code >= 0x800 ? 0x80 | (code >> 6 & 63) : 0xc0 | code >> 6);
    *to++ = (char)(code >= 0x80 ? 0x80 | (code & 63) : code);
    return to;
}

/* `from` is followed by zeros. Returns false if it holds one itself. */
static bool decode(char *to, const uint8_t *from, int64_t bytes)
{
    /* Without its mark, UTF-16 shows by the zero half of its first character. */
    const bool is_big = !memcmp(from, "\xfe\xff", 2) || (bytes > 1 && !from[0]);
    const bool is_wide = is_big || !memcmp(from, "\xff\xfe", 2) || (bytes > 1 && !from[1]);
    const int64_t start = memcmp(from, "\xef\xbb\xbf", 3) ? 0 : 3;
    unsigned previous = 0;
    for (int64_t i = start; i < bytes; i += 1 + is_wide) {
        const unsigned code = is_wide ? from[i + is_big] | from[i + !is_big] << 8 : from[i];
        const bool is_dropped = code == 0xfeff || code == 0x1a /* DOS's end of file */ ||
                                (previous == '\r' && (code == '\n' || code == '\r'));
        previous = code;
        if (code == 0)
            return false;
        if (is_dropped)
            continue;
        if (code == '\r')
            *to++ = '\n';
        else if (is_wide)
            to = put_utf8(to, code);
        else
            *to++ = (char)code;
    }
    *to = '\0';
    return true;
}

lam_status lam_text_file_read(const lam_file *file, char **text, lam_error *err)
{
    *text = NULL;
    if (file->bytes > MAX_TEXT_BYTES)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: at %s it is too large to be the text meant; check the name",
                        file->name, lam_bytes_label(file->bytes).text);
    uint8_t *stored = calloc(file->bytes + 3, 1);
    char *decoded = malloc(2 * file->bytes + 4);
    lam_status status = stored && decoded ? lam_file_read(file, 0, file->bytes, stored, err)
                                          : lam_fail_memory(err, "a text file");
    if (!status && !decode(decoded, stored, file->bytes))
        status = lam_fail(err, LAM_ERR_FORMAT, "%s: is not a text file; save it as plain text", file->name);
    free(stored);
    if (status)
        free(decoded);
    else
        *text = decoded;
    return status;
}

char *lam_text_trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && strchr(" \t", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

char *lam_text_unquote(char *text)
{
    text = lam_text_trim(text);
    const size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return lam_text_trim(text + 1);
}

static bool is_letter(char c)
{
    return (c | 32) >= 'a' && (c | 32) <= 'z';
}

static bool matches(const char *a, const char *b, size_t length)
{
    size_t i = 0;
    while (i < length && (a[i] == b[i] || (is_letter(a[i]) && (a[i] ^ b[i]) == 32)))
        i++;
    return i == length;
}

bool lam_text_starts_with(const char *text, const char *start)
{
    return matches(text, start, strlen(start));
}

bool lam_text_equals(const char *text, const char *word)
{
    return lam_text_starts_with(text, word) && !text[strlen(word)];
}

bool lam_text_has_word(const char *text, const char *words)
{
    for (size_t length; *text; text += length ? length : 1) {
        length = is_letter(*text);
        /* A capital after a small letter starts a word, as in "RotationAngle". */
        while (length && is_letter(text[length]) && !(text[length] < 'a' && text[length - 1] >= 'a'))
            length++;
        for (const char *word = words; length && *word; word += strspn(word, " ")) {
            const size_t listed = strcspn(word, " ");
            if (listed == length && matches(text, word, length))
                return true;
            word += listed;
        }
    }
    return false;
}

double lam_text_number(const char *text)
{
    char copy[400];
    const size_t length = strspn(text, "0123456789+-.,eE");
    if (length == 0 || text[length] || length >= sizeof copy)
        return NAN;
    memcpy(copy, text, length + 1);
    char *comma = strchr(copy, ',');
    if (comma)
        *comma = '.';
    const char *end;
    const double value = lam_strtod(copy, &end);
    return *end || !isfinite(value) ? NAN : value;
}
