/* A source's voxels as floats, whatever their stored type. */
#ifndef LAM_IO_FLOATS_H
#define LAM_IO_FLOATS_H

#include "io/source.h"

/* `stored` has room for the box in the source's type. */
lam_status lam_source_read_floats(lam_source *source, lam_box box, void *stored, float *voxels,
                                  lam_error *err);

/* All of a source that holds one image, of no more values than a kernel can index with 32 bits. Release
 * `*values` with free(), also after a failure. */
lam_status lam_source_read_image(lam_source *source, float **values, lam_error *err);

#endif
