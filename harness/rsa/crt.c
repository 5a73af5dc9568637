/* RSA's private-key operation by the Chinese remainder theorem, as a wrapper (Gueron, section 2).
 * The key is fixed, so modexp ignores its exponent. Each lane is one operation. */
#include "key.h"
#include "lib/mont.h"

typedef struct {
    mont_ctx mont;
    void *inner;
    limb exponent[LANES * MAX_LIMBS], base[LANES * MAX_LIMBS], power[LANES * MAX_LIMBS];
} half;

typedef struct {
    half halves[2];            /* modulo p and q */
    limb q_inverse[MAX_LIMBS]; /* modulo p, in Montgomery form */
    _Alignas(CACHE_LINE) char inner_contexts[];
} crt_context;

/* Sets r = (r + carry * R) mod m, for a sum below 2 m. */
static void reduce_sum(const mont_ctx *mont, limb *r, limb carry) {
    limb too_large = carry | (limbs_less(r, mont->modulus.value, mont->limbs) ^ 1);
    limbs_sub_masked(r, r, mont->modulus.value, mont->limbs, ct_mask_from_bit(too_large));
}

/* Sets r = a * b / R mod m, fully reduced. Requires b < m. */
static void multiply(const mont_ctx *mont, limb *r, const limb *a, const limb *b) {
    mont_mul(mont, r, a, b);
    reduce_sum(mont, r, 0);
}

/* Sets r = a mod m for a number of any length, by Horner's rule in radix R. */
static void reduce(const mont_ctx *mont, limb *r, const limb *a, size_t a_limbs) {
    const size_t n = mont->limbs;
    limbs_set(r, n, 0);
    for (size_t digits = (a_limbs + n - 1) / n; digits-- > 0;) {
        limb digit[MAX_LIMBS];
        size_t left = a_limbs - digits * n;
        limbs_set(digit, n, 0);
        limbs_copy(digit, a + digits * n, left < n ? left : n);
        multiply(mont, digit, digit, mont->one);
        multiply(mont, r, r, mont->r_squared);
        reduce_sum(mont, r, limbs_add(r, r, digit, n));
    }
}

/* Garner: r = mq + q * ((mp - mq) / q mod p). */
static void recombine(const crt_context *c, limb *r, size_t r_limbs, const limb *mp,
                      const limb *mq) {
    const mont_ctx *p = &c->halves[0].mont, *q = &c->halves[1].mont;
    limb h[MAX_LIMBS], sum[2 * MAX_LIMBS];
    reduce(p, h, mq, q->limbs);
    mont_negate_masked(p, h, h, ct_mask_from_bit(1));
    reduce_sum(p, h, limbs_add(h, h, mp, p->limbs));
    multiply(p, h, h, c->q_inverse);

    limbs_copy(sum, mq, q->limbs);
    for (size_t i = 0; i < p->limbs; i++) {
        double_limb carry = 0;
        for (size_t j = 0; j < q->limbs; j++) {
            carry += (double_limb)h[i] * q->modulus.value[j] + sum[i + j];
            sum[i + j] = (limb)carry;
            carry >>= LIMB_BITS;
        }
        sum[i + q->limbs] = (limb)carry;
    }
    limbs_copy(r, sum, r_limbs);
}

static size_t inner_size(size_t which) {
    return wrapper_padded(wrapper_inner->context_size(wrapper_numbers[KEY_P + which].bits));
}

static size_t context_size(size_t bits) {
    (void)bits;
    return inner_size(0) && inner_size(1) ? sizeof(crt_context) + inner_size(0) + inner_size(1) : 0;
}

static int prepare(void *context, const limb *modulus, size_t bits) {
    (void)modulus, (void)bits;
    crt_context *c = context;
    int status = 0;
    for (size_t which = 0; which < 2; which++) {
        const wrapper_number *prime = &wrapper_numbers[KEY_P + which];
        half *h = &c->halves[which];
        const size_t n = CTEXP_LIMBS(prime->bits);
        mont_init(&h->mont, prime->limbs, prime->bits);
        for (size_t lane = 0; lane < LANES; lane++) {
            limbs_copy(h->base + lane * n, prime->limbs, n);
            limbs_copy(h->exponent + lane * n, wrapper_numbers[KEY_DP + which].limbs, n);
        }
        h->inner = c->inner_contexts + which * inner_size(0);
        status |= wrapper_inner->prepare(h->inner, h->base, prime->bits);
    }
    const mont_ctx *p = &c->halves[0].mont;
    multiply(p, c->q_inverse, wrapper_numbers[KEY_Q_INVERSE].limbs, p->r_squared);
    return status;
}

static int modexp(void *context, limb *result, const limb *message, const limb *exponent,
                  size_t exponent_bits) {
    (void)exponent, (void)exponent_bits;
    crt_context *c = context;
    const size_t n = CTEXP_LIMBS(wrapper_numbers[KEY_N].bits);
    int status = 0;
    for (size_t which = 0; which < 2; which++) {
        half *h = &c->halves[which];
        for (size_t lane = 0; lane < LANES; lane++) {
            reduce(&h->mont, h->base + lane * h->mont.limbs, message + lane * n, n);
        }
        status |= wrapper_inner->modexp(h->inner, h->power, h->base, h->exponent,
                                        wrapper_numbers[KEY_P + which].bits);
    }
    const half *p = &c->halves[0], *q = &c->halves[1];
    for (size_t lane = 0; lane < LANES; lane++) {
        recombine(c, result + lane * n, n, p->power + lane * p->mont.limbs,
                  q->power + lane * q->mont.limbs);
    }
    return status;
}

static void release(void *context) {
    crt_context *c = context;
    wrapper_release_inner(c->halves[0].inner);
    wrapper_release_inner(c->halves[1].inner);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = LANES,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
