/* Loads a module, lists its functions, and has one of them add two numbers.
 *
 *     launch cuda launch.fatbin
 *     launch direct launch.fatbin
 *     launch opencl launch.cl
 *
 * The build makes launch.fatbin from launch.cu. A cubin serves as well. */
#include <stdio.h>

#include <lamella/runtime.h>

static void list(const lam_runtime_module *module)
{
    const lam_function_info *function;
    for (int i = 0; (function = lam_runtime_module_function(module, i)); i++) {
        printf("  %s(", function->name);
        for (int j = 0; j < function->param_count; j++)
            printf("%s%zu bytes", j ? ", " : "", function->param_bytes[j]);
        printf(")\n");
    }
}

static lam_status add(lam_runtime *runtime, lam_runtime_module *module, float a, float b, lam_error *err)
{
    lam_runtime_buffer *sum, *host;
    if (lam_runtime_buffer_create(runtime, LAM_ON_DEVICE, sizeof(float), &sum, err) ||
        lam_runtime_buffer_create(runtime, LAM_ON_HOST, sizeof(float), &host, err))
        return err->status;

    const lam_argument arguments[] = {{&a, sizeof a}, {&b, sizeof b}, {.buffer = sum}};
    const lam_launch_params launch = {
        .struct_size = sizeof launch,
        .function = "add",
        .grid = {1},
        .block = {1},
        .argument_count = 3,
        .arguments = arguments,
    };
    if (lam_runtime_launch(module, &launch, err) || lam_runtime_copy(host, 0, sum, 0, sizeof(float), err) ||
        lam_runtime_confirm(runtime, err))
        return err->status;
    printf("%g + %g = %g\n", a, b, *(const float *)lam_runtime_buffer_data(host));
    return LAM_OK;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: launch BACKEND FILE\n");
        return 2;
    }
    lam_error err;
    lam_runtime *runtime;
    lam_runtime_module *module;
    lam_status status = lam_runtime_open(argv[1], 0, &runtime, &err);
    if (!status)
        status = lam_runtime_module_load_file(runtime, argv[2], &module, &err);
    if (!status) {
        printf("%s on %s:\n", argv[2], lam_runtime_name(runtime));
        list(module);
        status = add(runtime, module, 2.5f, 39.5f, &err);
    }
    if (status)
        fprintf(stderr, "launch: %s\n", err.message);
    lam_runtime_close(runtime); /* and with it the module and the buffers */
    return status ? 1 : 0;
}
