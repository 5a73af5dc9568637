/* Two-step folding (Gueron, Efficient Software Implementations of Modular Exponentiation,
 * Algorithm 6): an Almost Montgomery Multiplication on n = 4 s limbs that divides by 2^(64 s).
 *
 * Three carries, which depend on the operands and the modulus, pick an offset within each cache
 * line of Tab. Nothing else that is secret affects timing or addresses. */
#ifndef CTEXP_LIB_FOLDING_H
#define CTEXP_LIB_FOLDING_H

#include "lib/mont.h"

/* n for a modulus of that many bits. */
#define FOLDING_LIMBS(bits) ((CTEXP_LIMBS(bits) + 3) / 4 * 4)

#define FOLDING_TAB_ENTRIES 8

typedef struct {
    alignas(CACHE_LINE) limb m1[MAX_LIMBS];   /* 2^(64 * 6 s) mod m */
    limb m2[MAX_LIMBS];                       /* 2^(64 * 5 s) mod m */
    limb tab[MAX_LIMBS][FOLDING_TAB_ENTRIES]; /* a cache line holds one limb of every entry */
    mont_ctx word_by_word;                    /* the context as it was before folding_init */
} folding_constants;

/* Turns a context of n = 4 s limbs on amm_kernel_for(n) into one that folds, and that reads
 * `constants` from then on. The contracts of mont.h then change: a product is divided by
 * 2^(64 s), and is below 2^(64 n) but not always below 2 m. Use only mont_mul, mont_sqr,
 * mont_encode and mont_decode. The last reduces fully only if m has all 64 n bits (Remark 3), so
 * call folding_finish after it. */
void folding_init(mont_ctx *mont, folding_constants *constants);

/* Reduces what mont_decode returned below m, which is no work for a modulus of 64 n bits. */
void folding_finish(const mont_ctx *mont, limb *r);

#endif
