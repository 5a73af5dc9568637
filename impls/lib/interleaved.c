#include "lib/interleaved.h"

/* Sets S = (A * B + Q * N) / 2^(64 p), which is below N + B, and returns the bit above its p limbs.
 * S is neither A nor B. It is not inlined, so that every ending times the same instructions. */
__attribute__((noinline)) static limb multiply(limb *restrict s, const limb *a, const limb *b,
                                               const amm_modulus *m) {
    size_t p = m->limbs;
    limb top = 0;
    limbs_set(s, p, 0);
    for (size_t i = 0; i < p; i++) {
        /* The two products have a carry each: together they would not fit in two limbs. */
        double_limb with_b = (double_limb)a[i] * b[0] + s[0];
        limb q = (limb)with_b * m->k0;
        double_limb with_n = (double_limb)q * m->value[0] + (limb)with_b;
        for (size_t j = 1; j < p; j++) {
            with_b = (double_limb)a[i] * b[j] + s[j] + (limb)(with_b >> LIMB_BITS);
            with_n = (double_limb)q * m->value[j] + (limb)with_b + (limb)(with_n >> LIMB_BITS);
            s[j - 1] = (limb)with_n;
        }
        double_limb highest = (with_b >> LIMB_BITS) + (with_n >> LIMB_BITS) + top;
        s[p - 1] = (limb)highest;
        top = (limb)(highest >> LIMB_BITS);
    }
    return top;
}

static void no_subtraction_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    limb s[PADDED_LIMBS];
    multiply(s, a, b, m);
    limbs_copy(r, s, m->limbs);
}

static void always_subtract_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    limb s[PADDED_LIMBS];
    limb top = multiply(s, a, b, m);
    limb borrow = limbs_sub(r, s, m->value, m->limbs);
    ct_select(r, s, r, m->limbs, ct_mask_from_bit(borrow & ~top));
}

/* Returns whether a < b, from the highest limb in which they differ. */
static int less_var(const limb *a, const limb *b, size_t n) {
    size_t i = n - 1;
    while (i > 0 && a[i] == b[i]) {
        i--;
    }
    return a[i] < b[i];
}

static void conditional_subtract_mul_var(limb *r, const limb *a, const limb *b,
                                         const amm_modulus *m) {
    limb s[PADDED_LIMBS];
    limb top = multiply(s, a, b, m);
    if (top || !less_var(s, m->value, m->limbs)) {
        limbs_sub(r, s, m->value, m->limbs);
    } else {
        limbs_copy(r, s, m->limbs);
    }
}

static void no_subtraction_sqr(limb *r, const limb *a, const amm_modulus *m) {
    no_subtraction_mul(r, a, a, m);
}

static void always_subtract_sqr(limb *r, const limb *a, const amm_modulus *m) {
    always_subtract_mul(r, a, a, m);
}

static void conditional_subtract_sqr_var(limb *r, const limb *a, const amm_modulus *m) {
    conditional_subtract_mul_var(r, a, a, m);
}

const amm_kernel interleaved_no_subtraction = {no_subtraction_mul, no_subtraction_sqr, NULL};
const amm_kernel interleaved_always_subtract = {always_subtract_mul, always_subtract_sqr, NULL};
const amm_kernel interleaved_conditional_subtract_var = {conditional_subtract_mul_var,
                                                         conditional_subtract_sqr_var, NULL};
