#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io/inflate.h"

enum {
    MAX_GAP_BYTES = 4096, /* copying this much in vain costs about as much as another system call */
    ROWS_PER_CALL = 256,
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

lam_status lam_file_open(lam_file *file, const char *path, lam_error *err)
{
    return lam_file_open_at(file, AT_FDCWD, path, path, err);
}

lam_status lam_file_open_at(lam_file *file, int folder, const char *path, const char *name, lam_error *err)
{
    /* O_NONBLOCK: opening a pipe would otherwise wait for a writer. */
    *file = (lam_file){.fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), .name = name};
    lam_status status = LAM_OK;
    if (file->fd < 0 || fstat(file->fd, &file->opened))
        status = lam_fail_system(err, errno, name, "open");
    else if (!S_ISREG(file->opened.st_mode))
        status = lam_fail(err, LAM_ERR_IO, "%s: is not a regular file; save the data to a file first", name);
    if (status)
        lam_file_close(file);
    file->bytes = file->opened.st_size;
    return status;
}

void lam_file_close(lam_file *file)
{
    lam_inflater_destroy(file->inflater);
    if (file->fd >= 0)
        close(file->fd);
    file->inflater = NULL;
    file->fd = -1;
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

void *lam_grow(void *array, int64_t count, size_t unit)
{
    const bool is_full = (count & (count - 1)) == 0;
    return is_full ? realloc(array, lam_max(1, 2 * count) * unit) : array;
}

/* Reads `count` rows in one call, with the gaps sent to a bin. Returns whether all of it came. */
static bool read_across_gaps(int fd, int64_t offset, int count, const lam_rows *rows, char *to)
{
    char bin[MAX_GAP_BYTES];
    struct iovec parts[2 * ROWS_PER_CALL];
    const int64_t gap = rows->file_pitch - rows->bytes;
    int used = 0;
    for (int row = 0; row < count; row++) {
        if (row && gap)
            parts[used++] = (struct iovec){bin, gap};
        parts[used++] = (struct iovec){to + row * rows->memory_pitch, rows->bytes};
    }
    return preadv(fd, parts, used, offset) == count * rows->file_pitch - gap;
}

lam_status lam_file_read_rows(const lam_file *file, lam_rows rows, void *to, lam_error *err)
{
    rows = lam_rows_join(rows);
    int fd = file->fd;
    if (file->inflater)
        LAM_TRY(lam_inflater_reach(file->inflater, lam_rows_end(rows), &fd, err));
    const bool is_dense = rows.file_pitch - rows.bytes <= MAX_GAP_BYTES;
    for (int64_t row = 0; row < rows.count;) {
        const int64_t offset = rows.offset + row * rows.file_pitch;
        char *place = (char *)to + row * rows.memory_pitch;
        const int batch = (int)lam_min(rows.count - row, ROWS_PER_CALL);
        if (is_dense && batch > 1 && read_across_gaps(fd, offset, batch, &rows, place)) {
            row += batch;
            continue;
        }
        const int64_t count = lam_read_fully(fd, offset, rows.bytes, place);
        if (count < 0)
            return lam_fail_system(err, errno, file->name, "read");
        if (count < rows.bytes)
            return lam_fail(err, LAM_ERR_IO, "%s: the file ends too soon; check that the copy finished",
                            file->name);
        row++;
    }
    return LAM_OK;
}

lam_status lam_file_read(const lam_file *file, int64_t offset, int64_t bytes, void *to, lam_error *err)
{
    return lam_file_read_rows(file, lam_one_row(offset, bytes), to, err);
}

lam_status lam_check_same_contents(const struct stat *before, const struct stat *now, const char *name,
                                   lam_error *err)
{
    if (before->st_size == now->st_size && before->st_mtim.tv_sec == now->st_mtim.tv_sec &&
        before->st_mtim.tv_nsec == now->st_mtim.tv_nsec)
        return LAM_OK;
    return lam_fail_changed(err, name);
}

lam_status lam_check_path_unchanged(const struct stat *before, const char *path, lam_error *err)
{
    struct stat now;
    if (stat(path, &now) || !lam_is_same_file(before, &now))
        now = (struct stat){.st_size = -1};
    return lam_check_same_contents(before, &now, path, err);
}

lam_status lam_file_check_unchanged(const lam_file *file, lam_error *err)
{
    struct stat now;
    if (fstat(file->fd, &now))
        return lam_fail_system(err, errno, file->name, "examine");
    LAM_TRY(lam_check_same_contents(&file->opened, &now, file->name, err));
    return file->inflater ? lam_inflater_verify(file->inflater, err) : LAM_OK;
}

/* FNV-1a, with its offset basis folded in so that a chain can start from 0. */
uint64_t lam_hash(uint64_t hash, const void *data, size_t bytes)
{
    hash ^= 0xcbf29ce484222325U;
    for (size_t i = 0; i < bytes; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it cannot see into integers */
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3U;
    return hash;
}

/* The device's number is left out: it may differ after the restart that interrupted a run. */
uint64_t lam_hash_file(uint64_t hash, const struct stat *status)
{
    const int64_t facts[] = {(int64_t)status->st_ino, status->st_size,        status->st_mtim.tv_sec,
                             status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return lam_hash(hash, facts, sizeof facts);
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

lam_status lam_scratch_open(lam_scratch *scratch, const char *directory, lam_error *err)
{
    if (!directory)
        directory = getenv("TMPDIR");
    if (!directory || !*directory)
        directory = "/tmp";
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
