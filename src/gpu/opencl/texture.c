/* Textures as OpenCL images, each with its sampler. */
#include "gpu/opencl/opencl.h"

static const size_t origin[3] = {0, 0, 0};

lam_status lam_opencl_texture_create(lam_texture *base, lam_error *err)
{
    struct opencl_texture *texture = (struct opencl_texture *)base;
    const struct opencl_device *device = (struct opencl_device *)base->device;
    const lam_texture_shape *shape = &base->texels.shape;

    static const cl_addressing_mode modes[] = {
        [LAM_ADDRESS_CLAMP] = CL_ADDRESS_CLAMP_TO_EDGE,
        [LAM_ADDRESS_WRAP] = CL_ADDRESS_REPEAT,
        [LAM_ADDRESS_BORDER] = CL_ADDRESS_CLAMP,
    };
    LAM_TRY(LAM_OPENCL_NEW(texture->sampler, err, clCreateSampler, device->context,
                           shape->address == LAM_ADDRESS_WRAP, modes[shape->address],
                           shape->filter == LAM_FILTER_LINEAR ? CL_FILTER_LINEAR : CL_FILTER_NEAREST));

    const cl_image_format format = {CL_R, CL_FLOAT};
    const cl_image_desc layout = {
        .image_type = shape->axes == 3 ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D,
        .image_width = shape->size[0],
        .image_height = shape->size[1],
        .image_depth = shape->axes == 3 ? shape->size[2] : 0,
    };
    LAM_TRY(LAM_OPENCL_NEW(texture->image, err, clCreateImage, device->context, CL_MEM_READ_ONLY, &format,
                           &layout, NULL));

    /* As with buffers, the first use is what allocates. */
    static const float texel = 0;
    cl_event chore;
    LAM_TRY(LAM_OPENCL(err, clEnqueueWriteImage, device->chores, texture->image, CL_FALSE, origin,
                       (size_t[3]){1, 1, 1}, 0, 0, &texel, 0, NULL, &chore));
    return lam_opencl_finish(device->chores, chore, err);
}

void lam_opencl_texture_destroy(lam_texture *base)
{
    const struct opencl_texture *texture = (struct opencl_texture *)base;
    if (texture->image)
        lam_opencl.clReleaseMemObject(texture->image);
    if (texture->sampler)
        lam_opencl.clReleaseSampler(texture->sampler);
}

/* A copy from a buffer takes no pitch, so rows that are not packed go one at a time. */
static lam_status load_from_device(lam_queue *queue, cl_mem image, const size_t size[3],
                                   lam_texel_source from, lam_error *err)
{
    const bool has_packed_rows = (size_t)from.pitch == size[0];
    const bool has_packed_planes = has_packed_rows && (size_t)from.rows == size[1];
    const size_t step[3] = {size[0], has_packed_rows ? size[1] : 1, has_packed_planes ? size[2] : 1};
    for (size_t z = 0; z < size[2]; z += step[2])
        for (size_t y = 0; y < size[1]; y += step[1])
            LAM_TRY(LAM_OPENCL(err, clEnqueueCopyBufferToImage, lam_opencl_queue(queue),
                               lam_opencl_memory(from.span), image,
                               from.span.offset + from.pitch * (y + from.rows * z) * sizeof(float),
                               (size_t[3]){0, y, z}, step, 0, NULL, NULL));
    return LAM_OK;
}

lam_status lam_opencl_texture_load(lam_queue *queue, lam_texture *to, lam_texel_source from, lam_error *err)
{
    const lam_texture_shape *shape = &to->texels.shape;
    const size_t size[3] = {shape->size[0], shape->size[1], shape->size[2]};
    const size_t row_bytes = from.pitch * sizeof(float);
    cl_mem image = ((struct opencl_texture *)to)->image;
    if (from.span.buffer->host)
        LAM_TRY(LAM_OPENCL(err, clEnqueueWriteImage, lam_opencl_queue(queue), image, CL_FALSE, origin, size,
                           row_bytes, shape->axes == 3 ? row_bytes * from.rows : 0,
                           from.span.buffer->host + from.span.offset, 0, NULL, NULL));
    else
        LAM_TRY(load_from_device(queue, image, size, from, err));
    return lam_opencl_flush(queue, err);
}
