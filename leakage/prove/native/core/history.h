/* Remembers what memory held at earlier times, so that a load can be run again at another
 * address. */
#pragma once

#include "core/machine.h"

class History {
  public:
    explicit History(Machine &machine) : machine_(machine) {}

    /* Notes the cells that have changed since the last call, and returns a time above 0. */
    unsigned now();

    /* Returns what the cell held at that time. The echo is the tag of the step that made the value,
     * or 0. */
    Content at(unsigned time, const Cell &cell) const;

    /* Says whether the program can write to the cell. */
    bool is_writable_data(const Cell &cell) const;

    bool is_full() const;

  private:
    struct Version {
        unsigned time;
        Content content;
    };

    bool is_in_page(const Cell &cell) const;
    Content original(const Cell &cell) const;
    void note(const Cell *first, const Cell *end);
    void note(const Page &page);

    Machine &machine_;
    Journal::Moment noted_at_;
    unsigned time_ = 0;
    std::size_t count_ = 0; /* of versions */
    std::unordered_map<const Cell *, std::vector<Version>> versions_;
};
