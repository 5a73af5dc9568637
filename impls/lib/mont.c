#include "lib/mont.h"

#include "lib/hook.h"

void mont_mul(const mont_ctx *mont, limb *r, const limb *a, const limb *b) {
    mont->kernel->mul(r, a, b, &mont->modulus);
    HOOK(HOOK_MULTIPLY, r, mont->limbs);
}

void mont_sqr(const mont_ctx *mont, limb *r, const limb *a) {
    mont->kernel->sqr(r, a, &mont->modulus);
    HOOK(HOOK_SQUARE, r, mont->limbs);
}

void mont_half_mul(const mont_ctx *mont, limb *r, const limb *a, const limb *b) {
    mont->kernel->half_mul(r, a, b, &mont->modulus);
    HOOK(HOOK_HALF_MULTIPLY, r, mont->limbs);
}

/* Sets r = (r + carry * R) mod m. Requires that sum to be below 2 m. */
static void reduce_once(const mont_ctx *mont, limb *r, limb carry) {
    limbs_reduce_once(r, r, carry, mont->modulus.value, mont->limbs);
}

/* Sets r = 2 r mod m. Requires r < m. */
static void double_reduced(const mont_ctx *mont, limb *r) {
    reduce_once(mont, r, limbs_add(r, r, r, mont->limbs));
}

/* Returns -1 / odd mod 2^64. An odd number is its own inverse to 3 bits, and each of Newton's steps
 * doubles the bits that are right. */
static limb negated_inverse(limb odd) {
    limb inverse = odd;
    for (int right = 3; right < LIMB_BITS; right *= 2) {
        inverse *= 2 - odd * inverse;
    }
    return 0 - inverse;
}

/* Returns k1. The low limb of 1 + k0 m is zero, and k1 m must clear the next. */
static limb next_inverse_limb(const amm_modulus *m) {
    limb high = (limb)((double_limb)m->k0 * m->value[0] >> LIMB_BITS);
    limb second = m->limbs > 1 ? m->value[1] : 0;
    return (high + 1 + m->k0 * second) * m->k0;
}

void mont_init(mont_ctx *mont, const limb *modulus, size_t bits) {
    size_t n = CTEXP_LIMBS(bits);
    mont_init_on(mont, modulus, bits, n, amm_kernel_for(n));
}

void mont_init_on(mont_ctx *mont, const limb *modulus, size_t bits, size_t n,
                  const amm_kernel *kernel) {
    mont_init_partly(mont, modulus, bits, n, kernel);
    mont_power_of_two(mont, mont->r_squared, n * LIMB_BITS);
}

void mont_init_partly(mont_ctx *mont, const limb *modulus, size_t bits, size_t n,
                      const amm_kernel *kernel) {
    mont->limbs = n;
    mont->bits = bits;
    mont->kernel = kernel;
    mont->modulus.limbs = n;
    mont->modulus.k0 = negated_inverse(modulus[0]);
    mont->modulus.precomputed = NULL;
    limbs_extend(mont->modulus.value, n, modulus, CTEXP_LIMBS(bits));
    limbs_negate(mont->modulus.negated, mont->modulus.value, n);
    mont->modulus.k1 = next_inverse_limb(&mont->modulus);

    /* Double 2^(bits - 1), which is below m, up to R: at most 64 times, plus 64 per spare limb. */
    limbs_set(mont->one, n, 0);
    mont->one[(bits - 1) / LIMB_BITS] = (limb)1 << ((bits - 1) % LIMB_BITS);
    for (size_t power = bits - 1; power < n * LIMB_BITS; power++) {
        double_reduced(mont, mont->one);
    }
}

void mont_power_of_two(const mont_ctx *mont, limb *r, size_t k) {
    limb exponent = k;
    limbs_copy(r, mont->one, mont->limbs);
    for (size_t i = limbs_bit_length_var(&exponent, 1); i-- > 0;) {
        mont_sqr(mont, r, r);
        reduce_once(mont, r, 0);
        if (limbs_bit(&exponent, i)) {
            double_reduced(mont, r);
        }
    }
}

void mont_encode(const mont_ctx *mont, limb *r, const limb *a) {
    mont_mul(mont, r, a, mont->r_squared);
}

void mont_decode(const mont_ctx *mont, limb *r, const limb *a) {
    limb unit[PADDED_LIMBS];
    limbs_set(unit, mont->limbs, 1);
    mont_mul(mont, r, a, unit);
    /* The product is at most m. It equals m when a is a non-zero multiple of m, which Gueron's
     * Remark 1 rules out by assuming a prime modulus and a non-zero base. */
    reduce_once(mont, r, 0);
}

void mont_negate_masked(const mont_ctx *mont, limb *r, const limb *a, ct_mask mask) {
    limb negated[PADDED_LIMBS];
    limbs_sub(negated, mont->modulus.value, a, mont->limbs);
    reduce_once(mont, negated, 0);
    ct_select(r, negated, a, mont->limbs, mask);
}
