/* Converts one slice of a number of kernel.h from and to limbs. Only lengths affect timing and
 * addresses. Every pointer to digits or constants is to that slice's first limb. */
#ifndef CTEXP_LIB_MADD52_DIGITS_H
#define CTEXP_LIB_MADD52_DIGITS_H

#include "lib/madd52/kernel.h"

/* Sets the digits to a, which has n limbs and is below R. */
void madd52_from_limbs(const madd52_kernel *kernel, limb *digits, const limb *a, size_t n);

/* Sets the n limbs of r to the digits' value mod 2^(64 n). */
void madd52_to_limbs(const madd52_kernel *kernel, limb *r, size_t n, const limb *digits);

/* Sets the constants of `reduce`, which were zero, for m of n limbs and k0 = -1 / m mod 2^64. */
void madd52_set_constants(const madd52_kernel *kernel, limb *constants, const limb *m, size_t n,
                          limb k0);

#endif
