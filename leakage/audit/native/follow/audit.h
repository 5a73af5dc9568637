/* One audit of a program. It owns both machines, and serves the program's requests and system
 * calls. */
#pragma once

#include "follow/requests.h"
#include "process/channel.h"
#include "process/kernel.h"

class Audit : AddressSpace::Watcher {
  public:
    Audit(const Request &request, const Channel &channel);

    /* Follows the program to its end, and sends the answer. */
    void run();

    /* Call this from a signal handler. If the program caused the signal, it sends the answer and
     * returns true. */
    bool end_by(int signal);

  private:
    void follow();
    void serve(const Instruction &instruction);
    void set_thread_pointer(u64 address);
    void mark_random(Range range);
    void note_write(Range range);
    u64 count_errors();
    std::string json_state();
    void send_end(const std::string &members);

    void replaced(Range range) override;
    void protection_changed(Range range) override;
    void code_removed(Range range) override;
    void code_added(Range range, int file, u64 offset) override;

    const Channel &channel_;
    Command command_;
    std::unique_ptr<FrontEnd> front_end_;
    AddressSpace space_;
    Library library_;
    Transcript transcript_;
    Follower follower_;
    Leader leader_;
    Requests requests_;
    Kernel kernel_;
    bool has_thread_pointer_ = false;
};
