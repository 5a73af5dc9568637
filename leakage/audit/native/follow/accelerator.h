/* Lets the processor itself run the program's instructions, where it can. */
#pragma once

#include "core/machine.h"
#include "process/space.h"

#include <unordered_set>

/* The calls that have not returned. After a longjmp, it also has some that never will. */
struct CallLog {
    struct Call {
        u64 address, stack_pointer; /* the call's address, and the stack pointer before it */
    };

    Call calls[1 << 16];
    u16 depth; /* the index of the last one. It wraps around. */
};

/* The log lies at a fixed address, so that translated code can update it. */
constexpr u64 CALL_LOG_ADDRESS = OWN_WINDOW.start, CALL_LOG_END = CALL_LOG_ADDRESS + (2 << 20);

class Accelerator {
  public:
    virtual ~Accelerator() = default;

    virtual bool can_run(u64 address) = 0;

    /* Runs at most `limit` instructions, and returns how many. It updates the address. */
    virtual u64 run(u64 &address, u64 limit) = 0;

    /* The accelerator has its own copy of the registers, which these two load and read back. `take`
     * throws Stop if a register that it needs is not known. */
    virtual void take(const Registers &registers) = 0;
    virtual void give(Registers &registers) = 0;

    /* Never runs the instruction at that address, so that its rule is used instead. */
    virtual void leave_out(u64 address) = 0;

    /* These two are for reruns, and take full effect after the next `forget`. The first leaves the
     * instructions that read the time or draw random numbers to their rules. The second makes `run`
     * end before any of the `stops`, unless it starts there. */
    virtual void leave_out_chance() = 0;
    virtual void stop_at(const std::unordered_set<u64> &stops) = 0;

    /* Drops what it has translated. Call it when code has been unmapped or changed. */
    virtual void forget(Range range) = 0;

    virtual void set_thread_pointer(u64 address) = 0;

    /* Returns the start of the straight run of instructions that it is running. */
    virtual u64 address() const = 0;
};

/* Returns null if this host cannot run the architecture's code. */
std::unique_ptr<Accelerator> make_accelerator(const Image &image);
