/* Constant-time arithmetic that stands in for your library. A result may alias an operand. */
#ifndef MONTGOMERY_H
#define MONTGOMERY_H

#include <stddef.h>
#include <stdint.h>

#define MAX_LIMBS 256

/* An odd modulus m of n limbs. A number x is stored as x R mod m, with R = 2^(64 n). */
typedef struct {
    const uint64_t *modulus;
    size_t n;
    uint64_t negated_inverse;
    uint64_t one[MAX_LIMBS];
} montgomery;

/* Sets r = a if the bit is 1, and r = b if it is 0. */
void select_limbs(uint64_t *r, uint64_t bit, const uint64_t *a, const uint64_t *b, size_t n);

void montgomery_init(montgomery *ring, const uint64_t *modulus, size_t n);
void montgomery_encode(const montgomery *ring, uint64_t *r, const uint64_t *a);
void montgomery_decode(const montgomery *ring, uint64_t *r, const uint64_t *a);

/* Sets r = a b / R mod m, for a and b below m. */
void montgomery_multiply(const montgomery *ring, uint64_t *r, const uint64_t *a, const uint64_t *b);

#endif
