/* Times the encoder on Gaussian noise that is on the device, in chunks of 128^3.
 *
 *     encode BACKEND X,Y,Z KEEP_BITS... */
#include <math.h>

#include "codec/encode.h"
#include "codec/voxel_math.h"
#include "common.h"

static void fill_noise(const rig *r, lam_span to, lam_span pattern, int keep_bits)
{
    float *uniform = must_allocate(2 * pattern.bytes), *noise = lam_span_host(pattern, LAM_WRITE);
    fill_random(uniform, 0, 2 * PATTERN_FLOATS);
    for (int64_t i = 0; i < PATTERN_FLOATS; i++)
        noise[i] =
            voxel_keep(sqrtf(-2 * logf(1 - uniform[2 * i])) * cosf(2 * (float)M_PI * uniform[2 * i + 1]),
                       VOXEL_F32, keep_bits);
    free(uniform);
    repeat_pattern(r, to, pattern);
}

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: encode BACKEND X,Y,Z KEEP_BITS..."};
    MUST(argc >= 4 ? LAM_OK : LAM_ERR_USAGE);
    int64_t size[3];
    parse_size(argv[2], size);
    lam_pyramid pyramid = {LAM_F32, .chunk = {128, 128, 128}};
    lam_pyramid_lay_out(&pyramid, size, true);

    const rig r = open_rig(argv[1]);
    const lam_box box = lam_box_of(size);
    const int64_t bytes = 4 * lam_box_voxels(box), pieces = lam_encode_pieces(pyramid.level, box);
    const lam_packed from = {box, lam_span_part(allocate(&r, LAM_MEMORY_DEVICE, bytes), 0, bytes)};
    const lam_span slots = allocate(&r, LAM_MEMORY_DEVICE, pieces * lam_encode_slot_bytes(&pyramid, 0));
    const lam_span lengths = allocate(&r, LAM_MEMORY_DEVICE, 4 * pieces);
    const lam_span host_lengths = allocate(&r, LAM_MEMORY_PINNED, 4 * pieces);
    const lam_span pattern = allocate(&r, LAM_MEMORY_PINNED, 4 * PATTERN_FLOATS);
    MUST(lam_kernel_load(r.device, &lam_encode_kernel, &err));

    for (int word = 3; word < argc; word++) {
        const int keep_bits = (int)strtol(argv[word], NULL, 10);
        fill_noise(&r, from.span, pattern, keep_bits);
        double seconds[REPEATS];
        for (int i = 0; i < REPEATS; i++) {
            const double start = lam_host_seconds();
            MUST(lam_encode(r.queue, &pyramid, 0, from, slots, lengths, &err));
            finish(&r, r.queue);
            seconds[i] = lam_host_seconds() - start;
        }
        MUST(lam_queue_copy(r.queue, host_lengths, lengths, &err));
        finish(&r, r.queue);
        double stored = 0; /* with each block's offset in its chunk */
        for (int64_t i = 0; i < pieces; i++)
            stored += 4 + ((const uint32_t *)lam_span_host(host_lengths, LAM_READ))[i];
        printf("{\"keep_bits\": %d, \"bytes_a_second\": %.4g, \"ratio\": %.4f}\n", keep_bits,
               (double)bytes / median(seconds), (double)bytes / stored);
    }
    return 0;
}
