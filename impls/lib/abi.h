/* The parts of ctexp_impl that do not depend on the exponentiation algorithm. */
#ifndef CTEXP_LIB_ABI_H
#define CTEXP_LIB_ABI_H

#include "lib/mont.h"

/* The start of every context. A pointer to it is also a pointer to its mont_ctx. */
typedef struct {
    mont_ctx mont;
    limb working[PADDED_LIMBS]; /* what the abi_run functions update */
    /* Tables, for an implementation whose context_size adds room for them. */
    alignas(CACHE_LINE) limb extra[];
} abi_context;

/* Returns sizeof(abi_context), or 0 if the ABI does not allow that size. */
size_t abi_context_size(size_t bits);

/* Initialises an abi_context. Returns 0, or -1 if the ABI does not allow that size. */
int abi_prepare(void *context, const limb *modulus, size_t bits);

/* The same for other arithmetic, with the arguments of mont_init_on. */
int abi_prepare_on(void *context, const limb *modulus, size_t bits, size_t n,
                   const amm_kernel *kernel);

/* Kernels to time, of one product each. As in an exponentiation, each uses the last result. */
void abi_run_mul(void *context);
void abi_run_sqr(void *context);
void abi_run_half_mul(void *context);

/* The first two of those, named "mul" and "sqr". */
extern const ctexp_kernel abi_kernels[];

/* Defines ctexp_implementation, with one lane, for a context that starts with an abi_context.
 * It erases the stack and the registers after `prepare` and `modexp`, and the context in `release`.
 * The kernels, which are only for timing, erase nothing. */
#define ABI_IMPLEMENTATION(size_function, prepare_function, modexp_function, kernel_list)          \
    static int ctexp_erasing_prepare(void *context, const limb *modulus, size_t bits) {            \
        return CTEXP_CALL_AND_ERASE(abi_stack_bytes(), prepare_function, context, modulus, bits);  \
    }                                                                                              \
    static int ctexp_erasing_modexp(void *context, limb *result, const limb *base,                 \
                                    const limb *exponent, size_t exponent_bits) {                  \
        return CTEXP_CALL_AND_ERASE(abi_stack_bytes(), modexp_function, context, result, base,     \
                                    exponent, exponent_bits);                                      \
    }                                                                                              \
    static void ctexp_erasing_release(void *context) {                                             \
        ctexp_erase(context, size_function(((abi_context *)context)->mont.bits));                  \
    }                                                                                              \
    const ctexp_impl ctexp_implementation = {                                                      \
        .abi_version = CTEXP_ABI_VERSION,                                                          \
        .lanes = 1,                                                                                \
        .context_size = (size_function),                                                           \
        .prepare = ctexp_erasing_prepare,                                                          \
        .modexp = ctexp_erasing_modexp,                                                            \
        .release = ctexp_erasing_release,                                                          \
        .kernels = (kernel_list),                                                                  \
    }

/* No call of this folder's functions takes more stack. tests/test_erasure_built_in.py measures
 * them. */
#define ABI_LIBRARY_STACK ((size_t)16 << 10)

/* Returns the most stack that an algorithm takes: its own frames, and the library's below them.
 * A build that ctexp did not make gets room for eight numbers of its own. */
static inline size_t abi_stack_bytes(void) {
    size_t own = &ctexp_own_frames != NULL ? ctexp_own_frames : 8 * sizeof(limb[PADDED_LIMBS]);
    return own + ABI_LIBRARY_STACK;
}

#endif
