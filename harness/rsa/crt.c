#include "crt.h"

#include "lib/mont.h"

/* The arguments of one call of the implementation. Lanes that no half uses have a base of 0. */
typedef struct {
    void *context;
    limb *power, *base, *exponent;
} call;

typedef struct {
    mont_ctx mont;
    limb *power, *base; /* its lanes of a call's arguments */
} half;

struct crt_context {
    const ctexp_impl *impl;
    size_t limbs, operations;
    size_t prepared; /* how many of `calls` have a prepared context */
    call calls[2];
    half halves[2];            /* modulo p and q */
    limb q_inverse[MAX_LIMBS]; /* modulo p, in Montgomery form */
    alignas(CACHE_LINE) unsigned char memory[];
};

/* Sets r = a * b / R mod m, fully reduced. Requires b < m. */
static void multiply(const mont_ctx *mont, limb *r, const limb *a, const limb *b) {
    mont_mul(mont, r, a, b);
    limbs_reduce_once(r, r, 0, mont->modulus.value, mont->limbs);
}

/* Sets r = r + a mod m. Requires both below m. */
static void add(const mont_ctx *mont, limb *r, const limb *a) {
    limb carry = limbs_add(r, r, a, mont->limbs);
    limbs_reduce_once(r, r, carry, mont->modulus.value, mont->limbs);
}

/* Sets r = a mod m for a number of any length, by Horner's rule in radix R. */
static void reduce(const mont_ctx *mont, limb *r, const limb *a, size_t a_limbs) {
    const size_t n = mont->limbs;
    size_t position = (a_limbs - 1) / n * n;
    limbs_extend(r, n, a + position, a_limbs - position);
    multiply(mont, r, r, mont->one);
    while (position > 0) {
        limb digit[MAX_LIMBS];
        position -= n;
        multiply(mont, digit, a + position, mont->one);
        multiply(mont, r, r, mont->r_squared);
        add(mont, r, digit);
    }
}

/* Garner: r = mq + q * ((mp - mq) / q mod p). */
static void recombine(const crt_context *c, limb *r, const limb *mp, const limb *mq) {
    const mont_ctx *p = &c->halves[0].mont, *q = &c->halves[1].mont;
    limb h[MAX_LIMBS], sum[2 * MAX_LIMBS];
    reduce(p, h, mq, q->limbs);
    mont_negate_masked(p, h, h, ct_mask_from_bit(1));
    add(p, h, mp);
    multiply(p, h, h, c->q_inverse);

    limbs_copy(sum, mq, q->limbs);
    for (size_t i = 0; i < p->limbs; i++) {
        sum[i + q->limbs] = limbs_add_multiple(sum + i, q->modulus.value, q->limbs, h[i]);
    }
    limbs_copy(r, sum, c->limbs);
}

static size_t count_calls(const ctexp_impl *impl, const crt_key *key, size_t operations) {
    return 2 * operations <= impl->lanes && key->halves[0].bits == key->halves[1].bits ? 1 : 2;
}

static size_t padded(size_t bytes) {
    return (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

static size_t argument_size(const ctexp_impl *impl, size_t bits) {
    return padded(impl->lanes * CTEXP_LIMBS(bits) * sizeof(limb));
}

static size_t call_size(const ctexp_impl *impl, size_t bits) {
    return 3 * argument_size(impl, bits) + padded(impl->context_size(bits));
}

static call call_at(unsigned char *memory, size_t argument_bytes) {
    return (call){.power = (limb *)memory,
                  .base = (limb *)(memory + argument_bytes),
                  .exponent = (limb *)(memory + 2 * argument_bytes),
                  .context = memory + 3 * argument_bytes};
}

size_t crt_size(const ctexp_impl *impl, const crt_key *key, size_t operations) {
    size_t size = sizeof(crt_context);
    for (size_t i = 0; i < count_calls(impl, key, operations); i++) {
        if (impl->context_size(key->halves[i].bits) == 0) {
            return 0;
        }
        size += call_size(impl, key->halves[i].bits);
    }
    return size;
}

int crt_prepare(crt_context *c, const ctexp_impl *impl, const crt_key *key, size_t operations) {
    const size_t calls = count_calls(impl, key, operations);
    c->impl = impl;
    c->limbs = key->limbs;
    c->operations = operations;

    unsigned char *memory = c->memory;
    for (size_t i = 0; i < calls; i++) {
        c->calls[i] = call_at(memory, argument_size(impl, key->halves[i].bits));
        memory += call_size(impl, key->halves[i].bits);
    }

    /* In a shared call, q takes over the lanes after those of p. `power` holds the moduli
     * until `prepare` has read them. */
    for (size_t which = 0; which < 2; which++) {
        const crt_half_key *own = &key->halves[which];
        const call *host = &c->calls[calls == 2 ? which : 0];
        const size_t n = CTEXP_LIMBS(own->bits), first = calls == 2 ? 0 : which * operations;
        for (size_t lane = first; lane < impl->lanes; lane++) {
            limbs_copy(host->power + lane * n, own->prime, n);
            limbs_copy(host->exponent + lane * n, own->exponent, n);
        }
        half *h = &c->halves[which];
        h->power = host->power + first * n;
        h->base = host->base + first * n;
        mont_init(&h->mont, own->prime, own->bits);
    }
    const mont_ctx *p = &c->halves[0].mont;
    multiply(p, c->q_inverse, key->q_inverse, p->r_squared);

    for (; c->prepared < calls; c->prepared++) {
        const call *next = &c->calls[c->prepared];
        int status = impl->prepare(next->context, next->power, key->halves[c->prepared].bits);
        if (status != 0) {
            return status;
        }
    }
    return 0;
}

int crt_apply(crt_context *c, limb *results, const limb *messages) {
    const half *p = &c->halves[0], *q = &c->halves[1];
    for (size_t i = 0; i < c->operations; i++) {
        reduce(&p->mont, p->base + i * p->mont.limbs, messages + i * c->limbs, c->limbs);
        reduce(&q->mont, q->base + i * q->mont.limbs, messages + i * c->limbs, c->limbs);
    }
    int status = 0;
    for (size_t i = 0; i < c->prepared; i++) {
        const call *each = &c->calls[i];
        status |= c->impl->modexp(each->context, each->power, each->base, each->exponent,
                                  c->halves[i].mont.bits);
    }
    for (size_t i = 0; i < c->operations; i++) {
        recombine(c, results + i * c->limbs, p->power + i * p->mont.limbs,
                  q->power + i * q->mont.limbs);
    }
    return status;
}

void crt_release(crt_context *c) {
    for (size_t i = 0; i < c->prepared && c->impl->release != NULL; i++) {
        c->impl->release(c->calls[i].context);
    }
}
