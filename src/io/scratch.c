#include "io/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

const char *lam_scratch_default(void)
{
    const char *named = getenv("TMPDIR");
    return named && *named ? named : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

lam_status lam_scratch_open(lam_scratch *scratch, const char *directory, lam_error *err)
{
    directory = directory && *directory ? directory : lam_scratch_default();
    lam_format(scratch->name, sizeof scratch->name, "scratch file in %s", directory);

    int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0) { /* network file systems lack O_TMPFILE */
        char path[PATH_MAX];
        lam_format(path, sizeof path, "%s/.lamella-XXXXXX", directory);
        fd = mkostemp(path, O_CLOEXEC);
        if (fd >= 0)
            unlink(path);
    }
    scratch->file = (lam_file){.fd = fd, .name = scratch->name};
    return fd < 0 ? lam_fail_system(err, errno, scratch->name, "create") : LAM_OK;
}
