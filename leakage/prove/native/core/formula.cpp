#include "core/formula.h"

#include "core/summary.h"

#include <algorithm>
#include <queue>

namespace {

constexpr std::size_t MAX_OUTPUTS = 32; /* more are written only by filling or copying an array */
constexpr std::size_t MAX_CELLS_OF_A_LOAD = 32;

/* A limb looks random if its bytes differ from their neighbours in at least this many bits. A truly
 * random one has about 32. */
constexpr int MIN_CHANGES_IN_NOISE = 18;

/* A longer chain of steps from the base is the exponentiation itself, and not a test of the base's
 * value. */
constexpr unsigned MAX_DEPTH_FROM_BASE = 8;

constexpr u64 WITHIN_BLOCK = 63; /* the bits in which the numbers of a block differ */

constexpr Content LOST = {0, ALL, UNMODELLED *EACH_BYTE, ABSOLUTE, 0};

bool holds_secret(const Content &content) {
    return (any_taint(content.taints) & SECRET) != 0;
}

bool has_cell(const std::vector<Step::Value> &values, const Cell *cell) {
    return std::any_of(values.begin(), values.end(),
                       [&](const Step::Value &value) { return value.cell == cell; });
}

/* Returns a step's input when the value that it came from changes from `was` to `is`. A cell may
 * hold two 32-bit numbers, of which one was overwritten since, so each half is also tried alone. */
HOT Content substituted(Content input, const Content &was, const Content &is) {
    if (alike(input, was)) {
        return is;
    }
    for (u64 half : {low_mask(32), ~low_mask(32)}) {
        if ((((input.bits ^ was.bits) | input.unknown | was.unknown) & half) == 0) {
            input.bits ^= (input.bits ^ is.bits) & half;
            input.unknown |= is.unknown & half;
            input.taints |= is.taints & half;
        }
    }
    return input;
}

} // namespace

u64 mix(u64 hash, u64 number) {
    u128 product = u128{hash ^ 0x243F6A8885A308D3} * (number ^ 0x9E3779B97F4A7C15);
    return u64(product) ^ u64(product >> 64);
}

unsigned Formulas::keep(Step step, u64 identity) {
    if (auto found = by_identity_.find(identity); found != by_identity_.end()) {
        return found->second;
    }
    if (is_full()) {
        return NO_STEP;
    }
    auto index = unsigned(steps_.size());
    machine_.tags[FIRST_TAG + index] = Echo(FIRST_TAG + index);
    steps_.push_back(std::move(step));
    return by_identity_[identity] = index;
}

unsigned Formulas::add_number(Axis axis, u64 number) {
    Step step;
    step.outputs = {{nullptr, SLOTS, to_content(constant(number))}};
    step.at[axis] = number;
    step.formula = axis;
    return keep(std::move(step), mix(axis, number));
}

/* Finds the step and the output that an input came from. A step's outputs share one tag, so one
 * that has been moved is recognised by its value. */
void Formulas::link(Step::Value &input) {
    Echo tag = machine_.tags[std::exchange(input.content.echo, 0)];
    if (tag <= FIRST_TAG) {
        return;
    }
    const std::vector<Step::Value> &outputs = steps_[tag - FIRST_TAG].outputs;
    auto found = std::find_if(outputs.begin(), outputs.end(), [&](const Step::Value &output) {
        return output.cell == input.cell && output.slot == input.slot &&
               (input.cell != nullptr || alike(output.content, input.content));
    });
    if (found == outputs.end()) {
        found = std::find_if(outputs.begin(), outputs.end(), [&](const Step::Value &output) {
            return alike(output.content, input.content);
        });
    }
    if (found != outputs.end()) {
        input.source = tag - FIRST_TAG;
        input.output = unsigned(found - outputs.begin());
    }
}

void Formulas::link(Step &step) {
    step.formula = step.instruction->address;
    for (Step::Value &input : step.inputs) {
        step.from_table = machine_.tags[input.content.echo] == FIRST_TAG ? 0 : step.from_table;
        link(input);
        const Content &value = input.content;
        if (input.source == NO_STEP) {
            bool is_number = value.base == ABSOLUTE && value.unknown == 0 &&
                             (input.cell == nullptr || input.cell->role == Role::Data);
            step.formula = mix(step.formula, is_number ? value.bits : 0);
            continue;
        }
        const Step &source = steps_[input.source];
        step.formula = mix(mix(step.formula, source.formula), input.output);
        step.depth = std::max(step.depth, source.depth + 1);
        if (source.from_table < step.from_table) {
            step.from_table = source.from_table + 1;
        }
        for (unsigned axis = 0; axis < AXES; axis++) {
            step.at[axis] = std::max(step.at[axis], source.at[axis]);
        }
    }
    if (step.depth > MAX_DEPTH_FROM_BASE) {
        step.at[LOW_LIMB] = 0;
    }
}

bool Formulas::may_look_up(const Step &step) const {
    bool reads_memory = false, reads_traced_register = false;
    for (const Step::Value &input : step.inputs) {
        reads_memory |= input.cell != nullptr && input.cell->role == Role::Data;
        reads_traced_register |=
            input.cell == nullptr && input.source != NO_STEP && steps_[input.source].varies();
    }
    return reads_memory && reads_traced_register;
}

/* Says whether the step reads a limb that a fixed operand has filled with random bits, or the limb
 * above such a number. That is not a table, since at another size all of it would be different. */
bool Formulas::reads_limb(const Step &step) const {
    auto is_noise = [&](const Cell &cell) {
        Content held = history_.at(step.time, cell);
        return held.base == ABSOLUTE && (held.bits & 0x80 * EACH_BYTE) != 0 &&
               __builtin_popcountll(held.bits ^ held.bits >> 8) >= MIN_CHANGES_IN_NOISE &&
               machine_.memory.image().find(held.bits) == nullptr;
    };
    auto is_limb = [&](const Step::Value &input) {
        const Cell *cell = input.cell;
        return cell != nullptr && history_.is_writable_data(*cell) &&
               (is_noise(*cell) || ((cell->offset & (PAGE_BYTES - 1)) >= 16 && is_noise(cell[-1]) &&
                                    is_noise(cell[-2])));
    };
    return has_fixed_operand_ && std::any_of(step.inputs.begin(), step.inputs.end(), is_limb);
}

/* A lookup is a separate step for each chain of callers, since two callers may have different
 * tables at one address that agree in the entry which was read. */
unsigned Formulas::add(Step step) {
    bool is_lookup = may_look_up(step);
    u64 identity = mix(step.formula, is_lookup ? machine_.trail() : 0);
    for (const Step::Value &input : step.inputs) {
        const Content &value = input.content;
        identity = mix(mix(mix(identity, value.bits), value.unknown), value.taints);
        identity = mix(mix(identity, value.base), input.source);
    }
    if (is_lookup && by_identity_.count(identity) == 0) {
        step.time = history_.now();
    }
    return keep(std::move(step), identity);
}

/* Runs the instruction and returns its arm. If it reads a secret and has no other arm, this returns
 * HIDES_SECRET, which the caller changes to PASSES_SECRET if an output is secret. */
Arm Formulas::run(const Instruction &instruction) {
    machine_.touched = PUBLIC;
    machine_.outcome = constant(NO_ARM);
    instruction.rule(instruction, machine_);
    if (machine_.outcome.is_constant() && machine_.outcome.bits != NO_ARM) {
        return machine_.outcome.bits;
    }
    bool may_hide = instruction.flow == Flow::Next && (machine_.touched & SECRET) != 0;
    return may_hide ? HIDES_SECRET : NO_ARM;
}

std::optional<Step> Formulas::try_out(const Instruction &instruction) {
    Journal &journal = machine_.memory.journal;
    const Registers registers = machine_.registers;
    const Taint touched = machine_.touched;
    const Word outcome = machine_.outcome;
    machine_.report.is_muted = true;
    Journal::Mark epoch = journal.begin_epoch();
    Recording recording(machine_, ECHO_LEVELS);
    std::optional<Step> step;
    try {
        Arm arm = run(instruction);
        Summary summary = recording.summarise(epoch, {});
        step.emplace().instruction = &instruction;
        for (const Summary::Slot &input : summary.inputs) {
            step->inputs.push_back({nullptr, input.slot, to_content(input.value)});
        }
        for (const Change &read : summary.reads) {
            step->inputs.push_back({read.cell, 0, read.content});
        }
        for (const Change &write : summary.writes) {
            step->outputs.push_back({write.cell, 0, write.content});
        }
        for (const Summary::Slot &output : summary.outputs) {
            step->outputs.push_back({nullptr, output.slot, to_content(output.value)});
        }
        for (const Step::Value &output : step->outputs) {
            arm = arm == HIDES_SECRET && holds_secret(output.content) ? PASSES_SECRET : arm;
        }
        step->arm = arm;
    } catch (...) { /* NOLINT(bugprone-empty-catch): the real run will throw the same */
    }
    recording.finish(epoch);
    journal.undo_epoch(epoch);
    machine_.report.is_muted = false;
    machine_.registers = registers;
    machine_.touched = touched;
    machine_.outcome = outcome;
    return step && step->outputs.size() <= MAX_OUTPUTS ? std::move(step) : std::nullopt;
}

/* Works out some steps for each number of an axis. From one number to the next, it runs only the
 * steps whose inputs change.
 *
 * It first runs them on a whole block of 64 numbers, as one value with unknown low bits. Most steps
 * have the same arm throughout, and only the others are run for each number of the block. */
class Formulas::Walk {
  public:
    Walk(Formulas &formulas, Axis axis, const std::vector<unsigned> &wanted)
        : formulas_(formulas), machine_(formulas.machine_), axis_(axis),
          nodes_(formulas.steps_.size()) {
        for (unsigned index : wanted) {
            need(index);
            arms.try_emplace(index);
        }
    }

    /* Adds the arms for those positions, whose numbers must lie in one block. */
    void cross(const std::vector<u64> &numbers, std::size_t first, std::size_t end) {
        for (unsigned index : varying_) {
            activate(index);
        }
        go_to(partly(numbers[first], WITHIN_BLOCK, PUBLIC));
        for (unsigned index : varying_) {
            nodes_[index]->is_active = false;
        }
        std::vector<std::pair<const Node *, Arms *>> undecided;
        for (auto &[index, found] : arms) {
            if (holds_for_block(formulas_[index], nodes_[index]->arm)) {
                note(found, first, nodes_[index]->arm);
            } else {
                activate(index);
                undecided.emplace_back(nodes_[index].get(), &found);
            }
        }
        for (std::size_t position = first; position < end && !undecided.empty(); position++) {
            go_to(constant(numbers[position]));
            for (auto [node, found] : undecided) {
                note(*found, position, node->arm);
            }
        }
        for (auto &[index, found] : arms) {
            found.hang_on_table = nodes_[index]->reach == Reach::Table;
        }
    }

    std::map<unsigned, Arms> arms;

  private:
    /* What the loads that a step depends on have reached for other numbers: nothing new, memory
     * that is not known, or a writable table. */
    enum class Reach { Nothing, Unknown, Table };

    struct Output {
        Content now;
        std::vector<unsigned> users;
    };
    struct Node {
        std::vector<Output> outputs;
        Arm arm = NO_ARM;       /* in its last run */
        bool is_stale = false;  /* an input has changed since then */
        bool is_active = false; /* it is run again whenever it is stale */

        Reach reach = Reach::Nothing;
        bool reads_limb = false;
        std::vector<unsigned> sources; /* of its inputs, and of the entries that it has loaded */
    };

    /* Says whether the arm found for a whole block holds for each of its numbers. It does not if
     * the condition was unknown, or if an unknown mask passed a secret that some number may
     * hide. */
    static bool holds_for_block(const Step &step, Arm arm) {
        return step.arm == HIDES_SECRET ? arm == HIDES_SECRET : arm < FINDS_UNKNOWN;
    }

    static void note(Arms &found, std::size_t position, Arm arm) {
        if (found.changes.empty() || found.changes.back().second != arm) {
            found.changes.emplace_back(position, arm);
        }
    }

    void go_to(const Word &number) {
        number_ = to_content(number);
        for (unsigned root : roots_) {
            publish(*nodes_[root], 0, number_);
        }
        while (!due_.empty()) {
            unsigned index = due_.top();
            due_.pop();
            Node &node = *nodes_[index];
            node.is_stale = false;
            run_again(index);
        }
    }

    /* Makes a step, and the steps that it depends on, run again whenever their inputs change. */
    void activate(unsigned index) {
        Node &node = *nodes_[index];
        if (std::exchange(node.is_active, true)) {
            return;
        }
        if (node.is_stale) {
            due_.push(index);
        }
        for (unsigned source : node.sources) {
            activate(source);
        }
    }

    void need(unsigned index) {
        if (nodes_[index]) {
            return;
        }
        const Step &step = formulas_[index];
        nodes_[index] = std::make_unique<Node>();
        for (const Step::Value &output : step.outputs) {
            nodes_[index]->outputs.push_back({output.content, {}});
        }
        if (step.at[axis_] == 0) {
            return;
        }
        if (step.instruction == nullptr) {
            roots_.push_back(index);
            publish(*nodes_[index], 0, number_);
            return;
        }
        varying_.push_back(index);
        nodes_[index]->reads_limb = axis_ == SIZE && step.time != 0 && formulas_.reads_limb(step);
        schedule(index);
        for (const Step::Value &input : step.inputs) {
            if (input.source != NO_STEP) {
                depend(index, input);
            }
        }
    }

    /* Makes a step depend on the source of that input. Returns false if it did already. */
    bool depend(unsigned index, const Step::Value &input) {
        need(input.source);
        std::vector<unsigned> &users = nodes_[input.source]->outputs[input.output].users;
        if (std::find(users.begin(), users.end(), index) != users.end()) {
            return false;
        }
        users.push_back(index);
        nodes_[index]->sources.push_back(input.source);
        extend(index, nodes_[input.source]->reach);
        return true;
    }

    void extend(unsigned index, Reach reach) {
        if (nodes_[index]->reach < reach) {
            nodes_[index]->reach = reach;
            for (const Output &output : nodes_[index]->outputs) {
                for (unsigned user : output.users) {
                    extend(user, reach);
                }
            }
        }
    }

    void schedule(unsigned index) {
        if (Node &node = *nodes_[index]; !std::exchange(node.is_stale, true) && node.is_active) {
            due_.push(index);
        }
    }

    HOT void publish(Node &node, std::size_t index, const Content &value) {
        if (Output &output = node.outputs[index]; !alike(output.now, value)) {
            output.now = value;
            for (unsigned user : output.users) {
                schedule(user);
            }
        }
    }

    bool varies(const Step::Value &input) const {
        return input.source != NO_STEP && formulas_[input.source].at[axis_] != 0;
    }

    /* Puts the inputs into the machine. Returns false if a step that makes one of them has
     * failed. */
    bool set_inputs(const std::vector<Step::Value> &inputs) {
        for (const Step::Value &input : inputs) {
            Content value = input.content;
            if (varies(input)) {
                const Content &now = nodes_[input.source]->outputs[input.output].now;
                if (alike(now, LOST)) {
                    return false;
                }
                value =
                    substituted(value, formulas_[input.source].outputs[input.output].content, now);
            }
            if (input.cell != nullptr) {
                input.cell->content = value;
            } else {
                machine_.registers[input.slot] = to_word(value);
            }
        }
        return true;
    }

    Content value_of(const Step::Value &output) const {
        return output.cell != nullptr ? output.cell->content
                                      : to_content(machine_.registers[output.slot]);
    }

    /* Runs a step again, and returns its arm or nothing if it fails. `entries` are further cells to
     * restore, beside its inputs. */
    std::optional<Arm> attempt(const Step &step, const std::vector<Step::Value> &entries) {
        try {
            if (set_inputs(entries) && set_inputs(step.inputs)) {
                return formulas_.run(*step.instruction);
            }
        } catch (...) { /* NOLINT(bugprone-empty-catch): with that number, no run gets past it */
        }
        return {};
    }

    /* Adds a cell that the load reads for this number, but did not read in the proof. If another
     * step made the cell's value, the load depends on that step too, and must wait for it. */
    void add_entry(unsigned index, Cell &cell, std::vector<Step::Value> &entries) {
        Step::Value &entry = entries.emplace_back(
            Step::Value{&cell, 0, formulas_.history_.at(formulas_[index].time, cell)});
        formulas_.link(entry);
        if (formulas_.history_.is_writable_data(cell)) {
            extend(index, Reach::Table);
        }
        if (entry.source >= index) { /* it is what the step itself wrote */
            entry.source = NO_STEP;
        }
        if (varies(entry) && depend(index, entry)) {
            activate(entry.source);
            schedule(entry.source); /* an output without users was not kept up to date */
            schedule(index);
        }
    }

    /* Runs a load again. Only running it shows which cells it reads, so this repeats until all of
     * those have their earlier contents. */
    std::optional<Arm> look_up(unsigned index) {
        const Step &step = formulas_[index];
        Journal &journal = machine_.memory.journal;
        std::vector<Step::Value> entries;
        for (;;) {
            Journal::Mark watch = journal.begin_watch();
            std::optional<Arm> arm = attempt(step, entries);
            std::size_t restored = entries.size();
            Journal::Entries reads = journal.reads_since(watch);
            auto is_other = [&](const Journal::Entry &read) {
                return read.cell->role == Role::Data && !has_cell(step.inputs, read.cell);
            };
            if (nodes_[index]->reads_limb && std::any_of(reads.begin(), reads.end(), is_other)) {
                arm.reset();
                reads = {};
            } else if (reads.size() >
                       MAX_CELLS_OF_A_LOAD) { /* Its address is unknown, as is its value. */
                reads = {};
            }
            for (const Journal::Entry &read : reads) {
                if (!has_cell(step.inputs, read.cell) && !has_cell(entries, read.cell)) {
                    add_entry(index, *read.cell, entries);
                }
            }
            journal.end_watch(watch);
            if (entries.size() == restored || nodes_[index]->is_stale) {
                return arm;
            }
        }
    }

    void run_again(unsigned index) {
        const Step &step = formulas_[index];
        Node &node = *nodes_[index];
        if (step.instruction == nullptr) {
            return;
        }
        std::optional<Arm> arm = step.time != 0 ? look_up(index) : attempt(step, {});
        if (node.is_stale) {
            return;
        }
        if (!arm && step.time != 0 &&
            set_inputs(step.inputs)) { /* An object may grow with the number. */
            extend(index, Reach::Unknown);
        }
        for (std::size_t i = 0; i < step.outputs.size(); i++) {
            if (!node.outputs[i].users.empty()) {
                publish(node, i, arm ? value_of(step.outputs[i]) : LOST);
            }
            if (arm == HIDES_SECRET && holds_secret(value_of(step.outputs[i]))) {
                arm = PASSES_SECRET;
            }
        }
        node.arm = arm.value_or(NO_ARM);
        if (node.reach != Reach::Nothing && node.arm == NO_ARM &&
            (!arm || step.arm != HIDES_SECRET)) {
            node.arm = arm && (machine_.touched & SECRET) != 0 ? FINDS_SECRET : FINDS_UNKNOWN;
        }
    }

    Formulas &formulas_;
    Machine &machine_;
    Axis axis_;
    Content number_;
    std::vector<std::unique_ptr<Node>> nodes_; /* by step */
    std::vector<unsigned> roots_,
        varying_; /* the numbers on the axis, and the steps that follow from them */
    std::priority_queue<unsigned, std::vector<unsigned>, std::greater<>> due_;
};

std::map<unsigned, Arms> Formulas::evaluate(Axis axis, const std::vector<u64> &numbers,
                                            const std::vector<unsigned> &wanted) {
    machine_.report.is_muted = machine_.skips_searches = true;
    machine_.calls = {{OUTERMOST, machine_.memory.journal.begin_epoch(), {}, 0}};
    Walk walk(*this, axis, wanted);
    for (std::size_t first = 0, end = 0; end < numbers.size() && !wanted.empty(); first = end) {
        while (end < numbers.size() && (numbers[end] ^ numbers[first]) <= WITHIN_BLOCK) {
            end++;
        }
        walk.cross(numbers, first, end);
    }
    return std::move(walk.arms);
}
