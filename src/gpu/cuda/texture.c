/* Texture objects over CUDA arrays. */
#include "gpu/cuda/cuda.h"

lam_status lam_cuda_texture_create(lam_texture *base, lam_error *err)
{
    struct cuda_texture *texture = (struct cuda_texture *)base;
    const lam_texture_shape *shape = &base->texels.shape;
    const CUDA_ARRAY3D_DESCRIPTOR layout = {
        .width = shape->size[0],
        .height = shape->size[1],
        .depth = shape->axes == 3 ? shape->size[2] : 0,
        .format = CU_AD_FORMAT_FLOAT,
        .channels = 1,
    };
    CUarray array = NULL;
    LAM_TRY(LAM_CUDA_ON(base->device, err, cuArray3DCreate, &array, &layout));
    texture->array = array;

    static const int modes[] = {
        [LAM_ADDRESS_CLAMP] = CU_TR_ADDRESS_MODE_CLAMP,
        [LAM_ADDRESS_WRAP] = CU_TR_ADDRESS_MODE_WRAP,
        [LAM_ADDRESS_BORDER] = CU_TR_ADDRESS_MODE_BORDER,
    };
    const int mode = modes[shape->address];
    const CUDA_RESOURCE_DESC resource = {.type = CU_RESOURCE_TYPE_ARRAY, .array = array};
    const CUDA_TEXTURE_DESC sampler = {
        .address_modes = {mode, mode, mode},
        .filter_mode =
            shape->filter == LAM_FILTER_LINEAR ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT,
        .flags = shape->address == LAM_ADDRESS_WRAP ? CU_TRSF_NORMALIZED_COORDINATES : 0,
    };
    CUtexObject object = 0;
    LAM_TRY(LAM_CUDA_ON(base->device, err, cuTexObjectCreate, &object, &resource, &sampler, NULL));
    texture->object = object;
    return LAM_OK;
}

void lam_cuda_texture_destroy(lam_texture *base)
{
    const struct cuda_texture *texture = (struct cuda_texture *)base;
    if (texture->object)
        (void)LAM_CUDA_RAW(base->device, cuTexObjectDestroy, texture->object);
    if (texture->array)
        (void)LAM_CUDA_RAW(base->device, cuArrayDestroy, texture->array);
}

lam_status lam_cuda_texture_load(lam_queue *queue, lam_texture *to, lam_texel_source from, lam_error *err)
{
    const int64_t *size = to->texels.shape.size;
    CUDA_MEMCPY3D copy = {
        .from = {.pitch = from.pitch * sizeof(float), .height = from.rows},
        .to = {.type = CU_MEMORYTYPE_ARRAY, .array = ((struct cuda_texture *)to)->array},
        .width_bytes = size[0] * sizeof(float),
        .height = size[1],
        .depth = size[2],
    };
    if (from.span.buffer->host) {
        copy.from.type = CU_MEMORYTYPE_HOST;
        copy.from.host = from.span.buffer->host + from.span.offset;
    } else {
        copy.from.type = CU_MEMORYTYPE_DEVICE;
        copy.from.device = lam_cuda_address(from.span);
    }
    return LAM_CUDA_ON(queue->device, err, cuMemcpy3DAsync, &copy, lam_cuda_stream(queue));
}
