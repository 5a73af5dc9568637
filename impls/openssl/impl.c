/* OpenSSL's BN_mod_exp_mont_consttime, with the Montgomery context prepared beforehand. */
#include "ctexp.h"

#include <openssl/bn.h>
#include <string.h>

/* The layout of a BIGNUM, unchanged since OpenSSL 0.9 and verified by prepare. The public
 * conversions trim leading zeros a byte at a time. That would add leaks and time that belong to
 * this adapter and not to the function under test, so numbers are passed in place. */
typedef struct {
    const BN_ULONG *limbs;
    int used, capacity, negative, flags;
} bignum;

typedef struct {
    size_t bits;
    BN_CTX *temporaries;
    BN_MONT_CTX *montgomery;
    BIGNUM *modulus, *result;
} openssl_context;

static bignum view(const ctexp_limb *limbs, size_t bits) {
    int count = (int)CTEXP_LIMBS(bits);
    return (bignum){limbs, count, count, 0, BN_FLG_STATIC_DATA | BN_FLG_CONSTTIME};
}

static int layout_is_as_expected(BIGNUM *probe) {
    const bignum *fields = (const bignum *)probe;
    int ready = BN_set_bit(probe, 65);
    BN_set_flags(probe, BN_FLG_CONSTTIME);
    return ready && fields->used == 2 && fields->capacity >= 2 && fields->negative == 0 &&
           fields->flags == BN_get_flags(probe, ~0) && fields->limbs[1] == 2;
}

static size_t context_size(size_t bits) {
    (void)bits;
    return sizeof(openssl_context);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    openssl_context *c = context;
    *c = (openssl_context){bits, BN_CTX_new(), BN_MONT_CTX_new(), BN_new(), BN_new()};
    if (!c->temporaries || !c->montgomery || !c->modulus || !c->result ||
        !layout_is_as_expected(c->result)) {
        return 1;
    }
    bignum given = view(modulus, bits);
    BN_set_flags(c->modulus, BN_FLG_CONSTTIME);
    return !(BN_copy(c->modulus, (BIGNUM *)&given) &&
             BN_MONT_CTX_set(c->montgomery, c->modulus, c->temporaries));
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    openssl_context *c = context;
    bignum a = view(base, c->bits), p = view(exponent, exponent_bits);
    if (!BN_mod_exp_mont_consttime(c->result, (BIGNUM *)&a, (BIGNUM *)&p, c->modulus,
                                   c->temporaries, c->montgomery)) {
        return 1;
    }
    /* OpenSSL trims the result's length but leaves the zero limbs in place. */
    const bignum *power = (const bignum *)c->result;
    if ((size_t)power->capacity < CTEXP_LIMBS(c->bits)) {
        return 1;
    }
    memcpy(result, power->limbs, CTEXP_LIMBS(c->bits) * sizeof *result);
    return 0;
}

static void release(void *context) {
    openssl_context *c = context;
    BN_free(c->result);
    BN_free(c->modulus);
    BN_MONT_CTX_free(c->montgomery);
    BN_CTX_free(c->temporaries);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
