/* What ranks say to one another. Every letter goes to the hub, which rank 0 runs, or comes from it, and those
 * between two ranks arrive in the order in which they were sent. */
#ifndef LAM_RANKS_LETTER_H
#define LAM_RANKS_LETTER_H

#include <stdlib.h>
#include <string.h>

#include "core/error.h"

typedef enum lam_letter_kind {
    LAM_LETTER_BEAT, /* either way: the sender is alive. The body names its host */

    /* To the hub. */
    LAM_LETTER_MEET,    /* number: the topic. The body is for `offset` of what all are to know */
    LAM_LETTER_TAKE,    /* asks for the next number */
    LAM_LETTER_POST,    /* number: a lam_news. It is passed on to rank 0 */
    LAM_LETTER_FAIL,    /* number: a status. The body is the message */
    LAM_LETTER_END,     /* a rank's last: it has stopped writing */
    LAM_LETTER_VERDICT, /* rank 0's last. number: the job's status. The body is the message, then the report
                         */

    /* From the hub. */
    LAM_LETTER_MET,      /* the body is all that the ranks brought */
    LAM_LETTER_TAKEN,    /* number: the answer */
    LAM_LETTER_ABANDON,  /* the first failure, with its sender's name at `offset` */
    LAM_LETTER_DESERTED, /* for rank 0: all others have ended, or are lost */
    LAM_LETTER_FAREWELL, /* the verdict, and the hub's last. `offset` is 1 if a rank was lost */
} lam_letter_kind;

/* One thread at a time has a letter. */
typedef struct lam_letter {
    struct lam_letter *next;
    int holders;
    int64_t bytes; /* of the body */

    /* From here on is what travels. */
    int64_t kind, number, offset;
    char body[]; /* followed by a zero, so that it may be read as text */
} lam_letter;

#define LAM_LETTER_HEAD_BYTES ((int64_t)(offsetof(lam_letter, body) - offsetof(lam_letter, kind)))

/* `body` may be NULL for zeros. Gives NULL when out of memory. */
static inline lam_letter *lam_letter_create(lam_letter_kind kind, int64_t number, const void *body,
                                            int64_t bytes)
{
    lam_letter *letter = calloc(1, sizeof *letter + bytes + 1);
    if (letter)
        *letter = (lam_letter){.holders = 1, .bytes = bytes, .kind = kind, .number = number};
    if (letter && body)
        memcpy(letter->body, body, bytes);
    return letter;
}

static inline lam_letter *lam_letter_hold(lam_letter *letter)
{
    letter->holders++;
    return letter;
}

static inline void lam_letter_drop(lam_letter *letter)
{
    if (letter && --letter->holders == 0)
        free(letter);
}

#endif
