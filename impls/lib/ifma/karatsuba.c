/* With h = n / 2 and B = 2^(52 h), a b = D0 + (D1 - D0 - D2) B + D2 B^2, where D0 and D2 are the
 * products of the low and of the high halves, and D1 is the product of the sums of the halves.
 *
 * Products are combined as columns, and carried once. In units of 2^52, a level turns a bound of c
 * on a column's magnitude into 4 c + 3. From 80 for one level or 40 for two, that stays below 2^10,
 * as truncated_carry requires. */
#include "lib/ifma/karatsuba.h"

#define MAX_HALF (MAX_DIGITS / 2)

/* The sum of a number's halves. The paper splits one bit below a digit, to leave room for the
 * carry. Here it is kept aside, so operands need no shifting. */
typedef struct {
    vec digits[MAX_HALF];
    vec overflow; /* a mask */
} half_sum;

VECTOR static void add_halves(half_sum *sum, const vec *a, size_t h) {
    vec carry = vec_all(0);
    digits_add(sum->digits, a, a + h, h, &carry);
    sum->overflow = vec_negative(vec_sub(vec_all(0), carry));
}

/* Returns column h + i of D1, given that of the product of the sums' digits. */
VECTOR_INLINE vec with_overflows(vec column, const half_sum *x, const half_sum *y, size_t i) {
    vec cross = vec_add(vec_and(x->digits[i], y->overflow), vec_and(y->digits[i], x->overflow));
    return vec_add(column, cross);
}

/* Adds column 2 h of D1, which is 1 if both sums overflowed. */
VECTOR_INLINE void add_top(vec *column, const half_sum *x, const half_sum *y) {
    *column = vec_sub(*column, vec_and(x->overflow, y->overflow));
}

VECTOR static void columns(vec *r, const vec *a, const vec *b, size_t n, unsigned levels);

VECTOR static void split_columns(vec *r, const vec *a, const vec *b, size_t n, unsigned levels) {
    size_t h = n / 2;
    half_sum sums[2];
    const half_sum *x = &sums[0], *y = &sums[a != b];
    add_halves(&sums[0], a, h);
    if (a != b) {
        add_halves(&sums[1], b, h);
    }
    vec d1[MAX_DIGITS];
    columns(r, a, b, h, levels - 1);
    columns(r + n, a + h, b + h, h, levels - 1);
    columns(d1, x->digits, y->digits, h, levels - 1);
    for (size_t i = 0; i < h; i++) {
        vec shared = vec_sub(r[h + i], r[n + i]); /* high half of D0 less low half of D2 */
        r[h + i] = vec_add(vec_sub(d1[i], r[i]), shared);
        r[n + i] = vec_sub(vec_sub(with_overflows(d1[h + i], x, y, i), r[n + h + i]), shared);
    }
    add_top(&r[n + h], x, y);
}

/* Sets r to 2 n signed columns that sum to a b. */
VECTOR static void columns(vec *r, const vec *a, const vec *b, size_t n, unsigned levels) {
    if (levels > 0) {
        split_columns(r, a, b, n, levels);
    } else if (a == b) {
        schoolbook_sqr(r, a, n, AS_COLUMNS);
    } else {
        schoolbook_mul(r, a, b, NULL, n, AS_COLUMNS);
    }
}

VECTOR void karatsuba_mul(vec *r, const vec *a, const vec *b, size_t n, unsigned levels) {
    if (levels > 0) {
        split_columns(r, a, b, n, levels);
        digits_carry(r, 2 * n);
    } else if (a == b) {
        schoolbook_sqr(r, a, n, AS_DIGITS);
    } else {
        schoolbook_mul(r, a, b, NULL, n, AS_DIGITS);
    }
}

VECTOR void karatsuba_mul_add(vec *r, const vec *a, const vec *b, const vec *addend, size_t n,
                              unsigned levels) {
    if (levels == 0) {
        schoolbook_mul(r, a, b, addend, n, AS_DIGITS);
        return;
    }
    vec carry = vec_all(0);
    split_columns(r, a, b, n, levels);
    digits_add(r, r, addend, 2 * n, &carry);
}

/* The low half needs D0 and the low halves of the two cross products. With one level, that is just
 * what the schoolbook computes. */
VECTOR void karatsuba_low(vec *r, const vec *a, const vec *b, size_t n, unsigned levels) {
    if (levels < 2) {
        schoolbook_low(r, a, b, n, AS_DIGITS);
        return;
    }
    size_t h = n / 2;
    vec cross[2][MAX_HALF];
    columns(r, a, b, h, levels - 1);
    schoolbook_low(cross[0], a, b + h, h, AS_COLUMNS);
    schoolbook_low(cross[1], a + h, b, h, AS_COLUMNS);
    for (size_t i = 0; i < h; i++) {
        r[h + i] = vec_add(r[h + i], vec_add(cross[0][i], cross[1][i]));
    }
    digits_carry(r, n);
}

/* The high half needs all of D2, but only the high halves of D0 and D1. */
VECTOR void karatsuba_truncated(vec *r, const vec *a, const vec *b, const vec *addend, size_t n,
                                unsigned levels) {
    if (levels == 0) {
        schoolbook_truncated(r, a, b, addend, n);
        return;
    }
    size_t h = n / 2;
    half_sum x, y;
    add_halves(&x, a, h);
    add_halves(&y, b, h);
    vec d0[MAX_HALF], d1[MAX_HALF], d0_edge, d1_edge;
    schoolbook_high(d0, &d0_edge, a, b, h);
    schoolbook_high(d1, &d1_edge, x.digits, y.digits, h);
    columns(r, a + h, b + h, h, levels - 1);

    vec edge = vec_add(d0[h - 1], vec_sub(vec_sub(d1_edge, d0_edge), r[h - 1]));
    for (size_t i = 0; i < h; i++) {
        vec middle = vec_sub(vec_sub(with_overflows(d1[i], &x, &y, i), d0[i]), r[h + i]);
        r[i] = vec_add(r[i], middle);
    }
    add_top(&r[h], &x, &y);
    vec carry = truncated_carry(vec_add(edge, addend[n - 1]));
    digits_add(r, r, addend + n, n, &carry);
}
