/* The request, as prover.py and loader.c write it. Each line has a word, then hexadecimal
 * numbers. */
#pragma once

#include "core/report.h"

#include <array>
#include <iosfwd>
#include <optional>

struct Input {
    u64 bits = 0;
    std::vector<Word> limbs; /* of all lanes */
};

/* The entry points of a Go program. They bypass the runtime's code that leads from C onto a
 * goroutine. */
struct GoProgram {
    u64 context_size, prepare, modexp;
    /* The address and size of a `g` of the runtime, which the proof takes over. */
    u64 goroutine, goroutine_bytes;
    u64 set_goroutine; /* the function that stores a `g` for the current thread */
};

/* The inputs that the scout varies: the size, the exponent's length, and the lowest limb of a fixed
 * base. */
enum Axis : u8 { SIZE, LENGTH, LOW_LIMB };
constexpr unsigned AXES = 3, MAX_NUMBERS_ON_AXIS = 1 << 15;

struct Request {
    u64 bits = 0;
    Input modulus, base;
    std::vector<Input> exponents; /* the shortest first */
    u64 secrets = 0;              /* the taints of the operands that are secret */
    std::vector<u64> other_bits;  /* sizes of other contexts, in addition to the nearest ones */
    Budget budget;

    /* See scout.h. */
    std::array<std::vector<u64>, AXES> axes; /* the numbers to consider, in rising order */
    /* The names of the arms and formulas that earlier runs have dealt with. */
    std::vector<u64> known;

    u64 implementation = 0; /* the address of ctexp_implementation */
    u64 environment = 0;
    u64 threads = 1;
    u64 changed_mode = 0; /* the control bits of floating point that loading changed */
    /* The addresses of 32-bit words that say which core a thread is on. */
    std::vector<u64> core_numbers;
    std::multimap<std::string, u64> models; /* the addresses of the runtime's functions */
    std::optional<GoProgram> go;
    std::vector<u64> constructors;
    bool construct = false;         /* set if the image was taken before the constructors ran */
    bool seek_residue = false;      /* see remains.h */
    bool track_all_writers = false; /* see writers.h */
    bool confine_loads = false;     /* see Machine */

    /* The lines that the core does not know, which are for the front end. */
    std::multimap<std::string, std::vector<u64>> settings;
};

/* Throws std::exception if a line lacks a number. */
Request read_request(std::istream &lines);
