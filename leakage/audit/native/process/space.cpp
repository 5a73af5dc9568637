#include "process/space.h"

#include "core/memory.h"
#include "process/ending.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <elf.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace {

constexpr Range BREAK_ROOM = {DATA_WINDOW.start, DATA_WINDOW.start + (u64{32} << 30)};
constexpr u64 CODE_ALIGNMENT = 64 << 10; /* that AArch64's files ask for */

bool is_within(Range window, u64 address, u64 size) {
    return window.has(address) && size <= window.end - address;
}

bool is_the_programs(u64 address, u64 size) {
    return address % PAGE_BYTES == 0 && size != 0 &&
           (is_within(CODE_WINDOW, address, size) || is_within(DATA_WINDOW, address, size));
}

bool is_elf(int file) {
    char magic[SELFMAG];
    return pread(file, magic, SELFMAG, 0) == SELFMAG && std::memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* Returns the protection to use in this process. It is never executable, because the program's code
 * is only interpreted or copied. */
int on_host(int protection) {
    bool is_used = (protection & (PROT_READ | PROT_WRITE | PROT_EXEC)) != 0;
    return (is_used ? PROT_READ : 0) | (protection & PROT_WRITE);
}

} // namespace

u8 *map_own(Range range, int protection) {
    u8 *start = at_address(range.start);
    if (mmap(start, range.end - range.start, protection,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE, -1, 0) != start) {
        throw std::runtime_error(std::string("The auditor cannot map memory: ") +
                                 std::strerror(errno));
    }
    return start;
}

u64 page_end(u64 address) {
    return (address + PAGE_BYTES - 1) & -PAGE_BYTES;
}

std::string path_of(int file) {
    char path[PATH_MAX];
    ssize_t size = readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), path, sizeof path);
    return {path, std::size_t(std::max<ssize_t>(size, 0))};
}

std::optional<AddressSpace::FileIdentity> AddressSpace::identity_of(int file) {
    struct stat status {};
    if (fstat(file, &status) != 0) {
        return {};
    }
    return FileIdentity{status.st_dev, status.st_ino};
}

/* Refuses a writable shared mapping of a file. A secret could leave through it, or come back at
 * another address. Shared memory without a file is harmless, since the program has no children to
 * share it with. */
void AddressSpace::refuse_shared_writing(const Area &area, int protection) {
    if (area.is_shared && area.file && (protection & PROT_WRITE) != 0) {
        throw Unfollowed{"shared-memory"};
    }
}

bool AddressSpace::maps(int file) const {
    std::optional<FileIdentity> wanted = identity_of(file);
    return wanted && std::any_of(areas_.begin(), areas_.end(),
                                 [&](const auto &area) { return area.second.file == wanted; });
}

AddressSpace::Opened::Opened(AddressSpace &space, Range range) : space_(space) {
    if (space.accessible(range.start, range.end - range.start, false) == range.end - range.start) {
        return;
    }
    for (const auto &[start, area] : space.areas_) {
        Range part{std::max(start, range.start & -PAGE_BYTES),
                   std::min(area.end, page_end(range.end))};
        if (area.protection == PROT_NONE && part.start < part.end) {
            closed_.push_back(part);
        }
    }
    for (Range part : closed_) {
        space.protect(part.start, part.end - part.start, PROT_READ);
    }
}

AddressSpace::Opened::~Opened() { // NOLINT(bugprone-exception-escape)
    for (Range part : closed_) {
        space_.protect(part.start, part.end - part.start, PROT_NONE);
    }
}

u64 AddressSpace::first_gap(Range window, u64 size, u64 alignment) const {
    u64 start = (window.start + alignment - 1) & -alignment;
    for (const auto &[first, area] : areas_) {
        if (first >= start && first - start >= size) {
            break;
        }
        start = std::max(start, (area.end + alignment - 1) & -alignment);
    }
    return is_within(window, start, size) ? start : 0;
}

u64 AddressSpace::room_for_code(u64 size) {
    u64 start = first_gap({next_code_, CODE_WINDOW.end}, size, CODE_ALIGNMENT);
    next_code_ = start != 0 ? start + size : next_code_;
    return start;
}

void AddressSpace::split_at(u64 address) {
    auto next = areas_.upper_bound(address);
    if (next != areas_.begin()) {
        auto &[start, area] = *std::prev(next);
        if (start < address && address < area.end) {
            areas_.emplace(address, area);
            area.end = address;
        }
    }
}

/* Removes a range from the areas, and says whether any of it was executable. */
bool AddressSpace::cut_out(Range range) {
    split_at(range.start);
    split_at(range.end);
    auto first = areas_.lower_bound(range.start), last = areas_.lower_bound(range.end);
    bool had_code = std::any_of(
        first, last, [](const auto &area) { return (area.second.protection & PROT_EXEC) != 0; });
    areas_.erase(first, last);
    return had_code;
}

void AddressSpace::renew_image() {
    image.clear();
    for (const auto &[start, area] : areas_) {
        if (on_host(area.protection) != PROT_NONE) {
            image.add({start, area.end, (area.protection & PROT_WRITE) != 0,
                       (area.protection & PROT_EXEC) != 0, at_address(start)});
        }
    }
}

i64 AddressSpace::map(u64 address, u64 size, int protection, int flags, int file, u64 offset) {
    file = (flags & MAP_ANONYMOUS) != 0 ? -1 : file;
    Area area{0, protection, (flags & MAP_SHARED) != 0, identity_of(file)};
    refuse_shared_writing(area, protection);
    size = page_end(size);
    if (size == 0) {
        return -EINVAL;
    }
    if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == 0) {
        address = file != -1 && is_elf(file)
                      ? room_for_code(size)
                      : first_gap({BREAK_ROOM.end, DATA_WINDOW.end}, size, PAGE_BYTES);
        flags |= MAP_FIXED;
    }
    if (!is_the_programs(address, size)) {
        return -ENOMEM;
    }
    flags &= ~(MAP_GROWSDOWN | MAP_LOCKED);
    if (mmap(at_address(address), size, on_host(protection), flags, file, off_t(offset)) ==
        MAP_FAILED) {
        return -errno;
    }
    Range range{address, address + size};
    if (cut_out(range)) {
        watcher_.code_removed(range);
    }
    area.end = range.end;
    areas_.emplace(address, area);
    renew_image();
    watcher_.replaced(range);
    if (file != -1 && CODE_WINDOW.has(address)) {
        files.push_back({range, offset, path_of(file)});
    }
    if ((protection & PROT_EXEC) != 0) {
        watcher_.code_added(range, file, offset);
    }
    return i64(address);
}

i64 AddressSpace::unmap(u64 address, u64 size) {
    if (!is_the_programs(address, size)) {
        return -EINVAL;
    }
    Range range{address, page_end(address + size)};
    munmap(at_address(address), size);
    if (cut_out(range)) {
        watcher_.code_removed(range);
    }
    renew_image();
    watcher_.replaced(range);
    return 0;
}

i64 AddressSpace::protect(u64 address, u64 size, int protection) {
    if (!is_the_programs(address, size)) {
        return size == 0 ? 0 : -EINVAL;
    }
    Range range{address, page_end(address + size)};
    split_at(range.start);
    split_at(range.end);
    auto first = areas_.lower_bound(range.start), last = areas_.lower_bound(range.end);
    u64 mapped = 0;
    for (auto area = first; area != last; ++area) {
        refuse_shared_writing(area->second, protection);
        mapped += area->second.end - area->first;
    }
    if (mapped != range.end - range.start) {
        return -ENOMEM;
    }
    if (mprotect(at_address(address), size, on_host(protection)) != 0) {
        return -errno;
    }
    bool had_code = false;
    for (auto area = first; area != last; ++area) {
        had_code |= (std::exchange(area->second.protection, protection) & PROT_EXEC) != 0;
    }
    renew_image();
    watcher_.protection_changed(range);
    if (had_code) {
        watcher_.code_removed(range);
    }
    if ((protection & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC) {
        watcher_.code_added(range, -1, 0);
    }
    return 0;
}

/* Only MADV_DONTNEED is carried out, since a lone process cannot tell that other advice was
 * ignored. It is refused except on private data without a file. Only those become zeros, and
 * elsewhere a secret could survive while the audit took it for gone. */
i64 AddressSpace::advise(u64 address, u64 size, int advice) {
    if (advice != MADV_DONTNEED || size == 0) {
        return 0;
    }
    if (!is_the_programs(address, size)) {
        return -EINVAL;
    }
    Range range{address, page_end(address + size)};
    for (const auto &[start, area] : areas_) {
        bool overlaps = start < range.end && range.start < area.end;
        if (overlaps && (area.is_shared || area.file || (area.protection & PROT_EXEC) != 0)) {
            throw Unfollowed{"system-call", "madvise"};
        }
    }
    if (madvise(at_address(address), size, advice) != 0) {
        return -errno;
    }
    watcher_.replaced(range);
    return 0;
}

u64 AddressSpace::move_break(u64 address) {
    if (!BREAK_ROOM.has(address)) {
        return break_;
    }
    u64 old_end = page_end(break_), new_end = page_end(address);
    if (new_end < old_end) {
        unmap(new_end, old_end - new_end);
    } else if (new_end > old_end && map(old_end, new_end - old_end, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED) < 0) {
        return break_;
    }
    return break_ = address;
}

u64 AddressSpace::accessible(u64 address, u64 size, bool writing) const {
    u64 done = 0;
    while (done < size) {
        const Image::Mapping *mapping = image.find(address + done);
        if (mapping == nullptr || (writing && !mapping->writable)) {
            return done;
        }
        done = mapping->end - address;
    }
    return size;
}
