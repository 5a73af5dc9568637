/* RSA's private-key operation by the Chinese remainder theorem (Gueron, section 2), around any
 * implementation. The `rsa` engine and the OpenSSL provider share it.
 *
 * Only lengths affect timing and addresses. It erases nothing: that is the caller's job. */
#ifndef CTEXP_RSA_CRT_H
#define CTEXP_RSA_CRT_H

#include "ctexp.h"

typedef struct {
    size_t bits;                /* of the prime, exactly */
    const ctexp_limb *prime;    /* odd */
    const ctexp_limb *exponent; /* below 2^bits */
} crt_half_key;

typedef struct {
    size_t limbs;                /* of a message: at most those of p and q together */
    crt_half_key halves[2];      /* for p and q */
    const ctexp_limb *q_inverse; /* modulo p, in as many limbs as p */
} crt_key;

typedef struct crt_context crt_context;

/* Returns the bytes of a context for `operations` at once, from 1 to the implementation's lanes.
 * Returns 0 if the implementation does not take the length of a prime.
 *
 * One call of the implementation does both halves if it has the lanes, and the primes are equally
 * long. Otherwise each half takes a call. */
size_t crt_size(const ctexp_impl *impl, const crt_key *key, size_t operations);

/* `c` is zeroed and 64-byte aligned, and keeps no pointer into the key. Returns 0 on success.
 * Call crt_release either way. */
int crt_prepare(crt_context *c, const ctexp_impl *impl, const crt_key *key, size_t operations);

/* Sets each result to the r below p q with r = message^dp mod p and r = message^dq mod q, where dp
 * and dq are the halves' exponents. Messages need not be reduced. Returns 0 on success. */
int crt_apply(crt_context *c, ctexp_limb *results, const ctexp_limb *messages);

void crt_release(crt_context *c);

#endif
