/* What a run has found, and what it may still spend. */
#pragma once

#include "core/word.h"

#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

/* The kinds of site and the causes of a stop. kinds.py and outcome.py describe them. */
enum class Kind {
    Branch,
    Page,
    Line,
    Bank,
    Byte,
    Div,
    Allocation,
    Mask,
    OutOfBounds,
    Misaligned,
    SystemCall, /* only in an audit, as is the next */
    FailedCheck,
};
enum class Cause {
    UnknownInstruction,
    SystemCall,
    Threads,
    UnmodelledValue,
    UninitialisedValue,
    UnknownTarget,
    UnknownAddress,
    UnknownSize,
    InvalidAccess,
    Trap,
    CallFailed,
    ChangedMode,
    OtherContexts,
    StepBudget,
    PathBudget,
    MemoryBudget,
};

const char *name_of(Cause cause);

/* Thrown to give up the current path. Others go on, since they may have more sites. */
struct Stop {
    Cause cause;
};

/* Thrown to give up all paths. */
struct Exhausted {
    Cause cause;
};

struct Budget {
    u64 steps = ALL, paths = ALL, bytes = ALL, steps_after_branch = ALL, steps_after_stop = ALL;
};

/* A chain of calls, numbered so that equal chains have equal numbers. */
using Trail = u32;
constexpr Trail OUTERMOST = 0;
/* The root of the trails for calls on a context of another size. Their sites are left for the proof
 * of that size to report. */
constexpr Trail OTHER_SIZE = 1;

class Report {
  public:
    struct Met {
        Taint secrets = 0;
        u64 times = 0;
        std::map<u64, u64> runs; /* the most visits in one call, by the exponent's length */
    };
    using Visits = std::map<Met *, u64>;

    Budget budget;
    u64 steps = 0, steps_reused = 0, paths = 0;
    u64 work = 0;          /* the steps, plus all other effort converted to steps */
    Visits visits;         /* the sites met in the routine being recorded, or else in this call */
    bool is_muted = false; /* a trial is running, whose sites do not count */
    bool is_on_trial = false; /* what runs will be undone, so a site or a stop throws Stop */

    /* Several contexts are being followed, so any stop is blamed on them. */
    bool is_among_contexts = false;
    Taint branched = PUBLIC; /* the secrets that have decided a path so far */

    Trail extend(Trail callers, u64 address);

    /* Returns the last address of a trail, or 0. */
    u64 innermost(Trail where) const {
        return links_[where].second;
    }

    /* Returns the addresses of a trail, innermost first. */
    std::vector<u64> stack(Trail where) const;

    /* Returns those addresses as a member of a JSON object. */
    std::string json_stack(Trail where) const;

    /* `where` ends with the instruction itself. */
    void add_site(Trail where, Kind kind, Kind aligned_kind, Taint secrets);
    void add_stop(Trail where, Cause cause);
    void add_visits(const Visits &more);

    /* Records `visits` as the counts for one whole call of modexp. */
    void count_runs(u64 exponent_bits);

    bool has_stopped() const {
        return stop_.has_value();
    }

    /* Each throws Exhausted once its budget is spent. */
    void check_budget() const {
        if (work > budget.steps || bytes_ > budget.bytes) {
            throw Exhausted{work > budget.steps ? Cause::StepBudget : Cause::MemoryBudget};
        }
    }
    void count_path();
    void hold_bytes(u64 count);

    void release_bytes(u64 count) {
        bytes_ -= count;
    }

    /* Returns the members of a JSON object, without its braces. */
    std::string json_members() const;

  private:
    Trail origin(Trail where) const;
    void limit_steps_to(u64 more);

    std::vector<std::pair<Trail, u64>> links_{{OUTERMOST, 0}, {OUTERMOST, 0}};
    std::map<std::pair<Trail, u64>, Trail> trails_;
    std::array<Trail, 1024> recent_trails_{};
    std::map<std::tuple<Trail, Kind, Kind>, Met> sites_;
    std::optional<std::pair<Trail, Cause>> stop_;
    u64 bytes_ = 0, peak_bytes_ = 0;
};

std::string json_array(const std::vector<std::string> &items);

/* Returns a member of a JSON object, followed by a comma. */
std::string json_member(const char *name, u64 number);

/* Returns the text as a JSON array of bytes, since a path need not be valid in any encoding. */
std::string json_bytes(std::string_view text);
