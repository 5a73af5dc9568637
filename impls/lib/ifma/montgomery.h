/* Montgomery arithmetic modulo an odd N in each lane, with R = 2^(52 n) > 4 N.
 *
 * Operands and results have n digits and are below 2 N, so no product ends with a subtraction. An
 * output may be the same array as an input. Only lengths affect timing and addresses. */
#ifndef CTEXP_LIB_IFMA_MONTGOMERY_H
#define CTEXP_LIB_IFMA_MONTGOMERY_H

#include "lib/ifma/karatsuba.h"

typedef struct {
    alignas(CACHE_LINE) vec modulus[MAX_DIGITS];
    vec inverse[MAX_DIGITS];   /* N' = -1 / N mod R */
    vec one[MAX_DIGITS];       /* R mod N */
    vec r_squared[MAX_DIGITS]; /* R^2 mod N */
    size_t digits;             /* n */
    size_t limbs;              /* of N */
    unsigned levels;           /* of Karatsuba */
    batch52_reduction reduction;
} sliced_mont;

/* Returns n for moduli of `bits` bits, from 2 to BATCH52_MAX_BITS. */
size_t sliced_digits(batch52_product product, size_t bits);

/* Takes LANES odd moduli of exactly `bits` bits. */
VECTOR void sliced_init(sliced_mont *mont, batch52_method method, const limb *moduli, size_t bits);

/* Sets r = (t + q N) / R, which must be exact and below R. t has 2 n digits. r is not t or q. */
VECTOR void sliced_add_multiple(const sliced_mont *mont, vec *r, const vec *t, const vec *q);

/* Sets r = t / R mod N, where t has 2 n digits and is below N R. r is not t. */
VECTOR void sliced_reduce(const sliced_mont *mont, vec *r, const vec *t);

/* Sets r = a b / R mod N. It squares if a and b are the same array. */
VECTOR void sliced_mul(const sliced_mont *mont, vec *r, const vec *a, const vec *b);

/* Sets r = a / R mod N, fully reduced. */
VECTOR void sliced_decode(const sliced_mont *mont, vec *r, const vec *a);

#endif
