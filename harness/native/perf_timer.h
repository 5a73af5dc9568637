/* A perf event as a timer, for a CPU whose own counter is coarse. It counts in user mode only. */
#ifndef CTEXP_PERF_TIMER_H
#define CTEXP_PERF_TIMER_H

#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PERF_TIMER_MAX_THREADS = 256 };

typedef struct {
    size_t count;
    int events[PERF_TIMER_MAX_THREADS];
} perf_timer;

/* Falling back on another timer would mix units, so a failure ends the process. */
__attribute__((noreturn)) static inline void perf_timer_fail(const char *what) {
    (void)fprintf(stderr, "The cycle counter %s. Set CTEXP_TIMER=counter.\n", what);
    _exit(EXIT_FAILURE);
}

/* Pins every thread to the current core, and counts the event in all of them and in the threads
 * that they start. Otherwise work that is handed to another thread would seem to take no time.
 * Naming the core makes Linux choose the PMU for that kind of core. The event is `pinned`, so it
 * never shares its counter with another. */
static inline void perf_timer_open(perf_timer *timer, uint32_t type, uint64_t config) {
    struct perf_event_attr event = {.size = sizeof event, .type = type, .config = config};
    event.pinned = event.inherit = event.exclude_kernel = event.exclude_hv = 1;
    event.exclude_guest = 1; /* Apple's PMU refuses an event without it. */
    const int core = sched_getcpu();
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    DIR *threads = opendir("/proc/self/task");
    if (threads == NULL) {
        perf_timer_fail("cannot find the threads");
    }
    timer->count = 0;
    for (const struct dirent *entry; (entry = readdir(threads)) != NULL;) {
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread == 0) {
            continue;
        }
        if (timer->count == PERF_TIMER_MAX_THREADS) {
            perf_timer_fail("cannot follow so many threads");
        }
        const long descriptor = syscall(SYS_perf_event_open, &event, thread, core, -1, 0);
        if (descriptor >= 0 && sched_setaffinity(thread, sizeof only, &only) == 0) {
            timer->events[timer->count++] = (int)descriptor;
        } else if (errno != ESRCH) { /* ESRCH: the thread has just ended */
            perf_timer_fail("cannot be opened");
        }
    }
    (void)closedir(threads);
}

static inline uint64_t perf_timer_read(const perf_timer *timer) {
    uint64_t sum = 0;
    for (size_t i = 0; i < timer->count; i++) {
        uint64_t count = 0;
        if (read(timer->events[i], &count, sizeof count) != sizeof count) {
            perf_timer_fail("was taken away");
        }
        sum += count;
    }
    return sum;
}

#endif
