/* The conventions of Linux and Valgrind on one architecture. A slot is a register's index. */
#pragma once

#include "core/front_end.h"

#include <sys/stat.h>

struct Platform {
    const char *name;
    u16 elf_machine;
    unsigned pushed_bytes;   /* by a call instruction */
    unsigned red_zone_bytes; /* below the stack pointer, which a function may use */

    /* The slots of a system call. Its result is in the same slot as a function's. */
    unsigned call_number;
    std::array<unsigned, 6> call_arguments;

    /* The slots of a client request: the address of its six words, and its answer. */
    unsigned request, answer;

    /* Sets the registers to what they are when a process starts, except for the stack pointer. */
    void (*start)(Registers &registers);

    /* Changes the registers that a system call changes besides its result. */
    void (*return_from_call)(Registers &registers);

    /* Returns the address of an integer argument in the `va_list` at that address. */
    u64 (*variable_argument)(u64 list, unsigned index);

    /* Turns the program's flags of `open` into this host's. */
    int (*open_flags)(int flags);

    /* Returns the bytes of the program's `struct stat`. */
    std::string (*file_status)(const struct stat &status);

    /* If an instruction reads the time or draws a random number, gives it a rule whose results are
     * the same in every run. */
    void (*make_repeatable)(Instruction &instruction);
};

/* Each architecture defines it, and an auditor is linked with just one of them. */
extern const Platform PLATFORM;
