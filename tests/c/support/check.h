/* cmocka, and what every test wants with it. */
#ifndef LAM_TESTS_CHECK_H
#define LAM_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/error.h"

/* cmocka leaves a failed test by longjmp(), which its header does not tell the analyser. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : __builtin_trap())
#define assert_non_null(pointer) assert_true(pointer)
#endif

/* These two expect a `lam_error err` in scope, and `call` to fill it. */
#define assert_ok(call) check_status(call, &err, LAM_OK, NULL, __FILE__, __LINE__)
#define assert_fails(call, status, words) check_status(call, &err, status, words, __FILE__, __LINE__)

void check_status(lam_status got, const lam_error *err, lam_status want, const char *words, const char *file,
                  int line);

/* A seeded stream of random numbers: any bits, an integer in [lo, hi], a real in [0, 1). */
uint64_t random_bits(uint64_t *state);
int64_t random_between(uint64_t *state, int64_t lo, int64_t hi);
double random_unit(uint64_t *state);

#endif
