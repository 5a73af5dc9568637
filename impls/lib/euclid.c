/* Lehmer's form of the extended Euclidean algorithm (Knuth, The Art of Computer Programming,
 * section 4.5.2): quotients are found from the top 64 bits, and applied about 30 bits at a time. */
#include "lib/euclid.h"

typedef __int128 signed_double_limb;

/* Two consecutive remainders r[0] > r[1] and their cofactors: r[i] = a[i] * x mod m.
 * Remainders have n limbs. Cofactors lie in [-m, m] and have n + 1, in two's complement. */
typedef struct {
    limb r[2][MAX_LIMBS];
    limb a[2][MAX_LIMBS + 1];
    size_t n;
} euclid;

/* Takes a pair (p0, p1) to (u[0] p0 + v[0] p1, u[1] p0 + v[1] p1). Entries are below 2^32. */
typedef struct {
    int64_t u[2], v[2];
} matrix;

static size_t excess(size_t a, size_t b) {
    return a > b ? a - b : 0;
}

static void apply(matrix t, limb *p0, limb *p1, size_t n) {
    signed_double_limb sum0 = 0;
    signed_double_limb sum1 = 0;
    for (size_t i = 0; i < n; i++) {
        sum0 += (signed_double_limb)t.u[0] * p0[i] + (signed_double_limb)t.v[0] * p1[i];
        sum1 += (signed_double_limb)t.u[1] * p0[i] + (signed_double_limb)t.v[1] * p1[i];
        p0[i] = (limb)sum0;
        p1[i] = (limb)sum1;
        sum0 >>= LIMB_BITS;
        sum1 >>= LIMB_BITS;
    }
}

/* Takes the steps whose quotients the top 64 bits of r[0] decide, none of them from an r[1] below
 * 2^stop_bits. Returns false if there is no such step.
 *
 * In units of 2^shift, a true remainder is within |v| of its estimate. So a quotient is right if
 * the new remainder stays non-negative and below the previous one at both ends of that range. */
static bool lehmer_steps(euclid *e, size_t stop_bits) {
    size_t bits = limbs_bit_length_var(e->r[0], e->n);
    size_t shift = excess(bits, LIMB_BITS);
    limb stop = (limb)1 << excess(stop_bits, shift);
    limb r0 = limbs_bits(e->r[0], e->n, shift, LIMB_BITS);
    limb r1 = limbs_bits(e->r[1], e->n, shift, LIMB_BITS);
    limb error0 = 0; /* |v[0]| */
    limb error1 = 1; /* |v[1]| */
    matrix t = {.u = {1, 0}, .v = {0, 1}};

    while (r1 >= stop + error1) {
        limb q = r0 / r1;
        limb r2 = r0 % r1;
        limb error2 = error0 + q * error1;
        if (r2 < error2 || r1 - r2 < error1 + error2) {
            break;
        }
        t = (matrix){.u = {t.u[1], t.u[0] - (int64_t)q * t.u[1]},
                     .v = {t.v[1], t.v[0] - (int64_t)q * t.v[1]}};
        r0 = r1;
        r1 = r2;
        error0 = error1;
        error1 = error2;
    }
    if (error0 == 0) {
        return false;
    }
    apply(t, e->r[0], e->r[1], CTEXP_LIMBS(bits));
    apply(t, e->a[0], e->a[1], e->n + 1);
    return true;
}

/* Subtracts factor * 2^(64 offset) times row 1 from row 0. */
static void subtract_rows(euclid *e, limb factor, size_t offset) {
    if (factor != 0) {
        limbs_sub_multiple(e->r[0] + offset, e->r[1], e->n - offset, factor);
        limbs_sub_multiple(e->a[0] + offset, e->a[1], e->n + 1 - offset, factor);
    }
}

/* Takes one step with a quotient of any size, by underestimating it about 31 bits at a time.
 * Requires r[1] > 0. */
static void division_step(euclid *e) {
    size_t n = e->n;
    size_t divisor_shift = excess(limbs_bit_length_var(e->r[1], n), LIMB_BITS / 2);
    limb divisor = limbs_bits(e->r[1], n, divisor_shift, LIMB_BITS) + (divisor_shift > 0);

    while (!limbs_less(e->r[0], e->r[1], n)) {
        size_t scale = excess(limbs_bit_length_var(e->r[0], n), divisor_shift + LIMB_BITS);
        limb q = limbs_bits(e->r[0], n, divisor_shift + scale, LIMB_BITS) / divisor;
        double_limb factor = (double_limb)(q > 0 ? q : 1) << (scale % LIMB_BITS);
        subtract_rows(e, (limb)factor, scale / LIMB_BITS);
        subtract_rows(e, (limb)(factor >> LIMB_BITS), scale / LIMB_BITS + 1);
    }
    ct_swap(e->r[0], e->r[1], n, ct_mask_from_bit(1));
    ct_swap(e->a[0], e->a[1], n + 1, ct_mask_from_bit(1));
}

/* Runs from (m, x) until r[1] is the first remainder below 2^stop_bits. */
static void run(euclid *e, const limb *x, const limb *m, size_t n, size_t stop_bits) {
    e->n = n;
    limbs_copy(e->r[0], m, n);
    limbs_copy(e->r[1], x, n);
    limbs_set(e->a[0], n + 1, 0);
    limbs_set(e->a[1], n + 1, 1);
    while (limbs_bit_length_var(e->r[1], n) > stop_bits) {
        if (!lehmer_steps(e, stop_bits)) {
            division_step(e);
        }
    }
}

bool euclid_split_var(limb *x0, limb *x1, const limb *x, const limb *m, size_t n) {
    euclid e;
    run(&e, x, m, n, HALF_LIMBS(n) * LIMB_BITS);
    /* |a[1]| <= m / r[0] < c, since r[0] >= c and m < c^2 (their Lemma 1). */
    bool negative = e.a[1][n] != 0;
    if (negative) {
        limbs_negate(e.a[1], e.a[1], n);
    }
    limbs_copy(x0, e.a[1], n);
    limbs_copy(x1, e.r[1], n);
    return negative;
}

bool euclid_invert_var(limb *r, const limb *x, const limb *m, size_t n) {
    euclid e;
    run(&e, x, m, n, 0);
    if (limbs_bit_length_var(e.r[0], n) != 1) {
        return false;
    }
    if (e.a[0][n] != 0) {
        limbs_add(e.a[0], e.a[0], m, n);
    }
    limbs_copy(r, e.a[0], n);
    return true;
}
