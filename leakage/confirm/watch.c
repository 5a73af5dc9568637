/* Calls the implementation with breakpoints in it, and reports what it saw at each.
 *
 * Every run is a fork of this process, so all runs start from the same state, at the same
 * addresses. watcher.py writes the requests. */
#include "breakpoints.h"
#include "driver.h"

#include <alloca.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define VALUES 3
#define MAX_EVENTS (1 << 16)
#define MAX_REQUEST_BYTES (16 << 20)
#define MAX_CALLS 16
#define NAME_BYTES 32
#define SIGNAL_STACK_BYTES (256 << 10)
#define PAGE_BYTES 4096
#define CONTEXT_ALIGNMENT 64
#define BLOCK_ALIGNMENT 16   /* of the heap and the stack */
#define NEXT_CALL UINT64_MAX /* in place of a watch's number */
#define TOO_MANY_EVENTS 99   /* an exit status */

typedef struct {
    uint64_t number, bits, is_signed; /* An operand of 0 bits has the value 0. */
} operand;

/* base + index * scale + displacement, or the bytes that lie at this address. */
typedef struct {
    operand base, index;
    uint64_t scale, displacement, loaded_bytes;
} term;

typedef struct {
    breakpoint at;
    /* If set, the terms are memcmp's arguments, and the event says how many bytes are equal. */
    uint64_t compares;
    term terms[VALUES];
} watch;

typedef struct {
    uint64_t watch, stack, next; /* `next` is where the instruction went */
    uint64_t values[VALUES];
} event;

typedef struct {
    uint64_t status, count;
    event events[MAX_EVENTS];
} answer;

static answer *shared;
static const watch *watches; /* sorted by address, which several may share */
static size_t watch_count, event_count, event_limit;
static size_t shift; /* by how many bytes the stack, the heap and the arguments are moved up */
static struct sigaction earlier_handler;
static __thread bool is_caller;

static uint64_t value_of(const operand *named, const ucontext_t *saved) {
    if (named->bits == 0) {
        return 0;
    }
    uint64_t spare = 64 - named->bits, top = saved_register(saved, named->number) << spare;
    return named->is_signed ? (uint64_t)((int64_t)top >> spare) : top >> spare;
}

/* The bytes are volatile so that the compiler turns no loop over them into a call of the C library,
 * which may have breakpoints in it. */
static const volatile uint8_t *bytes_at(uint64_t address) {
    return (const volatile uint8_t *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static uint64_t evaluate(const term *t, const ucontext_t *saved) {
    uint64_t sum = value_of(&t->base, saved) + value_of(&t->index, saved) * t->scale;
    uint64_t address = sum + t->displacement, loaded = 0;
    for (uint64_t i = 0; i < t->loaded_bytes; i++) {
        loaded |= (uint64_t)bytes_at(address)[i] << 8 * i;
    }
    return t->loaded_bytes != 0 ? loaded : address;
}

static event *new_event(uint64_t number) {
    if (event_count == event_limit) {
        _exit(TOO_MANY_EVENTS);
    }
    event *added = &shared->events[event_count++];
    added->watch = number;
    added->stack = added->next = added->values[0] = added->values[1] = added->values[2] = 0;
    return added;
}

static void record(const watch *hit, const ucontext_t *saved) {
    event *added = new_event((uint64_t)(hit - watches));
    uint64_t *values = added->values, equal = 0;
    added->stack = stack_pointer(saved);
    for (size_t i = 0; i < VALUES; i++) {
        values[i] = evaluate(&hit->terms[i], saved);
    }
    if (hit->compares) {
        while (equal < values[2] && bytes_at(values[0])[equal] == bytes_at(values[1])[equal]) {
            equal++;
        }
        values[0] = equal;
        values[1] = 0;
    }
}

/* Adds the pending events to the answer, once it is known where their instruction went. */
static void publish(uint64_t next) {
    while (shared->count < event_count) {
        shared->events[shared->count++].next = next;
    }
}

static size_t first_watch_from(uint64_t address) {
    size_t low = 0, high = watch_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uint64_t)watches[middle].at.address < address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void on_trap(int signal, siginfo_t *cause, void *saved) {
    if (!is_caller) { /* The events of two threads have no order. */
        _exit(EXIT_FAILURE);
    }
    if (finish_passing(cause, saved)) {
        publish(program_counter(saved));
        return;
    }
    size_t first = first_watch_from(trapped_at(saved));
    size_t end = first_watch_from(trapped_at(saved) + 1);
    if (first == end) { /* It may be a breakpoint of the code that shows another CPU. */
        if ((earlier_handler.sa_flags & SA_SIGINFO) == 0) {
            _exit(EXIT_FAILURE);
        }
        earlier_handler.sa_sigaction(signal, cause, saved);
        return;
    }
    for (size_t i = first; i < end; i++) {
        record(&watches[i], saved);
    }
    if (start_passing(&watches[first].at, saved)) {
        publish(program_counter(saved));
    }
}

static void set_breakpoints(void) {
    const int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    const uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    stack_t stack = {.ss_sp = driver_allocate(SIGNAL_STACK_BYTES), .ss_size = SIGNAL_STACK_BYTES};
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (sigaltstack(&stack, NULL) != 0 || sigaction(SIGTRAP, &action, &earlier_handler) != 0) {
        _exit(EXIT_FAILURE);
    }
    is_caller = true;
    __builtin___clear_cache((char *)watches, (char *)(watches + watch_count));
    uintptr_t writable = UINTPTR_MAX;
    for (size_t i = 0; i < watch_count; i++) {
        code_unit *address = watches[i].at.address;
        char *page = (char *)address - (uintptr_t)address % page_bytes;
        if ((uintptr_t)page != writable && mprotect(page, page_bytes, access) != 0) {
            _exit(EXIT_FAILURE);
        }
        writable = (uintptr_t)page;
        *address = BREAKPOINT;
        __builtin___clear_cache((char *)address, (char *)(address + 1));
    }
}

typedef struct {
    subject of;
    operands with;
    bool has_new_context;
} call;

/* Returns the request's shift, rounded up to a multiple of the alignment, within a page. */
static size_t shift_for(size_t alignment) {
    return (shift + alignment - 1) / alignment * alignment % PAGE_BYTES;
}

static void *shifted_memory(size_t bytes, size_t alignment) {
    return (char *)driver_allocate(PAGE_BYTES + bytes) + shift_for(alignment);
}

static ctexp_limb *take_numbers(const uint64_t **next, size_t bytes) {
    ctexp_limb *copy = memcpy(shifted_memory(bytes, sizeof *copy), *next, bytes);
    *next += bytes / sizeof *copy;
    return copy;
}

static const uint64_t *take_call(const uint64_t *next, const subject *s, call *taken) {
    taken->has_new_context = *next++;
    taken->of = (subject){.impl = s->impl, .bits = *next++};
    taken->of.context_size = s->impl->context_size(taken->of.bits);
    if (taken->of.context_size == 0) {
        _exit(EXIT_FAILURE);
    }
    operands *with = &taken->with;
    size_t bytes = subject_bytes(s, taken->of.bits);
    with->context = shifted_memory(taken->of.context_size, CONTEXT_ALIGNMENT);
    with->result = shifted_memory(bytes, sizeof(ctexp_limb));
    with->exponent_bits = *next++;
    with->modulus = take_numbers(&next, bytes);
    with->base = take_numbers(&next, bytes);
    with->exponent = take_numbers(&next, subject_bytes(s, with->exponent_bits));
    return next;
}

static void start_call(void) {
    new_event(NEXT_CALL);
    publish(0);
}

/* Makes the calls in order, and then releases the last context only. */
__attribute__((noinline)) static int make_calls(const call *calls, size_t count) {
    const ctexp_impl *impl = calls->of.impl;
    void *context = NULL;
    for (const call *next = calls; next < calls + count; next++) {
        const operands *o = &next->with;
        if (next->has_new_context) {
            context = o->context;
            start_call();
            if (impl->prepare(context, o->modulus, next->of.bits) != 0) {
                return EXIT_FAILURE;
            }
        }
        start_call();
        if (impl->modexp(context, o->result, o->base, o->exponent, o->exponent_bits) != 0) {
            return EXIT_FAILURE;
        }
    }
    if (impl->release != NULL) {
        start_call();
        impl->release(context);
    }
    return EXIT_SUCCESS;
}

/* Carries out a request in the fork. A request holds a limit in seconds, a limit on events and the
 * shift. Then come the number of watches and the watches, and the number of calls and the calls. */
static int run(const subject *s, const uint64_t *next) {
    static call calls[MAX_CALLS];
    alarm((unsigned)*next++);
    event_limit = *next++;
    shift = *next++;
    watch_count = *next++;
    watches = (const watch *)next;
    next = (const uint64_t *)(watches + watch_count);
    size_t count = *next++;
    if (event_limit > MAX_EVENTS || count > MAX_CALLS) {
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < count; i++) {
        next = take_call(next, s, &calls[i]);
    }
    static void *volatile heap_padding; /* glibc adds a word to each block */
    heap_padding = malloc(2 * PAGE_BYTES + shift_for(BLOCK_ALIGNMENT) - sizeof(size_t));
    set_breakpoints();
    /* Linux starts the stack anywhere in a page. Padding it to a fixed offset keeps chance from
     * deciding which variables share a cache line. */
    size_t in_page = (uintptr_t)__builtin_frame_address(0) % PAGE_BYTES;
    volatile char *padding = alloca(in_page + PAGE_BYTES - shift_for(BLOCK_ALIGNMENT));
    *padding = 0;
    int status = make_calls(calls, count);
    return heap_padding != NULL ? *padding + status : EXIT_FAILURE;
}

static void reply_with_functions(void) {
    uint64_t count = driver_read_word(), *addresses = driver_allocate(count * sizeof *addresses);
    for (uint64_t i = 0; i < count; i++) {
        char name[NAME_BYTES + 1] = "";
        driver_read(name, NAME_BYTES);
        addresses[i] = (uintptr_t)dlsym(RTLD_DEFAULT, name);
    }
    driver_reply(addresses, count * sizeof *addresses);
}

int main(int argc, char **argv) {
    subject s = driver_start(argc, argv);
    const int access = PROT_READ | PROT_WRITE;
    shared = mmap(NULL, sizeof *shared, access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t *request = driver_allocate(MAX_REQUEST_BYTES);
    if (shared == MAP_FAILED || mprotect(request, MAX_REQUEST_BYTES, access | PROT_EXEC) != 0) {
        driver_fail(FRAME_BROKE_ABI, "this system allows no breakpoints");
    }
    reply_with_functions();
    for (uint64_t bytes = 0; (bytes = driver_read_word()) <= MAX_REQUEST_BYTES;) {
        driver_read(request, bytes);
        shared->count = 0;
        pid_t child = fork();
        if (child == 0) {
            _exit(run(&s, request));
        }
        int status = 0;
        if (child < 0 || waitpid(child, &status, 0) != child) {
            break;
        }
        shared->status = (uint64_t)status;
        driver_reply(shared, offsetof(answer, events) + shared->count * sizeof(event));
    }
    return EXIT_FAILURE;
}
