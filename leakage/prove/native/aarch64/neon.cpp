/* Integer arithmetic and logic in vector registers. A `shape` here prepares the operands for one
 * class of Arm's encoding, and the templates that take a shape restrict or adjust it. */
#include "aarch64/operations.h"
#include "aarch64/saturation.h"

namespace aarch64 {
namespace {

using namespace operations;

/* Returns the size of an element, and sets whether it is signed. */
unsigned take_type(Decoded &it) {
    it.is_signed = !it.has(29);
    return 1 << it.bits(23, 22);
}

/* Prepares a result whose elements are like the sources'. Returns false for a reserved encoding.
 * The scalar form exists only for elements of 64 bits, unless the operation saturates, which a q in
 * its name says. */
bool take_uniform(Decoded &it, unsigned size) {
    bool saturates = it.name.substr(1, 2).find('q') != std::string_view::npos;
    return take_result(it, size) && (size == 8 || !it.has(28) || saturates);
}

/* For an operation that accumulates, and so has the destination as its third source. */
template <Form::Prepare shape> Rule onto(Decoded &it) {
    Rule found = shape(it);
    it.sources[2] = run_of(slot_in(it, D), it.size);
    return found;
}

/* For an operation that has no elements of 64 bits. */
template <Form::Prepare shape> Rule small(Decoded &it) {
    return it.bits(23, 22) == 3 ? nullptr : shape(it);
}

/* For one that has only elements of 16 and 32 bits. */
template <Form::Prepare shape> Rule middling(Decoded &it) {
    return it.has(23) != it.has(22) ? shape(it) : nullptr;
}

/* For one whose bit 29 does not make the sources unsigned. */
template <Form::Prepare shape> Rule of_signed(Decoded &it) {
    Rule found = shape(it);
    it.is_signed = true;
    return found;
}

/* For one whose result is the same for any two equal sources. */
template <Form::Prepare shape> Rule cancelling(Decoded &it) {
    Rule found = shape(it);
    if (it.n == it.m) {
        it.sources = {};
    }
    return found;
}

/* Compilers keep pairs of pointers in vectors, and advance them there. */
Rule same(Decoded &it) {
    bool is_valid = take_uniform(it, take_type(it));
    take_sources(it, 2);
    it.takes_pointers = it.operation == plus || it.operation == minus;
    return is_valid ? rule<elementwise> : nullptr;
}

Rule bitwise(Decoded &it) {
    take_result(it, 8);
    take_sources(it, 2);
    if (it.operation == one_or_both && it.n == it.m) {
        it.operation = copy;
        it.takes_pointers = true;
    }
    return rule<elementwise>;
}

Rule bitwise_of_three(Decoded &it) {
    bitwise(it);
    it.sources[2] = run_of(slot_in(it, A), 8);
    return rule<elementwise>;
}

Rule pairwise(Decoded &it) {
    bool is_valid = take_result(it, take_type(it));
    it.sources = {alternate(it, 0), alternate(it, 1)};
    return is_valid ? rule<elementwise> : nullptr;
}

/* The second source is the immediate, which is zero. */
Rule unary(Decoded &it) {
    bool is_valid = take_uniform(it, take_type(it));
    take_sources(it, 1);
    it.is_signed = true;
    return is_valid ? rule<elementwise> : nullptr;
}

/* The first source is added to the destination. */
Rule mixed(Decoded &it) {
    Rule found = onto<unary>(it);
    it.is_signed = !it.has(29);
    return found;
}

Rule on_bytes(Decoded &it) {
    take_result(it, 1);
    take_sources(it, 1);
    return rule<elementwise>;
}

Rule widening(Decoded &it) {
    unsigned size = take_type(it);
    if (size == 8) {
        return nullptr;
    }
    take_widened(it, size);
    return rule<elementwise>;
}

Rule half_wide(Decoded &it) {
    Rule found = widening(it);
    take_sources(it, 1);
    return found;
}

Rule widening_by_width(Decoded &it) {
    Rule found = widening(it);
    it.sources[1] = {};
    it.immediate = u64{4} * it.size;
    return found;
}

template <unsigned sources> Rule narrowing(Decoded &it) {
    take_half_result(it, take_type(it));
    for (unsigned i = 0; i < sources; i++) {
        it.sources[i] = run_of(slot_in(it, i == 0 ? N : M), 2 * it.size);
    }
    return it.size < 8 ? rule<elementwise> : nullptr;
}

Rule widening_pairs(Decoded &it) {
    unsigned size = take_type(it);
    take_result(it, 2 * size);
    it.sources = {run_of(slot_in(it, N), size, 0, 2), run_of(slot_in(it, N), size, 1, 2)};
    return size < 8 ? rule<elementwise> : nullptr;
}

template <Form::Prepare shape> Rule by_element(Decoded &it) {
    unsigned size = take_type(it), index = it.bits(11, 11) << 2 | it.bits(21, 20);
    Rule found = size == 2 || size == 4 ? shape(it) : nullptr;
    it.sources[1] = size == 2 ? run_of(vector_slot(it.bits(19, 16)), 2, index, 0)
                              : run_of(slot_in(it, M), 4, index / 2, 0);
    return found;
}

template <unsigned growth> Rule across(Decoded &it) {
    take_result(it, take_type(it));
    take_sources(it, 1);
    it.size *= growth;
    return it.count >= 4 ? rule<reduce> : nullptr;
}

Rule across_two(Decoded &it) {
    take_result(it, 8);
    take_sources(it, 1);
    it.count = 2;
    return rule<reduce>;
}

/* Decodes a shift's immediate, and returns the element's size. The field's highest set bit gives
 * the size, and the bits below it the amount. */
unsigned take_shift(Decoded &it, bool is_left) {
    u64 both = it.bits(22, 16), width = (fill_down(both) + 1) / 2;
    it.is_signed = !it.has(29);
    it.immediate = both - (is_left ? width : 2 * width);
    return unsigned(width / 8);
}

template <bool is_left> Rule shifting(Decoded &it) {
    bool is_valid = take_uniform(it, take_shift(it, is_left));
    take_sources(it, 1);
    return is_valid ? rule<elementwise> : nullptr;
}

Rule widening_shift(Decoded &it) {
    take_widened(it, take_shift(it, true));
    it.sources[1] = {};
    return rule<elementwise>;
}

Rule narrowing_shift(Decoded &it) {
    take_half_result(it, take_shift(it, false));
    it.sources[0] = run_of(slot_in(it, N), 2 * it.size);
    return rule<elementwise>;
}

/* Refuses a shift whose size field is zero. That encoding is reserved, or belongs to an earlier
 * form. */
template <Form::Prepare shape> Rule sized(Decoded &it) {
    return it.bits(22, 19) == 0 ? nullptr : shape(it);
}

/* Expands an immediate of eight bits to a lane. By its mode, the bits are shifted within each
 * element, or each fills a byte, or they encode a float. */
u64 expanded_immediate(const Decoded &it) {
    unsigned mode = it.bits(15, 12), bits = it.bits(18, 16) << 5 | it.bits(9, 5);
    if (mode < 12) {
        return (u64{bits} << mode / 2 % 4 * 8) * (mode < 8 ? EACH_HALF : EACH_QUARTER);
    }
    if (mode < 14) {
        return (((u64{bits} + 1) << (mode == 12 ? 8 : 16)) - 1) * EACH_HALF;
    }
    if (mode == 15) {
        return it.has(29) ? expanded_float(bits, 8) : expanded_float(bits, 4) * EACH_HALF;
    }
    u64 repeated = bits * EACH_BYTE;
    return it.has(29) ? nonzero_bytes(repeated & 0x8040201008040201) * 0xFF : repeated;
}

Rule with_immediate(Decoded &it) {
    take_result(it, 8);
    it.immediate = expanded_immediate(it) ^ (it.name == "mvni" ? ALL : 0);
    if (it.name == "orr" || it.name == "bic") {
        it.operation = it.name == "orr" ? one_or_both : only_first;
        it.sources[0] = run_of(it.result, 8);
    }
    return it.name == "fmov" && it.bits(30, 29) == 1 ? nullptr : rule<elementwise>;
}

} // namespace

Forms neon_forms() {
    return {
        {"0q0 x1110 ss1 mmmmm 100001 nnnnn ddddd", "add", same, plus},
        {"0q1 x1110 ss1 mmmmm 100001 nnnnn ddddd", "sub", cancelling<same>, minus},
        {"0q? x1110 ss1 mmmmm 001101 nnnnn ddddd", "cmgt cmhi", cancelling<same>, greater},
        {"0q? x1110 ss1 mmmmm 001111 nnnnn ddddd", "cmge cmhs", cancelling<same>, opposite<less>},
        {"0q0 x1110 ss1 mmmmm 100011 nnnnn ddddd", "cmtst", same, overlapping},
        {"0q1 x1110 ss1 mmmmm 100011 nnnnn ddddd", "cmeq", cancelling<same>, equal},
        {"0q? x1110 ss1 mmmmm 010001 nnnnn ddddd", "sshl ushl", same, shift},
        {"0q? x1110 ss1 mmmmm 010101 nnnnn ddddd", "srshl urshl", same, rounding_shift},
        {"0q? 01110 ss1 mmmmm 000001 nnnnn ddddd", "shadd uhadd", small<same>, halved<plus>},
        {"0q? 01110 ss1 mmmmm 000101 nnnnn ddddd", "srhadd urhadd", small<same>,
         halved<plus, true>},
        {"0q? 01110 ss1 mmmmm 001001 nnnnn ddddd", "shsub uhsub", small<same>, halved<minus>},
        {"0q? 01110 ss1 mmmmm 011001 nnnnn ddddd", "smax umax", small<same>, maximum},
        {"0q? 01110 ss1 mmmmm 011011 nnnnn ddddd", "smin umin", small<same>, minimum},
        {"0q? 01110 ss1 mmmmm 011101 nnnnn ddddd", "sabd uabd", small<same>, distance},
        {"0q? 01110 ss1 mmmmm 011111 nnnnn ddddd", "saba uaba", onto<small<same>>,
         added_to<distance>},
        {"0q0 01110 ss1 mmmmm 100111 nnnnn ddddd", "mul", small<same>, times},
        {"0q0 01110 ss1 mmmmm 100101 nnnnn ddddd", "mla", onto<small<same>>, added_to<times>},
        {"0q1 01110 ss1 mmmmm 100101 nnnnn ddddd", "mls", onto<small<same>>, taken_from<times>},
        {"0q? 01110 ss1 mmmmm 101001 nnnnn ddddd", "smaxp umaxp", small<pairwise>, maximum},
        {"0q? 01110 ss1 mmmmm 101011 nnnnn ddddd", "sminp uminp", small<pairwise>, minimum},
        {"0q0 01110 ss1 mmmmm 101111 nnnnn ddddd", "addp", pairwise, plus},
        {"0q? 01110 100 mmmmm 100101 nnnnn ddddd", "sdot udot", onto<same>, added_to<dot_product>},

        {"0q0 01110 001 mmmmm 000111 nnnnn ddddd", "and", bitwise, both},
        {"0q0 01110 011 mmmmm 000111 nnnnn ddddd", "bic", cancelling<bitwise>, only_first},
        {"0q0 01110 101 mmmmm 000111 nnnnn ddddd", "orr", bitwise, one_or_both},
        {"0q0 01110 111 mmmmm 000111 nnnnn ddddd", "orn", bitwise, first_or_not},
        {"0q1 01110 001 mmmmm 000111 nnnnn ddddd", "eor", cancelling<bitwise>, just_one},
        {"0q1 01110 011 mmmmm 000111 nnnnn ddddd", "bsl", onto<bitwise>, selected},
        {"0q1 01110 101 mmmmm 000111 nnnnn ddddd", "bit", onto<bitwise>, inserted_if},
        {"0q1 01110 111 mmmmm 000111 nnnnn ddddd", "bif", onto<bitwise>, inserted_unless},
        {"110 01110 000 mmmmm 0aaaaa nnnnn ddddd", "eor3", bitwise_of_three, odd_of_three},
        {"110 01110 001 mmmmm 0aaaaa nnnnn ddddd", "bcax", bitwise_of_three, flipped_unless},
        {"110 01110 011 mmmmm 100011 nnnnn ddddd", "rax1", bitwise, flipped_by_rotated},
        {"110 01110 100 mmmmm iiiiii nnnnn ddddd", "xar", bitwise, flipped_and_rotated},

        {"02? 01110 ss1 mmmmm 000000 nnnnn ddddd", "saddl uaddl", widening, plus},
        {"02? 01110 ss1 mmmmm 000100 nnnnn ddddd", "saddw uaddw", half_wide, plus},
        {"02? 01110 ss1 mmmmm 001000 nnnnn ddddd", "ssubl usubl", widening, minus},
        {"02? 01110 ss1 mmmmm 001100 nnnnn ddddd", "ssubw usubw", half_wide, minus},
        {"02? 01110 ss1 mmmmm 010000 nnnnn ddddd", "addhn raddhn", narrowing<2>, high_half<plus>},
        {"02? 01110 ss1 mmmmm 011000 nnnnn ddddd", "subhn rsubhn", narrowing<2>, high_half<minus>},
        {"02? 01110 ss1 mmmmm 010100 nnnnn ddddd", "sabal uabal", onto<widening>,
         added_to<distance>},
        {"02? 01110 ss1 mmmmm 011100 nnnnn ddddd", "sabdl uabdl", widening, distance},
        {"02? 01110 ss1 mmmmm 100000 nnnnn ddddd", "smlal umlal", onto<widening>, added_to<times>},
        {"02? 01110 ss1 mmmmm 101000 nnnnn ddddd", "smlsl umlsl", onto<widening>,
         taken_from<times>},
        {"02? 01110 ss1 mmmmm 110000 nnnnn ddddd", "smull umull", widening, times},

        {"0q0 01111 ss iimmmm 1000i0 nnnnn ddddd", "mul", by_element<same>, times},
        {"0q1 01111 ss iimmmm 0000i0 nnnnn ddddd", "mla", by_element<onto<same>>, added_to<times>},
        {"0q1 01111 ss iimmmm 0100i0 nnnnn ddddd", "mls", by_element<onto<same>>,
         taken_from<times>},
        {"02? 01111 ss iimmmm 1010i0 nnnnn ddddd", "smull umull", by_element<widening>, times},
        {"02? 01111 ss iimmmm 0010i0 nnnnn ddddd", "smlal umlal", by_element<onto<widening>>,
         added_to<times>},
        {"02? 01111 ss iimmmm 0110i0 nnnnn ddddd", "smlsl umlsl", by_element<onto<widening>>,
         taken_from<times>},
        {"0q? 01111 10 iimmmm 1110i0 nnnnn ddddd", "sdot udot", by_element<onto<same>>,
         added_to<dot_product>},

        {"0q? 01110 ss1 00000 001010 nnnnn ddddd", "saddlp uaddlp", widening_pairs, plus},
        {"0q? 01110 ss1 00000 011010 nnnnn ddddd", "sadalp uadalp", onto<widening_pairs>,
         added_to<plus>},
        {"0q0 01110 ss1 00000 010010 nnnnn ddddd", "cls", small<unary>, signs_on_top},
        {"0q1 01110 ss1 00000 010010 nnnnn ddddd", "clz", small<unary>, zeros_on_top},
        {"0q0 01110 001 00000 010110 nnnnn ddddd", "cnt", on_bytes, set_bits},
        {"0q1 01110 001 00000 010110 nnnnn ddddd", "not", on_bytes, opposite<copy>},
        {"0q1 01110 011 00000 010110 nnnnn ddddd", "rbit", on_bytes, mirrored},
        {"0q0 x1110 ss1 00000 100010 nnnnn ddddd", "cmgt", unary, greater},
        {"0q1 x1110 ss1 00000 100010 nnnnn ddddd", "cmge", unary, opposite<less>},
        {"0q0 x1110 ss1 00000 100110 nnnnn ddddd", "cmeq", unary, equal},
        {"0q1 x1110 ss1 00000 100110 nnnnn ddddd", "cmle", unary, opposite<greater>},
        {"0q0 x1110 ss1 00000 101010 nnnnn ddddd", "cmlt", unary, less},
        {"0q0 x1110 ss1 00000 101110 nnnnn ddddd", "abs", unary, distance},
        {"0q1 x1110 ss1 00000 101110 nnnnn ddddd", "neg", unary, negative},
        {"020 01110 ss1 00001 001010 nnnnn ddddd", "xtn", narrowing<1>, copy},
        {"021 01110 ss1 00001 001110 nnnnn ddddd", "shll", widening_by_width, fixed_shift},

        {"0q? 01110 ss1 10000 001110 nnnnn ddddd", "saddlv uaddlv", across<2>, plus},
        {"0q? 01110 ss1 10000 101010 nnnnn ddddd", "smaxv umaxv", across<1>, maximum},
        {"0q? 01110 ss1 10001 101010 nnnnn ddddd", "sminv uminv", across<1>, minimum},
        {"0q0 01110 ss1 10001 101110 nnnnn ddddd", "addv", across<1>, plus},
        {"010 11110 111 10001 101110 nnnnn ddddd", "addp", across_two, plus},

        {"0q? 011110 0000iii ???? 01 iiiii ddddd",
         "movi orr movi orr movi orr movi orr movi orr movi orr movi movi movi fmov "
         "mvni bic mvni bic mvni bic mvni bic mvni bic mvni bic mvni mvni movi fmov",
         with_immediate, copy},
        {"0q? x11110 iiiiiii 000001 nnnnn ddddd", "sshr ushr", sized<shifting<false>>, fixed_shift},
        {"0q? x11110 iiiiiii 000101 nnnnn ddddd", "ssra usra", sized<onto<shifting<false>>>,
         added_to<fixed_shift>},
        {"0q? x11110 iiiiiii 001001 nnnnn ddddd", "srshr urshr", sized<shifting<false>>,
         rounding_shift},
        {"0q? x11110 iiiiiii 001101 nnnnn ddddd", "srsra ursra", sized<onto<shifting<false>>>,
         added_to<rounding_shift>},
        {"0q1 x11110 iiiiiii 010001 nnnnn ddddd", "sri", sized<onto<shifting<false>>>,
         inserting_shift},
        {"0q0 x11110 iiiiiii 010101 nnnnn ddddd", "shl", sized<shifting<true>>, fixed_shift},
        {"0q1 x11110 iiiiiii 010101 nnnnn ddddd", "sli", sized<onto<shifting<true>>>,
         inserting_shift},
        {"020 011110 0iiiiii 100001 nnnnn ddddd", "shrn", sized<narrowing_shift>, fixed_shift},
        {"020 011110 0iiiiii 100011 nnnnn ddddd", "rshrn", sized<narrowing_shift>, rounding_shift},
        {"02? 011110 0iiiiii 101001 nnnnn ddddd", "sshll ushll", sized<widening_shift>,
         fixed_shift},
    };
}

/* Where a vector form has a twin for the upper half, the scalar form needs a line of its own. */
Forms saturating_forms() {
    const Operation narrowed = saturated<full_value>, to_unsigned = saturated_unsigned<full_value>,
                    shifted = saturated<full_shift<false>>, rounded = saturated<full_shift<true>>,
                    shifted_to_unsigned = saturated_unsigned<full_shift<false>>,
                    rounded_to_unsigned = saturated_unsigned<full_shift<true>>,
                    doubled = saturated<full_doubled_product>,
                    add_doubled = saturated<full_accumulated<1>>,
                    take_doubled = saturated<full_accumulated<-1>>,
                    add_high = saturated<full_accumulated_high<1>>,
                    take_high = saturated<full_accumulated_high<-1>>;
    constexpr Form::Prepare high = middling<of_signed<same>>, onto_high = onto<high>,
                            wide = middling<widening>, onto_wide = onto<wide>,
                            narrow = sized<narrowing_shift>, narrow_signed = of_signed<narrow>;
    return {
        {"0q? x1110 ss1 mmmmm 000011 nnnnn ddddd", "sqadd uqadd", same, saturated<full_sum>},
        {"0q? x1110 ss1 mmmmm 001011 nnnnn ddddd", "sqsub uqsub", same, saturated<full_difference>},
        {"0q? x1110 ss1 00000 001110 nnnnn ddddd", "suqadd usqadd", mixed,
         saturated<full_mixed_sum>},
        {"0q0 x1110 ss1 00000 011110 nnnnn ddddd", "sqabs", unary, saturated<full_magnitude>},
        {"0q1 x1110 ss1 00000 011110 nnnnn ddddd", "sqneg", unary, saturated<full_negative>},
        {"02? 01110 ss1 00001 010010 nnnnn ddddd", "sqxtn uqxtn", narrowing<1>, narrowed},
        {"01? 11110 ss1 00001 010010 nnnnn ddddd", "sqxtn uqxtn", narrowing<1>, narrowed},
        {"021 01110 ss1 00001 001010 nnnnn ddddd", "sqxtun", of_signed<narrowing<1>>, to_unsigned},
        {"011 11110 ss1 00001 001010 nnnnn ddddd", "sqxtun", of_signed<narrowing<1>>, to_unsigned},

        {"0q? x1110 ss1 mmmmm 010011 nnnnn ddddd", "sqshl uqshl", same, shifted},
        {"0q? x1110 ss1 mmmmm 010111 nnnnn ddddd", "sqrshl uqrshl", same, rounded},
        {"0q? x11110 iiiiiii 011101 nnnnn ddddd", "sqshl uqshl", sized<shifting<true>>, shifted},
        {"0q1 x11110 iiiiiii 011001 nnnnn ddddd", "sqshlu", of_signed<sized<shifting<true>>>,
         shifted_to_unsigned},
        {"02? 011110 0iiiiii 100101 nnnnn ddddd", "sqshrn uqshrn", narrow, shifted},
        {"01? 111110 0iiiiii 100101 nnnnn ddddd", "sqshrn uqshrn", narrow, shifted},
        {"02? 011110 0iiiiii 100111 nnnnn ddddd", "sqrshrn uqrshrn", narrow, rounded},
        {"01? 111110 0iiiiii 100111 nnnnn ddddd", "sqrshrn uqrshrn", narrow, rounded},
        {"021 011110 0iiiiii 100001 nnnnn ddddd", "sqshrun", narrow_signed, shifted_to_unsigned},
        {"011 111110 0iiiiii 100001 nnnnn ddddd", "sqshrun", narrow_signed, shifted_to_unsigned},
        {"021 011110 0iiiiii 100011 nnnnn ddddd", "sqrshrun", narrow_signed, rounded_to_unsigned},
        {"011 111110 0iiiiii 100011 nnnnn ddddd", "sqrshrun", narrow_signed, rounded_to_unsigned},

        {"0q0 x1110 ss1 mmmmm 101101 nnnnn ddddd", "sqdmulh", high, doubled_high<false>},
        {"0q1 x1110 ss1 mmmmm 101101 nnnnn ddddd", "sqrdmulh", high, doubled_high<true>},
        {"0q1 x1110 ss0 mmmmm 100001 nnnnn ddddd", "sqrdmlah", onto_high, add_high},
        {"0q1 x1110 ss0 mmmmm 100011 nnnnn ddddd", "sqrdmlsh", onto_high, take_high},
        {"020 01110 ss1 mmmmm 110100 nnnnn ddddd", "sqdmull", wide, doubled},
        {"010 11110 ss1 mmmmm 110100 nnnnn ddddd", "sqdmull", wide, doubled},
        {"020 01110 ss1 mmmmm 100100 nnnnn ddddd", "sqdmlal", onto_wide, add_doubled},
        {"010 11110 ss1 mmmmm 100100 nnnnn ddddd", "sqdmlal", onto_wide, add_doubled},
        {"020 01110 ss1 mmmmm 101100 nnnnn ddddd", "sqdmlsl", onto_wide, take_doubled},
        {"010 11110 ss1 mmmmm 101100 nnnnn ddddd", "sqdmlsl", onto_wide, take_doubled},

        {"0q0 x1111 ss iimmmm 1100i0 nnnnn ddddd", "sqdmulh", by_element<high>,
         doubled_high<false>},
        {"0q0 x1111 ss iimmmm 1101i0 nnnnn ddddd", "sqrdmulh", by_element<high>,
         doubled_high<true>},
        {"0q1 x1111 ss iimmmm 1101i0 nnnnn ddddd", "sqrdmlah", by_element<onto_high>, add_high},
        {"0q1 x1111 ss iimmmm 1111i0 nnnnn ddddd", "sqrdmlsh", by_element<onto_high>, take_high},
        {"020 01111 ss iimmmm 1011i0 nnnnn ddddd", "sqdmull", by_element<wide>, doubled},
        {"010 11111 ss iimmmm 1011i0 nnnnn ddddd", "sqdmull", by_element<wide>, doubled},
        {"020 01111 ss iimmmm 0011i0 nnnnn ddddd", "sqdmlal", by_element<onto_wide>, add_doubled},
        {"010 11111 ss iimmmm 0011i0 nnnnn ddddd", "sqdmlal", by_element<onto_wide>, add_doubled},
        {"020 01111 ss iimmmm 0111i0 nnnnn ddddd", "sqdmlsl", by_element<onto_wide>, take_doubled},
        {"010 11111 ss iimmmm 0111i0 nnnnn ddddd", "sqdmlsl", by_element<onto_wide>, take_doubled},
    };
}

} // namespace aarch64
