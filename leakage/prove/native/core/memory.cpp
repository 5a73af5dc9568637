#include "core/memory.h"

#include "core/remains.h"

#include <algorithm>
#include <cstring>

namespace {

constexpr std::size_t MAX_REGIONS = 1 << 16; /* what Cell::region can number */
constexpr Content UNPLACED = {0, ALL, 0, ABSOLUTE, 0};

/* Moves `size` bytes from byte `from` of the source to byte `to` of the target. */
void splice(Content &target, unsigned to, const Content &source, unsigned from, unsigned size) {
    u64 mask = low_mask(8 * size);
    auto move = [&](u64 &into, u64 bits) {
        into = (into & ~(mask << 8 * to)) | (bits >> 8 * from & mask) << 8 * to;
    };
    move(target.bits, source.bits);
    move(target.unknown, source.unknown);
    move(target.taints, source.taints);
}

bool may_be_size(u64 number) {
    return 2 <= number && number <= 1 << 15;
}

} // namespace

Memory::Memory(const Image &image, Report &report) : image_(image), report_(report), regions_(1) {}

Base Memory::add_region(Region::Use use, Span room, u64 alignment) {
    if (regions_.size() == MAX_REGIONS) {
        throw Exhausted{Cause::MemoryBudget};
    }
    std::size_t pages = (i64{room.end} - room.first) / PAGE_BYTES + 1;
    report_.hold_bytes(sizeof(Region) + pages * sizeof(std::unique_ptr<Page>));
    auto added = std::make_unique<Region>();
    added->use = use;
    added->room = room;
    added->alignment = alignment;
    added->pages.resize(pages);
    added->extent.role = added->anchor.role = Role::Layout;
    added->address.role = Role::Address;
    added->address.content = UNPLACED;
    if (use == Region::Use::Collected) { /* so that the collector finds it among the writes */
        added->address.region = u16(regions_.size());
        has_collected_regions = true;
    }
    regions_.push_back(std::move(added));
    return Base(regions_.size() - 1);
}

void Memory::set_span(Cell &cell, Span span) {
    journal.write(cell, to_content(constant(u64{u32(span.end)} << 32 | u32(span.first))));
}

void Memory::open(Base base) {
    Region &opened = region(base);
    set_span(opened.extent, opened.room);
    /* The top bit stays known, or `is_open` would take the region for free. */
    u64 unknown = (0 - opened.alignment) & ALL >> 1;
    journal.write(opened.address, to_content(partly(0, unknown, PUBLIC)));
}

void Memory::close(Base base) {
    Region &closed = region(base);
    if (closed.use != Region::Use::Stack) { /* a stack's cells are cleared as routines return */
        for (i64 offset = closed.room.first; offset < closed.room.end; offset += 8) {
            journal.write(cell(base, offset), NEVER_WRITTEN);
        }
    }
    set_span(closed.extent, {});
    set_span(closed.anchor, {});
    journal.write(closed.address, UNPLACED);
    journal.write(order, {});
}

bool Memory::is_open(Base base) {
    return journal.read(region(base).address).unknown != ALL;
}

std::unique_ptr<Page> Memory::new_page(Base base, i64 start) {
    report_.hold_bytes(sizeof(Page) + 2 * sizeof(Journal::Entry) * PAGE_BYTES / 8);
    auto fresh = std::make_unique<Page>();
    for (Cell &blank : fresh->cells) {
        blank.content = NEVER_WRITTEN;
        blank.region = u16(base);
        blank.offset = i32(start);
        start += 8;
    }
    return fresh;
}

Page *Memory::find_page(u64 address) {
    u64 start = address & -PAGE_BYTES;
    auto found = image_pages_.find(start);
    if (found == image_pages_.end()) {
        const Image::Mapping *mapping = image_.find(start);
        if (mapping == nullptr) {
            return nullptr;
        }
        found = image_pages_.emplace(start, new_page(ABSOLUTE, 0)).first;
        found->second->address = start;
        found->second->writable = mapping->writable;
        const u8 *bytes = mapping->bytes + (start - mapping->start);
        for (Cell &copy : found->second->cells) {
            copy.content = {};
            std::memcpy(&copy.content.bits, bytes, 8);
            bool is_size =
                may_be_size(u32(copy.content.bits)) || may_be_size(copy.content.bits >> 32);
            copy.content.echo = is_size ? table_tag : 0;
            bytes += 8;
        }
    }
    recent_pages_[start / PAGE_BYTES % recent_pages_.size()] = {start, found->second.get()};
    return found->second.get();
}

bool Memory::pages_hold(u64 address, u64 size, bool writing) {
    if (address + size < address) {
        return false;
    }
    for (u64 start = address & -PAGE_BYTES; start < address + size; start += PAGE_BYTES) {
        if (!image_holds(start, 1, writing)) {
            return false;
        }
    }
    return true;
}

Content Memory::read_bytes(Base base, i64 offset, unsigned size) {
    Content bytes;
    for (unsigned done = 0; done < size;) {
        unsigned within = (offset + done) & 7;
        unsigned count = std::min(size - done, 8 - within);
        splice(bytes, done, as_bytes(journal.read(cell(base, offset + done))), within, count);
        done += count;
    }
    return bytes;
}

/* Returns the writer of a cell whose bytes in the mask `part` have just been written. Bytes that
 * may be secret come first, and if both parts have some, each part keeps its own writer. */
Writer Memory::last_writer(const Content &cell, u64 part, Writer of_part) {
    if ((cell.bits | cell.unknown) == 0) {
        return NO_WRITER;
    }
    u64 secret = remains_of(cell, report_.branched);
    u64 dead = (cell.writer & WRITER_NUMBER) != 0 ? cell.unknown : 0;
    u64 telling = secret | (report_.branched != PUBLIC ? cell.bits | dead : 0);
    if (writers.tracks_all && (telling & part) != 0 && (telling & ~part) != 0) {
        return writers.number(
            writers.unite(writers.part(cell.writer, ~part), writers.part(of_part, part)));
    }
    bool is_replaced = (secret & part) != 0 || (secret == 0 && of_part != NO_WRITER);
    return is_replaced ? of_part : cell.writer & ~DEAD;
}

void Memory::write_bytes(Base base, i64 offset, unsigned size, const Content &bytes) {
    for (unsigned done = 0; done < size;) {
        unsigned within = (offset + done) & 7;
        unsigned count = std::min(size - done, 8 - within);
        Cell &target = cell(base, offset + done);
        Content merged = count == 8 ? Content{} : as_bytes(journal.read(target));
        splice(merged, within, as_bytes(bytes), done, count);
        if ((merged.writer | bytes.writer) != NO_WRITER) {
            merged.writer = last_writer(merged, low_mask(8 * count) << 8 * within, bytes.writer);
        }
        journal.write(target, merged);
        done += count;
    }
}
