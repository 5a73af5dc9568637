/* A record of all that the program got from outside. A rerun replays it, and so has no effect on
 * the outside. */
#pragma once

#include "core/request.h"
#include "process/space.h"

#include <unordered_map>

class Transcript {
  public:
    struct Effect {
        enum Type : u8 { Written, Marked, MappedFile };

        Type type;
        Range range;
        std::string bytes{}; /* that were written, or the file's path */
    };

    /* A system call, or a client request. */
    struct Event {
        u64 question; /* a hash of what was asked */
        std::optional<u64> answer;
        std::vector<Effect> effects;
    };

    Transcript() = default;

    /* Reads a transcript that `json_member` wrote, in order to replay it. */
    explicit Transcript(const Request &request);

    bool is_replayed() const {
        return is_replayed_;
    }

    /* Add an event's effects before the event itself. Once a transcript has reached its size limit,
     * later events are dropped. */
    void add_effect(Effect::Type type, Range range, std::string_view bytes = {});
    void add_event(u64 question, std::optional<u64> answer);

    /* Returns the next event with that question. With other secrets the program may ask for the
     * time or for random bytes more often, so the last answer is repeated if it is short. Throws
     * Unfollowed if there is no answer. */
    const Event &replay(u64 question);

    /* Returns the transcript as a JSON member, whose strings are the lines of a rerun's request. */
    std::string json_member() const;

  private:
    struct Asked {
        std::vector<std::size_t> events;
        std::size_t times = 0;
    };

    std::vector<Event> events_;
    std::vector<Effect> effects_;
    u64 bytes_ = 0;
    std::unordered_map<u64, Asked> asked_; /* by question, in a replay */
    bool is_replayed_ = false;
};

inline u64 hash_with(u64 hash, u64 number) {
    hash = (hash ^ hash >> 31) * 0xBF58476D1CE4E5B9 + number + 1;
    hash = (hash ^ hash >> 29) * 0x94D049BB133111EB;
    return hash ^ hash >> 32;
}

inline u64 hash_with(u64 hash, std::string_view bytes) {
    return hash_with(hash, u64{std::hash<std::string_view>{}(bytes)});
}
