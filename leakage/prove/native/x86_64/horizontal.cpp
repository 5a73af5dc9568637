/* Vector instructions that compute an element from elements in other places. */
#include "x86_64/elementwise.h"

namespace x86 {
namespace {

/* Narrows two sources into one, block by block. `narrow` gets twice the width of its result. */
template <typename Narrowing>
HOT void halve_blocks(const Decoded &decoded, Machine &machine, Narrowing narrow) {
    Room rooms[2];
    const Word *sources[] = {lanes_of(decoded, machine, decoded.from_last(1), rooms[0]),
                             lanes_of(decoded, machine, decoded.from_last(0), rooms[1])};
    unsigned width = 8 * decoded.element;
    Vector result;
    for (unsigned lane = 0; lane < decoded.length / 8U; lane++) {
        const Word *block = sources[lane % 2] + lane / 2 * 2;
        for (unsigned at = 0; at < 128; at += 2 * width) {
            Word narrowed = narrow(field(block[at / 64], at % 64, 2 * width), width);
            deposit(result.lanes[lane], at / 2, truncate(narrowed, width));
        }
    }
    write_vector(decoded, machine, result);
}

template <bool is_signed> void pack(const Decoded &decoded, Machine &machine) {
    halve_blocks(decoded, machine, [](const Word &wide, unsigned width) {
        return saturated(sign_extend(wide, 2 * width), width, is_signed);
    });
}

template <bool subtracts, bool saturates> void add_pairs(const Decoded &decoded, Machine &machine) {
    halve_blocks(decoded, machine, [](const Word &pair, unsigned width) {
        Word first = sign_extend(pair, width),
             second = sign_extend(shift_right(pair, width), width);
        Word sum = subtracts ? first - second : first + second;
        return saturates ? saturated(sum, width, true) : sum;
    });
}

/* phminposuw. */
void find_minimum(const Decoded &decoded, Machine &machine) {
    Vector source = read_numbers(decoded, machine, decoded.operands[1]);
    Word least = source.get(0, 2), position;
    for (unsigned i = 1; i < 8; i++) {
        Word is_less = is_below(source.get(i, 2), least);
        least = choose(is_less, source.get(i, 2), least);
        position = choose(is_less, constant(i), position);
    }
    write_vector(decoded, machine, {{least | shift_left(position, 16)}});
}

/* Returns the sum of the absolute differences of four bytes of each vector, from those indices
 * on. */
Word distance_of_four(const Vector &a, unsigned in_a, const Vector &b, unsigned in_b) {
    Word sum;
    for (unsigned i = 0; i < 4; i++) {
        sum = sum + truncate(absolute_difference(a.get(in_a + i, 1), b.get(in_b + i, 1)), 8);
    }
    return sum;
}

/* mpsadbw. */
void sliding_distances(const Decoded &decoded, Machine &machine) {
    Vector a = read_numbers(decoded, machine, decoded.from_last(1));
    Vector b = read_numbers(decoded, machine, decoded.from_last(0));
    Vector result;
    for (unsigned i = 0; i < decoded.elements; i++) {
        unsigned block = i / 8, choice = unsigned(decoded.immediate) >> 3 * (block % 2);
        result.set(i, 2,
                   distance_of_four(a, 16 * block + (choice & 4) + i % 8, b,
                                    16 * block + 4 * (choice & 3)));
    }
    write_vector(decoded, machine, result);
}

/* dbpsadbw. */
void shuffled_distances(const Decoded &decoded, Machine &machine) {
    Vector a = read_numbers(decoded, machine, decoded.from_last(1));
    Vector b = read_numbers(decoded, machine, decoded.from_last(0));
    Vector shuffled, result;
    for (unsigned i = 0; i < decoded.length / 4U; i++) {
        shuffled.set(i, 4, b.get(i / 4 * 4 + (decoded.immediate >> 2 * (i % 4) & 3), 4));
    }
    for (unsigned i = 0; i < decoded.elements; i++) {
        result.set(i, 2, distance_of_four(a, i / 2 * 4, shuffled, i / 4 * 8 + i % 4));
    }
    write_vector(decoded, machine, result);
}

void find_conflicts(const Decoded &decoded, Machine &machine) {
    Vector source = read_numbers(decoded, machine, decoded.operands[1]);
    unsigned size = decoded.element;
    Vector result;
    for (unsigned i = 0; i < decoded.elements; i++) {
        Word equals;
        for (unsigned earlier = 0; earlier < i; earlier++) {
            deposit(equals, earlier, is_zero(source.get(i, size) ^ source.get(earlier, size)));
        }
        result.set(i, size, equals);
    }
    write_vector(decoded, machine, result);
}

/* Returns a mask with as many ones as this one has, all at the low end. */
Word packed_mask(const Word &mask) {
    u64 surely = low_mask(__builtin_popcountll(mask.bits));
    return partly(surely, low_mask(__builtin_popcountll(mask.most())) & ~surely, mask.taint);
}

void compress(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    unsigned size = decoded.element;
    Word mask = read_mask(decoded, machine), filled = packed_mask(mask);
    Vector source = read_numbers(decoded, machine, decoded.operands[1]);
    Vector result;
    for (unsigned i = 0; i < decoded.elements; i++) {
        Word before = truncate(mask, i), element = source.get(i, size);
        unsigned first = __builtin_popcountll(before.bits),
                 last = __builtin_popcountll(before.most());
        for (unsigned place = first; place <= last && !bit(mask, i).is(0); place++) {
            bool is_new = place == last; /* no earlier element can have come here */
            result.set(place, size,
                       is_new ? element : either(result.get(place, size), element, mask.taint));
        }
    }
    if (target.type == Operand::Memory) {
        store_masked(decoded, machine, filled, result, decoded.elements);
        return;
    }
    bool keeps = decoded.mask != NO_REGISTER && !decoded.zeroes;
    Vector old = keeps ? read_numbers(decoded, machine, target) : Vector{};
    for (unsigned i = 0; i < decoded.elements; i++) {
        result.set(i, size, choose(bit(filled, i), result.get(i, size), old.get(i, size)));
    }
    write_register(decoded, machine, result);
}

void expand(const Decoded &decoded, Machine &machine) {
    unsigned size = decoded.element;
    Word mask = read_mask(decoded, machine);
    Vector source = decoded.has(Operand::Memory)
                        ? load_masked(decoded, machine, packed_mask(mask), decoded.elements, size)
                        : read_vector(decoded, machine, decoded.operands[1]);
    auto element = [&](u64 at) { return source.get(unsigned(at), size); };
    to_numbers(machine, source.lanes, LANES);
    Vector result;
    for (unsigned i = 0; i < decoded.elements; i++) {
        result.set(i, size, for_any_count(ones_in(truncate(mask, i)), element));
    }
    write_vector(decoded, machine, result);
}

} // namespace

Instruction::Rule horizontal_rule(Decoded &decoded, std::string_view name) {
    decoded.element = element_of(name);
    decoded.elements = decoded.length / decoded.element;
    return find_rule(
        name,
        {
            {"packsswb packssdw", rule<pack<true>>},
            {"packuswb packusdw", rule<pack<false>>},
            {"phaddw phaddd", rule<add_pairs<false, false>>},
            {"phsubw phsubd", rule<add_pairs<true, false>>},
            {"phaddsw", rule<add_pairs<false, true>>},
            {"phsubsw", rule<add_pairs<true, true>>},
            {"phminposuw", rule<find_minimum>},
            {"mpsadbw", rule<sliding_distances>},
            {"dbpsadbw", rule<shuffled_distances>},
            {"pconflictd pconflictq", rule<find_conflicts>},
            {"pcompressb pcompressw pcompressd pcompressq compressps compresspd", rule<compress>},
            {"pexpandb pexpandw pexpandd pexpandq expandps expandpd", rule<expand>},
        });
}

} // namespace x86
