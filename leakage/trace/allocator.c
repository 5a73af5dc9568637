/* Replaces malloc in the traced process, so that the heap's history leaves no mark on a trace.
 *
 * The C library's allocator still does the work, but untraced. Every block gets pages of its own,
 * which the tool renames, and starts at the same offset in the first. That offset is as near the
 * end of a cache line as malloc may put a block. So a table that keeps to its cache lines only when
 * it happens to be aligned is caught.
 */
#include "protocol.h"

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(*reserved-identifier,cert-dcl*): glibc's names for its own allocator */
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
/* NOLINTEND(*reserved-identifier,cert-dcl*) */

enum { PAGE = 4096, MALLOC_ALIGNMENT = 16, WORST_OFFSET = 64 - MALLOC_ALIGNMENT };

/* Lies just before each block. */
typedef struct {
    size_t size, offset;
} header;

static size_t whole_pages(header h) {
    return (h.offset + h.size + PAGE) / PAGE * PAGE;
}

static header header_of(const void *block) {
    return ((const header *)block)[-1];
}

static void *take(size_t size, size_t alignment) {
    header h = {size, alignment > MALLOC_ALIGNMENT ? alignment : WORST_OFFSET};
    if (size > SIZE_MAX / 4 || alignment > SIZE_MAX / 4) {
        return NULL;
    }
    char *pages = __libc_memalign(h.offset > PAGE ? h.offset : PAGE, whole_pages(h));
    if (pages == NULL) {
        return NULL;
    }
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_ALLOCATED, pages, whole_pages(h), 0, 0, 0);
    memcpy(pages + h.offset - sizeof h, &h, sizeof h);
    return pages + h.offset;
}

static void give_back(void *block) {
    char *pages = (char *)block - header_of(block).offset;
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_FREED, pages, whole_pages(header_of(block)), 0, 0, 0);
    __libc_free(pages);
}

/* Returns a zeroed block that starts with the contents of `old`, and frees `old`. Either step may
 * be absent: `old` may be NULL, and an alignment of 0 only frees. */
__attribute__((noinline)) static void *exchange(void *old, size_t size, size_t alignment) {
    void *block = alignment != 0 ? take(size, alignment) : NULL;
    if (block != NULL) {
        memset(block, 0, size);
    }
    if (block != NULL && old != NULL) {
        memcpy(block, old, size < header_of(old).size ? size : header_of(old).size);
    }
    if (old != NULL && (block != NULL || alignment == 0)) {
        give_back(old);
    }
    return block;
}

/* Calls `exchange` without tracing it. A real allocator branches on the size, so this first
 * branches on every bit of it. A secret size is thus a finding. */
static void *untraced(void *old, size_t size, size_t alignment) {
    for (size_t rest = size; rest != 0; rest >>= 1) {
        if (rest & 1) {
            __asm__ volatile("nop");
        }
    }
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_PAUSE, 0, 0, 0, 0, 0);
    void *block = exchange(old, size, alignment);
    VALGRIND_DO_CLIENT_REQUEST_STMT(TRACE_RESUME, 0, 0, 0, 0, 0);
    return block;
}

void *malloc(size_t size) {
    return untraced(NULL, size, 1);
}

void *calloc(size_t count, size_t size) {
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : untraced(NULL, total, 1);
}

void *realloc(void *block, size_t size) {
    return untraced(block, size, 1);
}

void free(void *block) {
    (void)untraced(block, 0, 0);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return untraced(NULL, size, alignment);
}

void *memalign(size_t alignment, size_t size) {
    return aligned_alloc(alignment, size);
}

void *valloc(size_t size) {
    return aligned_alloc(PAGE, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    *block = aligned_alloc(alignment, size);
    return *block == NULL ? ENOMEM : 0;
}

size_t malloc_usable_size(void *block) {
    return block == NULL ? 0 : header_of(block).size;
}
