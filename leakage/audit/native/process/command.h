/* The program to run, and the audit's options. auditor.py writes them as lines of the request. */
#pragma once

#include "core/request.h"

struct Command {
    explicit Command(const Request &request);

    /* Returns the file that the program gets when it asks for that path. */
    std::string on_host(const std::string &wanted) const;

    std::string path; /* absolute, and without links */
    std::vector<std::string> arguments, environment;
    std::vector<std::string> roots; /* folders with a foreign architecture's libraries */
    std::vector<u64> capabilities;  /* AT_HWCAP and AT_HWCAP2 */
    bool shows_other_cpu;
    bool has_secret_random;
    bool looks_for_residue;
};
