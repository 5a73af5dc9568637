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

/* One operation each. A call takes the previous call's result, as in an exponentiation. */
void abi_run_mul(void *context);
void abi_run_sqr(void *context);
void abi_run_half_mul(void *context);

/* "mul" and "sqr". */
extern const ctexp_kernel abi_kernels[];

#endif
