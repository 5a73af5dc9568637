/* Exposes the batch's Montgomery reduction, whose rare carries no exponentiation reaches. */
#include "lib/ifma/montgomery.h"

/* Replaces each lane's t, of 2 n digits, by t / R mod N in its low n. `method` is two enums. */
__attribute__((visibility("default"))) void probe_reduce(const batch52_method *method, size_t bits,
                                                         const limb *moduli, limb *t) {
    static sliced_mont mont;
    static vec product[2 * MAX_DIGITS], result[MAX_DIGITS];
    sliced_init(&mont, *method, moduli, bits);
    memcpy(product, t, 2 * mont.digits * sizeof(vec));
    sliced_reduce(&mont, result, product);
    memcpy(t, result, mont.digits * sizeof(vec));
}
