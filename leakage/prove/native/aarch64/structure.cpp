/* ld1 to ld4 and st1 to st4: lists of `count` vector registers, with elements of `size` bytes. */
#include "aarch64/access.h"
#include "core/lanes.h"

namespace aarch64 {
namespace {

using List = Lanes<4 * LANES>; /* the bytes of up to four registers, end to end */

unsigned lanes_used(const Decoded &it) {
    return it.has(30) ? 2 : 1;
}

unsigned listed_slot(const Decoded &it, unsigned index) {
    return vector_slot(it.bits(4, 0) + index);
}

/* Converts between the order in registers and that in memory. Except for ld1 and st1, memory has
 * the first elements of all registers, then their second elements, and so on. */
void reorder(const Decoded &it, Machine &machine, List &list, bool is_load) {
    if (it.name[2] == '1') {
        return;
    }
    const unsigned width = 8 * it.size, each = 64 * lanes_used(it);
    for (Word &lane : list.lanes) {
        if (width < 64 && lane.base != ABSOLUTE) {
            lane = machine.placement.number(lane);
        }
    }
    List result;
    for (unsigned start = 0, in_memory = 0; start < each; start += width) {
        for (unsigned in_list = start; in_list < it.count * each; in_list += each) {
            unsigned from = is_load ? in_memory : in_list, to = is_load ? in_list : in_memory;
            const Word &source = list.lanes[from / 64];
            Word &target = result.lanes[to / 64];
            Word part = field(source, from % 64, width);
            target.bits |= part.bits << to % 64;
            target.unknown |= part.unknown << to % 64;
            target.taint |= part.taint;
            if (width == 64) {
                target = source;
            }
            in_memory += width;
        }
    }
    list = result;
}

void load_list(const Decoded &it, Machine &machine) {
    Access access(it, machine);
    unsigned lanes = lanes_used(it);
    List list;
    for (unsigned lane = 0; lane < it.count * lanes; lane += lanes) {
        machine.load_words(access.at(8 * lane), 8 * lanes, &list.lanes[lane]);
    }
    reorder(it, machine, list, true);
    for (unsigned i = 0; i < it.count; i++) {
        machine.registers[listed_slot(it, i)] = list.get(i * lanes, 8);
        machine.registers[listed_slot(it, i) + 1] = lanes == 2 ? list.get(2 * i + 1, 8) : Word{};
    }
    access.finish();
}

void store_list(const Decoded &it, Machine &machine) {
    Access access(it, machine);
    unsigned lanes = lanes_used(it);
    List list;
    for (unsigned lane = 0; lane < it.count * lanes; lane++) {
        list.lanes[lane] = machine.get(listed_slot(it, lane / lanes) + lane % lanes);
    }
    reorder(it, machine, list, false);
    for (unsigned lane = 0; lane < it.count * lanes; lane += lanes) {
        machine.store_words(access.at(8 * lane), 8 * lanes, &list.lanes[lane]);
    }
    access.finish();
}

void load_everywhere(const Decoded &it, Machine &machine) {
    Access access(it, machine);
    for (unsigned i = 0; i < it.count; i++) {
        Word lane = machine.load(access.at(i * it.size), it.size);
        for (unsigned filled = 8 * it.size; filled < 64; filled *= 2) {
            lane = lane | shift_left(lane, filled);
        }
        machine.registers[listed_slot(it, i)] = lane;
        machine.registers[listed_slot(it, i) + 1] = it.has(30) ? lane : Word{};
    }
    access.finish();
}

/* Returns the byte of the register at which the element starts. The field's bits below the
 * element's size mean other things. */
unsigned element_start(const Decoded &it) {
    return (it.bits(30, 30) << 3 | it.bits(12, 10)) & (0 - it.size);
}

void move_element(const Decoded &it, Machine &machine) {
    Access access(it, machine);
    unsigned position = element_start(it) % 8 * 8, width = 8 * it.size;
    for (unsigned i = 0; i < it.count; i++) {
        unsigned slot = listed_slot(it, i) + element_start(it) / 8;
        Word address = access.at(i * it.size);
        auto number = [&] { return machine.placement.number(machine.get(slot)); };
        if (it.has(22)) {
            Word value = machine.load(address, it.size);
            machine.registers[slot] =
                it.size == 8 ? value : with_field(number(), position, width, value);
        } else {
            machine.store(address, it.size,
                          it.size == 8 ? machine.get(slot) : field(number(), position, width));
        }
    }
    access.finish();
}

/* Prepares the step that is added to the base afterwards: register m, or `bytes` if m is 31.
 * Returns false if the form has no step, but its field for m is not zero. */
bool take_step(Decoded &it, unsigned bytes) {
    bool is_valid = it.has(23) || it.m == X0;
    take_base(it);
    it.indexing = it.has(23) ? Indexing::After : Indexing::None;
    if (!it.has(23) || it.m == ZERO) {
        take_immediate(it, it.has(23) ? bytes : 0);
    }
    return is_valid;
}

Rule whole_registers(Decoded &it) {
    it.count = it.bits(15, 12) == 7 ? 1 : 4 - it.bits(15, 14);
    it.size = 1 << it.bits(11, 10);
    bool has_one_element = it.size == 8 && !it.has(30);
    if (!take_step(it, 8 * lanes_used(it) * it.count) || (has_one_element && it.name[2] != '1')) {
        return nullptr;
    }
    return it.has(22) ? rule<load_list> : rule<store_list>;
}

template <unsigned size> Rule one_element(Decoded &it) {
    it.count = it.name[2] - '0';
    it.size = size;
    return take_step(it, it.count * size) ? rule<move_element> : nullptr;
}

Rule replicated(Decoded &it) {
    it.count = it.name[2] - '0';
    it.size = 1 << it.bits(11, 10);
    return take_step(it, it.count * it.size) ? rule<load_everywhere> : nullptr;
}

} // namespace

Forms structure_forms() {
    const char *lists = "st4 - st1 - st3 - st1 st1 st2 - st1 - - - - - "
                        "ld4 - ld1 - ld3 - ld1 ld1 ld2 - ld1 - - - - -";
    const char *elements = "st1 st3 st2 st4 ld1 ld3 ld2 ld4";
    return {
        {"0q 001100 p ?0 mmmmm ???? ss nnnnn ddddd", lists, whole_registers},
        {"0i 001101 p ?? mmmmm 00? iii nnnnn ddddd", elements, one_element<1>},
        {"0i 001101 p ?? mmmmm 01? ii0 nnnnn ddddd", elements, one_element<2>},
        {"0i 001101 p ?? mmmmm 10? i00 nnnnn ddddd", elements, one_element<4>},
        {"0i 001101 p ?? mmmmm 10? 001 nnnnn ddddd", elements, one_element<8>},
        {"0q 001101 p 1? mmmmm 11? 0ss nnnnn ddddd", "ld1r ld3r ld2r ld4r", replicated},
    };
}

} // namespace aarch64
