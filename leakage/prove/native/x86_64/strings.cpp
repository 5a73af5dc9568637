/* movs, stos, lods, cmps and scas. The number of repetitions shows as a branch does. */
#include "x86_64/decoded.h"

namespace x86 {
namespace {

constexpr u64 MAX_STRING_BYTES = 16 << 20;

/* Returns the distance from one element to the next. */
u64 stride(const Decoded &decoded, Machine &machine) {
    u64 goes_down = machine.require_constant(Kind::Branch, machine.get(DF), Cause::UnknownAddress);
    return goes_down != 0 ? 0 - u64{decoded.element} : decoded.element;
}

u64 repetitions(const Decoded &decoded, Machine &machine) {
    return decoded.repeats
               ? machine.require_constant(Kind::Branch, machine.get(RCX), Cause::UnknownSize)
               : 1;
}

void check_length(const Decoded &decoded, const Machine &machine, u64 count) {
    if (count > MAX_STRING_BYTES / decoded.element && !machine.is_audit) {
        throw Stop{Cause::MemoryBudget};
    }
}

Operand accumulator(const Decoded &decoded) {
    return {Operand::General, decoded.element, 0, true, true, RAX};
}

/* Copies from memory at rsi if it `loads`, and to memory at rdi if it `stores`. The accumulator
 * takes the place of a side that is not in memory. */
template <bool loads, bool stores> void move_string(const Decoded &decoded, Machine &machine) {
    Placement &placement = machine.placement;
    u64 count = repetitions(decoded, machine), step = stride(decoded, machine);
    check_length(decoded, machine, count);
    Word from = loads ? machine.get(RSI) : Word{}, to = stores ? machine.get(RDI) : Word{};
    Word value = loads ? Word{} : machine.get(RAX);
    value = decoded.element == 8 ? value : truncate(placement.number(value), 8 * decoded.element);
    for (u64 i = 0; i < count; i++) {
        if (loads) {
            value = machine.load(placement.add(from, constant(i * step)), decoded.element);
        }
        if (stores) {
            machine.store(placement.add(to, constant(i * step)), decoded.element, value);
        }
    }
    machine.report.work += count;
    if (stores) {
        machine.registers[RDI] = placement.add(to, constant(count * step));
    } else if (count != 0) {
        write(decoded, machine, accumulator(decoded), value);
    }
    if (loads) {
        machine.registers[RSI] = placement.add(from, constant(count * step));
    }
    if (decoded.repeats) {
        machine.registers[RCX] = constant(0);
    }
}

/* Where a comparison ends: after how many elements, and at which two. */
struct Ending {
    Word count, first, second;
};

/* Compares what rsi points to, or else the accumulator, with what rdi points to. If it cannot be
 * told whether one pair ends the repetition, the result covers that ending and the later ones. */
template <bool loads> void compare_strings(const Decoded &decoded, Machine &machine) {
    Placement &placement = machine.placement;
    u64 limit = repetitions(decoded, machine), step = stride(decoded, machine);
    Word source = loads ? machine.get(RSI) : read_number(decoded, machine, accumulator(decoded));
    Word target = machine.get(RDI);
    auto element = [&](const Word &start, u64 i) {
        Word at = placement.add(start, constant(i * step));
        return placement.number(machine.load(at, decoded.element));
    };
    std::optional<Ending> ending;
    Taint chooser = PUBLIC;
    for (u64 i = 0; i < limit; i++) {
        check_length(decoded, machine, i);
        machine.report.work++;
        Doubt doubt(machine, ending.has_value());
        Ending here = {constant(i + 1), loads ? element(source, i) : source, element(target, i)};
        Word ends = is_zero(here.first ^ here.second) ^ constant(!decoded.ends_if_equal);
        ends = i + 1 == limit ? constant(1) : ends;
        machine.observe(Kind::Branch, ends.taint);
        if (ends.is(0)) {
            continue;
        }
        ending = !ending ? here
                         : Ending{either(ending->count, here.count, chooser),
                                  either(ending->first, here.first, chooser),
                                  either(ending->second, here.second, chooser)};
        chooser |= ends.taint;
        if (ends.is(1)) {
            break;
        }
    }
    if (!ending) {
        return;
    }
    set_comparison_flags(machine, ending->first, ending->second, 8 * decoded.element);
    Word distance = ending->count * constant(step);
    machine.registers[RDI] = placement.add(target, distance);
    if (loads) {
        machine.registers[RSI] = placement.add(source, distance);
    }
    if (decoded.repeats) {
        machine.registers[RCX] = constant(limit) - ending->count;
    }
}

} // namespace

Instruction::Rule strings_rule(Decoded &decoded, std::string_view name) {
    if (decoded.ends_if_equal && !is_among(name, "cmps scas")) {
        return nullptr;
    }
    return find_rule(name, {
                               {"movs", rule<move_string<true, true>>},
                               {"stos", rule<move_string<false, true>>},
                               {"lods", rule<move_string<true, false>>},
                               {"cmps", rule<compare_strings<true>>},
                               {"scas", rule<compare_strings<false>>},
                           });
}

} // namespace x86
