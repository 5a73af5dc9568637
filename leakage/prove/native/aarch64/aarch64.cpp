#include "aarch64/aarch64.h"

#include <algorithm>
#include <stdexcept>

namespace aarch64 {

/* Of v8 to v15, a function preserves only the low halves. */
const Convention &FrontEnd::convention() const {
    static const Convention aapcs64 = [] {
        Convention slots = {SP, X0, {FPCR}, {0, 1, 2, 3, 4, 5, 6, 7}, {}, 16};
        slots.address_width = 48;
        for (unsigned slot = X19; slot < LR; slot++) {
            slots.preserved.push_back(slot);
        }
        for (unsigned number = 8; number < 16; number++) {
            slots.preserved.push_back(vector_slot(number));
        }
        return slots;
    }();
    return aapcs64;
}

void FrontEnd::reset(Machine &machine) const {
    clobber(machine);
    for (unsigned slot : convention().preserved) {
        machine.registers[slot] = anything(UNINITIALISED);
    }
    machine.registers[ZERO] = machine.registers[FPCR] = constant(0);
    machine.registers[FPSR] = partly(0, FPSR_BITS, UNINITIALISED);
    machine.registers[DIT] = partly(0, DIT_BIT, PUBLIC);
}

/* The link register keeps its value, since `leave` needs it. */
void FrontEnd::clobber(Machine &machine) const {
    Word *registers = machine.registers.data();
    std::fill(registers + X0, registers + X19, anything(UNINITIALISED));
    std::fill(registers + NF, registers + VF + 1, anything(UNINITIALISED, 1));
    registers[EXCLUSIVE] = constant(0);
    for (unsigned number = 0; number < 32; number++) {
        unsigned kept = number >= 8 && number < 16 ? 1 : 0;
        std::fill_n(registers + vector_slot(number) + kept, LANES - kept, anything(UNINITIALISED));
    }
}

/* memcpy does not use v8 to v15, since it would have to save them. */
bool FrontEnd::is_used_for_copying(unsigned slot) const {
    return slot < X19 || (slot >= NF && slot <= VF) || (slot >= VECTORS && slot < vector_slot(8)) ||
           slot >= vector_slot(16);
}

std::string FrontEnd::name_of(unsigned slot) const {
    if (slot <= LR) {
        return "x" + std::to_string(slot);
    }
    if (slot >= VECTORS) {
        return "v" + std::to_string((slot - VECTORS) / LANES);
    }
    return slot >= NF && slot <= VF ? "flags" : slot == FPSR ? "fpsr" : "system registers";
}

void FrontEnd::enter(Machine &machine, u64 return_address) const {
    machine.registers[LR] = constant(return_address);
}

void FrontEnd::leave(Machine &machine) const {
    machine.outcome = machine.get(LR);
}

} // namespace aarch64

std::unique_ptr<FrontEnd> make_front_end(const Request &request) {
    auto setting = [&](const std::string &name) {
        auto found = request.settings.find(name);
        if (found == request.settings.end()) {
            throw std::runtime_error("The request lacks " + name + ".");
        }
        return found->second.at(0);
    };
    if (request.go) {
        throw std::runtime_error("Go's calling convention is known only for x86-64.");
    }
    return std::make_unique<aarch64::FrontEnd>(
        aarch64::Cpu{setting("thread-pointer"), setting("dczid")});
}
