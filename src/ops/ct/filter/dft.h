/* Plain Fourier transforms in double, for the small tables and correlations that the host works out. Unlike a
 * library's, their rounding does not depend on the processor. */
#ifndef LAM_OPS_CT_FILTER_DFT_H
#define LAM_OPS_CT_FILTER_DFT_H

#include <stdint.h>

typedef struct lam_complex {
    double re, im;
} lam_complex;

static inline lam_complex lam_complex_times(lam_complex a, lam_complex b)
{
    return (lam_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* The least power of two that is at least `points`. */
int64_t lam_dft_length(int64_t points);

/* What transforms of up to `length` points need; release it with free(). NULL when out of memory. */
lam_complex *lam_dft_roots(int64_t length);

/* In place, and not normalised. The bins are in bit-reversed order, which a convolution does not mind. */
void lam_dft_forward(lam_complex *points, int64_t length, const lam_complex *roots);
void lam_dft_inverse(lam_complex *points, int64_t length, const lam_complex *roots);

/* The bin at this place, and equally the place of this bin. */
int64_t lam_dft_bin(int64_t place, int64_t length);

#endif
