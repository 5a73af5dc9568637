/* Two Montgomery multiplications by one common multiplicand, which share their reductions: the
 * "CM" of Negre and Plantard's Table IV. They take 3 n^2 + 4 n + 3 word multiplications together,
 * where a multiplication and a squaring take 3.5 n^2 + 2.5 n. */
#ifndef CTEXP_LIB_COMBINED_H
#define CTEXP_LIB_COMBINED_H

#include "lib/mont.h"

/* Sets ab = a * b / (2^64 R) mod m and ac = a * c / (2^64 R) mod m: the divisor has one limb more
 * than mont_mul's. Numbers are almost reduced as in mont.h. ab and ac are distinct, and either may
 * be the same array as any input. Only the length of m affects timing and addresses. */
void combined_mul(const mont_ctx *mont, limb *ab, limb *ac, const limb *a, const limb *b,
                  const limb *c);

#endif
