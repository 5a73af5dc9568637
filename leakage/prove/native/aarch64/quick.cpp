/* Runs an elementwise instruction on numbers faster than `elementwise` does, with the same result.
 *
 * The commonest operations get a loop of their own. It is compiled a second time for constants,
 * without any code for unknown bits, and once more for each usual size of element. */
#include "aarch64/operations.h"
#include "aarch64/saturation.h"

namespace aarch64 {
namespace {

/* Returns an element as `element_of` does, but does not note the read or allow for a pointer. */
template <bool is_known>
HOT Word plain_element(const Decoded &it, const Machine &machine, const Source &source,
                       unsigned index) {
    if (source.size == 0) {
        return constant(it.immediate);
    }
    unsigned start = source.starts[index], spare = 64 - 8 * source.size;
    const Word &lane = machine.registers[start / 8];
    auto part = [&](u64 bits) {
        u64 on_top = bits >> start % 8 * 8 << spare;
        return it.is_signed ? u64(i64(on_top) >> spare) : on_top >> spare;
    };
    return partly(part(lane.bits), is_known ? 0 : part(lane.unknown), lane.taint);
}

/* Says whether all elements of a source have the same known bits and taint, as when all are wholly
 * secret. */
bool is_uniform(const Machine &machine, const Source &source) {
    if (source.size == 0 || source.is_one_element) {
        return true;
    }
    const Word &first = machine.registers[source.slots[0]];
    for (unsigned i = 1; i < source.slot_count; i++) {
        if (!alike(first, machine.registers[source.slots[i]])) {
            return false;
        }
    }
    unsigned width = 8 * source.size % 64;
    return ((first.bits ^ first.bits >> width) | (first.unknown ^ first.unknown >> width))
               << width ==
           0;
}

bool are_uniform(const Decoded &it, const Machine &machine) {
    return is_uniform(machine, it.sources[0]) && is_uniform(machine, it.sources[1]) &&
           is_uniform(machine, it.sources[2]);
}

/* Says whether this is a concrete machine and all sources are known. It also looks at the unused
 * entries of `slots`, which is faster than counting. */
HOT bool are_concrete(const Decoded &it, const Machine &machine) {
    if (!machine.is_concrete) {
        return false;
    }
    u64 unknown = 0;
#pragma GCC unroll 3
    for (const Source &source : it.sources) {
#pragma GCC unroll 4
        for (u8 slot : source.slots) {
            unknown |= machine.registers[slot].unknown;
        }
    }
    return unknown == 0;
}

/* Returns what kind of values the sources hold, and notes that they were read. */
Inputs survey(const Decoded &it, Machine &machine) {
    u64 unknown = 0;
    Base base = ABSOLUTE;
    for (const Source &source : it.sources) {
        for (unsigned i = 0; i < source.slot_count; i++) {
            const Word &lane = machine.registers[source.slots[i]];
            unknown |= lane.unknown;
            base |= lane.base;
            machine.use_as_term(lane);
        }
    }
    if (base != ABSOLUTE || machine.path_secrets() != PUBLIC) {
        return Inputs::Any;
    }
    return unknown == 0 ? Inputs::Constants : Inputs::Numbers;
}

template <Operation operation, bool are_known>
[[gnu::noinline, gnu::flatten]] void each_element(const Decoded &it, Machine &machine) {
    const unsigned width = 8 * it.size, filled = width * it.count;
    const bool repeats = !are_known && it.count > 2 && are_uniform(it, machine);
    const unsigned count = repeats ? 1 : it.count;
    const u64 mask = low_mask(width);
    Word raised;
    u64 bits[LANES] = {}, unknown[LANES] = {};
    unsigned taints[LANES] = {};
    for (unsigned i = 0, position = 0; i < count; i++, position += width) {
        auto from = [&](unsigned source) {
            return plain_element<are_known>(it, machine, it.sources[source], i);
        };
        Word value = operation({from(0), from(1), from(2), it, machine, raised});
        bits[position / 64] |= (value.bits & mask) << position % 64;
        unknown[position / 64] |= (value.unknown & mask) << position % 64;
        taints[position / 64] |= (value.unknown & mask) != 0 ? value.taint : PUBLIC;
    }
    Vector result = {
        {partly(bits[0], unknown[0], taints[0]), partly(bits[1], unknown[1], taints[1])}};
    if (repeats) { /* More than two elements fill one lane or both. */
        u64 each = width == 8 ? EACH_BYTE : width == 16 ? EACH_QUARTER : EACH_HALF;
        result.lanes[0] = partly(bits[0] * each, unknown[0] * each, taints[0]);
        result.lanes[1] = filled > 64 ? result.lanes[0] : Word{};
    }
    raise_exceptions(machine, raised);
    write_result(it, machine, result);
}

/* Returns an element of a constant, which it takes straight from the register's bytes. */
template <unsigned size>
HOT Word known_element(const Decoded &it, const Machine &machine, unsigned start) {
    const auto *lane = reinterpret_cast<const u8 *>(&machine.registers[start / 8].bits);
    u64 bits = load_real(reinterpret_cast<u64>(lane + start % 8), size);
    u64 sign = u64{it.is_signed} << (8 * size - 1);
    return constant((bits ^ sign) - sign);
}

/* The shape of an instruction that fills a whole vector from that many sources. The elements of the
 * third source have the result's size. */
template <unsigned sources, unsigned size, unsigned source_size> struct Filling {
    HOT static bool holds(const Decoded &it) {
        return it.size == size && it.count == 16 / size && it.result_lanes == LANES &&
               it.sources[0].size == source_size &&
               (sources < 2 || it.sources[1].size == source_size) &&
               (sources < 3 || it.sources[2].size == size);
    }

    /* The operation must return a constant whenever its inputs are constants. */
    template <Operation operation>
    [[gnu::flatten]] static void of_constants(const Decoded &it, Machine &machine) {
        assume<holds>(it);
        Word raised;
        u64 bits[LANES] = {};
#pragma GCC unroll 16
        for (unsigned i = 0; i < 16 / size; i++) {
            auto start = [&](unsigned source) { return it.sources[source].starts[i]; };
            Word value =
                operation({known_element<source_size>(it, machine, start(0)),
                           sources < 2 ? Word{} : known_element<source_size>(it, machine, start(1)),
                           sources < 3 ? Word{} : known_element<size>(it, machine, start(2)), it,
                           machine, raised});
            bits[i * size / 8] |= (value.bits & low_mask(8 * size)) << i * size % 8 * 8;
        }
        raise_exceptions(machine, raised);
        write_result(it, machine, {{constant(bits[0]), constant(bits[1])}});
    }
};

Word any_operation(const Elements &x) {
    return x.it.operation(x);
}

/* These two are `plus` and `minus` without the code for pointers. */

Word plain_sum(const Elements &x) {
    return x.a + x.b;
}

Word plain_difference(const Elements &x) {
    return x.a - x.b;
}

template <Operation operation,
          void (*of_constants)(const Decoded &, Machine &) = each_element<operation, true>>
void quickly(const Decoded &it, Machine &machine) {
    switch (are_concrete(it, machine) ? Inputs::Constants : survey(it, machine)) {
    case Inputs::Constants:
        return of_constants(it, machine);
    case Inputs::Numbers:
        return each_element<operation, false>(it, machine);
    default:
        return elementwise(it, machine);
    }
}

/* Runs an operation on two elements of 64 bits, which are whole lanes. Returns false, and changes
 * no register, if the sources are not of the kind that `inputs` says. */
template <Operation operation, Inputs inputs>
[[gnu::flatten]] bool each_lane(const Decoded &it, Machine &machine) {
    u64 unexpected = 0;
    auto from = [&](const Source &source, unsigned index) {
        if (source.size == 0) {
            return constant(it.immediate);
        }
        const Word &lane = machine.registers[source.starts[index] / 8];
        unexpected |= inputs == Inputs::Concrete ? lane.unknown : lane.base;
        return View(machine, inputs).use_as_term(lane);
    };
    Word raised;
    auto elements = [&](unsigned index) -> Elements {
        return {from(it.sources[0], index),
                from(it.sources[1], index),
                from(it.sources[2], index),
                it,
                machine,
                raised};
    };
    Elements first = elements(0), second = elements(1);
    if (unexpected != 0) {
        return false;
    }
    Word low = operation(first), high = operation(second);
    machine.registers[it.result] = low;
    machine.registers[it.result + 1] = high;
    raise_exceptions(machine, raised);
    return true;
}

template <Operation operation> void by_lanes(const Decoded &it, Machine &machine) {
    if (!(machine.is_concrete ? each_lane<operation, Inputs::Concrete>(it, machine)
                              : each_lane<operation, Inputs::Numbers>(it, machine))) {
        elementwise(it, machine);
    }
}

void list_slots(Source &source, unsigned count) {
    source.is_one_element = true;
    for (unsigned i = 0; i < count && source.size != 0; i++) {
        u8 slot = u8(source.starts[i] / 8), *end = source.slots.data() + source.slot_count;
        if (std::find(source.slots.data(), end, slot) == end) {
            source.slots.at(source.slot_count++) = slot;
        }
        source.is_one_element &= source.starts[i] == source.starts[0];
    }
}

using Shortcut = std::pair<Operation, Form::Prepare>;

template <Operation operation, Operation on_numbers = operation>
constexpr Shortcut FOR_LANES = {operation, plain<by_lanes<on_numbers>>};

template <Operation operation, typename... Fillings> Rule for_filling(Decoded &it) {
    Rule found = rule<quickly<operation>>;
    ((found = Fillings::holds(it)
                  ? rule<quickly<operation, Fillings::template of_constants<operation>>>
                  : found),
     ...);
    return found;
}

/* For an operation on that many sources, which is common with elements of 2 and 4 bytes. */
template <unsigned sources, Operation operation, Operation on_numbers = operation, typename... More>
constexpr Shortcut FOR_ELEMENTS = {
    operation, for_filling<on_numbers, Filling<sources, 2, 2>, Filling<sources, 4, 4>, More...>};

template <unsigned sources, Operation operation>
constexpr Shortcut FOR_PRODUCTS =
    FOR_ELEMENTS<sources, operation, operation, Filling<sources, 4, 2>, Filling<sources, 8, 4>>;

Rule find_shortcut(Decoded &it, std::initializer_list<Shortcut> shortcuts, Rule otherwise) {
    for (auto [operation, prepare] : shortcuts) {
        if (operation == it.operation) {
            return prepare(it);
        }
    }
    return otherwise;
}

} // namespace

Rule quick_rule(Decoded &it) {
    using namespace operations;
    bool has_only_lanes = it.size == 8 && it.count == LANES;
    for (Source &source : it.sources) {
        list_slots(source, it.count);
        has_only_lanes &= source.size % 8 == 0;
    }
    if (has_only_lanes) {
        return find_shortcut(it,
                             {FOR_LANES<copy>, FOR_LANES<both>, FOR_LANES<only_first>,
                              FOR_LANES<one_or_both>, FOR_LANES<just_one>, FOR_LANES<odd_of_three>,
                              FOR_LANES<flipped_unless>, FOR_LANES<plus, plain_sum>,
                              FOR_LANES<fixed_shift>, FOR_LANES<inserting_shift>},
                             rule<by_lanes<any_operation>>);
    }
    return find_shortcut(
        it,
        {FOR_ELEMENTS<1, copy, copy, Filling<1, 1, 1>>, FOR_ELEMENTS<2, plus, plain_sum>,
         FOR_ELEMENTS<2, minus, plain_difference>, FOR_PRODUCTS<2, times>,
         FOR_PRODUCTS<3, added_to<times>>, FOR_PRODUCTS<3, taken_from<times>>,
         FOR_ELEMENTS<2, doubled_high<false>>, FOR_ELEMENTS<2, doubled_high<true>>,
         FOR_ELEMENTS<1, fixed_shift>, FOR_ELEMENTS<2, equal>, FOR_ELEMENTS<2, greater>},
        rule<quickly<any_operation>>);
}

} // namespace aarch64
