#include "io/floats.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_VALUES (INT64_C(1) << 30)

lam_status lam_source_read_floats(lam_source *source, lam_box box, void *stored, float *voxels,
                                  lam_error *err)
{
    if (source->volume.dtype == LAM_F32)
        return lam_source_read(source, box, voxels, err);
    LAM_TRY(lam_source_read(source, box, stored, err));
    lam_dtype_to_float(voxels, stored, source->volume.dtype, lam_box_voxels(box));
    return LAM_OK;
}

lam_status lam_source_read_image(lam_source *source, float **values, lam_error *err)
{
    const lam_box box = lam_box_of(source->volume.size);
    *values = NULL;
    if (box.hi[LAM_Z] > 1)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds %" PRId64 " sections; give a single image",
                        source->name, box.hi[LAM_Z]);
    if (lam_box_area(box) > MOST_VALUES)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds more than %" PRId64 " values; give a smaller image",
                        source->name, MOST_VALUES);

    *values = malloc(lam_box_area(box) * sizeof **values);
    void *stored = malloc(lam_box_area(box) * sizeof(uint16_t));
    const lam_status status = *values && stored ? lam_source_read_floats(source, box, stored, *values, err)
                                                : lam_fail_memory(err, source->name);
    free(stored);
    return status ? status : lam_source_check_unchanged(source, err);
}
