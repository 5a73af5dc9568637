/* Where the ops engine watches and disturbs modular multiplications. Only that engine's own builds
 * define CTEXP_OPS_HOOK; in all others the hook is no code at all. */
#ifndef CTEXP_LIB_HOOK_H
#define CTEXP_LIB_HOOK_H

#include "lib/ct.h"

/* What a power trace is assumed to tell apart, and the letter that stands for it in a sequence. */
typedef enum {
    HOOK_SQUARE = 'S',
    HOOK_MULTIPLY = 'M',
    HOOK_HALF_MULTIPLY = 'H',
    HOOK_COMBINED = 'C', /* one of the two products of a combined multiplication */
} hook_operation;

/* Records an operation called from `site`, and may change the first `limbs` limbs of its output.
 * The ops engine supplies it. */
void hook_observe(hook_operation operation, limb *output, size_t limbs, const void *site);

/* Put this once at the end of every function that multiplies or squares modulo m, after the last
 * write to its output. The engine neither sees nor corrupts an operation that lacks it. */
#if CTEXP_OPS_HOOK
#define HOOK(operation, output, limbs)                                                             \
    hook_observe(operation, output, limbs, __builtin_return_address(0))
#else
#define HOOK(operation, output, limbs) ((void)0)
#endif

#endif
