#include "follow/audit.h"

#include "process/ending.h"
#include "process/loading.h"
#include "process/platform.h"

#include <algorithm>
#include <csignal>
#include <ctime>

Audit::Audit(const Request &request, const Channel &channel)
    : channel_(channel), command_(request), front_end_(make_front_end(request)), space_(*this),
      follower_(space_.image, *front_end_), leader_(space_.image, *front_end_, follower_, library_),
      requests_(space_, leader_, transcript_, [this] { return count_errors(); }),
      kernel_(command_, space_, leader_.shadow, leader_.machine, transcript_, channel.socket(),
              {[this](Range range) { mark_random(range); },
               [this](u64 address) { set_thread_pointer(address); },
               [this](Range range) { note_write(range); }}) {
    leader_.machine.report.budget = request.budget;
    if (command_.looks_for_residue) {
        leader_.look_for_residue();
    }
}

void Audit::replaced(Range range) {
    if (leader_.erasure) {
        leader_.erasure->unmap(range);
    }
    leader_.shadow.replace(range);
}

void Audit::protection_changed(Range range) {
    leader_.shadow.renew_protection(range);
}

void Audit::code_removed(Range range) {
    follower_.forget(range);
    leader_.program.forget(range.start, range.end);
}

void Audit::code_added(Range range, int file, u64 offset) {
    if (file == -1) {
        if (leader_.shadow.count_secret_bytes(range) != 0) {
            throw Unfollowed{"secret-code"};
        }
        return;
    }
    for (const Library::Model &model : library_.add(range, file, offset)) {
        follower_.install(model);
        model.install(leader_.program, leader_.runtime, *front_end_);
    }
}

/* The thread pointer is built into decoded instructions, so it can be set only once. */
void Audit::set_thread_pointer(u64 address) {
    if (std::exchange(has_thread_pointer_, true)) {
        throw Unfollowed{"threads"};
    }
    front_end_->set_thread_pointer(address);
    if (follower_.accelerator) {
        follower_.accelerator->set_thread_pointer(address);
    }
}

/* Marks random bytes as secret, for --secret-random. It skips those that the allocator draws for
 * its own key, which is not a secret of the program's. */
void Audit::mark_random(Range range) {
    std::vector<CallLog::Call> calls = follower_.calls();
    if (std::none_of(calls.begin(), calls.end(), [&](const CallLog::Call &call) {
            return library_.is_in_allocator(call.address);
        })) {
        requests_.mark(range);
        transcript_.add_effect(Transcript::Effect::Marked, range);
    }
}

void Audit::note_write(Range range) {
    if (leader_.erasure && leader_.has_started()) {
        leader_.erasure->note_store(range);
    }
}

/* Carries out a client request, a system call or a write of the thread pointer. Both machines must
 * stand at the instruction. */
void Audit::serve(const Instruction &instruction) {
    Registers &real = follower_.registers(), &abstract = leader_.machine.registers;
    if (instruction.service == Service::ClientRequest) {
        if (std::optional<u64> answer = requests_.answer(real[PLATFORM.request].bits)) {
            real[PLATFORM.answer] = abstract[PLATFORM.answer] = constant(*answer);
        }
    } else if (instruction.service == Service::SystemCall) {
        Word result = constant(kernel_.call(real));
        for (Registers *registers : {&real, &abstract}) {
            (*registers)[front_end_->convention().result] = result;
            PLATFORM.return_from_call(*registers);
        }
    } else {
        leader_.machine.observe(Kind::SystemCall,
                                leader_.machine.get(instruction.steering[0]).taint);
        set_thread_pointer(real[instruction.steering[0]].bits);
    }
    follower_.address = instruction.end;
}

void Audit::follow() {
    Start start = load_program(command_, space_);
    follower_.start(start);
    if (leader_.erasure) {
        leader_.erasure->stack = start.stack;
    }
    for (;;) {
        if (leader_.has_started()) {
            leader_.run();
        } else {
            follower_.run(ALL >> 1);
        }
        serve(follower_.program.at(follower_.address));
    }
}

std::string Audit::json_state() {
    std::vector<std::string> files;
    for (const auto &[range, offset, path] : space_.files) {
        files.push_back("{" + json_member("start", range.start) + json_member("end", range.end) +
                        json_member("offset", offset) + "\"path\": " + json_bytes(path) + "}");
    }
    leader_.machine.report.count_runs(0);
    return "\"files\": " + json_array(files) + ", " + kernel_.json_members() + ", " +
           leader_.machine.report.json_members();
}

u64 Audit::count_errors() {
    channel_.send("{\"question\": \"errors\", " + json_state() + "}");
    return std::stoull(channel_.receive("\n"));
}

/* Sends the last message, with the call stack at which the audit ended. That is the concrete
 * machine's stack if it was running, or if the abstract machine has not started. */
void Audit::send_end(const std::string &members) {
    leader_.machine.report.is_on_trial = false;
    leader_.frames.interrupt();
    Report &report = leader_.machine.report;
    Trail where = leader_.machine.here();
    if (u64 address = follower_.running_at(); address != 0 || !leader_.has_started()) {
        where = OUTERMOST;
        for (const CallLog::Call &call : follower_.calls()) {
            where = report.extend(where, call.address);
        }
        where = report.extend(where, address != 0 ? address : follower_.address);
    }
    std::string for_reruns;
    if (!report.visits.empty()) {
        for_reruns = transcript_.json_member() + ", " + json_member("microseconds", std::clock());
        library_.install_aborts(leader_.program, leader_.runtime);
    }
    channel_.send("{\"end\": {" + members + report.json_stack(where) + "}, " + for_reruns +
                  requests_.json_members() + ", " + leader_.program.json_members() + ", " +
                  (leader_.erasure ? leader_.erasure->json_members() + ", " : "") + json_state() +
                  "}");
}

void Audit::run() {
    auto give_up = [&](const Unfollowed &why) {
        send_end("\"cause\": \"" + why.cause + "\", \"detail\": " + json_bytes(why.detail) + ", ");
    };
    try {
        follow();
    } catch (const Exited &exited) {
        if (requests_.has_run_marked_code()) {
            give_up({"secret-code"});
        } else if (leader_.shadow.is_true()) {
            if (leader_.erasure) {
                leader_.erasure->check(Erasure::Scope::Everything, "exit");
            }
            send_end(json_member("status", exited.status));
        } else {
            give_up({"diverged"});
        }
    } catch (const Killed &killed) {
        send_end(json_member("signal", killed.signal));
    } catch (const Unfollowed &why) {
        give_up(why);
    } catch (const Exhausted &exhausted) {
        give_up({name_of(exhausted.cause)});
    }
}

bool Audit::end_by(int signal) {
    bool is_the_programs = signal == SIGPIPE || follower_.running_at() != 0;
    if (is_the_programs) {
        send_end(json_member("signal", signal));
    }
    return is_the_programs;
}
