/* The x87 unit, whose registers are also those of MMX.
 *
 * Only its control word is known. One taint stands for its registers, their tags and its status
 * word. Whatever goes into the unit adds to that taint, and whatever comes out has it. */
#include "x86_64/vector.h"

namespace x86 {
namespace {

constexpr u64 X87_EXCEPTION_MASKS = 0x3F, X87_CONTROL_BITS = 0x1F3F, X87_RESERVED_ONE = 0x40;

/* Returns the taint of the unit and of the instruction's other inputs. */
Taint x87_inputs(const Decoded &decoded, Machine &machine) {
    Taint taint = machine.get(X87_DATA).taint | machine.get(X87_CONTROL).taint;
    for (unsigned i = 0; i < decoded.count; i++) {
        if (decoded.operands[i].is_read) {
            for (const Word &lane : read_vector(decoded, machine, decoded.operands[i]).lanes) {
                taint |= lane.taint;
            }
        }
    }
    return taint;
}

void x87_outputs(const Decoded &decoded, Machine &machine, Taint taint) {
    if (decoded.count != 0 && decoded.operands[0].is_written) {
        Vector result;
        std::fill_n(result.lanes, LANES, function_of(taint));
        write_vector(decoded, machine, result);
    }
    machine.registers[X87_DATA] = function_of(taint);
}

void x87_operation(const Decoded &decoded, Machine &machine) {
    x87_outputs(decoded, machine, x87_inputs(decoded, machine));
}

void x87_division(const Decoded &decoded, Machine &machine) {
    Taint taint = x87_inputs(decoded, machine);
    machine.observe(Kind::Div, taint & ~NOT_COMPUTED);
    x87_outputs(decoded, machine, taint);
}

void x87_comparison(const Decoded &decoded, Machine &machine) {
    Taint taint = x87_inputs(decoded, machine);
    x87_outputs(decoded, machine, taint);
    machine.registers[CF] = machine.registers[PF] = machine.registers[ZF] = function_of(taint, 1);
    machine.registers[SF] = machine.registers[OF] = constant(0);
}

void x87_move_if(const Decoded &decoded, Machine &machine) {
    Taint condition = machine.get(CF).taint | machine.get(PF).taint | machine.get(ZF).taint;
    x87_outputs(decoded, machine, x87_inputs(decoded, machine) | condition);
}

void reset_x87(const Decoded &decoded, Machine &machine) {
    x87_operation(decoded, machine); /* the registers keep what they hold */
    machine.registers[X87_CONTROL] = constant(X87_DEFAULT_CONTROL);
}

void store_x87_control(const Decoded &decoded, Machine &machine) {
    write(decoded, machine, decoded.operands[0], machine.get(X87_CONTROL));
}

/* The control word is the first field of the environment. */
void store_x87_environment(const Decoded &decoded, Machine &machine) {
    Vector environment;
    std::fill_n(environment.lanes, LANES, function_of(x87_inputs(decoded, machine)));
    environment.set(0, 2, machine.get(X87_CONTROL));
    write_vector(decoded, machine, environment);
}

/* fldcw and fldenv. Stops unless every exception stays masked, since traps are not modelled. */
void load_x87_control(const Decoded &decoded, Machine &machine) {
    Word control = read_numbers(decoded, machine, decoded.operands[0]).lanes[0];
    control = (control & constant(X87_CONTROL_BITS)) | constant(X87_RESERVED_ONE);
    if (control.unknown != 0 || (control.bits & X87_EXCEPTION_MASKS) != X87_EXCEPTION_MASKS) {
        throw Stop{Cause::UnmodelledValue};
    }
    x87_operation(decoded, machine);
    machine.registers[X87_CONTROL] = control;
}

} // namespace

Instruction::Rule x87_rule(Decoded &decoded, std::string_view name) {
    if (decoded.has(Operand::Vector) || name.substr(0, 3) == "cvt") { /* these touch MXCSR */
        return nullptr;
    }
    if (name.substr(0, 5) == "fcmov") {
        return rule<x87_move_if>;
    }
    Instruction::Rule special = find_rule(
        name, {
                  {"fdiv fdivp fdivr fdivrp fidiv fidivr fsqrt fprem fprem1", rule<x87_division>},
                  /* These take as many steps as their operands need, as a division does. */
                  {"f2xm1 fyl2x fyl2xp1 fsin fcos fsincos fptan fpatan fscale fbld fbstp",
                   rule<x87_division>},
                  {"fcomi fcomip fucomi fucomip", rule<x87_comparison>},
                  {"fninit", rule<reset_x87>},
                  {"fnstcw", rule<store_x87_control>},
                  {"fnstenv", rule<store_x87_environment>},
                  {"fldcw fldenv", rule<load_x87_control>},
              });
    return special != nullptr ? special : rule<x87_operation>;
}

} // namespace x86
