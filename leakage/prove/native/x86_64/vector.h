/* Access to the operands of vector instructions, with their masks and broadcasts. */
#pragma once

#include "core/lanes.h"
#include "x86_64/decoded.h"

namespace x86 {

using Vector = Lanes<LANES>;

/* Space for a vector that is not initialised, since clearing it takes as long as a simple rule. */
union Room {
    Room() {} /* NOLINT(modernize-use-equals-default) */
    Vector vector;
};

inline constexpr Word NO_LANES[LANES] = {};

HOT Word element_at(const Word *lanes, unsigned index, unsigned size) {
    return field(lanes[index * size / 8], index * size % 8 * 8, 8 * size);
}

/* Puts a number into bits of a lane that are zero so far. */
HOT void deposit(Word &lane, unsigned position, const Word &part) {
    lane.bits |= part.bits << position;
    lane.unknown |= part.unknown << position;
    lane.taint |= part.taint;
}

void to_numbers(Machine &machine, Word *lanes, unsigned count);

/* Reads an operand of any type into `lanes`, and returns how many lanes it fills. */
unsigned read_lanes(const Decoded &decoded, Machine &machine, const Operand &operand, Word *lanes);

/* Returns an operand's lanes as numbers. The result points into `room`, or at the register itself,
 * whose lanes still have their echoes. */
const Word *lanes_of(const Decoded &decoded, Machine &machine, const Operand &operand, Room &room);

/* Both read an operand of any type, and leave the lanes beyond it zero. */
Vector read_vector(const Decoded &decoded, Machine &machine, const Operand &operand);
Vector read_numbers(const Decoded &decoded, Machine &machine, const Operand &operand);

/* Writes the value to the first operand. Where the mask is clear, an element keeps its value,
 * becomes zero, or is taken from `otherwise` if that is given. */
void write_vector(const Decoded &decoded, Machine &machine, const Vector &value,
                  const Vector *otherwise = nullptr);

/* Writes the value to the first operand, which is a vector register, and ignores the mask. */
void write_register(const Decoded &decoded, Machine &machine, const Vector &value);
void clear_upper_lanes(const Decoded &decoded, Machine &machine);

/* Adds to the status bits of MXCSR. */
void raise_exceptions(Machine &machine, const Word &exceptions);

/* Returns the write mask, with one bit for each element. Without a mask, all of them are set. */
Word read_mask(const Decoded &decoded, Machine &machine);

/* Accesses the elements that `mask` selects, of `size` or `decoded.element` bytes each. The
 * observer sees which those are. */
Vector load_masked(const Decoded &decoded, Machine &machine, const Word &mask, unsigned count,
                   unsigned size);
void store_masked(const Decoded &decoded, Machine &machine, const Word &mask, const Vector &value,
                  unsigned count);
Word load_if(Machine &machine, const Word &enabled, const Word &address, unsigned size);
void store_if(Machine &machine, const Word &enabled, const Word &address, unsigned size,
              const Word &value);

/* Returns the sign bits of the elements, packed into one word. */
Word signs(const Vector &value, unsigned size, unsigned count);

/* Returns the size in bytes that the letter b, w, d or q stands for in a mnemonic. */
inline u8 size_of(char letter) {
    return letter == 'b' ? 1 : letter == 'w' ? 2 : letter == 'd' ? 4 : 8;
}

/* The same for a whole mnemonic, which may also end in ps, pd, ss or sd. */
u8 element_of(std::string_view name);

} // namespace x86
