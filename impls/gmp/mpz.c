/* GMP's mpz_powm_sec, or with VARIABLE_TIME its mpz_powm. Neither has a prepared form. */
#include "adapters/convert.h"

#include <gmp.h>
#include <string.h>

/* mpz_powm needs operands without leading zero limbs. mpz_powm_sec takes their sizes as public and
 * hands them to mpn_sec_powm, which allows such limbs, so it gets the ABI's public lengths. */
#ifdef VARIABLE_TIME
#define POWER mpz_powm
#define LENGTH(limbs, count) trimmed_length(limbs, count)
#else
#define POWER mpz_powm_sec
#define LENGTH(limbs, count) (count)
#endif

typedef struct {
    size_t limbs;
    mpz_t result;
    mp_limb_t modulus[];
} mpz_context;

static size_t context_size(size_t bits) {
    return sizeof(mpz_context) + CTEXP_LIMBS(bits) * sizeof(mp_limb_t);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    mpz_context *c = context;
    c->limbs = CTEXP_LIMBS(bits);
    memcpy(c->modulus, modulus, c->limbs * sizeof *modulus);
    mpz_init2(c->result, bits);
    return 0;
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    mpz_context *c = context;
    const mpz_t b = MPZ_ROINIT_N((mp_limb_t *)base, (int)LENGTH(base, c->limbs));
    const mpz_t e =
        MPZ_ROINIT_N((mp_limb_t *)exponent, (int)LENGTH(exponent, CTEXP_LIMBS(exponent_bits)));
    const mpz_t m = MPZ_ROINIT_N(c->modulus, (int)c->limbs);
    POWER(c->result, b, e, m);
    /* mpz_size would take the absolute value, perhaps with a branch. */
    copy_padded(result, c->result->_mp_d, (size_t)c->result->_mp_size, c->limbs);
    return 0;
}

static void release(void *context) {
    mpz_clear(((mpz_context *)context)->result);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
