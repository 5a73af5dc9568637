/* Schoolbook products of numbers of n digits, where n is a multiple of TILE up to MAX_DIGITS.
 *
 * A product has 2 n columns. Column k sums the low halves of a[i] b[j] for i + j = k and the high
 * halves for i + j = k - 1, so it is below 2 n 2^52. No output may overlap a or b. */
#ifndef CTEXP_LIB_IFMA_SCHOOLBOOK_H
#define CTEXP_LIB_IFMA_SCHOOLBOOK_H

#include "lib/ifma/digits.h"

/* Digits on each side of a block of products that is held in registers. */
#define TILE 5

/* The symbol names the back end, for profiles and for the build's record of its kernels. */
#define SCHOOLBOOK_SYMBOL(name) __asm__("schoolbook_" BACK_END "_" #name)

typedef enum { AS_COLUMNS, AS_DIGITS } product_form;

/* Sets r = a b + addend: B_mul (Algorithm 1) if addend is NULL, else B_fma. r may be addend. */
VECTOR void schoolbook_mul(vec *r, const vec *a, const vec *b, const vec *addend, size_t n,
                           product_form form) SCHOOLBOOK_SYMBOL(mul);

/* Sets r = a^2: B_square (Algorithm 2). */
VECTOR void schoolbook_sqr(vec *r, const vec *a, size_t n, product_form form)
    SCHOOLBOOK_SYMBOL(sqr);

/* Sets r to the low n columns of a b. */
VECTOR void schoolbook_low(vec *r, const vec *a, const vec *b, size_t n, product_form form)
    SCHOOLBOOK_SYMBOL(low);

/* Sets r to the high n columns of a b, and *edge to column n - 1. */
VECTOR void schoolbook_high(vec *r, vec *edge, const vec *a, const vec *b, size_t n)
    SCHOOLBOOK_SYMBOL(high);

/* Sets the n digits r = (a b + addend) / 2^(52 n), which must be exact: the truncated B_fma. */
VECTOR void schoolbook_truncated(vec *r, const vec *a, const vec *b, const vec *addend, size_t n)
    SCHOOLBOOK_SYMBOL(truncated);

#endif
