/* The versions that Hachez and Quisquater compare (Montgomery Exponentiation with no Final
 * Subtractions). They differ in KERNEL, the ending of the multiplication, and in SPARE_BITS, the
 * room that its bound needs above the modulus. The defaults are theirs: N < 2^(64 (p - 1)). */
#include "lib/interleaved.h"
#include "lib/window.h"

#ifndef KERNEL
#define KERNEL interleaved_no_subtraction
#endif
#ifndef SPARE_BITS
#define SPARE_BITS LIMB_BITS
#endif

/* Their square-and-multiply, made regular: a zero bit multiplies by 1, chosen under a mask.
 * Any leak then comes from the multiplication. */
static const window_method method = {.window = 1, .layout = &table_masked_scan};

static size_t p_for(size_t bits) {
    return CTEXP_LIMBS(bits + SPARE_BITS);
}

static size_t context_size(size_t bits) {
    return window_context_size_on(method, bits, p_for(bits));
}

static int prepare(void *context, const limb *modulus, size_t bits) {
    return abi_prepare_on(context, modulus, bits, p_for(bits), &KERNEL);
}

static int modexp(void *context, limb *result, const limb *base, const limb *exponent,
                  size_t exponent_bits) {
    const mont_ctx *mont = context;
    limb x[PADDED_LIMBS];
    limbs_extend(x, mont->limbs, base, CTEXP_LIMBS(mont->bits));
    window_modexp(method, context, x, x, exponent, exponent_bits);
    limbs_copy(result, x, CTEXP_LIMBS(mont->bits));
    return 0;
}

ABI_IMPLEMENTATION(context_size, prepare, modexp, abi_kernels);
