/* Fixed-window exponentiation on the kernels of kernel.h, in all their lanes at once.
 *
 * A group is the SLICES lanes that one call of a kernel serves. fastest-x2 has two groups, which
 * take turns: the core works on one while the other waits for its carries. */
#include "lib/fma/engine.h"
#include "lib/fma/plain_mont.h"
#include "lib/fma/tuned.h"
#include "lib/madd52/digits.h"
#include "lib/madd52/mxcsr.h"

#define GROUPS (MADD52_LANES / SLICES)

/* A group's numbers. UNIT is 1, LIMB_BASE is 2^64, and the table's first entry is R mod m. */
enum { R_SQUARED, UNIT, LIMB_BASE, POWER, FACTOR, TABLE };

/* Offsets and sizes in limbs. A group's memory holds its constants, its product and its numbers. */
typedef struct {
    size_t product, numbers, stride, size;
} group_layout;

typedef struct {
    const madd52_kernel *kernel;
    size_t window;
    group_layout layout;
    size_t limbs;
    limb k0[MADD52_LANES]; /* -1 / m mod 2^64 */
    limb moduli[MADD52_LANES][MAX_LIMBS];
    alignas(CACHE_LINE) limb groups[];
} madd52_context;

static group_layout layout_for(const madd52_kernel *kernel, size_t bits) {
    size_t number_limbs = kernel->vectors * VECTOR_LIMBS;
    group_layout layout = {.stride = number_limbs + VECTOR_LIMBS};
    layout.product = VECTOR_LIMBS + kernel->step * number_limbs;
    layout.numbers = layout.product + 2 * layout.stride;
    /* The last `reduce_and_scan` may read past the table, though it chooses nothing there. */
    size_t entries = ((size_t)1 << tuned_window(bits, kernel->window)) + kernel->scanned;
    layout.size = layout.numbers + (TABLE + entries) * layout.stride;
    return layout;
}

static limb *constants(madd52_context *c, size_t group) {
    return c->groups + group * c->layout.size;
}

static limb *product(madd52_context *c, size_t group) {
    return constants(c, group) + c->layout.product;
}

static limb *number(madd52_context *c, size_t group, size_t index) {
    return constants(c, group) + c->layout.numbers + index * c->layout.stride;
}

static limb *slice(madd52_context *c, size_t lane, size_t index) {
    return number(c, lane / SLICES, index) + lane % SLICES;
}

static const madd52_kernel *kernel_for(size_t bits) {
    for (const madd52_kernel *kernel = madd52_kernels; kernel->digits != 0; kernel++) {
        if (kernel->min_bits <= bits && bits <= kernel->max_bits) {
            return kernel;
        }
    }
    return NULL;
}

static size_t madd52_context_size(size_t bits) {
    const madd52_kernel *kernel = kernel_for(bits);
    if (kernel == NULL) {
        return 0;
    }
    return sizeof(madd52_context) + GROUPS * layout_for(kernel, bits).size * sizeof(limb);
}

static void prepare_lane(madd52_context *c, size_t lane, const limb *modulus, size_t bits) {
    const madd52_kernel *kernel = c->kernel;
    size_t n = c->limbs;
    limb r_squared[MAX_LIMBS];
    mont_ctx mont;
    plain_mont_init(&mont, modulus, bits);
    mont_power_of_two(&mont, r_squared, 2 * kernel->digits * DIGIT_BITS - n * LIMB_BITS);

    limbs_copy(c->moduli[lane], modulus, n);
    c->k0[lane] = mont.modulus.k0;
    madd52_set_constants(kernel, constants(c, lane / SLICES) + lane % SLICES, modulus, n,
                         mont.modulus.k0);
    madd52_from_limbs(kernel, slice(c, lane, R_SQUARED), r_squared, n);
    madd52_from_limbs(kernel, slice(c, lane, POWER), r_squared, n); /* for "mul" and "sqr" */
    madd52_from_limbs(kernel, slice(c, lane, UNIT), (const limb[]){1}, 1);
    madd52_from_limbs(kernel, slice(c, lane, LIMB_BASE), (const limb[]){0, 1}, 2);
}

static int madd52_prepare(void *context, const limb *modulus, size_t bits) {
    madd52_context *c = context;
    c->kernel = kernel_for(bits);
    if (c->kernel == NULL) {
        return -1;
    }
    c->window = tuned_window(bits, c->kernel->window);
    c->layout = layout_for(c->kernel, bits);
    c->limbs = CTEXP_LIMBS(bits);
    for (size_t lane = 0; lane < MADD52_LANES; lane++) {
        prepare_lane(c, lane, modulus + lane * c->limbs, bits);
    }
    return 0;
}

static inline void reduce(madd52_context *c, size_t r) {
    for (size_t group = 0; group < GROUPS; group++) {
        c->kernel->reduce(c->kernel, product(c, group), number(c, group, r), constants(c, group));
    }
}

/* Sets number r = a * b / R mod m in every lane. All three are below R / 2, and may be the same. */
static inline void multiply(madd52_context *c, size_t r, size_t a, size_t b) {
    for (size_t group = 0; group < GROUPS; group++) {
        c->kernel->mul(c->kernel, product(c, group), number(c, group, a), number(c, group, b));
    }
    reduce(c, r);
}

static inline void square(madd52_context *c, size_t r, size_t a) {
    for (size_t group = 0; group < GROUPS; group++) {
        c->kernel->sqr(c->kernel, product(c, group), number(c, group, a));
    }
    reduce(c, r);
}

/* Sets entry i of the table to FACTOR^i in Montgomery form. */
static void madd52_fill_table(madd52_context *c, size_t entries) {
    multiply(c, TABLE, UNIT, R_SQUARED);
    multiply(c, TABLE + 1, FACTOR, R_SQUARED);
    for (size_t i = 2; i < entries; i += 2) {
        square(c, TABLE + i, TABLE + i / 2);
        multiply(c, TABLE + i + 1, TABLE + i, TABLE + 1);
    }
}

/* The exponents, and the w bits of each that come next. */
typedef struct {
    const limb *exponent;
    size_t limbs, position;
    unsigned w;
} digit_cursor;

/* Sets up a scan for the entries that a group's next digits select. */
static inline void scan_into(madd52_context *c, madd52_scan *scan, size_t group, size_t r,
                             const digit_cursor *at) {
    scan->chosen = number(c, group, r);
    scan->next = number(c, group, TABLE);
    for (size_t k = 0; k < SLICES; k++) {
        const limb *own = at->exponent + (group * SLICES + k) * at->limbs;
        limb digit = limbs_bits(own, at->limbs, at->position, at->w);
        scan->marks[k] = ((limb)1 << (LIMB_BITS - 1)) >> digit;
    }
}

static void madd52_look_up(madd52_context *c, size_t r, const digit_cursor *at) {
    for (size_t group = 0; group < GROUPS; group++) {
        madd52_scan scan;
        scan_into(c, &scan, group, r, at);
        c->kernel->gather(c->kernel, &scan, (size_t)1 << at->w);
    }
}

/* Reads FACTOR from the table while it squares POWER. Requires a single group. Returns how often it
 * squared, which is at most w by the generator's choice of `scanned`. */
static unsigned madd52_look_up_squaring(madd52_context *c, const digit_cursor *at) {
    const madd52_kernel *kernel = c->kernel;
    madd52_scan scan;
    scan_into(c, &scan, 0, FACTOR, at);
    limb *power = number(c, 0, POWER);
    unsigned squarings = 0;
    limbs_set(scan.chosen, kernel->vectors * VECTOR_LIMBS, 0);
    for (size_t seen = 0; seen < (size_t)1 << at->w; seen += kernel->scanned, squarings++) {
        kernel->sqr(kernel, product(c, 0), power);
        kernel->reduce_and_scan(kernel, product(c, 0), power, constants(c, 0), &scan);
    }
    return squarings;
}

/* Sets POWER = FACTOR^exponent in Montgomery form. */
static void madd52_power(madd52_context *c, const limb *exponent, size_t exponent_bits) {
    unsigned w = engine_window(c->window, exponent_bits);
    digit_cursor at = {exponent, CTEXP_LIMBS(exponent_bits), (exponent_bits - 1) / w * w, w};

    madd52_fill_table(c, (size_t)1 << w);
    madd52_look_up(c, POWER, &at);
    while (at.position > 0) {
        at.position -= w;
        unsigned squarings = 0;
        if (GROUPS == 1 && c->kernel->scanned > 0 && w <= c->kernel->window) {
            squarings = madd52_look_up_squaring(c, &at);
        } else {
            madd52_look_up(c, FACTOR, &at);
        }
        for (; squarings < w; squarings++) {
            square(c, POWER, POWER);
        }
        multiply(c, POWER, POWER, FACTOR);
    }
}

/* Sets r = z / 2^64 mod m, fully reduced, for the z < 2^63 + (h + 1) m in one lane of POWER.
 * As m >= 3 and h < 2^61, z is below 2^64 m. */
static void madd52_finish(madd52_context *c, limb *r, size_t lane) {
    size_t n = c->limbs;
    limb z[MAX_LIMBS + 1];
    madd52_to_limbs(c->kernel, z, n + 1, slice(c, lane, POWER));
    engine_finish(r, z, c->moduli[lane], n, c->k0[lane]);
}

static int madd52_modexp(void *context, limb *result, const limb *base, const limb *exponent,
                         size_t exponent_bits) {
    madd52_context *c = context;
    size_t n = c->limbs;
    for (size_t lane = 0; lane < MADD52_LANES; lane++) {
        madd52_from_limbs(c->kernel, slice(c, lane, FACTOR), base + lane * n, n);
    }

    unsigned callers_mxcsr = mxcsr_steady();
    madd52_power(c, exponent, exponent_bits);
    multiply(c, POWER, POWER, LIMB_BASE);
    mxcsr_restore(callers_mxcsr);

    for (size_t lane = 0; lane < MADD52_LANES; lane++) {
        madd52_finish(c, result + lane * n, lane);
    }
    return 0;
}

static void madd52_run_mul(void *context) {
    multiply(context, POWER, POWER, R_SQUARED);
}

static void madd52_run_sqr(void *context) {
    square(context, POWER, POWER);
}

const ctexp_impl window_madd52_engine = {
    .lanes = MADD52_LANES,
    .context_size = madd52_context_size,
    .prepare = madd52_prepare,
    .modexp = madd52_modexp,
    .kernels = (const ctexp_kernel[]){{"mul", madd52_run_mul}, {"sqr", madd52_run_sqr}, {0}},
};
