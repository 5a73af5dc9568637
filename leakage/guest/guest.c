/* Removes the implementation's client requests to Valgrind. It then takes the same path as it does
 * natively, and cannot declassify its secrets. What Valgrind did not see is logged to the file
 * $CTEXP_GUEST_LOG. */
#include "guest.h"

#include "client_request.h"
#include "go.h"
#include "server.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

enum { MAX_REQUESTS = 1 << 14 };

static struct {
    const void *code;
    volatile uint64_t number; /* 0 until the request is made */
    bool logged;
} requests[MAX_REQUESTS];
static size_t request_count;

static const char *log_path;
static size_t early_objects;       /* those that were loaded before the implementation */
static unsigned long long scanned; /* the loader's count of loads at the last scan */

/* Appends a line to the log: the event, a number, and the offset and file of the code. */
static void log_event(const char *event, uint64_t number, const void *code) {
    Dl_info object = {.dli_fname = ""};
    (void)dladdr(code, &object);
    int log = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    (void)dprintf(log, "%s %lx %lx %s\n", event, number,
                  (uintptr_t)code - (uintptr_t)object.dli_fbase, object.dli_fname);
    (void)close(log);
}

void guest_log_requests(void) {
    for (size_t i = 0; i < request_count; i++) {
        if (requests[i].number != 0 && !requests[i].logged) {
            log_event("request", requests[i].number, requests[i].code);
            requests[i].logged = true;
        }
    }
}

/* The handler runs only once. After it returns, the instruction runs again and ends the process. */
static void on_illegal_instruction(int signal, siginfo_t *info, void *machine) {
    (void)signal, (void)machine;
    guest_log_requests();
    log_event("illegal", 0, info->si_addr);
}

void guest_log_fork(void) {
    log_event("fork", 0, NULL);
}

/* Ends the process as an illegal instruction does. */
static void on_need_of_scheduler(int cause) {
    (void)cause;
    log_event("scheduler", 0, NULL);
    (void)signal(SIGILL, SIG_DFL);
    (void)raise(SIGILL);
}

static void remove_request(unsigned char *code, int protection) {
    unsigned char *page = code - (uintptr_t)code % (size_t)getpagesize();
    const size_t size = (size_t)(code - page) + sizeof CLIENT_REQUEST;
    if (request_count == MAX_REQUESTS || mprotect(page, size, protection | PROT_WRITE) != 0 ||
        !replace_client_request(code, &requests[request_count].number) ||
        mprotect(page, size, protection) != 0) {
        log_event("stuck", 0, code);
        _exit(EXIT_FAILURE);
    }
    requests[request_count++].code = code;
}

/* The requests of the driver, which is object 0, and of Valgrind's own libraries must stay. Any
 * other object that was loaded early, such as one that LD_PRELOAD names, is scanned only once. */
static bool is_to_be_scanned(const struct dl_phdr_info *object, size_t index) {
    return index > 0 && index >= early_objects && !strstr(object->dlpi_name, "/vgpreload_");
}

static int scan_object(struct dl_phdr_info *object, size_t size, void *count) {
    (void)size;
    const size_t index = (*(size_t *)count)++;
    if (index == 0) {
        if (object->dlpi_adds == scanned) {
            return 1;
        }
        scanned = object->dlpi_adds;
    }
    for (size_t i = 0; is_to_be_scanned(object, index) && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) {
            continue;
        }
        unsigned char *at = (unsigned char *)(object->dlpi_addr + segment->p_vaddr);
        const unsigned char *end = at + segment->p_filesz;
        while ((at = memmem(at, (size_t)(end - at), CLIENT_REQUEST, sizeof CLIENT_REQUEST))) {
            remove_request(at, PROT_READ | PROT_EXEC | (segment->p_flags & PF_W ? PROT_WRITE : 0));
        }
    }
    return 0;
}

__attribute__((noinline)) static size_t scan_objects(void) {
    size_t count = 0;
    (void)dl_iterate_phdr(scan_object, &count);
    return count;
}

/* The loader calls the empty function _dl_debug_state to tell debuggers of new objects, before it
 * runs their constructors. Valgrind runs this function in its place. The first calls come before
 * this program is relocated, and must do nothing. */
/* NOLINTNEXTLINE(*reserved-identifier,cert-dcl*) */
void I_REPLACE_SONAME_FNNAME_ZU(ldZhlinuxZa, _dl_debug_state)(void) {
    if (early_objects != 0) {
        (void)scan_objects();
    }
}

subject guest_start(int argc, char **argv) {
    log_path = getenv("CTEXP_GUEST_LOG");
    const struct sigaction action = {.sa_sigaction = on_illegal_instruction,
                                     .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)};
    (void)sigaction(SIGILL, &action, NULL);
    early_objects = scan_objects();
    const char *server = getenv("CTEXP_SERVER");
    if (server != NULL) {
        serve_forks((int)strtol(server, NULL, 10), argv, &log_path);
    }
    (void)pthread_atfork(guest_log_fork, NULL, NULL);

    if (GUEST_RUNS_GO && guest_is_go()) {
        VALGRIND_DISABLE_ERROR_REPORTING;
    }
    subject s = driver_start(argc, argv);
    const unsigned long long announced = scanned;
    (void)scan_objects();
    /* An object was loaded unannounced, so its requests may have run. */
    if (scanned != announced) {
        log_event("stuck", 0, s.impl);
        _exit(EXIT_FAILURE);
    }
    if (GUEST_RUNS_GO && guest_is_go()) {
        s.impl = go_take_over(s.impl, argv[2], on_need_of_scheduler);
        (void)sigaction(SIGILL, &action, NULL);
        VALGRIND_ENABLE_ERROR_REPORTING;
    }
    return s;
}
