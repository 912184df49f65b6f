#include "io/path.h"

#include <errno.h>
#include <string.h>

#include "io/file.h"

const char *lam_path_extension(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : "";
}

/* Not tolower(), which in a Turkish locale does not take ".TIF" to ".tif". */
static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool lam_path_has_extension(const char *path, const char *extensions)
{
    const char *extension = lam_path_extension(path);
    for (const char *listed = extensions; listed; listed = strchr(listed + 1, '.')) {
        size_t i = 0;
        while (extension[i] && listed[i] != ' ' && lower(extension[i]) == listed[i])
            i++;
        if (!extension[i] && (listed[i] == ' ' || !listed[i]))
            return true;
    }
    return false;
}

bool lam_path_names_store(const char *path)
{
    char bare[PATH_MAX];
    for (size_t length = lam_format(bare, sizeof bare, "%s", path); length && bare[length - 1] == '/';)
        bare[--length] = '\0';
    return lam_path_has_extension(bare, ".zarr");
}

lam_status lam_path_split(const char *whole, lam_path *path, lam_error *err)
{
    path->whole = whole;
    path->dataset = NULL;
    if (!*whole)
        return lam_fail(err, LAM_ERR_USAGE, "a file name is empty");
    if (whole[lam_format(path->file, sizeof path->file, "%s", whole)])
        return lam_fail_system(err, ENAMETOOLONG, whole, "open");

    struct stat found;
    if (stat(whole, &found) == 0)
        return LAM_OK;
    for (char *colon = strchr(path->file, ':'); colon; colon = strchr(colon + 1, ':')) {
        *colon = '\0';
        if (lam_path_has_extension(path->file, LAM_HDF5_EXTENSIONS) ||
            (colon[1] == '/' && stat(path->file, &found) == 0 && S_ISREG(found.st_mode))) {
            path->dataset = colon[1] ? whole + (colon - path->file) + 1 : NULL;
            break;
        }
        *colon = ':';
    }
    return LAM_OK;
}
