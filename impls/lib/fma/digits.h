/* Conversion between limbs and one lane of a number of kernel.h. It is exact under any MXCSR, and
 * only lengths affect timing and addresses. */
#ifndef CTEXP_LIB_FMA_DIGITS_H
#define CTEXP_LIB_FMA_DIGITS_H

#include "lib/fma/kernel.h"

/* Sets the lane to a mod R, with digits from -B / 2 to B / 2 - 1. That is a itself if a < R / 4. */
void digits_fma_from_limbs(const fma_kernel *kernel, double *number, size_t lane, const limb *a,
                           size_t n);

/* Sets r to the lane mod 2^(64 n), and returns 1 if the lane is negative and 0 otherwise. Requires
 * its magnitude to be below R. */
limb digits_fma_to_limbs(const fma_kernel *kernel, limb *r, size_t n, const double *number,
                         size_t lane);

#endif
