/* Linked into the hooked build: the function that lib/hook.h calls, and the planted control. */
#include "hooked.h"

#include "lib/abi.h"
#include "lib/hook.h"

void hook_observe(hook_operation operation, limb *output, size_t limbs, const void *site) {
    if (ctexp_ops.observer != NULL) {
        ctexp_ops.observer((int)operation, output, limbs, site);
    }
}

/* The control, on the same arithmetic as the implementation. Each exponent bit chooses between a
 * product that is used and a square that is not, so both kinds of finding must reveal every bit. */
static int planted_leaks(void *context, limb *result, const limb *base, const limb *exponent,
                         size_t exponent_bits) {
    limb factor[MAX_LIMBS], unused[MAX_LIMBS];
    const mont_ctx *mont = context;
    limbs_copy(result, mont->one, mont->limbs);
    mont_encode(mont, factor, base);
    while (exponent_bits-- > 0) {
        mont_sqr(mont, result, result);
        if (limbs_bit(exponent, exponent_bits)) {
            mont_mul(mont, result, result, factor);
        } else {
            mont_sqr(mont, unused, result);
        }
    }
    mont_decode(mont, result, result);
    return 0;
}

ops_interface ctexp_ops = {
    .control = {CTEXP_ABI_VERSION, 1, abi_context_size, abi_prepare, planted_leaks, NULL, NULL},
};
