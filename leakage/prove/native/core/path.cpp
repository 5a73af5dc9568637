#include "core/path.h"

#include "core/remains.h"

#include <algorithm>

namespace {

void charge(Report &report, Path &path) {
    u64 bytes = sizeof(Registers) + path.changes.size() * sizeof(Change);
    path.charge = {nullptr, [&report, bytes](void *) { report.release_bytes(bytes); }};
    report.hold_bytes(bytes);
}

/* Calls visit(cell, a's content, b's content) for each cell that either path has changed. */
template <typename Visitor>
void compare(Journal &journal, const Path &a, const Path &b, Visitor visit) {
    auto left = a.changes.begin();
    auto right = b.changes.begin();
    while (left != a.changes.end() || right != b.changes.end()) {
        if (right == b.changes.end() || (left != a.changes.end() && by_cell(*left, *right))) {
            visit(*left->cell, left->content, journal.read(*left->cell));
            ++left;
        } else if (left == a.changes.end() || by_cell(*right, *left)) {
            visit(*right->cell, journal.read(*right->cell), right->content);
            ++right;
        } else {
            visit(*left->cell, left->content, right->content);
            ++left;
            ++right;
        }
    }
}

bool are_known_and_differ(const Word &a, const Word &b) {
    return (a.unknown | b.unknown) == 0 && !alike(a, b);
}

template <typename Value> bool is_pointer(const Image &image, const Value &value) {
    return value.base != ABSOLUTE || (value.unknown == 0 && image.find(value.bits) != nullptr);
}

/* Returns a value that covers both. An echo survives only if both have it. Otherwise both values
 * count as used, since the result depends on them. */
template <typename Value> Value merged(Machine &machine, const Value &a, const Value &b) {
    if (a.echo == b.echo && alike(a, b)) {
        return a;
    }
    machine.echo_used[a.echo] = machine.echo_used[b.echo] = true;
    if (alike(a, b)) {
        Value same = a;
        same.echo = machine.tags[a.echo];
        return same;
    }
    return either(unlabelled(a), unlabelled(b));
}

Word widened(const Word &old, const Word &grown) {
    return grown.unknown == old.unknown ? grown : based(anything(grown.taint), grown.base);
}

Content widened(const Content &old, Content grown) {
    if (grown.base != ABSOLUTE) {
        Content pointer = to_content(widened(to_word(old), to_word(grown)));
        pointer.writer = grown.writer;
        return pointer;
    }
    grown.unknown |= nonzero_bytes(grown.unknown & ~old.unknown) * 0xFF;
    grown.bits &= ~grown.unknown;
    return grown;
}

} // namespace

Path current_path(const Machine &machine, Position position) {
    Path path{position, {machine.registers.begin(), machine.registers.end()}, {}, {}};
    if (machine.memory.writers.tracks_all) {
        path.register_writers.assign(machine.register_writers.begin(),
                                     machine.register_writers.end());
    }
    return path;
}

Path capture(Machine &machine, Position position, Journal::Mark epoch) {
    Path path = current_path(machine, position);
    for (const Journal::Entry &entry : machine.memory.journal.writes_since(epoch)) {
        path.changes.push_back({entry.cell, entry.cell->content});
    }
    /* A merge sort, as quicksort is slow on the descending runs that a wiped stack makes. */
    std::stable_sort(path.changes.begin(), path.changes.end(), by_cell);
    auto same_cell = [](const Change &a, const Change &b) { return a.cell == b.cell; };
    path.changes.erase(std::unique(path.changes.begin(), path.changes.end(), same_cell),
                       path.changes.end());
    machine.report.work += path.changes.size();
    charge(machine.report, path);
    return path;
}

void restore(Machine &machine, const Path &path) {
    std::copy(path.registers.begin(), path.registers.end(), machine.registers.begin());
    std::copy(path.register_writers.begin(), path.register_writers.end(),
              machine.register_writers.begin());
    for (const Change &change : path.changes) {
        machine.memory.journal.write(*change.cell, change.content);
    }
}

Paths rebase(Machine &machine, const Ends &ends, Journal::Mark epoch) {
    Paths paths;
    if (ends.live) {
        paths.push_back(capture(machine, *ends.live, epoch));
    }
    for (const Path &path : ends.paths) {
        Journal::Mark inner = machine.memory.journal.begin_epoch();
        restore(machine, path);
        paths.push_back(capture(machine, path.position, epoch));
        machine.memory.journal.undo_epoch(inner);
    }
    return paths;
}

std::vector<Change> differences(Machine &machine, const Path &a, const Path &b) {
    std::vector<Change> changes;
    compare(machine.memory.journal, a, b, [&](Cell &cell, const Content &x, const Content &y) {
        if (!alike(x, y)) {
            changes.push_back({&cell, y});
        }
    });
    return changes;
}

bool can_merge(Machine &machine, const Convention &convention, const Path &a, const Path &b,
               Merge purpose) {
    bool layouts_differ = false, placements_differ = false;
    bool pointers_differ = false, values_differ = false;
    const Image &image = machine.memory.image();
    compare(machine.memory.journal, a, b, [&](Cell &cell, const Content &x, const Content &y) {
        if (alike(x, y)) {
            return;
        }
        layouts_differ |= cell.role == Role::Layout;
        placements_differ |= cell.role == Role::Address;
        values_differ |= are_known_and_differ(to_word(x), to_word(y));
        pointers_differ |=
            purpose == Merge::Calls && (is_pointer(image, x) || is_pointer(image, y));
    });
    if (purpose != Merge::Calls) {
        unsigned top = convention.stack_pointer;
        layouts_differ |= a.position.next != b.position.next ||
                          a.position.has_returned != b.position.has_returned ||
                          !alike(a.registers[top], b.registers[top]);
        /* Paths with different placements can merge only if no value in use differs, since it may
         * have been computed from the placement. Only at a return is it known which registers are
         * in use. */
        values_differ |= !a.position.has_returned;
        values_differ |=
            are_known_and_differ(a.registers[convention.result], b.registers[convention.result]);
        for (unsigned slot : convention.preserved) {
            const Word &x = a.registers[slot], &y = b.registers[slot];
            values_differ |= are_known_and_differ(x, y);
            pointers_differ |= purpose == Merge::Careful && are_known_and_differ(x, y) &&
                               is_pointer(image, x) && is_pointer(image, y);
        }
    }
    return !layouts_differ && !pointers_differ && !(placements_differ && values_differ);
}

/* Says whether `into` gained a writer. It must run before the registers' values are merged. */
static bool cover_register_writers(Machine &machine, Path &into, const Path &other) {
    if (into.register_writers.empty() || other.register_writers.empty()) {
        return false;
    }
    auto telling_writer = [&](const Path &path, unsigned slot) {
        Taint taint = remains_of(path.registers[slot], PUBLIC) | machine.report.branched;
        return taint != PUBLIC ? path.register_writers[slot] : NO_ORIGIN;
    };
    bool has_grown = false;
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        Origin old = telling_writer(into, slot);
        Origin both = machine.memory.writers.unite_for_register(old, telling_writer(other, slot));
        if (both != old) {
            into.register_writers[slot] = both;
            has_grown = true;
        }
    }
    return has_grown;
}

static bool cover_path(Machine &machine, Path &into, const Path &other, bool widen, bool are_arms) {
    bool has_grown = cover_register_writers(machine, into, other);
    auto cover = [&](const auto &old, const auto &added, bool may_widen) {
        auto grown = merged(machine, old, added);
        if (machine.keeps_remains) {
            grown = with_remains(machine, grown, old, added, are_arms);
        }
        has_grown |= !alike(old, grown) || (old.echo != grown.echo && old.echo < FIRST_TAG);
        return widen && may_widen ? widened(old, grown) : grown;
    };
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        Word grown = merged(machine, into.registers[slot], other.registers[slot]);
        bool is_flag = grown.most() <= 1 && grown.base == ABSOLUTE; /* must stay one bit wide */
        into.registers[slot] = cover(into.registers[slot], other.registers[slot], !is_flag);
    }
    /* A region's address is not widened: with no known bit left, it would count as free. */
    std::vector<Change> changes;
    compare(machine.memory.journal, into, other,
            [&](Cell &cell, const Content &old, const Content &added) {
                Content grown = cover(old, added, cell.role == Role::Data);
                has_grown |= (old.writer | DEAD) != (grown.writer | DEAD) &&
                             must_name_writer(machine, grown);
                changes.push_back({&cell, grown});
            });
    into.changes = std::move(changes);
    charge(machine.report, into);
    return has_grown;
}

bool merge(Machine &machine, Path &into, const Path &other, bool widen) {
    return cover_path(machine, into, other, widen, false);
}

void merge_arms(Machine &machine, Path &into, const Path &other) {
    cover_path(machine, into, other, false, true);
}
