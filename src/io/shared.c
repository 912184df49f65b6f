#include "io/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

/* An NFS client writes a cached page back whole, with its own idea of the bytes that it did not change, and
 * keeps what it has read until the file is opened again. Direct transfers go round that cache, and on NFS
 * need no alignment. Parallel file systems keep their clients coherent themselves. */
void lam_share_file(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system) == 0 && system.f_type == NFS_SUPER_MAGIC)
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_DIRECT);
}

/* NFS asks the server whenever something is opened. */
void lam_refresh_folder(int folder)
{
    const int again = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (again >= 0)
        close(again);
}

/* The name is new, so no rank can remember it as absent, or have a file of its own by it. */
static lam_status open_leaders(lam_scratch *scratch, const char *directory, char *path, lam_ranks *ranks,
                               lam_error *err)
{
    LAM_TRY(lam_ranks_follow(ranks, strrchr(path, '/'), (int64_t)strlen(strrchr(path, '/')), err));
    if (!lam_ranks_leads(ranks))
        scratch->file.fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (scratch->file.fd < 0 && errno == ENOENT)
        return lam_fail(
            err, LAM_ERR_IO,
            "%s: is not the folder that rank 0 has by that name; choose one on a file system that all "
            "ranks share",
            directory);
    if (scratch->file.fd < 0)
        return lam_fail_system(err, errno, scratch->name, "open");
    lam_share_file(scratch->file.fd);
    return lam_ranks_meet(ranks, 0, err);
}

lam_status lam_shared_scratch_open(lam_scratch *scratch, const char *directory, lam_ranks *ranks,
                                   lam_error *err)
{
    if (!ranks)
        return lam_scratch_open(scratch, directory, err);
    char path[PATH_MAX];
    lam_format(scratch->name, sizeof scratch->name, "scratch file in %s", directory);
    lam_format(path, sizeof path, "%s/.lamella-XXXXXX", directory);
    const bool leads = lam_ranks_leads(ranks);
    scratch->file = (lam_file){.fd = leads ? mkostemp(path, O_CLOEXEC) : -1, .name = scratch->name};
    if (leads && scratch->file.fd < 0)
        return lam_fail_system(err, errno, directory, "write in it");

    const lam_status status = open_leaders(scratch, directory, path, ranks, err);
    if (leads) /* NFS keeps the file for as long as the one who removed it has it open */
        unlink(path);
    if (status)
        lam_file_close(&scratch->file);
    return status;
}

lam_status lam_shared_check_folder(const char *directory, lam_ranks *ranks, lam_error *err)
{
    if (!ranks)
        return LAM_OK;
    lam_scratch witness;
    LAM_TRY(lam_shared_scratch_open(&witness, directory, ranks, err));
    lam_file_close(&witness.file);
    return LAM_OK;
}
