/* Calls the implementation it is linked with under a chosen MXCSR, which must come back unchanged.
 *
 * A request is MXCSR, the bits of the moduli and of the exponents, and then all lanes' moduli,
 * bases and exponents. The implementation's kernels and a first call run before the one that is
 * answered, and must not disturb it. */
#include <string.h>
#include <xmmintrin.h>

#include "wire.h"

static void answer(const ctexp_impl *impl, unsigned mxcsr) {
    size_t bits = read_word();
    size_t exponent_bits = read_word();
    size_t limbs = impl->lanes * CTEXP_LIMBS(bits);
    ctexp_limb *moduli = read_limbs(limbs);
    ctexp_limb *bases = read_limbs(limbs);
    ctexp_limb *exponents = read_limbs(impl->lanes * CTEXP_LIMBS(exponent_bits));
    ctexp_limb *results = new_limbs(limbs);
    size_t size = impl->context_size(bits);
    void *context = NULL;
    require(size > 0 && posix_memalign(&context, 64, size) == 0, "no context");
    memset(context, 0, size);

    unsigned ours = _mm_getcsr();
    _mm_setcsr(mxcsr);
    require(impl->prepare(context, moduli, bits) == 0, "prepare failed");
    require(_mm_getcsr() == mxcsr, "prepare changed MXCSR");
    for (int call = 0; call < 2; call++) {
        for (const ctexp_kernel *kernel = impl->kernels; kernel->name != NULL; kernel++) {
            kernel->run(context);
            require(_mm_getcsr() == mxcsr, "a kernel changed MXCSR");
        }
        require(impl->modexp(context, results, bases, exponents, exponent_bits) == 0, "failed");
        require(_mm_getcsr() == mxcsr, "modexp changed MXCSR");
    }
    _mm_setcsr(ours);

    write_limbs(results, limbs);
    void *blocks[] = {moduli, bases, exponents, results, context};
    for (size_t i = 0; i < sizeof blocks / sizeof(void *); i++) {
        free(blocks[i]);
    }
}

int main(void) {
    const ctexp_impl *impl = &ctexp_implementation;
    require(impl->context_size(1) == 0 && impl->context_size(CTEXP_MAX_BITS + 1) == 0,
            "a size outside the ABI is accepted");
    for (ctexp_limb mxcsr = 0; try_read_word(&mxcsr);) {
        answer(impl, (unsigned)mxcsr);
    }
    return 0;
}
