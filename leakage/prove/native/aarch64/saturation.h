/* What the saturating instructions do to one element. */
#pragma once

#include "aarch64/elements.h"

#include <algorithm>

namespace aarch64::operations {

/* Returns the exact result for known elements, before it is clamped. */
using Unbounded = i128 (*)(const Elements &);

inline i128 value_of(const Elements &x, const Word &element) {
    return x.it.is_signed ? i128{i64(element.bits)} : i128{element.bits};
}

inline i128 clamped(const Elements &x, i128 value, bool is_signed) {
    i128 greatest = low_mask(is_signed ? x.width() - 1 : x.width());
    i128 fitting = std::clamp<i128>(value, is_signed ? ~greatest : 0, greatest);
    x.raised = x.raised | constant(fitting != value ? SATURATED : 0);
    return fitting;
}

inline Word saturate(const Elements &x, Unbounded compute, bool is_signed) {
    if (x.are_known()) {
        return constant(u64(clamped(x, compute(x), is_signed)));
    }
    Taint taint = x.a.taint | x.b.taint | x.c.taint;
    x.raised = x.raised | partly(0, SATURATED, taint);
    return anything(taint);
}

/* The result is signed if the sources are. */
template <Unbounded compute> Word saturated(const Elements &x) {
    return saturate(x, compute, x.it.is_signed);
}

template <Unbounded compute> Word saturated_unsigned(const Elements &x) {
    return saturate(x, compute, false);
}

inline i128 full_value(const Elements &x) {
    return value_of(x, x.a);
}

inline i128 full_sum(const Elements &x) {
    return value_of(x, x.a) + value_of(x, x.b);
}

inline i128 full_difference(const Elements &x) {
    return value_of(x, x.a) - value_of(x, x.b);
}

/* suqadd and usqadd, whose source is signed if their destination is not. */
inline i128 full_mixed_sum(const Elements &x) {
    u64 bits = x.a.bits & low_mask(x.width());
    return value_of(x, x.c) + (x.it.is_signed ? bits : i128{as_signed(bits, x.width())});
}

inline i128 full_negative(const Elements &x) {
    return -value_of(x, x.a);
}

inline i128 full_magnitude(const Elements &x) {
    return std::max(value_of(x, x.a), -value_of(x, x.a));
}

/* Shifts `a` left by a positive amount in `b`, or right by a negative one. */
template <bool rounds> i128 full_shift(const Elements &x) {
    i128 value = value_of(x, x.a);
    i64 amount = as_signed(x.b.bits, 8);
    if (amount >= 64) { /* all but zero saturates */
        return std::clamp<i128>(value, -1, 1) * (i128{1} << 64);
    }
    if (amount >= 0) {
        return value * (i128{1} << amount);
    }
    i64 distance = std::min<i64>(-amount, 66);
    return (value + (rounds ? i128{1} << (distance - 1) : 0)) >> distance;
}

inline i128 full_doubled_product(const Elements &x) {
    return 2 * value_of(x, x.a) * value_of(x, x.b);
}

/* sqdmlal and sqdmlsl saturate the product too. */
template <int sign> i128 full_accumulated(const Elements &x) {
    return value_of(x, x.c) + sign * clamped(x, full_doubled_product(x), true);
}

/* sqrdmlah and sqrdmlsh. */
template <int sign> i128 full_accumulated_high(const Elements &x) {
    i128 half = i128{1} << (x.width() - 1);
    return value_of(x, x.c) + ((sign * full_doubled_product(x) + half) >> x.width());
}

/* sqdmulh and sqrdmulh. Only the square of the least number saturates, so a product with a public
 * factor mostly leaves FPSR public. */
template <bool rounds> Word doubled_high(const Elements &x) {
    Word least = constant(ALL << (x.width() - 1));
    Word overflows = is_zero(x.a ^ least) & is_zero(x.b ^ least);
    x.raised = x.raised | shift_left(overflows, __builtin_ctzll(SATURATED));
    Word half = constant(rounds ? u64{1} << (x.width() - 2) : 0);
    return shift_right_signed(x.a * x.b + half, x.width() - 1) - overflows;
}

} // namespace aarch64::operations
