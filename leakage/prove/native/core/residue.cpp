#include "core/residue.h"

#include "core/path.h"
#include "core/remains.h"
#include "core/stack.h"

#include <algorithm>

namespace {

/* Adds the number of tainted bytes to the count of each `possible` secret. A byte that the model
 * lost track of counts for all of them. */
template <typename Counts> void count_bytes(Counts &counts, u64 taints, Taint possible) {
    for (unsigned i = 0; i < counts.size(); i++) {
        if ((possible >> i & 1) != 0) {
            u64 wanted = (u64{1} << i | UNMODELLED) * EACH_BYTE;
            counts[i] += __builtin_popcountll(nonzero_bytes(taints & wanted));
        }
    }
}

bool is_heap(Memory &memory, Base base) {
    return memory.is_region(base) && (memory.region(base).use == Region::Use::Heap ||
                                      memory.region(base).use == Region::Use::Collected);
}

std::string json_text(const std::string &text) {
    return '"' + text + '"';
}

template <typename Counts> std::string json_counts(const Counts &counts) {
    std::vector<std::string> numbers;
    numbers.reserve(counts.size());
    for (u64 count : counts) {
        numbers.push_back(std::to_string(count));
    }
    return json_array(numbers);
}

} // namespace

void Residue::count(Tally &tally, const Content &content, Taint possible) const {
    u64 taints = remains_of(content, machine_.report.branched);
    if (taints == 0) {
        return;
    }
    const Writers &writers = machine_.memory.writers;
    Writers::Part part = writers.part(content.writer);
    count_bytes(part.is_displaced ? tally.all.displaced : tally.all.bytes, taints, possible);
    for (const auto &[address, share] : writers.shares(part)) {
        count_bytes(tally.by_writer[address].bytes, taints & share.bytes, possible);
        count_bytes(tally.by_writer[address].displaced, taints & share.displaced, possible);
    }
}

/* Adds a tally to the greatest counts so far. A byte of a realigned frame may lie in several cells,
 * and is counted in one. If that one has been wiped and another has not, its writer is charged one
 * word. Bytes whose writer is not known are blamed on the function of the ABI. */
void Residue::keep(const char *place, Base block, const Tally &tally) {
    Bytes charged{};
    for (const auto &[address, written] : tally.by_writer) {
        Most &most = most_[{call.is_other_size, place, call.name, block}];
        Written &kept = most.by_writer[address > UNNUMBERED_ORIGIN ? address : call.function];
        kept.registers.insert(written.registers.begin(), written.registers.end());
        for (unsigned i = 0; i < charged.size(); i++) {
            u64 word = written.bytes[i] != 0 ? 0 : std::min<u64>(written.displaced[i], 8);
            kept.bytes[i] = std::max(kept.bytes[i], written.bytes[i] + word);
            charged[i] = std::min(charged[i] + word, tally.all.displaced[i]);
            most.total[i] = std::max(most.total[i], tally.all.bytes[i] + charged[i]);
        }
    }
}

void Residue::after_call(const Path &end, const FrontEnd &front_end, const Word *entry,
                         Taint read) {
    Taint branched = machine_.report.branched;
    Tally stack, registers, statics;
    for (const auto &[cell, content] : end.changes) {
        if (cell->role == Role::Data && is_stack(machine_.memory, cell->region)) {
            count(stack, content, read | branched);
        } else if (cell->role == Role::Data && cell->region == ABSOLUTE &&
                   cell != &machine_.memory.order) {
            count(statics, content, SECRET);
        }
    }
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        const Word &value = end.registers[slot];
        Taint taint = alike(value, entry[slot]) ? PUBLIC : remains_of(value, branched);
        taint &= ~(entry[slot].taint & UNMODELLED);
        u64 taints = nonzero_bytes(value.unknown) * taint;
        Bytes before = registers.all.bytes;
        count_bytes(registers.all.bytes, taints, read | branched);
        if (registers.all.bytes == before) {
            continue;
        }
        Origin origin = end.register_writers.empty() ? NO_ORIGIN : end.register_writers[slot];
        origin = origin != NO_ORIGIN ? origin : UNKNOWN_ORIGIN;
        for (const auto &share : machine_.memory.writers.shares({origin})) {
            Written &written = registers.by_writer[share.first];
            count_bytes(written.bytes, taints, read | branched);
            written.registers.insert(front_end.name_of(slot));
        }
    }
    for (const auto &[cell, content] : lost_) {
        if (is_stack(machine_.memory, cell->region)) {
            count(stack, content, SECRET);
        }
    }
    keep("stack", ABSOLUTE, stack);
    keep("registers", ABSOLUTE, registers);
    keep("static", ABSOLUTE, statics);
}

void Residue::after_release(const Path &end) {
    Memory &memory = machine_.memory;
    Tally context;
    std::map<Base, Tally> blocks;
    for (const auto &[cell, content] : end.changes) {
        if (cell->role == Role::Data && is_heap(memory, cell->region)) {
            count(blocks[cell->region], content, SECRET);
        } else if (cell->role == Role::Data && cell->region != ABSOLUTE &&
                   memory.region(cell->region).use == Region::Use::Context) {
            count(context, content, SECRET);
        }
    }
    for (const auto &[cell, content] : lost_) {
        if (is_heap(memory, cell->region)) {
            count(blocks[cell->region], content, SECRET);
        }
    }
    call.name = "release";
    keep("context", ABSOLUTE, context);
    for (const auto &[block, tally] : blocks) {
        keep("heap", block, tally);
    }
}

void Residue::add_freed(Base block) {
    Memory &memory = machine_.memory;
    Tally tally;
    for (i64 offset = 0; offset < memory.region(block).room.end; offset += 8) {
        const Content &content = memory.journal.read(memory.cell(block, offset));
        if (content.echo != 0 && content.echo < FIRST_TAG) {
            machine_.echo_used[content.echo] = true;
        }
        count(tally, lost_on_one_path(machine_, content), SECRET);
    }
    unwiped_blocks += !tally.by_writer.empty();
    keep("heap", block, tally);
}

void Residue::add_lost(const Cell &cell, const Content &content) {
    if (cell.role == Role::Data) {
        Content &kept = lost_.try_emplace(&cell, content).first->second;
        kept.writer = writer_of_either(machine_, kept, content);
        kept.taints |= remains_of(content, machine_.report.branched);
    }
}

/* Residue from contexts of other sizes is left to their own proofs, unless this size has none in
 * that place. */
std::string Residue::json_members() const {
    std::vector<std::string> places;
    std::set<std::string> own;
    for (const auto &[key, most] : most_) {
        const auto &[is_other_size, place, after, block] = key;
        if (!is_other_size) {
            own.insert(place);
        } else if (own.count(place) != 0) {
            continue;
        }
        std::vector<std::string> writers;
        for (const auto &[address, written] : most.by_writer) {
            std::vector<std::string> names(written.registers.size());
            std::transform(written.registers.begin(), written.registers.end(), names.begin(),
                           json_text);
            writers.push_back(json_array(
                {std::to_string(address), json_counts(written.bytes), json_array(names)}));
        }
        places.push_back(json_array(
            {json_text(place), json_text(after), json_counts(most.total), json_array(writers)}));
    }
    return json_member("undecided", undecided) + "\"residue\": " + json_array(places);
}
