#include "ops/ct/filter/dft.h"

#include <math.h>
#include <stdlib.h>

#include "ops/ct/geometry.h"

int64_t lam_dft_length(int64_t points)
{
    int64_t length = 1;
    while (length < points)
        length *= 2;
    return length;
}

/* The stage that joins points `span` apart has its roots from index `span` on. */
lam_complex *lam_dft_roots(int64_t length)
{
    lam_complex *roots = calloc(length, sizeof *roots);
    for (int64_t span = 1; roots && span < length; span *= 2)
        for (int64_t i = 0; i < span; i++) {
            const double angle = M_PI * (double)i / (double)span;
            roots[span + i] = (lam_complex){cos(angle), -sin(angle)};
        }
    return roots;
}

void lam_dft_forward(lam_complex *points, int64_t length, const lam_complex *roots)
{
    for (int64_t span = length / 2; span > 0; span /= 2)
        for (lam_complex *run = points; run < points + length; run += 2 * span)
            for (int64_t i = 0; i < span; i++) {
                const lam_complex a = run[i], b = run[span + i];
                run[i] = (lam_complex){a.re + b.re, a.im + b.im};
                run[span + i] = lam_complex_times((lam_complex){a.re - b.re, a.im - b.im}, roots[span + i]);
            }
}

void lam_dft_inverse(lam_complex *points, int64_t length, const lam_complex *roots)
{
    for (int64_t span = 1; span < length; span *= 2)
        for (lam_complex *run = points; run < points + length; run += 2 * span)
            for (int64_t i = 0; i < span; i++) {
                const lam_complex root = {roots[span + i].re, -roots[span + i].im};
                const lam_complex a = run[i], b = lam_complex_times(run[span + i], root);
                run[i] = (lam_complex){a.re + b.re, a.im + b.im};
                run[span + i] = (lam_complex){a.re - b.re, a.im - b.im};
            }
}

int64_t lam_dft_bin(int64_t place, int64_t length)
{
    int64_t bin = 0;
    for (; length > 1; length /= 2, place /= 2)
        bin = 2 * bin + place % 2;
    return bin;
}
