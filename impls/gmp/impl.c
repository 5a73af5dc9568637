/* GMP's mpn_sec_powm. It has no prepared form, so each call redoes the work on the modulus. */
#include "ctexp.h"

#include <gmp.h>
#include <string.h>

typedef struct {
    mp_size_t limbs;
    mp_limb_t modulus_then_scratch[];
} gmp_context;

static size_t context_size(size_t bits) {
    mp_size_t limbs = (mp_size_t)CTEXP_LIMBS(bits);
    mp_size_t scratch = mpn_sec_powm_itch(limbs, (mp_bitcnt_t)2 * CTEXP_MAX_BITS, limbs);
    return sizeof(gmp_context) + (size_t)(limbs + scratch) * sizeof(mp_limb_t);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    gmp_context *c = context;
    c->limbs = (mp_size_t)CTEXP_LIMBS(bits);
    memcpy(c->modulus_then_scratch, modulus, CTEXP_LIMBS(bits) * sizeof *modulus);
    return 0;
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    gmp_context *c = context;
    mpn_sec_powm(result, base, c->limbs, exponent, exponent_bits, c->modulus_then_scratch, c->limbs,
                 c->modulus_then_scratch + c->limbs);
    return 0;
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
};
