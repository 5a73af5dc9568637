/* Addition, subtraction, multiplication and division in general registers. */
#include "x86_64/decoded.h"

namespace x86 {
namespace {

enum class Sign { Plus, Minus };

/* Returns a ± (b + carry) and sets all flags. */
template <Sign sign>
HOT Word sum_of_numbers(Machine &machine, const Word &a, const Word &b, const Word &carry,
                        unsigned width) {
    constexpr bool subtracts = sign == Sign::Minus;
    Word addend = subtracts ? truncate(~b, width) : b;
    Sum sum = add_with_carry(a, addend, subtracts ? !carry : carry, width);
    machine.registers[CF] = subtracts ? !sum.carry : sum.carry;
    machine.registers[OF] = bit((a ^ sum.value) & (addend ^ sum.value), width - 1);
    set_result_flags(machine, sum.value, width);
    if (subtracts && carry.is(0) && (a ^ b).bits != 0) {
        machine.registers[ZF] = constant(0);
    }
    return sum.value;
}

template <Sign sign>
Word sum_of_pointers(Machine &machine, Word a, Word b, const Word &carry, Order order) {
    constexpr bool subtracts = sign == Sign::Minus;
    Placement &placement = machine.placement;
    Word whole = placement.add(b, carry);
    Word result = subtracts ? placement.subtract(a, whole) : placement.add(a, whole);
    if (placement.stand_in(a, b, subtracts) || placement.stand_in_apart(a, b, order)) {
        sum_of_numbers<sign>(machine, a, b, carry, 64);
        machine.registers[PF] = anything(a.taint | b.taint | carry.taint, 1);
        return result;
    }
    sum_of_numbers<sign>(machine, placement.number(a), placement.number(b), carry, 64);
    if (result.base == ABSOLUTE) {
        set_result_flags(machine, result, 64);
    } else if (subtracts && carry.is(0) && placement.surely_differ(a, b)) {
        machine.registers[ZF] = constant(0);
    }
    return result;
}

template <Sign sign>
HOT Word sum(Machine &machine, const Word &a, const Word &b, const Word &carry, unsigned width,
             Order order = Order::Ignored) {
    if ((a.base | b.base) != ABSOLUTE) {
        return sum_of_pointers<sign>(machine, a, b, carry, order);
    }
    if ((a.unknown | b.unknown | carry.unknown) == 0) { /* the same, specialised by the compiler */
        return sum_of_numbers<sign>(machine, constant(a.bits), constant(b.bits),
                                    constant(carry.bits), width);
    }
    return sum_of_numbers<sign>(machine, a, b, carry, width);
}

template <Sign sign, bool uses_carry, bool keeps_result>
void add_or_subtract(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0], &source = decoded.operands[1];
    bool is_twice = target.is_same_register(source);
    bool cancels = sign == Sign::Minus && is_twice; /* whatever the register holds */
    Word a = cancels ? constant(0) : read_term(decoded, machine, target);
    Word b = cancels ? constant(0) : read_term(decoded, machine, source);
    Word carry = uses_carry ? machine.get(CF) : constant(0);
    Word result = sum<sign>(machine, a, b, carry, target.width(), decoded.order);
    if (sign == Sign::Plus && is_twice && a.base == ABSOLUTE) {
        result = truncate(shift_left(a, 1) | carry, target.width());
    }
    if (keeps_result) {
        write(decoded, machine, target, labelled(machine, result));
    } else {
        Registers &flags = machine.registers;
        label_if_at_most(a, b, target.width(), {&flags[CF], &flags[ZF], &flags[SF], &flags[OF]});
    }
}

template <Sign sign> void step(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    Word value = read_term(decoded, machine, target);
    Word carry = machine.registers[CF];
    write(decoded, machine, target,
          sum<sign>(machine, value, constant(1), constant(0), target.width()));
    machine.registers[CF] = carry;
}

void negate(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    Word value = read(decoded, machine, target);
    write(decoded, machine, target,
          sum<Sign::Minus>(machine, constant(0), value, constant(0), target.width()));
}

/* adcx and adox. */
template <Slot flag> void add_through(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    Word a = read_number(decoded, machine, target);
    Word b = read_number(decoded, machine, decoded.operands[1]);
    Sum result = add_with_carry(a, b, machine.get(flag), target.width());
    machine.registers[flag] = result.carry;
    write(decoded, machine, target, result.value);
}

void exchange_and_add(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0], &source = decoded.operands[1];
    Word a = read(decoded, machine, target);
    Word b = read(decoded, machine, source);
    write(decoded, machine, target, sum<Sign::Plus>(machine, a, b, constant(0), target.width()));
    if (!target.is_same_register(source)) {
        write(decoded, machine, source, a);
    }
}

void compare_and_exchange(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0], &accumulator = decoded.operands[2];
    Word found = read(decoded, machine, target);
    Word replacement = read(decoded, machine, decoded.operands[1]);
    Word expected = read(decoded, machine, accumulator);
    Word untouched = machine.get(RAX);
    sum<Sign::Minus>(machine, expected, found, constant(0), target.width());
    Word matches = machine.get(ZF);
    write(decoded, machine, target, choose(matches, replacement, found));
    write(decoded, machine, accumulator, found);
    machine.registers[RAX] = choose(matches, untouched, machine.registers[RAX]);
}

/* cmpxchg8b and cmpxchg16b, whose halves are in rax and rdx, and in rbx and rcx. */
void compare_and_exchange_pair(const Decoded &decoded, Machine &machine) {
    constexpr Slot expected[] = {RAX, RDX}, replacement[] = {RBX, RCX};
    Placement &placement = machine.placement;
    u8 size = decoded.operands[0].size / 2;
    auto half = [&](Slot slot) {
        return read(decoded, machine, {Operand::General, size, 0, true, false, slot});
    };
    Word start = address_of(decoded, machine);
    machine.observe_address(start, 2 * u64{size});
    Word at[2], found[2], stored[2], kept[2], matches = constant(1);
    for (unsigned i = 0; i < 2; i++) {
        at[i] = placement.add(start, constant(u64{i} * size));
        found[i] = machine.load(at[i], size);
        stored[i] = half(replacement[i]);
        kept[i] = machine.get(expected[i]);
        matches =
            matches & is_zero(placement.number(placement.subtract(found[i], half(expected[i]))));
    }
    for (unsigned i = 0; i < 2; i++) {
        machine.store(at[i], size, choose(matches, stored[i], found[i]));
        machine.registers[expected[i]] = choose(matches, kept[i], found[i]);
    }
    machine.registers[ZF] = matches;
}

template <bool value> void set_carry(const Decoded &, Machine &machine) {
    machine.registers[CF] = constant(value);
}

void complement_carry(const Decoded &, Machine &machine) {
    machine.registers[CF] = !machine.get(CF);
}

/* These two return the accumulator's halves for an operand of that size: al and ah for a byte, and
 * otherwise rax and rdx. */
Operand low_half(u8 size) {
    return {Operand::General, size, 0, true, true, RAX};
}

Operand high_half(u8 size) {
    return {Operand::General, size, u8(size == 1 ? 8 : 0), true, true, size == 1 ? RAX : RDX};
}

/* `expected` is what the high half would be if the product fitted in the low one. */
void set_product_flags(Machine &machine, const Word &high, const Word &expected) {
    machine.registers[CF] = machine.registers[OF] = !is_zero(high ^ expected);
    spoil_flags(machine, {PF, ZF, SF});
}

Word sign_of(const Word &value, unsigned width) {
    return truncate(sign_extend(bit(value, width - 1), 1), width);
}

template <bool is_signed> void multiply_wide(const Decoded &decoded, Machine &machine) {
    const Operand &source = decoded.operands[0];
    unsigned width = source.width();
    Word a = read_number(decoded, machine, source);
    Word b = read_number(decoded, machine, low_half(source.size));
    Word low = truncate(a * b, width);
    Word high = is_signed ? signed_product_high(a, b, width) : product_high(a, b, width);
    set_product_flags(machine, high, is_signed ? sign_of(low, width) : constant(0));
    write(decoded, machine, low_half(source.size), low);
    write(decoded, machine, high_half(source.size), high);
}

void multiply_narrow(const Decoded &decoded, Machine &machine) {
    unsigned width = decoded.operands[0].width();
    Word a = read_number(decoded, machine, decoded.from_last(1));
    Word b = read_number(decoded, machine, decoded.from_last(0));
    Word low = truncate(a * b, width);
    set_product_flags(machine, signed_product_high(a, b, width), sign_of(low, width));
    write(decoded, machine, decoded.operands[0], low);
}

void multiply_without_flags(const Decoded &decoded, Machine &machine) {
    Word a = read_number(decoded, machine, decoded.operands[2]);
    Word b = read_number(decoded, machine, decoded.operands[3]);
    write(decoded, machine, decoded.operands[1], a * b);
    write(decoded, machine, decoded.operands[0], product_high(a, b, decoded.operands[0].width()));
}

/* Returns the quotient and the remainder of known numbers, or stops where the processor traps. */
std::pair<u64, u64> divide_exactly(u128 dividend, u64 divisor, unsigned width, bool is_signed) {
    bool dividend_is_negative = is_signed && (dividend >> (2 * width - 1)) != 0;
    bool divisor_is_negative = is_signed && as_signed(divisor, width) < 0;
    bool is_negative = dividend_is_negative != divisor_is_negative;
    if (dividend_is_negative) {
        dividend = (0 - dividend) << (128 - 2 * width) >> (128 - 2 * width);
    }
    divisor = divisor_is_negative ? (0 - divisor) & low_mask(width) : divisor;
    u64 greatest = is_signed ? low_mask(width - 1) + (is_negative ? 1 : 0) : low_mask(width);
    if (divisor == 0 || dividend / divisor > greatest) {
        throw Stop{Cause::Trap};
    }
    u64 quotient = u64(dividend / divisor), remainder = u64(dividend % divisor);
    return {is_negative ? 0 - quotient : quotient,
            dividend_is_negative ? 0 - remainder : remainder};
}

template <bool is_signed> void divide(const Decoded &decoded, Machine &machine) {
    const Operand &source = decoded.operands[0];
    unsigned width = source.width();
    Word divisor = read_number(decoded, machine, source);
    Word low = read_number(decoded, machine, low_half(source.size));
    Word high = read_number(decoded, machine, high_half(source.size));
    Taint taint = divisor.taint | low.taint | high.taint;
    machine.observe(Kind::Div, taint);
    Word quotient = anything(taint), remainder = anything(taint);
    if ((divisor.unknown | low.unknown | high.unknown) == 0) {
        auto exact =
            divide_exactly(u128{high.bits} << width | low.bits, divisor.bits, width, is_signed);
        quotient = constant(exact.first);
        remainder = constant(exact.second);
    } else if (!is_signed) {
        remainder = between(0, divisor.most() - 1, taint);
    }
    spoil_flags(machine, {CF, PF, ZF, SF, OF});
    write(decoded, machine, low_half(source.size), quotient);
    write(decoded, machine, high_half(source.size), remainder);
}

} // namespace

void set_comparison_flags(Machine &machine, const Word &a, const Word &b, unsigned width) {
    sum_of_numbers<Sign::Minus>(machine, a, b, constant(0), width);
}

Instruction::Rule arithmetic_rule(Decoded &decoded, std::string_view name) {
    if (name == "imul") {
        return decoded.operands[0].is_written ? rule<multiply_narrow> : rule<multiply_wide<true>>;
    }
    if (name == "cmpxchg" && decoded.operands[0].type != Operand::Memory) {
        return nullptr;
    }
    return find_rule(name, {
                               {"add", rule<add_or_subtract<Sign::Plus, false, true>>},
                               {"adc", rule<add_or_subtract<Sign::Plus, true, true>>},
                               {"sub", rule<add_or_subtract<Sign::Minus, false, true>>},
                               {"sbb", rule<add_or_subtract<Sign::Minus, true, true>>},
                               {"cmp", rule<add_or_subtract<Sign::Minus, false, false>>},
                               {"inc", rule<step<Sign::Plus>>},
                               {"dec", rule<step<Sign::Minus>>},
                               {"neg", rule<negate>},
                               {"adcx", rule<add_through<CF>>},
                               {"adox", rule<add_through<OF>>},
                               {"xadd", rule<exchange_and_add>},
                               {"cmpxchg", rule<compare_and_exchange>},
                               {"cmpxchg8b cmpxchg16b", rule<compare_and_exchange_pair>},
                               {"clc", rule<set_carry<false>>},
                               {"stc", rule<set_carry<true>>},
                               {"cmc", rule<complement_carry>},
                               {"mul", rule<multiply_wide<false>>},
                               {"mulx", rule<multiply_without_flags>},
                               {"div", rule<divide<false>>},
                               {"idiv", rule<divide<true>>},
                           });
}

} // namespace x86
