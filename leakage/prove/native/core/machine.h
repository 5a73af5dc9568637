/* The state that instructions act on, and the leakage model, which says what an observer sees. */
#pragma once

#include "core/placement.h"
#include "core/residue.h"

#include <array>
#include <functional>
#include <set>

/* A front end lays its registers out as words. A vector takes several, and a flag one. */
constexpr unsigned SLOTS = 291;
using Registers = std::array<Word, SLOTS>;

/* How deeply recordings of summaries can be nested. Each level has an echo for each slot. */
constexpr unsigned ECHO_LEVELS = 48;

/* One more level is for trying out an instruction. The echoes after those are tags. */
constexpr unsigned FIRST_TAG = 1 + (ECHO_LEVELS + 1) * SLOTS, ECHOES = 1 << 16;

class Listener {
  public:
    virtual ~Listener() = default;

    /* Is called just before the current instruction computes with a tagged value. */
    [[gnu::cold]] virtual void hear() = 0;
};

class Machine {
  public:
    Machine(const Image &image, unsigned stack_pointer_slot);

    Report report;
    Memory memory;
    Placement placement;
    Registers registers;
    const unsigned stack_pointer;

    /* A routine that has been called and has not returned. */
    struct Call {
        Trail trail;
        Journal::Mark epoch;
        Word entry_stack;
        /* Counts changes to its realigned stacks and labels: see Explorer::run_loop. */
        u64 frame_changes;
        std::set<Base> labels{};
    };
    std::vector<Call> calls;

    /* The labels, by the instruction that gives them and its `which`. See labels.h. */
    struct Label {
        Base number;
        u64 times_given = 0;
    };
    std::map<std::pair<Trail, unsigned>, Label> labels;

    u64 address = 0;          /* of the current instruction */
    Taint touched = PUBLIC;   /* the taints of all that this instruction has read */
    Word outcome;             /* this instruction's jump target, or the condition that it tested */
    bool is_loading = false;  /* constructors are running, and no secret exists yet */
    bool is_doubtful = false; /* see Doubt */
    std::array<bool, ECHOES> echo_used{};
    std::array<Echo, ECHOES> tags{}; /* maps an echo to its value's tag, or to 0 */
    Listener *listener = nullptr;

    /* If set, this is called before each write at a known address. */
    std::function<void(u64 address, unsigned size)> on_store;

    /* These are used only in a proof of erasure. See remains.h. */
    bool keeps_remains = false;
    std::array<bool, ECHOES> echo_given_up{};
    std::array<Origin, SLOTS> register_writers{}; /* only if Writers::tracks_all is set */
    Residue residue{*this};

    /* In an audit, a machine follows one path through a whole process at its real addresses. It
     * forgets nothing that lies below the stack, and can look up the public values that it lacks.
     */
    bool is_audit = false;

    /* An audit has a second, concrete machine, which computes with the real values. Its memory is
     * the auditor's own. */
    bool is_concrete = false;

    /* While an audit has set `held_back`, a store to an unknown address is noted there and not
     * made. */
    struct HeldBack {
        bool has_store = false;
        Taint stored = PUBLIC;
    };
    std::optional<HeldBack> held_back;

    /* If set, a load whose address has no narrow bounds is assumed to find a secret, and memory is
     * not searched. */
    bool skips_searches = false;

    /* If set, a load at a secret index is assumed to find only what was written to its own
     * object. */
    bool confines_loads = false;

    /* The mappings with the C library's code, and the address of the model that ran last. */
    std::set<const Image::Mapping *> library_code;
    u64 model_address = 0;

    /* Returns the secrets that have decided a branch so far, or none unless remains are kept. */
    HOT Taint path_secrets() const {
        return keeps_remains ? report.branched : PUBLIC;
    }

    /* Adds those secrets to the taint of a value that has unknown bits. */
    HOT Word with_path_secrets(Word value) const {
        value.taint |= value.unknown != 0 ? path_secrets() : PUBLIC;
        return value;
    }

    /* Notes that the current instruction computes with a value, and returns it without its echo and
     * label. Only a plain move may read a value without calling this. */
    HOT Word use(const Word &value) {
        return unlabelled(use_as_term(value));
    }

    /* Does the same but keeps the label, for Placement's sums, differences and comparisons. */
    HOT Word use_as_term(const Word &value) {
        notice(value.echo);
        Taint taint = whole_taint(value.taint);
        touched |= taint;
        if (__builtin_expect((taint & DOUBTFUL) != 0, 0)) {
            taint |= path_secrets(); /* it may be mixed with a value that they chose */
        }
        return {value.bits, value.unknown, value.base, 0, taint};
    }
    HOT Word get(unsigned slot) {
        return use(registers[slot]);
    }

    /* These three access 1 to 8 bytes. `fetch` is the load for a plain move: it does not call
     * `use`. */
    HOT Word fetch(const Word &at, unsigned size) {
        if (size == 8 && is_whole_cell(at, false)) {
            const Content &content = memory.journal.read(memory.cell(at.base, i64(at.bits)));
            bool is_mixed = path_secrets() != PUBLIC && is_partly_uninitialised(content);
            return is_mixed ? with_path_secrets(to_word(content)) : to_word(content);
        }
        return fetch_slowly(at, size);
    }
    HOT Word load(const Word &at, unsigned size) {
        return use(fetch(at, size));
    }
    void store(const Word &at, unsigned size, const Word &value) {
        if (size == 8 && !on_store && is_whole_cell(at, true)) {
            memory.journal.write(memory.cell(at.base, i64(at.bits)),
                                 signed_here(to_content(value)));
        } else {
            store_words(at, size, &value);
        }
    }

    /* These two make one access of any size, to or from as many words as it fills. */
    void load_words(const Word &at, u64 size, Word *words);
    void store_words(const Word &at, u64 size, const Word *words);

    /* Copies as memmove does. Returns the taints that the bytes would leave in registers on the
     * way. */
    Taint copy(const Word &to, const Word &from, u64 size);

    /* Shows the observer an address without accessing it. */
    void observe_address(const Word &at, u64 size);

    /* Shows the observer a value with that taint. A secret makes a site. If the model cannot tell
     * whether the value is secret, this throws Stop. */
    void observe(Kind kind, Taint taint);

    /* Observes a value that must be known for the path to go on, and returns it. Throws Stop with
     * the cause `otherwise` if it is not known. */
    u64 require_constant(Kind kind, const Word &value, Cause otherwise);

    /* Returns an answer of the CPU about itself, such as that of cpuid. The `varying` bits differ
     * between cores or models, so they are unknown, or zero in an audit. */
    Word identity(u64 bits, u64 varying) const {
        return is_audit ? constant(bits & ~varying) : partly(bits, varying, PUBLIC);
    }

    /* Ends the path at an invalid access. That is also a site, unless the path may never run. */
    [[noreturn]] void fault(Kind kind);

    Trail trail() const {
        return calls.empty() ? OUTERMOST : calls.back().trail;
    }
    Trail here() {
        return address == 0 ? trail() : report.extend(trail(), address);
    }

    /* Returns the address to blame for a write: that of the current instruction, or that of the
     * call if a model is running. */
    u64 writer_address() const {
        return address == model_address ? report.innermost(trail()) : address;
    }
    Writer writer() {
        return memory.writers.number(writer_address());
    }

  private:
    /* Returns the content with the current instruction as its writer. */
    HOT Content signed_here(Content content) {
        if (keeps_remains) {
            bool is_zero = (content.bits | content.unknown | content.base) == 0;
            content.writer = is_zero ? NO_WRITER : writer();
        }
        return content;
    }
    HOT void notice(Echo echo) {
        echo_used[echo] = true;
        if (__builtin_expect(listener != nullptr, 0) && tags[echo] != 0) {
            listener->hear();
        }
    }
    HOT bool is_whole_cell(const Word &at, bool writing) {
        return (at.unknown | (at.bits & 7) | is_concrete) == 0 &&
               memory.holds(at.base, i64(at.bits), 8, writing);
    }
    Word fetch_slowly(const Word &at, unsigned size);
    std::optional<Word> pointer_somewhere(const Word &at);
    Content read(Base base, i64 offset, unsigned size);
    void write(Base base, i64 offset, unsigned size, const Content &content);
    void notice_echoes(Base base, i64 offset, unsigned size);
    bool holds_all(const Word &at, u64 size, bool writing);
    bool in_stack(const Word &at);
    bool is_collected(const Word &at);
    bool is_secret_array(Base base);
    Taint secrets_in(Base base);
    Taint load_somewhere(const Word &at, u64 size);
    void store_somewhere(const Word &at, u64 size, Taint taint);
    void load_outside(const Word &at, u64 size, Word *words);
    [[noreturn]] void refuse_access(const Word &at);
};

/* While a Doubt exists, the machine may be following a path that no real run takes. */
class Doubt {
  public:
    explicit Doubt(Machine &machine, bool applies = true)
        : machine_(machine),
          before_(std::exchange(machine.is_doubtful, machine.is_doubtful || applies)) {}
    ~Doubt() {
        machine_.is_doubtful = before_;
    }

  private:
    Machine &machine_;
    bool before_;
};
