/* Every read and write of a cell goes through the journal.
 *
 * There is one memory, which is changed in place. A path is explored inside an epoch, whose writes
 * can be listed and undone. A routine is summarised inside a watch, which lists the cells that it
 * read before writing them. Both can be nested. Each starts at a new tick of a clock, so a cell's
 * `written` and `seen` say whether the innermost epoch and watch have listed it yet. */
#pragma once

#include "core/cell.h"
#include "core/report.h"

#include <array>
#include <vector>

class Journal {
  public:
    /* A cell as it was when first read, or before it was first written. */
    struct Entry {
        Cell *cell;
        Content content;
        Tick seen, written;
    };

    /* Where an epoch or a watch starts in its list, and the tick of the one around it. */
    struct Mark {
        std::size_t position;
        Tick outer;
        std::size_t outer_position = 0; /* used by epochs only */
    };

    struct Entries {
        const Entry *first, *last;
        const Entry *begin() const {
            return first;
        }
        const Entry *end() const {
            return last;
        }
        std::size_t size() const {
            return last - first;
        }
    };

    /* Says whether the innermost watch has seen the cell read or written. */
    bool has_listed(const Cell &cell) const {
        return cell.seen >= watch_;
    }

    bool is_written_in_epoch(const Cell &cell) const {
        return cell.written >= epoch_;
    }

    const Content &read(Cell &cell) {
        if (!has_listed(cell)) {
            list(reads_, cell);
            cell.seen = now_;
        }
        return cell.content;
    }

    void write(Cell &cell, const Content &content) {
        stamp(cell);
        put(cell, content);
    }

    /* Writes a cell that is likely to hold that content already. If it does, the cell's group does
     * not count as changed. */
    void rewrite(Cell &cell, const Content &content) {
        if (!alike(cell.content, content) || cell.content.echo != content.echo) {
            stamp(cell);
        }
        put(cell, content);
    }

    /* Returns the cell's group. Cells that lie close together share one, and the journal notes when
     * each group last changed. */
    static std::size_t group_of(const Cell &cell) {
        return reinterpret_cast<std::uintptr_t>(&cell) / GROUP_BYTES % GROUPS;
    }

    struct Moment {
        u64 stamp = 0;
        Tick watch = 0;
    };
    Moment moment() {
        return {stamp_++, watch_};
    }

    /* Says whether the group's cells are unchanged since that moment, and the watch is the same.
     * Cells that were listed then are in that case still listed. */
    bool is_as_at(Moment then, std::size_t group) const {
        return stamps_[group] <= then.stamp && then.watch == watch_;
    }

    Mark begin_epoch();
    void undo_epoch(Mark mark);

    /* Ends an epoch and hands its writes to the enclosing one, but undoes the `irrelevant` ones. */
    template <typename Predicate> void keep_epoch(Mark mark, Predicate irrelevant) {
        std::size_t kept = mark.position;
        for (std::size_t i = mark.position; i < writes_.size(); i++) {
            if (irrelevant(writes_[i])) {
                undo(writes_[i]);
            } else if (writes_[i].written < mark.outer) {
                writes_[kept++] = writes_[i];
            }
        }
        writes_.resize(kept);
        epoch_ = mark.outer;
        epoch_position_ = mark.outer_position;
    }

    Mark begin_watch();
    void end_watch(Mark mark);

    /* These three return views, which become invalid when the journal lists another cell. */
    Entries writes_since(Mark mark) const {
        return {writes_.data() + mark.position, writes_.data() + writes_.size()};
    }
    Entries writes_in_epoch() const {
        return writes_since({epoch_position_, 0});
    }
    Entries reads_since(Mark mark) const {
        return {reads_.data() + mark.position, reads_.data() + reads_.size()};
    }

  private:
    static constexpr std::size_t GROUP_BYTES = 4096, GROUPS = 4096;

    void stamp(const Cell &cell) {
        stamps_[group_of(cell)] = stamp_;
    }
    void put(Cell &cell, const Content &content) {
        if (!is_written_in_epoch(cell)) {
            list(writes_, cell);
            cell.written = now_;
        }
        cell.seen = now_;
        cell.content = content;
    }
    static void list(std::vector<Entry> &entries, Cell &cell) {
        Entry &entry = entries.emplace_back(); /* filled in place, as a copy would stall */
        entry.cell = &cell;
        entry.content = cell.content;
        entry.seen = cell.seen;
        entry.written = cell.written;
    }
    void undo(const Entry &entry);
    Tick tick();

    std::vector<Entry> reads_, writes_;
    Tick now_ = 0, epoch_ = 0, watch_ = 0;
    std::size_t epoch_position_ = 0;
    u64 stamp_ = 1;
    std::array<u64, GROUPS> stamps_{};
};
