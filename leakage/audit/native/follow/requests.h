/* Answers Valgrind's client requests as memcheck does. What memcheck calls undefined is secret
 * here. */
#pragma once

#include "follow/leader.h"
#include "process/transcript.h"

#include <functional>

/* While the program has turned memcheck's reports off, sites get this address as their outermost
 * caller. */
constexpr u64 SILENCED = 1;

class Requests {
  public:
    /* `count_errors` says how many sites memcheck would have reported so far. */
    Requests(AddressSpace &space, Leader &leader, Transcript &transcript,
             std::function<u64()> count_errors)
        : space_(space), leader_(leader), transcript_(transcript),
          count_errors_(std::move(count_errors)) {}

    /* Answers the request whose words lie at that address. Returns nothing if the program is to
     * keep the default answer that it gave. */
    std::optional<u64> answer(u64 address);

    /* Makes the mapped part of a range secret, and starts the abstract machine if need be. */
    void mark(Range range);

    /* Says whether bytes that were marked while they were executable have run as code. */
    bool has_run_marked_code() const;

    /* Returns the marks, declassifications and checks of erasure, as members of a JSON object. */
    std::string json_members() const;

  private:
    struct Tally {
        u64 times = 0, bytes = 0, largest = 0;
        u64 secret_bytes = 0; /* those that were secret before */
    };
    using Tallies = std::map<Trail, Tally>;

    std::optional<u64> perform(const u64 *words);
    void start();
    void note_mark(Range range);
    void count(Tallies &tallies, u64 bytes, u64 secret_bytes);
    void mark_bits(u64 address, u8 bits);
    void check_erasure(bool is_of_everything);
    void declassify(Range range);
    u64 check(Range range);
    u64 get_bits(Range range, u64 masks);
    u64 set_bits(Range range, u64 masks);
    void silence(i64 change);
    std::string json_tallies(const Tallies &tallies) const;

    AddressSpace &space_;
    Leader &leader_;
    Transcript &transcript_;
    std::function<u64()> count_errors_;
    Tallies marks_, declassifications_, erasure_checks_;
    std::set<std::pair<u64, u64>> marked_code_;
    std::set<u64> pools_;
    i64 silence_ = 0;
    u64 blocks_ = 0, stacks_ = 0; /* how many have been given a number */
};
