/* The cache of decoded chunks. */
#include <stdlib.h>

#include "io/chunks.h"
#include "support/files.h"

struct chunked {
    lam_source source;
    lam_source *plain;
    lam_chunks *chunks;
    const int64_t *shape;
    _Atomic int64_t decoded;
    bool fails_on_last_plane;
};

static specimen made;
static lam_error err;

static lam_status decode(lam_source *source, lam_box box, void *voxels, lam_error *error)
{
    struct chunked *self = (struct chunked *)source;
    for (int axis = 0; axis < 3; axis++)
        if (box.lo[axis] % self->shape[axis] ||
            (box.hi[axis] % self->shape[axis] && box.hi[axis] != made.volume.size[axis]))
            return lam_fail(error, LAM_ERR_INTERNAL, "part of a chunk");
    if (self->fails_on_last_plane && box.hi[LAM_Z] == made.volume.size[LAM_Z])
        return lam_fail(error, LAM_ERR_FORMAT, "damaged");
    self->decoded += lam_box_voxels(box);
    return lam_source_read(self->plain, box, voxels, error);
}

static lam_status read_cached(lam_source *source, lam_box box, void *voxels, lam_error *error)
{
    return lam_chunks_read(((struct chunked *)source)->chunks, box, voxels, error);
}

static void open_chunked(struct chunked *self, const int64_t shape[3], int64_t cache_bytes)
{
    static const lam_source_class type = {"chunked", read_cached};
    const int64_t *size = made.volume.size;
    *self = (struct chunked){{&type, "chunked", made.volume}, .shape = shape};
    const lam_array array = {sizeof array, made.voxels, LAM_F32, {size[0], size[1], size[2]}};
    assert_ok(lam_source_open_array(&array, &self->plain, &err));
    const lam_source_params params = {.cache_bytes = cache_bytes, .scratch_dir = "."};
    assert_ok(lam_chunks_create(&self->source, shape, decode, &params, &self->chunks, &err));
}

static void close_chunked(struct chunked *self)
{
    lam_chunks_destroy(self->chunks);
    lam_source_close(self->plain);
}

static const int64_t shapes[][3] = {{301, 7, 1}, {64, 64, 4}, {301, 1, 7}, {500, 500, 1}, {500, 500, 500}};
static const int64_t budgets[] = {0, 1 << 20, 1};

static void any_box_is_right_under_any_budget(void **state)
{
    (void)state;
    for (int i = 0; i < LAM_COUNT(shapes) * LAM_COUNT(budgets); i += 2) {
        struct chunked self;
        open_chunked(&self, shapes[i / LAM_COUNT(budgets)], budgets[i % LAM_COUNT(budgets)]);
        assert_source_holds(&self.source, &made);
        close_chunked(&self);
    }
}

static void a_march_decodes_each_chunk_once(void **state)
{
    (void)state;
    const lam_box whole = lam_box_of(made.volume.size);
    float *plane = malloc(lam_box_area(whole) * sizeof *plane);
    for (int i = 0; i < LAM_COUNT(shapes) * LAM_COUNT(budgets); i++) {
        struct chunked self;
        open_chunked(&self, shapes[i / LAM_COUNT(budgets)], budgets[i % LAM_COUNT(budgets)]);
        for (int64_t z = 0; z < whole.hi[LAM_Z]; z++)
            assert_ok(lam_source_read(&self.source, lam_box_with(whole, LAM_Z, z, z + 1), plane, &err));
        assert_int_equal(self.decoded, lam_box_voxels(whole));
        close_chunked(&self);
    }
    free(plane);
}

static void a_damaged_chunk_fails_its_readers_alone(void **state)
{
    (void)state;
    struct chunked self;
    open_chunked(&self, shapes[0], 0);
    self.fails_on_last_plane = true;
    float voxel;
    for (int round = 0; round < 2; round++) {
        assert_fails(lam_source_read(&self.source, (lam_box){{0, 0, 6}, {1, 1, 7}}, &voxel, &err),
                     LAM_ERR_FORMAT, "damaged");
        assert_ok(lam_source_read(&self.source, (lam_box){{0, 0, 0}, {1, 1, 1}}, &voxel, &err));
        assert_memory_equal(&voxel, made.voxels, sizeof voxel);
    }
    close_chunked(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tmpfs_test(any_box_is_right_under_any_budget),
        tmpfs_test(a_march_decodes_each_chunk_once),
        folder_test(a_damaged_chunk_fails_its_readers_alone),
    };
    made = specimen_create(301, 250, 7, LAM_F32, 1);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free(made.voxels);
    return failures;
}
