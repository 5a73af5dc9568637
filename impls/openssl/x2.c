/* OpenSSL's BN_mod_exp_mont_consttime_x2: the two halves of an RSA-CRT operation in one call. */
#include "bignum.h"

static size_t context_size(size_t bits) {
    (void)bits;
    return 2 * sizeof(lane);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    lane *c = context;
    return lane_prepare(&c[0], modulus, bits, BN_FLG_CONSTTIME) ||
           lane_prepare(&c[1], modulus + CTEXP_LIMBS(bits), bits, BN_FLG_CONSTTIME);
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    lane *c = context;
    size_t limbs = CTEXP_LIMBS(c->bits);
    bignum a[2], p[2];
    for (size_t i = 0; i < 2; i++) {
        a[i] = view(base + i * limbs, c->bits, BN_FLG_CONSTTIME);
        p[i] = view(exponent + i * CTEXP_LIMBS(exponent_bits), exponent_bits, BN_FLG_CONSTTIME);
    }
    if (!BN_mod_exp_mont_consttime_x2(c[0].result, (BIGNUM *)&a[0], (BIGNUM *)&p[0], c[0].modulus,
                                      c[0].montgomery, c[1].result, (BIGNUM *)&a[1],
                                      (BIGNUM *)&p[1], c[1].modulus, c[1].montgomery,
                                      c->temporaries)) {
        return 1;
    }
    lane_result(&c[0], result);
    lane_result(&c[1], result + limbs);
    return 0;
}

static void release(void *context) {
    lane *c = context;
    lane_release(&c[0]);
    lane_release(&c[1]);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 2,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
