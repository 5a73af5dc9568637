/* ctexp-audit SOCKET: runs the program that the request names, and sends what it found.
 * If the request lists sites, it looks for two secrets that differ at each of them instead. */
#include "confirm/search.h"
#include "follow/audit.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <malloc.h>
#include <sstream>
#include <unistd.h>

namespace {

constexpr int HEAP_STEP_BYTES = 8 << 20;

Audit *running = nullptr;

/* The program runs in this process, so its faults arrive here. The auditor was then not inside its
 * own C library, so the handler may call any function. Any other fault is a bug in the auditor. The
 * handler then returns, and the fault happens again and ends the process. */
void on_signal(int signal) {
    if (running->end_by(signal)) {
        _exit(EXIT_SUCCESS);
    }
}

void catch_signals() {
    static char room[1 << 20];
    stack_t stack{room, 0, sizeof room};
    sigaltstack(&stack, nullptr);
    struct sigaction action {};
    action.sa_handler = on_signal;
    action.sa_flags = int(SA_ONSTACK | SA_RESETHAND);
    for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPIPE}) {
        sigaction(signal, &action, nullptr);
    }
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 2) {
        std::fputs("This program is started by ctexp.\n", stderr);
        return EXIT_FAILURE;
    }
    mallopt(M_TOP_PAD, HEAP_STEP_BYTES);
    Channel channel(int(std::strtol(argv[1], nullptr, 10)));
    try {
        std::istringstream lines(channel.receive("\n\n"));
        Request request = read_request(lines);
        if (request.settings.count("site") != 0) {
            search_for_inputs(request, channel);
        } else {
            running = new Audit(request, channel);
            catch_signals();
            running->run();
        }
    } catch (const std::runtime_error &error) {
        channel.send("{\"error\": " + json_bytes(error.what()) + "}");
    }
    _exit(EXIT_SUCCESS); /* faster than freeing every page */
}
