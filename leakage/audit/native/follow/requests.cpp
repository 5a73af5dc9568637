#include "follow/requests.h"

#include "follow/request_codes.h"
#include "process/platform.h"

#include <algorithm>
#include <cstdio>
#include <tuple>
#include <unistd.h>

namespace {

/* VALGRIND_PRINTF, for up to eight integers and strings. Returns how many characters it wrote. */
u64 print(u64 format, u64 arguments) {
    std::array<u64, 8> values{};
    for (unsigned i = 0; i < values.size(); i++) {
        values[i] = *at_address<u64>(PLATFORM.variable_argument(arguments, i));
    }
    auto write = [&](auto... each) {
        return dprintf(STDERR_FILENO, at_address<char>(format), each...);
    };
    return std::max(std::apply(write, values), 0);
}

} // namespace

void Requests::start() {
    if (!leader_.has_started()) {
        leader_.start();
        silence(0);
    }
}

/* Starts the abstract machine if need be, and remembers a mark on an executable page. Constants
 * often share their pages with code, so such a mark ends the proof only if its bytes run as
 * code. */
void Requests::note_mark(Range range) {
    start();
    for (u64 page = range.start & -PAGE_BYTES; page < range.end; page += PAGE_BYTES) {
        if (space_.image.find(page)->executable) {
            marked_code_.insert({range.start, range.end});
        }
    }
}

bool Requests::has_run_marked_code() const {
    return std::any_of(marked_code_.begin(), marked_code_.end(), [&](const auto &range) {
        return leader_.program.has_decoded(range.first, range.second);
    });
}

void Requests::count(Tallies &tallies, u64 bytes, u64 secret_bytes) {
    Tally &tally = tallies[leader_.machine.here()];
    tally.times++;
    tally.bytes += bytes;
    tally.largest = std::max(tally.largest, bytes);
    tally.secret_bytes += secret_bytes;
}

void Requests::mark_bits(u64 address, u8 bits) {
    leader_.shadow.mark(address, bits);
    if (leader_.erasure && bits != 0) {
        leader_.erasure->note_mark(address);
    }
}

/* Before the first mark there is nothing to find. */
void Requests::check_erasure(bool is_of_everything) {
    if (leader_.erasure && leader_.has_started()) {
        count(erasure_checks_, is_of_everything ? 1 : 0, 0);
        leader_.erasure->check(
            is_of_everything ? Erasure::Scope::Everything : Erasure::Scope::GivenUp, "check");
    }
}

void Requests::mark(Range range) {
    AddressSpace::Opened opened(space_, range);
    space_.for_each_readable(range, [&](Range part) {
        note_mark(part);
        count(marks_, part.end - part.start, leader_.shadow.count_secret_bytes(part));
        for (u64 address = part.start; address < part.end; address++) {
            mark_bits(address, 0xFF);
        }
    });
}

void Requests::declassify(Range range) {
    if (leader_.has_started() && range.start != range.end) {
        AddressSpace::Opened opened(space_, range);
        count(declassifications_, range.end - range.start,
              leader_.shadow.count_secret_bytes(range));
        leader_.shadow.publish(range);
    }
}

/* Answers VALGRIND_CHECK_MEM_IS_DEFINED, and notes a site if the range holds a secret. Returns the
 * address of the first byte that is secret or unmapped, or 0. */
u64 Requests::check(Range range) {
    AddressSpace::Opened opened(space_, range);
    u64 end = range.start + space_.accessible(range.start, range.end - range.start, false);
    Taint taint = leader_.shadow.taint_of({range.start, end});
    leader_.machine.observe(Kind::FailedCheck, taint);
    for (u64 address = range.start; taint != PUBLIC && address < end; address++) {
        if (leader_.shadow.secret_bits(address) != 0) {
            return address;
        }
    }
    return end != range.end ? end : 0;
}

u64 Requests::get_bits(Range range, u64 masks) {
    AddressSpace::Opened opened(space_, range);
    u64 size = range.end - range.start;
    if (space_.accessible(range.start, size, false) != size ||
        space_.accessible(masks, size, true) != size) {
        return NOT_ADDRESSABLE;
    }
    for (u64 i = 0; i < size; i++) {
        *at_address(masks + i) = leader_.shadow.secret_bits(range.start + i);
    }
    leader_.shadow.publish({masks, masks + size});
    transcript_.add_effect(Transcript::Effect::Written, {masks, masks + size},
                           {at_address<char>(masks), size});
    return BITS_MOVED;
}

/* Answers VALGRIND_SET_VBITS, which marks the bits that it sets and declassifies those it
 * clears. */
u64 Requests::set_bits(Range range, u64 masks) {
    AddressSpace::Opened opened(space_, range);
    u64 size = range.end - range.start;
    if (space_.accessible(range.start, size, false) != size ||
        space_.accessible(masks, size, false) != size) {
        return NOT_ADDRESSABLE;
    }
    u64 marked = size - std::count(at_address(masks), at_address(masks + size), 0), cleared = 0;
    if (marked != 0) {
        note_mark(range);
        count(marks_, marked, 0);
    }
    for (u64 i = 0; leader_.has_started() && i < size; i++) {
        u8 bits = *at_address(masks + i);
        cleared += (leader_.shadow.secret_bits(range.start + i) & ~bits) != 0 ? 1 : 0;
        mark_bits(range.start + i, bits);
    }
    if (cleared != 0) {
        count(declassifications_, size, cleared);
    }
    return BITS_MOVED;
}

void Requests::silence(i64 change) {
    silence_ = std::max<i64>(silence_ + change, 0);
    leader_.frames.set_root(silence_ > 0 ? SILENCED : 0);
}

std::optional<u64> Requests::answer(u64 address) {
    const u64 *words = words_of_request(space_, address);
    u64 code = words[0];
    std::optional<u64> result = perform(words);
    if (!is_annotation(code)) {
        transcript_.add_event(code, result);
    }
    return result;
}

std::optional<u64> Requests::perform(const u64 *words) {
    Range range = range_of(words[1], words[2]);
    switch (words[0]) {
    case MAKE_UNDEFINED:
        mark(range);
        return DONE;
    case MAKE_DEFINED:
    case MAKE_DEFINED_IF_ADDRESSABLE:
        declassify(range);
        return DONE;
    case MAKE_NOACCESS: /* Whatever is secret there stays so. */
        return DONE;
    case CHECK_ERASED:
        check_erasure(words[1] != 0);
        return {};
    case CHECK_DEFINED:
        return check(range);
    case CHECK_ADDRESSABLE: {
        u64 size = space_.accessible(words[1], words[2], false);
        return size == words[2] ? 0 : words[1] + size;
    }
    case GET_VBITS:
        return get_bits(range_of(words[1], words[3]), words[2]);
    case SET_VBITS:
        return set_bits(range_of(words[1], words[3]), words[2]);
    case RUNNING_ON_VALGRIND:
        return 1;
    case COUNT_ERRORS:
        return count_errors_();
    case CHANGE_ERROR_DISABLEMENT:
        silence(i64(words[1]));
        return {};
    case PRINT:
    case PRINT_WITH_STACK:
        return print(words[1], words[2]);
    case REPORT_ADDRESS_ERRORS:
    case IGNORE_ADDRESS_ERRORS:
        return 1;
    case CREATE_POOL:
        pools_.insert(words[1]);
        return {};
    case MOVE_POOL:
        pools_.insert(words[2]);
        [[fallthrough]];
    case DESTROY_POOL:
        pools_.erase(words[1]);
        return {};
    case POOL_EXISTS:
        return pools_.count(words[1]);
    case CREATE_BLOCK:
        return blocks_++;
    case DISCARD:
        return words[2] < blocks_ ? 0 : 1;
    case STACK_REGISTER:
        return ++stacks_;
    default:
        if (FIRST_CLIENT_CALL <= words[0] && words[0] <= LAST_CLIENT_CALL) {
            throw Unfollowed{"client-call"};
        }
        return {};
    }
}

std::string Requests::json_tallies(const Tallies &tallies) const {
    std::vector<std::string> items;
    for (const auto &[where, tally] : tallies) {
        items.push_back("{" + json_member("times", tally.times) +
                        json_member("bytes", tally.bytes) + json_member("largest", tally.largest) +
                        json_member("secret_bytes", tally.secret_bytes) +
                        leader_.machine.report.json_stack(where) + "}");
    }
    return json_array(items);
}

std::string Requests::json_members() const {
    return "\"marks\": " + json_tallies(marks_) +
           ", \"declassifications\": " + json_tallies(declassifications_) +
           ", \"erasure_checks\": " + json_tallies(erasure_checks_);
}
