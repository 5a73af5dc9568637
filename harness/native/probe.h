/* Tells whether another hardware thread is using this core. In a virtual machine that thread is
 * often another tenant's, and nothing else shows it. */
#ifndef CTEXP_PROBE_H
#define CTEXP_PROBE_H

#include "machine.h"

#include <unistd.h>

enum { PROBE_UNIT = 1000, NAP_MICROSECONDS = 500 };

static inline uint64_t ticks_of_chain(void) {
    uint64_t value = 3;
    const uint64_t start = fenced_ticks();
    for (int step = 0; step < 2048; step++) {
        value *= value;
        __asm__ volatile("" : "+r"(value));
    }
    return fenced_ticks() - start;
}

/* Returns 1000 times the time of a run of no-ops, divided by that of a chain of products.
 * The no-ops use the core's whole width, so a second thread slows them. It hardly slows the chain,
 * so dividing by that cancels the clock's frequency. The chain runs twice and the faster run
 * counts, since an interrupt in it would make the core look idle. */
__attribute__((noinline)) static uint64_t probe_core(void) {
    const uint64_t before = ticks_of_chain(), start = fenced_ticks();
    for (int step = 0; step < 1024; step++) {
        __asm__ volatile(".rept 62; nop; .endr");
    }
    const uint64_t idling = fenced_ticks() - start, after = ticks_of_chain();
    return PROBE_UNIT * idling / (1 + (before < after ? before : after));
}

/* Sleeps, so that the host of a virtual machine places this CPU anew, preferably on an idle core.
 * A shorter sleep would be spent polling, and would move nothing. */
static inline void nap_for_another_core(void) {
    (void)usleep(NAP_MICROSECONDS);
}

typedef struct {
    size_t spacing;      /* calls between two probes */
    uint64_t idle_limit; /* the highest probe of an idle core */
    size_t patience;     /* how many higher ones in a row lead to a nap */
    uint64_t *probes;
    size_t count, busy;
} prober;

static inline void probe_if_due(prober *p, size_t call) {
    if (call % p->spacing == 0) {
        p->probes[p->count] = probe_core();
        p->busy = p->probes[p->count++] > p->idle_limit ? p->busy + 1 : 0;
        if (p->busy >= p->patience) {
            nap_for_another_core();
            p->busy = 0;
        }
    }
}

#endif
