#include "process/platform.h"

#include "process/transcript.h"
#include "x86_64/decoded.h"
#include "x86_64/translator.h"

#include <elf.h>

namespace x86 {
namespace {

void start(Registers &registers) {
    registers.fill(constant(0));
    registers[MXCSR_CONTROL] = constant(MXCSR_EXCEPTION_MASKS);
    registers[X87_CONTROL] = constant(X87_DEFAULT_CONTROL);
}

/* A system call leaves rcx and r11 undefined. */
void return_from_call(Registers &registers) {
    registers[RCX] = registers[R11] = constant(0);
}

u64 variable_argument(u64 list, unsigned index) {
    constexpr u64 SAVED_BYTES = 48;
    struct List {
        u32 offset, vector_offset;
        u64 stack, saved;
    } found = *at_address<List>(list);
    u64 offset = found.offset + 8 * index;
    return offset < SAVED_BYTES ? found.saved + offset : found.stack + offset - SAVED_BYTES;
}

void count_instead(const Decoded &decoded, Machine &machine) {
    static u64 count = 0;
    count++;
    if (!decoded.writes_flags) { /* rdtsc, rdtscp or rdpid, rather than rdrand or rdseed */
        for (unsigned i = 0; i < decoded.count; i++) {
            u16 slot = decoded.operands[i].slot;
            bool is_time = slot == RAX && decoded.count > 1;
            machine.registers[slot] = constant(is_time ? u32(count) : 0);
        }
        return;
    }
    write(decoded, machine, decoded.operands[0], constant(hash_with(0, count)));
    for (Slot flag : {CF, PF, ZF, SF, OF}) {
        machine.registers[flag] = constant(flag == CF);
    }
}

void make_repeatable(Instruction &instruction) {
    if (instruction.mnemonic != nullptr && is_chance(instruction.mnemonic)) {
        instruction.rule = rule<count_instead>;
    }
}

/* An x86-64 program is audited only on an x86-64 host, so these two convert nothing. */

int same_flags(int flags) {
    return flags;
}

std::string file_status(const struct stat &status) {
    return {reinterpret_cast<const char *>(&status), sizeof status};
}

} // namespace
} // namespace x86

const Platform PLATFORM = {
    "x86_64",
    EM_X86_64,
    8,
    128,
    x86::RAX,
    {x86::RDI, x86::RSI, x86::RDX, x86::R10, x86::R8, x86::R9},
    x86::RAX,
    x86::RDX,
    x86::start,
    x86::return_from_call,
    x86::variable_argument,
    x86::same_flags,
    x86::file_status,
    x86::make_repeatable,
};
