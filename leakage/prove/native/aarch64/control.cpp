/* Branches, calls and returns. */
#include "aarch64/decoded.h"
#include "core/kernel.h"
#include "core/stack.h"

namespace aarch64 {
namespace {

/* Where pointer authentication puts a signature. Bit 55 says which half of memory is meant. */
constexpr u64 SIGNATURE_BITS = u64{0xFF7F} << 48;

void branch_on_flags(const Decoded &it, View machine) {
    machine.outcome = condition_holds(machine, it.bits(3, 0));
}

void branch_on_zero(const Decoded &it, View machine) {
    machine.outcome = is_null(machine, read(machine, it.d, it.width)) ^ constant(it.has(24));
}

void branch_on_bit(const Decoded &it, View machine) {
    unsigned position = it.bits(31, 31) << 5 | it.bits(23, 19);
    Word value = inspected(machine, machine.get(it.d), u64{1} << position);
    machine.outcome = bit(value, position) ^ constant(!it.has(24));
}

/* Prepares a branch whose distance is in the field from bit `high` down to bit 5. */
template <Form::Prepare prepare, unsigned high> Rule branch(Decoded &it) {
    it.flow = Flow::Branch;
    it.target = it.address + 4 * it.signed_bits(high, 5);
    return prepare(it);
}

void jump(const Decoded &it, Machine &machine) {
    machine.outcome = flexible_operand(it, machine);
    if (it.flow == Flow::Call) {
        /* This may throw Split, so it must happen now: a modelled function cannot be run twice. */
        require_known_stack(machine);
        machine.registers[LR] = constant(it.end);
    }
}

Rule direct_jump(Decoded &it) {
    it.flow = it.has(31) ? Flow::Call : Flow::Jump;
    it.target = it.address + 4 * it.signed_bits(25, 0);
    take_immediate(it, it.target);
    return rule<jump>;
}

Rule indirect_jump(Decoded &it) {
    it.flow = it.has(22) ? Flow::Return : it.has(21) ? Flow::Call : Flow::Jump;
    it.m = it.n;
    return rule<jump>;
}

/* An audit's processor has no pointer authentication. */
Word with_signature(const Machine &machine, u64 address) {
    return partly(address, machine.is_audit ? 0 : SIGNATURE_BITS, NOT_COMPUTED);
}

/* Returns the link register's address, and stops unless that is known and signed as expected. */
u64 known_link(Machine &machine, bool is_signed) {
    Word link = machine.get(LR);
    u64 address = link.bits & low_mask(48);
    if (!alike(link, is_signed ? with_signature(machine, address) : constant(address))) {
        throw Stop{Cause::UnknownTarget};
    }
    return address;
}

/* A signature depends on the address, the stack pointer and a key. It is 0 on an older CPU. */
void sign_link(const Decoded &, Machine &machine) {
    machine.observe(Kind::Allocation, machine.get(SP).taint);
    machine.registers[LR] = with_signature(machine, known_link(machine, false));
}

void authenticate_link(const Decoded &, Machine &machine) {
    machine.registers[LR] = constant(known_link(machine, true));
}

void strip_link(const Decoded &, Machine &machine) {
    machine.registers[LR] = constant(known_link(machine, !machine.get(LR).is_constant()));
}

/* An unwinder uses these. Without pointer authentication they do nothing. */
void sign_or_authenticate_x17(const Decoded &, Machine &machine) {
    require_audit(machine);
}

void return_signed(const Decoded &, Machine &machine) {
    machine.outcome = constant(known_link(machine, true));
}

Rule signed_return(Decoded &it) {
    it.flow = Flow::Return;
    return rule<return_signed>;
}

void system_call(const Decoded &, Machine &machine) {
    constexpr u64 FUTEX = 98;
    if (!machine.get(8).is(FUTEX)) {
        throw Stop{Cause::SystemCall};
    }
    machine.registers[X0] = call_futex(machine, machine.get(X0), machine.get(1), machine.get(2));
    machine.registers[EXCLUSIVE] = constant(0);
}

Rule supervisor_call(Decoded &it) {
    it.service = Service::SystemCall;
    return rule<system_call>;
}

Rule breakpoint(Decoded &it) {
    it.flow = Flow::Halt;
    return halt<Cause::Trap>;
}

} // namespace

Forms control_forms() {
    return {
        {"? 00101 iiiiiiiiiiiiiiiiiiiiiiiiii", "b bl", direct_jump},
        {"01010100 iiiiiiiiiiiiiiiiiii 0 ????",
         "b.eq b.ne b.cs b.cc b.mi b.pl b.vs b.vc b.hi b.ls b.ge b.lt b.gt b.le b.al b.nv",
         branch<of_flags<branch_on_flags>, 23>},
        {"w 011010 ? iiiiiiiiiiiiiiiiiii ddddd", "cbz cbnz", branch<of_d<branch_on_zero>, 23>},
        {"b 011011 ? bbbbb iiiiiiiiiiiiii ddddd", "tbz tbnz", branch<of_d<branch_on_bit>, 18>},
        {"1101011 00?? 11111 000000 nnnnn 00000", "br blr ret -", indirect_jump},
        {"1101011 0010 11111 00001? 11111 11111", "retaa retab", signed_return},
        {"11010101 00000011 0010 0011 0?1 11111", "paciasp pacibsp", plain<sign_link>},
        {"11010101 00000011 0010 0011 1?1 11111", "autiasp autibsp", plain<authenticate_link>},
        {"11010101 00000011 0010 0001 ??0 11111", "pacia1716 pacib1716 autia1716 autib1716",
         plain<sign_or_authenticate_x17>},
        {"11010101 00000011 0010 0000 111 11111", "xpaclri", plain<strip_link>},
        {"11010100 000 iiiiiiiiiiiiiiii 00001", "svc", supervisor_call},
        {"11010100 001 iiiiiiiiiiiiiiii 00000", "brk", breakpoint},
    };
}

} // namespace aarch64
