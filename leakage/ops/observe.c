/* Runs a hooked build: records the operations of a call, and repeats it with one of them corrupted.
 * The other end is observer.py. */
#include "driver.h"
#include "hooked.h"

#include <dlfcn.h>
#include <string.h>

enum { RECORD_IMPLEMENTATION, RECORD_CONTROL, CORRUPT };
enum { CHANGED, HARMLESS, NOT_REACHED };

#define MAX_OPERATIONS ((size_t)1 << 20)

typedef struct {
    uint64_t letter;
    uint64_t site;   /* a return address, as the shared object numbers it */
    uint64_t digest; /* of the output */
} operation;

static ops_interface *hooked;
static uintptr_t load_address;
static operation *recorded;
static uint64_t count, victim;

static void record(int letter, ctexp_limb *output, size_t limbs, const void *site) {
    if (count < MAX_OPERATIONS) {
        uint64_t digest = output[0] ^ output[limbs - 1] * 3;
        recorded[count] = (operation){(uint64_t)letter, (uintptr_t)site - load_address, digest};
    }
    count++;
}

/* Flips the lowest bit of one operation's output. So small a fault keeps the value within the
 * bounds that the arithmetic relies on. */
static void corrupt(int letter, ctexp_limb *output, size_t limbs, const void *site) {
    (void)letter, (void)limbs, (void)site;
    if (count++ == victim) {
        output[0] ^= 1;
    }
}

/* Every call has a new context, so that no fault outlives it. */
static int call(const subject *s, const operands *o, ops_observer *observer) {
    driver_require_success(s->impl->prepare(o->context, o->modulus, s->bits), "prepare");
    memset(o->result, 0, subject_bytes(s, s->bits));
    count = 0;
    hooked->observer = observer;
    int status = s->impl->modexp(o->context, o->result, o->base, o->exponent, o->exponent_bits);
    hooked->observer = NULL;
    operands_release(s, o);
    return status;
}

/* Reads positions, and replies with the outcome of a fault at each. An error counts as a change. */
static void corrupt_each(const subject *s, const operands *o, const ctexp_limb *clean) {
    static unsigned char outcomes[MAX_OPERATIONS];
    static uint64_t positions[MAX_OPERATIONS];
    uint64_t faults = driver_read_word();
    driver_read(positions, faults * sizeof *positions);
    for (uint64_t i = 0; i < faults; i++) {
        victim = positions[i];
        int same = call(s, o, corrupt) == 0 && !memcmp(o->result, clean, subject_bytes(s, s->bits));
        outcomes[i] = count <= victim ? NOT_REACHED : same ? HARMLESS : CHANGED;
    }
    driver_reply(outcomes, faults);
}

int main(int argc, char **argv) {
    const subject implementation = driver_start(argc, argv);
    Dl_info object;
    hooked = dlsym(dlopen(argv[2], RTLD_NOW), "ctexp_ops");
    if (hooked == NULL || dladdr(hooked, &object) == 0) {
        driver_fail(FRAME_NOT_AN_IMPLEMENTATION, "hides the symbol ctexp_ops of its hooked build");
    }
    load_address = (uintptr_t)object.dli_fbase;
    recorded = driver_allocate(MAX_OPERATIONS * sizeof *recorded);

    const size_t bits = implementation.bits;
    const subject subjects[] = {implementation,
                                {&hooked->control, bits, hooked->control.context_size(bits)}};
    operands buffers[] = {operands_allocate(&subjects[0]), operands_allocate(&subjects[1])};
    ctexp_limb *clean = driver_allocate(subject_bytes(&implementation, bits));

    for (uint64_t latest = RECORD_IMPLEMENTATION;;) {
        uint64_t request = driver_read_word();
        if (request == CORRUPT) {
            corrupt_each(&subjects[latest], &buffers[latest], clean);
            continue;
        }
        latest = request == RECORD_CONTROL;
        const subject *s = &subjects[latest];
        operands_read(s, &buffers[latest]);
        driver_require_success(call(s, &buffers[latest], record), "modexp");
        memcpy(clean, buffers[latest].result, subject_bytes(s, bits));
        driver_reply(clean, subject_bytes(s, bits));
        /* A recording with its end missing could hide a leak, so none of it is sent. */
        driver_reply(recorded, count <= MAX_OPERATIONS ? count * sizeof *recorded : 0);
    }
}
