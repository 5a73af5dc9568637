/* The ABI of `fastest` and its batches. For each size it picks the first implementation of engine.h
 * that accepts the size. If that has fewer lanes than the build, it is run several times. */
#include "lib/fma/engine.h"
#include "lib/fma/tuned.h"
#include "lib/limbs.h"

#if USES_IFMA
#define LANES MADD52_LANES
#else
#define LANES FMA_LANES
#endif

static const ctexp_impl *const engines[] = {
#if USES_IFMA
    &window_madd52_engine,
#endif
#if CTEXP_KERNEL_FMA
    &window_fma_engine,
#endif
    &scalar_engine,
    NULL,
};

typedef struct {
    const ctexp_impl *engine;
    size_t size; /* of all this context */
    size_t limbs;
    size_t part_size;
    alignas(CACHE_LINE) unsigned char parts[]; /* a context of the engine for each run */
} dispatch_context;

/* The candidates for `kernel` under [tune] in the manifests. One that this build lacks is NULL. */
enum { SCALAR = 1, AVX2, IFMA };
static const ctexp_impl *const candidates[IFMA + 1] = {
    [SCALAR] = &scalar_engine,
#if CTEXP_KERNEL_FMA
    [AVX2] = &window_fma_engine,
#endif
#if USES_IFMA
    [IFMA] = &window_madd52_engine,
#endif
};

static const ctexp_impl *if_it_takes(const ctexp_impl *engine, size_t bits) {
    return engine != NULL && engine->context_size(bits) != 0 ? engine : NULL;
}

/* Returns NULL if the ABI does not allow that size, or the engine that was picked does not. */
static const ctexp_impl *engine_for(size_t bits) {
    int picked = CTEXP_TUNED_KERNEL(bits);
    if (picked != 0) {
        return if_it_takes(candidates[picked], bits);
    }
    const ctexp_impl *const *engine = engines;
    while (*engine != NULL && (*engine)->context_size(bits) == 0) {
        engine++;
    }
    return *engine;
}

static size_t part_size(const ctexp_impl *engine, size_t bits) {
    return (engine->context_size(bits) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

static size_t context_size(size_t bits) {
    const ctexp_impl *engine = engine_for(bits);
    if (engine == NULL) {
        return 0;
    }
    return sizeof(dispatch_context) + LANES / engine->lanes * part_size(engine, bits);
}

static int prepare(void *context, const limb *modulus, size_t bits) {
    const ctexp_impl *engine = engine_for(bits);
    if (engine == NULL) {
        return -1;
    }
    dispatch_context *c = context;
    c->engine = engine;
    c->size = context_size(bits);
    c->limbs = CTEXP_LIMBS(bits);
    c->part_size = part_size(engine, bits);

    int status = 0;
    unsigned char *part = c->parts;
    for (size_t lane = 0; lane < LANES; lane += engine->lanes, part += c->part_size) {
        status |= engine->prepare(part, modulus + lane * c->limbs, bits);
    }
    return status;
}

static int modexp(void *context, limb *result, const limb *base, const limb *exponent,
                  size_t exponent_bits) {
    dispatch_context *c = context;
    int status = 0;
    unsigned char *part = c->parts;
    for (size_t lane = 0; lane < LANES; lane += c->engine->lanes, part += c->part_size) {
        status |= c->engine->modexp(part, result + lane * c->limbs, base + lane * c->limbs,
                                    exponent + lane * CTEXP_LIMBS(exponent_bits), exponent_bits);
    }
    return status;
}

/* The most stack that an engine's calls take. tests/test_erasure_built_in.py measures them. */
#define PREPARE_STACK ((size_t)28 << 10)
#define MODEXP_STACK ((size_t)14 << 10)

static int ctexp_erasing_prepare(void *context, const limb *modulus, size_t bits) {
    return CTEXP_CALL_AND_ERASE(PREPARE_STACK, prepare, context, modulus, bits);
}

static int ctexp_erasing_modexp(void *context, limb *result, const limb *base, const limb *exponent,
                                size_t exponent_bits) {
    return CTEXP_CALL_AND_ERASE(MODEXP_STACK, modexp, context, result, base, exponent,
                                exponent_bits);
}

static void release(void *context) {
    dispatch_context *c = context;
    ctexp_erase(c, c->size);
}

static void run_in_all_lanes(dispatch_context *c, size_t kernel) {
    unsigned char *part = c->parts;
    for (size_t lane = 0; lane < LANES; lane += c->engine->lanes, part += c->part_size) {
        c->engine->kernels[kernel].run(part);
    }
}

static void run_mul(void *context) {
    run_in_all_lanes(context, ENGINE_MUL);
}

static void run_sqr(void *context) {
    run_in_all_lanes(context, ENGINE_SQR);
}

const ctexp_impl ctexp_implementation = {
    .abi_version = CTEXP_ABI_VERSION,
    .lanes = LANES,
    .context_size = context_size,
    .prepare = ctexp_erasing_prepare,
    .modexp = ctexp_erasing_modexp,
    .release = release,
    .kernels = (const ctexp_kernel[]){{"mul", run_mul}, {"sqr", run_sqr}, {NULL, NULL}},
};
