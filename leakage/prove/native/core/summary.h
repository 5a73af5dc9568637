/* A summary records what a routine did, so that it need not be interpreted again in the same state.
 *
 * A routine is a function or a loop. Its summary's key is all that it read: each cell that it had
 * not written first, and each register whose value on entry it used. Interpretation is
 * deterministic, so with the same key the routine would do the same again.
 *
 * Saving and restoring a register must not count as using it, or a caller's loop counter would make
 * every key different. So on entry, each register's value gets an echo that names the register.
 * Plain moves carry the echo along, and any other use notes it in Machine::echo_used. */
#pragma once

#include "core/path.h"

struct Summary {
    struct Slot {
        unsigned slot;
        Word value;
    };
    struct GivenUp { /* a register whose value became remains without being used: see remains.h */
        u16 slot;
        Taint remains;
    };
    struct Move {
        unsigned to, from;
    };
    struct Spill { /* a register that was saved on the stack, which only an audit remembers */
        Cell *to;
        unsigned from;
    };

    std::vector<Slot> inputs, outputs;
    std::vector<GivenUp> given_up;
    Taint branched = PUBLIC; /* Report::branched on entry, which counts only if remains are kept */
    std::vector<Move> moves;
    std::vector<Spill> spills;
    std::vector<Change> reads, writes;
    std::optional<Trail> trail; /* the callers under which its sites were reported, if it has any */
    Report::Visits visits;
    Position exit;
    u64 steps;

    /* With Writers::tracks_all, a cell's writer is part of the key if the routine passes it on: by
     * writing only a part of the cell, or on only one path, or by freeing a block that holds
     * residue. After a secret branch, the lack of a writer is always part of the key, since nothing
     * else tells a dead zero from a dead value. */
    std::vector<std::pair<const Cell *, Writer>> read_writers;
    std::vector<std::pair<unsigned, Origin>> register_writers; /* by slot, where it sets them */

    /* A replay counts no freed block. So a summary that frees residue serves either the proof's own
     * size or the other sizes, whose counts are kept apart. */
    bool frees_residue = false, is_other_size = false;

    /* If set, the unknown public bytes in `reads` match any public bytes. Only an audit sets it. */
    bool is_blurred = false;
    bool has_secret_results = false; /* is set only if it is blurred */

    /* A summary that is replayed often has its reads sorted into stretches, each within one of the
     * journal's groups. Only the stretches that have changed since the last replay are then
     * compared. */
    struct Stretch {
        std::size_t first, end, group;
    };
    std::vector<Stretch> stretches;
    Journal::Moment replayed_at;
    u64 replays = 0;

    u64 bytes() const;
    bool fits_registers(const Machine &machine) const;
    bool fits_writers() const;
    bool fits_cell(const Change &read) const;
};

/* Returns the content with all its public bytes unknown. */
inline Content blurred(const Content &content) {
    u64 hidden = hidden_bytes(content);
    return {content.bits & hidden, content.unknown | ~hidden,
            (content.taints & hidden) | (NOT_COMPUTED * EACH_BYTE & ~hidden), content.base, 0};
}

struct Routine {
    std::vector<std::unique_ptr<Summary>> summaries; /* the most recently useful first */
    u64 cost = ALL;                                  /* the work of interpreting it the last time */
    u64 steps = ALL; /* the steps that were really interpreted in that time */
    u64 misses = 0;  /* tries in a row in which no summary fitted */

    /* Says whether to look for a summary this time, and to record one if none fits. */
    bool is_worth_trying();

    /* Applies a summary that fits the machine's state and returns where it ends. */
    std::optional<Position> replay(Machine &machine);

    void remember(Machine &machine, Summary summary);
};

/* Watches one run of a routine, to make a summary of it. */
class Recording {
  public:
    /* Starts recording. `level` counts the enclosing recordings, and is at most ECHO_LEVELS. */
    Recording(Machine &machine, unsigned level);

    /* Summarises a run that has one exit, at which the machine stands. Call it before `settle`. */
    Summary summarise(Journal::Mark epoch, Position exit);

    /* These two replace this recording's echoes, in the state at an exit, by the echoes that the
     * registers had on entry. The first also resolves FROM_ENTRY in the registers' writers. */
    void settle(Word *registers, Origin *writers);
    void settle(Content &content);

    /* Settles the machine's own state, and passes on what the routine read to the enclosing
     * recording. */
    void finish(Journal::Mark epoch);

  private:
    void summarise_writers(Summary &summary);
    bool is_own(Echo echo) const {
        return first_echo_ <= echo && echo < first_echo_ + SLOTS;
    }

    Machine &machine_;
    unsigned first_echo_;
    std::unique_ptr<Registers> entry_;
    Journal::Mark watch_;
    u64 steps_;
    Taint branched_;
    Report::Visits outer_visits_;
    std::vector<Origin> entry_writers_; /* empty unless Writers::tracks_all is set */
    u64 unwiped_blocks_;
};
