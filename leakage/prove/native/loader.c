/* Loads an implementation, and writes this process's memory to a file for the prover.
 *
 * CTEXP_IMAGE names the file. It holds, for each readable mapping, its start, end and protection
 * as 64-bit words, then its bytes. If CTEXP_EARLY_IMAGE names another, that one is taken after
 * relocation and before any constructor, so that the prover can interpret those too. It is
 * left out if that moment was missed.
 *
 * After its greeting, the driver replies with the lines of the request that only it can know.
 */
#include "driver.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_OBJECTS 64
#define MAX_MAPPING_BYTES ((uint64_t)64 << 20) /* the prover takes larger ones as unmapped */

/* The functions that core/runtime.h has models of. */
static char modelled[] =
    "malloc calloc realloc aligned_alloc memalign posix_memalign malloc_usable_size free "
    "memcpy memmove mempcpy memset getenv pthread_create abort __assert_fail __stack_chk_fail "
    "_setjmp __sigsetjmp longjmp __longjmp_chk "
    "strlen strnlen strcmp strncmp strcasecmp strncasecmp memcmp bcmp __memcmpeq "
    "memchr rawmemchr memrchr strchrnul strchr strrchr strstr strspn strcspn strpbrk "
    "strcpy stpcpy strncpy stpncpy strcat strncat strdup strndup";

static const char *early_image;
static struct link_map *initialised[MAX_OBJECTS]; /* in the order of their constructors */
static size_t initialised_count;
static size_t emulator_tasks; /* qemu-user has threads of its own */

static int append(int file, const void *data, size_t size) {
    return write(file, data, size) == (ssize_t)size;
}

static int append_mapping(int file, const char *line) {
    char *rest = NULL;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t end = strtoull(rest + 1, &rest, 16);
    const char *permissions = rest + 1;
    /* Shared memory and the kernel's clock pages can change at any time, so they are left out. */
    if (permissions[0] != 'r' || permissions[3] != 'p' || strstr(line, "[vvar") != NULL ||
        strstr(line, "[vsyscall]") != NULL || end - start > MAX_MAPPING_BYTES) {
        return 1;
    }
    const uint64_t header[3] = {start, end,
                                (permissions[1] == 'w' ? PROT_WRITE : 0) |
                                    (permissions[2] == 'x' ? PROT_EXEC : 0)};
    off_t before = lseek(file, 0, SEEK_CUR);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (append(file, header, sizeof header) && append(file, (void *)start, end - start)) {
        return 1;
    }
    return ftruncate(file, before) == 0 && lseek(file, before, SEEK_SET) == before;
}

static void write_image(const char *path) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int is_sound = maps != NULL && file >= 0;
    char *line = NULL;
    size_t capacity = 0;
    while (is_sound && getline(&line, &capacity, maps) > 0) {
        is_sound = append_mapping(file, line);
    }
    if (!is_sound) {
        perror(path);
        _exit(EXIT_FAILURE);
    }
    free(line);
    fclose(maps);
    close(file);
}

/* Takes the early image, and notes the order in which objects are initialised. The start-up code
 * that compilers put into every shared object calls this profiler hook before anything else. */
void __gmon_start__(void) {
    Dl_info unused;
    struct link_map *object = NULL;
    if (early_image == NULL || initialised_count == MAX_OBJECTS ||
        !dladdr1(__builtin_return_address(0), &unused, (void **)&object, RTLD_DL_LINKMAP)) {
        return;
    }
    const char *path = early_image;
    initialised[initialised_count++] = object;
    if (initialised_count == 1) {
        early_image = NULL; /* so that the hook does nothing when the prover interprets it */
        write_image(path);
        early_image = path;
    }
}

static uint64_t dynamic_entry(const struct link_map *object, int64_t tag) {
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }
    return 0;
}

static void print_constructors(FILE *facts, const struct link_map *object) {
    fprintf(facts, "constructor %" PRIx64 "\n", object->l_addr + dynamic_entry(object, DT_INIT));
    const uint64_t *array =
        (const uint64_t *)(object->l_addr + dynamic_entry(object, DT_INIT_ARRAY));
    for (size_t i = 0; i < dynamic_entry(object, DT_INIT_ARRAYSZ) / sizeof *array; i++) {
        fprintf(facts, "constructor %" PRIx64 "\n", array[i]);
    }
}

static struct link_map *last_object(void) {
    struct link_map *object = _r_debug.r_map;
    while (object->l_next != NULL) {
        object = object->l_next;
    }
    return object;
}

static size_t count_with_constructors(const struct link_map *object) {
    size_t count = 0;
    for (; object != NULL; object = object->l_next) {
        count += dynamic_entry(object, DT_INIT) != 0 || dynamic_entry(object, DT_INIT_ARRAY) != 0;
    }
    return count;
}

static size_t count_tasks(void) {
    DIR *tasks = opendir("/proc/self/task");
    size_t count = 0;
    if (tasks == NULL) {
        _exit(EXIT_FAILURE);
    }
    for (const struct dirent *task; (task = readdir(tasks)) != NULL;) {
        count += task->d_name[0] != '.';
    }
    closedir(tasks);
    return count;
}

/* Counts the process's threads. Go's runtime has threads of its own, so for Go it counts the
 * program's goroutines. */
static size_t count_threads(const char *library) {
    size_t (*count_goroutines)(void) = dlsym(dlopen(library, RTLD_NOW), "ctexp_go_goroutines");
    return count_goroutines != NULL ? count_goroutines() : count_tasks() - emulator_tasks;
}

/* Prints the addresses of the fields in `struct rseq` that say which core a thread runs on. Since
 * glibc 2.35, the kernel keeps them up to date for each thread. */
static void print_core_numbers(FILE *facts) {
    const size_t fields[] = {0, 4, 20, 24}; /* cpu_id_start, cpu_id, node_id and mm_cid */
    const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
    const unsigned *size = dlsym(RTLD_DEFAULT, "__rseq_size");
    if (size == NULL || *size == 0) {
        return;
    }
    uintptr_t area = (uintptr_t)__builtin_thread_pointer() + (uintptr_t)*offset;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        fprintf(facts, "core-number %" PRIxPTR "\n", area + fields[i]);
    }
}

/* Prints where each modelled function is, and an address in the C library and one in the loader. */
static void print_models(FILE *facts) {
    for (const char *name = strtok(modelled, " "); name != NULL; name = strtok(NULL, " ")) {
        uintptr_t address = (uintptr_t)dlsym(RTLD_DEFAULT, name);
        if (address != 0) { /* __memcmpeq came with glibc 2.35 */
            fprintf(facts, "model:%s %" PRIxPTR "\n", name, address);
        }
    }
    fprintf(facts, "model:library %" PRIxPTR "\n", (uintptr_t)dlsym(RTLD_DEFAULT, "qsort"));
    fprintf(facts, "model:library %" PRIxPTR "\n", (uintptr_t)_r_debug.r_brk); /* in ld.so */
}

static void reply_with_facts(const subject *s, const char *library, unsigned default_mode) {
    char *text = NULL;
    size_t size = 0;
    FILE *facts = open_memstream(&text, &size);
    if (facts == NULL) {
        _exit(EXIT_FAILURE);
    }
    fprintf(facts, "implementation %" PRIxPTR "\n", (uintptr_t)s->impl);
    fprintf(facts, "environment %" PRIxPTR "\n", (uintptr_t)&environ);
    fprintf(facts, "getauxval %" PRIxPTR "\n", (uintptr_t)dlsym(RTLD_DEFAULT, "getauxval"));
    fprintf(facts, "thread-pointer %" PRIxPTR "\n", (uintptr_t)__builtin_thread_pointer());
#ifdef __aarch64__
    uint64_t zeroing = 0;
    __asm__("mrs %0, dczid_el0" : "=r"(zeroing));
    fprintf(facts, "dczid %" PRIx64 "\n", zeroing);
#endif
    fprintf(facts, "threads %zx\n", count_threads(library));
    fprintf(facts, "changed-mode %x\n", floating_point_mode() ^ default_mode);
    print_core_numbers(facts);
    print_models(facts);
    for (size_t i = 0; i < initialised_count; i++) {
        print_constructors(facts, initialised[i]);
    }
    fclose(facts);
    driver_reply(text, size);
    free(text);
}

int main(int argc, char **argv) {
    const char *image = getenv("CTEXP_IMAGE");
    const struct link_map *before = last_object();
    early_image = getenv("CTEXP_EARLY_IMAGE");
    emulator_tasks = getenv("CTEXP_IS_EMULATED") != NULL ? count_tasks() - 1 : 0;
    unsigned default_mode = floating_point_mode();
    subject s = driver_start(argc, argv);
    if (early_image != NULL && count_with_constructors(before->l_next) != initialised_count) {
        unlink(early_image);
    }
    early_image = NULL;
    write_image(image != NULL ? image : "image");
    reply_with_facts(&s, argv[2], default_mode);
    driver_read_word(); /* Stays until its mappings have been read. */
    return EXIT_SUCCESS;
}
