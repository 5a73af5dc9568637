#include "process/channel.h"

#include <algorithm>
#include <fcntl.h>
#include <stdexcept>
#include <sys/socket.h>
#include <unistd.h>

/* Moves the socket to a high descriptor, so that the program's files get their usual numbers. */
Channel::Channel(int socket) {
    constexpr long HIGHEST = 1023;
    socket_ = fcntl(socket, F_DUPFD, int(std::min(sysconf(_SC_OPEN_MAX) - 1, HIGHEST)));
    close(socket);
}

std::string Channel::receive(std::string_view end) const {
    std::string text;
    while (text.size() < end.size() ||
           text.compare(text.size() - end.size(), end.size(), end) != 0) {
        char part[4096];
        ssize_t size = read(socket_, part, sizeof part);
        if (size <= 0) {
            throw std::runtime_error("The connection to ctexp is broken.");
        }
        text.append(part, size);
    }
    return text;
}

void Channel::send(const std::string &line) const {
    std::string text = line + "\n";
    for (std::size_t done = 0; done < text.size();) {
        ssize_t size = ::send(socket_, text.data() + done, text.size() - done, MSG_NOSIGNAL);
        if (size <= 0) {
            return; /* Nobody is left to tell. */
        }
        done += size;
    }
}
