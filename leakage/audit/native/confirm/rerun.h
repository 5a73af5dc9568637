/* Runs the program again on the concrete machine alone, and notes what it does at some sites.
 *
 * Its system calls are answered from the audit's transcript, so it can neither change a file nor
 * print. */
#pragma once

#include "confirm/plan.h"
#include "confirm/sight.h"
#include "follow/follower.h"
#include "process/kernel.h"

struct WatchedSite {
    /* confirmation.py has the same numbers. */
    enum Kind : u8 { Branch, Address, Division, Allocation, Mask, SystemCall, Check };

    Kind kind;
    /* For an address, how many low bits the finding's kind ignores. For a system call, a mask of
     * the secret arguments. */
    u64 detail;
    std::vector<u64> stack; /* innermost first */
};

/* What one run did. It lies in shared memory, so the parent can read it even after a crash. */
struct RunLog {
    struct Visit {
        u32 site, number;  /* the site's index, and which visit this is, from 0 */
        u32 part;          /* which of the visit's sights this is */
        u32 marks;         /* how many ranges were marked before it */
        u32 earlier_marks; /* how many of them came before the last declassification */
        u64 declassified;  /* a hash of all that was declassified up to here */
        Sight sight;
    };
    static constexpr u64 MAX_VISITS = 1 << 18;

    volatile u64 visit_count, text_size;
    char marks[1 << 18]; /* a JSON object and a comma for each changed range */
    Visit visits[MAX_VISITS];
};

class Rerun : AddressSpace::Watcher {
  public:
    /* `branch_out` is called at the first mark. If it returns, it must have called `follow`. */
    Rerun(const Request &request, int channel, std::function<void()> branch_out);

    /* Returns or throws once the run is over. */
    void run();

    /* Makes the rest of the run change the secrets as `plan` says, and stop after `steps`
     * instructions. It watches the sites whose indexes are in `wanted`. */
    void follow(const Plan &plan, u64 steps, const std::vector<WatchedSite> &sites,
                const std::vector<u32> &wanted, RunLog &log);

  private:
    struct Watch {
        const WatchedSite *site;
        u32 index, visits = 0;
    };

    /* An instruction at which sites are watched. Other chains of calls may reach it too. */
    struct Halt {
        std::vector<Watch> watches;
        u64 stops = 0;
    };

    bool is_open(const Halt &halt) const;
    void step();
    void serve(const Instruction &instruction, const std::vector<Watch *> &here);
    std::optional<u64> answer(const u64 *words, const std::vector<Watch *> &here);
    void set_thread_pointer(u64 address);
    void mark(Range range, const u8 *masks = nullptr);
    void change(Range range, const u8 *masks, u64 index);
    void declassify(Range range, const u8 *masks = nullptr);
    std::vector<u64> stack();
    void set_stops();
    std::vector<Watch *> watches_here();
    void see_in_model(WatchedSite::Kind kind, std::string_view name, Sights &sights);
    void see_in_allocator(WatchedSite::Kind kind, const Library::Allocator &allocator,
                          Sights &sights);
    Sights see(const WatchedSite &site, const Instruction &instruction);
    void visit(const Instruction &instruction, const std::vector<Watch *> &here);
    void note(Watch &watch, const Sights &sights);
    u64 argument(unsigned index);

    void replaced(Range) override {}
    void protection_changed(Range) override {}
    void code_removed(Range range) override;
    void code_added(Range range, int file, u64 offset) override;

    Command command_;
    std::unique_ptr<FrontEnd> front_end_;
    AddressSpace space_;
    Library library_;
    Transcript transcript_;
    Follower follower_;
    Shadow no_secrets_;
    Kernel kernel_;
    std::function<void()> branch_out_;
    std::map<u64, std::string> models_; /* by address */

    Plan plan_;
    RunLog *log_ = nullptr;
    u64 steps_left_ = ALL >> 1;
    u64 marks_ = 0, earlier_marks_ = 0, changed_bytes_ = 0, declassified_ = 0;
    std::unordered_map<u64, Halt> watches_; /* by address */
    u64 visits_for_each_ = 0, stops_for_each_ = 0;
    u64 idle_stops_ = 0; /* stops at instructions that need no more visits */
};
