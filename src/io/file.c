#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io/inflate.h"

enum {
    MAX_GAP_BYTES = 4096, /* copying this much in vain costs about as much as another system call */
    ROWS_PER_CALL = 256,
};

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

lam_status lam_file_check_unchanged(const lam_file *file, lam_error *err)
{
    struct stat now;
    if (fstat(file->fd, &now))
        return lam_fail_system(err, errno, file->name, "examine");
    LAM_TRY(lam_check_same_contents(&file->opened, &now, file->name, err));
    return file->inflater ? lam_inflater_verify(file->inflater, err) : LAM_OK;
}
