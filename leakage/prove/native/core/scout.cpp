#include "core/scout.h"

#include <algorithm>

namespace {

/* An instruction in a loop is traced only until it has spent its allowance. That lasts for 3 turns,
 * or for 60 if it searches a table, where a turn costs 1. */
constexpr unsigned ALLOWANCE = 60, COST_OF_A_TURN = 20;

/* A step belongs to a table search if it is this near to the entry: a load, a comparison and a
 * branch. */
constexpr unsigned MAX_STEPS_FROM_TABLE = 2;

/* A counter goes up or down in equal strides, of a limb's bits at most. */
constexpr u64 MAX_STRIDE_OF_A_COUNTER = 64;

constexpr unsigned MAX_FORMULAS_OF_A_DECISION = 4;

bool is_jump(const Step &step) {
    return step.instruction->flow == Flow::Jump || step.instruction->flow == Flow::Call;
}

bool is_fixed(const Input &operand) {
    return std::all_of(operand.limbs.begin(), operand.limbs.end(),
                       [](const Word &limb) { return limb.is_constant(); });
}

/* Says whether the step writes nothing but flags. */
bool is_comparison(const Step &step) {
    return step.instruction->flow == Flow::Next && !step.outputs.empty() &&
           std::all_of(step.outputs.begin(), step.outputs.end(), [](const Step::Value &output) {
               return output.cell == nullptr && to_word(output.content).most() <= 1;
           });
}

/* Says whether the arm is not known, because a load would find a secret or an unknown value. */
bool is_untold(Arm arm) {
    return arm == FINDS_SECRET || arm == FINDS_UNKNOWN;
}

/* Says whether a value may hold a size. In a register only the low byte need be known, since a
 * condition's byte may lie beside leftovers. */
bool is_worth_a_tag(const Step::Value &value) {
    if (has_label(value.content)) { /* its distance from another pointer may be a size */
        return true;
    }
    if (value.cell == nullptr) {
        return u8(value.content.unknown) == 0;
    }
    return value.cell->role == Role::Data && nonzero_bytes(value.content.unknown) != EACH_BYTE &&
           (any_taint(value.content.taints) & SECRET) == 0;
}

template <typename Visitor>
void for_each_position(const Arms &arms, std::size_t end, Visitor visit) {
    const auto &changes = arms.changes;
    for (std::size_t i = 0; i < changes.size(); i++) {
        std::size_t stop = i + 1 < changes.size() ? changes[i + 1].first : end;
        visit(changes[i].second, changes[i].first, stop);
    }
}

} // namespace

Scout::Scout(Machine &machine, const Convention &convention, const Request &request)
    : machine_(machine), convention_(convention), request_(request),
      is_asked_(request.axes != decltype(request.axes){}),
      formulas_(machine, is_fixed(request.modulus) || is_fixed(request.base)),
      known_(request.known.begin(), request.known.end()) {
    if (is_asked_) {
        machine.memory.table_tag = machine.tags[FIRST_TAG] = FIRST_TAG;
    }
}

/* Tags a value, unless its echo names a register. That echo must stay, or a summary would miss that
 * the register was used. */
void Scout::tag(Echo &echo, unsigned step) {
    if (step != NO_STEP && (echo == 0 || echo >= FIRST_TAG)) {
        echo = Echo(FIRST_TAG + step);
    }
}

/* The functions are told apart by which argument is a number: the first of context_size, the third
 * of prepare and the fifth of modexp. */
void Scout::enter() {
    turns_.clear();
    last_condition_ = NO_STEP;
    auto argument = [&](unsigned i) -> Word & {
        return machine_.registers[convention_.arguments[i]];
    };
    auto follow = [&](auto &value, Axis axis) {
        if (!request_.axes[axis].empty()) {
            tag(value.echo, formulas_.add_number(axis, value.bits));
        }
    };
    Memory &memory = machine_.memory;
    length_ = memory.is_region(argument(2).base) ? argument(4).bits : 0;
    if (length_ != 0) {
        follow(argument(4), LENGTH);
        if (Content &low = memory.cell(argument(2).base, 0).content; low.unknown == 0) {
            follow(low, LOW_LIMB);
        }
    } else if (Word &size = argument(argument(0).is_constant() ? 0 : 2); size.is(request_.bits)) {
        follow(size, SIZE);
    }
}

void Scout::run(Instruction &instruction) {
    if (machine_.calls.front().trail == OTHER_SIZE) {
        /* Sites at another size do not count, so the arms that this call takes must not count as
         * proved. */
        instruction.rule(instruction, machine_);
        return;
    }
    current_ = &instruction;
    if (instruction.mnemonic != nullptr) {
        machine_.listener = this;
    } else {
        note_untraced_copy();
    }
    try {
        instruction.rule(instruction, machine_);
    } catch (...) {
        machine_.listener = nullptr;
        heard_.reset();
        throw;
    }
    machine_.listener = nullptr;
    if (heard_) {
        keep(*std::exchange(heard_, std::nullopt));
    }
    if (instruction.flow == Flow::Branch && !std::exchange(instruction.is_met, true)) {
        branches_.emplace_back(&instruction, length_);
    }
    if (instruction.is_watched && machine_.outcome.is_constant()) {
        note_arm(instruction);
    }
}

/* Notes the arm that a branch took. This counts in any turn of a loop, even without a tag. */
void Scout::note_arm(Instruction &branch) {
    Arm arm = machine_.outcome.bits;
    if (std::exchange(branch.taken_under[arm], machine_.trail()) != machine_.trail()) {
        learn(mix(name_of(machine_.here()), arm));
    }
}

/* A rule reads before it writes, so the machine is still as the instruction found it. */
void Scout::hear() {
    machine_.listener = nullptr;
    current_turns_ = &turns_[mix(machine_.trail(), current_->address)];
    if (current_turns_->used < ALLOWANCE && current_->flow != Flow::Return) {
        current_turns_->used += COST_OF_A_TURN;
        heard_ = formulas_.try_out(*current_);
        if (!heard_) {
            note_untraced_copy();
        }
    }
}

/* Notes a copy that the scout cannot trace: memcpy or a long `rep movs`, which have their source in
 * the same register. If a traced number chose that source from a constant table, the other entries
 * go unseen, so the answer says that the scout lost track. */
void Scout::note_untraced_copy() {
    const Word &source = machine_.registers[convention_.arguments[1]];
    Echo tag = machine_.tags[source.echo];
    if (tag > FIRST_TAG && formulas_[tag - FIRST_TAG].varies() && source.is_constant()) {
        const Image::Mapping *table = machine_.memory.image().find(source.bits);
        has_lost_a_table_ |= table != nullptr && !table->writable;
    }
}

/* Says whether the instruction seems to be searching a table. It must compare the same traced value
 * as in its last turn, with a number that comes from a new place in memory or is not a counter. */
bool Scout::Turns::finds_next_entry(const Step &step) {
    const Turns last = std::exchange(*this, {used});
    bool reads_number = false;
    for (const Step::Value &input : step.inputs) {
        const Content &value = input.content;
        bool is_number = value.base == ABSOLUTE && value.unknown == 0;
        if (input.cell == nullptr && (input.source == NO_STEP || !is_number)) {
            place = mix(place, value.bits);
        }
        if (input.source != NO_STEP) {
            traced = mix(traced, value.bits);
        } else if (is_number && (input.cell == nullptr || input.cell->role == Role::Data)) {
            reads_number |= input.cell != nullptr;
            bound += value.bits;
        }
    }
    if (traced != last.traced) {
        return false;
    }
    stride = std::max(bound, last.bound) - std::min(bound, last.bound);
    bool counts = stride <= 1 || (stride == last.stride && stride <= MAX_STRIDE_OF_A_COUNTER);
    return (reads_number && place != last.place) || (bound <= MAX_NUMBERS_ON_AXIS && !counts);
}

void Scout::keep(Step step) {
    formulas_.link(step);
    if (!step.varies() && step.from_table != 0) {
        return;
    }
    if (step.varies() && is_comparison(step) && current_turns_->finds_next_entry(step)) {
        step.from_table = std::min(step.from_table, 1U);
    }
    current_turns_->used -= step.from_table <= MAX_STEPS_FROM_TABLE ? COST_OF_A_TURN - 1 : 0;
    if (step.arm == PASSES_SECRET) {
        u64 name = name_of(machine_.here());
        if (known_.count(mix(name, HIDES_SECRET)) != 0) {
            learn(mix(name, PASSES_SECRET));
        }
    }
    bool decides = step.varies() && step.arm != NO_ARM && step.arm != PASSES_SECRET;
    const std::vector<Step::Value> outputs = step.outputs;
    auto gets_tag = [&](const Step::Value &output) {
        return current_->flow == Flow::Next && is_worth_a_tag(output) &&
               (output.cell != nullptr || output.slot != machine_.stack_pointer);
    };
    if (!decides && std::none_of(outputs.begin(), outputs.end(), gets_tag)) {
        return;
    }
    /* Once an output has been moved, only its value tells which output it was. So two equal
     * outputs, such as the halves of a product, need a tag each. */
    unsigned twin = NO_STEP;
    if (step.outputs.size() > 1 && alike(step.outputs[0].content, step.outputs[1].content)) {
        Step second = step;
        second.outputs = {step.outputs[1]};
        second.formula++;
        twin = formulas_.add(std::move(second));
    }
    unsigned index = formulas_.add(std::move(step));
    for (std::size_t i = 0; i < outputs.size(); i++) {
        if (const Step::Value &output = outputs[i]; gets_tag(output)) {
            tag(output.cell != nullptr ? output.cell->content.echo
                                       : machine_.registers[output.slot].echo,
                i == 1 && twin != NO_STEP ? twin : index);
        }
    }
    if (decides && index != NO_STEP) {
        decide(index);
    }
}

void Scout::decide(unsigned step) {
    const std::vector<Machine::Call> &calls = machine_.calls;
    while (last_condition_ != NO_STEP) {
        const Decision &last = decisions_[last_condition_];
        if (last.depth <= calls.size() && calls[last.depth - 1].trail == last.callers) {
            break;
        }
        last_condition_ = last.before;
    }
    Trail where = machine_.here();
    bool is_lookup =
        formulas_[step].from_table <= MAX_STEPS_FROM_TABLE && !is_jump(formulas_[step]);
    u64 name = is_lookup ? mix(name_of(where), formulas_[step].formula) : name_of(where);
    current_->is_watched = current_->flow == Flow::Branch;
    decisions_.push_back(
        {step, name, where, length_, last_condition_, calls.size(), machine_.trail()});
    learn(name_of(decisions_.back(), formulas_[step].arm));
    if (current_->flow != Flow::Next) {
        last_condition_ = unsigned(decisions_.size() - 1);
    }
}

void Scout::learn(u64 name) {
    if (known_.insert(name).second) {
        learnt_.push_back(std::to_string(name));
    }
}

u64 Scout::name_of(Trail where) {
    auto [entry, is_new] = names_.try_emplace(where, 0);
    for (u64 address : is_new ? machine_.report.stack(where) : std::vector<u64>{}) {
        entry->second = mix(entry->second, address - request_.implementation);
    }
    return entry->second;
}

u64 Scout::name_of(const Decision &decision, Arm arm) const {
    bool is_address = is_jump(formulas_[decision.step]) && !is_untold(arm);
    return mix(decision.name, is_address ? arm - request_.implementation : arm);
}

/* Returns a name for the decision's formula on that axis, so that a formula which leads to no new
 * arm is worked out only once. */
u64 Scout::name_of(const Decision &decision, Axis axis) const {
    const Step &step = formulas_[decision.step];
    u64 name = mix(decision.name, step.formula);
    for (unsigned other = 0; other < AXES; other++) {
        name = mix(name, other == axis ? ALL : step.at[other]);
    }
    return name;
}

bool Scout::is_new(const Decision &decision, Arm arm) const {
    if (is_jump(formulas_[decision.step]) && !is_untold(arm)) {
        const Image::Mapping *code = machine_.memory.image().find(arm);
        if (code == nullptr || !code->executable) {
            return false;
        }
    }
    return arm != NO_ARM && known_.count(name_of(decision, arm)) == 0;
}

std::vector<unsigned> Scout::open_decisions(Axis axis) const {
    std::vector<unsigned> open;
    std::unordered_set<u64> formulas;
    std::unordered_map<u64, unsigned> counts;
    for (unsigned i = 0; i < decisions_.size(); i++) {
        const Decision &decision = decisions_[i];
        const Step &step = formulas_[decision.step];
        Arm other = step.arm == HIDES_SECRET ? PASSES_SECRET : step.arm ^ 1;
        if (step.at[axis] != 0 && (is_jump(step) || is_new(decision, other)) &&
            formulas.insert(name_of(decision, axis)).second &&
            counts[decision.name]++ < MAX_FORMULAS_OF_A_DECISION &&
            known_.count(name_of(decision, axis)) == 0) {
            open.push_back(i);
        }
    }
    return open;
}

/* Returns the steps of the earlier branches that may have to go the same way for this decision to
 * be reached, last first. */
std::vector<unsigned> Scout::conditions(const Decision &decision, Axis axis) const {
    std::vector<unsigned> steps;
    for (unsigned i = decision.before; i != NO_STEP; i = decisions_[i].before) {
        if (formulas_[decisions_[i].step].at[axis] != 0 && decisions_[i].name != decision.name) {
            steps.push_back(decisions_[i].step);
        }
    }
    return steps;
}

/* Finds the leads on one axis: numbers that take a new arm and meet the conditions before it.
 *
 * A condition that none of those numbers meets is ignored, since it may be the exit of a loop that
 * other numbers reach in another turn. But the last condition before an indirect jump is always
 * kept, since it guards the bounds of the jump's table. */
void Scout::search(Axis axis) {
    const std::vector<u64> &numbers = request_.axes[axis];
    auto positions = [&](const Arms &arms, auto is_wanted) {
        Positions found;
        for_each_position(arms, numbers.size(), [&](Arm arm, std::size_t first, std::size_t end) {
            for (std::size_t i = is_wanted(arm) ? first : end; i < end; i++) {
                found.set(i);
            }
        });
        return found;
    };
    std::vector<unsigned> open = open_decisions(axis), steps, earlier;
    for (unsigned i : open) {
        steps.push_back(decisions_[i].step);
    }
    std::map<unsigned, Arms> arms = formulas_.evaluate(axis, numbers, steps);
    std::vector<std::pair<const Decision *, Positions>> flips;
    for (unsigned i : open) {
        const Decision &decision = decisions_[i];
        std::size_t count = flips.size();
        for (bool untold : {false, true}) { /* separately, as they may meet different conditions */
            Positions found = positions(arms[decision.step], [&](Arm arm) {
                return is_untold(arm) == untold && is_new(decision, arm);
            });
            if (found.any()) {
                flips.emplace_back(&decision, found);
            }
        }
        if (flips.size() == count) {
            if (!arms[decision.step].hang_on_table) {
                learn(name_of(decision, axis));
            }
            continue;
        }
        std::vector<unsigned> own = conditions(decision, axis);
        earlier.insert(earlier.end(), own.begin(), own.end());
    }
    std::map<unsigned, Positions> unchanged;
    for (const auto &[index, found] : formulas_.evaluate(axis, numbers, earlier)) {
        unchanged[index] =
            positions(found, [was = formulas_[index].arm](Arm arm) { return arm == was; });
    }
    for (auto &[decision, found] : flips) {
        bool is_bound = is_jump(formulas_[decision->step]);
        for (unsigned index : conditions(*decision, axis)) {
            Positions both = found & unchanged[index];
            found = std::exchange(is_bound, false) || both.any() ? both : found;
        }
        add_leads(*decision, axis, arms[decision->step], found);
    }
}

/* Adds a lead for each new arm, with the least and the greatest number that takes it, and the one
 * nearest to the proof's own. */
void Scout::add_leads(const Decision &decision, Axis axis, const Arms &arms,
                      const Positions &open) {
    const std::vector<u64> &numbers = request_.axes[axis];
    u64 here = formulas_[decision.step].at[axis];
    auto distance = [&](u64 number) { return std::max(number, here) - std::min(number, here); };
    std::map<u64, std::array<u64, 3>> found;
    for_each_position(arms, numbers.size(), [&](Arm arm, std::size_t first, std::size_t end) {
        for (std::size_t i = first; i < end; i++) {
            if (open[i]) {
                u64 number = numbers[i];
                auto &[least, nearest, greatest] =
                    found.try_emplace(name_of(decision, arm), std::array{number, number, number})
                        .first->second;
                nearest = distance(number) < distance(nearest) ? number : nearest;
                greatest = number;
            }
        }
    });
    for (const auto &[name, three] : found) {
        std::vector<std::string> lead;
        for (u64 number : {name, u64{axis}, decision.length, three[0], three[1], three[2]}) {
            lead.push_back(std::to_string(number));
        }
        for (u64 address : machine_.report.stack(decision.where)) {
            lead.push_back(std::to_string(address));
        }
        leads_.push_back(json_array(lead));
    }
}

/* Returns the arms that no path entered, each with the exponent's length in the first call that met
 * its branch. */
std::vector<std::string> Scout::shut_arms() const {
    std::vector<std::string> shut;
    for (auto [branch, length] : branches_) {
        for (auto [arm, address] : {std::pair{branch->next, branch->end},
                                    std::pair{branch->last_target, branch->target}}) {
            if (arm == nullptr || !arm->entered) {
                shut.push_back(json_array({std::to_string(address), std::to_string(length)}));
            }
        }
    }
    return shut;
}

std::string Scout::json_members() {
    for (Axis axis : {SIZE, LENGTH, LOW_LIMB}) {
        search(axis);
    }
    return std::string("\"lost_track\": ") +
           (formulas_.is_full() || has_lost_a_table_ ? "true" : "false") +
           ", \"learnt\": " + json_array(learnt_) + ", \"leads\": " + json_array(leads_) +
           ", \"shut\": " + json_array(shut_arms());
}
