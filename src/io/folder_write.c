/* A folder of slice_0000.tif, slice_0001.tif, ..., which appears all at once. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "io/series.h"
#include "io/shared.h"
#include "io/tiff_write.h"
#include "io/writer.h"

#define PREFIX "slice_"

struct folder {
    lam_output output;
    lam_layout layout; /* of each slice */
    uint8_t head[LAM_TIFF_HEAD_BYTES];
};

static bool is_our_slice(const char *leaf)
{
    if (strncmp(leaf, PREFIX, strlen(PREFIX)) != 0)
        return false;
    const size_t digits = strspn(leaf + strlen(PREFIX), "0123456789");
    return digits > 0 && !strcmp(leaf + strlen(PREFIX) + digits, ".tif");
}

static bool is_file(int folder, const char *leaf)
{
    struct stat entry;
    return fstatat(folder, leaf, &entry, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(entry.st_mode);
}

static bool is_obsolete(int folder, const char *leaf)
{
    return is_our_slice(leaf) && is_file(folder, leaf);
}

static bool is_obsolete_in_input(int folder, const char *leaf)
{
    return lam_series_is_slice(leaf) && is_file(folder, leaf);
}

/* Other TIFF files may be anything, so they can neither be deleted nor stay among the slices. */
static lam_status examine_existing(lam_output *output, lam_error *err)
{
    lam_series series;
    lam_status status = lam_series_list(output->sink.name, &series, err);
    output->needs_force = series.count + series.others > 0;
    for (int64_t i = 0; i < series.count && !status; i++)
        if (!output->is_input && !is_our_slice(series.leaves[i]))
            status = lam_fail(err, LAM_ERR_IO,
                              "%s: already holds other TIFF files, such as %s, which even --force "
                              "does not delete; move them or choose another folder",
                              output->sink.name, series.leaves[i]);
    lam_series_release(&series);
    return status;
}

static lam_status folder_plan(lam_output *output, lam_error *err)
{
    const lam_volume *volume = &output->sink.volume;
    lam_layout *layout = &((struct folder *)output)->layout;
    *layout = (lam_layout){
        LAM_TIFF_HEAD_BYTES, {volume->size[LAM_X], volume->size[LAM_Y], 1}, lam_sample_of(volume->dtype)};
    output->largest_file = lam_layout_end(layout);
    output->bytes = output->largest_file * volume->size[LAM_Z];
    output->is_obsolete = output->is_input ? is_obsolete_in_input : is_obsolete;
    return output->target.exists ? examine_existing(output, err) : LAM_OK;
}

/* Padded, for the programs that sort by name. */
static lam_label leaf_of(const lam_output *output, int64_t z)
{
    int digits = 4;
    for (int64_t last = output->sink.volume.size[LAM_Z] - 1; last >= 10000; last /= 10)
        digits++;
    lam_label leaf;
    lam_format(leaf.text, sizeof leaf.text, PREFIX "%0*" PRId64 ".tif", digits, z);
    return leaf;
}

static lam_rows rows_in_slice(const lam_output *output, lam_box box)
{
    box = lam_box_with(box, LAM_Z, 0, 1);
    return lam_layout_take_rows(&((const struct folder *)output)->layout, &box);
}

static bool folder_can_resume(lam_output *output)
{
    for (int64_t i = 0; i < output->held.count; i++) {
        const lam_box box = output->held.boxes[i];
        const int64_t end = lam_rows_end(rows_in_slice(output, box));
        struct stat slice;
        for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z]; z++)
            if (fstatat(output->target.part, leaf_of(output, z).text, &slice, 0) || slice.st_size < end)
                return false;
    }
    return true;
}

static lam_status folder_begin(lam_output *output, lam_error *err)
{
    (void)err;
    lam_tiff_compose_head(&output->sink.volume, 1, output->keep_bits, ((struct folder *)output)->head);
    return LAM_OK;
}

static lam_status folder_write(lam_output *output, lam_box box, const void *voxels, lam_error *err)
{
    const lam_rows rows = rows_in_slice(output, box);
    const bool brings_head = box.lo[LAM_X] == 0 && box.lo[LAM_Y] == 0;
    const char *from = voxels;
    for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z]; z++, from += rows.count * rows.bytes) {
        const int fd = openat(output->target.part, leaf_of(output, z).text,
                              O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (fd < 0)
            return lam_fail_system(err, errno, output->sink.name, "write");
        if (output->ranks)
            lam_share_file(fd);
        int code =
            brings_head ? lam_write_fully(fd, 0, LAM_TIFF_HEAD_BYTES, ((struct folder *)output)->head) : 0;
        if (!code)
            code = lam_write_rows(fd, rows, from, true);
        if (close(fd) && !code) /* where a network file system reports a full disk */
            code = errno;
        if (code)
            return lam_fail_system(err, code, output->sink.name, "write");
    }
    return LAM_OK;
}

const lam_writer lam_folder_writer = {
    .struct_bytes = sizeof(struct folder),
    .is_folder = true,
    .plan = folder_plan,
    .can_resume = folder_can_resume,
    .begin = folder_begin,
    .write = folder_write,
};
