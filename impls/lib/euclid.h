/* Splitting and inversion by the extended Euclidean algorithm.
 *
 * Timing and addresses depend on every input. The modulus m has n limbs and is at least 2, x is
 * below m, and outputs do not overlap inputs. */
#ifndef CTEXP_LIB_EUCLID_H
#define CTEXP_LIB_EUCLID_H

#include <stdbool.h>

#include "lib/amm.h"

/* Negre and Plantard's Algorithm 6 with c = 2^(64 HALF_LIMBS(n)). Finds 0 < x0 < c and 0 <= x1 < c
 * with x * x0 = x1 mod m and returns false, or with x * x0 = -x1 mod m and returns true. Writes n
 * limbs to each. x0 may share a factor with m. */
bool euclid_split_var(limb *x0, limb *x1, const limb *x, const limb *m, size_t n);

/* Sets r = 1 / x mod m, fully reduced, and returns true; or returns false if there is none. */
bool euclid_invert_var(limb *r, const limb *x, const limb *m, size_t n);

#endif
