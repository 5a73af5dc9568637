/* Fixed-window exponentiation (Gueron, Efficient Software Implementations of Modular
 * Exponentiation, Algorithm 7), for any window and any table layout. */
#ifndef CTEXP_LIB_WINDOW_H
#define CTEXP_LIB_WINDOW_H

#include "lib/abi.h"
#include "lib/table.h"

typedef struct {
    unsigned window; /* w, from 1 to TABLE_MAX_WINDOW */
    const table_layout *layout;
} window_method;

/* Returns the bytes of an abi_context with room for the method's table, or 0 as abi_context_size
 * does. abi_prepare initialises it. */
size_t window_context_size(window_method method, size_t bits);

/* The same for a context that abi_prepare_on gives n limbs. It is a whole number of cache lines. */
size_t window_context_size_on(window_method method, size_t bits, size_t n);

/* Meets the contract of ctexp_impl.modexp, on a context sized for the same method, where base and
 * result have the context's n limbs and may be one array. The exponent reaches only the layout's
 * `retrieve`, as its index. Nothing else that is secret affects timing or addresses, unless the
 * context's kernel lets it. */
void window_modexp(window_method method, abi_context *context, limb *result, const limb *base,
                   const limb *exponent, size_t exponent_bits);

#endif
