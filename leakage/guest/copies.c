/* Replaces the C library's functions that copy and fill memory.
 *
 * The library's versions, and memcheck's, branch on the alignment and the order of their pointers.
 * A secret address would therefore be reported as a secret branch. These versions touch the same
 * bytes, but branch only on the size. */
#undef _FORTIFY_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))

typedef uint64_t wide __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t word __attribute__((aligned(1), may_alias));

/* Hides a value from the optimiser. That also keeps it from turning the loops below into calls of
 * memcpy or memset, which would recurse. */
INLINE size_t opaque(size_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* Returns the offset of the next piece to copy, once `done` bytes have been copied. `backwards` is
 * all ones to copy from the end, or else zero. */
INLINE size_t place(size_t done, size_t piece, size_t size, size_t backwards) {
    return opaque((done ^ backwards) + ((size - piece + 1) & backwards));
}

INLINE void *move(char *to, const char *from, size_t size) {
    const size_t backwards = opaque(-(size_t)((uintptr_t)to - (uintptr_t)from - 1 < size - 1));
    size_t done = 0;
    for (; size - done >= sizeof(wide); done += sizeof(wide)) {
        const size_t at = place(done, sizeof(wide), size, backwards);
        *(wide *)(to + at) = *(const wide *)(from + at);
    }
    for (; size - done >= sizeof(word); done += sizeof(word)) {
        const size_t at = place(done, sizeof(word), size, backwards);
        *(word *)(to + at) = *(const word *)(from + at);
    }
    for (; done < size; done++) {
        const size_t at = place(done, 1, size, backwards);
        to[at] = from[at];
    }
    return to;
}

INLINE void *fill(char *to, int byte, size_t size) {
    const uint64_t bytes = (unsigned char)byte * 0x0101010101010101UL;
    size_t done = 0;
    for (; size - done >= sizeof(wide); done += sizeof(wide)) {
        *(wide *)(to + opaque(done)) = (wide){bytes, bytes};
    }
    for (; done < size; done++) {
        to[opaque(done)] = (char)byte;
    }
    return to;
}

INLINE size_t within(size_t size, size_t room) {
    if (size > room) {
        abort();
    }
    return size;
}

void *memcpy(void *to, const void *from, size_t size) {
    return move(to, from, size);
}

void *memmove(void *to, const void *from, size_t size) {
    return move(to, from, size);
}

void *mempcpy(void *to, const void *from, size_t size) {
    return (char *)move(to, from, size) + size;
}

void bcopy(const void *from, void *to, size_t size) {
    (void)move(to, from, size);
}

void *memset(void *to, int byte, size_t size) {
    return fill(to, byte, size);
}

void bzero(void *to, size_t size) {
    (void)fill(to, 0, size);
}

void explicit_bzero(void *to, size_t size) {
    (void)fill(to, 0, size);
}

/* NOLINTBEGIN(*reserved-identifier,cert-dcl*): what _FORTIFY_SOURCE calls */
void *__memcpy_chk(void *to, const void *from, size_t size, size_t room) {
    return move(to, from, within(size, room));
}

void *__memmove_chk(void *to, const void *from, size_t size, size_t room) {
    return move(to, from, within(size, room));
}

void *__mempcpy_chk(void *to, const void *from, size_t size, size_t room) {
    return (char *)move(to, from, within(size, room)) + size;
}

void *__memset_chk(void *to, int byte, size_t size, size_t room) {
    return fill(to, byte, within(size, room));
}

void __explicit_bzero_chk(void *to, size_t size, size_t room) {
    (void)fill(to, 0, within(size, room));
}
/* NOLINTEND(*reserved-identifier,cert-dcl*) */
