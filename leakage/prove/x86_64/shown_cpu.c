/* Shows another CPU to the code that runs while a library is loaded: the resolvers of its ifuncs,
 * its constructors, and Go's `init`.
 *
 * The driver loads this file twice. As LD_AUDIT, it turns each CPUID and XGETBV of a library into a
 * breakpoint as soon as the library is mapped. As LD_PRELOAD, it answers at those breakpoints, and
 * replaces the functions of glibc that describe the CPU. shown_cpu.py sets these variables, whose
 * numbers are hexadecimal:
 *
 *   CTEXP_QUESTIONS      for each instruction: its file's device and inode, the start and size of
 *                        its segment, and its address
 *   CTEXP_CPUID          for each answer that is replaced: leaf, subleaf, register and value
 *   CTEXP_ENABLED_STATE  the answer of XGETBV
 */
#include <cpuid.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define MAX_ANSWERS 32
#define BREAKPOINT 0xCC
#define END_OF_CPUID 0xA2 /* its second byte; XGETBV has two more */
#define MORE_FEATURES 7   /* the one leaf among the replaced that has subleaves */

enum { EAX, EBX, ECX, EDX, REGISTERS };
enum { LEAF, SUBLEAF, REGISTER, VALUE, ANSWER_FIELDS };
enum { DEVICE, INODE, SEGMENT, SEGMENT_BYTES, ADDRESS, QUESTION_FIELDS };

/* The leaves and subleaves that <sys/platform/x86.h> numbers. */
static const unsigned glibc_leaves[][2] = {
    {1, 0},          {7, 0}, {0x80000001, 0}, {0xD, 1},  {0x80000007, 0},
    {0x80000008, 0}, {7, 1}, {0x19, 0},       {0x14, 0},
};
#define GLIBC_LEAVES (sizeof glibc_leaves / sizeof *glibc_leaves)

/* What `CPU_FEATURE_ACTIVE` reads. The last entry is all zeros, and stands for any other leaf. */
static struct { unsigned present[REGISTERS], active[REGISTERS]; } glibc_answers[GLIBC_LEAVES + 1];

static uint64_t answers[MAX_ANSWERS][ANSWER_FIELDS];
static size_t answer_count;
static uint64_t enabled_state;

/* Reads the next `count` numbers, and says whether there were that many. */
static bool read_numbers(char **text, uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (*text == NULL || **text == '\0') {
            return false;
        }
        numbers[i] = strtoull(*text, text, 16);
    }
    return true;
}

unsigned la_version(unsigned version) {
    return version;
}

/* Sets the breakpoints in a library that has just been mapped. If an instruction cannot be changed,
 * it stays as it is, and loading.py notices that. */
unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie) {
    (void)lmid, (void)cookie;
    struct stat file;
    char *text = stat(map->l_name, &file) == 0 ? getenv("CTEXP_QUESTIONS") : NULL;
    for (uint64_t question[QUESTION_FIELDS]; read_numbers(&text, question, QUESTION_FIELDS);) {
        uint8_t *start = (uint8_t *)map->l_addr; /* NOLINT(performance-no-int-to-ptr) */
        uint8_t *segment = start + question[SEGMENT];
        if (question[DEVICE] == file.st_dev && question[INODE] == file.st_ino &&
            mprotect(segment, question[SEGMENT_BYTES], PROT_READ | PROT_WRITE) == 0) {
            start[question[ADDRESS]] = BREAKPOINT;
            mprotect(segment, question[SEGMENT_BYTES], PROT_READ | PROT_EXEC);
        }
    }
    return 0;
}

static void replace_answers(unsigned leaf, unsigned subleaf, unsigned *words) {
    for (size_t i = 0; i < answer_count; i++) {
        const uint64_t *answer = answers[i];
        if (answer[LEAF] == leaf && (leaf != MORE_FEATURES || answer[SUBLEAF] == subleaf)) {
            words[answer[REGISTER]] = (unsigned)answer[VALUE];
        }
    }
}

static void answer_at_breakpoint(int signal, siginfo_t *cause, void *context) {
    (void)signal, (void)cause;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (*(const uint8_t *)registers[REG_RIP] == END_OF_CPUID) {
        unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], words[REGISTERS];
        __cpuid_count(leaf, subleaf, words[EAX], words[EBX], words[ECX], words[EDX]);
        replace_answers(leaf, subleaf, words);
        registers[REG_RAX] = words[EAX];
        registers[REG_RBX] = words[EBX];
        registers[REG_RCX] = words[ECX];
        registers[REG_RDX] = words[EDX];
        registers[REG_RIP] += 1;
    } else {
        registers[REG_RAX] = (greg_t)enabled_state;
        registers[REG_RDX] = 0;
        registers[REG_RIP] += 2;
    }
}

/* A breakpoint kills the process if SIGTRAP is blocked, so these two replacements never block
 * it. */
int sigprocmask(int how, const sigset_t *set, sigset_t *oset) {
    sigset_t allowed;
    if (set != NULL) {
        allowed = *set;
        sigdelset(&allowed, SIGTRAP);
    }
    return (int)syscall(SYS_rt_sigprocmask, how, set != NULL ? &allowed : NULL, oset, _NSIG / 8);
}

int pthread_sigmask(int how, const sigset_t *newmask, sigset_t *oldmask) {
    return sigprocmask(how, newmask, oldmask) == 0 ? 0 : errno;
}

const void *__x86_get_cpuid_feature_leaf(unsigned index) {
    return &glibc_answers[index < GLIBC_LEAVES ? index : GLIBC_LEAVES];
}

unsigned long __getauxval(unsigned long type);

/* On x86-64, AT_HWCAP has one bit that varies: glibc's own, for AVX-512 as Skylake has it. */
unsigned long getauxval(unsigned long type) {
    const unsigned long avx512_bit = 1 << 2;
    const unsigned needed = bit_AVX512CD | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    if (type != AT_HWCAP) {
        return __getauxval(type);
    }
    bool has_avx512 = (glibc_answers[1].active[EBX] & needed) == needed;
    return (__getauxval(type) & ~avx512_bit) | (has_avx512 ? avx512_bit : 0);
}

__attribute__((constructor)) static void start(void) {
    char *text = getenv("CTEXP_CPUID");
    while (answer_count < MAX_ANSWERS &&
           read_numbers(&text, answers[answer_count], ANSWER_FIELDS)) {
        answer_count++;
    }
    text = getenv("CTEXP_ENABLED_STATE");
    read_numbers(&text, &enabled_state, 1);
    for (size_t i = 0; i < GLIBC_LEAVES; i++) {
        unsigned leaf = glibc_leaves[i][0], subleaf = glibc_leaves[i][1];
        unsigned *words = glibc_answers[i].present;
        __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
        replace_answers(leaf, subleaf, words);
        for (size_t j = 0; j < REGISTERS; j++) {
            glibc_answers[i].active[j] = words[j];
        }
    }
    struct sigaction action = {.sa_sigaction = answer_at_breakpoint,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGTRAP, &action, NULL);
}
