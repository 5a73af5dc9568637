#include "core/image.h"

#include <cstring>
#include <fcntl.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

Image::Image(const char *path) {
    int file = open(path, O_RDONLY);
    off_t size = lseek(file, 0, SEEK_END);
    void *content = size <= 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (content == MAP_FAILED) {
        throw std::runtime_error(std::string("The prover cannot read the library's memory image ") +
                                 path + ".");
    }
    const u8 *next = static_cast<const u8 *>(content);
    const u8 *end = next + size;
    u64 header[3]; /* start, end, protection */
    while (u64(end - next) >= sizeof header) {
        std::memcpy(header, next, sizeof header);
        next += sizeof header;
        if (header[1] - header[0] > u64(end - next)) {
            throw std::runtime_error(std::string("The library's memory image ") + path +
                                     " is cut short. Check that the disk is not full.");
        }
        add({header[0], header[1], (header[2] & PROT_WRITE) != 0, (header[2] & PROT_EXEC) != 0,
             next});
        next += header[1] - header[0];
    }
}

const Image::Mapping *Image::find(u64 address) const {
    for (const Mapping &mapping : mappings_) {
        if (mapping.start <= address && address < mapping.end) {
            return &mapping;
        }
    }
    return nullptr;
}
