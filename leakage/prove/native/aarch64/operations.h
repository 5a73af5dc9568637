/* What the integer vector instructions do to one element. The result is cut to its width later. */
#pragma once

#include "aarch64/elements.h"

#include <algorithm>

namespace aarch64::operations {

inline Word plus(const Elements &x) {
    return added(x.machine, x.a, x.b);
}

inline Word minus(const Elements &x) {
    return x.machine.placement.subtract(x.a, x.b);
}

inline Word times(const Elements &x) {
    return x.a * x.b;
}

template <Operation operation> Word added_to(const Elements &x) {
    return x.c + operation(x);
}

template <Operation operation> Word taken_from(const Elements &x) {
    return x.c - operation(x);
}

/* These two are for sources of less than 64 bits, and for results of half their sources' width. */

template <Operation operation, bool rounds = false> Word halved(const Elements &x) {
    return shift_right_signed(operation(x) + constant(rounds), 1);
}

template <Operation operation> Word high_half(const Elements &x) {
    u64 rounding = x.it.has(29) ? u64{1} << (x.width() - 1) : 0;
    return shift_right(operation(x) + constant(rounding), x.width());
}

inline Word precedes(const Elements &x, const Word &a, const Word &b) {
    return x.it.is_signed ? is_less(a, b, 64) : is_below(a, b);
}

inline Word greater(const Elements &x) {
    return everywhere(precedes(x, x.b, x.a), 64);
}

inline Word less(const Elements &x) {
    return everywhere(precedes(x, x.a, x.b), 64);
}

inline Word equal(const Elements &x) {
    return everywhere(is_zero(x.a ^ x.b), 64);
}

inline Word overlapping(const Elements &x) {
    return everywhere(!is_zero(x.a & x.b), 64);
}

template <Operation operation> Word opposite(const Elements &x) {
    return ~operation(x);
}

inline Word maximum(const Elements &x) {
    return choose(precedes(x, x.a, x.b), x.b, x.a);
}

inline Word minimum(const Elements &x) {
    return choose(precedes(x, x.a, x.b), x.a, x.b);
}

inline Word distance(const Elements &x) {
    return choose(precedes(x, x.a, x.b), x.b - x.a, x.a - x.b);
}

inline Word negative(const Elements &x) {
    return constant(0) - x.a;
}

inline Word both(const Elements &x) {
    return x.a & x.b;
}

inline Word only_first(const Elements &x) {
    return x.a & ~x.b;
}

inline Word one_or_both(const Elements &x) {
    return x.a | x.b;
}

inline Word first_or_not(const Elements &x) {
    return x.a | ~x.b;
}

inline Word just_one(const Elements &x) {
    return x.a ^ x.b;
}

inline Word odd_of_three(const Elements &x) {
    return x.a ^ x.b ^ x.c;
}

inline Word flipped_unless(const Elements &x) {
    return x.a ^ (x.b & ~x.c);
}

/* Takes each bit from one of two values. A bit that is known and equal in both stays known,
 * whatever the mask is. */
inline Word blend(const Word &mask, const Word &if_set, const Word &if_clear) {
    Word agreed = constant(if_set.bits & if_clear.bits);
    return (mask & if_set) | (~mask & if_clear) | agreed;
}

inline Word selected(const Elements &x) {
    return blend(x.c, x.a, x.b);
}

inline Word inserted_if(const Elements &x) {
    return blend(x.b, x.a, x.c);
}

inline Word inserted_unless(const Elements &x) {
    return blend(x.b, x.c, x.a);
}

/* Shifts `a` left by a positive amount, or right by a negative one. The amount may have any
 * size. */
inline Word moved(const Elements &x, i64 amount) {
    if (amount >= 0) {
        return amount < 64 ? shift_left(x.a, unsigned(amount)) : constant(0);
    }
    if (x.it.is_signed) {
        return shift_right_signed(x.a, unsigned(std::min<i64>(-amount, 63)));
    }
    return amount > -64 ? shift_right(x.a, unsigned(-amount)) : constant(0);
}

inline Word shift(const Elements &x) {
    return for_any_count(truncate(x.b, 8), [&](u64 by) { return moved(x, as_signed(by, 8)); });
}

/* A shift to the right rounds, by adding the last bit that it drops. */
inline Word rounding_shift(const Elements &x) {
    return for_any_count(truncate(x.b, 8), [&](u64 by) {
        i64 amount = as_signed(by, 8);
        return moved(x, amount) + (amount < 0 ? bit(moved(x, amount + 1), 0) : constant(0));
    });
}

/* These two take their amount from the immediate. */

inline Word fixed_shift(const Elements &x) {
    return moved(x, i64(x.it.immediate));
}

inline Word inserting_shift(const Elements &x) {
    Elements ones = {constant(low_mask(x.width())), x.b, x.c, x.it, x.machine, x.raised};
    return fixed_shift(x) | (x.c & ~fixed_shift(ones));
}

inline Word rotated_right(const Word &value, unsigned amount) {
    return shift_right(value, amount) | shift_left(value, (64 - amount) % 64);
}

inline Word flipped_by_rotated(const Elements &x) {
    return x.a ^ rotated_right(x.b, 63);
}

inline Word flipped_and_rotated(const Elements &x) {
    return rotated_right(x.a ^ x.b, x.it.bits(15, 10));
}

/* The sum of the products of four pairs of bytes. */
inline Word dot_product(const Elements &x) {
    Word total;
    for (unsigned position = 0; position < 32; position += 8) {
        Word a = field(x.a, position, 8), b = field(x.b, position, 8);
        total = total + (x.it.is_signed ? sign_extend(a, 8) * sign_extend(b, 8) : a * b);
    }
    return total;
}

inline Word signs_on_top(const Elements &x) {
    return leading_signs(x.a, x.width());
}

inline Word zeros_on_top(const Elements &x) {
    return zeros_at_end(truncate(x.a, x.width()), x.width(), true);
}

inline Word set_bits(const Elements &x) {
    return ones_in(truncate(x.a, 8));
}

inline Word mirrored(const Elements &x) {
    return reversed(x.a, 1, 8);
}

} // namespace aarch64::operations
