#include "core/explorer.h"

#include "core/collector.h"
#include "core/labels.h"
#include "core/remains.h"
#include "core/stack.h"

#include <algorithm>

namespace {

/* Enough for a loop over the limbs of the largest modulus, such as one that trims a result. */
constexpr unsigned MAX_UNROLLED_TURNS = 300;

/* Merging two different pointers loses both. So paths that differ in pointers stay apart, as long
 * as there are few of them. */
constexpr unsigned MAX_CAREFUL_PATHS = 4, MAX_CAREFUL_PARTINGS = 3;

/* Calls and forks recurse. This keeps them within the stack that main.cpp provides. */
constexpr unsigned MAX_NESTING = 20'000;

constexpr u64 CELLS_SCANNED_PER_STEP = 16;

class Nested {
  public:
    explicit Nested(unsigned &depth) : depth_(depth) {
        if (++depth_ > MAX_NESTING) {
            throw Exhausted{Cause::PathBudget};
        }
    }
    ~Nested() {
        depth_--;
    }

  private:
    unsigned &depth_;
};

bool has_goal(const std::vector<const Instruction *> &goals, u64 first, u64 last) {
    for (const Instruction *goal : goals) {
        if (goal != nullptr && first <= goal->address && goal->address <= last) {
            return true;
        }
    }
    return false;
}

bool ends_frames(const Instruction &instruction) {
    return instruction.flow == Flow::Return || instruction.flow == Flow::Unwind;
}

u64 known_target(Machine &machine) {
    return machine.require_constant(Kind::Branch, machine.outcome, Cause::UnknownTarget);
}

} // namespace

Routine &Explorer::routine(Routine *&slot) {
    if (slot == nullptr) {
        slot = &routines_.emplace_back();
    }
    return *slot;
}

std::optional<Recording> Explorer::start_recording() {
    if (recordings_ == ECHO_LEVELS) {
        return {};
    }
    return Recording(machine_, recordings_++);
}

void Explorer::end_recording(Recording &recording, Journal::Mark epoch, Paths &paths) {
    for (Path &path : paths) {
        recording.settle(path.registers.data(), path.register_writers.data());
        for (Change &change : path.changes) {
            recording.settle(change.content);
        }
    }
    recording.finish(epoch);
    recordings_--;
}

Ends Explorer::call(Instruction &entry, u64 return_address, Trail trail) {
    Nested nested(nesting_);
    if (trail == OUTERMOST && scout.is_asked()) {
        scout.enter();
    }
    Journal &journal = machine_.memory.journal;
    Routine &known = routine(entry.as_function);
    bool is_tried = known.is_worth_trying();
    machine_.calls.push_back({trail, {}, machine_.get(convention_.stack_pointer), 0});
    Ends ends;
    if (!is_tried || !(ends.live = known.replay(machine_))) {
        u64 work = machine_.report.work, steps = machine_.report.steps;
        Journal::Mark epoch = machine_.calls.back().epoch = journal.begin_epoch();
        std::optional<Recording> recording = is_tried ? start_recording() : std::nullopt;
        /* The summary depends on it, through Call::entry_stack. */
        machine_.get(convention_.stack_pointer);
        unsigned partings = std::exchange(partings_, 0);
        ends = run_to({&entry, false}, {});
        partings_ = partings;
        known.cost = machine_.report.work - work;
        known.steps = machine_.report.steps - steps;
        if (recording) {
            if (ends.live) {
                known.remember(machine_, recording->summarise(epoch, *ends.live));
            }
            end_recording(*recording, epoch, ends.paths);
        }
        journal.keep_epoch(epoch, [&](const Journal::Entry &write) {
            return ends.live && leaves_no_trace(machine_, write);
        });
    }
    machine_.calls.pop_back();

    auto is_astray = [&](const Instruction &next) {
        bool unwinds = next.flow == Flow::Unwind && !machine_.calls.empty();
        return next.address != return_address && !unwinds;
    };
    bool returns_elsewhere = ends.live && is_astray(*ends.live->next);
    for (const Path &path : ends.paths) {
        returns_elsewhere |= is_astray(*path.position.next);
    }
    if (returns_elsewhere) {
        machine_.report.add_stop(trail, Cause::UnknownTarget);
        return {};
    }
    return ends;
}

/* Runs the rest of a loop whose first turn is over. The run is summarised like a function, up to
 * the point where it leaves the loop or meets a goal. */
Explorer::Pause Explorer::run_loop(Instruction &header, const Instruction &back_edge) {
    Routine &known = routine(header.as_loop);
    Journal &journal = machine_.memory.journal;
    bool is_tried = known.is_worth_trying();
    if (std::optional<Position> exit = is_tried ? known.replay(machine_) : std::nullopt) {
        return {Pause::Arrived, *exit};
    }
    u64 work = machine_.report.work, steps = machine_.report.steps;
    u64 frame_changes = machine_.calls.back().frame_changes;
    Journal::Mark epoch = journal.begin_epoch();
    std::optional<Recording> recording = is_tried ? start_recording() : std::nullopt;
    Pause pause = run_straight(&header, {{}, header.address, back_edge.address, true});
    known.cost = machine_.report.work - work;
    known.steps = machine_.report.steps - steps;
    if (recording) {
        /* A loop that changed the frame gets no summary. That change depends on what the function
         * did before the loop, which is not in the key. */
        if (pause.reason == Pause::Arrived &&
            machine_.calls.back().frame_changes == frame_changes) {
            known.remember(machine_, recording->summarise(epoch, pause.position));
        }
        end_recording(*recording, epoch, pause.paths);
    }
    journal.keep_epoch(epoch, [](const Journal::Entry &) { return false; });
    return pause;
}

/* A collection scans every cell that the epoch wrote, so the next one waits for as many steps. */
void Explorer::collect_now_and_then(u64 &collected_at) {
    Memory &memory = machine_.memory;
    u64 now = machine_.report.steps + machine_.report.steps_reused;
    if (memory.has_collected_regions &&
        now - collected_at >= memory.journal.writes_in_epoch().size()) {
        machine_.report.work += memory.journal.writes_in_epoch().size() / CELLS_SCANNED_PER_STEP;
        collect_garbage(machine_);
        collected_at = now;
    }
}

/* Executes instructions for as long as there is one way to go on, keeping `at` up to date. */
Explorer::Pause Explorer::interpret(Instruction *&at, const Bounds &bounds) {
    u64 collected_at = machine_.report.steps + machine_.report.steps_reused;
    for (;;) {
        Instruction &current = *at;
        if (has_goal(bounds.goals, current.address, current.address) ||
            current.address < bounds.first || current.address > bounds.last ||
            (bounds.is_loop && ends_frames(current))) {
            return {Pause::Arrived, {at, false}};
        }
        machine_.report.steps++;
        machine_.report.work++;
        machine_.address = current.address;
        if (machine_.memory.writers.tracks_all && !current.has_outputs &&
            current.mnemonic != nullptr) {
            learn_outputs(machine_, current);
        }
        machine_.touched = PUBLIC;
        if (scout.is_asked()) {
            scout.run(current);
        } else {
            current.rule(current, machine_);
        }
        current.touched |= machine_.touched;
        for (u16 slot : current.outputs) {
            machine_.register_writers[slot] = current.address;
        }
        if (current.flow == Flow::Next) {
            at = &program_.after(current);
            continue;
        }
        machine_.report.check_budget();
        if (current.flow == Flow::Branch) {
            if (machine_.outcome.unknown != 0) {
                return {Pause::Undecided, {at, false}};
            }
            bool is_taken = machine_.outcome.bits != 0;
            at = is_taken ? &program_.jump(current, current.target) : &program_.after(current);
            at->entered = true;
            bool is_inner = !bounds.is_loop || at->address > bounds.first;
            if (at->address <= current.address && is_inner &&
                !has_goal(bounds.goals, at->address, current.address)) {
                Pause pause = run_loop(*at, current);
                if (pause.reason != Pause::Arrived) {
                    return pause;
                }
                at = pause.position.next;
            }
            continue;
        }
        Instruction &target = program_.jump(current, known_target(machine_));
        if (ends_frames(current)) {
            forget_frame(machine_);
            drop_labels(machine_);
            if (current.flow == Flow::Return || &target == &current) {
                return {Pause::Arrived, {&target, true}};
            }
        }
        at = &target;
        if (current.flow == Flow::Call) {
            label_registers(machine_, convention_.arguments);
            Ends ends = call(target, current.end, machine_.here());
            at = ends.live ? ends.live->next : &program_.after(current);
            if (!ends.live) {
                for (Path &path : ends.paths) {
                    path.position.has_returned = false;
                }
                return {Pause::CalleeParted, {at, false}, {}, std::move(ends.paths)};
            }
            machine_.address = current.address;
            label_registers(machine_, std::array{convention_.result});
            collect_now_and_then(collected_at);
        }
    }
}

Explorer::Pause Explorer::run_straight(Instruction *start, const Bounds &bounds) {
    try {
        return interpret(start, bounds);
    } catch (const Stop &stop) {
        machine_.report.add_stop(machine_.here(), stop.cause);
        return {Pause::Stopped, {start, false}};
    } catch (const Split &needed) {
        return {Pause::NeedsSplit, {start, false}, needed};
    }
}

/* Follows the machine's state until it reaches a goal, or the function returns. */
Ends Explorer::run_to(Position start, const Goals &goals) {
    while (!start.has_returned) {
        Pause pause = run_straight(start.next, {goals, 0, ALL, false});
        if (pause.reason == Pause::Arrived) {
            return {pause.position, {}};
        }
        Paths paths = std::move(pause.paths);
        if (pause.reason == Pause::Undecided) {
            paths = fork(*pause.position.next, goals);
        } else if (pause.reason == Pause::NeedsSplit) {
            paths = split(*pause.position.next, pause.split, goals);
        }
        if (paths.size() > 1) {
            Nested apart(partings_);
            paths = follow(paths, goals);
        }
        if (paths.size() != 1) {
            return {{}, std::move(paths)};
        }
        restore(machine_, paths.front());
        start = paths.front().position;
    }
    return {start, {}};
}

/* Merges the path into one of `paths` if it can, and otherwise adds it. */
void Explorer::gather(Paths &paths, Path path) {
    bool has_room = paths.size() < MAX_CAREFUL_PATHS && partings_ < MAX_CAREFUL_PARTINGS;
    for (Path &other : paths) {
        if (can_merge(machine_, convention_, other, path,
                      has_room ? Merge::Careful : Merge::Branches)) {
            merge_arms(machine_, other, path);
            return;
        }
    }
    paths.push_back(std::move(path));
}

/* Takes each path to a goal, and merges those that can be. It leaves the memory as it was. */
Paths Explorer::follow(const Paths &starts, const Goals &goals) {
    Nested nested(nesting_);
    Journal &journal = machine_.memory.journal;
    Paths arrived;
    for (const Path &start : starts) {
        machine_.report.count_path();
        Journal::Mark epoch = journal.begin_epoch();
        restore(machine_, start);
        Paths found = rebase(machine_, run_to(start.position, goals), epoch);
        journal.undo_epoch(epoch);
        for (Path &path : found) {
            gather(arrived, std::move(path));
        }
    }
    return arrived;
}

/* Adds to `arms` each way that a path can go at a branch, and shows the observer the condition. */
void Explorer::add_arms(Paths &arms, Instruction &branch, const Path &path) {
    Journal::Mark epoch = machine_.memory.journal.begin_epoch();
    restore(machine_, path);
    machine_.address = branch.address;
    branch.rule(branch, machine_);
    machine_.memory.journal.undo_epoch(epoch);
    Word is_taken = machine_.outcome;
    try {
        machine_.observe(Kind::Branch, is_taken.taint);
    } catch (const Stop &stop) {
        machine_.report.add_stop(machine_.here(), stop.cause);
        return;
    }
    if (!is_taken.is(1)) {
        arms.emplace_back(path).position.next = &program_.after(branch);
    }
    if (!is_taken.is(0)) {
        arms.emplace_back(path).position.next = &program_.jump(branch, branch.target);
    }
}

/* Says whether a state that includes this path has already gone round the loop, so that the path
 * can reach nothing new. If not, the path is added to `earlier`, or replaces a similar state there.
 * With `widen`, it is first widened to cover that state. */
bool Explorer::is_covered(Paths &earlier, Path &path, bool widen) {
    for (Path &before : earlier) {
        if (can_merge(machine_, convention_, before, path, Merge::Branches)) {
            if (!merge(machine_, before, path, widen)) {
                return true;
            }
            if (widen) {
                path = before;
            } else {
                before = path;
            }
            return false;
        }
    }
    earlier.push_back(path);
    return false;
}

/* Follows both arms of an undecided branch to the goals. Paths that come back to the branch go
 * round again, until they are covered. */
Paths Explorer::fork(Instruction &branch, Goals goals) {
    Doubt doubt(machine_);
    goals.push_back(&branch);
    goals.push_back(program_.meeting_point(branch));
    Paths arms, finished, earlier;
    add_arms(arms, branch, current_path(machine_, {&branch, false}));
    for (unsigned turn = 0; !arms.empty(); turn += finished.empty() ? 0 : 1) {
        Paths again;
        for (Path &path : follow(arms, goals)) {
            bool is_back = path.position.next == &branch && !path.position.has_returned;
            gather(is_back ? again : finished, std::move(path));
        }
        if (finished.empty() && again.size() == 1) {
            return again; /* the loop's exit does not depend on this branch */
        }
        arms.clear();
        for (Path &path : again) {
            if (!is_covered(earlier, path, turn >= MAX_UNROLLED_TURNS)) {
                add_arms(arms, branch, path);
            }
        }
    }
    return finished;
}

/* Runs an instruction again for each value of the unknown bits that it needs to know. */
Paths Explorer::split(Instruction &at, const Split &split, Goals goals) {
    Paths cases;
    u64 value = 0;
    do {
        Path &path = cases.emplace_back(current_path(machine_, {&at, false}));
        if (split.address == nullptr) {
            Word &chosen = path.registers[split.slot];
            chosen = based(constant(chosen.bits + value), chosen.base);
        } else {
            Word known = to_word(machine_.memory.journal.read(*split.address));
            Word pinned = partly(known.bits | value, known.unknown & ~split.bits, PUBLIC);
            path.changes.push_back({split.address, to_content(pinned)});
        }
        value = (value - split.bits) & split.bits;
    } while (value != 0);
    if (split.address != nullptr && split.address->role == Role::Address) {
        return follow(cases, goals);
    }
    Doubt doubt(machine_); /* known bits allow more values than can occur */
    if (split.address == &machine_.memory.order) {
        goals.push_back(program_.first_shared(at));
        at.order = Order::BeingSplit;
        Paths paths = follow(cases, goals);
        at.order = Order::Wanted;
        return paths;
    }
    goals.push_back(program_.meeting_point(at));
    return follow(cases, goals);
}
