/* Files that several ranks use at once. The functions that take ranks are meetings. */
#ifndef LAM_IO_SHARED_H
#define LAM_IO_SHARED_H

#include "io/scratch.h"
#include "ranks/ranks.h"

/* Makes what other machines write between our own bytes safe from us, and visible to us. */
void lam_share_file(int fd);

/* Forgets which entries an open folder was last seen to have, as another machine has changed them. */
void lam_refresh_folder(int folder);

/* As lam_scratch_open(), but one file for all ranks. Rank 0 must be the last to use it. */
lam_status lam_shared_scratch_open(lam_scratch *scratch, const char *directory, lam_ranks *ranks,
                                   lam_error *err);

/* Fails unless `directory` is the same folder for all ranks. */
lam_status lam_shared_check_folder(const char *directory, lam_ranks *ranks, lam_error *err);

#endif
