/* Products of numbers of n digits by `levels` of Karatsuba's method (Didier et al., sections 3 and
 * 5.1), from 0, which is the schoolbook, to 2. n is a multiple of TILE 2^levels up to MAX_DIGITS.
 *
 * Every result is in digits. No output may overlap a or b. */
#ifndef CTEXP_LIB_IFMA_KARATSUBA_H
#define CTEXP_LIB_IFMA_KARATSUBA_H

#include "lib/ifma/schoolbook.h"

/* Sets r = a b, by squarings if a and b are the same array. */
VECTOR void karatsuba_mul(vec *r, const vec *a, const vec *b, size_t n, unsigned levels);

/* Sets r = a b + addend mod 2^(104 n). r may not be addend. */
VECTOR void karatsuba_mul_add(vec *r, const vec *a, const vec *b, const vec *addend, size_t n,
                              unsigned levels);

/* Sets r = a b mod 2^(52 n). */
VECTOR void karatsuba_low(vec *r, const vec *a, const vec *b, size_t n, unsigned levels);

/* Sets the n digits r = (a b + addend) / 2^(52 n), which must be exact. r may not be addend. */
VECTOR void karatsuba_truncated(vec *r, const vec *a, const vec *b, const vec *addend, size_t n,
                                unsigned levels);

#endif
