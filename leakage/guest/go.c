/* The Go code runs unchanged, except for a few functions of the runtime that are replaced here.
 *
 * It runs on a fake goroutine that is all zeros. Its stack therefore never seems to need to grow,
 * and any code that asks for the goroutine's thread faults. */
#include "go.h"

#include "go_abi.h"

#include <dirent.h>
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

enum { PREPARE, MODEXP, SET_GOROUTINE, ALLOCATE, MOVE, PIN, UNPIN, PROCESSORS, COUNT, FUNCTIONS };
enum { PAGE = 4096, SEPARATE_BLOCKS = 256, CHUNK_BYTES = 1 << 20 };

static char *functions[FUNCTIONS];
static uint64_t goroutine[PAGE / 8];
static atomic_size_t stopped_threads;
__attribute__((used)) static volatile int32_t go_processors; /* Code may choose a path by it. */

static struct {
    size_t blocks, left;
    char *next;
} heap; /* of the current context */

bool guest_is_go(void) {
    return getenv("CTEXP_GO") != NULL;
}

/* Stands in for Go's allocator, and never frees anything. A context's first blocks are allocated
 * separately, so that the size of one does not move the addresses of all later ones. Each of those
 * costs the tracer a page, so later blocks share chunks. */
__attribute__((used)) static void *go_allocate(size_t size) {
    for (size_t rest = size; rest != 0; rest >>= 1) { /* A real allocator branches on the size. */
        if (rest & 1) {
            __asm__ volatile("nop");
        }
    }
    if (heap.blocks++ < SEPARATE_BLOCKS || size > CHUNK_BYTES / 2) {
        return calloc(size + 1, 1);
    }
    const size_t rounded = size / 8 * 8 + 8;
    if (rounded > heap.left) {
        heap.next = calloc(heap.left = CHUNK_BYTES, 1);
    }
    heap.left -= rounded;
    return heap.next + heap.left;
}

static int prepare(void *context, const ctexp_limb *modulus, size_t bits) {
    heap.blocks = heap.left = 0;
    const uintptr_t arguments[GO_ARGUMENTS] = {(uintptr_t)context, (uintptr_t)modulus, bits};
    return go_call(functions[PREPARE], goroutine, arguments);
}

static int modexp(void *context, ctexp_limb *result, const ctexp_limb *base,
                  const ctexp_limb *exponent, size_t exponent_bits) {
    const uintptr_t arguments[GO_ARGUMENTS] = {(uintptr_t)context, (uintptr_t)result,
                                               (uintptr_t)base, (uintptr_t)exponent, exponent_bits};
    return go_call(functions[MODEXP], goroutine, arguments);
}

static void stop_thread(int signal) {
    (void)signal;
    stopped_threads++;
    for (;;) {
        (void)pause();
    }
}

/* Signals all other threads, and returns how many there are. A thread that has already stopped
 * blocks the signal. */
static size_t signal_other_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    size_t count = 0;
    if (tasks == NULL) {
        abort();
    }
    for (const struct dirent *task; (task = readdir(tasks)) != NULL;) {
        const pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
        count += thread != 0 && thread != gettid() && tgkill(getpid(), thread, SIGUSR2) == 0;
    }
    (void)closedir(tasks);
    return count;
}

static void stop_other_threads(void) {
    struct sigaction action = {.sa_handler = stop_thread, .sa_flags = SA_ONSTACK};
    (void)sigfillset(&action.sa_mask);
    (void)sigaction(SIGUSR2, &action, NULL);
    for (size_t before = stopped_threads; signal_other_threads() > before;
         before = stopped_threads) {
        (void)sched_yield();
    }
}

/* Marks all writable memory as defined. Goroutines have their stacks in the heap, so memcheck has
 * mistaken the memory between two stacks for dead frames. This hides no secret, as none is marked
 * yet. */
static void mark_all_as_written(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char *line = NULL;
    size_t capacity = 0;
    while (maps != NULL && getline(&line, &capacity, maps) > 0) {
        char *rest = NULL;
        const uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (strncmp(rest, " rw-p", 5) == 0) {
            (void)VALGRIND_MAKE_MEM_DEFINED(start, end - start);
        }
    }
    free(line);
    if (maps == NULL || fclose(maps) != 0) {
        abort();
    }
}

static void replace(char *function, void (*stand_in)(void)) {
    if (function == NULL) {
        return;
    }
    char *page = function - (uintptr_t)function % (size_t)getpagesize();
    const size_t size = (size_t)(function - page) + JUMP_BYTES;
    if (mprotect(page, size, PROT_READ | PROT_WRITE) != 0) {
        abort();
    }
    write_jump(function, stand_in);
    (void)mprotect(page, size, PROT_READ | PROT_EXEC);
    VALGRIND_DISCARD_TRANSLATIONS(function, JUMP_BYTES);
}

const ctexp_impl *go_take_over(const ctexp_impl *impl, const char *library, void (*give_up)(int)) {
    char *offsets = getenv("CTEXP_GO");
    for (size_t i = 0; offsets != NULL && i < FUNCTIONS; i++) {
        const long offset = strtol(offsets, &offsets, 10);
        functions[i] = offset == 0 ? NULL : (char *)impl + offset;
    }
    size_t (*count_goroutines)(void) = dlsym(dlopen(library, RTLD_NOW), "ctexp_go_goroutines");
    if (count_goroutines() > 1) {
        give_up(0);
    }
    stop_other_threads();
    mark_all_as_written();
    const struct sigaction on_fault = {.sa_handler = give_up};
    (void)sigaction(SIGSEGV, &on_fault, NULL);

    replace(functions[ALLOCATE], go_mallocgc);
    replace(functions[MOVE], go_memmove);
    replace(functions[PIN], go_return_0); /* With these three, a sync.Pool works. */
    replace(functions[UNPIN], go_return_0);
    go_processors = *(const int32_t *)functions[COUNT];
    replace(functions[PROCESSORS], go_return_processors);
    /* setg_gcc takes its argument as a C function does. That register is one of Go's argument
     * registers, so all of those get the value. */
    const uintptr_t g = (uintptr_t)goroutine, everywhere[GO_ARGUMENTS] = {g, g, g, g, g};
    (void)go_call(functions[SET_GOROUTINE], goroutine, everywhere);

    static ctexp_impl direct = {CTEXP_ABI_VERSION, 1, .prepare = prepare, .modexp = modexp};
    return &direct;
}
