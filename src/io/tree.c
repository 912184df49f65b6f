#include "io/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/text.h"

int lam_tree_list(int parent, const char *path, lam_visitor *visit, void *user)
{
    const int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    int code = listing ? 0 : errno;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const bool is_dots = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
        const int result = is_dots ? 0 : visit(fd, entry->d_name, user);
        code = result ? result : code;
    }
    if (listing)
        closedir(listing);
    else if (fd >= 0)
        close(fd);
    return code;
}

static int make_way(int folder, const char *path)
{
    char way[PATH_MAX];
    lam_format(way, sizeof way, "%s", path);
    for (char *slash = strchr(way, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdirat(folder, way, 0777) && errno != EEXIST)
            return errno;
        *slash = '/';
    }
    return 0;
}

int lam_tree_create(int folder, const char *path)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    const int fd = openat(folder, path, flags, 0666);
    return fd >= 0 || errno != ENOENT || make_way(folder, path) ? fd : openat(folder, path, flags, 0666);
}

static int remove_entry(int folder, const char *leaf, void *user)
{
    if (unlinkat(folder, leaf, 0) == 0 || errno == ENOENT)
        return 0;
    lam_tree_list(folder, leaf, remove_entry, user);
    return unlinkat(folder, leaf, AT_REMOVEDIR) ? errno : 0;
}

int lam_tree_remove(int parent, const char *leaf)
{
    return remove_entry(parent, leaf, NULL);
}

struct rescue {
    lam_obsolete_test *is_obsolete;
    int heir;
    char path[PATH_MAX]; /* of the folder being searched, within the heir */
};

static int rescue_entry(int folder, const char *leaf, void *user)
{
    struct rescue *rescue = user;
    const size_t length = strlen(rescue->path);
    if (length + strlen(leaf) + 2 > sizeof rescue->path)
        return ENAMETOOLONG;
    lam_append(rescue->path, sizeof rescue->path, "/%s", leaf);

    int code;
    struct stat entry;
    if (rescue->is_obsolete(folder, leaf)) {
        const bool is_folder = !fstatat(folder, leaf, &entry, AT_SYMLINK_NOFOLLOW) && S_ISDIR(entry.st_mode);
        code = is_folder ? lam_tree_list(folder, leaf, rescue_entry, rescue) : 0;
    } else if (fstatat(rescue->heir, rescue->path, &entry, AT_SYMLINK_NOFOLLOW) == 0) {
        code = EEXIST;
    } else {
        code = make_way(rescue->heir, rescue->path) || renameat(folder, leaf, rescue->heir, rescue->path)
                   ? errno
                   : 0;
    }
    rescue->path[length] = '\0';
    return code;
}

int lam_tree_rescue(int parent, const char *leaf, lam_obsolete_test *is_obsolete, int heir)
{
    return lam_tree_list(parent, leaf, rescue_entry, &(struct rescue){is_obsolete, heir, "."});
}
