/* The conformance suite: what gpu/texture.h promises, on every device. */
#include <math.h>
#include <string.h>

#include "core/box.h"
#include "gpu/texture.h"
#include "support/rig.h"

enum {
    SAMPLES = 1500
};

/* The texels as they are loaded, with NaN between the rows and planes. */
struct table {
    lam_texture_shape shape;
    int64_t pitch, rows;
    const float *values;
};

static double texel(const struct table *table, const int64_t at[3])
{
    int64_t place[3];
    for (int axis = 0; axis < 3; axis++) {
        const int64_t size = table->shape.size[axis];
        place[axis] = lam_min(lam_max(at[axis], 0), size - 1);
        if (place[axis] != at[axis] && table->shape.address == LAM_ADDRESS_BORDER)
            return 0;
        if (table->shape.address == LAM_ADDRESS_WRAP)
            place[axis] = (at[axis] + 100 * size) % size;
    }
    return table->values[place[0] + table->pitch * (place[1] + table->rows * place[2])];
}

/* A sum over the 27 nearest texels, each weighted by a box or a tent. */
static double expected(const struct table *table, const float at[3])
{
    double sum = 0;
    for (int neighbour = 0; neighbour < 27; neighbour++) {
        int64_t index[3];
        double weight = 1;
        for (int axis = 0, rest = neighbour; axis < 3; axis++, rest /= 3) {
            index[axis] = (int64_t)floorf(at[axis]) + rest % 3 - 1;
            weight *= table->shape.filter == LAM_FILTER_POINT
                          ? rest % 3 == 1
                          : fmax(0, 1 - fabs((double)index[axis] + 0.5 - at[axis]));
        }
        sum += weight * texel(table, index);
    }
    return sum;
}

static lam_span make_table(test_rig *rig, struct table *table)
{
    const int64_t *size = table->shape.size, count = table->pitch * table->rows * size[2];
    const lam_span pinned = lam_span_part(rig_take(rig, LAM_MEMORY_PINNED, 4 * count + 4), 4, 4 * count);
    float *values = lam_span_host(pinned, LAM_WRITE);
    for (int64_t i = 0; i < count; i++) {
        const bool is_texel = i % table->pitch < size[0] && i / table->pitch % table->rows < size[1];
        values[i] = is_texel ? (float)random_unit(&rig->random) : NAN;
    }
    table->values = values;
    return pinned;
}

/* Half lie within a few texels of the texture, and half up to a whole period away. None is near a texel's
 * edge, where rounding may pick either side. */
static void choose_points(test_rig *rig, const lam_texture_shape *shape, float at[SAMPLES][3])
{
    for (int i = 0; i < SAMPLES; i++) {
        for (int axis = 0; axis < 3; axis++) {
            const int64_t size = shape->size[axis], reach = i % 2 ? size + 1 : 1;
            const double inside = i % 3 ? 0.05 + 0.9 * random_unit(&rig->random) : 0.5;
            at[i][axis] =
                axis < shape->axes
                    ? (float)((double)random_between(&rig->random, -reach, size - 1 + reach) + inside)
                    : 0.5F;
        }
    }
}

static void check_texture(test_rig *rig, struct table table, lam_memory source)
{
    lam_error err;
    lam_texture *texture;
    lam_span from = make_table(rig, &table);
    if (source == LAM_MEMORY_DEVICE) {
        const lam_span pinned = from;
        from = lam_span_part(rig_take(rig, LAM_MEMORY_DEVICE, from.bytes + 8), 8, from.bytes);
        assert_ok(lam_queue_copy(rig->queue, from, pinned, &err));
    }
    assert_ok(lam_texture_create(rig->device, &table.shape, &texture, &err));
    assert_ok(lam_queue_load_texture(rig->queue, texture, from, table.pitch, table.rows, &err));

    static float at[SAMPLES][3];
    choose_points(rig, &table.shape, at);
    const struct probe_params params = {SAMPLES};
    const lam_span to = rig_take(rig, LAM_MEMORY_DEVICE, 4 * SAMPLES);
    const lam_launch launch = {
        table.shape.axes == 3 ? &probe_sample3 : &probe_sample2,
        probe_blocks(SAMPLES),
        &params,
        sizeof params,
        .args = {{to, LAM_WRITE}, {rig_upload(rig, at, sizeof at), LAM_READ}},
        .texture = texture,
    };
    assert_ok(lam_queue_launch(rig->queue, &launch, &err));
    const float *got = rig_download(rig, to);
    lam_texture_destroy(texture);

    /* Texels lie in [0, 1), and on a GPU each axis's weight may be off by 1/256. */
    const double step = rig->info->is_gpu ? 1.0 / 256 : 1e-4;
    const double tolerance = table.shape.filter == LAM_FILTER_POINT ? 0 : table.shape.axes * step;
    for (int i = 0; i < SAMPLES; i++)
        if (!(fabs(got[i] - expected(&table, at[i])) <= tolerance))
            fail_msg("filter %d, address %d, memory %d: at (%g, %g, %g), %g and not %g", table.shape.filter,
                     table.shape.address, source, at[i][0], at[i][1], at[i][2], got[i],
                     expected(&table, at[i]));
}

static void check_every_mode(test_rig *rig, struct table table)
{
    if (!lam_texture_fits(rig->info, &table.shape)) {
        print_message("the device has no such textures\n");
        skip();
    }
    for (int mode = 0; mode < 12; mode++) {
        table.shape.filter = mode / 2 % 2;
        table.shape.address = mode / 4;
        check_texture(rig, table, mode % 2);
    }
}

static void samples_one_texel(void **state)
{
    check_every_mode(*state, (struct table){{2, {1, 1, 1}}, 1, 1});
}

static void samples_a_row(void **state)
{
    check_every_mode(*state, (struct table){{2, {101, 1, 1}}, 101, 1});
}

static void samples_an_image(void **state)
{
    check_every_mode(*state, (struct table){{2, {13, 7, 1}}, 13, 7});
    check_every_mode(*state, (struct table){{2, {13, 7, 1}}, 17, 9});
}

static void samples_a_volume(void **state)
{
    check_every_mode(*state, (struct table){{3, {5, 6, 7}}, 5, 6});
    check_every_mode(*state, (struct table){{3, {5, 6, 7}}, 16, 8});
}

static void samples_flat_and_gapped_volumes(void **state)
{
    check_every_mode(*state, (struct table){{3, {4, 3, 1}}, 4, 3});
    check_every_mode(*state, (struct table){{3, {4, 3, 2}}, 4, 5});
}

static void the_limits_are_true(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    for (int axes = 2; axes <= 3; axes++) {
        const int64_t side = axes == 2 ? rig->info->max_texture_side_2d : rig->info->max_texture_side_3d;
        for (int axis = 0; axis < axes; axis++) {
            lam_texture_shape shape = {axes, {2, 2, axes - 1}};
            shape.size[axis] = side;
            if (side > 0)
                check_texture(rig, (struct table){shape, shape.size[0], shape.size[1]}, LAM_MEMORY_PINNED);
            shape.size[axis]++;
            lam_texture *texture;
            assert_false(lam_texture_fits(rig->info, &shape));
            assert_fails(lam_texture_create(rig->device, &shape, &texture, &err), LAM_ERR_BACKEND, "limits");
        }
    }
}

static void short_sources_are_refused(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    lam_texture *texture;
    const lam_texture_shape shape = {2, {4, 3, 1}};
    if (!lam_texture_fits(rig->info, &shape))
        skip();
    assert_fails(lam_texture_create(rig->device, &(lam_texture_shape){2, {4, 3, 2}}, &texture, &err),
                 LAM_ERR_INTERNAL, "shape");
    assert_ok(lam_texture_create(rig->device, &shape, &texture, &err));
    const lam_span span = rig_take(rig, LAM_MEMORY_DEVICE, 52);
    assert_fails(lam_queue_load_texture(rig->queue, texture, span, 5, 3, &err), LAM_ERR_INTERNAL, "needs 56");
    assert_fails(lam_queue_load_texture(rig->queue, texture, span, 3, 3, &err), LAM_ERR_INTERNAL, "overlap");
    lam_texture_destroy(texture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_one_texel),
        cmocka_unit_test(samples_a_row),
        cmocka_unit_test(samples_an_image),
        cmocka_unit_test(samples_a_volume),
        cmocka_unit_test(samples_flat_and_gapped_volumes),
        cmocka_unit_test(the_limits_are_true),
        cmocka_unit_test(short_sources_are_refused),
    };
    return rig_run_everywhere(tests, sizeof tests / sizeof tests[0]) != 0;
}
