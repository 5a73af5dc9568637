/* What the OpenSSL adapters share: numbers passed in place, and one modulus's prepared state. */
#ifndef CTEXP_OPENSSL_BIGNUM_H
#define CTEXP_OPENSSL_BIGNUM_H

#include "adapters/convert.h"

#include <openssl/bn.h>

/* The layout of a BIGNUM, unchanged since OpenSSL 0.9 and verified by lane_prepare. The public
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
} lane;

/* `flags` is BN_FLG_CONSTTIME or 0, here and in lane_prepare. */
static inline bignum view(const ctexp_limb *limbs, size_t bits, int flags) {
    int count = (int)CTEXP_LIMBS(bits);
    return (bignum){limbs, count, count, 0, BN_FLG_STATIC_DATA | flags};
}

static inline int layout_is_as_expected(BIGNUM *probe) {
    const bignum *fields = (const bignum *)probe;
    return BN_set_bit(probe, 65) && fields->used == 2 && fields->capacity >= 2 &&
           fields->negative == 0 && fields->flags == BN_get_flags(probe, ~0) &&
           fields->limbs[1] == 2;
}

static inline int lane_prepare(lane *c, const ctexp_limb *modulus, size_t bits, int flags) {
    *c = (lane){bits, BN_CTX_new(), BN_MONT_CTX_new(), BN_new(), BN_new()};
    if (!c->temporaries || !c->montgomery || !c->modulus || !c->result) {
        return 1;
    }
    BN_set_flags(c->result, flags);
    BN_set_flags(c->modulus, flags);
    bignum given = view(modulus, bits, flags);
    /* Setting the result's top bit reserves all the limbs that lane_result reads. */
    return !(layout_is_as_expected(c->result) && BN_set_bit(c->result, (int)bits - 1) &&
             BN_copy(c->modulus, (BIGNUM *)&given) &&
             BN_MONT_CTX_set(c->montgomery, c->modulus, c->temporaries));
}

static inline void lane_result(const lane *c, ctexp_limb *result) {
    const bignum *power = (const bignum *)c->result;
    copy_padded(result, power->limbs, (size_t)power->used, CTEXP_LIMBS(c->bits));
}

static inline void lane_release(lane *c) {
    BN_free(c->result);
    BN_free(c->modulus);
    BN_MONT_CTX_free(c->montgomery);
    BN_CTX_free(c->temporaries);
}

#endif
