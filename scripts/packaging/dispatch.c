/* A package's entry points. They pick the build for this CPU, and refuse inputs that the proof does
 * not cover. */
#include "ctexp.h"
#include "package.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* library.py defines these. The values here only let the file be checked by itself. */
#ifndef BUILDS
#define BUILDS(each) each(ctexp_for_any_cpu, "any", true) /* the oldest CPU first */
#define LANES 1
#define DESCRIPTION ""
#define IS_LEFT_OUT(bits) false
#define MAX_EXPONENT_BITS 2
#endif

typedef struct {
    const char *target;
    const ctexp_impl *impl;
    bool (*fits)(void);
} build;

#define DECLARE(symbol, target, condition)                                                         \
    __attribute__((visibility("hidden"))) extern const ctexp_impl symbol;                          \
    static bool symbol##_fits(void) {                                                              \
        return (condition);                                                                        \
    }
#define LIST(symbol, target, condition) {(target), &(symbol), symbol##_fits},

BUILDS(DECLARE)
static const build builds[] = {BUILDS(LIST)};
static const build no_build = {NULL, NULL, NULL};

/* Returns the last build that fits. CTEXP_TARGET names the last one to consider. */
static const build *choose(void) {
    const char *limit = getenv("CTEXP_TARGET");
    bool has_limit = limit != NULL && limit[0] != '\0';
    const build *best = &no_build;
    for (const build *each = builds; each < builds + sizeof builds / sizeof *builds; each++) {
        if (each->fits()) {
            best = each;
        }
        if (has_limit && strcmp(limit, each->target) == 0) {
            return best;
        }
    }
    return has_limit ? &no_build : best;
}

/* Returns the build to use, choosing it on the first call. Another library's constructor may call
 * before ours has run. If threads race here, they all store the same choice. */
static const build *chosen(void) {
    static const build *_Atomic remembered;
    const build *known = atomic_load_explicit(&remembered, memory_order_relaxed);
    if (known == NULL) {
        known = choose();
        atomic_store_explicit(&remembered, known, memory_order_relaxed);
    }
    return known;
}

/* After this, no call writes static data. */
__attribute__((constructor)) static void choose_on_loading(void) {
    (void)chosen();
}

static size_t package_context_size(size_t bits) {
    const ctexp_impl *impl = chosen()->impl;
    if (impl == NULL || bits < 2 || bits > CTEXP_MAX_BITS || IS_LEFT_OUT(bits)) {
        return 0;
    }
    return impl->context_size(bits);
}

static int package_prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    const ctexp_impl *impl = chosen()->impl;
    if (impl == NULL || package_context_size(bits) == 0) {
        return -1;
    }
    return impl->prepare(context, modulus, bits);
}

static int package_modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                          const ctexp_limb *exponent, size_t exponent_bits) {
    const ctexp_impl *impl = chosen()->impl;
    if (impl == NULL || exponent_bits < 1 || exponent_bits > MAX_EXPONENT_BITS) {
        return -1;
    }
    return impl->modexp(context, result, base, exponent, exponent_bits);
}

static void package_release(void *context) {
    const ctexp_impl *impl = chosen()->impl;
    if (impl != NULL && impl->release != NULL) {
        impl->release(context);
    }
}

const char *ctexp_package_target(void) {
    return chosen()->target;
}

const char *ctexp_package_description(void) {
    return DESCRIPTION;
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = LANES,
    .context_size = package_context_size,
    .prepare = package_prepare,
    .modexp = package_modexp,
    .release = package_release,
};
