/* Boxes of an array in memory. */
#ifndef LAM_IO_ARRAY_H
#define LAM_IO_ARRAY_H

#include "core/volume.h"

/* Between `array`, whose strides are spelled out, and packed `voxels`. */
void lam_array_get(const lam_array *array, lam_box box, void *voxels);
void lam_array_put(const lam_array *array, lam_box box, const void *voxels);

/* Spells out the strides of a packed array. */
void lam_array_pack(lam_array *array);

#endif
