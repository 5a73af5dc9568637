#include "process/transcript.h"

#include "process/ending.h"

#include <charconv>

namespace {

constexpr u64 MAX_TRANSCRIPT_BYTES = 2 << 20, BYTES_PER_EVENT = 16, MAX_REPEATED_BYTES = 256;

void append_number(std::string &line, u64 number) {
    char digits[16];
    line += ' ';
    line.append(digits, std::to_chars(std::begin(digits), std::end(digits), number, 16).ptr);
}

} // namespace

/* An `event` line holds the question, and the answer if there is one. An `effect` line holds the
 * index of its event, its type, its range and its bytes. */
Transcript::Transcript(const Request &request) : is_replayed_(true) {
    for (auto [line, end] = request.settings.equal_range("event"); line != end; ++line) {
        const std::vector<u64> &numbers = line->second;
        auto answer = numbers.size() > 1 ? std::optional(numbers[1]) : std::nullopt;
        asked_[numbers.at(0)].events.push_back(events_.size());
        events_.push_back({numbers[0], answer, {}});
    }
    for (auto [line, end] = request.settings.equal_range("effect"); line != end; ++line) {
        const std::vector<u64> &numbers = line->second;
        Range range{numbers.at(2), numbers.at(3)};
        events_.at(numbers[0])
            .effects.push_back(
                {Effect::Type(numbers[1]), range, {numbers.begin() + 4, numbers.end()}});
    }
}

void Transcript::add_effect(Effect::Type type, Range range, std::string_view bytes) {
    bytes_ += bytes.size();
    if (!is_replayed_ && bytes_ <= MAX_TRANSCRIPT_BYTES) {
        effects_.push_back({type, range, std::string(bytes)});
    }
}

void Transcript::add_event(u64 question, std::optional<u64> answer) {
    bytes_ += BYTES_PER_EVENT;
    if (bytes_ <= MAX_TRANSCRIPT_BYTES) {
        events_.push_back({question, answer, std::exchange(effects_, {})});
    }
}

const Transcript::Event &Transcript::replay(u64 question) {
    auto &[events, times] = asked_[question];
    if (times < events.size()) {
        return events_[events[times++]];
    }
    auto is_short = [](const Effect &effect) {
        return effect.type != Effect::MappedFile && effect.bytes.size() <= MAX_REPEATED_BYTES;
    };
    const Event *last = events.empty() ? nullptr : &events_[events.back()];
    if (last == nullptr || !std::all_of(last->effects.begin(), last->effects.end(), is_short)) {
        throw Unfollowed{"diverged"};
    }
    return *last;
}

std::string Transcript::json_member() const {
    std::vector<std::string> lines;
    for (std::size_t index = 0; index < events_.size(); index++) {
        const Event &event = events_[index];
        std::string line = "\"event";
        append_number(line, event.question);
        if (event.answer) {
            append_number(line, *event.answer);
        }
        lines.push_back(line + '"');
        for (const auto &[type, range, bytes] : event.effects) {
            line = "\"effect";
            for (u64 number : {u64{index}, u64{type}, range.start, range.end}) {
                append_number(line, number);
            }
            for (u8 byte : bytes) {
                append_number(line, byte);
            }
            lines.push_back(line + '"');
        }
    }
    return "\"transcript\": " + json_array(lines);
}
