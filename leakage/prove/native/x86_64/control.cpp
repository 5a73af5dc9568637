/* Jumps, calls, hints, and questions to the processor. */
#include "core/kernel.h"
#include "x86_64/decoded.h"

namespace x86 {
namespace {

void nothing(const Decoded &, Machine &) {}

void branch(const Decoded &decoded, Machine &machine) {
    machine.outcome = condition_holds(machine, decoded.condition);
}

void branch_if_rcx_is_zero(const Decoded &, Machine &machine) {
    machine.outcome = is_zero(machine.placement.number(machine.get(RCX)));
}

/* loop, loope and loopne, which the opcode's low bits tell apart. */
void count_down(const Decoded &decoded, Machine &machine) {
    constexpr u8 WHILE_EQUAL = 1, ALWAYS = 2;
    Word left = machine.placement.subtract(machine.get(RCX), constant(1));
    Word may_go_on = decoded.condition == ALWAYS        ? constant(1)
                     : decoded.condition == WHILE_EQUAL ? machine.get(ZF)
                                                        : !machine.get(ZF);
    machine.registers[RCX] = left;
    machine.outcome = may_go_on & !is_zero(machine.placement.number(left));
}

void jump(const Decoded &decoded, Machine &machine) {
    machine.outcome = read(decoded, machine, decoded.operands[0]);
}

void call(const Decoded &decoded, Machine &machine) {
    jump(decoded, machine);
    push(machine, constant(decoded.end));
}

void return_(const Decoded &, Machine &machine) {
    machine.outcome = machine.use(pop(machine));
}

void system_call(const Decoded &, Machine &machine) {
    constexpr u64 FUTEX = 202;
    if (!machine.get(RAX).is(FUTEX)) {
        throw Stop{Cause::SystemCall};
    }
    machine.registers[RAX] =
        call_futex(machine, machine.get(RDI), machine.get(RSI), machine.get(RDX));
    machine.registers[RCX] = machine.registers[R11] = anything(UNINITIALISED);
}

/* A prefetch or a flush moves no data, and cannot fault. */
void touch_line(const Decoded &decoded, Machine &machine) {
    machine.observe_address(address_of(decoded, machine), 1);
}

u32 question(Machine &machine, Slot slot) {
    Word value = truncate(machine.placement.number(machine.get(slot)), 32);
    return u32(machine.require_constant(Kind::Branch, value, Cause::UnmodelledValue));
}

/* Returns the bits of eax, ebx, ecx and edx that differ from one core to another. */
std::array<u32, 4> core_identity(u32 leaf) {
    switch (leaf) {
    case 1: /* the APIC's number */
        return {0, 0xFF000000, 0, 0};
    case 0xB:
    case 0x1F: /* the x2APIC's number */
        return {0, 0, 0, ~0U};
    case 0x1A: /* the kind of core */
        return {~0U, 0, 0, 0};
    case 0x8000001E: /* the numbers of the x2APIC, the core and the node */
        return {~0U, 0xFF, 0xFF, 0};
    case 0x80000026: /* the kind of core, and the x2APIC's number */
        return {0, 0xFFFF0000, 0, ~0U};
    default:
        return {};
    }
}

void cpuid(const Decoded &decoded, Machine &machine) {
    u32 leaf = question(machine, RAX);
    /* Callers leave ecx unset for the leaves that ignore it. */
    bool ignores_subleaf = leaf <= 3 || (leaf >= 0x80000000 && leaf <= 0x80000008);
    std::array<u32, 4> answer =
        decoded.cpu->cpuid(leaf, ignores_subleaf ? 0 : question(machine, RCX));
    std::array<u32, 4> unknown = core_identity(leaf);
    const Slot slots[] = {RAX, RBX, RCX, RDX};
    for (unsigned i = 0; i < answer.size(); i++) {
        machine.registers[slots[i]] = machine.identity(answer[i], unknown[i]);
    }
}

void xgetbv(const Decoded &decoded, Machine &machine) {
    if (question(machine, RCX) != 0) {
        throw Stop{Cause::UnknownInstruction};
    }
    machine.registers[RAX] = constant(u32(decoded.cpu->enabled_state()));
    machine.registers[RDX] = constant(decoded.cpu->enabled_state() >> 32);
}

/* The time and the core's number are public but not known. Each operand gets 32 such bits. */
void read_counters(const Decoded &decoded, Machine &machine) {
    for (unsigned i = 0; i < decoded.count; i++) {
        machine.registers[decoded.operands[i].slot] = function_of(PUBLIC, 32);
    }
}

/* rdrand and rdseed, whose carry says whether they had a number. */
void draw_random(const Decoded &decoded, Machine &machine) {
    write(decoded, machine, decoded.operands[0], function_of(PUBLIC));
    machine.registers[CF] = function_of(PUBLIC, 1);
    for (Slot flag : {PF, ZF, SF, OF}) {
        machine.registers[flag] = constant(0);
    }
}

/* No transaction is ever open, since xbegin has no rule. */
void test_for_transaction(const Decoded &, Machine &machine) {
    for (Slot flag : {CF, PF, ZF, SF, OF}) {
        machine.registers[flag] = constant(flag == ZF);
    }
}

/* Without a shadow stack, rdssp does nothing and incssp is invalid. */
constexpr std::string_view NO_EFFECT =
    "nop endbr32 endbr64 pause lfence mfence sfence rdsspd rdsspq";
constexpr std::string_view TRAPS = "ud0 ud1 ud2 int3 incsspd incsspq";

} // namespace

Instruction::Rule control_rule(Decoded &decoded, std::string_view name) {
    if (is_among(name, "jcc jrcxz loop loope loopne jmp call")) {
        decoded.flow = name == "jmp" ? Flow::Jump : name == "call" ? Flow::Call : Flow::Branch;
        decoded.target = decoded.has_immediate ? decoded.immediate : 0;
    } else if (name == "ret") {
        decoded.flow = Flow::Return;
    } else if (name == "syscall") {
        decoded.service = Service::SystemCall;
    } else if (is_among(name, TRAPS)) {
        decoded.flow = Flow::Halt;
    }
    if (name == "ret" && decoded.has_immediate) {
        return nullptr;
    }
    return find_rule(name, {
                               {NO_EFFECT, rule<nothing>},
                               {"jcc", rule<branch>},
                               {"jrcxz", rule<branch_if_rcx_is_zero>},
                               {"loop loope loopne", rule<count_down>},
                               {"jmp", rule<jump>},
                               {"call", rule<call>},
                               {"ret", rule<return_>},
                               {"syscall", rule<system_call>},
                               {TRAPS, halt<Cause::Trap>},
                               {"prefetch prefetchw prefetchnta prefetcht0 prefetcht1 prefetcht2",
                                rule<touch_line>},
                               {"clflush clflushopt clwb", rule<touch_line>},
                               {"cpuid", rule<cpuid>},
                               {"xgetbv", rule<xgetbv>},
                               {"rdtsc rdtscp rdpid", rule<read_counters>},
                               {"rdrand rdseed", rule<draw_random>},
                               {"xtest", rule<test_for_transaction>},
                           });
}

} // namespace x86
