/* Errors are values: a status, and one line for a person. */
#ifndef LAM_CORE_ERROR_H
#define LAM_CORE_ERROR_H

#include <stdatomic.h>

#include "core/text.h"
#include "lamella/lamella.h"

/* Fills `err`, which may be NULL, and yields `status`. A macro, so that analysers see the value. */
#define lam_fail(err, status, ...) (lam_error_set(err, status, __VA_ARGS__), (lam_status)(status))
#define lam_fail_memory(err, what) lam_fail(err, LAM_ERR_MEMORY, "out of host memory for %s", what)

/* Returns from the calling function if `call` fails. Where there is something to undo, use goto. */
#define LAM_TRY(call)                          \
    do {                                       \
        const lam_status try_status_ = (call); \
        if (try_status_)                       \
            return try_status_;                \
    } while (0)

/* Control characters, as from a hostile file name, become '?', so that the message stays one line. */
void lam_error_set(lam_error *err, lam_status status, const char *format, ...) LAM_PRINTF(3, 4);

/* Puts "CONTEXT: " before the message. */
void lam_error_prefix(lam_error *err, const char *format, ...) LAM_PRINTF(2, 3);

/* LAM_ERR_CANCELLED once `stop`, which may be NULL, is set. */
static inline lam_status lam_check_stop(const atomic_bool *stop, lam_error *err)
{
    return stop && atomic_load(stop) ? lam_fail(err, LAM_ERR_CANCELLED, "cancelled") : LAM_OK;
}

/* Where lines go that a person should see although nothing failed. */
typedef struct lam_notices {
    void (*post)(void *user, const char *text); /* safe to call from any thread; may be NULL */
    void *user;
} lam_notices;

void lam_notice(const lam_notices *notices, const char *format, ...) LAM_PRINTF(2, 3);

#endif
