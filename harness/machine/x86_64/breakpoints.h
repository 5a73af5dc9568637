/* Breakpoints that a process sets in its own code, and handles in its handler of SIGTRAP. */
#ifndef CTEXP_BREAKPOINTS_H
#define CTEXP_BREAKPOINTS_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

typedef uint8_t code_unit;
#define BREAKPOINT 0xCC
#define TRAP_FLAG 0x100

typedef struct {
    code_unit *address;
    uint64_t length;     /* of its instruction */
    uint64_t is_movable; /* if so, `code` can be run in its place, and jumps back */
    code_unit code[32];  /* starts with the instruction */
} breakpoint;

static const breakpoint *being_stepped;

static inline uint64_t program_counter(const ucontext_t *saved) {
    return (uint64_t)saved->uc_mcontext.gregs[REG_RIP];
}

static inline uint64_t stack_pointer(const ucontext_t *saved) {
    return (uint64_t)saved->uc_mcontext.gregs[REG_RSP];
}

static inline uint64_t trapped_at(const ucontext_t *saved) {
    return program_counter(saved) - 1;
}

/* Returns a register, numbered as in `gregs`. From 32 on come the halves of xmm0 to xmm15. */
static inline uint64_t saved_register(const ucontext_t *saved, uint64_t number) {
    if (number < 32) {
        return (uint64_t)saved->uc_mcontext.gregs[number];
    }
    const uint32_t *half =
        saved->uc_mcontext.fpregs->_xmm[number / 2 - 16].element + number % 2 * 2;
    return half[0] | (uint64_t)half[1] << 32;
}

/* Says whether a jcc jumps. `condition` is the low four bits of its opcode. */
static inline bool holds(unsigned condition, uint64_t flags) {
    const bool carry = flags & 1, parity = flags & 4, zero = flags & 0x40, sign = flags & 0x80;
    const bool overflow = flags & 0x800, less = sign != overflow;
    const bool even[] = {overflow, carry, zero, carry || zero, sign, parity, less, less || zero};
    return even[condition / 2] != (condition % 2 == 1);
}

/* Gets the program past the instruction under a breakpoint. Returns true if that is arranged, or
 * false if another trap follows, for finish_passing. A single step takes four times as long as a
 * breakpoint, so it is the last resort. */
static inline bool start_passing(const breakpoint *at, ucontext_t *saved) {
    greg_t *registers = saved->uc_mcontext.gregs;
    const code_unit *code = at->code;
    const greg_t end = (greg_t)(at->address + at->length);
    int32_t distance = 0;
    if (at->is_movable) {
        registers[REG_RIP] = (greg_t)code;
    } else if (code[0] >> 4 == 7) {
        registers[REG_RIP] = end + (holds(code[0] & 15, registers[REG_EFL]) ? (int8_t)code[1] : 0);
    } else if (code[0] == 0x0F && code[1] >> 4 == 8) {
        __builtin_memcpy(&distance, code + 2, sizeof distance);
        registers[REG_RIP] = end + (holds(code[1] & 15, registers[REG_EFL]) ? distance : 0);
    } else if (code[0] == 0xE8) { /* call */
        __builtin_memcpy(&distance, code + 1, sizeof distance);
        registers[REG_RSP] -= sizeof end;
        *(greg_t *)registers[REG_RSP] = end; /* NOLINT(performance-no-int-to-ptr) */
        registers[REG_RIP] = end + distance;
    } else {
        *at->address = code[0];
        registers[REG_RIP] = (greg_t)at->address;
        registers[REG_EFL] |= TRAP_FLAG;
        being_stepped = at;
        return false;
    }
    return true;
}

/* Says whether this trap is one that ends what `start_passing` began. */
static inline bool finish_passing(const siginfo_t *cause, ucontext_t *saved) {
    if (being_stepped == NULL || cause->si_code != TRAP_TRACE) {
        return false;
    }
    *being_stepped->address = BREAKPOINT;
    being_stepped = NULL;
    saved->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    return true;
}

#endif
