#include "cryo/batch_inputs.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/file.h"
#include "io/loan.h"
#include "io/path.h"

#define WRAPPERS ".gz .bz2 .mdoc"
#define IMAGES ".mrc .mrcs .st .eer " LAM_TIFF_EXTENSIONS

static void cut_extension(char *name)
{
    const size_t kept = strlen(name) - strlen(lam_path_extension(name));
    if (kept > 0)
        name[kept] = '\0';
}

static lam_name unwrap(const char *path)
{
    lam_name name;
    lam_format(name.text, sizeof name.text, "%s", strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
    if (lam_path_has_extension(name.text, WRAPPERS))
        cut_extension(name.text);
    return name;
}

lam_name lam_stem(const char *path)
{
    lam_name name = unwrap(lam_loan_find(path) ? "array" : path);
    if (!lam_path_has_extension(path, WRAPPERS) || lam_path_has_extension(name.text, IMAGES))
        cut_extension(name.text);
    return name;
}

static bool identify(const char *path, struct stat *status, char identity[40])
{
    return stat(path, status) == 0 &&
           lam_format(identity, 40, "%jx:%jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

lam_status lam_batch_protect(lam_batch *batch, const char *path, uint64_t *key, lam_error *err)
{
    struct stat status = {0};
    char identity[40];
    if (path && identify(path, &status, identity) &&
        json_object_set_new(batch->inputs, identity, json_string_nocheck(path)))
        return lam_fail_memory(err, "the file names");
    if (key && path && lam_loan_find(path)) /* which has no stamp, but is not the same as no file */
        *key = lam_hash(*key, "array", strlen("array"));
    if (key)
        *key = lam_hash_file(*key, &status);
    return LAM_OK;
}

const char *lam_batch_find_input(const lam_batch *batch, const char *path)
{
    struct stat status;
    char identity[40];
    return identify(path, &status, identity) ? json_string_value(json_object_get(batch->inputs, identity))
                                             : NULL;
}

lam_status lam_batch_add(lam_batch *batch, const char *path, lam_error *err)
{
    lam_item *items = lam_grow(batch->items, batch->count, sizeof *items);
    if (!items)
        return lam_fail_memory(err, "the file names");
    batch->items = items;
    lam_item *item = &items[batch->count++];
    *item = (lam_item){.path = strdup(path), .stem = strdup(lam_stem(path).text)};
    return item->path && item->stem ? LAM_OK : lam_fail_memory(err, "the file names");
}

static lam_status add_found(lam_batch *batch, const char *path, lam_error *err)
{
    return lam_batch_find_input(batch, path) ? LAM_OK : lam_batch_add(batch, path, err);
}

static int is_image(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !lam_path_has_extension(entry->d_name, ".mdoc") &&
           lam_path_has_extension(unwrap(entry->d_name).text, IMAGES);
}

static lam_status add_folder(lam_batch *batch, const char *folder, lam_error *err)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_image, NULL);
    if (count < 0)
        return lam_fail_system(err, errno, folder, "list");
    lam_status status = LAM_OK;
    for (int i = 0; i < count; i++) {
        lam_name path;
        lam_format(path.text, sizeof path.text, "%s%s%s", folder,
                   folder[strlen(folder) - 1] == '/' ? "" : "/", entries[i]->d_name);
        status = status ? status : add_found(batch, path.text, err);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static lam_status add_pattern(lam_batch *batch, const char *pattern, lam_error *err)
{
    glob_t found;
    lam_status status = glob(pattern, GLOB_NOSORT | GLOB_NOCHECK, NULL, &found)
                            ? lam_fail_memory(err, "the file names")
                            : LAM_OK;
    for (size_t i = 0; !status && i < found.gl_pathc; i++)
        status = add_found(batch, found.gl_pathv[i], err);
    globfree(&found);
    return status;
}

static int compare_paths(const void *first, const void *second)
{
    return strcmp(((const lam_item *)first)->path, ((const lam_item *)second)->path);
}

static lam_status add_name(lam_batch *batch, const char *name, lam_error *err)
{
    struct stat status;
    const bool exists = stat(name, &status) == 0;
    if (exists ? !S_ISDIR(status.st_mode) : !strpbrk(name, "*?["))
        return lam_batch_add(batch, name, err);

    const int64_t before = batch->count;
    LAM_TRY(exists ? add_folder(batch, name, err) : add_pattern(batch, name, err));
    if (batch->count == before)
        return lam_fail(err, LAM_ERR_IO, "%s: holds no MRC, TIFF or EER file to work on", name);
    qsort(batch->items + before, batch->count - before, sizeof *batch->items, compare_paths);
    return LAM_OK;
}

/* All but those that name files, whose spelling does not matter. */
static lam_status hash_options(const lam_batch *batch, uint64_t *key, lam_error *err)
{
    json_t *recipe = json_pack("{s[sii]}", "", LAM_VERSION, batch->dtype, batch->files.byte_sign);
    bool is_whole = recipe != NULL;
    for (const lam_option *option = batch->type->step.options; is_whole && option->name; option++)
        if (option->kind != LAM_OPTION_TEXT)
            is_whole = lam_options_report((const lam_option[]){*option, {0}}, batch->step, recipe);
    char *text = is_whole ? json_dumps(recipe, 0) : NULL;
    json_decref(recipe);
    if (!text)
        return lam_fail_memory(err, "the options");
    *key = lam_hash(*key, text, strlen(text));
    free(text);
    return LAM_OK;
}

lam_status lam_batch_list(lam_batch *batch, uint64_t key, lam_error *err)
{
    LAM_TRY(hash_options(batch, &key, err));
    for (char *const *name = batch->names; *name; name++)
        LAM_TRY(add_name(batch, *name, err));
    for (lam_item *item = batch->items; item < batch->items + batch->count; item++) {
        item->key = key;
        LAM_TRY(lam_batch_protect(batch, item->path, &item->key, err));
    }
    return LAM_OK;
}

void lam_item_describe(lam_item *item, const lam_source *source, double pixel_angstrom)
{
    const lam_volume *volume = &source->volume;
    item->volume = *volume;
    item->pixel_angstrom = !isnan(pixel_angstrom)     ? pixel_angstrom
                           : volume->voxel_is_nominal ? 0
                                                      : volume->voxel_angstrom[LAM_X];
    lam_format(item->stamp, sizeof item->stamp, "%s", source->stamp);
}

lam_status lam_batch_check_pixels(const lam_batch *batch, lam_error *err)
{
    /* What a TIFF file says is often 72 dots an inch, and some programs write metres. */
    const double least_angstrom = 0.01, most_angstrom = 1000;
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++) {
        if (item->state == LAM_ITEM_FAILED)
            continue;
        if (!(item->pixel_angstrom > 0 && item->pixel_angstrom <= most_angstrom))
            return lam_fail(err, LAM_ERR_USAGE,
                            "%s: the pixel size is unknown, as the file has none or a placeholder; give "
                            "--pixel-size in angstroms",
                            item->path);
        if (item->pixel_angstrom < least_angstrom)
            return lam_fail(err, LAM_ERR_USAGE,
                            "%s: a pixel size of %g is in some other unit; give --pixel-size in angstroms",
                            item->path, item->pixel_angstrom);
    }
    return LAM_OK;
}

lam_status lam_item_check_header(const lam_item *item, const lam_source *source, lam_error *err)
{
    if (strcmp(source->stamp, item->stamp) != 0 ||
        memcmp(source->volume.size, item->volume.size, sizeof item->volume.size) != 0)
        return lam_fail_changed(err, item->path);
    return LAM_OK;
}
