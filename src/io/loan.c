#include "io/loan.h"

#include <stdlib.h>
#include <string.h>

#include "core/fork.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
LAM_HOLD_OVER_FORK(lock)
static lam_loan *loans;

static lam_loan **link_to(const char *name)
{
    lam_loan **link = &loans;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

lam_status lam_loan_start(const char *role, const lam_array *array, lam_loan **out, lam_error *err)
{
    lam_loan *loan = *out = malloc(sizeof *loan);
    if (!loan)
        return lam_fail_memory(err, "an array");
    *loan = (lam_loan){.array = *array};
    lam_format(loan->name, sizeof loan->name, "<%s array>", role);
    pthread_mutex_lock(&lock);
    for (int number = 2; *link_to(loan->name); number++)
        lam_format(loan->name, sizeof loan->name, "<%s array %d>", role, number);
    *link_to(loan->name) = loan;
    pthread_mutex_unlock(&lock);
    return LAM_OK;
}

void lam_loan_end(lam_loan *loan)
{
    if (!loan)
        return;
    pthread_mutex_lock(&lock);
    *link_to(loan->name) = loan->next;
    pthread_mutex_unlock(&lock);
    free(loan->copy);
    free(loan);
}

const lam_loan *lam_loan_find(const char *name)
{
    pthread_mutex_lock(&lock);
    const lam_loan *loan = *link_to(name);
    pthread_mutex_unlock(&lock);
    return loan;
}
