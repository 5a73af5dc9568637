/* Logic, shifts and single bits in general registers. */
#include "core/crypto.h"
#include "core/stack.h"
#include "x86_64/decoded.h"

namespace x86 {
namespace {

void set_logic_flags(Machine &machine, const Word &result, unsigned width) {
    machine.registers[CF] = machine.registers[OF] = constant(0);
    set_result_flags(machine, machine.placement.number(result), width);
    Word pointer = result, null = constant(0);
    if (result.base != ABSOLUTE && machine.placement.stand_in(pointer, null, true)) {
        machine.registers[ZF] = constant(0);
    }
}

Word on_pointers(Machine &machine, Bitwise operation, const Word &a, const Word &b,
                 const Operand *target) {
    if (operation == Bitwise::And && target != nullptr) {
        bool is_first = a.base != ABSOLUTE;
        if (auto frame =
                realign_stack(machine, is_first ? a : b, is_first ? b : a, target->slot == RSP)) {
            return *frame;
        }
    }
    return machine.placement.bitwise(operation, a, b);
}

template <Bitwise operation, bool keeps_result>
void logic(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0], &source = decoded.operands[1];
    Word result;
    if (target.is_same_register(source)) {
        result = operation == Bitwise::Xor ? constant(0) : read(decoded, machine, target);
    } else {
        Word a = read(decoded, machine, target);
        Word b = read(decoded, machine, source);
        result = (a.base | b.base) == ABSOLUTE
                     ? apply(operation, a, b)
                     : on_pointers(machine, operation, a, b, keeps_result ? &target : nullptr);
    }
    Word kept = result;
    if ((has_leftovers(machine, target) || has_leftovers(machine, source)) &&
        result.base == ABSOLUTE && !target.is_same_register(source)) {
        kept = with_low_taint(result, apply(operation, read_low_byte(decoded, machine, target),
                                            read_low_byte(decoded, machine, source)));
    }
    set_logic_flags(machine, kept.unknown <= 0xFF ? kept : result, target.width());
    if (operation == Bitwise::Xor) { /* it may test for equality: see scout.h */
        machine.outcome = machine.registers[ZF];
    }
    if (keeps_result) {
        write(decoded, machine, target, kept);
    }
}

void complement(const Decoded &decoded, Machine &machine) {
    Word value = read(decoded, machine, decoded.operands[0]);
    write(decoded, machine, decoded.operands[0], machine.placement.subtract(constant(ALL), value));
}

void and_not(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    Word inverted = ~read_number(decoded, machine, decoded.operands[1]);
    Word result = machine.placement.bitwise(Bitwise::And,
                                            read(decoded, machine, decoded.operands[2]), inverted);
    set_logic_flags(machine, result, target.width());
    spoil_flags(machine, {PF});
    write(decoded, machine, target, result);
}

enum class Shift { Left, Right, Signed, RotateLeft, RotateRight };

/* `fill` supplies the bits that come in. The count is below 64, and may exceed the width. */
Word shifted(Shift kind, const Word &value, const Word &fill, unsigned count, unsigned width) {
    if (kind == Shift::Signed) {
        return truncate(shift_right_signed(sign_extend(value, width), count), width);
    }
    bool rotates = kind == Shift::RotateLeft || kind == Shift::RotateRight;
    count = rotates ? count % width : count;
    if (count == 0 || count >= width) {
        return count == 0 ? value : constant(0);
    }
    const Word &incoming = rotates ? value : fill;
    if (kind == Shift::Left || kind == Shift::RotateLeft) {
        return truncate(shift_left(value, count) | shift_right(incoming, width - count), width);
    }
    return truncate(shift_right(value, count) | shift_left(incoming, width - count), width);
}

Word read_count(const Decoded &decoded, Machine &machine, unsigned width) {
    return read_number(decoded, machine, decoded.from_last(0)) & constant(width == 64 ? 63 : 31);
}

Word shifted_by(Shift kind, const Word &value, const Word &fill, const Word &count,
                unsigned width) {
    return for_any_count(count,
                         [&](u64 by) { return shifted(kind, value, fill, unsigned(by), width); });
}

/* Sets CF and OF. The count must be at least 1 and less than the width. */
void set_shift_carries(Machine &machine, Shift kind, const Word &value, const Word &result,
                       unsigned count, unsigned width) {
    Word top = bit(result, width - 1);
    if (kind == Shift::RotateLeft || kind == Shift::RotateRight) {
        machine.registers[CF] = kind == Shift::RotateLeft ? bit(result, 0) : top;
    } else {
        machine.registers[CF] = bit(value, kind == Shift::Left ? width - count : count - 1);
    }
    machine.registers[OF] = count == 1 ? top ^ bit(value, width - 1) : anything(UNMODELLED, 1);
}

/* Returns the shifted pointer if the shift can be one of the two that align it, or else nothing. */
std::optional<Word> shifted_pointer(Placement &placement, Shift kind, const Word &value,
                                    const Word &count) {
    if (value.base == ABSOLUTE || count.unknown != 0) {
        return {};
    }
    if (kind == Shift::Left && Placement::is_quotient(value.base)) {
        return placement.scale(value, u64{1} << count.bits);
    }
    return kind == Shift::Right ? placement.quotient(value, unsigned(count.bits)) : std::nullopt;
}

/* shld and shrd are the ones with three operands. */
template <Shift kind> void shift(const Decoded &decoded, Machine &machine) {
    constexpr bool rotates = kind == Shift::RotateLeft || kind == Shift::RotateRight;
    const Operand &target = decoded.operands[0];
    unsigned width = target.width();
    Word given = read(decoded, machine, target);
    Word value = machine.placement.number(given);
    Word fill =
        decoded.count == 3 ? read_number(decoded, machine, decoded.operands[1]) : constant(0);
    Word count = read_count(decoded, machine, width);
    std::optional<Word> pointer =
        fill.is(0) ? shifted_pointer(machine.placement, kind, given, count) : std::nullopt;
    Word result = shifted_by(kind, value, fill, count, width);
    if (count.bits == 0 && count.unknown != 0) { /* a count of zero leaves the flags alone */
        spoil_flags(machine, {CF, PF, ZF, SF, OF});
    } else if (count.bits != 0) {
        if (!rotates) {
            set_result_flags(machine, result, width);
        }
        if (count.unknown == 0 && count.bits < width) {
            set_shift_carries(machine, kind, value, result, unsigned(count.bits), width);
        } else {
            spoil_flags(machine, {CF, OF});
        }
    }
    write(decoded, machine, target, pointer.value_or(result));
}

template <Shift kind> void shift_without_flags(const Decoded &decoded, Machine &machine) {
    unsigned width = decoded.operands[0].width();
    Word given = read(decoded, machine, decoded.operands[1]);
    Word count = read_count(decoded, machine, width);
    Word result = shifted_by(kind, machine.placement.number(given), constant(0), count, width);
    write(decoded, machine, decoded.operands[0],
          shifted_pointer(machine.placement, kind, given, count).value_or(result));
}

/* rcl and rcr. */
template <bool leftwards> void rotate_through_carry(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    unsigned width = target.width(), top = width - 1;
    Word value = read_number(decoded, machine, target);
    Word count = read_count(decoded, machine, width);
    Word carry = machine.get(CF);
    auto rotated = [&](u64 by) {
        Sum state = {value, carry};
        for (; by != 0; by--) {
            state = {leftwards ? truncate(shift_left(state.value, 1), width) | state.carry
                               : shift_right(state.value, 1) | shift_left(state.carry, top),
                     bit(state.value, leftwards ? top : 0)};
        }
        return state;
    };
    Word result = for_any_count(count, [&](u64 by) { return rotated(by).value; });
    machine.registers[CF] = for_any_count(count, [&](u64 by) { return rotated(by).carry; });
    if (!count.is(0)) {
        machine.registers[OF] = count.is(1) ? bit(value ^ result, top) : anything(UNMODELLED, 1);
    }
    write(decoded, machine, target, result);
}

enum class Then { Keep, Set, Reset, Complement };

/* Returns the address of the word that has the bit. An offset in a register can reach beyond the
 * operand in either direction, but an immediate one cannot. */
Word address_of_bit(const Decoded &decoded, Machine &machine, const Word &offset) {
    const Operand &target = decoded.operands[0];
    Word start = address_of(decoded, machine);
    if (decoded.has_immediate) {
        return start;
    }
    Word bytes = shift_right_signed(sign_extend(offset, target.width()), 3);
    return machine.placement.add(start, bytes & constant(0 - u64{target.size}));
}

template <Then then> void test_bit(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    bool is_in_memory = target.type == Operand::Memory;
    Word offset = read_number(decoded, machine, decoded.operands[1]);
    Word address = is_in_memory ? address_of_bit(decoded, machine, offset) : Word{};
    Word value = machine.placement.number(is_in_memory ? machine.load(address, target.size)
                                                       : read(decoded, machine, target));
    Word position = offset & constant(target.width() - 1);
    Word chosen = for_any_count(position, [](u64 at) { return constant(u64{1} << at); });
    Word changed = then == Then::Set     ? value | chosen
                   : then == Then::Reset ? value & ~chosen
                                         : value ^ chosen;
    if (then != Then::Keep && is_in_memory) {
        machine.store(address, target.size, changed);
    } else if (then != Then::Keep) {
        write(decoded, machine, target, changed);
    }
    machine.registers[CF] =
        for_any_count(position, [&](u64 at) { return bit(value, unsigned(at)); });
    spoil_flags(machine, {PF, SF, OF});
}

template <bool leading> void count_zeros(const Decoded &decoded, Machine &machine) {
    Word value = read_number(decoded, machine, decoded.operands[1]);
    Word count = zeros_at_end(value, decoded.operands[0].width(), leading);
    machine.registers[CF] = is_zero(value);
    machine.registers[ZF] = is_zero(count);
    spoil_flags(machine, {PF, SF, OF});
    write(decoded, machine, decoded.operands[0], count);
}

/* bsr and bsf. If the source is zero, some processors leave the destination alone and others write
 * part of it, so the result allows for both. */
template <bool leading> void find_bit(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    Word value = read_number(decoded, machine, decoded.operands[1]);
    Word zeros = zeros_at_end(value, target.width(), leading);
    Word old = value.bits == 0 ? machine.placement.number(machine.get(target.slot)) : constant(0);
    machine.registers[ZF] = is_zero(value);
    spoil_flags(machine, {CF, PF, SF, OF});
    write(decoded, machine, target, leading ? zeros ^ constant(target.width() - 1) : zeros);
    if (value.bits == 0) {
        Word kept = either(old, truncate(old, 32), value.taint);
        machine.registers[target.slot] = either(machine.registers[target.slot], kept, value.taint);
    }
}

void count_ones(const Decoded &decoded, Machine &machine) {
    Word value = read_number(decoded, machine, decoded.operands[1]);
    for (Slot flag : {CF, PF, SF, OF}) {
        machine.registers[flag] = constant(0);
    }
    machine.registers[ZF] = is_zero(value);
    write(decoded, machine, decoded.operands[0], ones_in(value));
}

/* bswap and movbe. */
void swap_bytes(const Decoded &decoded, Machine &machine) {
    Word value = read_number(decoded, machine, decoded.from_last(0));
    Word swapped =
        partly(__builtin_bswap64(value.bits), __builtin_bswap64(value.unknown), value.taint);
    write(decoded, machine, decoded.operands[0],
          shift_right(swapped, 64 - decoded.operands[0].width()));
}

void zero_high_bits(const Decoded &decoded, Machine &machine) {
    unsigned width = decoded.operands[0].width();
    Word value = read_number(decoded, machine, decoded.operands[1]);
    Word kept = truncate(read_number(decoded, machine, decoded.operands[2]), 8);
    Word result = for_any_count(kept, [&](u64 count) { return truncate(value, unsigned(count)); });
    set_logic_flags(machine, result, width);
    machine.registers[CF] = !is_below(kept, constant(width));
    spoil_flags(machine, {PF});
    write(decoded, machine, decoded.operands[0], result);
}

enum class Lowest { Reset, Isolate, MaskUpTo };

/* blsr, blsi and blsmsk. */
template <Lowest kind> void on_lowest_one(const Decoded &decoded, Machine &machine) {
    unsigned width = decoded.operands[0].width();
    Word value = read_number(decoded, machine, decoded.operands[1]);
    Word less = truncate(value - constant(1), width);
    Word result = kind == Lowest::Reset     ? value & less
                  : kind == Lowest::Isolate ? value & ~less
                                            : value ^ less;
    set_logic_flags(machine, result, width);
    machine.registers[CF] = kind == Lowest::Isolate ? !is_zero(value) : is_zero(value);
    spoil_flags(machine, {PF});
    write(decoded, machine, decoded.operands[0], result);
}

void extract_field(const Decoded &decoded, Machine &machine) {
    Word value = read_number(decoded, machine, decoded.operands[1]);
    Word control = read_number(decoded, machine, decoded.operands[2]);
    Word moved = for_any_count(field(control, 0, 8), [&](u64 start) {
        return start < 64 ? shift_right(value, unsigned(start)) : constant(0);
    });
    Word result = for_any_count(field(control, 8, 8),
                                [&](u64 length) { return truncate(moved, unsigned(length)); });
    set_logic_flags(machine, result, decoded.operands[0].width());
    spoil_flags(machine, {PF, SF});
    write(decoded, machine, decoded.operands[0], result);
}

/* Gathers the bits that the mask selects at the low end, or else scatters the low bits to them. */
template <bool gathers> u64 moved_by_mask(u64 bits, u64 mask) {
    u64 result = 0;
    for (u64 low = 1; mask != 0; mask &= mask - 1, low <<= 1) {
        u64 selected = mask & (0 - mask);
        result |= (bits & (gathers ? selected : low)) == 0 ? 0 : gathers ? low : selected;
    }
    return result;
}

/* pext and pdep. */
template <bool gathers> void move_by_mask(const Decoded &decoded, Machine &machine) {
    Word value = read_number(decoded, machine, decoded.operands[1]);
    Word mask = read_number(decoded, machine, decoded.operands[2]);
    Word result =
        mask.unknown == 0
            ? partly(moved_by_mask<gathers>(value.bits, mask.bits),
                     moved_by_mask<gathers>(value.unknown, mask.bits), value.taint)
            : partly(0, moved_by_mask<gathers>(ALL, mask.most()), value.taint | mask.taint);
    write(decoded, machine, decoded.operands[0], result);
}

void checksum(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0], &source = decoded.operands[1];
    Word crc = truncate(read_number(decoded, machine, target), 32);
    Word data = read_number(decoded, machine, source);
    u32 next = crypto::crc32(u32(crc.bits), data.bits, source.width(), crypto::CRC32C_POLYNOMIAL);
    write(decoded, machine, target,
          (crc.unknown | data.unknown) == 0 ? constant(next)
                                            : anything(crc.taint | data.taint, 32));
}

} // namespace

Instruction::Rule bits_rule(Decoded &decoded, std::string_view name) {
    if (is_among(name, "shld shrd bswap") && decoded.operands[0].size == 2) {
        return nullptr;
    }
    return find_rule(name, {
                               {"and", rule<logic<Bitwise::And, true>>},
                               {"test", rule<logic<Bitwise::And, false>>},
                               {"or", rule<logic<Bitwise::Or, true>>},
                               {"xor", rule<logic<Bitwise::Xor, true>>},
                               {"not", rule<complement>},
                               {"andn", rule<and_not>},
                               {"shl shld", rule<shift<Shift::Left>>},
                               {"shr shrd", rule<shift<Shift::Right>>},
                               {"sar", rule<shift<Shift::Signed>>},
                               {"rol", rule<shift<Shift::RotateLeft>>},
                               {"ror", rule<shift<Shift::RotateRight>>},
                               {"shlx", rule<shift_without_flags<Shift::Left>>},
                               {"shrx", rule<shift_without_flags<Shift::Right>>},
                               {"sarx", rule<shift_without_flags<Shift::Signed>>},
                               {"rorx", rule<shift_without_flags<Shift::RotateRight>>},
                               {"rcl", rule<rotate_through_carry<true>>},
                               {"rcr", rule<rotate_through_carry<false>>},
                               {"bt", rule<test_bit<Then::Keep>>},
                               {"bts", rule<test_bit<Then::Set>>},
                               {"btr", rule<test_bit<Then::Reset>>},
                               {"btc", rule<test_bit<Then::Complement>>},
                               {"lzcnt", rule<count_zeros<true>>},
                               {"tzcnt", rule<count_zeros<false>>},
                               {"bsr", rule<find_bit<true>>},
                               {"bsf", rule<find_bit<false>>},
                               {"popcnt", rule<count_ones>},
                               {"bswap movbe", rule<swap_bytes>},
                               {"bzhi", rule<zero_high_bits>},
                               {"blsr", rule<on_lowest_one<Lowest::Reset>>},
                               {"blsi", rule<on_lowest_one<Lowest::Isolate>>},
                               {"blsmsk", rule<on_lowest_one<Lowest::MaskUpTo>>},
                               {"bextr", rule<extract_field>},
                               {"pext", rule<move_by_mask<true>>},
                               {"pdep", rule<move_by_mask<false>>},
                               {"crc32", rule<checksum>},
                           });
}

} // namespace x86
