/* BearSSL's br_i62_modpow_opt, or with I31 its br_i31_modpow_opt. Both take 31-bit digits. */
#include "adapters/convert.h"

#include <string.h>

#ifdef I31
#define POWER br_i31_modpow_opt
#else
#define POWER br_i62_modpow_opt_as_i31
#endif

/* The library exports these, but declares them in src/inner.h, which is not installed. */
uint32_t br_i31_ninv31(uint32_t low_digit);
uint32_t POWER(uint32_t *base_then_result, const unsigned char *exponent, size_t exponent_bytes,
               const uint32_t *modulus, uint32_t inverse, uint32_t *scratch, size_t scratch_words);

enum {
    WIDTH = 31,
    MAX_WORDS = 1 + DIGITS(CTEXP_MAX_BITS, WIDTH),
    MAX_RSA_FACTOR = 2080, /* BR_MAX_RSA_FACTOR, in bits */
};

typedef struct {
    size_t bits;
    uint32_t inverse, modulus[MAX_WORDS];
    _Alignas(uint64_t) uint32_t scratch[];
} bearssl_context;

/* Returns the scratch that BearSSL's RSA leaves for the first of its two exponentiations, which
 * decides the window. Its buffer holds eight of the largest factors, and it keeps three numbers
 * there. A larger modulus gets the buffer of a library that is configured for that size. */
static size_t scratch_words(size_t bits) {
    size_t largest = bits > MAX_RSA_FACTOR ? bits : MAX_RSA_FACTOR;
    size_t buffer = 8 * (2 + DIGITS(largest, WIDTH));
    size_t number = 1 + DIGITS(8 * DIGITS(bits, 8), WIDTH);
    return buffer - 3 * (number + number % 2);
}

/* Converts to BearSSL's format, whose first word is the public length: 32 for each digit below the
 * top one, plus the bits of the top one. */
static void to_i31(uint32_t *words, const ctexp_limb *number, size_t bits) {
    words[0] = (uint32_t)(bits + (bits - 1) / WIDTH);
    for (size_t i = 0; i < DIGITS(bits, WIDTH); i++) {
        words[1 + i] = (uint32_t)get_digit(number, bits, i, WIDTH);
    }
}

static size_t context_size(size_t bits) {
    return sizeof(bearssl_context) + scratch_words(bits) * sizeof(uint32_t);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    bearssl_context *c = context;
    c->bits = bits;
    to_i31(c->modulus, modulus, bits);
    c->inverse = br_i31_ninv31(c->modulus[1]);
    return 0;
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    bearssl_context *c = context;
    uint32_t power[MAX_WORDS] = {0};
    unsigned char big_endian[MAX_EXPONENT_BITS / 8];
    size_t bytes = DIGITS(exponent_bits, 8);
    for (size_t i = 0; i < bytes; i++) {
        big_endian[bytes - 1 - i] = (unsigned char)get_digit(exponent, exponent_bits, i, 8);
    }
    to_i31(power, base, c->bits);
    if (!POWER(power, big_endian, bytes, c->modulus, c->inverse, c->scratch,
               scratch_words(c->bits))) {
        return 1;
    }
    memset(result, 0, CTEXP_LIMBS(c->bits) * sizeof *result);
    for (size_t i = 0; i < DIGITS(c->bits, WIDTH); i++) {
        put_digit(result, c->bits, i, WIDTH, power[1 + i]);
    }
    return 0;
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
};
