/* Brings a particle detector's clusters from the device to the host in each gather mode:
 *
 *     clusters [BACKEND [INDEX [MEAN_CLUSTERS_A_ROW]]]
 *
 * The detector is modelled on ALICE's time projection chamber: 36 sectors of 152 pad rows. A row's clusters
 * are one piece, whose length varies from event to event, and each property of a cluster is one column. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <lamella/runtime.h>

enum {
    SECTORS = 36,
    ROWS = 152,
    PIECES = SECTORS * ROWS,
};

/* Wide columns first, so that each is aligned in the result. */
enum {
    TIME_STEP,
    PAD,
    TOTAL_CHARGE,
    PEAK_CHARGE,
    PAD_WIDTH,
    TIME_WIDTH,
    FLAGS,
    COLUMNS
};
static const int element_bytes[COLUMNS] = {4, 2, 2, 2, 1, 1, 1};

typedef struct event {
    lam_runtime_buffer *columns[COLUMNS];
    lam_pieces pieces;
    char *expected; /* the flat result, put together as the clusters are made */
    int64_t clusters, bytes;
} event;

static uint32_t random_below(uint32_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((state >> 32) * limit >> 32);
}

/* Rounds half up to so many bits from the leading one. Few distinct values are left, which compress well. */
static uint32_t keep_bits(uint32_t value, int bits)
{
    int dropped = 0;
    while (value >> dropped >> bits)
        dropped++;
    return (value + (1U << dropped >> 1)) >> dropped << dropped;
}

static uint32_t simulate(int column)
{
    switch (column) {
    case TIME_STEP:
        return random_below(1 << 20);
    case PAD:
        return random_below(138 * 64);
    case TOTAL_CHARGE: /* with a long tail, as energy loss has */
        return keep_bits(30 + 30000 / (1 + random_below(1000)), 4);
    case PEAK_CHARGE:
        return keep_bits(5 + 900 / (1 + random_below(200)), 4);
    case PAD_WIDTH:
    case TIME_WIDTH:
        return keep_bits(8 + random_below(100), 3);
    default:
        return random_below(16);
    }
}

/* A real program's kernels would fill the slots. Here the host does, in `staging`, and uploads them. */
static bool upload(lam_runtime *runtime, const lam_runtime_buffer *staging, int64_t bytes,
                   lam_runtime_buffer **out, lam_error *err)
{
    return !lam_runtime_buffer_create(runtime, LAM_ON_DEVICE, bytes, out, err) &&
           !lam_runtime_copy(*out, 0, staging, 0, bytes, err);
}

static void fill_column(event *e, int column, const uint32_t *lengths, char *slots)
{
    const size_t size = element_bytes[column];
    for (int piece = 0; piece < PIECES; piece++) {
        char *slot = slots + piece * e->pieces.slot_elements * size;
        for (uint32_t i = 0; i < lengths[piece]; i++) {
            const uint32_t value = simulate(column);
            memcpy(slot + i * size, &value, size); /* its low bytes, on a little-endian host */
        }
        memcpy(e->expected + e->bytes, slot, lengths[piece] * size);
        e->bytes += (int64_t)(lengths[piece] * size);
    }
}

static bool make_event(lam_runtime *runtime, int64_t mean, event *e, lam_error *err)
{
    /* The inner rows are the busiest, and a few rows are dead. */
    static uint32_t lengths[PIECES];
    const int64_t slot = 3 * mean;
    for (int piece = 0; piece < PIECES; piece++) {
        const int64_t most = slot * (3 * ROWS - 2 * (piece % ROWS)) / (3 * ROWS);
        lengths[piece] = random_below(50) ? random_below((uint32_t)most + 1) : 0;
        e->clusters += lengths[piece];
    }

    lam_runtime_buffer *staging, *device_lengths;
    if (lam_runtime_buffer_create(runtime, LAM_ON_HOST, PIECES * slot * 4, &staging, err))
        return false;
    memcpy(lam_runtime_buffer_data(staging), lengths, sizeof lengths);
    if (!upload(runtime, staging, sizeof lengths, &device_lengths, err))
        return false;
    e->pieces =
        (lam_pieces){sizeof e->pieces, PIECES, slot, device_lengths, COLUMNS, e->columns, element_bytes};

    e->expected = malloc(e->clusters * COLUMNS * 4 + 1);
    if (!e->expected) {
        *err = (lam_error){LAM_ERR_MEMORY, "out of memory"};
        return false;
    }
    for (int c = 0; c < COLUMNS; c++) {
        fill_column(e, c, lengths, lam_runtime_buffer_data(staging));
        if (!upload(runtime, staging, PIECES * slot * element_bytes[c], &e->columns[c], err))
            return false;
    }
    lam_runtime_buffer_destroy(staging);
    return true;
}

static double now(void)
{
    struct timespec time;
    (void)timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool try_mode(lam_runtime *runtime, const event *e, lam_gather_mode mode, lam_runtime_buffer *flat,
                     lam_error *err)
{
    static const char *const names[] = {"auto", "0, copies", "1, padded", "2, mapped", "3, packed"};
    const char *name = names[mode - LAM_GATHER_AUTO];
    int64_t bytes;

    /* The first call finds the workspace, so the second is timed. */
    const lam_status status = lam_runtime_gather(runtime, &e->pieces, mode, flat, &bytes, err);
    if (status == LAM_ERR_USAGE)
        printf("%-10s refused: %s\n", name, err->message);
    if (status)
        return status == LAM_ERR_USAGE;
    memset(lam_runtime_buffer_data(flat), 0, bytes);
    const double start = now();
    if (lam_runtime_gather(runtime, &e->pieces, mode, flat, &bytes, err))
        return false;
    const double seconds = now() - start;

    if (bytes != e->bytes || memcmp(lam_runtime_buffer_data(flat), e->expected, bytes) != 0) {
        *err = (lam_error){LAM_ERR_DATA, "the gathered bytes differ from the clusters"};
        return false;
    }
    printf("%-10s %8.2f ms %6.1f GB/s  equal\n", name, 1e3 * seconds, (double)bytes / seconds / 1e9);
    return true;
}

static bool try_modes(lam_runtime *runtime, const event *e, lam_error *err)
{
    /* With no buffer, the gather only adds up the lengths. */
    int64_t bytes;
    lam_runtime_buffer *flat;
    if (lam_runtime_gather(runtime, &e->pieces, LAM_GATHER_AUTO, NULL, &bytes, err) ||
        lam_runtime_buffer_create(runtime, LAM_ON_HOST, bytes, &flat, err))
        return false;
    printf("%s: %lld clusters in %d rows, %.1f MB\n", lam_runtime_name(runtime), (long long)e->clusters,
           PIECES, (double)bytes / 1e6);
    for (lam_gather_mode mode = LAM_GATHER_AUTO; mode <= LAM_GATHER_PACKED; mode++)
        if (!try_mode(runtime, e, mode, flat, err))
            return false;
    return true;
}

/* -1 for anything but a whole number from 0 to a million. */
static int parse(const char *text)
{
    char *end;
    const long value = strtol(text, &end, 10);
    return end > text && !*end && value >= 0 && value <= 1000000 ? (int)value : -1;
}

int main(int argc, char **argv)
{
    const int index = argc > 2 ? parse(argv[2]) : 0, mean = argc > 3 ? parse(argv[3]) : 2000;
    if (argc > 4 || index < 0 || mean < 1) {
        fprintf(stderr, "usage: clusters [BACKEND [INDEX [MEAN_CLUSTERS_A_ROW]]]\n");
        return 2;
    }
    lam_error err;
    lam_runtime *runtime;
    event e = {0};
    const bool succeeded = lam_runtime_open(argc > 1 ? argv[1] : "auto", index, &runtime, &err) == LAM_OK &&
                           make_event(runtime, mean, &e, &err) && try_modes(runtime, &e, &err);
    if (!succeeded)
        fprintf(stderr, "%s\n", err.message);
    free(e.expected);
    lam_runtime_close(runtime); /* and with it the buffers */
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
