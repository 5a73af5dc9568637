/* Moves of elements within vector registers, and between those and general ones. */
#include "aarch64/elements.h"

namespace aarch64 {
namespace {

/* A move of whole lanes keeps their pointers. */
Rule moving(Decoded &it, const Source &source) {
    it.sources[0] = source;
    it.takes_pointers = true;
    it.operation = copy;
    return rule<elementwise>;
}

Rule unzip(Decoded &it) {
    bool is_valid = take_result(it, 1 << it.bits(23, 22));
    return is_valid ? moving(it, alternate(it, it.bits(14, 14))) : nullptr;
}

/* zip and trn take from n and m in turn. */
Rule interleave(Decoded &it) {
    if (!take_result(it, 1 << it.bits(23, 22))) {
        return nullptr;
    }
    bool is_zip = it.has(12);
    unsigned first = it.bits(14, 14) * (is_zip ? it.count / 2 : 1);
    Source source{it.size, {}};
    for (unsigned i = 0; i < it.count; i++) {
        unsigned slot = slot_in(it, i % 2 == 0 ? N : M);
        source.starts[i] = run_of(slot, it.size, first, is_zip ? 1 : 2).starts[i / 2];
    }
    return moving(it, source);
}

/* ext, in the largest elements that its distance allows. */
Rule window(Decoded &it) {
    unsigned distance = it.bits(14, 11);
    take_result(it, 1 << __builtin_ctz(distance | 8));
    unsigned skipped = distance / it.size;
    if (skipped >= it.count) {
        return nullptr;
    }
    Source source = run_of(slot_in(it, N), it.size, skipped);
    for (unsigned i = 0; i < skipped; i++) {
        source.starts[it.count - skipped + i] = run_of(slot_in(it, M), it.size).starts[i];
    }
    return moving(it, source);
}

template <unsigned container> Word reversed_elements(const Elements &x) {
    return reversed(x.a, 8 << x.it.bits(23, 22), 8 * container);
}

template <unsigned container> Rule reversal(Decoded &it) {
    take_result(it, 8);
    take_sources(it, 1);
    it.operation = reversed_elements<container>;
    return 1U << it.bits(23, 22) < container ? rule<elementwise> : nullptr;
}

/* In bits 20 to 16, the lowest set bit gives an element's size, and the bits above it its index. */
unsigned indexed_size(const Decoded &it) {
    return 1 << __builtin_ctz(it.bits(20, 16) | 16);
}

unsigned index_in(const Decoded &it) {
    return it.bits(20, 16) / (2 * indexed_size(it));
}

Source indexed_element(const Decoded &it) {
    return run_of(slot_in(it, N), indexed_size(it), index_in(it), 0);
}

Rule duplicate(Decoded &it) {
    unsigned size = indexed_size(it);
    if (size > 8 || !take_result(it, size)) {
        return nullptr;
    }
    return moving(it, it.has(11) ? run_of(it.n, size, 0, 0) : indexed_element(it));
}

Rule into_slot(Decoded &it, unsigned slot, unsigned size, const Source &source) {
    it.result = slot;
    it.result_lanes = 1;
    it.size = size;
    return moving(it, source);
}

/* smov and umov. */
Rule element_to_general(Decoded &it) {
    unsigned size = indexed_size(it), width = it.has(30) ? 8 : 4;
    it.is_signed = !it.has(12);
    bool is_valid = it.is_signed ? size < width : size <= width && (size == 8) == (width == 8);
    return is_valid ? into_slot(it, it.d, width, indexed_element(it)) : nullptr;
}

Word replaced(const Elements &x) {
    unsigned width = 8 * x.it.sources[0].size;
    return with_field(x.machine.placement.number(x.c), x.it.amount, width, x.a);
}

Rule insert(Decoded &it) {
    unsigned size = indexed_size(it), start = size * index_in(it);
    Source source =
        it.has(29) ? run_of(slot_in(it, N), size, it.bits(14, 11) / size) : run_of(it.n, size);
    Rule found = into_slot(it, slot_in(it, D) + start / 8, 8, source);
    if (size < 8) {
        it.sources[2] = run_of(it.result, 8);
        it.amount = start % 8 * 8;
        it.operation = replaced;
    }
    return size <= 8 ? found : nullptr;
}

/* fmov between the two kinds of register. Bit 19 means the upper lane. */
Rule between_files(Decoded &it) {
    unsigned size = it.width / 8, lane = it.bits(19, 19);
    if (!it.has(16)) {
        return into_slot(it, it.d, size, run_of(slot_in(it, N) + lane, size));
    }
    Rule found = into_slot(it, slot_in(it, D) + lane, size, run_of(it.n, size));
    it.result_lanes = LANES - lane;
    return found;
}

/* An index beyond the table gives zero, or with tbx leaves the byte alone. */
Word looked_up(const Elements &x) {
    Machine &machine = x.machine;
    auto lane = [&](u64 index) {
        unsigned slot = vector_slot(x.it.bits(9, 5) + unsigned(index / 2)) + index % 2;
        return machine.placement.number(machine.get(slot));
    };
    u64 lanes = u64{LANES} * (x.it.bits(14, 13) + 1);
    if (x.b.unknown == 0) {
        return x.b.bits / 8 < lanes ? field(lane(x.b.bits / 8), x.b.bits % 8 * 8, 8) : x.c;
    }
    unsigned taint = x.b.taint | (x.b.most() / 8 < lanes ? PUBLIC : x.c.taint);
    for (u64 index = 0; index < lanes; index++) {
        taint |= lane(index).taint;
    }
    return anything(taint);
}

Rule table(Decoded &it) {
    take_result(it, 1);
    it.sources[1] = run_of(slot_in(it, M), 1);
    it.sources[2] = it.has(12) ? run_of(it.result, 1) : Source{};
    return rule<elementwise>;
}

} // namespace

Forms shuffle_forms() {
    return {
        {"0q0 01110 ss0 mmmmm 0?0110 nnnnn ddddd", "uzp1 uzp2", unzip},
        {"0q0 01110 ss0 mmmmm 0?1?10 nnnnn ddddd", "trn1 zip1 trn2 zip2", interleave},
        {"0q1 01110 000 mmmmm 0iiii0 nnnnn ddddd", "ext", window},
        {"0q0 01110 000 mmmmm 0ll?00 nnnnn ddddd", "tbl tbx", table, looked_up},
        {"0q0 01110 ss1 00000 000010 nnnnn ddddd", "rev64", reversal<8>},
        {"0q1 01110 ss1 00000 000010 nnnnn ddddd", "rev32", reversal<4>},
        {"0q0 01110 ss1 00000 000110 nnnnn ddddd", "rev16", reversal<2>},
        {"0q0 01110 000 iiiii 0000g1 nnnnn ddddd", "dup", duplicate},
        {"010 11110 000 iiiii 000001 nnnnn ddddd", "dup", duplicate},
        {"0w0 01110 000 iiiii 001?11 nnnnn ddddd", "smov umov", element_to_general},
        {"010 01110 000 iiiii 000111 nnnnn ddddd", "ins", insert},
        {"011 01110 000 iiiii 0jjjj1 nnnnn ddddd", "ins", insert},
        {"000 11110 001 0011t 000000 nnnnn ddddd", "fmov", between_files},
        {"100 11110 011 0011t 000000 nnnnn ddddd", "fmov", between_files},
        {"100 11110 101 0111t 000000 nnnnn ddddd", "fmov", between_files},
    };
}

} // namespace aarch64
