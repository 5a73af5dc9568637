/* The controls that are x86-64 assembly. Only impl.c includes this. */

/* Leaks */

CONTROL_FUNCTION branch(limb bit) {
    __asm__ volatile("test %0, %0; jz 1f; nop; 1:" : : "r"(bit) : "cc");
}

/* The load starts in the same cache line for either bit, but ends in the next only for a 1. */
CONTROL_FUNCTION straddle(limb bit) {
    limb value;
    __asm__ volatile("mov (%1), %0" : "=r"(value) : "r"(memory + 56 + bit));
    sink = value;
}

CONTROL_FUNCTION prefetch(limb bit) {
    __asm__ volatile("prefetcht0 (%0)" : : "r"(memory + bit * 64));
}

CONTROL_FUNCTION unused_load(limb bit) {
    __asm__ volatile("mov (%0), %%eax; xor %%eax, %%eax" : : "r"(memory + bit * 64) : "rax", "cc");
}

CONTROL_FUNCTION masked_load(limb bit) {
    __asm__ volatile("vmovq %0, %%xmm0; vpmaskmovq (%1), %%xmm0, %%xmm0"
                     :
                     : "r"(0 - bit), "r"(memory)
                     : "xmm0");
}

/* A borrow that stays in the carry flag through a loop, as in GMP's mpn_sub_n. */
CONTROL_FUNCTION borrow(limb bit) {
    limb turns = ct_barrier(4);
    __asm__ volatile("neg %0; 1: dec %1; jnz 1b; jc 2f; nop; 2:" : "+r"(bit), "+r"(turns) : : "cc");
}

/* No leak */

CONTROL_FUNCTION cmov_shift_bt(limb bit) {
    limb value = 5;
    __asm__ volatile("bt %1, %0; cmovc %1, %0; shl %%cl, %0" : "+r"(value) : "c"(bit) : "cc");
    sink = value;
}
