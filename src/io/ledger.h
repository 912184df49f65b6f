/* Records of unfinished things, by number, for many threads at once. It takes memory only for those that are
 * open, so it serves for the chunks of a volume of any size. */
#ifndef LAM_IO_LEDGER_H
#define LAM_IO_LEDGER_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LAM_LEDGER_PAGES 251 /* a prime, so that neighbours along any axis seldom share a lock */

typedef struct lam_ledger {
    struct lam_ledger_page {
        pthread_mutex_t lock;
        void *tree;
    } pages[LAM_LEDGER_PAGES];
} lam_ledger;

/* Each record's struct starts with this one. */
typedef struct lam_record {
    int64_t key;
} lam_record;

void lam_ledger_init(lam_ledger *ledger);

/* `release` frees each record that is left, with all that it holds. */
void lam_ledger_release(lam_ledger *ledger, void (*release)(void *record));

/* Locks the record, which starts as `bytes` of zeros. NULL when out of memory. A thread may hold only one. */
void *lam_ledger_open(lam_ledger *ledger, int64_t key, size_t bytes);

/* Unlocks the record, and with `is_finished` frees it. */
void lam_ledger_close(lam_ledger *ledger, lam_record *record, bool is_finished);

/* Once no thread uses it. */
bool lam_ledger_is_empty(const lam_ledger *ledger);

#endif
