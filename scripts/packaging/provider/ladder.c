/* The Montgomery ladder is used because it has no dummy product. A fault in a dummy product would
 * leave the result right, and so reveal a key bit. */
#include "ladder.h"

#include "lib/mont.h"

static size_t context_size(size_t bits) {
    (void)bits;
    return sizeof(mont_ctx);
}

static int prepare(void *context, const limb *modulus, size_t bits) {
    mont_init(context, modulus, bits);
    return 0;
}

static int modexp(void *context, limb *low, const limb *base, const limb *exponent, size_t bits) {
    const mont_ctx *mont = context;
    limb high[MAX_LIMBS];
    limbs_copy(low, mont->one, mont->limbs);
    mont_encode(mont, high, base);
    for (size_t i = bits; i-- > 0;) {
        ct_mask bit = ct_mask_from_bit(limbs_bit(exponent, i));
        ct_swap(low, high, mont->limbs, bit);
        mont_mul(mont, high, low, high);
        mont_sqr(mont, low, low);
        ct_swap(low, high, mont->limbs, bit);
    }
    mont_decode(mont, low, low);
    return 0;
}

const ctexp_impl ladder = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
};
