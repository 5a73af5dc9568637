/* The table of system calls, and the handlers of those that cannot simply be passed to Linux. */
#include "process/ending.h"
#include "process/kernel.h"
#include "process/platform.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace {

constexpr Parameter INT{Parameter::Int}, LONG{Parameter::Long}, FD{Parameter::Descriptor},
    CHANGED{Parameter::Changed}, PATH{Parameter::Path};

constexpr Parameter in(u16 size) {
    return {Parameter::In, size};
}
constexpr Parameter out(u16 size) {
    return {Parameter::Out, size};
}

/* For these two, the size is the value of the parameter with the index `length`. */
constexpr Parameter sent(u8 length) {
    return {Parameter::In, 0, length};
}
constexpr Parameter filled(u8 length) {
    return {Parameter::Filled, 0, length};
}

constexpr u64 MAX_VECTORS = 1024;

i64 result_or_error(i64 result) {
    return result == -1 ? -errno : result;
}

bool ends_with(const std::string &text, const std::string &end) {
    return text.size() >= end.size() &&
           text.compare(text.size() - end.size(), end.size(), end) == 0;
}

bool is_random_device(int file) {
    struct stat status {};
    return fstat(file, &status) == 0 && S_ISCHR(status.st_mode) &&
           (status.st_rdev == makedev(1, 8) || status.st_rdev == makedev(1, 9));
}

} // namespace

template <int result> i64 Kernel::answer() {
    return result;
}

/* Succeeds without doing anything. Signals are never delivered, so their settings do not matter. */
i64 Kernel::pretend() {
    i64 error = 0;
    for (unsigned i = 0; i < parameters_.size() && error == 0; i++) {
        if (parameters_[i].type == Parameter::Out && arguments_[i] != 0) {
            error = write(arguments_[i], std::string(parameters_[i].size, '\0'));
        }
    }
    return error;
}

/* Refuses a call. Common calls that are not followed have a row with this handler, so that the
 * message can give their name rather than their number. */
i64 Kernel::give_up() {
    refuse();
}

template <unsigned flags> i64 Kernel::open() {
    arguments_[flags] = PLATFORM.open_flags(int(arguments_[flags]));
    i64 file = forward();
    std::string path = file < 0 ? "" : path_of(int(file));
    if (file >= 0 && (arguments_[flags] & O_TRUNC) != 0 && space_.maps(int(file))) {
        throw Unfollowed{"mapped-file", path};
    }
    if (path.rfind("/proc/", 0) == 0) {
        if (ends_with(path, "/mem") || ends_with(path, "/kcore")) {
            throw Unfollowed{"shared-memory", path};
        }
        if (command_.shows_other_cpu && (path == "/proc/cpuinfo" || ends_with(path, "/auxv"))) {
            throw Unfollowed{"host-cpu", path};
        }
    }
    return file;
}

i64 Kernel::truncate_path() {
    int file = ::open(command_.on_host(paths_[0]).c_str(), O_PATH | O_CLOEXEC);
    bool is_mapped = space_.maps(file);
    close(file);
    if (is_mapped) {
        throw Unfollowed{"mapped-file", paths_[0]};
    }
    return forward();
}

/* fstat and newfstatat, whose structure differs between architectures. */
i64 Kernel::status() {
    struct stat found {};
    bool has_path = parameters_[1].type == Parameter::Path;
    std::string path = has_path && arguments_[1] != 0 ? command_.on_host(paths_[1]) : "";
    int flags = has_path ? int(arguments_[3]) : AT_EMPTY_PATH;
    if (fstatat(int(arguments_[0]), path.c_str(), &found, flags) != 0) {
        return -errno;
    }
    return write(arguments_[has_path ? 2 : 1], PLATFORM.file_status(found));
}

i64 Kernel::read_link() {
    unsigned path = unsigned(parameters_.size()) - 3;
    if (arguments_[path] == 0 || paths_[path] != "/proc/self/exe") {
        return forward();
    }
    std::string target = command_.path.substr(0, u32(arguments_[path + 2]));
    i64 error = write(arguments_[path + 1], target);
    return error != 0 ? error : i64(target.size());
}

i64 Kernel::get_random() {
    i64 size = forward();
    u64 start = arguments_[parameters_[0].type == Parameter::Descriptor ? 1 : 0];
    if (size > 0 && command_.has_secret_random) {
        hooks_.on_secret_random({start, start + size});
    }
    return size;
}

i64 Kernel::read_file() {
    bool is_secret = command_.has_secret_random && is_random_device(int(arguments_[0]));
    return is_secret ? get_random() : forward();
}

i64 Kernel::read_vectors() {
    u64 count = std::min<u64>(u32(arguments_[2]), MAX_VECTORS);
    if (!read(1, arguments_[1], count * sizeof(iovec))) {
        return -EFAULT;
    }
    const iovec *vectors = at_address<iovec>(arguments_[1]);
    std::vector<std::string> buffers(count);
    std::vector<iovec> passed;
    for (u64 i = 0; i < count; i++) {
        buffers[i].resize(space_.accessible(u64(vectors[i].iov_base), vectors[i].iov_len, true));
        passed.push_back({buffers[i].data(), buffers[i].size()});
    }
    std::vector<iovec> targets(vectors, vectors + count);
    i64 size = result_or_error(readv(int(arguments_[0]), passed.data(), int(count)));
    bool is_secret = command_.has_secret_random && is_random_device(int(arguments_[0]));
    for (i64 i = 0, left = size; left > 0; left -= i64(buffers[i++].size())) {
        std::string_view part = std::string_view(buffers[i]).substr(0, left);
        u64 start = u64(targets[i].iov_base);
        write(start, part);
        if (is_secret) {
            hooks_.on_secret_random({start, start + part.size()});
        }
    }
    return size;
}

/* Checks the buffers of a writev for secrets, and says whether they are all mapped. */
bool Kernel::read_sent_vectors() {
    u64 count = std::min<u64>(u32(arguments_[2]), MAX_VECTORS);
    bool is_mapped = read(1, arguments_[1], count * sizeof(iovec));
    const iovec *vectors = at_address<iovec>(arguments_[1]);
    for (u64 i = 0; is_mapped && i < count; i++) {
        is_mapped = read(1, u64(vectors[i].iov_base), vectors[i].iov_len);
    }
    return is_mapped;
}

i64 Kernel::write_vectors() {
    return read_sent_vectors() ? forward() : -EFAULT;
}

/* poll and ppoll. The last field of each entry is only written. */
i64 Kernel::poll() {
    std::vector<pollfd> entries;
    for (u64 i = 0; i < u32(arguments_[1]); i++) {
        u64 address = arguments_[0] + i * sizeof(pollfd);
        if (!read(0, address, offsetof(pollfd, revents))) {
            return -EFAULT;
        }
        entries.push_back(
            {at_address<pollfd>(address)->fd, at_address<pollfd>(address)->events, 0});
    }
    i64 ready = result_or_error(
        parameters_[2].type == Parameter::Int
            ? ::poll(entries.data(), entries.size(), int(arguments_[2]))
            : ppoll(entries.data(), entries.size(), at_address<timespec>(arguments_[2]), nullptr));
    std::string_view bytes(reinterpret_cast<char *>(entries.data()),
                           entries.size() * sizeof(pollfd));
    return ready < 0 || write(arguments_[0], bytes) == 0 ? ready : -EFAULT;
}

i64 Kernel::control_file() {
    switch (int(arguments_[1])) {
    case F_GETFD:
    case F_GETFL:
        return forward();
    case F_SETFL:
        arguments_[2] = PLATFORM.open_flags(int(arguments_[2]));
        [[fallthrough]];
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
    case F_SETFD:
        return forward_with({INT});
    default:
        refuse();
    }
}

i64 Kernel::control_device() {
    constexpr u16 TERMINAL_SETTINGS_BYTES = 36; /* Linux's, which is smaller than the C library's */
    switch (u32(arguments_[1])) {
    case TCGETS:
        return forward_with({out(TERMINAL_SETTINGS_BYTES)});
    case TIOCGWINSZ:
        return forward_with({out(sizeof(winsize))});
    case FIONREAD:
        return forward_with({out(sizeof(int))});
    case FIOCLEX:
        return forward();
    default:
        refuse();
    }
}

i64 Kernel::name_system() {
    utsname names{};
    uname(&names);
    std::strncpy(names.machine, PLATFORM.name, sizeof names.machine - 1);
    return write(arguments_[0], {reinterpret_cast<char *>(&names), sizeof names});
}

i64 Kernel::map() {
    return space_.map(arguments_[0], arguments_[1], int(arguments_[2]), int(arguments_[3]),
                      int(arguments_[4]), arguments_[5]);
}

i64 Kernel::unmap() {
    return space_.unmap(arguments_[0], arguments_[1]);
}

i64 Kernel::protect() {
    return space_.protect(arguments_[0], arguments_[1], int(arguments_[2]));
}

i64 Kernel::advise() {
    return space_.advise(arguments_[0], arguments_[1], int(arguments_[2]));
}

i64 Kernel::move_break() {
    return i64(space_.move_break(arguments_[0]));
}

/* No signal can interrupt the sleep, so the last parameter, for the time that is left, is
 * dropped. */
i64 Kernel::sleep() {
    arguments_[parameters_.size() - 1] = 0;
    return forward();
}

/* Only FUTEX_WAKE is followed, and it wakes nobody. A lone thread that waited would never wake. */
i64 Kernel::futex() {
    if ((int(arguments_[1]) & FUTEX_CMD_MASK) != FUTEX_WAKE) {
        refuse();
    }
    return 0;
}

i64 Kernel::control_architecture() {
    constexpr int SET_FS = 0x1002;
    read_parameters({LONG});
    if (int(arguments_[0]) != SET_FS) {
        return -EINVAL;
    }
    hooks_.set_thread_pointer(arguments_[1]);
    return 0;
}

/* Libraries that hold keys turn core dumps off, and glibc names its mappings if it can. */
i64 Kernel::control_process() {
    switch (int(arguments_[0])) {
    case PR_SET_DUMPABLE:
        return read_parameters({LONG});
    case PR_SET_NAME:
        return read_parameters({PATH});
    case PR_SET_VMA:
        return read_parameters({LONG, LONG, LONG, PATH});
    default:
        refuse();
    }
}

i64 Kernel::thread_number() {
    return gettid();
}

template <unsigned signal> i64 Kernel::kill() {
    if (int(arguments_[0]) != getpid() || int(arguments_[signal]) != SIGABRT) {
        throw Unfollowed{"signal"};
    }
    throw Killed{SIGABRT};
}

i64 Kernel::clone() {
    throw Unfollowed{(arguments_[0] & CLONE_THREAD) != 0 ? "threads" : "child-process"};
}

i64 Kernel::start_process() {
    throw Unfollowed{"child-process"};
}

i64 Kernel::exit() {
    throw Exited{int(arguments_[0] & 0xFF)};
}

/* The C library has a fallback for each call that is answered with ENOSYS. Without mremap, for
 * example, it copies the block itself. */
const std::vector<Kernel::Call> &Kernel::calls() {
    static const std::vector<Call> table = {
        {"read", 0, 63, {FD, filled(2), LONG}, &Kernel::read_file},
        {"pread64", 17, 67, {FD, filled(2), LONG, LONG}, &Kernel::read_file},
        {"readv", 19, 65, {FD, LONG, INT}, &Kernel::read_vectors},
        {"write", 1, 64, {CHANGED, sent(2), LONG}},
        {"pwrite64", 18, 68, {CHANGED, sent(2), LONG, LONG}},
        {"writev", 20, 66, {CHANGED, LONG, INT}, &Kernel::write_vectors},
        {"open", 2, -1, {PATH, INT, INT}, &Kernel::open<1>},
        {"openat", 257, 56, {FD, PATH, INT, INT}, &Kernel::open<2>},
        {"close", 3, 57, {FD}},
        {"close_range", 436, 436, {INT, INT, INT}, &Kernel::answer<-ENOSYS>},
        {"lseek", 8, 62, {FD, LONG, INT}},
        {"stat", 4, -1, {PATH, out(144)}},
        {"lstat", 6, -1, {PATH, out(144)}},
        {"fstat", 5, 80, {FD, LONG}, &Kernel::status},
        {"newfstatat", 262, 79, {FD, PATH, LONG, INT}, &Kernel::status},
        {"statx", 332, 291, {FD, PATH, INT, INT, out(256)}},
        {"statfs", 137, 43, {PATH, out(120)}},
        {"fstatfs", 138, 44, {FD, out(120)}},
        {"access", 21, -1, {PATH, INT}},
        {"faccessat", 269, 48, {FD, PATH, INT}},
        {"faccessat2", 439, 439, {FD, PATH, INT, INT}},
        {"readlink", 89, -1, {PATH, filled(2), INT}, &Kernel::read_link},
        {"readlinkat", 267, 78, {FD, PATH, filled(3), INT}, &Kernel::read_link},
        {"getdents64", 217, 61, {FD, filled(2), INT}},
        {"getcwd", 79, 17, {filled(1), LONG}},
        {"chdir", 80, 49, {PATH}},
        {"fchdir", 81, 50, {FD}},
        {"mkdir", 83, -1, {PATH, INT}},
        {"mkdirat", 258, 34, {FD, PATH, INT}},
        {"rmdir", 84, -1, {PATH}},
        {"unlink", 87, -1, {PATH}},
        {"unlinkat", 263, 35, {FD, PATH, INT}},
        {"rename", 82, -1, {PATH, PATH}},
        {"renameat", 264, 38, {FD, PATH, FD, PATH}},
        {"renameat2", 316, 276, {FD, PATH, FD, PATH, INT}},
        {"chmod", 90, -1, {PATH, INT}},
        {"fchmod", 91, 52, {FD, INT}},
        {"fchmodat", 268, 53, {FD, PATH, INT}},
        {"link", 86, -1, {PATH, PATH}},
        {"linkat", 265, 37, {FD, PATH, FD, PATH, INT}},
        {"symlink", 88, -1, {PATH, PATH}},
        {"symlinkat", 266, 36, {PATH, FD, PATH}},
        {"utimensat", 280, 88, {FD, PATH, in(32), INT}},
        {"getxattr", 191, 8, {PATH, PATH, filled(3), LONG}},
        {"lgetxattr", 192, 9, {PATH, PATH, filled(3), LONG}},
        {"truncate", 76, 45, {PATH, LONG}, &Kernel::truncate_path},
        {"fallocate", 285, 47, {CHANGED, INT, LONG, LONG}},
        {"umask", 95, 166, {INT}},
        {"ftruncate", 77, 46, {CHANGED, LONG}},
        {"fsync", 74, 82, {FD}},
        {"fdatasync", 75, 83, {FD}},
        {"fadvise64", 221, 223, {FD, LONG, LONG, INT}},
        {"flock", 73, 32, {FD, INT}},
        {"dup", 32, 23, {FD}},
        {"dup2", 33, -1, {FD, FD}},
        {"dup3", 292, 24, {FD, FD, INT}},
        {"pipe", 22, -1, {out(8)}},
        {"pipe2", 293, 59, {out(8), INT}},
        {"poll", 7, -1, {LONG, INT, INT}, &Kernel::poll},
        {"ppoll", 271, 73, {LONG, INT, in(16)}, &Kernel::poll},
        {"fcntl", 72, 25, {FD, INT}, &Kernel::control_file},
        {"ioctl", 16, 29, {FD, INT}, &Kernel::control_device},
        {"copy_file_range", 326, 285, {FD, in(8), FD, in(8), LONG, INT}, &Kernel::answer<-ENOSYS>},

        {"brk", 12, 214, {LONG}, &Kernel::move_break},
        {"mmap", 9, 222, {LONG, LONG, INT, INT, FD, LONG}, &Kernel::map},
        {"munmap", 11, 215, {LONG, LONG}, &Kernel::unmap},
        {"mprotect", 10, 226, {LONG, LONG, INT}, &Kernel::protect},
        {"madvise", 28, 233, {LONG, LONG, INT}, &Kernel::advise},
        {"mremap", 25, 216, {LONG, LONG, LONG, INT}, &Kernel::answer<-ENOSYS>},
        {"mlock", 149, 228, {LONG, LONG}},
        {"mlock2", 325, 284, {LONG, LONG, INT}},
        {"munlock", 150, 229, {LONG, LONG}},
        {"mlockall", 151, 230, {INT}, &Kernel::pretend},
        {"munlockall", 152, 231, {}, &Kernel::pretend},

        {"getrandom", 318, 278, {filled(1), LONG, INT}, &Kernel::get_random},
        {"time", 201, -1, {out(8)}},
        {"gettimeofday", 96, 169, {out(16), out(8)}},
        {"clock_gettime", 228, 113, {INT, out(16)}},
        {"clock_getres", 229, 114, {INT, out(16)}},
        {"times", 100, 153, {out(32)}},
        {"nanosleep", 35, 101, {in(16), LONG}, &Kernel::sleep},
        {"clock_nanosleep", 230, 115, {INT, INT, in(16), LONG}, &Kernel::sleep},
        {"uname", 63, 160, {LONG}, &Kernel::name_system},
        {"sysinfo", 99, 179, {out(112)}},
        {"getrusage", 98, 165, {INT, out(144)}},
        {"getrlimit", 97, 163, {INT, out(16)}},
        {"setrlimit", 160, 164, {INT, in(16)}},
        {"prlimit64", 302, 261, {INT, INT, in(16), out(16)}},
        {"sched_getaffinity", 204, 123, {INT, INT, filled(1)}},
        {"sched_setaffinity", 203, 122, {INT, INT, sent(1)}},
        {"sched_yield", 24, 124, {}},
        {"getcpu", 309, 168, {out(4), out(4)}},
        {"getpid", 39, 172, {}},
        {"getppid", 110, 173, {}},
        {"gettid", 186, 178, {}},
        {"getuid", 102, 174, {}},
        {"geteuid", 107, 175, {}},
        {"getgid", 104, 176, {}},
        {"getegid", 108, 177, {}},
        {"getpgid", 121, 155, {INT}},
        {"prctl", 157, 167, {INT}, &Kernel::control_process},
        {"arch_prctl", 158, -1, {INT}, &Kernel::control_architecture},

        {"rt_sigaction", 13, 134, {INT, in(16), out(32), LONG}, &Kernel::pretend},
        {"rt_sigprocmask", 14, 135, {INT, in(8), out(8), LONG}, &Kernel::pretend},
        {"sigaltstack", 131, 132, {LONG, out(24)}, &Kernel::pretend},
        {"kill", 62, 129, {INT, INT}, &Kernel::kill<1>},
        {"tkill", 200, 130, {INT, INT}, &Kernel::kill<1>},
        {"tgkill", 234, 131, {INT, INT, INT}, &Kernel::kill<2>},

        {"alarm", 37, -1, {}, &Kernel::give_up},
        {"setitimer", 38, 103, {}, &Kernel::give_up},
        {"timer_create", 222, 107, {}, &Kernel::give_up},
        {"select", 23, -1, {}, &Kernel::give_up},
        {"pselect6", 270, 72, {}, &Kernel::give_up},
        {"socket", 41, 198, {}, &Kernel::give_up},
        {"socketpair", 53, 199, {}, &Kernel::give_up},
        {"memfd_create", 319, 279, {}, &Kernel::give_up},

        {"set_tid_address", 218, 96, {LONG}, &Kernel::thread_number},
        {"set_robust_list", 273, 99, {LONG, LONG}, &Kernel::pretend},
        {"rseq", 334, 293, {LONG, INT, INT, INT}, &Kernel::answer<-ENOSYS>},
        {"futex", 202, 98, {LONG, INT, INT}, &Kernel::futex},
        {"clone", 56, 220, {LONG}, &Kernel::clone},
        {"clone3", 435, 435, {}, &Kernel::answer<-ENOSYS>},
        {"fork", 57, -1, {}, &Kernel::start_process},
        {"vfork", 58, -1, {}, &Kernel::start_process},
        {"execve", 59, 221, {}, &Kernel::start_process},
        {"exit", 60, 93, {INT}, &Kernel::exit},
        {"exit_group", 231, 94, {INT}, &Kernel::exit},
    };
    return table;
}
