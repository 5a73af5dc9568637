#include "x86_64/x86.h"

namespace x86 {

/* See Go's cmd/compile/abi-internal.md. A caller leaves room for its callee to spill arguments. */
const Convention &GoFrontEnd::convention() const {
    static const Convention internal = {RSP,
                                        RAX,
                                        FrontEnd::convention().modes,
                                        {RAX, RBX, RCX, RDI, RSI, R8, R9, R10, R11},
                                        {RBP, R14},
                                        8,
                                        72};
    return internal;
}

void GoFrontEnd::reset(Machine &machine) const {
    FrontEnd::reset(machine);
    machine.registers[R14] = constant(goroutine_);
}

void GoFrontEnd::clobber(Machine &machine) const {
    constexpr unsigned X15 = VECTORS + 15 * LANES; /* always zero */
    FrontEnd::clobber(machine);
    for (unsigned slot : {RBX, R12, R13, R15}) {
        machine.registers[slot] = anything(UNINITIALISED);
    }
    machine.registers[X15] = machine.registers[X15 + 1] = constant(0);
}

} // namespace x86
