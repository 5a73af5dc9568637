/* The socket to ctexp. The auditor sends lines of JSON, and receives the request and the answers to
 * its questions. */
#pragma once

#include <string>
#include <string_view>

class Channel {
  public:
    explicit Channel(int socket);

    int socket() const {
        return socket_;
    }

    /* Reads up to and including the next `end`. */
    std::string receive(std::string_view end) const;
    void send(const std::string &line) const;

  private:
    int socket_;
};
