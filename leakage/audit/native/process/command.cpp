#include "process/command.h"

#include <unistd.h>

namespace {

/* Returns the strings of the lines with that key. A line holds one string, as a number for each
 * byte. */
std::vector<std::string> texts(const Request &request, const std::string &key) {
    std::vector<std::string> found;
    for (auto [line, end] = request.settings.equal_range(key); line != end; ++line) {
        found.emplace_back(line->second.begin(), line->second.end());
    }
    return found;
}

} // namespace

Command::Command(const Request &request)
    : path(texts(request, "program").at(0)), arguments(texts(request, "argument")),
      environment(texts(request, "variable")), roots(texts(request, "root")),
      shows_other_cpu(request.settings.count("other-cpu") != 0),
      has_secret_random(request.settings.count("secret-random") != 0),
      looks_for_residue(request.settings.count("erasure") != 0) {
    if (auto line = request.settings.find("capabilities"); line != request.settings.end()) {
        capabilities = line->second;
    }
    capabilities.resize(2);
}

std::string Command::on_host(const std::string &wanted) const {
    if (wanted == "/proc/self/exe") {
        return path;
    }
    auto starts_with = [&](const char *start) { return wanted.rfind(start, 0) == 0; };
    if (starts_with("/lib") || starts_with("/usr/lib") || starts_with("/etc/ld.so")) {
        for (const std::string &root : roots) {
            if (access((root + wanted).c_str(), F_OK) == 0) {
                return root + wanted;
            }
        }
    }
    return wanted;
}
