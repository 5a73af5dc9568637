#include "aarch64/float_unit.h"

#include <algorithm>
#include <optional>

namespace aarch64 {
namespace {

struct Format {
    explicit Format(unsigned size)
        : fraction(size == 8   ? 52
                   : size == 4 ? 23
                               : 10),
          sign(u64{1} << (8 * size - 1)), infinity(sign - (u64{1} << fraction)),
          least_exponent(1 - int(infinity >> fraction) / 2) {}

    int fraction; /* its number of bits */
    u64 sign, infinity;
    int least_exponent; /* of a normal number's top bit */
};

int top_bit(u128 value) {
    u64 high = u64(value >> 64);
    return high != 0 ? 127 - __builtin_clzll(high) : 63 - __builtin_clzll(u64(value));
}

/* Moves the top bit to bit 124. That leaves room above for a sum, and below for a whole product. */
Real normalised(Real x) {
    int distance = 124 - top_bit(x.significand);
    x.significand <<= distance;
    x.exponent -= distance;
    return x;
}

/* Returns the first signalling NaN, or else the first quiet one. */
std::optional<Real> nan_among(std::initializer_list<Real> operands) {
    for (Real::Class kind : {Real::Signalling, Real::Quiet}) {
        for (const Real &operand : operands) {
            if (operand.kind == kind) {
                return operand;
            }
        }
    }
    return {};
}

/* The sign of a zero is left to the caller. */
Real finite_sum(const Real &a, const Real &b) {
    Real large = normalised(a), small = normalised(b);
    if (large.exponent < small.exponent) {
        std::swap(large, small);
    }
    int distance = std::min(large.exponent - small.exponent, 127);
    u128 aligned = small.significand >> distance;
    aligned |= aligned << distance != small.significand ? 1 : 0;
    auto with_sign = [](const Real &x, u128 size) { return i128(x.is_negative ? 0 - size : size); };
    return scaled_integer(with_sign(large, large.significand) + with_sign(small, aligned),
                          large.exponent);
}

} // namespace

Real scaled_integer(i128 integer, int exponent) {
    return {integer == 0 ? Real::Zero : Real::Finite, integer < 0, exponent,
            u128(integer < 0 ? -integer : integer)};
}

bool is_zero_times_infinity(const Real &a, const Real &b) {
    return std::min(a.kind, b.kind) == Real::Zero && std::max(a.kind, b.kind) == Real::Infinite;
}

FloatUnit::FloatUnit(u64 fpcr)
    : rounding(Rounding(fpcr >> 22 & 3)), flushes_((fpcr >> 24 & 1) != 0),
      has_default_nan_((fpcr >> 25 & 1) != 0), has_other_half_((fpcr >> 26 & 1) != 0) {}

Real FloatUnit::invalid() {
    raised |= INVALID;
    return {Real::Quiet};
}

/* The other format for half precision has neither infinities nor NaNs. */
Real FloatUnit::unpack(u64 bits, unsigned size) {
    const Format format(size);
    bool is_negative = (bits & format.sign) != 0;
    u64 fraction = bits & low_mask(format.fraction), biased = bits & format.infinity;
    if (biased == format.infinity && !(size == 2 && has_other_half_)) {
        u64 payload = fraction << (64 - format.fraction);
        Real::Class nan = payload >> 63 != 0 ? Real::Quiet : Real::Signalling;
        return {payload == 0 ? Real::Infinite : nan, is_negative, 0, payload};
    }
    int exponent = format.least_exponent - format.fraction;
    if (biased != 0) {
        return {Real::Finite, is_negative, exponent + int(biased >> format.fraction) - 1,
                fraction | u64{1} << format.fraction};
    }
    if (fraction != 0 && flushes_ && size != 2) {
        raised |= FLUSHED_INPUT;
        fraction = 0;
    }
    return {fraction == 0 ? Real::Zero : Real::Finite, is_negative, exponent, fraction};
}

/* Returns the magnitude in units of 2^exponent, which must fit. */
FloatUnit::Rounded FloatUnit::round_to_multiple(const Real &x, int exponent) const {
    if (exponent <= x.exponent) {
        return {x.significand << (x.exponent - exponent), false};
    }
    int dropped = std::min(exponent - x.exponent, 127);
    u128 kept = x.significand >> dropped, rest = x.significand - (kept << dropped);
    u128 half = u128{1} << (dropped - 1);
    bool is_odd = (kept & 1) != 0;
    /* Whether the magnitude is rounded up, for each member of Rounding in order. */
    const bool grows[] = {rest > half || (rest == half && is_odd),
                          !x.is_negative,
                          x.is_negative,
                          false,
                          rest >= half,
                          !is_odd};
    return {rest != 0 && grows[unsigned(rounding)] ? kept + 1 : kept, rest != 0};
}

/* Returns the encoding without its sign. On Arm, a result counts as tiny before it is rounded. */
u64 FloatUnit::pack_finite(const Real &x, unsigned size) {
    const Format format(size);
    int top = x.exponent + top_bit(x.significand);
    bool is_tiny = top < format.least_exponent;
    if (is_tiny && flushes_ && size != 2) {
        raised |= UNDERFLOWED;
        return 0;
    }
    top = std::max(top, format.least_exponent);
    Rounded rounded = round_to_multiple(x, top - format.fraction);
    /* The leading bit adds one to the exponent's field, and so may a carry from rounding. */
    u128 bits = (u128(top - format.least_exponent) << format.fraction) + rounded.value;
    bool has_infinity = size != 2 || !has_other_half_;
    if (!has_infinity && bits >= format.sign) {
        raised |= INVALID;
        return format.sign - 1;
    }
    if (has_infinity && bits >= format.infinity) {
        raised |= OVERFLOWED | INEXACT;
        Rounding outwards = x.is_negative ? Rounding::Down : Rounding::Up;
        return format.infinity - (rounding == Rounding::Nearest || rounding == outwards ? 0 : 1);
    }
    if (rounded.is_inexact) {
        raised |= is_tiny ? UNDERFLOWED | INEXACT : INEXACT;
    }
    return u64(bits);
}

u64 FloatUnit::pack(const Real &x, unsigned size) {
    const Format format(size);
    u64 sign = x.is_negative ? format.sign : 0;
    if (x.kind <= Real::Finite) {
        return x.kind == Real::Zero ? sign : sign | pack_finite(x, size);
    }
    if (size == 2 && has_other_half_) {
        raised |= INVALID;
        return x.is_nan() ? sign : sign | (format.sign - 1);
    }
    if (x.kind == Real::Infinite) {
        return sign | format.infinity;
    }
    raised |= x.kind == Real::Signalling ? INVALID : 0;
    u64 quiet = format.infinity | u64{1} << (format.fraction - 1);
    return has_default_nan_ ? quiet : sign | quiet | u64(x.significand) >> (64 - format.fraction);
}

Real FloatUnit::sum(const Real &a, const Real &b) {
    if (auto nan = nan_among({a, b})) {
        return *nan;
    }
    if (a.kind != b.kind) {
        return a.kind > b.kind ? a : b;
    }
    bool are_opposed = a.is_negative != b.is_negative;
    if (a.kind == Real::Infinite) {
        return are_opposed ? invalid() : a;
    }
    Real total = a.kind == Real::Zero ? a : finite_sum(a, b);
    if (total.kind == Real::Zero && are_opposed) {
        total.is_negative = rounding == Rounding::Down;
    }
    return total;
}

Real FloatUnit::product(const Real &a, const Real &b) {
    if (auto nan = nan_among({a, b})) {
        return *nan;
    }
    if (is_zero_times_infinity(a, b)) {
        return invalid();
    }
    return {a.kind == Real::Finite ? b.kind : a.kind, a.is_negative != b.is_negative,
            a.exponent + b.exponent, a.significand * b.significand};
}

Real FloatUnit::fused(const Real &addend, const Real &a, const Real &b) {
    if (addend.kind == Real::Quiet && is_zero_times_infinity(a, b)) {
        return invalid();
    }
    auto nan = nan_among({addend, a, b});
    return nan ? *nan : sum(addend, product(a, b));
}

Real FloatUnit::quotient(const Real &a, const Real &b) {
    if (auto nan = nan_among({a, b})) {
        return *nan;
    }
    bool is_negative = a.is_negative != b.is_negative;
    if (a.kind != b.kind) {
        raised |= a.kind == Real::Finite && b.kind == Real::Zero ? DIVIDED_BY_ZERO : 0;
        return {a.kind > b.kind ? Real::Infinite : Real::Zero, is_negative};
    }
    if (a.kind != Real::Finite) {
        return invalid();
    }
    Real dividend = normalised(a);
    u128 lost = dividend.significand % b.significand != 0 ? 1 : 0;
    return {Real::Finite, is_negative, dividend.exponent - b.exponent,
            dividend.significand / b.significand | lost};
}

Real FloatUnit::square_root(const Real &a) {
    if (a.is_nan() || a.kind == Real::Zero) {
        return a;
    }
    if (a.is_negative || a.kind == Real::Infinite) {
        return a.is_negative ? invalid() : a;
    }
    Real x = normalised(a);
    int odd = x.exponent & 1;
    u128 square = x.significand << odd;
    u64 root = 0;
    for (u64 step = u64{1} << 62; step != 0; step /= 2) {
        root += u128{root + step} * (root + step) <= square ? step : 0;
    }
    return {Real::Finite, false, (x.exponent - odd) / 2,
            root | (u128{root} * root != square ? 1 : 0)};
}

/* Here -0 is less than +0. */
Real FloatUnit::extreme(const Real &a, const Real &b, bool is_maximum) {
    if (auto nan = nan_among({a, b})) {
        return *nan;
    }
    Relation relation = compare(a, b, false);
    bool is_less = relation == Relation::Equal ? a.is_negative : relation == Relation::Less;
    return is_less == is_maximum ? b : a;
}

Relation FloatUnit::compare(const Real &a, const Real &b, bool signals) {
    if (auto nan = nan_among({a, b})) {
        raised |= signals || nan->kind == Real::Signalling ? INVALID : 0;
        return Relation::Unordered;
    }
    if (a.kind == Real::Infinite && b.kind == Real::Infinite && a.is_negative == b.is_negative) {
        return Relation::Equal;
    }
    Real difference = sum(a, -b);
    if (difference.kind == Real::Zero) {
        return Relation::Equal;
    }
    return difference.is_negative ? Relation::Less : Relation::Greater;
}

Real FloatUnit::whole(const Real &a, bool reports_inexact) {
    if (a.kind != Real::Finite || a.exponent >= 0) {
        return a;
    }
    Rounded rounded = round_to_multiple(a, 0);
    raised |= reports_inexact && rounded.is_inexact ? INEXACT : 0;
    return {rounded.value == 0 ? Real::Zero : Real::Finite, a.is_negative, 0, rounded.value};
}

u64 FloatUnit::to_integer(Real a, unsigned scale, unsigned width, bool is_signed) {
    if (a.is_nan() || a.kind == Real::Zero) {
        raised |= a.is_nan() ? INVALID : 0;
        return 0;
    }
    a.exponent += int(scale);
    bool is_huge = a.kind == Real::Infinite || a.exponent > 64;
    Rounded rounded = is_huge ? Rounded{u128{1} << 64, true} : round_to_multiple(a, 0);
    i128 value = a.is_negative ? -i128(rounded.value) : i128(rounded.value);
    i128 greatest = low_mask(is_signed ? width - 1 : width);
    i128 fitting = std::clamp<i128>(value, is_signed ? ~greatest : 0, greatest);
    if (fitting != value) {
        raised |= INVALID;
    } else if (rounded.is_inexact) {
        raised |= INEXACT;
    }
    return u64(fitting);
}

} // namespace aarch64
