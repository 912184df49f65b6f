/* Puts bytes at offsets in a new file of known length, from many threads, as fast as its file system allows.
 */
#ifndef LAM_IO_STORE_H
#define LAM_IO_STORE_H

#include "io/layout.h"

typedef struct lam_store lam_store;

/* Gives the file its length and starts to reserve its space in the background. `is_lasting` says that it will
 * be flushed, so that writing back early pays. `fd` and `name` must outlive the store. */
lam_status lam_store_create(int fd, const char *name, int64_t bytes, bool is_lasting, lam_store **out,
                            lam_error *err);

/* Likewise for a file of which another process has created the store. */
lam_status lam_store_join(int fd, const char *name, int64_t bytes, bool is_lasting, lam_store **out,
                          lam_error *err);
void lam_store_destroy(lam_store *store);

/* Says that other processes write the file too. */
void lam_store_share(lam_store *store);

/* Waits until all space is reserved, or proves not to be there. */
lam_status lam_store_await_space(lam_store *store, lam_error *err);

lam_status lam_store_put(lam_store *store, lam_rows rows, const void *from, lam_error *err);

/* As lam_sink_write(), for a layout in this machine's byte order. */
lam_status lam_store_put_box(lam_store *store, const lam_layout *layout, lam_box box, const void *voxels,
                             lam_error *err);

#endif
