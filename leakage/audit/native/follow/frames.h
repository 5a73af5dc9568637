/* Tracks the functions and loops that the abstract machine is in, and reuses their summaries.
 *
 * A summary records what a routine, which is a function or a loop, read and wrote. It normally fits
 * only the very values that it was made from. So code that gets new public data each time, such as
 * a hash of a public seed, would never reuse one.
 *
 * A routine that misses for that reason alone gets a *trial*: it is run with those data unknown,
 * and the run is then undone. If the trial meets no site and needs no real value, its summary is
 * kept as *blurred*. A blurred summary fits any such data, and the concrete machine supplies its
 * public results. */
#pragma once

#include "core/summary.h"

#include <deque>

class Frames {
  public:
    explicit Frames(Machine &machine) : machine_(machine) {}

    bool uses_summaries = true;

    /* Set when a blurred summary has been used, whose results are yet to be looked up. */
    const Summary *blurred_summary = nullptr;

    /* Adds a call that was made before the machine started. */
    void add_caller(u64 call, u64 stack_pointer);

    /* Each of these returns the instruction to go on with, which may lie after a whole routine. */

    /* `stack_pointer` is the one before the call. */
    Instruction *call(const Instruction &call, Instruction &entry, u64 stack_pointer);
    Instruction *branch(const Instruction &branch, Instruction &next);
    Instruction *jump(Instruction &next);
    Instruction *return_to(Instruction &next);

    bool is_on_trial() const {
        return trial_.has_value();
    }

    /* Undoes the trial, and starts its routine again with the data known. */
    Instruction *fail_trial();

    /* Ends all recordings. Call it before anything from outside changes the machine, since no
     * summary can include that. */
    void interrupt();

    /* Says that the current function is `free`, until it returns. */
    void note_freeing();
    bool is_freeing() const;

    /* Adds `address` as the outermost caller of all later sites. 0 removes it again. */
    void set_root(u64 address);

  private:
    /* A routine, with the counts that make its trials rarer after each failure. */
    struct Known : Routine {
        u64 failed_trials = 0, misses_to_skip = 0;
    };

    struct Frame {
        Instruction *entry;
        u64 first, last;         /* a loop's addresses; a function has 0 and ALL */
        u64 call, stack_pointer; /* of a function */
        Known *routine;
        u64 steps = 0, interruptions = 0; /* at its start */
        Journal::Mark epoch{};
        std::optional<Recording> recording{};
        bool frees = false;

        bool is_loop() const {
            return last != ALL;
        }
    };

    struct Trial {
        std::size_t depth; /* how many frames lie around it */
        Journal::Mark epoch;
        Registers registers;
        u64 steps, steps_reused;
        Report::Visits visits;
        std::map<u64, u64> hidden_results; /* of the summary that nearly fitted */
    };

    Known *known(Routine *&slot);
    Instruction *enter(Frame frame);
    void open(Frame frame, bool records);
    void start_trial(Known &routine);
    Instruction *close(Instruction *exit);
    Instruction *end_trial(Frame frame, std::optional<Summary> summary);
    void end_recording(Frame &frame);
    Instruction *leave_frames(Instruction *next, bool has_returned);

    Machine &machine_;
    std::deque<Known> routines_;
    std::vector<Frame> frames_;
    std::optional<Trial> trial_;
    Trail root_ = OUTERMOST;
    unsigned recordings_ = 0;
    u64 interruptions_ = 0;
};
