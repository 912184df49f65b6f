/* Text: as a TIFF description, as the name of a volume, and line by line as the names in a folder. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "input.h"
#include "io/series.h"
#include "io/tiff_meta.h"

enum {
    MAX_LEAVES = 64
};

static void as_description(const char *text)
{
    const lam_tiff_meta meta = lam_tiff_meta_parse(text, (double[]){0.95, 72}, (int)(strlen(text) % 4));
    const lam_volume volume = lam_tiff_meta_volume(&meta);
    for (int axis = 0; axis < 3; axis++)
        assert(volume.voxel_angstrom[axis] >= 0 && isfinite(volume.origin_angstrom[axis]));
    const lam_imagej_tags tags = lam_imagej_tags_for(&volume, meta.images, 23);
    assert(tags.description[strlen(tags.description) - 1] == '\n');
}

static void as_path(const char *text)
{
    char whole[PATH_MAX];
    lam_format(whole, sizeof whole, "absent-%.*s", (int)strcspn(text, "\n"), text);
    lam_path path;
    if (lam_path_split(whole, &path, NULL) == LAM_OK)
        assert(!strncmp(whole, path.file, strlen(path.file)) && (!path.dataset || path.dataset[-1] == ':'));
}

static void as_folder(char *text)
{
    char *leaves[MAX_LEAVES], *rest;
    lam_series series = {leaves};
    for (char *leaf = strtok_r(text, "\n/", &rest); leaf && series.count < MAX_LEAVES;
         leaf = strtok_r(NULL, "\n/", &rest))
        if (lam_series_is_slice(leaf))
            leaves[series.count++] = leaf;
    if (lam_series_order(&series, "input", NULL) == LAM_OK)
        for (int64_t i = 1; i < series.count; i++)
            assert(strcmp(leaves[i - 1], leaves[i]) != 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = strndup(bytes ? (const char *)data : "", bytes);
    as_description(text);
    as_path(text);
    as_folder(text);
    free(text);
    return 0;
}
