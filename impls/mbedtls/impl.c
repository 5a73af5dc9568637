/* Mbed TLS's mbedtls_mpi_exp_mod, with R^2 mod m prepared beforehand. */
#if __has_include(<mbedtls/bignum.h>) || !defined(__clang_analyzer__) /* lint needs no library */
#define MBEDTLS_ALLOW_PRIVATE_ACCESS

#include "ctexp.h"

#include <mbedtls/bignum.h>
#include <string.h>

typedef struct {
    size_t limbs;
    mbedtls_mpi r_squared, result, raised;
    ctexp_limb modulus[];
} mbedtls_context;

/* The library allows leading zero limbs, so numbers are passed in place. */
static mbedtls_mpi view(const ctexp_limb *limbs, size_t count) {
    return (mbedtls_mpi){.s = 1, .n = count, .p = (mbedtls_mpi_uint *)limbs};
}

static size_t context_size(size_t bits) {
    size_t size = sizeof(mbedtls_context) + CTEXP_LIMBS(bits) * sizeof(ctexp_limb);
    return bits <= MBEDTLS_MPI_MAX_BITS ? size : 0;
}

static int power(mbedtls_context *c, mbedtls_mpi *result, mbedtls_mpi base, mbedtls_mpi exponent) {
    mbedtls_mpi modulus = view(c->modulus, c->limbs);
    return mbedtls_mpi_exp_mod(result, &base, &exponent, &modulus, &c->r_squared);
}

/* The library refuses an exponent above MBEDTLS_MPI_MAX_BITS, but the ABI allows one. So its low
 * limbs are appended one at a time: result = result^(2^64) * base^limb. */
static int append_limb(mbedtls_context *c, mbedtls_mpi base, const ctexp_limb *limb) {
    const ctexp_limb radix[] = {0, 1};
    mbedtls_mpi modulus = view(c->modulus, c->limbs);
    return power(c, &c->raised, c->result, view(radix, 2)) ||
           power(c, &c->result, base, view(limb, 1)) ||
           mbedtls_mpi_mul_mpi(&c->raised, &c->raised, &c->result) ||
           mbedtls_mpi_mod_mpi(&c->result, &c->raised, &modulus);
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    mbedtls_context *c = context;
    c->limbs = CTEXP_LIMBS(bits);
    memcpy(c->modulus, modulus, c->limbs * sizeof *modulus);
    mbedtls_mpi_init(&c->r_squared);
    mbedtls_mpi_init(&c->result);
    mbedtls_mpi_init(&c->raised);
    const ctexp_limb one = 1; /* Only an exponentiation fills r_squared. */
    return power(c, &c->result, view(&one, 1), view(&one, 1)) ||
           mbedtls_mpi_grow(&c->result, c->limbs);
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    mbedtls_context *c = context;
    size_t count = CTEXP_LIMBS(exponent_bits), most = MBEDTLS_MPI_MAX_BITS / 64;
    size_t excess = count > most ? count - most : 0;
    mbedtls_mpi b = view(base, c->limbs);
    int failed = power(c, &c->result, b, view(exponent + excess, count - excess));
    while (!failed && excess > 0) {
        failed = append_limb(c, b, &exponent[--excess]);
    }
    if (failed || c->result.n < c->limbs) {
        return 1;
    }
    memcpy(result, c->result.p, c->limbs * sizeof *result);
    return 0;
}

static void release(void *context) {
    mbedtls_context *c = context;
    mbedtls_mpi_free(&c->raised);
    mbedtls_mpi_free(&c->result);
    mbedtls_mpi_free(&c->r_squared);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = 1,
    .context_size = context_size,
    .prepare = prepare,
    .modexp = modexp,
    .release = release,
};
#endif
