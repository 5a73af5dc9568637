/* The baseline of Tables 6 and 7: Montgomery arithmetic on GMP's mpn functions, one lane.
 *
 * Only the kernels are worth timing. modexp is a plain square-and-multiply that exists so that
 * `check` exercises them. */
#include <gmp.h>

#include "lib/limbs.h"

typedef struct {
    mp_size_t n;
    mp_limb_t k0; /* -1 / m mod 2^64 */
    mp_limb_t modulus[MAX_LIMBS], r_squared[MAX_LIMBS], working[MAX_LIMBS];
    mp_limb_t product[2 * MAX_LIMBS + 1];
} gmp_mont;

/* Sets r = product / R mod m, fully reduced. Each row's carry waits in the limb that it cleared. */
static void reduce(gmp_mont *c, mp_limb_t *r) {
    mp_limb_t *t = c->product;
    for (mp_size_t i = 0; i < c->n; i++) {
        t[i] = mpn_addmul_1(t + i, c->modulus, c->n, t[i] * c->k0);
    }
    if (mpn_add_n(r, t + c->n, t, c->n) || mpn_cmp(r, c->modulus, c->n) >= 0) {
        mpn_sub_n(r, r, c->modulus, c->n);
    }
}

static void multiply(gmp_mont *c, mp_limb_t *r, const mp_limb_t *a, const mp_limb_t *b) {
    mpn_mul_n(c->product, a, b, c->n);
    reduce(c, r);
}

static void run_product(void *context) {
    gmp_mont *c = context;
    mpn_mul_n(c->product, c->working, c->r_squared, c->n);
}

static void run_square(void *context) {
    gmp_mont *c = context;
    mpn_sqr(c->product, c->working, c->n);
}

static void run_mul(void *context) {
    gmp_mont *c = context;
    multiply(c, c->working, c->working, c->r_squared);
}

static void run_sqr(void *context) {
    gmp_mont *c = context;
    run_square(c);
    reduce(c, c->working);
}

static size_t context_size(size_t bits) {
    return bits <= CTEXP_MAX_BITS ? sizeof(gmp_mont) : 0;
}

static int prepare(void *context, const limb *modulus, size_t bits) {
    gmp_mont *c = context;
    mp_limb_t quotient[MAX_LIMBS + 2];
    c->n = (mp_size_t)CTEXP_LIMBS(bits);
    mpn_copyi(c->modulus, modulus, c->n);
    for (c->k0 = 1; c->k0 * modulus[0] + 1 != 0;) {
        c->k0 *= 2 + c->k0 * modulus[0];
    }
    c->product[2 * c->n] = 1;
    mpn_tdiv_qr(quotient, c->r_squared, 0, c->product, 2 * c->n + 1, c->modulus, c->n);
    return 0;
}

static int modexp(void *context, limb *result, const limb *base, const limb *exponent,
                  size_t exponent_bits) {
    gmp_mont *c = context;
    mp_limb_t one[MAX_LIMBS] = {1}, factor[MAX_LIMBS];
    multiply(c, factor, base, c->r_squared);
    multiply(c, c->working, one, c->r_squared);
    while (exponent_bits-- > 0) {
        run_sqr(c);
        if (limbs_bit(exponent, exponent_bits)) {
            multiply(c, c->working, c->working, factor);
        }
    }
    multiply(c, result, c->working, one);
    return 0;
}

static const ctexp_kernel kernels[] = {
    {"product", run_product}, {"square", run_square}, {"mul", run_mul}, {"sqr", run_sqr}, {0},
};

const ctexp_impl ctexp_implementation = {
    CTEXP_ABI_VERSION, 1, context_size, prepare, modexp, NULL, kernels,
};
