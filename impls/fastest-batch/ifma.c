/* The first choice on a CPU with AVX-512 IFMA: the method that Didier et al. found fastest. */
#include "lib/fma/engine.h"
#include "lib/ifma/batch.h"

#if USES_IFMA

/* These take seconds to compile, so they are here and not among the manifest's sources.
 * NOLINTBEGIN(bugprone-suspicious-include) */
#include "lib/ifma/batch.c"
#include "lib/ifma/digits.c"
#include "lib/ifma/karatsuba.c"
#include "lib/ifma/montgomery.c"
#include "lib/ifma/schoolbook.c"
/* NOLINTEND(bugprone-suspicious-include) */

static size_t best_context_size(size_t bits) {
    return batch52_context_size(batch52_best(bits), bits);
}

static int best_prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    return batch52_prepare(batch52_best(bits), context, modulus, bits);
}

const ctexp_impl batch_ifma_engine = {
    .lanes = BATCH52_LANES,
    .context_size = best_context_size,
    .prepare = best_prepare,
    .modexp = batch52_modexp,
    .kernels = batch52_kernels,
};

#endif
