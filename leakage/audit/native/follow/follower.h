/* The concrete machine, which runs the program with its real values.
 *
 * Until the first secret is marked, it runs alone. From then on it lags behind the abstract
 * machine. When that needs a real value, this one catches up by running as many instructions as lie
 * between them. */
#pragma once

#include "core/runtime.h"
#include "follow/accelerator.h"
#include "follow/library.h"
#include "process/loading.h"

class Follower {
  public:
    Follower(const Image &image, const FrontEnd &front_end);

    u64 address = 0; /* of its next instruction */
    Machine machine;
    Program program;
    Runtime runtime;
    const std::unique_ptr<Accelerator> accelerator;

    void start(const Start &start);
    void install(const Library::Model &model);

    /* Runs `limit` instructions, and returns how many it ran. It ends early before a service: a
     * system call, a client request or a write of the thread pointer. */
    u64 run(u64 limit);

    /* Makes `run` also end before each of these addresses, unless it starts there. */
    void stop_at(std::unordered_set<u64> stops);

    /* Makes the instructions that read the time or draw random numbers give the same results in
     * every run. Call it before the first `run`. */
    void rule_out_chance();

    /* Drops decoded and translated code. Call it when code has been unmapped or changed. */
    void forget(Range range);

    /* Returns the current registers, which the caller may change. */
    Registers &registers();

    /* Returns the calls that have not returned, outermost first. */
    std::vector<CallLog::Call> calls();

    /* Returns the address at which it is running, or 0 if it is not. A signal handler may call
     * it. */
    u64 running_at() const;

  private:
    /* A straight run of instructions to interpret, of which only the last may jump. It is empty
     * where the accelerator takes over, or a service is asked for. */
    struct Stretch {
        struct Step { /* It keeps what the inner loop needs together, for the cache. */
            Instruction::Rule rule;
            const Instruction *instruction;
            u64 address;
        };

        u64 start = 0;
        std::vector<Step> steps;
        bool is_native = false, is_stop = false;
    };

    void forget_stretches(Range range);
    const Stretch &stretch_at(u64 start);
    const Stretch &find_stretch(u64 start);
    u64 interpret(u64 limit);
    void run_last(const Instruction &instruction);

    const FrontEnd &front_end_;
    std::unordered_set<u64> stops_;
    bool is_repeatable_ = false;
    std::unordered_map<u64, Stretch> stretches_;
    std::array<const Stretch *, 1 << 14> recent_{}; /* by the low bits of their starts */
    CallLog &log_;
    bool is_native_ = false; /* the accelerator has the registers */
    volatile bool is_running_ = false;
};
