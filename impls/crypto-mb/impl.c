/* mbx_exp_mb8 of Intel Cryptography Primitives. It has no prepared context, so every call also
 * does the work on the moduli. */
#if __has_include(<crypto_mb/exp.h>)

#include <crypto_mb/cpu_features.h>
#include <crypto_mb/exp.h>
#include <openssl/bn.h>
#include <stdalign.h>
#include <string.h>

#include "ctexp.h"

#define LANES 8
#define MAX_LIMBS CTEXP_LIMBS(CTEXP_MAX_BITS)
#define PIECE_BITS 512 /* shorter than any modulus that the library takes */
#define PIECE_LIMBS CTEXP_LIMBS(PIECE_BITS)

typedef struct {
    int bits;
    int64u moduli[LANES][MAX_LIMBS];
    ctexp_limb raised[LANES * MAX_LIMBS];
    alignas(64) int8u buffer[];
} mb_context;

/* The library decides which sizes it takes, and takes none where CPUID hides AVX-512. */
static size_t context_size(size_t bits) {
    if (bits > CTEXP_MAX_BITS || !mbx_is_crypto_mb_applicable(mbx_get_cpu_features())) {
        return 0;
    }
    int buffer_bytes = mbx_exp_BufferSize((int)bits);
    return buffer_bytes > 0 ? sizeof(mb_context) + (size_t)buffer_bytes : 0;
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    mb_context *c = context;
    size_t limbs = CTEXP_LIMBS(bits);
    c->bits = (int)bits;
    for (size_t lane = 0; lane < LANES; lane++) {
        memcpy(c->moduli[lane], modulus + lane * limbs, limbs * sizeof(ctexp_limb));
    }
    return 0;
}

/* The library returns m itself for some powers that are 0 mod m, such as (m / 3)^2 if 9 divides m.
 */
static void zero_for_modulus(ctexp_limb *r, const int64u *m, size_t limbs) {
    ctexp_limb difference = 0;
    for (size_t i = 0; i < limbs; i++) {
        difference |= r[i] ^ m[i];
    }
    ctexp_limb differs = 0 - ((difference | (0 - difference)) >> 63);
    __asm__("" : "+r"(differs)); /* or the compiler may branch on it */
    for (size_t i = 0; i < limbs; i++) {
        r[i] &= differs;
    }
}

/* One call of the library. The lanes' exponents are `stride` limbs apart. */
static int power(mb_context *c, ctexp_limb *result, const ctexp_limb *base,
                 const ctexp_limb *exponent, size_t stride, size_t exponent_bits) {
    size_t limbs = CTEXP_LIMBS((size_t)c->bits);
    int64u *results[LANES];
    const int64u *bases[LANES], *exponents[LANES], *moduli[LANES];
    for (size_t lane = 0; lane < LANES; lane++) {
        results[lane] = (int64u *)(result + lane * limbs);
        bases[lane] = (const int64u *)(base + lane * limbs);
        exponents[lane] = (const int64u *)(exponent + lane * stride);
        moduli[lane] = c->moduli[lane];
    }
    mbx_status status = mbx_exp_mb8(results, bases, exponents, (int)exponent_bits, moduli, c->bits,
                                    c->buffer, mbx_exp_BufferSize(c->bits));
    for (size_t lane = 0; lane < LANES; lane++) {
        zero_for_modulus(result + lane * limbs, moduli[lane], limbs);
    }
    return status != MBX_STATUS_OK;
}

/* Sets r = a * b mod m, with OpenSSL, because the library has no such function. */
static int multiply_var(ctexp_limb *r, const void *a, const void *b, const void *m, size_t limbs) {
    int bytes = (int)(limbs * sizeof *r);
    BN_CTX *temporaries = BN_CTX_new();
    BIGNUM *x = BN_lebin2bn(a, bytes, NULL), *y = BN_lebin2bn(b, bytes, NULL);
    BIGNUM *modulus = BN_lebin2bn(m, bytes, NULL);
    int done = temporaries && x && y && modulus && BN_mod_mul(x, x, y, modulus, temporaries) &&
               BN_bn2lebinpad(x, (unsigned char *)r, bytes) == bytes;
    BN_free(x);
    BN_free(y);
    BN_free(modulus);
    BN_CTX_free(temporaries);
    return !done;
}

/* Sets result = result^(2^PIECE_BITS) * base^piece. */
static int append_piece(mb_context *c, ctexp_limb *result, const ctexp_limb *base,
                        const ctexp_limb *piece, size_t stride) {
    const ctexp_limb radix[PIECE_LIMBS + 1] = {[PIECE_LIMBS] = 1};
    size_t limbs = CTEXP_LIMBS((size_t)c->bits);
    int failed = power(c, c->raised, result, radix, 0, PIECE_BITS + 1) ||
                 power(c, result, base, piece, stride, PIECE_BITS);
    for (size_t lane = 0; !failed && lane < LANES; lane++) {
        ctexp_limb *r = result + lane * limbs;
        failed = multiply_var(r, r, c->raised + lane * limbs, c->moduli[lane], limbs);
    }
    return failed;
}

/* The library refuses an exponent that is longer than the modulus, but the ABI allows one. So the
 * top of a long exponent goes first, and its lower limbs are appended in pieces. */
static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    mb_context *c = context;
    size_t stride = CTEXP_LIMBS(exponent_bits), left = 0;
    for (; exponent_bits > (size_t)c->bits; exponent_bits -= PIECE_BITS) {
        left += PIECE_LIMBS;
    }
    int failed = power(c, result, base, exponent + left, stride, exponent_bits);
    for (; !failed && left > 0; left -= PIECE_LIMBS) {
        failed = append_piece(c, result, base, exponent + left - PIECE_LIMBS, stride);
    }
    return failed;
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = LANES,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
};

#elif !defined(__clang_analyzer__) /* The lint must pass without the library. */
#error "crypto_mb/exp.h is missing: .venv/bin/pip install ipp-crypto-include"
#endif
