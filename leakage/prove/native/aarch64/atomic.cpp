/* Ordered, exclusive and atomic accesses. With one thread, they are plain ones. */
#include "aarch64/access.h"

namespace aarch64 {
namespace {

Word base_of(const Decoded &it, Machine &machine) {
    return base_register(machine, or_sp(it.n));
}

/* Returns the address of the first or the second member of a pair. */
Word place(const Decoded &it, Machine &machine, const Word &base, unsigned index) {
    return added(machine, base, constant(u64{index} * it.size));
}

/* In these two, d and a are the registers of a pair. */

void load_ordered(const Decoded &it, Machine &machine) {
    Word base = base_of(it, machine);
    for (unsigned i = 0; i < it.count; i++) {
        write(machine, i == 0 ? it.d : it.a, 64,
              machine.load(place(it, machine, base, i), it.size));
    }
}

void store_ordered(const Decoded &it, Machine &machine) {
    Word base = base_of(it, machine), values[2];
    for (unsigned i = 0; i < it.count; i++) {
        values[i] = read(machine, i == 0 ? it.d : it.a, 8 * it.size);
    }
    for (unsigned i = 0; i < it.count; i++) {
        machine.store(place(it, machine, base, i), it.size, values[i]);
    }
}

void load_exclusive(const Decoded &it, Machine &machine) {
    Word address = base_of(it, machine);
    load_ordered(it, machine);
    machine.registers[EXCLUSIVE] = address;
}

void clear_exclusive(const Decoded &, Machine &machine) {
    machine.registers[EXCLUSIVE] = constant(0);
}

/* An interrupt can make the store fail, but the rule assumes that it succeeds. So a proof allows it
 * only if the next instruction is a cbnz that goes back a few instructions to try again. */
void store_exclusive(const Decoded &it, Machine &machine) {
    constexpr u32 RETRY = 0x35FFFF00, DISTANCE = 0xE0;
    if ((it.next_code & ~DISTANCE) != (RETRY | it.m)) {
        require_audit(machine);
    }
    Word address = base_of(it, machine);
    /* In an audit, an unknown address is left for the concrete machine to check. */
    bool is_left_open = machine.is_audit && (address.unknown | machine.get(EXCLUSIVE).unknown) != 0;
    if (!is_left_open && (address.unknown != 0 || !alike(address, machine.get(EXCLUSIVE)))) {
        throw Stop{Cause::UnknownAddress};
    }
    store_ordered(it, machine);
    clear_exclusive(it, machine);
    write(machine, it.m, 32, constant(0));
}

template <void (*body)(const Decoded &, Machine &), unsigned count = 1>
Rule accessing(Decoded &it) {
    it.size = 1 << it.bits(31, 30);
    it.count = count;
    return rule<body>;
}

Rule exclusive_pair(Decoded &it) {
    return it.d != it.a ? accessing<load_exclusive, 2>(it) : nullptr;
}

template <unsigned count> Rule exclusive_store(Decoded &it) {
    bool overlaps = it.m == it.d || it.m == it.n || it.m == it.a || it.m == ZERO;
    return overlaps ? nullptr : accessing<store_exclusive, count>(it);
}

/* The caches show whether it writes, so that is observed as the mask of a masked store is. */
void compare_and_swap(const Decoded &it, Machine &machine) {
    auto nth = [](unsigned slot, unsigned index) {
        return slot + index == SP ? unsigned{ZERO} : slot + index;
    };
    Word base = base_of(it, machine), matches = constant(1), found[2], replacements[2];
    for (unsigned i = 0; i < it.count; i++) {
        Word expected = read(machine, nth(it.m, i), 8 * it.size);
        replacements[i] = read(machine, nth(it.d, i), 8 * it.size);
        found[i] = machine.load(place(it, machine, base, i), it.size);
        matches =
            matches & ((found[i].base | expected.base) == ABSOLUTE
                           ? is_zero(found[i] ^ expected)
                           : is_null(machine, machine.placement.subtract(found[i], expected)));
    }
    machine.observe(Kind::Mask, matches.taint);
    for (unsigned i = 0; i < it.count; i++) {
        machine.store(place(it, machine, base, i), it.size,
                      choose(matches, replacements[i], found[i]));
        write(machine, nth(it.m, i), 64, found[i]);
    }
}

Rule swapped_pair(Decoded &it) {
    it.size = it.has(30) ? 8 : 4;
    it.count = 2;
    return rule<compare_and_swap>;
}

/* Returns the maximum of two signed numbers. Bit 13 makes them unsigned, and bit 12 selects the
 * minimum. */
Word extreme(const Decoded &it, const Word &a, const Word &b) {
    Word precedes = it.has(13) ? is_below(a, b) : is_less(a, b, 8 * it.size);
    return choose(precedes ^ constant(it.has(12)), b, a);
}

Word modified(const Decoded &it, Machine &machine, const Word &found, const Word &operand) {
    Placement &placement = machine.placement;
    switch (it.bits(15, 12)) {
    case 0:
        return added(machine, found, operand);
    case 1:
        return placement.bitwise(Bitwise::And, found, inverted(machine, operand, 64));
    case 2:
        return placement.bitwise(Bitwise::Xor, found, operand);
    case 3:
        return placement.bitwise(Bitwise::Or, found, operand);
    case 8:
        return operand;
    default:
        return extreme(it, placement.number(found), placement.number(operand));
    }
}

void modify(const Decoded &it, Machine &machine) {
    Word address = base_of(it, machine);
    Word operand = read(machine, it.m, 8 * it.size);
    Word found = machine.load(address, it.size);
    machine.store(address, it.size, modified(it, machine, found, operand));
    write(machine, it.d, 64, found);
}

} // namespace

/* The names leave out the letters for the size, and most of those for the order. */
Forms atomic_forms() {
    return {
        {"ss 001000 110 11111 1 11111 nnnnn ddddd", "ldar", accessing<load_ordered>},
        {"ss 111000 101 11111 1 10000 nnnnn ddddd", "ldapr", accessing<load_ordered>},
        {"ss 001000 100 11111 1 11111 nnnnn ddddd", "stlr", accessing<store_ordered>},
        {"ss 001000 010 11111 ? 11111 nnnnn ddddd", "ldxr ldaxr", accessing<load_exclusive>},
        {"1s 001000 011 11111 ? aaaaa nnnnn ddddd", "ldxp ldaxp", exclusive_pair},
        {"ss 001000 000 mmmmm ? 11111 nnnnn ddddd", "stxr stlxr", exclusive_store<1>},
        {"1s 001000 001 mmmmm ? aaaaa nnnnn ddddd", "stxp stlxp", exclusive_store<2>},
        {"11010101 00000011 0011 iiii 010 11111", "clrex", plain<clear_exclusive>},
        {"ss 001000 1a1 mmmmm l 11111 nnnnn ddddd", "cas", accessing<compare_and_swap>},
        {"0s 001000 0a1 mmmm0 l 11111 nnnnn dddd0", "casp", swapped_pair},
        {"ss 111000 al1 mmmmm 0??? 00 nnnnn ddddd",
         "ldadd ldclr ldeor ldset ldsmax ldsmin ldumax ldumin", accessing<modify>},
        {"ss 111000 al1 mmmmm 1000 00 nnnnn ddddd", "swp", accessing<modify>},
    };
}

} // namespace aarch64
