/* The implementations that dispatch.c chooses from. Each is constant-time in the exponent, the base
 * and the modulus. Its context_size is 0 for the sizes that it leaves to the next. */
#ifndef CTEXP_LIB_FMA_ENGINE_H
#define CTEXP_LIB_FMA_ENGINE_H

#include "ctexp.h"

/* The lanes of the generator that the build links: 1, 2 or 4. */
#ifndef FMA_LANES
#define FMA_LANES 1
#endif

/* The first two of each one's kernels. */
enum { ENGINE_MUL, ENGINE_SQR };

/* Valgrind's twin of an IFMA build makes the same choices, and runs them on the portable lanes. */
#define USES_IFMA ((CTEXP_KERNEL_IFMA || CTEXP_VALGRIND_TWIN) && PREFERS_IFMA)

/* Didier et al. on 8 lanes. Only with USES_IFMA. */
extern const ctexp_impl batch_ifma_engine;

/* A fixed window on the kernels of kernel.h. Only with CTEXP_KERNEL_FMA. */
extern const ctexp_impl window_fma_engine;

/* `masked-scan`: one lane, at every size. */
extern const ctexp_impl scalar_engine;

#endif
