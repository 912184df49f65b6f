#include "input.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "io/inflate.h"

enum {
    CORNER = 5,
    MAX_READ_VOXELS = 1 << 22, /* a sound file may be small and decode to much, which is slow but no fault */
};

lam_file input_file(const uint8_t *data, size_t bytes)
{
    lam_file file = {.fd = memfd_create("input", 0), .name = "input", .bytes = (int64_t)bytes};
    if (lam_write_fully(file.fd, 0, file.bytes, data) || fstat(file.fd, &file.opened))
        abort();
    return file;
}

lam_status input_read_corners(lam_source *source, lam_error *err)
{
    const lam_volume *volume = &source->volume;
    assert(lam_volume_check_size(volume->size, "", NULL) == LAM_OK && source->stored_dtype);
    for (int axis = 0; axis < 3; axis++)
        assert(volume->voxel_angstrom[axis] >= 0 && isfinite(volume->origin_angstrom[axis]));
    const lam_box whole = lam_box_of(volume->size);
    if (lam_box_voxels(whole) > MAX_READ_VOXELS)
        return LAM_OK;

    lam_status status = LAM_OK;
    for (int is_far = 0; is_far < 2 && !status; is_far++) {
        lam_box box = whole;
        for (int axis = 0; axis < 3; axis++) {
            box.lo[axis] = is_far ? lam_max(0, whole.hi[axis] - CORNER) : 0;
            box.hi[axis] = lam_min(whole.hi[axis], box.lo[axis] + CORNER);
        }
        void *voxels = malloc(lam_box_voxels(box) * lam_dtype_bytes(volume->dtype));
        status = lam_source_read(source, box, voxels, err);
        free(voxels);
    }
    return status ? status : lam_source_check_unchanged(source, err);
}

void input_read_with(lam_reader *reader, const uint8_t *data, size_t bytes)
{
    lam_file file = input_file(data, bytes);
    lam_source *source = NULL;
    lam_error err = {0};
    lam_status status = reader == lam_tiff_open ? LAM_OK : lam_inflater_attach(&file, NULL, &err);
    if (!status)
        status = reader(&file, &(lam_source_params){0}, &source, &err);
    if (!status)
        status = input_read_corners(source, &err);
    assert(!status || (status == err.status && status != LAM_ERR_INTERNAL && strstr(err.message, "input")));
    lam_source_close(source);
    lam_file_close(&file);
}
