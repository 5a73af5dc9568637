#include "confirm/sight.h"

#include "aarch64/access.h"

/* Only a load or a store with a register as its offset has a second register to steer it. */
void see_addresses(const Instruction &instruction, Machine &machine, Sights &sights) {
    using namespace aarch64;
    const auto &it = static_cast<const Decoded &>(instruction);
    bool is_transfer = it.steering[0] != ZERO;
    Word address = machine.get(is_transfer ? it.steering[0] : it.d);
    if (is_transfer && (it.has_immediate || it.steering[1] != ZERO)) {
        address = Access(it, machine, address).at(0);
    }
    bool is_whole = is_transfer && (it.name[0] == 'l' || it.name[0] == 's');
    sights.push_back({Sight::Address, {address.bits, is_whole ? it.size - 1 : 0}});
}

void see_division(const Instruction &instruction, Machine &machine, Sights &sights) {
    using namespace aarch64;
    const auto &it = static_cast<const Decoded &>(instruction);
    if (it.name[0] != 'f') {
        auto value = [&](unsigned slot) { return machine.get(slot).bits & low_mask(it.width); };
        sights.push_back({Sight::Division, {value(it.n), value(it.m)}});
        return;
    }
    for (const Source &source : it.sources) {
        for (unsigned i = 0; source.size != 0 && i < it.count; i++) {
            Word lane = machine.get(source.starts[i] / 8);
            u64 bits = field(lane, source.starts[i] % 8 * 8, 8 * source.size).bits;
            sights.push_back({Sight::Operand, {bits}});
        }
    }
}

/* The only mask site on AArch64 is a compare-and-swap, which reveals whether it stores. Nothing is
 * recorded for it, so it is never confirmed. */
void see_mask(const Instruction &, Machine &, Sights &) {}
