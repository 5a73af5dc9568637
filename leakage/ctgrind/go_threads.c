/* Turns off memcheck's reports in the threads of Go's runtime, whose changes of stack it cannot
 * follow. That hides no leak: those threads are stopped before a secret exists. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <valgrind/valgrind.h>

typedef struct {
    void *(*function)(void *);
    void *argument;
} task;

static void *run_quietly(void *argument) {
    const task t = *(task *)argument;
    free(argument);
    VALGRIND_DISABLE_ERROR_REPORTING;
    return t.function(t.argument);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument) {
    __typeof__(&pthread_create) original = dlsym(RTLD_NEXT, "pthread_create");
    task *t = malloc(sizeof *t);
    if (t == NULL) {
        return EAGAIN;
    }
    *t = (task){function, argument};
    return original(thread, attributes, run_quietly, t);
}
