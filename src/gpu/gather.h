/* Gather: brings pieces of varying length, which lie in worst-case slots on the device, to the host as one
 * flat run of bytes. That is column after column, each with its pieces in order, and no padding anywhere.
 *
 *   lam_gather_measure   enqueues the sum of the lengths, and its way to the host
 *   lam_gather_pack      enqueues mode 3's kernel; the slots are free once it has ended
 *   lam_gather_total     reads the sum, once the measuring has ended
 *   lam_gather_fetch     brings any range of the flat bytes to pinned memory, from any number of threads
 *
 * All memory is the caller's, so nothing here allocates. Modes 0 to 2 read the slots until the last fetch has
 * ended. For mode 3 take them as volatile pool memory, and drop that after an event that follows the packing.
 */
#ifndef LAM_GPU_GATHER_H
#define LAM_GPU_GATHER_H

#include "gpu/device.h"
#include "lamella/runtime.h"

typedef struct lam_gather {
    lam_gather_mode mode; /* as lam_gather_choose() gave it */
    int64_t pieces;       /* may be 0 */
    int64_t slot;         /* elements; piece i starts at element i * slot of each column */
    lam_span lengths;     /* device: a uint32_t count of elements for each piece, aligned to 4 */
    int column_count;
    struct lam_column {
        lam_span slots; /* device, at any alignment */
        int64_t element_bytes;
    } columns[LAM_MAX_COLUMNS];

    /* Workspace, on the device and pinned: lam_gather_table_bytes() each, aligned to 8. */
    lam_span table, host_table;
    lam_span packed; /* mode 3: device memory for the flat bytes; not needed before lam_gather_pack() */
} lam_gather;

/* What one thread fetches with. */
typedef struct lam_gather_lane {
    lam_queue *queue;
    lam_event *done;
    lam_deadline deadline;
    lam_span bounce; /* mode 1: pinned, of any size; each time it is full costs a copy and a wait */
} lam_gather_lane;

/* Settles LAM_GATHER_AUTO. A mode that the device cannot run is LAM_ERR_USAGE, with those that it can. */
lam_status lam_gather_choose(const lam_device_info *device, lam_gather_mode wanted, lam_gather_mode *mode,
                             lam_error *err);

/* Loads the kernels now, not at their first use. */
lam_status lam_gather_load(lam_device *device, lam_error *err);

int64_t lam_gather_table_bytes(int64_t pieces);

/* Enqueue this after the work that writes the lengths. */
lam_status lam_gather_measure(const lam_gather *gather, lam_queue *queue, lam_error *err);

/* Does nothing in modes 0 to 2. Enqueue it after the measuring: at once, with `packed` as large as the slots,
 * or when the total is known, with just that much. It never writes past `packed`; a fetch from there fails.
 */
lam_status lam_gather_pack(const lam_gather *gather, lam_queue *queue, lam_error *err);

/* The same for a range of the flat bytes, which can then be fetched while the rest is packed. */
lam_status lam_gather_pack_part(const lam_gather *gather, lam_queue *queue, int64_t offset, int64_t bytes,
                                lam_error *err);

/* The size of the flat result. A length beyond its slot is LAM_ERR_DATA and names the first such piece;
 * the kernels have cut it to its slot. */
lam_status lam_gather_total(const lam_gather *gather, int64_t *bytes, lam_error *err);

/* After lam_gather_total(): `pieces` + 1 sums. Piece i holds elements starts[i] to starts[i + 1] of its
 * column. */
const int64_t *lam_gather_starts(const lam_gather *gather);

/* After lam_gather_total(), and with the lane's queue ordered after the packing: fills the pinned span `to`
 * with the flat bytes from `offset` on. They are there when `lane->done` has passed. Only mode 1 waits. */
lam_status lam_gather_fetch(const lam_gather *gather, const lam_gather_lane *lane, int64_t offset,
                            lam_span to, lam_error *err);

#endif
