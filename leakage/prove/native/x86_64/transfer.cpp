/* Moves between general registers and memory, and the wiping of vector registers. */
#include "x86_64/decoded.h"

namespace x86 {
namespace {

/* These three copy all 64 bits unchanged, so they keep the value's echo (see summary.h). */

void move_register(const Decoded &decoded, Machine &machine) {
    machine.registers[decoded.operands[0].slot] = machine.registers[decoded.operands[1].slot];
}

void load_register(const Decoded &decoded, Machine &machine) {
    Word at = address_of(decoded, machine);
    Word &target = machine.registers[decoded.operands[0].slot];
    target = machine.fetch(at, 8);
    if (at.unknown != 0) {
        target = labelled(machine, target);
    }
}

void store_register(const Decoded &decoded, Machine &machine) {
    machine.store(address_of(decoded, machine), 8, machine.registers[decoded.operands[1].slot]);
}

void move(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0], &source = decoded.operands[1];
    Word value = read(decoded, machine, source);
    if (has_leftovers(machine, source)) {
        value = with_low_taint(value, read_low_byte(decoded, machine, source));
    }
    write(decoded, machine, target, value);
}

void move_signed(const Decoded &decoded, Machine &machine) {
    const Operand &source = decoded.operands[1];
    Word value = sign_extend(read_number(decoded, machine, source), source.width());
    write(decoded, machine, decoded.operands[0], value);
}

void spread_sign(const Decoded &decoded, Machine &machine) {
    const Operand &source = decoded.operands[1];
    Word sign = bit(read_number(decoded, machine, source), source.width() - 1);
    write(decoded, machine, decoded.operands[0], sign_extend(sign, 1));
}

/* Returns the address with the label of its base or its index, if all else in it is constant. */
Word with_label_of_term(const Decoded &decoded, Machine &machine, const Word &address) {
    auto term = [&](u16 slot) {
        return slot == NO_REGISTER ? Word{} : machine.use_as_term(machine.registers[slot]);
    };
    Placement &placement = machine.placement;
    Word base = term(decoded.base), index = term(decoded.index);
    if (has_label(base) && index.is_constant()) {
        return placement.add(base, constant(index.bits * decoded.scale + decoded.displacement));
    }
    if (has_label(index) && base.is_constant() && decoded.scale == 1) {
        return placement.add(index, constant(base.bits + decoded.displacement));
    }
    return labelled(machine, address);
}

void load_address(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    Word address = address_of(decoded, machine);
    if (decoded.has_short_address) {
        address = truncate(machine.placement.inspect(address, ALL), 32);
    } else if (target.size == 8 && address.unknown != 0) {
        address = with_label_of_term(decoded, machine, address);
    }
    write(decoded, machine, target,
          target.size == 8 ? address : machine.placement.inspect(address, ALL));
}

std::vector<Slot> flags_tested(unsigned condition) {
    const std::vector<Slot> tested[] = {{OF}, {CF}, {ZF},     {CF, ZF},
                                        {SF}, {PF}, {SF, OF}, {SF, OF, ZF}};
    return tested[condition / 2];
}

void move_if(const Decoded &decoded, Machine &machine) {
    Word old = read(decoded, machine, decoded.operands[0]);
    Word source = read(decoded, machine, decoded.operands[1]);
    Word holds = machine.outcome = condition_holds(machine, decoded.condition);
    bool has_pointer = (old.base | source.base) != ABSOLUTE;
    if (has_pointer && holds.unknown != 0 && holds.taint == PUBLIC) {
        /* A merge of two pointers may point to no known object, so each choice is followed by
         * itself, as for a branch. */
        for (Slot flag : flags_tested(decoded.condition)) {
            if (machine.get(flag).unknown != 0) {
                throw Split{nullptr, 1, flag};
            }
        }
    }
    write(decoded, machine, decoded.operands[0],
          labelled(machine, choose_address(machine, holds, source, old)));
}

void set_if(const Decoded &decoded, Machine &machine) {
    machine.outcome = condition_holds(machine, decoded.condition);
    write(decoded, machine, decoded.operands[0], machine.outcome);
}

/* A memory operand comes first, so its address is formed before the register changes. */
void exchange(const Decoded &decoded, Machine &machine) {
    Word first = read(decoded, machine, decoded.operands[0]);
    Word second = read(decoded, machine, decoded.operands[1]);
    write(decoded, machine, decoded.operands[0], second);
    write(decoded, machine, decoded.operands[1], first);
}

void push_operand(const Decoded &decoded, Machine &machine) {
    const Operand &source = decoded.operands[0];
    bool is_register = source.type == Operand::General;
    push(machine, is_register ? machine.registers[source.slot] : read(decoded, machine, source));
}

void pop_register(const Decoded &decoded, Machine &machine) {
    machine.registers[decoded.operands[0].slot] = pop(machine);
}

void leave(const Decoded &, Machine &machine) {
    Word frame = machine.get(RBP);
    machine.registers[RBP] = machine.fetch(frame, 8);
    machine.registers[RSP] = machine.placement.add(frame, constant(8));
}

void translate_byte(const Decoded &decoded, Machine &machine) {
    const Operand al = {Operand::General, 1, 0, true, true, RAX};
    Word at = machine.placement.add(machine.get(RBX), read_number(decoded, machine, al));
    write(decoded, machine, al, machine.load(at, 1));
}

template <unsigned first_lane> void zero_vectors(const Decoded &, Machine &machine) {
    for (unsigned vector = 0; vector < 16; vector++) {
        for (unsigned lane = first_lane; lane < LANES; lane++) {
            machine.registers[VECTORS + LANES * vector + lane] = constant(0);
        }
    }
}

Instruction::Rule move_rule(const Operand &target, const Operand &source) {
    if (target.size != 8 || source.type == Operand::Immediate) {
        return rule<move>;
    }
    if (target.type == Operand::Memory) {
        return rule<store_register>;
    }
    return source.type == Operand::Memory ? rule<load_register> : rule<move_register>;
}

} // namespace

Instruction::Rule transfer_rule(Decoded &decoded, std::string_view name) {
    const Operand &first = decoded.operands[0];
    if (is_among(name, "mov movnti")) {
        return move_rule(first, decoded.operands[1]);
    }
    if ((is_among(name, "push pop leave") && decoded.element != 8) ||
        (name == "pop" && first.type != Operand::General) ||
        (name == "xchg" && decoded.operands[1].type == Operand::Memory) ||
        (name == "movsxd" && first.size == 2)) {
        return nullptr;
    }
    return find_rule(name, {
                               {"movzx", rule<move>},
                               {"movsx movsxd cbw cwde cdqe", rule<move_signed>},
                               {"cwd cdq cqo", rule<spread_sign>},
                               {"lea", rule<load_address>},
                               {"cmovcc", rule<move_if>},
                               {"setcc", rule<set_if>},
                               {"xchg", rule<exchange>},
                               {"push", rule<push_operand>},
                               {"pop", rule<pop_register>},
                               {"leave", rule<leave>},
                               {"xlat", rule<translate_byte>},
                               {"zeroupper", rule<zero_vectors<2>>},
                               {"zeroall", rule<zero_vectors<0>>},
                           });
}

} // namespace x86
