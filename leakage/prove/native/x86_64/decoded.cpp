#include "x86_64/decoded.h"

#include "core/remains.h"

namespace x86 {

bool is_among(std::string_view name, std::string_view list) {
    for (std::size_t at = list.find(name); at != list.npos; at = list.find(name, at + 1)) {
        std::size_t end = at + name.size();
        if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) {
            return true;
        }
    }
    return false;
}

Instruction::Rule find_rule(std::string_view name, std::initializer_list<NamedRule> rules) {
    for (const NamedRule &candidate : rules) {
        if (is_among(name, candidate.names)) {
            return candidate.rule;
        }
    }
    return nullptr;
}

/* Adds the displacement to a known term first. If it were added to unknown bits, it could seem to
 * carry out of them, even where the other term would cancel that carry. */
Word indexed_address(const Decoded &decoded, Machine &machine, const Word &index) {
    Placement &placement = machine.placement;
    Word base = decoded.base == NO_REGISTER ? Word{} : machine.get(decoded.base);
    Word scaled = placement.scale(index, decoded.scale);
    Word displacement = constant(decoded.displacement);
    if (base.unknown == 0) {
        return placement.add(placement.add(base, displacement), scaled);
    }
    return placement.add(base, placement.add(scaled, displacement));
}

void write_narrow(Machine &machine, const Operand &operand, const Word &value) {
    Taint touched = machine.touched; /* the rest of the register is not an input */
    Word old = machine.placement.number(machine.get(operand.slot));
    machine.touched = touched;
    Word part = truncate(value, operand.width());
    Word whole = with_field(old, operand.shift, operand.width(), part);
    machine.registers[operand.slot] = operand.is_low_byte() ? with_low_taint(whole, part) : whole;
}

Word with_low_taint(Word whole, const Word &low_byte) {
    if (whole.unknown <= 0xFF) {
        whole.taint = whole.unknown == 0 ? PUBLIC : low_byte.taint;
    } else if (low_byte.unknown != 0 && whole.taint != low_byte.taint) {
        whole.taint = low_byte.taint | LOW_BYTE_ONLY;
    }
    return whole;
}

Word condition_holds(Machine &machine, unsigned condition) {
    auto positive = [&]() -> Word {
        switch (condition / 2) {
        case 0:
            return machine.get(OF);
        case 1:
            return machine.get(CF);
        case 2:
            return machine.get(ZF);
        case 3:
            return say_at_most(machine, CF, ZF) ? constant(1) : machine.get(CF) | machine.get(ZF);
        case 4:
            return machine.get(SF);
        case 5:
            return machine.get(PF);
        case 6:
            return machine.get(SF) ^ machine.get(OF);
        default:
            return say_at_most(machine, SF, OF, ZF)
                       ? constant(1)
                       : (machine.get(SF) ^ machine.get(OF)) | machine.get(ZF);
        }
    };
    return positive() ^ constant(condition & 1);
}

void push(Machine &machine, const Word &value) {
    Word top = machine.placement.subtract(machine.get(RSP), constant(8));
    machine.store(top, 8, value);
    machine.registers[RSP] = top;
}

/* What lies below the stack pointer is forgotten, so that a routine leaves no trace there. */
Word pop(Machine &machine) {
    Word top = machine.get(RSP);
    Word value = machine.fetch(top, 8);
    if (machine.keeps_remains) {
        bury_popped(machine, top, value);
    } else if (!machine.is_audit) {
        machine.store(top, 8, anything(UNINITIALISED));
    }
    machine.registers[RSP] = machine.placement.add(top, constant(8));
    return value;
}

} // namespace x86
