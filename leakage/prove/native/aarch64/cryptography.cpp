/* AES, SHA-1, SHA-2, polynomial products and CRCs. They are worked out where their inputs are
 * known. The instructions for SHA-3 are plain logic, and are in neon.cpp. */
#include "aarch64/elements.h"
#include "core/crypto.h"

namespace aarch64 {
namespace {

using namespace crypto;

/* The registers d, n and m, or their unknown bits. */
struct Blocks {
    u128 d, n, m;
};

using OnBlocks = u128 (*)(const Decoded &, const Blocks &);

/* Reads `size` bytes of each of the sources n, m and d, and computes a block from them. `reach`
 * returns the bits of the result that the sources' unknown bits may change. */
void on_blocks(const Decoded &it, Machine &machine, OnBlocks compute, OnBlocks reach) {
    u128 bits[3] = {}, unknown[3] = {};
    unsigned taint = PUBLIC;
    for (unsigned i = 0; i < 3; i++) {
        const Source &source = it.sources[i];
        for (unsigned lane = 0; 8 * lane < source.size; lane++) {
            Word value = read_number(machine, source.starts[0] / 8 + lane, 64);
            value = truncate(value, 8 * source.size);
            bits[i] |= u128{value.bits} << 64 * lane;
            unknown[i] |= u128{value.unknown} << 64 * lane;
            taint |= value.taint;
        }
    }
    bool are_known = (unknown[0] | unknown[1] | unknown[2]) == 0;
    u128 hidden = are_known ? 0 : reach(it, {unknown[2], unknown[0], unknown[1]});
    u128 result = ~hidden == 0 ? 0 : compute(it, {bits[2], bits[0], bits[1]});
    machine.registers[it.result] = partly(u64(result), u64(hidden), taint);
    machine.registers[it.result + 1] = partly(u64(result >> 64), u64(hidden >> 64), taint);
}

u128 all_bits(const Decoded &, const Blocks &) {
    return ~u128{0};
}

template <typename Number> using Parts = std::array<Number, 16 / sizeof(Number)>;

template <typename Number> Parts<Number> parts_of(u128 block) {
    Parts<Number> parts;
    for (unsigned i = 0; i < parts.size(); i++) {
        parts[i] = Number(block >> 8 * sizeof(Number) * i);
    }
    return parts;
}

u128 block_of(u64 low, u64 high) {
    return u128{high} << 64 | low;
}

u128 block_of(const u32 *words) {
    return block_of(u64{words[1]} << 32 | words[0], u64{words[3]} << 32 | words[2]);
}

/* In both pairs of AES's instructions, bit 12 selects the inverse. */

u128 aes_round(const Decoded &it, const Blocks &x) {
    return it.has(12) ? inverse_sub_bytes(inverse_shift_rows(x.d ^ x.n))
                      : sub_bytes(shift_rows(x.d ^ x.n));
}

u128 moved_bytes(const Decoded &it, const Blocks &unknown) {
    auto [low, high] = parts_of<u64>(unknown.d | unknown.n);
    u128 bytes = block_of(nonzero_bytes(low) * 0xFF, nonzero_bytes(high) * 0xFF);
    if (~bytes == 0) {
        return bytes;
    }
    return it.has(12) ? inverse_shift_rows(bytes) : shift_rows(bytes);
}

u128 aes_mix(const Decoded &it, const Blocks &x) {
    return it.has(12) ? inverse_mix_columns(x.n) : mix_columns(x.n);
}

u128 whole_columns(const Decoded &, const Blocks &unknown) {
    Parts<u32> columns = parts_of<u32>(unknown.n);
    for (u32 &column : columns) {
        column = column != 0 ? ~u32{0} : 0;
    }
    return block_of(columns.data());
}

u128 sha1_rounds(const Decoded &it, const Blocks &x) {
    u32 (*const functions[])(u32, u32, u32) = {choice<u32>, parity<u32>, majority<u32>};
    auto [a, b, c, d] = parts_of<u32>(x.d);
    std::array<u32, 5> state = {a, b, c, d, u32(x.n)};
    for (u32 input : parts_of<u32>(x.m)) {
        sha1_round(state, functions[it.bits(13, 12)], input);
    }
    return block_of(state.data());
}

u128 sha1_schedule_start(const Decoded &, const Blocks &x) {
    return (x.n << 64 | x.d >> 64) ^ x.d ^ x.m;
}

u128 sha1_schedule_end(const Decoded &, const Blocks &x) {
    Parts<u32> words = parts_of<u32>(x.d ^ x.n >> 32);
    for (u32 &word : words) {
        word = rotate_left(word, 1);
    }
    words[3] ^= rotate_left(words[0], 1);
    return block_of(words.data());
}

/* sha256h has the first half of the state in d, and sha256h2 the second. */
u128 sha256_rounds(const Decoded &it, const Blocks &x) {
    bool is_second = it.has(12);
    auto [a, b, c, d] = parts_of<u32>(is_second ? x.n : x.d);
    auto [e, f, g, h] = parts_of<u32>(is_second ? x.d : x.n);
    std::array<u32, 8> state = {a, b, c, d, e, f, g, h};
    for (u32 input : parts_of<u32>(x.m)) {
        sha256_round(state, input);
    }
    return block_of(&state[is_second ? 4 : 0]);
}

u128 sha256_schedule_start(const Decoded &, const Blocks &x) {
    Parts<u32> words = parts_of<u32>(x.d), next = parts_of<u32>(x.n << 96 | x.d >> 32);
    for (unsigned i = 0; i < 4; i++) {
        words[i] += small_sigma0(next[i]);
    }
    return block_of(words.data());
}

u128 sha256_schedule_end(const Decoded &, const Blocks &x) {
    Parts<u32> words = parts_of<u32>(x.d), latest = parts_of<u32>(x.m);
    Parts<u32> seven_back = parts_of<u32>(x.m << 96 | x.n >> 32);
    for (unsigned i = 0; i < 4; i++) {
        words[i] += seven_back[i] + small_sigma1(i < 2 ? latest[i + 2] : words[i - 2]);
    }
    return block_of(words.data());
}

/* These two are the halves of two rounds: the standard's T1, and then its T1 + T2. */

u128 sha512_first_sums(const Decoded &, const Blocks &x) {
    auto [second, first] = parts_of<u64>(x.d);
    auto [f, g] = parts_of<u64>(x.n);
    auto [d, e] = parts_of<u64>(x.m);
    first += choice(e, f, g) + big_sigma1(e);
    second += choice(first + d, e, f) + big_sigma1(first + d);
    return block_of(second, first);
}

u128 sha512_second_sums(const Decoded &, const Blocks &x) {
    auto [second, first] = parts_of<u64>(x.d);
    auto [a, b] = parts_of<u64>(x.m);
    first += majority(a, b, u64(x.n)) + big_sigma0(a);
    second += majority(first, a, b) + big_sigma0(first);
    return block_of(second, first);
}

u128 sha512_schedule_start(const Decoded &, const Blocks &x) {
    auto [low, high] = parts_of<u64>(x.d);
    return block_of(low + small_sigma0(high), high + small_sigma0(u64(x.n)));
}

u128 sha512_schedule_end(const Decoded &, const Blocks &x) {
    Parts<u64> d = parts_of<u64>(x.d), n = parts_of<u64>(x.n), m = parts_of<u64>(x.m);
    return block_of(d[0] + small_sigma1(n[0]) + m[0], d[1] + small_sigma1(n[1]) + m[1]);
}

u128 long_polynomial(const Decoded &, const Blocks &x) {
    return carryless_product(u64(x.n), u64(x.m));
}

template <OnBlocks compute, OnBlocks reach> void block_rule(const Decoded &it, Machine &machine) {
    on_blocks(it, machine, compute, reach);
}

/* Prepares a rule that reads `of_d`, `of_n` and `of_m` bytes of those registers. */
template <OnBlocks compute, unsigned of_d, unsigned of_n, unsigned of_m, OnBlocks reach = all_bits>
Rule blocks(Decoded &it) {
    it.result = slot_in(it, D);
    it.sources = {run_of(slot_in(it, N), of_n), run_of(slot_in(it, M), of_m),
                  run_of(it.result, of_d)};
    return rule<block_rule<compute, reach>>;
}

Rule halves_as_polynomials(Decoded &it) {
    take_widened(it, 8);
    return rule<block_rule<long_polynomial, all_bits>>;
}

Word short_polynomial(const Elements &x) {
    return x.are_known() ? constant(u64(carryless_product(x.a.bits, x.b.bits)))
                         : anything(x.a.taint | x.b.taint);
}

Rule bytes_as_polynomials(Decoded &it) {
    if (it.has(29)) {
        take_result(it, 1);
        take_sources(it, 2);
    } else {
        take_widened(it, 1);
    }
    return rule<elementwise>;
}

Word sha1_rotation(const Elements &x) {
    return shift_left(x.a, 30) | shift_right(x.a, 2);
}

Rule one_word(Decoded &it) {
    take_result(it, 4);
    take_sources(it, 1);
    return rule<elementwise>;
}

void checksum(const Decoded &it, Machine &machine) {
    unsigned width = 8 << it.bits(11, 10);
    Word start = read(machine, it.n, 32), data = read_number(machine, it.m, width);
    u32 polynomial = it.has(12) ? CRC32C_POLYNOMIAL : CRC32_POLYNOMIAL;
    write(machine, it.d, 32,
          (start.unknown | data.unknown) == 0
              ? constant(crc32(u32(start.bits), data.bits, width, polynomial))
              : anything(start.taint | data.taint));
}

} // namespace

Forms cryptography_forms() {
    return {
        {"010 01110 001 01000 010?10 nnnnn ddddd", "aese aesd",
         blocks<aes_round, 16, 16, 0, moved_bytes>},
        {"010 01110 001 01000 011?10 nnnnn ddddd", "aesmc aesimc",
         blocks<aes_mix, 0, 16, 0, whole_columns>},

        {"010 11110 000 mmmmm 00??00 nnnnn ddddd", "sha1c sha1p sha1m -",
         blocks<sha1_rounds, 16, 4, 16>},
        {"010 11110 001 01000 000010 nnnnn ddddd", "sha1h", one_word, sha1_rotation},
        {"010 11110 000 mmmmm 001100 nnnnn ddddd", "sha1su0",
         blocks<sha1_schedule_start, 16, 8, 16>},
        {"010 11110 001 01000 000110 nnnnn ddddd", "sha1su1", blocks<sha1_schedule_end, 16, 16, 0>},

        {"010 11110 000 mmmmm 010200 nnnnn ddddd", "sha256h", blocks<sha256_rounds, 16, 16, 16>},
        {"010 11110 001 01000 001010 nnnnn ddddd", "sha256su0",
         blocks<sha256_schedule_start, 16, 4, 0>},
        {"010 11110 000 mmmmm 011000 nnnnn ddddd", "sha256su1",
         blocks<sha256_schedule_end, 16, 16, 16>},

        {"110 01110 011 mmmmm 100000 nnnnn ddddd", "sha512h",
         blocks<sha512_first_sums, 16, 16, 16>},
        {"110 01110 011 mmmmm 100001 nnnnn ddddd", "sha512h2",
         blocks<sha512_second_sums, 16, 8, 16>},
        {"110 01110 110 00000 100000 nnnnn ddddd", "sha512su0",
         blocks<sha512_schedule_start, 16, 8, 0>},
        {"110 01110 011 mmmmm 100010 nnnnn ddddd", "sha512su1",
         blocks<sha512_schedule_end, 16, 16, 16>},

        {"0q1 01110 001 mmmmm 100111 nnnnn ddddd", "pmul", bytes_as_polynomials, short_polynomial},
        {"020 01110 001 mmmmm 111000 nnnnn ddddd", "pmull", bytes_as_polynomials, short_polynomial},
        {"020 01110 111 mmmmm 111000 nnnnn ddddd", "pmull", halves_as_polynomials},

        {"? 00 11010110 mmmmm 010??? nnnnn ddddd",
         "crc32b crc32h crc32w - crc32cb crc32ch crc32cw - - - - crc32x - - - crc32cx",
         plain<checksum>},
    };
}

} // namespace aarch64
