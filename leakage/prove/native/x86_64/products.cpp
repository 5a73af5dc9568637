/* Vector instructions that multiply elements, or that add up the parts of each. */
#include "x86_64/elementwise.h"

namespace x86 {
namespace {

Word low_product(const Elements &x) {
    return x.b * x.c;
}

/* If one factor is wholly unknown, the product has only the other factor's low zeros as known
 * bits. */
template <unsigned width> Word low_products(const Elements &x) {
    if (x.b.unknown == ALL || x.c.unknown == ALL) {
        u64 other = x.b.most() & x.c.most();
        return partly(0, other | differences(0, other, width), x.b.taint | x.c.taint);
    }
    return unrolled<low_product, width>(x);
}

template <bool is_signed> Word high_product(const Elements &x) {
    return is_signed ? signed_product_high(x.b, x.c, x.width) : product_high(x.b, x.c, x.width);
}

Word rounded_product(const Elements &x) {
    return shift_right(sign_extend(x.b, 16) * sign_extend(x.c, 16) + constant(1 << 14), 15);
}

/* If one factor is wholly unknown, so is nearly all of a signed product, and the work is
 * skipped. */
template <Operation operation> Word signed_high_products(const Elements &x) {
    bool is_hopeless = x.b.unknown == ALL || x.c.unknown == ALL;
    return is_hopeless ? anything(x.b.taint | x.c.taint) : unrolled<operation, 16>(x);
}

template <bool is_signed> Word wide_product(const Elements &x) {
    return widened<is_signed>(x.b, 32) * widened<is_signed>(x.c, 32);
}

Word add_low_52(const Elements &x) {
    return x.a + truncate(truncate(x.b, 52) * truncate(x.c, 52), 52);
}

Word add_high_52(const Elements &x) {
    return x.a + product_high(truncate(x.b, 52), truncate(x.c, 52), 52);
}

/* Sums the products of the parts of two elements. All parts are signed, except bytes of `b`. */
template <unsigned part> Word dot_product(const Elements &x) {
    Word sum;
    for (unsigned at = 0; at < x.width; at += part) {
        sum = sum + widened<part != 8>(shift_right(x.b, at), part) *
                        sign_extend(shift_right(x.c, at), part);
    }
    return sum;
}

Word saturated_dot_product(const Elements &x) {
    return saturated(dot_product<8>(x), x.width, true);
}

template <unsigned part, bool saturates> Word add_dot_product(const Elements &x) {
    Word sum = sign_extend(x.a, x.width) + dot_product<part>(x);
    return saturates ? saturated(sum, x.width, true) : sum;
}

Word distance_of_bytes(const Elements &x) {
    Word sum;
    for (unsigned at = 0; at < 64; at += 8) {
        sum = sum + truncate(absolute_difference(field(x.b, at, 8), field(x.c, at, 8)), 8);
    }
    return sum;
}

} // namespace

Instruction::Rule products_rule(Decoded &decoded, std::string_view name) {
    constexpr Sources TWO = Sources::Two, THREE = Sources::Three;
    return find_elementwise_rule(
        decoded, name,
        {
            {"pmullw", TWO, on_lanes<low_products<16>>},
            {"pmulld", TWO, on_lanes<low_products<32>>},
            {"pmullq", TWO, on_lanes<low_product>},
            {"pmulhw", TWO, on_lanes<signed_high_products<high_product<true>>>},
            {"pmulhrsw", TWO, on_lanes<signed_high_products<rounded_product>>},
            {"pmulhuw", TWO, on_elements<high_product<false>>},
            {"pmuludq", TWO, on_lanes<wide_product<false>>},
            {"pmuldq", TWO, on_lanes<wide_product<true>>},
            {"pmadd52luq", THREE, on_lanes<add_low_52>},
            {"pmadd52huq", THREE, on_lanes<add_high_52>},
            {"pmaddwd", TWO, on_elements<dot_product<16>>, 4, false},
            {"pmaddubsw", TWO, on_elements<saturated_dot_product>, 2, false},
            {"pdpbusd", THREE, on_elements<add_dot_product<8, false>>},
            {"pdpbusds", THREE, on_elements<add_dot_product<8, true>>, 4},
            {"pdpwssd", THREE, on_elements<add_dot_product<16, false>>},
            {"pdpwssds", THREE, on_elements<add_dot_product<16, true>>, 4},
            {"psadbw", TWO, on_elements<distance_of_bytes>, 8},
        });
}

} // namespace x86
