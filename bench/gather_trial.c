/* On trial: the pack kernels and their grids, into device and mapped memory, alone and beside other work.
 *
 *     gather_trial BACKEND TOTAL_MIB */
#include "common.h"
#include "gpu/gather.h"
#include "gpu/gather_math.h"

extern const lam_module lam_module_gather;
static const lam_kernel kernels[] = {
    {"lam_gather_tiles", &lam_module_gather, 256, 0},
    {"lam_gather_unbuffered", &lam_module_gather, 256, 0},
    {"lam_gather_buffered", &lam_module_gather, 256, LAM_GATHER_TILE},
};

static void pack(lam_queue *queue, const lam_gather *g, int kernel, int64_t blocks, int64_t offset,
                 lam_span to)
{
    lam_error err;
    const lam_share share = {g->pieces, g->slot, 1, 0, offset, to.bytes, blocks};
    const lam_launch launch = {
        kernels + kernel, blocks, &share, sizeof share,
        .args = {{to, LAM_WRITE}, {g->columns[0].slots, LAM_READ}, {g->table, LAM_READ}}};
    MUST(lam_queue_launch(queue, &launch, &err));
}

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: gather_trial BACKEND TOTAL_MIB"};
    MUST(argc == 3 ? LAM_OK : LAM_ERR_USAGE);
    const rig r = open_rig(argv[1]);
    const bool maps = lam_device_describe(r.device)->has_mapped_memory;
    const int64_t total = strtoll(argv[2], NULL, 10) << 20, most = total / 32;
    lam_queue *other;
    MUST(lam_queue_create(r.device, &other, &err));
    const lam_span host = allocate(&r, LAM_MEMORY_PINNED, 2 * total),
                   slots = allocate(&r, LAM_MEMORY_DEVICE, 2 * total),
                   packed = allocate(&r, LAM_MEMORY_DEVICE, total),
                   to = allocate(&r, LAM_MEMORY_PINNED, total),
                   lengths = allocate(&r, LAM_MEMORY_PINNED, 4 * most),
                   spare = allocate(&r, LAM_MEMORY_DEVICE, total);
    lam_gather g = {LAM_GATHER_PACKED,
                    0,
                    0,
                    allocate(&r, LAM_MEMORY_DEVICE, 4 * most),
                    1,
                    {{slots, 1}},
                    allocate(&r, LAM_MEMORY_DEVICE, 8 * most + 24),
                    allocate(&r, LAM_MEMORY_PINNED, 8 * most + 24),
                    packed};
    char *want = must_allocate(total), *source = lam_span_host(host, LAM_WRITE),
         *got = lam_span_host(to, LAM_WRITE);
    fill_random((float *)source, 0, total / 2);
    MUST(lam_queue_copy(r.queue, slots, host, &err));
    static const int64_t means[] = {32, 256, 4096, 24000, 1 << 20}, grids[] = {8, 32, 132, 1056, 8192};
    for (int m = 0; m < 5; m++) {
        const int64_t mean = means[m];
        g.pieces = total / mean / 2 * 2, g.slot = 2 * mean;
        uint32_t *length = lam_span_host(lengths, LAM_WRITE);
        int64_t bytes = 0;
        for (int64_t i = 0; i < g.pieces; bytes += length[i++]) {
            length[i] = (uint32_t)(i % 2 ? 2 * mean - length[i - 1] : mean / 2 + random() % mean);
            memcpy(want + bytes, source + i * g.slot, length[i]);
        }
        MUST(lam_queue_copy(r.queue, g.lengths, lengths, &err));
        finish(&r, r.queue);
        double start = lam_host_seconds();
        MUST(lam_gather_measure(&g, r.queue, &err));
        finish(&r, r.queue);
        printf("piece %lld: measure %.0f us; GB/s at 8 32 132 1056 8192 blocks, device | mapped\n",
               (long long)mean, 1e6 * (lam_host_seconds() - start));
        for (int k = 0; k < 3; k++) {
            printf("  %-10s", kernels[k].name + 11);
            for (int mapped = 0; mapped <= maps; mapped++) {
                for (int b = 0; b < 5; b++) {
                    if (b == 4) {
                        MUST(lam_queue_fill(r.queue, packed, 0, &err));
                        memset(got, 0, total);
                    }
                    const int repeats = mapped || b < 2 ? 1 : 6;
                    double best = 1e9;
                    for (int i = 0; i < 2; i++) {
                        start = lam_host_seconds();
                        for (int j = 0; j < repeats; j++)
                            pack(r.queue, &g, k, grids[b], 0, mapped ? to : packed);
                        finish(&r, r.queue);
                        best = __builtin_fmin(best, (lam_host_seconds() - start) / repeats);
                    }
                    printf(" %6.1f", (double)bytes / best / 1e9);
                }
                if (!mapped)
                    MUST(lam_queue_copy(r.queue, to, packed, &err));
                finish(&r, r.queue);
                printf(memcmp(got, want, bytes) ? " WRONG" : " |");
            }
            printf("\n");
        }
        if (mean != 24000 || !maps)
            continue;
        /* Windows of 2 MiB in one queue, while kernels that fill the card run in another. */
        for (int busy = 0; busy < 2; busy++) {
            printf("  2 MiB windows%s, ms to deliver/to end all: none, copy, 8 16 32 64 blocks:",
                   busy ? ", busy" : "");
            for (int way = 0; way < 6; way++) {
                start = lam_host_seconds();
                int64_t at = 0;
                for (int j = 0; at + (2 << 20) <= bytes; j++, at += 2 << 20) {
                    if (busy && j % 2 == 0)
                        pack(other, &g, 0, 8192, 0, spare);
                    if (way == 1)
                        MUST(lam_queue_copy(r.queue, lam_span_part(to, at, 2 << 20),
                                            lam_span_part(packed, at, 2 << 20), &err));
                    else if (way)
                        pack(r.queue, &g, 0, 2 << way, at, lam_span_part(to, at, 2 << 20));
                }
                finish(&r, r.queue);
                const double delivered = lam_host_seconds() - start;
                finish(&r, other);
                printf(" %.1f/%.1f", 1e3 * delivered, 1e3 * (lam_host_seconds() - start));
            }
            printf("\n");
        }
    }
    free(want);
    return 0;
}
