/* The kernels: word-by-word Almost Montgomery Multiplication (Gueron, Efficient Software
 * Implementations of Modular Exponentiation, Algorithm 5). Implementations reach them through
 * mont.h, which states their contracts. Every kernel returns the same limbs for the same input. */
#ifndef CTEXP_LIB_AMM_H
#define CTEXP_LIB_AMM_H

#include "lib/limbs.h"

/* Limbs in the short operand of a half-size multiplication. */
#define HALF_LIMBS(n) (((n) + 1) / 2)

/* An odd modulus m of n limbs. R is 2^(64 n). */
typedef struct {
    _Alignas(CACHE_LINE) limb value[MAX_LIMBS];
    limb negated[MAX_LIMBS]; /* R - m */
    limb k0;                 /* -1 / m mod 2^64 */
    size_t limbs;            /* n */
} amm_modulus;

typedef void amm_mul_fn(limb *r, const limb *a, const limb *b, const amm_modulus *m);
typedef void amm_sqr_fn(limb *r, const limb *a, const amm_modulus *m);

typedef struct {
    amm_mul_fn *mul;
    amm_sqr_fn *sqr;
    amm_mul_fn *half_mul;
} amm_kernel;

/* C, for any n. */
extern const amm_kernel amm_portable;

/* Returns the fastest kernel of this build for moduli of n limbs. */
const amm_kernel *amm_kernel_for(size_t n);

#endif
