#include "core/program.h"

#include <algorithm>
#include <set>

namespace {

constexpr std::size_t MAX_GRAPH_NODES = 100'000;
constexpr unsigned MAX_STUB_INSTRUCTIONS = 6;

} // namespace

Instruction &Program::at(u64 address) {
    std::unique_ptr<Instruction> &slot = decoded_[address];
    if (!slot) {
        /* Writable code may change, so it is treated as unknown. */
        const Image::Mapping *code = image_.find(address);
        if (code != nullptr && code->executable && !code->writable) {
            slot = front_end_.decode(address, code->bytes + (address - code->start),
                                     code->end - address);
        } else {
            slot = front_end_.decode(address, nullptr, 0);
        }
    }
    return *slot;
}

void Program::replace(std::unique_ptr<Instruction> model) {
    u64 address = model->address;
    decoded_[address] = std::move(model);
}

void Program::forget(u64 start, u64 end) {
    for (auto entry = decoded_.begin(); entry != decoded_.end();) {
        Instruction &instruction = *entry->second;
        instruction.next = instruction.last_target = nullptr;
        instruction.as_function = instruction.as_loop = nullptr;
        if (start <= instruction.address && instruction.address < end) {
            forgotten_.push_back(std::move(entry->second));
            entry = decoded_.erase(entry);
        } else {
            ++entry;
        }
    }
}

bool Program::has_decoded(u64 start, u64 end) const {
    auto overlaps = [&](const std::unique_ptr<Instruction> &instruction) {
        return instruction->address < end && start < instruction->end;
    };
    return std::any_of(forgotten_.begin(), forgotten_.end(), overlaps) ||
           std::any_of(decoded_.begin(), decoded_.end(),
                       [&](const auto &entry) { return overlaps(entry.second); });
}

/* Returns the function that a stub leads to, or `entry` if that is no stub. A call reaches another
 * library through a stub, which loads an address and jumps to it. */
Instruction &Program::past_stub(Instruction &entry) {
    std::vector<Instruction *> stub{&entry};
    while (stub.back()->flow == Flow::Next && stub.size() < MAX_STUB_INSTRUCTIONS) {
        stub.push_back(&after(*stub.back()));
    }
    if (stub.back()->flow != Flow::Jump || stub.back()->target != 0) {
        return entry;
    }
    if (!scratch_) {
        scratch_ = std::make_unique<Machine>(image_, front_end_.convention().stack_pointer);
    }
    front_end_.reset(*scratch_);
    try {
        for (Instruction *step : stub) {
            step->rule(*step, *scratch_);
        }
    } catch (const Stop &) {
        return entry;
    }
    return scratch_->outcome.is_constant() ? at(scratch_->outcome.bits) : entry;
}

/* Returns the instruction itself, or the function that it calls. */
Instruction &Program::in_effect(Instruction &instruction) {
    if (instruction.flow != Flow::Call || instruction.target == 0) {
        return instruction;
    }
    Instruction *&callee = callees_[instruction.target];
    callee = callee != nullptr ? callee : &past_stub(at(instruction.target));
    return *callee;
}

/* Says whether the instruction halts, or calls a function such as abort. The code after such a call
 * belongs to some other part of the function. */
bool Program::halts(Instruction &instruction) {
    return in_effect(instruction).flow == Flow::Halt;
}

bool Program::only_aborts(Instruction &arm) {
    return in_effect(end_of_block(arm)).rule == halt<Cause::Trap>;
}

Instruction &Program::end_of_block(Instruction &start) {
    Instruction *last = &start;
    while ((last->flow == Flow::Next || last->flow == Flow::Call) && !halts(*last)) {
        last = &after(*last);
    }
    return *last;
}

/* Returns the instructions that can come next, stepping over calls. An instruction without
 * successors leaves the function. */
std::vector<Instruction *> Program::successors(Instruction &instruction) {
    switch (halts(instruction) ? Flow::Halt : instruction.flow) {
    case Flow::Next:
    case Flow::Call:
        return {&after(instruction)};
    case Flow::Branch:
        return {&after(instruction), &at(instruction.target)};
    case Flow::Jump:
        if (instruction.target != 0) {
            return {&at(instruction.target)};
        }
        return {};
    default:
        return {};
    }
}

/* Returns the first instruction after the branch that lies on every way out of the function.
 *
 * It finds one way out, and walks along it. An instruction of that way lies on all others exactly
 * if no detour from an earlier instruction rejoins the way beyond it. */
Instruction *Program::post_dominator(Instruction &branch) {
    std::unordered_map<Instruction *, Instruction *> came_from{{&branch, nullptr}};
    std::vector<Instruction *> queue{&branch};
    Instruction *exit = nullptr;
    for (std::size_t i = 0; exit == nullptr; i++) {
        if (i == queue.size() || i == MAX_GRAPH_NODES) {
            return nullptr;
        }
        std::vector<Instruction *> following = successors(*queue[i]);
        exit = following.empty() && !halts(*queue[i]) ? queue[i] : nullptr;
        for (Instruction *next : following) {
            if (came_from.emplace(next, queue[i]).second) {
                queue.push_back(next);
            }
        }
    }
    std::vector<Instruction *> way; /* from the exit back to the branch */
    std::unordered_map<Instruction *, std::size_t> remaining;
    for (Instruction *step = exit; step != nullptr; step = came_from[step]) {
        remaining[step] = way.size();
        way.push_back(step);
    }
    std::set<Instruction *> visited;
    std::size_t furthest = way.size() - 1;
    for (std::size_t position = furthest; position > 0; position--) {
        std::vector<Instruction *> detour = successors(*way[position]);
        while (!detour.empty()) {
            Instruction *step = detour.back();
            detour.pop_back();
            if (auto rejoined = remaining.find(step); rejoined != remaining.end()) {
                furthest = std::min(furthest, rejoined->second);
            } else if (visited.insert(step).second && !halts(*step)) {
                std::vector<Instruction *> following = successors(*step);
                if (following.empty() || visited.size() > MAX_GRAPH_NODES) {
                    return nullptr;
                }
                detour.insert(detour.end(), following.begin(), following.end());
            }
        }
        if (furthest == position - 1) {
            return way[furthest];
        }
    }
    return nullptr;
}

Instruction *Program::first_shared(Instruction &start) {
    auto [entry, is_new] = first_shared_.try_emplace(start.address, nullptr);
    if (is_new && end_of_block(start).flow == Flow::Branch) {
        entry->second = post_dominator(end_of_block(start));
    }
    return entry->second;
}

/* Compilers often make the arms of a branch only set up the arguments of one shared call. So the
 * arms meet at the end of the block with that call, which keeps their arguments apart. */
Instruction *Program::meeting_point(Instruction &start) {
    auto [entry, is_new] = meeting_points_.try_emplace(start.address, nullptr);
    if (Instruction *shared = is_new ? first_shared(start) : nullptr) {
        Instruction &last = end_of_block(*shared);
        entry->second = last.flow == Flow::Return ? nullptr : &last;
    }
    return entry->second;
}

std::string Program::json_members() {
    std::vector<std::string> entries, assertions;
    std::vector<Instruction *> secret_branches;
    std::set<std::string> mnemonics;
    auto note_mnemonic = [&](const Instruction &instruction) {
        if ((instruction.touched & SECRET) != 0 && instruction.mnemonic != nullptr) {
            mnemonics.insert(std::string("\"") + instruction.mnemonic + "\"");
        }
    };
    for (const auto &instruction : forgotten_) {
        note_mnemonic(*instruction);
    }
    for (const auto &[address, instruction] : decoded_) {
        if (instruction->entered) {
            entries.push_back(std::to_string(address));
        }
        note_mnemonic(*instruction);
        if ((instruction->touched & SECRET) != 0 && instruction->flow == Flow::Branch) {
            secret_branches.push_back(instruction.get());
        }
    }
    for (Instruction *branch : secret_branches) {
        if (only_aborts(after(*branch)) || only_aborts(at(branch->target))) {
            assertions.push_back(std::to_string(branch->address));
        }
    }
    std::vector<std::string> meetings;
    for (auto [address, shared] : first_shared_) {
        if (shared != nullptr) {
            meetings.push_back(
                json_array({std::to_string(address), std::to_string(shared->address)}));
        }
    }
    return "\"entries\": " + json_array(entries) + ", \"assertions\": " + json_array(assertions) +
           ", \"meetings\": " + json_array(meetings) +
           ", \"mnemonics\": " + json_array({mnemonics.begin(), mnemonics.end()});
}
