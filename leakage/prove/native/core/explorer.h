/* Follows every path through a function.
 *
 * At a branch that the known bits do not decide, each arm is followed to where the arms meet, and
 * their states are merged there. A loop whose exit is such a branch is unrolled for a while. Then
 * its state is widened (see path.h) until another turn leads to nothing new. */
#pragma once

#include "core/program.h"
#include "core/scout.h"
#include "core/summary.h"

#include <deque>

class Explorer {
  public:
    Explorer(Machine &machine, Program &program, const Convention &convention,
             const Request &request)
        : scout(machine, convention, request), machine_(machine), program_(program),
          convention_(convention) {}

    Scout scout;

    /* Runs a function whose call instruction has been executed. Paths that had to be given up are
     * noted in the report, and are not among the Ends. */
    Ends call(Instruction &entry, u64 return_address, Trail trail);

  private:
    /* The instructions at which paths of the current function wait for others. Each undecided
     * branch that is being followed adds two: itself, in case a loop leads back to it, and the
     * place where its arms meet. */
    using Goals = std::vector<const Instruction *>;

    /* Limits a straight run, which is one without forks. It pauses at a goal, or outside the
     * addresses from `first` to `last`. */
    struct Bounds {
        const Goals &goals;
        u64 first, last;
        bool is_loop;
    };

    /* Why a straight run ended. */
    struct Pause {
        enum { Arrived, Stopped, Undecided, NeedsSplit, CalleeParted } reason;
        Position position;
        Split split{};
        Paths paths{};
    };

    Pause run_straight(Instruction *start, const Bounds &bounds);
    Pause interpret(Instruction *&at, const Bounds &bounds);
    Pause run_loop(Instruction &header, const Instruction &back_edge);
    Ends run_to(Position start, const Goals &goals);
    Paths follow(const Paths &starts, const Goals &goals);
    Paths fork(Instruction &branch, Goals goals);
    void add_arms(Paths &arms, Instruction &branch, const Path &path);
    bool is_covered(Paths &earlier, Path &path, bool widen);
    Paths split(Instruction &at, const Split &split, Goals goals);
    void collect_now_and_then(u64 &collected_at);
    void gather(Paths &paths, Path path);
    std::optional<Recording> start_recording();
    void end_recording(Recording &recording, Journal::Mark epoch, Paths &paths);
    Routine &routine(Routine *&slot);

    Machine &machine_;
    Program &program_;
    const Convention &convention_;
    std::deque<Routine> routines_;
    unsigned recordings_ = 0, nesting_ = 0;
    unsigned partings_ = 0; /* how many nested forks of this function have left paths unmerged */
};
