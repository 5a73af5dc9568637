/* The implementations that dispatch.c chooses from. Each is constant-time in the exponent, the base
 * and the modulus. Its context_size is 0 for the sizes that it leaves to the next. */
#ifndef CTEXP_LIB_FMA_ENGINE_H
#define CTEXP_LIB_FMA_ENGINE_H

#include "lib/limbs.h"

/* The lanes of the generator that the build links: 1, 2 or 4. */
#ifndef FMA_LANES
#define FMA_LANES 1
#endif

/* Where "mul" and "sqr" stand in each implementation's `kernels`. */
enum { ENGINE_MUL, ENGINE_SQR };

/* Returns the window for an exponent, up to `widest`. Going from w - 1 to w costs 2^(w - 1)
 * products, and saves one in every w (w - 1) bits. */
static inline unsigned engine_window(size_t widest, size_t exponent_bits) {
    size_t w = widest;
    while (exponent_bits < (w * (w - 1)) << (w - 1)) {
        w--;
    }
    return (unsigned)w;
}

/* Sets the n limbs r = z / 2^64 mod m, fully reduced, for k0 = -1 / m mod 2^64. z has n + 1 limbs,
 * is below 2^64 m, and is overwritten. One limb of Montgomery's reduction adds a multiple of m
 * below 2^64 m, and so leaves less than 2 m. */
static inline void engine_finish(limb *r, limb *z, const limb *m, size_t n, limb k0) {
    limb above = limbs_add_multiple(z, m, n, z[0] * k0);
    limb carry = limbs_add(z + n, z + n, &above, 1);
    limbs_reduce_once(r, z + 1, carry, m, n);
}

/* Valgrind's twin of an IFMA build makes the same choices, and runs them on kernels in plain C. */
#define USES_IFMA ((CTEXP_KERNEL_IFMA || CTEXP_VALGRIND_TWIN) && MADD52_LANES)

/* A fixed window on the kernels of lib/madd52/kernel.h. Only with USES_IFMA. */
extern const ctexp_impl window_madd52_engine;

/* A fixed window on the kernels of kernel.h. Only with CTEXP_KERNEL_FMA. */
extern const ctexp_impl window_fma_engine;

/* `masked-scan`: one lane, at every size. */
extern const ctexp_impl scalar_engine;

#endif
