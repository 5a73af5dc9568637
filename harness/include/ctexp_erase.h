/* Erases what a call leaves of its secrets in memory, the dead stack and the registers.
 *
 * It needs gcc or clang, on x86-64 or AArch64. It has no state, so any thread may use it.
 * To have `prove` check that nothing is left, claim `erases` in impl.toml.
 *
 * The C library's memcpy uses the widest registers that the CPU has, whatever the build was for.
 * Only a build with AVX clears those. In an x86-64 build without it, copy secrets with ctexp_copy.
 */
#ifndef CTEXP_ERASE_H
#define CTEXP_ERASE_H

#include <string.h>

#include "ctexp.h"

/* Calls function(...) and returns its int. In between, it zeroes `stack_bytes` of stack below the
 * caller, and all registers that a call may change. The caller itself must not touch a secret.
 * The volatile pointer prevents inlining, so the function's frames lie in the zeroed stack. */
#define CTEXP_CALL_AND_ERASE(stack_bytes, function, ...)                                           \
    __extension__({                                                                                \
        __typeof__(&(function)) volatile ctexp_callee = &(function);                               \
        int ctexp_status = ctexp_callee(__VA_ARGS__);                                              \
        ctexp_erase_stack(stack_bytes);                                                            \
        ctexp_erase_registers();                                                                   \
        ctexp_status;                                                                              \
    })

/* Zeroes memory, even if nothing reads it again. */
static inline void ctexp_erase(void *memory, size_t bytes) {
    memset(memory, 0, bytes);
    __asm__ volatile("" : : "r"(memory) : "memory");
}

/* Copies n limbs through a general register. `to` may be `from`, but may not overlap it otherwise.
 * The barrier keeps the compiler from calling memcpy instead. It is not inlined, because the prover
 * follows a call in a secret branch more exactly than a loop there. */
static __attribute__((noinline, unused)) void ctexp_copy(ctexp_limb *to, const ctexp_limb *from,
                                                         size_t n) {
    for (size_t i = 0; i < n; i++) {
        ctexp_limb value = from[i];
        __asm__("" : "+r"(value));
        to[i] = value;
    }
}

/* The sum of the stack frames of all functions in an implementation's own sources, as the compiler
 * reports them. It bounds their depth unless they use recursion, alloca or variable-length arrays.
 * ctexp defines it when it compiles those sources itself. Elsewhere its address is null. */
extern const size_t ctexp_own_frames __attribute__((weak, visibility("hidden")));

/* The rest serves CTEXP_CALL_AND_ERASE. The stack is zeroed in assembly, since an array in a C
 * function would leave gaps. It goes from the top down, so that it cannot skip a guard page. */
#define CTEXP_IN_PLACE static inline __attribute__((always_inline))

#if defined(__x86_64__)

/* These enclose assembly for builds with -masm=intel. Clang misreads immediate operands and
 * numbered labels there, so the code has neither. */
#define CTEXP_ATT "{|.att_syntax\n\t}"
#define CTEXP_END_ATT "{|\n\t.intel_syntax noprefix}"

#define CTEXP_LOW_VECTORS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"

CTEXP_IN_PLACE void ctexp_erase_stack(size_t bytes) {
    size_t words = (bytes + 7) / 8;
    /* clang-format off */
    __asm__ volatile(
        CTEXP_ATT
        "mov %%rsp, %%rsi\n\t"
        "xor %%eax, %%eax\n"
        ".Lctexp_page%=:\tlea 512(%%rax), %%ecx\n\t" /* the words of a page */
        "cmp %%rcx, %%rdx\n\t"
        "cmovb %%rdx, %%rcx\n\t"
        "lea (,%%rcx,8), %%rdi\n\t"
        "sub %%rdi, %%rsp\n\t"
        "mov %%rsp, %%rdi\n\t"
        "sub %%rcx, %%rdx\n\t"
        "rep stosq\n\t"
        "jnz .Lctexp_page%=\n\t"
        "mov %%rsi, %%rsp"
        CTEXP_END_ATT
        : "+d"(words)
        : "r"(__builtin_frame_address(0)) /* so that unwinding does not need rsp */
        : "rax", "rcx", "rsi", "rdi", "cc", "memory");
    /* clang-format on */
}

CTEXP_IN_PLACE void ctexp_erase_registers(void) {
    /* clang-format off */
    __asm__ volatile(
        CTEXP_ATT
#if defined(__AVX__) || CTEXP_KERNEL_FMA || CTEXP_KERNEL_IFMA
        "vzeroupper\n\t"
        ".irp n," CTEXP_LOW_VECTORS "\n\tvpxor %%xmm\\n, %%xmm\\n, %%xmm\\n\n\t.endr\n\t"
        "xor %%ecx, %%ecx\n\t"
        "xgetbv\n\t"
        "test %%al, %%al\n\t" /* Bit 7 is set if the system has enabled AVX-512. */
        "jns .Lctexp_general%=\n\t"
        ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\t"
        "vmovd %%ecx, %%xmm\\n\n\t.endr\n\t"
        ".irp n,0,1,2,3,4,5,6,7\n\tkmovw %%ecx, %%k\\n\n\t.endr\n"
        ".Lctexp_general%=:\t"
#else
        ".irp n," CTEXP_LOW_VECTORS "\n\tpxor %%xmm\\n, %%xmm\\n\n\t.endr\n\t"
#endif
        ".irp r,eax,ecx,edx,esi,edi,r8d,r9d,r10d,r11d\n\txor %%\\r, %%\\r\n\t.endr\n\t"
        "cmp %%ecx, %%eax" /* xor leaves one flag undefined */
        CTEXP_END_ATT
        :
        :
        : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2",
          "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12",
          "xmm13", "xmm14", "xmm15",
#ifdef __AVX512F__ /* The compiler may then keep a value in these, such as the status. */
          "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
          "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5",
          "k6", "k7",
#endif
          "cc", "memory");
    /* clang-format on */
}

#elif defined(__aarch64__)

CTEXP_IN_PLACE void ctexp_erase_stack(size_t bytes) {
    size_t left = (bytes + 127) / 128;
    __asm__ volatile("mov x9, sp\n\t"
                     "movi v0.2d, #0\n"
                     "1:\tstp q0, q0, [sp, #-128]!\n\t"
                     ".irp n,32,64,96\n\tstp q0, q0, [sp, #\\n]\n\t.endr\n\t"
                     "subs %0, %0, #1\n\t"
                     "b.hi 1b\n\t"
                     "mov sp, x9"
                     : "+r"(left)
                     :
                     : "x9", "v0", "cc", "memory");
}

/* A function that uses v8 to v15 loads their low halves back, and that zeroes the high ones. */
CTEXP_IN_PLACE void ctexp_erase_registers(void) {
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\t"
                     "movi v\\n\\().2d, #0\n\t.endr\n\t"
                     ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18\n\t"
                     "mov x\\n, #0\n\t.endr\n\t"
                     "cmp x0, #0"
                     :
                     :
                     : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11",
                       "x12", "x13", "x14", "x15", "x16", "x17", "x18", "v0", "v1", "v2", "v3",
                       "v4", "v5", "v6", "v7", "v16", "v17", "v18", "v19", "v20", "v21", "v22",
                       "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "cc",
                       "memory");
}

#endif

#endif
