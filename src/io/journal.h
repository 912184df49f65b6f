/* The record of which boxes of an unfinished output are safely on the disk. */
#ifndef LAM_IO_JOURNAL_H
#define LAM_IO_JOURNAL_H

#include "core/volume.h"
#include "ranks/ranks.h"

/* Hashes of all that must be the same for a run to take over another's work. */
typedef struct lam_journal_key {
    uint64_t input, recipe, volume;
} lam_journal_key;

typedef struct lam_box_list {
    lam_box *boxes; /* release with free() */
    int64_t count;
} lam_box_list;

/* Reads the journal of a volume of `size`. Returns NULL, or else why it is of no use, with `held` empty. */
const char *lam_journal_load(int fd, const lam_journal_key *key, const int64_t size[3], lam_box_list *held);

/* How many of the box's first planes the list's boxes cover between them. */
int64_t lam_box_list_planes_covered(const lam_box_list *list, lam_box box);

/* The most of `box` that any one of them covers. */
lam_box lam_box_list_largest_in(const lam_box_list *list, lam_box box);

/* Puts the output's data on the disk. Returns 0 or an errno value. */
typedef int lam_flusher(void *user);

typedef struct lam_journal lam_journal;

/* Goes on with a journal that was loaded, or with `is_fresh` empties it, and from then on makes a checkpoint
 * about once a second: it calls `flush`, and then records the boxes that were marked before that. */
lam_status lam_journal_start(int fd, const char *name, const lam_journal_key *key, bool is_fresh,
                             lam_flusher *flush, void *user, lam_journal **out, lam_error *err);

/* For a rank other than 0, which has no journal of its own: its checkpoints post the boxes to rank 0. That
 * one's journal is to listen, and records them with its own. */
lam_status lam_journal_start_relay(lam_ranks *ranks, const char *name, lam_flusher *flush, void *user,
                                   lam_journal **out, lam_error *err);
void lam_journal_listen(lam_journal *journal, lam_ranks *ranks);

/* Fails if a checkpoint could not flush. Safe in any thread. */
lam_status lam_journal_mark(lam_journal *journal, lam_box box, lam_error *err);

/* Ends the checkpoints. Fails if one could not flush: the system reports lost data only once. */
lam_status lam_journal_stop(lam_journal *journal, lam_error *err);

/* With `keep`, makes a last checkpoint, and returns whether the journal records any box. */
bool lam_journal_close(lam_journal *journal, bool keep);

#endif
