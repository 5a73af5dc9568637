#include "follow/follower.h"

#include "core/real_memory.h"
#include "process/ending.h"
#include "process/platform.h"

#include <algorithm>
#include <csignal>
#include <sys/mman.h>

Follower::Follower(const Image &image, const FrontEnd &front_end)
    : machine(image, front_end.convention().stack_pointer), program(image, front_end),
      runtime(machine, front_end, 0), accelerator(make_accelerator(image)), front_end_(front_end),
      log_(*reinterpret_cast<CallLog *>(
          map_own({CALL_LOG_ADDRESS, CALL_LOG_END}, PROT_READ | PROT_WRITE))) {
    machine.is_audit = machine.is_concrete = true;
}

void Follower::start(const Start &start) {
    PLATFORM.start(machine.registers);
    machine.registers[machine.stack_pointer] = constant(start.stack_pointer);
    address = start.instruction;
}

void Follower::install(const Library::Model &model) {
    model.install(program, runtime, front_end_);
    if (accelerator) {
        accelerator->leave_out(model.resolver);
        accelerator->leave_out(model.address);
    }
}

void Follower::stop_at(std::unordered_set<u64> stops) {
    stops_ = std::move(stops);
    if (accelerator) {
        accelerator->stop_at(stops_);
    }
    forget_stretches({});
}

void Follower::rule_out_chance() {
    is_repeatable_ = true;
    if (accelerator) {
        accelerator->leave_out_chance();
    }
}

Registers &Follower::registers() {
    if (std::exchange(is_native_, false)) {
        accelerator->give(machine.registers);
    }
    return machine.registers;
}

void Follower::forget(Range range) {
    program.forget(range.start, range.end);
    forget_stretches(range);
}

void Follower::forget_stretches(Range range) {
    stretches_.clear();
    recent_.fill(nullptr);
    if (accelerator) {
        accelerator->forget(range);
    }
}

const Follower::Stretch &Follower::find_stretch(u64 start) {
    auto [found, is_new] = stretches_.try_emplace(start);
    Stretch &stretch = found->second;
    if (!is_new) {
        return stretch;
    }
    auto is_native = [&](u64 at) { return accelerator && accelerator->can_run(at); };
    stretch.start = start;
    stretch.is_native = is_native(start);
    stretch.is_stop = stops_.count(start) != 0;
    for (u64 at = start; !is_native(at) && program.at(at).service == Service::None;) {
        Instruction &instruction = program.at(at);
        if (is_repeatable_) {
            PLATFORM.make_repeatable(instruction);
        }
        stretch.steps.push_back({instruction.rule, &instruction, at});
        if (instruction.flow != Flow::Next || stops_.count(instruction.end) != 0) {
            break;
        }
        at = instruction.end;
    }
    return stretch;
}

HOT const Follower::Stretch &Follower::stretch_at(u64 start) {
    const Stretch *&recent = recent_[start % recent_.size()];
    if (recent == nullptr || recent->start != start) {
        recent = &find_stretch(start);
    }
    return *recent;
}

/* Runs an instruction that may jump, and sets the address to that of the next. */
HOT void Follower::run_last(const Instruction &instruction) {
    u64 stack_pointer = machine.registers[machine.stack_pointer].bits;
    address = instruction.address;
    instruction.rule(instruction, machine);
    if (instruction.flow == Flow::Next) {
        address = instruction.end;
        return;
    }
    u64 outcome = exactly(machine.outcome);
    if (instruction.flow == Flow::Branch) {
        address = outcome != 0 ? instruction.target : instruction.end;
        return;
    }
    if (instruction.flow == Flow::Call) {
        log_.calls[++log_.depth] = {instruction.address, stack_pointer};
    } else if (instruction.flow == Flow::Return) {
        log_.depth--;
    }
    address = outcome;
}

/* Runs at most `limit` instructions by their rules, until the accelerator can take over or a stop
 * or service is reached. Returns how many it ran. */
u64 Follower::interpret(u64 limit) {
    registers();
    u64 left = limit;
    for (;;) {
        const Stretch &stretch = stretch_at(address);
        const std::vector<Stretch::Step> &steps = stretch.steps;
        u64 count = std::min<u64>(steps.size(), left);
        if (count == 0 || (stretch.is_stop && left != limit)) {
            return limit - left;
        }
        left -= count;
        auto at = steps.begin(), last = at + i64(count - 1);
        for (; at != last; ++at) {
            address = at->address; /* in case the rule fails */
            at->rule(*at->instruction, machine);
        }
        run_last(*last->instruction);
    }
}

u64 Follower::run(u64 limit) {
    u64 count = 0;
    is_running_ = true;
    try {
        for (u64 more = 1; count < limit && more != 0; count += more) {
            const Stretch &stretch = stretch_at(address);
            if (stretch.is_stop && count != 0) {
                break;
            }
            if (!stretch.is_native) {
                more = interpret(limit - count);
                continue;
            }
            if (!is_native_) {
                accelerator->take(machine.registers);
                is_native_ = true;
            }
            more = accelerator->run(address, limit - count);
        }
    } catch (const Stop &stop) {
        const Image::Mapping *code = machine.memory.image().find(address);
        if (code == nullptr || !code->executable || stop.cause == Cause::InvalidAccess) {
            throw Killed{SIGSEGV};
        }
        if (code->writable) {
            throw Unfollowed{"writable-code"};
        }
        if (stop.cause == Cause::Trap) {
            throw Killed{SIGILL};
        }
        const char *mnemonic = program.at(address).mnemonic;
        throw Unfollowed{name_of(stop.cause), mnemonic != nullptr ? mnemonic : ""};
    }
    is_running_ = false;
    return count;
}

std::vector<CallLog::Call> Follower::calls() {
    std::vector<CallLog::Call> open;
    u64 below = registers()[machine.stack_pointer].bits + PLATFORM.pushed_bytes;
    for (u16 index = log_.depth; index != 0; index--) {
        if (log_.calls[index].stack_pointer >= below) {
            open.push_back(log_.calls[index]);
            below = open.back().stack_pointer + 1;
        }
    }
    std::reverse(open.begin(), open.end());
    return open;
}

u64 Follower::running_at() const {
    if (!is_running_) {
        return 0;
    }
    return is_native_ ? accelerator->address() : address;
}
