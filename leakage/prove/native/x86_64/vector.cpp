#include "x86_64/vector.h"

#include <algorithm>

namespace x86 {
namespace {

unsigned load_operand(const Decoded &decoded, Machine &machine, const Operand &operand,
                      Word *lanes) {
    if (decoded.mask != NO_REGISTER) {
        Word mask = read_mask(decoded, machine);
        if (decoded.masks_source && !decoded.broadcasts) {
            unsigned size = operand.size / decoded.elements;
            std::copy_n(load_masked(decoded, machine, mask, decoded.elements, size).lanes, LANES,
                        lanes);
            return LANES;
        }
        machine.observe(Kind::Mask, mask.taint);
    }
    machine.load_words(address_of(decoded, machine), operand.size, lanes);
    if (!decoded.broadcasts) {
        return (operand.size + 7) / 8;
    }
    for (unsigned width = operand.width(); width < 64; width *= 2) {
        lanes[0] = lanes[0] | shift_left(lanes[0], width);
    }
    std::fill_n(lanes + 1, LANES - 1, lanes[0]);
    return LANES;
}

} // namespace

void to_numbers(Machine &machine, Word *lanes, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        if (lanes[i].base != ABSOLUTE) {
            lanes[i] = machine.placement.number(lanes[i]);
        }
    }
}

void clear_upper_lanes(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    for (unsigned i = target.size / 8; i < LANES && !decoded.is_legacy; i++) {
        machine.registers[target.slot + i] = constant(0);
    }
}

void write_register(const Decoded &decoded, Machine &machine, const Vector &value) {
    const Operand &target = decoded.operands[0];
    for (unsigned i = 0; i < target.size / 8U; i++) {
        machine.registers[target.slot + i] = value.lanes[i];
    }
    clear_upper_lanes(decoded, machine);
}

u8 element_of(std::string_view name) {
    std::string_view ending = name.substr(name.size() - 2);
    bool is_floating = name[0] != 'p' || name.substr(0, 4) == "perm";
    if (is_floating && is_among(ending, "ps ss pd sd")) {
        return ending[1] == 's' ? 4 : 8;
    }
    return size_of(name.back());
}

Word read_mask(const Decoded &decoded, Machine &machine) {
    Word mask = decoded.mask == NO_REGISTER ? constant(ALL) : machine.get(decoded.mask);
    return truncate(mask, decoded.elements);
}

Word signs(const Vector &value, unsigned size, unsigned count) {
    Word mask;
    for (unsigned i = 0; i < count; i++) {
        mask = mask | shift_left(bit(value.get(i, size), 8 * size - 1), i);
    }
    return mask;
}

Word load_if(Machine &machine, const Word &enabled, const Word &address, unsigned size) {
    machine.observe(Kind::Mask, enabled.taint);
    if (enabled.is(0)) {
        return constant(0);
    }
    Doubt doubt(machine, enabled.unknown != 0);
    return machine.load(address, size);
}

void store_if(Machine &machine, const Word &enabled, const Word &address, unsigned size,
              const Word &value) {
    Word old = enabled.unknown != 0 ? load_if(machine, enabled, address, size) : constant(0);
    if (!enabled.is(0)) {
        machine.store(address, size, choose(enabled, value, old));
    }
}

Vector load_masked(const Decoded &decoded, Machine &machine, const Word &mask, unsigned count,
                   unsigned size) {
    Word address = address_of(decoded, machine);
    machine.observe_address(address, u64{count} * size);
    Vector value;
    for (unsigned i = 0; i < count; i++) {
        Word at = machine.placement.add(address, constant(u64{i} * size));
        value.set(i, size, load_if(machine, bit(mask, i), at, size));
    }
    return value;
}

void store_masked(const Decoded &decoded, Machine &machine, const Word &mask, const Vector &value,
                  unsigned count) {
    Word address = address_of(decoded, machine);
    machine.observe_address(address, count * decoded.element);
    if (machine.is_audit && decoded.mask != NO_REGISTER && mask.unknown != 0) {
        /* An audit then looks up the real mask, so bytes beyond a secret length stay public. */
        machine.observe(Kind::Mask, mask.taint);
        throw Stop{Cause::UnknownSize};
    }
    for (unsigned i = 0; i < count; i++) {
        Word at = machine.placement.add(address, constant(i * decoded.element));
        store_if(machine, bit(mask, i), at, decoded.element, value.get(i, decoded.element));
    }
}

unsigned read_lanes(const Decoded &decoded, Machine &machine, const Operand &operand, Word *lanes) {
    if (operand.type == Operand::Memory) {
        return load_operand(decoded, machine, operand, lanes);
    }
    if (operand.type != Operand::Vector) {
        lanes[0] = read(decoded, machine, operand);
        return 1;
    }
    for (unsigned i = 0; i < operand.size / 8U; i++) {
        lanes[i] = machine.get(operand.slot + i);
    }
    return operand.size / 8;
}

const Word *lanes_of(const Decoded &decoded, Machine &machine, const Operand &operand, Room &room) {
    if (operand.type == Operand::Vector) {
        const Word *own = &machine.registers[operand.slot];
        Base bases = ABSOLUTE;
        for (unsigned i = 0; i < operand.size / 8U; i++) {
            bases |= machine.use_as_term(own[i]).base;
        }
        if (bases == ABSOLUTE && machine.path_secrets() == PUBLIC) {
            return own;
        }
    }
    Word *lanes = room.vector.lanes;
    to_numbers(machine, lanes, read_lanes(decoded, machine, operand, lanes));
    return lanes;
}

Vector read_vector(const Decoded &decoded, Machine &machine, const Operand &operand) {
    Vector value;
    read_lanes(decoded, machine, operand, value.lanes);
    return value;
}

Vector read_numbers(const Decoded &decoded, Machine &machine, const Operand &operand) {
    Vector value;
    to_numbers(machine, value.lanes, read_lanes(decoded, machine, operand, value.lanes));
    return value;
}

void write_vector(const Decoded &decoded, Machine &machine, const Vector &value,
                  const Vector *otherwise) {
    const Operand &target = decoded.operands[0];
    bool is_masked = decoded.mask != NO_REGISTER;
    if (target.type == Operand::Vector && !is_masked) {
        write_register(decoded, machine, value);
    } else if (target.type == Operand::Mask) {
        Word mask = machine.placement.number(value.lanes[0]);
        machine.registers[target.slot] = is_masked ? mask & read_mask(decoded, machine) : mask;
    } else if (target.type == Operand::General) {
        const Word &lane = value.lanes[0];
        write(decoded, machine, target, target.size == 8 ? lane : machine.placement.number(lane));
    } else if (!is_masked) {
        machine.store_words(address_of(decoded, machine), target.size, value.lanes);
    } else {
        Word mask = read_mask(decoded, machine);
        unsigned count = (target.size + 7) / 8;
        Vector result;
        std::copy_n(value.lanes, count, result.lanes);
        Vector old = decoded.zeroes || target.type == Operand::Memory ? Vector{}
                     : otherwise != nullptr                           ? *otherwise
                                            : read_vector(decoded, machine, target);
        if (decoded.element < 8) {
            to_numbers(machine, result.lanes, count);
            to_numbers(machine, old.lanes, count);
        }
        if (target.type == Operand::Memory) {
            store_masked(decoded, machine, mask, result, decoded.elements);
            return;
        }
        for (unsigned i = 0; i < decoded.elements; i++) {
            result.set(
                i, decoded.element,
                choose(bit(mask, i), result.get(i, decoded.element), old.get(i, decoded.element)));
        }
        write_register(decoded, machine, result);
    }
}

} // namespace x86
