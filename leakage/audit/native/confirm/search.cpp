/* The program runs once up to its first mark. From there, a child process goes on for each plan.
 *
 * Two runs confirm a site if they differ in their nth pass through it, and have declassified the
 * same values before that. With a changed secret the program may crash or loop for ever, so each
 * run has limits. */
#include "confirm/search.h"

#include "confirm/rerun.h"
#include "process/ending.h"

#include <algorithm>
#include <csignal>
#include <deque>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

/* These limits are in CPU time, so that other work on the host does not change the result. */
constexpr i64 SEARCH_MICROSECONDS = 750'000, RUN_MICROSECONDS = 200'000;

constexpr u64 SPARE_STEPS = 1'000'000;
constexpr u64 MAX_CHANGED_MARKS = 64, SINGLE_MARKS = 8, VARIED_RUNS = 64;

/* A witness that needs the program's own secret cannot be stored in full. So its site stays watched
 * for this many more runs, in case they give a witness with generated secrets only. */
constexpr u64 RUNS_FOR_BETTER = 4;

i64 microseconds_used() {
    i64 total = 0;
    for (auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
        rusage usage{};
        getrusage(who, &usage);
        for (timeval time : {usage.ru_utime, usage.ru_stime}) {
            total += time.tv_sec * 1'000'000 + time.tv_usec;
        }
    }
    return total;
}

/* Makes SIGPROF end the process after that much CPU time. 0 removes the limit. */
void limit_time(i64 microseconds) {
    itimerval timer{{}, {microseconds / 1'000'000, microseconds % 1'000'000}};
    setitimer(ITIMER_PROF, &timer, nullptr);
}

class Search {
  public:
    Search(const Request &request, const Channel &channel);
    void run();

  private:
    struct Run {
        Plan plan;
        std::string marks;
    };

    struct Seen {
        u32 run, marks;
        Sight sight;
    };

    struct Witness {
        Seen a, b;
        u32 visit;
        unsigned quality;
    };
    /* The bits of a witness's quality. IS_GENERATED says that neither run used the program's own
     * values for the changed marks. IS_AS_FAR says that an address moved as far as the finding's
     * kind says. */
    static constexpr unsigned IS_GENERATED = 1, IS_AS_FAR = 2;

    /* What the search knows of one site. The key of `seen` is a hash of the visit's number and of
     * what was declassified before it, so only comparable visits meet. */
    struct Progress {
        std::unordered_map<u64, std::array<std::optional<Seen>, 2>> seen; /* by `is_generated` */
        std::optional<Witness> witness;
        u64 found_in_run = 0;
        u64 visiting_runs = 0, last_run = ALL;
        RunLog::Visit first_visit{};
        bool declassifies_otherwise = false, has_other_runs = false, is_unwatchable = false;
    };

    void branch_out();
    void add_plain_plans(u64 first, u64 end);
    void plan_for_marks();
    void plan_variations();
    std::vector<u32> open_sites();
    void compare(const RunLog::Visit &visit);
    void send();

    const Channel &channel_;
    std::vector<WatchedSite> sites_;
    std::vector<Progress> progress_;
    std::vector<u64> limits_; /* the audit's steps after its first mark, and its microseconds */
    Rerun rerun_;
    RunLog *log_;
    std::deque<Plan> plans_;
    std::vector<Run> runs_;
    std::set<std::pair<u64, u64>> windows_; /* ranges of marks that already have plans */
    /* For each site: `earlier_marks` and `marks` at its first visit with the program's own
     * secrets. */
    std::map<u32, std::pair<u64, u64>> marks_before_;
};

Search::Search(const Request &request, const Channel &channel)
    : channel_(channel), limits_(request.settings.find("audit-took")->second),
      rerun_(request, channel.socket(), [this] { branch_out(); }),
      log_(static_cast<RunLog *>(mmap(nullptr, sizeof(RunLog), PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
    if (log_ == MAP_FAILED) {
        throw std::runtime_error("The auditor cannot map memory.");
    }
    for (auto [line, end] = request.settings.equal_range("site"); line != end; ++line) {
        const std::vector<u64> &numbers = line->second;
        u64 detail = numbers.at(1);
        sites_.push_back(
            {WatchedSite::Kind(numbers[0]), detail, {numbers.begin() + 2, numbers.end()}});
    }
    progress_.resize(sites_.size());
}

void Search::run() {
    prctl(PR_SET_DUMPABLE, 0); /* A crash must leave no core file. */
    std::signal(SIGPROF, SIG_DFL);
    std::signal(SIGCHLD, SIG_DFL);
    limit_time(i64(limits_.at(1)) + SEARCH_MICROSECONDS);
    try {
        rerun_.run();
    } catch (...) { /* Most runs end by throwing. */
    }
}

void Search::add_plain_plans(u64 first, u64 end) {
    if (first < end && windows_.insert({first, end}).second) {
        for (auto [pattern, seed] : {std::pair(Plan::Random, plans_.size() + runs_.size()),
                                     {Plan::Random, ~(plans_.size() + runs_.size())},
                                     {Plan::Filled, 0},
                                     {Plan::Filled, 0xFF}}) {
            plans_.push_back({pattern, seed, first, end});
        }
    }
}

/* Adds plans that change only some of the marks. A secret that was marked before a declassification
 * can seldom change without changing the declassified value, so the later marks get runs of their
 * own. So do single marks, since a key whose parts are all changed may be invalid. */
void Search::plan_for_marks() {
    std::vector<u32> open = open_sites();
    for (u32 site : open) {
        auto [earlier, all] = marks_before_[site];
        add_plain_plans(std::max(earlier, all - std::min(all, MAX_CHANGED_MARKS)), all);
    }
    for (u64 back = 0; back < SINGLE_MARKS; back++) {
        for (u32 site : open) {
            if (u64 all = marks_before_[site].second; back < all) {
                add_plain_plans(all - back - 1, all - back);
            }
        }
    }
}

/* Adds the last plans. After a mix of patterns, they invert one byte at a time, which leaves the
 * rest of a secret valid. Then they fill the secret with each value of a byte, to satisfy a
 * comparison with a public byte. */
void Search::plan_variations() {
    std::vector<std::pair<u64, u64>> windows(windows_.begin(), windows_.end());
    constexpr Plan::Pattern PATTERNS[] = {Plan::Inverted, Plan::Edges, Plan::Short, Plan::Random};
    for (u64 seed = 0; seed < VARIED_RUNS; seed++) {
        auto [first, end] = windows[seed / std::size(PATTERNS) % windows.size()];
        plans_.push_back({PATTERNS[seed % std::size(PATTERNS)], hash_with(1, seed), first, end});
    }
    std::set<std::pair<u64, u64>> wanted;
    for (u32 site : open_sites()) {
        auto [earlier, all] = marks_before_[site];
        u64 least = all - std::min(all, MAX_CHANGED_MARKS);
        if (all != 0) {
            wanted.insert({earlier < all ? std::max(earlier, least) : least, all});
        }
    }
    for (auto [pattern, count] : {std::pair(Plan::Inverted, VARIED_RUNS), {Plan::Filled, 0xFF}}) {
        for (auto [first, end] : wanted) {
            for (u64 seed = 0; seed < count; seed++) {
                plans_.push_back({pattern, seed, first, end});
            }
        }
    }
}

std::vector<u32> Search::open_sites() {
    std::vector<u32> open;
    for (u32 site = 0; site < sites_.size(); site++) {
        Progress &progress = progress_[site];
        unsigned quality = progress.witness ? progress.witness->quality : 0;
        bool is_settled =
            quality == (IS_GENERATED | IS_AS_FAR) ||
            (quality == IS_AS_FAR && runs_.size() > progress.found_in_run + RUNS_FOR_BETTER);
        if (is_settled || progress.is_unwatchable) {
            progress.seen = {};
        } else {
            open.push_back(site);
        }
    }
    return open;
}

/* Forks a child for each plan, compares the runs, and sends the result. It returns only in a child,
 * which then goes on with the program. */
void Search::branch_out() {
    limit_time(0);
    i64 deadline = microseconds_used() + SEARCH_MICROSECONDS;
    add_plain_plans(0, MAX_CHANGED_MARKS);
    plans_.insert(plans_.begin() + 2, Plan{});
    std::deque<void (Search::*)()> planners{&Search::plan_for_marks, &Search::plan_variations};
    for (;;) {
        std::vector<u32> open = open_sites();
        for (; plans_.empty() && !planners.empty(); planners.pop_front()) {
            (this->*planners.front())();
        }
        i64 time_left = deadline - microseconds_used();
        log_->visit_count = log_->text_size = 0;
        pid_t child = open.empty() || plans_.empty() || time_left <= 0 ? -1 : fork();
        if (child == -1) {
            send();
            _exit(EXIT_SUCCESS);
        }
        if (child == 0) {
            limit_time(std::min(time_left, RUN_MICROSECONDS));
            rerun_.follow(plans_.front(), 2 * limits_[0] + SPARE_STEPS, sites_, open, *log_);
            return;
        }
        waitpid(child, nullptr, 0);
        u64 text_size = log_->text_size;
        runs_.push_back({plans_.front(), {log_->marks, text_size == 0 ? 0 : text_size - 1}});
        plans_.pop_front();
        std::for_each(log_->visits, log_->visits + log_->visit_count,
                      [&](const RunLog::Visit &visit) { compare(visit); });
    }
}

void Search::compare(const RunLog::Visit &visit) {
    Progress &progress = progress_.at(visit.site);
    u32 run = u32(runs_.size() - 1);
    const Plan &plan = runs_[run].plan;
    if (std::exchange(progress.last_run, run) != run) {
        if (progress.visiting_runs++ == 0) {
            progress.first_visit = visit;
        }
        const RunLog::Visit &first = progress.first_visit;
        progress.declassifies_otherwise |=
            first.declassified != visit.declassified && first.sight.values != visit.sight.values;
        progress.has_other_runs |= plan.first < std::min<u64>(plan.end, visit.marks);
        if (plan.pattern == Plan::Own) {
            marks_before_[visit.site] = {visit.earlier_marks, visit.marks};
        }
    }
    if (progress.witness && progress.witness->quality == (IS_GENERATED | IS_AS_FAR)) {
        return;
    }
    progress.is_unwatchable = visit.sight.form == Sight::Unknown;
    Seen now{run, visit.marks, visit.sight};
    auto &earlier =
        progress.seen[hash_with(visit.declassified, u64{visit.number} << 32 | visit.part)];
    for (const std::optional<Seen> &other : earlier) {
        if (!other) {
            continue;
        }
        const Plan &other_plan = runs_[other->run].plan;
        if (other->sight.values == now.sight.values) {
            continue;
        }
        u64 one = other->sight.values[0], two = now.sight.values[0], last = now.sight.values[1];
        u64 moved = (one ^ two) | ((one + last) ^ (two + last));
        bool is_as_far =
            now.sight.form != Sight::Address || moved >> sites_[visit.site].detail != 0;
        bool is_generated = plan.is_generated() && other_plan.is_generated();
        unsigned quality = (is_as_far ? IS_AS_FAR : 0) | (is_generated ? IS_GENERATED : 0);
        if (!progress.witness || quality > progress.witness->quality) {
            progress.found_in_run = run;
            progress.witness = {*other, now, visit.number, quality};
        }
    }
    if (std::optional<Seen> &alike = earlier[plan.is_generated()]; !alike) {
        alike = now;
    }
}

void Search::send() {
    std::vector<std::string> sites, runs(runs_.size(), "null");
    auto json_seen = [&](const Seen &seen) {
        runs[seen.run] = "[" + runs_[seen.run].marks + "]";
        std::vector<std::string> values;
        for (u64 value : seen.sight.values) {
            values.push_back(std::to_string(value));
        }
        return "{" + json_member("run", seen.run) + json_member("marks", seen.marks) +
               json_member("form", seen.sight.form) + "\"values\": " + json_array(values) + "}";
    };
    for (const Progress &progress : progress_) {
        const std::optional<Witness> &witness = progress.witness;
        sites.push_back(
            "{" + json_member("visiting_runs", progress.visiting_runs) +
            json_member("is_unwatchable", progress.is_unwatchable) +
            json_member("has_other_runs", progress.has_other_runs) +
            json_member("declassifies_otherwise", progress.declassifies_otherwise) +
            json_member("visit", witness ? witness->visit + 1 : 0) + "\"seen\": " +
            (witness ? json_array({json_seen(witness->a), json_seen(witness->b)}) : "null") + "}");
    }
    channel_.send("{\"end\": {}, \"sites\": " + json_array(sites) +
                  ", \"runs\": " + json_array(runs) + "}");
}

} // namespace

void search_for_inputs(const Request &request, const Channel &channel) {
    (new Search(request, channel))->run(); /* It is never freed. */
}
