/* LibTomMath's mp_exptmod. It has no prepared form. */
#if __has_include(<tommath.h>) || !defined(__clang_analyzer__) /* lint needs no library */
#include "adapters/convert.h"

#include <string.h>
#include <tommath.h>

typedef struct {
    size_t bits;
    mp_int modulus, result;
    mp_digit modulus_digits[DIGITS(CTEXP_MAX_BITS, MP_DIGIT_BIT)];
} tommath_context;

/* Returns a read-only number that lives in `digits`. */
static mp_int convert(mp_digit *digits, const ctexp_limb *number, size_t bits) {
    size_t count = DIGITS(bits, MP_DIGIT_BIT);
    for (size_t i = 0; i < count; i++) {
        digits[i] = get_digit(number, bits, i, MP_DIGIT_BIT);
    }
    int used = (int)trimmed_length(digits, count);
    return (mp_int){.used = used, .alloc = (int)count, .sign = MP_ZPOS, .dp = digits};
}

static size_t context_size(size_t bits) {
    (void)bits;
    return sizeof(tommath_context);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    tommath_context *c = context;
    c->bits = bits;
    c->modulus = convert(c->modulus_digits, modulus, bits);
    c->modulus.used = c->modulus.alloc; /* Its top bit is set, so its length is public. */
    return mp_init(&c->result) != MP_OKAY;
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    tommath_context *c = context;
    mp_digit base_digits[DIGITS(CTEXP_MAX_BITS, MP_DIGIT_BIT)];
    mp_digit exponent_digits[DIGITS(MAX_EXPONENT_BITS, MP_DIGIT_BIT)];
    mp_int b = convert(base_digits, base, c->bits);
    mp_int e = convert(exponent_digits, exponent, exponent_bits);
    /* The library keeps a number's unused digits zero, so all of them can be read. */
    if (mp_exptmod(&b, &e, &c->modulus, &c->result) != MP_OKAY ||
        mp_grow(&c->result, c->modulus.used) != MP_OKAY) {
        return 1;
    }
    memset(result, 0, CTEXP_LIMBS(c->bits) * sizeof *result);
    for (size_t i = 0; i < DIGITS(c->bits, MP_DIGIT_BIT); i++) {
        put_digit(result, c->bits, i, MP_DIGIT_BIT, c->result.dp[i]);
    }
    return 0;
}

static void release(void *context) {
    mp_clear(&((tommath_context *)context)->result);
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
