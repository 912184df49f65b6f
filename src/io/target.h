/* The place of an output, and the two hidden entries beside it while it is being made:
 *
 *   .NAME.lamella-part      the unfinished file or folder
 *   .NAME.lamella-journal   what of it is done; also the lock that keeps a second run out
 *
 * Only the holder of the lock touches either. The journal is the first to come and the last to go. */
#ifndef LAM_IO_TARGET_H
#define LAM_IO_TARGET_H

#include <limits.h>

#include "io/file.h"
#include "io/tree.h"

typedef struct lam_target {
    const char *name; /* for messages */
    bool is_folder;
    int parent; /* the folder that holds all three */
    char parent_path[PATH_MAX];
    char leaf[NAME_MAX + 1], part_leaf[NAME_MAX + 1], journal_leaf[NAME_MAX + 1];
    bool exists;
    struct stat existing; /* through any link; all zero if that dangles */
    int journal, part;    /* -1 until locked, and until opened */
} lam_target;

/* Finds out whether `path` can be written, and changes nothing. Closing is harmless after a failure. */
lam_status lam_target_find(lam_target *target, const char *path, const char *name, bool is_folder,
                           lam_error *err);

/* The space that an earlier run's unfinished file takes, and that this run will reuse or free. */
int64_t lam_target_leftover_bytes(const lam_target *target);

/* Takes the lock, and opens the journal as the last holder left it. */
lam_status lam_target_lock(lam_target *target, lam_error *err);

/* Opens what the last holder left, if that is there and is what it seems. */
bool lam_target_reopen_part(lam_target *target);

/* Starts an empty file or folder in place of whatever was left. */
lam_status lam_target_create_part(lam_target *target, lam_error *err);

/* Returns once all that was written to the part is on the disk. Gives 0 or an errno value. */
int lam_target_flush(const lam_target *target);

/* Gives the flushed part its name. Unless `may_replace` is set, something else of that name stays, and
 * the call fails. Of a folder that is replaced, the entries that `is_obsolete` rejects move to the new one.
 */
lam_status lam_target_publish(lam_target *target, bool may_replace, lam_obsolete_test *is_obsolete,
                              lam_error *err);

/* Releases the lock. Removes both hidden entries first, unless `keep` is set. */
void lam_target_close(lam_target *target, bool keep);

#endif
