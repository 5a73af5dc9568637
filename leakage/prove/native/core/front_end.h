/* All that the core knows of an architecture. */
#pragma once

#include "core/machine.h"
#include "core/request.h"

enum class Flow : u8 {
    Next,
    Branch, /* to `target` if the outcome is 1 */
    Jump,   /* to the address in the outcome, as for Call and Return */
    Call,
    Return,
    /* Longjmp's model: it returns to itself in each caller, until it reaches the saved frame. */
    Unwind,
    Halt, /* its rule always throws */
};

/* A service that an instruction requests from outside the program. An audit provides it, and does
 * not run the rule. */
enum class Service : u8 { None, SystemCall, ClientRequest, SetThreadPointer };

struct Routine;

/* A decoded instruction. A front end derives from this, and adds what its rules need. */
struct Instruction {
    using Rule = void (*)(const Instruction &, Machine &);

    Rule rule = nullptr;
    Flow flow = Flow::Next;
    u64 address = 0, end = 0;
    u64 target = 0; /* the target of a branch, or of a direct jump or call; else 0 */
    const char *mnemonic = nullptr; /* null if it is a model of a library function */
    Order order = Order::Ignored;   /* the front end sets Wanted if a comparison's order matters */
    Service service = Service::None;

    /* The slots that decide which memory the instruction accesses. A count or a mask comes last.
     * The front end fills each place that it does not need with a slot that is always zero. */
    std::array<u16, 3> steering{};

    /* The core fills in the remaining fields as it runs. */
    Taint touched = PUBLIC;
    bool entered = false;    /* it was reached by a call, a jump or either arm of a branch */
    bool is_met = false;     /* the scout has seen it run, if it is a branch */
    bool is_watched = false; /* the scout has seen a decision here */
    std::array<Trail, 2> taken_under{~Trail{0},
                                     ~Trail{0}}; /* the callers that last took each arm */
    Instruction *next = nullptr, *last_target = nullptr;
    Routine *as_function = nullptr, *as_loop = nullptr;
    bool has_outputs = false;
    std::vector<u16> outputs; /* the slots that it writes, once `learn_outputs` has found them */

    virtual ~Instruction() = default;
};

template <Cause cause> void halt(const Instruction &, Machine &) {
    throw Stop{cause};
}

/* The slots of the calling convention. */
struct Convention {
    unsigned stack_pointer, result;
    std::vector<unsigned> modes; /* control bits, as of floating point, that a function must keep */
    std::vector<unsigned> arguments, preserved;
    u64 stack_alignment;
    u64 spill_bytes = 0; /* above the return address, which the callee may write */
    unsigned address_width = 47;
};

class FrontEnd {
  public:
    virtual ~FrontEnd() = default;

    virtual const Convention &convention() const = 0;

    /* Decodes one instruction. It never fails: unknown bytes become an instruction that halts. */
    virtual std::unique_ptr<Instruction> decode(u64 address, const u8 *bytes, u64 size) const = 0;

    /* Sets all registers but the stack pointer to what a function may expect on entry. */
    virtual void reset(Machine &machine) const = 0;

    /* Forgets the registers that a function need not preserve. */
    virtual void clobber(Machine &machine) const = 0;

    /* Says whether memcpy or memcmp may leave something of its data in a slot that it clobbers. */
    virtual bool is_used_for_copying(unsigned slot) const = 0;

    /* Returns the name of the register that the slot belongs to. */
    virtual std::string name_of(unsigned slot) const = 0;

    /* `enter` does what a call instruction does, apart from jumping. `leave` does what a return
     * instruction does, and sets the outcome to the return address. */
    virtual void enter(Machine &machine, u64 return_address) const = 0;
    virtual void leave(Machine &machine) const = 0;

    /* Sets the thread pointer for the instructions that are decoded from now on. */
    virtual void set_thread_pointer(u64 address) = 0;
};

/* Defined by the one front end that a program is linked with. */
std::unique_ptr<FrontEnd> make_front_end(const Request &request);
