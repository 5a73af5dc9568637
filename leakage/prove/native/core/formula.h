/* Records how known values follow from the size, the exponent's length and a fixed base.
 *
 * A step is one execution of an instruction that read such a value, together with its other inputs.
 * Running the instruction's rule again on other inputs gives its outputs for another size, length
 * or base. So no instruction needs a second description, and all arithmetic, selection and lookup
 * can be followed. A load that then goes to another address finds what lay there at the time of its
 * step. */
#pragma once

#include "core/front_end.h"
#include "core/history.h"

#include <unordered_map>

/* What an instruction decided: a condition, the target of a jump, or one of these. */
using Arm = u64;
constexpr Arm NO_ARM = ALL;
constexpr Arm HIDES_SECRET = ALL - 1; /* it read a secret, and no output depends on that */
/* It read a secret, and an output depends on that. */
constexpr Arm PASSES_SECRET = ALL - 2;

/* For another number, the decision depends on a load that finds a secret, or an unknown value. */
constexpr Arm FINDS_SECRET = ALL - 3, FINDS_UNKNOWN = ALL - 4;

constexpr unsigned NO_STEP = ~0U;

struct Step {
    /* An input or output. It is in `cell`, or in the register `slot` if that is null. */
    struct Value {
        Cell *cell;
        unsigned slot;
        Content content;
        /* For an input: the step that made it, and which output. */
        unsigned source = NO_STEP, output = 0;
    };

    const Instruction *instruction = nullptr; /* null if it is a number on an axis */
    std::vector<Value> inputs, outputs;
    Arm arm = NO_ARM;

    /* Its number on each axis, or 0 if it does not depend on that axis. */
    std::array<u64, AXES> at{};
    u64 formula = 0;               /* a hash of how it is computed, without those numbers */
    unsigned from_table = NO_STEP; /* the shortest chain of steps from a constant in static data */
    unsigned depth = 0;            /* the longest chain of steps that leads to it */
    unsigned time = 0;             /* in the History, if it may load from a traced address */

    bool varies() const {
        return at != decltype(at){};
    }
};

/* A step's arms along an axis. Each holds from its position in the axis up to the next one's. */
struct Arms {
    std::vector<std::pair<std::size_t, Arm>> changes;
    /* They depend on a writable table, which another proof may fill differently. */
    bool hang_on_table = false;
};

u64 mix(u64 hash, u64 number);

class Formulas {
  public:
    /* The first step stands for all constants in static data. */
    Formulas(Machine &machine, bool has_fixed_operand)
        : machine_(machine), has_fixed_operand_(has_fixed_operand), history_(machine), steps_(1) {}

    const Step &operator[](unsigned index) const {
        return steps_[index];
    }

    /* Finds the steps that made a step's inputs, and from them its formula, depth and axes. */
    void link(Step &step);

    /* These two return the step's number, or NO_STEP once the tags are used up. */
    unsigned add_number(Axis axis, u64 number);
    unsigned add(Step step);

    /* Returns what the instruction would do now, and leaves the machine as it is. */
    std::optional<Step> try_out(const Instruction &instruction);

    /* Returns the arms of the wanted steps for each number. The machine cannot be used for a proof
     * afterwards. */
    std::map<unsigned, Arms> evaluate(Axis axis, const std::vector<u64> &numbers,
                                      const std::vector<unsigned> &wanted);

    bool is_full() const {
        return FIRST_TAG + steps_.size() == ECHOES || history_.is_full();
    }

  private:
    class Walk;

    Arm run(const Instruction &instruction);
    void link(Step::Value &input);
    bool may_look_up(const Step &step) const;
    bool reads_limb(const Step &step) const;
    unsigned keep(Step step, u64 identity);

    Machine &machine_;
    const bool has_fixed_operand_;
    History history_;
    std::vector<Step> steps_;
    std::unordered_map<u64, unsigned> by_identity_;
};
