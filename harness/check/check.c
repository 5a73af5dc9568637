/* Runs the cases of engine.py with every argument between guard pages. */
#include "driver.h"
#include "statics.h"

#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* GUARD is a whole number of pages, whether a page has 4, 16 or 64 KiB. */
enum { GUARD = 64 << 10, CANARY = 0xA5, CONTEXTS = 8 };
enum { PREPARE, MODEXP, RELEASE, ACCEPTED_SIZES, RESIZE, WATCH, FIRST_WRITE, PAUSE };

/* A buffer touches only one guard page, so cases are run in several placements.
 * MISALIGNED is 8 bytes past a page boundary: all the alignment the ABI promises. */
enum { AT_END, AT_START, MISALIGNED };

/* `size` bytes at `data`, somewhere in `capacity` bytes at `pages`, with a guard on each side. */
typedef struct {
    const char *name;
    unsigned char *pages, *data;
    size_t capacity, size;
    int protection;
} guarded;

enum { MODULUS, BASE, EXPONENT, RESULT, CONTEXT, BUFFERS = CONTEXT + CONTEXTS };
static guarded buffers[BUFFERS];

static void protect(guarded *g, int protection) {
    if (protection != g->protection && mprotect(g->pages, g->capacity, protection) != 0) {
        driver_fail(FRAME_BROKE_ABI, "the %s cannot be allocated", g->name);
    }
    g->protection = protection;
}

static void map(guarded *g, const char *name, size_t capacity) {
    if (g->pages != NULL) {
        (void)munmap(g->pages - GUARD, g->capacity + (size_t)2 * GUARD);
    }
    unsigned char *mapping =
        mmap(NULL, capacity + (size_t)2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        driver_fail(FRAME_BROKE_ABI, "the %s of %zu bytes cannot be allocated", name, capacity);
    }
    *g = (guarded){
        .name = name, .pages = mapping + GUARD, .capacity = capacity, .protection = PROT_NONE};
}

/* Sets up a buffer that is filled, like the slack around it, with the canary. Mapping pages costs
 * more than a short call does, so they are kept while their number stays the same. */
static void place(guarded *g, const char *name, size_t size, size_t alignment, uint64_t placement) {
    size_t padded = (size + alignment - 1) / alignment * alignment;
    size_t offset = placement == MISALIGNED ? alignment : 0;
    size_t page = (size_t)getpagesize();
    size_t capacity = (offset + padded + page - 1) / page * page;
    if (g->pages == NULL || capacity != g->capacity) {
        map(g, name, capacity);
    }
    g->size = size;
    g->data = g->pages + (placement == AT_END ? capacity - padded : offset);
    protect(g, PROT_READ | PROT_WRITE);
    memset(g->pages, CANARY, capacity);
}

static const ctexp_limb *read_input(guarded *g, const char *name, size_t size, uint64_t placement) {
    place(g, name, size, sizeof(ctexp_limb), placement);
    driver_read(g->data, size);
    protect(g, PROT_READ);
    return (const ctexp_limb *)g->data;
}

__attribute__((noreturn)) static void report_access(const guarded *g, const unsigned char *address,
                                                    bool write) {
    const char *verb = write ? "wrote" : "read";
    if (address < g->data) {
        driver_fail(FRAME_BROKE_ABI, "it %s %td bytes before the start of the %s", verb,
                    g->data - address, g->name);
    }
    if (address >= g->data + g->size) {
        driver_fail(FRAME_BROKE_ABI, "it %s past the end of the %s, at byte %td of %zu", verb,
                    g->name, address - g->data, g->size);
    }
    if (g->protection == PROT_NONE) {
        driver_fail(FRAME_BROKE_ABI, "it %s the %s after prepare had returned", verb, g->name);
    }
    driver_fail(FRAME_BROKE_ABI, "it wrote to the %s, which is an input", g->name);
}

static void on_fault(int number, siginfo_t *info, void *machine) {
    const unsigned char *address = info->si_addr;
    bool write = fault_was_write(machine);
    for (const guarded *g = buffers; g < buffers + BUFFERS; g++) {
        if (g->pages != NULL && address >= g->pages - GUARD &&
            address < g->pages + g->capacity + GUARD) {
            report_access(g, address, write);
        }
    }
    (void)raise(number); /* an ordinary crash; SA_RESETHAND has restored the default */
}

static void require_canary(const guarded *g, const unsigned char *from, const unsigned char *to) {
    /* A run is all canary if its first byte is and it equals itself shifted by one. */
    if (from == to || (*from == CANARY && memcmp(from, from + 1, (size_t)(to - from - 1)) == 0)) {
        return;
    }
    while (*from == CANARY) {
        from++;
    }
    report_access(g, from, true);
}

static void require_slack_untouched(const guarded *g) {
    require_canary(g, g->pages, g->data);
    require_canary(g, g->data + g->size, g->pages + g->capacity);
}

/* Code that relies on a local variable starting as zero must not get lucky. */
__attribute__((noinline)) static void dirty_stack(void) {
    unsigned char junk[GUARD];
    memset(junk, CANARY, sizeof junk);
    __asm__ volatile("" : : "r"(junk) : "memory");
}

/* Calls modexp with a known value in each register that a callee must preserve. */
static int call_modexp(const subject *s, void *context, ctexp_limb *result, const ctexp_limb *base,
                       const ctexp_limb *exponent, size_t exponent_bits) {
    int clobbered = 0;
    int status = call_with_sentinels(context, result, base, exponent, exponent_bits,
                                     s->impl->modexp, &clobbered);
    if (clobbered) {
        driver_fail(FRAME_BROKE_ABI, "it did not preserve " PRESERVED_REGISTERS);
    }
    return status;
}

static void prepare(const subject *s, guarded *context, uint64_t placement) {
    place(context, "context", s->context_size, 64, placement);
    memset(context->data, 0, context->size);
    const ctexp_limb *modulus =
        read_input(&buffers[MODULUS], "modulus", subject_bytes(s, s->bits), placement);
    dirty_stack();
    driver_require_success(s->impl->prepare(context->data, modulus, s->bits), "prepare");
    protect(&buffers[MODULUS], PROT_NONE);
}

static void modexp(const subject *s, guarded *context, uint64_t placement) {
    size_t size = subject_bytes(s, s->bits), exponent_bits = driver_read_word();
    const ctexp_limb *base = read_input(&buffers[BASE], "base", size, placement);
    const ctexp_limb *exponent =
        read_input(&buffers[EXPONENT], "exponent", subject_bytes(s, exponent_bits), placement);
    place(&buffers[RESULT], "result", size, sizeof(ctexp_limb), placement);
    ctexp_limb *result = (ctexp_limb *)buffers[RESULT].data;
    dirty_stack();
    driver_require_success(call_modexp(s, context->data, result, base, exponent, exponent_bits),
                           "modexp");
    require_slack_untouched(&buffers[RESULT]);
}

/* Replies with a byte for each size in bits, from 0 up, which is 1 if the code accepts it. */
static void reply_accepted_sizes(const subject *s) {
    static unsigned char accepted[CTEXP_MAX_BITS + 1];
    for (size_t bits = 2; bits <= CTEXP_MAX_BITS; bits++) {
        accepted[bits] = s->impl->context_size(bits) != 0;
    }
    driver_reply(accepted, sizeof accepted);
}

static void resize(subject *s) {
    s->bits = driver_read_word();
    s->context_size = s->impl->context_size(s->bits);
    if (s->context_size == 0) {
        driver_fail(FRAME_BROKE_ABI, "its context_size accepted this size, and then refused it");
    }
    driver_reply(NULL, 0);
}

static void call(const subject *s, uint64_t request, unsigned mode) {
    guarded *context = &buffers[CONTEXT + driver_read_word() % CONTEXTS];
    uint64_t placement = driver_read_word();
    if (request == PREPARE) {
        prepare(s, context, placement);
    } else if (request == MODEXP) {
        modexp(s, context, placement);
    } else if (s->impl->release != NULL) {
        s->impl->release(context->data);
    }
    require_slack_untouched(context);
    if (floating_point_mode() != mode) {
        driver_fail(FRAME_BROKE_ABI,
                    "it changed the floating-point state (" FLOATING_POINT_STATE ")");
    }
    driver_reply(buffers[RESULT].data, request == MODEXP ? buffers[RESULT].size : 0);
}

/* `ctexp debug` has a breakpoint here, and reads the functions' addresses through `paused`. */
static const ctexp_impl *volatile paused;

__attribute__((noinline)) static void pause_for_debugger(void) {
    __asm__ volatile("" : : : "memory");
}

int main(int argc, char **argv) {
    const unsigned mode = floating_point_mode();
    subject s = driver_start(argc, argv);
    const struct sigaction action = {.sa_sigaction = on_fault,
                                     .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)};
    (void)sigaction(SIGSEGV, &action, NULL);

    for (;;) {
        uint64_t request = driver_read_word();
        if (request == ACCEPTED_SIZES) {
            reply_accepted_sizes(&s);
        } else if (request == RESIZE) {
            resize(&s);
        } else if (request == WATCH) {
            statics_watch(argv[2]);
            driver_reply(NULL, 0);
        } else if (request == FIRST_WRITE) {
            statics_reply();
        } else if (request == PAUSE) {
            paused = s.impl;
            pause_for_debugger();
        } else {
            call(&s, request, mode);
        }
    }
}
