#include "stream/table.h"

#include <stddef.h>

#include "io/floats.h"

lam_status lam_table_read(const char *path, float **values, lam_texture_shape *shape, lam_error *err)
{
    lam_source *source;
    *values = NULL;
    LAM_TRY(lam_source_open(path, NULL, &source, err));
    *shape = (lam_texture_shape){
        2, {source->volume.size[LAM_X], source->volume.size[LAM_Y], 1}, LAM_FILTER_POINT, LAM_ADDRESS_CLAMP};
    const lam_status status = lam_source_read_image(source, values, err);
    lam_source_close(source);
    return status;
}
