#include "io/zarr/node.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_DOCUMENT_BYTES = 64 << 20
};

static bool has_entry(int folder, const char *path, const char *leaf)
{
    char whole[PATH_MAX];
    lam_format(whole, sizeof whole, "%s/%s", path, leaf);
    return faccessat(folder, whole, F_OK, 0) == 0;
}

bool lam_zarr_is_node(int folder, const char *path)
{
    return has_entry(folder, path, "zarr.json") || has_entry(folder, path, ".zarray") ||
           has_entry(folder, path, ".zgroup");
}

bool lam_zarr_is_key(const char *leaf)
{
    if (leaf[0] == 'c' && !leaf[1])
        return true;
    leaf += strncmp(leaf, "c.", 2) == 0 ? 2 : 0;
    return *leaf >= '0' && *leaf <= '9' && !leaf[strspn(leaf, "0123456789.")];
}

/* Python writes NaN and the infinities bare, which JSON forbids. `to` has room for twice the text. */
static void quote_bare_words(char *to, const char *from)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (bool is_in_string = false; *from;) {
        for (int i = 0; !is_in_string && i < LAM_COUNT(words); i++) {
            const size_t length = strlen(words[i]);
            if (strncmp(from, words[i], length) == 0) {
                to += lam_format(to, length + 3, "\"%s\"", words[i]);
                from += length;
            }
        }
        is_in_string ^= *from == '"';
        if (from[0] == '\\' && from[1])
            *to++ = *from++;
        if (*from)
            *to++ = *from++;
    }
    *to = '\0';
}

static lam_status parse(const lam_file *file, char *text, json_t **out, lam_error *err)
{
    LAM_TRY(lam_file_read(file, 0, file->bytes, text, err));
    char *strict = text + file->bytes + 1;
    quote_bare_words(strict, text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0));
    json_error_t error;
    *out = json_loads(strict, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (json_is_object(*out))
        return LAM_OK;
    if (*out)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds no JSON object; copy or write the store again",
                        file->name);
    return lam_fail(err, LAM_ERR_FORMAT, "%s: line %d is not valid JSON (%s); copy or write the store again",
                    file->name, error.line, error.text);
}

/* Leaves NULL if there is no such file. */
static lam_status load(int folder, const char *path, const char *name, const char *leaf, json_t **out,
                       lam_error *err)
{
    if (!has_entry(folder, path, leaf))
        return LAM_OK;
    char whole[PATH_MAX], shown[PATH_MAX];
    lam_format(whole, sizeof whole, "%s/%s", path, leaf);
    lam_format(shown, sizeof shown, "%s/%s", name, leaf);
    lam_file file;
    LAM_TRY(lam_file_open_at(&file, folder, whole, shown, err));
    char *text = NULL;
    lam_status status;
    if (file.bytes > MAX_DOCUMENT_BYTES)
        status =
            lam_fail(err, LAM_ERR_FORMAT, "%s: is over the limit of 64M for metadata; shorten it", shown);
    else if ((text = calloc(3, file.bytes + 1)))
        status = parse(&file, text, out, err);
    else
        status = lam_fail_memory(err, "the metadata");
    free(text);
    lam_file_close(&file);
    return status;
}

lam_status lam_zarr_node_load(int folder, const char *path, const char *name, lam_zarr_node *node,
                              lam_error *err)
{
    *node = (lam_zarr_node){0};
    LAM_TRY(load(folder, path, name, "zarr.json", &node->document, err));
    if (node->document) {
        node->version = 3;
        node->is_array = !strcmp(lam_json_member_text(node->document, "node_type"), "array");
        node->attributes = json_incref(json_object_get(node->document, "attributes"));
        return LAM_OK;
    }
    node->is_array = has_entry(folder, path, ".zarray");
    LAM_TRY(load(folder, path, name, node->is_array ? ".zarray" : ".zgroup", &node->document, err));
    node->version = node->document ? 2 : 0;
    return node->document ? load(folder, path, name, ".zattrs", &node->attributes, err) : LAM_OK;
}

void lam_zarr_node_release(lam_zarr_node *node)
{
    json_decref(node->document);
    json_decref(node->attributes);
    *node = (lam_zarr_node){0};
}

const json_t *lam_zarr_multiscales(const lam_zarr_node *node)
{
    const json_t *list = json_object_get(json_object_get(node->attributes, "ome"), "multiscales");
    list = list ? list : json_object_get(node->attributes, "multiscales");
    return json_array_size(list) ? list : NULL;
}
