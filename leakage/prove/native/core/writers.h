/* Tracks which instructions last wrote a cell or a register, so that residue can be blamed on them.
 *
 * There may be several: one for each path that was merged, and one for each part of a cell. All
 * must be named, or an accept entry for one line would also excuse the others. */
#pragma once

#include "core/cell.h"

#include <array>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

/* The address of one instruction, or the number of a set of them, or one of these constants. */
using Origin = u64;
constexpr Origin NO_ORIGIN = 0;
constexpr Origin UNKNOWN_ORIGIN = 1;
constexpr Origin UNNUMBERED_ORIGIN = 2; /* all Writer numbers were used up */

/* A flag in a register's Origin while a summary is recorded: the register may still hold what it
 * held when the routine began. */
constexpr Origin FROM_ENTRY = u64{1} << 62;

class Writers {
  public:
    /* Without this, a cell keeps one of its writers and a register none, which is faster. That is
     * enough for a proof that finds no residue. */
    bool tracks_all = false;

    /* The masks of the bytes that one instruction may have written. See DISPLACED in cell.h. */
    struct Share {
        u64 bytes = 0, displaced = 0;

        bool operator<(const Share &other) const {
            return std::tie(bytes, displaced) < std::tie(other.bytes, other.displaced);
        }
    };
    using Shares = std::map<u64, Share>; /* by the instruction's address */

    /* An origin, limited to the bytes of a mask. */
    struct Part {
        Origin origin;
        u64 bytes = ALL;
        bool is_displaced = false;
    };

    /* Returns a number for the origin that is small enough to keep in a cell. */
    Writer number(Origin origin) {
        auto &[recent, found] = recent_[origin % recent_.size()];
        if (recent != origin || found == NO_WRITER) {
            recent = origin;
            found = look_up(origin);
        }
        return found;
    }

    Part part(Writer writer, u64 bytes = ALL) const {
        return {origins_[writer & WRITER_NUMBER], bytes, (writer & DISPLACED) != 0};
    }

    Shares shares(const Part &part) const;

    /* Returns the origin that has the instructions of both. */
    Origin unite(const Part &a, const Part &b);

    /* Does the same for two origins of a register, which may have the flag FROM_ENTRY. */
    Origin unite_for_register(Origin a, Origin b);

    /* Replaces the flag FROM_ENTRY by the origin that the register had on entry. */
    Origin resolve(Origin origin, Origin on_entry) {
        bool is_kept = (origin & FROM_ENTRY) != 0;
        return is_kept ? unite_for_register(origin & ~FROM_ENTRY, on_entry) : origin;
    }

    bool have_common_instruction(Writer a, Writer b) const;

  private:
    static constexpr Origin FIRST_SET = u64{1} << 61;
    static constexpr Writer UNNUMBERED = 1;

    Writer look_up(Origin origin);
    Origin origin_of(Shares shares);

    std::vector<Origin> origins_{UNKNOWN_ORIGIN, UNNUMBERED_ORIGIN}; /* by their numbers */
    std::unordered_map<Origin, Writer> numbers_{{UNNUMBERED_ORIGIN, UNNUMBERED}};
    std::array<std::pair<Origin, Writer>, 1021> recent_{};
    std::vector<const Shares *> sets_;
    std::map<Shares, Origin> set_origins_;
    std::map<std::tuple<Origin, u64, bool, Origin, u64, bool>, Origin> unions_;
};
