/* The resume journal: any bytes as a journal, and any boxes against a map of the voxels that they cover. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "input.h"
#include "io/journal.h"

enum {
    SIDE = 8
};

static const lam_journal_key key = {1, 2, 3};
static const int64_t size[3] = {SIDE, SIDE, SIDE};

static int flush_nothing(void *user)
{
    (void)user;
    return 0;
}

/* Gives the number of planes held, or -1 for a journal that is refused. */
static int64_t load(int fd)
{
    lam_box_list held;
    const bool is_refused = lam_journal_load(fd, &key, size, &held) != NULL;
    assert(is_refused == (held.count == 0));
    const int64_t planes = lam_box_list_planes_covered(&held, lam_box_of(size));
    free(held.boxes);
    return is_refused ? -1 : planes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    lam_file file = input_file(data, bytes);
    load(file.fd);

    lam_journal *journal;
    if (lam_journal_start(file.fd, file.name, &key, true, flush_nothing, NULL, &journal, NULL))
        abort();
    bool is_marked[SIDE * SIDE * SIDE] = {0};
    for (size_t at = 0; at + 6 <= bytes; at += 6) {
        lam_box box;
        for (int axis = 0; axis < 3; axis++) {
            box.lo[axis] = data[at + axis] % SIDE;
            box.hi[axis] = box.lo[axis] + 1 + data[at + 3 + axis] % (SIDE - box.lo[axis]);
        }
        lam_journal_mark(journal, box, NULL);
        for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z]; z++)
            for (int64_t y = box.lo[LAM_Y]; y < box.hi[LAM_Y]; y++)
                memset(is_marked + (z * SIDE + y) * SIDE + box.lo[LAM_X], true, lam_box_extent(box, LAM_X));
    }
    const bool has_progress = lam_journal_close(journal, true);
    const bool *gap = memchr(is_marked, false, sizeof is_marked);
    const int64_t planes = load(file.fd);
    assert(planes == (!has_progress ? -1 : gap ? (gap - is_marked) / (SIDE * SIDE) : SIDE));

    /* A sound header, and then anything. */
    if (lam_write_fully(file.fd, 88, (int64_t)bytes, data) == 0)
        load(file.fd);
    lam_file_close(&file);
    return 0;
}
