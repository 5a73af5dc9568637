/* Rules for vector instructions in which each lane of the result comes from that lane of the
 * sources. They are made from an operation on one lane or on one element. */
#pragma once

#include "x86_64/vector.h"

namespace x86 {

/* An element of each of the last three operands. So a binary operation has `b` and `c`. */
struct Elements {
    const Word &a, &b, &c;
    unsigned width, immediate; /* the width is an element's, even if these are whole lanes */
};

/* An operation may return anything in the bits above the element's width. */
using Operation = Word (*)(const Elements &);

/* Reads the sources, and says where the lanes of the result go. */
class LaneWork {
  public:
    LaneWork(const Decoded &decoded, Machine &machine);

    const Word *a, *b, *c;
    Word *result;
    unsigned count;

    void finish();

  private:
    const Decoded &decoded_;
    Machine &machine_;
    Room sources_[3], result_;
};

template <typename LaneOperation>
HOT void for_each_lane(const Decoded &decoded, Machine &machine, LaneOperation operation) {
    unsigned width = 8 * decoded.element, immediate = unsigned(decoded.immediate);
    LaneWork work(decoded, machine);
    for (unsigned i = 0; i < work.count; i++) {
        Word lane = operation({work.a[i], work.b[i], work.c[i], width, immediate});
        lane.echo = 0;
        work.result[i] = lane;
    }
    work.finish();
}

/* The rule for an operation that takes whole lanes. */
template <Operation operation> void on_lanes(const Instruction &instruction, Machine &machine) {
    for_each_lane(static_cast<const Decoded &>(instruction), machine,
                  [](const Elements &x) { return operation(x); });
}

/* The rule for an operation that takes single elements. All such rules share one loop, which saves
 * code but costs a call for each element. */
void compute_elements(const Decoded &decoded, Machine &machine, Operation operation);
template <Operation operation> void on_elements(const Instruction &instruction, Machine &machine) {
    compute_elements(static_cast<const Decoded &>(instruction), machine, operation);
}

HOT Word each_element(const Elements &x, Operation operation) {
    Word lane;
#pragma GCC unroll 4
    for (unsigned at = 0; at < 64; at += x.width) {
        Word element = operation({field(x.a, at, x.width), field(x.b, at, x.width),
                                  field(x.c, at, x.width), x.width, x.immediate});
        deposit(lane, at, truncate(element, x.width));
    }
    return lane;
}

/* Turns a binary operation on elements into a quick one on lanes, at the cost of code. */
template <Operation operation, unsigned width> [[gnu::flatten]] Word unrolled(const Elements &x) {
    if ((x.b.unknown | x.c.unknown) == 0) { /* the same, specialised by the compiler */
        Word b = constant(x.b.bits), c = constant(x.c.bits);
        return constant(each_element({Word{}, b, c, width, 0}, operation).bits);
    }
    return each_element({Word{}, x.b, x.c, width, 0}, operation);
}

/* Returns a mask of the lowest bit of each element of a lane. */
inline u64 lowest_bits(unsigned width) {
    return width == 8    ? EACH_BYTE
           : width == 16 ? 0x0001000100010001
           : width == 32 ? 0x100000001
                         : 1;
}

/* Adds two lanes element by element, with no carry from one element into the next. */
inline u64 sums(u64 a, u64 b, unsigned width) {
    u64 tops = lowest_bits(width) << (width - 1);
    return ((a & ~tops) + (b & ~tops)) ^ ((a ^ b) & tops);
}

inline u64 differences(u64 a, u64 b, unsigned width) {
    return ~sums(~a, b, width);
}

/* Clamps a signed number of 64 bits to the range of an element of that width. */
Word saturated(const Word &value, unsigned width, bool is_signed);

template <bool is_signed> Word widened(const Word &value, unsigned width) {
    return is_signed ? sign_extend(value, width) : truncate(value, width);
}

inline Word absolute_difference(const Word &a, const Word &b) {
    return choose(is_below(a, b), b - a, a - b);
}

enum class Sources : u8 {
    One = 1,
    Two,
    Three,
    TwoThatCancel, /* the result is the same for any two equal sources */
};

struct ElementwiseRule {
    std::string_view names;
    Sources sources;
    Instruction::Rule rule;
    u8 element = 0;           /* if the name's last letter does not tell */
    bool masks_source = true; /* see Decoded */
};
Instruction::Rule find_elementwise_rule(Decoded &decoded, std::string_view name,
                                        std::initializer_list<ElementwiseRule> rules);

} // namespace x86
