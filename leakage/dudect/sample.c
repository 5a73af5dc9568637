/* Times one call for each input that leakage/dudect/sampler.py sends.
 *
 * This program never learns an input's class. A whole batch arrives before the
 * first call, and every input is copied into the same buffer and timed from the
 * same place, because anything else shows up as a leak of its own.
 */
#include "driver.h"
#include "probe.h"

#include <string.h>

enum { MAX_BATCH_BYTES = 32 << 20 }; /* as in sampler.py */

__attribute__((noinline)) static uint64_t time_call(const subject *s, const operands *o,
                                                    int with_prepare, uint64_t delay) {
    uint64_t start = fenced_ticks();
    int prepared = with_prepare ? s->impl->prepare(o->context, o->modulus, s->bits) : 0;
    int status = prepared == 0 ? s->impl->modexp(o->context, o->result, o->base, o->exponent,
                                                 o->exponent_bits)
                               : 0;
    spin(delay); /* The planted delay. Even a delay of 0 runs one step. */
    uint64_t ticks = fenced_ticks() - start;
    driver_require_success(prepared, "prepare");
    driver_require_success(status, "modexp");
    return ticks;
}

int main(int argc, char **argv) {
    const subject s = driver_start(argc, argv);
    operands o = operands_allocate(&s);
    const uint64_t which = driver_read_word();
    operands_read(&s, &o);
    size_t size;
    ctexp_limb *secret = operands_secret(&s, &o, which, &size);
    const int with_prepare = which == SECRET_MODULUS;
    if (!with_prepare) {
        driver_require_success(s.impl->prepare(o.context, o.modulus, s.bits), "prepare");
    }

    /* A record is the delay, then the secret of every lane. */
    const size_t record_words = 1 + size / sizeof *secret;
    uint64_t *records = driver_allocate(MAX_BATCH_BYTES), *ticks = driver_allocate(MAX_BATCH_BYTES);
    uint64_t *probes = driver_allocate(MAX_BATCH_BYTES);
    for (;;) {
        const size_t count = driver_read_word(), spacing = driver_read_word();
        const uint64_t idle_limit = driver_read_word(), patience = driver_read_word();
        prober core = {
            .spacing = spacing, .idle_limit = idle_limit, .patience = patience, .probes = probes};
        driver_read(records, count * record_words * sizeof *records);
        for (size_t i = 0; i < count; i++) {
            probe_if_due(&core, i);
            const uint64_t *record = records + i * record_words;
            memcpy(secret, record + 1, size);
            ticks[i] = time_call(&s, &o, with_prepare, record[0]);
            if (with_prepare) {
                operands_release(&s, &o);
            }
        }
        probes[core.count++] = probe_core();
        driver_reply(ticks, count * sizeof *ticks);
        driver_reply(probes, core.count * sizeof *probes);
        driver_reply(o.result, subject_bytes(&s, s.bits));
    }
}
