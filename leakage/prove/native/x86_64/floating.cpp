/* Floating point in vector registers. An element is worked out if its inputs are known. Otherwise
 * its rule says only which inputs it depends on. */
#include "x86_64/floats.h"
#include "x86_64/vector.h"

namespace x86 {
namespace {

/* Works out the elements of one instruction, and collects the exceptions that they raise. */
class FloatUnit {
  public:
    FloatUnit(const Decoded &decoded, const Word &control) : decoded_(decoded), control_(control) {}

    Word compute(const Word &a, const Word &b, const Word &c, unsigned index, const Word &enabled) {
        Taint taint = a.taint | b.taint | c.taint | control_.taint;
        bool is_known = (a.unknown | b.unknown | c.unknown | control_.unknown) == 0;
        if (!is_known || enabled.unknown != 0 || !floats::are_available()) {
            lost_ = function_of(lost_.taint | taint | enabled.taint, 6);
            return function_of(taint, 8 * decoded_.element);
        }
        if (!mode_) {
            mode_.emplace(control());
        }
        u64 result =
            decoded_.floating.operation({a.bits, b.bits, c.bits, decoded_.source_element,
                                         decoded_.element, unsigned(decoded_.immediate), index});
        return truncate(constant(result), 8 * decoded_.element);
    }

    Word raised() const {
        return (constant(mode_ ? mode_->raised() : 0) | lost_) &
               constant(decoded_.floating.exceptions);
    }

  private:
    u32 control() const {
        std::optional<u8> rounding = decoded_.floating.rounding;
        return u32((rounding ? with_field(control_, floats::ROUNDING_SHIFT, 2, constant(*rounding))
                             : control_)
                       .bits);
    }

    const Decoded &decoded_;
    Word control_, lost_;
    std::optional<floats::Mode> mode_;
};

void write_floats(const Decoded &decoded, Machine &machine, Vector &result) {
    if (decoded.writes_flags) {
        machine.registers[CF] = bit(result.lanes[0], 0);
        machine.registers[PF] = bit(result.lanes[0], 1);
        machine.registers[ZF] = bit(result.lanes[0], 2);
        machine.registers[SF] = machine.registers[OF] = constant(0);
        return;
    }
    if (decoded.operands[0].type == Operand::Mask) {
        result.lanes[0] = signs(result, decoded.element, decoded.elements);
    }
    write_vector(decoded, machine, result);
}

/* A scalar instruction computes only the lowest element. It copies the others from the first of
 * three sources, or else from the operand before the last. */
void compute_floats(const Decoded &decoded, Machine &machine) {
    const Decoded::Floating &floating = decoded.floating;
    Room rooms[3];
    const Word *lanes[3] = {NO_LANES, NO_LANES, NO_LANES};
    for (unsigned place = 0; place < decoded.sources; place++) {
        lanes[floating.roles[place]] =
            lanes_of(decoded, machine, decoded.from_last(place), rooms[place]);
    }
    bool merges =
        floating.is_scalar && decoded.operands[0].type == Operand::Vector && !decoded.writes_flags;
    Vector result =
        merges ? read_numbers(decoded, machine, decoded.from_last(decoded.sources == 3 ? 2 : 1))
               : Vector{};
    Word mask = read_mask(decoded, machine);
    FloatUnit unit(decoded, machine.get(MXCSR_CONTROL));
    Taint all = mask.taint;
    for (unsigned i = 0, size = decoded.source_element; i < decoded.elements; i++) {
        Word a = element_at(lanes[0], i, size), b = element_at(lanes[1], i, size),
             c = element_at(lanes[2], i, size);
        all |= a.taint | b.taint | c.taint;
        if (!bit(mask, i).is(0)) {
            result.set(i, decoded.element, unit.compute(a, b, c, i, bit(mask, i)));
        }
    }
    if (floating.operation == floats::divide || floating.operation == floats::square_root) {
        machine.observe(Kind::Div, all & ~NOT_COMPUTED);
    }
    write_floats(decoded, machine, result);
    raise_exceptions(machine, unit.raised());
}

void store_mxcsr(const Decoded &decoded, Machine &machine) {
    write(decoded, machine, decoded.operands[0],
          machine.get(MXCSR_CONTROL) | machine.get(MXCSR_STATUS));
}

/* Stops unless the control bits are known and mask every exception, since traps are not
 * modelled. */
void load_mxcsr(const Decoded &decoded, Machine &machine) {
    Word value = read(decoded, machine, decoded.operands[0]);
    Word control = value & constant(~MXCSR_STATUS_BITS);
    if (control.unknown != 0 || (control.bits & MXCSR_EXCEPTION_MASKS) != MXCSR_EXCEPTION_MASKS) {
        throw Stop{Cause::UnmodelledValue};
    }
    machine.registers[MXCSR_CONTROL] = control;
    machine.registers[MXCSR_STATUS] = value & constant(MXCSR_STATUS_BITS);
}

/* What a part of a mnemonic, such as pd or udq, says of an operand's elements. */
struct Format {
    enum { None, Float, Signed, Unsigned } kind = None;
    u8 size = 0;
    bool is_scalar = false;
};

Format format_of(std::string_view letters, const Operand &operand) {
    if (is_among(letters, "ps pd ss sd")) {
        return {Format::Float, u8(letters[1] == 's' ? 4 : 8), letters[0] == 's'};
    }
    if (is_among(letters, "si usi")) {
        return {letters[0] == 'u' ? Format::Unsigned : Format::Signed, operand.size, true};
    }
    if (is_among(letters, "dq udq qq uqq")) {
        return {letters[0] == 'u' ? Format::Unsigned : Format::Signed,
                size_of(letters[letters.size() - 2]), false};
    }
    return {};
}

Instruction::Rule with_formats(Decoded &decoded, const Format &from, const Format &to) {
    if (from.kind == Format::None || to.kind == Format::None ||
        decoded.floating.operation == nullptr) {
        return nullptr;
    }
    decoded.source_element = from.size;
    decoded.element = to.size;
    decoded.elements = to.is_scalar ? 1 : decoded.length / std::max(from.size, to.size);
    decoded.floating.is_scalar = to.is_scalar;
    decoded.masks_source = true;
    return rule<compute_floats>;
}

/* Takes a name without its cvt, such as tpd2udq. */
Instruction::Rule conversion_rule(Decoded &decoded, std::string_view name) {
    if (name[0] == 't') {
        decoded.floating.rounding = floats::TOWARDS_ZERO;
        name.remove_prefix(1);
    }
    Format from = format_of(name.substr(0, name.find('2')), decoded.from_last(0));
    Format to = format_of(name.substr(name.find('2') + 1), decoded.operands[0]);
    decoded.sources = 1;
    decoded.floating.operation = from.kind == Format::Signed     ? floats::from_signed
                                 : from.kind == Format::Unsigned ? floats::from_unsigned
                                 : to.kind == Format::Signed     ? floats::to_signed
                                 : to.kind == Format::Unsigned   ? floats::to_unsigned
                                                                 : floats::resize;
    return with_formats(decoded, from, to);
}

/* The digits of a name such as fmadd231 are the operands that it multiplies and adds. */
void describe_roles(Decoded &decoded, std::string_view digits) {
    for (u8 role = 0; role < 3; role++) {
        decoded.floating.roles['3' - digits[role]] = role;
    }
}

/* The immediate may override the rounding and silence the inexact exception. */
void describe_rounding(Decoded &decoded, bool has_scale) {
    constexpr u64 BY_MXCSR = 4, IS_SILENT = 8;
    if ((decoded.immediate & BY_MXCSR) == 0) {
        decoded.floating.rounding = decoded.immediate & 3;
    }
    decoded.floating.exceptions &=
        floats::INVALID | ((decoded.immediate & IS_SILENT) != 0 ? 0 : floats::INEXACT);
    decoded.immediate &= has_scale ? 0xF0 : 0;
}

struct FloatOperation {
    std::string_view stems;
    u8 sources;
    floats::Operation operation;
};

constexpr FloatOperation FLOAT_OPERATIONS[] = {
    {"add", 2, floats::add},
    {"sub", 2, floats::subtract},
    {"addsub", 2, floats::subtract_or_add},
    {"mul", 2, floats::multiply},
    {"div", 2, floats::divide},
    {"min", 2, floats::minimum},
    {"max", 2, floats::maximum},
    {"sqrt", 1, floats::square_root},
    {"round rndscale", 1, floats::round},
    {"cmp", 2, floats::compare},
    {"fpclass", 1, floats::classify},
    {"comi", 2, floats::order},
    {"ucomi", 2, floats::order_quietly},
    {"fmadd132 fmadd213 fmadd231", 3, floats::fmadd},
    {"fmsub132 fmsub213 fmsub231", 3, floats::fmsub},
    {"fnmadd132 fnmadd213 fnmadd231", 3, floats::fnmadd},
    {"fnmsub132 fnmsub213 fnmsub231", 3, floats::fnmsub},
    {"fmaddsub132 fmaddsub213 fmaddsub231", 3, floats::fmaddsub},
    {"fmsubadd132 fmsubadd213 fmsubadd231", 3, floats::fmsubadd},
};

} // namespace

/* The old status bits are not an operand, so a secret in them does not count as read. */
void raise_exceptions(Machine &machine, const Word &exceptions) {
    Word &status = machine.registers[MXCSR_STATUS];
    machine.echo_used[status.echo] = true;
    status = status | machine.with_path_secrets(exceptions);
}

Instruction::Rule floating_rule(Decoded &decoded, std::string_view name) {
    if (name.substr(0, 3) == "cvt") {
        return conversion_rule(decoded, name.substr(3));
    }
    if (!(decoded.has(Operand::Vector) || decoded.has(Operand::Mask)) || name.size() < 5) {
        return find_rule(name, {{"stmxcsr", rule<store_mxcsr>}, {"ldmxcsr", rule<load_mxcsr>}});
    }
    std::string_view stem = name.substr(0, name.size() - 2);
    for (const FloatOperation &candidate : FLOAT_OPERATIONS) {
        if (is_among(stem, candidate.stems)) {
            decoded.sources = candidate.sources;
            decoded.floating.operation = candidate.operation;
        }
    }
    if (decoded.sources == 3) {
        describe_roles(decoded, stem.substr(stem.size() - 3));
    } else if (decoded.floating.operation == floats::round) {
        describe_rounding(decoded, stem == "rndscale");
    } else if (stem == "cmp" && decoded.is_legacy) {
        decoded.immediate &= 7;
    }
    Format format = format_of(name.substr(stem.size()), decoded.operands[0]);
    return with_formats(decoded, format, format);
}

} // namespace x86
