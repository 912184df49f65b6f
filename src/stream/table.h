/* Tables that an operation takes from a file, whose format it need not know. */
#ifndef LAM_STREAM_TABLE_H
#define LAM_STREAM_TABLE_H

#include "gpu/texture.h"

/* Reads a file that holds one image, as floats for a point-sampled texture. A kernel can index them with 32
 * bits. Release `*values` with free(), also after a failure. */
lam_status lam_table_read(const char *path, float **values, lam_texture_shape *shape, lam_error *err);

#endif
