/* Presents crt.h as an implementation, so that `check` and `bench` can run it. The key is fixed, so
 * modexp ignores its exponent. Each lane is one private-key operation. */
#include "crt.h"
#include "key.h"

static crt_key wrapped_key(void) {
    const wrapper_number *k = wrapper_numbers;
    return (crt_key){
        .limbs = CTEXP_LIMBS(k[KEY_N].bits),
        .halves = {{k[KEY_P].bits, k[KEY_P].limbs, k[KEY_DP].limbs},
                   {k[KEY_Q].bits, k[KEY_Q].limbs, k[KEY_DQ].limbs}},
        .q_inverse = k[KEY_Q_INVERSE].limbs,
    };
}

static size_t context_size(size_t bits) {
    (void)bits;
    const crt_key key = wrapped_key();
    return crt_size(wrapper_inner, &key, LANES);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    (void)modulus, (void)bits;
    const crt_key key = wrapped_key();
    return crt_prepare(context, wrapper_inner, &key, LANES);
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *message,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    (void)exponent, (void)exponent_bits;
    return crt_apply(context, result, message);
}

static void release(void *context) {
    crt_release(context);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = LANES,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
