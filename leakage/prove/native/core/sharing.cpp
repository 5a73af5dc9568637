#include "core/sharing.h"

#include <algorithm>

Base Sharing::owner(const Cell &cell) {
    if (cell.role == Role::Data) {
        return cell.region;
    }
    while (memory_.is_region(indexed_ + 1)) {
        Region &region = memory_.region(++indexed_);
        owners_[&region.extent] = owners_[&region.address] = owners_[&region.anchor] = indexed_;
    }
    return owners_.at(&cell);
}

std::set<Base> Sharing::regions_of(const Path &path) {
    std::set<Base> regions;
    for (const Change &change : path.changes) {
        if (change.cell->role == Role::Address) {
            regions.insert(owner(*change.cell));
        }
    }
    return regions;
}

Base Sharing::take_from_pool(Base block, std::set<Base> &taken) {
    const Region &like = memory_.region(block);
    auto found = std::find_if(pool_.begin(), pool_.end(), [&](Base each) {
        const Region &region = memory_.region(each);
        return taken.count(each) == 0 && region.use == like.use &&
               region.room.end == like.room.end && region.alignment == like.alignment;
    });
    if (found == pool_.end()) {
        found = pool_.insert(memory_.add_region(like.use, like.room, like.alignment)).first;
    }
    taken.insert(*found);
    return *found;
}

/* Finds the blocks that static data reaches, and gives each a region of the pool. A block without
 * changes is not in use. No newly shared block gets a region in `taken`, since a context may still
 * point to what that region held. */
Sharing::Moves Sharing::find_shared(const ChangesByRegion &changes, std::set<Base> taken) {
    Moves moves = {{ABSOLUTE, ABSOLUTE}};
    for (std::vector<Base> found = {ABSOLUTE}; !found.empty();) {
        const std::vector<Change> &cells = changes.at(found.back());
        found.pop_back();
        for (const Change &change : cells) {
            Base held = change.content.base;
            if (moves.count(held) != 0) {
                continue;
            }
            if (memory_.region(held).use == Region::Use::Context) {
                has_lost_context = true;
            } else if (changes.count(held) != 0) {
                moves[held] = is_shared(held) ? held : take_from_pool(held, taken);
                found.push_back(held);
            }
        }
    }
    return moves;
}

Cell &Sharing::counterpart(const Cell &cell, Base from, Base to) {
    if (cell.role == Role::Data) {
        return memory_.cell(to, cell.offset);
    }
    Region &target = memory_.region(to);
    return &cell == &memory_.region(from).address ? target.address : target.extent;
}

Sharing::Parts Sharing::divide(const Path &whole, const Path &before) {
    ChangesByRegion changes = {{ABSOLUTE, {}}};
    for (const Change &change : whole.changes) {
        if (!alike(change.content, change.cell->content)) {
            changes[owner(*change.cell)].push_back(change);
        }
    }
    Moves moves = find_shared(changes, regions_of(before));
    Parts parts{{{}, whole.registers, {}, {}}, {{}, whole.registers, {}, whole.charge}};
    for (const auto &[region, cells] : changes) {
        auto move = moves.find(region);
        bool stays_shared = move != moves.end();
        if (is_shared(region) && !stays_shared) {
            parts.lost.insert(parts.lost.end(), cells.begin(), cells.end());
            continue;
        }
        for (Change change : cells) {
            if (auto target = moves.find(change.content.base); target != moves.end()) {
                change.content.base = target->second;
            } else if (stays_shared || is_shared(change.content.base)) {
                change.content = as_bytes(change.content);
            }
            if (stays_shared && move->second != region) {
                change.cell = &counterpart(*change.cell, region, move->second);
            }
            (stays_shared ? parts.shared : parts.own).changes.push_back(change);
        }
    }
    std::sort(parts.shared.changes.begin(), parts.shared.changes.end(), by_cell);
    std::sort(parts.own.changes.begin(), parts.own.changes.end(), by_cell);
    return parts;
}

Path Sharing::join(const Path &shared, const Path &own) {
    Path whole{{}, shared.registers, {}, {}};
    std::merge(shared.changes.begin(), shared.changes.end(), own.changes.begin(), own.changes.end(),
               std::back_inserter(whole.changes), by_cell);
    return whole;
}

Path Sharing::beside(const Path &shared, Path own) {
    std::set<Base> blocks = regions_of(shared);
    for (Change &change : own.changes) {
        if (pool_.count(change.content.base) != 0 && blocks.count(change.content.base) == 0) {
            change.content = as_bytes(change.content);
        }
    }
    return own;
}

std::optional<u64> Sharing::name_of(const Cell &cell) {
    if (cell.role != Role::Data || !is_shared(cell.region) || &cell == &memory_.order) {
        return {};
    }
    if (cell.region != ABSOLUTE) {
        return ~(u64(memory_.region(cell.region).room.end) << 32 | u64(cell.offset));
    }
    const Page &page = page_of(cell);
    return page.writable ? std::optional(page.address + cell.offset) : std::nullopt;
}
