/* Constants, logic, shifts and bit fields in general registers. */
#include "aarch64/decoded.h"
#include "core/stack.h"

namespace aarch64 {
namespace {

/* Copies all 64 bits unchanged, so it keeps the value's echo (see summary.h). */
void move_register(const Decoded &it, Machine &machine) {
    write(machine, it.d, 64, machine.registers[it.m]);
}

void move_immediate(const Decoded &it, Machine &machine) {
    write(machine, it.d, it.width, constant(it.immediate));
}

void move_keeping(const Decoded &it, View machine) {
    Word old = read_number(machine, it.d, it.width);
    write(machine, it.d, it.width, with_field(old, it.amount, 16, constant(it.bits(20, 5))));
}

Rule wide_move(Decoded &it) {
    it.amount = 16 * it.bits(22, 21);
    it.immediate = u64{it.bits(20, 5)} << it.amount ^ (it.has(30) ? 0 : ALL);
    if (it.amount >= it.width) {
        return nullptr;
    }
    return it.has(29) ? of_d<move_keeping>(it) : rule<move_immediate>;
}

Rule relative_address(Decoded &it) {
    u64 distance = it.signed_bits(23, 5) << 2 | it.bits(30, 29);
    it.immediate = it.has(31) ? ((it.address >> 12) + distance) << 12 : it.address + distance;
    it.width = 64;
    return rule<move_immediate>;
}

[[gnu::noinline]] Word on_pointers(const Decoded &it, Machine &machine, Bitwise operation, Word a,
                                   Word b) {
    if (operation == Bitwise::And && it.d != ZERO) {
        bool is_first = a.base != ABSOLUTE;
        if (auto frame = realign_stack(machine, is_first ? a : b, is_first ? b : a, it.d == SP)) {
            return *frame;
        }
    }
    return machine.placement.bitwise(operation, a, b);
}

template <Bitwise operation, bool sets_flags> void logic(const Decoded &it, View machine) {
    bool inverts = !it.has_immediate && it.has(21);
    Word a = read(machine, it.n, it.width);
    Word b = flexible_operand(it, machine);
    Word result;
    if (has_twin_operands(it)) {
        bool stays = operation != Bitwise::Xor && !inverts;
        result = stays ? a : constant(inverts && operation != Bitwise::And ? ALL : 0);
    } else {
        b = inverts ? inverted(machine, b, it.width) : b;
        result = (a.base | b.base) == ABSOLUTE ? apply(operation, a, b)
                                               : on_pointers(it, machine, operation, a, b);
    }
    if (operation == Bitwise::Xor && !machine.is_concrete()) { /* may test equality: see scout.h */
        machine.outcome = is_zero(result);
    }
    if (sets_flags) {
        machine.registers[NF] = bit(number_of(machine, result), it.width - 1);
        machine.registers[ZF] = is_null(machine, result);
        machine.registers[CF] = machine.registers[VF] = constant(0);
    }
    write(machine, it.d, it.width, result);
}

Rule logic_rule(Decoded &it) {
    const Form::Prepare rules[] = {of_n_and_flexible<logic<Bitwise::And, false>>,
                                   of_n_and_flexible<logic<Bitwise::Or, false>>,
                                   of_n_and_flexible<logic<Bitwise::Xor, false>>,
                                   of_n_and_flexible<logic<Bitwise::And, true>>};
    return rules[it.bits(30, 29)](it);
}

Rule logic_of_shifted(Decoded &it) {
    if (!take_shifted(it)) {
        return nullptr;
    }
    bool is_move = it.name == "orr" && it.n == ZERO && it.amount == 0 && it.width == 64;
    return is_move ? rule<move_register> : logic_rule(it);
}

/* The immediate is a run of ones, rotated within a period and repeated. */
Rule logic_of_immediate(Decoded &it) {
    unsigned period = unsigned(fill_down(it.bits(22, 22) << 6 | (it.bits(15, 10) ^ 63)) + 1) / 2;
    unsigned ones = (it.bits(15, 10) & (period - 1)) + 1, turn = it.bits(21, 16) & (period - 1);
    if (period < 2 || period > it.width || ones == period) {
        return nullptr;
    }
    u64 run = low_mask(ones);
    u64 once = turn == 0 ? run : (run >> turn | run << (period - turn)) & low_mask(period);
    take_immediate(it, once * (low_mask(it.width) / low_mask(period)));
    it.d = it.name == "ands" ? it.d : or_sp(it.d);
    return logic_rule(it);
}

void shift_by_immediate(const Decoded &it, View machine) {
    Word value = read(machine, it.n, it.width);
    write(machine, it.d, it.width, shifted(machine, it.shift, value, it.amount, it.width));
}

void shift_by_register(const Decoded &it, View machine) {
    Word value = read(machine, it.n, it.width);
    Word amount = read_number(machine, it.m, it.width) & constant(it.width - 1);
    value = amount.unknown == 0 ? value : number_of(machine, value);
    write(machine, it.d, it.width, for_any_count(amount, [&](u64 by) {
              return shifted(machine, Shift(it.bits(11, 10)), value, unsigned(by), it.width);
          }));
}

/* Moves a field down to bit 0, or up from there. The destination may be a pointer, since compilers
 * add an index to an aligned pointer by inserting it. */
template <bool inserts> void move_field(const Decoded &it, View machine) {
    constexpr unsigned LINE_BITS = 6;
    unsigned turn = it.bits(21, 16), top = it.bits(15, 10);
    unsigned from = top >= turn ? turn : 0, to = top >= turn ? 0 : it.width - turn;
    unsigned length = top - from + 1;
    Word source = read(machine, it.n, it.width);
    Word part =
        field(inspected(machine, source, top < LINE_BITS ? low_mask(top + 1) : 0), from, length);
    Word result = shift_left(it.bits(30, 29) == 0 ? sign_extend(part, length) : part, to);
    if (inserts) {
        Word others = constant(~(low_mask(length) << to)), old = read(machine, it.d, it.width);
        Placement &placement = machine.placement;
        result = old.base == ABSOLUTE
                     ? (old & others) | result
                     : placement.bitwise(Bitwise::Or,
                                         placement.bitwise(Bitwise::And, Word(old), Word(others)),
                                         Word(result));
    }
    write(machine, it.d, it.width, result);
}

Rule bit_field(Decoded &it) {
    unsigned turn = it.bits(21, 16), top = it.bits(15, 10);
    if (it.has(22) != it.has(31) || turn >= it.width || top >= it.width) {
        return nullptr;
    }
    bool is_left = top + 1 == turn, is_right = top + 1 == it.width;
    it.shift = is_left ? Shift::Left : Shift::Right;
    it.amount = is_left ? it.width - turn : turn;
    if (it.name == "bfm") {
        return of_operands<move_field<true>, &Decoded::n, &Decoded::d>(it);
    }
    return it.name == "ubfm" && (is_left || is_right) ? of_n<shift_by_immediate>(it)
                                                      : of_n<move_field<false>>(it);
}

void extract(const Decoded &it, View machine) {
    unsigned lowest = it.bits(15, 10);
    Word high = read_number(machine, it.n, it.width), low = read_number(machine, it.m, it.width);
    write(machine, it.d, it.width,
          lowest == 0 ? low : shift_right(low, lowest) | shift_left(high, it.width - lowest));
}

/* rbit, and the three that reverse bytes. */
void reverse(const Decoded &it, View machine) {
    unsigned kind = it.bits(11, 10);
    Word value = read_number(machine, it.n, it.width);
    write(machine, it.d, it.width,
          kind == 0 ? reversed(value, 1, it.width) : reversed(value, 8, 8 << kind));
}

void count_leading(const Decoded &it, Machine &machine) {
    Word value = read_number(machine, it.n, it.width);
    write(machine, it.d, it.width,
          it.has(10) ? leading_signs(value, it.width) : zeros_at_end(value, it.width, true));
}

} // namespace

Forms bits_forms() {
    return {
        {"? ii 10000 iiiiiiiiiiiiiiiiiii ddddd", "adr adrp", relative_address},
        {"w ?? 100101 ss iiiiiiiiiiiiiiii ddddd", "movn - movz movk", wide_move},
        {"w ?? 100100 p rrrrrr ssssss nnnnn ddddd", "and orr eor ands", logic_of_immediate},
        {"w ?? 01010 ss ? mmmmm iiiiii nnnnn ddddd", "and bic orr orn eor eon ands bics",
         logic_of_shifted},
        {"w ?? 100110 w rrrrrr ssssss nnnnn ddddd", "sbfm bfm ubfm -", bit_field},
        {"0 00 100111 00 mmmmm 0sssss nnnnn ddddd", "extr", of_n_and_m<extract>},
        {"1 00 100111 10 mmmmm ssssss nnnnn ddddd", "extr", of_n_and_m<extract>},
        {"w 00 11010110 mmmmm 0010?? nnnnn ddddd", "lslv lsrv asrv rorv",
         of_n_and_m<shift_by_register>},
        {"? 10 11010110 00000 0000?? nnnnn ddddd", "rbit rev16 rev - rbit rev16 rev32 rev",
         of_n<reverse>},
        {"w 10 11010110 00000 00010? nnnnn ddddd", "clz cls", plain<count_leading>},
    };
}

} // namespace aarch64
