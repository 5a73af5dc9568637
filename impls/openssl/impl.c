/* OpenSSL's BN_mod_exp_mont_consttime, with the Montgomery context prepared beforehand, or with
 * VARIABLE_TIME its BN_mod_exp_mont. */
#include "bignum.h"

#ifdef VARIABLE_TIME
#define POWER BN_mod_exp_mont
#define FLAGS 0 /* BN_FLG_CONSTTIME on any operand would divert it to the other function. */
#else
#define POWER BN_mod_exp_mont_consttime
#define FLAGS BN_FLG_CONSTTIME
#endif

static size_t context_size(size_t bits) {
    (void)bits;
    return sizeof(lane);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    return lane_prepare(context, modulus, bits, FLAGS);
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    lane *c = context;
    bignum a = view(base, c->bits, FLAGS), p = view(exponent, exponent_bits, FLAGS);
    if (!POWER(c->result, (BIGNUM *)&a, (BIGNUM *)&p, c->modulus, c->temporaries, c->montgomery)) {
        return 1;
    }
    lane_result(c, result);
    return 0;
}

static void release(void *context) {
    lane_release(context);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
