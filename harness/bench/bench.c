/* Times modexp for stopwatch.py, and counts events through perf_event_open. */
#include "driver.h"
#include "probe.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    TIME_TOGETHER,
    TIME_EACH,
    OPEN_COUNTER,
    FETCH_RESULT,
    SELECT_KERNEL,
    TIME_PROBED,
    PROBE,
    AWAIT_IDLE,
    ESTIMATE,
    MEASURE_STACK
};
enum { MAX_COUNTERS = 8, MAX_TIMES = 1024, NAME_BYTES = 64, PAGE_BYTES = 4096 };
enum { ESTIMATE_CALLS = 16, ESTIMATE_NANOSECONDS = 3000000 };
enum { MAX_STACK_BYTES = 1 << 24, PAINT = 0xa5 };

static int counters[MAX_COUNTERS];
static size_t counter_count;

/* Once a kernel is selected, a "call" runs it `kernel_repeats` times, since one run is too short to
 * time. */
static const ctexp_kernel *kernel;
static uint64_t kernel_repeats;

/* Replies with 1 if the implementation has a kernel of that name. */
static void select_kernel(const subject *s) {
    char name[NAME_BYTES + 1] = {0};
    kernel_repeats = driver_read_word();
    driver_read(name, NAME_BYTES);
    for (const ctexp_kernel *k = s->impl->kernels; k != NULL && k->name != NULL; k++) {
        kernel = strcmp(k->name, name) == 0 ? k : kernel;
    }
    const uint64_t found = kernel != NULL;
    driver_reply(&found, sizeof found);
}

/* Returns the core that this process is pinned to, or -1. Linux chooses the PMU by it. */
static int pinned_core(void) {
    cpu_set_t allowed;
    const int known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    return known && CPU_COUNT(&allowed) == 1 ? sched_getcpu() : -1;
}

/* Replies with 1 if the host lets us count the event. */
static void open_counter(void) {
    struct perf_event_attr event = {.size = sizeof event, .disabled = 1, .exclude_hv = 1};
    event.exclude_guest = 1; /* Apple's PMU refuses an event without it. */
    event.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    event.type = (uint32_t)driver_read_word();
    event.config = driver_read_word();
    event.exclude_kernel = driver_read_word() & 1;
    /* A software event must go on counting if the implementation moves to another core. */
    const int core = event.type == PERF_TYPE_SOFTWARE ? -1 : pinned_core();
    int descriptor = (int)syscall(SYS_perf_event_open, &event, 0, core, -1, 0);
    const uint64_t opened = descriptor >= 0 && counter_count < MAX_COUNTERS;
    if (opened) {
        counters[counter_count++] = descriptor;
    }
    driver_reply(&opened, sizeof opened);
}

static void control_counters(unsigned long request) {
    for (size_t i = 0; i < counter_count; i++) {
        (void)ioctl(counters[i], request, 0);
    }
}

static void call(const subject *s, const operands *o, uint64_t times) {
    if (kernel != NULL) {
        for (uint64_t i = times * kernel_repeats; i > 0; i--) {
            kernel->run(o->context);
        }
        return;
    }
    int status = 0;
    for (uint64_t i = 0; i < times; i++) {
        status |= s->impl->modexp(o->context, o->result, o->base, o->exponent, o->exponent_bits);
    }
    driver_require_success(status, "modexp");
}

/* Replies with the ticks of all calls, then each counter's value, time enabled and time running
 * since it was opened. */
static void time_together(const subject *s, const operands *o, uint64_t calls) {
    uint64_t reply[1 + 3 * MAX_COUNTERS] = {0};
    control_counters(PERF_EVENT_IOC_ENABLE);
    uint64_t start = fenced_ticks();
    call(s, o, calls);
    reply[0] = fenced_ticks() - start;
    control_counters(PERF_EVENT_IOC_DISABLE);
    for (size_t i = 0; i < counter_count; i++) {
        if (read(counters[i], &reply[1 + 3 * i], 3 * sizeof *reply) < 0) {
            reply[3 + 3 * i] = 0; /* never running: the event is left out */
        }
    }
    driver_reply(reply, (1 + 3 * counter_count) * sizeof *reply);
}

/* Replies with the ticks of each call. Unless `spacing` is 0, the probes of the core follow them. A
 * probe is taken before the first call, after every `spacing` calls, and after the last. */
static void time_each(const subject *s, const operands *o, uint64_t calls, uint64_t spacing) {
    static uint64_t reply[2 * MAX_TIMES + 1];
    calls = calls < MAX_TIMES ? calls : MAX_TIMES;
    size_t filled = calls;
    for (uint64_t i = 0; i <= calls; i++) {
        if (spacing != 0 && (i % spacing == 0 || i == calls)) {
            reply[filled++] = probe_core();
        }
        if (i < calls) {
            uint64_t start = fenced_ticks();
            call(s, o, 1);
            reply[i] = fenced_ticks() - start;
        }
    }
    driver_reply(reply, filled * sizeof *reply);
}

static uint64_t nanoseconds(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Replies with the nanoseconds of the shortest of a few calls. The driver measures them itself,
 * since on a busy host a reply alone can take milliseconds. */
static void estimate(const subject *s, const operands *o) {
    uint64_t shortest = UINT64_MAX, calls = 0;
    do {
        const uint64_t start = nanoseconds();
        call(s, o, 1);
        const uint64_t taken = nanoseconds() - start;
        shortest = taken < shortest ? taken : shortest;
    } while (++calls < ESTIMATE_CALLS && calls * shortest < ESTIMATE_NANOSECONDS);
    driver_reply(&shortest, sizeof shortest);
}

/* Paints `size` bytes of the stack below the caller's frame, and returns the lowest address. */
__attribute__((noinline)) static const volatile unsigned char *paint_stack(size_t size) {
    unsigned char *area = __builtin_alloca(size);
    memset(area, PAINT, size);
    __asm__ volatile("" : "+r"(area) : : "memory");
    return area;
}

/* Replies with how many bytes deep one call writes into the stack, to within a few words, or with 0
 * if it reaches the end of the paint. The process's arguments may take a quarter of the stack. */
__attribute__((noinline)) static void measure_stack(const subject *s, const operands *o) {
    struct rlimit stack = {0};
    (void)getrlimit(RLIMIT_STACK, &stack);
    const size_t size =
        (stack.rlim_cur < MAX_STACK_BYTES ? stack.rlim_cur : MAX_STACK_BYTES) / 3 * 2;
    const volatile unsigned char *painted = paint_stack(size);
    int status = s->impl->modexp(o->context, o->result, o->base, o->exponent, o->exponent_bits);
    size_t untouched = 0;
    while (untouched < size && painted[untouched] == PAINT) {
        untouched++;
    }
    driver_require_success(status, "modexp");
    const uint64_t depth = untouched < PAGE_BYTES ? 0 : size - untouched;
    driver_reply(&depth, sizeof depth);
}

static void probe_often(uint64_t count) {
    static uint64_t reply[MAX_TIMES];
    count = count < MAX_TIMES ? count : MAX_TIMES;
    for (uint64_t i = 0; i < count; i++) {
        reply[i] = probe_core();
    }
    driver_reply(reply, count * sizeof *reply);
}

/* Naps until a probe is at most `limit` or the naps run out, and replies with the last probe. */
static void await_idle(void) {
    const uint64_t limit = driver_read_word();
    uint64_t naps = driver_read_word(), probe = probe_core();
    for (; probe > limit && naps > 0; naps--) {
        nap_for_another_core();
        (void)probe_core(); /* it finds the caches cold */
        probe = probe_core();
    }
    driver_reply(&probe, sizeof probe);
}

/* The next word of the request says where in its page the memory begins. */
static void *allocate_shifted(size_t size) {
    return (char *)driver_allocate(size + PAGE_BYTES) + driver_read_word() % PAGE_BYTES;
}

__attribute__((noinline, noreturn)) static void serve(const subject *s) {
    operands o = {0};
    o.context = allocate_shifted(s->context_size);
    o.modulus = allocate_shifted(subject_bytes(s, s->bits));
    o.base = allocate_shifted(subject_bytes(s, s->bits));
    o.exponent = allocate_shifted(subject_bytes(s, (size_t)2 * CTEXP_MAX_BITS));
    o.result = allocate_shifted(subject_bytes(s, s->bits));
    operands_read(s, &o);
    driver_require_success(s->impl->prepare(o.context, o.modulus, s->bits), "prepare");

    for (;;) {
        uint64_t request = driver_read_word();
        if (request == OPEN_COUNTER) {
            open_counter();
        } else if (request == SELECT_KERNEL) {
            select_kernel(s);
        } else if (request == FETCH_RESULT) {
            driver_reply(o.result, subject_bytes(s, s->bits));
        } else if (request == AWAIT_IDLE) {
            await_idle();
        } else if (request == ESTIMATE) {
            estimate(s, &o);
        } else if (request == MEASURE_STACK) {
            measure_stack(s, &o);
        } else if (request == PROBE) {
            probe_often(driver_read_word());
        } else {
            call(s, &o, driver_read_word()); /* warm-up */
            const uint64_t calls = driver_read_word();
            if (request == TIME_TOGETHER) {
                time_together(s, &o, calls);
            } else {
                time_each(s, &o, calls, request == TIME_PROBED ? driver_read_word() : 0);
            }
        }
    }
}

/* The first two words move the heap and the stack. */
int main(int argc, char **argv) {
    const subject s = driver_start(argc, argv);
    const void *heap_padding = malloc(1 + driver_read_word() % PAGE_BYTES);
    const void *stack_padding = __builtin_alloca(1 + driver_read_word() % PAGE_BYTES);
    __asm__ volatile("" : : "r"(heap_padding), "r"(stack_padding));
    serve(&s);
}
