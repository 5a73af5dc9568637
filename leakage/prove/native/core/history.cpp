#include "core/history.h"

#include <algorithm>
#include <cstring>

namespace {

constexpr std::size_t MAX_VERSIONS = 1 << 22;

/* A stretch is no larger than one of the journal's groups, so it overlaps at most two of them. */
constexpr std::ptrdiff_t CELLS_IN_A_STRETCH = 64;

} // namespace

bool History::is_full() const {
    return count_ >= MAX_VERSIONS;
}

bool History::is_in_page(const Cell &cell) const {
    return cell.role == Role::Data && &cell != &machine_.memory.order;
}

bool History::is_writable_data(const Cell &cell) const {
    return is_in_page(cell) && (cell.region != ABSOLUTE || page_of(cell).writable);
}

Content History::original(const Cell &cell) const {
    Content content = is_in_page(cell) && cell.region != ABSOLUTE ? NEVER_WRITTEN : Content{};
    if (is_in_page(cell) && cell.region == ABSOLUTE) {
        u64 address = page_of(cell).address + cell.offset;
        const Image::Mapping *mapping = machine_.memory.image().find(address);
        std::memcpy(&content.bits, mapping->bytes + (address - mapping->start), 8);
    }
    return content;
}

Content History::at(unsigned time, const Cell &cell) const {
    if (auto found = versions_.find(&cell); found != versions_.end()) {
        const std::vector<Version> &all = found->second;
        auto later = std::partition_point(all.begin(), all.end(),
                                          [&](const Version &it) { return it.time <= time; });
        if (later != all.begin()) {
            return std::prev(later)->content;
        }
    }
    return original(cell);
}

void History::note(const Cell *first, const Cell *end) {
    const Journal &journal = machine_.memory.journal;
    if (journal.is_as_at(noted_at_, Journal::group_of(*first)) &&
        journal.is_as_at(noted_at_, Journal::group_of(end[-1]))) {
        return;
    }
    for (const Cell *cell = first; cell != end; cell++) {
        Content content = cell->content, last = at(time_, *cell);
        content.echo = machine_.tags[content.echo] > FIRST_TAG ? machine_.tags[content.echo] : 0;
        if (!alike(content, last) || content.echo != last.echo) {
            versions_[cell].push_back({time_, content});
            count_++;
        }
    }
}

void History::note(const Page &page) {
    for (const Cell *it = page.cells; it != std::end(page.cells); it += CELLS_IN_A_STRETCH) {
        note(it, it + CELLS_IN_A_STRETCH);
    }
}

unsigned History::now() {
    if (is_full()) {
        return time_;
    }
    Memory &memory = machine_.memory;
    Journal::Moment moment = memory.journal.moment();
    noted_at_.watch = moment.watch; /* Which cells are listed does not matter here. */
    time_++;
    note(&memory.order, &memory.order + 1);
    for (const auto &[address, page] : memory.image_pages()) {
        if (page->writable) {
            note(*page);
        }
    }
    for (Base base = ABSOLUTE + 1; memory.is_region(base); base++) {
        const Region &region = memory.region(base);
        for (const Cell *state : {&region.extent, &region.address, &region.anchor}) {
            note(state, state + 1);
        }
        for (const std::unique_ptr<Page> &page : region.pages) {
            if (page) {
                note(*page);
            }
        }
    }
    noted_at_ = moment;
    return time_;
}
