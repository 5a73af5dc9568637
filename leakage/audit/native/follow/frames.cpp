#include "follow/frames.h"

#include "process/platform.h"

#include <algorithm>

namespace {

/* Below this many steps, looking up a routine's results takes as long as interpreting it. */
constexpr u64 MIN_BLURRED_STEPS = 200;

/* If fewer cells than this differ, they may be flags and masks whose values decide what is secret.
 * Those are not worth blurring. */
constexpr std::size_t MIN_BLURRED_CELLS = 4;

constexpr u64 MAX_BACK_OFF = 16;

/* Returns the cells that keep a summary from fitting, if they differ only in public values. Returns
 * none if anything else differs, or if too few cells do. */
std::vector<Cell *> cells_to_blur(const Summary &summary) {
    std::vector<Cell *> cells;
    for (const Change &read : summary.reads) {
        const Content &now = read.cell->content;
        if (!alike(now, read.content)) {
            if (!alike(blurred(now), blurred(read.content))) {
                return {};
            }
            cells.push_back(read.cell);
        }
    }
    return cells.size() >= MIN_BLURRED_CELLS ? cells : std::vector<Cell *>{};
}

/* Maps each slot and cell that a summary writes to the mask of its secret or doubtful bytes. */
std::map<u64, u64> hidden_results(const Summary &summary) {
    std::map<u64, u64> masks;
    for (const Summary::Slot &output : summary.outputs) {
        masks[output.slot] = hidden_bytes(to_content(output.value)) != 0 ? ALL : 0;
    }
    for (const Change &write : summary.writes) {
        masks[u64(write.cell)] = hidden_bytes(write.content);
    }
    return masks;
}

/* Says whether a blurred summary leaves public all results that the exact one does. If it did not,
 * a false site could follow. */
bool hides_no_more(const Summary &blurred, std::map<u64, u64> exact) {
    std::map<u64, u64> masks = hidden_results(blurred);
    return std::all_of(masks.begin(), masks.end(),
                       [&](const auto &mask) { return (mask.second & ~exact[mask.first]) == 0; });
}

} // namespace

Frames::Known *Frames::known(Routine *&slot) {
    if (slot == nullptr) {
        slot = &routines_.emplace_back();
    }
    return static_cast<Known *>(slot);
}

void Frames::add_caller(u64 call, u64 stack_pointer) {
    if (machine_.calls.empty()) {
        machine_.calls.push_back({root_, {}, {}, 0});
    }
    machine_.calls.push_back({machine_.report.extend(machine_.trail(), call), {}, {}, 0});
    frames_.push_back({nullptr, 0, ALL, call, stack_pointer, nullptr});
}

void Frames::set_root(u64 address) {
    root_ = address == 0 ? OUTERMOST : machine_.report.extend(OUTERMOST, address);
    machine_.calls = {{root_, {}, {}, 0}};
    for (const Frame &frame : frames_) {
        if (!frame.is_loop()) {
            machine_.calls.push_back(
                {machine_.report.extend(machine_.trail(), frame.call), {}, {}, 0});
        }
    }
}

Instruction *Frames::call(const Instruction &call, Instruction &entry, u64 stack_pointer) {
    machine_.calls.push_back({machine_.report.extend(machine_.trail(), call.address), {}, {}, 0});
    return enter({&entry, 0, ALL, call.address, stack_pointer, known(entry.as_function)});
}

/* A loop counts as a routine from its second turn on, as it does in the prover's explorer. */
Instruction *Frames::branch(const Instruction &branch, Instruction &next) {
    bool is_inner = frames_.empty() || next.address > frames_.back().first;
    if (next.address <= branch.address && is_inner) {
        Instruction *exit = enter({&next, next.address, branch.address, 0, 0, known(next.as_loop)});
        return leave_frames(exit, false);
    }
    return leave_frames(&next, false);
}

Instruction *Frames::jump(Instruction &next) {
    return leave_frames(&next, false);
}

Instruction *Frames::return_to(Instruction &next) {
    return leave_frames(&next, true);
}

/* Closes the loops that `next` lies outside of, and the functions that the stack has given up. */
Instruction *Frames::leave_frames(Instruction *next, bool has_returned) {
    u64 top = machine_.registers[machine_.stack_pointer].bits;
    /* On AArch64, a tail call and a longjmp to the caller leave the same stack pointer. It is taken
     * for a longjmp if a function further in has been given up too. */
    bool is_unwinding = false;
    while (!frames_.empty()) {
        const Frame &frame = frames_.back();
        bool is_regular =
            frame.is_loop() ? !has_returned : has_returned && top == frame.stack_pointer;
        bool is_left =
            frame.is_loop()
                ? has_returned || next->address < frame.first || next->address > frame.last
                : is_regular || top > frame.stack_pointer - PLATFORM.pushed_bytes ||
                      (is_unwinding && top == frame.stack_pointer);
        if (!is_left) {
            break;
        }
        is_unwinding |= !frame.is_loop() && !is_regular;
        has_returned &= frame.is_loop() || !is_regular;
        bool ends_trial = trial_ && trial_->depth + 1 == frames_.size();
        if (Instruction *again = close(is_regular ? next : nullptr); ends_trial) {
            return leave_frames(again, false);
        }
    }
    return next;
}

Instruction *Frames::enter(Frame frame) {
    Known &routine = *frame.routine;
    bool is_tried = uses_summaries && recordings_ < ECHO_LEVELS && routine.is_worth_trying();
    if (std::optional<Position> exit = is_tried ? routine.replay(machine_) : std::nullopt) {
        if (!frame.is_loop()) {
            machine_.calls.pop_back();
        }
        if (!trial_ && routine.summaries.front()->is_blurred) {
            blurred_summary = routine.summaries.front().get();
        }
        return exit->next;
    }
    Instruction *entry = frame.entry;
    if (is_tried && !trial_) {
        start_trial(routine);
    }
    open(std::move(frame), is_tried);
    return entry;
}

void Frames::open(Frame frame, bool records) {
    frame.steps = machine_.report.steps;
    frame.interruptions = interruptions_;
    if (records) {
        frame.epoch = machine_.memory.journal.begin_epoch();
        frame.recording.emplace(machine_, recordings_++);
    }
    frames_.push_back(std::move(frame));
}

void Frames::start_trial(Known &routine) {
    if (routine.misses_to_skip > 0) {
        routine.misses_to_skip--;
        return;
    }
    for (const std::unique_ptr<Summary> &summary : routine.summaries) {
        if (summary->steps < MIN_BLURRED_STEPS || summary->trail ||
            !summary->fits_registers(machine_)) {
            continue;
        }
        if (std::vector<Cell *> cells = cells_to_blur(*summary); !cells.empty()) {
            Journal &journal = machine_.memory.journal;
            Report &report = machine_.report;
            trial_ = {
                frames_.size(),      journal.begin_epoch(), machine_.registers,      report.steps,
                report.steps_reused, report.visits,         hidden_results(*summary)};
            report.is_on_trial = true;
            for (Cell *cell : cells) {
                journal.write(*cell, blurred(journal.read(*cell)));
            }
            return;
        }
    }
}

void Frames::end_recording(Frame &frame) {
    if (frame.recording) {
        frame.recording->finish(frame.epoch);
        frame.recording.reset();
        recordings_--;
        machine_.memory.journal.keep_epoch(frame.epoch,
                                           [](const Journal::Entry &) { return false; });
    }
}

/* Ends the innermost routine, and returns where to go on. That is `exit`, unless the routine was on
 * trial. If `exit` is null, no summary is kept. */
Instruction *Frames::close(Instruction *exit) {
    Frame frame = std::move(frames_.back());
    frames_.pop_back();
    std::optional<Summary> summary;
    if (frame.recording && exit != nullptr) {
        summary = frame.recording->summarise(frame.epoch, {exit, false});
    }
    end_recording(frame);
    if (trial_ && trial_->depth == frames_.size()) {
        return end_trial(std::move(frame), std::move(summary));
    }
    if (frame.routine != nullptr) {
        bool was_alone = frame.interruptions == interruptions_;
        frame.routine->cost = was_alone ? machine_.report.steps - frame.steps : 0;
    }
    if (summary) {
        frame.routine->remember(machine_, std::move(*summary));
    }
    if (!frame.is_loop()) {
        machine_.calls.pop_back();
    }
    return exit;
}

/* Undoes a trial, keeps its summary if it passed, and enters the routine again. */
Instruction *Frames::end_trial(Frame frame, std::optional<Summary> summary) {
    Report &report = machine_.report;
    machine_.memory.journal.undo_epoch(trial_->epoch);
    machine_.registers = trial_->registers;
    report.steps = trial_->steps;
    report.steps_reused = trial_->steps_reused;
    report.visits = std::move(trial_->visits);
    report.is_on_trial = false;
    bool has_passed = summary && !summary->trail && hides_no_more(*summary, trial_->hidden_results);
    trial_.reset();
    if (has_passed) {
        summary->is_blurred = true;
        summary->has_secret_results = !hides_no_more(*summary, {});
        /* The summary must fit the present state, or the same trial would start again. */
        has_passed = std::all_of(summary->reads.begin(), summary->reads.end(),
                                 [&](const Change &read) { return summary->fits_cell(read); });
    }

    frame.frees = false;
    Known &routine = *frame.routine;
    if (has_passed) {
        routine.remember(machine_, std::move(*summary));
        routine.misses = routine.failed_trials = 0;
    } else {
        routine.failed_trials = std::min(routine.failed_trials + 1, MAX_BACK_OFF);
        routine.misses_to_skip = u64{1} << routine.failed_trials;
    }
    return enter(std::move(frame));
}

Instruction *Frames::fail_trial() {
    while (frames_.size() > trial_->depth + 1) {
        close(nullptr);
    }
    return leave_frames(close(nullptr), false);
}

void Frames::interrupt() {
    interruptions_++;
    for (auto frame = frames_.rbegin(); recordings_ > 0; ++frame) {
        end_recording(*frame);
    }
}

void Frames::note_freeing() {
    auto function = std::find_if(frames_.rbegin(), frames_.rend(),
                                 [](const Frame &frame) { return !frame.is_loop(); });
    u64 top = machine_.registers[machine_.stack_pointer].bits;
    /* Only a frame that was just entered belongs to `free`. An older one would go on excusing
     * branches after `free` has returned. */
    if (function != frames_.rend() && function->stack_pointer - top == PLATFORM.pushed_bytes) {
        function->frees = true;
    }
}

bool Frames::is_freeing() const {
    return std::any_of(frames_.begin(), frames_.end(),
                       [](const Frame &frame) { return frame.frees; });
}
