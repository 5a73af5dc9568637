/* What the native half of every engine shares: loading the implementation and
 * talking to harness/child.py.
 *
 * A driver is started as `driver SOCKET_FD SHARED_OBJECT BITS`. Requests are
 * 64-bit words whose meaning the driver defines. Each reply is a frame: a tag,
 * a length in bytes, and that many bytes. The standard streams belong to the
 * implementation, which may print what it likes.
 *
 * For a debugger, SOCKET_FD may be the absolute path of a file of requests.
 * Replies are then dropped, and a failure is printed.
 */
#ifndef CTEXP_DRIVER_H
#define CTEXP_DRIVER_H

#include "ctexp.h"
#include "machine.h"

#define DRIVER_MAX_LANES 64

typedef enum {
    FRAME_REPLY,
    FRAME_NOT_AN_IMPLEMENTATION, /* text */
    FRAME_BROKE_ABI,             /* text */
} frame_tag;

typedef struct {
    const ctexp_impl *impl;
    size_t bits;
    size_t context_size;
} subject;

/* One context and one buffer per argument, large enough for any exponent. */
typedef struct {
    void *context;
    ctexp_limb *modulus, *base, *exponent, *result;
    size_t exponent_bits;
} operands;

/* Loads the implementation and replies with its lanes, its context size and the process ID.
 * If BITS is 0, the driver has no size yet. */
subject driver_start(int argc, char **argv);

/* Reads from the request stream. The process ends when the stream does. */
void driver_read(void *data, size_t size);
uint64_t driver_read_word(void);

void driver_reply(const void *data, size_t size);

/* Sends a last frame of text and ends the process. */
__attribute__((noreturn, format(printf, 2, 3))) void driver_fail(frame_tag tag, const char *format,
                                                                 ...);

/* Fails with FRAME_BROKE_ABI unless `status`, returned by `function`, is 0. */
void driver_require_success(int status, const char *function);

/* Returns zeroed, page-aligned memory that is never freed. */
void *driver_allocate(size_t size);

/* Returns the bytes needed for one number of `bits` bits for each lane. */
size_t subject_bytes(const subject *s, size_t bits);

operands operands_allocate(const subject *s);

/* Reads exponent_bits, then the moduli, bases and exponents. */
void operands_read(const subject *s, operands *o);

/* Returns the buffer of secret number `index` (exponent, base, modulus) and sets its size. */
ctexp_limb *operands_secret(const subject *s, const operands *o, uint64_t index, size_t *size);

/* Releases a prepared context and zeroes it for the next prepare. */
void operands_release(const subject *s, const operands *o);

enum { SECRET_EXPONENT, SECRET_BASE, SECRET_MODULUS };

#endif
