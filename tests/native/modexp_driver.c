/* Calls the implementation it is linked with.
 *
 * The input is a count of moduli, each as its bits and its limbs; all are prepared before any is
 * used. Each request after that is the index of a modulus, the exponent's bits, the base and the
 * exponent. The implementation's kernels run between requests, and must not disturb them. */
#include <string.h>

#include "wire.h"

typedef struct {
    void *memory;
    size_t limbs;
} context;

static const ctexp_impl *const impl = &ctexp_implementation;

static context read_context(void) {
    size_t bits = read_word();
    context c = {.limbs = CTEXP_LIMBS(bits)};
    ctexp_limb *modulus = read_limbs(c.limbs);
    size_t size = impl->context_size(bits);
    require(size > 0, "the size is not supported");
    require(posix_memalign(&c.memory, 64, size) == 0, "out of memory");
    memset(c.memory, 0, size);
    require(impl->prepare(c.memory, modulus, bits) == 0, "prepare failed");
    free(modulus);
    return c;
}

static void answer(context c) {
    size_t exponent_bits = read_word();
    ctexp_limb *base = read_limbs(c.limbs);
    ctexp_limb *exponent = read_limbs(CTEXP_LIMBS(exponent_bits));
    ctexp_limb *result = new_limbs(c.limbs);
    require(impl->modexp(c.memory, result, base, exponent, exponent_bits) == 0, "modexp failed");
    write_limbs(result, c.limbs);
    for (const ctexp_kernel *kernel = impl->kernels; kernel->name != NULL; kernel++) {
        kernel->run(c.memory);
    }
    free(base);
    free(exponent);
    free(result);
}

int main(void) {
    require(impl->context_size(1) == 0 && impl->context_size(CTEXP_MAX_BITS + 1) == 0,
            "a size outside the ABI is accepted");

    size_t count = read_word();
    require(count > 0, "no modulus");
    context *contexts = calloc(count, sizeof *contexts);
    require(contexts != NULL, "out of memory");
    for (size_t i = 0; i < count; i++) {
        contexts[i] = read_context();
    }
    for (ctexp_limb index = 0; try_read_word(&index);) {
        require(index < count, "no such modulus");
        answer(contexts[index]);
    }
    for (size_t i = 0; i < count; i++) {
        free(contexts[i].memory);
    }
    free(contexts);
    return 0;
}
