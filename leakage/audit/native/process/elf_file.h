/* Reads the parts of an ELF file that are needed to load it and to find its functions. */
#pragma once

#include "core/word.h"

#include <elf.h>
#include <string_view>
#include <vector>

/* Its functions throw std::runtime_error if the file is damaged. */
class ElfFile {
  public:
    struct Function {
        std::string_view name;
        u64 address, size;
        bool is_resolver; /* an ifunc, which returns the address of the real function */
    };

    explicit ElfFile(int file);
    ~ElfFile();
    ElfFile(const ElfFile &) = delete;

    bool is_for(u16 machine) const;

    const Elf64_Ehdr &header() const {
        return *table<Elf64_Ehdr>(0, 1);
    }
    std::vector<Elf64_Phdr> segments(u32 type) const;

    /* Returns the functions that the file defines, except those that were declared `static`. */
    std::vector<Function> functions() const;

    /* Returns the string that starts at that offset. */
    std::string_view text(u64 offset) const;

  private:
    template <typename Entry> const Entry *table(u64 offset, u64 count) const {
        require(offset <= size_ && count <= (size_ - offset) / sizeof(Entry));
        return reinterpret_cast<const Entry *>(bytes_ + offset);
    }
    static void require(bool condition);

    char *bytes_ = nullptr;
    u64 size_ = 0;
};
