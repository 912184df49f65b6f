#include "io/side_file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/host.h"
#include "io/path.h"

static void folder_of(const char *path, char folder[PATH_MAX])
{
    char copy[PATH_MAX];
    lam_format(copy, sizeof copy, "%s", path);
    lam_format(folder, PATH_MAX, "%s", dirname(copy));
}

lam_status lam_side_file_check(const char *path, const char *extension, bool force, lam_error *err)
{
    if (!lam_path_has_extension(path, extension))
        return lam_fail(err, LAM_ERR_USAGE, "%s: this name must end in %s", path, extension);

    struct stat status;
    if (lstat(path, &status) == 0 && (!force || S_ISDIR(status.st_mode)))
        return lam_fail(err, LAM_ERR_IO, "%s: %s", path,
                        S_ISDIR(status.st_mode) ? "is a folder; choose another name"
                                                : "exists already; --force replaces it");
    char folder[PATH_MAX];
    folder_of(path, folder);
    if (access(folder, W_OK | X_OK) != 0)
        return lam_fail(err, LAM_ERR_IO, "%s: cannot write in its folder: %s", path, strerror(errno));
    return LAM_OK;
}

lam_status lam_side_file_write(const char *path, const void *bytes, size_t size, lam_error *err)
{
    char hidden[PATH_MAX];
    folder_of(path, hidden);
    /* In a container, a run that was killed had the same thread numbers. */
    lam_append(hidden, sizeof hidden, "/.lamella-%d-%.6f.partial", (int)gettid(), lam_host_seconds());

    FILE *file = fopen(hidden, "wxe");
    if (!file)
        return lam_fail(err, LAM_ERR_IO, "%s: cannot create it: %s", path, strerror(errno));
    const bool is_written =
        fwrite(bytes, 1, size, file) == size && fflush(file) == 0 && fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && is_written && rename(hidden, path) == 0)
        return LAM_OK;
    const int cause = errno;
    unlink(hidden);
    return lam_fail(err, LAM_ERR_IO, "%s: cannot write it: %s", path, strerror(cause));
}

void lam_draft_print(lam_draft *draft, const char *format, ...)
{
    const size_t longest = 2 * (size_t)PATH_MAX;
    if (!draft->has_failed && draft->room - draft->length < longest) {
        draft->room = 2 * (draft->length + longest);
        char *larger = realloc(draft->text, draft->room);
        draft->has_failed = !larger;
        draft->text = larger ? larger : draft->text;
    }
    if (draft->has_failed)
        return;
    va_list args;
    va_start(args, format);
    draft->length += lam_vformat(draft->text + draft->length, longest, format, args);
    va_end(args);
}

lam_status lam_draft_write(lam_draft *draft, const char *path, lam_error *err)
{
    const lam_status status = draft->has_failed ? lam_fail_memory(err, path)
                                                : lam_side_file_write(path, draft->text, draft->length, err);
    free(draft->text);
    *draft = (lam_draft){0};
    return status;
}
