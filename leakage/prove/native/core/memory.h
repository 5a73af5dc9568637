/* Memory is a set of separate regions, whose addresses are not known.
 *
 * Every argument, heap block and stack is a region of its own, and a pointer into it has the
 * region's number as its base. Region 0 is the exception. It is the loaded image, and its offsets
 * are real addresses. */
#pragma once

#include "core/image.h"
#include "core/journal.h"
#include "core/writers.h"

#include <array>
#include <memory>
#include <unordered_map>

/* The offsets from `first` up to but not including `end`. */
struct Span {
    i32 first = 0, end = 0;
};

constexpr i64 PAGE_BYTES = 4096;

struct Page {
    Cell cells[PAGE_BYTES / 8];
    bool readable = true, writable = true;
    u64 address = 0; /* in the image */
};

/* Returns the page of a cell, which must belong to the image. */
inline const Page &page_of(const Cell &cell) {
    return *reinterpret_cast<const Page *>(&cell - cell.offset / 8);
}

struct Region {
    enum class Use { Argument, Context, Heap, Collected, Stack };

    Use use;
    Span room;                                /* the most that the region can ever hold */
    u64 alignment;                            /* as the ABI promises it */
    Base parent = ABSOLUTE, child = ABSOLUTE; /* for stacks: see stack.h */

    Cell extent;  /* the Span that may be accessed now, which is empty if it is not in use */
    Cell address; /* its address, of which some low bits are known */
    Cell anchor;  /* for a realigned stack: the Span of its parent in which it starts */
    std::vector<std::unique_ptr<Page>> pages;
};

class Memory {
  public:
    Memory(const Image &image, Report &report);

    Journal journal;
    Writers writers;
    bool has_collected_regions = false;
    Echo table_tag = 0; /* for the cells of the image that may hold a size: see scout.h */

    /* Says which of the two regions that were compared last lies lower, and whether they touch. See
     * Placement::stand_in_apart. */
    Cell order;

    /* A load that may find any memory reads this cell, so its call counts as having read every
     * secret. It is never written. */
    Cell anywhere{to_content(anything(UNMODELLED)), 0, 0, 0, ABSOLUTE, Role::Layout};

    const Image &image() const {
        return image_;
    }

    /* The pages of the image that have been used, by their addresses. */
    const std::unordered_map<u64, std::unique_ptr<Page>> &image_pages() const {
        return image_pages_;
    }

    /* Returns a region that is not in use yet. `room.first` is a multiple of PAGE_BYTES. */
    Base add_region(Region::Use use, Span room, u64 alignment);

    bool is_region(Base base) const {
        return base != ABSOLUTE && base < regions_.size();
    }
    Region &region(Base base) {
        return *regions_[base];
    }

    Span span(Cell &cell) {
        u64 packed = journal.read(cell).bits;
        return {i32(packed), i32(packed >> 32)};
    }
    void set_span(Cell &cell, Span span);

    /* Puts a region to use, at any address that has its alignment. */
    void open(Base base);

    /* Ends a region's use, and forgets what it held and where it was. */
    void close(Base base);

    bool is_open(Base base);

    /* Says whether `size` bytes at that offset may be accessed. */
    bool holds(Base base, i64 offset, u64 size, bool writing) {
        if (!is_region(base)) {
            return base == ABSOLUTE && image_holds(offset, size, writing);
        }
        Span extent = span(regions_[base]->extent);
        return extent.first <= offset && offset <= extent.end && size <= u64(extent.end - offset);
    }

    /* The functions below require that `holds` is true for the bytes. */

    Cell &cell(Base base, i64 offset) {
        return page(base, offset).cells[(offset & (PAGE_BYTES - 1)) / 8];
    }

    /* These two access 1 to 8 bytes at any alignment. They neither note nor keep echoes. */
    Content read_bytes(Base base, i64 offset, unsigned size);
    void write_bytes(Base base, i64 offset, unsigned size, const Content &bytes);

  private:
    Page &page(Base base, i64 offset) {
        if (base == ABSOLUTE) {
            return *image_page(offset);
        }
        Region &owner = *regions_[base];
        std::unique_ptr<Page> &slot = owner.pages[u64(offset - owner.room.first) / PAGE_BYTES];
        if (!slot) {
            slot = new_page(base, offset & -PAGE_BYTES);
        }
        return *slot;
    }
    std::unique_ptr<Page> new_page(Base base, i64 start);
    Page *image_page(u64 address) {
        auto [start, recent] = recent_pages_[address / PAGE_BYTES % recent_pages_.size()];
        return start == (address & -PAGE_BYTES) && recent != nullptr ? recent : find_page(address);
    }
    Page *find_page(u64 address);
    bool image_holds(u64 address, u64 size, bool writing) {
        if (size - 1 >= PAGE_BYTES - address % PAGE_BYTES) {
            return pages_hold(address, size, writing);
        }
        const Page *found = image_page(address);
        return found != nullptr && (writing ? found->writable : found->readable);
    }
    bool pages_hold(u64 address, u64 size, bool writing);
    Writer last_writer(const Content &cell, u64 part, Writer of_part);

    const Image &image_;
    Report &report_;
    std::vector<std::unique_ptr<Region>> regions_;
    std::unordered_map<u64, std::unique_ptr<Page>> image_pages_;
    std::array<std::pair<u64, Page *>, 256> recent_pages_{};
};
