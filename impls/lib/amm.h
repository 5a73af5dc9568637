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
    alignas(CACHE_LINE) limb value[PADDED_LIMBS];
    limb negated[PADDED_LIMBS]; /* R - m */
    limb k0;                    /* -1 / m mod 2^64 */
    size_t limbs;               /* n */
    const void *precomputed;    /* for a kernel that needs more than the above */
    limb k1;                    /* the high limb of -1 / m mod 2^128 */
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

/* The same two for Montgomery Multiplication proper (Algorithm 4), which has no half_mul. Its step
 * 7 compares with m instead of R, so operands below m give a result below m. */
extern const amm_kernel mm_portable;
const amm_kernel *mm_kernel_for(size_t n);

/* The kernels for the sizes that have none of their own. */
#if CTEXP_KERNEL_UMULH
extern const amm_kernel amm_umulh, mm_umulh;
#define AMM_ANY_SIZE amm_umulh
#define MM_ANY_SIZE mm_umulh
#else
#define AMM_ANY_SIZE amm_portable
#define MM_ANY_SIZE mm_portable
#endif

/* A generator prints a list of these, and ends it with an entry of 0 limbs. */
typedef struct {
    size_t limbs;
    amm_kernel kernel;
} amm_sized_kernel;

/* Returns the list's kernel for n limbs, or else `any_size`. */
static inline const amm_kernel *amm_find(const amm_sized_kernel *list, size_t n,
                                         const amm_kernel *any_size) {
    while (list->limbs != 0 && list->limbs != n) {
        list++;
    }
    return list->limbs == 0 ? any_size : &list->kernel;
}

#endif
