/* The rule for instructions that have no better one. It says only which inputs the output depends
 * on. */
#include "x86_64/vector.h"

namespace x86 {
namespace {

/* Every output may depend on every input, on the mask, and on the destination's old value. If some
 * input lanes are public, some output lanes may be too, but this rule cannot tell which. So it
 * marks the output as unmodelled. */
void opaque(const Decoded &decoded, Machine &machine) {
    if (machine.is_concrete) { /* an audit's concrete machine needs the real value */
        throw Stop{Cause::UnknownInstruction};
    }
    bool is_vector = decoded.has(Operand::Vector) || decoded.has(Operand::Mask);
    Taint taint = read_mask(decoded, machine).taint;
    bool has_public_lane = false;
    for (unsigned i = 0; i < decoded.count; i++) {
        const Operand &operand = decoded.operands[i];
        bool may_stay =
            operand.type == Operand::Vector && (decoded.is_legacy || decoded.mask != NO_REGISTER);
        if (operand.is_read || may_stay) {
            Vector value = read_vector(decoded, machine, operand);
            for (unsigned lane = 0; lane < (operand.size + 7U) / 8; lane++) {
                taint |= value.lanes[lane].taint;
                has_public_lane |= (value.lanes[lane].taint & SECRET) == 0;
            }
        }
    }
    /* vcvtsh2si and its kin can do without a vector register. */
    bool may_be_floating =
        is_vector || std::string_view(decoded.mnemonic).find("cvt") != std::string_view::npos;
    taint |= may_be_floating ? machine.get(MXCSR_CONTROL).taint : PUBLIC;
    bool is_mixed = is_vector && has_public_lane && (!machine.is_audit || (taint & SECRET) != 0);
    Word output = function_of(is_mixed ? taint | UNMODELLED : taint);
    if (decoded.writes_flags) { /* Zydis leaves some out, as for vtestps */
        spoil_flags(machine, {CF, PF, ZF, SF, OF});
    }
    if (may_be_floating) {
        raise_exceptions(machine, truncate(output, 6));
    }
    const Operand &target = decoded.operands[0];
    if (target.type == Operand::Vector && target.is_written) {
        for (unsigned lane = 0; lane < (decoded.is_legacy ? 2 : LANES); lane++) {
            machine.registers[target.slot + lane] = lane < target.size / 8U ? output : constant(0);
        }
    } else if (target.is_written) {
        write(decoded, machine, target, output);
    }
}

} // namespace

Instruction::Rule opaque_rule(Decoded &decoded) {
    for (unsigned i = 1; i < decoded.count; i++) {
        if (decoded.operands[i].is_written) {
            return nullptr;
        }
    }
    /* How many bytes a masked access covers is not known without a rule. */
    bool is_masked_access = decoded.mask != NO_REGISTER && decoded.has(Operand::Memory);
    decoded.elements = 64;
    return is_masked_access || decoded.operands[0].type == Operand::Memory ? nullptr : rule<opaque>;
}

} // namespace x86
