/* Word-sliced numbers: element i of an array of vec holds, in each lane, the term of weight
 * 2^(52 i) of that lane's number (Didier et al., Table 1).
 *
 * A digit is below 2^52. A column is a signed word that still holds its carry. Lengths are public
 * and values are secret. An output may be the same array as an input. */
#ifndef CTEXP_LIB_IFMA_DIGITS_H
#define CTEXP_LIB_IFMA_DIGITS_H

#include "lib/ifma/lanes.h"

#define MAX_DIGITS ((BATCH52_MAX_BITS + 2) / DIGIT_BITS)

/* Returns the digit of column + *carry, and leaves the rest in *carry. */
VECTOR_INLINE vec digit_of(vec column, vec *carry) {
    vec sum = vec_add(column, *carry);
    *carry = vec_carry(sum);
    return vec_digit(sum);
}

/* Returns the carry out of the low n columns of a sum that is a multiple of 2^(52 n), given only
 * `edge`, which is column n - 1.
 *
 * The lower columns, all below 2^62 in magnitude, would add less than 2^11 in magnitude to the edge
 * and make it a multiple of 2^52. So the nearest multiple is the right one. This replaces c_add of
 * Algorithm 6, which is one too many if those columns are zero and the edge is not. */
VECTOR_INLINE vec truncated_carry(vec edge) {
    return vec_carry(vec_add(edge, vec_all((limb)1 << (DIGIT_BITS - 1))));
}

/* Sets the n digits of r to 2^power in every lane. Requires power < 52 n. */
VECTOR void digits_power_of_two(vec *r, size_t n, size_t power);

/* Turns n columns into digits, modulo 2^(52 n). */
VECTOR void digits_carry(vec *r, size_t n);

/* Sets the digits r = a + b + *carry, where a and b may be columns, and *carry to what is left. */
VECTOR void digits_add(vec *r, const vec *a, const vec *b, size_t n, vec *carry);

/* Sets r = r mod m. Requires r < 2 m. */
VECTOR void digits_reduce_once(vec *r, const vec *m, size_t n);

/* The paper's `expand`: slices LANES numbers of `limbs` limbs each, all below 2^(52 n). */
void digits_expand(vec *r, size_t n, const limb *numbers, size_t limbs);

/* The paper's `contract`, its inverse. Requires a < 2^(64 limbs). */
void digits_contract(limb *numbers, size_t limbs, const vec *a, size_t n);

#endif
