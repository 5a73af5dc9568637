/* Algorithm 7: fixed windows from left to right, with the whole table read for every digit. */
#include "lib/ifma/montgomery.h"
#include "lib/madd52/mxcsr.h"

#define MAX_WINDOW 5

/* The most stack that a call takes. tests/test_erasure_built_in.py measures it.
 * Without optimisation, every inlined intrinsic keeps its own vectors in the frame. */
#ifdef __OPTIMIZE__
#define BATCH_STACK (12 * sizeof(vec[MAX_DIGITS]) + 8192)
#else
#define BATCH_STACK (20 * sizeof(vec[MAX_DIGITS]) + 8192)
#endif

typedef struct {
    sliced_mont mont;
    size_t size; /* of all this context */
    /* What the kernels work on. */
    vec working[MAX_DIGITS], quotient[MAX_DIGITS], product[2 * MAX_DIGITS];
    limb numbers[LANES * CTEXP_LIMBS(BATCH52_MAX_BITS)];
    alignas(CACHE_LINE) vec powers[]; /* n digits each */
} batch_context;

batch52_method batch52_best(size_t bits) {
    /* Karatsuba pads to 20 digits, so it serves only sizes that need all 80 anyway. */
    int largest = sliced_digits(BATCH52_SCHOOLBOOK, bits) == MAX_DIGITS;
    return (batch52_method){largest ? BATCH52_KARATSUBA : BATCH52_SCHOOLBOOK, BATCH52_TRUNCATED};
}

/* The paper's widths are 4 for 1024 bits and 5 above. A short exponent would not repay the table.
 */
static unsigned window_for(size_t exponent_bits) {
    static const size_t longest[MAX_WINDOW] = {0, 4, 24, 96, 1040};
    unsigned window = 1;
    while (window < MAX_WINDOW && exponent_bits > longest[window]) {
        window++;
    }
    return window;
}

size_t batch52_context_size(batch52_method method, size_t bits) {
    if (bits < 2 || bits > BATCH52_MAX_BITS) {
        return 0;
    }
    size_t table_digits = sliced_digits(method.product, bits) << MAX_WINDOW;
    return sizeof(batch_context) + table_digits * sizeof(vec);
}

VECTOR static int set_up(batch52_method method, batch_context *c, const limb *modulus,
                         size_t bits) {
    c->size = batch52_context_size(method, bits);
    if (c->size == 0) {
        return -1;
    }
    unsigned callers_mxcsr = mxcsr_steady();
    sliced_init(&c->mont, method, modulus, bits);
    mxcsr_restore(callers_mxcsr);
    vec_copy(c->working, c->mont.r_squared, c->mont.digits);
    return 0;
}

int batch52_prepare(batch52_method method, void *context, const limb *modulus, size_t bits) {
    return CTEXP_CALL_AND_ERASE(BATCH_STACK, set_up, method, context, modulus, bits);
}

void batch52_release(void *context) {
    batch_context *c = context;
    ctexp_erase(c, c->size);
}

/* Sets power i of the table to base^i in Montgomery form, for every i below 2^window. */
VECTOR static void fill_table(batch_context *c, const limb *base, unsigned window) {
    const sliced_mont *mont = &c->mont;
    size_t n = mont->digits;
    vec *first = c->powers + n;
    vec_copy(c->powers, mont->one, n);
    digits_expand(first, n, base, mont->limbs);
    sliced_mul(mont, first, first, mont->r_squared);
    for (size_t i = 2; i < (size_t)1 << window; i++) {
        const vec *lower = c->powers + i / 2 * n, *upper = c->powers + (i + 1) / 2 * n;
        sliced_mul(mont, c->powers + i * n, lower, upper);
    }
}

/* Sets each lane of r to the power that its exponent selects at `position`. */
VECTOR static void select_power(const batch_context *c, vec *r, const limb *exponent, size_t limbs,
                                size_t position, unsigned window) {
    size_t n = c->mont.digits, count = (size_t)1 << window;
    vec digit, chosen[1 << MAX_WINDOW];
    for (size_t lane = 0; lane < LANES; lane++) {
        vec_set_lane(&digit, lane, limbs_bits(exponent + lane * limbs, limbs, position, window));
    }
    for (size_t i = 0; i < count; i++) {
        chosen[i] = vec_negative(vec_sub(vec_xor(digit, vec_all(i)), vec_all(1)));
    }
    for (size_t at = 0; at < n; at += TILE) {
        vec kept[TILE];
        UNROLLED for (int k = 0; k < TILE; k++) {
            kept[k] = vec_all(0);
        }
        for (size_t i = 0; i < count; i++) {
            UNROLLED for (int k = 0; k < TILE; k++) {
                kept[k] = vec_xor(kept[k], vec_and(c->powers[i * n + at + k], chosen[i]));
            }
        }
        UNROLLED for (int k = 0; k < TILE; k++) {
            r[at + k] = kept[k];
        }
    }
}

VECTOR static void exponentiate(batch_context *c, limb *result, const limb *base,
                                const limb *exponent, size_t exponent_bits) {
    const sliced_mont *mont = &c->mont;
    unsigned window = window_for(exponent_bits);
    size_t limbs = CTEXP_LIMBS(exponent_bits);
    size_t position = (exponent_bits - 1) / window * window;
    vec y[MAX_DIGITS], power[MAX_DIGITS];

    fill_table(c, base, window);
    select_power(c, y, exponent, limbs, position, window);
    while (position > 0) {
        position -= window;
        select_power(c, power, exponent, limbs, position, window);
        for (unsigned i = 0; i < window; i++) {
            sliced_mul(mont, y, y, y);
        }
        sliced_mul(mont, y, y, power);
    }
    sliced_decode(mont, y, y);
    digits_contract(result, mont->limbs, y, mont->digits);
}

static int exponentiate_steadily(void *context, limb *result, const limb *base,
                                 const limb *exponent, size_t exponent_bits) {
    unsigned callers_mxcsr = mxcsr_steady();
    exponentiate(context, result, base, exponent, exponent_bits);
    mxcsr_restore(callers_mxcsr);
    return 0;
}

int batch52_modexp(void *context, limb *result, const limb *base, const limb *exponent,
                   size_t exponent_bits) {
    return CTEXP_CALL_AND_ERASE(BATCH_STACK, exponentiate_steadily, context, result, base, exponent,
                                exponent_bits);
}

static void run_mul(void *context) {
    batch_context *c = context;
    sliced_mul(&c->mont, c->working, c->working, c->mont.r_squared);
}

static void run_sqr(void *context) {
    batch_context *c = context;
    sliced_mul(&c->mont, c->working, c->working, c->working);
}

static void run_product(void *context) {
    batch_context *c = context;
    karatsuba_mul(c->product, c->working, c->mont.r_squared, c->mont.digits, c->mont.levels);
}

static void run_square(void *context) {
    batch_context *c = context;
    karatsuba_mul(c->product, c->working, c->working, c->mont.digits, c->mont.levels);
}

/* The operands are not a real T and q, so the result is meaningless. The time is the same. */
static void run_product_add(void *context) {
    batch_context *c = context;
    sliced_add_multiple(&c->mont, c->quotient, c->product, c->working);
}

static void run_expand(void *context) {
    batch_context *c = context;
    digits_expand(c->quotient, c->mont.digits, c->numbers, c->mont.limbs);
}

static void run_contract(void *context) {
    batch_context *c = context;
    digits_contract(c->numbers, c->mont.limbs, c->mont.r_squared, c->mont.digits);
}

const ctexp_kernel batch52_kernels[] = {
    {"mul", run_mul},
    {"sqr", run_sqr},
    {"product", run_product},
    {"square", run_square},
    {"product-add", run_product_add},
    {"expand", run_expand},
    {"contract", run_contract},
    {NULL, NULL},
};
