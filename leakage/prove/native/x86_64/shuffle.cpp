/* Vector instructions that move bytes about.
 *
 * If the instruction alone fixes the pattern, each byte of the result has an origin: a byte of the
 * last two operands laid end to end, or zero. Decoding turns the origins into Decoded::pieces. */
#include "x86_64/elementwise.h"

#include <functional>

namespace x86 {
namespace {

constexpr unsigned FIRST = 0, SECOND = 64, ZERO = 128;
constexpr unsigned BLOCK = 16; /* most shuffles stay within blocks of this many bytes */

u64 rotated_left(u64 bits, unsigned count) {
    return bits << count | bits >> (0 - count) % 64;
}

/* Reads only the lanes that it needs. A lane that it drops then cannot keep a summary from being
 * reused (see summary.h). */
void shuffle(const Decoded &decoded, Machine &machine) {
    const Operand &last = decoded.from_last(0);
    Room loaded, result;
    if (last.type != Operand::Vector) {
        read_lanes(decoded, machine, last, loaded.vector.lanes);
    }
    for (unsigned i = 0; i < (decoded.operands[0].size + 7U) / 8; i++) {
        result.vector.lanes[i] = constant(0);
    }
    for (const Decoded::Piece &piece : decoded.pieces) {
        Word lane =
            piece.slot == NO_REGISTER ? loaded.vector.lanes[piece.from] : machine.get(piece.slot);
        Word &target = result.vector.lanes[piece.to];
        if (piece.mask == ALL && piece.rotation == 0) { /* a whole lane may be a pointer */
            target = lane;
            continue;
        }
        lane = machine.placement.number(lane);
        deposit(target, 0,
                partly(rotated_left(lane.bits, piece.rotation) & piece.mask,
                       rotated_left(lane.unknown, piece.rotation) & piece.mask, lane.taint));
    }
    write_vector(decoded, machine, result.vector);
}

/* Records that byte `at` of the result comes from that origin. */
void add_origin(Decoded &decoded, unsigned at, unsigned origin) {
    const Operand &source = decoded.from_last(origin >= SECOND ? 0 : 1);
    u8 from = origin % 64 / 8;
    Decoded::Piece added = {u64{0xFF} << at % 8 * 8,
                            source.type == Operand::Vector ? u16(source.slot + from)
                                                           : u16{NO_REGISTER},
                            from, u8(at / 8), u8((at - origin) % 8 * 8)};
    for (Decoded::Piece &piece : decoded.pieces) {
        if (std::tie(piece.slot, piece.from, piece.to, piece.rotation) ==
            std::tie(added.slot, added.from, added.to, added.rotation)) {
            piece.mask |= added.mask;
            return;
        }
    }
    decoded.pieces.push_back(added);
}

/* Gives the origin of element i, counted in bytes. */
using Pattern = std::function<unsigned(unsigned)>;

/* Returns the rule for a fixed pattern. `size` is the size of the pattern's elements, and `masked`
 * that of the elements which a write mask governs. */
Instruction::Rule fixed(Decoded &decoded, unsigned size, unsigned masked, const Pattern &pattern) {
    for (unsigned at = 0; at < decoded.operands[0].size; at++) {
        if (unsigned origin = pattern(at / size); origin < ZERO) {
            add_origin(decoded, at, origin + at % size);
        }
    }
    decoded.element = u8(masked);
    decoded.elements = u8(decoded.operands[0].size / masked);
    return rule<shuffle>;
}

bool starts(std::string_view name, std::string_view prefix) {
    return name.substr(0, prefix.size()) == prefix;
}

/* Returns the bytes of one element and of the whole chunk, for a name that ends in i128, f64x2,
 * i32x8 or the like. */
std::pair<unsigned, unsigned> chunk_of(std::string_view name) {
    if (name[name.size() - 2] != 'x') {
        return {8, BLOCK};
    }
    unsigned element = name[name.size() - 3] == '2' ? 4 : 8;
    return {element, element * (name.back() - '0')};
}

Instruction::Rule partial_move(Decoded &decoded, std::string_view name) {
    bool stores = decoded.operands[0].type == Operand::Memory;
    unsigned size = element_of(name);
    if (is_among(name, "movd movq movss movsd")) {
        bool merges = name[3] == 's' && !decoded.has(Operand::Memory);
        fixed(decoded, size, size, [=](unsigned i) {
            return i == 0 ? SECOND : merges ? FIRST + i * size : ZERO;
        });
        decoded.elements = 1;
        decoded.masks_source = true;
        return rule<shuffle>;
    }
    if (is_among(name, "movlps movlpd")) {
        return fixed(decoded, 8, 8, [](unsigned i) { return i == 0 ? SECOND : FIRST + 8; });
    }
    if (is_among(name, "movhps movhpd movlhps")) {
        return fixed(decoded, 8, 8, [=](unsigned i) {
            return stores ? SECOND + 8 : i == 0 ? FIRST : SECOND;
        });
    }
    if (name == "movhlps") {
        return fixed(decoded, 8, 8, [](unsigned i) { return (i == 0 ? SECOND : FIRST) + 8; });
    }
    if (is_among(name, "movddup movsldup movshdup")) {
        size = name == "movddup" ? 8 : 4;
        unsigned odd = name == "movshdup" ? 1 : 0;
        return fixed(decoded, size, size,
                     [=](unsigned i) { return SECOND + (i / 2 * 2 + odd) * size; });
    }
    return nullptr;
}

/* Broadcasts, insertions and extractions. */
Instruction::Rule part_of_vector(Decoded &decoded, std::string_view name) {
    unsigned immediate = unsigned(decoded.immediate);
    bool is_chunk = name.back() >= '0' && name.back() <= '9';
    unsigned masked = is_chunk ? chunk_of(name).first : element_of(name);
    unsigned part = is_chunk ? chunk_of(name).second : masked;
    if (is_among(name, "pbroadcastb pbroadcastw pbroadcastd pbroadcastq") ||
        starts(name, "broadcast")) {
        return fixed(decoded, part, masked, [](unsigned) { return SECOND; });
    }
    if (starts(name, "pinsr") || (starts(name, "insert") && is_chunk)) {
        unsigned place = immediate % (decoded.operands[0].size / part);
        return fixed(decoded, part, masked,
                     [=](unsigned i) { return i == place ? SECOND : FIRST + i * part; });
    }
    if (name == "insertps") {
        unsigned chosen = decoded.has(Operand::Memory) ? 0 : immediate >> 6;
        return fixed(decoded, 4, 4, [=](unsigned i) {
            return (immediate >> i & 1) != 0   ? ZERO
                   : i == (immediate >> 4 & 3) ? SECOND + 4 * chosen
                                               : FIRST + 4 * i;
        });
    }
    if (starts(name, "pextr") || starts(name, "extract")) {
        unsigned place = immediate % (decoded.operands[1].size / part);
        return fixed(decoded, part, masked,
                     [=](unsigned i) { return i == 0 ? SECOND + place * part : ZERO; });
    }
    return nullptr;
}

Instruction::Rule within_blocks(Decoded &decoded, std::string_view name) {
    unsigned immediate = unsigned(decoded.immediate);
    auto pick = [=](unsigned i) { return immediate >> (i % 4 * 2) & 3; };
    if (starts(name, "punpck") || starts(name, "unpck")) {
        unsigned size = name[0] == 'p' ? size_of(name[7]) : element_of(name);
        unsigned half = name[name[0] == 'p' ? 6 : 5] == 'h' ? BLOCK / 2 : 0;
        return fixed(decoded, size, size, [=](unsigned i) {
            unsigned at = i * size;
            return (i % 2 == 0 ? FIRST : SECOND) + at / BLOCK * BLOCK + half +
                   at % BLOCK / size / 2 * size;
        });
    }
    if (is_among(name, "pshufd permilps shufps")) {
        unsigned low = name == "shufps" ? FIRST : SECOND;
        return fixed(decoded, 4, 4, [=](unsigned i) {
            return (i % 4 < 2 ? low : SECOND) + i / 4 * BLOCK + 4 * pick(i);
        });
    }
    if (is_among(name, "permilpd shufpd")) {
        unsigned low = name == "shufpd" ? FIRST : SECOND;
        return fixed(decoded, 8, 8, [=](unsigned i) {
            return (i % 2 == 0 ? low : SECOND) + i / 2 * BLOCK + 8 * (immediate >> i & 1);
        });
    }
    if (is_among(name, "pshuflw pshufhw")) {
        unsigned half = name == "pshufhw" ? 1 : 0;
        return fixed(decoded, 2, 2, [=](unsigned i) {
            return SECOND + 2 * (i / 4 % 2 == half ? i / 4 * 4 + pick(i) : i);
        });
    }
    if (is_among(name, "palignr psrldq")) {
        bool has_upper = name == "palignr";
        return fixed(decoded, 1, 1, [=](unsigned i) {
            unsigned from = i % BLOCK + immediate, block = i / BLOCK * BLOCK;
            if (from < BLOCK) {
                return SECOND + block + from;
            }
            return has_upper && from < 2 * BLOCK ? FIRST + block + from - BLOCK : ZERO;
        });
    }
    if (name == "pslldq") {
        return fixed(decoded, 1, 1, [=](unsigned i) {
            return i % BLOCK < immediate ? ZERO : SECOND + i - immediate;
        });
    }
    if (is_among(name, "pblendw pblendd blendps blendpd")) {
        unsigned size = element_of(name);
        return fixed(decoded, size, size, [=](unsigned i) {
            return ((immediate >> i % 8 & 1) != 0 ? SECOND : FIRST) + i * size;
        });
    }
    return nullptr;
}

Instruction::Rule across_blocks(Decoded &decoded, std::string_view name) {
    unsigned immediate = unsigned(decoded.immediate), total = decoded.operands[0].size;
    if (is_among(name, "permq permpd")) {
        return fixed(decoded, 8, 8, [=](unsigned i) {
            return SECOND + 8 * (i / 4 * 4 + (immediate >> (i % 4 * 2) & 3));
        });
    }
    if (is_among(name, "perm2i128 perm2f128")) {
        return fixed(decoded, BLOCK, 8, [=](unsigned i) {
            unsigned choice = immediate >> 4 * i;
            return (choice & 8) != 0 ? ZERO
                                     : ((choice & 2) != 0 ? SECOND : FIRST) + (choice & 1) * BLOCK;
        });
    }
    if (is_among(name, "shufi32x4 shufi64x2 shuff32x4 shuff64x2")) {
        unsigned blocks = total / BLOCK;
        return fixed(decoded, BLOCK, chunk_of(name).first, [=](unsigned i) {
            return (i < blocks / 2 ? FIRST : SECOND) +
                   (immediate >> (i * blocks / 2)) % blocks * BLOCK;
        });
    }
    if (is_among(name, "alignd alignq")) {
        unsigned size = size_of(name.back());
        return fixed(decoded, size, size, [=](unsigned i) {
            unsigned from = i * size + immediate * size % total;
            return from < total ? SECOND + from : FIRST + from - total;
        });
    }
    return nullptr;
}

enum class Resizing { Plain, Signed, SaturatingSigned, SaturatingUnsigned };

template <Resizing kind> void resize(const Decoded &decoded, Machine &machine) {
    Room room;
    const Word *source = lanes_of(decoded, machine, decoded.from_last(0), room);
    unsigned width = 8 * decoded.element;
    Vector result;
    for (unsigned i = 0; i < decoded.elements; i++) {
        Word element = element_at(source, i, decoded.source_element);
        if (kind == Resizing::Signed || kind == Resizing::SaturatingSigned) {
            element = sign_extend(element, 8 * decoded.source_element);
        }
        if (kind == Resizing::SaturatingSigned) {
            element = saturated(element, width, true);
        } else if (kind == Resizing::SaturatingUnsigned) {
            element = choose(is_below(element, constant(low_mask(width))), element, constant(ALL));
        }
        deposit(result.lanes[i * width / 64], i * width % 64, truncate(element, width));
    }
    write_vector(decoded, machine, result);
}

Instruction::Rule resizing(Decoded &decoded, std::string_view name) {
    std::string_view stem = name.substr(0, name.size() - 2), sizes = name.substr(stem.size());
    if (!starts(name, "pmov") || !is_among(sizes, "bw bd bq wd wq dq qd qw qb dw db wb")) {
        return nullptr;
    }
    decoded.source_element = size_of(sizes[0]);
    decoded.element = size_of(sizes[1]);
    decoded.elements = decoded.length / std::max(decoded.element, decoded.source_element);
    decoded.masks_source = true;
    return find_rule(stem, {
                               {"pmov pmovzx", rule<resize<Resizing::Plain>>},
                               {"pmovsx", rule<resize<Resizing::Signed>>},
                               {"pmovs", rule<resize<Resizing::SaturatingSigned>>},
                               {"pmovus", rule<resize<Resizing::SaturatingUnsigned>>},
                           });
}

/* pshufb, and permilps and permilpd with their indices in a vector. */
template <unsigned size> void look_up_in_blocks(const Decoded &decoded, Machine &machine) {
    constexpr unsigned IN_BLOCK = BLOCK / size, IGNORED_BITS = size == 8 ? 1 : 0;
    Room rooms[2], result;
    const Word *table = lanes_of(decoded, machine, decoded.from_last(1), rooms[0]);
    const Word *indices = lanes_of(decoded, machine, decoded.from_last(0), rooms[1]);
    for (unsigned lane = 0; lane < decoded.length / 8U; lane++) {
        auto entry = [&](u64 at) { return element_at(table + lane / 2 * 2, unsigned(at), size); };
        Word found;
        for (unsigned at = 0; at < 64; at += 8 * size) {
            Word index = field(indices[lane], at + IGNORED_BITS, 8);
            Word is_cleared = size == 1 ? bit(index, 7) : constant(0);
            if (index.unknown != 0) {
                Word any = for_any_count(index & constant(IN_BLOCK - 1), entry);
                deposit(found, at, choose(is_cleared, constant(0), any));
            } else if (is_cleared.bits == 0) {
                deposit(found, at, entry(index.bits % IN_BLOCK));
            }
        }
        result.vector.lanes[lane] = found;
    }
    write_vector(decoded, machine, result.vector);
}

/* perm, permi2 and permt2. Operand `index_operand` has the indices. The table is the last operand,
 * and with two tables the remaining operand is the lower one. */
template <unsigned index_operand, unsigned tables>
void look_up(const Decoded &decoded, Machine &machine) {
    Room rooms[3];
    const Word *indices = lanes_of(decoded, machine, decoded.operands[index_operand], rooms[0]);
    const Word *high = lanes_of(decoded, machine, decoded.operands[2], rooms[1]);
    const Word *low =
        tables == 1 ? high
                    : lanes_of(decoded, machine, decoded.operands[1 - index_operand], rooms[2]);
    unsigned size = decoded.element, count = decoded.elements; /* a power of two */
    auto entry = [&](u64 at) {
        return element_at(at < count ? low : high, unsigned(at) & (count - 1), size);
    };
    Vector result;
    for (unsigned i = 0; i < count; i++) {
        Word index = element_at(indices, i, size) & constant(tables * count - 1);
        deposit(result.lanes[i * size / 8], i * size % 8 * 8,
                index.unknown == 0 ? entry(index.bits) : for_any_count(index, entry));
    }
    write_vector(decoded, machine, result);
}

Instruction::Rule variable(Decoded &decoded, std::string_view name) {
    decoded.element = element_of(name);
    decoded.elements = decoded.operands[0].size / decoded.element;
    return find_rule(name,
                     {
                         {"pshufb", rule<look_up_in_blocks<1>>},
                         {"permilps", rule<look_up_in_blocks<4>>},
                         {"permilpd", rule<look_up_in_blocks<8>>},
                         {"permb permw permd permq permps permpd", rule<look_up<1, 1>>},
                         {"permi2b permi2w permi2d permi2q permi2ps permi2pd", rule<look_up<0, 2>>},
                         {"permt2b permt2w permt2d permt2q permt2ps permt2pd", rule<look_up<1, 2>>},
                     });
}

} // namespace

Instruction::Rule shuffle_rule(Decoded &decoded, std::string_view name) {
    bool needs_immediate = starts(name, "perm") || name == "pshufb";
    if (needs_immediate && !decoded.has_immediate) {
        return variable(decoded, name);
    }
    for (auto find : {partial_move, part_of_vector, within_blocks, across_blocks, resizing}) {
        if (Instruction::Rule found = find(decoded, name)) {
            return found;
        }
    }
    return nullptr;
}

} // namespace x86
