#include "lib/ifma/digits.h"

VECTOR void digits_power_of_two(vec *r, size_t n, size_t power) {
    memset(r, 0, n * sizeof(vec));
    r[power / DIGIT_BITS] = vec_all((limb)1 << (power % DIGIT_BITS));
}

VECTOR void digits_carry(vec *r, size_t n) {
    vec carry = vec_all(0);
    for (size_t i = 0; i < n; i++) {
        r[i] = digit_of(r[i], &carry);
    }
}

VECTOR void digits_add(vec *r, const vec *a, const vec *b, size_t n, vec *carry) {
    vec running = *carry;
    for (size_t i = 0; i < n; i++) {
        r[i] = digit_of(vec_add(a[i], b[i]), &running);
    }
    *carry = running;
}

VECTOR void digits_reduce_once(vec *r, const vec *m, size_t n) {
    vec borrow = vec_all(0);
    for (size_t i = 0; i < n; i++) {
        r[i] = digit_of(vec_sub(r[i], m[i]), &borrow);
    }
    vec was_below = vec_negative(borrow), carry = vec_all(0);
    for (size_t i = 0; i < n; i++) {
        r[i] = digit_of(vec_add(r[i], vec_and(m[i], was_below)), &carry);
    }
}

void digits_expand(vec *r, size_t n, const limb *numbers, size_t limbs) {
    memset(r, 0, n * sizeof(vec));
    for (size_t i = 0; i < n && i * DIGIT_BITS < limbs * LIMB_BITS; i++) {
        for (size_t lane = 0; lane < LANES; lane++) {
            const limb *number = numbers + lane * limbs;
            vec_set_lane(&r[i], lane, limbs_bits(number, limbs, i * DIGIT_BITS, DIGIT_BITS));
        }
    }
}

void digits_contract(limb *numbers, size_t limbs, const vec *a, size_t n) {
    memset(numbers, 0, LANES * limbs * sizeof(limb));
    for (size_t i = 0; i < n && i * DIGIT_BITS < limbs * LIMB_BITS; i++) {
        size_t index = i * DIGIT_BITS / LIMB_BITS, shift = i * DIGIT_BITS % LIMB_BITS;
        for (size_t lane = 0; lane < LANES; lane++) {
            limb *number = numbers + lane * limbs, digit = vec_lane(&a[i], lane);
            number[index] |= digit << shift;
            if (shift + DIGIT_BITS > LIMB_BITS && index + 1 < limbs) {
                number[index + 1] = digit >> (LIMB_BITS - shift);
            }
        }
    }
}
