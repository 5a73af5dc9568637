/* The functions that the CMake target `ctexp-adapter` defines. Only ctexp_modexp is required.
 * ctexp puts the ABI of ctexp.h around them. That header describes the numbers and what is secret.
 *
 * For several lanes, define CTEXP_LANES on that target.
 */
#ifndef CTEXP_ADAPTER_H
#define CTEXP_ADAPTER_H

#include "ctexp.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const uint64_t *limbs; /* odd, with exactly `bits` bits */
    size_t bits;
    void *prepared; /* what ctexp_prepare stored, or NULL */
} ctexp_modulus;

/* Sets result, which is zero on input, to base^exponent mod modulus. Returns 0 on success. */
int ctexp_modexp(uint64_t *result, const uint64_t *base, const uint64_t *exponent,
                 size_t exponent_bits, const ctexp_modulus *modulus);

/* Optional. Returns 0 to decline a size. */
int ctexp_supports(size_t bits);

/* Optional. Does the work that depends on the modulus alone. Returns 0 on success. */
int ctexp_prepare(ctexp_modulus *modulus);

/* Optional. Frees what ctexp_prepare acquired. It is not called if ctexp_prepare failed. */
void ctexp_release(ctexp_modulus *modulus);

/* Writes the low `length` bytes of a number, most significant first, as most libraries read it. */
static inline void ctexp_to_bytes(uint8_t *bytes, const uint64_t *limbs, size_t length) {
    for (size_t i = 0; i < length; i++) {
        bytes[length - 1 - i] = (uint8_t)(limbs[i / 8] >> (8 * (i % 8)));
    }
}

/* The reverse, into limbs that are zero on input. */
static inline void ctexp_from_bytes(uint64_t *limbs, const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        limbs[i / 8] |= (uint64_t)bytes[length - 1 - i] << (8 * (i % 8));
    }
}

#ifdef __cplusplus
}
#endif

#endif
