#include "statics.h"

#include "driver.h"

#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_SEGMENTS = 256 };

/* Whole pages of one shared object, which was loaded at `base`. */
typedef struct {
    const char *path;
    uintptr_t base, start, end;
} segment;

static segment segments[MAX_SEGMENTS];
static size_t count;
static const segment *volatile written;
static volatile uintptr_t written_at;

static void protect(const segment *s, int protection) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    (void)mprotect((void *)s->start, s->end - s->start, protection);
}

/* Notes the write and lets it go on. Any other fault comes again, and then ends the process. */
static void on_fault(int number, siginfo_t *info, void *machine) {
    (void)number;
    (void)machine;
    written_at = (uintptr_t)info->si_addr;
    for (const segment *s = segments; s < segments + count; s++) {
        protect(s, PROT_READ | PROT_WRITE);
        if (s->start <= written_at && written_at < s->end) {
            written = s;
        }
    }
}

/* Records an object's writable segments. Objects are skipped until the one whose path is
 * `*awaited`, which is then set to NULL. */
static int add_segments(struct dl_phdr_info *object, size_t size, void *awaited) {
    (void)size;
    const char **path = awaited;
    if (*path != NULL && strcmp(*path, object->dlpi_name) != 0) {
        return 0;
    }
    *path = NULL;
    uintptr_t in_page = (uintptr_t)getpagesize() - 1;
    for (size_t i = 0; i < object->dlpi_phnum && count < MAX_SEGMENTS; i++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[i];
        if (header->p_type == PT_LOAD && header->p_flags == (PF_R | PF_W)) {
            uintptr_t start = object->dlpi_addr + header->p_vaddr;
            segments[count++] = (segment){.path = object->dlpi_name,
                                          .base = object->dlpi_addr,
                                          .start = start & ~in_page,
                                          .end = (start + header->p_memsz + in_page) & ~in_page};
        }
    }
    return 0;
}

void statics_watch(const char *path) {
    (void)dl_iterate_phdr(add_segments, (void *)&path);
    const struct sigaction action = {.sa_sigaction = on_fault,
                                     .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)};
    (void)sigaction(SIGSEGV, &action, NULL);
    for (const segment *s = segments; s < segments + count; s++) {
        protect(s, PROT_READ);
    }
}

void statics_reply(void) {
    char text[PATH_MAX + 32] = "";
    if (written != NULL) {
        (void)snprintf(text, sizeof text, "%zx %s", written_at - written->base, written->path);
    }
    driver_reply(text, strlen(text));
}
