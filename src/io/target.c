#include "io/target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    MAX_STEM_BYTES = 100, /* with the suffixes, within the 143 bytes of the strictest file system */
    LOCK_ATTEMPTS = 100,
    OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
    OPEN_FILE = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
};

/* A long name is cut between characters, and a hash keeps it apart from others that start alike. */
static void derive_leaf(char *derived, const char *prefix, const char *leaf, const char *suffix)
{
    int length = (int)strlen(leaf);
    char hash[24] = "";
    if (length > MAX_STEM_BYTES) {
        lam_format(hash, sizeof hash, "~%016" PRIx64, lam_hash(0, leaf, length));
        for (length = MAX_STEM_BYTES; length > 0 && (leaf[length] & 0xc0) == 0x80;)
            length--;
    }
    lam_format(derived, NAME_MAX + 1, "%s%.*s%s.lamella-%s", prefix, length, leaf, hash, suffix);
}

static lam_status split_path(lam_target *target, const char *path, lam_error *err)
{
    /* A link to a folder is followed, as the shell does; a link to a file is itself replaced. */
    char *whole = target->parent_path;
    if (!target->is_folder || !realpath(path, whole)) {
        size_t length = lam_format(whole, PATH_MAX, "%s", path);
        if (path[length])
            return lam_fail_system(err, ENAMETOOLONG, target->name, "create");
        while (length > 1 && whole[length - 1] == '/')
            whole[--length] = '\0';
    }
    char *slash = strrchr(whole, '/');
    const char *leaf = slash ? slash + 1 : whole;
    if (strlen(leaf) > NAME_MAX)
        return lam_fail_system(err, ENAMETOOLONG, target->name, "create");
    lam_format(target->leaf, sizeof target->leaf, "%s", *leaf ? leaf : ".");
    if (slash)
        slash[slash == whole] = '\0';
    else
        lam_format(whole, PATH_MAX, ".");
    derive_leaf(target->part_leaf, ".", target->leaf, "part");
    derive_leaf(target->journal_leaf, ".", target->leaf, "journal");
    return LAM_OK;
}

/* In a folder like /tmp, anyone can plant an entry, and only its owner can remove it. */
static bool is_anothers_in_shared_folder(const lam_target *target, const struct stat *entry)
{
    struct stat parent;
    return entry->st_uid != geteuid() && (fstat(target->parent, &parent) || (parent.st_mode & S_ISVTX));
}

static lam_status check_replaceable(const lam_target *target, const struct stat *entry, lam_error *err)
{
    const mode_t mode = target->existing.st_mode;
    if (target->is_folder && !S_ISDIR(mode))
        return lam_fail(err, LAM_ERR_IO, "%s: exists and is not a folder; choose another name", target->name);
    if (!target->is_folder && mode && !S_ISREG(mode))
        return lam_fail(err, LAM_ERR_IO, "%s: is a %s, not a regular file; choose another name", target->name,
                        S_ISDIR(mode) ? "directory" : "device or pipe");

    struct stat parent, working;
    if (fstat(target->parent, &parent))
        return lam_fail_system(err, errno, target->name, "create");
    if (target->is_folder && (entry->st_dev != parent.st_dev || lam_is_same_file(entry, &parent) ||
                              (stat(".", &working) == 0 && lam_is_same_file(entry, &working))))
        return lam_fail(err, LAM_ERR_IO,
                        "%s: the working folder or a mount point cannot be replaced; name a folder inside it",
                        target->name);
    if (geteuid() != 0 && parent.st_uid != geteuid() && is_anothers_in_shared_folder(target, entry))
        return lam_fail(err, LAM_ERR_IO, "%s: exists and belongs to another user; choose another name",
                        target->name);
    if (target->is_folder && faccessat(target->parent, target->leaf, R_OK | W_OK | X_OK, AT_EACCESS))
        return lam_fail_system(err, errno, target->name, "write");
    return LAM_OK;
}

lam_status lam_target_find(lam_target *target, const char *path, const char *name, bool is_folder,
                           lam_error *err)
{
    *target = (lam_target){.name = name, .is_folder = is_folder, .parent = -1, .journal = -1, .part = -1};
    LAM_TRY(split_path(target, path, err));
    target->parent = open(target->parent_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target->parent < 0 && errno == EACCES) /* a drop box can be written but not listed */
        target->parent = open(target->parent_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (target->parent < 0)
        return lam_fail_system(err, errno, name, "open its folder");

    struct stat entry;
    target->exists = fstatat(target->parent, target->leaf, &entry, AT_SYMLINK_NOFOLLOW) == 0;
    if (!target->exists && errno != ENOENT)
        return lam_fail_system(err, errno, name, "create");
    if (target->exists) {
        if (fstatat(target->parent, target->leaf, &target->existing, 0))
            target->existing = (struct stat){0};
        LAM_TRY(check_replaceable(target, &entry, err));
    }
    if (faccessat(target->parent, ".", W_OK | X_OK, AT_EACCESS))
        return lam_fail_system(err, errno, name, "write in its folder");
    return LAM_OK;
}

static int add_space(int folder, const char *leaf, void *total)
{
    struct stat entry;
    if (fstatat(folder, leaf, &entry, AT_SYMLINK_NOFOLLOW) == 0)
        *(int64_t *)total += entry.st_blocks * 512;
    return 0;
}

int64_t lam_target_leftover_bytes(const lam_target *target)
{
    int64_t total = 0;
    add_space(target->parent, target->part_leaf, &total);
    lam_tree_list(target->parent, target->part_leaf, add_space, &total);
    return total;
}

static bool still_has_name(const lam_target *target, int fd, const char *leaf)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && fstatat(target->parent, leaf, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           lam_is_same_file(&opened, &named);
}

/* Writing to a planted hard link would change the file behind it. */
static bool is_trusted(const lam_target *target, int fd)
{
    struct stat entry;
    return fstat(fd, &entry) == 0 &&
           (S_ISDIR(entry.st_mode) || (S_ISREG(entry.st_mode) && entry.st_nlink == 1)) &&
           !is_anothers_in_shared_folder(target, &entry);
}

static lam_status fail_in_the_way(const lam_target *target, const char *leaf, lam_error *err)
{
    return lam_fail(err, LAM_ERR_IO, "%s: %s/%s is in the way and is not this user's leftover; remove it",
                    target->name, target->parent_path, leaf);
}

lam_status lam_target_lock(lam_target *target, lam_error *err)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        int fd = openat(target->parent, target->journal_leaf, OPEN_FILE | O_CREAT | O_EXCL, 0666);
        const bool is_new = fd >= 0;
        if (!is_new && errno != EEXIST)
            return lam_fail_system(err, errno, target->name, "create");
        if (!is_new)
            fd = openat(target->parent, target->journal_leaf, OPEN_FILE);
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0)
            return fail_in_the_way(target, target->journal_leaf, err);

        /* Where there are no locks, lam_target_publish() still notices a second run. */
        const bool is_taken = flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
        /* The last holder may have removed the file between our opening and our locking it. */
        const bool is_current = !is_taken && still_has_name(target, fd, target->journal_leaf);
        if (is_current && (is_new || is_trusted(target, fd))) {
            target->journal = fd;
            return LAM_OK;
        }
        close(fd);
        if (is_current)
            return fail_in_the_way(target, target->journal_leaf, err);
        if (is_taken)
            break;
    }
    return lam_fail(err, LAM_ERR_IO,
                    "%s: another run is writing it; wait for that one or choose another name", target->name);
}

static void close_if_open(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool lam_target_reopen_part(lam_target *target)
{
    target->part = openat(target->parent, target->part_leaf, target->is_folder ? OPEN_FOLDER : OPEN_FILE);
    if (target->part >= 0 && !is_trusted(target, target->part))
        close_if_open(&target->part);
    return target->part >= 0;
}

static bool remove_part(const lam_target *target)
{
    return lam_tree_remove(target->parent, target->part_leaf) == 0;
}

/* What replaces a private file is private from its first byte. Some file systems have no say in either. */
static void inherit_permissions(const lam_target *target, mode_t added)
{
    const struct stat *old = &target->existing;
    if (!old->st_mode)
        return;
    mode_t mode = (old->st_mode & (target->is_folder ? 07777 : 0777)) | added;
    if (fchown(target->part, (uid_t)-1, old->st_gid)) /* another group gets what everyone had */
        mode = (mode & ~(mode_t)S_IRWXG) | (mode & S_IRWXO) << 3;
    fchmod(target->part, mode);
}

lam_status lam_target_create_part(lam_target *target, lam_error *err)
{
    close_if_open(&target->part);
    if (!remove_part(target))
        return fail_in_the_way(target, target->part_leaf, err);
    const mode_t allowed = target->existing.st_mode ? 0700 : 0777;
    if (!target->is_folder)
        target->part =
            openat(target->parent, target->part_leaf, OPEN_FILE | O_CREAT | O_EXCL, allowed & 0666);
    else if (mkdirat(target->parent, target->part_leaf, allowed) == 0)
        target->part = openat(target->parent, target->part_leaf, OPEN_FOLDER);
    if (target->part < 0)
        return lam_fail_system(err, errno, target->name, "create");
    inherit_permissions(target, S_IRUSR | S_IWUSR);
    return LAM_OK;
}

int lam_target_flush(const lam_target *target)
{
    /* One call for the whole file system beats one for each of thousands of slices. */
    const int result = target->is_folder ? syncfs(target->part) : fdatasync(target->part);
    return result && errno != EINVAL ? errno : 0;
}

static int rename_within(int folder, const char *from, const char *to, unsigned flags)
{
    return renameat2(folder, from, folder, to, flags) ? errno : 0;
}

/* Network file systems have no flags for rename(), but link() never replaces either. */
static int rename_if_free(int folder, const char *from, const char *to)
{
    const int code = rename_within(folder, from, to, RENAME_NOREPLACE);
    if (code != EINVAL && code != ENOSYS)
        return code;
    if (linkat(folder, from, folder, to, 0) == 0)
        return unlinkat(folder, from, 0) ? errno : 0;
    struct stat entry;
    return fstatat(folder, to, &entry, AT_SYMLINK_NOFOLLOW) == 0 ? EEXIST
                                                                 : rename_within(folder, from, to, 0);
}

/* The old folder never bears the part's name, which a later run would clear: if this is cut short, what it
 * held is in plain sight beside the output. */
static int swap_folders(const lam_target *target, const char *aside)
{
    const int parent = target->parent;
    int code = rename_if_free(parent, target->part_leaf, aside);
    if (code)
        return code;
    if (rename_within(parent, aside, target->leaf, RENAME_EXCHANGE) == 0)
        return 0;
    rename_within(parent, aside, target->part_leaf, 0);

    code = rename_if_free(parent, target->leaf, aside);
    if (code)
        return code;
    code = rename_within(parent, target->part_leaf, target->leaf, 0);
    if (code)
        rename_within(parent, aside, target->leaf, 0);
    return code;
}

static lam_status replace_folder(const lam_target *target, lam_obsolete_test *is_obsolete, lam_error *err)
{
    char suffix[32], aside[NAME_MAX + 1];
    lam_format(suffix, sizeof suffix, "old-%d", (int)getpid());
    derive_leaf(aside, "", target->leaf, suffix);
    const int code = swap_folders(target, aside);
    if (code)
        return lam_fail_system(err, code, target->name, "replace");

    if (lam_tree_rescue(target->parent, aside, is_obsolete, target->part) ||
        lam_tree_remove(target->parent, aside))
        return lam_fail(err, LAM_ERR_IO,
                        "%s: is complete, but some of the files it held are in %s/%s; move "
                        "them back",
                        target->name, target->parent_path, aside);
    return LAM_OK;
}

lam_status lam_target_publish(lam_target *target, bool may_replace, lam_obsolete_test *is_obsolete,
                              lam_error *err)
{
    inherit_permissions(target, 0);
    if (!still_has_name(target, target->part, target->part_leaf))
        return lam_fail(err, LAM_ERR_IO, "%s: something removed or replaced the unfinished %s; run again",
                        target->name, target->part_leaf);

    /* A plain rename of a folder replaces an empty one, and no other. */
    const int code = may_replace || target->is_folder
                         ? rename_within(target->parent, target->part_leaf, target->leaf, 0)
                         : rename_if_free(target->parent, target->part_leaf, target->leaf);
    const bool is_occupied = code == EEXIST || code == ENOTEMPTY;
    if (is_occupied && may_replace && target->is_folder)
        LAM_TRY(replace_folder(target, is_obsolete, err));
    else if (is_occupied)
        return lam_fail(err, LAM_ERR_IO, "%s: appeared during the run; use --force to replace it",
                        target->name);
    else if (code)
        return lam_fail_system(err, code, target->name, "create");

    close_if_open(&target->part);
    unlinkat(target->parent, target->journal_leaf, 0);
    close_if_open(&target->journal);
    if (fsync(target->parent) && errno == EIO) /* other errors say that folders cannot be flushed here */
        return lam_fail_system(err, EIO, target->name, "flush its folder");
    return LAM_OK;
}

void lam_target_close(lam_target *target, bool keep)
{
    if (target->journal >= 0 && !keep) {
        if (target->part < 0 || still_has_name(target, target->part, target->part_leaf))
            remove_part(target);
        if (still_has_name(target, target->journal, target->journal_leaf))
            unlinkat(target->parent, target->journal_leaf, 0);
    }
    close_if_open(&target->part);
    close_if_open(&target->journal);
    close_if_open(&target->parent);
}
