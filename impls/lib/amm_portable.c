/* Gueron's Algorithms 4 and 5 in C, by product scanning: a * b + q * m is summed one column at
 * a time, so the running sum stays in registers and each limb of the result is written once. */
#include "lib/amm.h"

#define INLINE static inline __attribute__((always_inline))

/* The number low + 2^64 high. Each product's halves are summed apart, which leaves 64 spare bits
 * above both and so needs no comparison to find a carry. */
typedef struct {
    double_limb low, high;
} column;

INLINE void add_product(column *sum, limb x, limb y) {
    double_limb product = (double_limb)x * y;
    sum->low += (limb)product;
    sum->high += (limb)(product >> LIMB_BITS);
}

/* Adds x[i] * y[k - i] for first <= i < end. */
INLINE void add_products(column *sum, const limb *x, const limb *y, size_t k, size_t first,
                         size_t end) {
#pragma GCC unroll 4
    for (size_t i = first; i < end; i++) {
        add_product(sum, x[i], y[k - i]);
    }
}

/* Adds column k of a^2 from row `first` on, computing each product off the diagonal once. */
INLINE void add_square_products(column *sum, const limb *a, size_t k, size_t first) {
    column triangle = {0, 0};
    add_products(&triangle, a, a, k, first, (k + 1) / 2);
    sum->low += 2 * triangle.low;
    sum->high += 2 * triangle.high;
    if (k % 2 == 0) {
        add_product(sum, a[k / 2], a[k / 2]);
    }
}

/* Returns the lowest limb of the sum and divides the sum by 2^64. */
INLINE limb shift_out(column *sum) {
    limb lowest = (limb)sum->low;
    sum->low = (sum->low >> LIMB_BITS) + sum->high;
    sum->high = 0;
    return lowest;
}

/* What step 7 compares with. */
typedef enum { BELOW_R, BELOW_M } bound;

/* Sets r = (a * b + q * m) / 2^(64 rows), less m if that reaches the bound, where b and q have
 * `rows` limbs and q makes the division exact. With `square` set, b is a. */
INLINE void multiply(limb *r, const limb *a, const limb *b, size_t rows, const amm_modulus *m,
                     int square, bound result) {
    size_t n = m->limbs;
    limb q[MAX_LIMBS];
    limb t[MAX_LIMBS];
    column sum = {0, 0};

    for (size_t k = 0; k < rows; k++) {
        if (square) {
            add_square_products(&sum, a, k, 0);
        } else {
            add_products(&sum, b, a, k, 0, k + 1);
        }
        add_products(&sum, q, m->value, k, 0, k);
        q[k] = (limb)sum.low * m->k0;
        add_product(&sum, q[k], m->value[0]);
        shift_out(&sum);
    }
    for (size_t k = rows; k < rows + n; k++) {
        size_t first = k < n ? 0 : k - n + 1;
        if (square) {
            add_square_products(&sum, a, k, first);
        } else {
            add_products(&sum, b, a, k, first, rows);
        }
        add_products(&sum, q, m->value, k, first, rows);
        t[k - rows] = shift_out(&sum);
    }
    if (result == BELOW_M) {
        limbs_reduce_once(r, t, (limb)sum.low, m->value, n);
    } else {
        limbs_sub_masked(r, t, m->value, n, ct_mask_from_bit((limb)sum.low));
    }
}

static void amm_portable_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    multiply(r, a, b, m->limbs, m, 0, BELOW_R);
}

static void amm_portable_sqr(limb *r, const limb *a, const amm_modulus *m) {
    multiply(r, a, a, m->limbs, m, 1, BELOW_R);
}

static void amm_portable_half_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    multiply(r, a, b, HALF_LIMBS(m->limbs), m, 0, BELOW_R);
}

const amm_kernel amm_portable = {amm_portable_mul, amm_portable_sqr, amm_portable_half_mul};

static void mm_portable_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    multiply(r, a, b, m->limbs, m, 0, BELOW_M);
}

static void mm_portable_sqr(limb *r, const limb *a, const amm_modulus *m) {
    multiply(r, a, a, m->limbs, m, 1, BELOW_M);
}

const amm_kernel mm_portable = {.mul = mm_portable_mul, .sqr = mm_portable_sqr};
