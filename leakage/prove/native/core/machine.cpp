#include "core/machine.h"

#include "core/labels.h"
#include "core/real_memory.h"
#include "core/remains.h"
#include "core/stack.h"

#include <algorithm>

namespace {

/* If a load can reach more bytes than this, they are not searched for its possible values. */
constexpr u64 MAX_SCANNED_BYTES = 1 << 16;
constexpr u64 SCANNED_BYTES_PER_STEP = 128;

unsigned piece(u64 size, u64 done) {
    return unsigned(std::min<u64>(8, size - done));
}

/* Calls visit(offset, size) for stretches that hold all bytes that the access may reach. What lies
 * between the elements of a strided array is left out. */
template <typename Visitor> void for_each_stretch(const Word &at, u64 size, Visitor visit) {
    u64 within = at.unknown & fill_down((size - 1) | 7), strides = at.unknown & ~within;
    u64 some = 0;
    do {
        visit(i64(at.bits + some), within + size);
        some = (some - strides) & strides;
    } while (some != 0);
}

} // namespace

Machine::Machine(const Image &image, unsigned stack_pointer_slot)
    : memory(image, report), placement(memory), stack_pointer(stack_pointer_slot) {}

void Machine::observe(Kind kind, Taint taint) {
    if ((taint & DOUBTFUL) != 0) {
        Cause cause =
            (taint & UNMODELLED) != 0 ? Cause::UnmodelledValue : Cause::UninitialisedValue;
        if (!is_audit) {
            throw Stop{cause};
        }
        report.add_stop(here(), cause); /* There is no proof, but there may be more sites. */
    } else if ((taint & SECRET) != 0) {
        report.add_site(here(), kind, kind, taint & SECRET);
    } else if (taint != PUBLIC && !is_audit) {
        throw Stop{Cause::UnmodelledValue};
    }
}

u64 Machine::require_constant(Kind kind, const Word &value, Cause otherwise) {
    observe(kind, value.taint);
    if (!value.is_constant()) {
        throw Stop{otherwise};
    }
    return value.bits;
}

void Machine::observe_address(const Word &at, u64 size) {
    if ((at.taint & SECRET) == 0 || (at.taint & DOUBTFUL) != 0) {
        observe(Kind::Page, at.taint);
        return;
    }
    Exposure seen = placement.exposure(at, size);
    report.add_site(here(), seen.anywhere, seen.aligned, at.taint & SECRET);
}

void Machine::notice_echoes(Base base, i64 offset, unsigned size) {
    notice(memory.cell(base, offset).content.echo);
    notice(memory.cell(base, offset + size - 1).content.echo);
}

Content Machine::read(Base base, i64 offset, unsigned size) {
    notice_echoes(base, offset, size);
    if (size < 8 || (offset & 7) != 0) {
        return memory.read_bytes(base, offset, size);
    }
    Content whole = memory.journal.read(memory.cell(base, offset));
    whole.echo = tags[whole.echo];
    return whole;
}

void Machine::write(Base base, i64 offset, unsigned size, const Content &content) {
    if (on_store) {
        on_store(u64(offset), size);
    }
    if (size == 8 && (offset & 7) == 0) {
        memory.journal.write(memory.cell(base, offset), signed_here(content));
    } else {
        notice(content.echo);
        notice_echoes(base, offset, size);
        Content &whole = memory.cell(base, offset).content;
        Echo tag = tags[whole.echo]; /* its other half may hold a size */
        memory.write_bytes(base, offset, size, signed_here(content));
        whole.echo = tag;
    }
}

bool Machine::in_stack(const Word &at) {
    return is_stack(memory, at.base);
}

bool Machine::is_collected(const Word &at) {
    return memory.is_region(at.base) && memory.region(at.base).use == Region::Use::Collected;
}

bool Machine::holds_all(const Word &at, u64 size, bool writing) {
    return at.unknown < (u64{1} << 31) &&
           memory.holds(at.base, i64(at.bits), at.unknown + size, writing);
}

/* Says whether a heap block or an argument holds a secret, and no public data other than zeros. */
bool Machine::is_secret_array(Base base) {
    Span extent = memory.is_region(base) ? memory.span(memory.region(base).extent) : Span{};
    if (extent.first != 0 || u64(extent.end) > MAX_SCANNED_BYTES) {
        return false;
    }
    report.work += extent.end / 8;
    bool has_secret = false, has_public = false;
    for (i64 offset = 0; offset < extent.end; offset += 8) {
        Word value = to_word(read(base, offset, 8));
        has_secret |= (value.taint & SECRET) != 0;
        has_public |= value.taint == PUBLIC && !value.is(0);
    }
    return has_secret && !has_public;
}

/* Returns the secrets that an object holds, or all secrets if it is unknown or too large to
 * search. */
Taint Machine::secrets_in(Base base) {
    if (!memory.is_region(base)) {
        return SECRET;
    }
    Span extent = memory.span(memory.region(base).extent);
    Word top = get(stack_pointer);
    i64 first = top.base == base ? std::max<i64>(extent.first, i64(top.bits) - RED_ZONE_BYTES)
                                 : extent.first;
    if (u64(extent.end - first) > MAX_SCANNED_BYTES) {
        return SECRET;
    }
    u64 taints = 0;
    for (i64 offset = first & -8; offset < extent.end; offset += 8) {
        taints |= read(base, offset, 8).taints;
    }
    report.work += (extent.end - first) / SCANNED_BYTES_PER_STEP;
    return any_taint(taints) & SECRET;
}

/* Returns the taint of whatever a load at an unknown address may find. */
Taint Machine::load_somewhere(const Word &at, u64 size) {
    if (is_audit && (at.taint & SECRET) != 0) { /* an audit does not tell secrets apart */
        return at.taint;
    }
    if (at.unknown + size > MAX_SCANNED_BYTES || !holds_all(at, size, false)) {
        if (keeps_remains) {
            memory.journal.read(memory.anywhere);
        }
        if (confines_loads && at.taint != PUBLIC) {
            return at.taint | secrets_in(at.base);
        }
        return at.taint != PUBLIC || skips_searches || is_secret_array(at.base) ? SECRET
                                                                                : UNMODELLED;
    }
    u64 taints = 0;
    for_each_stretch(at, size, [&](i64 start, u64 reach) {
        for (u64 done = 0; done < reach; done += 8) {
            taints |= read(at.base, start + i64(done), piece(reach, done)).taints;
            report.work++;
        }
    });
    Taint found = any_taint(taints);
    if (at.taint != PUBLIC) {
        /* The known bits of a secret index often reach beyond its table. So uninitialised or
         * unmodelled bytes in that range count as secret, and do not end the proof. */
        return (found & DOUBTFUL) != 0 && !confines_loads ? SECRET : (found & ~DOUBTFUL) | at.taint;
    }
    return found;
}

/* Stores at an address with unknown bits. Each byte that the store can reach may afterwards hold
 * its old value or the new one. */
void Machine::store_somewhere(const Word &at, u64 size, Taint taint) {
    if (held_back) {
        *held_back = {true, Taint(held_back->stored | taint)};
        return;
    }
    if (is_audit || !holds_all(at, size, true)) { /* An audit can find out the address. */
        throw Stop{Cause::UnknownAddress};
    }
    Content stored = to_content(anything(taint | at.taint));
    for_each_stretch(at, size, [&](i64 start, u64 reach) {
        for (u64 done = 0; done < reach; done += 8) {
            i64 offset = start + i64(done);
            unsigned count = piece(reach, done);
            Cell &first = memory.cell(at.base, offset);
            Cell &last = memory.cell(at.base, offset + count - 1);
            const Content first_was = first.content, last_was = last.content;
            Content mixed = either(read(at.base, offset, count), stored);
            mixed.taints |= uninitialised_bytes(mixed) * path_secrets(); /* as in `use` */
            write(at.base, offset, count, mixed);
            first.content.writer = writer_of_either(*this, first.content, first_was);
            last.content.writer = writer_of_either(*this, last.content, last_was);
            report.work++;
        }
    });
}

void Machine::fault(Kind kind) {
    if (!is_doubtful && !report.has_stopped()) {
        report.add_site(here(), kind, kind, PUBLIC);
    }
    throw Stop{Cause::InvalidAccess};
}

void Machine::refuse_access(const Word &at) {
    if (memory.is_region(at.base) && !in_stack(at) && !is_collected(at) &&
        memory.is_open(at.base)) {
        fault(Kind::OutOfBounds);
    }
    throw Stop{Cause::InvalidAccess};
}

/* Loads bytes that are not all inside their region. Those outside get an unmodelled value.
 *
 * Three kinds of load may do this: a probe of the stack, an aligned load that is partly inside and
 * so cannot reach another page, and a load by which Go's runtime compares short strings once it has
 * checked that they stay in one page. Any other ends the path. It is a site too, unless the C
 * library's own code made it, since that reads beyond objects in more ways. */
void Machine::load_outside(const Word &at, u64 size, Word *words) {
    bool is_block = size <= 64 && (size & (size - 1)) == 0;
    bool is_aligned = is_block && (placement.number(at).most() & (size - 1)) == 0;
    bool overlaps = false;
    std::fill_n(words, (size + 7) / 8, constant(0));
    for (u64 i = 0; i < size; i++) {
        i64 offset = i64(at.bits + i);
        bool inside = memory.holds(at.base, offset, 1, false);
        Word byte = inside ? use(to_word(read(at.base, offset, 1))) : anything(UNMODELLED, 8);
        words[i / 8] = with_field(words[i / 8], i % 8 * 8, 8, byte);
        overlaps = overlaps || inside;
    }
    if (!in_stack(at) && !((is_aligned || is_collected(at)) && overlaps)) {
        bool is_librarys = library_code.count(memory.image().find(address)) != 0;
        Doubt doubt(*this, is_librarys && address != model_address);
        refuse_access(at);
    }
}

void Machine::load_words(const Word &at, u64 size, Word *words) {
    if (is_concrete) {
        for (u64 done = 0; done < size; done += 8) {
            *words++ = constant(load_real(exactly(at) + done, piece(size, done)));
        }
    } else if (at.unknown != 0) {
        require_known_stack(*this);
        observe_address(at, size);
        Taint taint = load_somewhere(at, size);
        for (u64 done = 0; done < size; done += 8) {
            *words++ = use(anything(taint, 8 * piece(size, done)));
        }
    } else if (!memory.holds(at.base, i64(at.bits), size, false)) {
        load_outside(at, size, words);
    } else if (((at.bits | size) & 7) == 0) {
        for (u64 done = 0; done < size; done += 8) {
            *words++ = use(to_word(memory.journal.read(memory.cell(at.base, i64(at.bits + done)))));
        }
    } else {
        for (u64 done = 0; done < size; done += 8) {
            *words++ = use(to_word(read(at.base, i64(at.bits + done), piece(size, done))));
        }
    }
}

/* Returns what a secret index finds in a small table, if that holds nothing but pointers. */
std::optional<Word> Machine::pointer_somewhere(const Word &at) {
    if ((at.taint & SECRET) == 0 || at.unknown >= PAGE_BYTES || (at.most() & 7) != 0 ||
        !holds_all(at, 8, false)) {
        return {};
    }
    std::optional<Word> found;
    u64 some = 0;
    do {
        Word entry = use(to_word(read(at.base, i64(at.bits + some), 8)));
        bool is_static = entry.is_constant() && memory.image().find(entry.bits) != nullptr;
        if (entry.unknown != 0 || !(is_static || memory.is_region(entry.base))) {
            return {};
        }
        found = choose_address(*this, anything(at.taint, 1), entry, found.value_or(entry));
        some = (some - at.unknown) & at.unknown;
    } while (some != 0);
    return found;
}

Word Machine::fetch_slowly(const Word &at, unsigned size) {
    Word value;
    load_words(at, size, &value);
    return size == 8 && at.unknown != 0 ? pointer_somewhere(at).value_or(value) : value;
}

void Machine::store_words(const Word &at, u64 size, const Word *words) {
    if (is_concrete) {
        for (u64 done = 0; done < size; done += 8) {
            store_real(exactly(at) + done, piece(size, done), *words++);
        }
        return;
    }
    if (at.unknown != 0) {
        require_known_stack(*this);
        observe_address(at, size);
        Taint taint = PUBLIC;
        for (u64 done = 0; done < size; done += 8) {
            taint |= use(*words++).taint;
        }
        store_somewhere(at, size, taint);
        return;
    }
    if (!memory.holds(at.base, i64(at.bits), size, true)) {
        if (in_stack(at)) {
            follow_stack_pointer(*this);
        }
        if (!memory.holds(at.base, i64(at.bits), size, true)) {
            refuse_access(at);
        }
    }
    for (u64 done = 0; done < size; done += 8) {
        write(at.base, i64(at.bits + done), piece(size, done), to_content(*words++));
    }
}

Taint Machine::copy(const Word &to, const Word &from, u64 size) {
    bool is_plain = (to.unknown | from.unknown) == 0 && holds_all(from, size, false) &&
                    holds_all(to, size, true);
    if (!is_plain) {
        std::vector<Word> words((size + 7) / 8);
        load_words(from, size, words.data());
        store_words(to, size, words.data());
        Taint taint = PUBLIC;
        for (const Word &word : words) {
            taint |= remains_of(word, report.branched);
        }
        return taint;
    }
    u64 taints = 0;
    std::vector<Content> bytes((size + 7) / 8); /* unlike Words, these keep a taint for each byte */
    for (u64 done = 0; done < size; done += 8) {
        bytes[done / 8] = read(from.base, i64(from.bits + done), piece(size, done));
    }
    for (u64 done = 0; done < size; done += 8) {
        write(to.base, i64(to.bits + done), piece(size, done), bytes[done / 8]);
        taints |= keeps_remains ? remains_of(bytes[done / 8], report.branched) : 0;
    }
    return any_taint(taints);
}
