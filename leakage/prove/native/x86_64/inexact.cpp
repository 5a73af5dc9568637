/* Instructions whose results are not worked out: floating point, and whatever has no better rule.
 * Their rules say only which inputs each output depends on. */
#include "x86_64/vector.h"

namespace x86 {
namespace {

/* Any of them may set the status bits of MXCSR, which decoders do not list. */
void raise_exceptions(Machine &machine, Taint taint) {
    Word &status = machine.registers[MXCSR_STATUS];
    machine.echo_used[status.echo] = true;
    status = function_of(status.taint | taint, 6);
}

/* The taint of each lane of the last `sources` operands. */
std::array<Taint, LANES> lane_taints(const Decoded &decoded, Machine &machine, unsigned sources) {
    std::array<Taint, LANES> taints{};
    for (unsigned place = 0; place < sources; place++) {
        const Operand &source = decoded.from_last(place);
        if (source.type == Operand::Vector) {
            for (unsigned i = 0; i < source.size / 8U; i++) {
                taints[i] |= machine.get(source.slot + i).taint;
            }
            continue;
        }
        Vector value = read_vector(decoded, machine, source);
        for (unsigned i = 0; i < LANES; i++) {
            taints[i] |= value.lanes[i].taint;
        }
    }
    return taints;
}

Taint low_taint(const Decoded &decoded, Machine &machine, unsigned sources) {
    return lane_taints(decoded, machine, sources)[0];
}

template <unsigned sources, bool divides = false>
void packed(const Decoded &decoded, Machine &machine) {
    std::array<Taint, LANES> taints = lane_taints(decoded, machine, sources);
    Vector result;
    Taint all = read_mask(decoded, machine).taint;
    for (unsigned i = 0; i < decoded.operands[0].size / 8U; i++) {
        result.lanes[i] = function_of(taints[i]);
        all |= taints[i];
    }
    if (divides) {
        machine.observe(Kind::Div, all & ~NOT_COMPUTED);
    }
    raise_exceptions(machine, all);
    write_vector(decoded, machine, result);
}

/* The other elements come from the first of three sources, or else from the one before the last. */
template <unsigned sources, bool divides = false>
void scalar(const Decoded &decoded, Machine &machine) {
    Taint taint = low_taint(decoded, machine, sources);
    Vector result = read_numbers(decoded, machine, decoded.from_last(sources == 3 ? 2 : 1));
    result.set(0, decoded.element, function_of(taint));
    taint |= read_mask(decoded, machine).taint;
    if (divides) {
        machine.observe(Kind::Div, taint & ~NOT_COMPUTED);
    }
    raise_exceptions(machine, taint);
    write_vector(decoded, machine, result);
}

void to_integer(const Decoded &decoded, Machine &machine) {
    Taint taint = low_taint(decoded, machine, 1);
    raise_exceptions(machine, taint);
    write(decoded, machine, decoded.operands[0], function_of(taint));
}

void compare(const Decoded &decoded, Machine &machine) {
    Taint taint = low_taint(decoded, machine, 2);
    raise_exceptions(machine, taint);
    machine.registers[CF] = machine.registers[PF] = machine.registers[ZF] = function_of(taint, 1);
    machine.registers[SF] = machine.registers[OF] = constant(0);
}

void store_mxcsr(const Decoded &decoded, Machine &machine) {
    write(decoded, machine, decoded.operands[0],
          machine.get(MXCSR_CONTROL) | machine.get(MXCSR_STATUS));
}

/* The control bits stay known, so no rule depends on them, and no exception becomes a trap. */
void load_mxcsr(const Decoded &decoded, Machine &machine) {
    Word value = read(decoded, machine, decoded.operands[0]);
    Word control = value & constant(~MXCSR_STATUS_BITS);
    if (control.unknown != 0 || (control.bits & MXCSR_EXCEPTION_MASKS) != MXCSR_EXCEPTION_MASKS) {
        throw Stop{Cause::UnmodelledValue};
    }
    machine.registers[MXCSR_CONTROL] = control;
    machine.registers[MXCSR_STATUS] = value & constant(MXCSR_STATUS_BITS);
}

template <unsigned first_lane> void zero_vectors(const Decoded &, Machine &machine) {
    for (unsigned vector = 0; vector < 16; vector++) {
        for (unsigned lane = first_lane; lane < LANES; lane++) {
            machine.registers[VECTORS + LANES * vector + lane] = constant(0);
        }
    }
}

/* Every output may depend on every input, on the mask, and on the destination's old value. If
 * secret and public lanes go in, the outputs that are public cannot be told from the others. */
void opaque(const Decoded &decoded, Machine &machine) {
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
    Word output = function_of(is_vector && has_public_lane ? taint | UNMODELLED : taint);
    if (decoded.writes_flags) { /* Zydis leaves some out, as for vtestps */
        spoil_flags(machine, {CF, PF, ZF, SF, OF});
    }
    /* vcvtsh2si and its kin can do without a vector register. */
    if (is_vector || std::string_view(decoded.mnemonic).find("cvt") != std::string_view::npos) {
        raise_exceptions(machine, output.taint);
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

Instruction::Rule floating_rule(Decoded &decoded, std::string_view name) {
    if (!decoded.has(Operand::Vector) || name.size() < 5) {
        return find_rule(
            name,
            {
                {"stmxcsr", rule<store_mxcsr>},
                {"ldmxcsr", rule<load_mxcsr>},
                {"zeroupper", rule<zero_vectors<2>>},
                {"zeroall", rule<zero_vectors<0>>},
                {"cvtsd2si cvttsd2si cvtss2si cvttss2si cvtsd2usi cvttsd2usi cvtss2usi cvttss2usi",
                 rule<to_integer>},
            });
    }
    std::string_view stem = name.substr(0, name.size() - 2), form = name.substr(stem.size());
    bool is_scalar = is_among(form, "ss sd"), is_packed = is_among(form, "ps pd");
    decoded.element = element_of(name);
    decoded.elements = is_scalar ? 1 : decoded.operands[0].size / decoded.element;
    if (decoded.operands[0].type == Operand::General) {
        return name.substr(0, 3) == "cvt" ? rule<to_integer> : nullptr;
    }
    if (is_among(name, "cvtqq2pd cvtuqq2pd cvtpd2qq cvtpd2uqq cvttpd2qq cvttpd2uqq")) {
        return rule<packed<1>>;
    }
    if (decoded.operands[0].type != Operand::Vector || !(is_scalar || is_packed)) {
        return nullptr;
    }
    decoded.masks_source = is_packed;
    if (is_among(stem.substr(0, stem.size() - 3), "fmadd fmsub fnmadd fnmsub")) {
        return is_scalar ? rule<scalar<3>> : rule<packed<3>>;
    }
    if (is_scalar) {
        return find_rule(stem, {
                                   {"add sub mul min max cmp", rule<scalar<2>>},
                                   {"round rndscale cvtsi2 cvtusi2 cvtss2 cvtsd2", rule<scalar<1>>},
                                   {"div", rule<scalar<2, true>>},
                                   {"sqrt", rule<scalar<1, true>>},
                                   {"comi ucomi", rule<compare>},
                               });
    }
    return find_rule(stem, {
                               {"add sub mul min max cmp", rule<packed<2>>},
                               {"round rndscale", rule<packed<1>>},
                               {"div", rule<packed<2, true>>},
                               {"sqrt", rule<packed<1, true>>},
                           });
}

} // namespace x86
