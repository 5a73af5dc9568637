/* Gueron's Algorithms 4 and 5 in C, by product scanning: a * b + q * m is summed one column at
 * a time, so the running sum stays in registers and each limb of the result is written once. */
#include "lib/amm.h"

/* Without optimisation, inlined copies would each keep their own variables, in frames of 20 KB. */
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* A column's sum, which needs three limbs. The usual way to find the top limb is to compare double
 * limbs after each addition, which gcc may do by branching. Here it comes from an estimate.
 *
 * The estimate drops less than 1 from each of fewer than 2^10 terms, and starts at SLACK. So it is
 * above floor(sum / 2^96), by at most 2 SLACK. Subtracting that quotient's low 32 bits, which are
 * the top of `low`, leaves 2^32 times the top limb, plus an excess that a shift drops. */
typedef struct {
    double_limb low; /* the sum mod 2^128 */
    limb estimate;   /* SLACK, and floor(product / 2^96) for each product */
} column;

#define SLACK (1 << 16)
_Static_assert(2 * MAX_LIMBS + 1 < 1 << 10, "a column has 2 n products and a carry");

INLINE limb highest_32_bits(double_limb x) {
    return (limb)(x >> LIMB_BITS) >> 32;
}

INLINE void add_product(column *sum, limb x, limb y) {
    double_limb product = (double_limb)x * y;
    sum->low += product;
    sum->estimate += highest_32_bits(product);
    /* For speed: without it, compilers form all the products first and spill them. */
    __asm__("" : "+r"(sum->estimate) : "r"((limb)(sum->low >> LIMB_BITS)));
}

/* Returns floor(sum / 2^64). */
INLINE double_limb carry_of(const column *sum) {
    limb top = (sum->estimate - highest_32_bits(sum->low)) >> 32;
    /* For speed: an operand is better read again than copied to the stack for the next column. */
    __asm__("" : : : "memory");
    return (double_limb)top << LIMB_BITS | (limb)(sum->low >> LIMB_BITS);
}

/* One product: a has n limbs, and b and q have `rows`. */
typedef struct {
    const limb *a, *b;
    const amm_modulus *m;
    size_t n, rows;
    int square;   /* b is a */
    int unrolled; /* n and rows are constants, and the code has no loop */
    limb *q;
} task;

/* Adds x[i] * y[k - i] for first <= i < end. */
INLINE void add_products(column *sum, task t, const limb *x, const limb *y, size_t k, size_t first,
                         size_t end) {
    if (t.unrolled) {
#pragma GCC unroll 16
        for (size_t i = first; i < end; i++) {
            add_product(sum, x[i], y[k - i]);
        }
        return;
    }
    size_t count = end - first;
    const limb *up = x + first;
    const limb *above = y + (k + 1 - first);
    for (; count >= 4; count -= 4, up += 4, above -= 4) {
        add_product(sum, up[0], above[-1]);
        add_product(sum, up[1], above[-2]);
        add_product(sum, up[2], above[-3]);
        add_product(sum, up[3], above[-4]);
    }
    if (count & 2) {
        add_product(sum, *up++, *--above);
        add_product(sum, *up++, *--above);
    }
    if (count & 1) {
        add_product(sum, *up, above[-1]);
    }
}

/* Sums column k of a * b + q * m onto the carry from below, and returns the next carry. The first
 * `rows` columns each yield a limb of q, which makes their lowest limb 0, and the rest one of r. */
INLINE double_limb add_column(limb *r, task t, size_t k, double_limb carry, int yields_q) {
    size_t first = yields_q || k < t.n ? 0 : k - t.n + 1;
    column sum = {0, SLACK};
    if (t.square) {
        add_products(&sum, t, t.a, t.a, k, first, (k + 1) / 2);
        sum.low *= 2;
        sum.estimate *= 2;
        if (k % 2 == 0) {
            add_product(&sum, t.a[k / 2], t.a[k / 2]);
        }
    } else {
        add_products(&sum, t, t.b, t.a, k, first, yields_q ? k + 1 : t.rows);
    }
    add_products(&sum, t, t.q, t.m->value, k, first, yields_q ? k : t.rows);
    sum.low += carry; /* last, so that the products need not wait for it */
    if (yields_q) {
        t.q[k] = (limb)sum.low * t.m->k0;
        add_product(&sum, t.q[k], t.m->value[0]);
    } else {
        r[k - t.rows] = (limb)sum.low;
    }
    return carry_of(&sum);
}

/* Steps 1 to 6: sets r = (a * b + q * m) / 2^(64 rows), where q makes the division exact, and
 * returns the bit above its n limbs. r is neither a nor b. */
INLINE limb multiply(limb *r, task t) {
    limb q[MAX_LIMBS];
    t.q = q;
    double_limb carry = 0;
    if (t.unrolled) {
#pragma GCC unroll 16
        for (size_t k = 0; k < t.rows; k++) {
            carry = add_column(r, t, k, carry, 1);
        }
#pragma GCC unroll 16
        for (size_t k = t.rows; k < t.rows + t.n - 1; k++) {
            carry = add_column(r, t, k, carry, 0);
        }
    } else {
        for (size_t k = 0; k < t.rows; k++) {
            carry = add_column(r, t, k, carry, 1);
        }
        for (size_t k = t.rows; k < t.rows + t.n - 1; k++) {
            carry = add_column(r, t, k, carry, 0);
        }
    }
    r[t.n - 1] = (limb)carry;
    return (limb)(carry >> LIMB_BITS);
}

/* Sets r = t - (mask ? m : 0) mod R. If the mask is set, returns whether t >= m. */
INLINE limb subtract(limb *r, const limb *t, const amm_modulus *m, size_t n, ct_mask mask) {
    limb carry = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++) {
        limb term = m->negated[i] & mask;
        limb sum = t[i] + term;
        limb total = sum + carry;
        carry = (limb)(sum < term) + (total < carry);
        r[i] = total;
    }
    return carry;
}

typedef limb steps_fn(limb *r, const limb *a, const limb *b, const amm_modulus *m);

/* Both algorithms share these, so that they differ in step 7 alone. */
typedef struct {
    steps_fn *mul, *sqr, *half_mul;
    limb (*subtract)(limb *r, const limb *t, const amm_modulus *m, ct_mask mask);
} steps;

#define STEPS_FN(name, n, rows, square, unrolled)                                                  \
    static limb name(limb *r, const limb *a, const limb *b, const amm_modulus *m) {                \
        return multiply(r, (task){a, b, m, n, rows, square, unrolled, NULL});                      \
    }

#define STEPS(name, n, unrolled)                                                                   \
    STEPS_FN(name##_mul, n, n, 0, unrolled)                                                        \
    STEPS_FN(name##_sqr, n, n, 1, unrolled)                                                        \
    STEPS_FN(name##_half_mul, n, HALF_LIMBS(n), 0, unrolled)                                       \
    static limb name##_subtract(limb *r, const limb *t, const amm_modulus *m, ct_mask mask) {      \
        return subtract(r, t, m, n, mask);                                                         \
    }                                                                                              \
    static const steps name = {name##_mul, name##_sqr, name##_half_mul, name##_subtract}

STEPS(columns, m->limbs, 0);

/* Short columns spend much of their time on loops. Assembly takes these sizes where there is any,
 * and gcc needs 20 s to put its sanitizers into the unrolled code. */
#if CTEXP_KERNEL_ADX || CTEXP_KERNEL_UMULH || defined(__SANITIZE_ADDRESS__)
static const steps *steps_for(const amm_modulus *m) {
    (void)m;
    return &columns;
}
#else
STEPS(columns_8, 8, 1);
STEPS(columns_16, 16, 1);

static const steps *steps_for(const amm_modulus *m) {
    return m->limbs == 8 ? &columns_8 : m->limbs == 16 ? &columns_16 : &columns;
}
#endif

static void almost_montgomery(steps_fn *run, limb *r, const limb *a, const limb *b,
                              const amm_modulus *m) {
    limb t[MAX_LIMBS];
    limb above = run(t, a, b, m);
    steps_for(m)->subtract(r, t, m, ct_mask_from_bit(above));
}

static void amm_portable_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    almost_montgomery(steps_for(m)->mul, r, a, b, m);
}

static void amm_portable_sqr(limb *r, const limb *a, const amm_modulus *m) {
    almost_montgomery(steps_for(m)->sqr, r, a, a, m);
}

static void amm_portable_half_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    almost_montgomery(steps_for(m)->half_mul, r, a, b, m);
}

const amm_kernel amm_portable = {amm_portable_mul, amm_portable_sqr, amm_portable_half_mul};

static void montgomery(steps_fn *run, limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    limb t[MAX_LIMBS];
    limb above = run(t, a, b, m);
    limb too_large = above | steps_for(m)->subtract(r, t, m, ct_mask_from_bit(1));
    steps_for(m)->subtract(r, t, m, ct_mask_from_bit(too_large));
}

static void mm_portable_mul(limb *r, const limb *a, const limb *b, const amm_modulus *m) {
    montgomery(steps_for(m)->mul, r, a, b, m);
}

static void mm_portable_sqr(limb *r, const limb *a, const amm_modulus *m) {
    montgomery(steps_for(m)->sqr, r, a, a, m);
}

const amm_kernel mm_portable = {.mul = mm_portable_mul, .sqr = mm_portable_sqr};
