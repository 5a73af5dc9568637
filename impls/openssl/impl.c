/* OpenSSL's BN_mod_exp_mont_consttime, with the Montgomery context prepared beforehand, or with
 * VARIABLE_TIME its BN_mod_exp_mont. */
#include "bignum.h"

#include <stdlib.h>

#ifdef VARIABLE_TIME
#define POWER BN_mod_exp_mont
#define FLAGS 0 /* BN_FLG_CONSTTIME on any operand would divert it to the other function. */
#else
#define POWER BN_mod_exp_mont_consttime
#define FLAGS BN_FLG_CONSTTIME
#endif

typedef struct {
    lane lane;
    BIGNUM *factor; /* for the kernel "mul", which makes it on first use */
} state;

static size_t context_size(size_t bits) {
    (void)bits;
    return sizeof(state);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    return lane_prepare(context, modulus, bits, FLAGS);
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    lane *c = context;
    bignum a = view(base, c->bits, FLAGS), p = view(exponent, exponent_bits, FLAGS);
    if (!POWER(c->result, (BIGNUM *)&a, (BIGNUM *)&p, c->modulus, c->temporaries, c->montgomery)) {
        return 1;
    }
    lane_result(c, result);
    return 0;
}

static void release(void *context) {
    state *s = context;
    BN_free(s->factor);
    lane_release(&s->lane);
}

/* Multiplies the last result in place, so that each call waits for the one before. A kernel has no
 * status to return, and a failed call must not be timed. */
static void multiply_result(lane *c, const BIGNUM *factor) {
    if (!factor ||
        !BN_mod_mul_montgomery(c->result, c->result, factor, c->montgomery, c->temporaries)) {
        abort();
    }
}

static void run_mul(void *context) {
    state *s = context;
    s->factor = s->factor ? s->factor : BN_dup(s->lane.result);
    multiply_result(&s->lane, s->factor);
}

/* OpenSSL takes its squaring code, where it has any, when both factors are one object. */
static void run_sqr(void *context) {
    lane *c = context;
    multiply_result(c, c->result);
}

static const ctexp_kernel kernels[] = {{"mul", run_mul}, {"sqr", run_sqr}, {NULL, NULL}};

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
    .kernels = kernels,
};
