/* Runs under the tool in tool/, and makes the calls that leakage/trace/tracer.py asks for. */
#include "guest.h"
#include "protocol.h"
#include "threads.h"

#include <string.h>

enum { KEEP, COMPARE, DESCRIBE, ACCESSES, CONTROL, WATCH, SIGHTINGS };
enum { BUFFER_BYTES = 4 << 20 };

static void *buffer;

static void relay(unsigned request, size_t capacity, uint64_t first, uint64_t second) {
    size_t size = VALGRIND_DO_CLIENT_REQUEST_EXPR(0, request, buffer, capacity, first, second, 0);
    driver_reply(buffer, size);
}

static void watch(uint64_t count) {
    trace_point *points = buffer;
    for (uint64_t i = 0; i < count; i++) {
        for (size_t depth = 0; depth < TRACE_STACK_DEPTH; depth++) {
            points[i].stack[depth] = driver_read_word();
        }
    }
    relay(TRACE_WATCH, count, 0, 0);
}

typedef struct {
    const subject *subject;
    const operands *operands;
    uint64_t calls;  /* of modexp in a round */
    uint64_t rounds; /* each on a new context */
    uint64_t capacity;
} job;

static void *trace_calls(void *argument) {
    const job *j = argument;
    const subject *s = j->subject;
    const operands *o = j->operands;
    int status = 0;
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_START, j->capacity, 0, 0, 0, 0);
    for (uint64_t round = 0; round < j->rounds; round++) {
        VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_PAUSE, 0, 0, 0, 0, 0);
        memset(o->context, 0, s->context_size);
        VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_RESUME, 0, 0, 0, 0, 0);
        driver_require_success(s->impl->prepare(o->context, o->modulus, s->bits), "prepare");
        for (uint64_t i = 0; i < j->calls; i++) {
            status |=
                s->impl->modexp(o->context, o->result, o->base, o->exponent, o->exponent_bits);
        }
        if (s->impl->release != NULL) {
            s->impl->release(o->context);
        }
    }
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_STOP, 0, 0, 0, 0, 0);
    driver_require_success(status, "modexp");
    return NULL;
}

/* The control: a branch on `bit`, then one leak of every other kind. The tool finds those only if
 * it realigns the traces after the branch. */
__attribute__((noinline)) static void trace_planted_leaks(uint64_t bit) {
    static _Alignas(4096) unsigned char table[2 * 4096];
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_START, BUFFER_BYTES, 0, 0, 0, 0);
    PLANT_EVERY_KIND(bit, table);
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_STOP, 0, 0, 0, 0, 0);
}

int main(int argc, char **argv) {
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_SHOW_HOST, 0, 0, 0, 0, 0);
    const subject s = guest_start(argc, argv);
    operands o = operands_allocate(&s);
    buffer = driver_allocate(BUFFER_BYTES);
    for (;;) {
        uint64_t request = driver_read_word(), argument = driver_read_word();
        if (request == DESCRIBE) {
            relay(TRACE_DESCRIBE, BUFFER_BYTES, argument, 0);
        } else if (request == ACCESSES) {
            relay(TRACE_ACCESSES, BUFFER_BYTES / 8, argument, driver_read_word());
        } else if (request == WATCH) {
            watch(argument);
        } else if (request == SIGHTINGS) {
            relay(TRACE_SIGHTINGS, BUFFER_BYTES, 0, 0);
        } else if (request == CONTROL) {
            trace_planted_leaks(argument);
            relay(argument ? TRACE_COMPARE : TRACE_KEEP, BUFFER_BYTES, 0, 0);
        } else {
            job j = {.subject = &s, .operands = &o, .calls = argument};
            j.rounds = driver_read_word();
            j.capacity = driver_read_word();
            stack_shift = driver_read_word();
            operands_read(&s, &o);
            (void)call_on_placed_stack(trace_calls, &j);
            guest_log_requests();
            relay(request == KEEP ? TRACE_KEEP : TRACE_COMPARE, BUFFER_BYTES, 0, 0);
            driver_reply(o.result, subject_bytes(&s, s.bits));
        }
    }
}
