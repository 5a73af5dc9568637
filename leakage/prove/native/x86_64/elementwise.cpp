/* Moves, logic, sums, comparisons and shifts of a vector's elements. */
#include "x86_64/elementwise.h"

namespace x86 {
namespace {

Word both(const Elements &x) {
    return x.b & x.c;
}

Word only_second(const Elements &x) {
    return ~x.b & x.c;
}

Word one_or_both(const Elements &x) {
    return x.b | x.c;
}

Word just_one(const Elements &x) {
    return x.b ^ x.c;
}

/* The immediate is a truth table. A bit of the result is known if all the rows that its inputs may
 * select have the same entry. */
Word ternary(const Elements &x) {
    auto may_be = [](const Word &input, unsigned value) {
        return value != 0 ? input.most() : ~input.bits;
    };
    u64 ones = 0, zeros = 0;
#pragma GCC unroll 8
    for (unsigned row = 0; row < 8; row++) {
        u64 possible = may_be(x.a, row & 4) & may_be(x.b, row & 2) & may_be(x.c, row & 1);
        u64 entry = 0 - u64{x.immediate >> row & 1};
        ones |= possible & entry;
        zeros |= possible & ~entry;
    }
    auto taint_if_used = [&](const Word &input, unsigned distance, unsigned rows) {
        return ((x.immediate ^ x.immediate >> distance) & rows) != 0 ? input.taint : PUBLIC;
    };
    return partly(ones, ones & zeros,
                  taint_if_used(x.a, 4, 0x0F) | taint_if_used(x.b, 2, 0x33) |
                      taint_if_used(x.c, 1, 0x55));
}

/* These two do for all elements of a lane what Word's + and - do for one. */

Word plus(const Elements &x) {
    u64 least = sums(x.b.bits, x.c.bits, x.width), greatest = sums(x.b.most(), x.c.most(), x.width);
    return partly(least, (least ^ greatest) | x.b.unknown | x.c.unknown, x.b.taint | x.c.taint);
}

Word minus(const Elements &x) {
    return ~plus({x.a, ~x.b, x.c, x.width, x.immediate});
}

template <bool is_signed, bool subtracts> Word saturated_sum(const Elements &x) {
    Word b = widened<is_signed>(x.b, x.width), c = widened<is_signed>(x.c, x.width);
    return saturated(subtracts ? b - c : b + c, x.width, is_signed);
}

Word average(const Elements &x) {
    return shift_right(add_with_carry(x.b, x.c, constant(1), 64).value, 1);
}

Word times_sign(const Elements &x) {
    return choose(is_zero(x.c), constant(0), choose(bit(x.c, x.width - 1), constant(0) - x.b, x.b));
}

Word leading_zeros(const Elements &x) {
    return zeros_at_end(x.c, x.width, true);
}

Word population(const Elements &x) {
    return ones_in(x.c);
}

Word absolute(const Elements &x) {
    return choose(bit(x.c, x.width - 1), constant(0) - x.c, x.c);
}

template <bool is_signed> Word precedes(const Word &a, const Word &b, unsigned width) {
    return is_signed ? is_less(a, b, width) : is_below(a, b);
}

template <bool is_signed> Word minimum(const Elements &x) {
    return choose(precedes<is_signed>(x.b, x.c, x.width), x.b, x.c);
}

template <bool is_signed> Word maximum(const Elements &x) {
    return choose(precedes<is_signed>(x.b, x.c, x.width), x.c, x.b);
}

Word equal(const Elements &x) {
    return everywhere(is_zero(x.b ^ x.c), x.width);
}

Word greater(const Elements &x) {
    return everywhere(is_less(x.c, x.b, x.width), x.width);
}

/* The immediate's two low bits choose equal, less, less or equal, or false. Bit 2 negates that. */
template <bool is_signed> Word compare(const Elements &x) {
    const Word truths[] = {is_zero(x.b ^ x.c), precedes<is_signed>(x.b, x.c, x.width),
                           !precedes<is_signed>(x.c, x.b, x.width), constant(0)};
    return everywhere(truths[x.immediate & 3] ^ constant(x.immediate >> 2 & 1), x.width);
}

template <bool wanted> Word overlap(const Elements &x) {
    return everywhere(is_zero(x.b & x.c) ^ constant(wanted), x.width);
}

Word blend_by_sign(const Elements &x) {
    return choose(bit(x.c, x.width - 1), x.b, x.a);
}

enum class Direction { Left, Right, Signed };

/* Shifts each element of a lane. The count may exceed the width. */
template <Direction kind> Word shifted_elements(const Word &lane, u64 count, unsigned width) {
    if (kind != Direction::Signed && count >= width) {
        return constant(0);
    }
    unsigned by = unsigned(std::min<u64>(count, width - 1));
    u64 lowest = lowest_bits(width), kept = lowest * low_mask(width - by);
    auto shifted = [&](u64 bits) {
        if (kind == Direction::Left) {
            return (bits & kept) << by;
        }
        u64 signs =
            kind == Direction::Signed ? (bits >> (width - 1) & lowest) * low_mask(width) : 0;
        return (bits >> by & kept) | (signs & ~kept);
    };
    return partly(shifted(lane.bits), shifted(lane.unknown), lane.taint);
}

template <Direction kind> Word shift_by_immediate(const Elements &x) {
    return shifted_elements<kind>(x.c, x.immediate, x.width);
}

/* Shifts `b`, which is one element or a lane of them, by `c`. */
template <Direction kind> Word shift(const Elements &x) {
    auto by = [&](u64 count) { return shifted_elements<kind>(x.b, count, x.width); };
    return x.c.unknown < 256 ? for_any_count(x.c, by) : anything(x.b.taint | x.c.taint);
}

/* Shifts all elements by the low lane of the last operand. */
template <Direction kind> void shift_all(const Decoded &decoded, Machine &machine) {
    Vector result = read_numbers(decoded, machine, decoded.from_last(1));
    Word count = read_numbers(decoded, machine, decoded.from_last(0)).lanes[0];
    for (unsigned i = 0; i < decoded.length / 8U; i++) {
        result.lanes[i] = shift<kind>({count, result.lanes[i], count, 8U * decoded.element, 0});
    }
    write_vector(decoded, machine, result);
}

/* Shifts `value` by the count modulo the width, with the bits of `fill` coming in. */
template <bool leftwards>
Word funnelled(const Word &value, const Word &fill, const Word &count, unsigned width) {
    return for_any_count(count & constant(width - 1), [&](u64 bits) {
        unsigned by = unsigned(bits);
        return by == 0     ? value
               : leftwards ? shift_left(value, by) | shift_right(fill, width - by)
                           : shift_right(value, by) | shift_left(fill, width - by);
    });
}

template <bool leftwards> Word rotate(const Elements &x) {
    return funnelled<leftwards>(x.c, x.c, constant(x.immediate), x.width);
}

template <bool leftwards> Word rotate_by_element(const Elements &x) {
    return funnelled<leftwards>(x.b, x.b, x.c, x.width);
}

template <bool leftwards> Word funnel(const Elements &x) {
    return funnelled<leftwards>(x.b, x.c, constant(x.immediate), x.width);
}

template <bool leftwards> Word funnel_by_element(const Elements &x) {
    return funnelled<leftwards>(x.a, x.b, x.c, x.width);
}

/* Each byte of `positions` says where in `lane` that byte of the result starts. */
Word bytes_from_anywhere(const Word &lane, const Word &positions) {
    Word result;
    for (unsigned at = 0; at < 64; at += 8) {
        deposit(result, at,
                truncate(funnelled<false>(lane, lane, shift_right(positions, at), 64), 8));
    }
    return result;
}

Word pick_bytes(const Elements &x) {
    return bytes_from_anywhere(x.c, x.b);
}

/* Moves each picked bit to the sign of its byte, from which the mask is then made. */
Word pick_bits(const Elements &x) {
    return shift_left(bytes_from_anywhere(x.b, x.c), 7);
}

/* Compilers keep pairs of pointers in vectors, and advance them there. */
template <bool subtracts> void add_lanes(const Decoded &decoded, Machine &machine) {
    Placement &placement = machine.placement;
    Vector result = read_vector(decoded, machine, decoded.from_last(1));
    Vector other = read_vector(decoded, machine, decoded.from_last(0));
    for (unsigned i = 0; i < decoded.elements; i++) {
        Word &lane = result.lanes[i];
        lane = subtracts ? placement.subtract(lane, other.lanes[i])
                         : placement.add(lane, other.lanes[i]);
    }
    write_vector(decoded, machine, result);
}

void move_vector(const Decoded &decoded, Machine &machine) {
    Room value;
    read_lanes(decoded, machine, decoded.from_last(0), value.vector.lanes);
    write_vector(decoded, machine, value.vector);
}

void blend_by_mask(const Decoded &decoded, Machine &machine) {
    Vector otherwise = read_vector(decoded, machine, decoded.from_last(1));
    write_vector(decoded, machine, read_vector(decoded, machine, decoded.from_last(0)), &otherwise);
}

u8 element_size(std::string_view name) {
    for (auto [ending, size] : {std::pair{"8", 1}, {"16", 2}, {"32", 4}, {"64", 8}}) {
        if (name.substr(0, 5) == "movdq" && name.substr(6) == ending) {
            return u8(size);
        }
    }
    return is_among(name, "pand pandn por pxor") ? 8 : element_of(name);
}

} // namespace

LaneWork::LaneWork(const Decoded &decoded, Machine &machine)
    : count(decoded.length / 8), decoded_(decoded), machine_(machine) {
    auto source = [&](unsigned place) {
        return place < decoded.sources
                   ? lanes_of(decoded, machine, decoded.from_last(place), sources_[place])
                   : NO_LANES;
    };
    a = source(2);
    b = source(1);
    c = source(0);
    const Operand &target = decoded.operands[0];
    bool is_direct = target.type == Operand::Vector && decoded.mask == NO_REGISTER;
    result = is_direct ? &machine.registers[target.slot] : result_.vector.lanes;
}

void LaneWork::finish() {
    if (result != result_.vector.lanes) {
        clear_upper_lanes(decoded_, machine_);
        return;
    }
    if (decoded_.operands[0].type == Operand::Mask) {
        result[0] = signs(result_.vector, decoded_.element, decoded_.elements);
    }
    write_vector(decoded_, machine_, result_.vector);
}

[[gnu::noinline]] void compute_elements(const Decoded &decoded, Machine &machine,
                                        Operation operation) {
    for_each_lane(decoded, machine, [=](const Elements &x) { return each_element(x, operation); });
}

Word saturated(const Word &value, unsigned width, bool is_signed) {
    Word greatest = constant(low_mask(is_signed ? width - 1 : width));
    Word least = is_signed ? ~greatest : constant(0);
    return choose(is_less(value, least, 64), least,
                  choose(is_less(greatest, value, 64), greatest, value));
}

Instruction::Rule find_elementwise_rule(Decoded &decoded, std::string_view name,
                                        std::initializer_list<ElementwiseRule> rules) {
    for (const ElementwiseRule &candidate : rules) {
        if (!is_among(name, candidate.names)) {
            continue;
        }
        decoded.element = candidate.element != 0 ? candidate.element : element_size(name);
        decoded.elements = decoded.length / decoded.element;
        decoded.masks_source = candidate.masks_source;
        decoded.sources = u8(candidate.sources);
        if (candidate.sources == Sources::TwoThatCancel) {
            decoded.sources = decoded.from_last(0).is_same_register(decoded.from_last(1)) ? 0 : 2;
        }
        return candidate.rule;
    }
    return nullptr;
}

Instruction::Rule elementwise_rule(Decoded &decoded, std::string_view name) {
    constexpr Sources ONE = Sources::One, TWO = Sources::Two, THREE = Sources::Three,
                      CANCEL = Sources::TwoThatCancel;
    constexpr Direction LEFT = Direction::Left, RIGHT = Direction::Right,
                        SIGNED = Direction::Signed;
    if (is_among(name.substr(0, 4), "psll psrl psra") && decoded.has_immediate) {
        return find_elementwise_rule(
            decoded, name,
            {
                {"psllw pslld psllq", ONE, on_lanes<shift_by_immediate<LEFT>>},
                {"psrlw psrld psrlq", ONE, on_lanes<shift_by_immediate<RIGHT>>},
                {"psraw psrad psraq", ONE, on_lanes<shift_by_immediate<SIGNED>>},
            });
    }
    return find_elementwise_rule(
        decoded, name,
        {
            {"movaps movapd movups movupd movdqa movdqu movdqa32 movdqa64 movdqu8 movdqu16 "
             "movdqu32 movdqu64 lddqu movntdq movntdqa movntps movntpd",
             ONE, rule<move_vector>},
            {"pblendmb pblendmw pblendmd pblendmq blendmps blendmpd", TWO, rule<blend_by_mask>},
            {"pblendvb blendvps blendvpd", THREE, on_elements<blend_by_sign>},
            {"pand pandd pandq andps andpd", TWO, on_lanes<both>},
            {"pandn pandnd pandnq andnps andnpd", CANCEL, on_lanes<only_second>},
            {"por pord porq orps orpd", TWO, on_lanes<one_or_both>},
            {"pxor pxord pxorq xorps xorpd", CANCEL, on_lanes<just_one>},
            {"pternlogd pternlogq", THREE, on_lanes<ternary>},
            {"paddb paddw paddd", TWO, on_lanes<plus>},
            {"psubb psubw psubd", CANCEL, on_lanes<minus>},
            {"paddq", TWO, rule<add_lanes<false>>},
            {"psubq", TWO, rule<add_lanes<true>>},
            {"paddsb paddsw", TWO, on_elements<saturated_sum<true, false>>},
            {"paddusb paddusw", TWO, on_elements<saturated_sum<false, false>>},
            {"psubsb psubsw", CANCEL, on_elements<saturated_sum<true, true>>},
            {"psubusb psubusw", CANCEL, on_elements<saturated_sum<false, true>>},
            {"pavgb pavgw", TWO, on_elements<average>},
            {"psignb psignw psignd", TWO, on_elements<times_sign>},
            {"pabsb pabsw pabsd pabsq", ONE, on_elements<absolute>},
            {"plzcntd plzcntq", ONE, on_elements<leading_zeros>},
            {"popcntb popcntw popcntd popcntq", ONE, on_elements<population>},
            {"pminub pminuw pminud pminuq", TWO, on_elements<minimum<false>>},
            {"pminsb pminsw pminsd pminsq", TWO, on_elements<minimum<true>>},
            {"pmaxub pmaxuw pmaxud pmaxuq", TWO, on_elements<maximum<false>>},
            {"pmaxsb pmaxsw pmaxsd pmaxsq", TWO, on_elements<maximum<true>>},
            {"pcmpeqb pcmpeqw pcmpeqd pcmpeqq", CANCEL, on_elements<equal>},
            {"pcmpgtb pcmpgtw pcmpgtd pcmpgtq", CANCEL, on_elements<greater>},
            {"pcmpb pcmpw pcmpd pcmpq", CANCEL, on_elements<compare<true>>},
            {"pcmpub pcmpuw pcmpud pcmpuq", CANCEL, on_elements<compare<false>>},
            {"ptestmb ptestmw ptestmd ptestmq", TWO, on_elements<overlap<true>>},
            {"ptestnmb ptestnmw ptestnmd ptestnmq", TWO, on_elements<overlap<false>>},
            {"psllw pslld psllq", TWO, rule<shift_all<LEFT>>, 0, false},
            {"psrlw psrld psrlq", TWO, rule<shift_all<RIGHT>>, 0, false},
            {"psraw psrad psraq", TWO, rule<shift_all<SIGNED>>, 0, false},
            {"psllvw psllvd psllvq", TWO, on_elements<shift<LEFT>>},
            {"psrlvw psrlvd psrlvq", TWO, on_elements<shift<RIGHT>>},
            {"psravw psravd psravq", TWO, on_elements<shift<SIGNED>>},
            {"prold prolq", ONE, on_elements<rotate<true>>},
            {"prord prorq", ONE, on_elements<rotate<false>>},
            {"prolvd prolvq", TWO, on_elements<rotate_by_element<true>>},
            {"prorvd prorvq", TWO, on_elements<rotate_by_element<false>>},
            {"pshldw pshldd pshldq", TWO, on_elements<funnel<true>>},
            {"pshrdw pshrdd pshrdq", TWO, on_elements<funnel<false>>},
            {"pshldvw pshldvd pshldvq", THREE, on_elements<funnel_by_element<true>>},
            {"pshrdvw pshrdvd pshrdvq", THREE, on_elements<funnel_by_element<false>>},
            {"pmultishiftqb", TWO, on_lanes<pick_bytes>, 1, false},
            {"pshufbitqmb", TWO, on_lanes<pick_bits>},
        });
}

} // namespace x86
