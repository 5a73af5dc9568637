/* A wrapper that blinds an implementation's inputs (Negre and Plantard, section V-D). */
#include "lib/mont.h"
#include "wrapper.h"

#include <sys/random.h>

/* wrapper_numbers[0] is 1 to blind the message, or 0 to blind the exponent. Then come three numbers
 * for each lane: the order of the group, rho^e and 1 / rho. */
enum { ORDER, BLINDER, UNBLINDER, NUMBERS_PER_LANE };

typedef struct {
    mont_ctx mont[LANES];
    limb blinder[LANES][MAX_LIMBS], unblinder[LANES][MAX_LIMBS]; /* in Montgomery form */
    limb blinded[LANES * (MAX_LIMBS + 1)];
    limb random_state;
    _Alignas(CACHE_LINE) char inner[];
} blind_context;

static const limb *number(size_t lane, size_t which) {
    return wrapper_numbers[1 + lane * NUMBERS_PER_LANE + which].limbs;
}

/* SplitMix64. It is random enough for a timing test, but would not protect a key. */
static limb next_random(blind_context *c) {
    limb z = c->random_state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

/* Raises the base to exponent + beta * order, with a fresh 64-bit beta. The exponent must be as
 * long as the modulus. */
static int with_exponent_blinded(blind_context *c, limb *result, const limb *base,
                                 const limb *exponent, size_t exponent_bits) {
    const size_t n = CTEXP_LIMBS(exponent_bits);
    for (size_t lane = 0; lane < LANES; lane++) {
        limb *blinded = c->blinded + lane * (n + 1), beta = next_random(c);
        double_limb carry = 0;
        for (size_t i = 0; i < n; i++) {
            carry += (double_limb)beta * number(lane, ORDER)[i] + exponent[lane * n + i];
            blinded[i] = (limb)carry;
            carry >>= LIMB_BITS;
        }
        blinded[n] = (limb)carry;
    }
    return wrapper_inner->modexp(c->inner, result, base, c->blinded, exponent_bits + LIMB_BITS);
}

/* Sets r = a * factor, fully reduced, and squares the factor for the next call (Kocher, 1996). */
static void apply(const mont_ctx *mont, limb *r, const limb *a, limb *factor) {
    mont_encode(mont, r, a);
    mont_mul(mont, r, r, factor);
    mont_decode(mont, r, r);
    mont_sqr(mont, factor, factor);
}

/* Computes (base * rho^e)^d / rho, which is base^d if d is the RSA private exponent. */
static int with_message_blinded(blind_context *c, limb *result, const limb *base,
                                const limb *exponent, size_t exponent_bits) {
    const size_t n = c->mont[0].limbs;
    for (size_t lane = 0; lane < LANES; lane++) {
        apply(&c->mont[lane], c->blinded + lane * n, base + lane * n, c->blinder[lane]);
    }
    int status = wrapper_inner->modexp(c->inner, result, c->blinded, exponent, exponent_bits);
    for (size_t lane = 0; lane < LANES; lane++) {
        apply(&c->mont[lane], result + lane * n, result + lane * n, c->unblinder[lane]);
    }
    return status;
}

static size_t context_size(size_t bits) {
    size_t inner = wrapper_inner->context_size(bits);
    return inner != 0 ? sizeof(blind_context) + inner : 0;
}

static int prepare(void *context, const limb *modulus, size_t bits) {
    blind_context *c = context;
    for (size_t lane = 0; lane < LANES; lane++) {
        mont_init(&c->mont[lane], modulus + lane * CTEXP_LIMBS(bits), bits);
        mont_encode(&c->mont[lane], c->blinder[lane], number(lane, BLINDER));
        mont_encode(&c->mont[lane], c->unblinder[lane], number(lane, UNBLINDER));
    }
    return getrandom(&c->random_state, sizeof c->random_state, 0) < 0 ||
           wrapper_inner->prepare(c->inner, modulus, bits);
}

static int modexp(void *context, limb *result, const limb *base, const limb *exponent,
                  size_t exponent_bits) {
    return (wrapper_numbers[0].bits ? with_message_blinded : with_exponent_blinded)(
        context, result, base, exponent, exponent_bits);
}

static void release(void *context) {
    wrapper_release_inner(((blind_context *)context)->inner);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = LANES,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
