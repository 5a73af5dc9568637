/* Montgomery multiplication as in Figure 1 of Hachez and Quisquater, Montgomery Exponentiation with
 * no Final Subtractions: one loop in C for any number p of limbs, with three endings. As in the
 * paper, a squaring is a multiplication. None has a half_mul. */
#ifndef CTEXP_LIB_INTERLEAVED_H
#define CTEXP_LIB_INTERLEAVED_H

#include "lib/amm.h"

/* Operands below 2 m give a result below 2 m, if the top limb of m is zero (section 3.3).
 * Only p affects timing and addresses. */
extern const amm_kernel interleaved_no_subtraction;

/* Operands below m give a result below m. It always subtracts m, and keeps or discards the
 * difference under a mask. Only p affects timing and addresses. */
extern const amm_kernel interleaved_always_subtract;

/* The same results, but it branches on whether to subtract. */
extern const amm_kernel interleaved_conditional_subtract_var;

#endif
