/* Masks, which stand in for branches on secrets. */
#ifndef CTEXP_LIB_CT_H
#define CTEXP_LIB_CT_H

#include <stdalign.h>

#include "ctexp.h"

typedef ctexp_limb limb;

/* All ones or all zeros. Make one with ct_mask_from_bit, never by hand. */
typedef limb ct_mask;

/* Returns `value`, and hides from the optimiser everything it knew about it. */
static inline limb ct_barrier(limb value) {
    __asm__("" : "+r"(value));
    return value;
}

/* Returns all ones if bit is 1 and zero if it is 0.
 * The barrier stands on the finished mask: clang turns arithmetic on a value that it knows to be
 * 0 or -1 back into a branch or a choice of address. */
static inline ct_mask ct_mask_from_bit(limb bit) {
    return ct_barrier(0 - bit);
}

/* Sets r = mask ? a : b. r may be a or b. Only n affects timing and addresses. */
static inline void ct_select(limb *r, const limb *a, const limb *b, size_t n, ct_mask mask) {
    for (size_t i = 0; i < n; i++) {
        r[i] = b[i] ^ ((a[i] ^ b[i]) & mask);
    }
}

/* Exchanges a and b if the mask is set. Only n affects timing and addresses. */
static inline void ct_swap(limb *a, limb *b, size_t n, ct_mask mask) {
    for (size_t i = 0; i < n; i++) {
        limb difference = (a[i] ^ b[i]) & mask;
        a[i] ^= difference;
        b[i] ^= difference;
    }
}

#endif
