/* All that the emulated machine runs besides the code under test: one boot sector.
 *
 * It enters long mode with AVX-512 enabled, and makes the calls listed at CALLS, which bochs.py
 * defines. A call is eight words: the function, five arguments, whether to trace it, and room for
 * what it returns. Function 0 ends the list. */
#define SECTOR 0x7c00
#define AT(label) (SECTOR + label - .Lsector)
#define PAGE_TABLES 0x1000
#define DEBUGGER_STOP xchg %bx, %bx
#define EXPORT(name) .globl name; name:
/* With _FORTIFY_SOURCE, compilers call a twin whose fourth argument is the destination's size. */
#define FORTIFIED(name) EXPORT(__##name##_chk) cmp %rdx, %rcx; jb .Loverflow; EXPORT(name)

    .text
    .code16
EXPORT(sector)
.Lsector:
    cli
    cld
    xor %ax, %ax
    mov %ax, %ds
    mov %ax, %es
    mov $2, %al                       /* the A20 gate */
    out %al, $0x92
    xor %ax, %ax
    mov $PAGE_TABLES, %di
    mov $0x1000, %cx
    rep stosw
    movw $PAGE_TABLES + 0x1003, PAGE_TABLES
    movb $0x83, PAGE_TABLES + 0x1000  /* the first GiB, mapped to itself */
    mov $PAGE_TABLES, %eax
    mov %eax, %cr3
    mov $0x40620, %eax                /* PAE, OSFXSR, OSXMMEXCPT, OSXSAVE */
    mov %eax, %cr4
    mov $0xc0000080, %ecx             /* EFER */
    rdmsr
    or $0x100, %ax                    /* long mode */
    wrmsr
    lgdt AT(.Lgdt_pointer)
    lidt AT(.Lgdt)                    /* zeros: any exception is a triple fault, which ends Bochs */
    mov $0x80000033, %eax             /* paging, native x87 errors, protection */
    mov %eax, %cr0
    ljmp $8, $AT(.Llong_mode)

    .code64
.Llong_mode:
    xor %ecx, %ecx
    xor %edx, %edx
    mov $0xe7, %eax                   /* XCR0: x87, SSE, AVX, and AVX-512's three parts */
    xsetbv
    fninit
    mov $CALLS, %ebx
    mov %ebx, %esp                    /* the stack grows down from the list */
.Lnext:
    cmpq $0, (%rbx)
    je .Ldone
    mov 8(%rbx), %rdi
    mov 16(%rbx), %rsi
    mov 24(%rbx), %rdx
    mov 32(%rbx), %rcx
    mov 40(%rbx), %r8
    mov (%rbx), %rax
    cmpq $0, 48(%rbx)
    jne .Ltraced
    call *%rax
    jmp .Lreturned
.Ltraced:
    DEBUGGER_STOP
    call *%rax
    DEBUGGER_STOP
.Lreturned:
    mov %rax, 56(%rbx)
    add $64, %rbx
    jmp .Lnext
.Ldone:
    movq $1, 56(%rbx)                 /* proof that the list was finished */
    DEBUGGER_STOP
    ud2

/* What compilers call without being asked. Only lengths and pointers affect their traces. */
FORTIFIED(memmove)
    mov %rdi, %rax
    sub %rsi, %rax
    cmp %rdx, %rax
    jae .Lforwards
    mov %rdi, %rax
    lea -1(%rdi, %rdx), %rdi
    lea -1(%rsi, %rdx), %rsi
    mov %rdx, %rcx
    std
    rep movsb
    cld
    ret
FORTIFIED(memcpy)
.Lforwards:
    mov %rdi, %rax
    mov %rdx, %rcx
    shr $3, %rcx
    rep movsq
    mov %edx, %ecx
    and $7, %ecx
    rep movsb
    ret
FORTIFIED(memset)
    mov %rdi, %r8
    movzbl %sil, %esi
    movabs $0x0101010101010101, %rax
    imul %rsi, %rax
    mov %rdx, %rcx
    shr $3, %rcx
    rep stosq
    mov %edx, %ecx
    and $7, %ecx
    rep stosb
    mov %r8, %rax
    ret
EXPORT(__stack_chk_fail)
.Loverflow:
    ud2

/* A leak of each sort, which every comparison of traces must first find. */
EXPORT(planted_load)
    vmovdqu64 (%rdi), %zmm0
    ret
EXPORT(planted_branch)
    test %rdi, %rdi
    jz 1f
    nop
1:  ret

.Lgdt:
    .quad 0, 0x00209a0000000000
.Lgdt_pointer:
    .word 15
    .long AT(.Lgdt)

    .org .Lsector + 510
    .word 0xaa55

    .section .note.GNU-stack, "", @progbits
