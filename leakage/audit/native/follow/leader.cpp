#include "follow/leader.h"

#include "process/ending.h"

#include <algorithm>

namespace {

bool is_public(const Word &value) {
    return (whole_taint(value.taint) & (SECRET | DOUBTFUL)) == 0;
}

} // namespace

Leader::Leader(const Image &image, const FrontEnd &front_end, Follower &follower,
               const Library &library)
    : machine(image, front_end.convention().stack_pointer), program(image, front_end),
      runtime(machine, front_end, 0), shadow(machine.memory), frames(machine),
      front_end_(front_end), follower_(follower), library_(library) {
    machine.is_audit = true;
}

void Leader::look_for_residue() {
    erasure.emplace(machine, front_end_, library_);
    frames.uses_summaries = false;
}

void Leader::start() {
    has_started_ = true;
    machine.registers = follower_.registers();
    machine.address = follower_.address;
    for (auto [call, stack_pointer] : follower_.calls()) {
        frames.add_caller(call, stack_pointer);
    }
}

/* Brings the concrete machine to where this one stands. */
void Leader::catch_up() {
    if (frames.is_on_trial()) {
        throw Stop{Cause::UnmodelledValue};
    }
    frames.interrupt();
    u64 steps = machine.report.steps + machine.report.steps_reused;
    if (follower_.run(steps - followed_) != steps - followed_) {
        throw Unfollowed{"diverged"};
    }
    followed_ = steps;
}

void Leader::catch_up_to(u64 address) {
    catch_up();
    if (follower_.address != address) {
        throw Unfollowed{"diverged"};
    }
}

/* Takes the real values of the public registers, and says whether any was unknown. */
bool Leader::learn_registers() {
    const Registers &real = follower_.registers();
    bool is_new = false;
    u64 wrong = 0;
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        Word &value = machine.registers[slot];
        wrong |= (value.bits ^ real[slot].bits) & ~(value.unknown | real[slot].unknown);
        if (value.unknown != 0 && real[slot].unknown == 0 && is_public(value)) {
            value = constant(real[slot].bits);
            is_new = true;
        }
    }
    if (wrong != 0) {
        throw Unfollowed{"diverged"};
    }
    return is_new;
}

void Leader::look_up_results() {
    const Summary &summary = *std::exchange(frames.blurred_summary, nullptr);
    catch_up_to(summary.exit.next->address);
    learn_registers();
    for (const Change &write : summary.writes) {
        shadow.learn(*write.cell);
    }
}

/* Notes a site for a branch or jump whose outcome is unknown, if a secret is the reason. Returns
 * where the concrete machine really went. Conditional branches inside `free` are excused. */
u64 Leader::ask_for_next(const Instruction &instruction) {
    Word outcome = machine.outcome;
    if (!(instruction.flow == Flow::Branch && frames.is_freeing())) {
        machine.observe(Kind::Branch, outcome.taint);
    }
    catch_up();
    if (is_public(outcome)) {
        learn_registers();
    }
    return follower_.address;
}

/* Reports an allocator's secret arguments, and gives them their real values. A secret size would
 * otherwise spread through the heap's bookkeeping, and make a site of every later call. */
void Leader::enter_allocator(const Library::Allocator &allocator, u64 address) {
    machine.address = address;
    for (unsigned i = 0; i < allocator.arguments.size(); i++) {
        unsigned slot = front_end_.convention().arguments[i];
        if (Word value = machine.get(slot); value.unknown != 0) {
            machine.observe(allocator.arguments[i], value.taint);
            pin(slot, address);
            if (erasure) {
                erasure->note_unknown_place();
            }
        }
    }
    if (allocator.frees()) {
        /* The branches in `free` are excused from here on, so check now that the block's size has
         * not become secret. */
        Word header = machine.get(front_end_.convention().arguments[0]) - constant(8);
        if (machine.memory.holds(ABSOLUTE, i64(header.bits), 8, false)) {
            machine.observe(Kind::Allocation, machine.load(header, 8).taint);
        }
        frames.note_freeing();
    }
    if (erasure) {
        erasure->enter_allocator(allocator);
    }
}

/* Gives a register its real value, and returns what it held. */
Word Leader::pin(unsigned slot, u64 address) {
    Word before = machine.get(slot);
    catch_up_to(address);
    machine.registers[slot] = constant(follower_.registers()[slot].bits);
    return before;
}

/* Runs an instruction again with its real address, so that its stores take effect. `is_secret` says
 * that the first run, at the unknown address, would have stored a secret. */
void Leader::store_really(Instruction &instruction, bool is_secret) {
    if (erasure) {
        erasure->note_unknown_place();
    }
    for (unsigned slot : instruction.steering) {
        if (machine.registers[slot].unknown != 0) {
            pin(slot, instruction.address);
        }
    }
    Journal &journal = machine.memory.journal;
    Journal::Mark epoch = journal.begin_epoch();
    Taint touched = std::exchange(machine.touched, PUBLIC);
    instruction.rule(instruction, machine);
    /* If the rule met no secret this time, the stored value was secret only through the address. It
     * must stay secret. */
    if (is_secret && (machine.touched & SECRET) == 0) {
        for (const Journal::Entry &entry : journal.writes_since(epoch)) {
            journal.write(*entry.cell, to_content(anything(MARKED)));
        }
    }
    machine.touched = touched;
    journal.keep_epoch(epoch, [](const Journal::Entry &) { return false; });
}

/* Runs an instruction whose address may be unknown. Its rule reports the site and sets the
 * registers. Any store is held back, and then made at the real address. */
void Leader::run_at_unknown_address(Instruction &instruction) {
    Registers before = machine.registers;
    machine.held_back = Machine::HeldBack{};
    try {
        instruction.rule(instruction, machine);
    } catch (const Stop &) {
        machine.held_back.reset();
        machine.registers = before;
        throw;
    }
    if (Machine::HeldBack held = *std::exchange(machine.held_back, {}); held.has_store) {
        Registers after = std::exchange(machine.registers, before);
        store_really(instruction, (held.stored & (SECRET | DOUBTFUL)) != 0);
        machine.registers = after;
    }
}

/* Runs an instruction whose address, count or mask is not known. */
void Leader::steer(Instruction &instruction) {
    for (unsigned slot : instruction.steering) {
        Word value = machine.get(slot);
        if (value.unknown != 0 && (is_public(value) || slot == machine.stack_pointer)) {
            machine.observe(Kind::Allocation, value.taint);
            pin(slot, instruction.address);
            learn_registers();
        }
    }
    try {
        run_at_unknown_address(instruction);
    } catch (const Stop &stop) {
        if (stop.cause != Cause::UnknownSize || is_model(instruction)) {
            throw;
        }
        /* The rule has reported the count or the mask, which stays secret. */
        unsigned slot = instruction.steering.back();
        Word secret = pin(slot, instruction.address), real = machine.registers[slot];
        run_at_unknown_address(instruction);
        machine.registers[slot] = secret + (machine.registers[slot] - real);
    }
}

bool Leader::is_model(const Instruction &instruction) const {
    return instruction.mnemonic == nullptr && instruction.flow == Flow::Return;
}

/* Handles a Stop, which a rule throws before it changes anything. Returns the instruction to go on
 * with, which is the same one if real values have been learnt. Throws if there is no way on. */
Instruction *Leader::recover(Instruction &instruction, Cause cause) {
    if (frames.is_on_trial()) {
        return frames.fail_trial();
    }
    const Convention &convention = front_end_.convention();
    if (is_model(instruction) && (machine.touched & SECRET) != 0 && cause == Cause::UnknownSize) {
        /* The model of a string function has reported the secret byte, and writes no memory. So it
         * is enough to make its result secret. */
        machine.registers[convention.result] = anything(machine.touched);
        front_end_.leave(machine);
        machine.report.steps++;
        return go_on_from(instruction, 0);
    }
    catch_up_to(instruction.address);
    bool has_learnt = learn_registers();
    if (is_model(instruction)) {
        has_learnt |= shadow.learn({0, DATA_WINDOW.end});
    }
    if (has_learnt) {
        return &instruction;
    }
    if (cause == Cause::InvalidAccess || cause == Cause::Trap || instruction.mnemonic == nullptr) {
        follower_.run(1); /* It should crash, or find that the code is writable. */
    }
    throw Unfollowed{name_of(cause), instruction.mnemonic != nullptr ? instruction.mnemonic : ""};
}

/* Returns what comes after an instruction that has run and changes the flow. */
Instruction *Leader::go_on_from(Instruction &instruction, u64 stack_pointer) {
    const Word &outcome = machine.outcome;
    if (instruction.flow == Flow::Branch) {
        bool is_taken =
            outcome.unknown == 0 ? outcome.bits != 0 : ask_for_next(instruction) != instruction.end;
        return frames.branch(instruction, is_taken ? program.jump(instruction, instruction.target)
                                                   : program.after(instruction));
    }
    Instruction &next =
        program.jump(instruction, outcome.unknown == 0 ? outcome.bits : ask_for_next(instruction));
    if (instruction.flow == Flow::Return) {
        return frames.return_to(next);
    }
    return instruction.flow == Flow::Call ? frames.call(instruction, next, stack_pointer)
                                          : frames.jump(next);
}

/* Runs until an instruction asks for a service. It keeps `at` up to date, in case a rule throws. */
template <bool looks_for_residue> void Leader::interpret(Instruction *&at) {
    const Registers &registers = machine.registers;
    for (bool has_jumped = true;;) {
        if (has_jumped && frames.blurred_summary != nullptr) {
            look_up_results();
        }
        Instruction &current = *at;
        if (const Library::Allocator *allocator =
                has_jumped ? library_.allocator_at(current.address) : nullptr) {
            enter_allocator(*allocator, current.address);
        }
        machine.address = current.address;
        machine.touched = PUBLIC;
        u64 stack_pointer = registers[machine.stack_pointer].bits;
        if (current.service != Service::None) {
            catch_up_to(current.address);
            return;
        }
        if constexpr (looks_for_residue) {
            erasure->before(current);
        }
        auto [first, second, third] = current.steering;
        if ((registers[first].unknown | registers[second].unknown | registers[third].unknown) !=
            0) {
            steer(current);
        } else {
            current.rule(current, machine);
        }
        if constexpr (looks_for_residue) {
            erasure->after(current);
        }
        current.touched |= machine.touched;
        machine.report.steps++;
        has_jumped = current.flow != Flow::Next;
        at = has_jumped ? go_on_from(current, stack_pointer) : &program.after(current);
    }
}

void Leader::run() {
    for (Instruction *at = &program.at(follower_.address);;) {
        try {
            erasure ? interpret<true>(at) : interpret<false>(at);
            learn_registers();
            return;
        } catch (const Stop &stop) {
            at = recover(*at, stop.cause);
        }
    }
}
