/* Calls between C and Go's internal convention (cmd/compile/abi-internal.md). Only one source file
 * may include this, and it must define go_allocate and go_processors. */
#ifndef CTEXP_GO_ABI_H
#define CTEXP_GO_ABI_H

#include <stdint.h>

enum { GO_ARGUMENTS = 5, JUMP_BYTES = 12 };

int go_call(const void *function, void *goroutine, const uintptr_t arguments[GO_ARGUMENTS]);

/* Only Go may call these. The first two pass their arguments to go_allocate and memmove. */
void go_mallocgc(void);
void go_memmove(void);
void go_return_0(void);
void go_return_processors(void);

/* Go keeps its goroutine in r14 and zero in xmm15, preserves no other register but the frame
 * pointer, and spills arguments above the return address. */
__asm__(".macro go_function name\n"
        "    .type \\name, @function\n"
        "\\name: .cfi_startproc\n"
        "    push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        ".endm\n"
        ".macro go_end name\n"
        "    xorps %xmm15, %xmm15\n"
        "    leave; .cfi_def_cfa %rsp, 8\n"
        "    ret; .cfi_endproc\n"
        "    .size \\name, . - \\name\n"
        ".endm\n"
        ".pushsection .text\n"
        "go_function go_call\n"
        "    push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    sub $72, %rsp\n"
        "    mov %rdi, %r12; mov %rsi, %r14; xorps %xmm15, %xmm15\n"
        "    mov (%rdx), %rax; mov 8(%rdx), %rbx; mov 16(%rdx), %rcx\n"
        "    mov 24(%rdx), %rdi; mov 32(%rdx), %rsi\n"
        "    call *%r12\n"
        "    add $72, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx\n"
        "go_end go_call\n"
        "go_function go_mallocgc\n"
        "    and $-16, %rsp; mov %rax, %rdi\n"
        "    call go_allocate\n"
        "go_end go_mallocgc\n"
        "go_function go_memmove\n"
        "    and $-16, %rsp; mov %rax, %rdi; mov %rbx, %rsi; mov %rcx, %rdx\n"
        "    call memmove@PLT\n"
        "go_end go_memmove\n"
        "go_function go_return_0\n"
        "    mov $0, %eax\n"
        "go_end go_return_0\n"
        "go_function go_return_processors\n"
        "    mov go_processors(%rip), %eax\n"
        "go_end go_return_processors\n"
        ".popsection\n");

/* movabs rdx, target; jmp rdx. Only a closure takes anything in rdx. */
static inline void write_jump(char *code, void (*target)(void)) {
    struct __attribute__((packed, may_alias)) jump {
        uint16_t load;
        void (*target)(void);
        uint16_t jump;
    };
    *(struct jump *)code = (struct jump){0xBA48, target, 0xE2FF};
}

#endif
