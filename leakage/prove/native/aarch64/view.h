/* A view of the machine, for a rule that has checked what kind of values its operands hold.
 *
 * A rule that allows for pointers keeps its Words in memory, which makes it several times slower.
 * So the commonest rules are also compiled for plain numbers, and for an audit's concrete machine.
 * The view tells the compiler which case it is, so that it drops the code for the others. */
#pragma once

#include "core/labels.h"
#include "core/real_memory.h"

namespace aarch64 {

enum class Inputs : u8 {
    Concrete, /* constants in an audit's concrete machine, which does not record reads */
    Constants,
    Numbers, /* without labels */
    Any,
};

class View {
  public:
    HOT View(Machine &machine, Inputs inputs = Inputs::Any)
        : placement(machine.placement), registers(machine.registers), outcome(machine.outcome),
          machine_(machine), inputs_(inputs) {}

    HOT Machine &whole() const {
        return machine_;
    }
    HOT operator Machine &() const {
        return machine_;
    }

    HOT bool is_concrete() const {
        return inputs_ == Inputs::Concrete;
    }

    /* These two are like Machine's, but may be used only for the operands that were checked. */

    HOT Word use_as_term(const Word &operand) const {
        if (inputs_ == Inputs::Concrete) {
            return constant(operand.bits);
        }
        if (inputs_ == Inputs::Constants) {
            return constant(machine_.use_as_term({operand.bits, 0, ABSOLUTE, operand.echo}).bits);
        }
        Word value = machine_.use_as_term(operand);
        value.base = inputs_ == Inputs::Numbers ? ABSOLUTE : value.base;
        return value;
    }
    HOT Word get(unsigned slot) const {
        return unlabelled(use_as_term(registers[slot]));
    }

    /* A flag is never a pointer, and its label does not change its bits. */
    HOT Word flag(unsigned slot) const {
        const Word &value = registers[slot];
        return inputs_ == Inputs::Concrete ? partly(value.bits, value.unknown, value.taint)
                                           : based(machine_.use_as_term(value), ABSOLUTE);
    }

    template <typename... Slots> HOT bool flags_say_at_most(Slots... slots) const {
        return inputs_ != Inputs::Concrete && say_at_most(machine_, slots...);
    }

    /* The first three access 1, 2, 4 or 8 bytes, and the last two 16. */

    HOT Word fetch(const Word &at, unsigned size) const {
        return inputs_ == Inputs::Concrete ? constant(load_real(at.bits, size))
                                           : machine_.fetch(Word(at), size);
    }
    HOT Word load(const Word &at, unsigned size) const {
        return inputs_ == Inputs::Concrete ? fetch(at, size) : machine_.use(fetch(at, size));
    }
    HOT void store(const Word &at, unsigned size, const Word &value) const {
        if (inputs_ == Inputs::Concrete) {
            store_real(at.bits, size, value);
        } else {
            machine_.store(Word(at), size, Word(value));
        }
    }
    HOT void load_vector(const Word &at, Word *lanes) const {
        if (inputs_ == Inputs::Concrete) {
            lanes[0] = constant(load_real(at.bits, 8));
            lanes[1] = constant(load_real(at.bits + 8, 8));
        } else {
            machine_.load_words(Word(at), 16, lanes);
        }
    }
    HOT void store_vector(const Word &at, const Word *lanes) const {
        if (inputs_ == Inputs::Concrete) {
            store_real(at.bits, 8, lanes[0]);
            store_real(at.bits + 8, 8, lanes[1]);
        } else {
            machine_.store_words(Word(at), 16, lanes);
        }
    }

    Placement &placement;
    Registers &registers;
    Word &outcome;

  private:
    Machine &machine_;
    Inputs inputs_;
};

} // namespace aarch64
