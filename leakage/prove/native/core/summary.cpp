#include "core/summary.h"

#include "core/remains.h"
#include "core/stack.h"

#include <algorithm>

namespace {

/* An audit allows more, since at real addresses a routine needs one for each buffer that it is
 * given. */
constexpr std::size_t MAX_SUMMARIES = 48, MAX_SUMMARIES_IN_AUDIT = 256;

/* For a routine of fewer than CHEAP steps, a replay saves nothing. For one of COSTLY steps or more,
 * the cost of recording does not matter. In between, a routine whose summaries keep missing is
 * tried only now and then. Inner replays do not count towards COSTLY, since recording makes them
 * slower. */
constexpr u64 CHEAP = 64, COSTLY = 4000;
constexpr u64 PATIENCE = 16;
constexpr u64 BYTES_PER_VISIT = 64;
constexpr u64 CELLS_PER_STEP = 16; /* what a replay costs */
constexpr u64 REPLAYS_BEFORE_SORTING = 16;

/* Says whether visit(read) is true for each of the summary's reads that may have changed since its
 * last replay. It stops at the first that is false. */
template <typename Visitor>
bool all_changed_reads(const Summary &summary, const Journal &journal, Visitor visit) {
    const Change *reads = summary.reads.data();
    if (summary.stretches.empty()) {
        return std::all_of(reads, reads + summary.reads.size(), visit);
    }
    return std::all_of(summary.stretches.begin(), summary.stretches.end(),
                       [&](const Summary::Stretch &stretch) {
                           return journal.is_as_at(summary.replayed_at, stretch.group) ||
                                  std::all_of(reads + stretch.first, reads + stretch.end, visit);
                       });
}

void sort_into_stretches(Summary &summary) {
    /* A merge sort, as quicksort is slow on the interleaved runs that a loop reads. */
    std::stable_sort(summary.reads.begin(), summary.reads.end(), by_cell);
    for (std::size_t i = 0; i < summary.reads.size(); i++) {
        std::size_t group = Journal::group_of(*summary.reads[i].cell);
        if (i == 0 || summary.stretches.back().group != group) {
            summary.stretches.push_back({i, i, group});
        }
        summary.stretches.back().end++;
    }
}

bool is_of_a_register(Echo echo) {
    return echo != 0 && echo < FIRST_TAG;
}

/* How the cells that a summary read compare with the memory now. */
enum class Reads {
    Differ,
    Fit,
    FitUnnoticed, /* they fit, and need not be noted: all are listed, and none has an echo */
};

Reads compare_reads(const Summary &summary, const Journal &journal) {
    bool is_noticed = false;
    bool fits = all_changed_reads(summary, journal, [&](const Change &read) {
        const Cell &cell = *read.cell;
        is_noticed |= !journal.has_listed(cell) || is_of_a_register(cell.content.echo);
        return alike(cell.content, read.content) || (summary.is_blurred && summary.fits_cell(read));
    });
    if (!fits) {
        return Reads::Differ;
    }
    return is_noticed ? Reads::Fit : Reads::FitUnnoticed;
}

/* Replays a summary. If the watch is the same as at its last replay, so are the recordings under
 * way. They then know already of the reads that have not changed. */
void perform(Summary &summary, Machine &machine, Reads reads) {
    Journal &journal = machine.memory.journal;
    for (const Summary::Slot &input : summary.inputs) {
        machine.echo_used[machine.registers[input.slot].echo] = true;
    }
    for (const Summary::GivenUp &lost : summary.given_up) {
        machine.echo_given_up[machine.registers[lost.slot].echo] = true;
    }
    if (reads != Reads::FitUnnoticed) {
        all_changed_reads(summary, journal, [&](const Change &read) {
            machine.echo_used[journal.read(*read.cell).echo] = true;
            return true;
        });
    }
    summary.replayed_at = journal.moment();
    /* An audit changes cells without telling the journal, so it cannot use stretches. */
    if (++summary.replays == REPLAYS_BEFORE_SORTING && !machine.is_audit) {
        sort_into_stretches(summary);
    }
    for (const Change &write : summary.writes) {
        journal.rewrite(*write.cell, write.content);
    }
    for (const Summary::Spill &spill : summary.spills) {
        journal.write(*spill.to, to_content(machine.registers[spill.from]));
    }
    std::vector<Word> moved;
    moved.reserve(summary.moves.size());
    for (const Summary::Move &move : summary.moves) {
        moved.push_back(machine.registers[move.from]);
    }
    for (std::size_t i = 0; i < moved.size(); i++) {
        machine.registers[summary.moves[i].to] = moved[i];
    }
    for (const Summary::Slot &output : summary.outputs) {
        machine.registers[output.slot] = output.value;
    }
    for (auto [slot, origin] : summary.register_writers) {
        Origin &writer = machine.register_writers[slot];
        writer = machine.memory.writers.resolve(origin, writer);
    }
    machine.residue.unwiped_blocks += summary.frees_residue;
    Report &report = machine.report;
    report.steps_reused += summary.steps;
    report.work += (summary.reads.size() + summary.writes.size()) / CELLS_PER_STEP;
    report.add_visits(summary.visits);
}

} // namespace

u64 Summary::bytes() const {
    return (inputs.size() + outputs.size()) * sizeof(Slot) + moves.size() * sizeof(Move) +
           spills.size() * sizeof(Spill) + (reads.size() + writes.capacity()) * sizeof(Change) +
           given_up.size() * sizeof(GivenUp) + visits.size() * BYTES_PER_VISIT +
           read_writers.size() * sizeof read_writers[0] +
           register_writers.size() * sizeof register_writers[0];
}

bool Summary::fits_registers(const Machine &machine) const {
    auto is_same = [&](const Slot &input) {
        return alike(machine.registers[input.slot], input.value);
    };
    auto leaves_the_same = [&](const GivenUp &lost) {
        return remains_of(machine.registers[lost.slot], branched) == lost.remains;
    };
    return (!trail || *trail == machine.trail()) &&
           std::all_of(inputs.begin(), inputs.end(), is_same) &&
           (!machine.keeps_remains ||
            (branched == machine.report.branched &&
             (!frees_residue || is_other_size == machine.residue.call.is_other_size) &&
             std::all_of(given_up.begin(), given_up.end(), leaves_the_same)));
}

bool Summary::fits_writers() const {
    return std::all_of(read_writers.begin(), read_writers.end(),
                       [](const auto &read) { return read.first->content.writer == read.second; });
}

bool Summary::fits_cell(const Change &read) const {
    const Content &now = read.cell->content;
    /* `key & mask` is public where the mask is zero, which a blurred summary would not show. */
    bool may_be_mask = now.unknown == 0 && now.bits == nonzero_bytes(now.bits) * 0xFF;
    bool may_stand_in = is_blurred && !(may_be_mask && has_secret_results);
    return alike(now, read.content) || (may_stand_in && alike(blurred(now), read.content));
}

bool Routine::is_worth_trying() {
    if (cost < CHEAP && summaries.size() <= 1) {
        return false;
    }
    misses++;
    return std::min(cost, steps) >= COSTLY || misses <= PATIENCE || misses % PATIENCE == 0;
}

std::optional<Position> Routine::replay(Machine &machine) {
    for (auto found = summaries.begin(); found != summaries.end(); ++found) {
        if (!(*found)->fits_registers(machine) || !(*found)->fits_writers()) {
            continue;
        }
        if (Reads reads = compare_reads(**found, machine.memory.journal); reads != Reads::Differ) {
            std::rotate(summaries.begin(), found, found + 1);
            perform(*summaries.front(), machine, reads);
            misses = 0;
            return summaries.front()->exit;
        }
    }
    return {};
}

void Routine::remember(Machine &machine, Summary summary) {
    if (summaries.size() == (machine.is_audit ? MAX_SUMMARIES_IN_AUDIT : MAX_SUMMARIES)) {
        machine.report.release_bytes(summaries.back()->bytes());
        summaries.pop_back();
    }
    machine.report.hold_bytes(summary.bytes());
    summaries.insert(summaries.begin(), std::make_unique<Summary>(std::move(summary)));
}

Recording::Recording(Machine &machine, unsigned level)
    : machine_(machine), first_echo_(1 + level * SLOTS),
      entry_(std::make_unique<Registers>(machine.registers)),
      watch_(machine.memory.journal.begin_watch()),
      steps_(machine.report.steps + machine.report.steps_reused),
      branched_(machine.report.branched), outer_visits_(std::exchange(machine.report.visits, {})),
      unwiped_blocks_(machine.residue.unwiped_blocks) {
    if (machine.memory.writers.tracks_all) {
        entry_writers_.assign(machine.register_writers.begin(), machine.register_writers.end());
        machine.register_writers.fill(FROM_ENTRY);
    }
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        Echo &echo = machine.registers[slot].echo;
        machine.tags[first_echo_ + slot] = machine.tags[echo];
        echo = Echo(first_echo_ + slot);
        machine.echo_used[first_echo_ + slot] = machine.echo_given_up[first_echo_ + slot] = false;
    }
}

Summary Recording::summarise(Journal::Mark epoch, Position exit) {
    Summary summary;
    summary.exit = exit;
    summary.branched = branched_;
    summary.frees_residue = machine_.residue.unwiped_blocks != unwiped_blocks_;
    summary.is_other_size = machine_.residue.call.is_other_size;
    summary.steps = machine_.report.steps + machine_.report.steps_reused - steps_;
    summary.visits = machine_.report.visits;
    if (!summary.visits.empty()) {
        summary.trail = machine_.trail();
    }
    /* An enclosing recording's echo can only have come from a cell that was read. The value is then
     * part of the key, so the summary can hold a plain copy. */
    auto copy_without_echo = [&](auto &to, const auto &value) {
        machine_.echo_used[value.echo] = true;
        to = value;
        to.echo = machine_.tags[value.echo];
    };
    Journal &journal = machine_.memory.journal;
    summary.reads.reserve(journal.reads_since(watch_).size());
    summary.writes.reserve(journal.writes_since(epoch).size());
    for (const Journal::Entry &entry : journal.reads_since(watch_)) {
        Change &read = summary.reads.emplace_back(); /* filled in place, as a copy would stall */
        read.cell = entry.cell;
        read.content = entry.content;
    }
    for (const Journal::Entry &entry : journal.writes_since(epoch)) {
        if (exit.has_returned && leaves_no_trace(machine_, entry)) {
            continue;
        }
        if (Echo echo = entry.cell->content.echo; machine_.is_audit && is_own(echo)) {
            summary.spills.push_back({entry.cell, echo - first_echo_});
        } else {
            Change &write = summary.writes.emplace_back();
            write.cell = entry.cell;
            copy_without_echo(write.content, entry.cell->content);
        }
    }
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        const Word &value = machine_.registers[slot];
        if (!is_own(value.echo)) {
            Summary::Slot &output = summary.outputs.emplace_back();
            output.slot = slot;
            copy_without_echo(output.value, value);
        } else if (value.echo != first_echo_ + slot) {
            summary.moves.push_back({slot, value.echo - first_echo_});
        }
    }
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (machine_.echo_used[first_echo_ + slot]) {
            summary.inputs.push_back({slot, (*entry_)[slot]});
        } else if (machine_.echo_given_up[first_echo_ + slot]) {
            summary.given_up.push_back({u16(slot), remains_of((*entry_)[slot], branched_)});
        }
    }
    if (machine_.memory.writers.tracks_all || machine_.path_secrets() != PUBLIC) {
        summarise_writers(summary);
    }
    return summary;
}

void Recording::summarise_writers(Summary &summary) {
    Memory &memory = machine_.memory;
    for (const auto &[cell, was] : summary.reads) {
        if (!memory.journal.is_written_in_epoch(*cell)) {
            continue;
        }
        bool was_blank = machine_.path_secrets() != PUBLIC && uninitialised_bytes(was) != 0 &&
                         (was.writer & WRITER_NUMBER) == 0;
        if (was_blank || (must_name_writer(machine_, was) &&
                          (summary.frees_residue || memory.writers.have_common_instruction(
                                                        was.writer, cell->content.writer)))) {
            summary.read_writers.emplace_back(cell, was.writer);
        }
    }
    for (unsigned slot = 0; memory.writers.tracks_all && slot < SLOTS; slot++) {
        if (machine_.register_writers[slot] != FROM_ENTRY) {
            summary.register_writers.emplace_back(slot, machine_.register_writers[slot]);
        }
    }
}

void Recording::settle(Word *registers, Origin *writers) {
    for (std::size_t slot = 0; slot < entry_writers_.size(); slot++) {
        writers[slot] = machine_.memory.writers.resolve(writers[slot], entry_writers_[slot]);
    }
    for (Word *value = registers; value != registers + SLOTS; value++) {
        if (is_own(value->echo)) {
            value->echo = (*entry_)[value->echo - first_echo_].echo;
        }
    }
}

void Recording::settle(Content &content) {
    if (is_own(content.echo)) {
        content.echo = (*entry_)[content.echo - first_echo_].echo;
    }
}

void Recording::finish(Journal::Mark epoch) {
    settle(machine_.registers.data(), machine_.register_writers.data());
    for (const Journal::Entry &entry : machine_.memory.journal.writes_since(epoch)) {
        settle(entry.cell->content);
    }
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (machine_.echo_used[first_echo_ + slot]) {
            machine_.echo_used[(*entry_)[slot].echo] = true;
        }
        machine_.echo_given_up[(*entry_)[slot].echo] |= machine_.echo_given_up[first_echo_ + slot];
    }
    machine_.memory.journal.end_watch(watch_);
    machine_.report.add_visits(std::exchange(machine_.report.visits, std::move(outer_visits_)));
}
