#include "stream/table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "stream/survey.h"

#define MOST_VALUES (INT64_C(1) << 30)

static lam_status read_image(lam_source *source, float **values, lam_error *err)
{
    const lam_box box = lam_box_of(source->volume.size);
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

lam_status lam_table_read(const char *path, float **values, lam_texture_shape *shape, lam_error *err)
{
    lam_source *source;
    *values = NULL;
    LAM_TRY(lam_source_open(path, NULL, &source, err));
    *shape = (lam_texture_shape){
        2, {source->volume.size[LAM_X], source->volume.size[LAM_Y], 1}, LAM_FILTER_POINT, LAM_ADDRESS_CLAMP};
    const lam_status status = read_image(source, values, err);
    lam_source_close(source);
    return status;
}
