/* Fixed-window exponentiation on the kernels of kernel.h, in all their lanes at once. */
#include "lib/fma/digits.h"
#include "lib/fma/engine.h"
#include "lib/fma/plain_mont.h"
#include "lib/fma/tuned.h"
#include "lib/madd52/mxcsr.h"

#if CTEXP_KERNEL_FMA

#include <xmmintrin.h>

/* The numbers that follow the kernel's workspace. UNIT is 1, LIMB_BASE is 2^64, and the table's
 * first entry is R mod m. */
enum { R_SQUARED, UNIT, LIMB_BASE, POWER, FACTOR, TABLE };

typedef struct {
    const fma_kernel *kernel;
    size_t window;
    size_t limbs;
    limb k0[FMA_LANES]; /* -1 / m mod 2^64 */
    limb moduli[FMA_LANES][MAX_LIMBS];
    alignas(CACHE_LINE) fma_digit leading_zeros[CACHE_LINE / sizeof(fma_digit)];
    fma_digit workspace[];
} fma_context;

static fma_digit *constant(fma_context *c, size_t index) {
    return c->workspace + index * c->kernel->stride;
}

static fma_digit *number(fma_context *c, size_t index) {
    return constant(c, FMA_FOLD_TABLE + c->kernel->rows + index);
}

/* Sets MXCSR for the kernels, and returns the caller's value. All floating point is inside calls,
 * which the compiler cannot move past this. */
static unsigned replace_mxcsr(void) {
#if FMA_INTEGER_DIGITS
    return mxcsr_steady();
#else
    unsigned callers = _mm_getcsr();
    _mm_setcsr(FMA_MXCSR);
    return callers;
#endif
}

static void restore_mxcsr(unsigned callers) {
#if FMA_INTEGER_DIGITS
    mxcsr_restore(callers);
#else
    _mm_setcsr(callers);
#endif
}

static const fma_kernel *kernel_for(size_t bits) {
    for (const fma_kernel *kernel = mont_fma_kernels; kernel->digits != 0; kernel++) {
        if (kernel->min_bits <= bits && bits <= kernel->max_bits) {
            return kernel;
        }
    }
    return NULL;
}

static size_t window_fma_context_size(size_t bits) {
    const fma_kernel *kernel = kernel_for(bits);
    if (kernel == NULL) {
        return 0;
    }
    size_t entries = (size_t)1 << tuned_window(bits, kernel->window);
    size_t numbers = FMA_FOLD_TABLE + kernel->rows + TABLE + entries;
    return sizeof(fma_context) + numbers * kernel->stride * sizeof(fma_digit);
}

/* Sets r = -1 / m mod 2^(64 n): each limb of r clears one limb of 1 + r m. */
static void negated_inverse(limb *r, size_t n, const mont_ctx *mont) {
    limb m[PADDED_LIMBS];
    limb sum[PADDED_LIMBS];
    limbs_extend(m, n, mont->modulus.value, mont->limbs);
    limbs_set(sum, n, 1);
    for (size_t i = 0; i < n; i++) {
        r[i] = sum[i] * mont->modulus.k0;
        limbs_add_multiple(sum + i, m, n - i, r[i]);
    }
}

static void set_montgomery_constants(fma_context *c, size_t lane, const mont_ctx *mont) {
    const fma_kernel *kernel = c->kernel;
    size_t r_limbs = CTEXP_LIMBS(kernel->digits * kernel->width);
    limb inverse[PADDED_LIMBS];
    negated_inverse(inverse, r_limbs, mont);
    digits_fma_from_limbs(kernel, constant(c, FMA_NEGATED_INVERSE), lane, inverse, r_limbs);
    digits_fma_from_limbs(kernel, constant(c, FMA_MODULUS), lane, c->moduli[lane], c->limbs);
}

/* Fills the fold's table from its last row up, dividing by B mod m each time. To divide by B, it
 * multiplies by 2^(64 - width), and one limb of Montgomery's reduction divides by 2^64. That adds
 * at most (B - 1) m / B, so a row stays below m. */
static void set_fold_table(fma_context *c, size_t lane) {
    const fma_kernel *kernel = c->kernel;
    size_t n = c->limbs;
    limb z[MAX_LIMBS + 1];
    limb *row = z + 1;
    limbs_set(z, n + 1, 0);
    row[0] = 1;
    for (size_t i = kernel->rows; i-- > 0;) {
        limb carry = 0;
        for (size_t j = 0; j < n; j++) {
            double_limb raised = (double_limb)row[j] * ((limb)1 << (LIMB_BITS - kernel->width));
            z[j] = (limb)raised | carry;
            carry = (limb)(raised >> LIMB_BITS);
        }
        z[n] = carry + limbs_add_multiple(z, c->moduli[lane], n, z[0] * c->k0[lane]);
        digits_fma_from_limbs(kernel, constant(c, FMA_FOLD_TABLE + i), lane, row, n);
    }
}

static void prepare_lane(fma_context *c, size_t lane, const limb *modulus, size_t bits) {
    const fma_kernel *kernel = c->kernel;
    size_t n = c->limbs;
    limb r_squared[MAX_LIMBS];
    mont_ctx mont;
    plain_mont_init(&mont, modulus, bits);
    mont_power_of_two(&mont, r_squared, 2 * kernel->reduced_digits * kernel->width - n * LIMB_BITS);

    limbs_copy(c->moduli[lane], modulus, n);
    c->k0[lane] = mont.modulus.k0;
    if (kernel->rows > 0) {
        set_fold_table(c, lane);
    } else {
        set_montgomery_constants(c, lane, &mont);
    }
    digits_fma_from_limbs(kernel, number(c, R_SQUARED), lane, r_squared, n);
    digits_fma_from_limbs(kernel, number(c, POWER), lane, r_squared, n); /* for "mul" and "sqr" */
    digits_fma_from_limbs(kernel, number(c, UNIT), lane, (const limb[]){1}, 1);
    digits_fma_from_limbs(kernel, number(c, LIMB_BASE), lane, (const limb[]){0, 1}, 2);
}

static int window_fma_prepare(void *context, const limb *modulus, size_t bits) {
    fma_context *c = context;
    c->kernel = kernel_for(bits);
    if (c->kernel == NULL || c->kernel->lanes != FMA_LANES) {
        return -1;
    }
    c->window = tuned_window(bits, c->kernel->window);
    c->limbs = CTEXP_LIMBS(bits);
    unsigned callers_mxcsr = replace_mxcsr();
    for (size_t lane = 0; lane < FMA_LANES; lane++) {
        prepare_lane(c, lane, modulus + lane * c->limbs, bits);
    }
    c->kernel->set_up(c->workspace);
    restore_mxcsr(callers_mxcsr);
    return 0;
}

/* Sets entry i of the table to FACTOR^i in Montgomery form. */
static void window_fma_fill_table(fma_context *c, size_t entries) {
    const fma_kernel *kernel = c->kernel;
    fma_digit *first = number(c, TABLE + 1);
    kernel->mul(c->workspace, number(c, TABLE), number(c, UNIT), number(c, R_SQUARED));
    kernel->mul(c->workspace, first, number(c, FACTOR), number(c, R_SQUARED));
    for (size_t i = 2; i < entries; i += 2) {
        kernel->sqr(c->workspace, number(c, TABLE + i), number(c, TABLE + i / 2));
        kernel->mul(c->workspace, number(c, TABLE + i + 1), number(c, TABLE + i), first);
    }
}

/* Sets each lane of r to the entry that w bits of its exponent select. */
static void window_fma_look_up(fma_context *c, fma_digit *r, const limb *exponent,
                               size_t exponent_limbs, size_t position, unsigned w) {
    limb indices[VECTOR_DIGITS];
    for (size_t i = 0; i < VECTOR_DIGITS; i++) {
        const limb *own = exponent + i % FMA_LANES * exponent_limbs;
        indices[i] = limbs_bits(own, exponent_limbs, position, w);
    }
    c->kernel->gather(r, number(c, TABLE), (size_t)1 << w, indices);
}

/* Sets POWER = 2^64 FACTOR^exponent mod m, of either sign. */
static void window_fma_power(fma_context *c, const limb *exponent, size_t exponent_bits) {
    const fma_kernel *kernel = c->kernel;
    fma_digit *power = number(c, POWER);
    fma_digit *factor = number(c, FACTOR);
    size_t exponent_limbs = CTEXP_LIMBS(exponent_bits);
    unsigned w = engine_window(c->window, exponent_bits);
    size_t position = (exponent_bits - 1) / w * w;

    window_fma_fill_table(c, (size_t)1 << w);
    window_fma_look_up(c, power, exponent, exponent_limbs, position, w);
    while (position > 0) {
        position -= w;
        window_fma_look_up(c, factor, exponent, exponent_limbs, position, w);
        for (unsigned i = 0; i < w; i++) {
            kernel->sqr(c->workspace, power, power);
        }
        kernel->mul(c->workspace, power, power, factor);
    }
    kernel->mul(c->workspace, power, power, number(c, LIMB_BASE));
}

/* Sets r = POWER / 2^64 mod m, fully reduced. |POWER| is below 2^62 + 2^54 m and m >= 3, so adding
 * 2^61 m leaves it between 0 and 2^64 m. */
static void window_fma_finish(fma_context *c, limb *r, size_t lane) {
    size_t n = c->limbs;
    limb z[MAX_LIMBS + 1];
    digits_fma_to_limbs(c->kernel, z, n + 1, number(c, POWER), lane);
    z[n] += limbs_add_multiple(z, c->moduli[lane], n, (limb)1 << 61);
    engine_finish(r, z, c->moduli[lane], n, c->k0[lane]);
}

static int window_fma_modexp(void *context, limb *result, const limb *base, const limb *exponent,
                             size_t exponent_bits) {
    fma_context *c = context;
    size_t n = c->limbs;
    unsigned callers_mxcsr = replace_mxcsr();
    for (size_t lane = 0; lane < FMA_LANES; lane++) {
        digits_fma_from_limbs(c->kernel, number(c, FACTOR), lane, base + lane * n, n);
    }
    window_fma_power(c, exponent, exponent_bits);
    for (size_t lane = 0; lane < FMA_LANES; lane++) {
        window_fma_finish(c, result + lane * n, lane);
    }
    restore_mxcsr(callers_mxcsr);
    return 0;
}

static void window_fma_run_mul(void *context) {
    fma_context *c = context;
    unsigned callers_mxcsr = replace_mxcsr();
    c->kernel->mul(c->workspace, number(c, POWER), number(c, POWER), number(c, R_SQUARED));
    restore_mxcsr(callers_mxcsr);
}

static void window_fma_run_sqr(void *context) {
    fma_context *c = context;
    unsigned callers_mxcsr = replace_mxcsr();
    c->kernel->sqr(c->workspace, number(c, POWER), number(c, POWER));
    restore_mxcsr(callers_mxcsr);
}

static const ctexp_kernel timed[] = {
    {"mul", window_fma_run_mul}, {"sqr", window_fma_run_sqr}, {NULL, NULL}};

const ctexp_impl window_fma_engine = {
    .lanes = FMA_LANES,
    .context_size = window_fma_context_size,
    .prepare = window_fma_prepare,
    .modexp = window_fma_modexp,
    .kernels = timed,
};

#endif
