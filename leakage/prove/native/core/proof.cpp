#include "core/proof.h"

namespace {

/* No secret exists while a library loads. So values that the model lost track of then are marked as
 * uninitialised, and do not count as residue. */
void take_unmodelled_as_leftovers(Path &loaded) {
    for (Change &change : loaded.changes) {
        u64 &taints = change.content.taints;
        u64 bytes = nonzero_bytes(taints & UNMODELLED * EACH_BYTE);
        taints = (taints & ~(bytes * UNMODELLED)) | bytes * UNINITIALISED;
    }
}

} // namespace

Proof::Proof(const Image &image, const FrontEnd &front_end, const Request &request)
    : front_end_(front_end), request_(request),
      machine_(image, front_end.convention().stack_pointer), program_(image, front_end),
      runtime_(machine_, front_end, request.environment),
      caller_(machine_, program_, front_end, request),
      lives_(machine_, front_end.convention(), caller_, request), start_{{},
                                                                         std::vector<Word>(SLOTS),
                                                                         {},
                                                                         {}} {
    for (const auto &[name, address] : request.models) {
        runtime_.install(program_, name, address);
    }
    machine_.placement.address_width = front_end.convention().address_width;
    machine_.report.budget = request.budget;
    machine_.is_loading = request.construct;
    machine_.keeps_remains = request.seek_residue;
    machine_.memory.writers.tracks_all = request.track_all_writers;
    machine_.confines_loads = request.confine_loads;
}

/* Runs the constructors, and says whether each could be followed to a single end. */
bool Proof::construct() {
    Word environment = machine_.load(constant(request_.environment), 8);
    for (u64 constructor : request_.constructors) {
        Word no_arguments = anything(UNMODELLED);
        Paths paths = caller_.call(start_, constructor, {no_arguments, no_arguments, environment});
        if (paths.size() != 1 || machine_.report.has_stopped()) {
            return false;
        }
        start_.changes = paths.front().changes;
    }
    return true;
}

/* Sets up a goroutine whose stack never needs to grow. None of its other fields is known, so code
 * that asks the scheduler, its thread or its caches for anything gets no proof. */
void Proof::start_goroutine(const GoProgram &go) {
    constexpr u64 STACK_GUARD = 16; /* the offset that every function's prologue reads */
    for (u64 offset = 0; offset < go.goroutine_bytes; offset += 8) {
        machine_.store(constant(go.goroutine + offset), 8,
                       offset == STACK_GUARD ? constant(0) : anything(UNMODELLED));
    }
    /* The function follows C's convention. Its one argument is in a register that Go uses too, so
     * all of Go's argument registers get that value. */
    std::vector<Word> arguments(front_end_.convention().arguments.size(), constant(go.goroutine));
    Paths paths = caller_.call(start_, go.set_goroutine, arguments);
    if (paths.size() != 1) {
        throw Stop{Cause::CallFailed};
    }
    start_.changes = paths.front().changes;
}

std::string Proof::run() {
    try {
        for (u64 address : request_.core_numbers) {
            machine_.store(constant(address), 4, anything(PUBLIC, 31)); /* never negative */
        }
        machine_.is_loading = machine_.is_loading && !construct();
        if (request_.threads > 1) {
            throw Stop{Cause::Threads};
        }
        if (request_.changed_mode != 0) {
            throw Stop{Cause::ChangedMode};
        }
        if (request_.go) {
            start_goroutine(*request_.go);
        }
        if (machine_.keeps_remains) {
            take_unmodelled_as_leftovers(start_);
        }
        if (!machine_.is_loading) {
            lives_.follow(start_);
        }
    } catch (const Stop &stop) {
        machine_.report.add_stop(machine_.here(), stop.cause);
    } catch (const Exhausted &exhausted) {
        machine_.report.add_stop(machine_.here(), exhausted.cause);
    }
    std::string answer =
        std::string("{\"constructed\": ") + (machine_.is_loading ? "false, " : "true, ") +
        "\"results\": " + json_array({caller_.results.begin(), caller_.results.end()}) + ", " +
        machine_.report.json_members() + ", " + program_.json_members() + ", " +
        lives_.json_members() + ", " + machine_.residue.json_members();
    return answer + ", " + caller_.scout().json_members() + "}";
}
