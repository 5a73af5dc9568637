/* The controls that are AArch64 assembly. Only impl.c includes this. */

/* Leaks */

CONTROL_FUNCTION branch(limb bit) {
    __asm__ volatile("cbz %0, 1f; nop; 1:" : : "r"(bit));
}

/* The load starts in the same cache line for either bit, but ends in the next only for a 1. */
CONTROL_FUNCTION straddle(limb bit) {
    limb value;
    __asm__ volatile("ldr %0, [%1]" : "=r"(value) : "r"(memory + 56 + bit));
    sink = value;
}

CONTROL_FUNCTION prefetch(limb bit) {
    __asm__ volatile("prfm pldl1keep, [%0, %1, lsl #3]" : : "r"(memory), "r"(bit * 8));
}

CONTROL_FUNCTION unused_load(limb bit) {
    __asm__ volatile("ldr w9, [%0]; mov w9, #0" : : "r"(memory + bit * 64) : "x9");
}

/* A borrow that stays in the carry flag through a loop over public limbs, as in GMP's mpn_sub_n. */
CONTROL_FUNCTION borrow(limb bit) {
    limb turns = ct_barrier(4), difference;
    __asm__ volatile("cmp xzr, %2; 1: sbcs %1, %0, %0; sub %0, %0, #1; cbnz %0, 1b\n"
                     "b.cc 2f; nop; 2:"
                     : "+r"(turns), "=&r"(difference)
                     : "r"(bit)
                     : "cc");
}

CONTROL_FUNCTION bit_test(limb bit) {
    __asm__ volatile("tbz %0, #40, 1f; nop; 1:" : : "r"(bit << 40));
}

/* The second comparison is of public values, but the secret decides whether it counts. */
CONTROL_FUNCTION chained_compare(limb bit) {
    __asm__ volatile("cmp %0, #0; ccmp %1, #5, #0, eq; b.eq 1f; nop; 1:"
                     :
                     : "r"(bit), "r"(ct_barrier(5))
                     : "cc");
}

CONTROL_FUNCTION branch_behind_select(limb bit) {
    __asm__ volatile("cmp %0, #0; csel %0, %1, xzr, eq" : "+r"(bit) : "r"(ct_barrier(5)) : "cc");
    branch(bit);
}

CONTROL_FUNCTION high_product(limb bit) {
    __asm__ volatile("lsl %0, %0, #63; umulh %0, %0, %1" : "+r"(bit) : "r"(ct_barrier(2)));
    branch(bit);
}

CONTROL_FUNCTION carry_to_register(limb bit) {
    __asm__ volatile("cmp %0, #1; adcs %0, xzr, xzr" : "+r"(bit) : : "cc");
    branch(bit);
}

/* Byte `index` of a public table that lies in a vector register. */
static inline limb look_up_in_register(limb index) {
    __asm__ volatile("fmov d0, %0; fmov d1, %1; tbl v0.8b, {v1.16b}, v0.8b; umov %w0, v0.b[0]"
                     : "+r"(index)
                     : "r"(ct_barrier(0x0100))
                     : "v0", "v1");
    return index;
}

CONTROL_FUNCTION branch_behind_tbl(limb bit) {
    branch(look_up_in_register(bit));
}

CONTROL_FUNCTION zero_register_load(limb bit) {
    __asm__ volatile("ldr xzr, [%0]" : : "r"(memory + bit * 64));
}

CONTROL_FUNCTION flush(limb bit) {
    __asm__ volatile("dc civac, %0" : : "r"(memory + bit * 64));
}

/* No leaks */

CONTROL_FUNCTION cmov_shift_bt(limb bit) {
    limb value = 5;
    __asm__ volatile("tst %1, #1; ccmp %0, %1, #4, ne; csel %0, %0, %1, eq; lsl %0, %0, %1"
                     : "+&r"(value)
                     : "r"(bit)
                     : "cc");
    sink = value;
}

CONTROL_FUNCTION register_table(limb bit) {
    sink = look_up_in_register(bit);
}

/* Valgrind may emulate ldxr and stxr by comparing the values, which would look like a branch. */
CONTROL_FUNCTION exclusive(limb bit) {
    __asm__ volatile("1: ldxr x9, [%0]; stxr w10, %1, [%0]; cbnz w10, 1b"
                     :
                     : "r"(&sink), "r"(bit)
                     : "x9", "x10", "memory");
}
