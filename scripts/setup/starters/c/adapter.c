/* Put a call to your library in ctexp_modexp, and run `ctexp eval`.
 *
 * ctexp adds the ABI. ctexp_adapter.h converts limbs to bytes and back, and declares what else you
 * may define: ctexp_prepare for work on the modulus alone, and ctexp_supports to decline sizes.
 */
#include "ctexp_adapter.h"
#include "ctexp_erase.h"
#include "montgomery.h"

/* Sets result = base^exponent mod modulus, and returns 0.
 *
 * Numbers are 64-bit limbs, least significant first. The modulus is odd, and the base is below it.
 * Only the lengths may decide a branch or an address. */
static int binary_power(uint64_t *result, const uint64_t *base, const uint64_t *exponent,
                        size_t exponent_bits, const ctexp_modulus *modulus) {
    size_t n = CTEXP_LIMBS(modulus->bits);
    uint64_t x[MAX_LIMBS], factor[MAX_LIMBS], power[MAX_LIMBS];
    montgomery ring;
    montgomery_init(&ring, modulus->limbs, n);
    montgomery_encode(&ring, x, base);
    ctexp_copy(power, ring.one, n);

    for (size_t i = exponent_bits; i-- > 0;) {
        uint64_t bit = exponent[i / 64] >> (i % 64) & 1;
        montgomery_multiply(&ring, power, power, power);
        /* Put an `if` in place of this select to see what a leak looks like. */
        select_limbs(factor, bit, x, ring.one, n);
        montgomery_multiply(&ring, power, power, factor);
    }
    montgomery_decode(&ring, result, power);
    return 0;
}

/* How much stack to erase. It must cover binary_power: `ctexp eval` reports secrets left deeper. */
#define STACK_BYTES 24576

/* The macro erases the stack and registers after the call. To examine whether your library erases
 * them by itself, call it without the macro. */
int ctexp_modexp(uint64_t *result, const uint64_t *base, const uint64_t *exponent,
                 size_t exponent_bits, const ctexp_modulus *modulus) {
    return CTEXP_CALL_AND_ERASE(STACK_BYTES, binary_power, result, base, exponent, exponent_bits,
                                modulus);
}
