/* Instructions that read or write the flags as one number, or that set the direction flag. */
#include "x86_64/decoded.h"

namespace x86 {
namespace {

constexpr u64 ALWAYS_SET = 1 << 1 | 1 << 9;          /* a reserved flag, and interrupts */
constexpr u64 NOT_KEPT = 1 << 4 | 1 << 14 | 1 << 21; /* adjust, nested task and identification */
constexpr u64 CAUSE_TRAPS = 1 << 8 | 1 << 18;        /* single step and alignment check */

Word flags_as_number(Machine &machine, unsigned width) {
    Word number = truncate(partly(ALWAYS_SET, NOT_KEPT, UNMODELLED), width);
    for (auto [flag, position] : FLAG_POSITIONS) {
        if (position < width) {
            number = number | shift_left(machine.get(flag), position);
        }
    }
    return number;
}

void set_flags_from(Machine &machine, const Word &number, unsigned width) {
    for (auto [flag, position] : FLAG_POSITIONS) {
        if (position < width) {
            machine.registers[flag] = bit(number, position);
        }
    }
}

void push_flags(const Decoded &, Machine &machine) {
    push(machine, flags_as_number(machine, 64));
}

void pop_flags(const Decoded &, Machine &machine) {
    Word number = machine.placement.number(machine.load(machine.get(RSP), 8));
    if ((number.most() & CAUSE_TRAPS) != 0) {
        throw Stop{Cause::UnmodelledValue};
    }
    pop(machine);
    set_flags_from(machine, number, 64);
}

void flags_to_ah(const Decoded &decoded, Machine &machine) {
    write(decoded, machine, decoded.operands[0], flags_as_number(machine, 8));
}

void ah_to_flags(const Decoded &decoded, Machine &machine) {
    set_flags_from(machine, read_number(decoded, machine, decoded.operands[0]), 8);
}

template <bool value> void set_direction(const Decoded &, Machine &machine) {
    machine.registers[DF] = constant(value);
}

} // namespace

Instruction::Rule flags_rule(Decoded &, std::string_view name) {
    return find_rule(name, {
                               {"pushfq", rule<push_flags>},
                               {"popfq", rule<pop_flags>},
                               {"lahf", rule<flags_to_ah>},
                               {"sahf", rule<ah_to_flags>},
                               {"cld", rule<set_direction<false>>},
                               {"std", rule<set_direction<true>>},
                           });
}

} // namespace x86
