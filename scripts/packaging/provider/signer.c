/* The blinding needs no inverse. With a random r and u = m r^(e - 1),
 *
 *     m^d = (u r)^(d - 1) u  mod n,
 *
 * where the base u r = m r^e is the usual one. The CRT's exponents are odd, so taking 1 from them
 * clears a bit. As in OpenSSL, r is squared between signatures and drawn anew after every 32. */
#include "signer.h"

#include <fenv.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#include "crt.h"
#include "ctexp_erase.h"
#include "ladder.h"
#include "lib/mont.h"

#define USES_OF_A_FACTOR 32

/* From this length on, the chance that a random r is a multiple of the prime is negligible. */
#define MIN_PRIME_BITS 128

/* More threads than this on one key still work, but prepare a context for each signature. */
#define IDLE_WORKERS 256

/* How much stack to erase: enough for this file, ladder.c, crt.c and mont.h. The implementation
 * erases its own frames. */
#define STACK_BYTES ((size_t)24 << 10)

/* Holds everything that signing changes. Only one thread uses a worker at a time. */
typedef struct {
    mont_ctx n;
    limb factor[MAX_LIMBS], factor_power[MAX_LIMBS]; /* r and r^(e - 1), in Montgomery form */
    size_t size;
    unsigned uses_left;
    pid_t process; /* the one that drew r */
    limb message[MAX_LIMBS], signature[MAX_LIMBS];
    alignas(CACHE_LINE) unsigned char crt[];
} worker;

struct signer {
    _Atomic(worker *) idle[IDLE_WORKERS]; /* There is no lock that fork could leave held. */
    size_t size, n_bits, e_bits;
    crt_key crt;
    limb numbers[]; /* RSA_NUMBERS of them, each as long as n */
};

static limb *number(signer *s, size_t which) {
    return s->numbers + which * s->crt.limbs;
}

/* Returns the length of a in bits. Its timing reveals that length, but no lower bit. */
static size_t bit_length(signer_number a) {
    size_t bits = 8 * a.size;
    while (bits > 0 && (ct_barrier(a.bytes[(bits - 1) / 8] >> ((bits - 1) % 8)) & 1) == 0) {
        bits--;
    }
    return bits;
}

/* Sets r = a mod 2^bits. Requires r = 0. */
static void read_number(limb *r, signer_number a, size_t bits) {
    for (size_t i = 0; i < a.size && 8 * i < bits; i++) {
        limb byte = 8 * i + 8 <= bits ? a.bytes[i] : a.bytes[i] & ((1u << bits % 8) - 1);
        r[i / sizeof(limb)] |= byte << (8 * i % LIMB_BITS);
    }
}

static bool is_supported(const signer_number key[], size_t n, size_t e, size_t p, size_t q) {
    return n <= CTEXP_MAX_BITS && p >= MIN_PRIME_BITS && q >= MIN_PRIME_BITS &&
           (p + q == n || p + q == n + 1) && e >= 2 && e <= n &&
           (key[RSA_N].bytes[0] & key[RSA_E].bytes[0] & 1) == 1;
}

/* Sets *made to a new signer. Each secret is cut to the length that it should have. If that changes
 * its value, the key is inconsistent, and the check of its signatures will fail. */
static int copy_key(signer **made, const signer_number key[]) {
    const size_t n_bits = bit_length(key[RSA_N]), e_bits = bit_length(key[RSA_E]);
    const size_t p_bits = bit_length(key[RSA_P]), q_bits = bit_length(key[RSA_Q]);
    if (!is_supported(key, n_bits, e_bits, p_bits, q_bits)) {
        return -1;
    }
    crt_key crt = {.limbs = CTEXP_LIMBS(n_bits), .halves = {{.bits = p_bits}, {.bits = q_bits}}};
    const size_t size = sizeof(signer) + RSA_NUMBERS * crt.limbs * sizeof(limb);
    signer *s = crt_size(&ctexp_implementation, &crt, 1) > 0 ? calloc(1, size) : NULL;
    if (s == NULL) {
        return -1;
    }
    s->size = size;
    s->n_bits = n_bits;
    s->e_bits = e_bits;
    s->crt = crt;
    read_number(number(s, RSA_N), key[RSA_N], n_bits);
    read_number(number(s, RSA_E), key[RSA_E], e_bits);
    read_number(number(s, RSA_Q_INVERSE), key[RSA_Q_INVERSE], p_bits);
    s->crt.q_inverse = number(s, RSA_Q_INVERSE);
    for (size_t which = 0; which < 2; which++) {
        crt_half_key *half = &s->crt.halves[which];
        limb *prime = number(s, RSA_P + which), *exponent = number(s, RSA_DP + which);
        read_number(prime, key[RSA_P + which], half->bits);
        read_number(exponent, key[RSA_DP + which], half->bits);
        prime[0] |= 1;
        exponent[0] &= ~(limb)1;
        half->prime = prime;
        half->exponent = exponent;
    }
    *made = s;
    return 0;
}

signer *signer_new(const signer_number key[RSA_NUMBERS]) {
    signer *s = NULL;
    CTEXP_CALL_AND_ERASE(STACK_BYTES, copy_key, &s, key);
    return s;
}

static void free_worker(worker *w) {
    crt_release((crt_context *)w->crt);
    ctexp_erase(w, w->size);
    free(w);
}

static worker *new_worker(signer *s, const ctexp_impl *impl) {
    const size_t size = sizeof(worker) + crt_size(impl, &s->crt, 1);
    worker *w = aligned_alloc(CACHE_LINE, size);
    if (w == NULL) {
        return NULL;
    }
    memset(w, 0, size);
    w->size = size;
    mont_init(&w->n, number(s, RSA_N), s->n_bits);
    if (crt_prepare((crt_context *)w->crt, impl, &s->crt, 1) != 0) {
        free_worker(w);
        return NULL;
    }
    return w;
}

/* Takes an idle worker, or makes a new one. Like return_worker, it starts at this CPU's slot,
 * because the CPU's cache may still hold that worker. */
static worker *take_worker(signer *s, size_t cpu) {
    for (size_t i = 0; i < IDLE_WORKERS; i++) {
        _Atomic(worker *) *slot = &s->idle[(cpu + i) % IDLE_WORKERS];
        worker *w = atomic_load(slot) != NULL ? atomic_exchange(slot, NULL) : NULL;
        if (w != NULL) {
            return w;
        }
    }
    return new_worker(s, &ctexp_implementation);
}

static bool return_worker(signer *s, worker *w, size_t cpu) {
    for (size_t i = 0; i < IDLE_WORKERS; i++) {
        worker *none = NULL;
        if (atomic_compare_exchange_strong(&s->idle[(cpu + i) % IDLE_WORKERS], &none, w)) {
            return true;
        }
    }
    return false;
}

/* Sets r = a^(e - 1), both in Montgomery form. r may not be a. */
static void power_below_e(signer *s, const mont_ctx *n, limb *r, const limb *a) {
    limbs_copy(r, a, n->limbs);
    for (size_t i = s->e_bits - 1; i-- > 0;) {
        mont_sqr(n, r, r);
        if (i > 0 && limbs_bit(number(s, RSA_E), i)) {
            mont_mul(n, r, r, a);
        }
    }
}

static bool draw_factor(signer *s, worker *w) {
    const size_t size = w->n.limbs * sizeof(limb), most = 256; /* what getentropy gives at once */
    for (size_t done = 0; done < size; done += most) {
        if (getentropy((char *)w->factor + done, size - done < most ? size - done : most) != 0) {
            return false;
        }
    }
    (void)VALGRIND_MAKE_MEM_UNDEFINED(w->factor, size); /* tells an audit that it is secret */
    power_below_e(s, &w->n, w->factor_power, w->factor);
    return true;
}

/* Squares the blinding factor, or draws a new one if it is used up or the process has forked. */
static bool next_factor(signer *s, worker *w) {
    const pid_t process = getpid();
    if (w->uses_left > 0 && w->process == process) {
        w->uses_left--;
        mont_sqr(&w->n, w->factor, w->factor);
        mont_sqr(&w->n, w->factor_power, w->factor_power);
        return true;
    }
    w->process = process;
    w->uses_left = USES_OF_A_FACTOR - 1;
    return draw_factor(s, w);
}

static bool blinded_power(worker *w) {
    const mont_ctx *n = &w->n;
    limb u[MAX_LIMBS], base[MAX_LIMBS];
    mont_mul(n, u, w->message, w->factor_power);
    mont_mul(n, base, u, w->factor);
    if (crt_apply((crt_context *)w->crt, w->signature, base) != 0) {
        return false;
    }
    mont_mul(n, w->signature, w->signature, u);
    mont_encode(n, w->signature, w->signature);
    limbs_reduce_once(w->signature, w->signature, 0, n->modulus.value, n->limbs);
    return true;
}

/* Says whether signature^e equals the message. It uses only the public key, and does not call the
 * implementation. A signature that is wrong in one CRT half gives away a prime (Boneh, DeMillo and
 * Lipton), so the signature is treated as a secret until it has passed. */
static bool passes_check(signer *s, const worker *w) {
    const mont_ctx *n = &w->n;
    limb encoded[MAX_LIMBS], power[MAX_LIMBS];
    mont_encode(n, encoded, w->signature);
    power_below_e(s, n, power, encoded);
    mont_mul(n, power, power, w->signature);
    limbs_reduce_once(power, power, 0, n->modulus.value, n->limbs);
    limb difference = 0;
    for (size_t i = 0; i < n->limbs; i++) {
        difference |= power[i] ^ w->message[i];
    }
    unsigned char is_wrong = ct_barrier(difference | (0 - difference)) >> (LIMB_BITS - 1);
    (void)VALGRIND_MAKE_MEM_DEFINED(&is_wrong, sizeof is_wrong); /* the caller learns that */
    return !is_wrong;
}

/* Leaves the signature in the worker. */
static signer_outcome sign_with(signer *s, worker *w, const unsigned char *block) {
    const size_t size = (s->n_bits + 7) / 8;
    w->message[w->n.limbs - 1] = 0;
    for (size_t i = 0; i < size; i++) {
        ((unsigned char *)w->message)[i] = block[size - 1 - i];
    }
    if (!limbs_less(w->message, w->n.modulus.value, w->n.limbs) || !blinded_power(w)) {
        return SIGNER_DECLINED;
    }
    return passes_check(s, w) ? SIGNER_SIGNED : SIGNER_FAULT;
}

static void release_signature(const signer *s, const worker *w, unsigned char *signature) {
    const size_t size = (s->n_bits + 7) / 8;
    (void)VALGRIND_MAKE_MEM_DEFINED(w->signature, size); /* it is right, and so public */
    for (size_t i = 0; i < size; i++) {
        signature[i] = ((const unsigned char *)w->signature)[size - 1 - i];
    }
}

/* Says whether the key is to blame for a failed check, which it is if the ladder's signature fails
 * too. The ladder gets the same blinding factor, since a bad key may fail for only some factors.
 * RSA_check_key is not used, because it branches on the primes. */
static bool is_bad_key(signer *s, const worker *failed, const unsigned char *block) {
    worker *w = new_worker(s, &ladder);
    if (w == NULL) {
        return false;
    }
    limbs_copy(w->factor, failed->factor, w->n.limbs);
    power_below_e(s, &w->n, w->factor_power, w->factor);
    const bool fails_too = sign_with(s, w, block) == SIGNER_FAULT;
    free_worker(w);
    return fails_too;
}

/* A worker that failed is not used again, since a fault may have damaged it. */
static int sign_with_any_worker(signer *s, unsigned char *signature, const unsigned char *block) {
    const size_t cpu = (size_t)sched_getcpu();
    worker *w = take_worker(s, cpu);
    if (w == NULL) {
        return SIGNER_DECLINED;
    }
    signer_outcome outcome = next_factor(s, w) ? sign_with(s, w, block) : SIGNER_DECLINED;
    if (outcome == SIGNER_SIGNED) {
        release_signature(s, w, signature);
    } else if (outcome == SIGNER_FAULT && is_bad_key(s, w, block)) {
        outcome = SIGNER_BAD_KEY;
    }
    if (outcome != SIGNER_SIGNED || !return_worker(s, w, cpu)) {
        free_worker(w);
    }
    return (int)outcome;
}

/* The implementation was examined in the default floating-point state, so it gets that one. */
signer_outcome signer_sign(signer *s, unsigned char *signature, const unsigned char *block) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    int outcome = CTEXP_CALL_AND_ERASE(STACK_BYTES, sign_with_any_worker, s, signature, block);
    fesetenv(&callers);
    return (signer_outcome)outcome;
}

void signer_free(signer *s) {
    if (s == NULL) {
        return;
    }
    for (size_t i = 0; i < IDLE_WORKERS; i++) {
        worker *w = atomic_load(&s->idle[i]);
        if (w != NULL) {
            free_worker(w);
        }
    }
    ctexp_erase(s, s->size);
    free(s);
}
