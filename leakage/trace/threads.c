/* Keeps the scheduler out of the traces.
 *
 * Each thread has a trace of its own. What the C library does to start a thread or to wait for one
 * depends on who ran first, so it runs untraced.
 */
#include "threads.h"

#include "protocol.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>

enum { PAGE = 4096 };

size_t stack_shift;

__attribute__((noinline)) void *call_on_placed_stack(void *(*function)(void *), void *argument) {
    void *gap = alloca((uintptr_t)__builtin_frame_address(0) % PAGE + stack_shift + 16);
    void *result = function(argument);
    __asm__ volatile("" : : "r"(gap) : "memory");
    return result;
}

static void pause_trace(void) {
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_PAUSE, 0, 0, 0, 0, 0);
}

static void resume_trace(void) {
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_RESUME, 0, 0, 0, 0, 0);
}

static void *find_original(void **known, const char *name) {
    if (*known == NULL) {
        *known = dlsym(dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD), name);
    }
    return *known;
}

#define ORIGINAL(name)                                                                             \
    __extension__({                                                                                \
        static void *known;                                                                        \
        (__typeof__(&(name)))find_original(&known, #name);                                         \
    })

typedef struct {
    void *(*function)(void *);
    void *argument;
} task;

static void *run_traced(void *argument) {
    const task *t = argument;
    resume_trace();
    void *result = t->function(t->argument);
    pause_trace();
    return result;
}

/* Runs a new thread, which starts with its trace paused, as its parent's was. Its stack is renamed
 * like a heap block. The C library reuses the stacks of earlier threads in the order in which they
 * ended, so the real address depends on the scheduler. */
static void *run_thread(void *argument) {
    task t = *(task *)argument;
    free(argument);
    pthread_attr_t attributes;
    void *stack = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) {
        abort();
    }
    (void)pthread_attr_getstack(&attributes, &stack, &size);
    (void)pthread_attr_destroy(&attributes);
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_ALLOCATED, stack, size, 0, 0, 0);
    void *result = call_on_placed_stack(run_traced, &t);
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_FREED, stack, size, 0, 0, 0);
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument) {
    pause_trace();
    int status = EAGAIN;
    task *t = malloc(sizeof *t);
    if (t != NULL) {
        *t = (task){function, argument};
        status = ORIGINAL(pthread_create)(thread, attributes, run_thread, t);
    }
    if (status != 0) {
        free(t);
    }
    resume_trace();
    return status;
}

int pthread_join(pthread_t thread, void **result) {
    pause_trace();
    int status = ORIGINAL(pthread_join)(thread, result);
    resume_trace();
    return status;
}

/* Defines an untraced version of a function. It first reads the object once, traced, so that a
 * secret choice between two objects still shows. */
#define UNTRACED(name, parameters, ...)                                                            \
    int name parameters {                                                                          \
        (void)*(const volatile char *)object;                                                      \
        pause_trace();                                                                             \
        int status = ORIGINAL(name)(__VA_ARGS__);                                                  \
        resume_trace();                                                                            \
        return status;                                                                             \
    }

UNTRACED(pthread_mutex_lock, (pthread_mutex_t * object), object)
UNTRACED(pthread_mutex_unlock, (pthread_mutex_t * object), object)
UNTRACED(pthread_cond_wait, (pthread_cond_t * object, pthread_mutex_t *mutex), object, mutex)
UNTRACED(pthread_cond_signal, (pthread_cond_t * object), object)
UNTRACED(pthread_cond_broadcast, (pthread_cond_t * object), object)
UNTRACED(pthread_barrier_wait, (pthread_barrier_t * object), object)
UNTRACED(sem_wait, (sem_t * object), object)
UNTRACED(sem_post, (sem_t * object), object)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
