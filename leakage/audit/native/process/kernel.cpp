#include "process/kernel.h"

#include "process/ending.h"
#include "process/platform.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

#ifdef __x86_64__
constexpr bool HOST_IS_X86_64 = true;
#else
constexpr bool HOST_IS_X86_64 = false;
#endif

/* A call that asks for more bytes gets only this many, since a short read is always allowed. */
constexpr u64 MAX_FILLED_BYTES = 1 << 30;

/* A secret call number is reported as the argument with this index. */
constexpr unsigned CALL_NUMBER = 6;

bool is_narrow(const Parameter &parameter) {
    return parameter.type == Parameter::Int || parameter.type == Parameter::Descriptor ||
           parameter.type == Parameter::Changed;
}

} // namespace

i64 Kernel::call(const Registers &real) {
    int number = int(real[PLATFORM.call_number].bits);
    auto found = std::find_if(calls().begin(), calls().end(), [&](const Call &call) {
        return number == (PLATFORM.elf_machine == EM_X86_64 ? call.on_x86_64 : call.on_aarch64);
    });
    call_ = found == calls().end() ? nullptr : &*found;
    observe(CALL_NUMBER, truncate(abstract_.get(PLATFORM.call_number), 32).taint);
    if (number < 0 || found == calls().end()) {
        throw Unfollowed{"system-call", "number " + std::to_string(number)};
    }
    for (unsigned i = 0; i < arguments_.size(); i++) {
        arguments_[i] = real[PLATFORM.call_arguments[i]].bits;
    }
    parameters_.clear();
    data_.fill({});
    if (i64 error = read_parameters(call_->parameters)) {
        return error;
    }
    Handler handler = call_->handler;
    bool maps_file = handler == &Kernel::map && (arguments_[3] & MAP_ANONYMOUS) == 0;
    if (handler == &Kernel::map && transcript_.is_replayed() && (arguments_[3] & MAP_SHARED) != 0) {
        /* Otherwise the reruns, which are forks, would share this memory. */
        arguments_[3] = (arguments_[3] & ~u64{MAP_TYPE}) | MAP_PRIVATE;
    }
    const Handler own[] = {&Kernel::map,    &Kernel::unmap,      &Kernel::protect,
                           &Kernel::advise, &Kernel::move_break, &Kernel::control_architecture};
    if (!maps_file && std::find(std::begin(own), std::end(own), handler) != std::end(own)) {
        return (this->*handler)();
    }
    u64 question = number;
    for (unsigned i = 0; !maps_file && i < parameters_.size(); i++) {
        question = hash_with(question, value_of(i));
    }
    if (transcript_.is_replayed()) {
        return replay(question);
    }
    i64 result = (this->*handler)();
    if (maps_file && result >= 0) {
        transcript_.add_effect(Transcript::Effect::MappedFile, {}, path_of(int(arguments_[4])));
    }
    transcript_.add_event(question, result);
    return result;
}

/* Returns an argument without the bits that Linux ignores. */
u64 Kernel::value_of(unsigned index) const {
    return is_narrow(parameters_[index]) ? u32(arguments_[index]) : arguments_[index];
}

std::string Kernel::passed(unsigned index) const {
    if (index >= parameters_.size()) {
        return {};
    }
    u64 value = value_of(index);
    return !data_[index].empty() ? data_[index]
                                 : std::string(reinterpret_cast<char *>(&value), sizeof value);
}

i64 Kernel::replay(u64 question) {
    if (call_->handler == &Kernel::write_vectors) {
        read_sent_vectors();
    }
    const Transcript::Event &event = transcript_.replay(question);
    for (const auto &[type, range, bytes] : event.effects) {
        if (type == Transcript::Effect::MappedFile) {
            return replay_mapping(bytes);
        }
        if (type == Transcript::Effect::Marked) {
            hooks_.on_secret_random(range);
        } else if (write(range.start, bytes) != 0) {
            throw Unfollowed{"diverged"};
        }
    }
    return i64(event.answer.value_or(0));
}

/* Maps a file again in a replay. It opens the path itself, since the program's `open` was only
 * replayed. */
i64 Kernel::replay_mapping(const std::string &path) {
    struct stat found {};
    if (stat(path.c_str(), &found) != 0 || !S_ISREG(found.st_mode)) {
        throw Unfollowed{"mapped-file", path};
    }
    int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    arguments_[4] = file;
    i64 result = map();
    close(file);
    return result;
}

void Kernel::refuse() const {
    throw Unfollowed{"system-call", call_->name};
}

void Kernel::observe(unsigned index, Taint taint) {
    abstract_.observe(Kind::SystemCall, taint);
    if ((taint & SECRET) != 0 && call_ != nullptr) {
        secret_arguments_.insert({abstract_.here(), call_, index});
    }
}

std::string Kernel::json_members() const {
    std::vector<std::string> items;
    for (auto [where, call, index] : secret_arguments_) {
        items.push_back(std::string("{\"name\": \"") + call->name + "\", " +
                        json_member("argument", index) + abstract_.report.json_stack(where) + "}");
    }
    return "\"system_calls\": " + json_array(items);
}

/* Notes a site if the bytes that an argument points to hold a secret. Says whether they are all
 * mapped. */
bool Kernel::read(unsigned index, u64 address, u64 size) {
    u64 mapped = space_.accessible(address, size, false);
    observe(index, shadow_.taint_of({address, address + mapped}));
    if (transcript_.is_replayed()) {
        data_[index].append(at_address<char>(address), mapped);
    }
    return mapped == size;
}

bool Kernel::read_path(unsigned index) {
    u64 address = arguments_[index], room = space_.accessible(address, PATH_MAX, false);
    u64 length = room == 0 ? 0 : strnlen(at_address<char>(address), room);
    if (!read(index, address, length + 1)) {
        return false;
    }
    paths_[index].assign(at_address<char>(address), length);
    return true;
}

u64 Kernel::size_of(const Parameter &parameter) const {
    if (parameter.size != 0) {
        return parameter.size;
    }
    u64 size = arguments_[parameter.length];
    return parameters_[parameter.length].type == Parameter::Int ? u32(size) : size;
}

/* Adds parameters to those of the current call, and checks them for secrets. Returns 0 or a
 * negative errno. */
i64 Kernel::read_parameters(Parameters parameters) {
    unsigned first = unsigned(parameters_.size());
    parameters_.insert(parameters_.end(), parameters.begin(), parameters.end());
    i64 error = 0;
    for (unsigned i = first; i < parameters_.size(); i++) {
        Parameter::Type type = parameters_[i].type;
        bool is_descriptor = type == Parameter::Descriptor || type == Parameter::Changed;
        observe(i, truncate(abstract_.get(PLATFORM.call_arguments[i]),
                            is_narrow(parameters_[i]) ? 32 : 64)
                       .taint);
        if (type == Parameter::Changed && space_.maps(int(arguments_[i]))) {
            throw Unfollowed{"mapped-file", path_of(int(arguments_[i]))};
        }
        if (is_descriptor && int(arguments_[i]) == channel_) {
            error = -EBADF;
        } else if (arguments_[i] != 0 &&
                   ((type == Parameter::Path && !read_path(i)) ||
                    (type == Parameter::In && !read(i, arguments_[i], size_of(parameters_[i]))))) {
            error = -EFAULT;
        }
    }
    return error;
}

/* Writes a call's output into the program's memory, as public bytes. Returns 0 or a negative
 * errno. */
i64 Kernel::write(u64 address, std::string_view bytes) {
    if (space_.accessible(address, bytes.size(), true) != bytes.size()) {
        return -EFAULT;
    }
    std::copy(bytes.begin(), bytes.end(), at_address<char>(address));
    shadow_.publish({address, address + bytes.size()});
    hooks_.on_write({address, address + bytes.size()});
    transcript_.add_effect(Transcript::Effect::Written, {address, address + bytes.size()}, bytes);
    return 0;
}

i64 Kernel::forward() {
    std::array<u64, 6> passed{};
    std::array<std::string, 6> paths;
    std::vector<std::unique_ptr<char, decltype(&free)>> outputs;
    for (const Parameter &parameter : parameters_) {
        if (parameter.type == Parameter::Filled) {
            arguments_[parameter.length] = std::min(size_of(parameter), MAX_FILLED_BYTES);
        }
    }
    for (unsigned i = 0; i < parameters_.size(); i++) {
        Parameter::Type type = parameters_[i].type;
        passed[i] = arguments_[i];
        if (arguments_[i] != 0 && type == Parameter::Path) {
            paths[i] = command_.on_host(paths_[i]);
            passed[i] = u64(paths[i].c_str());
        } else if (arguments_[i] != 0 && (type == Parameter::Out || type == Parameter::Filled)) {
            outputs.emplace_back(static_cast<char *>(calloc(1, size_of(parameters_[i]) + 1)), free);
            passed[i] = u64(outputs.back().get());
        }
    }
    i64 result = syscall(HOST_IS_X86_64 ? call_->on_x86_64 : call_->on_aarch64, passed[0],
                         passed[1], passed[2], passed[3], passed[4], passed[5]);
    if (result == -1) {
        return -errno;
    }
    for (unsigned i = 0; i < parameters_.size(); i++) {
        Parameter::Type type = parameters_[i].type;
        if (arguments_[i] != 0 && (type == Parameter::Out || type == Parameter::Filled)) {
            u64 size = size_of(parameters_[i]);
            size = type == Parameter::Filled ? std::min<u64>(size, result) : size;
            if (i64 error = write(arguments_[i], {at_address<char>(passed[i]), size})) {
                return error;
            }
        }
    }
    return result;
}

/* Passes on a call, such as fcntl, whose further parameters depend on its first ones. */
i64 Kernel::forward_with(Parameters parameters) {
    i64 error = read_parameters(std::move(parameters));
    return error != 0 ? error : forward();
}
