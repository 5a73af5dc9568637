#include "core/remains.h"

#include "core/stack.h"

#include <algorithm>

namespace {

/* If a realigned frame can lie at more distances from its parent than this, any of its bytes is
 * assumed to land anywhere. */
constexpr i64 MAX_TRACED_DISTANCES = 32;

constexpr i64 ALLOCATOR_STACK_BYTES = 512;

u64 bytes_with(u64 taints, Taint any) {
    return nonzero_bytes(taints & any * EACH_BYTE);
}

bool has_remains(const Content &content) {
    return bytes_with(content.taints, MAY_BE_SECRET) != 0;
}

Content dead_content(u64 taints, Writer writer) {
    return {0, ALL, taints | UNINITIALISED * EACH_BYTE, ABSOLUTE, 0, Writer(writer | DEAD)};
}

/* Returns whichever of two contents has the better claim to be counted as residue. */
const Content &more_telling(const Content &a, const Content &b) {
    auto rank = [](const Content &content) {
        int of_place = (content.writer & DISPLACED) != 0 ? 1 : 2;
        if (has_remains(content)) {
            return 2 + of_place;
        }
        return (content.writer & WRITER_NUMBER) != 0 ? of_place : 0;
    };
    return rank(b) > rank(a) ? b : a;
}

/* Collects the contents that one cell may hold, to find their taints and their writers. */
class Alternatives {
  public:
    Alternatives(Machine &machine, const Content &first) : machine_(machine), best_(first) {
        add(first);
    }

    void add(const Content &content) {
        taints_ |= content.taints;
        best_ = more_telling(best_, content);
        if (must_name_writer(machine_, content)) {
            Writers &writers = machine_.memory.writers;
            origin_ = writers.unite({origin_}, writers.part(content.writer));
        }
    }

    Writer writer() const {
        if (origin_ == NO_ORIGIN) {
            return best_.writer & ~DEAD;
        }
        return machine_.memory.writers.number(origin_) | (best_.writer & DISPLACED);
    }

    Content remains() const {
        return dead_content(taints_, writer());
    }

  private:
    Machine &machine_;
    Content best_;
    u64 taints_ = 0;
    Origin origin_ = NO_ORIGIN;
};

bool is_realigned(Memory &memory, Base stack) {
    return memory.region(stack).parent != ABSOLUTE;
}

Content buried(Machine &machine, const Cell &cell) {
    const Content &content = cell.content;
    bool is_saved_register = content.echo != 0 && content.echo < FIRST_TAG;
    u64 taints = is_saved_register ? give_up(machine, to_word(content)) * EACH_BYTE
                                   : remains_of(content, machine.report.branched);
    if (is_realigned(machine.memory, cell.region) && !is_saved_register) {
        u64 written = EACH_BYTE & ~uninitialised_bytes(content);
        taints |= (written | bytes_with(content.taints, OVERWRITTEN)) * OVERWRITTEN;
    }
    return dead_content(taints, content.writer);
}

/* Adds remains to a dead cell. Its earlier remains stay, except in the bytes where `replaced` has a
 * 1. */
void add_remains(Machine &machine, Cell &cell, const Content &added, u64 replaced) {
    Memory &memory = machine.memory;
    Content old = replaced == EACH_BYTE ? Content{} : memory.journal.read(cell);
    old.taints =
        (remains_of(old, PUBLIC) | (old.taints & OVERWRITTEN * EACH_BYTE)) & ~(replaced * 0xFF);
    u64 taints = old.taints | remains_of(added, PUBLIC) |
                 (is_realigned(memory, cell.region) ? replaced * OVERWRITTEN : 0);
    memory.journal.write(cell, dead_content(taints, writer_of_either(machine, added, old)));
}

Content displaced(Content content) {
    content.writer |= DISPLACED;
    return content;
}

} // namespace

u64 remains_of(const Content &content, Taint branched) {
    u64 varying = nonzero_bytes(content.unknown) & ~uninitialised_bytes(content);
    return (content.taints & MAY_BE_SECRET * EACH_BYTE) | varying * branched;
}

Content lost_on_one_path(const Machine &machine, Content content) {
    u64 unknown = (content.writer & WRITER_NUMBER) != 0 ? content.unknown : 0;
    u64 telling = content.base != ABSOLUTE ? ALL : content.bits | unknown;
    content.taints |= nonzero_bytes(telling) * machine.report.branched;
    return content;
}

bool must_name_writer(const Machine &machine, const Content &content) {
    return machine.memory.writers.tracks_all &&
           (has_remains(content) ||
            (machine.report.branched != PUBLIC && (content.writer & WRITER_NUMBER) != 0));
}

Writer writer_of_either(Machine &machine, const Content &a, const Content &b) {
    if (a.writer == b.writer) {
        return a.writer & ~DEAD;
    }
    Alternatives both(machine, a);
    both.add(b);
    return both.writer();
}

void bury(Machine &machine, Cell &cell) {
    machine.memory.journal.write(cell, buried(machine, cell));
}

void bury_popped(Machine &machine, const Word &at, const Word &value) {
    Memory &memory = machine.memory;
    if (at.unknown == 0 && at.bits % 8 == 0 && is_stack(memory, at.base) &&
        memory.holds(at.base, i64(at.bits), 8, true)) {
        bury(machine, memory.cell(at.base, i64(at.bits)));
    } else {
        machine.store(at, 8, anything(UNINITIALISED | give_up(machine, value)));
    }
}

void bury_in_parent(Machine &machine, Base child, const std::vector<Cell *> &cells) {
    if (cells.empty()) {
        return;
    }
    Memory &memory = machine.memory;
    auto by_offset = [](const Cell *a, const Cell *b) { return a->offset < b->offset; };
    auto [bottom, top] = std::minmax_element(cells.begin(), cells.end(), by_offset);
    i64 first = (*bottom)->offset, last = (*top)->offset;
    std::vector<Content> frame((last - first) / 8 + 1);
    for (const Cell *cell : cells) {
        frame[(cell->offset - first) / 8] = buried(machine, *cell);
    }
    auto in_frame = [&](i64 offset) {
        return first <= offset && offset <= last ? frame[(offset - first) / 8] : Content{};
    };

    /* The child starts at an offset of its parent that is a multiple of both their alignments. */
    Base parent = memory.region(child).parent;
    Span anchor = memory.span(memory.region(child).anchor);
    Span extent = memory.span(memory.region(parent).extent);
    i64 step = i64(std::min(machine.placement.known_alignment(child),
                            machine.placement.known_alignment(parent)));
    u64 residue = memory.journal.read(memory.region(parent).address).bits;
    step = residue % step == 0 ? std::max<i64>(step, 8) : 8;
    i64 lowest = (anchor.first + step - 1) & -step, highest = (anchor.end - 1) & -step;
    i64 counted = std::max(lowest, std::min(highest, (extent.first - last - 8) & -step));
    bool is_traced = (highest - lowest) / step < MAX_TRACED_DISTANCES;
    Alternatives whole_frame(machine, {});
    for (std::size_t i = 0; !is_traced && i < frame.size(); i++) {
        whole_frame.add(displaced(frame[i]));
    }
    const Content anywhere = whole_frame.remains();
    i64 end = std::min<i64>(highest + last + 8, extent.first);
    for (i64 offset = std::max<i64>(lowest + first, memory.region(parent).room.first); offset < end;
         offset += 8) {
        Alternatives landing(machine, in_frame(offset - counted));
        u64 replaced = is_traced ? EACH_BYTE : 0;
        for (i64 start = lowest; is_traced && start <= highest; start += step) {
            Content other = in_frame(offset - start);
            replaced &= bytes_with(other.taints, OVERWRITTEN);
            landing.add(displaced(other));
        }
        landing.add(anywhere);
        Content landed = landing.remains();
        if (replaced != 0 || has_remains(landed) || machine.report.branched != PUBLIC) {
            add_remains(machine, memory.cell(parent, offset), landed, replaced);
        }
    }
}

void spill_below_stack(Machine &machine, const Convention &convention) {
    Taint saved = PUBLIC;
    i64 bytes = 0;
    for (unsigned slot : convention.preserved) {
        Taint taint = give_up(machine, machine.registers[slot]);
        saved |= taint;
        bytes += taint != PUBLIC ? 8 : 0;
    }
    if ((saved | machine.report.branched) == PUBLIC) {
        return;
    }
    require_known_stack(machine);
    follow_stack_pointer(machine);
    Word top = machine.get(machine.stack_pointer);
    Content spilled = dead_content(saved * EACH_BYTE, machine.writer());
    for (i64 depth = 8; depth <= ALLOCATOR_STACK_BYTES; depth += 8) {
        i64 offset = (i64(top.bits) & -8) - depth;
        if (!machine.memory.holds(top.base, offset, 8, true)) {
            throw Stop{Cause::InvalidAccess};
        }
        add_remains(machine, machine.memory.cell(top.base, offset),
                    depth <= bytes ? spilled : displaced(spilled), 0);
    }
}

Word with_remains(const Machine &machine, Word merged, const Word &a, const Word &b,
                  bool are_arms) {
    bool may_differ = !alike(a, b) || (are_arms && (a.taint & OVERWRITTEN) != 0);
    if ((merged.taint & UNINITIALISED) != 0 && may_differ) {
        merged.taint |= machine.report.branched;
    }
    return merged;
}

/* A dead cell has forgotten its value, and so has a copy of it. So uninitialised bytes are known to
 * be equal on two arms only if their cell has no writer. */
Content with_remains(Machine &machine, Content merged, const Content &a, const Content &b,
                     bool are_arms) {
    bool is_dead = ((a.writer | b.writer) & DEAD) != 0 && is_unused(a) && is_unused(b);
    bool had_value = (a.writer & ~DEAD) != NO_WRITER;
    if (!alike(a, b) || a.writer != b.writer || (are_arms && had_value)) {
        merged.taints |= uninitialised_bytes(merged) * machine.report.branched;
    }
    auto kept = [](const Content &content) {
        return uninitialised_bytes(content) & ~bytes_with(content.taints, OVERWRITTEN);
    };
    merged.taints &= ~((kept(a) | kept(b)) * OVERWRITTEN);
    merged.writer = writer_of_either(machine, a, b) | (is_dead ? DEAD : 0);
    return merged;
}

void learn_outputs(Machine &machine, Instruction &instruction) {
    constexpr unsigned FIRST_ECHO = 1 + ECHO_LEVELS * SLOTS;
    const Registers before = machine.registers;
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        machine.registers[slot].echo = Echo(FIRST_ECHO + slot);
    }
    machine.report.is_muted = true;
    Journal::Mark epoch = machine.memory.journal.begin_epoch();
    try {
        instruction.rule(instruction, machine);
        instruction.has_outputs = true;
        for (u16 slot = 0; slot < SLOTS; slot++) {
            if (machine.registers[slot].echo != FIRST_ECHO + slot) {
                instruction.outputs.push_back(slot);
            }
        }
    } catch (...) { /* NOLINT(bugprone-empty-catch): the real run will throw the same */
    }
    machine.memory.journal.undo_epoch(epoch);
    machine.report.is_muted = false;
    machine.registers = before;
}
