#include "core/stack.h"

#include "core/remains.h"

#include <algorithm>

namespace {

constexpr i32 STACK_BYTES = 8 << 20;
constexpr i32 MAX_FRAME_BYTES = 1 << 20; /* above the start of a child */
constexpr int MAX_SPLIT_BITS = 6;

/* OpenSSL moves its frame by a distance that it works out from its operands' addresses. Such a
 * frame is assumed to lie below the stack pointer, and no further than this. */
constexpr i32 MAX_UNKNOWN_DISTANCE = 16 << 10;

Base child_of(Memory &memory, Base parent) {
    if (memory.region(parent).child == ABSOLUTE) {
        Base child = memory.add_region(Region::Use::Stack, {-STACK_BYTES, MAX_FRAME_BYTES}, 1);
        memory.region(child).parent = parent;
        memory.region(parent).child = child;
    }
    return memory.region(parent).child;
}

/* Returns the lowest offset of that stack that holds data of the current routine or its callers. */
i32 lowest_in_use(Machine &machine, Base stack) {
    const Machine::Call &call = machine.calls.back();
    bool entered_on_it = call.entry_stack.base == stack;
    i32 lowest = entered_on_it ? i32(call.entry_stack.bits)
                               : machine.memory.span(machine.memory.region(stack).extent).end;
    for (const Journal::Entry &entry : machine.memory.journal.writes_since(call.epoch)) {
        if (entry.cell->region == stack && !is_unused(entry.cell->content)) {
            lowest = std::min(lowest, entry.cell->offset);
        }
    }
    return lowest;
}

template <typename Predicate>
std::vector<Cell *> written_cells(Machine &machine, Predicate is_wanted) {
    Journal &journal = machine.memory.journal;
    std::vector<Cell *> cells;
    for (const Journal::Entry &entry : journal.writes_since(machine.calls.back().epoch)) {
        if (is_wanted(*entry.cell)) {
            cells.push_back(entry.cell);
        }
    }
    return cells;
}

/* Closes the deepest child first, since its remains must pass through the others. */
void close_children(Machine &machine, Base stack) {
    Memory &memory = machine.memory;
    Base child = memory.region(stack).child;
    if (child == ABSOLUTE || !memory.is_open(child)) {
        return;
    }
    close_children(machine, child);
    std::vector<Cell *> cells =
        written_cells(machine, [&](const Cell &cell) { return cell.region == child; });
    if (machine.keeps_remains) {
        bury_in_parent(machine, child, cells);
    }
    for (Cell *cell : cells) {
        memory.journal.write(*cell, NEVER_WRITTEN);
    }
    memory.close(child);
}

} // namespace

bool is_stack(Memory &memory, Base base) {
    return memory.is_region(base) && memory.region(base).use == Region::Use::Stack;
}

bool is_deeper(const Word &a, const Word &b) {
    return a.base == b.base ? i64(a.bits) < i64(b.bits) : a.base > b.base; /* children come later */
}

Base add_stack(Memory &memory, u64 alignment) {
    return memory.add_region(Region::Use::Stack, {-STACK_BYTES, 0}, alignment);
}

std::optional<Word> realign_stack(Machine &machine, const Word &pointer, const Word &mask,
                                  bool is_stack_pointer) {
    Memory &memory = machine.memory;
    u64 alignment = 0 - mask.bits;
    bool rounds_down = mask.is_constant() && __builtin_popcountll(alignment) == 1 && alignment > 1;
    if (!rounds_down || alignment > MAX_FRAME_BYTES || !is_stack(memory, pointer.base)) {
        return {};
    }
    Word top = machine.get(machine.stack_pointer);
    bool is_known = pointer.unknown == 0;
    i64 reserved = alignment < RED_ZONE_BYTES ? RED_ZONE_BYTES : 0;
    bool makes_room = is_stack_pointer || !is_known || i64(top.bits - pointer.bits) > reserved;
    if (top.base != pointer.base || top.unknown != 0 || pointer.taint != PUBLIC || !makes_room ||
        (is_known && alignment <= machine.placement.known_alignment(pointer.base)) ||
        (is_known && i64(pointer.bits) < -STACK_BYTES)) {
        return {};
    }
    follow_stack_pointer(machine);
    Region &parent = memory.region(pointer.base);
    Base child = child_of(memory, pointer.base);
    i32 floor = lowest_in_use(machine, pointer.base);
    i32 highest = i32(is_known ? pointer.bits : top.bits);
    i32 lowest = highest - (is_known ? i32(alignment) - 1 : MAX_UNKNOWN_DISTANCE);
    i32 room = is_known ? std::min(floor - highest, MAX_FRAME_BYTES) : MAX_UNKNOWN_DISTANCE;

    memory.set_span(parent.extent, {floor, memory.span(parent.extent).end});
    /* The child is empty until the stack pointer moves into it, since the same arithmetic on a
     * buffer makes no frame. */
    memory.set_span(memory.region(child).extent, {is_stack_pointer ? -STACK_BYTES : room, room});
    memory.set_span(memory.region(child).anchor, {lowest, highest + 1});
    memory.journal.write(memory.region(child).address, to_content(partly(0, mask.bits, PUBLIC)));
    machine.calls.back().frame_changes++;
    return based(constant(0), child);
}

void follow_stack_pointer(Machine &machine) {
    Memory &memory = machine.memory;
    Base current = machine.get(machine.stack_pointer).base;
    if (!is_stack(memory, current)) {
        throw Stop{Cause::UnknownAddress};
    }
    Region &stack = memory.region(current);
    Span extent = memory.span(stack.extent);
    if (extent.first == stack.room.first || !memory.is_open(current)) {
        return;
    }
    close_children(machine, current);
    memory.set_span(stack.extent, {stack.room.first, extent.end});
    machine.calls.back().frame_changes++;
}

bool is_below_stack(Memory &memory, const Cell &cell, const Word &top) {
    if (cell.region == top.base) {
        return cell.offset + 8 <= i64(top.bits);
    }
    return cell.region > top.base && is_stack(memory, cell.region); /* children come later */
}

void forget_frame(Machine &machine) {
    require_known_stack(machine);
    follow_stack_pointer(machine);
    Word top = machine.get(machine.stack_pointer);
    auto has_ended = [&](const Cell &cell) {
        bool is_buried = (cell.content.writer & DEAD) != 0 && cell.region == top.base;
        return !is_buried && is_below_stack(machine.memory, cell, top);
    };
    for (Cell *cell : written_cells(machine, has_ended)) {
        if (machine.keeps_remains && cell->region == top.base) {
            bury(machine, *cell);
            continue;
        }
        if (machine.keeps_remains &&
            (cell->content.writer != NO_WRITER || !alike(cell->content, NEVER_WRITTEN))) {
            /* A long jump has left a realigned stack, whose place is no longer known. */
            machine.echo_used[cell->content.echo] = true;
            machine.residue.add_lost(*cell, lost_on_one_path(machine, cell->content));
        }
        machine.memory.journal.write(*cell, NEVER_WRITTEN);
    }
}

bool leaves_no_trace(Machine &machine, const Journal::Entry &write) {
    const Word &top = machine.registers[machine.stack_pointer];
    return !(machine.keeps_remains && write.cell->region == top.base) &&
           alike(write.content, NEVER_WRITTEN) && is_below_stack(machine.memory, *write.cell, top);
}

void require_known_stack(Machine &machine) {
    Word top = machine.get(machine.stack_pointer);
    if (top.unknown == 0 || machine.is_audit) {
        return;
    }
    machine.observe(Kind::Allocation, top.taint);
    if (top.taint != PUBLIC || __builtin_popcountll(top.unknown) > MAX_SPLIT_BITS) {
        throw Stop{Cause::UnknownSize};
    }
    throw Split{nullptr, top.unknown, machine.stack_pointer};
}
