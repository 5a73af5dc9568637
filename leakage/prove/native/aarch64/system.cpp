/* Hints, barriers, system registers and cache maintenance. */
#include "aarch64/decoded.h"

#include <chrono>

namespace aarch64 {
namespace {

/* The bits of FPCR for rounding, flushing to zero and the formats. The others enable traps or
 * change the size of results. */
constexpr u64 HARMLESS_FPCR_BITS = 0x07C80000;

void nothing(const Decoded &, Machine &) {}

template <u64 Cpu::*value> void read_setting(const Decoded &it, Machine &machine) {
    write(machine, it.d, 64, constant(it.cpu->*value));
}

/* Only a process's start-up code does this, so an audit handles it and a proof stops. */
Rule write_thread_pointer(Decoded &it) {
    it.service = Service::SetThreadPointer;
    it.steering[0] = u16(it.d);
    it.flow = Flow::Halt;
    return halt<Cause::UnknownInstruction>;
}

/* In a proof the value is public but unknown, so the code is followed for every CPU model. */
void read_identity(const Decoded &it, Machine &machine) {
    write(machine, it.d, 64, machine.identity(0, ALL));
}

/* The time is public but not known, so a branch on it leaves no proof. In an audit's concrete
 * machine, the counter counts nanoseconds. */
void read_counter(const Decoded &it, Machine &machine) {
    Word value = function_of(PUBLIC);
    if (machine.is_concrete) {
        std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
        bool is_frequency = it.bits(6, 5) == 0;
        value = constant(is_frequency ? std::nano::den : now.count());
    }
    write(machine, it.d, 64, value);
}

template <Slot slot> void read_state(const Decoded &it, Machine &machine) {
    write(machine, it.d, 64, machine.get(slot));
}

void read_flags(const Decoded &it, Machine &machine) {
    Word all;
    for (unsigned i = 0; i < 4; i++) {
        all = all | shift_left(machine.get(NF + i), 31 - i);
    }
    write(machine, it.d, 64, all);
}

void write_flags(const Decoded &it, Machine &machine) {
    Word all = read_number(machine, it.d, 64);
    for (unsigned i = 0; i < 4; i++) {
        machine.registers[NF + i] = bit(all, 31 - i);
    }
}

/* Stops unless the new value is known, so no result can depend on a secret through FPCR. */
void write_fpcr(const Decoded &it, Machine &machine) {
    Word value = machine.get(it.d);
    if (!value.is_constant() || (value.bits & ~HARMLESS_FPCR_BITS) != 0) {
        throw Stop{Cause::UnmodelledValue};
    }
    machine.registers[FPCR] = value;
}

/* A processor that also runs 32-bit code keeps that code's flags in the top four bits. */
void write_fpsr(const Decoded &it, Machine &machine) {
    Word value = read_number(machine, it.d, 64);
    if ((value.most() & 0xF0000000) != 0) {
        throw Stop{Cause::UnmodelledValue};
    }
    machine.registers[FPSR] = value & constant(FPSR_BITS);
}

/* The bit changes how long other instructions take, so it must not be secret. A processor without
 * the feature traps. */
void write_dit(const Decoded &it, Machine &machine) {
    Word value = it.has(20) ? read_number(machine, it.d, 64) & constant(DIT_BIT)
                            : constant(it.has(8) ? DIT_BIT : 0);
    machine.observe(Kind::Branch, value.taint);
    machine.registers[DIT] = value;
}

void clean_line(const Decoded &it, Machine &machine) {
    machine.observe_address(machine.get(it.d), 1);
}

void zero_block(const Decoded &it, Machine &machine) {
    constexpr u64 PROHIBITED = 16;
    if ((it.cpu->dczid & PROHIBITED) != 0) {
        throw Stop{Cause::Trap};
    }
    u64 size = u64{4} << (it.cpu->dczid & 15);
    Word start = machine.placement.bitwise(Bitwise::And, machine.get(it.d), constant(0 - size));
    machine.store_words(start, size, std::vector<Word>((size + 7) / 8).data());
    clean_line(it, machine);
}

/* The counters' frequency, the physical counter and the virtual one. */
Rule counter(Decoded &it) {
    return it.bits(6, 5) != 3 ? rule<read_counter> : nullptr;
}

} // namespace

/* The fields of a system register are op0, op1, CRn, CRm and op2. */
Forms system_forms() {
    return {
        {"1101010100 0 00 011 0010 0000 00? 11111", "nop yield", plain<nothing>},
        {"1101010100 0 00 011 0010 0010 100 11111", "csdb", plain<nothing>},
        {"1101010100 0 00 011 0010 0100 tt0 11111", "bti", plain<nothing>},
        {"1101010100 0 00 011 0011 oooo 1?? 11111", "dsb dmb isb -", plain<nothing>},
        {"1101010100 0 00 011 0011 0000 111 11111", "sb", plain<nothing>},
        {"1101010100 0 00 011 0100 000i 001 11111", "msr", plain<nothing>}, /* ssbs */
        {"1101010100 0 00 011 0100 000i 010 11111", "msr", plain<write_dit>},
        {"1101010100 0 01 011 0111 0100 001 ddddd", "dc", plain<zero_block>},
        {"1101010100 0 01 011 0111 101u 001 ddddd", "dc", plain<clean_line>},
        {"1101010100 0 01 011 0111 1110 001 ddddd", "dc", plain<clean_line>},
        {"1101010100 1 11 011 1101 0000 010 ddddd", "mrs",
         plain<read_setting<&Cpu::thread_pointer>>},
        {"1101010100 0 11 011 1101 0000 010 ddddd", "msr", write_thread_pointer},
        {"1101010100 1 11 011 0000 0000 111 ddddd", "mrs", plain<read_setting<&Cpu::dczid>>},
        {"1101010100 1 11 011 0000 0000 001 ddddd", "mrs", plain<read_identity>}, /* ctr_el0 */
        {"1101010100 1 11 000 0000 0000 000 ddddd", "mrs", plain<read_identity>}, /* midr_el1 */
        {"1101010100 1 11 000 0000 01rr 00r ddddd", "mrs", plain<read_identity>}, /* id_aa64* */
        {"1101010100 1 11 011 1110 0000 0rr ddddd", "mrs", counter},
        {"1101010100 1 11 011 0100 0010 000 ddddd", "mrs", plain<read_flags>},
        {"1101010100 0 11 011 0100 0010 000 ddddd", "msr", plain<write_flags>},
        {"1101010100 1 11 011 0100 0010 101 ddddd", "mrs", plain<read_state<DIT>>},
        {"1101010100 0 11 011 0100 0010 101 ddddd", "msr", plain<write_dit>},
        {"1101010100 1 11 011 0100 0100 000 ddddd", "mrs", plain<read_state<FPCR>>},
        {"1101010100 0 11 011 0100 0100 000 ddddd", "msr", plain<write_fpcr>},
        {"1101010100 1 11 011 0100 0100 001 ddddd", "mrs", plain<read_state<FPSR>>},
        {"1101010100 0 11 011 0100 0100 001 ddddd", "msr", plain<write_fpsr>},
    };
}

} // namespace aarch64
