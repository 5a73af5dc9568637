#include "core/caller.h"

#include "core/collector.h"
#include "core/stack.h"

#include <algorithm>

namespace {

/* The offsets of the fields of ctexp_impl. */
constexpr unsigned CONTEXT_SIZE = 8, PREPARE = 16, MODEXP = 24, RELEASE = 32;

constexpr u64 ARGUMENT_ALIGNMENT = 8, CONTEXT_ALIGNMENT = 64;
constexpr u64 MAX_CONTEXT_BYTES = 1 << 30;
constexpr u64 CALLER = 1; /* a return address at which there is no code */

Word pointer_to(Base region) {
    return based(constant(0), region);
}

} // namespace

Caller::Caller(Machine &machine, Program &program, const FrontEnd &front_end,
               const Request &request)
    : machine_(machine), program_(program), front_end_(front_end), request_(request),
      explorer_(machine, program, front_end.convention(), request),
      stack_(add_stack(machine.memory, front_end.convention().stack_alignment)) {}

Buffer Caller::add_buffer(const Input &input) {
    Span room{0, i32(8 * input.limbs.size())};
    return {machine_.memory.add_region(Region::Use::Argument, room, ARGUMENT_ALIGNMENT), input};
}

Operands Caller::add_operands(const Input &modulus, const Input &base,
                              const std::vector<Input> &exponents) {
    Operands operands{add_buffer(modulus), add_buffer(base), add_buffer(base), {}};
    operands.result.input.limbs.clear();
    for (const Input &exponent : exponents) {
        operands.exponents.push_back(add_buffer(exponent));
    }
    return operands;
}

Word Caller::add_context(u64 bytes) {
    Memory &memory = machine_.memory;
    Base region = memory.add_region(Region::Use::Context, {0, i32(bytes)}, CONTEXT_ALIGNMENT);
    memory.open(region); /* outside any epoch */
    for (u64 offset = 0; offset < bytes; offset += 8) {
        memory.journal.write(memory.cell(region, i64(offset)), Content{});
    }
    return pointer_to(region);
}

u64 Caller::entry_point(unsigned offset) {
    if (const std::optional<GoProgram> &go = request_.go) {
        const std::map<unsigned, u64> entries = {{CONTEXT_SIZE, go->context_size},
                                                 {PREPARE, go->prepare},
                                                 {MODEXP, go->modexp},
                                                 {RELEASE, 0}};
        return entries.at(offset);
    }
    return machine_.load(constant(request_.implementation + offset), 8).bits;
}

Trail Caller::origin(u64 bits) const {
    return bits == request_.bits ? OUTERMOST : OTHER_SIZE;
}

void Caller::note_result(const Buffer &result) {
    std::vector<Word> limbs(request_.base.limbs.size());
    machine_.load_words(pointer_to(result.region), 8 * limbs.size(), limbs.data());
    std::vector<std::string> known;
    for (const Word &limb : limbs) {
        if (!limb.is_constant()) {
            return;
        }
        known.push_back(std::to_string(limb.bits));
    }
    results.insert(json_array(known));
}

/* Returns the state between this call and the next. It drops the stack, the arguments and every
 * register but the status. The next call has its own stack and arguments, so a pointer that was
 * kept to these becomes an unknown number. */
Path Caller::between_calls(const Path &returned, const Buffers &buffers, Trail origin) {
    Memory &memory = machine_.memory;
    Journal::Mark epoch = memory.journal.begin_epoch();
    restore(machine_, returned);
    memory.close(stack_);
    for (const Buffer *buffer : buffers) {
        if (buffer->input.limbs.empty() && origin == OUTERMOST) {
            note_result(*buffer);
        }
        memory.close(buffer->region);
    }
    for (const Change &change : returned.changes) {
        Base base = change.cell->content.base;
        bool lasts = memory.is_region(base) && memory.region(base).use != Region::Use::Argument &&
                     memory.region(base).use != Region::Use::Stack;
        if (base != ABSOLUTE && !lasts) {
            memory.journal.write(*change.cell, as_bytes(change.cell->content));
        }
    }
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (slot != front_end_.convention().result) {
            machine_.registers[slot] = Word{};
        }
    }
    collect_garbage(machine_);
    Path path = capture(machine_, {}, epoch);
    memory.journal.undo_epoch(epoch);
    return path;
}

Paths Caller::call(const Path &from, u64 function, const std::vector<Word> &arguments) {
    return call(from, function, arguments, {}, OUTERMOST, "loading");
}

/* Returns the states in which the function can return. */
Paths Caller::call(const Path &from, u64 function, const std::vector<Word> &arguments,
                   const Buffers &buffers, Trail origin, const char *name) {
    Memory &memory = machine_.memory;
    const Convention &convention = front_end_.convention();
    Journal::Mark epoch = memory.journal.begin_epoch();
    restore(machine_, from);
    memory.open(stack_);
    for (const Buffer *buffer : buffers) {
        const std::vector<Word> &limbs = buffer->input.limbs;
        memory.open(buffer->region);
        machine_.store_words(pointer_to(buffer->region), 8 * limbs.size(), limbs.data());
    }
    front_end_.reset(machine_);
    std::map<unsigned, u64> default_modes;
    for (unsigned slot : convention.modes) {
        default_modes[slot] = machine_.registers[slot].bits;
    }
    machine_.registers[convention.stack_pointer] =
        based(constant(0 - convention.spill_bytes), stack_);
    for (std::size_t i = 0; i < arguments.size(); i++) {
        machine_.registers[convention.arguments[i]] = arguments[i];
    }
    machine_.address = function; /* which counts as the writer of the return address */
    front_end_.enter(machine_, CALLER);
    Instruction &entry = program_.at(function);
    entry.entered = true;
    const Registers on_entry = machine_.registers;
    machine_.register_writers = {};
    machine_.residue.call = {name, function, origin != OUTERMOST};
    Journal::Mark watch = memory.journal.begin_watch();
    Ends ends = explorer_.call(entry, CALLER, origin);
    Taint secrets_read = PUBLIC;
    for (const Journal::Entry &read : memory.journal.reads_since(watch)) {
        Taint taint = any_taint(read.content.taints);
        secrets_read |= (taint & UNMODELLED) != 0 ? SECRET : taint & SECRET;
        if (origin == OUTERMOST && !machine_.is_loading) {
            cells_read.insert(read.cell);
        }
    }
    memory.journal.end_watch(watch);
    Paths paths = rebase(machine_, ends, epoch);
    memory.journal.undo_epoch(epoch);
    if (paths.empty()) {
        machine_.report.add_stop(machine_.report.extend(OUTERMOST, function), Cause::CallFailed);
    }
    machine_.residue.undecided |= paths.size() > 1 ? machine_.report.branched : PUBLIC;
    for (Path &path : paths) {
        if (machine_.keeps_remains && !machine_.is_loading) {
            machine_.residue.after_call(path, front_end_, on_entry.data(), secrets_read);
        }
        /* The next call is assumed to start in the default modes, so this one must restore them. */
        for (auto [slot, value] : default_modes) {
            if (!path.registers[slot].is(value)) {
                machine_.report.add_stop(machine_.report.extend(OUTERMOST, function),
                                         Cause::ChangedMode);
            }
        }
        auto is_on_stack = [&](const Change &change) { return change.cell->region == stack_; };
        path.changes.erase(std::remove_if(path.changes.begin(), path.changes.end(), is_on_stack),
                           path.changes.end()); /* spilled arguments, and remains */
        path = between_calls(path, buffers, origin);
    }
    return paths;
}

/* Ends the proof if a call surely returns an error, since a call that gives up early would be
 * proved without having done its work. A call for another size may fail, as only what it leaves
 * behind matters. */
Paths Caller::successful(Paths paths, u64 function, u64 bits) {
    for (Path &path : paths) {
        Word status = std::exchange(path.registers[front_end_.convention().result], {});
        if (bits == request_.bits && truncate(machine_.placement.number(status), 32).bits != 0) {
            machine_.report.add_stop(machine_.report.extend(OUTERMOST, function),
                                     Cause::CallFailed);
        }
    }
    return paths;
}

Caller::Sized Caller::context_size(const Path &from, u64 bits) {
    u64 function = entry_point(CONTEXT_SIZE);
    unsigned result = front_end_.convention().result;
    Paths paths = call(from, function, {constant(bits)}, {}, origin(bits), "context_size");
    u64 bytes = paths.empty() ? ALL : paths.front().registers[result].bits;
    bool is_usable = bytes <= MAX_CONTEXT_BYTES && (bytes != 0 || bits != request_.bits);
    for (Path &path : paths) {
        is_usable &= std::exchange(path.registers[result], {}).is(bytes);
    }
    if (!is_usable) {
        machine_.address = function;
        throw Stop{Cause::CallFailed};
    }
    return {std::move(paths), bytes};
}

Paths Caller::prepare(const Path &from, const Word &context, const Operands &operands) {
    u64 function = entry_point(PREPARE), bits = operands.bits();
    std::vector<Word> arguments = {context, pointer_to(operands.modulus.region), constant(bits)};
    Paths paths = call(from, function, arguments, {&operands.modulus}, origin(bits), "prepare");
    return successful(std::move(paths), function, bits);
}

Paths Caller::modexp(const Path &from, const Word &context, const Operands &operands,
                     const Buffer &exponent) {
    u64 function = entry_point(MODEXP), bits = operands.bits();
    std::vector<Word> arguments = {context, pointer_to(operands.result.region),
                                   pointer_to(operands.base.region), pointer_to(exponent.region),
                                   constant(exponent.input.bits)};
    Buffers buffers = {&operands.result, &operands.base, &exponent};
    machine_.report.visits.clear();
    Paths paths = call(from, function, arguments, buffers, origin(bits), "modexp");
    machine_.report.count_runs(exponent.input.bits);
    return successful(std::move(paths), function, bits);
}

bool Caller::has_release() {
    return entry_point(RELEASE) != 0;
}

Paths Caller::release(const Path &from, const Word &context, u64 bits) {
    u64 function = entry_point(RELEASE);
    Paths paths =
        function == 0 ? Paths{} : call(from, function, {context}, {}, origin(bits), "release");
    for (Path &path : paths) {
        path.registers[front_end_.convention().result] = {};
    }
    return paths;
}
