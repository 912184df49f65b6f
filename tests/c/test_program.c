/* A caller's own kernels, through the public runtime, on every back end. An argument picks tests by name. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "api/runtime.h"
#include "support/embed.h"
#include "support/rig.h"

EMBED(launch_cl, LAUNCH_CL);
#ifdef LAUNCH_FATBIN
EMBED(launch_fatbin, LAUNCH_FATBIN);
#else
#define launch_fatbin launch_cl
#define launch_fatbin_end launch_cl_end
#endif

#define BUFFER_BYTES (1 << 20)
#define UNTOUCHED 0x5a5a5a5a

static struct {
    lam_runtime *runtime;
    lam_runtime_module *module;
    lam_runtime_buffer *host, *in, *out;
    int32_t *words; /* the host buffer's */
} desk;

static bool is_backend(void **state, const char *name)
{
    return strcmp(((const test_rig *)*state)->info->backend, name) == 0;
}

static bool loads_modules(void **state)
{
    return is_backend(state, "opencl") || is_backend(state, "cuda") || is_backend(state, "direct");
}

static void copy(lam_runtime_buffer *to, const lam_runtime_buffer *from)
{
    lam_error err;
    assert_ok(lam_runtime_copy(to, 0, from, 0, BUFFER_BYTES, &err));
}

static void open_runtime(void **state)
{
    const test_rig *rig = *state;
    lam_error err;
    assert_ok(lam_runtime_open_on(rig->backend, rig->info->index, &desk.runtime, &err));
}

/* Loads the example's kernels. Each test ends by closing the runtime, which takes all else with it. */
static void start(void **state)
{
    lam_error err;
    if (!loads_modules(state))
        skip();
    open_runtime(state);
    const bool is_source = is_backend(state, "opencl");
    assert_ok(lam_runtime_module_load(desk.runtime, is_source ? launch_cl : launch_fatbin,
                                      is_source ? EMBEDDED_BYTES(launch_cl) : EMBEDDED_BYTES(launch_fatbin),
                                      &desk.module, &err));
    assert_ok(lam_runtime_buffer_create(desk.runtime, LAM_ON_HOST, BUFFER_BYTES, &desk.host, &err));
    assert_ok(lam_runtime_buffer_create(desk.runtime, LAM_ON_DEVICE, BUFFER_BYTES, &desk.in, &err));
    assert_ok(lam_runtime_buffer_create(desk.runtime, LAM_ON_DEVICE, BUFFER_BYTES, &desk.out, &err));
    desk.words = memset(lam_runtime_buffer_data(desk.host), UNTOUCHED & 0xff, BUFFER_BYTES);
    copy(desk.out, desk.host);
}

static lam_status load_text(const char *text, lam_runtime_module **out, lam_error *err)
{
    return lam_runtime_module_load(desk.runtime, text, strlen(text), out, err);
}

#define LAUNCH(name, given, ...)                                                                         \
    (lam_launch_params)                                                                                  \
    {                                                                                                    \
        sizeof(lam_launch_params), name, __VA_ARGS__, .argument_count = sizeof(given) / sizeof *(given), \
                                                      .arguments = (given)                               \
    }

static void assert_function(const lam_function_info *function, const char *name, int count,
                            const size_t *bytes)
{
    assert_non_null(function);
    assert_string_equal(function->name, name);
    assert_int_equal(function->param_count, count);
    assert_memory_equal(function->param_bytes, bytes, count * sizeof *bytes);
    assert_null(function->obstacle);
}

static void lists_the_functions(void **state)
{
    start(state);
    assert_function(lam_runtime_module_function(desk.module, 0), "add", 3, (size_t[]){4, 4, 8});
    assert_function(lam_runtime_module_function(desk.module, 1), "locate", 1, (size_t[]){8});
    const lam_function_info *mirror = lam_runtime_module_function(desk.module, 2);
    assert_function(mirror, "mirror", 3, (size_t[]){8, 8, 4});
    const lam_device_info *info = lam_device_describe(desk.runtime->device);
    assert_in_range(mirror->max_threads, 256, info->max_threads);
    const int64_t fixed_bytes = info->is_gpu ? 1024 : 0; /* which later versions of PoCL keep elsewhere */
    assert_in_range(mirror->max_shared_bytes, info->shared_bytes - 2048, info->shared_bytes - fixed_bytes);
    assert_null(lam_runtime_module_function(desk.module, 3));
    assert_null(lam_runtime_module_function(desk.module, -1));
    lam_runtime_close(desk.runtime);
}

static void one_thread_adds(void **state)
{
    start(state);
    lam_error err;
    const float a = 2.5f, b = -40.25f;
    const lam_argument arguments[] = {{&a, 4}, {&b, 4}, {.buffer = desk.out, .offset = 4096}};
    assert_ok(lam_runtime_launch(desk.module, &LAUNCH("add", arguments, .grid = {1}, .block = {1}), &err));
    copy(desk.host, desk.out);
    assert_memory_equal(&desk.words[1024], &(float){-37.75f}, 4);
    for (int i = 0; i < BUFFER_BYTES / 4; i++)
        assert_true(i == 1024 || desk.words[i] == UNTOUCHED);
    lam_runtime_close(desk.runtime);
}

static void a_grid_has_three_axes(void **state)
{
    start(state);
    lam_error err;
    const lam_argument arguments[] = {{.buffer = desk.out}};
    assert_ok(lam_runtime_launch(
        desk.module, &LAUNCH("locate", arguments, .grid = {13, 11, 7}, .block = {8, 5, 3}), &err));
    copy(desk.host, desk.out);
    const int32_t *word = desk.words;
    for (int z = 0; z < 7 * 3; z++)
        for (int y = 0; y < 11 * 5; y++)
            for (int x = 0; x < 13 * 8; x++)
                assert_int_equal(*word++, z << 20 | y << 10 | x);
    assert_int_equal(*word, UNTOUCHED);
    lam_runtime_close(desk.runtime);
}

static void check_mirror(int words)
{
    enum {
        BLOCKS = 601,
        THREADS = 200
    };
    lam_error err;
    for (int i = 0; i < BLOCKS * THREADS; i++)
        desk.words[i] = 3 * i - 5000;
    copy(desk.in, desk.host);
    const lam_argument arguments[] = {{.buffer = desk.in}, {.buffer = desk.out}, {&words, sizeof words}};
    assert_ok(lam_runtime_launch(desk.module,
                                 &LAUNCH("mirror", arguments, .grid = {BLOCKS}, .block = {THREADS},
                                         .shared_bytes = 4 * (int64_t)words),
                                 &err));
    copy(desk.host, desk.out);
    for (int i = 0; i < BLOCKS * THREADS; i++) {
        const int block = i / THREADS, there = THREADS - 1 - i % THREADS;
        const int value = 3 * (block * THREADS + there) - 5000, weight = (int[]){2, 3, 5, 7}[there % 4];
        assert_int_equal(desk.words[i], value * weight + value + (block % 2 ? 2000 : 1000));
    }
}

static void blocks_share_memory_and_read_tables(void **state)
{
    start(state);
    check_mirror(200);
    lam_runtime_close(desk.runtime);
}

static void a_block_may_take_all_shared_memory(void **state)
{
    start(state);
    const int64_t most = lam_runtime_module_function(desk.module, 2)->max_shared_bytes;
    check_mirror((int)(most < 256 << 10 ? most : 256 << 10) / 4);
    lam_runtime_close(desk.runtime);
}

static void a_kernel_reaches_host_memory_where_it_is_mapped(void **state)
{
    start(state);
    lam_error err;
    const float a = 1, b = 2;
    const lam_argument arguments[] = {{&a, 4}, {&b, 4}, {.buffer = desk.host, .offset = 12}};
    const lam_status status =
        lam_runtime_launch(desk.module, &LAUNCH("add", arguments, .grid = {1}, .block = {1}), &err);
    if (lam_device_describe(desk.runtime->device)->has_mapped_memory) {
        assert_ok(status);
        assert_memory_equal(&desk.words[3], &(float){3}, 4);
    } else {
        assert_fails(status, LAM_ERR_USAGE, "argument 2 is host memory");
    }
    lam_runtime_close(desk.runtime);
}

static void bad_launches_are_refused(void **state)
{
    start(state);
    lam_error err;
    const float a = 1;
    const double wide = 1;
    lam_runtime *other;
    lam_runtime_buffer *foreign;
    assert_ok(lam_runtime_open("cpu", 0, &other, &err));
    assert_ok(lam_runtime_buffer_create(other, LAM_ON_DEVICE, 4, &foreign, &err));

#define REFUSED(change, words)                                                              \
    do {                                                                                    \
        lam_argument given[] = {{&a, 4}, {&a, 4}, {.buffer = desk.out}};                    \
        lam_launch_params launch = LAUNCH("add", given, .grid = {1}, .block = {1});         \
        change;                                                                             \
        assert_fails(lam_runtime_launch(desk.module, &launch, &err), LAM_ERR_USAGE, words); \
    } while (0)
    REFUSED(launch.struct_size = 8, "struct_size");
    REFUSED(launch.function = NULL, "function is NULL");
    REFUSED(launch.function = "sum", "no function sum; use one of add, locate, mirror");
    REFUSED(launch.grid[0] = 0, "grid[0] is 0");
    REFUSED(launch.grid[0] = INT64_C(1) << 31, "use 1 to 2147483647");
    REFUSED(launch.grid[2] = 65536, "grid[2] is 65536");
    REFUSED(launch.block[1] = -1, "block[1] is -1");
    REFUSED(launch.block[2] = 65, "use 1 to 64");
    REFUSED(launch.block[0] = launch.block[1] = 1024, "the block has 1048576 threads");
    REFUSED(launch.shared_bytes = -1, "shared_bytes is -1");
    REFUSED(launch.shared_bytes = lam_runtime_module_function(desk.module, 0)->max_shared_bytes + 1,
            "shared_bytes is");
    REFUSED(launch.timeout_seconds = NAN, "timeout_seconds");
    REFUSED(launch.argument_count = 2, "function add: it takes 3 arguments, not 2");
    REFUSED(launch.argument_count = -1, "argument_count is -1");
    REFUSED(launch.arguments = NULL, "arguments is NULL");
    REFUSED((given[1] = (lam_argument){&wide, 8}), "argument 1 has 8 bytes, and the function takes 4");
    REFUSED(given[0].value = NULL, "argument 0 has neither");
    REFUSED(given[0].offset = 4, "an offset but no buffer");
    REFUSED(given[0] = given[2], "argument 0 is a buffer, and the function takes a value of 4 bytes");
    REFUSED(given[2].value = &a, "both a value and a buffer");
    REFUSED(given[2].offset = BUFFER_BYTES + 1, "its buffer holds 1048576");
    REFUSED(given[2].offset = -4, "the offset -4");
    REFUSED(given[2].buffer = foreign, "another runtime");
    if (is_backend(state, "opencl")) {
        REFUSED(given[2].offset = 4, "use a multiple of");
        REFUSED((given[2] = (lam_argument){&wide, 8}), "the function takes a buffer");
    }
    assert_fails(lam_runtime_launch(NULL, NULL, &err), LAM_ERR_USAGE, "module is NULL");
    assert_int_equal(lam_runtime_launch(desk.module, NULL, NULL), LAM_ERR_USAGE);

    copy(desk.host, desk.out);
    assert_int_equal(desk.words[0], UNTOUCHED);
    lam_runtime_close(other);
    lam_runtime_close(desk.runtime);
}

static void bad_images_are_refused_and_spare_the_device(void **state)
{
    start(state);
    lam_error err;
    lam_runtime_module *module = desk.module;
    assert_fails(load_text("", &module, &err), LAM_ERR_FORMAT, "it is empty");
    assert_null(module);
    assert_fails(lam_runtime_module_load(desk.runtime, NULL, 1, &module, &err), LAM_ERR_USAGE,
                 "image is NULL");
    assert_fails(lam_runtime_module_load_file(desk.runtime, "/none/a.cubin", &module, &err), LAM_ERR_IO,
                 "/none/a.cubin");
    assert_fails(lam_runtime_module_load_file(desk.runtime, "/proc/self/exe", &module, &err), LAM_ERR_FORMAT,
                 "/proc/self/exe: ");
    if (is_backend(state, "opencl")) {
        assert_fails(load_text("__kernel void f() { missing = 1; }", &module, &err), LAM_ERR_FORMAT,
                     "missing");
    } else {
        assert_fails(
            lam_runtime_module_load(desk.runtime, launch_cl, EMBEDDED_BYTES(launch_cl), &module, &err),
            LAM_ERR_FORMAT, "neither a cubin nor a fatbin");
        assert_fails(lam_runtime_module_load(desk.runtime, launch_fatbin, 999, &module, &err), LAM_ERR_FORMAT,
                     "cut short");
    }
    lam_runtime_module_destroy(desk.module);
    lam_runtime_module_destroy(NULL);
    copy(desk.host, desk.out);
    lam_runtime_close(desk.runtime);
}

static void opencl_finds_the_size_of_any_value(void **state)
{
    if (!is_backend(state, "opencl"))
        skip();
    start(state);
    lam_error err;
    lam_runtime_module *module;
    assert_ok(
        load_text("typedef struct { char c; int i[4]; } odd;\n"
                  "__kernel __attribute__((reqd_work_group_size(2, 1, 1)))\n"
                  "void a(__local int *s, uchar u, odd o, float3 v, __global int *out)\n"
                  "{ s[get_local_id(0)] = u + o.i[3]; out[get_local_id(0)] = s[get_local_id(0)] + v.z; }\n"
                  "__kernel void b(__local int *s, __local int *t, __global int *out) { *out = *s + *t; }\n"
                  "__kernel void c(__read_only image2d_t image, __global int *out) { *out = 1; }",
                  &module, &err));
    assert_function(lam_runtime_module_function(module, 0), "a", 4, (size_t[]){1, 20, 16, 8});
    assert_non_null(strstr(lam_runtime_module_function(module, 1)->obstacle, "more than one __local"));

    const lam_argument arguments[] = {
        {&(uint8_t){200}, 1}, {(int32_t[5]){[4] = 30}, 20}, {(float[4]){[2] = 4}, 16}, {.buffer = desk.out}};
    lam_launch_params launch = LAUNCH("a", arguments, .grid = {1}, .block = {1}, .shared_bytes = 8);
    assert_fails(lam_runtime_launch(module, &launch, &err), LAM_ERR_USAGE, "blocks of 2 x 1 x 1");
    launch.block[0] = 2;
    assert_ok(lam_runtime_launch(module, &launch, &err));
    copy(desk.host, desk.out);
    assert_int_equal(desk.words[1], 234);
    launch.function = "c";
    assert_fails(lam_runtime_launch(module, &launch, &err), LAM_ERR_BACKEND, "image2d_t");
    lam_runtime_close(desk.runtime);
}

static void other_back_ends_say_so(void **state)
{
    if (loads_modules(state))
        skip();
    open_runtime(state);
    lam_error err;
    assert_fails(load_text("text", &desk.module, &err), LAM_ERR_BACKEND, "back end loads no modules");
    lam_runtime_close(desk.runtime);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_the_functions),
        cmocka_unit_test(one_thread_adds),
        cmocka_unit_test(a_grid_has_three_axes),
        cmocka_unit_test(blocks_share_memory_and_read_tables),
        cmocka_unit_test(a_block_may_take_all_shared_memory),
        cmocka_unit_test(a_kernel_reaches_host_memory_where_it_is_mapped),
        cmocka_unit_test(bad_launches_are_refused),
        cmocka_unit_test(bad_images_are_refused_and_spare_the_device),
        cmocka_unit_test(opencl_finds_the_size_of_any_value),
        cmocka_unit_test(other_back_ends_say_so),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return rig_run_everywhere(tests, sizeof tests / sizeof tests[0]) != 0;
}
