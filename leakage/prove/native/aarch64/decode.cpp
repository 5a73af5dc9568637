/* Decodes an instruction and chooses its rule. An instruction that matches no form has no rule. */
#include "aarch64/elements.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace aarch64 {
namespace {

/* Four rotations of x12 by 128 bits in all, which start each of Valgrind's client requests. */
constexpr u32 CLIENT_REQUEST[] = {0x93CC0D8C, 0x93CC358C, 0x93CCCD8C, 0x93CCF58C};

/* `orr x10, x10, x10` follows them in a request to the tool. */
constexpr u32 TO_THE_TOOL = 0xAA0A014A;

void take_usual_fields(Decoded &it) {
    auto general = [&](unsigned low) {
        unsigned number = it.bits(low + 4, low);
        return number == 31 ? unsigned{ZERO} : number;
    };
    it.d = general(0);
    it.n = general(5);
    it.a = general(10);
    it.m = general(16);
    it.width = it.extended_from = it.has(31) ? 64 : 32;
    if (it.has(27) && !it.has(25)) { /* a load or a store, whose base is n unless it is a literal */
        it.steering[0] = u16(it.bits(29, 27) == 3 ? unsigned{ZERO} : or_sp(it.n));
    }
}

/* Returns the forms that an instruction with that top byte may have, in their order. */
const std::vector<const Form *> &forms_starting_with(u32 top) {
    static std::array<std::vector<const Form *>, 256> found;
    if (found[top].empty()) {
        for (const Form &form : all_forms()) {
            if ((top & form.fixed >> 24) == form.value >> 24) {
                found[top].push_back(&form);
            }
        }
    }
    return found[top];
}

void find_rule(Decoded &it) {
    take_usual_fields(it);
    for (const Form *form : forms_starting_with(it.code >> 24)) {
        if (std::string_view name = form->name_of(it.code); !name.empty()) {
            it.name = name;
            it.mnemonic = name.data();
            it.operation = form->operation;
            it.rule = form->prepare(it);
            it.rule = it.rule == rule<elementwise> ? quick_rule(it) : it.rule;
            return;
        }
    }
}

/* Says whether the next instruction with a condition, among the next few, tests more than equality.
 * Those instructions are b.cond, the conditional comparisons and the conditional selects. */
bool asks_for_order(const u8 *bytes, u64 size) {
    constexpr u64 LOOKED_AT_BYTES = 32;
    for (u64 offset = 0; offset + 4 <= std::min(size, LOOKED_AT_BYTES); offset += 4) {
        u32 code = 0;
        std::memcpy(&code, bytes + offset, 4);
        bool branches = code >> 24 == 0x54;
        if (branches || (code & 0x3FE00000) == 0x3A400000 || (code & 0x3FE00000) == 0x1A800000) {
            return ((branches ? code : code >> 12) & 15) > 1;
        }
    }
    return false;
}

} // namespace

Form::Form(const char *pattern, const char *listed, Prepare prepare, Operation operation)
    : prepare(prepare), operation(operation) {
    int position = 32;
    for (char letter : std::string_view(pattern)) {
        u32 here = letter != ' ' && --position >= 0 ? u32{1} << position : 0;
        fixed |= letter == '0' || letter == '1' ? here : 0;
        value |= letter == '1' ? here : 0;
        naming |= letter == '?' ? here : 0;
        upper |= letter == '2' ? here : 0;
        scalar |= letter == 'x' ? here : 0;
    }
    for (std::string_view rest = listed; !rest.empty();) {
        std::string_view name = rest.substr(0, rest.find(' '));
        rest.remove_prefix(std::min(name.size() + 1, rest.size()));
        names.emplace_back(name == "-" ? "" : name);
        if (upper != 0) {
            names.push_back(name == "-" ? "" : names.back() + "2");
        }
    }
    if (position != 0 || names.size() != 1U << __builtin_popcount(naming | upper)) {
        throw std::logic_error(std::string("The pattern for ") + listed + " is malformed.");
    }
}

std::string_view Form::name_of(u32 code) const {
    if ((code & fixed) != value || (code & scalar & ~code >> 2) != 0) {
        return {};
    }
    unsigned index = (code & upper) != 0 ? 1 : 0, weight = upper != 0 ? 2 : 1;
    for (u32 left = naming; left != 0; left &= left - 1, weight *= 2) {
        index += (code & left & (0 - left)) != 0 ? weight : 0;
    }
    return names[index];
}

const Forms &all_forms() {
    static const Forms forms = [] {
        Forms all;
        for (auto some : {arithmetic_forms, bits_forms, transfer_forms, control_forms, system_forms,
                          atomic_forms, structure_forms, neon_forms, saturating_forms,
                          shuffle_forms, floating_forms, cryptography_forms}) {
            for (Form &form : some()) {
                all.push_back(std::move(form));
            }
        }
        return all;
    }();
    return forms;
}

std::unique_ptr<Instruction> FrontEnd::decode(u64 address, const u8 *bytes, u64 size) const {
    auto it = std::make_unique<Decoded>();
    it->address = it->end = address;
    it->cpu = &cpu_;
    it->steering.fill(ZERO);
    u32 codes[std::size(CLIENT_REQUEST) + 1] = {};
    if (size >= 4 && address % 4 == 0) {
        std::memcpy(codes, bytes, std::min<u64>(size, sizeof codes));
        it->code = codes[0];
        it->next_code = codes[1];
        if (std::memcmp(codes, CLIENT_REQUEST, sizeof CLIENT_REQUEST) == 0) {
            it->end += sizeof CLIENT_REQUEST;
            it->service = codes[std::size(CLIENT_REQUEST)] == TO_THE_TOOL ? Service::ClientRequest
                                                                          : Service::None;
            it->rule = [](const Instruction &, Machine &) {};
        } else {
            it->end += 4;
            find_rule(*it);
            if ((it->name == "subs" || it->name == "ccmp") && asks_for_order(bytes + 4, size - 4)) {
                it->order = Order::Wanted;
            }
        }
    }
    if (it->rule == nullptr) {
        it->rule = halt<Cause::UnknownInstruction>;
        it->flow = Flow::Halt;
    }
    return it;
}

} // namespace aarch64
