/* The codes of Valgrind's client requests, and how to read a request. */
#pragma once

#include "process/ending.h"
#include "process/space.h"

#include <csignal>

/* From valgrind.h and memcheck.h. */
enum Code : u64 {
    RUNNING_ON_VALGRIND = 0x1001,
    FIRST_CLIENT_CALL = 0x1101,
    LAST_CLIENT_CALL = 0x1104,
    COUNT_ERRORS = 0x1201,
    CREATE_POOL = 0x1303,
    DESTROY_POOL = 0x1304,
    MOVE_POOL = 0x1308,
    POOL_EXISTS = 0x130A,
    PRINT = 0x1403,
    PRINT_WITH_STACK = 0x1404,
    STACK_REGISTER = 0x1501,
    CHANGE_ERROR_DISABLEMENT = 0x1801,

    MAKE_NOACCESS = 0x4D430000,
    MAKE_UNDEFINED,
    MAKE_DEFINED,
    DISCARD,
    CHECK_ADDRESSABLE,
    CHECK_DEFINED,
    DO_LEAK_CHECK,
    COUNT_LEAKS,
    GET_VBITS,
    SET_VBITS,
    CREATE_BLOCK,
    MAKE_DEFINED_IF_ADDRESSABLE,
    COUNT_LEAK_BLOCKS,
    REPORT_ADDRESS_ERRORS,
    IGNORE_ADDRESS_ERRORS,

    CHECK_ERASED = 0x43540000, /* ctexp's own: the first request of a tool with the letters CT */
};

constexpr u64 DONE = ALL; /* the answer to a mark */
constexpr u64 BITS_MOVED = 1, NOT_ADDRESSABLE = 3;

inline Range range_of(u64 start, u64 size) {
    start = std::min(start, DATA_WINDOW.end);
    return {start, start + std::min(size, DATA_WINDOW.end - start)};
}

/* Returns the words of the request at that address: its code, and then its arguments. */
inline const u64 *words_of_request(const AddressSpace &space, u64 address) {
    constexpr u64 WORDS = 6;
    if (space.accessible(address, 8 * WORDS, false) != 8 * WORDS) {
        throw Killed{SIGSEGV};
    }
    return at_address<u64>(address);
}

/* Says whether a request marks or declassifies. A rerun answers those itself, so a transcript
 * leaves them out. */
inline bool is_annotation(u64 code) {
    return code == MAKE_UNDEFINED || code == MAKE_DEFINED || code == MAKE_DEFINED_IF_ADDRESSABLE ||
           code == SET_VBITS;
}
