/* For a wrapper: a shared object that meets ctexp.h by calling another one, so that the engines can
 * run it like any implementation. harness/wrapper.py sets LANES to the inner one's lanes.
 */
#ifndef CTEXP_WRAPPER_H
#define CTEXP_WRAPPER_H

#include "ctexp.h"

#ifndef LANES
#define LANES 1
#endif

#define WRAPPER_MAX_LIMBS CTEXP_LIMBS(CTEXP_MAX_BITS)

typedef struct {
    uint64_t bits;
    ctexp_limb limbs[WRAPPER_MAX_LIMBS]; /* zero beyond `bits` */
} wrapper_number;

/* Both are set when the wrapper is loaded. */
extern const ctexp_impl *wrapper_inner;
extern const wrapper_number *wrapper_numbers;

static inline void wrapper_release_inner(void *context) {
    if (wrapper_inner->release != NULL) {
        wrapper_inner->release(context);
    }
}

#endif
