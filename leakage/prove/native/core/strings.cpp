/* Models of the C library's functions that search and compare.
 *
 * Their real code reads whole vectors, past the end of a string, and branches on what it finds. A
 * model reads only the bytes that the C standard has the function read, and shows the observer each
 * of them. */
#include "core/runtime.h"

#include <cctype>

/* Returns the result of a comparison. C promises only its sign, and glibc's variants differ in the
 * rest, so the other bits are unknown. Bit 0 is set to mean "not zero". */
Word Runtime::order_of(int a, int b) const {
    if (machine_.is_audit) {
        return constant(u32(a - b));
    }
    constexpr u64 SIGN = u64{1} << 31, ABOVE_INT = ALL << 32;
    u64 unknown = a == b ? ABOVE_INT : ~(SIGN | 1);
    return partly((a < b ? SIGN : 0) | (a != b ? 1 : 0), unknown, NOT_COMPUTED);
}

Word Runtime::moved(const Word &pointer, u64 bytes) {
    return machine_.placement.add(pointer, constant(bytes));
}

char Runtime::known_byte(const Word &value) {
    Word low = truncate(machine_.placement.number(value), 8);
    return char(machine_.require_constant(Kind::Branch, low, Cause::UnknownSize));
}

char Runtime::letter(const Word &text, u64 index) {
    machine_.report.work++;
    return known_byte(machine_.load(moved(text, index), 1));
}

/* Returns an argument that limits a search. Unlike a size, it may be far greater than the
 * object. */
u64 Runtime::limit_argument(unsigned index) {
    return machine_.require_constant(Kind::Branch, argument(index), Cause::UnknownSize);
}

/* Returns the index of the first byte that is among `ends`, or else the limit. */
u64 Runtime::index_of(const Word &text, const std::string &ends, u64 limit) {
    u64 index = 0;
    while (index < limit && ends.find(letter(text, index)) == ends.npos) {
        index++;
    }
    return index;
}

u64 Runtime::length_of(const Word &text, u64 limit) {
    return index_of(text, {'\0'}, limit);
}

std::string Runtime::text_at(const Word &pointer) {
    std::string text;
    while (char next = letter(pointer, text.size())) {
        text += next;
    }
    return text;
}

/* Returns a pointer into the first argument, or null if the search found nothing. */
Word Runtime::found_at(u64 index) {
    return index == std::string::npos ? constant(0) : moved(argument(0), index);
}

Word Runtime::compare(u64 limit, bool ignores_case) {
    auto code = [&](unsigned which, u64 index) -> int {
        u8 found = letter(argument(which), index);
        return ignores_case ? std::tolower(found) : found;
    };
    for (u64 index = 0; index < limit; index++) {
        int a = code(0, index), b = code(1, index);
        if (a != b || a == 0) {
            return order_of(a, b);
        }
    }
    return order_of(0, 0);
}

/* Copies the second argument, up to a limit, and returns where the copy ends. */
Word Runtime::copy_text(const Word &to, u64 limit) {
    u64 length = length_of(argument(1), limit);
    move(to, argument(1), length);
    return moved(to, length);
}

Word Runtime::strlen() {
    return constant(length_of(argument(0)));
}

Word Runtime::strnlen() {
    return constant(length_of(argument(0), limit_argument(1)));
}

template <bool ignores_case> Word Runtime::strcmp() {
    return compare(ALL, ignores_case);
}

template <bool ignores_case> Word Runtime::strncmp() {
    return compare(limit_argument(2), ignores_case);
}

/* memcmp may read all the bytes, wherever they first differ. Unlike the other models, this one lets
 * the path go on after a secret byte, since no length depends on it. */
Word Runtime::memcmp() {
    Word order = order_of(0, 0);
    bool is_known = true;
    Taint taint = PUBLIC;
    u64 size = size_argument(2, Kind::Branch);
    machine_.report.work += size;
    for (u64 index = size; index-- > 0;) {
        Word a = machine_.load(moved(argument(0), index), 1);
        Word b = machine_.load(moved(argument(1), index), 1);
        taint |= a.taint | b.taint;
        if (!(a ^ b).is(0)) {
            order = order_of(int(a.bits), int(b.bits));
            is_known = (a ^ b).is_constant();
        }
    }
    machine_.observe(Kind::Branch, taint);
    handled_ |= (taint & SECRET) | (is_known ? PUBLIC : machine_.report.branched);
    return is_known ? order : anything(taint);
}

Word Runtime::memchr() {
    u64 limit = limit_argument(2);
    u64 index = index_of(argument(0), {known_byte(argument(1))}, limit);
    return found_at(index < limit ? index : std::string::npos);
}

Word Runtime::rawmemchr() {
    return found_at(index_of(argument(0), {known_byte(argument(1))}));
}

Word Runtime::memrchr() {
    char wanted = known_byte(argument(1));
    for (u64 index = limit_argument(2); index-- > 0;) {
        if (letter(argument(0), index) == wanted) {
            return found_at(index);
        }
    }
    return constant(0);
}

Word Runtime::strchrnul() {
    return found_at(index_of(argument(0), {known_byte(argument(1)), '\0'}));
}

Word Runtime::strchr() {
    Word found = strchrnul();
    return letter(found, 0) == known_byte(argument(1)) ? found : constant(0);
}

Word Runtime::strrchr() {
    return found_at((text_at(argument(0)) + '\0').rfind(known_byte(argument(1))));
}

/* It looks at the whole text, since glibc searches far beyond a match for the end. */
Word Runtime::strstr() {
    return found_at(text_at(argument(0)).find(text_at(argument(1))));
}

Word Runtime::strspn() {
    std::string accepted = text_at(argument(1));
    u64 length = 0;
    while (accepted.find(letter(argument(0), length)) != accepted.npos) {
        length++;
    }
    return constant(length);
}

Word Runtime::strcspn() {
    return constant(index_of(argument(0), text_at(argument(1)) + '\0'));
}

Word Runtime::strpbrk() {
    Word found = found_at(strcspn().bits);
    return letter(found, 0) != 0 ? found : constant(0);
}

template <bool returns_end> Word Runtime::strcpy() {
    Word end = copy_text(argument(0), ALL);
    fill(end, constant(0), 1);
    return returns_end ? end : argument(0);
}

template <bool returns_end> Word Runtime::strncpy() {
    u64 size = size_argument(2, Kind::Branch);
    Word end = copy_text(argument(0), size);
    fill(end, constant(0), size - length_of(argument(1), size));
    return returns_end ? end : argument(0);
}

template <bool has_limit> Word Runtime::strcat() {
    Word end = found_at(length_of(argument(0)));
    fill(copy_text(end, has_limit ? limit_argument(2) : ALL), constant(0), 1);
    return argument(0);
}

/* strdup needs a model because on Arm it calls a private copy of strlen, which has none. */
template <bool has_limit> Word Runtime::strdup() {
    u64 length = length_of(argument(0), has_limit ? limit_argument(1) : ALL);
    Word block = allocate(length + 1, 1);
    move(block, argument(0), length);
    fill(moved(block, length), constant(0), 1);
    return block;
}

Runtime::Functions Runtime::string_functions() {
    return {
        {"strlen", &Runtime::strlen},           {"strnlen", &Runtime::strnlen},
        {"strcmp", &Runtime::strcmp<false>},    {"strncmp", &Runtime::strncmp<false>},
        {"strcasecmp", &Runtime::strcmp<true>}, {"strncasecmp", &Runtime::strncmp<true>},
        {"memcmp", &Runtime::memcmp},           {"bcmp", &Runtime::memcmp},
        {"__memcmpeq", &Runtime::memcmp},       {"memchr", &Runtime::memchr},
        {"rawmemchr", &Runtime::rawmemchr},     {"memrchr", &Runtime::memrchr},
        {"strchrnul", &Runtime::strchrnul},     {"strchr", &Runtime::strchr},
        {"strrchr", &Runtime::strrchr},         {"strstr", &Runtime::strstr},
        {"strspn", &Runtime::strspn},           {"strcspn", &Runtime::strcspn},
        {"strpbrk", &Runtime::strpbrk},         {"strcpy", &Runtime::strcpy<false>},
        {"stpcpy", &Runtime::strcpy<true>},     {"strncpy", &Runtime::strncpy<false>},
        {"stpncpy", &Runtime::strncpy<true>},   {"strcat", &Runtime::strcat<false>},
        {"strncat", &Runtime::strcat<true>},    {"strdup", &Runtime::strdup<false>},
        {"strndup", &Runtime::strdup<true>},
    };
}
