/* Voxels and nothing else. The user says what they are, and the file's length must bear that out. */
#include <inttypes.h>

#include "io/reader.h"
#include "io/writer.h"

lam_status lam_raw_open(lam_file *file, const lam_source_params *params, lam_source **out, lam_error *err)
{
    const lam_raw_params *raw = &params->raw;
    if (!raw->size[LAM_X] || !raw->dtype || raw->offset_bytes < 0)
        return lam_fail(err, LAM_ERR_USAGE, "%s: raw data needs both --raw-size and --raw-dtype", file->name);
    lam_flat_source flat = {
        "raw", {raw->offset_bytes, .sample = lam_sample_named(raw->dtype)}, {LAM_X, LAM_Y, LAM_Z}};
    lam_layout *layout = &flat.layout;
    if (!layout->sample.bits)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--raw-dtype: \"%s\" is unknown; use u8, i8, u16, i16, u32, i32, u64, "
                        "i64, f16, f32 or f64",
                        raw->dtype);
    layout->sample.is_big_endian = raw->is_big_endian;
    for (int axis = 0; axis < 3; axis++)
        layout->size[axis] = raw->size[axis] ? raw->size[axis] : 1;
    LAM_TRY(lam_volume_check_size(layout->size, file->name, err));

    const int64_t held = lam_max(0, file->bytes - layout->offset),
                  plane_bytes = lam_layout_plane_bytes(layout);
    if (!raw->size[LAM_Z])
        layout->size[LAM_Z] = lam_max(1, held / plane_bytes);
    if (held != plane_bytes * layout->size[LAM_Z])
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: %" PRId64 " x %" PRId64 " x %" PRId64 " voxels of %s take %" PRId64
                        " bytes, but the file holds %" PRId64
                        "; check --raw-size, --raw-dtype and --raw-offset",
                        file->name, layout->size[LAM_X], layout->size[LAM_Y], layout->size[LAM_Z], raw->dtype,
                        plane_bytes * layout->size[LAM_Z], held);
    return lam_flat_open(file, &flat, params, out, err);
}

static lam_status raw_plan(lam_output *output, lam_error *err)
{
    (void)err;
    lam_flat_plan(output, 0);
    return LAM_OK;
}

const lam_writer lam_raw_writer = {LAM_FLAT_WRITER, .plan = raw_plan};
