/* What the engines' drivers need from x86-64. Another architecture has a header of this name. */
#ifndef CTEXP_MACHINE_H
#define CTEXP_MACHINE_H

#include "ctexp.h"

#include <stdbool.h>
#include <ucontext.h>
#include <xmmintrin.h>

/* Reads the time-stamp counter after all earlier instructions and before any later one. */
static inline uint64_t fenced_ticks(void) {
    uint32_t low, high;
    __asm__ volatile("mfence; lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
    return (uint64_t)high << 32 | low;
}

/* Runs steps + 1 dependent steps of about a tick each, after all earlier instructions. */
static inline void spin(uint64_t steps) {
    __asm__ volatile("lfence; 1: sub $1, %0; jnc 1b" : "+r"(steps) : : "cc");
}

/* The calling convention */

#define PRESERVED_REGISTERS "rbx, rbp and r12 to r15"
#define FLOATING_POINT_STATE "MXCSR or x87"

/* Calls modexp with a known value in each of PRESERVED_REGISTERS, and sets *clobbered if one
 * changed. It is in sentinels.S. */
int call_with_sentinels(void *context, ctexp_limb *result, const ctexp_limb *base,
                        const ctexp_limb *exponent, size_t exponent_bits,
                        __typeof__(ctexp_implementation.modexp) modexp, int *clobbered);

/* Returns MXCSR's control bits, and the x87 tags, which show registers left in use. */
static inline unsigned floating_point_mode(void) {
    _Alignas(16) unsigned char state[512];
    __asm__ volatile("fxsave %0" : "=m"(state));
    return (_mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK) | (unsigned)state[4] << 16;
}

/* Says whether a write caused the fault. `machine` is a SIGSEGV handler's third argument. */
static inline bool fault_was_write(const void *machine) {
    return (((const ucontext_t *)machine)->uc_mcontext.gregs[REG_ERR] & 2) != 0;
}

/* Planted leaks. Assembly keeps a compiler from removing them, and macros keep them in the function
 * that the engine looks for. */

#define PLANT_BRANCH_ON_BIT_1(limb)                                                                \
    __asm__ volatile("testb $2, %0; jz 1f; nop; 1:" : : "m"(limb) : "cc")

#define PLANT_LOAD(loaded, table, index)                                                           \
    __asm__ volatile("movb (%1,%2), %0" : "=q"(loaded) : "r"(table), "r"(index))

/* A branch on `bit`, then accesses that it moves by a byte, a bank, a line and a page, then a
 * division of it. `table` has two pages. Nothing uses the loads. */
#define PLANT_EVERY_KIND(bit, table)                                                               \
    __asm__ volatile("test %0, %0; jz 1f; movb (%1), %%al; 1:\n"                                   \
                     "movb (%1,%0), %%al; movb (%1,%0,4), %%al\n"                                  \
                     "prefetcht0 (%1,%2); movb (%1,%3), %%al\n"                                    \
                     "mov %0, %%rax; xor %%edx, %%edx; div %1"                                     \
                     :                                                                             \
                     : "r"(bit), "r"(table), "r"((bit)*64), "r"((bit)*4096)                        \
                     : "rax", "rdx", "cc")

#endif
