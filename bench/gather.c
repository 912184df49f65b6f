/* Gathers half-full slots in each mode, checks every byte, and prints the bytes a second delivered beside
 * those of one plain download. Each time is the whole call, the sum of the lengths included.
 *
 *     gather BACKEND TOTAL_MIB PIECE_BYTES... */
#include "common.h"
#include "core/team.h"
#include "lamella/runtime.h"

#define PERIOD \
    1000003 /* the slots repeat this many random bytes: a prime, so no wrapped offset finds its like */

typedef struct trial {
    lam_runtime *runtime;
    lam_runtime_buffer *slots, *pattern, *to;
    int64_t total;
    lam_team *team;
    lam_pieces pieces;
    int64_t *starts;
} trial;

static lam_runtime_buffer *create(const trial *t, lam_place place, int64_t bytes)
{
    lam_error err;
    lam_runtime_buffer *buffer;
    MUST(lam_runtime_buffer_create(t->runtime, place, bytes, &buffer, &err));
    return buffer;
}

static void fill_slots(const trial *t)
{
    lam_error err;
    uint8_t *pattern = lam_runtime_buffer_data(t->pattern);
    for (int i = 0; i < PERIOD; i++)
        pattern[i] = (uint8_t)(random() >> 8);
    MUST(lam_runtime_copy(t->slots, 0, t->pattern, 0, PERIOD, &err));
    for (int64_t filled = PERIOD; filled < 2 * t->total; filled *= 2)
        MUST(lam_runtime_copy(t->slots, filled, t->slots, 0, lam_min(filled, 2 * t->total - filled), &err));
}

/* Lengths run from a half to one and a half of `mean`, odd ones too, and pair up so that their sum is known.
 */
static lam_runtime_buffer *make_lengths(const trial *t, int64_t mean)
{
    lam_error err;
    const int64_t count = t->pieces.count;
    lam_runtime_buffer *host = create(t, LAM_ON_HOST, 4 * count),
                       *device = create(t, LAM_ON_DEVICE, 4 * count);
    uint32_t *lengths = lam_runtime_buffer_data(host);
    t->starts[0] = 0;
    for (int64_t i = 0; i < count; i++) {
        lengths[i] = (uint32_t)(i % 2 ? 2 * mean - lengths[i - 1] : mean / 2 + random() % mean);
        t->starts[i + 1] = t->starts[i] + lengths[i];
    }
    MUST(lam_runtime_copy(device, 0, host, 0, 4 * count, &err));
    lam_runtime_buffer_destroy(host);
    return device;
}

/* Wipes what it has checked, so that the next mode cannot pass on this one's bytes. */
static lam_status check_pieces(void *context, int64_t part, int lane, lam_error *err)
{
    (void)lane;
    const trial *t = context;
    const int64_t count = t->pieces.count, parts = lam_team_lanes(t->team);
    const char *pattern = lam_runtime_buffer_data(t->pattern);
    char *got = lam_runtime_buffer_data(t->to);
    for (int64_t i = count * part / parts; i < count * (part + 1) / parts; i++)
        for (int64_t at = t->starts[i], bytes; at < t->starts[i + 1]; at += bytes) {
            const int64_t phase = (i * t->pieces.slot_elements + at - t->starts[i]) % PERIOD;
            bytes = lam_min(t->starts[i + 1] - at, PERIOD - phase);
            if (memcmp(got + at, pattern + phase, bytes) != 0)
                return lam_fail(err, LAM_ERR_DATA, "piece %lld is wrong", (long long)i);
            memset(got + at, 0, bytes);
        }
    return LAM_OK;
}

/* 0 for a mode that the device refuses. A slow mode runs only twice. */
static double gather_rate(trial *t, lam_gather_mode mode)
{
    lam_error err;
    int64_t bytes;
    if (lam_runtime_gather(t->runtime, &t->pieces, mode, NULL, &bytes, &err) == LAM_ERR_USAGE)
        return 0;
    double seconds[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        const double start = lam_host_seconds();
        if (i >= 2 && seconds[1] > 0.2) {
            seconds[i] = seconds[1];
            continue;
        }
        MUST(lam_runtime_gather(t->runtime, &t->pieces, mode, t->to, &bytes, &err));
        seconds[i] = lam_host_seconds() - start;
    }
    MUST(lam_team_run(t->team, lam_team_lanes(t->team), check_pieces, t, &err));
    return (double)t->starts[t->pieces.count] / median(seconds);
}

static double download_rate(const trial *t)
{
    lam_error err;
    double seconds[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        const double start = lam_host_seconds();
        MUST(lam_runtime_copy(t->to, 0, t->slots, 0, t->total, &err));
        seconds[i] = lam_host_seconds() - start;
    }
    return (double)t->total / median(seconds);
}

static void measure(trial *t, int64_t mean)
{
    t->pieces =
        (lam_pieces){sizeof t->pieces, t->total / mean / 2 * 2, 2 * mean, NULL, 1, &t->slots, (int[]){1}};
    t->starts = must_allocate((t->pieces.count + 1) * (int64_t)sizeof *t->starts);
    lam_runtime_buffer *lengths = make_lengths(t, mean);
    t->pieces.lengths = lengths;
    printf("{\"piece\": %lld, \"download\": %.4g, \"modes\": [", (long long)mean, download_rate(t));
    for (int mode = 0; mode < 4; mode++)
        printf("%.4g%s", gather_rate(t, mode), mode < 3 ? ", " : "]}\n");
    lam_runtime_buffer_destroy(lengths);
    free(t->starts);
}

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: gather BACKEND TOTAL_MIB PIECE_BYTES..."};
    trial t = {.total = argc > 3 ? strtoll(argv[2], NULL, 10) << 20 : 0};
    MUST(t.total > 0 ? LAM_OK : LAM_ERR_USAGE);
    for (int i = 3; i < argc; i++)
        MUST(strtoll(argv[i], NULL, 10) > 0 ? LAM_OK : LAM_ERR_USAGE);
    MUST(lam_runtime_open(argv[1], 0, &t.runtime, &err));
    MUST(lam_team_create(lam_host_threads(), &t.team, &err));
    t.pattern = create(&t, LAM_ON_HOST, PERIOD);
    t.slots = create(&t, LAM_ON_DEVICE, 2 * t.total);
    t.to = create(&t, LAM_ON_HOST, t.total);
    fill_slots(&t);
    for (int i = 3; i < argc; i++)
        measure(&t, strtoll(argv[i], NULL, 10));
    lam_team_destroy(t.team);
    lam_runtime_close(t.runtime);
    return 0;
}
