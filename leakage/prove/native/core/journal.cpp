#include "core/journal.h"

#include <utility>

Tick Journal::tick() {
    if (++now_ == 0) {
        throw Exhausted{Cause::StepBudget};
    }
    return now_;
}

/* `seen` must be restored too. If only an undone path wrote a cell, then the next path that reads
 * it reads an input, which the watch must list. */
void Journal::undo(const Entry &entry) {
    stamp(*entry.cell);
    entry.cell->content = entry.content;
    entry.cell->seen = entry.seen;
    entry.cell->written = entry.written;
}

Journal::Mark Journal::begin_epoch() {
    return {writes_.size(), std::exchange(epoch_, tick()),
            std::exchange(epoch_position_, writes_.size())};
}

void Journal::undo_epoch(Mark mark) {
    for (; writes_.size() > mark.position; writes_.pop_back()) {
        undo(writes_.back());
    }
    epoch_ = mark.outer;
    epoch_position_ = mark.outer_position;
}

Journal::Mark Journal::begin_watch() {
    return {reads_.size(), std::exchange(watch_, tick())};
}

void Journal::end_watch(Mark mark) {
    std::size_t kept = mark.position;
    for (std::size_t i = mark.position; i < reads_.size(); i++) {
        if (reads_[i].seen < mark.outer) {
            reads_[kept++] = reads_[i];
        }
    }
    reads_.resize(kept);
    watch_ = mark.outer;
}
