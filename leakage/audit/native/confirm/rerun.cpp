#include "confirm/rerun.h"

#include "follow/request_codes.h"
#include "process/platform.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <sys/mman.h>

namespace {

/* A finding stores the changed bytes, so a run changes at most this many. */
constexpr u64 MAX_CHANGED_BYTES = 16 << 10;

/* A run's visits are shared out among its sites, and its stops among their instructions. A stop is
 * a visit only if it comes through the site's chain of calls. */
constexpr u64 VISITS_FOR_ALL = 1 << 16, LEAST_VISITS_FOR_EACH = 64;
constexpr u64 STOPS_FOR_ALL = 200'000, LEAST_STOPS_FOR_EACH = 500;

/* Changing the stops makes the accelerator translate all code again. So a stop that is no longer
 * needed stays until this many stops have been wasted. */
constexpr u64 IDLE_STOPS_WORTH_THAT = 10'000;

Sight passing(std::string_view bytes) {
    u64 value = 0;
    if (bytes.size() > sizeof value) {
        value = hash_with(0, bytes);
    } else {
        std::memcpy(&value, bytes.data(), bytes.size());
    }
    return {Sight::Passes, {value, bytes.size()}};
}

} // namespace

Rerun::Rerun(const Request &request, int channel, std::function<void()> branch_out)
    : command_(request), front_end_(make_front_end(request)), space_(*this), transcript_(request),
      follower_(space_.image, *front_end_), no_secrets_(follower_.machine.memory),
      kernel_(command_, space_, no_secrets_, follower_.machine, transcript_, channel,
              {[this](Range range) { mark(range); },
               [this](u64 address) { set_thread_pointer(address); }, [](Range) {}}),
      branch_out_(std::move(branch_out)) {
    follower_.rule_out_chance();
}

void Rerun::code_removed(Range range) {
    follower_.forget(range);
}

void Rerun::code_added(Range range, int file, u64 offset) {
    if (file == -1) {
        return;
    }
    for (const Library::Model &model : library_.add(range, file, offset)) {
        follower_.install(model);
        models_[model.address] = model.name;
    }
}

void Rerun::set_thread_pointer(u64 address) {
    front_end_->set_thread_pointer(address);
    if (follower_.accelerator) {
        follower_.accelerator->set_thread_pointer(address);
    }
}

void Rerun::run() {
    follower_.start(load_program(command_, space_));
    while (steps_left_ != 0 && (log_ == nullptr || !watches_.empty())) {
        step();
    }
}

void Rerun::follow(const Plan &plan, u64 steps, const std::vector<WatchedSite> &sites,
                   const std::vector<u32> &wanted, RunLog &log) {
    plan_ = plan;
    steps_left_ = steps;
    log_ = &log;
    visits_for_each_ = std::max(VISITS_FOR_ALL / wanted.size(), LEAST_VISITS_FOR_EACH);
    for (u32 index : wanted) {
        watches_[sites[index].stack.at(0)].watches.push_back({&sites[index], index});
    }
    stops_for_each_ = std::max(STOPS_FOR_ALL / watches_.size(), LEAST_STOPS_FOR_EACH);
    set_stops();
}

void Rerun::step() {
    const Instruction &instruction = follower_.program.at(follower_.address);
    std::vector<Watch *> here = watches_here();
    if (instruction.service != Service::None) {
        serve(instruction, here);
    } else if (!here.empty()) {
        visit(instruction, here);
    } else {
        steps_left_ -= follower_.run(steps_left_);
        if (idle_stops_ > IDLE_STOPS_WORTH_THAT) {
            set_stops();
        }
        return;
    }
    steps_left_--;
}

void Rerun::serve(const Instruction &instruction, const std::vector<Watch *> &here) {
    Registers &registers = follower_.registers();
    auto note_arguments = [&] {
        for (Watch *watch : here) {
            Sights sights;
            for (unsigned index = 0; index < PLATFORM.call_arguments.size(); index++) {
                if ((watch->site->detail >> index & 1) != 0) {
                    sights.push_back(passing(kernel_.passed(index)));
                }
            }
            note(*watch, sights);
        }
    };
    if (instruction.service == Service::ClientRequest) {
        const u64 *words = words_of_request(space_, registers[PLATFORM.request].bits);
        if (std::optional<u64> result = answer(words, here)) {
            registers[PLATFORM.answer] = constant(*result);
        }
    } else if (instruction.service == Service::SystemCall) {
        try {
            registers[front_end_->convention().result] = constant(kernel_.call(registers));
        } catch (const Unfollowed &) { /* Changed arguments have no answer in the transcript. */
            note_arguments();
            throw;
        }
        note_arguments();
        PLATFORM.return_from_call(registers);
    } else {
        set_thread_pointer(registers[instruction.steering[0]].bits);
    }
    follower_.address = instruction.end;
}

std::optional<u64> Rerun::answer(const u64 *words, const std::vector<Watch *> &here) {
    u64 code = words[0];
    Range range = range_of(words[1], words[code == SET_VBITS ? 3 : 2]);
    u64 size = range.end - range.start;
    if (code == SET_VBITS) {
        AddressSpace::Opened opened(space_, range);
        if (space_.accessible(range.start, size, false) != size ||
            space_.accessible(words[2], size, false) != size) {
            return NOT_ADDRESSABLE;
        }
        std::vector<u8> masks(at_address(words[2]), at_address(words[2] + size));
        declassify(range, masks.data());
        if (std::any_of(masks.begin(), masks.end(), [](u8 mask) { return mask != 0; })) {
            mark(range, masks.data());
        }
        return BITS_MOVED;
    }
    if (is_annotation(code)) {
        code == MAKE_UNDEFINED ? mark(range) : declassify(range);
        return DONE;
    }
    for (Watch *watch : here) {
        u64 readable = space_.accessible(range.start, size, false);
        note(*watch, {passing({at_address<char>(range.start), readable})});
    }
    const Transcript::Event &event = transcript_.replay(code);
    for (const Transcript::Effect &effect : event.effects) {
        std::copy(effect.bytes.begin(), effect.bytes.end(), at_address<char>(effect.range.start));
    }
    return event.answer;
}

/* Counts a mark, and changes its bytes if the plan says so. If `masks` is given, only the bits that
 * are set in it are secret. */
void Rerun::mark(Range range, const u8 *masks) {
    AddressSpace::Opened opened(space_, range);
    space_.for_each_readable(range, [&](Range part) {
        if (log_ == nullptr) {
            branch_out_();
        }
        u64 index = marks_++;
        part.end = std::min(part.end, part.start + MAX_CHANGED_BYTES - changed_bytes_);
        if (plan_.first <= index && index < plan_.end && part.start < part.end) {
            change(part, masks, index);
        }
    });
}

void Rerun::change(Range range, const u8 *masks, u64 index) {
    u64 size = range.end - range.start;
    changed_bytes_ += size;
    if (space_.accessible(range.start, size, true) != size) { /* such as a constant key */
        u64 start = range.start & -PAGE_BYTES;
        mprotect(at_address(start), range.end - start, PROT_READ | PROT_WRITE);
    }
    std::string hex;
    for (u64 offset = 0; offset < size; offset++) {
        u8 &byte = *at_address(range.start + offset),
           mask = masks != nullptr ? masks[offset] : 0xFF;
        byte = (byte & ~mask) | (plan_.byte(index, size, offset, byte) & mask);
        hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    std::vector<std::string> addresses;
    for (u64 address : stack()) {
        addresses.push_back(std::to_string(address));
    }
    std::string text = "{" + json_member("index", index) + json_member("length", size);
    if (plan_.is_generated()) {
        text += "\"hex\": \"" + hex + "\", ";
    } else {
        text += json_member("inverted", plan_.inverted_offset(size));
    }
    text += "\"stack\": " + json_array(addresses) + "},";
    if (text.size() > sizeof log_->marks - log_->text_size) {
        throw Exhausted{Cause::MemoryBudget};
    }
    std::copy(text.begin(), text.end(), log_->marks + log_->text_size);
    std::atomic_signal_fence(std::memory_order_release);
    log_->text_size += text.size();
}

/* Adds the bytes to the hash of all that has been declassified. If `masks` is given, only the bits
 * that are clear in it are public. */
void Rerun::declassify(Range range, const u8 *masks) {
    if (log_ == nullptr) {
        return;
    }
    AddressSpace::Opened opened(space_, range);
    space_.for_each_readable(range, [&](Range part) {
        std::string bytes(at_address<char>(part.start), part.end - part.start);
        for (std::size_t i = 0; masks != nullptr && i < bytes.size(); i++) {
            bytes[i] = char(bytes[i] & ~masks[i]);
        }
        declassified_ = hash_with(hash_with(declassified_, part.start), bytes);
        earlier_marks_ = marks_;
    });
}

std::vector<u64> Rerun::stack() {
    std::vector<CallLog::Call> calls = follower_.calls();
    std::vector<u64> addresses{follower_.address};
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
        addresses.push_back(call->address);
    }
    return addresses;
}

bool Rerun::is_open(const Halt &halt) const {
    auto wants_more = [&](const Watch &watch) { return watch.visits < visits_for_each_; };
    return halt.stops < stops_for_each_ &&
           std::any_of(halt.watches.begin(), halt.watches.end(), wants_more);
}

/* Tells the concrete machine where to stop, and drops the instructions that have had their share of
 * stops or visits. */
void Rerun::set_stops() {
    std::unordered_set<u64> stops;
    for (auto entry = watches_.begin(); entry != watches_.end();) {
        if (is_open(entry->second)) {
            stops.insert(entry++->first);
        } else {
            entry = watches_.erase(entry);
        }
    }
    follower_.stop_at(std::move(stops));
    idle_stops_ = 0;
}

std::vector<Rerun::Watch *> Rerun::watches_here() {
    std::vector<Watch *> here;
    auto found = watches_.find(follower_.address);
    if (found == watches_.end()) {
        return here;
    }
    if (!is_open(found->second)) {
        idle_stops_++;
        return here;
    }
    found->second.stops++;
    std::vector<u64> callers = stack();
    for (Watch &watch : found->second.watches) {
        if (watch.visits < visits_for_each_ && watch.site->stack == callers) {
            here.push_back(&watch);
        }
    }
    return here;
}

u64 Rerun::argument(unsigned index) {
    return follower_.registers()[front_end_->convention().arguments[index]].bits;
}

void Rerun::see_in_model(WatchedSite::Kind kind, std::string_view name, Sights &sights) {
    auto has = [&](const char *part) { return name.find(part) != name.npos; };
    if (kind == WatchedSite::Address) {
        bool takes_two = has("cmp") || has("spn") || has("pbrk") || name == "strstr";
        for (unsigned i = 0; i < (takes_two ? 2 : 1); i++) {
            sights.push_back({Sight::Address, {argument(i)}});
        }
    } else if (has("memcmp")) {
        const u8 *a = at_address(argument(0)), *b = at_address(argument(1));
        u64 equal = std::mismatch(a, a + argument(2), b).first - a;
        sights.push_back({Sight::Matches, {equal, argument(2)}});
    }
}

/* Records the address or the sizes that the allocator is given. For a block that is freed, glibc
 * keeps the size in the word before it. */
void Rerun::see_in_allocator(WatchedSite::Kind kind, const Library::Allocator &allocator,
                             Sights &sights) {
    if (kind == WatchedSite::Address) {
        sights.push_back({Sight::Address, {argument(0)}});
        return;
    }
    for (unsigned i = 0; i < allocator.arguments.size(); i++) {
        if (allocator.arguments[i] == Kind::Allocation) {
            sights.push_back({Sight::Size, {argument(i)}});
        }
    }
    if (allocator.frees() && argument(0) != 0) {
        sights.push_back({Sight::Size, {*at_address<u64>(argument(0) - 8)}});
    }
}

/* Returns what can be seen at a site before its instruction runs. `visit` adds a branch's
 * outcome. */
Sights Rerun::see(const WatchedSite &site, const Instruction &instruction) {
    Sights sights;
    Machine &machine = follower_.machine;
    if (auto model = models_.find(instruction.address); model != models_.end()) {
        see_in_model(site.kind, model->second, sights);
    } else if (const Library::Allocator *allocator = library_.allocator_at(instruction.address)) {
        see_in_allocator(site.kind, *allocator, sights);
    } else if (site.kind == WatchedSite::Allocation) {
        sights.push_back({Sight::StackTop, {machine.registers[machine.stack_pointer].bits}});
    } else if (site.kind == WatchedSite::Address) {
        see_addresses(instruction, machine, sights);
    } else if (site.kind == WatchedSite::Division) {
        see_division(instruction, machine, sights);
    } else if (site.kind == WatchedSite::Mask) {
        see_mask(instruction, machine, sights);
    }
    return sights;
}

/* Runs a watched instruction. What can be seen beforehand is noted first, since the instruction may
 * crash. */
void Rerun::visit(const Instruction &instruction, const std::vector<Watch *> &here) {
    u64 count = follower_.registers()[instruction.steering.back()].bits;
    u64 work = follower_.machine.report.work;
    Watch *branch = nullptr;
    for (Watch *watch : here) {
        Sights sights = see(*watch->site, instruction);
        if (watch->site->kind == WatchedSite::Branch && sights.empty()) {
            branch = watch;
        } else {
            note(*watch, sights);
        }
    }
    follower_.run(1);
    if (branch == nullptr) {
        return;
    }
    Sight sight{Sight::Target, {follower_.address}};
    if (models_.count(instruction.address) != 0) {
        sight = {Sight::Reads, {follower_.machine.report.work - work}};
    } else if (instruction.flow == Flow::Branch) {
        sight = {Sight::Taken, {follower_.address != instruction.end}};
    } else if (instruction.flow == Flow::Next) {
        sight = {Sight::Repeats, {count - follower_.registers()[instruction.steering.back()].bits}};
    }
    note(*branch, {sight});
}

void Rerun::note(Watch &watch, const Sights &sights) {
    if (sights.empty()) {
        return note(watch, {{Sight::Unknown, {}}});
    }
    for (u32 part = 0; part < sights.size(); part++) {
        if (log_->visit_count == RunLog::MAX_VISITS) {
            throw Exhausted{Cause::MemoryBudget};
        }
        log_->visits[log_->visit_count] = {watch.index, watch.visits,        part,
                                           u32(marks_), u32(earlier_marks_), declassified_,
                                           sights[part]};
        std::atomic_signal_fence(std::memory_order_release);
        log_->visit_count++;
    }
    watch.visits++;
}
