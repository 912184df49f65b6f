/* Measures plain copies, in bytes a second: on the device (read plus written), and each way over the bus
 * while the other way is busy too.
 *
 *     device_ceilings BACKEND */
#include "common.h"

#define DEVICE_BYTES (INT64_C(512) << 20)
#define BUS_BYTES (INT64_C(128) << 20)
#define COPIES 8

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: device_ceilings BACKEND"};
    MUST(argc == 2 ? LAM_OK : LAM_ERR_USAGE);
    const rig r = open_rig(argv[1]);
    lam_queue *other;
    MUST(lam_queue_create(r.device, &other, &err));
    const lam_span a = allocate(&r, LAM_MEMORY_DEVICE, DEVICE_BYTES),
                   b = allocate(&r, LAM_MEMORY_DEVICE, DEVICE_BYTES);
    const lam_span up = allocate(&r, LAM_MEMORY_PINNED, BUS_BYTES),
                   down = allocate(&r, LAM_MEMORY_PINNED, BUS_BYTES);
    fill_random(lam_span_host(up, LAM_WRITE), 0, BUS_BYTES / 4);
    for (int64_t offset = 0; offset < DEVICE_BYTES; offset += BUS_BYTES)
        MUST(lam_queue_copy(r.queue, lam_span_part(a, offset, BUS_BYTES), up, &err));
    finish(&r, r.queue);

    double device[REPEATS], bus[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        const double start = lam_host_seconds();
        for (int k = 0; k < COPIES; k++)
            MUST(lam_queue_copy(r.queue, b, a, &err));
        finish(&r, r.queue);
        const double middle = lam_host_seconds();
        for (int k = 0; k < COPIES; k++) {
            MUST(lam_queue_copy(r.queue, lam_span_part(a, 0, BUS_BYTES), up, &err));
            MUST(lam_queue_copy(other, down, lam_span_part(b, 0, BUS_BYTES), &err));
        }
        finish(&r, r.queue);
        finish(&r, other);
        device[i] = 2.0 * COPIES * DEVICE_BYTES / (middle - start);
        bus[i] = 1.0 * COPIES * BUS_BYTES / (lam_host_seconds() - middle);
    }
    printf("{\"device_copy\": %.4g, \"bus\": %.4g}\n", median(device), median(bus));
    return 0;
}
