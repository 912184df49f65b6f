#include "io/spill.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "io/array.h"
#include "io/shared.h"
#include "io/store.h"

struct lam_spill {
    lam_source source;
    lam_sink sink;
    lam_layout layout;
    lam_array array; /* if `store` is NULL */
    lam_scratch scratch;
    lam_store *store;
};

static lam_status spill_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const lam_spill *spill = (lam_spill *)source;
    if (spill->store)
        return lam_layout_read(&spill->layout, &spill->scratch.file, box, voxels, err);
    lam_array_get(&spill->array, box, voxels);
    return LAM_OK;
}

static lam_status spill_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err)
{
    const lam_spill *spill = (lam_spill *)((char *)sink - offsetof(lam_spill, sink));
    if (spill->store)
        return lam_store_put_box(spill->store, &spill->layout, box, voxels, err);
    lam_array_put(&spill->array, box, voxels);
    return LAM_OK;
}

static lam_status hold_in_memory(lam_spill *spill, int64_t bytes, lam_error *err)
{
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return lam_fail(err, LAM_ERR_MEMORY,
                        "out of host memory for an intermediate volume of %s; lower --host-memory",
                        lam_bytes_label(bytes).text);
    madvise(data, bytes, MADV_HUGEPAGE); /* the first touch of small pages is slower than the copy */
    spill->array.data = data;
    lam_array_pack(&spill->array);
    return LAM_OK;
}

static lam_status hold_in_file(lam_spill *spill, int64_t bytes, const char *directory, lam_ranks *ranks,
                               lam_error *err)
{
    LAM_TRY(lam_shared_scratch_open(&spill->scratch, directory, ranks, err));
    const lam_file *file = &spill->scratch.file;
    if (lam_ranks_leads(ranks)) {
        LAM_TRY(lam_check_free_space(file->fd, bytes, file->name, err));
        LAM_TRY(lam_store_create(file->fd, file->name, bytes, false, &spill->store, err));
        LAM_TRY(lam_store_await_space(spill->store, err));
    }
    LAM_TRY(lam_ranks_meet(ranks, bytes, err));
    if (!spill->store)
        LAM_TRY(lam_store_join(file->fd, file->name, bytes, false, &spill->store, err));
    if (ranks)
        lam_store_share(spill->store);
    return LAM_OK;
}

lam_status lam_spill_check_directory(const char *directory, int64_t bytes, lam_error *err)
{
    lam_scratch scratch;
    LAM_TRY(lam_scratch_open(&scratch, directory, err));
    const lam_status status = lam_check_free_space(scratch.file.fd, bytes, scratch.name, err);
    lam_file_close(&scratch.file);
    return status;
}

lam_status lam_spill_create(const int64_t size[3], const char *directory, lam_ranks *ranks, lam_spill **out,
                            lam_error *err)
{
    static const lam_source_class source_type = {.format = "spill", .read = spill_read};
    static const lam_sink_class sink_type = {.write = spill_write};
    const char *name = "an intermediate volume";
    *out = NULL;
    int64_t bytes = sizeof(float);
    for (int axis = 0; axis < 3; axis++)
        if (size[axis] < 1 || __builtin_mul_overflow(bytes, size[axis], &bytes) || bytes > INT64_MAX / 8)
            return lam_fail(err, LAM_ERR_USAGE, "%s is empty or too large", name);

    lam_spill *spill = malloc(sizeof *spill);
    if (!spill)
        return lam_fail_memory(err, name);
    const lam_volume volume = {{size[0], size[1], size[2]}, LAM_F32};
    *spill = (lam_spill){
        .source = {&source_type, name, volume, "f32"},
        .sink = {&sink_type, name, volume, {1, 1}},
        .layout = {0, {size[0], size[1], size[2]}, lam_sample_of(LAM_F32)},
        .array = {.dtype = LAM_F32, .size = {size[0], size[1], size[2]}},
        .scratch.file.fd = -1,
    };
    const lam_status status =
        directory ? hold_in_file(spill, bytes, directory, ranks, err) : hold_in_memory(spill, bytes, err);
    if (status)
        lam_spill_destroy(spill);
    else
        *out = spill;
    return status;
}

void lam_spill_destroy(lam_spill *spill)
{
    if (!spill)
        return;
    if (spill->array.data)
        munmap(spill->array.data, lam_layout_end(&spill->layout));
    lam_store_destroy(spill->store);
    lam_file_close(&spill->scratch.file);
    free(spill);
}

lam_sink *lam_spill_sink(lam_spill *spill)
{
    return &spill->sink;
}

lam_source *lam_spill_source(lam_spill *spill)
{
    return &spill->source;
}
