/* The program's memory, which lies in this process at the addresses that the program uses.
 *
 * It stays inside two windows that the auditor itself does not use. Code goes into the low one,
 * where every address fits into a 32-bit displacement. Addresses are the same in every run. */
#pragma once

#include "core/image.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <sys/types.h>

struct Range {
    u64 start, end;

    bool has(u64 address) const {
        return start <= address && address < end;
    }

    /* Returns the mask of the range's bytes among the eight at `cell`. The two must overlap. */
    u64 mask_of_cell(u64 cell) const {
        u64 before = cell < start ? low_mask(8 * (start - cell)) : 0;
        return low_mask(8 * std::min<u64>(8, end - cell)) & ~before;
    }
};

constexpr Range CODE_WINDOW = {0x10000, 0x7000'0000};
constexpr Range DATA_WINDOW = {u64{64} << 30, u64{256} << 30};

/* The auditor's own data and translated code, which a 32-bit displacement must also reach. */
constexpr Range OWN_WINDOW = {CODE_WINDOW.end, 0x8000'0000};

template <typename Value = u8> Value *at_address(u64 address) {
    return reinterpret_cast<Value *>(address); // NOLINT(performance-no-int-to-ptr)
}

/* Maps zeros into OWN_WINDOW. Throws std::runtime_error if that fails. */
u8 *map_own(Range range, int protection);

u64 page_end(u64 address);

/* Returns the path of an open file. */
std::string path_of(int file);

class AddressSpace {
  public:
    class Watcher {
      public:
        virtual ~Watcher() = default;

        /* The range has new contents, or is no longer mapped. */
        virtual void replaced(Range range) = 0;

        /* The range has a new protection. */
        virtual void protection_changed(Range range) = 0;

        /* What was decoded there may no longer be true. */
        virtual void code_removed(Range range) = 0;

        /* `file` is -1 unless the code comes straight from a file. */
        virtual void code_added(Range range, int file, u64 offset) = 0;
    };

    struct MappedFile {
        Range range;
        u64 offset;
        std::string path;
    };

    explicit AddressSpace(Watcher &watcher) : watcher_(watcher) {}

    Image image;                   /* all that can be read */
    std::vector<MappedFile> files; /* all in the code window, even if they were unmapped later */

    /* These take the arguments of Linux's calls, and return their results or a negative errno. */
    i64 map(u64 address, u64 size, int protection, int flags, int file = -1, u64 offset = 0);
    i64 unmap(u64 address, u64 size);
    i64 protect(u64 address, u64 size, int protection);
    i64 advise(u64 address, u64 size, int advice);
    u64 move_break(u64 address);

    /* Returns the address of room for an ELF file, or 0. It never returns the same room twice. */
    u64 room_for_code(u64 size);

    /* Returns how many of the bytes from `address` on can be accessed. */
    u64 accessible(u64 address, u64 size, bool writing) const;

    /* Calls visit(part) for each part of the range that can be read. */
    template <typename Visitor> void for_each_readable(Range range, Visitor visit) const {
        for (u64 address = range.start; address < range.end; address = page_end(address + 1)) {
            u64 size = accessible(address, range.end - address, false);
            if (size != 0) {
                visit(Range{address, address + size});
                address += size - 1;
            }
        }
    }

    /* Says whether a part of that open file is mapped now. */
    bool maps(int file) const;

    /* Makes the PROT_NONE pages of a range readable for as long as this object lives. */
    class Opened {
      public:
        Opened(AddressSpace &space, Range range);
        ~Opened(); // NOLINT(bugprone-exception-escape): closing pages is never refused

      private:
        AddressSpace &space_;
        std::vector<Range> closed_;
    };

  private:
    using FileIdentity = std::pair<dev_t, ino_t>;

    struct Area {
        u64 end;
        int protection;
        bool is_shared;
        std::optional<FileIdentity> file;
    };

    static std::optional<FileIdentity> identity_of(int file);
    static void refuse_shared_writing(const Area &area, int protection);

    u64 first_gap(Range window, u64 size, u64 alignment) const;
    void split_at(u64 address);
    bool cut_out(Range range);
    void renew_image();

    Watcher &watcher_;
    std::map<u64, Area> areas_; /* by their starts */
    u64 next_code_ = 0x1000'0000;
    u64 break_ = DATA_WINDOW.start;
};
