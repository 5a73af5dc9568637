/* Breakpoints that a process sets in its own code, and handles in its handler of SIGTRAP. */
#ifndef CTEXP_BREAKPOINTS_H
#define CTEXP_BREAKPOINTS_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

typedef uint32_t code_unit;
#define BREAKPOINT 0xD4200000
#define LINK_REGISTER 30
#define ZERO_REGISTER 31

typedef struct {
    code_unit *address;
    uint64_t length;     /* of its instruction */
    uint64_t is_movable; /* if so, `code` can be run in its place, and then has a breakpoint */
    code_unit code[8];   /* starts with the instruction */
} breakpoint;

static const breakpoint *being_moved;

static inline uint64_t program_counter(const ucontext_t *saved) {
    return saved->uc_mcontext.pc;
}

static inline uint64_t stack_pointer(const ucontext_t *saved) {
    return saved->uc_mcontext.sp;
}

static inline uint64_t trapped_at(const ucontext_t *saved) {
    return program_counter(saved);
}

/* Number 31 is sp. From 32 on come the two halves of each vector register, which Linux saves in
 * the first record after the others. */
static inline uint64_t saved_register(const ucontext_t *saved, uint64_t number) {
    if (number < 32) {
        return number == 31 ? stack_pointer(saved) : saved->uc_mcontext.regs[number];
    }
    const struct fpsimd_context *vectors = (const void *)saved->uc_mcontext.__reserved;
    return (uint64_t)(vectors->vregs[number / 2 - 16] >> number % 2 * 64);
}

static inline int64_t signed_field(code_unit word, unsigned first, unsigned count) {
    return (int32_t)(word << (32 - first - count)) >> (32 - count);
}

static inline bool holds(unsigned condition, uint64_t state) {
    const bool negative = state >> 31 & 1, zero = state >> 30 & 1, carry = state >> 29 & 1;
    const bool overflow = state >> 28 & 1, no_less = negative == overflow;
    const bool even[] = {zero,           carry,   negative,        overflow,
                         carry && !zero, no_less, no_less && !zero};
    return condition >= 14 || even[condition / 2] != (condition % 2 == 1);
}

/* Gets the program past the instruction under a breakpoint. Returns true if that is done, or false
 * if another trap follows, for finish_passing. A program cannot single-step itself on AArch64, so
 * an instruction that depends on its own address is emulated. */
static inline bool start_passing(const breakpoint *at, ucontext_t *saved) {
    mcontext_t *machine = &saved->uc_mcontext;
    const code_unit word = at->code[0];
    const uint64_t here = (uint64_t)at->address, next = here + sizeof word;
    const unsigned named = word & 31;
    const uint64_t tested = named == ZERO_REGISTER ? 0 : machine->regs[named];
    const bool if_set = word >> 24 & 1;
    if (at->is_movable) {
        machine->pc = (uint64_t)at->code;
        being_moved = at;
        return false;
    }
    if ((word & 0x7C000000) == 0x14000000) { /* b, bl */
        machine->pc = here + 4 * signed_field(word, 0, 26);
        machine->regs[LINK_REGISTER] = word >> 31 ? next : machine->regs[LINK_REGISTER];
    } else if ((word & 0xFF000000) == 0x54000000) { /* b.cond */
        machine->pc =
            holds(word & 15, machine->pstate) ? here + 4 * signed_field(word, 5, 19) : next;
    } else if ((word & 0x7E000000) == 0x34000000) { /* cbz, cbnz */
        const bool is_set = (word >> 31 ? tested : (uint32_t)tested) != 0;
        machine->pc = is_set == if_set ? here + 4 * signed_field(word, 5, 19) : next;
    } else if ((word & 0x7E000000) == 0x36000000) { /* tbz, tbnz */
        const bool is_set = tested >> (word >> 31 << 5 | (word >> 19 & 31)) & 1;
        machine->pc = is_set == if_set ? here + 4 * signed_field(word, 5, 14) : next;
    } else if ((word & 0xFF9FFC1F) == 0xD61F0000) { /* br, blr, ret */
        machine->pc = machine->regs[word >> 5 & 31];
        machine->regs[LINK_REGISTER] = word >> 21 & 1 ? next : machine->regs[LINK_REGISTER];
    } else if ((word & 0x1F000000) == 0x10000000 && named != ZERO_REGISTER) { /* adr, adrp */
        const int64_t distance = 4 * signed_field(word, 5, 19) + (word >> 29 & 3);
        machine->regs[named] = word >> 31 ? (here & ~0xFFFULL) + 4096 * distance : here + distance;
        machine->pc = next;
    } else { /* such as a load of a literal */
        raise(SIGKILL);
    }
    return true;
}

/* Says whether this trap is one that ends what `start_passing` began. */
static inline bool finish_passing(const siginfo_t *cause, ucontext_t *saved) {
    (void)cause;
    if (being_moved == NULL || program_counter(saved) != (uint64_t)&being_moved->code[1]) {
        return false;
    }
    saved->uc_mcontext.pc = (uint64_t)(being_moved->address + 1);
    being_moved = NULL;
    return true;
}

#endif
