#include "support/placed.h"

#include <stdlib.h>
#include <string.h>

#include "core/volume.h"
#include "gpu/cuda/cuda.h"
#include "support/sim_parts.h"

enum {
    GUARD = 0xa5,
    MARGIN = 64,
};

static void lay_out(placed *p, uint64_t *seed)
{
    lam_array *array = &p->array;
    const bool is_plain = !seed || random_bits(seed) % 4 == 0;
    const bool is_odd = !is_plain && random_bits(seed) % 4 == 0;
    const int64_t unit = lam_dtype_bytes(array->dtype), gap = is_odd ? 1 : unit;
    const int first = is_plain ? 0 : (int)(random_bits(seed) % 3);
    const int turn = is_plain ? 1 : (int)random_between(seed, 1, 2);
    int64_t span = unit;
    p->origin = MARGIN + is_odd;
    for (int i = 0; i < 3; i++) {
        const int axis = (first + i * turn) % 3;
        const int64_t stride =
            span + (is_plain || random_bits(seed) % 3 ? 0 : gap * random_between(seed, 1, 2));
        const bool is_reversed = !is_plain && random_bits(seed) % 3 == 0;
        array->stride_bytes[axis] = is_reversed ? -stride : stride;
        p->origin += is_reversed ? stride * (array->size[axis] - 1) : 0;
        span = stride * array->size[axis];
    }
    p->bytes = lam_round_up(span + 2 * MARGIN, 4);
    array->flags = !is_plain && random_bits(seed) % 5 == 0 ? LAM_ARRAY_BIG_ENDIAN : 0;
}

/* Exchanges each element's bytes with those of the packed one. */
static void exchange(const placed *p, char *packed)
{
    const int64_t *size = p->array.size, *stride = p->array.stride_bytes;
    const int64_t unit = lam_dtype_bytes(p->array.dtype);
    for (int64_t row = 0; row < size[1] * size[2]; row++) {
        char *element = p->block + p->origin + row % size[1] * stride[1] + row / size[1] * stride[2];
        for (int64_t x = 0; x < size[0]; x++, element += stride[0])
            for (int64_t i = 0; i < unit; i++, packed++) {
                char *byte = element + (p->array.flags & LAM_ARRAY_BIG_ENDIAN ? unit - 1 - i : i);
                const char held = *byte;
                *byte = *packed;
                *packed = held;
            }
    }
}

static size_t packed_bytes(const lam_array *array)
{
    return lam_box_voxels(lam_box_of(array->size)) * lam_dtype_bytes(array->dtype);
}

placed place(const lam_array *packed, test_rig *owner, uint64_t *seed)
{
    placed p = {*packed, owner};
    lay_out(&p, seed);
    p.block = memset(sim_resize(NULL, p.bytes), GUARD, p.bytes);
    char *copy = memcpy(sim_resize(NULL, packed_bytes(packed)), packed->data, packed_bytes(packed));
    exchange(&p, copy);
    free(copy);
    p.array.data = p.block + p.origin;
    if (!owner)
        return p;

    lam_error err;
    const lam_span pinned = rig_take(owner, LAM_MEMORY_PINNED, p.bytes);
    memcpy(lam_span_host(pinned, LAM_WRITE), p.block, p.bytes);
    p.memory = rig_take(owner, LAM_MEMORY_DEVICE, p.bytes);
    assert_ok(lam_queue_copy(owner->queue, p.memory, pinned, &err));

    p.array.backend = lam_backend_name(owner->backend);
    const bool is_cuda = strcmp(p.array.backend, "cuda") == 0;
    p.array.data =
        (is_cuda ? (char *)(uintptr_t)lam_cuda_address(p.memory) : sim_address(p.memory)) + p.origin;
    p.array.stream = is_cuda ? (void *)lam_cuda_stream(owner->queue) : owner->queue;
    return p;
}

void unplace(placed *from, const lam_array *packed)
{
    if (from->owner)
        memcpy(from->block, rig_download(from->owner, from->memory), from->bytes);
    const size_t bytes = packed_bytes(&from->array);
    char *elements = memset(sim_resize(NULL, bytes), GUARD, bytes);
    exchange(from, elements);
    if (packed)
        memcpy(packed->data, elements, bytes);
    free(elements);
    for (int64_t i = 0; i < from->bytes; i++)
        if (from->block[i] != (char)GUARD)
            fail_msg("byte %lld beside the elements was written", (long long)(i - from->origin));
    free(from->block);
}
