#include "confirm/sight.h"

#include "x86_64/vector.h"

#include <algorithm>

void see_addresses(const Instruction &instruction, Machine &machine, Sights &sights) {
    using namespace x86;
    const auto &decoded = static_cast<const Decoded &>(instruction);
    auto see = [&](const Word &address) { sights.push_back({Sight::Address, {address.bits}}); };
    std::string_view name = decoded.mnemonic;
    if (name == "xlat") {
        see(machine.get(RBX) + truncate(machine.get(RAX), 8));
    } else if (!decoded.has(Operand::Memory)) { /* a string instruction, or one of the stack's */
        for (unsigned slot : decoded.steering) {
            if (slot != NO_REGISTER && slot != RCX) {
                see(machine.get(slot));
            }
        }
    } else if (decoded.index >= VECTORS) {
        unsigned size = decoded.source_element;
        for (unsigned i = 0; i < decoded.elements; i++) {
            Word index = element_at(&machine.registers[decoded.index], i, size);
            see(indexed_address(decoded, machine, constant(as_signed(index.bits, 8 * size))));
        }
    } else if (is_among(name, "bt bts btr btc") && decoded.operands[1].type == Operand::General) {
        const Operand &position = decoded.operands[1];
        i64 bits = as_signed(read(decoded, machine, position).bits, position.width());
        see(address_of(decoded, machine) + constant(bits >> 3 & -i64{position.size}));
    } else {
        auto is_memory = [](const Operand &operand) { return operand.type == Operand::Memory; };
        u64 size = std::find_if(decoded.operands.begin(), decoded.operands.end(), is_memory)->size;
        bool is_whole = size > 0 && decoded.mask == NO_REGISTER && name.find("mask") == name.npos &&
                        name.find("prefetch") == name.npos && name.find("cl") != 0;
        sights.push_back(
            {Sight::Address, {address_of(decoded, machine).bits, is_whole ? size - 1 : 0}});
    }
}

/* An x87 division gives no sight, since the machine does not know the x87 registers. */
void see_division(const Instruction &instruction, Machine &machine, Sights &sights) {
    using namespace x86;
    const auto &decoded = static_cast<const Decoded &>(instruction);
    if (is_among(decoded.mnemonic, "div idiv")) {
        unsigned width = decoded.operands[0].width();
        u64 low = machine.get(RAX).bits, high = width == 8 ? low >> 8 : machine.get(RDX).bits;
        u128 dividend = u128{high & low_mask(width)} << width | (low & low_mask(width));
        u64 divisor = read(decoded, machine, decoded.operands[0]).bits;
        sights.push_back({Sight::Division, {u64(dividend), divisor, u64(dividend >> 64)}});
        return;
    }
    for (unsigned place = 0; place < decoded.sources; place++) {
        Room room;
        const Word *lanes = lanes_of(decoded, machine, decoded.from_last(place), room);
        for (unsigned i = 0; i < decoded.elements; i++) {
            sights.push_back({Sight::Operand, {element_at(lanes, i, decoded.source_element).bits}});
        }
    }
}

/* Without AVX-512's mask registers, a mask consists of the sign bits of a vector operand. */
void see_mask(const Instruction &instruction, Machine &machine, Sights &sights) {
    using namespace x86;
    const auto &decoded = static_cast<const Decoded &>(instruction);
    std::string_view name = decoded.mnemonic;
    if (decoded.mask != NO_REGISTER) {
        sights.push_back({Sight::Mask, {read_mask(decoded, machine).bits}});
    } else if (bool gathers = name.find("gather") != name.npos;
               gathers || name.find("maskmov") != name.npos) {
        Vector mask = read_numbers(decoded, machine, decoded.operands[gathers ? 2 : 1]);
        unsigned count = gathers ? decoded.elements : decoded.operands[1].size / decoded.element;
        sights.push_back({Sight::Mask, {signs(mask, decoded.element, count).bits}});
    }
}
