/* Follows every path through a function.
 *
 * At a branch that the known bits do not decide, each arm is followed to where the arms meet, and
 * their states are merged there. A loop that such branches keep open is unrolled for a while, and
 * then widened until it has no new state. */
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

    /* Runs a function whose call has been made. Paths that stop are in the report, not the Ends. */
    Ends call(Instruction &entry, u64 return_address, Trail trail);

  private:
    /* Where the paths of the current function wait for others: each undecided branch that is being
     * followed, in case a loop leads back to it, and the place where its arms meet. */
    using Goals = std::vector<const Instruction *>;

    /* The instructions that a straight run may execute. */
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
    unsigned partings_ = 0; /* how often paths of this function have gone on unmerged */
};
