/* Instructions on vector registers, as an operation and the places of its operands.
 *
 * Element i of the result is the operation on element i of each source. A source may take its
 * elements from anywhere, so one rule serves for widening, narrowing, pairs and shuffles too. */
#pragma once

#include "aarch64/decoded.h"
#include "core/lanes.h"

namespace aarch64 {

using Vector = Lanes<LANES>;

constexpr u64 EACH_HALF = 0x0000000100000001, EACH_QUARTER = 0x0001000100010001;

/* An element of each source, extended to 64 bits. `a` and `b` come from n and m, and `c` mostly
 * from the destination. They are numbers, unless the instruction takes pointers. */
struct Elements {
    Word a, b, c;
    const Decoded &it;
    Machine &machine;
    Word &raised; /* the bits that the instruction sets in FPSR */

    bool are_known() const {
        return (a.unknown | b.unknown | c.unknown) == 0;
    }
    unsigned width() const {
        return 8 * it.size;
    }
};

/* The lowest bits of the fields that name vector registers. */
enum Field : unsigned { D = 0, N = 5, A = 10, M = 16 };

inline unsigned slot_in(const Decoded &it, Field field) {
    return vector_slot(it.bits(field + 4, field));
}

/* Returns the source with the elements `first`, `first + step` and so on, counted from that
 * slot. */
Source run_of(unsigned slot, unsigned size, unsigned first = 0, unsigned step = 1);

/* Returns the source with every other element of n, followed by every other element of m. */
Source alternate(const Decoded &it, unsigned first);

/* Makes the result consist of elements of that size. There is one if bit 28 is set. Otherwise they
 * fill 8 bytes, or 16 if Q (bit 30) is set. Returns false for a vector of one element, which is
 * reserved. */
bool take_result(Decoded &it, unsigned size);

/* The same for a scalar, or for a result of 8 bytes that goes to the half of d that Q selects. */
void take_half_result(Decoded &it, unsigned size);

/* Makes the result twice as wide as the elements of that size in n and m. For a vector, Q selects
 * which half of n and m is read. */
void take_widened(Decoded &it, unsigned size);

/* Makes the first `count` of n, m and d the sources, with elements of the result's size. */
void take_sources(Decoded &it, unsigned count);

Word element_of(const Decoded &it, Machine &machine, const Source &source, unsigned index);
Vector compute_elements(const Decoded &it, Machine &machine, Word &raised);

HOT void write_result(const Decoded &it, Machine &machine, const Vector &result) {
    write(machine, it.result, 64, result.lanes[0]);
    if (it.result_lanes == LANES) {
        machine.registers[it.result + 1] = result.lanes[1];
    }
}

/* Adds bits to FPSR. Its old bits are not an operand, so a secret in them does not count as
 * read. */
HOT void raise_exceptions(Machine &machine, const Word &raised) {
    if (!raised.is(0)) {
        Word &status = machine.registers[FPSR];
        machine.echo_used[status.echo] = true;
        status = status | machine.with_path_secrets(raised);
    }
}

void elementwise(const Decoded &it, Machine &machine);

/* Returns a faster rule that does what `elementwise` would. */
Rule quick_rule(Decoded &it);

/* Applies the operation to pairs of neighbours in the first source, until one element is left. */
void reduce(const Decoded &it, Machine &machine);

/* The operation that only moves an element. */
inline Word copy(const Elements &x) {
    return x.a;
}

/* Returns the floating-point number of that size that an immediate of eight bits encodes. */
u64 expanded_float(unsigned bits, unsigned size);

} // namespace aarch64
