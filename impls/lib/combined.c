/* mont_mul(a, b) reduces the growing product once for each limb of b. Here the multiplicand a is
 * reduced instead, so one chain of reductions serves both products:
 *
 *     a * b / 2^(64 (n - 1)) = the sum of b[j] * (a / 2^(64 (n - 1 - j)) mod m)
 */
#include "lib/combined.h"

#include "lib/hook.h"

/* Sets t = t + x * y mod 2^(64 n) and returns the limb that is carried out. */
typedef limb row_fn(limb *t, const limb *x, limb y, size_t n);

static limb portable_row(limb *t, const limb *x, limb y, size_t n) {
    limb carry = 0;
    for (size_t i = 0; i < n; i++) {
        double_limb sum = (double_limb)x[i] * y + t[i] + carry;
        t[i] = (limb)sum;
        carry = (limb)(sum >> LIMB_BITS);
    }
    return carry;
}

#if CTEXP_KERNEL_ADX
/* Printed by gen_combined.py, and indexed by n. A size without assembly has NULL. */
extern row_fn *const combined_adx_rows[MAX_LIMBS + 1];
_Static_assert(MAX_LIMBS == 256, "gen_combined.py writes this many entries");
#endif

static row_fn *row_for(size_t n) {
#if CTEXP_KERNEL_ADX
    if (combined_adx_rows[n] != NULL) {
        return combined_adx_rows[n];
    }
#else
    (void)n;
#endif
    return portable_row;
}

/* The number low + R high. Reductions move `low` up through the spare limbs. */
typedef struct {
    alignas(CACHE_LINE) limb low[MAX_LIMBS + 2];
    double_limb high;
} accumulator;

/* Adds the multiple of m that makes t[0] zero to n limbs of t, and returns the carry. */
static limb clear_lowest(const mont_ctx *mont, row_fn *row, limb *t) {
    return row(t, mont->modulus.value, t[0] * mont->modulus.k0, mont->limbs);
}

/* Sets r = sum / 2^128 mod m. The sum is below n 2^64 R, so the quotient is below R + m. */
static void finish(const mont_ctx *mont, row_fn *row, limb *r, accumulator *sum) {
    size_t n = mont->limbs;
    for (size_t i = 0; i < 2; i++) {
        sum->high += clear_lowest(mont, row, sum->low + i);
        sum->low[n + i] = (limb)sum->high;
        sum->high >>= LIMB_BITS;
    }
    limbs_sub_masked(r, sum->low + 2, mont->modulus.value, n, ct_mask_from_bit((limb)sum->high));
}

void combined_mul(const mont_ctx *mont, limb *ab, limb *ac, const limb *a, const limb *b,
                  const limb *c) {
    size_t n = mont->limbs;
    row_fn *row = row_for(n);
    limb shifting[2 * MAX_LIMBS];
    accumulator y, z;
    limbs_copy(shifting, a, n);
    limbs_set(y.low, n, 0);
    limbs_set(z.low, n, 0);
    y.high = z.high = 0;

    /* Invariant: x = a / 2^(64 (n - 1 - j)) mod m, and x is below R. */
    limb *x = shifting;
    for (size_t j = n; j-- > 0;) {
        y.high += row(y.low, x, b[j], n);
        z.high += row(z.low, x, c[j], n);
        if (j > 0) {
            x[n] = clear_lowest(mont, row, x);
            x++;
        }
    }
    finish(mont, row, ab, &y);
    HOOK(HOOK_COMBINED, ab, n);
    finish(mont, row, ac, &z);
    HOOK(HOOK_COMBINED, ac, n);
}
