/* What the engines' drivers need from AArch64. Another architecture has a header of this name. */
#ifndef CTEXP_MACHINE_H
#define CTEXP_MACHINE_H

#include "ctexp.h"
#include "perf_timer.h"

#include <stdbool.h>
#include <string.h>
#include <ucontext.h>

/* harness/timer.py chooses between the two timers, once for all drivers. The virtual counter's rate
 * is anything from 19.2 MHz to 1 GHz, so it is scaled: a tick is then near a cycle on every CPU. */
__attribute__((unused)) static struct {
    bool is_ready;
    uint64_t scale;    /* nanoseconds a count, times 2^32 */
    perf_timer cycles; /* has no events if the virtual counter is read */
} machine_timer;

__attribute__((noinline, unused)) static void start_timer(void) {
    const char *chosen = getenv("CTEXP_TIMER");
    if (chosen != NULL && strcmp(chosen, "cycles") == 0) {
        perf_timer_open(&machine_timer.cycles, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    }
    uint64_t hertz;
    __asm__ volatile("mrs %0, cntfrq_el0" : "=r"(hertz));
    machine_timer.scale = (UINT64_C(1000000000) << 32) / (uint32_t)hertz;
    machine_timer.is_ready = true;
}

/* Reads the timer after all earlier instructions and before any later one. */
static inline uint64_t fenced_ticks(void) {
    if (!machine_timer.is_ready) {
        start_timer();
    }
    __asm__ volatile("dsb ish; isb" : : : "memory");
    if (machine_timer.cycles.count != 0) { /* The return from the kernel is the second fence. */
        return perf_timer_read(&machine_timer.cycles);
    }
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0; isb" : "=r"(count) : : "memory");
    return (uint64_t)((unsigned __int128)count * machine_timer.scale >> 32);
}

/* Runs dependent steps for about steps + 1 ticks, after all earlier instructions. */
static inline void spin(uint64_t steps) {
    enum { CYCLES_A_NANOSECOND = 3 };
    steps *= machine_timer.cycles.count != 0 ? 1 : CYCLES_A_NANOSECOND;
    __asm__ volatile("isb; 1: subs %0, %0, 1; b.cs 1b" : "+r"(steps) : : "cc");
}

/* The calling convention */

#define PRESERVED_REGISTERS "x19 to x29 and d8 to d15"
#define FLOATING_POINT_STATE "FPCR"

/* Calls modexp with a known value in each of PRESERVED_REGISTERS, and sets *clobbered if one
 * changed. It is in sentinels.S. */
int call_with_sentinels(void *context, ctexp_limb *result, const ctexp_limb *base,
                        const ctexp_limb *exponent, size_t exponent_bits,
                        __typeof__(ctexp_implementation.modexp) modexp, int *clobbered);

static inline unsigned floating_point_mode(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return (unsigned)control;
}

/* Says whether a write caused the fault. `machine` is a SIGSEGV handler's third argument. qemu-user
 * does not say what kind of fault it was, so this decodes the instruction: see "Loads and Stores"
 * in the encoding index of Arm's manual. */
static inline bool fault_was_write(const void *machine) {
    const uintptr_t pc = ((const ucontext_t *)machine)->uc_mcontext.pc;
    const uint32_t code = *(const uint32_t *)pc; /* NOLINT(*no-int-to-ptr) */
    const bool zeroes_block = (code & 0xFFFFFFE0) == 0xD50B7420;
    const bool is_atomic = (code & 0x3F200C00) == 0x38200000;
    const bool has_one_integer = (code & 0x3C000000) == 0x38000000; /* opc 2 and 3 load as well */
    return zeroes_block || is_atomic || (code >> 22 & (has_one_integer ? 3 : 1)) == 0;
}

/* Planted leaks. Assembly keeps a compiler from removing them, and macros keep them in the function
 * that the engine looks for. */

#define PLANT_BRANCH_ON_BIT_1(limb) __asm__ volatile("tbz %x0, 1, 1f; nop; 1:" : : "r"(limb))

#define PLANT_LOAD(loaded, table, index)                                                           \
    __asm__ volatile("ldrb %w0, [%1, %x2]" : "=r"(loaded) : "r"(table), "r"((uint64_t)(index)))

/* A branch on `bit`, then accesses that it moves by a byte, a bank, a line and a page, then a
 * division of it. `table` has two pages. Nothing uses the loads. */
#define PLANT_EVERY_KIND(bit, table)                                                               \
    __asm__ volatile("cbz %x0, 1f; ldrb w9, [%1]; 1:\n"                                            \
                     "ldrb w9, [%1, %x0]; ldrb w9, [%1, %x2]\n"                                    \
                     "prfm pldl1keep, [%1, %x3]; ldrb w9, [%1, %x4]\n"                             \
                     "udiv x9, %x0, %1"                                                            \
                     :                                                                             \
                     : "r"(bit), "r"(table), "r"((bit)*4), "r"((bit)*64), "r"((bit)*4096)          \
                     : "x9")

#endif
