#include "support/check.h"

#include <string.h>

void check_status(lam_status got, const lam_error *err, lam_status want, const char *words, const char *file,
                  int line)
{
    if (got == want && (!words || strstr(err->message, words)))
        return;
    print_error("wanted status %d \"%s\", got %d \"%s\"\n", want, words ? words : "", got,
                got ? err->message : "");
    _fail(file, line);
}

/* SplitMix64 (Steele, Lea and Flood, 2014). */
uint64_t random_bits(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

int64_t random_between(uint64_t *state, int64_t lo, int64_t hi)
{
    return lo + (int64_t)(random_bits(state) % (uint64_t)(hi - lo + 1));
}

double random_unit(uint64_t *state)
{
    return (double)(random_bits(state) >> 11) * 0x1p-53;
}
