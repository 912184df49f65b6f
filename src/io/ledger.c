#include "io/ledger.h"

#include <search.h>
#include <stdlib.h>

static int compare(const void *first, const void *second)
{
    const lam_record *a = first, *b = second;
    return (a->key > b->key) - (a->key < b->key);
}

void lam_ledger_init(lam_ledger *ledger)
{
    for (int i = 0; i < LAM_LEDGER_PAGES; i++)
        ledger->pages[i] = (struct lam_ledger_page){PTHREAD_MUTEX_INITIALIZER, NULL};
}

void lam_ledger_release(lam_ledger *ledger, void (*release)(void *record))
{
    for (int i = 0; i < LAM_LEDGER_PAGES; i++) {
        tdestroy(ledger->pages[i].tree, release);
        pthread_mutex_destroy(&ledger->pages[i].lock);
    }
}

void *lam_ledger_open(lam_ledger *ledger, int64_t key, size_t bytes)
{
    struct lam_ledger_page *page = &ledger->pages[key % LAM_LEDGER_PAGES];
    pthread_mutex_lock(&page->lock);
    void **found = tfind(&(lam_record){key}, &page->tree, compare);
    if (found)
        return *found;

    lam_record *record = calloc(1, bytes);
    if (record) {
        record->key = key;
        if (tsearch(record, &page->tree, compare))
            return record;
    }
    free(record);
    pthread_mutex_unlock(&page->lock);
    return NULL;
}

void lam_ledger_close(lam_ledger *ledger, lam_record *record, bool is_finished)
{
    struct lam_ledger_page *page = &ledger->pages[record->key % LAM_LEDGER_PAGES];
    if (is_finished) {
        tdelete(record, &page->tree, compare);
        free(record);
    }
    pthread_mutex_unlock(&page->lock);
}

bool lam_ledger_is_empty(const lam_ledger *ledger)
{
    for (int i = 0; i < LAM_LEDGER_PAGES; i++)
        if (ledger->pages[i].tree)
            return false;
    return true;
}
