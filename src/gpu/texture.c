/* The checked layer: textures. */
#include <stdlib.h>
#include <string.h>

#include "gpu/backend.h"

bool lam_texture_fits(const lam_device_info *device, const lam_texture_shape *shape)
{
    const int64_t *size = shape->size;
    const int64_t side = shape->axes == 3 ? device->max_texture_side_3d : device->max_texture_side_2d;
    return size[0] <= side && size[1] <= side && size[2] <= side &&
           size[0] * size[1] * size[2] <= device->max_buffer_bytes / (int64_t)sizeof(float);
}

static lam_status create(lam_device *device, const lam_texture_shape *shape, lam_texture **out,
                         lam_error *err)
{
    if (!lam_texture_fits(&device->info, shape))
        return lam_fail(err, LAM_ERR_BACKEND, "it is beyond the device's limits");
    lam_texture *texture = calloc(1, device->backend->texture_size);
    if (!texture)
        return lam_fail_memory(err, "its description");
    *texture = (lam_texture){.device = device, .texels.shape = *shape};
    const lam_status status = device->backend->texture_create(texture, err);
    if (status) {
        device->backend->texture_destroy(texture);
        free(texture);
    } else {
        *out = texture;
    }
    return status;
}

lam_status lam_texture_create(lam_device *device, const lam_texture_shape *shape, lam_texture **out,
                              lam_error *err)
{
    *out = NULL;
    const int64_t *size = shape->size;
    LAM_REQUIRE(size[0] > 0 && size[1] > 0 &&
                    (shape->axes == 3 ? size[2] > 0 : shape->axes == 2 && size[2] == 1),
                err, "a texture has a bad shape");
    LAM_TRY(lam_device_check(device, err));
    lam_error cause;
    const lam_status status = create(device, shape, out, &cause);
    if (status)
        lam_error_prefix(&cause, "a texture of %lld x %lld x %lld", (long long)size[0], (long long)size[1],
                         (long long)size[2]);
    return lam_device_outcome(device, status, &cause, err);
}

void lam_texture_destroy(lam_texture *texture)
{
    if (!texture || !lam_device_may_release(texture->device))
        return;
    texture->device->backend->texture_destroy(texture);
    free(texture);
}

lam_status lam_queue_load_texture(lam_queue *queue, lam_texture *to, lam_span from, int64_t pitch,
                                  int64_t rows, lam_error *err)
{
    lam_device *device = queue->device;
    const int64_t *size = to->texels.shape.size;
    LAM_REQUIRE(to->device == device && lam_span_is_on(from, device) && from.offset % 4 == 0, err,
                "a texture is loaded from outside its device's buffers");
    LAM_REQUIRE(pitch >= size[0] && rows >= size[1], err, "a texture is loaded from rows that overlap");
    const int64_t bytes = (size[0] + pitch * (size[1] - 1 + rows * (size[2] - 1))) * (int64_t)sizeof(float);
    LAM_REQUIRE(bytes <= from.bytes, err, "a texture is loaded from %lld bytes, and needs %lld",
                (long long)from.bytes, (long long)bytes);
    LAM_TRY(lam_device_check(device, err));

    const lam_texel_source source = {lam_span_part(from, 0, bytes), pitch, rows};
    lam_error cause;
    return lam_device_outcome(device, device->backend->texture_load(queue, to, source, &cause), &cause, err);
}

int64_t lam_texture_bytes(const lam_texture *texture)
{
    const int64_t *size = texture->texels.shape.size;
    return size[0] * size[1] * size[2] * (int64_t)sizeof(float);
}

void lam_texels_copy(const lam_texels *to, const float *from, int64_t pitch, int64_t rows)
{
    const int64_t *size = to->shape.size;
    for (int64_t z = 0; z < size[2]; z++)
        for (int64_t y = 0; y < size[1]; y++)
            memcpy(to->values + size[0] * (y + size[1] * z), from + pitch * (y + rows * z),
                   size[0] * sizeof *from);
}

void lam_texture_scale(const lam_texture *texture, float scale[4])
{
    const lam_texture_shape *shape = &texture->texels.shape;
    for (int axis = 0; axis < 4; axis++)
        scale[axis] = axis < 3 && shape->address == LAM_ADDRESS_WRAP ? 1.0F / (float)shape->size[axis] : 1.0F;
}
