/* AES, SHA, carry-less products and GFNI. */
#include "core/crypto.h"
#include "x86_64/elementwise.h"

namespace x86 {
namespace {

/* A block of 16 bytes from each of the last three operands. */
struct Blocks {
    u128 a, b, c;
    unsigned immediate;
};

using BlockOperation = u128 (*)(const Blocks &);

/* Sets of the four words of a block, with the lowest word as the lowest bit. */
using WordSet = unsigned;
constexpr WordSet WHOLE = 0b1111, LOW_HALF = 0b0011, HIGH_HALF = 0b1100;

/* Applies the operation to each block of 16 bytes. `needed` has the words of each source that the
 * result depends on. If one of those has an unknown bit, the whole block of the result is
 * unknown. */
void compute_blocks(const Decoded &decoded, Machine &machine, BlockOperation operation,
                    const std::array<WordSet, 3> &needed) {
    Room rooms[3];
    const Word *sources[3] = {};
    for (unsigned i = 0; i < 3; i++) {
        if (needed[i] != 0) {
            sources[i] = lanes_of(decoded, machine, decoded.from_last(2 - i), rooms[i]);
        }
    }
    Vector result;
    for (unsigned lane = 0; lane < decoded.operands[0].size / 8U; lane += 2) {
        u128 inputs[3] = {};
        Word unknown; /* has unknown bits if any input has */
        for (unsigned i = 0; i < 3; i++) {
            for (unsigned half = 0; half < 2 && needed[i] != 0; half++) {
                constexpr u64 masks[] = {0, low_mask(32), ~low_mask(32), ALL};
                Word part = sources[i][lane + half] & constant(masks[needed[i] >> 2 * half & 3]);
                inputs[i] |= u128{part.bits} << 64 * half;
                unknown = unknown ^ part;
            }
        }
        if (unknown.unknown != 0) {
            result.lanes[lane] = result.lanes[lane + 1] = anything(unknown.taint);
            continue;
        }
        u128 block = operation({inputs[0], inputs[1], inputs[2], unsigned(decoded.immediate)});
        result.lanes[lane] = constant(u64(block));
        result.lanes[lane + 1] = constant(u64(block >> 64));
    }
    write_vector(decoded, machine, result);
}

template <BlockOperation operation, WordSet needed_of_b, WordSet needed_of_c = WHOLE>
void on_blocks(const Decoded &decoded, Machine &machine) {
    compute_blocks(decoded, machine, operation, {0, needed_of_b, needed_of_c});
}

u32 word_of(u128 block, unsigned index) {
    return u32(block >> 32 * index);
}

/* Takes the highest word first, as Intel's manual writes them. */
u128 block_of(u32 w3, u32 w2, u32 w1, u32 w0) {
    return u128{w3} << 96 | u128{w2} << 64 | u128{w1} << 32 | w0;
}

template <bool is_last> u128 encryption_round(const Blocks &x) {
    u128 state = crypto::sub_bytes(crypto::shift_rows(x.b));
    return (is_last ? state : crypto::mix_columns(state)) ^ x.c;
}

template <bool is_last> u128 decryption_round(const Blocks &x) {
    u128 state = crypto::inverse_sub_bytes(crypto::inverse_shift_rows(x.b));
    return (is_last ? state : crypto::inverse_mix_columns(state)) ^ x.c;
}

u128 decryption_key(const Blocks &x) {
    return crypto::inverse_mix_columns(x.c);
}

u128 key_schedule_step(const Blocks &x) {
    u128 substituted = crypto::sub_bytes(x.c);
    u32 high = word_of(substituted, 3), low = word_of(substituted, 1);
    return block_of(crypto::rotate_right(high, 8) ^ x.immediate, high,
                    crypto::rotate_right(low, 8) ^ x.immediate, low);
}

/* Each source has only the half that the immediate chose. */
u128 product_of_halves(const Blocks &x) {
    return crypto::carryless_product(u64(x.b | x.b >> 64), u64(x.c | x.c >> 64));
}

void multiply_carryless(const Decoded &decoded, Machine &machine) {
    auto half = [&](u64 choice) {
        return (decoded.immediate & choice) != 0 ? HIGH_HALF : LOW_HALF;
    };
    compute_blocks(decoded, machine, product_of_halves, {0, half(0x01), half(0x10)});
}

u128 sha1_rounds(const Blocks &x) {
    constexpr u32 constants[] = {0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6};
    constexpr u32 (*functions[])(u32, u32, u32) = {crypto::choice, crypto::parity, crypto::majority,
                                                   crypto::parity};
    unsigned stage = x.immediate & 3;
    std::array<u32, 5> state = {word_of(x.b, 3), word_of(x.b, 2), word_of(x.b, 1), word_of(x.b, 0)};
    for (unsigned i = 4; i-- > 0;) {
        crypto::sha1_round(state, functions[stage], word_of(x.c, i) + constants[stage]);
    }
    return block_of(state[0], state[1], state[2], state[3]);
}

u128 sha1_next_e(const Blocks &x) {
    return x.c + (u128{crypto::rotate_left(word_of(x.b, 3), 30)} << 96);
}

u128 sha1_first_message_step(const Blocks &x) {
    return x.b ^ (x.b << 64 | x.c >> 64);
}

u128 sha1_second_message_step(const Blocks &x) {
    u128 mixed = x.b ^ x.c << 32;
    auto rotated = [&](unsigned i) { return crypto::rotate_left(word_of(mixed, i), 1); };
    return block_of(rotated(3), rotated(2), rotated(1),
                    rotated(0) ^ crypto::rotate_left(rotated(3), 1));
}

/* The first source has c, d, g and h, and the second a, b, e and f. */
u128 sha256_rounds(const Blocks &x) {
    std::array<u32, 8> state = {word_of(x.b, 3), word_of(x.b, 2), word_of(x.a, 3), word_of(x.a, 2),
                                word_of(x.b, 1), word_of(x.b, 0), word_of(x.a, 1), word_of(x.a, 0)};
    crypto::sha256_round(state, word_of(x.c, 0));
    crypto::sha256_round(state, word_of(x.c, 1));
    return block_of(state[0], state[1], state[4], state[5]);
}

void two_sha256_rounds(const Decoded &decoded, Machine &machine) {
    compute_blocks(decoded, machine, sha256_rounds, {WHOLE, WHOLE, LOW_HALF});
}

u128 sha256_first_message_step(const Blocks &x) {
    u128 next = x.b >> 32 | x.c << 96;
    auto word = [&](unsigned i) {
        return word_of(x.b, i) + crypto::small_sigma0(word_of(next, i));
    };
    return block_of(word(3), word(2), word(1), word(0));
}

u128 sha256_second_message_step(const Blocks &x) {
    u32 w0 = word_of(x.b, 0) + crypto::small_sigma1(word_of(x.c, 2));
    u32 w1 = word_of(x.b, 1) + crypto::small_sigma1(word_of(x.c, 3));
    return block_of(word_of(x.b, 3) + crypto::small_sigma1(w1),
                    word_of(x.b, 2) + crypto::small_sigma1(w0), w1, w0);
}

Word product_in_field(const Elements &x) {
    return (x.b.unknown | x.c.unknown) == 0
               ? constant(crypto::field_product(u8(x.b.bits), u8(x.c.bits)))
               : anything(x.b.taint | x.c.taint);
}

/* Multiplies each byte of one lane by the matrix in the other, whose last byte is the first row. */
template <bool inverts> Word affine_map(const Elements &x) {
    Word lane;
    for (unsigned at = 0; at < 64; at += 8) {
        Word byte = field(x.b, at, 8);
        if (inverts) {
            byte = byte.unknown == 0 ? constant(crypto::field_inverse(u8(byte.bits)))
                                     : anything(byte.taint, 8);
        }
        for (unsigned row = 0; row < 8; row++) {
            Word terms = byte & field(x.c, 56 - 8 * row, 8);
            u64 sum = __builtin_parityll(terms.bits) ^ (x.immediate >> row & 1);
            deposit(lane, at + row, partly(sum, terms.unknown != 0, terms.taint));
        }
    }
    return lane;
}

} // namespace

Instruction::Rule cryptographic_rule(Decoded &decoded, std::string_view name) {
    Instruction::Rule found = find_rule(
        name, {
                  {"aesenc", rule<on_blocks<encryption_round<false>, WHOLE>>},
                  {"aesenclast", rule<on_blocks<encryption_round<true>, WHOLE>>},
                  {"aesdec", rule<on_blocks<decryption_round<false>, WHOLE>>},
                  {"aesdeclast", rule<on_blocks<decryption_round<true>, WHOLE>>},
                  {"aesimc", rule<on_blocks<decryption_key, 0>>},
                  {"aeskeygenassist", rule<on_blocks<key_schedule_step, 0, 0b1010>>},
                  {"pclmulqdq", rule<multiply_carryless>},
                  {"sha1rnds4", rule<on_blocks<sha1_rounds, WHOLE>>},
                  {"sha1nexte", rule<on_blocks<sha1_next_e, 0b1000>>},
                  {"sha1msg1", rule<on_blocks<sha1_first_message_step, WHOLE, HIGH_HALF>>},
                  {"sha1msg2", rule<on_blocks<sha1_second_message_step, WHOLE, 0b0111>>},
                  {"sha256rnds2", rule<two_sha256_rounds>},
                  {"sha256msg1", rule<on_blocks<sha256_first_message_step, WHOLE, 0b0001>>},
                  {"sha256msg2", rule<on_blocks<sha256_second_message_step, WHOLE, HIGH_HALF>>},
              });
    if (found != nullptr) {
        return found;
    }
    return find_elementwise_rule(
        decoded, name,
        {
            {"gf2p8mulb", Sources::Two, on_elements<product_in_field>},
            {"gf2p8affineqb", Sources::Two, on_lanes<affine_map<false>>, 1, false},
            {"gf2p8affineinvqb", Sources::Two, on_lanes<affine_map<true>>, 1, false},
        });
}

} // namespace x86
