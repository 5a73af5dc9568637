#include "core/writers.h"

#include <algorithm>

/* Sets stop getting numbers first, so that some are left for single instructions. */
Writer Writers::look_up(Origin origin) {
    std::size_t last = origin < FIRST_SET ? WRITER_NUMBER : WRITER_NUMBER / 4 * 3;
    auto [entry, is_new] = numbers_.try_emplace(origin, UNNUMBERED);
    if (is_new && origins_.size() <= last) {
        entry->second = Writer(origins_.size());
        origins_.push_back(origin);
    }
    return entry->second;
}

Writers::Shares Writers::shares(const Part &part) const {
    if (part.origin == NO_ORIGIN) {
        return {};
    }
    Shares found =
        part.origin < FIRST_SET ? Shares{{part.origin, {ALL, 0}}} : *sets_[part.origin - FIRST_SET];
    for (auto &[address, share] : found) {
        share = part.is_displaced ? Share{0, (share.bytes | share.displaced) & part.bytes}
                                  : Share{share.bytes & part.bytes, share.displaced & part.bytes};
    }
    return found;
}

Origin Writers::origin_of(Shares shares) {
    if (shares.size() == 1 && shares.begin()->second.bytes == ALL) {
        return shares.begin()->first;
    }
    auto [entry, is_new] = set_origins_.try_emplace(std::move(shares), FIRST_SET + sets_.size());
    if (is_new) {
        sets_.push_back(&entry->first);
    }
    return entry->second;
}

/* A union with UNNUMBERED_ORIGIN stays that, so that repeated merges come to an end. */
Origin Writers::unite(const Part &a, const Part &b) {
    if (a.origin == UNNUMBERED_ORIGIN || b.origin == UNNUMBERED_ORIGIN) {
        return UNNUMBERED_ORIGIN;
    }
    auto [entry, is_new] = unions_.try_emplace(
        std::tuple(a.origin, a.bytes, a.is_displaced, b.origin, b.bytes, b.is_displaced));
    if (is_new) {
        Shares both;
        for (const Part &part : {a, b}) {
            for (const auto &[address, share] : shares(part)) {
                if ((share.bytes | share.displaced) != 0) {
                    Share &sum = both[address];
                    sum.bytes |= share.bytes;
                    sum.displaced = (sum.displaced | share.displaced) & ~sum.bytes;
                }
            }
        }
        entry->second = origin_of(std::move(both));
    }
    return entry->second;
}

Origin Writers::unite_for_register(Origin a, Origin b) {
    Origin x = a & ~FROM_ENTRY, y = b & ~FROM_ENTRY;
    if (x == y || x == NO_ORIGIN || y == NO_ORIGIN) {
        return a | b;
    }
    return unite({x}, {y}) | ((a | b) & FROM_ENTRY);
}

bool Writers::have_common_instruction(Writer a, Writer b) const {
    Shares first = shares(part(a)), second = shares(part(b));
    return std::any_of(first.begin(), first.end(),
                       [&](const auto &entry) { return second.count(entry.first) != 0; });
}
