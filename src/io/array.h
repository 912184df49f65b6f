/* An array in memory, as a caller describes it. */
#ifndef LAM_IO_ARRAY_H
#define LAM_IO_ARRAY_H

#include "io/sink.h"

#define LAM_INPUT_ARRAY "the input array"
#define LAM_OUTPUT_ARRAY "the output array"

/* Checks an array as a caller of the public API gave it, and copies it with its strides spelled out. Messages
 * start with `name`. The functions that follow take such a copy. */
lam_status lam_array_accept(const lam_array *given, const char *name, lam_array *array, lam_error *err);

/* Refuses one that cannot be written. */
lam_status lam_array_check_output(const lam_array *array, lam_error *err);

/* Spells out the strides of a packed array. */
void lam_array_pack(lam_array *array);

/* Its elements lie within `bytes`, of which this many come before voxel (0, 0, 0). */
int64_t lam_array_bounds(const lam_array *array, int64_t *bytes);

/* Its `dtype` is the one in which voxels are read and written, as in a source or a sink. */
lam_volume lam_array_volume(const lam_array *array);

/* Between an array in host memory and packed `elements` of its own type and byte order. */
void lam_array_get(const lam_array *array, lam_box box, void *elements);
void lam_array_put(const lam_array *array, lam_box box, const void *elements);

/* From packed voxels of its volume's type. Fails, with the place, for one that does not fit the array's. */
lam_status lam_array_write(const lam_array *array, lam_box box, const void *voxels, lam_error *err);

/* Refuses the first voxel of `box` that does not fit the array's type. */
lam_status lam_array_check_fit(const lam_array *array, lam_box box, const void *voxels, lam_error *err);

/* As lam_source_open_array(). One in device memory has a source that describes it, but cannot be read.
 * `params` may be NULL. */
lam_status lam_source_open_named_array(const lam_array *array, const char *name,
                                       const lam_source_params *params, lam_source **out, lam_error *err);

#endif
