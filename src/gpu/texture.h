/* Textures: small tables and images of floats, which kernels sample through the texture units.
 *
 * Texel i covers the coordinates [i, i + 1), so its centre is at i + 0.5. A point sample at a centre is the
 * texel's own bits on every back end. Linear weights have only eight fraction bits on a GPU, so an operation
 * that promises equal bytes fetches points and interpolates by itself. */
#ifndef LAM_GPU_TEXTURE_H
#define LAM_GPU_TEXTURE_H

#include "gpu/device.h"

typedef enum lam_filter {
    LAM_FILTER_POINT,
    LAM_FILTER_LINEAR,
} lam_filter;

/* What lies outside, on every axis. To clamp one axis and wrap another, wrap, and clamp the coordinate. */
typedef enum lam_address {
    LAM_ADDRESS_CLAMP,
    LAM_ADDRESS_WRAP,
    LAM_ADDRESS_BORDER, /* zeros */
} lam_address;

typedef struct lam_texture_shape {
    int axes;        /* 2 or 3; a 1-D table is a single row */
    int64_t size[3]; /* x, y, z; z is 1 for two axes */
    lam_filter filter;
    lam_address address;
} lam_texture_shape;

/* Where this is false, read the data from a span instead. */
bool lam_texture_fits(const lam_device_info *device, const lam_texture_shape *shape);

/* Takes 4 bytes a texel, and some padding, outside any pool. The contents start undefined. A shape that does
 * not fit is LAM_ERR_BACKEND. */
lam_status lam_texture_create(lam_device *device, const lam_texture_shape *shape, lam_texture **out,
                              lam_error *err);

/* No queued work may still use it, unless the device is lost. */
void lam_texture_destroy(lam_texture *texture);

/* Copies all texels from pinned or device memory, where (x, y, z) is float x + pitch * (y + rows * z). */
lam_status lam_queue_load_texture(lam_queue *queue, lam_texture *to, lam_span from, int64_t pitch,
                                  int64_t rows, lam_error *err);

/* A texture as the host holds it; gpu/cpu_texture.h samples it. */
struct lam_texels {
    lam_texture_shape shape;
    float *values;
};

#endif
