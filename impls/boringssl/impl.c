/* BoringSSL's BN_mod_exp_mont_consttime, with the Montgomery context prepared beforehand. */
#if __has_include(<openssl/is_boringssl.h>) || !defined(__clang_analyzer__) /* lint needs none */
#include "adapters/convert.h"

#include <openssl/bn.h>
#include <openssl/is_boringssl.h> /* Fails the build if bn.h is OpenSSL's. */

typedef struct {
    size_t limbs;
    BN_CTX *temporaries;
    BN_MONT_CTX *montgomery;
    BIGNUM *modulus, *result;
} boringssl_context;

/* The library takes a number's width as public and allows leading zero limbs. */
static BIGNUM view(const ctexp_limb *limbs, size_t count) {
    return (BIGNUM){.d = (BN_ULONG *)limbs,
                    .width = (int)count,
                    .dmax = (int)count,
                    .flags = BN_FLG_STATIC_DATA};
}

static size_t context_size(size_t bits) {
    (void)bits;
    return sizeof(boringssl_context);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    boringssl_context *c = context;
    BIGNUM given = view(modulus, CTEXP_LIMBS(bits));
    *c = (boringssl_context){CTEXP_LIMBS(bits), BN_CTX_new(), NULL, BN_dup(&given), BN_new()};
    /* Setting the result's top bit reserves all the limbs that modexp reads. */
    if (!c->temporaries || !c->modulus || !c->result || !BN_set_bit(c->result, (int)bits - 1)) {
        return 1;
    }
    c->montgomery = BN_MONT_CTX_new_consttime(c->modulus, c->temporaries);
    return c->montgomery == NULL;
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    boringssl_context *c = context;
    BIGNUM a = view(base, c->limbs), p = view(exponent, CTEXP_LIMBS(exponent_bits));
    if (!BN_mod_exp_mont_consttime(c->result, &a, &p, c->modulus, c->temporaries, c->montgomery)) {
        return 1;
    }
    copy_padded(result, c->result->d, (size_t)c->result->width, c->limbs);
    return 0;
}

static void release(void *context) {
    boringssl_context *c = context;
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
#endif
