/* Conversion between limbs and one lane of a number of kernel.h. It is exact under any MXCSR, and
 * only lengths affect timing and addresses. */
#ifndef CTEXP_LIB_FMA_DIGITS_H
#define CTEXP_LIB_FMA_DIGITS_H

#include "lib/fma/kernel.h"

/* Sets the lane to a, which has n limbs, modulo B^digits, with digits from -B / 2 to B / 2 - 1.
 * That is a itself if a < B^digits / 4. */
void digits_fma_from_limbs(const fma_kernel *kernel, fma_digit *number, size_t lane, const limb *a,
                           size_t n);

/* Sets the n limbs of r to the lane's value, in two's complement. Requires the magnitude of that
 * value to be below B^digits. */
void digits_fma_to_limbs(const fma_kernel *kernel, limb *r, size_t n, const fma_digit *number,
                         size_t lane);

#endif
