#include "core/request.h"

#include <sstream>

namespace {

Input to_input(const std::vector<u64> &numbers, Taint taint) {
    Input input{numbers.at(0), {}};
    for (std::size_t i = 1; i < numbers.size(); i += 2) {
        input.limbs.push_back(partly(numbers[i], numbers.at(i + 1), taint));
    }
    return input;
}

void take(Request &request, const std::string &key, const std::vector<u64> &numbers) {
    const std::map<std::string, u64 *> single = {
        {"bits", &request.bits},
        {"secrets", &request.secrets},
        {"implementation", &request.implementation},
        {"environment", &request.environment},
        {"threads", &request.threads},
        {"changed-mode", &request.changed_mode},
    };
    const std::string model = "model:";
    if (auto found = single.find(key); found != single.end()) {
        *found->second = numbers.at(0);
    } else if (key == "budget") {
        request.budget.steps = numbers.at(0);
        request.budget.paths = numbers.at(1);
        request.budget.bytes = numbers.at(2);
        request.budget.steps_after_branch = numbers.at(3);
        request.budget.steps_after_stop = numbers.at(4);
    } else if (key == "modulus") {
        request.modulus = to_input(numbers, SECRET_MODULUS);
    } else if (key == "base") {
        request.base = to_input(numbers, SECRET_BASE);
    } else if (key == "exponent") {
        request.exponents.push_back(to_input(numbers, SECRET_EXPONENT));
    } else if (key == "other-bits") {
        request.other_bits = numbers;
    } else if (key == "axis") { /* which one, then the first and last number of each range */
        for (std::size_t i = 1; i < numbers.size(); i += 2) {
            for (u64 number = numbers[i]; number <= numbers.at(i + 1); number++) {
                request.axes.at(numbers[0]).push_back(number);
            }
        }
    } else if (key == "known") {
        request.known = numbers;
    } else if (key == "constructor") {
        request.constructors.push_back(numbers.at(0));
    } else if (key == "core-number") {
        request.core_numbers.push_back(numbers.at(0));
    } else if (key == "go") {
        request.go = {numbers.at(0), numbers.at(1), numbers.at(2),
                      numbers.at(3), numbers.at(4), numbers.at(5)};
    } else if (key == "construct") {
        request.construct = true;
    } else if (key == "seek-residue") {
        request.seek_residue = true;
        request.track_all_writers = numbers.at(0) != 0;
    } else if (key == "confine-loads") {
        request.confine_loads = true;
    } else if (key.compare(0, model.size(), model) == 0) {
        request.models.emplace(key.substr(model.size()), numbers.at(0));
    } else {
        request.settings.emplace(key, numbers);
    }
}

} // namespace

Request read_request(std::istream &lines) {
    Request request;
    for (std::string line; std::getline(lines, line);) {
        std::istringstream words(line);
        std::string key;
        std::vector<u64> numbers;
        words >> key >> std::hex;
        for (u64 number = 0; words >> number;) {
            numbers.push_back(number);
        }
        take(request, key, numbers);
    }
    return request;
}
