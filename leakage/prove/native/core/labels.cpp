#include "core/labels.h"

namespace {

constexpr u64 CELLS_SEARCHED_PER_STEP = 16;

/* An instruction stops giving labels after this many, unless a label has been of use. Most code
 * never compares its secret pointers, and a label keeps a loop from being summarised. */
constexpr u64 MAX_FRUITLESS_LABELS = 16;

/* Guesses whether a value is a pointer. A wrong guess costs time or precision, never soundness. */
bool looks_like_pointer(Machine &machine, const Word &value) {
    if (value.base != ABSOLUTE) {
        return machine.memory.is_region(value.base);
    }
    if (value.unknown >> 31 == 0) {
        return machine.memory.image().find(value.bits) != nullptr;
    }
    return value.unknown >> (machine.placement.address_width - 1) == 1 && (value.most() & 7) == 0;
}

/* Removes the labels for which `is_stale` holds. They belong to the current function, so they can
 * be only in registers and in the cells that it has written. */
template <typename Predicate> void drop(Machine &machine, Predicate is_stale) {
    for (Word &value : machine.registers) {
        if (has_label(value) && is_stale(value.base)) {
            value = machine.use(value);
        }
    }
    Journal &journal = machine.memory.journal;
    Journal::Entries written = journal.writes_since(machine.calls.back().epoch);
    machine.report.work += written.size() / CELLS_SEARCHED_PER_STEP;
    std::vector<Cell *> holders;
    for (const Journal::Entry &entry : written) {
        if (has_label(entry.cell->content) && is_stale(entry.cell->content.base)) {
            holders.push_back(entry.cell);
        }
    }
    for (Cell *cell : holders) {
        Content plain = to_content(machine.use(to_word(cell->content)));
        plain.writer = cell->content.writer;
        journal.write(*cell, plain);
    }
}

} // namespace

Base new_label(Machine &machine, Word value, unsigned which) {
    if (machine.is_audit || machine.calls.empty() || !looks_like_pointer(machine, value)) {
        return 0;
    }
    std::pair maker(machine.here(), which);
    auto found = machine.labels.find(maker);
    if (found == machine.labels.end()) {
        if (machine.labels.size() == AT_MOST / FIRST_LABEL - 1) {
            return 0;
        }
        found =
            machine.labels.emplace(maker, Machine::Label{Base(machine.labels.size() + 1)}).first;
    }
    if (++found->second.times_given > MAX_FRUITLESS_LABELS && !machine.placement.has_used_label) {
        return 0;
    }
    Base label = found->second.number;
    Machine::Call &call = machine.calls.back();
    if (!call.labels.insert(label).second) {
        drop(machine, [&](Base base) { return base / FIRST_LABEL == label; });
    }
    call.frame_changes++;
    return label * FIRST_LABEL;
}

void drop_labels(Machine &machine) {
    if (const std::set<Base> &own = machine.calls.back().labels; !own.empty()) {
        drop(machine, [&](Base base) { return own.count(base / FIRST_LABEL) != 0; });
    }
}

Word choose_address(Machine &machine, const Word &condition, const Word &if_set,
                    const Word &if_clear) {
    if (if_set.base == if_clear.base || (condition.taint & SECRET) == 0) {
        return choose(condition, if_set, if_clear);
    }
    Placement &placement = machine.placement;
    return choose(condition, placement.number(if_set), placement.number(if_clear));
}
