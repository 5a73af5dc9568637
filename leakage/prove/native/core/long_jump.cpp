/* Models of setjmp and longjmp. The real ones scramble the pointers that they save, and the prover
 * would lose track of those.
 *
 * A model's buffer holds the return address, the stack pointer and the preserved registers. */
#include "core/runtime.h"
#include "core/stack.h"

namespace {

enum : u64 { SAVED_RETURN = 0, SAVED_STACK = 8, SAVED_REGISTERS = 16 };

} // namespace

Word Runtime::set_jump() {
    Word buffer = argument(0);
    front_end_.leave(machine_);
    u64 back = machine_.require_constant(Kind::Branch, machine_.outcome, Cause::UnknownTarget);
    machine_.store(moved(buffer, SAVED_RETURN), 8, constant(back));
    machine_.store(moved(buffer, SAVED_STACK), 8, machine_.get(machine_.stack_pointer));
    front_end_.enter(machine_, back);
    u64 offset = SAVED_REGISTERS;
    for (unsigned slot : front_end_.convention().preserved) {
        machine_.store(moved(buffer, offset), 8, machine_.registers[slot]);
        offset += 8;
    }
    return constant(0);
}

/* Saving the signal mask takes a system call, which ends the proof. */
Word Runtime::set_jump_with_mask() {
    if (!truncate(machine_.placement.number(argument(1)), 32).is(0)) {
        throw Stop{Cause::SystemCall};
    }
    return set_jump();
}

/* Gives up the frames below the saved one, and says whether the current routine's is among them. */
bool Runtime::unwind() {
    Word saved = machine_.load(moved(argument(0), SAVED_STACK), 8);
    machine_.observe(Kind::Branch, saved.taint);
    if (saved.unknown != 0 || !is_stack(machine_.memory, saved.base) ||
        !machine_.memory.is_open(saved.base) ||
        is_deeper(saved, machine_.get(machine_.stack_pointer))) {
        throw Stop{Cause::UnknownTarget};
    }
    machine_.registers[machine_.stack_pointer] = saved;
    return !is_deeper(saved, machine_.calls.back().entry_stack);
}

Word Runtime::long_jump() {
    Word buffer = argument(0), value = truncate(machine_.placement.number(argument(1)), 32);
    machine_.observe(Kind::Branch, value.taint);
    u64 offset = SAVED_REGISTERS;
    for (unsigned slot : front_end_.convention().preserved) {
        machine_.registers[slot] = machine_.fetch(moved(buffer, offset), 8);
        offset += 8;
    }
    Word back = machine_.load(moved(buffer, SAVED_RETURN), 8);
    front_end_.enter(machine_, machine_.require_constant(Kind::Branch, back, Cause::UnknownTarget));
    return value | is_zero(value);
}
