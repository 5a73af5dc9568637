#include "follow/erasure.h"

#include "core/remains.h"
#include "process/platform.h"

#include <algorithm>

namespace {

constexpr Range ALL_MEMORY = {0, DATA_WINDOW.end};

u64 byte_mask(u64 address) {
    return u64{0xFF} << 8 * (address % 8);
}

} // namespace

Erasure::Erasure(Machine &machine, const FrontEnd &front_end, const Library &library)
    : machine_(machine), front_end_(front_end), library_(library) {
    machine.on_store = [this](u64 address, unsigned size) {
        note_store({address, address + size});
    };
}

u64 Erasure::value_of(unsigned slot) const {
    return machine_.registers[slot].bits;
}

void Erasure::before(Instruction &instruction) {
    if (instruction.address == library_.exit_address) { /* `exit` would overwrite the evidence. */
        check_registers("main");
        check_dead_stack("main");
    }
    if (!instruction.has_outputs) { /* It is running for the first time. */
        learn_outputs(machine_, instruction);
        if (instruction.flow == Flow::Jump && instruction.target == 0 && has_secret_register()) {
            first_jumps_.insert(instruction.address);
        }
    }
}

void Erasure::after(const Instruction &instruction) {
    for (unsigned slot : instruction.outputs) {
        slot_writers_[slot] = {machine_.trail(), instruction.address};
    }
    u64 top = value_of(machine_.stack_pointer);
    bury({std::exchange(top_, top), top}); /* as after a longjmp, or an array of variable length */
    if (instruction.flow != Flow::Return) {
        return;
    }
    if (stack.has(top) && lowest_store_ < top) {
        bury({std::exchange(lowest_store_, top), top});
    }
    if (resizing_ && top >= resizing_->stack_pointer) {
        finish_resizing();
    }
}

/* Notes that a range of the stack has been given up. */
void Erasure::bury(Range range) {
    if (range.start < range.end && stack.has(range.start) && stack.has(range.end)) {
        for_each_cell(range, [](u64, Notes &notes, u64 bytes) { notes.dead |= bytes; });
    }
}

Erasure::Notes &Erasure::notes_at(u64 address) {
    u64 start = address & -PAGE_BYTES;
    if (recent_page_.second == nullptr || recent_page_.first != start) {
        std::unique_ptr<PageNotes> &page = pages_[start];
        if (!page) {
            machine_.report.hold_bytes(sizeof(PageNotes));
            page = std::make_unique<PageNotes>();
        }
        recent_page_ = {start, page.get()};
    }
    return (*recent_page_.second)[address % PAGE_BYTES / 8];
}

/* Calls visit(address, notes, the mask of its bytes in the range) for the cells that have notes. */
template <typename Visitor> void Erasure::for_each_cell(Range range, Visitor visit) {
    auto page = pages_.lower_bound(range.start & -PAGE_BYTES);
    for (; page != pages_.end() && page->first < range.end; ++page) {
        Range part{std::max(range.start, page->first),
                   std::min(range.end, page->first + PAGE_BYTES)};
        for (u64 address = part.start & -8; address < part.end; address += 8) {
            visit(address, (*page->second)[address % PAGE_BYTES / 8], part.mask_of_cell(address));
        }
    }
}

void Erasure::note_store(Range range) {
    Trail writer = machine_.here();
    for (u64 address = range.start; address < range.end; address++) {
        Notes &notes = notes_at(address);
        notes.writers[address % 8] = writer;
        notes.marked &= ~byte_mask(address);
        notes.dead &= ~byte_mask(address);
    }
    if (stack.has(range.start)) {
        lowest_store_ = std::min(lowest_store_, range.start);
    }
}

void Erasure::note_mark(u64 address) {
    note_store({address, address + 1});
    notes_at(address).marked |= byte_mask(address);
}

void Erasure::note_unknown_place() {
    unknown_places_.insert(machine_.here());
}

std::vector<Erasure::Byte> Erasure::secrets_in(Range range, bool only_dead) {
    std::vector<Byte> found;
    const auto &pages = machine_.memory.image_pages();
    auto page = pages.end();
    for_each_cell(range, [&](u64 address, const Notes &notes, u64 bytes) {
        if (page == pages.end() || page->first != (address & -PAGE_BYTES)) {
            page = pages.find(address & -PAGE_BYTES);
        }
        if (page == pages.end()) { /* Only Linux has written there. */
            return;
        }
        bytes &= hidden_bytes(page->second->cells[address % PAGE_BYTES / 8].content) | notes.marked;
        bytes &= only_dead ? notes.dead : ALL;
        for (unsigned i = 0; bytes != 0 && i < 8; i++) {
            if ((bytes & byte_mask(i)) != 0) {
                found.push_back(
                    {address + i, notes.writers[i], (notes.marked & byte_mask(i)) != 0});
            }
        }
    });
    return found;
}

/* Returns the record of what a writer left in a place, and creates it if need be. A byte whose
 * writer is not known is blamed on the instruction at which it is found. */
Erasure::Left &Erasure::left_by(const char *place, Trail writer, bool is_marked,
                                const char *moment) {
    Trail here = machine_.here();
    auto key = std::tuple(std::string_view(place), writer == OUTERMOST ? here : writer, is_marked);
    auto found = left_.find(key);
    return (found != left_.end() ? found : left_.emplace(key, Left{moment, here}).first)->second;
}

void Erasure::report(const std::vector<Byte> &bytes, const char *moment) {
    for (auto [address, writer, is_marked] : bytes) {
        const char *place = stack.has(address)         ? "stack"
                            : CODE_WINDOW.has(address) ? "static"
                                                       : "heap";
        left_by(place, writer, is_marked, moment).bytes.insert(address);
    }
}

/* Returns the usable bytes of a block from malloc, or an empty range for a null pointer. glibc
 * keeps the size, with three flags, in the word before the block. */
Range Erasure::block_at(u64 start) {
    constexpr u64 FLAGS = 7, IS_MAPPED = 2, LEAST_BYTES = 32;
    if (!machine_.memory.holds(ABSOLUTE, i64(start - 8), 8, false)) {
        return {};
    }
    u64 header = machine_.memory.cell(ABSOLUTE, i64(start - 8)).content.bits;
    u64 size = std::clamp(header & ~FLAGS, LEAST_BYTES, DATA_WINDOW.end);
    return {start, start + size - ((header & IS_MAPPED) != 0 ? 16 : 8)};
}

/* A freed block is examined on entry, before the allocator's links overwrite its first bytes. */
void Erasure::enter_allocator(const Library::Allocator &allocator) {
    if (!allocator.frees()) {
        return;
    }
    u64 start = value_of(front_end_.convention().arguments[0]);
    std::vector<Byte> secrets = secrets_in(block_at(start));
    if (allocator.arguments.size() == 1 || value_of(front_end_.convention().arguments[1]) == 0) {
        report(secrets, "free");
    } else if (!secrets.empty()) {
        resizing_ = {start, value_of(machine_.stack_pointer) + PLATFORM.pushed_bytes, secrets};
    }
}

void Erasure::finish_resizing() {
    std::vector<Byte> &secrets = resizing_->secrets;
    if (u64 result = value_of(front_end_.convention().result); result != 0) {
        Range kept = result == resizing_->start ? block_at(result) : Range{};
        auto is_kept = [&](const Byte &byte) { return kept.has(byte.address); };
        secrets.erase(std::remove_if(secrets.begin(), secrets.end(), is_kept), secrets.end());
        report(secrets, "realloc");
    }
    resizing_.reset();
}

void Erasure::unmap(Range range) {
    report(secrets_in(range), "munmap");
    for_each_cell(range, [](u64, Notes &notes, u64) { notes = {}; });
}

bool Erasure::has_secret_register() const {
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (hidden_bytes(to_content(machine_.registers[slot])) != 0 &&
            front_end_.name_of(slot) != "flags") {
            return true;
        }
    }
    return false;
}

/* Reports the registers that hold a secret. All flags together count as one byte. A flag that the
 * CPU's manual leaves undefined does not count as secret. */
void Erasure::check_registers(const char *moment) {
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        const Word &value = machine_.registers[slot];
        u64 bytes = hidden_bytes(to_content(value));
        std::string name = bytes != 0 ? front_end_.name_of(slot) : "";
        bool is_flag = name == "flags";
        if (bytes == 0 || (is_flag && (value.taint & SECRET) == 0)) {
            continue;
        }
        auto [callers, address] = slot_writers_[slot];
        Trail writer = address == 0 ? OUTERMOST : machine_.report.extend(callers, address);
        Left &left = left_by("registers", writer, false, moment);
        left.registers.insert(name);
        for (unsigned i = 0; i < 8; i++) {
            if ((bytes & byte_mask(i)) != 0) {
                left.bytes.insert(is_flag ? ALL : 8 * slot + i);
            }
        }
    }
}

void Erasure::check_dead_stack(const char *moment) {
    u64 top = value_of(machine_.stack_pointer);
    u64 lowest_live = stack.has(top) ? top - PLATFORM.red_zone_bytes : stack.start;
    report(secrets_in({stack.start, lowest_live}), moment);
    report(secrets_in({lowest_live, stack.end}, true), moment);
}

/* If the allocator's symbols are missing, any block may have been freed unseen. So the whole heap
 * is then examined at every check. */
void Erasure::check(Scope scope, const char *moment) {
    check_registers(moment);
    if (scope == Scope::Everything) {
        report(secrets_in(ALL_MEMORY), moment);
        return;
    }
    check_dead_stack(moment);
    if (!library_.has_allocator()) {
        report(secrets_in({DATA_WINDOW.start, stack.start}), moment);
    }
}

std::string Erasure::json_members() {
    std::vector<std::string> items;
    const Report &report = machine_.report;
    auto quoted = [](std::string_view text) { return '"' + std::string(text) + '"'; };
    for (const auto &[key, left] : left_) {
        auto [place, writer, is_marked] = key;
        std::vector<std::string> names(left.registers.size());
        std::transform(left.registers.begin(), left.registers.end(), names.begin(), quoted);
        items.push_back("{\"kind\": \"residue\", \"place\": " + quoted(place) +
                        ", \"moment\": " + quoted(left.moment) + ", \"seen\": {" +
                        report.json_stack(left.seen_at) + "}, \"registers\": " + json_array(names) +
                        ", " + json_member("bytes", left.bytes.size()) +
                        json_member("is_marked", is_marked) + report.json_stack(writer) + "}");
    }
    std::vector<std::string> places;
    places.reserve(unknown_places_.size());
    for (Trail where : unknown_places_) {
        places.push_back("{" + report.json_stack(where) + "}");
    }
    std::vector<std::string> jumps(first_jumps_.size());
    std::transform(first_jumps_.begin(), first_jumps_.end(), jumps.begin(),
                   [](u64 address) { return std::to_string(address); });
    return "\"residue\": " + json_array(items) + ", \"unknown_places\": " + json_array(places) +
           ", \"first_jumps\": " + json_array(jumps);
}
