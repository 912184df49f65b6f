/* Room for data that comes before its turn: memory up to a limit, and beyond that a nameless file. Several
 * threads may use a shelf at once, each with parcels of its own. */
#ifndef LAM_IO_SHELF_H
#define LAM_IO_SHELF_H

#include <pthread.h>

#include "io/file.h"
#include "io/scratch.h"

typedef struct lam_shelf {
    const char *folder; /* for the file */
    _Atomic int64_t spare_bytes;
    pthread_mutex_t lock; /* guards the rest */
    lam_scratch scratch;
    int64_t file_bytes;
} lam_shelf;

typedef struct lam_parcel {
    int64_t bytes;  /* 0 for no parcel */
    char *memory;   /* NULL while it is in the file */
    int64_t offset; /* in the file, or -1 */
} lam_parcel;

void lam_shelf_init(lam_shelf *shelf, int64_t memory_bytes, const char *folder);

/* Parcels that are left need only free() on their `memory`. */
void lam_shelf_release(lam_shelf *shelf);

lam_status lam_shelf_reserve(lam_shelf *shelf, int64_t bytes, lam_parcel *parcel, lam_error *err);

/* `rows` takes the parcel for the file. */
lam_status lam_shelf_write(lam_shelf *shelf, const lam_parcel *parcel, lam_rows rows, const void *from,
                           lam_error *err);

/* Puts a parcel that has been written to its end in `memory`, if it is not there. */
lam_status lam_shelf_fetch(lam_shelf *shelf, lam_parcel *parcel, lam_error *err);

/* Leaves no parcel. */
void lam_shelf_drop(lam_shelf *shelf, lam_parcel *parcel);

#endif
