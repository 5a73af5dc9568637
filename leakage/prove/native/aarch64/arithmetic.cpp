/* Sums, products, quotients and choices in general registers. */
#include "aarch64/decoded.h"

#include <algorithm>

namespace aarch64 {
namespace {

/* Returns a + b + carry, or a + ~b + carry: a subtraction's carry is the opposite of a borrow. */
HOT Word sum_of_numbers(const Word &a, const Word &b, const Word &carry, bool subtracts,
                        unsigned width, Word *flags) {
    Word addend = subtracts ? truncate(~b, width) : b;
    Sum sum = add_with_carry(a, addend, carry, width);
    bool differ = subtracts && carry.is(1) && (a ^ b).bits != 0;
    flags[0] = bit(sum.value, width - 1);
    flags[1] = differ ? constant(0) : is_zero(sum.value);
    flags[2] = sum.carry;
    flags[3] = bit((a ^ sum.value) & (addend ^ sum.value), width - 1);
    return sum.value;
}

[[gnu::noinline]] Word sum_of_pointers(Placement &placement, Word a, Word b, Word carry,
                                       bool subtracts, Order order, Word *flags) {
    Word result = subtracts ? placement.subtract(a, placement.add(b, !carry))
                            : placement.add(a, placement.add(b, carry));
    if (placement.stand_in(a, b, subtracts) || placement.stand_in_apart(a, b, order)) {
        sum_of_numbers(a, b, carry, subtracts, 64, flags);
        return result;
    }
    sum_of_numbers(placement.number(a), placement.number(b), carry, subtracts, 64, flags);
    if (result.base == ABSOLUTE) {
        flags[0] = bit(result, 63);
        flags[1] = is_zero(result);
    } else if (subtracts && carry.is(1) && placement.surely_differ(a, b)) {
        flags[1] = constant(0);
    }
    return result;
}

HOT Word sum_with_flags(const Decoded &it, View machine, bool uses_carry, Word *flags) {
    bool subtracts = it.has(30);
    bool cancels = subtracts && has_twin_operands(it); /* whatever the register holds */
    Word a = cancels ? constant(0) : first_term(it, machine);
    Word b = cancels ? constant(0) : second_term(it, machine);
    Word carry = uses_carry ? machine.flag(CF) : constant(subtracts);
    if ((a.base | b.base) != ABSOLUTE) {
        return sum_of_pointers(machine.placement, a, b, carry, subtracts, it.order, flags);
    }
    Word sum = sum_of_numbers(a, b, carry, subtracts, it.width, flags);
    if (subtracts && !uses_carry) {
        label_if_at_most(a, b, it.width, {flags, flags + 1, flags + 2, flags + 3});
    }
    return sum;
}

template <bool uses_carry> void sum_and_flags(const Decoded &it, View machine) {
    write(machine, it.d, it.width, sum_with_flags(it, machine, uses_carry, &machine.registers[NF]));
}

void sum_with_carry(const Decoded &it, View machine) {
    Flags unused;
    write(machine, it.d, it.width, sum_with_flags(it, machine, true, unused.data()));
}

void compare_if(const Decoded &it, View machine) {
    Flags flags;
    sum_with_flags(it, machine, false, flags.data());
    set_flags_if(it, machine, flags);
}

void add(const Decoded &it, View machine) {
    Word a = first_term(it, machine), b = second_term(it, machine);
    bool doubles = has_twin_operands(it) && a.base == ABSOLUTE; /* a shift loses no known bit */
    write(machine, it.d, it.width,
          doubles ? shift_left(a, 1) : labelled(machine, added(machine, a, b)));
}

void subtract(const Decoded &it, View machine) {
    Word a = first_term(it, machine), b = second_term(it, machine);
    write(machine, it.d, it.width,
          has_twin_operands(it) ? constant(0) : labelled(machine, subtracted(machine, a, b)));
}

Rule sum_rule(Decoded &it) {
    if (it.has(29)) {
        return of_n_and_flexible<sum_and_flags<false>>(it);
    }
    return it.has(30) ? of_n_and_flexible<subtract>(it) : of_n_and_flexible<add>(it);
}

/* For the sums with an immediate or an extended register, in which register 31 can mean sp. */
Rule sum_rule_with_sp(Decoded &it) {
    it.n = or_sp(it.n);
    it.d = it.has(29) ? it.d : or_sp(it.d);
    return sum_rule(it);
}

Rule sum_of_immediate(Decoded &it) {
    take_immediate(it, u64{it.bits(21, 10)} << (it.has(22) ? 12 : 0));
    return sum_rule_with_sp(it);
}

Rule sum_of_extended(Decoded &it) {
    take_extended(it, it.bits(12, 10));
    return it.amount <= 4 ? sum_rule_with_sp(it) : nullptr;
}

Rule sum_of_shifted(Decoded &it) {
    return take_shifted(it) && it.shift != Shift::Rotate ? sum_rule(it) : nullptr;
}

Rule conditional_comparison(Decoded &it) {
    if (it.has(11)) {
        take_immediate(it, it.bits(20, 16));
    }
    return of_n_and_m<compare_if>(it);
}

/* A merge of two pointers may point to no known object. So if a public condition selects between
 * them, each choice is followed by itself, as for a branch. */
[[gnu::noinline]] void split_on_condition(Machine &machine, unsigned condition) {
    const std::vector<Slot> tested[] = {{ZF}, {CF}, {NF}, {VF}, {CF, ZF}, {NF, VF}, {NF, VF, ZF}};
    for (Slot flag : tested[condition / 2]) {
        if (machine.get(flag).unknown != 0) {
            throw Split{nullptr, 1, flag};
        }
    }
}

/* The second choice may be inverted, incremented, or both, which negates it. */
void select(const Decoded &it, View machine) {
    Word first = read(machine, it.n, it.width);
    Word second = read(machine, it.m, it.width);
    second = it.has(30) ? inverted(machine, second, it.width) : second;
    second = it.has(10) ? added(machine, second, constant(1)) : second;
    Word holds = condition_holds(machine, it.bits(15, 12));
    machine.outcome = holds;
    if ((first.base | second.base) != ABSOLUTE && holds.unknown != 0 && holds.taint == PUBLIC) {
        split_on_condition(machine, it.bits(15, 12));
    }
    Word chosen = first.base == second.base
                      ? choose(holds, first, second)
                      : choose_address(machine, Word(holds), Word(first), Word(second));
    write(machine, it.d, it.width, labelled(machine, chosen));
}

void accumulate(const Decoded &it, View machine, const Word &product) {
    Word start = read(machine, it.a, it.width);
    Word sum = it.has(15) ? subtracted(machine, start, product) : added(machine, start, product);
    write(machine, it.d, it.width, labelled(machine, sum));
}

template <Body body>
constexpr auto of_factors = of_operands<body, &Decoded::n, &Decoded::m, &Decoded::a>;

void multiply(const Decoded &it, View machine) {
    accumulate(it, machine,
               read_number(machine, it.n, it.width) * read_number(machine, it.m, it.width));
}

void multiply_long(const Decoded &it, View machine) {
    Word a = read(machine, it.n, 32), b = read(machine, it.m, 32);
    accumulate(it, machine, it.has(23) ? a * b : sign_extend(a, 32) * sign_extend(b, 32));
}

void multiply_high(const Decoded &it, View machine) {
    Word a = read_number(machine, it.n, 64), b = read_number(machine, it.m, 64);
    write(machine, it.d, 64, it.has(23) ? product_high(a, b, 64) : signed_product_high(a, b, 64));
}

/* Nothing traps: a division by zero gives zero. */
void divide(const Decoded &it, Machine &machine) {
    Word a = read_number(machine, it.n, it.width), b = read_number(machine, it.m, it.width);
    Taint taint = a.taint | b.taint;
    machine.observe(Kind::Div, taint);
    auto value = [&](u64 bits) { return it.has(10) ? i128{as_signed(bits, it.width)} : bits; };
    Word quotient = anything(taint);
    if ((a.unknown | b.unknown) == 0) {
        quotient = constant(b.bits == 0 ? 0 : u64(value(a.bits) / value(b.bits)));
    } else if (!it.has(10)) {
        quotient = between(0, a.most() / std::max<u64>(b.bits, 1), taint);
    }
    write(machine, it.d, it.width, quotient);
}

} // namespace

Forms arithmetic_forms() {
    const char *sums = "add adds sub subs";
    return {
        {"w ?? 100010 s iiiiiiiiiiii nnnnn ddddd", sums, sum_of_immediate},
        {"w ?? 01011 ss 0 mmmmm iiiiii nnnnn ddddd", sums, sum_of_shifted},
        {"w ?? 01011 00 1 mmmmm eee iii nnnnn ddddd", sums, sum_of_extended},
        {"w ?0 11010000 mmmmm 000000 nnnnn ddddd", "adc sbc", of_n_and_flexible<sum_with_carry>},
        {"w ?1 11010000 mmmmm 000000 nnnnn ddddd", "adcs sbcs",
         of_n_and_flexible<sum_and_flags<true>>},
        {"w ?1 11010010 mmmmm cccc i0 nnnnn 0 ffff", "ccmn ccmp", conditional_comparison},
        {"w ?0 11010100 mmmmm cccc 0? nnnnn ddddd", "csel csinc csinv csneg", of_n_and_m<select>},
        {"w 00 11011 000 mmmmm ? aaaaa nnnnn ddddd", "madd msub", of_factors<multiply>},
        {"1 00 11011 ?01 mmmmm ? aaaaa nnnnn ddddd", "smaddl smsubl umaddl umsubl",
         of_factors<multiply_long>},
        {"1 00 11011 ?10 mmmmm 0 11111 nnnnn ddddd", "smulh umulh", of_n_and_m<multiply_high>},
        {"w 00 11010110 mmmmm 00001? nnnnn ddddd", "udiv sdiv", plain<divide>},
    };
}

} // namespace aarch64
