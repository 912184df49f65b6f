#include "io/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void *lam_source_allocate(size_t struct_bytes, const lam_source_class *type, const char *name)
{
    const size_t name_bytes = strlen(name) + 1;
    lam_source *source = calloc(1, struct_bytes + name_bytes);
    if (source) {
        source->type = type;
        source->name = memcpy((char *)source + struct_bytes, name, name_bytes);
    }
    return source;
}

void lam_source_describe(lam_source *source, const int64_t size[3], lam_sample sample)
{
    memcpy(source->volume.size, size, sizeof source->volume.size);
    source->volume.dtype = lam_sample_dtype(sample);
    source->stored_dtype = lam_sample_name(sample);
    lam_source_stamp(source, lam_hash(lam_hash(sample.bits, &sample.kind, 1), size, 3 * sizeof *size));
}

void lam_source_stamp(lam_source *source, uint64_t hash)
{
    hash = lam_hash(hash, source->stamp, strlen(source->stamp));
    lam_format(source->stamp, sizeof source->stamp, "%016" PRIx64, hash);
}

lam_status lam_source_hand_over(lam_source *source, lam_status status, lam_source **out)
{
    if (status)
        source->type->close(source);
    else
        *out = source;
    return status;
}

lam_status lam_size_from_shape(const int64_t *shape, int rank, const char *name, int64_t size[3],
                               int dimensions[3], lam_error *err)
{
    for (int axis = 0; axis < 3; axis++) {
        size[axis] = 1;
        dimensions[axis] = -1;
    }
    int left = rank;
    for (int i = 0, axis = (int)lam_min(rank, 3) - 1; i < rank; i++) {
        if (left > 3 && shape[i] == 1) {
            left--;
        } else if (axis >= 0) {
            size[axis] = shape[i];
            dimensions[axis--] = i;
        }
    }
    if (left < 1 || left > 3)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: the array has %d dimensions; save one volume or image",
                        name, rank);
    return lam_volume_check_size(size, name, err);
}
