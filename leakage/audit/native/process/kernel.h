/* Handles the program's system calls. Most go to Linux, and the rest are answered here.
 *
 * A call is followed only if the table in system_calls.cpp says what it reads and writes. A secret
 * in anything that it reads is a site. Linux writes its output into a buffer of zeros, which is
 * then copied whole, so no secret stays behind in a byte that becomes public.
 *
 * When a transcript is replayed, only the calls that manage the program's memory go to Linux. */
#pragma once

#include "process/command.h"
#include "process/shadow.h"
#include "process/transcript.h"

#include <functional>
#include <set>

struct Parameter {
    enum Type : u8 {
        Int,
        Long, /* or a pointer that is not followed */
        Descriptor,
        Changed, /* a descriptor of a file whose contents the call changes */
        Path,
        In,     /* points to bytes that the call reads */
        Out,    /* points to bytes that it sets if it succeeds */
        Filled, /* points to room for as many bytes as its result says */
    };

    Type type;
    u16 size = 0;  /* the bytes that it points to, or 0 if they vary */
    u8 length = 0; /* in that case, the index of the parameter that gives their number */
};

class Kernel {
  public:
    struct Hooks {
        std::function<void(Range)> on_secret_random;
        std::function<void(u64)> set_thread_pointer;
        std::function<void(Range)> on_write;
    };

    /* `channel` is the descriptor of the socket to ctexp, which is hidden from the program. */
    Kernel(const Command &command, AddressSpace &space, Shadow &shadow, Machine &abstract,
           Transcript &transcript, int channel, Hooks hooks)
        : command_(command), space_(space), shadow_(shadow), abstract_(abstract),
          transcript_(transcript), channel_(channel), hooks_(std::move(hooks)) {}

    /* Makes the call that the registers describe, and returns its result. It may throw any of the
     * endings in ending.h. */
    i64 call(const Registers &real);

    /* In a replay, returns the bytes that an argument of the last call pointed to, or else the
     * bytes of the argument itself. */
    std::string passed(unsigned index) const;

    /* Returns which arguments of which calls were secret, as members of a JSON object. */
    std::string json_members() const;

  private:
    using Parameters = std::vector<Parameter>;
    using Handler = i64 (Kernel::*)();

    struct Call {
        const char *name;
        int on_x86_64, on_aarch64; /* its numbers, or -1 */
        Parameters parameters;
        Handler handler = &Kernel::forward;
    };
    static const std::vector<Call> &calls();

    void observe(unsigned index, Taint taint);
    bool read(unsigned index, u64 address, u64 size);
    bool read_path(unsigned index);
    i64 read_parameters(Parameters parameters);
    i64 write(u64 address, std::string_view bytes);
    u64 size_of(const Parameter &parameter) const;
    u64 value_of(unsigned index) const;
    i64 replay(u64 question);
    i64 replay_mapping(const std::string &path);
    bool read_sent_vectors();
    i64 forward_with(Parameters parameters);
    [[noreturn]] void refuse() const;

    /* The handlers. All but the first are in system_calls.cpp. */
    i64 forward();
    template <int result> i64 answer();
    i64 pretend();
    i64 give_up();
    template <unsigned flags> i64 open();
    i64 truncate_path();
    i64 status();
    i64 read_link();
    i64 read_file();
    i64 read_vectors();
    i64 write_vectors();
    i64 poll();
    i64 control_file();
    i64 control_device();
    i64 get_random();
    i64 name_system();
    i64 map();
    i64 unmap();
    i64 protect();
    i64 advise();
    i64 move_break();
    i64 sleep();
    i64 futex();
    i64 control_architecture();
    i64 control_process();
    i64 thread_number();
    template <unsigned signal> i64 kill();
    i64 clone();
    i64 start_process();
    i64 exit();

    const Command &command_;
    AddressSpace &space_;
    Shadow &shadow_;
    Machine &abstract_;
    Transcript &transcript_;
    int channel_;
    Hooks hooks_;
    std::set<std::tuple<Trail, const Call *, unsigned>> secret_arguments_;

    /* The state of the current call. */
    const Call *call_ = nullptr;
    Parameters parameters_;
    std::array<u64, 6> arguments_{};
    std::array<std::string, 6> paths_, data_;
};
