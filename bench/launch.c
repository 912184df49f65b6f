/* Times the public runtime: from nothing to the end of a first kernel, and then a launch with its wait.
 *
 *     launch BACKEND MODULE
 *
 * MODULE is that of examples/launch. */
#include <lamella/runtime.h>

#include "common.h"

#define LAUNCHES 10000

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: launch BACKEND MODULE"};
    MUST(argc == 3 ? LAM_OK : LAM_ERR_USAGE);
    const double start = lam_host_seconds();
    lam_runtime *runtime;
    lam_runtime_module *module;
    lam_runtime_buffer *sum, *host;
    MUST(lam_runtime_open(argv[1], 0, &runtime, &err));
    MUST(lam_runtime_module_load_file(runtime, argv[2], &module, &err));
    MUST(lam_runtime_buffer_create(runtime, LAM_ON_DEVICE, sizeof(float), &sum, &err));

    float count = 0;
    const lam_argument arguments[] = {
        {&count, sizeof count}, {&(float){0.5f}, sizeof count}, {.buffer = sum}};
    const lam_launch_params add = {sizeof add, "add", {1}, {1}, .argument_count = 3, .arguments = arguments};
    MUST(lam_runtime_launch(module, &add, &err));
    const double first = lam_host_seconds() - start;

    double each[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        const double before = lam_host_seconds();
        for (int k = 0; k < LAUNCHES; k++) {
            count++;
            MUST(lam_runtime_launch(module, &add, &err));
        }
        each[i] = (lam_host_seconds() - before) / LAUNCHES;
    }

    MUST(lam_runtime_buffer_create(runtime, LAM_ON_HOST, sizeof(float), &host, &err));
    MUST(lam_runtime_copy(host, 0, sum, 0, sizeof(float), &err));
    MUST(lam_runtime_confirm(runtime, &err));
    must(*(float *)lam_runtime_buffer_data(host) == count + 0.5f ? LAM_OK : LAM_ERR_DEVICE,
         &(lam_error){.message = "the sum is wrong"});
    printf("{\"first\": %.4g, \"each\": %.4g}\n", first, median(each));
    lam_runtime_close(runtime);
    return 0;
}
