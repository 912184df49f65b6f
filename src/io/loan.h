/* An array that stands in for a file. While it is on loan it has a name, such as "<gain array>", by which
 * lam_source_open() and the readers of numbers find it, so that whatever takes a file takes an array too. */
#ifndef LAM_IO_LOAN_H
#define LAM_IO_LOAN_H

#include "io/source.h"

typedef struct lam_loan {
    char name[64]; /* no other loan in the process has it */
    lam_array array;
    void *copy;         /* of the elements, if the loan owns them */
    lam_source *source; /* borrowed, where the array cannot be read as it lies */
    struct lam_loan *next;
} lam_loan;

/* `array` has been accepted, and `role` is a word such as "gain". */
lam_status lam_loan_start(const char *role, const lam_array *array, lam_loan **out, lam_error *err);
void lam_loan_end(lam_loan *loan);

/* NULL if `name` is no loan's. */
const lam_loan *lam_loan_find(const char *name);

#endif
