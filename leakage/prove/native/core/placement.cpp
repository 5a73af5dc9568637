#include "core/placement.h"

#include <algorithm>

namespace {

constexpr Base FIRST_SUM = 1 << 16;
constexpr std::size_t MAX_SUMS = 4096;

/* The base `count * QUOTIENT + region` stands for the region's address shifted right by that
 * count. */
constexpr Base QUOTIENT = FIRST_LABEL / 8;

/* Paths are split only on these bits of an address, by which code aligns to vectors and cache
 * lines. It uses higher bits only to avoid cache conflicts, and for that it is enough to follow
 * both arms of its branches. */
constexpr u64 INSPECTED_BITS = 63;

/* Stands in for an object's address in comparisons. Objects lie between 2^32 and 2^48, and all
 * addresses in that range compare alike with small numbers and with nearby pointers. No small
 * offset changes the top bit of this one. */
constexpr u64 STAND_IN_ADDRESS = u64{3} << 39;

/* Memory::order holds the numbers of two regions, above these two bits. */
constexpr u64 FIRST_IS_LOWER = 1, THEY_TOUCH = 2;
constexpr u64 WIDE_GAP = u64{1} << 36; /* more than any offset can bridge */

bool is_sum(Base base) {
    return FIRST_SUM <= base && base < QUOTIENT;
}

bool is_small(const Word &a) {
    return a.unknown == 0 && as_signed(a.bits, 32) == i64(a.bits);
}

bool is_near(const Word &a) {
    return a.unknown >> 31 == 0 && is_small(constant(a.bits));
}

/* Says whether a labelled word is positive, whatever its object's address and its unknown bits. */
bool keeps_its_sign(const Word &a) {
    constexpr unsigned ROOM = 60;
    bool is_number = a.base % FIRST_LABEL == ABSOLUTE;
    return a.unknown >> ROOM == 0 && (is_number ? a.bits >> ROOM == 0 : is_small(constant(a.bits)));
}

Kind kind_of_change(u64 bits) {
    if (bits >= 64) {
        return bits >= PAGE_BYTES ? Kind::Page : Kind::Line;
    }
    return bits >= 4 ? Kind::Bank : Kind::Byte;
}

} // namespace

Word Placement::add_labelled(Word a, Word b) {
    if (!a.is_constant() && !b.is_constant()) {
        return add(unlabelled(a), unlabelled(b));
    }
    return {a.bits + b.bits, a.unknown | b.unknown, a.base | b.base, 0, Taint(a.taint | b.taint)};
}

Placement::Terms Placement::terms(Base base) const {
    if (is_sum(base)) {
        return sums_[base - FIRST_SUM];
    }
    return base == ABSOLUTE ? Terms{} : Terms{{base, 1}};
}

std::vector<Base> Placement::regions_in(Base base) const {
    std::vector<Base> regions;
    for (const auto &term : terms(base % FIRST_LABEL)) {
        regions.push_back(term.first % QUOTIENT);
    }
    return regions;
}

/* Returns the base a + factor * b. */
Base Placement::combine(Base a, Base b, u64 factor) {
    auto [entry, is_new] = combined_.try_emplace({a, b, factor}, ABSOLUTE);
    if (!is_new) {
        return entry->second;
    }
    if (sums_.size() == MAX_SUMS) {
        throw Exhausted{Cause::MemoryBudget};
    }
    Terms sum = terms(a);
    for (auto [region, times] : terms(b)) {
        if ((sum[region] += factor * times) == 0) {
            sum.erase(region);
        }
    }
    if (sum.size() == 1 && sum.begin()->second == 1) {
        entry->second = sum.begin()->first;
    } else if (!sum.empty()) {
        auto known = std::find(sums_.begin(), sums_.end(), sum);
        entry->second = FIRST_SUM + Base(known - sums_.begin());
        if (known == sums_.end()) {
            sums_.push_back(sum);
        }
    }
    return entry->second;
}

bool Placement::is_quotient(Base base) {
    return base >= QUOTIENT;
}

std::optional<Word> Placement::quotient(const Word &a, unsigned count) {
    u64 dropped = low_mask(count);
    if (!memory_.is_region(a.base) || !is_small(a) || count == 0 || dropped > INSPECTED_BITS) {
        return {};
    }
    pin_down(a.base, dropped);
    Word residue = truncate(address_of(a.base), count);
    return based(shift_right_signed(residue + constant(a.bits), count), count * QUOTIENT + a.base);
}

Word Placement::scale(const Word &a, u64 factor) {
    bool is_shift = factor != 0 && (factor & (factor - 1)) == 0;
    Word offset = is_shift ? shift_left(offset_of(a), __builtin_ctzll(factor))
                           : offset_of(a) * constant(factor);
    if (unsigned count = a.base / QUOTIENT; count != 0 && factor == u64{1} << count) {
        Base region = a.base % QUOTIENT;
        return subtract(based(offset, region), truncate(address_of(region), count));
    }
    return based(offset, a.base == ABSOLUTE ? ABSOLUTE : combine(ABSOLUTE, a.base, factor));
}

Word Placement::address_of(Base base) {
    if (memory_.is_region(base)) {
        return truncate(to_word(memory_.journal.read(memory_.region(base).address)), address_width);
    }
    if (is_quotient(base)) {
        return shift_right(address_of(base % QUOTIENT), base / QUOTIENT);
    }
    Word total;
    for (auto [region, factor] : terms(base)) {
        total = total + address_of(region) * constant(factor);
    }
    return total;
}

/* Returns the range of the distance between a realigned stack and its parent, if that is what the
 * word is. Code measures that distance to touch each page on the way. */
std::optional<Word> Placement::distance_between_stacks(const Word &difference) {
    if (!is_sum(difference.base) || !is_small(difference)) {
        return {};
    }
    Terms sum = terms(difference.base);
    Base lower = sum.rbegin()->first;
    if (is_quotient(lower) || sum != Terms{{memory_.region(lower).parent, 1}, {lower, ALL}}) {
        return {};
    }
    Span anchor = memory_.span(memory_.region(lower).anchor);
    i64 least = i64(difference.bits) - (anchor.end - 1);
    if (anchor.first == anchor.end || least < 0) {
        return {};
    }
    return between(least, i64(difference.bits) - anchor.first, PUBLIC);
}

Word Placement::pointer_as_number(const Word &pointer) {
    if (has_label(pointer)) {
        return number(unlabelled(pointer));
    }
    std::optional<Word> distance = distance_between_stacks(pointer);
    if (distance) {
        return *distance;
    }
    Word sum = address_of(pointer.base) + constant(pointer.bits) +
               partly(0, pointer.unknown, pointer.taint);
    return is_inside(pointer) ? truncate(sum, address_width) : sum;
}

void Placement::pin_down(Base base, u64 mask) {
    Terms sum = terms(base);
    if (sum.size() == 1 && !is_quotient(sum.begin()->first) &&
        memory_.is_open(sum.begin()->first)) {
        Cell &address = memory_.region(sum.begin()->first).address;
        if (u64 missing = memory_.journal.read(address).unknown & fill_down(mask); missing != 0) {
            throw Split{&address, missing};
        }
    }
}

Word Placement::inspect(const Word &a, u64 mask) {
    if (a.base != ABSOLUTE) {
        pin_down(a.base, mask & INSPECTED_BITS);
    }
    return number(a);
}

u64 Placement::known_alignment(Base region) {
    u64 unknown = address_of(region).unknown;
    return unknown & (0 - unknown);
}

Word Placement::bitwise(Bitwise operation, const Word &a, const Word &b) {
    if (a.base == ABSOLUTE && b.base != ABSOLUTE) {
        return bitwise(operation, b, a);
    }
    if (a.base == ABSOLUTE || b.base != ABSOLUTE) {
        return apply(operation, number(a), number(b));
    }
    u64 changed = operation == Bitwise::And ? ~b.bits : b.most();
    if (changed == 0) {
        return a;
    }
    if (changed >= PAGE_BYTES || !memory_.is_region(a.base)) {
        bool takes_low_bits = operation == Bitwise::And && b.most() <= INSPECTED_BITS;
        return apply(operation, inspect(a, takes_low_bits ? b.most() : 0), b);
    }
    /* The address is an aligned part, which the operation leaves alone, plus known low bits, which
     * are added to the offset for it. */
    pin_down(a.base, changed);
    if (changed >= known_alignment(a.base)) {
        return apply(operation, number(a), b);
    }
    u64 residue = address_of(a.base).bits & (known_alignment(a.base) - 1);
    Word result = apply(operation, offset_of(a, residue), b);
    result.bits -= residue;
    return based(result, a.base);
}

/* Go compares a length with minus a pointer, to see that a slice does not wrap around. */
bool Placement::is_negated_region(Base base) const {
    Terms sum = terms(base);
    return sum.size() == 1 && sum.begin()->second == ALL && memory_.is_region(sum.begin()->first);
}

bool Placement::stand_in(Word &a, Word &b, bool subtracting) {
    if (has_label(a) || has_label(b)) {
        bool are_tied = subtracting && a.base == b.base && keeps_its_sign(a) && keeps_its_sign(b);
        a = are_tied ? constant(STAND_IN_ADDRESS + a.bits) : unlabelled(a);
        b = are_tied ? constant(STAND_IN_ADDRESS + b.bits) : unlabelled(b);
        if (are_tied) {
            return true;
        }
    }
    bool related = a.base == ABSOLUTE || b.base == ABSOLUTE || (subtracting && a.base == b.base);
    Base base = a.base | b.base;
    if (!related || !is_near(a) || !is_near(b) ||
        !(memory_.is_region(base) || is_negated_region(base))) {
        return false;
    }
    u64 address = memory_.is_region(base) ? STAND_IN_ADDRESS : 0 - STAND_IN_ADDRESS;
    a = offset_of(a, a.base == ABSOLUTE ? 0 : address);
    b = offset_of(b, b.base == ABSOLUTE ? 0 : address);
    return true;
}

/* Returns the two objects if a - b is their distance plus a constant. Stacks may overlap. */
std::optional<std::pair<Base, Base>> Placement::compared_regions(const Word &a, const Word &b) {
    bool are_pointers = memory_.is_region(a.base) && memory_.is_region(b.base);
    if (!is_small(a) || !is_small(b) || !(are_pointers || std::min(a.base, b.base) == ABSOLUTE)) {
        return {};
    }
    Terms sum = terms(combine(a.base, b.base, ALL));
    if (sum.size() != 2) {
        return {};
    }
    auto [first, factor] = *sum.begin();
    auto [second, other_factor] = *sum.rbegin();
    auto is_object = [&](Base base) { return memory_.is_region(base) && memory_.is_open(base); };
    auto is_frame = [&](Base base) { return memory_.region(base).use == Region::Use::Stack; };
    if ((factor != 1 && factor != ALL) || factor + other_factor != 0 || !is_object(first) ||
        !is_object(second) || (is_frame(first) && is_frame(second))) {
        return {};
    }
    return {{first, second}};
}

bool Placement::stand_in_apart(Word &a, Word &b, Order order) {
    auto regions = order == Order::Ignored ? std::nullopt : compared_regions(a, b);
    if (!regions) {
        return false;
    }
    Base first = regions->first, second = regions->second;
    Span one = memory_.span(memory_.region(first).extent);
    Span other = memory_.span(memory_.region(second).extent);
    auto placed = [&](const Word &value, bool first_is_lower, u64 gap) {
        u64 distance = first_is_lower ? gap + one.end - other.first : one.first - gap - other.end;
        u64 total = value.bits;
        for (auto [region, factor] : terms(value.base)) {
            total += factor * (STAND_IN_ADDRESS + (region == second ? distance : 0));
        }
        return i64(total);
    };
    /* These four facts decide the flags. Each changes at most once as the gap grows, so it is
     * enough to try the ends of the range. */
    auto signs = [&](bool first_is_lower, u64 gap) {
        i64 x = placed(a, first_is_lower, gap), y = placed(b, first_is_lower, gap);
        return std::tuple(x < 0, y < 0, x < y, y < x);
    };
    u64 needed = FIRST_IS_LOWER;
    for (bool first_is_lower : {false, true}) {
        if (signs(first_is_lower, 1) != signs(first_is_lower, WIDE_GAP)) {
            return false;
        }
        needed |= signs(first_is_lower, 0) != signs(first_is_lower, 1) ? THEY_TOUCH : 0;
    }

    Word nothing_known =
        partly(u64{first} << 32 | second << 16, FIRST_IS_LOWER | THEY_TOUCH, PUBLIC);
    Word known = to_word(memory_.journal.read(memory_.order));
    known = alike(either(known, nothing_known), nothing_known) ? known : nothing_known;
    if (u64 missing = known.unknown & needed; missing != 0) {
        if (order == Order::BeingSplit) {
            return false;
        }
        memory_.journal.write(memory_.order, to_content(known));
        throw Split{&memory_.order, missing};
    }
    bool first_is_lower = (known.bits & FIRST_IS_LOWER) != 0;
    u64 gap = (known.bits & THEY_TOUCH) != 0 ? 0 : WIDE_GAP;
    a = constant(placed(a, first_is_lower, gap));
    b = constant(placed(b, first_is_lower, gap));
    return true;
}

bool Placement::is_inside(const Word &pointer) {
    return pointer.unknown == 0 && memory_.holds(pointer.base, i64(pointer.bits), 1, false);
}

bool Placement::surely_differ(const Word &a, const Word &b) {
    return a.base != b.base && is_inside(a) && is_inside(b);
}

/* Compares two runs that place the region alike and differ in the offset. If that difference
 * reaches a bit of the address that the alignment leaves open, then for some placement it carries
 * into the next page. */
Exposure Placement::exposure(const Word &address, u64 size) {
    if (address.base != ABSOLUTE && !memory_.is_region(address.base)) {
        return {Kind::Page, Kind::Page};
    }
    u64 alignment = address.base == ABSOLUTE ? PAGE_BYTES : known_alignment(address.base);
    u64 residue = address.base == ABSOLUTE ? 0 : address_of(address.base).bits & (alignment - 1);
    u64 changes =
        offset_of(address, residue).unknown | offset_of(address, residue + size - 1).unknown;
    Kind aligned = kind_of_change(changes);
    return {changes >= alignment ? Kind::Page : aligned, aligned};
}
