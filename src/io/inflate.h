/* Random access to a gzip or bzip2 file. Neither can seek, so the contents are decompressed into a scratch
 * file, as far as anyone has asked for them. */
#ifndef LAM_IO_INFLATE_H
#define LAM_IO_INFLATE_H

#include "io/file.h"

/* If `file` is compressed, gives it an inflater, and a bound for its length. */
lam_status lam_inflater_attach(lam_file *file, const char *scratch_dir, lam_error *err);
void lam_inflater_destroy(lam_inflater *inflater);

/* Gives a descriptor from which the first `bytes` can be read. Safe in any thread. */
lam_status lam_inflater_reach(lam_inflater *inflater, int64_t bytes, int *fd, lam_error *err);

/* Runs on to the stream's end, where the checksum is. */
lam_status lam_inflater_verify(lam_inflater *inflater, lam_error *err);

#endif
