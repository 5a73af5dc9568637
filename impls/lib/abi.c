#include "lib/abi.h"

size_t abi_context_size(size_t bits) {
    return bits >= 2 && bits <= CTEXP_MAX_BITS ? sizeof(abi_context) : 0;
}

int abi_prepare(void *context, const limb *modulus, size_t bits) {
    size_t n = CTEXP_LIMBS(bits);
    return abi_prepare_on(context, modulus, bits, n, amm_kernel_for(n));
}

int abi_prepare_on(void *context, const limb *modulus, size_t bits, size_t n,
                   const amm_kernel *kernel) {
    if (abi_context_size(bits) == 0) {
        return -1;
    }
    abi_context *c = context;
    mont_init_on(&c->mont, modulus, bits, n, kernel);
    limbs_copy(c->working, c->mont.r_squared, c->mont.limbs);
    return 0;
}

void abi_run_mul(void *context) {
    abi_context *c = context;
    mont_mul(&c->mont, c->working, c->working, c->mont.r_squared);
}

void abi_run_sqr(void *context) {
    abi_context *c = context;
    mont_sqr(&c->mont, c->working, c->working);
}

void abi_run_half_mul(void *context) {
    abi_context *c = context;
    mont_half_mul(&c->mont, c->working, c->working, c->mont.r_squared);
}

const ctexp_kernel abi_kernels[] = {{"mul", abi_run_mul}, {"sqr", abi_run_sqr}, {NULL, NULL}};
