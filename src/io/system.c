#include "io/system.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MIN_WRITE_BACK_BYTES = 256 << 10, /* shorter runs share their pages with neighbours yet to come */
    PAGE_BYTES = 4096,
};

static const char *cure_for(int code)
{
    switch (code) {
    case ENOENT:
    case ENOTDIR:
    case ELOOP:
        return "check the path";
    case EACCES:
    case EPERM:
        return "check the permissions";
    case EROFS:
        return "choose another place";
    case ENOSPC:
    case EDQUOT:
        return "free some space or choose another disk";
    case EFBIG:
        return "choose a file system that takes larger files";
    case ENAMETOOLONG:
        return "choose a shorter name";
    case EMFILE:
        return "raise the limit with ulimit -n";
    default:
        return "check the disk and try again";
    }
}

void lam_error_from_errno(lam_error *err, int code, const char *name, const char *action)
{
    lam_error_set(err, LAM_ERR_IO, "%s: cannot %s: %s; %s", name, action, strerror(code), cure_for(code));
}

int64_t lam_read_fully(int fd, int64_t offset, int64_t bytes, void *to)
{
    int64_t done = 0;
    while (done < bytes) {
        const ssize_t count = pread(fd, (char *)to + done, bytes - done, offset + done);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return -1;
        done += lam_max(count, 0);
    }
    return done;
}

int lam_write_fully(int fd, int64_t offset, int64_t bytes, const void *from)
{
    for (int64_t done = 0; done < bytes;) {
        const ssize_t count = pwrite(fd, (const char *)from + done, bytes - done, offset + done);
        if (count == 0)
            return ENOSPC;
        if (count < 0 && errno != EINTR)
            return errno;
        done += lam_max(count, 0);
    }
    return 0;
}

int lam_write_rows(int fd, lam_rows rows, const void *from, bool writes_back)
{
    rows = lam_rows_join(rows);
    for (int64_t row = 0; row < rows.count; row++) {
        const int code = lam_write_fully(fd, rows.offset + row * rows.file_pitch, rows.bytes,
                                         (const char *)from + row * rows.memory_pitch);
        if (code)
            return code;
    }
    /* The disk then works while we do, and the final flush is short. That flush reports any error. */
    if (writes_back && rows.bytes >= MIN_WRITE_BACK_BYTES) {
        const int64_t start = lam_round_up(rows.offset, PAGE_BYTES);
        sync_file_range(fd, start, lam_round_down(lam_rows_end(rows), PAGE_BYTES) - start,
                        SYNC_FILE_RANGE_WRITE);
    }
    return 0;
}

lam_status lam_check_file_limit(int64_t bytes, const char *name, lam_error *err)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || (rlim_t)bytes <= limit.rlim_cur)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_IO, "%s: needs %s, but the file size limit is %s; raise it with ulimit -f",
                    name, lam_bytes_label(bytes).text, lam_bytes_label((int64_t)limit.rlim_cur).text);
}

lam_status lam_check_free_space(int fd, int64_t bytes, const char *name, lam_error *err)
{
    struct statvfs system;
    if (fstatvfs(fd, &system) || system.f_blocks == 0) /* some file systems do not say */
        return LAM_OK;
    const double free_bytes = (double)system.f_bavail * (double)system.f_frsize;
    if ((double)bytes <= free_bytes)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_IO, "%s: not enough space on the disk: needs %s, and %s is free; %s", name,
                    lam_bytes_label(bytes).text, lam_bytes_label((int64_t)free_bytes).text, cure_for(ENOSPC));
}
